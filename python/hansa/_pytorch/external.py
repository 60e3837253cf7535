"""A module that cannot be imported, as external functions that call PyTorch."""

import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from hansa._externals import External
from hansa._pytorch.function import ModuleFunction, Outcome
from hansa._pytorch.native import KEY, Signature
from hansa._pytorch.objective import OUTPUT, Phase
from hansa._pytorch.printing import label_of
from hansa._pytorch.values import dtype_of, op
from hansa._types import TensorType
from hansa.errors import RunError

# PyTorch's random numbers and the module's tensors are swapped in place, for one call at a time.
_lock = threading.RLock()


def _digest(function: ModuleFunction, signature: Signature) -> str:
    """It stands for the module in the program, so that a run resumes only with the same one."""
    digest = hashlib.sha256(repr(function.module).encode())
    for name, x in function.first.items():
        if name not in signature.weights and name not in signature.statistics:
            digest.update(x.reshape(-1).view(torch.uint8).numpy())
    return digest.hexdigest()


class Fallback:
    def __init__(self, function: ModuleFunction, signature: Signature, example: Outcome) -> None:
        self._function, self._signature = function, signature
        self._results = {
            name: TensorType(dtype_of(x.dtype), (None, *x.shape[1:]))
            for name, x in example.results.items()
            if label_of(name) is None
        }
        self._digest = _digest(function, signature)
        # Those that have been used, which a run's saved functions may call.
        self.externals: dict[str, External] = {}

    def _call(self, name: str, function: Callable[..., Any], result: Any, *arguments: Any) -> Any:
        """The arguments are the tensors, the key, and perhaps a cotangent."""
        if name not in self.externals:
            *parts, labels = self._signature.types("weights", "statistics", "inputs", "labels")
            tensors = *parts, labels if arguments[0][3] else ()
            types = [tensors, KEY, next(iter(self._results.values()))][: len(arguments)]
            payload = f"{name} {self._digest}"
            self.externals[name] = External(payload, function, types, result, pure=True)
        return self.externals[name].computation()(*arguments)

    def _run(
        self, phase: Phase, parts: Sequence[Sequence[Any]], key: Any, cotangent: Any = None
    ) -> Outcome:
        signature = self._signature
        arrays = [torch.tensor(x) for part in parts for x in part]
        names = [*signature.weights, *signature.statistics]
        given = dict(zip(names, arrays, strict=False))
        for name, first in signature.statistics.items():
            if not first.is_floating_point():
                given[name] = given[name].round().to(first.dtype)
        columns = zip([*signature.inputs, *signature.labels], arrays[len(names) :], strict=False)
        with _lock:
            outcome = self._function.run(
                self._function.first | given,
                dict(columns),
                phase,
                cotangent=None if cotangent is None else lambda _: torch.tensor(cotangent),
                seed=int(key[0]) << 31 ^ int(key[1]),
            )
        if phase is Phase.TRAINING and (
            lost := outcome.changed.keys() - signature.statistics.keys()
        ):
            raise RunError(
                f"the module has changed {min(lost)!r}, which it left alone when it was tried"
            )
        for name, x in outcome.results.items() if cotangent is None else ():
            if (label := label_of(name)) is not None:
                print(f"{label} = {x}" if label else x)
        return outcome

    def train(self, weights: Any, statistics: Any, inputs: Any, labels: Any, key: Any) -> Any:
        """The way back runs the module again, with the same draws."""
        signature, (name, type) = self._signature, next(iter(self._results.items()))

        def forward(parts: Any, key: Any) -> Any:
            outcome = self._run(Phase.TRAINING, parts, key)
            old = zip(signature.statistics, parts[1], strict=True)
            return outcome.results[name], tuple(outcome.changed.get(name, x) for name, x in old)

        def backward(parts: Any, key: Any, cotangent: Any) -> Any:
            found = self._run(Phase.TRAINING, parts, key, cotangent).gradients
            return tuple(
                found.get(name, torch.zeros_like(x)) for name, x in signature.weights.items()
            )

        of_weights, of_statistics = signature.types("weights", "statistics")
        parts = op.stop_gradient(weights), statistics, inputs, labels
        result, statistics = self._call("forward", forward, (type, of_statistics), parts, key)

        def back(cotangent: Any) -> Any:
            return self._call("backward", backward, of_weights, parts, key, cotangent)

        return op.custom_gradient(result, weights, back), statistics

    def predict(self, weights: Any, statistics: Any, inputs: Any, key: Any) -> Any:
        def predict(parts: Any, key: Any) -> Any:
            return self._run(Phase.PREDICTING, parts, key).results[OUTPUT]

        output = self._call(
            "predict", predict, self._results[OUTPUT], (weights, statistics, inputs, ()), key
        )
        return output, (weights, statistics, inputs) if len(self._results) > 1 else ()

    def measure(self, output: Any, held: Any, labels: Any) -> Mapping[str, Any]:
        types = {name: type for name, type in self._results.items() if name != OUTPUT}

        def measure(parts: Any, key: Any) -> Any:
            results = self._run(Phase.TESTING, parts, key).results
            return tuple(results[name] for name in types)

        found = self._call(
            "measure", measure, tuple(types.values()), (*held, labels), np.zeros(2, np.uint32)
        )
        return dict(zip(types, found, strict=True))
