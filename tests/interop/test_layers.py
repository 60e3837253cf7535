"""Convolution, pooling and indexing, with two orders of their gradients, against PyTorch."""

import numpy as np
import pytest
import torch
from layer_cases import MAKERS, cases
from numpy.testing import assert_allclose
from torch.nn import functional


class UnsupportedError(Exception):
    """PyTorch has no such setting."""


def spatial(name, images, *arguments, **settings):
    function = getattr(functional, f"{name}{images.ndim - 2}d")
    result = function(images.movedim(-1, 1), *arguments, **settings)
    return (result[1] if isinstance(result, tuple) else result).movedim(1, -1)


def padded(images, padding):
    pairs = [padding[i : i + 2] for i in range(0, len(padding), 2)]
    return functional.pad(images, [0, 0, *(amount for pair in pairs[::-1] for amount in pair)])


def even(padding, window):
    if padding[::2] != padding[1::2] or any(np.multiply(padding[::2], 2) > window):
        raise UnsupportedError
    return padding[::2]


def convolve(images, filters, strides, padding, dilations):
    groups, filters = images.shape[-1] // filters.shape[-2], filters.movedim((-1, -2), (0, 1))
    return spatial("conv", padded(images, padding), filters, None, strides, 0, dilations, groups)


def convolve_transposed(images, filters, strides, padding, dilations, output_padding, groups):
    settings = strides, 0, output_padding, groups, dilations
    full = spatial("conv_transpose", images, filters.movedim((-1, -2), (0, 1)), None, *settings)
    return padded(full, [-amount for amount in padding])


def max_pool(images, window, strides, padding, dilations, ceil_mode, **more):
    settings = window, strides, even(padding, window), dilations
    return spatial("max_pool", images, *settings, ceil_mode=ceil_mode, **more)


def max_places(**arguments):
    if max_pool(**arguments).isinf().any():
        raise UnsupportedError
    return max_pool(**arguments, return_indices=True)


def average_pool(images, window, strides, padding, dilations, ceil_mode, counts_padding):
    if max(dilations) > 1:
        raise UnsupportedError
    settings = window, strides, even(padding, window), ceil_mode, counts_padding
    return spatial("avg_pool", images, *settings)


def resample(x, axis, places, weights):
    return (x.movedim(axis, -1)[..., places] * weights).sum(-1).movedim(-1, axis)


def pad(x, axis, before, after, mode, value):
    mode = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    rows = x.movedim(axis, -1)
    flat = rows.reshape(1, -1, rows.shape[-1])
    wide = functional.pad(flat, [before, after], mode, value if mode == "constant" else None)
    return wide.reshape(*rows.shape[:-1], -1).movedim(-1, axis)


def put_flat(x, places, values, reduce):
    flat, places, values = x.flatten(), places.flatten(), values.flatten()
    # PyTorch gives a gradient to values that were overwritten, and none of second order to zeros.
    if reduce in ("set", "multiply"):
        for place, value in zip(places, values, strict=True):
            flat = flat.index_put((place,), value if reduce == "set" else flat[place] * value)
        return flat.view_as(x)
    name = {"add": "sum", "max": "amax", "min": "amin"}[reduce]
    return flat.scatter_reduce(0, places, values, name).view_as(x)


def put_along(x, indices, values, axis, reduce):
    places = torch.arange(x.numel()).view_as(x).gather(axis, indices.long())
    return put_flat(x, places, values[tuple(map(slice, indices.shape))], reduce)


def put_at(x, indices, values, reduce):
    places = torch.arange(x.numel()).view_as(x)[indices]
    return put_flat(x, places, values.expand_as(places), reduce)


ORACLES = {
    "convolve": convolve,
    "convolve_transposed": convolve_transposed,
    "max_pool": max_pool,
    "max_places": max_places,
    "average_pool": average_pool,
    "adaptive_max_pool": lambda images, sizes: spatial("adaptive_max_pool", images, sizes),
    "adaptive_average_pool": lambda images, sizes: spatial("adaptive_avg_pool", images, sizes),
    "resample": resample,
    "pad": pad,
    "flip": lambda x, axis: x.flip(axis),
    "take_along": lambda x, indices, axis: x.gather(axis, indices.long()),
    "put_along": put_along,
    "take_at": lambda x, indices: x[indices],
    "put_at": put_at,
}
GRADIENTS = """
fn loss(w) { reduce_sum(sin(select(is_finite(f(w)), f(w), 0) + given.shift)) }
fn steepness(w) { sum(for leaf in leaves(grad(loss)(w)) { reduce_sum(square(leaf)) }) }
(f(w), leaves(grad(loss)(w)), leaves(grad(steepness)(w)))
"""


def to_torch(value):
    if isinstance(value, tuple):
        return tuple(map(to_torch, value))
    if isinstance(value, np.ndarray):
        return torch.tensor(value, requires_grad=value.dtype.kind == "f")
    return value


def gradients(total, inputs):
    return torch.autograd.grad(total, inputs, create_graph=True, materialize_grads=True)


@pytest.mark.parametrize("name", MAKERS)
def test_values_and_gradients_are_pytorchs(name):
    compared = 0
    for case, random in cases(name, 80):
        arguments = {key: to_torch(value) for key, value in case.arguments.items()}
        try:
            expected = ORACLES[name](**arguments)
        except UnsupportedError:
            continue
        compared += 1
        label = case.call(lambda _, array: str(array.shape))
        if not expected.requires_grad:
            assert_allclose(case.run(random), expected, err_msg=label, strict=True)
            continue
        shift = np.asarray(random.normal(size=expected.shape))
        inputs = [arguments[key] for key in case.floats]
        finite = expected.where(expected.isfinite(), 0)
        first = gradients((finite + torch.tensor(shift)).sin().sum(), inputs)
        second = gradients(sum(each.square().sum() for each in first), inputs)
        value, ours, our_second = case.run(random, GRADIENTS, shift=shift)
        for found, wanted in zip(
            [value, *ours, *our_second], [expected, *first, *second], strict=True
        ):
            assert_allclose(found, wanted.detach(), 1e-9, 1e-9, err_msg=label, strict=True)
    assert compared >= 25
