"""Processes: `initialize`, and a `next` whose first parameter and result are the state."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from hansa._bundles import Bundle
from hansa._computation import Computation, Function
from hansa._native import lib
from hansa._terms import to_term
from hansa._trace import Trace
from hansa._types import FunctionType, StructType

__all__ = [
    "AggregationProcess",
    "EstimationProcess",
    "IterativeProcess",
    "LearningProcess",
    "LearningProcessOutput",
    "MeasuredProcess",
    "MeasuredProcessOutput",
    "chain_measured_processes",
    "concatenate_measured_processes",
]

_Process = TypeVar("_Process", bound="IterativeProcess")


class MeasuredProcessOutput(NamedTuple):
    """What a measured process's `next` gives."""

    state: Any
    result: Any
    measurements: Any


class LearningProcessOutput(NamedTuple):
    """What a learning process's `next` gives."""

    state: Any
    metrics: Any


class IterativeProcess(Bundle):
    """A process in which `initialize` gives the first state, and `next` takes and gives a state."""

    _kind = "iterative"
    initialize: Computation
    next: Computation

    def __init__(self, initialize_fn: Computation, next_fn: Computation) -> None:
        super().__init__({"initialize": initialize_fn, "next": next_fn})

    @property
    def state_type(self) -> Any:
        """The type of the state that `initialize` gives."""
        return self.initialize.type_signature.result


class MeasuredProcess(IterativeProcess):
    """A process whose `next` gives a MeasuredProcessOutput."""

    _kind = "measured"


class AggregationProcess(MeasuredProcess):
    """`next` takes a value at the clients and perhaps a weight. Its results are at the server."""

    _kind = "aggregation"


class EstimationProcess(IterativeProcess):
    """A process whose `report` turns the state into an estimate."""

    _kind = "estimation"
    report: Computation

    def __init__(
        self, initialize_fn: Computation, next_fn: Computation, report_fn: Computation
    ) -> None:
        Bundle.__init__(self, {"initialize": initialize_fn, "next": next_fn, "report": report_fn})

    def map(self, function: Function) -> "EstimationProcess":
        """The process whose `report` is followed by the function."""
        return _derive(EstimationProcess, "map_estimate", [self.parts, function], ())


class LearningProcess(IterativeProcess):
    """`next` takes the state and the clients' data, and gives a LearningProcessOutput."""

    _kind = "learning"
    get_model_weights: Computation
    set_model_weights: Computation

    def __init__(
        self,
        initialize_fn: Computation,
        next_fn: Computation,
        get_model_weights: Computation,
        set_model_weights: Computation,
        *,
        get_hparams_fn: Computation | None = None,
        set_hparams_fn: Computation | None = None,
    ) -> None:
        parts = {
            "initialize": initialize_fn,
            "next": next_fn,
            "get_model_weights": get_model_weights,
            "set_model_weights": set_model_weights,
            "get_hparams": get_hparams_fn,
            "set_hparams": set_hparams_fn,
        }
        Bundle.__init__(self, parts)


def _derive(
    kind: type[_Process], builtin: str, arguments: list[Any], names: tuple[str, ...]
) -> _Process:
    trace = Trace.open()
    terms = [to_term(trace, argument) for argument in arguments]
    made = trace.step(lib.hansa_term_info, trace.call(trace.named(builtin), terms, names))
    values = [trace.finish(made.items[index]) for index in range(made.count)]
    parts = [Computation(x, trace.dress(lib.hansa_value_signature(x))._layout) for x in values]
    return kind(*parts)


def _combine(builtin: str, processes: Mapping[str, MeasuredProcess]) -> MeasuredProcess:
    parts = [process.parts for process in processes.values()]
    combined = _derive(MeasuredProcess, builtin, parts, tuple(processes))
    signature = combined.next.type_signature
    result = StructType(MeasuredProcessOutput(*signature.result._parts))
    layout = FunctionType(signature.parameter, result)._layout
    return MeasuredProcess(combined.initialize, Computation(combined.next._value, layout))


def chain_measured_processes(processes: Mapping[str, MeasuredProcess]) -> MeasuredProcess:
    """Makes one process that feeds each process's result to the next.

    Their states and measurements are zipped under the names that the mapping gives them.
    """
    return _combine("chain_processes", processes)


def concatenate_measured_processes(processes: Mapping[str, MeasuredProcess]) -> MeasuredProcess:
    """Makes one process that runs the processes side by side, each on its own input."""
    return _combine("concatenate_processes", processes)
