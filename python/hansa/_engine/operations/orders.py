"""Sorting, and searching what is sorted."""

from typing import Any

import torch

from hansa._engine.operations.calls import axis_of
from hansa._engine.table import Call, Kernel, holder_of, tensor_operation


def _sorting(call: Call) -> Kernel:
    """Its kernel gives the sorted values and their positions."""
    axis = axis_of(call, 1, len(call.result.sizes), -1)

    def sort(x: Any) -> Any:
        # A sort by bits would put a NaN first if its sign bit were set.
        keys = torch.where(x.isnan(), torch.nan, x) if x.is_floating_point() else x
        return keys.sort(dim=axis, stable=True)

    return sort


@tensor_operation("sort")
def _sort(call: Call) -> Kernel:
    sort = _sorting(call)
    return lambda x: sort(x).values


@tensor_operation("argsort")
def _argsort(call: Call) -> Kernel:
    sort = _sorting(call)
    return lambda x: sort(x).indices.int()


def _count_at_most(edges: Any, values: Any) -> Any:
    """For each value, of the rising edges along the first axis. No NaN is at most anything.

    torch.searchsorted would count a NaN on either side.
    """
    counts, left = torch.zeros_like(values, dtype=torch.int64), len(edges)
    while left > 0:
        is_passed = edges.gather(0, counts + left // 2) <= values
        counts, left = counts + is_passed * (left - left // 2), left // 2
    return counts


@tensor_operation("search_sorted")
def _search_sorted(call: Call) -> Kernel:
    sizes = call.result.sizes
    return lambda edges, values: _count_at_most(edges, values.flatten()).int().reshape(sizes)


@tensor_operation("find_bins")
def _find_bins(call: Call) -> Kernel:
    holder = holder_of(call.result.dtype)
    return lambda x, edges: _count_at_most(edges.T, x).to(holder)
