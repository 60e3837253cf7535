"""What the Python package costs: a traced FedAvg beside the library's, and a PyTorch module beside
PyTorch's own loop. Each pair takes turns, and a time is the best of their median rounds.
"""

import importlib
import importlib.util
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import hansa

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "bench/peers"), str(ROOT / "examples/python")]

import workloads  # noqa: E402

REPEATS = 5


def median_seconds(one_round: Callable[[int], None], rounds: int) -> float:
    ends = []
    for number in range(1, rounds + 1):
        one_round(number)
        ends.append(time.perf_counter())
    return float(np.median(np.diff(ends)))


def library(name: str, rounds: int, model: Any = None) -> Callable[[], float]:
    workload = workloads.WORKLOADS[name]
    data = workloads.load(workload)
    owners = np.repeat(np.arange(workload.clients), data.sizes)
    options = {
        "model": model,
        "rounds": rounds,
        "clients_per_round": workload.cohort,
        "batch_size": workload.batch,
        "client_lr": workload.lr,
        "no_shuffle": True,
        "test_fraction": 0,
    }

    def measure() -> float:
        run = hansa.train(data.x, data.y, owners, progress=False, **options)
        return statistics.median(row["seconds"] for row in run.history[1:])

    return measure


def traced(rounds: int) -> Callable[[], float]:
    workload = workloads.WORKLOADS["linear"]
    data = workloads.load(workload)
    one_round = importlib.import_module("fedavg").fedavg(784, 10, workload.lr)
    clients = [
        hansa.Batches({"x": data.x[at : at + size], "y": data.y[at : at + size]}, workload.batch)
        for at, size in zip(data.starts, data.sizes, strict=True)
    ]
    cohorts = [workloads.cohort(workload, 0, number).tolist() for number in range(rounds + 1)]
    weights = {"kernel": np.zeros((10, 784), "f"), "bias": np.zeros(10, "f")}

    def step(number: int) -> None:
        weights.update(one_round(weights, [clients[index] for index in cohorts[number]]))

    return lambda: median_seconds(step, rounds)


def pytorch(rounds: int) -> tuple[Callable[[], float], Callable[[], float]]:
    peer = importlib.import_module("torch_fedavg")
    workload = workloads.WORKLOADS["mlp"]
    data, model = workloads.load(workload), peer.build_model(workload, 0)

    def step(number: int) -> None:
        peer.run_round(workload, data, model, workloads.cohort(workload, 0, number))

    return lambda: median_seconds(step, rounds), library(
        "mlp", rounds, peer.build_model(workload, 0)
    )


def compare(title: str, first: Callable[[], float], second: Callable[[], float]) -> None:
    times = np.array([(first(), second()) for _ in range(REPEATS)]).min(0)
    print(f"{title}: {1000 * times[0]:.2f} / {1000 * times[1]:.2f} ms = {times[0] / times[1]:.2f}")


if __name__ == "__main__":
    compare("linear, FedAvg in Python / the library's", traced(200), library("linear", 200))
    if importlib.util.find_spec("torch") is not None:
        compare("mlp, PyTorch's loop / its module on Hansa", *pytorch(6))
