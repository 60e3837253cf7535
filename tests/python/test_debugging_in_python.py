"""hansa.print, and the layer that a NaN names."""

import numpy as np
import pytest

import hansa
from hansa._native import lib
from hansa._terms import from_term, to_term
from hansa._trace import active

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


def test_a_layer_of_an_embedded_computation_is_named_on_the_way_back():
    @hansa.local_computation("float32[?,2]")
    def root(x):
        trace = active.trace
        lib.hansa_builder_at(trace.builder, b"layer 'body.0' (Root)", b"", 1)
        module = trace.step(lib.hansa_term_module, b"m", b"pub fn root(x) { sqrt(x) }")
        function = trace.step(lib.hansa_term_index, module, to_term(trace, "root"))
        return from_term(trace, trace.call(function, [to_term(trace, x)]))

    class Model:
        def create(self, example, outputs):
            return {
                "init": lambda key: {"weights": np.ones(2, "f"), "statistics": ()},
                "apply": lambda weights, statistics, batch, key, training: {
                    "output": root(batch["x"] * weights),
                    "statistics": (),
                },
            }

    data = {"north": (np.ones((2, 2)), [0, 1]), "south": (np.eye(2), [0, 1])}
    cause = (
        "client 'south', where .* the gradient of `sqrt` in the backward pass, in layer 'body.0' "
    )
    with pytest.warns(hansa.HansaWarning, match=cause + r"\(Root\)"):
        hansa.train(data, model=Model(), rounds=1, epochs=1, test_fraction=0, progress=False)
