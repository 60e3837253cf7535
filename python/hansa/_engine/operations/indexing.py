"""Reading rows by index, and combining rows by index. The indices are always operand 1."""

import math
from typing import Any

import torch

from hansa._engine.operations.calls import all_below, axis_of, clamped, filled
from hansa._engine.operations.dtypes import choosing, wrapping
from hansa._engine.table import Call, Kernel, holder_of, tensor_operation


def _table_of(call: Call) -> tuple[tuple[int, ...], int]:
    """The sizes of what is indexed, and the axis. Only a scatter has four parameters."""
    sizes = call.result.sizes if len(call.operands) == 4 else call.operands[0].sizes
    return sizes, axis_of(call, -1, len(sizes))


def _check_indices(call: Call) -> Kernel:
    sizes, axis = _table_of(call)
    return lambda _first, indices, *_: all_below(indices, sizes[axis])


def _moves_nothing(call: Call) -> bool:
    return 0 in _table_of(call)[0] or 0 in call.operands[1].sizes


@tensor_operation("gather", check=_check_indices)
def _gather(call: Call) -> Kernel:
    if _moves_nothing(call):
        return filled(call)
    sizes, axis = _table_of(call)

    def gather(x: Any, indices: Any) -> Any:
        indices = clamped(indices, sizes[axis]).reshape(-1)
        # Under vmap, embedding copies whole rows, and index_select copies single elements.
        if axis == 0:
            return torch.embedding(x.reshape(sizes[0], -1), indices).reshape(call.result.sizes)
        return x.index_select(axis, indices).reshape(call.result.sizes)

    return gather


def _placing(call: Call) -> tuple[int, Kernel, tuple[int, ...]]:
    """The axis, a kernel that gives each element of the rows its index, and the sizes of those.

    PyTorch's index_add would need no such thing, but under vmap it takes one client at a time.
    """
    sizes, axis = _table_of(call)
    before, after = sizes[:axis], sizes[axis + 1 :]
    count = math.prod(call.operands[1].sizes)
    column, row_sizes = (count, *[1] * len(after)), (*before, count, *after)

    def places_of(indices: Any) -> Any:
        return clamped(indices, sizes[axis]).reshape(column).expand(row_sizes)

    return axis, places_of, row_sizes


@tensor_operation("scatter_add", check=_check_indices)
def _scatter_add(call: Call) -> Kernel:
    zeros = filled(call)
    if _moves_nothing(call):
        return zeros
    axis, places_of, row_sizes = _placing(call)

    def scatter(rows: Any, indices: Any) -> Any:
        return zeros().scatter_add(axis, places_of(indices), rows.reshape(row_sizes))

    return wrapping(call.result.dtype, scatter)


def _combining(call: Call, reduction: str) -> Kernel:
    if _moves_nothing(call):
        return lambda x, *_: x
    axis, places_of, row_sizes = _placing(call)

    def combine(x: Any, indices: Any, rows: Any) -> Any:
        return x.scatter_reduce(axis, places_of(indices), rows.reshape(row_sizes), reduction)

    return combine


@tensor_operation("scatter_multiply", check=_check_indices)
def _scatter_multiply(call: Call) -> Kernel:
    multiply, add = _combining(call, "prod"), _combining(call, "sum")
    if not holder_of(call.result.dtype).is_complex:
        return wrapping(call.result.dtype, multiply)
    # CUDA scatters no products of complex numbers.
    return lambda x, indices, rows: torch.polar(
        multiply(x.abs(), indices, rows.abs()), add(x.angle(), indices, rows.angle())
    )


def _extreme(call: Call, reduction: str) -> Kernel:
    combine, dtype = _combining(call, reduction), call.result.dtype

    def scatter(x: Any, indices: Any, rows: Any) -> Any:
        return choosing(dtype, lambda x, rows: combine(x, indices, rows))(x, rows)

    return scatter


@tensor_operation("scatter_min", check=_check_indices)
def _scatter_min(call: Call) -> Kernel:
    return _extreme(call, "amin")


@tensor_operation("scatter_max", check=_check_indices)
def _scatter_max(call: Call) -> Kernel:
    return _extreme(call, "amax")
