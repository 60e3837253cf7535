"""The manual's commands run and its links hold. test_sites.py runs those of deploy.md, and
test_tutorial.py those of the tutorial."""

import json
import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from conftest import BUILD, ROOT, run, run_python, shared
from studies import make_cohort

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
COMMANDS = re.findall(r"(?m)^  (\w+)  ", run("--help").stdout)


def blocks(page, kind):
    return "".join(re.findall(rf"(?s)```{kind}\n(.*?)```", (ROOT / page).read_text()))


def shell(script):
    done = subprocess.run(
        ["bash", "-ec", f"PATH={BUILD}:$PATH\n{script}"],
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """The files that the pages speak of."""
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{'abc'[i % 3]},{20 + i},{'fm'[i % 2]},{['well', 'ill'][i % 7 > 3]}\n" for i in range(60)
    ]
    for name in "patients.csv", "new_patients.csv":
        Path(name).write_text("hospital,age,sex,outcome\n" + "".join(rows))
    pd.read_csv("patients.csv").to_excel("patients.xlsx", sheet_name="visits", index=False)
    make_cohort(1, 200).to_csv("cohort.csv", index=False)
    Path("plays.csv").write_text("speaker,line\nHamlet,To be or not to be\nMacbeth,Is this\n")
    columns = {"age": {"min": 20, "max": 80}, "outcome": {"levels": ["well", "ill"]}}
    Path("public.json").write_text(json.dumps({"columns": columns}))
    Path("hottest.hansa").write_text(blocks("docs/language.md", "hansa").split("\n# ")[0])
    Path("examples").symlink_to(ROOT / "examples")


@pytest.mark.parametrize(
    "page",
    [
        "analytics",
        "cells",
        "data",
        "executors",
        "forms",
        "language",
        "library",
        "privacy",
        "statistics",
        "tasks",
        "training",
        "trees",
    ],
)
@pytest.mark.long
def test_a_pages_commands_run(page, examples):
    script = blocks(f"docs/{page}.md", "sh")
    assert "hansa " in script
    shell(script)


def test_the_examples_in_the_help_run(examples):
    for command in COMMANDS:
        example = run(command, "--help").stdout.splitlines()[-1]
        assert example.split()[:2] == ["hansa", command]
        # These need a server, and test_hub.py runs them.
        if command in ("serve", "hub", "invite", "site"):
            continue
        if command != "certs" or (BUILD / "libhansa-grpc.so").exists():
            shell(example)


def test_the_readme_shows_what_its_commands_print(examples):
    shell("\n".join(re.findall(r"(?m)^hansa .*", blocks("README.md", "sh"))))
    Path("penguins_raw.csv").symlink_to(shared("data/penguins/penguins_raw.csv"))
    shown = blocks("README.md", "console").splitlines()
    printed = shell("\n".join(line[2:] for line in shown if line.startswith("$ "))).splitlines()
    assert {line for line in shown if not line.startswith("$ ")} <= set(printed)
    if "sanitize" not in str(BUILD):
        assert run_python("-c", blocks("README.md", "python")).stdout.count("Adelie") == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_hold(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_man_page_has_every_flag():
    page = run("--man-page").stdout.replace("\\-", "-")
    for command in COMMANDS:
        section = page.split(f".SS hansa {command}\n")[1].split("\n.S")[0]
        flags = set(re.findall(r"(?m)^  (?:-o, )?(--[\w-]+)", run(command, "--help").stdout))
        assert flags - {"--json"} == set(re.findall(r"\\fB(--[\w-]+)", section))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pr", "predict privacy"),
        ("train data.csv --client-l", "--client-lr"),
        ("train --privacy-unit e", "example"),
        ("analyze h", "histogram heavy-hitters"),
        ("train da", ""),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""source <(hansa --bash-completion); set +e
        COMP_WORDS=(hansa {typed}); COMP_CWORD={len(typed.split())}
        _hansa hansa "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}" """
    assert shell(script) == offered + "\n"
