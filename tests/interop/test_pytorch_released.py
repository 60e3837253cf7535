"""A release imported modules through ONNX. Its run still gives what that release gave."""

import json
import shutil

import numpy as np
from conftest import ROOT
from released_module import module, rows, train

import hansa

SAVED = ROOT / "tests/fixtures/saved/1"


def test_it_predicts_and_resumes(tmp_path):
    out = shutil.copytree(SAVED / "pytorch-run", tmp_path / "run")
    expected = json.loads((SAVED / "pytorch-run.json").read_text())
    found = hansa.load_run(out).model.predict_proba(rows()[0][:4])
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-6)
    train(net := module(), rounds=4, out=out, resume=True)
    for name, weights in expected["resumed"].items():
        np.testing.assert_allclose(net.state_dict()[name], weights, atol=1e-5, err_msg=name)
