"""A module that is called as it is, as external functions of a program.

The PyTorch engine runs them through groups.py. The native engine, which scores and predicts with a
saved run, calls them with one client's arrays.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from hansa._engine.device import Device
from hansa._engine.scope import Scope
from hansa._externals import External
from hansa._pytorch.calling import Called, Caller, Habits
from hansa._pytorch.function import ModuleFunction, Outcome, seed_of
from hansa._pytorch.groups import GroupCaller
from hansa._pytorch.layers import describe_layer, watching_layers
from hansa._pytorch.native import KEY, Signature
from hansa._pytorch.objective import OUTPUT, Phase
from hansa._pytorch.printing import label_of, show_prints
from hansa._pytorch.values import dtype_of, op
from hansa._trace import active
from hansa._types import TensorType

_NO_KEY = np.zeros(2, np.uint32)


def _digest(function: ModuleFunction, signature: Signature, habits: Habits) -> str:
    """It stands for the module in the program, so that a run resumes only with the same one."""
    digest = hashlib.sha256(repr((function.module, habits.draws_in_groups)).encode())
    for name, x in function.first.items():
        if name not in signature.weights and name not in signature.statistics:
            digest.update(x.reshape(-1).view(torch.uint8).numpy())
    return digest.hexdigest()


@dataclass
class _OnDevice:
    """See DeviceFunction, in _engine/operations/host.py."""

    run: Callable[[Scope, list[Any]], list[Any]]
    byte_count: int
    close: Callable[[], None]


class Uncompiled:
    def __init__(
        self,
        function: ModuleFunction,
        signature: Signature,
        example: Outcome,
        batch_size: int,
        habits: Habits,
    ) -> None:
        self._function, self._signature, self._habits = function, signature, habits
        self._results = {
            name: TensorType(dtype_of(x.dtype), (None, *x.shape[1:]))
            for name, x in example.results.items()
            if label_of(name) is None
        }
        self._trained = next(iter(self._results))
        self._measured = [name for name in self._results if name != OUTPUT]
        self._groups = GroupCaller(function, signature, habits, example, batch_size)
        self._digest = _digest(function, signature, habits)
        # Those that have been used, which a run's saved functions may call.
        self.externals: dict[str, External] = {}
        self._place = describe_layer(function.module, "")
        # Better words for some of the library's.
        self.wordings: dict[str, str] = {}

    def on_device(self, is_for_training: bool) -> dict[bytes, Any]:
        groups = self._groups
        runs: dict[str, Callable[[Scope, list[Any]], list[Any]]] = (
            {
                "forward": lambda at, x: groups.results(at, Phase.TRAINING, x, [self._trained]),
                "backward": lambda at, x: groups.gradients(at, x[:-1], x[-1]),
            }
            if is_for_training
            else {
                "predict": lambda at, x: groups.results(at, Phase.PREDICTING, x, [OUTPUT]),
                "measure": lambda at, x: groups.results(at, Phase.TESTING, x, self._measured),
            }
        )
        return {
            self._payload(name).encode(): _OnDevice(run, groups.byte_count, groups.close)
            for name, run in runs.items()
        }

    def _payload(self, name: str) -> str:
        return f"{name} {self._digest}"

    def _external(self, function: Callable[..., Any], result: Any, *arguments: Any) -> Any:
        """The arguments are the tensors, the key, and perhaps a cotangent."""
        if (name := function.__name__) not in self.externals:
            *parts, labels = self._signature.types("weights", "statistics", "inputs", "labels")
            tensors = *parts, labels if arguments[0][3] else ()
            types = [tensors, KEY, self._results[self._trained]][: len(arguments)]
            self.externals[name] = External(self._payload(name), function, types, result, pure=True)
        external, trace = self.externals[name].computation(), active.trace
        assert trace is not None
        trace.place = self._place, ""
        try:
            return external(*arguments)
        finally:
            trace.place = None

    @cached_property
    def _on_host(self) -> Caller:
        return Caller(self._function, self._signature, self._habits, Device("cpu"))

    def _call(self, phase: Phase, parts: Sequence[Sequence[Any]], key: Any) -> Called:
        tensors = [torch.tensor(x) for part in parts for x in part]
        return self._on_host.call(phase, tensors, seed_of(key))

    def _shown(self, phase: Phase, parts: Sequence[Sequence[Any]], key: Any) -> Called:
        (called := self._call(phase, parts, key)).require_intact()
        show_prints(called.results)
        # The search for a NaN ends at such a call, and cannot see into it.
        if not all(x.isfinite().all() for x in called.results.values()):
            module, bad = self._function.module, list[str]()
            with watching_layers(
                module, lambda at, x: None if x.isfinite().all() else bad.append(at)
            ):
                self._call(phase, parts, key)
            place = describe_layer(module, next(iter(bad), ""))
            self.wordings[f"an external function, in {self._place}"] = place
        return called

    def train(self, weights: Any, statistics: Any, inputs: Any, labels: Any, key: Any) -> Any:
        def forward(parts: Any, key: Any) -> Any:
            called = self._shown(Phase.TRAINING, parts, key)
            return called.results[self._trained], tuple(called.statistics)

        def backward(parts: Any, key: Any, cotangent: Any) -> Any:
            return tuple(self._call(Phase.TRAINING, parts, key).back(torch.tensor(cotangent)))

        of_weights, of_statistics = self._signature.types("weights", "statistics")
        given = (op.stop_gradient(weights), statistics, inputs, labels)
        key = key if self._habits.draws else _NO_KEY
        types = self._results[self._trained], of_statistics
        result, statistics = self._external(forward, types, given, key)

        def back(cotangent: Any) -> Any:
            return self._external(backward, of_weights, given, key, cotangent)

        return op.custom_gradient(result, weights, back), statistics

    def predict(self, weights: Any, statistics: Any, inputs: Any, key: Any) -> Any:
        def predict(parts: Any, key: Any) -> Any:
            return self._shown(Phase.PREDICTING, parts, key).results[OUTPUT]

        output = self._external(
            predict, self._results[OUTPUT], (weights, statistics, inputs, ()), key
        )
        return output, (weights, statistics, inputs) if len(self._results) > 1 else ()

    def measure(self, output: Any, held: Any, labels: Any) -> Mapping[str, Any]:
        def measure(parts: Any, key: Any) -> Any:
            results = self._shown(Phase.TESTING, parts, key).results
            return tuple(results[name] for name in self._measured)

        types = tuple(self._results[name] for name in self._measured)
        found = self._external(measure, types, (*held, labels), _NO_KEY)
        return dict(zip(self._measured, found, strict=True))
