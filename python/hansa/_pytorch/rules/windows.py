"""Convolution, pooling and resizing, over one to three axes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from hansa import library
from hansa._pytorch.rules.table import RULES, result_shape, rule
from hansa._pytorch.values import UnsupportedError, Value, op

# The rows of an identity matrix that are resized at once.
_PROBED_PLACES = 256


def _for_each(count: int, numbers: Sequence[int]) -> list[int]:
    return list(numbers) * (count // len(numbers))


def _both_sides(count: int, padding: Sequence[int]) -> list[int]:
    return [amount for amount in _for_each(count, padding) for _ in range(2)]


def _channels_last(count: int) -> list[int]:
    return [0, *range(2, count + 2), 1]


@rule("convolution.default")
def _convolution(x: Value, weight: Value, bias: Value | None, *settings: Any) -> Value:
    strides, padding, dilations, is_transposed, output_padding, groups = settings
    count, axes = x.ndim - 2, _channels_last(x.ndim - 2)
    arguments = x.laid(axes), weight.laid([*range(2, x.ndim), 1, 0])
    steps = _for_each(count, strides), _both_sides(count, padding), _for_each(count, dilations)
    if is_transposed:
        more = _for_each(count, output_padding)
        data = library.windows.convolve_transposed(*arguments, *steps, more, groups)
    else:
        data = op.convolve(*arguments, *steps)
    return Value(data if bias is None else data + bias.data, result_shape(), axes)


def _pool(name: str, count: int, x: Value, *settings: Any) -> Value:
    """Without an axis of channels, each row is an image of one."""
    shape, axes = result_shape(), _channels_last(count)
    if x.ndim == count + 1:
        x = x.view([x.shape[0], 1, *x.shape[1:]])
    data = getattr(library.windows, name)(x.laid(axes), *settings)
    return Value(data, [*x.shape[:2], *shape[-count:]], axes).view(shape)


def _max_pool(
    count: int,
    x: Value,
    window: Sequence[int],
    strides: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilations: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> tuple[Any, ...]:
    sizes = _for_each(count, window), _for_each(count, strides or window)
    settings = *sizes, _both_sides(count, padding), _for_each(count, dilations), ceil_mode
    return tuple(partial(_pool, name, count, x, *settings) for name in ("max_pool", "max_places"))


def _average_pool(
    count: int,
    x: Value,
    window: Sequence[int],
    strides: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Value:
    if divisor is not None:
        raise UnsupportedError("it overrides the divisor of an average")
    sizes = _for_each(count, window), _for_each(count, strides or window)
    settings = *sizes, _both_sides(count, padding), [1] * count, ceil_mode, counts_padding
    return _pool("average_pool", count, x, *settings)


def _adaptive_pool(name: str, count: int, x: Value, sizes: Sequence[int]) -> Value:
    return _pool(name, count, x, list(sizes))


def _adaptive_max_pool(count: int, x: Value, sizes: Sequence[int]) -> tuple[Value]:
    return (_adaptive_pool("adaptive_max_pool", count, x, sizes),)


for _count in 2, 3:
    RULES[f"max_pool{_count}d_with_indices.default"] = partial(_max_pool, _count)
    RULES[f"avg_pool{_count}d.default"] = partial(_average_pool, _count)
    RULES[f"_adaptive_avg_pool{_count}d.default"] = partial(
        _adaptive_pool, "adaptive_average_pool", _count
    )
    RULES[f"adaptive_max_pool{_count}d.default"] = partial(_adaptive_max_pool, _count)


def _taps(resize: Any, x: Value, axis: int, settings: Sequence[Any]) -> tuple[Any, Any]:
    """A resize is linear along each axis, so PyTorch's own shows its places and weights."""

    def alone(setting: Any) -> Any:
        if not isinstance(setting, list):
            return setting
        return [each if at == axis - 2 else type(each)(1) for at, each in enumerate(setting)]

    size, found = x.shape[axis], []
    for first in range(0, size, _PROBED_PLACES):
        places = torch.arange(first, min(first + _PROBED_PLACES, size))
        basis = torch.nn.functional.one_hot(places, size).to(getattr(torch, x.dtype.name))
        basis = basis.reshape(-1, 1, *(size if at == axis else 1 for at in range(2, x.ndim)))
        found.append(resize(basis, *map(alone, settings)).flatten(1).to_sparse())
    matrix = torch.cat(found).t().coalesce()
    rows, columns = matrix.indices().numpy()
    taps = np.arange(len(rows)) - np.searchsorted(rows, rows)
    places = np.repeat(columns[taps == 0, None], taps.max() + 1, 1).astype(np.int32)
    weights = np.zeros(places.shape, x.dtype)
    places[rows, taps], weights[rows, taps] = columns, matrix.values().numpy()
    return places, weights


def _resize(name: str, x: Value, *settings: Any) -> Value:
    if x.dtype.kind != "f":
        raise UnsupportedError("it resizes integers")
    for axis in range(2, x.ndim):
        places, weights = _taps(getattr(torch.ops.aten, name).vec, x, axis, settings)
        data = library.windows.resample(x.data, x.place(axis), places, weights)
        x = x.holding(data, axis, len(places))
    return x


for _name in (
    *(
        f"{kind}{count}d"
        for kind in ("upsample_nearest", "_upsample_nearest_exact")
        for count in (1, 2, 3)
    ),
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d"),
    *("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"),
):
    RULES[f"{_name}.vec"] = partial(_resize, _name)
