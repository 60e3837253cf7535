"""Operations that sum, compare or order the elements along some axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from hansa._pytorch.rules.elementwise import exp, log, power, sqrt
from hansa._pytorch.rules.indexing import take_along
from hansa._pytorch.rules.shapes import narrow
from hansa._pytorch.rules.table import RULES, result_dtype, result_shape, rule
from hansa._pytorch.values import UnsupportedError, Value, each, op, where

Axes = int | Sequence[int] | None


def _axes(x: Value, axes: Axes) -> list[int]:
    return [axes] if isinstance(axes, int) else list(axes or range(x.ndim))


def _reduce(name: str, x: Value, axes: Axes = None, keepdim: bool = False) -> Value:
    dtype = result_dtype()
    working = x.to(dtype).to(np.dtype(np.int32) if dtype.kind == "b" else dtype)
    return working.reduce(name, _axes(x, axes), keepdim).to(dtype)


RULES.update(dict.fromkeys(["amax", "max.default", "any"], partial(_reduce, "reduce_max")))
RULES.update(dict.fromkeys(["amin", "min.default"], partial(_reduce, "reduce_min")))
RULES["sum.dim_IntList"] = partial(_reduce, "reduce_sum")


@rule("mean.default", "mean.dim")
def _mean(x: Value, axes: Axes = None, keepdim: bool = False) -> Value:
    return x.to(result_dtype()).mean(_axes(x, axes), keepdim)


@rule("var.correction")
def _variance(x: Value, axes: Axes = None, correction: Any = None, keepdim: bool = False) -> Value:
    axes = _axes(x, axes)
    centred = x - x.mean(axes)
    count = x.count(axes) - (1 if correction is None else correction)
    return each("divide", (centred * centred).reduce("reduce_sum", axes, keepdim), count)


def _root(total: Value, order: float) -> Value:
    """Where the total is 0, PyTorch gives the gradient 0, and not infinity times 0."""
    is_zero = each("equal", total, 0)
    safe = where(is_zero, 1, total)
    return where(is_zero, 0, sqrt(safe) if order == 2 else each("power", safe, 1 / order))


RULES["std.correction"] = lambda *arguments, **options: _root(_variance(*arguments, **options), 2)
RULES["var_mean.correction"] = lambda x, axes=None, correction=None, keepdim=False: (
    _variance(x, axes, correction, keepdim),
    _mean(x, axes, keepdim),
)


@rule("linalg_vector_norm.default")
def _norm(x: Value, order: float = 2, axes: Axes = None, keepdim: bool = False) -> Value:
    x, axes = x.to(result_dtype()), _axes(x, axes)
    if math.isinf(order):
        return each("abs", x).reduce("reduce_max" if order > 0 else "reduce_min", axes, keepdim)
    if order == 0:
        return each("not_equal", x, 0).to(x.dtype).reduce("reduce_sum", axes, keepdim)
    total: Value = power(x if order == 2 else each("abs", x), order)
    total = total.reduce("reduce_sum", axes, keepdim)
    return total if order == 1 else _root(total, order)


@rule("_cdist_forward", "cdist")
def _distances(x: Value, y: Value, order: float = 2, *_: Any) -> Value:
    rows = x.view([*x.shape[:-1], 1, x.shape[-1]])
    distances: Value = _norm(rows - y.view([*y.shape[:-2], 1, *y.shape[-2:]]), order, -1)
    return distances


@rule("prod.default", "prod.dim_int")
def _product(x: Value, axis: int | None = None, keepdim: bool = False) -> Value:
    x = x.to(result_dtype())
    if axis is None:
        x, axis = x.view([x.count(range(x.ndim))]), 0
    if not isinstance(x.shape[axis], int):
        raise UnsupportedError("it multiplies along the axis of rows")
    odd: Any = 1
    while (size := x.shape[axis]) > 1:
        odd = narrow(x, axis, size - 1, 1) * odd if size % 2 else odd
        x = narrow(x, axis, 0, size // 2) * narrow(x, axis, size // 2, size // 2)
    product: Value = x * odd
    return product.view(result_shape())


@rule("cumsum.default")
def _cumulative_sum(x: Value, axis: int) -> Value:
    return x.holding(op.cumulative_sum(x.to(result_dtype()).data, x.place(axis)))


@rule("logcumsumexp.default")
def _log_cumulative_sum(x: Value, axis: int) -> Value:
    """Float64 keeps the terms that are far below the greatest."""
    wide, place = op.cast(x.data, np.float64), x.place(axis)
    top = op.stop_gradient(wide.max(place, keepdims=True))
    sums = op.cumulative_sum(op.exp(wide - top), place)
    return x.holding(op.cast(op.log(sums) + top, x.dtype))


@rule("_softmax")
def _softmax(x: Value, axis: int, _: bool) -> Value:
    x = x.with_last(axis)
    return x.holding(op.softmax(x.data))


@rule("_log_softmax")
def _log_softmax(x: Value, axis: int, _: bool) -> Value:
    shifted = x - each("stop_gradient", x.reduce("reduce_max", [axis]))
    return shifted - log(exp(shifted).reduce("reduce_sum", [axis]))


# ---- Order ----


def _keys(x: Value, is_reversed: bool) -> Value:
    keys = x if x.dtype.kind == "f" else x.to(np.dtype(np.float64))
    return -keys if is_reversed else keys


def _first_extreme(is_least: bool, x: Value, axis: int) -> Value:
    places = op.argmax(_keys(x, is_least).data, x.place(axis))
    return x.holding(op.cast(op.insert_axes(places, [x.place(axis)]), np.int64), axis, 1)


def _arg_extreme(is_least: bool, x: Value, axis: int | None = None, keepdim: bool = False) -> Value:
    if axis is None:
        x, axis = x.view([x.count(range(x.ndim))]), 0
    return _first_extreme(is_least, x, axis).view(result_shape())


def _extreme(is_least: bool, x: Value, axis: int, keepdim: bool = False) -> tuple[Value, Value]:
    """One element takes the whole gradient, where amax would share it among ties."""
    places = _first_extreme(is_least, x, axis)
    return take_along(x, axis, places).view(result_shape()), places.view(result_shape())


for _name, _is_least in ("max", False), ("min", True):
    RULES[f"arg{_name}.default"] = partial(_arg_extreme, _is_least)
    RULES[f"{_name}.dim"] = partial(_extreme, _is_least)


def _order(x: Value, axis: int, descending: bool) -> Value:
    return x.holding(op.cast(op.argsort(_keys(x, descending).data, x.place(axis)), np.int64))


def _sort(x: Value, dim: int = -1, descending: bool = False, **_: Any) -> tuple[Value, Value]:
    places = _order(x, dim, descending)
    return take_along(x, dim, places), places


RULES["sort.default"] = RULES["sort.stable"] = _sort


@rule("topk.default")
def _top(
    x: Value, count: int, axis: int = -1, largest: bool = True, *_: Any
) -> tuple[Value, Value]:
    places = narrow(_order(x, axis, largest), axis, 0, count)
    return take_along(x, axis, places), places
