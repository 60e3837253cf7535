"""Operations that rearrange sequences. Each leaves a fault, or an empty tensor, to the host."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hansa._engine.listing import Step, TensorSlot
from hansa._engine.packing import placeholder
from hansa._engine.scope import Scope
from hansa._engine.table import operation
from hansa._engine.values import (
    Members,
    Places,
    Sequences,
    Uneven,
    even_parts,
    merge,
    partition,
    starts_of,
)


def _rows_of(value: Any, count: int) -> tuple[Places, Any] | None:
    """How many rows each member has, and all those rows as members. None unless each has some."""
    parts = even_parts(value, count)
    if count == 0 or any(not part.sizes or part.sizes[0] == 0 for _, part in parts):
        return None
    lengths = np.empty(count, np.int64)
    for places, part in parts:
        lengths[places] = part.sizes[0]
    starts, pieces = starts_of(lengths), []
    for places, part in parts:
        rows = (starts[places, None] + np.arange(part.sizes[0])).reshape(-1)
        pieces.append((rows, part.regrouped(len(places), (len(rows),), 1)))
    return lengths, merge(pieces, int(lengths.sum()))


def common_rows(leaves: Sequence[Any], count: int) -> tuple[Places, list[Any]] | None:
    """The same for several leaves. None unless they agree on how many rows each member has."""
    found = [x for leaf in leaves if (x := _rows_of(leaf, count))]
    if len(found) < len(leaves) or any((x[0] != found[0][0]).any() for x in found):
        return None
    return found[0][0], [rows for _, rows in found]


def totals_by_owner(sequences: Sequences, numbers: Places) -> Places:
    """Adds up a number of each element."""
    return np.bincount(sequences.owners(), numbers, len(sequences.lengths)).astype(np.int64)


def _stacked(lengths: Places, rows: Any, slot: TensorSlot) -> Any:
    """Each member's rows as one tensor. None if some member's differ in shape."""
    starts, kinds, pieces = starts_of(lengths), lengths, []
    if isinstance(rows, Uneven):
        firsts = rows.labels[np.minimum(starts, len(rows.labels) - 1)]
        if (np.repeat(firsts, lengths) != rows.labels).any():
            return None
        kinds = lengths * len(rows.parts) + firsts
    for places in partition(kinds):
        if (length := int(lengths[places[0]])) == 0:
            pieces.append((places, placeholder(slot)))
            continue
        own = Members((starts[places, None] + np.arange(length)).reshape(-1))
        pieces.append((places, rows.take(own).regrouped(len(own.places), (len(places), length), 0)))
    return merge(pieces, len(lengths))


@operation("stack", "concatenate_all")
def _join(scope: Scope, step: Step, sequence: list[Sequences]) -> list[Any]:
    given, results = sequence[0], []
    for leaf, slot in zip(given.elements(), step.results, strict=True):
        found: Any = given.lengths, leaf
        if step.operation == "concatenate_all" and (found := _rows_of(leaf, given.lengths.sum())):
            found = totals_by_owner(given, found[0]), found[1]
        slot_type = scope.stage.slots[slot]
        if (
            found is None
            or slot_type.sizes is None
            or (joined := _stacked(found[0], found[1], slot_type)) is None
        ):
            return scope.call_natively(step, sequence)
        results.append(joined)
    return results


@operation("unstack")
def _unstack(scope: Scope, step: Step, values: list[Any]) -> list[Any]:
    if (found := common_rows(values, scope.count)) is None:
        return scope.call_natively(step, values)
    return [Sequences.end_to_end(*found)]


@operation("sequence_reverse")
def _reverse(_: Scope, __: Step, sequence: list[Sequences]) -> list[Any]:
    return [Sequences.end_to_end(sequence[0].lengths, sequence[0].elements(is_reversed=True))]


@operation("sequence_zip")
def _zip(scope: Scope, step: Step, first: list[Sequences], second: list[Sequences]) -> list[Any]:
    if (first[0].lengths != second[0].lengths).any():
        return scope.call_natively(step, first, second)
    return [Sequences.end_to_end(first[0].lengths, [*first[0].elements(), *second[0].elements()])]
