"""Data sets into TensorFlow's graphs, through them and back out, whether or not they end."""

import collections
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from conftest import run_python
from leaves import LEAVES, total
from runtimes import Dataset, assert_agree, at_clients, on_hansa, on_tff

NUMBERS = tff.SequenceType(np.int64)


@pytest.mark.parametrize("name", LEAVES)
def test_a_leaf_gives_what_it_does_in_tff(name):
    leaf = tff.tensorflow.computation(LEAVES[name], NUMBERS)
    assert_agree(lambda: leaf(Dataset.range(7)))
    assert_agree(lambda: leaf([np.int64(x) for x in range(7)]))


def test_a_sequence_comes_back_as_a_data_set():
    rows = collections.OrderedDict(y=np.str_, x=tff.TensorType(np.float32, [None]))
    same = tff.federated_computation(lambda x: x, at_clients(tff.SequenceType(rows)))
    listed = [collections.OrderedDict(y="é" * n, x=np.ones(n, "f")) for n in (2, 2, 1)]
    first, empty = assert_agree(lambda: same([listed, []]))
    assert (first.cardinality(), empty.cardinality()) == (3, 0)


def test_a_data_set_goes_from_one_runtime_to_the_other():
    double = tff.tensorflow.computation(lambda x: 2 * x, np.int64)
    doubled = tff.federated_computation(lambda x: tff.sequence_map(double, x), NUMBERS)
    with on_hansa():
        made = doubled(Dataset.range(5))
    with on_tff():
        assert tff.tensorflow.computation(total, NUMBERS)(made) == 20


def test_what_a_client_selects_is_a_data_set():
    gather = tff.tensorflow.computation(
        lambda x, at: x[at], tff.TensorType(np.int64, [4]), np.int32
    )
    add_up = tff.tensorflow.computation(total, NUMBERS)

    @tff.federated_computation(at_clients(tff.TensorType(np.int32, [2])))
    def select(keys):
        most, table = (tff.federated_value(x, tff.SERVER) for x in (3, np.int64([5, 6, 7, 8])))
        chosen = tff.federated_select(keys, most, table, gather)
        return chosen, tff.federated_map(add_up, chosen)

    assert assert_agree(lambda: select([[0, 1], [3, 3]]))[1] == [11, 16]


ENDLESS = {
    "repeat": lambda: Dataset.range(3).repeat(),
    "unknown length": lambda: Dataset.range(6).repeat().filter(lambda x: x % 2 < 1),
    "long": lambda: Dataset.range(10**15),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_data_set_is_taken_from_and_handed_on(name):
    take = tff.tensorflow.computation(lambda x: total(x.take(4)), NUMBERS)
    make = tff.tensorflow.computation(ENDLESS[name])

    @tff.federated_computation(at_clients(NUMBERS))
    def program(data):
        return tff.federated_sum(tff.federated_map(take, data)), take(make()), make(), data

    assert_agree(lambda: program([ENDLESS[name](), Dataset.range(2)]))


def test_python_iterables_are_read_as_far_as_they_are_needed():
    double = tff.tensorflow.computation(lambda x: 2 * x, np.int64)
    first = tff.tensorflow.computation(lambda x: x.take(4), NUMBERS)
    program = tff.federated_computation(lambda x: first(tff.sequence_map(double, x)), NUMBERS)
    spec = tf.TensorSpec([], tf.int64)
    counter = itertools.count()
    with on_hansa():
        for numbers in counter, Dataset.from_generator(itertools.count, output_signature=spec):
            assert list(program(numbers).as_numpy_iterator()) == [0, 2, 4, 6]
    assert next(counter) < 100


def test_endless_reductions_stop_at_ctrl_c_in_flat_memory():
    found = json.loads(run_python(Path(__file__).with_name("interrupted.py")).stdout)
    assert len(found) == 5
    for name, grown_mb in found.items():
        assert grown_mb < 100, name
