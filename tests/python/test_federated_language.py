"""Programs that federated_language traces."""

import collections
import gc

import federated_language as fl
import numpy as np
import pytest

import hansa

Stats = collections.namedtuple("Stats", "total mean")


@pytest.fixture(autouse=True)
def context():
    hansa.tff.set_default_context()


def test_intrinsics_and_containers():
    @fl.federated_computation(
        fl.FederatedType(np.float32, fl.CLIENTS),
        fl.FederatedType(collections.OrderedDict(name=np.str_, size=(np.int32, [2])), fl.SERVER),
    )
    def describe(values, about):
        stats = Stats(fl.federated_sum(values), fl.federated_mean(values, values))
        return collections.OrderedDict(stats=stats, sent=fl.federated_broadcast(about))

    found = describe(about={"size": [1, 2], "name": "é"}, values=[1, 3])
    assert repr(found["stats"]) == repr(Stats(np.float32(4), np.float32(2.5)))
    assert isinstance(found["sent"], collections.OrderedDict) and found["sent"]["name"] == "é"
    with pytest.raises(hansa.DataError, match="expected float32"):
        describe(["1"], {"size": [1, 2], "name": ""})


def test_hansas_own_functions_travel_through_its_tracer():
    add = hansa.tff.to_computation(hansa.local_computation(lambda a, b: a + b**2, int, int))
    digits = hansa.tff.to_computation(hansa.external_function(int, result=str)(lambda x: f"{x:b}"))
    gc.collect()

    @fl.federated_computation(fl.SequenceType(np.int32))
    def fold(numbers):
        return digits(fl.sequence_reduce(numbers, 0, add))

    @fl.federated_computation(fl.FederatedType(fl.SequenceType(np.int32), fl.CLIENTS))
    def each(data):
        return fl.federated_map(fold, data)

    assert each([[1, 2], [], range(4)]) == ["101", "0", "1110"]


def test_a_context_takes_options():
    @fl.federated_computation
    def count():
        return fl.federated_sum(fl.federated_value(1, fl.CLIENTS))

    with fl.framework.get_context_stack().install(hansa.tff.create_context(num_clients=4)):
        assert count() == 4
    assert count() == 0
