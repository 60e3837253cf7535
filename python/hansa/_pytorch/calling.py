"""Calls a module as it is, on any device, for one client or for several at once."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch

from hansa._engine.device import Device
from hansa._engine.mapping import map_members
from hansa._pytorch import shortcuts
from hansa._pytorch.eager import HALVES, EagerMode
from hansa._pytorch.function import (
    ModuleFunction,
    Tensors,
    backward,
    copy_hooks,
    seeded,
    writes_weight,
)
from hansa._pytorch.layers import BATCH_COUNT
from hansa._pytorch.native import Signature
from hansa._pytorch.objective import Phase
from hansa._pytorch.printing import label_of
from hansa.errors import RunError

# PyTorch's random numbers and the module's tensors are swapped in place, for one call at a time.
_lock = threading.RLock()


@dataclass(frozen=True)
class Habits:
    """What a module may do. Only an import, which sees all its course, can rule much out."""

    has_one_course: bool = False
    draws: bool = True
    writes_batch: bool = True
    # Whether it can train on one row. A batch norm cannot.
    takes_one_row: bool = True
    # Under vmap, a member's draws depend on who else is in the group, which no epsilon covers.
    draws_in_groups: bool = True


@dataclass
class Called:
    results: dict[str, Any]
    statistics: Sequence[Any]
    # Gives each weight's gradient from the first result's cotangent. It serves once.
    back: Callable[[Any], Sequence[Any]]
    # For each weight that the module might have written to, a tensor that says if it has not.
    intact: Mapping[str, Any] = field(default_factory=dict)

    def require_intact(self) -> None:
        for name in (name for name, is_intact in self.intact.items() if not is_intact):
            raise writes_weight(name)


class Caller:
    """Its tensors come in the order of the signature, and it changes none of them."""

    def __init__(
        self,
        function: ModuleFunction,
        signature: Signature,
        habits: Habits,
        device: Device,
        is_trial: bool = False,
    ) -> None:
        self._function, self._signature, self.device = function, signature, device
        self._habits, self._is_trial = habits, is_trial
        self._has_halves = any(x.dtype in HALVES for x in function.own.values())
        # A buffer is copied, since the module may write to it.
        self._constants = {
            name: device.constant(x.clone() if name in function.buffers else x, twin)
            for name, x in function.first.items()
            if name not in signature.weights and name not in signature.statistics
            for twin in [None if name in function.buffers else function.own[name].detach()]
        }
        self._frozen = {name: x.tensor for name, x in self._constants.items()}

    def _widening(self) -> AbstractContextManager[Any]:
        is_needed = self._is_trial or (self._has_halves and not self.device.is_narrow)
        return EagerMode([], fixes_draws=self._is_trial) if is_needed else nullcontext()

    @contextmanager
    def _ready(self, phase: Phase, seed: int) -> Iterator[None]:
        with ExitStack() as stack:
            gradients = torch.enable_grad() if phase is Phase.TRAINING else torch.no_grad()
            for context in _lock, gradients, self._function.prepared(phase), self._widening():
                stack.enter_context(context)
            if self.device.is_narrow:
                kind = self.device.target.type
                stack.enter_context(torch.autocast(kind, torch.bfloat16, cache_enabled=False))
            if self._habits.draws:
                stack.enter_context(seeded(seed, self.device.target))
            yield

    def _named(self, tensors: Sequence[Any]) -> Tensors:
        """All that the module holds."""
        signature, given = self._signature, iter(tensors)
        named = self._frozen | dict(zip(signature.weights, given, strict=False))
        for (name, first), x in zip(signature.statistics.items(), given, strict=False):
            named[name] = x.clone() if first.is_floating_point() else x.round().to(first.dtype)
        return named

    def _apply(
        self, phase: Phase, *tensors: Any, replaced: Any = None
    ) -> tuple[dict[str, Any], list[Any]]:
        signature, named = self._signature, self._named(tensors)
        columns = tensors[len(signature.weights) + len(signature.statistics) :]
        # The training takes nothing from such a batch, so its row is given twice.
        is_short = (
            phase is Phase.TRAINING and len(columns[0]) == 1 and not self._habits.takes_one_row
        )
        columns = tuple(torch.cat([x, x]) for x in columns) if is_short else columns
        batch = dict(zip([*signature.inputs, *signature.labels], columns, strict=False))
        replaced = (replaced or {}) | (shortcuts.WHEN_NARROW if self.device.is_narrow else {})
        versions = {name: x._version for name, x in self._frozen.items()}
        with self._function.holding(named, self.device.target, replaced) as left:
            results, after = self._call_objective(batch, phase), left()
        for name, x in self._frozen.items() if phase is Phase.TRAINING else ():
            is_same = after[name] is x and x._version == versions[name]
            if not (is_same or name.endswith(BATCH_COUNT) or self._may_be_rewritten(name, after)):
                raise RunError(
                    f"the module has changed {name!r}, which it left alone when it was tried\n"
                    "  hint: have it write to that buffer in every call, if only the same value"
                )
        if is_short:
            results = {name: x[:1] for name, x in results.items() if label_of(name) is None}
        return results, [after[name].detach().float() for name in signature.statistics]

    def _call_objective(self, batch: Tensors, phase: Phase) -> dict[str, Any]:
        objective, habits = self._function.objective, self._habits
        batch = {name: x.clone() for name, x in batch.items()} if habits.writes_batch else batch
        may_squash = objective.has_squashed or not habits.has_one_course
        return objective(self._function.module, batch, phase, may_squash)

    def _may_be_rewritten(self, name: str, after: Tensors) -> bool:
        """A module may store in a buffer what was there already."""
        first = self._function.first[name]
        return name in self._function.buffers and bool(torch.equal(after[name].cpu(), first))

    def call(self, phase: Phase, tensors: Sequence[Any], seed: int) -> Called:
        """For one client."""
        function, names = self._function, self._signature.weights
        # A branch that no trial has taken may write to a weight, which other clients share.
        given = {} if self._habits.has_one_course else dict(zip(names, tensors, strict=False))
        weights = [
            (x.clone() if given else x).detach().requires_grad_() for x in tensors[: len(names)]
        ]
        tensors = [*weights, *tensors[len(names) :]]
        for name, x in zip(names, weights, strict=True):
            copy_hooks(function.own[name], x)
        with self._ready(phase, seed):
            results, statistics = self._apply(phase, *tensors)
        first = next(iter(results.values()))

        def back(cotangent: Any) -> list[Any]:
            # A checkpointed layer runs again on the way back.
            with self._ready(phase, seed), function.holding(self._named(tensors)):
                if first.requires_grad:
                    backward(first, cotangent, weights)
            return _dense(weights, [x.grad for x in weights])

        intact = {
            name: (x.view(torch.int32) == now.detach().view(torch.int32)).all()
            for (name, x), now in zip(given.items(), weights, strict=False)
        }
        return Called({name: x.detach() for name, x in results.items()}, statistics, back, intact)

    def call_quickly(
        self, phase: Phase, tensors: Sequence[Any], seed: int, is_mapped: bool
    ) -> Called:
        """Not every module allows this. If it is mapped, each first axis is the clients'."""
        count = len(self._signature.weights)
        weights = [x.detach().requires_grad_() for x in tensors[:count]]
        tensors, names = [*weights, *tensors[count:]], list[str]()
        prefers_last = self.device.is_host or self.device.is_narrow
        replaced = (
            shortcuts.WHEN_MAPPED if is_mapped else shortcuts.WHEN_ALONE if prefers_last else None
        )

        def apply(*own: Any) -> list[Any]:
            results, statistics = self._apply(phase, *own, replaced=replaced)
            names.extend(results)
            return [*results.values(), *statistics]

        with self._ready(phase, seed):
            if is_mapped:
                may_draw = self._habits.draws_in_groups
                found = map_members(apply, tensors, [True] * len(tensors), may_draw=may_draw)
            else:
                found = apply(*tensors)
        results, statistics = dict(zip(names, found, strict=False)), found[len(names) :]
        first = next(iter(results.values()))

        def back(cotangent: Any) -> list[Any]:
            with self._widening():
                found = torch.autograd.grad(first, weights, cotangent, allow_unused=True)
            return _dense(weights, found)

        return Called({name: x.detach() for name, x in results.items()}, statistics, back)


def _dense(weights: Sequence[Any], gradients: Sequence[Any]) -> list[Any]:
    return [
        x.new_zeros(()).expand(x.shape) if found is None else found.to_dense()
        for x, found in zip(weights, gradients, strict=True)
    ]
