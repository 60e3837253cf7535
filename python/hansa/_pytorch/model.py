"""A torch.nn.Module as a training's model. library/tasks/imported.hansa is its other half."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from hansa._engine.device import default_modes
from hansa._engine.lent import LentEngine
from hansa._job import Job
from hansa._native import lib, own
from hansa._pytorch.choices import Choices
from hansa._pytorch.external import Uncompiled
from hansa._pytorch.fitting import Fitting, Request
from hansa._pytorch.function import ModuleFunction
from hansa._pytorch.importer import Importer
from hansa._pytorch.objective import LOSS, METRIC
from hansa._pytorch.values import op
from hansa._trace import warn
from hansa._values import from_value
from hansa.errors import ProgramError, UsageError

STATISTICS = "statistics."


def _array_of(constant: Any) -> Any:
    info = constant._trace.step(lib.hansa_term_info, constant._term)
    return np.array(from_value(own(lib.hansa_value_retain(info.constant)), constant.type_signature))


def _values(struct: Any) -> tuple[Any, ...]:
    return tuple(struct.values()) if isinstance(struct, Mapping) else ()


def _warn_of(importer: Importer, trainable: Sequence[str]) -> None:
    if importer.has_other_weights:
        warn("the loss uses a torch.nn.Parameter that is not the model's, which is not trained")
    if missed := [name for name in trainable if name not in importer.signature.weights]:
        warn(f"these parameters were not trained, having no gradient: {', '.join(missed)}")


class TorchModel:
    """It is imported once the data has been read, which sets these three."""

    fitting: Fitting
    function: ModuleFunction
    importer: Importer

    def __init__(self, module: Any, choices: Choices) -> None:
        self._module, self._choices = module, choices
        self._is_imported = False

    def members(self, job: Job) -> dict[str, Any]:
        return {"fit_to_data": partial(self._fit_to_data, job), "create": self._create}

    def _choose_pytorch(self, engine: LentEngine, cause: str) -> None:
        if self._choices.is_remote:
            raise ProgramError(
                "the module cannot be imported, and its Python is never sent to sites or workers. "
                f"The cause is in {cause}\n"
                "  hint: replace that layer, or train on data that is here"
            )
        if self._choices.engine == "native":
            raise ProgramError(
                f"the module cannot be imported for the native engine. The cause is in {cause}\n"
                '  hint: replace that layer, or leave out engine="native"'
            )
        if engine.device is None:
            engine.is_needed = True
            warn(
                "the module cannot be imported, so it runs on the PyTorch engine. That is right, "
                f"but slower on a CPU than the native one. The cause is in {cause}"
            )

    def _import(self, job: Job) -> None:
        choices, engine = self._choices, job.engine
        with default_modes():
            self.function = function = self.fitting.fit(self._module)
            self.importer = Importer(
                function,
                self.fitting.sample,
                choices.batch_size,
                engine.device is not None,
                self.fitting.are_rows_secret,
            )
        for cause in dict.fromkeys(self.importer.causes.values()):
            self._choose_pytorch(engine, cause)
        for phase in self.importer.training, self.importer.testing:
            if isinstance(phase, Uncompiled):
                engine.functions.update(phase.on_device(phase is self.importer.training))
                phase.wordings = job.wordings
        if self._choices.needs_rows_apart and self.importer.compares_rows():
            raise ProgramError(
                "privacy for examples takes one row at a time, and this loss depends on the other "
                'rows of a batch\n  hint: give each example its own loss, as reduction="none" '
                'does, or use privacy_unit="client"'
            )
        self._is_imported = True
        _warn_of(self.importer, function.trainable)

    @property
    def takes_one_row(self) -> bool:
        """A module that is called takes whole batches, as its hooks and a GPU would have it."""
        return self._choices.takes_one_row and not isinstance(self.importer.training, Uncompiled)

    @property
    def is_slow(self) -> bool:
        """Whether one step may take seconds."""
        return self._choices.takes_one_row

    @property
    def _holds_more(self) -> bool:
        """Whether a test's outputs come with what the user's functions need of them."""
        return self._choices.objective.loss is not None or bool(self._choices.objective.metrics)

    def _labels(self, y: Any) -> tuple[Any, ...]:
        names = self.importer.signature.labels
        return tuple(y[name] if isinstance(y, Mapping) else y for name in names)

    def _measure(self, outputs: Any, y: Any) -> Any:
        return self.importer.testing.measure(outputs["output"], outputs["held"], self._labels(y))

    def _loss(self, outputs: Any, y: Any) -> Any:
        """In training, the model gives the loss itself."""
        return self._measure(outputs, y)[LOSS] if isinstance(outputs, Mapping) else outputs

    def _metrics(self, outputs: Any, y: Any) -> dict[str, Any]:
        measured = self._measure(outputs, y)
        return {name.removeprefix(METRIC): x for name, x in measured.items() if name != LOSS}

    def _fit_to_data(self, job: Job, request: Any) -> dict[str, Any]:
        if not self._is_imported:
            rows = {name: _array_of(x) for name, x in request.rows().items()}
            given = Request(**{**request, "rows": rows, "inputs": list(request.inputs)})
            self.fitting = Fitting(given, self._choices)
            # An import may take a minute, and only the caller's thread hears Ctrl-C.
            job.ask_caller(partial(self._import, job))
        if not self._is_imported:
            raise ProgramError("the module was not imported")
        kind, shape = self.fitting.kind, self.fitting.shape
        return {
            "kind": kind,
            "outputs": shape[-1] if kind == "classes" else math.prod(shape),
            "rank": 1 + len(shape) if kind == "classes" else request.rank,
            "holds_more": self._holds_more,
            "output": lambda outputs: (
                outputs["output"] if isinstance(outputs, Mapping) else outputs
            ),
            "label": self.fitting.label,
            "loss": self._loss,
            **({"metrics": self._metrics} if self._choices.objective.metrics else {}),
        }

    def _init(self, key: Any) -> Any:
        signature = self.importer.signature
        statistics = {n: op.cast(x.float(), np.float32) for n, x in signature.statistics.items()}
        return {"weights": dict(signature.weights), "statistics": statistics}

    def _apply(self, weights: Any, statistics: Any, batch: Any, key: Any, training: bool) -> Any:
        signature = self.importer.signature
        given = _values(weights), _values(statistics), tuple(batch[x] for x in signature.inputs)
        if training:
            output, measured = self.importer.training.train(*given, self._labels(batch), key)
            statistics = dict(zip(signature.statistics, measured, strict=True))
        else:
            output, held = self.importer.testing.predict(*given, key)
            output = {"output": output, "held": held} if self._holds_more else output
        return {"output": output, "statistics": statistics}

    def _create(self, example: Any, outputs: Any) -> dict[str, Any]:
        model = {"init": self._init, "apply": self._apply}
        least = {"least_rows": self.importer.least_rows} if self.importer.least_rows > 1 else {}
        return {**model, "takes_one_row": self.takes_one_row, **least}

    def externals(self) -> list[Any]:
        testing = self.importer.testing
        return list(testing.externals.values()) if isinstance(testing, Uncompiled) else []


def load_weights(module: Any, weights: Mapping[str, Any]) -> None:
    tensors = dict(module.named_parameters(remove_duplicate=False))
    tensors |= dict(module.named_buffers(remove_duplicate=False))
    names = {name: name if name in tensors else name.removeprefix(STATISTICS) for name in weights}
    for name, array in weights.items():
        if getattr(tensors.get(names[name]), "shape", None) != array.shape:
            raise UsageError(
                f"the run's {names[name]!r} has the shape {list(array.shape)}, and the module has "
                "no such tensor\n  hint: give a module like the one that was trained"
            )
    with torch.no_grad():
        for name, array in weights.items():
            tensor = tensors[names[name]]
            tensor.copy_(torch.tensor(array if tensor.is_floating_point() else array.round()))
