"""Runs all the clients of a stage, in groups that fit the device, and adds up their results."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import hansa._engine.operations  # noqa: F401
from hansa._engine.device import Device, first_line, is_out_of_memory
from hansa._engine.listing import Function, TensorSlot
from hansa._engine.scope import Closure, Scope
from hansa._engine.stage import FaultError, Stage
from hansa._engine.table import holder_of
from hansa._engine.values import Even, Members, take_all
from hansa._native import Pointer
from hansa.errors import HansaError, LimitError, RunError

_MOST_CLIENTS = 16384
# A client has about this many tensors like each that it is sent or that it adds to the total.
_COPIES = 3


def _payloads(function: Function) -> Iterable[bytes]:
    for step in function.steps:
        yield step.payload
        for operand in step.operands:
            yield from _payloads(operand.content) if operand.kind == "function" else ()


def _byte_count(slot: Any) -> int:
    if not isinstance(slot, TensorSlot):
        return 0
    return int(math.prod(slot.sizes_when_empty()) * holder_of(slot.dtype).itemsize)


def _only_adds(merge: Function, slots: Sequence[Any]) -> bool:
    """Whether each leaf of the result is the sum of the two in its place."""
    count = len(merge.results)
    sums = {step.results[0]: step.reads for step in merge.steps if step.operation == "add"}
    pairs = zip(merge.results, merge.parameters, merge.parameters[count:], strict=False)
    return len(sums) == len(merge.steps) == count and all(
        sums.get(result) == [left, right]
        and slots[result].dtype in ("float32", "float64", "int32", "int64")
        and slots[result].sizes is not None
        and -1 not in slots[result].sizes
        for result, left, right in pairs
    )


class Runner:
    """`work` takes the accumulator, what is shared and a client's own values. It gives the
    accumulator and what the client keeps."""

    def __init__(self, pointer: Pointer, device: Device, functions: Mapping[bytes, Any]) -> None:
        self._stage = stage = Stage(pointer, device, functions)
        self._scope = Scope(stage, np.zeros(1, np.int64))
        zero, work = stage.listing.zero, stage.listing.work
        # While a call lasts: what the server shares, and the accumulator that a client starts with.
        self._values: list[Any] = []
        self._zero: list[Any] = []
        self._width, sent = len(zero.results), len(zero.results) + len(zero.parameters)
        self._state, self._shared = stage.slots[: self._width], stage.slots[self._width : sent]
        self._own = [None if x is None else stage.slots[x] for x in work.parameters[sent:]]
        self._kept = [stage.slots[slot] for slot in work.results[self._width :]]
        self._only_adds = _only_adds(stage.listing.merge, stage.slots)
        leaves = self._state, self._shared, self._own, self._kept
        called = (functions[x].byte_count for x in _payloads(work) if x in functions)
        self._client_bytes = max(
            _COPIES * max(sum(map(_byte_count, x)) for x in leaves) + max(called, default=0), 1
        )

    def _call(self, scope: Scope, function: Function, *parts: Sequence[Any]) -> list[Any]:
        """Each part has the scope's members, or one that they all share."""
        closure = Closure(function, [self._stage.constant(slot) for slot in function.captures])
        return scope.call(closure, [value for part in parts for value in part])

    def _merge(self, scope: Scope, left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
        shared = take_all(self._values, Members(np.zeros(scope.count, np.int64)))
        return self._call(scope, self._stage.listing.merge, left, right, shared)

    def _merge_members(self, scope: Scope, states: list[Any]) -> list[Any]:
        """In pairs of neighbours, since a merge need not commute."""
        if scope.count == 1:
            return states
        if self._only_adds:
            tensors = (x.stacked(scope.count) for x in states)
            return [Even(x.sum(0, dtype=x.dtype), False) for x in tensors]
        even = scope.count // 2 * 2
        left, right = (Members(np.arange(first, even, 2)) for first in (0, 1))
        pairs = scope.take(left)
        total = self._merge_members(
            pairs, self._merge(pairs, take_all(states, left), take_all(states, right))
        )
        last = Members(np.array([scope.count - 1]))
        return (
            total
            if even == scope.count
            else self._merge(scope.take(last), total, take_all(states, last))
        )

    def _run_group(self, total: list[Any], first: int, most: int) -> tuple[int, list[Any]]:
        """Gives how many clients it has run, and the new total."""
        stage = self._stage
        stage.forget_checks()
        count, own = stage.read_clients(first, most, self._own)
        scope, everyone = (
            self._scope.with_clients(first + np.arange(count)),
            Members(np.zeros(count, np.int64)),
        )
        given = take_all([*(total if count == 1 else self._zero), *self._values], everyone)
        results = self._call(scope, stage.listing.work, given, own)
        states, kept = results[: self._width], results[self._width :]
        if count > 1:
            states = self._merge(
                scope.take(Members(np.zeros(1, np.int64))),
                total,
                self._merge_members(scope, states),
            )
        stage.require_no_fault()
        stage.keep(first, count, kept, self._kept)
        return count, states

    def _explain_fault(self, total: list[Any], first: int, count: int) -> None:
        """Runs the clients again, one by one, until one fails in the native engine's words."""
        self._stage.is_careful = True
        for client in range(first, first + count):
            total = self._run_group(total, client, 1)[1]
        raise RunError("a client has given an operation an index or a value that is out of range")

    def _make_room(self, count: int) -> bool:
        """After a group of that many has run out of memory."""
        device = self._stage.device
        if count == 1 and device.budget == 0:
            return device.keep_nothing()
        device.lower_budget(count // 2 * self._client_bytes)
        return True

    def _run_all(self, client_count: int) -> list[Any]:
        total, first = self._zero, 0
        while first < client_count:
            self._stage.check_cancelled()
            fitting = max(min(self._stage.device.budget // self._client_bytes, _MOST_CLIENTS), 1)
            left = client_count - first
            most = math.ceil(left / math.ceil(left / fitting))
            try:
                count, total = self._run_group(total, first, most)
                first += count
            except FaultError:
                self._explain_fault(total, first, most)
            except Exception as error:
                if not (is_out_of_memory(error) and self._make_room(most)):
                    raise
                # Its traceback holds the group's tensors.
                self._stage.users_exception = None
        return total

    def run(self, shared: Pointer, client_count: int) -> None:
        stage = self._stage
        try:
            self._values = stage.packing.read(shared, self._shared, 1)
            stage.is_careful = True
            self._zero = self._call(self._scope, stage.listing.zero, self._values)
            stage.is_careful = False
            stage.finish(self._run_all(client_count), self._state)
        except Exception as error:
            is_users = error is stage.users_exception and not is_out_of_memory(error)
            if is_users or isinstance(error, HansaError):
                raise
            raise _in_words(stage.device, error) from error
        finally:
            self._values = self._zero = []
            stage.is_careful, stage.users_exception = False, None


def _in_words(device: Device, error: Exception) -> HansaError:
    cause = first_line(error)[:300]
    if is_out_of_memory(error):
        return LimitError(
            f"the model is too large for the device {str(device.target)!r}, even with one client "
            f"at a time: {cause}\n  hint: lower the batch size, use the precision bfloat16, or "
            "choose a larger device; the run can be resumed on that, or on the native engine"
        )
    return RunError(
        f"PyTorch has failed on the device {str(device.target)!r}: {cause}\n"
        "  hint: the run can be resumed on another device, or on the native engine"
    )
