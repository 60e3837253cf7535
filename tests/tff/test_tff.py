"""TensorFlow Federated 0.87's programs, on its own runtime and then on Hansa."""

import collections
import sys

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from conftest import ROOT, run_python

import hansa

sys.path.insert(0, str(ROOT / "examples/python"))
from tff_keras import CLIENTS, create_model

algorithms, optimizers = tff.learning.algorithms, tff.learning.optimizers
Batch = collections.namedtuple("Batch", "pixels label")


def plain(value):
    if isinstance(value, tf.data.Dataset):
        return list(value.as_numpy_iterator())
    return value


def assert_agree(action, tolerance=1e-6):
    expected = tf.nest.map_structure(plain, action())
    with tff.framework.get_context_stack().install(hansa.tff.create_context()):
        found = action()
    tf.nest.assert_same_structure(found, expected)
    for ours, theirs in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        if np.asarray(theirs).dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)
    return found


PROCESSES = {
    "fedavg": lambda: algorithms.build_weighted_fed_avg(create_model, optimizers.build_sgdm(0.1)),
    "momentum, adam and robust": lambda: algorithms.build_weighted_fed_avg(
        create_model,
        optimizers.build_sgdm(0.1, 0.9),
        optimizers.build_adam(0.01),
        model_aggregator=tff.learning.robust_aggregator(),
    ),
    "secure fedprox": lambda: algorithms.build_weighted_fed_prox(
        create_model,
        0.1,
        optimizers.build_sgdm(0.1),
        model_aggregator=tff.learning.secure_aggregator(),
    ),
    "evaluation": lambda: algorithms.build_fed_eval(create_model),
}


@pytest.mark.parametrize("name", PROCESSES)
def test_learning_processes_give_the_same_weights_and_metrics(name):
    process = PROCESSES[name]()

    def train():
        state = process.initialize()
        for _ in range(3):
            output = process.next(state, CLIENTS)
            state = output.state
        return process.get_model_weights(state), output.metrics

    # TFF runs secure sums only on its runtime for tests.
    create = tff.backends.native.create_sync_local_cpp_execution_context
    if "secure" in name:
        create = tff.backends.test.create_sync_test_cpp_execution_context
    with tff.framework.get_context_stack().install(create()):
        assert_agree(train, 1e-5)


@pytest.mark.parametrize("container", [Batch, collections.OrderedDict])
def test_data_sets_pass_between_graphs(container):
    @tff.tensorflow.computation(tff.SequenceType(np.int32))
    def prepare(numbers):
        return numbers.map(lambda x: container(pixels=tf.fill([2], 0.5), label=x)).batch(2)

    @tff.tensorflow.computation(prepare.type_signature.result)
    def add_up(batches):
        def add(total, batch):
            batch = batch if isinstance(batch, Batch) else Batch(**batch)
            return total + tf.reduce_sum(batch.pixels) + tf.cast(batch.label[-1], tf.float32)

        return batches.reduce(0.0, add)

    @tff.federated_computation(tff.FederatedType(tff.SequenceType(np.int32), tff.CLIENTS))
    def both(data):
        return tff.federated_map(add_up, tff.federated_map(prepare, data))

    data = [tf.data.Dataset.range(count, output_type=tf.int32) for count in (5, 0, 2)]
    assert assert_agree(lambda: both(data)) == [13, 0, 3]
    batches = tf.data.Dataset.from_tensor_slices(
        container(pixels=np.ones((3, 2), "f"), label=np.arange(3, dtype="i"))
    ).batch(2)
    # TFF's own runtime refuses a named tuple whose fields are not sorted.
    with tff.framework.get_context_stack().install(hansa.tff.create_context()):
        assert add_up(batches) == 9
        last = prepare(data[0])[-1]
    assert type(last) is container and "label" in repr(last) and "array([4]" in repr(last)


def test_an_endless_data_set_is_refused():
    @tff.tensorflow.computation(tff.SequenceType(np.int64))
    def repeat(numbers):
        return numbers.repeat()

    with tff.framework.get_context_stack().install(hansa.tff.create_context()):
        for numbers in tf.data.Dataset.range(3).repeat(), tf.data.Dataset.range(3):
            with pytest.raises(hansa.DataError, match="repeats for ever"):
                repeat(numbers)


def test_calls_share_no_variables_or_tables():
    @tff.tensorflow.computation(tff.TensorType(np.str_, [None]), np.str_)
    def look_up(words, word):
        calls = tf.Variable(0)
        numbers = tf.lookup.KeyValueTensorInitializer(words, tf.range(tf.size(words)))
        return tf.lookup.StaticHashTable(numbers, -1).lookup(word), calls.assign_add(1), word

    count = tff.tensorflow.computation(lambda x: tf.Variable(1).assign_add(x), np.int32)
    with tff.framework.get_context_stack().install(hansa.tff.create_context()):
        assert [count(2), count(2)] == [3, 3]
        assert look_up(["a", "é"], "é") == (1, 1, "é".encode())
        assert look_up(["é", "b", "c"], "é") == (0, 1, "é".encode())


def test_a_graphs_error_comes_back():
    check = tff.tensorflow.computation(lambda x: tf.debugging.check_numerics(x, "odd"), np.float32)
    context = tff.framework.get_context_stack().install(hansa.tff.create_context())
    with context, pytest.raises(tf.errors.InvalidArgumentError, match="odd"):
        check(np.nan)


def test_hansas_functions_run_inside_its_programs():
    square = hansa.tff.to_computation(hansa.local_computation(np.square, np.float32))
    clients = tff.FederatedType(np.float32, tff.CLIENTS)
    total = tff.federated_computation(
        lambda x: tff.federated_sum(tff.federated_map(square, x)), clients
    )
    with tff.framework.get_context_stack().install(hansa.tff.create_context()):
        assert total([3, 4]) == 25


def test_the_example():
    assert float(run_python(ROOT / "examples/python/tff_keras.py").stdout) > 0.9
