"""How a batch reaches a module, and how what it gives becomes outputs, a loss and metrics."""

import enum
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from hansa._pytorch.printing import collecting_prints
from hansa.errors import ProgramError

OUTPUT, LOSS, METRIC = "output", "loss", "metric "
# Columns with these names are labels, even if the module's `forward` takes them too.
LABEL_NAMES = ("y", "label", "labels", "target", "targets")
_SQUASHES = {"sigmoid": "sigmoid", "special_expit": "sigmoid", "softmax": "softmax"}
_RESHAPES = {"squeeze", "unsqueeze", "view", "reshape", "flatten", "__getitem__"}
_RESHAPES |= {"contiguous", "clone", "float", "to"}


class Phase(enum.Enum):
    TRAINING = enum.auto()
    TESTING = enum.auto()
    PREDICTING = enum.auto()


class Batch(dict[str, Any]):
    """What a loss is given. Each column is an attribute too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the batch has no column {name!r}; it has {', '.join(self)}")
        return self[name]

    def __missing__(self, name: object) -> Any:
        raise KeyError(f"the batch has no column {name!r}; it has {', '.join(self)}")


def base_of(module: Any) -> Any:
    """A PEFT model passes on whatever it is given."""
    return module.get_base_model() if hasattr(module, "get_base_model") else module


def parameters_of(module: Any) -> dict[str, inspect.Parameter]:
    """Those of its `forward`."""
    try:
        found = inspect.signature(base_of(module).forward).parameters
    except ValueError:
        return {}
    return {n: x for n, x in found.items() if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)}


class _LastSquash(TorchFunctionMode):  # type: ignore[misc]
    """Remembers the logits behind each tensor that is only a sigmoid or a softmax, reshaped."""

    def __init__(self, kinds: Sequence[str], class_axis: int | None) -> None:
        super().__init__()
        self._kinds, self._class_axis = kinds, class_axis
        self.logits: dict[int, tuple[Any, Any]] = {}

    def _is_over_classes(self, x: Any, axis: int | None) -> bool:
        place: int = (1 if axis is None else axis) % x.ndim
        if self._class_axis is not None:
            return place == self._class_axis
        return place > 0 and bool(statically_known_true(x.shape[0] * x.shape[place] == x.numel()))

    def __torch_function__(
        self, function: Any, _: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        name, options = getattr(function, "__name__", ""), options or {}
        result = function(*arguments, **options)
        known = self.logits.get(id(arguments[0])) if arguments else None
        if known is not None and name.endswith("_") and not name.endswith("__"):
            self.logits.clear()
        elif _SQUASHES.get(name) in self._kinds and arguments:
            if name != "softmax" or self._is_over_classes(
                result, options.get("dim", (*arguments, None)[1])
            ):
                self.logits[id(result)] = result, arguments[0]
        elif (
            known is not None
            and name in _RESHAPES
            and statically_known_true(result.numel() == known[0].numel())
        ):
            self.logits[id(result)] = result, function(known[1], *arguments[1:], **options)
        return result


def main_output(outputs: Any) -> Any:
    """The tensor that stands for the rest, or None. These are Transformers' and torchvision's."""
    if isinstance(outputs, torch.Tensor):
        return outputs
    named = outputs if isinstance(outputs, Mapping) else getattr(outputs, "_asdict", dict)()
    return next((named[name] for name in ("logits", "out") if name in named), None)


def _for_each_row(what: str, values: Any, rows: Any) -> Any:
    """One number for a whole batch counts for each of its rows, so its gradient is PyTorch's."""
    if not isinstance(values, torch.Tensor):
        if not isinstance(values, int | float | torch.SymInt | torch.SymFloat) and not hasattr(
            values, "dtype"
        ):
            raise ProgramError(f"{what} must give a tensor, not {type(values).__name__}")
        values = torch.as_tensor(values)
    values = values.float()
    if values.ndim > 0 and statically_known_true(values.shape[0] == rows):
        return values.flatten(1).mean(1) if values.ndim > 1 else values
    return values.mean().expand(rows)


@dataclass
class Objective:
    loss: Callable[[Any, Batch], Any] | None
    metrics: Mapping[str, Callable[[Any, Batch], Any]]
    # Further arguments of the module's `forward`.
    options: Mapping[str, Any] = field(default_factory=dict)
    # The names of the columns that a prediction needs.
    inputs: Sequence[str] = ()
    # Each turns a column, as Hansa holds it, into what the user's code expects.
    decoders: dict[str, Callable[[Any], Any]] = field(default_factory=dict)
    # Turns the module's main output into the task's outputs.
    encoder: Callable[[Any], Any] = lambda output: output
    # Turns the module's outputs into those that a metric is given.
    unscale: Callable[[Any], Any] = lambda outputs: outputs
    # The last functions that the task applies itself.
    squashes: Sequence[str] = ()
    # Of an output that has classes at several places.
    class_axis: int | None = None
    # Of a row of the main output, which a module that squeezes loses when it has one row.
    row_shape: tuple[int, ...] | None = None
    # The shape of what the loss last gave.
    loss_shape: tuple[int, ...] = ()
    # Whether the module has ever used one of `squashes`.
    has_squashed: bool = False
    _parameters: Sequence[str] | None = None

    def call(self, module: Any, batch: Mapping[str, Any]) -> Any:
        if self._parameters is None:
            self._parameters = list(parameters_of(module))
        parameters = self._parameters
        # A module that is given its labels works out a loss, which only the user's can need.
        offered = batch if self.loss is not None else self.inputs
        if all(name in parameters for name in self.inputs):
            named = {name: batch[name] for name in offered if name in parameters}
            return module(**named, **self.options)
        if len(self.inputs) == 1 or len(self.inputs) == len(parameters):
            return module(*(batch[name] for name in self.inputs))
        return module(**{name: batch[name] for name in self.inputs})

    def _output(self, outputs: Any, rows: Any, logits: Mapping[int, Any]) -> Any:
        output = main_output(outputs)
        if output is None and self.loss is not None:
            tensors = [x for x in tree_leaves(outputs) if isinstance(x, torch.Tensor)]
            output = next((x for x in tensors if x.ndim > 0), next(iter(tensors), None))
        if output is None:
            raise ProgramError(
                f"the module must give one tensor, not {type(outputs).__name__}\n"
                "  hint: give loss=, which can take whatever the module gives"
            )
        output = logits.get(id(output), (None, output))[1]
        if self.row_shape is None:
            return output
        if not statically_known_true(output.numel() == rows * math.prod(self.row_shape)):
            return _for_each_row("the module", output, rows).unsqueeze(1)
        return self.encoder(output.reshape(rows, *self.row_shape).float())

    def __call__(
        self, module: Any, columns: Mapping[str, Any], phase: Phase, may_squash: bool = True
    ) -> dict[str, Any]:
        """In training, the first result is the one that has a gradient."""
        rows = columns[self.inputs[0]].shape[0]
        batch = Batch(
            {name: self.decoders.get(name, lambda x: x)(x) for name, x in columns.items()}
        )
        results = {}
        with collecting_prints() as prints:
            last = _LastSquash(self.squashes, self.class_axis)
            with last if may_squash else nullcontext():
                outputs = self.call(module, batch)
            self.has_squashed |= bool(last.logits)
            if phase is not Phase.TRAINING or self.loss is None:
                results[OUTPUT] = self._output(outputs, rows, last.logits)
            if phase is not Phase.PREDICTING and self.loss is not None:
                losses = self.loss(outputs, batch)
                self.loss_shape = tuple(getattr(losses, "shape", ()))
                results[LOSS] = _for_each_row("the loss", losses, rows)
            for name, metric in self.metrics.items() if phase is Phase.TESTING else ():
                values = metric(self.unscale(outputs), batch)
                results[METRIC + name] = _for_each_row(f"the metric {name!r}", values, rows)
        return results | prints
