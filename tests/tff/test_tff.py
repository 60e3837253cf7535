"""TensorFlow Federated 0.87's programs, on its own runtime and then on Hansa."""

import sys

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from conftest import ROOT, run_python
from runtimes import assert_same, inside, on_hansa

import hansa

sys.path.insert(0, str(ROOT / "examples/python"))
from tff_keras import CLIENTS, create_model

algorithms, optimizers = tff.learning.algorithms, tff.learning.optimizers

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
    with inside(create()):
        expected = train()
    with on_hansa():
        assert_same(train(), expected, 1e-5)


def test_calls_share_no_variables_or_tables():
    @tff.tensorflow.computation(tff.TensorType(np.str_, [None]), np.str_)
    def look_up(words, word):
        calls = tf.Variable(0)
        numbers = tf.lookup.KeyValueTensorInitializer(words, tf.range(tf.size(words)))
        return tf.lookup.StaticHashTable(numbers, -1).lookup(word), calls.assign_add(1), word

    count = tff.tensorflow.computation(lambda x: tf.Variable(1).assign_add(x), np.int32)
    with on_hansa():
        assert [count(2), count(2)] == [3, 3]
        assert look_up(["a", "é"], "é") == (1, 1, "é".encode())
        assert look_up(["é", "b", "c"], "é") == (0, 1, "é".encode())


def test_hansas_functions_run_inside_its_programs():
    square = hansa.tff.to_computation(hansa.local_computation(np.square, np.float32))
    clients = tff.FederatedType(np.float32, tff.CLIENTS)
    total = tff.federated_computation(
        lambda x: tff.federated_sum(tff.federated_map(square, x)), clients
    )
    with on_hansa():
        assert total([3, 4]) == 25


def test_the_example():
    assert float(run_python(ROOT / "examples/python/tff_keras.py").stdout) > 0.9
