"""A module's external functions as the PyTorch engine runs them, for a group of clients."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from hansa._engine.device import Device, is_out_of_memory
from hansa._engine.scope import Scope
from hansa._engine.values import Even, Members, Places, merge_all, take_all
from hansa._pytorch.calling import Called, Caller, Habits
from hansa._pytorch.check import cotangent_for, differing, noise_like, tensors_to_try
from hansa._pytorch.function import ModuleFunction, Outcome, seed_of
from hansa._pytorch.native import Signature
from hansa._pytorch.objective import Phase
from hansa._pytorch.printing import label_of, show_prints

# Past this, one client keeps a device busy, and its own kernels beat those that vmap would choose.
_MOST_MAPPED_BYTES = 64 * 2**20


def _two_clients(function: ModuleFunction, signature: Signature, phase: Phase) -> list[Any]:
    """They differ from each other and from the module, so that a mix-up would show."""
    tried = tensors_to_try(function)
    weights = [
        tried[name] * (1 + 0.1 * noise_like(x.expand(2, *x.shape), 0))
        for name, x in signature.weights.items()
    ]
    statistics = [x.float().expand(2, *x.shape) for x in signature.statistics.values()]
    labels = () if phase is Phase.PREDICTING else signature.labels.values()
    columns = [torch.stack([x, x.flip(0)]) for x in (*signature.inputs.values(), *labels)]
    return [*weights, *statistics, *columns]


def _allows_shortcuts(
    function: ModuleFunction, signature: Signature, phase: Phase, is_mapped: bool
) -> bool:
    """Whether a quick call works, and gives what plain ones give."""
    caller = Caller(function, signature, Habits(), Device("cpu"), is_trial=True)
    both = _two_clients(function, signature, phase)
    each = [[x[at] for x in both] for at in range(1 + is_mapped)]

    def parts(called: Called, cotangent: Callable[[Any], Any] = cotangent_for) -> list[Any]:
        results = list(called.results.values())
        slopes = called.back(cotangent(results[0])) if phase is Phase.TRAINING else []
        return [results, called.statistics, slopes]

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*batching rule")
            quick = caller.call_quickly(phase, both if is_mapped else each[0], 0, is_mapped)
            ours = parts(quick, lambda x: cotangent_for(x[0] if is_mapped else x).expand(x.shape))
        theirs = [parts(caller.call(phase, tensors, 0)) for tensors in each]
    except Exception:
        return False
    return not any(
        differing(
            {str(at): x.flatten() for at, x in enumerate(found)},
            {str(at): torch.stack(x).flatten() for at, x in enumerate(zip(*plain, strict=True))},
        )
        for found, *plain in zip(ours, *theirs, strict=True)
    )


def _tensors(scope: Scope, values: Sequence[Even], members: Members) -> list[Any]:
    """On the device. They are stacked if there are several members."""
    count, put = len(members.places), scope.stage.device.put
    own = values if 1 < count == scope.count else take_all(values, members)
    return [
        put(x.tensor) if count == 1 or x.is_stacked else put(x.tensor).expand(count, *x.sizes)
        for x in own
    ]


def _are_same(first: Sequence[Even], second: Sequence[Even]) -> bool:
    """A key may be a constant, which each call has a copy of."""
    if list(map(id, first[:-1])) != list(map(id, second[:-1])):
        return False
    one, other = first[-1].tensor, second[-1].tensor
    return one is other or torch.equal(one, other)


@dataclass
class _Part:
    """One call, for some of a group."""

    places: Places
    called: Called
    # What to refuse if it was a quick call, and its way back fails.
    shortcut: tuple[int, bool] | None

    def values(self, tensors: Sequence[Any]) -> tuple[Places, list[Even]]:
        return self.places, [Even(x, len(self.places) > 1) for x in tensors]


class GroupCaller:
    """Each function takes the signature's tensors and then a key."""

    def __init__(
        self,
        function: ModuleFunction,
        signature: Signature,
        habits: Habits,
        example: Outcome,
        batch_size: int,
    ) -> None:
        self._function, self._signature, self._habits = function, signature, habits
        self._first_column = len(signature.weights) + len(signature.statistics)
        self._row_bytes = example.byte_count // len(next(iter(signature.inputs.values()))) + 1
        weight_bytes = sum(x.nbytes for x in signature.weights.values())
        # About what a call needs for each client.
        self.byte_count = self._row_bytes * batch_size
        is_plain = (
            not example.draws_in_python
            and function.hooked_layer() is None
            and all(label_of(name) is None for name in example.results)
        )
        has_images = any(isinstance(x, torch.nn.Conv2d) for x in function.module.modules())
        # Whether a quick call is worth a trial, by whether it is mapped.
        self._may_hurry = {
            True: is_plain and self.byte_count + weight_bytes <= _MOST_MAPPED_BYTES,
            False: is_plain and has_images and habits.has_one_course,
        }
        self._trials: dict[tuple[Phase, bool], bool] = {}
        # The numbers of rows for which a quick call has failed after all.
        self._refused: set[tuple[int, bool]] = set()
        self._caller: Caller | None = None
        # The last call's operands, and what autograd has kept of it for the way back.
        self._pending: tuple[Sequence[Even], list[_Part]] = (), []

    def close(self) -> None:
        self._caller, self._pending = None, ((), [])

    def _rows(self, operands: Sequence[Even]) -> int:
        return operands[self._first_column].sizes[0]

    def _fitting(self, scope: Scope, operands: Sequence[Even]) -> int:
        return max(scope.stage.device.budget // (self._row_bytes * self._rows(operands) or 1), 1)

    def _can_hurry(self, phase: Phase, rows: int, is_mapped: bool) -> bool:
        if self._may_hurry[is_mapped] and (phase, is_mapped) not in self._trials:
            found = _allows_shortcuts(self._function, self._signature, phase, is_mapped)
            self._trials[phase, is_mapped] = found
        return (
            self._trials.get((phase, is_mapped), False) and (rows, is_mapped) not in self._refused
        )

    def _parts(self, scope: Scope, phase: Phase, operands: Sequence[Even]) -> Iterator[_Part]:
        stage, (*tensors, key) = scope.stage, operands
        if self._caller is None:
            self._caller = Caller(self._function, self._signature, self._habits, stage.device)
        keys, rows, first = stage.on_host(key, scope.count), self._rows(operands), 0
        while first < scope.count:
            count = min(scope.count - first, self._fitting(scope, operands))
            count = count if count > 1 and self._can_hurry(phase, rows, True) else 1
            members = Members(first + np.arange(count))
            given = _tensors(scope, tensors, members)
            is_quick = self._can_hurry(phase, rows, count > 1)
            call = (
                partial(self._caller.call_quickly, is_mapped=count > 1)
                if is_quick
                else self._caller.call
            )
            try:
                with stage.users_code(scope.clients[first]):
                    called = call(phase, given, seed_of(keys[first]))
                    if stage.is_careful or stage.device.is_host:
                        called.require_intact()
            except Exception as error:
                if not is_quick or is_out_of_memory(error):
                    raise
                self._refused.add((rows, count > 1))
                continue
            if called.intact and not stage.device.is_host:
                stage.note_checks(torch.stack(list(called.intact.values())).all())
            yield _Part(members.places, called, (rows, count > 1) if is_quick else None)
            first += count

    def results(
        self, scope: Scope, phase: Phase, operands: list[Even], names: Sequence[str]
    ) -> Any:
        """Those that are named, and in training the new statistics."""
        is_training, pieces, kept = phase is Phase.TRAINING, [], []
        self._pending = (), []
        keeps = is_training and scope.count <= self._fitting(scope, operands)
        for part in self._parts(scope, phase, operands):
            show_prints(part.called.results, scope.stage.pointer, scope.clients[part.places[0]])
            found = [part.called.results[name] for name in names]
            pieces.append(part.values([*found, *(part.called.statistics if is_training else ())]))
            kept += [part] * keeps
        self._pending = operands if keeps else (), kept
        return merge_all(pieces, scope.count)

    def gradients(self, scope: Scope, operands: list[Even], cotangent: Even) -> list[Any]:
        """If the way forward was not kept, it is made again, with the same draws."""
        (earlier, kept), self._pending = self._pending, ((), [])
        is_kept = _are_same(earlier, operands)
        pieces = []
        for part in kept if is_kept else self._parts(scope, Phase.TRAINING, operands):
            (given,) = _tensors(scope, [cotangent], Members(part.places))
            try:
                with scope.stage.users_code(scope.clients[part.places[0]]):
                    pieces.append(part.values(part.called.back(given)))
            except Exception as error:
                if part.shortcut is None or is_out_of_memory(error):
                    raise
                self._refused.add(part.shortcut)
                return self.gradients(scope, operands, cotangent)
        return merge_all(pieces, scope.count)
