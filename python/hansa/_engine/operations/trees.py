"""Growing and walking decision trees."""

from typing import Any

import torch

from hansa._engine.operations.calls import all_below, clamped, filled
from hansa._engine.table import Call, Kernel, tensor_operation

# A walk needs memory for each row in each tree that it is in.
ROUNDS_AT_ONCE = 16


@tensor_operation("histogram")
def _histogram(call: Call) -> Kernel:
    _, key_count, cell_count, channel_count = call.result.sizes
    if 0 in call.result.sizes or 0 in call.operands[3].sizes:
        return filled(call)
    # One more place takes whatever is passed over.
    spare = key_count * cell_count
    zeros = torch.zeros((), dtype=torch.int64, device=call.device).expand(channel_count, spare + 1)

    def add_group(values: Any, keys: Any, cells: Any) -> Any:
        keys = keys.long().unsqueeze(1)
        fits = (keys >= 0) & (keys < key_count) & (cells >= 0) & (cells < cell_count)
        places = torch.where(fits, keys * cell_count + cells, spare).flatten()
        terms = values.unsqueeze(2).expand(-1, *cells.shape).flatten(1)
        return zeros.scatter_add(1, places.expand(terms.shape), terms)[:, :spare].T

    def add_up(values: Any, keys: Any, bins: Any, starts: Any) -> Any:
        cells = starts.long() + bins
        groups = zip(values.unbind(), keys.unbind(), strict=True)
        return torch.stack([add_group(*group, cells) for group in groups]).reshape(
            call.result.sizes
        )

    return add_up


def _bins_met(nodes: Any, bins: Any, columns: Any) -> Any:
    """Each row's bin in the column of its node, as [trees, rows]."""
    chosen = columns.gather(1, clamped(nodes, columns.shape[1]))
    return bins.T.gather(0, clamped(chosen, bins.shape[1]))


def _has_nothing_to_read(call: Call) -> bool:
    return 0 in call.operands[1].sizes or 0 in call.operands[3].sizes


def _check_descent(call: Call) -> Kernel:
    column_count, (_, node_count, bin_count) = call.operands[1].sizes[1], call.operands[3].sizes

    def check(nodes: Any, bins: Any, columns: Any, _children: Any) -> Any:
        fits = all_below(columns, column_count)
        if _has_nothing_to_read(call):
            return fits & all_below(nodes, 0)
        met = _bins_met(nodes, bins, columns).int()
        return fits & all_below(nodes, node_count) & all_below(met, bin_count)

    return check


@tensor_operation("descend", check=_check_descent)
def _descend(call: Call) -> Kernel:
    if _has_nothing_to_read(call):
        return filled(call)
    _, node_count, bin_count = call.operands[3].sizes

    def descend(nodes: Any, bins: Any, columns: Any, children: Any) -> Any:
        met = clamped(_bins_met(nodes, bins, columns), bin_count)
        return children.flatten(1).gather(1, clamped(nodes, node_count) * bin_count + met)

    return descend


def _goes_right(nodes: Any, x: Any, is_category: Any, *splits: Any) -> Any:
    """For nodes [trees, rows], and the columns, thresholds and sides of [trees, nodes]."""
    columns, thresholds, sides = splits
    side_count = sides.shape[2]
    named = columns.gather(1, nodes)
    column = clamped(named, x.shape[1])
    number = x.T.gather(0, column)
    # The first side is for a missing number, or for a category that is not known.
    side = torch.where((number >= 0) & (number < side_count - 1), number, -1).long() + 1
    is_right = torch.where(
        is_category.expand(len(nodes), -1).gather(1, column) | number.isnan(),
        sides.flatten(1).gather(1, nodes * side_count + side),
        number >= thresholds.gather(1, nodes),
    )
    return is_right & (column == named)


@tensor_operation("walk_trees")
def _walk_trees(call: Call) -> Kernel:
    round_count = min(shape.sizes[0] for shape in call.operands[2:])
    if round_count == 0 or 0 in call.result.sizes:
        return filled(call)
    row_count, output_count = call.result.sizes
    node_count = call.operands[5].sizes[2] - 1
    root = torch.zeros((), dtype=torch.int64, device=call.device)

    def walk(x: Any, is_category: Any, *trees: Any) -> Any:
        totals = 0
        for first in range(0, round_count, ROUNDS_AT_ONCE):
            last = min(first + ROUNDS_AT_ONCE, round_count)
            *splits, leaves = (part[first:last].flatten(0, 1) for part in trees)
            nodes = root.expand(len(leaves), row_count)
            for _ in range(node_count.bit_length()):
                nodes = 2 * nodes + 1 + _goes_right(nodes, x, is_category, *splits)
            # In order of round, so that the sums round as the native engine's do.
            for reached in leaves.gather(1, nodes - node_count).split(output_count):
                totals = totals + reached
        return torch.t(totals)

    return walk
