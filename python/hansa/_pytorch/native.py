"""An exported module as Hansa's own computations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch.fx import Node

from hansa._computation import Computation, local_computation
from hansa._pytorch.constants import Constants
from hansa._pytorch.function import ModuleFunction, Tensors
from hansa._pytorch.graph import Graph, Known, known_values
from hansa._pytorch.objective import OUTPUT
from hansa._pytorch.printing import label_of
from hansa._pytorch.values import ROWS, Frame, Value, dtype_of, frame, like, op, shape_of
from hansa._types import TensorType
from hansa.errors import ProgramError

KEY = TensorType(np.uint32, [2])


@dataclass
class Signature:
    """The tensors that a training holds, and the columns that it reads. The rest is frozen."""

    weights: Tensors
    statistics: Tensors
    inputs: Tensors
    labels: Tensors

    def types(self, *parts: str) -> list[Any]:
        """Statistics are averaged, so a count among them is a float too."""

        def type_of(part: str, x: Any) -> TensorType:
            has_rows = part in ("inputs", "labels")
            shape = (None, *x.shape[1:]) if has_rows else tuple(x.shape)
            return TensorType(dtype_of(x.dtype) if has_rows else np.float32, shape)

        return [tuple(type_of(part, x) for x in getattr(self, part).values()) for part in parts]


class Functions(Protocol):
    """A module in a program. Each argument is traced tensors, in the order of the signature."""

    def train(self, weights: Any, statistics: Any, inputs: Any, labels: Any, key: Any) -> Any:
        """Gives the loss or else the outputs, and the new statistics."""

    def predict(self, weights: Any, statistics: Any, inputs: Any, key: Any) -> Any:
        """Gives the outputs, and what `measure` needs."""

    def measure(self, output: Any, held: Any, labels: Any) -> Any:
        """Gives the loss, if it is the user's, and the metrics, by name."""


class Imported:
    def __init__(
        self, function: ModuleFunction, signature: Signature, graph: Graph, constants: Constants
    ) -> None:
        self._function, self._signature = function, signature
        self.graph, self._constants = graph, constants
        self._traced: dict[str, Computation] = {}
        self._measured = {
            name: node
            for name, node in graph.results.items()
            if name != OUTPUT and label_of(name) is None
        }
        self._of_labels = graph.following(graph.columns[name] for name in signature.labels)

    def _variables(self) -> list[Node]:
        names = [*self._signature.weights, *self._signature.statistics]
        return [*(self.graph.tensors[name] for name in names), *self.graph.columns.values()]

    def check_supported(self) -> None:
        self.graph.check_supported(
            [*self.graph.results.values(), *self.graph.changed.values()], self._variables()
        )
        if self.graph.results.get(OUTPUT) in self._of_labels:
            raise ProgramError(
                f"the module's output depends on {', '.join(self._signature.labels)}, which a "
                "prediction would lack\n  hint: give what it needs as a column with another name"
            )

    def _known(self, weights: Any, statistics: Any, inputs: Any, labels: Any = ()) -> Known:
        signature, graph = self._signature, self.graph
        counted = [
            x if own.is_floating_point() else op.cast(op.round(x), dtype_of(own.dtype))
            for x, own in zip(statistics, signature.statistics.values(), strict=True)
        ]
        tensors = zip(
            [*signature.weights, *signature.statistics], [*weights, *counted], strict=True
        )
        columns = zip([*signature.inputs, *signature.labels], [*inputs, *labels], strict=False)
        return known_values(graph.tensors, dict(tensors)) | known_values(
            graph.columns, dict(columns)
        )

    def _trace(
        self, targets: Sequence[Node], known: Known, rows: Any, key: Any, prints: Sequence[str] = ()
    ) -> list[Any]:
        frozen = {node: self._function.first[name] for name, node in self.graph.tensors.items()}
        token = frame.set(Frame(rows, key))
        try:
            nodes = [*targets, *(self.graph.results[name] for name in prints)]
            values = self.graph.trace(nodes, frozen | known, self._constants, self._function.module)
            for name, value in zip(prints, values[len(targets) :], strict=True):
                op.print(value.plain, label_of(name))
            return [self._with_any_rows(*pair) for pair in zip(targets, values, strict=False)]
        finally:
            frame.reset(token)

    def _with_any_rows(self, node: Node, value: Value) -> Any:
        """The type of the outputs has any number of rows, even in a graph that takes one."""
        if node is not self.graph.results.get(OUTPUT) or value.shape[0] != 1:
            return value.plain
        return op.reshape_like(value.plain, like([ROWS, *value.shape[1:]]))

    def _prints(self, of_labels: bool | None = None) -> list[str]:
        return [
            name
            for name, node in self.graph.results.items()
            if label_of(name) is not None and of_labels in (None, node in self._of_labels)
        ]

    def _once(self, name: str, function: Callable[..., Any], types: Sequence[Any]) -> Computation:
        """A training's functions each use the model, and copying a trace is faster than Python."""
        if name not in self._traced:
            self._traced[name] = local_computation(function, *types)
        return self._traced[name]

    def step(self, targets: Sequence[Node], is_compared: bool, name: str) -> Computation:
        """A function of everything, which gives the targets and the new statistics."""
        statistics = self._signature.statistics
        updates = [self.graph.changed.get(name, self.graph.tensors[name]) for name in statistics]
        is_compared = is_compared and (self.graph.draws() or bool(self._prints()))

        def apply(weights: Any, statistics: Any, inputs: Any, labels: Any, key: Any) -> Any:
            known = self._known(weights, statistics, inputs, labels)
            settings = (None, []) if is_compared else (key, self._prints())
            found = self._trace([*targets, *updates], known, inputs[0], *settings)
            return tuple(found[: len(targets)]), tuple(
                op.cast(x, np.float32) for x in found[len(targets) :]
            )

        types = self._signature.types("weights", "statistics", "inputs", "labels")
        return self._once(f"{name} {is_compared}", apply, [*types, KEY])

    def trained_step(self, is_compared: bool) -> Computation:
        results = self.graph.results
        return self.step([results.get("loss", results.get(OUTPUT))], is_compared, "train")

    def train(self, weights: Any, statistics: Any, inputs: Any, labels: Any, key: Any) -> Any:
        (result,), statistics = self.trained_step(False)(weights, statistics, inputs, labels, key)
        return result, statistics

    def _held(self) -> list[Node]:
        """What the loss and the metrics need of the part of the graph that has no labels."""
        varying = self.graph.following(self._variables()) - self._of_labels
        targets = [
            *self._measured.values(),
            *(self.graph.results[name] for name in self._prints(True)),
        ]
        given = {node for node in varying if node not in self.graph.backward}
        needed = {
            each for node in self.graph.needed(targets, given) for each in self.graph.operands(node)
        }
        return [
            node
            for node in self.graph.nodes
            if node in given and (node in needed or node in targets)
        ]

    def predict(self, weights: Any, statistics: Any, inputs: Any, key: Any) -> Any:
        def apply(weights: Any, statistics: Any, inputs: Any, key: Any) -> Any:
            targets = [self.graph.results[OUTPUT], *self._held()]
            known = self._known(weights, statistics, inputs)
            output, *held = self._trace(targets, known, inputs[0], key, self._prints(False))
            return output, tuple(held)

        types = self._signature.types("weights", "statistics", "inputs")
        return self._once("predict", apply, [*types, KEY])(weights, statistics, inputs, key)

    def measure(self, output: Any, held: Any, labels: Any) -> Any:
        nodes = zip(self._held(), held, strict=True)
        known = {node: Value(x, shape_of(node.meta["val"])) for node, x in nodes}
        known |= known_values(
            self.graph.columns, dict(zip(self._signature.labels, labels, strict=True))
        )
        found = self._trace(
            list(self._measured.values()), known, output, op.random_key(1), self._prints(True)
        )
        return dict(zip(self._measured, found, strict=True))
