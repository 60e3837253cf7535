"""The peers' workloads through TFF's build_weighted_fed_avg, on its own runtime or on Hansa."""

import importlib
from collections import OrderedDict
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

import workloads


def create_network(workload: workloads.Workload) -> Any:
    layers = tf.keras.layers
    is_cnn = workload.name == "cnn"
    stack = [layers.InputLayer([784 if is_cnn else workload.shapes[0][0]])]
    stack += [layers.Reshape([28, 28, 1])] * is_cnn
    for index, shape in enumerate(workload.shapes):
        activation = "relu" if index + 1 < len(workload.shapes) else None
        if is_cnn and index == 2:
            stack += [layers.MaxPool2D(), layers.Flatten()]
        is_dense = len(shape) == 2
        stack.append(
            layers.Dense(shape[-1], activation)
            if is_dense
            else layers.Conv2D(shape[-1], shape[:2], activation=activation)
        )
    return tf.keras.Sequential(stack)


def main() -> None:
    parser = workloads.parser(__doc__)
    parser.add_argument("--on-hansa", action="store_true")
    args = parser.parse_args()
    workload = workloads.WORKLOADS[args.workload]
    data = workloads.load(workload)
    if args.on_hansa:
        importlib.import_module("hansa").tff.set_default_context()

    def client(index: int) -> Any:
        rows = slice(data.starts[index], data.starts[index] + data.sizes[index])
        examples = OrderedDict(x=data.x[rows], y=data.y[rows])
        return tf.data.Dataset.from_tensor_slices(examples).batch(workload.batch)

    cohorts = [workloads.cohort(workload, args.seed, r + 1) for r in range(args.rounds)]
    clients = {index: client(index) for cohort in cohorts for index in cohort}
    spec = client(0).element_spec
    process = tff.learning.algorithms.build_weighted_fed_avg(
        lambda: tff.learning.models.from_keras_model(
            create_network(workload),
            input_spec=spec,
            loss=tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        ),
        tff.learning.optimizers.build_sgdm(workload.lr),
    )
    first = [array for layer in workloads.initial_params(workload, args.seed) for array in layer]
    weights = tff.learning.models.ModelWeights(first, [])
    state = process.set_model_weights(process.initialize(), weights)
    network = create_network(workload)

    def predict(x: Any) -> Any:
        state.global_model_weights.assign_weights_to(network)
        return network(x)

    recorder = workloads.Recorder(args, data)
    for cohort in cohorts:
        state = process.next(state, [clients[index] for index in cohort]).state
        recorder.end_round(predict)
    recorder.report(peer="tff", version=tff.__version__, on_hansa=args.on_hansa)


if __name__ == "__main__":
    main()
