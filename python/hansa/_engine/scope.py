"""Runs a stage's functions for all the members of a group at once."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from hansa._engine.listing import Function, Step
from hansa._engine.plans import Plan
from hansa._engine.stage import Stage
from hansa._engine.table import OPERATIONS, TensorEntry
from hansa._engine.values import Members, Places, kinds_of, merge_all, partition, take_all
from hansa.errors import RunError

_MOST_PLANS = 256
# It is given a scope and values for some members, and gives their results.
Work: TypeAlias = Callable[["Scope", list[Any]], list[Any]]


@dataclass(frozen=True)
class Closure:
    function: Function
    # For each of the function's captures.
    values: Sequence[Any]

    def take(self, members: Members) -> "Closure":
        return Closure(self.function, take_all(self.values, members))


class _Segment:
    """Tensor steps that follow one another."""

    def __init__(self, steps: Sequence[Step], later_reads: set[int]) -> None:
        self._steps = steps
        made = dict.fromkeys(step.results[0] for step in steps)
        reads = dict.fromkeys(slot for step in steps for slot in step.reads)
        self.reads = [slot for slot in reads if slot not in made]
        self.results = [slot for slot in made if slot in later_reads]
        self._plans: dict[Any, Plan] = {}

    def _run_even(self, scope: "Scope", values: list[Any]) -> list[Any]:
        stage, given = scope.stage, dict(zip(self.reads, values, strict=True))
        if stage.is_careful and scope.count > 1:
            return scope.in_chunks(1, values, self._run_even)
        key = tuple((x.sizes, x.is_stacked, x.device) for x in values)
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) == _MOST_PLANS:
                del self._plans[next(iter(self._plans))]
            try:
                plan = self._plans[key] = Plan(stage, self._steps, given, self.results)
            except RunError as error:
                raise RunError(f"{error}\n  note: at client {scope.clients[0]}") from None
        if plan.byte_count * scope.count > stage.device.budget and scope.count > 1:
            return scope.in_chunks(stage.device.budget // plan.byte_count, values, self._run_even)
        return plan.run(stage, scope.clients, given)

    def __call__(self, scope: "Scope", values: list[Any]) -> list[Any]:
        return scope.evenly(values, self._run_even)


def _run_step(step: Step, scope: "Scope", values: list[Any]) -> list[Any]:
    given, operands = iter(values), list[Any]()
    for operand in step.operands:
        own = list(itertools.islice(given, len(operand.slots)))
        operands.append(Closure(operand.content, own) if operand.kind == "function" else own)
    entry: Any = OPERATIONS[step.operation]
    return list(entry(scope, step, *operands))


@dataclass(frozen=True)
class _Piece:
    run: Work
    reads: Sequence[int]
    results: Sequence[int]
    last_reads: Iterable[int]


def _is_of_tensors(step: Step) -> bool:
    return isinstance(OPERATIONS[step.operation], TensorEntry)


def _cut(function: Function) -> list[_Piece]:
    """From the end, so that each piece knows what the later ones read."""
    needed, pieces = set(function.results), []

    def add(run: Work, reads: Sequence[int], results: Sequence[int]) -> None:
        pieces.append(_Piece(run, reads, results, {*reads, *results} - needed))
        needed.update(reads)

    for are_of_tensors, group in itertools.groupby(reversed(function.steps), _is_of_tensors):
        steps = list(group)
        if are_of_tensors:
            segment = _Segment(steps[::-1], needed)
            add(segment, segment.reads, segment.results)
            continue
        for step in steps:
            add(partial(_run_step, step), step.reads, step.results)
    return pieces[::-1]


class Scope:
    """Some members, each of which is working for one client."""

    def __init__(
        self, stage: Stage, clients: Places, pieces: dict[Function, list[_Piece]] | None = None
    ) -> None:
        self.stage, self.clients, self.count = stage, clients, len(clients)
        self._pieces = {} if pieces is None else pieces

    def with_clients(self, clients: Places) -> "Scope":
        return Scope(self.stage, clients, self._pieces)

    def take(self, members: Members) -> "Scope":
        return self.with_clients(self.clients[members.places])

    def call(self, closure: Closure, arguments: Sequence[Any]) -> list[Any]:
        function = closure.function
        if function not in self._pieces:
            self._pieces[function] = _cut(function)
        held = dict(zip(function.captures, closure.values, strict=True))
        held.update(x for x in zip(function.parameters, arguments, strict=True) if x[0] is not None)  # type: ignore[misc]
        for piece in self._pieces[function]:
            found = piece.run(self, [held[slot] for slot in piece.reads])
            held.update(zip(piece.results, found, strict=True))
            del found
            for slot in piece.last_reads:
                del held[slot]
        return [held[slot] for slot in function.results]

    def in_parts(self, parts: Sequence[Places], values: list[Any], work: Work) -> list[Any]:
        """The parts have each member once, in order."""
        if len(parts) == 1:
            return work(self, values)
        pieces = []
        for members in map(Members, parts):
            pieces.append((members.places, work(self.take(members), take_all(values, members))))
        return merge_all(pieces, self.count)

    def in_chunks(self, size: int, values: list[Any], work: Work) -> list[Any]:
        ends = range(max(size, 1), self.count, max(size, 1))
        return self.in_parts(np.split(np.arange(self.count), ends), values, work)

    def evenly(self, values: list[Any], work: Work) -> list[Any]:
        """No value that `work` is given is uneven."""
        if (kinds := kinds_of(values)) is None:
            return work(self, values)
        return self.in_parts(partition(kinds), values, work)

    def call_natively(self, step: Step, *operands: Sequence[Any]) -> list[Any]:
        """Copies the operands to the host, and runs the step there."""
        values, slots = [x for each in operands for x in each], self.stage.slots
        return self.stage.call_natively(step, self.clients, values, [slots[x] for x in step.reads])
