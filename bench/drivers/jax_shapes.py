"""The tuned JAX peer's round, on any workload of the catalog."""

import argparse
import itertools
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import catalog
import jax_fedavg
import workloads


def by_windows(x: Any, kernel: Any, stride: int, padding: int) -> Any:
    x = jnp.pad(x, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    size, reach = len(kernel), x.shape[1] - len(kernel) + 1
    corners = [(i, j) for i in range(size) for j in range(size)]
    taps = [x[:, i : i + reach : stride, j : j + reach : stride] for i, j in corners]
    columns = jnp.concatenate(taps, -1)
    out = columns.reshape(-1, columns.shape[-1]) @ kernel.reshape(-1, kernel.shape[-1])
    return out.reshape(*columns.shape[:3], -1)


def natively(x: Any, kernel: Any, stride: int, padding: int) -> Any:
    layouts = "NHWC", "HWIO", "NHWC"
    pads = [(padding, padding)] * 2
    return jax.lax.conv_general_dilated(x, kernel, [stride] * 2, pads, dimension_numbers=layouts)


class Networks:
    """Hansa's library models, over its names for their weights."""

    def __init__(self, convolve: Any, weights: dict[str, Any]) -> None:
        self._convolve, self._weights = convolve, weights

    def _conv(self, name: str, x: Any, stride: int = 1, padding: int = 0) -> Any:
        kernel, bias = self._weights[f"{name}.kernel"], self._weights[f"{name}.bias"]
        return self._convolve(x, kernel, stride, padding) + bias

    def _dense(self, name: str, x: Any) -> Any:
        return x @ self._weights[f"{name}.kernel"].T + self._weights[f"{name}.bias"]

    def _norm(self, name: str, x: Any, scale: str = "scale", shift: str = "shift") -> Any:
        grouped = x.reshape(len(x), -1, 2, x.shape[-1] // 2)
        even = jax.nn.standardize(grouped, (1, 3), epsilon=1e-5).reshape(x.shape)
        return even * self._weights[f"{name}.{scale}"] + self._weights[f"{name}.{shift}"]

    def lenet(self, x: Any) -> Any:
        x = x.reshape(-1, 28, 28, 1)
        for name in "02":
            x = self._conv(name, x)
            half = x.shape[1] // 2
            x = jax.nn.relu(x.reshape(len(x), half, 2, half, 2, -1).max((2, 4)))
        x = x.reshape(len(x), -1)
        for name in "45":
            x = jax.nn.relu(self._dense(name, x))
        return self._dense("6", x)

    def resnet(self, x: Any) -> Any:
        x = jax.nn.relu(self._norm("1", self._conv("0", x.reshape(-1, 28, 28, 1), padding=1)))
        for name, stride in ("2", 1), ("3", 2), ("4", 2):
            y = self._norm(f"{name}.body.1", self._conv(f"{name}.body.0", x, stride, 1))
            y = self._norm(f"{name}.body.3", self._conv(f"{name}.body.2", jax.nn.relu(y), 1, 1))
            x = jax.nn.relu(y + (x if stride == 1 else self._conv(f"{name}.shortcut", x, stride)))
        return self._dense("6", x.mean((1, 2)))

    def resnet18(self, x: Any) -> Any:
        """This one has torchvision's names."""

        def normed(conv: str, norm: str, x: Any, stride: int) -> Any:
            kernel = self._weights[f"1.{conv}.weight"].transpose(2, 3, 1, 0)
            x = self._convolve(x, kernel, stride, len(kernel) // 2)
            return self._norm(f"1.{norm}", x, "weight", "bias")

        x = jax.nn.relu(normed("conv1", "bn1", x.reshape(-1, 28, 28, 1), 2))
        pads = (0, 0), (1, 1), (1, 1), (0, 0)
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), pads)
        for layer, block in itertools.product((1, 2, 3, 4), (0, 1)):
            name, stride = f"layer{layer}.{block}", 2 if layer > 1 and block == 0 else 1
            y = jax.nn.relu(normed(f"{name}.conv1", f"{name}.bn1", x, stride))
            if stride == 2:
                x = normed(f"{name}.downsample.0", f"{name}.downsample.1", x, stride)
            x = jax.nn.relu(x + normed(f"{name}.conv2", f"{name}.bn2", y, 1))
        return x.mean((1, 2)) @ self._weights["1.fc.weight"].T + self._weights["1.fc.bias"]

    def lstm(self, x: Any) -> Any:
        weights = self._weights

        def step(carry: Any, driven: Any) -> Any:
            i, f, c, o = jnp.split(driven + carry[0] @ weights["1.hidden"], 4, 1)
            cell = jax.nn.sigmoid(f) * carry[1] + jax.nn.sigmoid(i) * jnp.tanh(c)
            hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
            return (hidden, cell), hidden

        driven = weights["0.table"][x.T] @ weights["1.input"] + weights["1.bias"]
        zero = jnp.zeros((len(x), len(weights["1.hidden"])))
        outputs = jax.lax.scan(step, (zero, zero), driven)[1].swapaxes(0, 1)
        return self._dense("2", outputs.reshape(-1, outputs.shape[-1]))


def use_network(name: str, convolve: Any) -> Any:
    def logits(weights: Any, x: Any) -> Any:
        return getattr(Networks(convolve, weights), name)(x)

    def loss(weights: Any, x: Any, y: Any, share: float) -> Any:
        log_p = jax.nn.log_softmax(logits(weights, x))
        return -(log_p * jax.nn.one_hot(y.ravel(), log_p.shape[1])).sum() * share * len(y) / y.size

    vars(jax_fedavg).update(logits=logits, weighted_loss=loss)
    return catalog.first_weights(name)


def first_weights(workload: workloads.Workload, seed: int, convolve: Any = natively) -> Any:
    """It also has the peer train that workload's network."""
    if workload.name in catalog.NETWORKS:
        return use_network(workload.name, convolve)
    *hidden, (kernel, bias) = workloads.initial_params(workload, seed)
    return [*hidden, (kernel.T.copy(), bias)]


def run_rounds(args: argparse.Namespace, weights: Any, mesh: Mesh, chunk: int, unroll: int) -> None:
    workload = workloads.WORKLOADS[args.workload]
    data = catalog.load(workload)
    weights, x, y = jax.device_put((weights, data.x, data.y), NamedSharding(mesh, PartitionSpec()))
    one_round = jax_fedavg.build_round(workload, mesh, chunk, unroll)
    predict, recorder = jax.jit(jax_fedavg.logits), workloads.Recorder(args, data)
    for number in range(1, args.rounds + 1):
        clients = workloads.cohort(workload, args.seed, number).reshape(mesh.size, -1)
        weights = one_round(weights, x, y, data.starts[clients], data.sizes[clients])
        recorder.end_round(partial(predict, jax.block_until_ready(weights)))
    recorder.report(peer="jax", version=jax.__version__)


def main() -> None:
    parser = workloads.parser(__doc__)
    parser.add_argument("--devices", type=int, default=2)
    parser.add_argument("--chunk", type=int, default=1)
    parser.add_argument("--unroll", type=int, default=1)
    parser.add_argument("--native-convolution", action="store_true")
    args = parser.parse_args()
    workload = workloads.WORKLOADS[args.workload]
    jax.config.update("jax_num_cpu_devices", args.devices)
    weights = first_weights(
        workload, args.seed, natively if args.native_convolution else by_windows
    )
    run_rounds(args, weights, Mesh(jax.devices(), ("clients",)), args.chunk, args.unroll)


if __name__ == "__main__":
    main()
