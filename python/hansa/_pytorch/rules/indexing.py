"""Operations that read or write at the places that other tensors name."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from hansa import library
from hansa._pytorch.rules.shapes import positions, take
from hansa._pytorch.rules.table import RULES, result_dtype, result_shape, rule
from hansa._pytorch.values import Size, UnsupportedError, Value, each, op, reshape, where

_REDUCTIONS = {"sum": "add", "prod": "multiply", "amax": "max", "amin": "min"}


def _from_front(places: Value, size: Size) -> Value:
    places = places.to(np.dtype(np.int64))
    return where(places < 0, places + size, places)


@rule("embedding")
def _embedding(
    table: Value, ids: Value, padding: int = -1, scales: bool = False, sparse: bool = False
) -> Value:
    if scales:
        raise UnsupportedError("it scales an embedding's gradient by frequency")
    # A table in half precision is widened a row at a time.
    rows = op.gather(table.made.get("narrow", table.plain), ids.plain, 0)
    found = Value(op.cast(rows, result_dtype()), result_shape())
    if padding < 0:
        return found
    is_padding = each("equal", ids, padding).view([*ids.shape, 1])
    return where(is_padding, each("stop_gradient", found), found)


RULES["index_select"] = lambda x, axis, places: take(
    x, axis, places.view([places.count([0] * places.ndim)])
)


def take_along(x: Value, axis: int, places: Value, **_: Any) -> Value:
    return Value(library.indexing.take_along(x.plain, places.plain, axis % x.ndim), places.shape)


RULES["gather.default"] = take_along


def _put_along(x: Value, axis: int, places: Value, source: Any, reduce: str) -> Value:
    source = Value.of(source, x.dtype)
    for each_axis, size in enumerate(places.shape if source.shape else ()):
        if source.shape[each_axis] != size:
            source = take(source, each_axis, positions(size))
    values = source.expand(places.shape).plain
    data = library.indexing.put_along(x.plain, places.plain, values, axis % x.ndim, reduce)
    return Value(data, x.shape)


@rule("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce")
def _scatter(x: Value, axis: int, places: Value, source: Any, reduce: str = "set") -> Value:
    return _put_along(x, axis, places, source, reduce)


RULES["scatter_add.default"] = partial(_put_along, reduce="add")


@rule("scatter_reduce.two")
def _scatter_reduce(
    x: Value, axis: int, places: Value, source: Value, reduce: str, include_self: bool = True
) -> Value:
    if not include_self:
        limits = (
            (-np.inf, np.inf)
            if x.dtype.kind == "f"
            else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        )
        neutral = {"prod": 1, "amax": limits[0], "amin": limits[1]}.get(reduce, 0)
        x = _put_along(x, axis, places, neutral, "set")
    if reduce != "mean":
        return _put_along(x, axis, places, source, _REDUCTIONS[reduce])
    counts = _put_along(
        Value.of(int(include_self), x.dtype).expand(x.shape), axis, places, 1, "add"
    )
    total = _put_along(x, axis, places, source, "add")
    return each(
        "divide" if x.dtype.kind == "f" else "floor_divide", total, each("maximum", counts, 1)
    )


class _Index:
    """The indexed axes of x, brought to the front, and where NumPy's rules put their result."""

    def __init__(self, x: Value, index: Sequence[Value | None]) -> None:
        given = {axis: places for axis, places in enumerate(index) if places is not None}
        if any(places.dtype == bool or places.dtype == np.uint8 for places in given.values()):
            raise UnsupportedError("it selects by a mask, so a size depends on the data")
        self.order = [*given, *(axis for axis in range(x.ndim) if axis not in given)]
        self.places = [_from_front(places, x.shape[a]).plain for a, places in given.items()]
        rank = max(places.ndim for places in given.values())
        first = min(given) if max(given) - min(given) < len(given) else 0
        # Axis k of what is picked at the front is this axis of PyTorch's result.
        self.axes = [*range(first, first + rank), *range(first)]
        self.axes += range(first + rank, rank + x.ndim - len(given))


@rule("index.Tensor", "_unsafe_index.Tensor")
def _index(x: Value, index: Sequence[Value | None]) -> Value:
    at, shape = _Index(x, index), result_shape()
    data = library.indexing.take_at(x.laid(at.order), at.places)
    return Value(reshape(data, [shape[axis] for axis in at.axes]), shape, at.axes)


@rule("index_put.default", "_unsafe_index_put")
def _index_put(x: Value, index: Sequence[Any], values: Value, accumulate: bool = False) -> Value:
    values, given = values.to(x.dtype), [places for places in index if places is not None]
    if len(given) == 1 and given[0].dtype == bool:
        rest = x.ndim - len(index) + 1 - given[0].ndim
        if all(size == 1 for size in values.shape[: max(values.ndim - rest, 0)]):
            values = values.view(values.shape[max(values.ndim - rest, 0) :])
            mask = given[0].view([*given[0].shape, *[1] * rest])
            return where(mask, x + values if accumulate else values, x)
    at = _Index(x, index)
    data = values.padded(len(at.axes)).laid(at.axes)
    data = library.indexing.put_at(
        x.laid(at.order), at.places, data, "add" if accumulate else "set"
    )
    return Value(data, x.shape, at.order)
