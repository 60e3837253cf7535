"""What a plan makes again, reads in place or lends: the reference's results, in less memory."""

import random

import numpy as np
import pytest
from conftest import SANITIZED, run_python

import hansa

sigmoid, softmax_cross_entropy = map(hansa.operation, ["sigmoid", "softmax_cross_entropy"])

LAYERS = [
    lambda x, w: x * sigmoid(x) * (x @ w),
    lambda x, w: x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1) @ w.T,
    lambda x, w: np.tanh(x * x.mean(axis=0, keepdims=True) + 1) * x,
    lambda x, w: x + np.maximum(x @ (w * 2), 0) * 0.25,
    lambda x, w: np.where(x > 3, 3, x) - 0.5 * (x @ w),
    lambda x, w: x + x.T.reshape(x.shape) * sigmoid(x.sum(axis=1, keepdims=True)),
]


def agree(function, *arguments):
    found = function(*arguments)
    with hansa.SyncContext(stack="reference"):
        expected = function(*arguments)
    for one, other in zip(found, expected, strict=True):
        assert np.isfinite(other).all() and np.any(other)
        np.testing.assert_allclose(one, other, rtol=0, atol=2e-4 * np.abs(other).max())


@pytest.mark.parametrize("seed", range(8))
def test_steps_of_deep_networks_that_write_far_more_than_a_cache_holds(seed):
    choose, numbers = random.Random(seed), np.random.default_rng(seed)
    rows, width = 3001, choose.choice([96, 130])
    layers = [choose.choice(LAYERS) for _ in range(12)]
    frozen = numbers.normal(0, 0.05, (width, width)).astype(np.float16)
    labels = numbers.integers(width, size=rows, dtype=np.int32)

    def loss(trained, x):
        narrow = hansa.parameter(frozen, "frozen").astype(np.float32)
        for index, layer in enumerate(layers):
            x = layer(x, narrow if index % 3 else trained)
        losses = softmax_cross_entropy(x, labels)
        # A plan takes the gradient together with the loss only if it knows the weights by then.
        return (losses * losses if seed % 2 else losses).mean()

    def step(carry, x):
        value, slope = hansa.value_and_grad(loss)(carry[0], x * carry[2])
        return carry[0] - slope, carry[1] + value, carry[2] * 0.5

    batch, square = (np.float32, (rows, width)), (np.float32, (width, width))
    loop = hansa.local_computation(hansa.SequenceType(batch), (square, np.float32, batch))(
        lambda batches, start: hansa.sequence_reduce(batches, start, step)
    )
    first, second, gains = numbers.normal(size=(3, rows, width))
    agree(loop, [first, second], (numbers.normal(0, 0.05, (width, width)), 0, gains))


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_select_whose_condition_follows_from_the_shapes(rows):
    @hansa.local_computation((np.float32, (None, 3)), (np.float32, (3,)))
    def choose(x, row):
        fits = hansa.operation("size")(x, 0) >= 2
        return np.where(fits, x * 2, 1), np.where(fits, row, x), np.where(fits, x, row.sum())

    x, row = np.arange(1.0, 3 * rows + 1).reshape(rows, 3), np.array([7.0, 8, 9])
    expected = (
        np.where(rows >= 2, x * 2, 1),
        np.where(rows >= 2, row, x),
        np.where(rows >= 2, x, 24),
    )
    for one, other in zip(choose(x, row), expected, strict=True):
        np.testing.assert_array_equal(one, other)
        assert one.shape == other.shape


PRELUDE = """
import numpy as np, hansa
sigmoid = hansa.operation("sigmoid")
def megabytes(name):
    return int(open("/proc/self/status").read().split(name + ":")[1].split()[0]) / 1000
def slope_of(layer, depth, x):
    def loss(x):
        for index in range(depth):
            x = layer(x, index)
        return x.sum()
    return hansa.local_computation((np.float32, x.shape))(lambda x: hansa.grad(loss)(x).sum())
"""
measures = pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")


def megabytes(source):
    return [float(word) for word in run_python("-c", PRELUDE + source).stdout.split()]


@measures
@pytest.mark.parametrize(("use", "most"), [("", 10), ("* 2", 70)])
def test_a_cast_of_a_parameter_is_not_kept(use, most):
    """As float32, each of the twelve matrices is 16 MB."""
    [extra] = megabytes(f"""
frozen = [np.full((2000, 2000), index / 1e4, np.float16) for index in range(12)]
def layer(x, index):
    return np.tanh(x @ (hansa.parameter(frozen[index], f"w{{index}}").astype(np.float32) {use}))
x = np.ones((4, 2000), np.float32)
slope = slope_of(layer, 12, x)
before = megabytes("VmRSS")
slope(x)
print(megabytes("VmHWM") - before)
""")
    assert extra < most


@measures
def test_cheap_results_are_not_kept_and_plans_share_memory_until_their_context_ends():
    """Each layer's gradient needs its product and that product's sigmoid, of 4 MB each."""
    first, both, left = megabytes("""
x, w = np.ones((10000, 100), np.float32), np.eye(100, dtype=np.float32)
def layer(x, _):
    product = x @ w
    return product * sigmoid(product)
deep, shallower = slope_of(layer, 40, x), slope_of(layer, 30, x)
context, before = hansa.SyncContext(), megabytes("VmRSS")
for slope in deep, shallower:
    context.invoke(slope, [x])
    print(megabytes("VmHWM") - before)
del context
print(megabytes("VmRSS") - before)
""")
    assert 160 < first < 220
    assert both < first + 20
    assert left < 20


@measures
@pytest.mark.parametrize("total", ["losses.sum()", "(losses * losses).sum()"])
def test_the_gradient_of_a_cross_entropy_takes_the_place_of_its_logits(total):
    """The logits are 100 MB."""
    [extra] = megabytes(f"""
x, w = np.ones((500, 4), np.float32), np.ones((4, 50000), np.float32)
def loss(x):
    losses = hansa.softmax_cross_entropy(x @ w, np.zeros(500, np.int32))
    return {total}
slope = hansa.local_computation((np.float32, x.shape))(lambda x: hansa.value_and_grad(loss)(x))
before = megabytes("VmRSS")
slope(x)
print(megabytes("VmHWM") - before)
""")
    assert extra < 130


@measures
def test_a_select_on_a_constant_makes_nothing():
    """The product is 100 MB, and is read again after the select."""
    [extra] = megabytes("""
@hansa.local_computation((np.float32, (None, 4)))
def total(x):
    product = x @ x.T
    chosen = np.where(hansa.operation("size")(x, 0) >= 2, product, 0)
    return (chosen @ x + product @ (2 * x)).sum()
before = megabytes("VmRSS")
total(np.ones((5000, 4), np.float32))
print(megabytes("VmHWM") - before)
""")
    assert extra < 130
