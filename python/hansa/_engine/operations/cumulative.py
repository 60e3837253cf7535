"""Running sums."""

from typing import Any

import torch

from hansa._engine.operations.calls import all_below, axis_of, integer_of
from hansa._engine.operations.dtypes import wrapping
from hansa._engine.table import Call, Kernel, tensor_operation


def _directed(call: Call, axis: int, forward: Kernel) -> Kernel:
    """Makes the sums run from the end, if the call's last parameter asks for that."""
    if not integer_of(call, -1):
        return forward
    return lambda *operands: forward(*(x.flip(axis) for x in operands)).flip(axis)


@tensor_operation("cumulative_sum")
def _cumulative_sum(call: Call) -> Kernel:
    axis = axis_of(call, 1, len(call.result.sizes), -1)
    return wrapping(call.result.dtype, _directed(call, axis, lambda x: x.cumsum(axis).to(x.dtype)))


def _sum_within_runs(x: Any, runs: Any) -> Any:
    """Along the last axis, where `runs` is a rising vector that numbers them.

    Each step doubles the reach of the sums. Subtracting from one running sum would be quicker, but
    would let a large or infinite run spoil the later ones.
    """
    reach = 1
    while reach < len(runs):
        earlier = torch.where(runs[reach:] == runs[:-reach], x[..., :-reach], 0)
        x, reach = x + torch.constant_pad_nd(earlier, [reach, 0]), 2 * reach
    return x


@tensor_operation("cumulative_sum_within")
def _cumulative_sum_within(call: Call) -> Kernel:
    def within(x: Any, groups: Any) -> Any:
        return _sum_within_runs(x, (groups != groups.roll(1, 0)).cumsum(0))

    return _directed(call, -1, within)


def _check_ranks(call: Call) -> Kernel:
    return lambda _x, ranks: all_below(ranks, call.result.sizes[0])


@tensor_operation("cumulative_sum_below", check=_check_ranks)
def _cumulative_sum_below(call: Call) -> Kernel:
    bit_count = max(call.result.sizes[0] - 1, 0).bit_length()

    def below(x: Any, ranks: Any) -> Any:
        # A lower rank shares the bits above some bit, and has a 0 there where the other has a 1.
        totals = torch.zeros_like(x)
        for bit in range(bit_count):
            runs, order = (ranks >> (bit + 1)).sort(stable=True)
            is_high = (ranks.gather(0, order) >> bit) & 1 == 1
            lower = _sum_within_runs(torch.where(is_high, 0, x.gather(0, order)), runs)
            totals = totals.scatter_add(0, order, torch.where(is_high, lower, 0))
        return totals

    return below
