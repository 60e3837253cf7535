"""A torch.nn.Module as a training's model. library/tasks/imported.hansa is its other half."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from hansa._native import lib
from hansa._pytorch.external import Fallback
from hansa._pytorch.fitting import Choices, Fitting, Request
from hansa._pytorch.function import ModuleFunction
from hansa._pytorch.importer import Importer
from hansa._pytorch.objective import LOSS, METRIC, Phase
from hansa._pytorch.values import op
from hansa._trace import active, warn
from hansa._values import from_value, own

STATISTICS = "statistics."


@contextmanager
def _outside_trace() -> Iterator[None]:
    earlier, active.trace = active.trace, None
    try:
        yield
    finally:
        active.trace = earlier


def _array_of(constant: Any) -> Any:
    info = constant._trace.step(lib.hansa_term_info, constant._term)
    return np.array(from_value(own(lib.hansa_value_retain(info.constant)), constant.type_signature))


def _values(struct: Any) -> tuple[Any, ...]:
    return tuple(struct.values()) if isinstance(struct, Mapping) else ()


class TorchModel:
    """It is imported once the data has been read."""

    def __init__(self, module: Any, choices: Choices) -> None:
        self._module, self._choices = module, choices
        self.importer: Importer | None = None
        self.function: ModuleFunction | None = None

    def members(self) -> dict[str, Any]:
        return {"inspect": self._inspect, "create": self._create}

    def _import(self, request: Any) -> None:
        choices = self._choices
        rows = {name: _array_of(x) for name, x in request.rows().items()}
        read = Request(
            rows,
            list(request.inputs),
            request.outputs,
            request.rank,
            request.link,
            request.classes,
            request.mean,
            request.scale,
        )
        self._fitting = Fitting(read, choices)
        with _outside_trace():
            self.function = self._fitting.fit(self._module)
            self.importer = importer = Importer(
                self.function, self._fitting.sample, choices.batch_size
            )
        for cause in dict.fromkeys(importer.causes.values()):
            what = "trains" if importer.causes.get(Phase.TRAINING) == cause else "is tested"
            warn(
                f"the module cannot be imported, so it {what} in PyTorch, as an external function; "
                f"that is right, but slower, and one client runs at a time. The cause is {cause}"
            )
        if importer.has_other_weights:
            warn("the loss uses a torch.nn.Parameter that is not the model's, which is not trained")
        if missed := [
            name for name in self.function.trainable if name not in importer.signature.weights
        ]:
            warn(f"these parameters were not trained, having no gradient: {', '.join(missed)}")

    def _labels(self, y: Any) -> tuple[Any, ...]:
        assert self.importer is not None
        return tuple(
            y[name] if isinstance(y, Mapping) else y for name in self.importer.signature.labels
        )

    def _measure(self, outputs: Any, y: Any) -> Mapping[str, Any]:
        assert self.importer is not None
        measured: Mapping[str, Any] = self.importer.testing.measure(
            outputs.output, outputs.held, self._labels(y)
        )
        return measured

    def _metrics(self, outputs: Any, y: Any) -> dict[str, Any]:
        return {
            name.removeprefix(METRIC): x
            for name, x in self._measure(outputs, y).items()
            if name != LOSS
        }

    def _inspect(self, request: Any) -> dict[str, Any]:
        if self.importer is None:
            self._import(request)
        fitting, objective = self._fitting, self._choices.objective
        return {
            "kind": fitting.kind,
            "outputs": fitting.shape[-1] if fitting.kind != "own" else math.prod(fitting.shape),
            "rank": 1 + len(fitting.shape) if fitting.kind == "classes" else request.rank,
            "holds_more": self._holds_more(),
            "output": lambda outputs: outputs.output if isinstance(outputs, Mapping) else outputs,
            "label": fitting.label,
            # In training, the model gives the loss itself.
            "loss": lambda outputs, y: (
                self._measure(outputs, y)[LOSS] if isinstance(outputs, Mapping) else outputs
            ),
            **({"metrics": self._metrics} if objective.metrics else {}),
        }

    def _holds_more(self) -> bool:
        return self._choices.objective.loss is not None or bool(self._choices.objective.metrics)

    def _create(self, example: Any, outputs: Any) -> dict[str, Any]:
        assert self.importer is not None
        importer, signature = self.importer, self.importer.signature

        def apply(weights: Any, statistics: Any, batch: Any, key: Any, training: bool) -> Any:
            tensors = (
                _values(weights),
                _values(statistics),
                tuple(batch[name] for name in signature.inputs),
            )
            if not training:
                output, held = importer.testing.predict(*tensors, key)
                return {
                    "output": {"output": output, "held": held} if self._holds_more() else output,
                    "statistics": statistics,
                }
            output, measured = importer.training.train(*tensors, self._labels(batch), key)
            return {
                "output": output,
                "statistics": dict(zip(signature.statistics, measured, strict=True)),
            }

        def init(key: Any) -> Any:
            statistics = {
                name: op.cast(x.float(), np.float32) for name, x in signature.statistics.items()
            }
            return {"weights": dict(signature.weights), "statistics": statistics}

        least = {"least_rows": importer.least_rows} if importer.least_rows > 1 else {}
        return {"init": init, "apply": apply, "takes_one_row": self._choices.takes_one_row, **least}

    def externals(self) -> list[Any]:
        engine = self.importer and self.importer.testing
        return list(engine.externals.values()) if isinstance(engine, Fallback) else []


def load_weights(module: Any, weights: Mapping[str, Any]) -> None:
    tensors = dict(module.named_parameters(remove_duplicate=False)) | dict(
        module.named_buffers(remove_duplicate=False)
    )
    with torch.no_grad():
        for name, array in weights.items():
            tensor, found = (
                tensors[name if name in tensors else name.removeprefix(STATISTICS)],
                torch.tensor(array),
            )
            tensor.copy_(found if tensor.is_floating_point() else found.round())
