"""The manual's Python runs, and the names that it gives exist."""

import functools
import re

import pytest
from conftest import ROOT, run_python

import hansa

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
