"""Calls the user's functions between the rounds of a training."""

import importlib
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hansa import _native
from hansa._job import Job
from hansa._native import Pointer, decode, ffi, lib
from hansa._types import numpy_dtype
from hansa.errors import UsageError

Weights = dict[str, NDArray[Any]]
Callback = Callable[[Any], object]


def _copy(tensor: Pointer) -> NDArray[Any]:
    found = ffi.new("HansaShape *")
    data = lib.hansa_value_data(tensor, found)
    dtype, shape = numpy_dtype(decode(found.dtype)), ffi.unpack(found.dims, found.rank)
    contents = ffi.buffer(data, math.prod(shape) * dtype.itemsize)
    return np.frombuffer(contents, dtype).reshape(shape).copy()


class Round(dict[str, float]):
    """A row of the run's history. Only while the callbacks run can it fetch the model."""

    def __init__(self, ended: Pointer) -> None:
        metrics = [ended.metrics[index] for index in range(ended.metric_count)]
        # With the digits that the history keeps.
        super().__init__({decode(each.name): float(f"{each.value:.10g}") for each in metrics})
        self["round"] = ended.round
        self._ended: Pointer | None = ended
        self._weights: Weights | None = None

    @property
    def weights(self) -> Weights:
        """The model after this round, by the names that model.safetensors gives them."""
        if self._weights is None:
            if (ended := self._ended) is None:
                raise UsageError(
                    f"the weights of round {self['round']} are gone; read them in the callback"
                )
            places = range(ended.weight_count)
            self._weights = {decode(ended.weight_names[i]): _copy(ended.weights[i]) for i in places}
        return self._weights


def _listed(callbacks: Callback | Iterable[Callback] | None) -> list[Callback]:
    if callbacks is None:
        return []
    listed: list[Any] = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if not all(map(callable, listed)):
        raise UsageError(f"callbacks takes a function or a list of functions, not {callbacks!r}")
    return listed


class _Loader:
    """Gives a PyTorch module the weights of each round."""

    def __init__(self, module: Any) -> None:
        self._module, self._shares_first_weights = module, True

    def __call__(self, weights: Weights) -> None:
        # The job reads the first weights in place, and the baselines start from them again.
        if self._shares_first_weights:
            for name, tensor in self._module.state_dict(keep_vars=True).items():
                if name in weights or f"statistics.{name}" in weights:
                    tensor.data = tensor.data.clone()
        self._shares_first_weights = False
        importlib.import_module("hansa._pytorch.model").load_weights(self._module, weights)


def _call_all(callbacks: list[Callback], load: _Loader | None, ended: Pointer) -> bool:
    """Gives whether any of them ends the training."""
    row = Round(ended)
    try:
        if load is not None:
            load(row.weights)
            row._weights = None  # a row that is kept should not hold a model that nobody read
        answers = [callback(row) for callback in callbacks]
    finally:
        row._ended = None
    # What a lambda happens to give, such as the count that a file's `write` does, ends nothing.
    return any(isinstance(answer, bool | np.bool_) and answer for answer in answers)


def _supervise(state: Pointer, ended: Pointer) -> bool:
    job, callbacks, load = ffi.from_handle(state)
    return bool(job.ask_caller(partial(_call_all, callbacks, load, ended)))


_supervisor = _native.callback("HansaSupervisor", _supervise)


def attach_callbacks(
    job: Job, callbacks: Callback | Iterable[Callback] | None, module: Any
) -> None:
    """A PyTorch module, unless it is None, is given each round's weights before they are called."""
    if listed := _listed(callbacks):
        job.supervise(_supervisor, (job, listed, None if module is None else _Loader(module)))
