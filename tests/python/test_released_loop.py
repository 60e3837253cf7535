"""A release compiled the gradient of a loop in another way. Its run still resumes."""

import json
import shutil

import numpy as np
import pytest
from conftest import ROOT
from released_loop import Recurrent, train

import hansa

SAVED = ROOT / "tests/fixtures/saved/1"


def test_it_resumes_as_the_release_did_and_then_refuses_another_model(tmp_path):
    out = shutil.copytree(SAVED / "loop-run", tmp_path / "run")
    run = train(Recurrent(), rounds=4, out=out, resume=True)
    expected = json.loads((SAVED / "loop-run.json").read_text())
    np.testing.assert_allclose([row["train_loss"] for row in run.history], expected, rtol=1e-5)
    with pytest.raises(hansa.DataError, match="has changed"):
        train(Recurrent(hansa.sigmoid), rounds=5, out=out, resume=True)


def test_a_new_run_is_not_taken_for_a_released_one(tmp_path):
    """Both models have the same weights, and only one has a loop."""

    class Plain(Recurrent):
        def apply(self, weights, statistics, batch, key, training):
            return {"output": batch.x[:, :3] @ weights["head"], "statistics": statistics}

    train(Plain(), rounds=1, out=tmp_path / "run")
    with pytest.raises(hansa.DataError, match="has changed"):
        train(Recurrent(), rounds=2, out=tmp_path / "run", resume=True)
