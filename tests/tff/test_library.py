"""Programs from TFF's own library of analytics, aggregators and algorithms."""

import collections

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from runtimes import Dataset, assert_agree, assert_same, at_clients, on_hansa, on_tff

WORDS = [Dataset.from_tensor_slices(x).batch(2) for x in (["a", "é", "a"], ["a", "b"], ["b", "a"])]


def test_heavy_hitters():
    program = tff.analytics.heavy_hitters.iblt.build_iblt_computation(capacity=10, batch_size=2)

    def counts():
        found = program(WORDS)
        pairs = zip(found.heavy_hitters, found.heavy_hitters_counts, strict=True)
        return collections.OrderedDict(sorted(pairs))

    assert assert_agree(counts) == {b"a": 4, b"b": 2, "é".encode(): 1}


@pytest.mark.parametrize("name", ["get_all_elements", "get_unique_elements_with_counts"])
def test_data_processing(name):
    function = getattr(tff.analytics.data_processing, name)
    program = tff.tensorflow.computation(
        lambda words: function(words), tff.SequenceType(tff.TensorType(np.str_, [None]))
    )
    assert_agree(lambda: program(WORDS[0]))


aggregators = tff.aggregators
AGGREGATORS = {
    "clipping": lambda: aggregators.clipping_factory(2.0, aggregators.SumFactory()),
    "sample": lambda: aggregators.UnweightedReservoirSamplingFactory(5),
    "private": lambda: aggregators.DifferentiallyPrivateFactory.gaussian_fixed(1e-9, 3, 2.0),
    "measured": lambda: aggregators.add_measurements(
        aggregators.SumFactory(),
        client_measurement_fn=lambda x: collections.OrderedDict(most=tff.federated_max(x)),
    ),
}


@pytest.mark.parametrize("name", AGGREGATORS)
def test_aggregators(name):
    process = AGGREGATORS[name]().create(tff.TensorType(np.float32, [2]))
    values = [np.float32(x) for x in ([1, 2], [3, -4], [0.5, 0])]

    def aggregate():
        output = process.next(process.initialize(), values)
        return np.sort(output.result, 0), output.measurements

    assert_agree(aggregate, 1e-5)


def test_clients_make_their_own_data_from_their_names():
    data = tff.simulation.datasets.TestClientData(
        {"a": {"y": [1, 2], "x": [3, 4]}, "b": {"y": [5], "x": [6]}}
    )
    load = data.dataset_computation
    add_up = tff.tensorflow.computation(
        lambda rows: rows.reduce(0, lambda total, row: total + 10 * row["y"] + row["x"]),
        load.type_signature.result,
    )
    totals = tff.federated_computation(
        lambda rows: tff.federated_map(add_up, rows), at_clients(load.type_signature.result)
    )
    program = tff.simulation.compose_dataset_computation_with_computation(load, totals)
    assert assert_agree(lambda: program(["b", "a"])) == [56, 37]


def test_training_on_named_tuples_gives_what_tff_does_on_dicts():
    """TFF's runtime refuses these, since their fields are not sorted."""
    x, y = np.float32([[1], [2], [3]]), np.float32([[5], [3], [1]])

    def trained(columns):
        rows = Dataset.from_tensor_slices(columns).batch(2)

        def create_model():
            layer = tf.keras.layers.Dense(1, kernel_initializer="ones", input_shape=[1])
            return tff.learning.models.from_keras_model(
                tf.keras.Sequential([layer]), tf.keras.losses.MeanSquaredError(), rows.element_spec
            )

        optimizer = tff.learning.optimizers.build_sgdm(0.1)
        process = tff.learning.algorithms.build_weighted_fed_avg(create_model, optimizer)
        return process.get_model_weights(process.next(process.initialize(), [rows]).state)

    with on_tff():
        expected = trained(collections.OrderedDict(y=y, x=x))
    with on_hansa():
        assert_same(trained(collections.namedtuple("Batch", "pixels label")(x, y)), expected)
