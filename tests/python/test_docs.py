"""The manual's Python runs, the names that it gives exist, and its references are up to date.
HANSA_UPDATE=1 rewrites the references."""

import functools
import os
import re
import runpy

import pytest
from conftest import ROOT, run_python

import hansa
from hansa._job import _options_of

PAGES = ["python.md", "from-tff.md"]


@pytest.mark.parametrize("page", PAGES)
def test_the_code_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(blocks))
    assert "Warning" not in run_python(tmp_path / "page.py", cwd=tmp_path).stderr


@pytest.mark.parametrize("page", PAGES)
def test_the_names_exist(page):
    names = re.findall(r"`hansa\.([\w.]*\w)", (ROOT / "docs" / page).read_text())
    assert names
    for name in names:
        functools.reduce(getattr, name.split("."), hansa)


@pytest.mark.parametrize("page", ["flags", "python-reference"])
def test_the_reference_is_up_to_date(page):
    path, text = ROOT / f"docs/{page}.md", run_python(ROOT / "tools/reference.py", page).stdout
    if "HANSA_UPDATE" in os.environ:
        path.write_text(text)
    assert text == path.read_text(), "run this again with HANSA_UPDATE=1"


def test_the_references_have_every_listed_name():
    flags, names = (
        (ROOT / f"docs/{page}.md").read_text() for page in ["flags", "python-reference"]
    )
    listed = (ROOT / "tests/fixtures/interface.txt").read_text()
    for command, name in re.findall(r"(?m)^flag (\S+) (\S+)", listed):
        option = _options_of(command)[name]
        section = flags.split(f"## hansa {command}\n")[1].split("\n## ")[0]
        assert option.positional or re.search(rf"(?m)^\| `--{name}[ `]", section)
    for name in re.findall(r"(?m)^python \S*?(\w+)(?:\(|$)", listed):
        assert name == "__init__" or re.search(rf"[`.]{name}[(`]", names), name


def test_every_public_function_and_class_has_a_docstring():
    assert not re.findall(".*Undocumented", (ROOT / "docs/python-reference.md").read_text())
    # The page would show a class without one under its base class's.
    for module in hansa, hansa.forms, hansa.library, hansa.templates, hansa.tff:
        assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []


def test_text_cannot_break_a_table():
    tool = runpy.run_path(ROOT / "tools/reference.py")
    cell = tool["markdown"]("a|b *c* <d> [e](f) _g_ snake_case\n`x|y*` --flag")
    assert tool["table"](("Text",), [(cell,)]).splitlines()[-1] == (
        r"| a\|b \*c\* \<d> \[e](f) \_g\_ snake_case `x\|y*` `--flag` |"
    )
