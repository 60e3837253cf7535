"""Calls of the tensor operations with their results, from calls.txt and from the native engine."""

import itertools
import re
from typing import Any, NamedTuple

import numpy as np
import torch
from conftest import ROOT

import hansa
from hansa._engine.table import Call, Shape, holder_of


def parameters_by_operation():
    tables = re.findall(r"^\| `(\w+)` \| (.*?) \|", (ROOT / "docs/operations.md").read_text(), re.M)
    return {name: parameters.split(", ") for name, parameters in tables}


PARAMETERS = parameters_by_operation()
STRINGS = {"": 0}
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float32", "float64"]
NAN, INF = np.nan, np.inf


class Tensor(NamedTuple):
    dtype: str
    held: Any

    @property
    def shape(self):
        return Shape(self.dtype, tuple(self.held.shape))


class Case(NamedTuple):
    name: str
    # Each is a Tensor, or a tuple of integers.
    operands: list
    result: Tensor
    # If so, only the result's shape means anything.
    fails: bool = False

    def call(self, device="cpu", is_narrow=False):
        given = [x.shape if isinstance(x, Tensor) else x for x in self.operands]
        left_out = [()] * (len(PARAMETERS[self.name]) - len(given))
        return Call((*given, *left_out), self.result.shape, torch.device(device), is_narrow)

    def tensors(self):
        named = zip(PARAMETERS[self.name], self.operands, strict=False)
        return [x.held for name, x in named if isinstance(x, Tensor) and name != "like"]


def from_array(array):
    array = np.asarray(array)
    dtype = array.dtype.name
    signed = array.astype(np.int64) if dtype.startswith("uint") else array
    return Tensor(dtype, torch.tensor(signed).to(holder_of(dtype)))


def from_text(text):
    if text.startswith("("):
        return tuple(map(int, text.strip("()").split()))
    head, *words = text.split()
    dtype, *sizes = re.findall(r"\w+", head)
    if dtype == "str":
        numbers = np.int64([STRINGS.setdefault(word, len(STRINGS)) for word in words])
    elif "int" in dtype or dtype == "bool":
        numbers = np.uint64([int(word) % 2**64 for word in words]).view(np.int64)
    else:
        numbers = np.float64(words).view(np.complex128 if "complex" in dtype else np.float64)
    return Tensor(dtype, torch.tensor(numbers).to(holder_of(dtype)).reshape([*map(int, sizes)]))


def fixture_cases():
    for line in (ROOT / "tests/fixtures/ops/calls.txt").read_text().splitlines()[1:]:
        name, *parts = line.split("; ")
        *operands, result = map(from_text, parts)
        yield Case(name, operands, result)


def native(name, *operands, through=None, like=None):
    """The native engine's answer. Tuples are the integers, and anything else is an array.

    An internal operation is reached `through` a function of the same operands. If the engine may
    fail, `like` has the result's shape.
    """
    arrays = [np.asarray(x) for x in operands if not isinstance(x, tuple)]

    def run(values):
        rest = iter(values)
        given = [list(x) if isinstance(x, tuple) else next(rest) for x in operands]
        return (through or hansa.operation(name))(*given)

    held = [x if isinstance(x, tuple) else from_array(x) for x in operands]
    try:
        return Case(name, held, from_array(hansa.federated_computation(run)(tuple(arrays))))
    except hansa.errors.RunError:
        return Case(name, held, from_array(like), fails=True)


def gradient_of(name, part):
    """For `through`. Of the operands, the first two are the operation's, or the first alone."""
    count = 1 if "pool" in name else 2

    def gradient(*operands):
        tensors, (cotangent, *settings) = operands[:count], operands[count:]

        def loss(x):
            output = hansa.operation(name)(*tensors[:part], x, *tensors[part + 1 :], *settings)
            return hansa.operation("reduce_sum")(output * cotangent)

        return hansa.grad(loss)(tensors[part])

    return gradient


def whole_numbers(dtype):
    limits = np.iinfo(dtype)
    near = [limits.min, limits.min + 1, limits.max // 2, limits.max // 2 + 2, limits.max]
    return np.concatenate([np.array(near, dtype), np.int64([0, 1, -1, 2, -7, 10]).astype(dtype)])


def real_numbers(dtype):
    ordinary = [0.0, -0.0, 0.1, 1, -1, 2.5, -2.5, -3, 255.5, -129, 65536, 2.0**31, -(2.0**31)]
    with np.errstate(over="ignore"):
        return np.array([*ordinary, 2.0**32, 2.0**63, 1.5e19, 2.0**64, INF, -INF, NAN], dtype)


def arithmetic(random):
    for dtype in INTEGERS:
        x = whole_numbers(dtype)
        for name in "floor_divide", "modulo", "multiply", "minimum", "less":
            yield native(name, x[:, None], x)
        for name in "abs", "sign", "negate", "reduce_sum", "reduce_max", "argmax", "cumulative_sum":
            yield native(name, x)
        yield native("subtract", x, x[4])
        yield native("floor_divide", x[4], x)
    for dtype in FLOATS:
        x = real_numbers(dtype)
        for name in "floor_divide", "modulo", "power", "maximum":
            yield native(name, x[:, None], x)
        for name in "sign", "relu", "log_gamma", "digamma", "trigamma", "argmax", "argsort":
            yield native(name, x)
        yield native("sort", -x)
        yield native("search_sorted", np.sort(x), x)
        yield native("search_sorted", x[:0], x[0])
        yield native("select", x > 0, x[2], x)
        yield native("select", True, x, x[2])
        yield native("softmax", np.array([[-INF, 0, 1], [INF, 0, 1], [NAN, 0, 1]], dtype))


def casts(random):
    sources = [*map(whole_numbers, INTEGERS), *map(real_numbers, [*FLOATS, "float16", "complex64"])]
    for x, target in itertools.product(sources, [*INTEGERS, *FLOATS, "float16", "bool"]):
        # The dtype's number is not read, since the result has the dtype.
        yield native(
            "cast", x, through=lambda x, to=target: hansa.operation("cast")(x, np.dtype(to))
        )


def special_functions(random):
    sizes = np.array([0, 1e-3, 0.5, 3, 25, 300, 1e4, INF, NAN])
    for dtype in FLOATS:
        a = sizes.astype(dtype)
        yield native("incomplete_gamma", a[:, None], np.concatenate([a, a * 0.9, a * 1.01, -a]))
        x = np.array([0, 1e-30, 0.03, 0.499, 0.5, 0.97, 0.9999, 1, 2], dtype)
        yield native("incomplete_beta", a[:, None, None], a[:, None], x)


def empty_tensors(random):
    for dtype in "float32", "int8", "uint64":
        x = np.zeros((2, 0), dtype)
        for name in "reduce_sum", "reduce_min", "reduce_max", "cumulative_sum":
            yield from (native(name, x, (axis,)) for axis in (0, 1))
        yield native("argmax", x, (0,))
        yield native("concatenate", x, np.ones((2, 1), dtype), (-1,))
    x = np.zeros((2, 0))
    yield native("matmul", x, x.T)
    yield native("matmul", x.T, np.ones((2, 3)))
    yield native("argsort", x)
    yield native("softmax", x.T)
    yield native("cumulative_sum_within", x, x[0])
    yield native("cumulative_sum_below", x[0], np.int32([]))
    yield native("random_normal_like", np.uint32([1, 2]), x)
    yield native("random_uniform_like", np.uint32([1, 2]), np.float32(x))
    yield native("convolve", np.zeros((2, 4, 0)), np.zeros((3, 0, 2)))
    yield native("max_pool2d", np.zeros((0, 2, 2, 1)))


def products(random):
    for turns in itertools.product((0, 1), repeat=2):
        x, y = random.normal(size=(2, 20, 4)), random.normal(size=(2, 4, 3))
        given = [z.swapaxes(1, 2) if turn else z for z, turn in zip((x, y), turns, strict=True)]
        yield native("matmul", *given, turns[:1], turns[1:])
    x = random.normal(size=(6, 4))
    yield native("cholesky", x @ x.T - 0.01 * np.eye(6))
    yield native("sum_like", random.normal(size=(2, 3, 4)), np.zeros((3, 1)))
    yield native("sum_like", random.normal(size=(2, 3, 4)), np.zeros(4))


def indexing(random):
    table = random.integers(2**64, size=(3, 4, 2), dtype=np.uint64)
    tables = table, np.uint16(table), table * (1e-19 + 2e-19j), table[:, :0]
    for x, indices in itertools.product(tables, ([[3, 0], [3, 1]], 2, [0, 4], [-1], [])):
        indices = np.int32(indices)
        rows = np.resize(tables[0].astype(x.dtype) if x.size == 0 else x, (3, *indices.shape, 2))
        yield native("gather", x, indices, (-2,), like=rows)
        yield native("scatter_add", rows, indices, x, (1,), like=x)
        for name in "multiply", *(() if x.dtype.kind == "c" else ("min", "max")):
            yield native(f"scatter_{name}", x, indices, rows, (1,), like=x)
    yield native("gather", table, np.int64([2**40]), like=table[:1])
    yield native("gather", table[:, 0, 0], np.int64(1))
    for class_count, labels in itertools.product((3, 20), ([0, 2], [-1, 0], [0, 20])):
        logits, labels = random.normal(size=(2, class_count)), np.int32(labels)
        name = "softmax_cross_entropy"
        yield native(name, logits, labels, like=logits[:, 0])
        yield native(
            f"{name}_gradient",
            logits,
            labels,
            logits[:, 0],
            through=gradient_of(name, 0),
            like=logits,
        )


def running_sums(random):
    x = random.normal(size=(2, 37))
    x[0, 3] = INF
    groups = np.repeat([1, 2, NAN, 1], [5, 20, 2, 10])
    yield from (native("cumulative_sum_within", x, groups, (reverse,)) for reverse in (0, 1))
    for count, highest in (37, 37), (37, 5), (32, 32), (1, 1), (9, 30):
        ranks = random.integers(highest, size=count, dtype=np.int32)
        yield native("cumulative_sum_below", x[0, :count], ranks, like=x[0, :count])


def convolutions(random):
    for name, images, filters, *settings in [
        ("conv2d", (2, 6, 5, 1), (3, 3, 1, 4)),
        ("conv2d", (2, 7, 6, 3), (3, 2, 3, 2), (2, 3), (0, 2, 4, 1)),
        ("convolve", (2, 9, 4), (3, 2, 6), (2,), (1, 3), (2,)),
        ("convolve", (1, 5, 6, 3), (2, 3, 1, 3), (1,), (1, 2), (2, 1)),
        ("convolve", (1, 4, 3, 5, 2), (2, 1, 3, 2, 2), (1, 2, 2), (1, 0, 0, 2, 1, 1)),
    ]:
        for dtype in FLOATS:
            operands = [random.normal(size=sizes).astype(dtype) for sizes in (images, filters)]
            yield (case := native(name, *operands, *settings))
            operands.append(random.normal(size=case.result.shape.sizes).astype(dtype))
            for part, suffix in enumerate(("image_gradient", "filter_gradient")):
                through = gradient_of(name, part)
                yield native(f"{name}_{suffix}", *operands, *settings, through=through)


def pools(random):
    # There are ties, windows with two NaN, and windows with nothing above their padding.
    plain = random.integers(3, size=(2, 5, 7, 3)).astype("f")
    odd = random.choice(np.float32([NAN, -INF, -INF, -INF, 1]), plain.shape)
    for settings in [], [(3,), (2,), (1,)], [(2, 3), (3, 1), (1, 0, 2, 2)]:
        for images in plain, odd:
            yield (case := native("max_pool2d", images, *settings))
            values = random.normal(size=case.result.shape.sizes).astype("f")
            scatter = gradient_of("max_pool2d", 0)
            yield native("max_pool2d_scatter", images, values, *settings, through=scatter)

            def gather(images, picked, *settings, values=values, scatter=scatter):
                total = hansa.operation("reduce_sum")
                return hansa.grad(lambda x: total(scatter(images, x, *settings) * picked))(values)

            picked = random.normal(size=images.shape).astype("f")
            yield native("max_pool2d_gather", images, picked, *settings, through=gather)
        yield native("average_pool2d", plain, *settings)
        through = gradient_of("average_pool2d", 0)
        yield native("average_pool2d_gradient", plain, values, *settings, through=through)


def random_numbers(random):
    key = random.integers(2**31, 2**32, size=2, dtype=np.uint32)
    for dtype in "int8", "int32", "uint32", "int64", "uint64":
        for number in whole_numbers(dtype)[[0, 4, 9]]:
            yield native("random_key", number)
            yield native("random_fold", key, number)
    for dtype, sizes in itertools.product(FLOATS, [(), (3, 5), (4000,)]):
        yield native("random_uniform_like", key, np.zeros(sizes, dtype))
        yield native("random_normal_like", key, np.zeros(sizes, dtype))


def trees(random):
    def integers(low, high, *sizes):
        return random.integers(low, high, sizes, dtype=np.int32)

    bins = np.uint8(integers(0, 4, 30, 3))
    values, like = random.integers(-(2**63), 2**63, (2, 2, 30)), np.zeros((2, 3, 7, 2))
    yield native("histogram", values, integers(-1, 4, 2, 30), like, bins, np.int32([-1, 2, 5]))
    # Nodes, columns and bins go out of range in turn.
    for node_count, column_count, bin_count in (
        (2, 3, 4),
        (3, 3, 4),
        (2, 9, 4),
        (2, 3, 3),
        (2, 3, 0),
    ):
        nodes, columns = integers(0, node_count, 4, 30), integers(0, column_count, 4, 2)
        children = integers(0, 4, 4, 2, bin_count)
        yield native("descend", nodes, bins, columns, children, like=nodes)
        yield native("descend", nodes[:, :0], bins[:0], columns, children, like=nodes[:, :0])
    x = random.choice(np.float32([NAN, -1, -0.5, 0, 1.5, 2, 3, INF]), (30, 3))
    for rounds, node_count in (19, 7), (2, 0), (0, 1):
        sizes = rounds + 1, 2, node_count
        splits = integers(-1, 4, *sizes), np.float32(integers(0, 3, *sizes))
        leaves = np.float32(random.normal(size=(rounds, 2, node_count + 1)))
        sides = random.random((*sizes, 4)) < 0.5
        yield native("walk_trees", x, np.bool_([0, 1, 0]), *splits, sides, leaves)


def secure_inputs(random):
    sums = "secure_sum", "secure_sum_bitwidth", "secure_modular_sum"

    def of_one_client(x, bound, rule):
        placed = hansa.federated_value(x, hansa.CLIENTS)
        return hansa.operation(f"federated_{sums[rule[0]]}")(placed, bound)

    for dtype, rule in itertools.product(("int8", "uint32", "int64", "uint64"), range(3)):
        numbers = whole_numbers(dtype)
        for x, bound in itertools.product((numbers, numbers[[5, 10]]), numbers[[4, 5, 8, 9, 10]]):
            with hansa.SyncContext(default_num_clients=1):
                yield native("secure_input", x, bound, (rule,), through=of_one_client, like=x)


def native_cases():
    random = np.random.default_rng(0)
    for group in (
        *(arithmetic, casts, special_functions, empty_tensors, products, indexing, running_sums),
        *(convolutions, pools, random_numbers, trees, secure_inputs),
    ):
        yield from group(random)
