"""hansa.print, in a computation and in a training."""

import numpy as np
import pytest

import hansa

pytestmark = pytest.mark.filterwarnings("error")


def test_a_computation_shows_a_value_at_every_call_even_with_a_cache(capsys):
    @hansa.local_computation("float32[2]")
    def slope(w):
        hansa.print({"twice": 2 * w})
        return hansa.grad(lambda w: np.square(hansa.print(w, "w")).sum())(w)

    with hansa.SyncContext(caching=True):
        assert [slope([1, 2]).tolist() for _ in range(2)] == [[2, 4]] * 2
    shown = ["(twice = float32[2] [2, 4])", "w = float32[2] [1, 2]"]
    assert capsys.readouterr().err.splitlines() == 2 * shown


def test_a_training_shows_values_without_its_progress(capsys):
    class Task:
        inputs = {"x": "features"}  # noqa: RUF012
        labels = {"y": np.float32}  # noqa: RUF012

        def create(self, data):
            return {"outputs": 1, "loss": lambda out, y: np.abs(out[:, 0] - hansa.print(y, "y"))}

    data = {"north": (np.ones((1, 2)), np.float32([3])), "south": (np.ones((1, 2)), [4.5])}
    hansa.train(data, task=Task(), rounds=1, epochs=1, test_fraction=0, progress=False)
    assert sorted(capsys.readouterr().err.splitlines()) == [
        "round 1, client 'north': y = float32[1] [3]",
        "round 1, client 'south': y = float32[1] [4.5]",
    ]
