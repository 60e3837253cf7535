"""`convolve` and the modules `windows` and `indexing`, against loops in NumPy."""

import itertools
import operator

import numpy as np
import pytest
from layer_cases import MAKERS, Case, cases
from numpy.testing import assert_allclose, assert_array_equal

import hansa


def taps(counts, window, strides, padding, dilations):
    """Each window's place, each of its taps, and the place that the tap reads."""
    for out, tap in itertools.product(np.ndindex(*counts), np.ndindex(*window)):
        yield out, tap, np.multiply(out, strides) + np.multiply(tap, dilations) - padding[::2]


def at(place):
    """The index of a place in every row."""
    return slice(None), *place


def is_inside(place, sizes):
    return np.all((place >= 0) & (place < sizes))


def reach_of(window, dilations):
    return (np.array(window) - 1) * dilations + 1


def count_windows(sizes, window, strides, padding, dilations, ceil_mode=False):
    steps = (np.add(sizes, padding[::2]) + padding[1::2] - reach_of(window, dilations)) / strides
    if not ceil_mode:
        return np.int64(steps) + 1
    last = np.int64(np.ceil(steps))
    return last + (last * strides < np.add(sizes, padding[::2]))


def with_no_groups(filters, groups):
    """The filters of the same convolution, with zeros between the groups."""
    inputs, outputs = filters.shape[-2:]
    return np.concatenate([filters] * groups, -2) * np.kron(
        np.eye(groups), np.ones((inputs, outputs // groups))
    )


def convolve(images, filters, **settings):
    sizes, window = images.shape[1:-1], filters.shape[:-2]
    filters = with_no_groups(filters, images.shape[-1] // filters.shape[-2])
    counts = count_windows(sizes, window, **settings)
    result = np.zeros([len(images), *counts, filters.shape[-1]])
    for out, tap, place in taps(counts, window, **settings):
        if is_inside(place, sizes):
            result[at(out)] += images[at(place)] @ filters[tap]
    return result


def convolve_transposed(images, filters, strides, padding, dilations, output_padding, groups):
    counts, window = np.array(images.shape[1:-1]), filters.shape[:-2]
    filters = with_no_groups(filters, groups)
    sizes = (counts - 1) * strides + reach_of(window, dilations) + output_padding
    sizes -= np.add(padding[::2], padding[1::2])
    result = np.zeros([len(images), *sizes, filters.shape[-2]])
    for out, tap, place in taps(counts, window, strides, padding, dilations):
        if is_inside(place, sizes):
            result[at(place)] += images[at(out)] @ filters[tap].T
    return result


def maxima(images, ceil_mode, **settings):
    sizes = images.shape[1:-1]
    counts = count_windows(sizes, **settings, ceil_mode=ceil_mode)
    best = np.full([len(images), *counts, images.shape[-1]], -np.inf)
    places = np.full(best.shape, -1)
    for out, _, place in taps(counts, **settings):
        if is_inside(place, sizes):
            places[at(out)][images[at(place)] > best[at(out)]] = np.ravel_multi_index(place, sizes)
            best[at(out)] = np.maximum(best[at(out)], images[at(place)])
    return best, places


def average_pool(images, ceil_mode, counts_padding, **settings):
    sizes = images.shape[1:-1]
    counts = count_windows(sizes, **settings, ceil_mode=ceil_mode)
    sums, divisors = np.zeros([len(images), *counts, images.shape[-1]]), np.zeros([*counts, 1])
    for out, _, place in taps(counts, **settings):
        if is_inside(place, sizes):
            sums[at(out)] += images[at(place)]
        is_counted = counts_padding and np.all(place - settings["padding"][1::2] < sizes)
        divisors[out] += is_counted or is_inside(place, sizes)
    return sums / np.maximum(divisors, 1)


def adaptive(function, images, sizes):
    result = np.zeros([len(images), *sizes, images.shape[-1]])
    for out in np.ndindex(*sizes):
        each = zip(out, images.shape[1:-1], sizes, strict=True)
        box = [slice(i * size // count, -(-(i + 1) * size // count)) for i, size, count in each]
        result[at(out)] = function(images[at(box)], tuple(range(1, images.ndim - 1)))
    return result


def resample(x, axis, places, weights):
    return np.moveaxis((np.moveaxis(x, axis, -1)[..., places] * weights).sum(-1), -1, axis)


def pad(x, axis, before, after, mode, value):
    rows = np.moveaxis(x, axis, 0)
    rows = rows[max(-before, 0) : len(rows) + min(after, 0)]
    widths = [(max(before, 0), max(after, 0))] + [(0, 0)] * (x.ndim - 1)
    more = {"constant_values": value} if mode == "constant" else {}
    return np.moveaxis(np.pad(rows, widths, mode, **more), 0, axis)


def numbered(x):
    return np.arange(x.size).reshape(x.shape)


def take_along(x, indices, axis):
    places = list(np.indices(indices.shape))
    places[axis] = indices
    return x[tuple(places)]


def put(x, places, values, reduce):
    others = {"set": lambda _, new: new, "add": operator.add, "multiply": operator.mul}
    combine, result = {"max": max, "min": min, **others}[reduce], x.copy()
    for place, value in np.broadcast(places, values):
        result.flat[place] = combine(result.flat[place], value)
    return result


def put_along(x, indices, values, axis, reduce):
    used = values[tuple(map(slice, indices.shape))]
    return put(x, take_along(numbered(x), indices, axis), used, reduce)


ORACLES = {
    "convolve": convolve,
    "convolve_transposed": convolve_transposed,
    "max_pool": lambda **arguments: maxima(**arguments)[0],
    "max_places": lambda **arguments: maxima(**arguments)[1],
    "average_pool": average_pool,
    "adaptive_max_pool": lambda **arguments: adaptive(np.max, **arguments),
    "adaptive_average_pool": lambda **arguments: adaptive(np.mean, **arguments),
    "resample": resample,
    "pad": pad,
    "flip": lambda x, axis: np.flip(x, axis),
    "take_along": take_along,
    "put_along": put_along,
    "take_at": lambda x, indices: x[indices],
    "put_at": lambda x, indices, **rest: put(x, numbered(x)[indices], **rest),
}
GRADIENT = "(f(w), leaves(grad(fn(w) { reduce_sum(f(w) * given.cotangent) })(w)))"


def finite(x):
    return np.where(np.isfinite(x), x, 0)


@pytest.mark.parametrize("name", [name for name in MAKERS if name != "max_places"])
def test_values_and_slopes(name):
    for case, random in cases(name, 8):
        # Differences cannot find a slope at a tie.
        case.arguments |= {k: np.asarray(random.normal(x, 0.1)) for k, x in case.floats.items()}
        expected, label = ORACLES[name](**case.arguments), case.call(lambda _, x: str(x.shape))
        cotangent = np.asarray(random.normal(size=expected.shape))
        value, gradients = case.run(random, GRADIENT, cotangent=cotangent)
        assert_allclose(value, expected, atol=1e-12, err_msg=label, strict=True)
        steps = {key: random.normal(0, 1e-8, x.shape) for key, x in case.floats.items()}
        moved = {key: np.asarray(x + steps[key]) for key, x in case.floats.items()}
        change = np.sum(
            (finite(ORACLES[name](**case.arguments | moved)) - finite(expected)) * cotangent
        )
        foreseen = sum(np.sum(a * b) for a, b in zip(gradients, steps.values(), strict=True))
        assert foreseen == pytest.approx(change, rel=1e-4, abs=1e-13), label


def test_the_first_of_equal_maxima_is_chosen():
    for case, random in cases("max_places", 12):
        images, (_, places) = case.arguments["images"], maxima(**case.arguments)
        assert_array_equal(case.run(random)[places >= 0], places[places >= 0], strict=True)
        chosen = np.zeros(images.shape).reshape(2, -1, 3)
        for (row, *_, channel), place in np.ndenumerate(places):
            chosen[row, place, channel] += place >= 0
        pooling = Case("max_pool", case.arguments)
        _, (gradient,) = pooling.run(random, GRADIENT, cotangent=np.ones(places.shape))
        assert_array_equal(gradient, chosen.reshape(images.shape))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16])
def test_indexing_keeps_any_dtype(dtype):
    for name in "put_along", "put_at", "take_at", "pad":
        for case, random in cases(name, 4):
            case.arguments |= {k: np.asarray(abs(2 * x), dtype) for k, x in case.floats.items()}
            assert_array_equal(case.run(random), ORACLES[name](**case.arguments), strict=True)


def evaluate(expression, x, is_open=True):
    source = f"import indexing\nimport windows\npub fn main(x) {{ {expression} }}"
    main = hansa.library.load("case.hansa", source).main
    sizes = ",".join("?" if is_open else str(size) for size in x.shape)
    return hansa.local_computation(f"{x.dtype}[{sizes}]")(lambda x: main(x))(x)


@pytest.mark.parametrize("is_open", [False, True])
def test_empty_tensors(is_open):
    x = np.zeros((3, 2, 0))
    assert evaluate("indexing.positions(x, 0)", x, is_open).tolist() == [0, 1, 2]
    assert evaluate("indexing.take_at(x, [iota(3), 1])", x, is_open).shape == (3, 0)
    assert evaluate("indexing.put_at(x, [iota(3), 1], 5)", x, is_open).shape == x.shape
    assert evaluate("indexing.flip(x, 2)", x, is_open).shape == x.shape


def test_padding_beyond_the_axis():
    x = np.arange(3.0)
    for mode in "reflect", "edge", "wrap":
        found = evaluate(f'indexing.pad(x, 0, 7, 5, "{mode}")', x, False)
        assert_array_equal(found, np.pad(x, (7, 5), mode))
    assert evaluate('indexing.pad(x, 0, -4, 3, "constant", 9)', x, False).tolist() == [9, 9]
    assert evaluate('indexing.pad(x, 0, 1, 1, "constant", 9)', x[:0], False).tolist() == [9, 9]


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(
    "expression",
    [
        # Each would find another element, were only the flat place checked.
        "take_at(x, [0, 3])",
        "take_at(x, [1, -1])",
        "put_at(x, [0, 3], 1)",
        "take_along(x, tensor([[3]], int64), 1)",
        "take_along(x, zeros([1, 4], int32), 0)",
        'put_along(x, tensor([[0], [-1]], int32), 1, 1, "add")',
    ],
)
def test_an_index_beyond_its_own_axis_is_an_error(expression, is_open):
    with pytest.raises(hansa.RunError, match="an index is negative, or not below"):
        evaluate(f"indexing.{expression}", np.zeros((2, 3)), is_open)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("indexing.flip(x, 3)", "has no axis 3"),
        ("indexing.take_along(x, iota(2), 0)", "as many axes"),
        ("indexing.take_at(x, [0, 0, 0, 0])", "cannot take 4 indices"),
        ('indexing.put_at(x, [0], 1, "mean")', "no way to reduce called mean"),
        ('indexing.pad(x, 1, 1, 1, "mirror")', "no way to pad called mirror"),
        ("indexing.pad(x, 1, -3, -2)", "cannot crop"),
        ("windows.max_pool(x, [2], [1], [0], [1], false)", "2 numbers for `padding`"),
        ("windows.max_pool(x, [2], [0], [0, 0], [1], false)", "`strides` of at least 1"),
        ("windows.max_pool(x, [3], [1], [0, 0], [2], false)", "cannot slide"),
        ("windows.adaptive_max_pool(x, [0])", "at least 1"),
        ("windows.convolve_transposed(x, x, [1], [3, 3], [1], [0], 1)", "leaves nothing"),
    ],
)
def test_mistakes_are_named(expression, message):
    with pytest.raises(hansa.ProgramError, match=message):
        evaluate(expression, np.zeros((2, 4, 3)), False)
