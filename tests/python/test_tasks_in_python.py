"""Tasks from Python: several labels, columns with their own names, and a task as an object."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model

import hansa

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 2)).astype("f")
Y = X @ [[2, -1], [0.5, 3]] + [100, 0] + RANDOM.normal(size=(300, 2))
EXACT = {"algorithm": "fedsgd", "test_fraction": 0, "client_clip": 0, "client_lr": 0.4}
EXACT |= {"rounds": 500, "partition": "iid:3"}


@pytest.mark.parametrize("form", ["arrays", "frames", "one frame"])
def test_several_labels_give_a_column_each(form):
    x, y = pd.DataFrame(X, columns=["u", "v"]), pd.DataFrame(Y, columns=["a", "b"])
    data = {"arrays": (X, Y), "frames": (x, y), "one frame": (x.join(y),)}[form]
    named = {"label": ["a", "b"]} if form == "one frame" else {}
    model = hansa.train(*data, task="multi-regression", **named, **EXACT).model
    oracle = linear_model.LinearRegression().fit(X, Y)
    np.testing.assert_allclose(model.predict(data[0]), oracle.predict(X), atol=1e-3)
    assert model.evaluate(*data, all_rows=True)["r2"] == pytest.approx(oracle.score(X, Y), 1e-4)


def test_labels_that_are_yes_or_no_come_back_as_bools():
    y = np.greater(Y, Y.mean(0))
    model = hansa.train(X, y, task="multi-label", **{**EXACT, "client_lr": 8, "rounds": 2000}).model
    oracle = linear_model.LogisticRegression(C=1e12, tol=1e-10)
    expected = np.stack([oracle.fit(X, each).predict_proba(X)[:, 1] for each in y.T], 1)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-3)
    found = model.predict(X)
    assert found.dtype == bool and np.array_equal(found, model.predict_proba(X) > 0.5)


class Weighted:
    """Its offset is large enough to be a parameter, which the saved task must find."""

    def __init__(self):
        self.inputs = {"x": "features"}
        self.labels = {"target": np.float32, "weight": np.float32}
        self.offset = np.full(5000, 0.02, "f")

    def create(self, data):
        def predict(outputs):
            return {"prediction": outputs[:, 0] + self.offset_like(outputs)}

        def loss(outputs, batch):
            return batch.weight * (predict(outputs)["prediction"] - batch.target) ** 2

        return {"outputs": 1, "loss": loss, "predict": predict}

    def offset_like(self, outputs):
        return hansa.parameter(self.offset, "offset").astype(outputs.dtype).sum()


def test_a_task_object_reads_arrays_by_name_and_its_run_needs_no_python(tmp_path):
    weight = RANDOM.random(300)
    arrays = {"x": X, "target": Y[:, 0], "weight": weight}
    hansa.train(arrays, task=Weighted(), **EXACT, out=tmp_path / "run")
    expected = linear_model.LinearRegression().fit(X, Y[:, 0], weight).predict(X)
    found = hansa.load_run(tmp_path / "run").model.predict(X)
    np.testing.assert_allclose(found, expected, atol=1e-2)
