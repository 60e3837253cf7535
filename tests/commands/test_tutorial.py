"""Follows docs/tutorial.md and docs/study.md, each in one shell as a reader would, and checks what
the pages show."""

import re
import subprocess

import pytest
from conftest import BUILD, ROOT, last
from oracle import in_r
from servers import distance, free_ports

END = "-- end of step --"
DECIMAL = r"\d+\.\d+"


def steps(page):
    """Each command with the lines shown below it. An `sh` block is one step that shows none."""
    for kind, block in re.findall(r"(?s)```(sh|console)\n(.*?)```", page):
        if kind == "sh":
            yield block, []
            continue
        for command, shown in re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block):
            yield command, [line for line in shown.splitlines() if line.strip() not in ("", "...")]


def as_script(command, shown):
    if any(line.startswith("error") for line in shown):
        command = f"if {command}; then exit 1; fi"
    return f"{command}\necho '{END}'\n"


def is_same(shown, printed):
    """`...` stands for any text. The last digits of a decimal depend on the instruction set."""
    pieces = [re.split(DECIMAL, piece) for piece in " ".join(shown.split()).split("...")]
    pattern = ".*".join(f"({DECIMAL})".join(map(re.escape, piece)) for piece in pieces)
    found = re.fullmatch(pattern, " ".join(printed.split()))
    expected = pytest.approx([float(x) for x in re.findall(DECIMAL, shown)], rel=5e-4)
    return found is not None and [float(x) for x in found.groups()] == expected


def follow(page, folder, setup):
    followed = list(steps(page))
    script = f"set -e; exec 2>&1; {setup}\n" + "".join(as_script(*step) for step in followed)
    done = subprocess.run(
        ["bash", "-c", script], cwd=folder, stdout=subprocess.PIPE, text=True, timeout=240
    )
    assert done.returncode == 0, done.stdout
    outputs = done.stdout.split(END)[:-1]
    for (command, shown), output in zip(followed, outputs, strict=True):
        printed = iter(output.splitlines())
        for line in shown:
            assert any(is_same(line, each) for each in printed), f"{command}\n{line}\n{output}"


@pytest.mark.long
def test_the_tutorial_shows_what_its_commands_print(network, tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    page = page.replace(":10001", f":{free_ports(1)[0]}")
    assert "trust-coordinator" not in page and "--insecure" not in page
    # The folder stands for a clone in which `make` has already run.
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    follow(page, tmp_path, "trap 'kill $(jobs -p) 2>/dev/null || :' EXIT; make() { :; }")
    folder = tmp_path / "runs/tutorial"
    assert (folder / "first/report.html").is_file()
    assert distance(folder / "first", folder / "sites") < 1e-4


def test_the_study_shows_what_its_commands_print_and_r_finds(tmp_path):
    expected = in_r("""library(survival)
        first <- subset(cgd, enum == 1)
        fit <- coxph(Surv(tstop, status) ~ treat + age + strata(hos.cat), first)
        alone <- sapply(split(first, first$hos.cat), function(rows)
          summary(coxph(Surv(tstop, status) ~ treat + age, rows))$coefficients[1, c(1, 3)])
        list(estimates = unname(coef(fit)),
             pooled = weighted.mean(alone[1, ], alone[2, ]^-2),
             interaction = anova(fit, update(fit, ~ . + treat:age))[2, 4])""")
    follow((ROOT / "docs/study.md").read_text(), tmp_path, f"PATH={BUILD}:$PATH")
    fits = tmp_path / "study/cox", tmp_path / "study/by-age"
    fit, test = last("show", fits[0]), last("compare", *fits)["likelihood_ratio"]
    estimates = [each["estimate"] for each in fit["coefficients"]]
    assert estimates == pytest.approx(expected["estimates"], rel=1e-5)
    assert fit["meta_analysis"][0]["fixed"]["estimate"] == pytest.approx(expected["pooled"], 1e-5)
    assert test["p_value"] == pytest.approx(expected["interaction"], rel=1e-5)
    assert fits[0].joinpath("report.html").read_text().count("<polygon") == 4
