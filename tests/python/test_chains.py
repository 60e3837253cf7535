"""Steps that run a tile of rows at a time, and loops that keep their tensors turned."""

import random

import numpy as np
import pytest
from conftest import SANITIZED, run_python
from scipy import special

import hansa

# Each keeps the shape of a, b and c. `k` is a kernel for the last axis, and `m` a mask.
FORMS = """
a - mean(b, 0); a * mean(b, -1); a + mean(b, (0, 1)); a - mean(b, (1, 2)); a * mean(b * c, 1)
a - mean(b, (0, 2)); a + mean(b * b, None); a / np.sqrt(1 + mean(b * b, -1)); softmax(a) + b
np.where(m, a, b); np.where(mean(a, -1) > 0, b, 0.5); a - b.max(axis=-1, keepdims=True); a * k[0]
a @ k; a @ k.T + k[1]; np.tanh(a) * b; np.concatenate([a[..., 3:], b[..., :3]], axis=-1)
softmax(a @ turn(b)) @ c; a @ (turn(b) @ c) / a.shape[1]; turn(turn(a) * 2); a * b[0] + c[:, :1]
""".replace("\n", ";").strip(";")
SHAPES = [(6, 300, 16), (3, 421, 37), (2, 50, 1100), (900, 5, 6), (1, 600, 24), (40, 96, 96)]


def softmax(x):
    return special.softmax(x, -1) if isinstance(x, np.ndarray) else hansa.operation("softmax")(x)


NAMES = {
    "np": np,
    "softmax": softmax,
    "mean": lambda x, axes: x.mean(axis=axes, keepdims=True),
    "turn": lambda x: x.transpose(0, 2, 1),
}


def random_function(seed):
    choose = random.Random(seed)
    lines = [
        (choose.choice(FORMS.split(";")).strip(), [choose.choice([1, 1, 2, 3]) for _ in "abc"])
        for _ in range(choose.randint(3, 8))
    ]

    def function(first, second, k, m):
        values = [first * 0.5, first, second]
        for form, ages in lines:
            given = dict(zip("abc", (values[-age] for age in ages), strict=True))
            values.append(eval(form, NAMES | given | {"k": k, "m": m}))
        return values[-1], values[-3].sum(axis=(0, 1)), (values[-1] * values[-2]).sum(axis=-1)

    return function


def case(seed):
    shape, numbers = SHAPES[seed % len(SHAPES)], np.random.default_rng(seed)
    dtype = np.float64 if seed % 7 == 0 else np.float32
    first, second = numbers.normal(0, 0.5, (2, *shape)).astype(dtype)
    k = numbers.normal(0, shape[-1] ** -0.5, (shape[-1], shape[-1])).astype(dtype)
    arguments = first, second, k, numbers.random(shape[1:]) < 0.5
    types = [(x.dtype, x.shape) for x in arguments]
    return hansa.local_computation(*types)(random_function(seed)), arguments


@pytest.mark.parametrize("seed", range(60))
def test_broadcasts_sums_and_products_over_many_tiles(seed):
    computation, arguments = case(seed)
    wide = [x if x.dtype == bool else x.astype(np.float64) for x in arguments]
    for one, other in zip(computation(*arguments), random_function(seed)(*wide), strict=True):
        # A gate on a mean that rounds to the other side of 0 may change a row.
        assert np.mean(np.abs(one - other) > 1e-4 * max(1, np.abs(other).max())) < 1e-3


DIGESTS = """
import hashlib, os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
sys.path[:0] = ["tests/python", "tests"]
from test_chains import case
for computation, arguments in map(case, range(24)):
    print(hashlib.sha1(b"".join(x.tobytes() for x in computation(*arguments))).hexdigest())
"""


def test_the_number_of_threads_changes_no_bit_of_them():
    assert run_python("-c", DIGESTS, "1").stdout == run_python("-c", DIGESTS, "8").stdout


ATTENTION = """
import numpy as np, hansa
def loss(x, w):
    for _ in range(2):
        scores = x @ (x @ w).transpose(0, 2, 1)
        x = hansa.operation("softmax")(scores * 0.25 + x[:, None, :, 0]) @ x @ w
    return (x * x).sum()
def step(x, w):
    return hansa.grad(lambda w: loss(x, w))(w)
def megabytes(name):
    return int(open("/proc/self/status").read().split(name + ":")[1].split()[0]) / 1000
numbers = np.random.default_rng(0)
x, w = (numbers.normal(size=shape).astype("f") for shape in [(2, 2000, 16), (16, 16)])
slope = hansa.local_computation((np.float32, x.shape), (np.float32, w.shape))(step)
before = megabytes("VmRSS")
found = slope(x, w / 4)
print(megabytes("VmHWM") - before)
with hansa.SyncContext(stack="reference"):
    expected = slope(x, w / 4)
print(np.abs(found - expected).max() / np.abs(expected).max())
"""


def test_attention_stores_no_matrix_of_weights():
    """Each layer's is 32 MB."""
    extra, error = map(float, run_python("-c", ATTENTION).stdout.split())
    assert error < 1e-4
    assert extra < 20 or SANITIZED


@pytest.mark.parametrize("order", [(2, 0, 1), (1, 2, 0), (0, 2, 1)])
def test_a_loop_that_transposes_what_it_carries_and_captures(order):
    shape = (5, 9, 20)
    turned = tuple(shape[axis] for axis in order)

    def step(start, carry, x):
        weights, velocity, total = carry
        slope = (np.tanh(weights.transpose(order)) * x).transpose(np.argsort(order).tolist())
        slope = slope / np.sqrt(1 + (slope * slope).sum()) + 0.1 * (weights - start)
        velocity = np.where(total > 0, 0.9 * velocity, 0) + slope
        return weights - velocity, velocity, total + weights[1, 2, 3] + velocity.sum(axis=0).max()

    def train(start, batches):
        first = start, start * 0, np.float32(0)
        return hansa.sequence_reduce(batches, first, lambda carry, x: step(start, carry, x))

    tensor, batches = (np.float32, shape), hansa.SequenceType((np.float32, turned))
    at_clients = (hansa.FederatedType(each, hansa.CLIENTS) for each in (tensor, batches))
    work = hansa.local_computation(tensor, batches)(train)
    run = hansa.federated_computation(*at_clients)(lambda *x: hansa.federated_map(work, x))
    numbers = np.random.default_rng(0)
    starts, data = numbers.normal(size=(2, *shape)), [numbers.normal(size=(4, *turned)), []]
    for found, start, own in zip(run(list(starts), data), starts, data, strict=True):
        expected = start, start * 0, 0
        for x in own:
            expected = step(start, expected, x)
        for one, other in zip(found, expected, strict=True):
            np.testing.assert_allclose(one, other, atol=1e-5)
