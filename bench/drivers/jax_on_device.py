"""The JAX peer's round on one device, with vmap over the whole cohort."""

# The peer holds JAX to the CPU, unless JAX has been loaded before it.
import jax
from jax.sharding import Mesh

import jax_shapes
import workloads


def main() -> None:
    parser = workloads.parser(__doc__)
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    workload = workloads.WORKLOADS[args.workload]
    platform, _, index = args.device.partition(":")
    device = jax.devices(platform)[int(index or 0)]
    weights = jax_shapes.first_weights(workload, args.seed)
    jax_shapes.run_rounds(args, weights, Mesh([device], ("clients",)), workload.cohort, 1)


if __name__ == "__main__":
    main()
