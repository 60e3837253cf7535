"""A round cut into parts that another backend can run. docs/forms.md lists the parts."""

from collections.abc import Sequence
from typing import Any, TypeVar

from hansa._bundles import Bundle, value_of
from hansa._computation import Computation
from hansa._contexts import Context
from hansa._native import NULL, create, encode, lib, own, runtime
from hansa._values import from_value, to_value

__all__ = ["BroadcastForm", "DistributeAggregateForm", "Form", "MapReduceForm", "MergeableCompForm"]

_Self = TypeVar("_Self", bound="Form")


class Form(Bundle):
    """The base class of forms. Make one from its parts as keywords, or by `from_computation`."""

    # The type of the computation that it was cut from, which knows its containers.
    _signature: Any = None

    def __init__(self, **parts: Computation) -> None:
        super().__init__(parts)

    @classmethod
    def from_computation(
        cls: type[_Self], computation: Computation, initialize: Computation | None = None
    ) -> _Self:
        """Cuts a round into this form's parts, or raises an error that says why it does not fit.

        Only MapReduceForm keeps `initialize`.
        """
        first = NULL if initialize is None else value_of(initialize, "initialize")
        arguments = encode(cls._kind), value_of(computation, "the round"), first
        form = cls.__new__(cls)._adopt(create(lib.hansa_bundle_split, runtime, *arguments))
        form._signature = computation.type_signature
        return form

    def to_computation(self) -> Computation:
        """Joins the parts into one computation again."""
        joined = Computation(own(create(lib.hansa_bundle_join, self._pointer)))
        if joined.type_signature == self._signature:
            joined.type_signature = self._signature
        return joined


class MapReduceForm(Form):
    """A round of one broadcast and one aggregation, as parts that have no placements."""

    _kind = "mapreduce"
    prepare: Computation
    work: Computation
    zero: Computation
    accumulate: Computation
    merge: Computation
    report: Computation
    secure_sum_bitwidth: Computation
    secure_sum_max_input: Computation
    secure_modular_sum_modulus: Computation
    update: Computation


class BroadcastForm(Form):
    """A round that gives a value at the clients, and aggregates nothing."""

    _kind = "broadcast"
    compute_server_context: Computation
    client_processing: Computation


class DistributeAggregateForm(Form):
    """A round of one broadcast and one aggregation, as parts that keep their placements."""

    _kind = "distribute-aggregate"
    server_prepare: Computation
    server_to_client_broadcast: Computation
    client_work: Computation
    client_to_server_aggregation: Computation
    server_result: Computation


class MergeableCompForm(Form):
    """A computation that can run on separate ranges of clients, whose results are then merged."""

    _kind = "mergeable"
    up_to_merge: Computation
    merge: Computation
    after_merge: Computation

    def run(self, *arguments: Any, contexts: Sequence[Context], subrounds: int = 0) -> Any:
        """Runs the clients in that many parts, or in one for each context, and merges them."""
        signature = self._signature or self.to_computation().type_signature
        packed = arguments[0] if len(arguments) == 1 else arguments
        argument = NULL if signature.parameter is None else to_value(packed, signature.parameter)
        pool = [context._pointer for context in contexts]
        given = self._pointer, pool, len(pool), subrounds, argument
        return from_value(own(create(lib.hansa_bundle_run_subrounds, *given)), signature.result)
