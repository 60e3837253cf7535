"""The peers' workloads through Flower's simulation on Ray, with its FedAvg and clients in JAX.

Flower is given what makes it fastest: an actor for each core, which keeps the data and a compiled
step; only as many nodes as a cohort has clients, since it polls each; and replies that are
collected every 5 ms, not 100. Run it under tools/isolate.sh, as Ray listens on every address.
"""

import logging
import os
import tempfile
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    RAY_USAGE_STATS_ENABLED="0",
    # On any system, this makes Ray take the loopback address, and not probe for its own.
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    # Its actors would otherwise yield to anything else that runs.
    RAY_worker_niceness="0",
)

import jax
from flwr.app import ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation

import flower_client
import jax_fedavg
import workloads


def serve(args: Any, grid: Any, _: object) -> None:
    workload = workloads.WORKLOADS[args.workload]
    *hidden, (kernel, bias) = workloads.initial_params(workload, args.seed)
    arrays = ArrayRecord(jax.tree.leaves([*hidden, (kernel.T.copy(), bias)]))
    grid.pull_interval = 0.005
    while len(nodes := list(grid.get_node_ids())) < workload.cohort:
        time.sleep(0.1)
    strategy, predict = FedAvg(), jax.jit(jax_fedavg.logits)
    recorder = workloads.Recorder(args, workloads.load(workload))
    for number in range(1, args.rounds + 1):
        messages = []
        for node, client in zip(nodes, workloads.cohort(workload, args.seed, number), strict=True):
            config = ConfigRecord({"workload": workload.name, "client": int(client)})
            messages.append(
                Message(RecordDict({"arrays": arrays, "config": config}), node, "train")
            )
        replies = list(grid.send_and_receive(messages))
        if failures := [reply.error.reason for reply in replies if reply.has_error()]:
            raise RuntimeError(failures[0])
        arrays, _ = strategy.aggregate_train(number, replies)
        recorder.end_round(partial(predict, flower_client.as_params(arrays)))
    recorder.report(peer="flower", version=version("flwr"))


def main() -> None:
    parser = workloads.parser(__doc__)
    parser.add_argument("--actors", type=int, default=2)
    args = parser.parse_args()
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        parser.error("there is a network beyond loopback; run this under tools/isolate.sh")
    logging.getLogger("flwr").setLevel(logging.ERROR)
    server = ServerApp()
    server.main()(partial(serve, args))
    with tempfile.TemporaryDirectory() as home:
        # Even with reports off, Ray asks the clouds' metadata servers where it is unless told here.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ.update(HOME=home, RAY_TMPDIR=home, PEERS_CACHE=str(workloads.CACHE.resolve()))
        backend: Any = {
            "init_args": {"num_cpus": args.actors, "num_gpus": 0, "log_to_driver": False},
            "client_resources": {"num_cpus": 1, "num_gpus": 0},
        }
        cohort = workloads.WORKLOADS[args.workload].cohort
        run_simulation(server, flower_client.app, cohort, backend_config=backend)


if __name__ == "__main__":
    main()
