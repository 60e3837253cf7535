"""Random loops of products, arithmetic and sums, large enough to be fused, against NumPy."""

import random

import numpy as np
import pytest
from scipy import special

import hansa

# Each keeps its operands' size, and most are neighbours that a plan folds or chains.
FORMS = """
a + b; a - b; a * 0.5; 0.25 * a + b; a - 0.125 * b; np.tanh(a); a * np.tanh(b); np.maximum(a, b)
np.where(a > 0, b, c); a + a.sum() / size; a / np.sqrt(1 + (b * b).sum() / size)
left @ right; tall.T @ right; a - 0.5 * (tall.T @ right); 0.75 * a + left @ right
square @ a; b + square.T @ a; 0.5 * (square @ a) - a; (a @ b.T / size) @ c
a @ right.T @ right / size; left @ right + row; left @ right * row; a * row; row - a
a * erfc(b); erf(left @ right); atan2(a, 1 + b * b)
""".replace("\n", ";").strip(";")


def either(name, oracle):
    """NumPy's function on arrays, and Hansa's operation in a trace."""
    return lambda *x: (oracle if isinstance(x[0], np.ndarray) else hansa.operation(name))(*x)


ORACLES = {"erf": special.erf, "erfc": special.erfc, "atan2": np.arctan2}
NAMES = {"np": np} | {name: either(name, oracle) for name, oracle in ORACLES.items()}


def random_step(seed, constants):
    choose = random.Random(seed)
    lines = [
        (choose.choice(FORMS.split(";")).strip(), [choose.choice([1, 1, 2, 3, 4]) for _ in "abc"])
        for _ in range(choose.randint(2, 9))
    ]
    results = [choose.choice([1, 1, 2, 3, 100]) for _ in range(2)]

    def step(carry, inputs):
        values = list(carry)
        for form, backs in lines:
            operands = (values[-min(back, len(values))] for back in backs)
            named = {**constants, **inputs, **dict(zip("abc", operands, strict=True))}
            values.append(eval(form, NAMES, named))
        return tuple(values[-min(back, len(values))] for back in results)

    return step


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("rows", "columns", "depth"), [(13, 700, 5), (7, 1031, 1), (50, 90, 50), (31, 400, 31)]
)
def test_random_loops(rows, columns, depth, dtype):
    numbers = np.random.default_rng(rows)
    shapes = {
        "left": (rows, depth),
        "tall": (depth, rows),
        "right": (depth, columns),
        "square": (rows, rows),
        "row": (columns,),
    }
    steps = [{name: numbers.normal(0, 0.2, x) for name, x in shapes.items()} for _ in range(3)]
    start = tuple(numbers.normal(size=(rows, columns)) for _ in range(2))
    element = {name: (dtype, shape) for name, shape in shapes.items()}
    types = hansa.SequenceType(element), ((dtype, (rows, columns)),) * 2
    for seed in range(120 if dtype == np.float32 else 20):
        step, expected = random_step(seed, {"size": rows * columns}), start
        for inputs in steps:
            expected = step(expected, inputs)
        loop = hansa.local_computation(*types)(
            lambda steps, start, step=step: hansa.sequence_reduce(
                steps, start, lambda carry, x: step(carry, {name: x[name] for name in shapes})
            )
        )
        found = np.array(loop(steps, start))
        # A comparison with 0 can go either way for a few elements.
        wrong = ~np.isclose(
            found, expected, rtol=1e-3, atol=1e-4 * np.max(np.abs(expected)) + 1e-30
        )
        assert wrong.mean() < 1e-3, seed
