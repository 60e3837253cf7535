"""The examples of docs/pytorch.md run as they are written."""

import re

import pytest
import transformers
from conftest import ROOT, run_python

*OWN, LORA = re.findall(r"```python\n(.*?)```", (ROOT / "docs/pytorch.md").read_text(), re.DOTALL)


def test_a_module_and_its_loss(tmp_path):
    assert "Warning" not in run_python("-c", "\n".join(OWN), cwd=tmp_path).stderr


def test_a_language_model(tmp_path):
    name = re.search(r'name = "(.*)"', LORA)[1]
    try:
        transformers.AutoModelForCausalLM.from_pretrained(name)
    except OSError:
        pytest.skip(f"needs {name}")
    assert "HansaWarning" not in run_python("-c", "import hansa\n" + LORA, cwd=tmp_path).stderr
