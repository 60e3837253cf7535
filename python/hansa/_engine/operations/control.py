"""Branches and loops. A member that has no part in a step is masked out of it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hansa._engine.listing import Step
from hansa._engine.packing import placeholder
from hansa._engine.scope import Closure, Scope
from hansa._engine.table import operation
from hansa._engine.values import (
    Even,
    Members,
    Places,
    Sequences,
    kinds_of,
    merge,
    merge_all,
    starts_of,
    take_all,
)


class _Carry:
    """A loop's state. That of the members who are taking steps is held apart from the rest."""

    def __init__(self, scope: Scope, values: Sequence[Any], closures: Sequence[Closure]) -> None:
        self._whole_scope, self._whole_closures = scope, closures
        self._all = list(values)
        # The leaves of `_all` whose tensors are this object's own, to write in.
        self._owned: set[int] = set()
        self.members = Members(np.arange(scope.count))
        self.scope, self.values, self.closures = scope, list(values), closures

    def _put_back(self) -> None:
        places, count = self.members.places, self._whole_scope.count
        if len(places) == count:
            self._all, self._owned = self.values, set()
            return
        for at, (old, new) in enumerate(zip(self._all, self.values, strict=True)):
            if isinstance(old, Even) and isinstance(new, Even) and old.sizes == new.sizes:
                device = old.device if new.device.type == "cpu" else new.device
                if at not in self._owned or device != old.device:
                    whole = old.stacked(count).to(device, copy=True).contiguous()
                    old = self._all[at] = Even(whole, True)
                    self._owned.add(at)
                given = new.stacked(len(places)).to(device, non_blocking=True)
                old.tensor.index_copy_(0, self.members.index(device), given)
            else:
                others = Members(np.setdiff1d(np.arange(count), places))
                self._all[at] = merge([(others.places, old.take(others)), (places, new)], count)
                self._owned.discard(at)

    def choose(self, places: Places) -> None:
        if np.array_equal(places, self.members.places):
            return
        self._put_back()
        self.members = members = Members(places)
        self.scope = self._whole_scope.take(members)
        self.closures = take_all(self._whole_closures, members)
        self.values = take_all(self._all, members)
        # A view would change with the next write.
        for at in self._owned if members.stride is not None else ():
            self.values[at] = Even(self.values[at].tensor.clone(), self.values[at].is_stacked)

    def finish(self) -> list[Any]:
        self._put_back()
        return self._all


@operation("if_else")
def _if_else(scope: Scope, _: Step, condition: list[Any], *branches: Closure) -> list[Any]:
    holds = scope.stage.on_host(condition[0], scope.count)
    if holds.all() or not holds.any():
        return scope.call(branches[0 if holds[0] else 1], [])
    sides = Members(np.flatnonzero(holds)), Members(np.flatnonzero(~holds))
    pieces = [
        (members.places, scope.take(members).call(branch.take(members), []))
        for members, branch in zip(sides, branches, strict=True)
    ]
    return merge_all(pieces, scope.count)


@operation("while_loop")
def _while_loop(scope: Scope, _: Step, state: list[Any], *functions: Closure) -> list[Any]:
    carry = _Carry(scope, state, functions)
    while True:
        scope.stage.check_cancelled()
        (holds,) = carry.scope.call(carry.closures[0], carry.values)
        places = carry.members.places[scope.stage.on_host(holds, carry.scope.count)]
        if len(places) == 0:
            return carry.finish()
        carry.choose(places)
        carry.values = carry.scope.call(carry.closures[1], carry.values)


def _turns(sequences: Sequences) -> Iterator[tuple[Places, Places]]:
    """The members who take each step together, and how many steps each has taken.

    Their elements have one shape. The commonest goes first, so that the short batches at the ends
    of epochs wait for each other.
    """
    kinds = kinds_of(sequences.leaves)
    commonness = None if kinds is None else np.bincount(kinds)[kinds] * (len(kinds) + 1) + kinds
    done = np.zeros(len(sequences.lengths), np.int64)
    while len(places := np.flatnonzero(done < sequences.lengths)):
        if commonness is not None:
            ranks = commonness[sequences.starts[places] + done[places]]
            places = places[ranks == ranks.max()]
        yield places, done[places]
        done[places] += 1


def _no_elements(scope: Scope, slot: int) -> list[Any]:
    return [placeholder(element) for element in scope.stage.slots[slot].elements]


@operation("sequence_reduce", "sequence_scan")
def _fold(
    scope: Scope, step: Step, sequence: list[Sequences], zero: list[Any], function: Closure
) -> list[Any]:
    carry, given, outputs = _Carry(scope, zero, [function]), sequence[0], []
    firsts = starts_of(given.lengths)
    for places, done in _turns(given):
        scope.stage.check_cancelled()
        carry.choose(places)
        element = take_all(given.leaves, Members(given.starts[places] + done))
        found = carry.scope.call(carry.closures[0], [*carry.values, *element])
        carry.values = found[: len(zero)]
        outputs.append((firsts[places] + done, found[len(zero) :]))
        del found
    if step.operation == "sequence_reduce":
        return carry.finish()
    total = int(given.lengths.sum())
    leaves = merge_all(outputs, total) if total else _no_elements(scope, step.results[-1])
    return [*carry.finish(), Sequences.end_to_end(given.lengths, leaves)]


@operation("sequence_map")
def _map(scope: Scope, step: Step, function: Closure, sequence: list[Sequences]) -> list[Any]:
    """Every element of every member is a member of one group."""
    given = sequence[0]
    if len((owners := Members(given.owners())).places) == 0:
        return [Sequences.end_to_end(given.lengths, _no_elements(scope, step.results[0]))]
    leaves = scope.take(owners).call(function.take(owners), given.elements())
    return [Sequences.end_to_end(given.lengths, leaves)]
