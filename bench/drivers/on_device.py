"""FedAvg on one of PyTorch's devices: as a plain loop, or on Hansa's PyTorch engine.

The loop is that of peers/torch_fedavg.py, with the module and all the rows on the device.
"""

import argparse
import importlib
import json
import statistics
from typing import Any

import numpy as np
import torch

import catalog
import torch_networks
import workloads
from workloads import Data, Workload


def run_round(workload: Workload, data: Data, rows: Any, model: Any, number: int) -> None:
    server = {name: x.clone() for name, x in model.state_dict().items()}
    total = {name: torch.zeros_like(x) for name, x in server.items()}
    clients = workloads.cohort(workload, 0, number)
    sizes = data.sizes[clients].tolist()
    for start, size in zip(data.starts[clients].tolist(), sizes, strict=True):
        model.load_state_dict(server)
        optimizer = torch.optim.SGD(model.parameters(), lr=workload.lr)
        batches = (column[start : start + size].split(workload.batch) for column in rows)
        for x, y in zip(*batches, strict=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        for name, x in model.state_dict().items():
            total[name].add_(x, alpha=size)
    model.load_state_dict({name: x / sum(sizes) for name, x in total.items()})


def loop(args: argparse.Namespace, workload: Workload, data: Data, model: Any) -> None:
    layout = torch.channels_last if args.channels_last else torch.preserve_format
    model.to(args.device, memory_format=layout)
    rows = torch.from_numpy(data.x).to(args.device), torch.from_numpy(data.y).long().to(args.device)
    recorder = workloads.Recorder(args, data)
    for number in range(1, args.rounds + 1):
        run_round(workload, data, rows, model, number)
        # Reading a number waits for the device.
        next(model.parameters()).flatten()[0].item()
        recorder.end_round(lambda x: model(torch.from_numpy(x).to(args.device)).detach().cpu())
    recorder.report(peer="pytorch", version=torch.__version__)


def on_hansa(args: argparse.Namespace, workload: Workload, data: Data, model: Any) -> None:
    client = np.repeat(np.arange(workload.clients), data.sizes)
    cohorts = workloads.CACHE / f"{workload.name}-cohorts-on-device.npy"
    np.save(cohorts, [workloads.cohort(workload, 0, r + 1) for r in range(args.rounds)])
    history = (
        importlib.import_module("hansa")
        .train(
            *(data.x[: len(client)], data.y[: len(client)], client),
            test=(data.test_x, data.test_y),
            **{"model": model, "engine": "torch", "device": args.device, "cohorts": cohorts},
            **{"rounds": args.rounds, "batch_size": workload.batch, "client_lr": workload.lr},
            **{"algorithm": "fedavg", "no_shuffle": True, "eval_every": 0, "progress": False},
        )
        .history
    )
    seconds = statistics.median(row["seconds"] for row in history[1:])
    loss = {args.rounds: history[-1]["test_loss"]}
    print(json.dumps({"median_round_s": seconds, "test_loss": loss}))


def main() -> None:
    parser = workloads.parser(__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--on-hansa", action="store_true")
    args = parser.parse_args()
    workload = workloads.WORKLOADS[args.workload]
    data, model = catalog.load(workload), torch_networks.build(workload, args.seed)
    (on_hansa if args.on_hansa else loop)(args, workload, data, model)


if __name__ == "__main__":
    main()
