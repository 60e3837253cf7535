"""Fits a module to the data and the task: the form of its input, and what its output means."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils._pytree import tree_map_only

from hansa._pytorch.function import ModuleFunction
from hansa._pytorch.objective import OUTPUT, Objective, Phase
from hansa._pytorch.values import op
from hansa.errors import ProgramError

_MOST_ROWS = 6
Decoder = Callable[[Any], Any]
# The last functions of a module that a task with each link applies itself.
_SQUASHES = {"softmax": ("softmax", "sigmoid"), "sigmoid": ("sigmoid",)}


@dataclass
class Choices:
    """What the user has asked for, or given, besides the module."""

    objective: Objective
    frozen: Collection[str]
    batch_size: int
    # Whether Hansa has chosen the task, and may so replace it.
    chooses_task: bool
    # Whether x came from Python, and so is in PyTorch's layout; and whether it held integers.
    is_own_layout: bool
    has_integers: bool | None
    is_language_model: bool
    # Whether it is given a row at a time, in training too.
    takes_one_row: bool


@dataclass
class Request:
    """What the training says of its data and of the chosen task."""

    # A few rows of each column. There are none if they are secret, or at sites.
    rows: dict[str, NDArray[Any]]
    inputs: Sequence[str]
    outputs: int = 1
    rank: int = 2
    link: str = "none"
    # Gives the names of the classes.
    classes: Callable[[], Sequence[str]] = list
    mean: Any = 0
    scale: Any = 1


def _sample(rows: NDArray[Any], count: int) -> Any:
    """Rows that are made up lie between 0 and 1, which suits an index and a label too."""
    if len(rows) > 0:
        return torch.from_numpy(np.resize(rows, (min(count, max(len(rows), 2)), *rows.shape[1:])))
    made_up = np.random.default_rng(0).random((count, *rows.shape[1:]))
    return torch.from_numpy(
        (made_up if rows.dtype.kind == "f" else made_up > 0.3).astype(rows.dtype)
    )


def _numbers(names: Sequence[str]) -> Any:
    """The classes' own values, or None if they are words."""
    for kind in (int, float):
        try:
            return torch.tensor([kind(name) for name in names]) if names else None
        except ValueError:
            continue
    return None


class Fitting:
    def __init__(self, request: Request, choices: Choices) -> None:
        self._request, self._choices, self._objective = request, choices, choices.objective
        # Trying the module in PyTorch must not take more memory than training it.
        count = min(max(choices.batch_size, 2), 2 if choices.is_language_model else _MOST_ROWS)
        count = 1 if choices.takes_one_row else count
        self.sample = {name: _sample(x, count) for name, x in request.rows.items()}
        self._labels = [name for name in self.sample if name not in request.inputs]
        self._classes = _numbers(request.classes()) if len(self._labels) == 1 else None
        self._objective.inputs = request.inputs
        self._objective.decoders = {
            name: torch.Tensor.long for name, x in self.sample.items() if x.dtype == torch.int32
        }
        # Where the loss comes from, and the shape of a row of the task's outputs.
        self.kind = "usual"
        self.shape: tuple[int, ...] = ()

    def fit(self, module: Any) -> ModuleFunction:
        objective = self._objective
        if objective.loss is not None:
            self._decode_label()
        function, output = self.find_input(module)
        has_rows = output.shape[:1] == self.sample[objective.inputs[0]].shape[:1]
        objective.row_shape = self.shape = tuple(output.shape[1:]) if has_rows else (1,)
        if objective.loss is not None:
            self.kind = "own"
        elif not has_rows:
            raise ProgramError(
                f"the module gives the shape {list(output.shape)}, which has no row for each example"
            )
        elif self._choices.chooses_task and self.sample[self._labels[0]].ndim > 1:
            self._fit_places(tuple(self.sample[self._labels[0]].shape[1:]))
        else:
            self._fit_task()
        return function

    def _input_forms(self) -> Iterator[Decoder]:
        """Those to offer the module, in turn. Files hold images channels last."""
        x = self.sample[self._objective.inputs[0]]
        if len(self._objective.inputs) > 1 or x.dtype != torch.float32:
            yield self._objective.decoders.get(self._objective.inputs[0], lambda x: x)
            return
        layouts: list[Decoder] = [lambda x: x, lambda x: x.flatten(1) if x.ndim > 1 else x[:, None]]
        if x.ndim == 4:
            layouts.insert(int(self._choices.is_own_layout), lambda x: x.movedim(-1, 1))
        dtypes = [torch.float32, torch.int64]
        if self._choices.has_integers:
            dtypes.reverse()
        elif self._choices.has_integers is False or (
            len(self._request.rows[self._objective.inputs[0]]) > 0 and x.frac().any()
        ):
            dtypes.pop()
        for dtype in dtypes:
            for layout in layouts:
                yield lambda x, dtype=dtype, layout=layout: layout(x).to(dtype)  # type: ignore[misc]

    def find_input(self, module: Any) -> tuple[ModuleFunction, Any]:
        objective, name = self._objective, self._objective.inputs[0]
        failures, found = [], []
        inputs = {name: self.sample[name] for name in objective.inputs}
        for form in self._input_forms():
            objective.decoders[name] = form
            try:
                if any(map(torch.nn.parameter.is_lazy, module.parameters())):
                    self._finish_lazy_layers(module)
                function = ModuleFunction(module, objective, self._choices.frozen)
                output = function.run(function.first, inputs, Phase.PREDICTING).results[OUTPUT]
            except (RuntimeError, ValueError, IndexError, AssertionError) as error:
                failures.append(error)
                continue
            if output.shape[:1] == self.sample[name].shape[:1]:
                return function, output
            found.append((form, function, output))
        if found:
            objective.decoders[name], function, output = found[0]
            return function, output
        shapes = ", ".join(
            f"{n} of shape {list(self.sample[n].shape[1:])}" for n in objective.inputs
        )
        raise ProgramError(
            f"the module cannot take examples {shapes.removeprefix('x ') if len(objective.inputs) == 1 and name == 'x' else f'with {shapes}'}: {failures[0]}\n"
            '  hint: hansa.command("data", ...) shows how a table\'s columns become features'
        ) from failures[0]

    def _finish_lazy_layers(self, module: Any) -> None:
        modes = [(layer, layer.training) for layer in module.modules()]
        try:
            with torch.no_grad():
                self._objective(module.eval(), self.sample, Phase.PREDICTING)
        finally:
            for layer, is_training in modes:
                layer.training = is_training

    def _decode_label(self) -> None:
        """A loss gets its label as the data has it. A class that is a word stays its place."""
        request, classes = self._request, self._classes
        if classes is not None:
            self._objective.decoders[self._labels[0]] = lambda y: classes[y.long()]
        elif len(self._labels) == 1 and (request.mean, request.scale) != (0, 1):
            self._objective.decoders[self._labels[0]] = self._in_own_units

    def _in_own_units(self, x: Any) -> Any:
        scale, mean = (
            torch.tensor(each, dtype=torch.float32)
            for each in (self._request.scale, self._request.mean)
        )
        return x * scale + mean

    def _fit_task(self) -> None:
        request, objective, classes = self._request, self._objective, self._classes
        count = math.prod(self.shape)
        objective.squashes = _SQUASHES.get(request.link, ())
        if len(self._labels) == 1 and (request.mean, request.scale) != (0, 1):
            self._decode_label()
            objective.unscale = lambda outputs: tree_map_only(
                torch.Tensor, self._in_own_units, outputs
            )
        if request.rank > 2:
            return
        objective.encoder, self.shape = lambda output: output.reshape(-1, count), (count,)
        if request.link == "softmax" and request.outputs == 2 and count == 1:
            objective.encoder = lambda output: torch.nn.functional.pad(
                output.reshape(-1, 1), (1, 0)
            )
        elif count > request.outputs and request.link == "softmax" and classes is not None:
            if not classes.is_floating_point() and classes.min() >= 0 and classes.max() < count:
                # The data lacks some classes, and each label is the place of its output.
                self.kind = "classes"
                self._decode_label()

    def _fit_places(self, label: tuple[int, ...]) -> None:
        shape, y = self.shape, self.sample[self._labels[0]]
        axes = [
            axis
            for axis in {0, len(shape) - 1}
            if shape and shape[:axis] + shape[axis + 1 :] == label and shape[axis] > 1
        ]
        if self._choices.is_language_model:
            axes = [axis for axis in axes if axis == 1]
        if len(axes) != 1:
            why = (
                "either of two axes could be the classes"
                if axes
                else "none of its axes is one of classes"
            )
            raise ProgramError(
                f"the labels are {y.dtype} of shape {list(label)} and the module gives {list(shape)}, so {why}\n"
                "  hint: say what is to be learned, with loss="
            )
        self.kind, self.shape = "classes", (*label, shape[axes[0]])
        self._objective.squashes, self._objective.class_axis = ("softmax",), 1 + axes[0]
        self._objective.encoder = lambda output: output.movedim(1 + axes[0], -1)

    def label(self, y: Any) -> Any:
        """What the task's functions take as `y`."""
        if not self._choices.chooses_task and self.kind != "classes":
            return y
        y = y[self._labels[0]] if isinstance(y, dict) else y
        if self.kind != "classes":
            return y
        if self._classes is not None:
            y = op.gather(self._classes.numpy(), y)
        y = op.cast(y, np.int32)
        if self._choices.is_language_model:
            # Each place predicts the next token, and the last predicts none.
            return op.concatenate(y[:, 1:], y[:, :1] * 0 - 1, 1)
        return y
