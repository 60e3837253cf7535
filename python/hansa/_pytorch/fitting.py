"""Fits a module to the data and the task: the form of its input, and what its output means."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils._pytree import tree_map_only

from hansa._pytorch.choices import Choices
from hansa._pytorch.function import ModuleFunction
from hansa._pytorch.objective import OUTPUT, Phase
from hansa._pytorch.values import op
from hansa.errors import ProgramError

_MOST_ROWS = 6
Decoder = Callable[[Any], Any]
# The last functions of a module that a task with each link applies itself.
_SQUASHES = {"softmax": ("softmax", "sigmoid"), "sigmoid": ("sigmoid",)}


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


def _as_input(layout: Decoder, dtype: Any, x: Any) -> Any:
    return layout(x).to(dtype)


class Fitting:
    def __init__(self, request: Request, choices: Choices) -> None:
        self._request, self._choices, self._objective = request, choices, choices.objective
        # Trying the module in PyTorch must not take more memory than training it.
        count = min(max(choices.batch_size, 2), 2 if choices.is_language_model else _MOST_ROWS)
        count = 1 if choices.takes_one_row else count
        self.sample = {name: _sample(x, count) for name, x in request.rows.items()}
        self.are_rows_secret = not any(map(len, request.rows.values()))
        self._labels = [name for name in self.sample if name not in request.inputs]
        # Any further label is plain, so the classes and the scale are the first one's.
        is_first = len(self._labels) == 1 or choices.chooses_task
        self._classes = _numbers(request.classes()) if is_first else None
        self._is_scaled = is_first and (request.mean, request.scale) != (0, 1)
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
                f"the module gives the shape {list(output.shape)}, with no row for each example"
            )
        elif self._choices.chooses_task and self.sample[self._labels[0]].ndim > 1:
            self._fit_places(tuple(self.sample[self._labels[0]].shape[1:]))
        else:
            self._fit_task()
        return function

    def _input_forms(self) -> Iterator[Decoder]:
        """Those to offer the module, in turn. Files hold images channels last."""
        x = self.sample[name := self._objective.inputs[0]]
        if len(self._objective.inputs) > 1 or x.dtype != torch.float32:
            yield self._objective.decoders.get(name, lambda x: x)
            return
        layouts: list[Decoder] = [lambda x: x, lambda x: x.flatten(1) if x.ndim > 1 else x[:, None]]
        if x.ndim == 4:
            layouts.insert(int(self._choices.is_own_layout), lambda x: x.movedim(-1, 1))
        dtypes = [torch.float32, torch.int64]
        is_real = len(self._request.rows[name]) > 0
        if self._choices.has_integers:
            dtypes.reverse()
        elif self._choices.has_integers is False or (is_real and x.frac().any()):
            dtypes.pop()
        for dtype, layout in itertools.product(dtypes, layouts):
            yield partial(_as_input, layout, dtype)

    def find_input(self, module: Any) -> tuple[ModuleFunction, Any]:
        """Gives the module's main output too, for the first form that has a row for each row."""
        objective, name = self._objective, self._objective.inputs[0]
        inputs = {name: self.sample[name] for name in objective.inputs}
        failures, found = [], []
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
            if output.shape[:1] == inputs[name].shape[:1]:
                return function, output
            found.append((form, function, output))
        if found:
            objective.decoders[name], function, output = found[0]
            return function, output
        shapes = {name: list(x.shape[1:]) for name, x in inputs.items()}
        raise ProgramError(
            f"the module cannot take examples of shape {shapes.get('x', shapes)}: {failures[0]}\n"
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
        if (classes := self._classes) is not None:
            self._objective.decoders[self._labels[0]] = lambda y: classes[y.long()]
        elif self._is_scaled:
            self._objective.decoders[self._labels[0]] = self._in_own_units

    def _in_own_units(self, x: Any) -> Any:
        request = self._request
        return x * torch.tensor(request.scale).float() + torch.tensor(request.mean).float()

    def _are_places_among(self, count: int) -> bool:
        if (classes := self._classes) is None or classes.is_floating_point():
            return False
        return bool(classes.min() >= 0 and classes.max() < count)

    def _fit_task(self) -> None:
        request, objective, count = self._request, self._objective, math.prod(self.shape)
        objective.squashes = _SQUASHES.get(request.link, ())
        if self._is_scaled:
            self._decode_label()
            objective.unscale = partial(tree_map_only, torch.Tensor, self._in_own_units)
        if request.rank > 2:
            return
        objective.encoder, self.shape = lambda output: output.reshape(-1, count), (count,)
        if request.link != "softmax":
            return
        if request.outputs == 2 and count == 1:
            # One logit is that of the second class.
            objective.encoder = lambda y: torch.nn.functional.pad(y.reshape(-1, 1), (1, 0))
        elif count > request.outputs and self._are_places_among(count):
            # The data lacks some classes, and each label is the place of its output.
            self.kind = "classes"
            self._decode_label()

    def _fit_places(self, label: tuple[int, ...]) -> None:
        """The classes come first, as in an image, or last, as in a text."""
        shape = self.shape
        ends = {len(shape) - 1} if self._choices.is_language_model else {0, len(shape) - 1}
        axes = [a for a in ends if shape and shape[:a] + shape[a + 1 :] == label and shape[a] > 1]
        if len(axes) != 1:
            raise ProgramError(
                f"a label has the shape {list(label)} and the module gives {list(shape)}, so "
                f"{'either end' if axes else 'no axis'} could be that of the classes\n"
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
