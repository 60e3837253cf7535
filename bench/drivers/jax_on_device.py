"""The JAX peer's round on one device, with vmap over the whole cohort."""

from functools import partial

# The peer holds JAX to the CPU, unless JAX has been loaded before it.
import jax
from jax.sharding import Mesh

import catalog
import jax_fedavg
import jax_shapes
import workloads


def main() -> None:
    parser = workloads.parser(__doc__)
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    workload = workloads.WORKLOADS[args.workload]
    platform, _, index = args.device.partition(":")
    device = jax.devices(platform)[int(index or 0)]
    weights, data = jax_shapes.first_weights(workload, args.seed), catalog.load(workload)
    weights, x, y = jax.device_put((weights, data.x, data.y), device)
    one_round = jax_fedavg.build_round(workload, Mesh([device], ("clients",)), workload.cohort, 1)
    predict, recorder = jax.jit(jax_fedavg.logits), workloads.Recorder(args, data)
    for number in range(1, args.rounds + 1):
        clients = workloads.cohort(workload, args.seed, number)[None]
        weights = one_round(weights, x, y, data.starts[clients], data.sizes[clients])
        recorder.end_round(partial(predict, jax.block_until_ready(weights)))
    recorder.report(peer="jax", version=jax.__version__)


if __name__ == "__main__":
    main()
