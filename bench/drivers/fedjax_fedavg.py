"""The peers' workloads through FedJAX's federated_averaging, with the tuned JAX peer's models."""

from functools import partial
from importlib.metadata import version
from typing import Any

import fedjax
import jax

import jax_fedavg
import workloads


class InOrder(fedjax.ClientDataset):  # type: ignore[misc]
    """Its own batches are shuffled, and all of one size."""

    def shuffle_repeat_batch(self, hparams: Any) -> Any:
        return self.batch(batch_size=hparams.batch_size)


def main() -> None:
    # FedJAX uses a name that JAX has dropped.
    jax.tree_map = jax.tree.map
    args = workloads.parser(__doc__).parse_args()
    workload = workloads.WORKLOADS[args.workload]
    data = workloads.load(workload)

    def loss(weights: Any, batch: Any, key: Any) -> Any:
        return jax_fedavg.weighted_loss(weights, batch["x"], batch["y"], 1 / len(batch["y"]))

    def client(index: int) -> Any:
        rows = slice(data.starts[index], data.starts[index] + data.sizes[index])
        return index, InOrder({"x": data.x[rows], "y": data.y[rows]}), key

    algorithm = fedjax.algorithms.fed_avg.federated_averaging(
        jax.jit(jax.grad(loss)),
        fedjax.optimizers.sgd(workload.lr),
        fedjax.optimizers.sgd(1.0),
        fedjax.ShuffleRepeatBatchHParams(batch_size=workload.batch),
    )
    *hidden, (kernel, bias) = workloads.initial_params(workload, args.seed)
    state = algorithm.init(jax.device_put([*hidden, (kernel.T.copy(), bias)]))
    key, predict = jax.random.PRNGKey(0), jax.jit(jax_fedavg.logits)
    recorder = workloads.Recorder(args, data)
    for number in range(1, args.rounds + 1):
        clients = [client(index) for index in workloads.cohort(workload, args.seed, number)]
        state, _ = algorithm.apply(state, clients)
        recorder.end_round(partial(predict, jax.block_until_ready(state.params)))
    recorder.report(peer="fedjax", version=version("fedjax"))


if __name__ == "__main__":
    main()
