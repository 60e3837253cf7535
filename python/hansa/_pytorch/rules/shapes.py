"""Operations that make a tensor from sizes, or rearrange one."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from hansa import library
from hansa._pytorch.rules.table import RULES, result_dtype, result_shape, rule
from hansa._pytorch.values import Size, UnsupportedError, Value, each, like, op, probe, where


@rule("clone", "alias", "_to_copy", "lift_fresh_copy")
def _same(x: Value, **_: Any) -> Value:
    return x.to(result_dtype())


@rule("copy")
def _copy(_: Value, source: Value, non_blocking: bool = False) -> Value:
    return source.to(result_dtype()).expand(result_shape())


def full(number: Any) -> Value:
    return Value.of(number, result_dtype()).expand(result_shape())


RULES["scalar_tensor"] = full
RULES.update(dict.fromkeys(["full", "full_like", "fill"], lambda _, number: full(number)))
RULES.update(dict.fromkeys(["empty", "empty_strided", "empty_permuted"], lambda *_: full(0)))


def positions(size: Size) -> Value:
    return Value(library.indexing.positions(like([size]), 0), [size])


@rule("arange.start_step")
def _arange(start: Any, _: Any, step: Any = 1) -> Value:
    dtype = result_dtype()
    return positions(result_shape()[0]).to(dtype) * Value.of(step, dtype) + Value.of(start, dtype)


@rule("view.default", "_unsafe_view", "unsqueeze", "squeeze.dim", "squeeze.dims")
def _view(x: Value, *_: Any) -> Value:
    return x.view(result_shape())


RULES["permute"] = lambda x, order: x.permute(order)
RULES["expand"] = lambda x, *_, **__: x.expand(result_shape())


@rule("repeat")
def _repeat(x: Value, counts: Sequence[Size]) -> Value:
    x = x.padded(len(counts))
    spaced = x.view([each for size in x.shape for each in (1, size)])
    pairs = zip(counts, x.shape, strict=True)
    return spaced.expand([each for pair in pairs for each in pair]).view(result_shape())


def take(x: Value, axis: int, places: Value) -> Value:
    """The places are a vector."""
    return x.holding(op.gather(x.data, places.data, x.place(axis)), axis, places.shape[0])


def narrow(x: Value, axis: int, start: Size, length: Size, step: int = 1) -> Value:
    if length == x.shape[axis]:
        return x
    if step == 1 and isinstance(start, int) and isinstance(length, int):
        return x.holding(op.slice(x.data, x.place(axis), start, start + length), axis, length)
    return take(x, axis, positions(length) * step + start)


def _start(start: Size, size: Size) -> Size:
    if start is None:
        return 0
    start = start + size if probe(start) < 0 else start
    return 0 if probe(start) < 0 else size if probe(start) > probe(size) else start


@rule("slice.Tensor")
def _slice(x: Value, axis: int = 0, start: Size = None, _: Size = None, step: int = 1) -> Value:
    return narrow(x, axis, _start(start, x.shape[axis]), result_shape()[axis], step)


@rule("select.int")
def _select(x: Value, axis: int, index: Size) -> Value:
    return narrow(x, axis, _start(index, x.shape[axis]), 1).view(result_shape())


@rule("diagonal.default")
def _diagonal(x: Value, offset: int = 0, first: int = 0, second: int = 1) -> Value:
    pair = [first % x.ndim, second % x.ndim]
    x = x.permute([*(axis for axis in range(x.ndim) if axis not in pair), *pair])
    width, flat = x.shape[-1], x.view([*x.shape[:-2], x.count([-2, -1])])
    start = offset if offset >= 0 else -offset * width
    return take(flat, -1, positions(result_shape()[-1]) * (width + 1) + start)


@rule("unfold.default")
def _unfold(x: Value, axis: int, size: int, step: int) -> Value:
    axis, count = axis % x.ndim, result_shape()[axis % x.ndim]
    places = (positions(count).view([count, 1]) * step + positions(size)).view([count * size])
    windows = take(x, axis, places).view([*x.shape[:axis], count, size, *x.shape[axis + 1 :]])
    return windows.permute([*(each for each in range(x.ndim + 1) if each != axis + 1), axis + 1])


@rule("split_with_sizes")
def _split(x: Value, sizes: Sequence[Size], axis: int = 0) -> tuple[Any, ...]:
    return tuple(partial(narrow, x, axis, sum(sizes[:i]), size) for i, size in enumerate(sizes))


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    """It joins by halves, so that no part is copied once for each of the others."""
    if len(parts) == 1:
        return parts[0]
    x, y = concatenate(parts[: len(parts) // 2], axis), concatenate(parts[len(parts) // 2 :], axis)
    data = op.concatenate(x.data, y.laid(x.axes), x.place(axis))
    return x.holding(data, axis, x.shape[axis] + y.shape[axis])


@rule("cat")
def _cat(parts: Sequence[Value], axis: int = 0) -> Value:
    parts = [x.to(result_dtype()) for x in parts if 0 not in x.shape]
    return concatenate(parts, axis) if parts else full(0)


@rule("slice_scatter")
def _slice_scatter(
    x: Value, part: Value, axis: int = 0, start: Size = None, _: Size = None, step: int = 1
) -> Value:
    size, length, part = x.shape[axis], part.shape[axis], part.to(x.dtype)
    if length == size or length == 0:
        return x if length == 0 else part
    start = _start(start, size)
    if step == 1:
        before, after = (
            narrow(x, axis, 0, start),
            narrow(x, axis, start + length, size - start - length),
        )
        return concatenate([y for y in (before, part, after) if y.shape[axis] != 0], axis)
    offsets = positions(size) - start
    places = each("minimum", each("maximum", each("floor_divide", offsets, step), 0), length - 1)
    is_inside = each("equal", places * step, offsets).view(
        [size] + [1] * (x.ndim - 1 - axis % x.ndim)
    )
    return where(is_inside, take(part, axis, places), x)


@rule("select_scatter")
def _select_scatter(x: Value, part: Value, axis: int, index: Size) -> Value:
    shape = [1 if each == axis % x.ndim else size for each, size in enumerate(x.shape)]
    scattered: Value = _slice_scatter(x, part.view(shape), axis, index)
    return scattered


@rule("flip")
def _flip(x: Value, axes: Sequence[int]) -> Value:
    for axis in axes:
        x = x.holding(library.indexing.flip(x.data, x.place(axis)))
    return x


def _pad(mode: str, x: Value, amounts: Sequence[Size], value: Any = 0) -> Value:
    for back, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        if before == after == 0:
            continue
        if not all(isinstance(size, int) for size in (before, after, x.shape[-back])):
            raise UnsupportedError("it pads the axis of rows")
        number = np.dtype(x.dtype).type(value).item()
        data = library.indexing.pad(x.data, x.place(-back), before, after, mode, number)
        x = x.holding(data, -back, x.shape[-back] + before + after)
    return x


RULES["constant_pad_nd"] = partial(_pad, "constant")
for _rank in (1, 2, 3):
    RULES[f"reflection_pad{_rank}d.default"] = partial(_pad, "reflect")
    RULES[f"replication_pad{_rank}d.default"] = partial(_pad, "edge")
