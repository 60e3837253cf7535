"""Calls the user's functions between the rounds of a training."""

import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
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
# It is given each round's weights, and surrounds that round's callbacks.
Watcher = Callable[[Weights], AbstractContextManager[None]]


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


def _call_all(callbacks: list[Callback], watch: Watcher | None, ended: Pointer) -> bool:
    """Gives whether any of them ends the training."""
    row = Round(ended)
    try:
        with nullcontext() if watch is None else watch(row.weights):
            row._weights = None  # a row that is kept should not hold a model that nobody read
            answers = [callback(row) for callback in callbacks]
    finally:
        row._ended = None
    # What a lambda happens to give, such as the count that a file's `write` does, ends nothing.
    return any(isinstance(answer, bool | np.bool_) and answer for answer in answers)


def _supervise(state: Pointer, ended: Pointer) -> bool:
    job, callbacks, watch = ffi.from_handle(state)
    return bool(job.ask_caller(partial(_call_all, callbacks, watch, ended)))


_supervisor = _native.callback("HansaSupervisor", _supervise)


def attach_callbacks(
    job: Job, callbacks: Callback | Iterable[Callback] | None, watch: Watcher | None
) -> None:
    if listed := _listed(callbacks):
        job.supervise(_supervisor, (job, listed, watch))
