"""Holds an imported module against PyTorch, on its outputs, its gradients and its buffers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from hansa._computation import Computation, local_computation
from hansa._contexts import SyncContext
from hansa._intrinsics import value_and_grad
from hansa._pytorch.function import ModuleFunction, Outcome, Tensors
from hansa._pytorch.layers import layer_of_node, watching_layers
from hansa._pytorch.native import Imported, Signature
from hansa._pytorch.objective import LOSS, OUTPUT, Phase
from hansa._pytorch.printing import label_of
from hansa._pytorch.values import UnsupportedError, op
from hansa.errors import HansaError

# How far a tensor may differ, as a share of its norm, and of the largest norm of its kind.
_SHARE, _SHARE_OF_LARGEST = 2e-3, 2e-5
# A difference is rounding if so small a change of the weights moves PyTorch a tenth as far.
_NUDGE, _NUDGES_TO_DIFFER = 1e-6, 10


def noise_like(like: Any, seed: int) -> Any:
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(like.shape, np.float32))


def cotangent_for(result: Any) -> Any:
    """A loss is summed. Outputs are weighed at random, and alike in every row."""
    return (
        torch.ones(result.shape)
        if result.ndim == 1
        else noise_like(result[:1], 0).expand(result.shape)
    )


def tensors_to_try(function: ModuleFunction) -> Tensors:
    """A weight of zeros, such as one factor of an adapter, would hide the gradients behind it."""
    zeros = [name for name in function.trainable if not function.first[name].any()]
    return function.first | {
        name: 0.02 * noise_like(function.first[name], at) for at, name in enumerate(zeros)
    }


def _distance(x: Any, y: Any) -> float:
    x, y = np.asarray(x, np.float32), np.asarray(y, np.float32)
    if x.shape != y.shape or not np.array_equal(is_finite := np.isfinite(x), np.isfinite(y)):
        return float("inf")
    return float(np.linalg.norm(x - y if is_finite.all() else x[is_finite] - y[is_finite]))


def _norm(x: Any) -> float:
    return float(np.linalg.norm(np.nan_to_num(np.asarray(x, np.float32), posinf=0, neginf=0)))


def differing(ours: Tensors, theirs: Tensors, nudged: Tensors | None = None) -> list[str]:
    norms = {name: _norm(theirs[name]) for name in ours}
    floor = _SHARE_OF_LARGEST * max(norms.values(), default=0) + 1e-7
    noise = {name: _distance(nudged[name], theirs[name]) if nudged else 0 for name in ours}
    return [
        name
        for name, x in ours.items()
        if _distance(x, theirs[name])
        > _SHARE * norms[name] + floor + _NUDGES_TO_DIFFER * noise[name]
    ]


class Check:
    def __init__(
        self, function: ModuleFunction, signature: Signature, native: Imported, phase: Phase
    ) -> None:
        self._function, self._signature, self._native, self._phase = (
            function,
            signature,
            native,
            phase,
        )
        self._tensors = tensors_to_try(function)
        results = [name for name in native.graph.results if label_of(name) is None]
        self._names = [LOSS if LOSS in results else OUTPUT] if phase is Phase.TRAINING else results
        self._computation = (
            self._with_gradient()
            if phase is Phase.TRAINING
            else native.step([native.graph.results[name] for name in results], True, "test")
        )

    def _with_gradient(self) -> Computation:
        step = self._native.trained_step(True)
        types: Any = step.type_signature

        def apply(arguments: Any, cotangent: Any) -> Any:
            def total(weights: Any) -> Any:
                results, statistics = step(weights, *list(arguments.values())[1:])
                return op.reduce_sum(results[0] * cotangent), results, statistics

            (_, results, statistics), gradient = value_and_grad(total)(arguments["weights"])
            return results, statistics, gradient

        computation: Computation = local_computation(apply, types.parameter, types.result[0][0])
        return computation

    def _arguments(self, batch: Tensors) -> tuple[Any, ...]:
        signature = self._signature
        tensors = [
            tuple(self._tensors[name].float() for name in part)
            for part in (signature.weights, signature.statistics)
        ]
        columns = [
            tuple(batch[name] for name in part) for part in (signature.inputs, signature.labels)
        ]
        return *tensors, *columns, np.zeros(2, np.uint32)

    def _parts(self, outcome: Outcome) -> list[Tensors]:
        """Only its total says anything of a loss or a metric that is not of single rows."""
        results = {name: outcome.results[name] for name in self._names}
        if self._phase is not Phase.TRAINING:
            return [_with_totals(results)]
        statistics = {
            name: outcome.changed.get(name, self._tensors[name])
            for name in self._signature.statistics
        }
        gradients = {
            name: outcome.gradients.get(name, torch.zeros_like(x))
            for name, x in self._signature.weights.items()
        }
        return [_with_totals(results), statistics, gradients]

    def _run(self, batch: Tensors, theirs: Outcome) -> list[Tensors]:
        arguments = self._arguments(batch)
        with SyncContext():
            if self._phase is not Phase.TRAINING:
                return [
                    _with_totals(
                        dict(zip(self._names, self._computation(*arguments)[0], strict=True))
                    )
                ]
            found = self._computation(arguments, cotangent_for(theirs.results[self._names[0]]))
        names = self._names, self._signature.statistics, self._signature.weights
        results, *others = (
            dict(zip(*pair, strict=True)) for pair in zip(names, found, strict=True)
        )
        return [_with_totals(results), *others]

    def _nudged(self, batch: Tensors) -> list[Tensors]:
        def nudge(tensors: Tensors, names: Sequence[str]) -> Tensors:
            floats = [name for name in names if tensors[name].is_floating_point()]
            return {
                **tensors,
                **{n: tensors[n] * (1 + _NUDGE * noise_like(tensors[n], 1)) for n in floats},
            }

        cotangent = cotangent_for if self._phase is Phase.TRAINING else None
        tensors = nudge(self._tensors, self._function.trainable)
        return self._parts(self._function.run(tensors, batch, self._phase, cotangent=cotangent))

    def require_agreement(self, batch: Tensors, theirs: Outcome) -> None:
        try:
            ours, wanted = self._run(batch, theirs), self._parts(theirs)
        except HansaError as error:
            raise UnsupportedError(f"its import fails: {str(error).splitlines()[0]}") from error
        if not any(map(differing, ours, wanted)):
            return
        results, *others = map(differing, ours, wanted, self._nudged(batch))
        where = f" for a batch of {len(next(iter(batch.values())))}"
        if results:
            raise UnsupportedError(
                f"once imported, it gives another {results[0]}{where}",
                self._first_different_layer(batch),
            )
        for what, names in zip(("new value", "gradient"), others, strict=False):
            if names:
                layer, _, tensor = names[-1].rpartition(".")
                raise UnsupportedError(
                    f"once imported, the {what} of its {tensor} is not PyTorch's{where}", layer
                )

    def _first_different_layer(self, batch: Tensors) -> str:
        theirs: dict[str, Any] = {}

        def record(name: str, output: Any) -> None:
            theirs.setdefault(name, output.detach().clone())

        with watching_layers(self._function.module, record):
            self._function.run(self._tensors, batch, self._phase)
        ends = {name: node for name, node in self._ends_of_layers() if name in theirs}
        with SyncContext():
            found, _ = self._native.step(list(ends.values()), True, "layers")(
                *self._arguments(batch)
            )
        ours = {
            name: x for name, x in zip(ends, found, strict=True) if x.shape == theirs[name].shape
        }
        return next(
            (name for name in theirs if name in ours and differing({name: ours[name]}, theirs)), ""
        )

    def _ends_of_layers(self) -> Iterator[tuple[str, Any]]:
        """The last node of each layer's first call."""
        graph, seen = self._native.graph, set()
        needed = graph.needed(graph.results.values())
        nodes = [
            x
            for x in needed
            if isinstance(x.meta.get("val"), torch.Tensor) and x not in graph.backward
        ]
        for node, following in zip(nodes, [*map(layer_of_node, nodes[1:]), ""], strict=True):
            if (name := layer_of_node(node)) not in seen and not f"{following}.".startswith(
                f"{name}."
            ):
                seen.add(name)
                yield name, node


def _with_totals(results: Mapping[str, Any]) -> Tensors:
    return {name: x if name == OUTPUT else np.asarray(x).sum() for name, x in results.items()}
