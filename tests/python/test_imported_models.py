"""What the library does for a model from another framework, with models written by hand."""

import numpy as np
import pytest
from scipy import special

import hansa
from hansa.errors import HansaError

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(7, 3)).astype("f")
Y = (X @ [1, -2, 3]).astype("f")
RATE = 0.1
PLAIN = {"algorithm": "fedavg", "rounds": 1, "client_lr": RATE, "no_shuffle": True}
PLAIN |= {"test_fraction": 0, "progress": False}


def model_of(output, shape, **members):
    def apply(weights, statistics, batch, key, training):
        return {"output": output(weights.w, batch.x), "statistics": statistics}

    def init(key):
        return {"weights": {"w": np.zeros(shape, "f")}, "statistics": ()}

    return {"init": init, "apply": apply, **members}


def squared_task(**members):
    def create(data):
        return {"outputs": 1, "loss": lambda outputs, y: (outputs[:, 0] - y) ** 2}

    return {"inputs": {"x": "features"}, "labels": {"y": np.float32}, "create": create, **members}


def descend(batches):
    w = np.zeros(3)
    for rows in batches:
        w -= RATE * 2 * (X[rows] @ w - Y[rows]) @ X[rows] / len(X[rows])
    return w


def linear(w, x):
    return (x @ w)[:, None]


def test_a_custom_gradient_replaces_the_values_own():
    @hansa.local_computation("float32[3]")
    def both(x):
        def f(x):
            rounded = hansa.operation("custom_gradient")(np.round(x), x, lambda slope: 3 * slope)
            return (rounded**2 + x).sum()

        return hansa.value_and_grad(f)(x)

    value, gradient = both(np.array([0.75, -2.25, 0.25], "f"))
    assert value == 1 + 4 + 0 - 1.25
    np.testing.assert_array_equal(gradient, [3 * 2 + 1, 3 * -4 + 1, 1])


def test_a_custom_gradient_has_the_shape_of_x():
    with pytest.raises(HansaError, match="a gradient for each tensor of x"):
        hansa.local_computation(
            lambda x: hansa.operation("custom_gradient")(x, x, lambda slope: slope[:2]),
            "float32[3]",
        )


def test_a_row_at_a_time_gives_the_batchs_step():
    # The factor is 1 only if each row comes alone.
    model = model_of(lambda w, x: linear(w, x) * np.ones_like(x[:, 0]).sum(), 3, takes_one_row=True)
    run = hansa.train({"a": (X, Y)}, model=model, task=squared_task(), batch_size=4, **PLAIN)
    np.testing.assert_allclose(run.model.weights["w"], descend([slice(4), slice(4, 7)]), 1e-5)


def test_a_batch_of_too_few_rows_counts_for_nothing():
    options = PLAIN | {"model": model_of(linear, 3, least_rows=2), "task": squared_task()}
    with pytest.warns(hansa.HansaWarning, match="1 client.s. leave out the last batch"):
        run = hansa.train({"a": (X, Y)}, batch_size=3, **options)
    np.testing.assert_allclose(run.model.weights["w"], descend([slice(3), slice(3, 6)]), 1e-5)
    assert run.history[0]["examples"] == 6
    with pytest.raises(HansaError, match="batches of fewer than 2 rows"):
        hansa.train({"a": (X, Y)}, batch_size=1, **options)


def test_a_test_takes_no_more_rows_than_the_task_allows():
    model = model_of(lambda w, x: linear(0 * w, x) + np.ones_like(x[:, 0]).sum(), 3)
    run = hansa.train({"a": (X, Y)}, model=model, task=squared_task(test_rows=2), **PLAIN)
    assert run.model.predict(X).ravel().tolist() == [2] * 6 + [1]


def test_a_batch_norm_keeps_its_statistics_from_a_last_batch_of_one_row():
    layers = hansa.library.load("layers")

    def create(example, outputs):
        return layers.model(example, layers.chain([layers.batch_norm(), layers.dense(outputs)]))

    options = PLAIN | {"model": {"create": create}, "task": squared_task(), "batch_size": 6}
    weights = hansa.train({"a": (X, Y)}, **options).model.weights
    np.testing.assert_allclose(weights["statistics.0.mean"], 0.1 * X[:6].mean(0), 1e-4)
    variance = 0.9 + 0.1 * X[:6].var(0, ddof=1)
    np.testing.assert_allclose(weights["statistics.0.variance"], variance, 1e-4)


def test_a_class_at_each_place_leaves_out_negative_labels():
    tags = RANDOM.integers(-1, 4, size=(7, 3)).astype(np.int32)

    def fit_to_data(request):
        found = {"kind": "classes", "outputs": 4, "rank": 3, "holds_more": False}
        found["metrics"] = lambda outputs, y: {"first": y[:, 0].astype("f")}
        return found | {"output": lambda outputs: outputs, "label": lambda y: y}

    own = model_of(lambda w, x: x[:, :, None] * w, 4)
    model = {"fit_to_data": fit_to_data, "create": lambda example, outputs: own}
    task = squared_task(labels={"y": np.int32})
    task["create"] = lambda data: {"outputs": 1, "loss": lambda outputs, y: outputs}
    run = hansa.train({"a": (X, tags)}, model=model, task=task, batch_size=7, **PLAIN)

    counted = tags >= 0
    w = -RATE * X[counted] @ (0.25 - np.eye(4)[tags[counted]]) / counted.sum()
    np.testing.assert_allclose(run.model.weights["w"], w, 1e-4)
    logits = X[:, :, None] * w
    np.testing.assert_array_equal(run.model.predict(X), logits.argmax(2))
    losses = -special.log_softmax(logits[counted], 1)[np.arange(counted.sum()), tags[counted]]
    scores = run.model.evaluate(X, tags, all_rows=True)
    assert scores["loss"] == pytest.approx(losses.mean(), 1e-5)
    assert scores["accuracy"] == pytest.approx((logits.argmax(2) == tags)[counted].mean())
    assert scores["first"] == pytest.approx(tags[:, 0].mean(), 1e-5)
