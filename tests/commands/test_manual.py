"""The manual's commands run and its links hold. test_sites.py runs those of deploy.md, and
test_tutorial.py those of the tutorial. tests/installs follows install.md."""

import contextlib
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from pathlib import Path

import pandas as pd
import pytest
from conftest import BUILD, HANSA, ROOT, run, run_python, shared
from studies import make_cohort

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
COMMANDS = re.findall(r"(?m)^  (\w+)  ", run("--help").stdout.split("Commands:")[1])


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
        example = re.search(r"Example:\n(.*)", run(command, "--help").stdout)[1]
        assert example.split()[:2] == ["hansa", command]
        # These need a server, and test_hub.py runs them.
        if command in ("serve", "hub", "invite", "site"):
            continue
        if command != "certs" or (BUILD / "libhansa-grpc.so").exists():
            shell(example)


def test_the_readme_is_a_screen_and_a_whole_map(examples):
    top, manual = (ROOT / "README.md").read_text().split("\n## Manual\n")
    assert len(top.splitlines()) <= 45 and "\nmake demo " in top and "\nmake test\n" in top
    assert {page.name for page in ROOT.glob("docs/*.md")} == set(
        re.findall(r"docs/(.*?)\)", manual)
    )
    assert "outcome" in shell("\n".join(re.findall(r"(?m)^hansa .*", blocks("README.md", "sh"))))


def test_the_tour_shows_what_its_commands_print(examples):
    shell(blocks("docs/tour.md", "sh"))
    Path("penguins_raw.csv").symlink_to(shared("data/penguins/penguins_raw.csv"))
    shown = blocks("docs/tour.md", "console").splitlines()
    printed = shell("\n".join(line[2:] for line in shown if line.startswith("$ "))).splitlines()
    assert {line for line in shown if not line.startswith("$ ")} <= set(printed)
    if "sanitize" not in str(BUILD):
        assert run_python("-c", blocks("docs/tour.md", "python")).stdout.count("Adelie") == 3


def test_a_build_that_lacks_a_library_and_the_manual_name_those_of_sites_too(tmp_path):
    (needs,) = blocks("docs/install.md", "text").splitlines()
    script = f"PKG_CONFIG_LIBDIR=. cmake -S {ROOT} -B {tmp_path} 2>&1 || :"
    said = " ".join(shell(script).split())
    assert "sudo apt-get install build-essential" in said and needs in said


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_hold(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def described(help_text):
    return re.findall(r"(?m)^  (?:-o, )?(--[\w-]+)", help_text)


def opening(*command):
    """The help, to the end of its common flags."""
    return re.match(r"(?s).*?\nCommon flags:\n(  [^\n]*\n)+", run(*command, "--help").stdout)[0]


@pytest.mark.parametrize("command", [[], *([each] for each in COMMANDS)], ids=" ".join)
def test_the_help_opens_with_a_usage_an_example_and_a_few_flags(command):
    first, whole = opening(*command), run(*command, "--help").stdout
    assert re.search(r"(?m)^Usage: hansa .*\n\nExamples?:\n  hansa ", first)
    assert len(first.splitlines()) <= 30 and len(described(first)) <= 10
    assert len(whole.splitlines()) <= 50
    # An example stays on one line, so that it can be copied.
    assert all(len(line) <= 100 or line.startswith("  hansa ") for line in whole.splitlines())


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_names_every_flag_and_says_where_each_is_described(command):
    short, full = run(command, "--help").stdout, run(command, "--help-all").stdout
    assert full.startswith(opening(command))
    _, _, others = short.partition(f"`hansa {command} --help-all` describes:")
    assert described(short) + re.findall(r"--[\w-]+", others) == described(full)


def test_the_help_of_train_leads_with_what_a_first_run_needs():
    assert {"--client-column", "--label", "--model", "--out"} <= set(described(opening("train")))
    assert "--subrounds" not in opening("train")


def test_the_help_fits_a_narrow_terminal():
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 72, 0, 0))
    with subprocess.Popen([HANSA, "train", "--help"], stdout=theirs), os.fdopen(ours) as screen:
        os.close(theirs)
        shown = []
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError):
            shown.extend(screen)
    assert "".join(shown).split() == run("train", "--help").stdout.split()
    assert max(len(line) - 1 for line in shown if not line.startswith("  hansa ")) <= 72


def test_the_man_page_has_every_flag():
    page = run("--man-page").stdout.replace("\\-", "-")
    for command in COMMANDS:
        section = page.split(f".SS hansa {command}\n")[1].split("\n.S")[0]
        flags = described(run(command, "--help-all").stdout)
        assert sorted(flags) == sorted(["--json", *re.findall(r"\\fB(--[\w-]+)", section)])
        common = "".join(re.findall(r"Common flags: (.*)\.", section))
        assert [*re.findall(r"[\w-]+", common), "--json"] == described(opening(command))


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
