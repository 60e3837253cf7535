"""TFF's own FedAvg on a Keras model. One line makes it run on Hansa."""

from collections import OrderedDict
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

import hansa


def client(rows: int) -> Any:
    x = np.random.default_rng(rows).normal(size=(rows, 4)).astype(np.float32)
    examples = OrderedDict(y=x[:, :3].argmax(1).astype(np.int32), x=x)
    return tf.data.Dataset.from_tensor_slices(examples).batch(8)


CLIENTS = [client(rows) for rows in (21, 40, 5)]


def create_model() -> Any:
    seeded = tf.keras.initializers.GlorotUniform(seed=0)
    network = tf.keras.Sequential(
        [
            tf.keras.layers.Dense(16, "relu", kernel_initializer=seeded, input_shape=[4]),
            tf.keras.layers.Dense(3, "softmax", kernel_initializer=seeded),
        ]
    )
    return tff.learning.models.from_keras_model(
        network,
        input_spec=CLIENTS[0].element_spec,
        loss=tf.keras.losses.SparseCategoricalCrossentropy(),
        metrics=[tf.keras.metrics.SparseCategoricalAccuracy()],
    )


if __name__ == "__main__":
    hansa.tff.set_default_context()
    process = tff.learning.algorithms.build_weighted_fed_avg(
        create_model, tff.learning.optimizers.build_sgdm(0.5)
    )
    state = process.initialize()
    for _ in range(20):
        output = process.next(state, CLIENTS)
        state = output.state
    print(output.metrics["client_work"]["train"]["sparse_categorical_accuracy"])
