"""What goes wrong raises the class of error that it does in TFF."""

import collections
import pickle

import grpc
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from runtimes import Dataset, at_clients, inside, on_hansa, on_tff, raised_by

import hansa

Pair = collections.OrderedDict(a=np.int32, b=np.int32)


def given(type, *arguments):
    return lambda: tff.federated_computation(lambda x: x, type)(*arguments)


MISTAKES = {
    "a float for an integer": given(np.int32, 1.5),
    "text for a number": given(np.float32, "1"),
    "a number for text": given(np.str_, 1),
    "another shape": given(tff.TensorType(np.int32, [2]), [1, 2, 3]),
    "another rank": given(np.int32, np.int32([1, 2])),
    "too few fields": given(at_clients(Pair), [(1,)]),
    "too many fields": given(at_clients(Pair), [(1, 2, 3)]),
    "a number for a struct": given(at_clients(Pair), [1]),
    "one value for the clients": given(at_clients(np.int32), 1),
    "a dict for the clients": given(at_clients(np.int32), {"a": 1}),
    "a generator for the clients": given(at_clients(np.int32), (x for x in [1, 2])),
    "a data set for the clients": given(at_clients(np.int64), Dataset.range(2).repeat()),
    "two numbers of clients": given([at_clients(np.int32)] * 2, [1], [1, 2]),
    "a number for a sequence": given(tff.SequenceType(np.int32), 1),
    "elements of another dtype": given(tff.SequenceType(np.int32), Dataset.range(2)),
    "elements of another shape": given(tff.SequenceType(np.int64), Dataset.range(2).batch(2)),
    "elements with other names": given(
        tff.SequenceType(Pair), Dataset.from_tensors({"a": 1, "c": 2})
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_wrong_argument(name):
    with on_tff():
        theirs = raised_by(MISTAKES[name])
    with on_hansa():
        ours = raised_by(MISTAKES[name])
    assert isinstance(ours, type(theirs))
    assert isinstance(ours, hansa.DataError)
    assert str(pickle.loads(pickle.dumps(ours))) == str(ours)
    assert ("Conflicting cardinalities" in str(ours)) == ("Conflicting" in str(theirs))


def test_a_graph_that_fails():
    check = tff.tensorflow.computation(lambda x: tf.debugging.check_numerics(x, "odd"), np.float32)
    with on_tff():
        theirs = raised_by(lambda: check(np.nan))
    with on_hansa():
        ours = raised_by(lambda: check(np.nan))
    assert isinstance(ours, tf.errors.InvalidArgumentError)
    for error in ours, theirs:
        assert isinstance(error, grpc.RpcError)
        assert error.code() == grpc.StatusCode.INTERNAL
        assert "odd" in error.details() and "odd" in str(error)


def test_a_secure_sum_past_its_bound():
    total = tff.federated_computation(
        lambda x: tff.federated_secure_sum(x, np.int32(3)), at_clients(np.int32)
    )
    theirs = tff.backends.test.create_sync_test_cpp_execution_context()
    for context in theirs, hansa.tff.create_context():
        with inside(context), pytest.raises(grpc.RpcError):
            total([1, 4])
