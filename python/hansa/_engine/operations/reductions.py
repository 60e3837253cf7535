"""Sums and extremes along axes."""

import math
from collections.abc import Sequence

import torch

from hansa._engine.operations.calls import axes_of, axis_of, filled
from hansa._engine.operations.dtypes import choosing, comparing, is_integer, limits_of, wrapping
from hansa._engine.operations.shapes import reshaping
from hansa._engine.table import Call, Kernel, holder_of, tensor_operation


def _reducing(call: Call, axes: Sequence[int], reduce: Kernel, neutral: float) -> Kernel:
    """`reduce` takes a tensor, the axes and whether to keep them."""
    whole, sizes = call.operands[0].sizes, call.result.sizes
    if 0 in whole:
        return filled(call, neutral)
    if math.prod(whole) == math.prod(sizes):
        return reshaping(call)
    keeps = len(sizes) == len(whole)
    if keeps or len(sizes) + len(axes) == len(whole):
        return lambda x: reduce(x, axes, keeps)
    return lambda x: reduce(x, axes, False).reshape(sizes)


def _summing(call: Call, axes: Sequence[int]) -> Kernel:
    dtype = call.result.dtype
    if not is_integer(dtype):
        return _reducing(call, axes, torch.sum, 0)
    holder = holder_of(dtype)
    return wrapping(dtype, _reducing(call, axes, lambda *given: torch.sum(*given).to(holder), 0))


def _given_axes(call: Call) -> list[int]:
    return axes_of(call.operands[1], len(call.operands[0].sizes))


@tensor_operation("reduce_sum")
def _reduce_sum(call: Call) -> Kernel:
    return _summing(call, _given_axes(call))


@tensor_operation("sum_like")
def _sum_like(call: Call) -> Kernel:
    added = len(call.operands[0].sizes) - len(call.result.sizes)
    stretched = [added + axis for axis, size in enumerate(call.result.sizes) if size == 1]
    return _summing(call, [*range(added), *stretched])


def _extreme(call: Call, reduce: Kernel, neutral: float) -> Kernel:
    kernel = _reducing(call, _given_axes(call), reduce, neutral)
    return kernel if 0 in call.operands[0].sizes else choosing(call.result.dtype, kernel)


def _range_of(dtype: str) -> tuple[float, float]:
    return limits_of(dtype) if is_integer(dtype) else (-math.inf, math.inf)


@tensor_operation("reduce_min")
def _reduce_min(call: Call) -> Kernel:
    return _extreme(call, torch.amin, _range_of(call.result.dtype)[1])


@tensor_operation("reduce_max")
def _reduce_max(call: Call) -> Kernel:
    return _extreme(call, torch.amax, _range_of(call.result.dtype)[0])


@tensor_operation("argmax")
def _argmax(call: Call) -> Kernel:
    dtype, sizes = call.operands[0]
    axis = axis_of(call, 1, len(sizes), -1)
    return comparing(dtype, lambda x: x.argmax(axis).int())
