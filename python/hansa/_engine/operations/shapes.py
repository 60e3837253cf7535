"""Operations that make a tensor from a shape, or that rearrange, cut or join tensors."""

import math

import torch

from hansa._engine.operations.calls import axes_of, axis_of, filled, integer_of
from hansa._engine.operations.dtypes import unchanged
from hansa._engine.table import Call, Kernel, tensor_operation

tensor_operation("zeros", "zeros_like")(filled)


@tensor_operation("iota")
def _iota(call: Call) -> Kernel:
    numbers = torch.arange(call.result.sizes[0], dtype=torch.int32, device=call.device)
    return lambda: numbers


@tensor_operation("size")
def _size(call: Call) -> Kernel:
    like, axes = call.operands
    return filled(call, math.prod(like.sizes[axis] for axis in axes_of(axes, len(like.sizes))))


@tensor_operation("stop_gradient", "same_shape", "insert_axes", "reshape", "reshape_like")
def reshaping(call: Call) -> Kernel:
    sizes = call.result.sizes
    return unchanged if call.operands[0].sizes == sizes else lambda x: x.reshape(sizes)


@tensor_operation("broadcast_like")
def _broadcast_like(call: Call) -> Kernel:
    sizes = call.result.sizes
    return unchanged if call.operands[0].sizes == sizes else lambda x: x.expand(sizes)


@tensor_operation("transpose")
def _transpose(call: Call) -> Kernel:
    rank = len(call.result.sizes)
    order = axes_of(call.operands[1] or range(rank)[::-1], rank)
    return unchanged if rank < 2 else lambda x: x.permute(order)


def _start_of(call: Call, parameter: int, whole: int, part: int) -> int:
    """Of a part of an axis, which by default ends where the axis does."""
    return slice(integer_of(call, parameter, whole - part), None).indices(whole)[0]


def _cutting(call: Call, axis_parameter: int) -> Kernel:
    axis = axis_of(call, axis_parameter, len(call.result.sizes))
    length = call.result.sizes[axis]
    start = _start_of(call, axis_parameter + 1, call.operands[0].sizes[axis], length)
    return lambda x: x.narrow(axis, start, length)


@tensor_operation("slice")
def _slice(call: Call) -> Kernel:
    return _cutting(call, 1)


@tensor_operation("slice_like")
def _slice_like(call: Call) -> Kernel:
    return _cutting(call, 2)


@tensor_operation("pad_like")
def _pad_like(call: Call) -> Kernel:
    rank = len(call.result.sizes)
    axis = axis_of(call, 2, rank)
    whole, part = call.result.sizes[axis], call.operands[0].sizes[axis]
    start = _start_of(call, 3, whole, part)
    margins = [0, 0] * (rank - 1 - axis) + [start, whole - part - start]
    return lambda x: torch.constant_pad_nd(x, margins)


@tensor_operation("concatenate")
def _concatenate(call: Call) -> Kernel:
    axis = axis_of(call, 2, len(call.result.sizes))
    return lambda x, y: torch.cat((x, y), axis)
