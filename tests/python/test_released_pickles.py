"""Releases pickled these objects, from tests/fixtures/saved/1/table.csv."""

import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT

SAVED = ROOT / "tests/fixtures/saved"
ROWS = pd.read_csv(SAVED / "1/table.csv")


def unpickled(folder):
    return pickle.loads((SAVED / folder / "objects.pickle").read_bytes())


@pytest.mark.parametrize("folder", ["1", "5"])
def test_a_run_and_a_computation(folder):
    saved = unpickled(folder)
    run, expected = saved["run"], np.array(saved["probabilities"])
    np.testing.assert_allclose(run.model.predict_proba(ROWS), expected, atol=1e-6)
    guesses = np.array(["ill", "well"])[expected.argmax(1)]
    assert run.model.predict(ROWS).tolist() == guesses.tolist()
    assert [line["round"] for line in run.history] == [1, 2]
    assert (run.withheld, run.converged, run.best_round, run.baselines) == ([], None, None, None)
    assert run.engine is None or run.engine == "native"
    assert saved["widths"]([{"high": 3, "low": 1}, {"high": 9, "low": 5}]) == {"total": 6}


def test_a_fit():
    """Its formula is age ~ arm."""
    means = ROWS.groupby("arm")["age"].transform("mean")
    np.testing.assert_allclose(unpickled("5")["fit"].predict(ROWS)["prediction"], means)
