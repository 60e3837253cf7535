"""A module's external functions as the PyTorch engine runs them, for a group of clients."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from hansa._engine.device import Device, is_out_of_memory
from hansa._engine.scope import Scope
from hansa._engine.values import Even, Members, Places, merge_all, take_all
from hansa._pytorch.calling import Called, Caller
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


def _maps_rightly(function: ModuleFunction, signature: Signature, phase: Phase) -> bool:
    """Whether vmap takes the module, and gives what two calls give."""
    caller = Caller(function, signature, Device("cpu"), is_trial=True)
    tensors = _two_clients(function, signature, phase)

    def outcome(called: Called, cotangent: Callable[[Any], Any]) -> list[list[Any]]:
        results = list(called.results.values())
        slopes = called.back(cotangent(results[0])) if phase is Phase.TRAINING else []
        return [results, list(called.statistics), list(slopes)]

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*batching rule")
            together = outcome(
                caller.call_mapped(phase, tensors, 0), lambda x: cotangent_for(x[0]).expand(x.shape)
            )
        first, second = (
            outcome(caller.call(phase, [x[at] for x in tensors], 0), cotangent_for) for at in (0, 1)
        )
    except Exception:
        return False
    return not any(
        differing(
            {str(at): x for at, x in enumerate(ours)},
            {str(at): torch.stack(pair) for at, pair in enumerate(zip(*theirs, strict=True))},
        )
        for ours, *theirs in zip(together, first, second, strict=True)
    )


@dataclass
class _Part:
    """One call, for some of a group."""

    places: Places
    called: Called

    def values(self, tensors: Sequence[Any]) -> tuple[Places, list[Even]]:
        return self.places, [Even(x, len(self.places) > 1) for x in tensors]


class GroupCaller:
    """Each function takes the signature's tensors and then a key."""

    def __init__(
        self, function: ModuleFunction, signature: Signature, example: Outcome, batch_size: int
    ) -> None:
        self._function, self._signature = function, signature
        self._first_column = len(signature.weights) + len(signature.statistics)
        self._row_bytes = example.byte_count // len(next(iter(signature.inputs.values()))) + 1
        self._weight_bytes = sum(x.nbytes for x in signature.weights.values())
        # About what a call needs for each client.
        self.byte_count = self._row_bytes * batch_size
        self._may_map = (
            self.byte_count + self._weight_bytes <= _MOST_MAPPED_BYTES
            and not example.draws_in_python
            and function.hooked_layer() is None
            and all(label_of(name) is None for name in example.results)
        )
        self._maps: dict[Phase, bool] = {}
        # The numbers of rows for which vmap has failed after all.
        self._unmapped_rows: set[int] = set()
        self._caller: Caller | None = None
        # The last call's operands, and what autograd has kept of it for the way back.
        self._pending: tuple[Sequence[Even], list[_Part]] = (), []

    def close(self) -> None:
        self._caller, self._pending = None, ((), [])

    def _rows(self, operands: Sequence[Even]) -> int:
        return operands[self._first_column].sizes[0]

    def _fitting(self, scope: Scope, operands: Sequence[Even]) -> int:
        return max(scope.stage.device.budget // (self._row_bytes * self._rows(operands) or 1), 1)

    def _can_map(self, phase: Phase, rows: int) -> bool:
        if self._may_map and phase not in self._maps:
            self._maps[phase] = _maps_rightly(self._function, self._signature, phase)
        return self._maps.get(phase, False) and rows not in self._unmapped_rows

    def _parts(self, scope: Scope, phase: Phase, operands: Sequence[Even]) -> Iterator[_Part]:
        stage, (*tensors, key) = scope.stage, operands
        if self._caller is None:
            self._caller = Caller(self._function, self._signature, stage.device)
        keys, rows, first = stage.on_host(key, scope.count), self._rows(operands), 0
        while first < scope.count:
            count = min(scope.count - first, self._fitting(scope, operands))
            count = count if count > 1 and self._can_map(phase, rows) else 1
            members = Members(first + np.arange(count))
            given = [
                stage.device.put(x.stacked(count) if count > 1 else x.tensor)
                for x in take_all(tensors, members)
            ]
            call = self._caller.call_mapped if count > 1 else self._caller.call
            try:
                with stage.users_code(scope.clients[first]):
                    called = call(phase, given, seed_of(keys[first]))
            except Exception as error:
                if count == 1 or is_out_of_memory(error):
                    raise
                self._unmapped_rows.add(rows)
                continue
            yield _Part(members.places, called)
            first += count

    def results(self, scope: Scope, phase: Phase, operands: list[Even], names: Sequence[str]) -> Any:
        """Those that are named, and in training the new statistics."""
        is_training, pieces, kept = phase is Phase.TRAINING, [], []
        self._pending = (), []
        keeps = is_training and scope.count <= self._fitting(scope, operands)
        for part in self._parts(scope, phase, operands):
            show_prints(part.called.results)
            found = [part.called.results[name] for name in names]
            pieces.append(part.values([*found, *(part.called.statistics if is_training else ())]))
            kept += [part] * keeps
        self._pending = operands if keeps else (), kept
        return merge_all(pieces, scope.count)

    def gradients(self, scope: Scope, operands: list[Even], cotangent: Even) -> list[Any]:
        """If the way forward was not kept, it is made again, with the same draws."""
        (earlier, kept), self._pending = self._pending, ((), [])
        is_kept = list(map(id, earlier)) == list(map(id, operands))
        pieces = []
        for part in kept if is_kept else self._parts(scope, Phase.TRAINING, operands):
            own, count = cotangent.take(Members(part.places)), len(part.places)
            given = scope.stage.device.put(own.stacked(count) if count > 1 else own.tensor)
            with scope.stage.users_code(scope.clients[part.places[0]]):
                pieces.append(part.values(part.called.back(given)))
        return merge_all(pieces, scope.count)
