"""Runs Hansa on a workload's arrays, first weights and cohorts."""

import shutil
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from safetensors.numpy import save_file

from measuring import json_lines

BENCH = Path(__file__).resolve().parent
sys.path[:0] = [str(BENCH / "peers"), str(BENCH / "drivers")]

import catalog  # noqa: E402
import workloads  # noqa: E402

Command: TypeAlias = list[str | Path]
# Every program is scored after this many rounds. The slow ones stop there.
SCORED_ROUND = 3
# Enough rounds to time. The other workloads take the first number.
ROUNDS = {"": 5, "linear": 100, "ragged": 100, "mlp": 12, "cnn": 4, "tiny": 15, "resnet": 3}


@dataclass(frozen=True)
class Result:
    seconds: float
    accuracy: float
    loss: float


def _write_arrays(workload: workloads.Workload, folder: Path) -> Command:
    if not (folder / "test_y.npy").exists():
        data = workloads.load(workload)
        client = np.repeat(np.arange(workload.clients, dtype=np.int32), data.sizes)
        shape = (
            (-1, 28, 28, 1)
            if workload.name in ("cnn", *catalog.NETWORKS)
            else (-1, data.x.shape[1])
        )
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "x.npy", data.x[: len(client)].reshape(shape))
        np.save(folder / "y.npy", data.y[: len(client)])
        np.save(folder / "client.npy", client)
        np.save(folder / "test_x.npy", data.test_x.reshape(shape))
        np.save(folder / "test_y.npy", data.test_y)
    return [folder]


def _write_texts(workload: workloads.Workload, folder: Path) -> Command:
    owners = np.repeat(np.arange(workload.clients), workloads.client_sizes(workload))
    texts = ["".join(catalog.LETTERS[code - 1] for code in row) for row in catalog.texts()]
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in ("train", texts[: len(owners)]), ("test", texts[len(owners) :]):
        lines = (f"{owner},{text}\n" for owner, text in zip(owners, rows, strict=False))
        (folder / f"{name}.csv").write_text("client,text\n" + "".join(lines))
    flags = f"--client-column client --text text --sequence-length {catalog.TEXT_LENGTH}"
    return [folder / "train.csv", "--test", folder / "test.csv", *flags.split()]


def _model(workload: workloads.Workload) -> str:
    if workload.name in ("cnn", *catalog.NETWORKS):
        return workload.name
    widths = ",".join(str(shape[1]) for shape in workload.shapes[:-1])
    return f"mlp:{widths}" if widths else "linear"


def _write_first_weights(workload: workloads.Workload, train: Command, init: Path) -> None:
    if workload.name in catalog.NETWORKS:
        folder = init.with_suffix("")
        json_lines(
            [*train, "--rounds=1", "--clients-per-round=1", "--client-lr=0", "--out", folder]
        )
        shutil.copy(folder / "model.safetensors", init)
        shutil.rmtree(folder)
        return
    places = [0, 1, 3, 4] if workload.name == "cnn" else range(len(workload.shapes))
    weights = {}
    for place, (kernel, bias) in zip(places, workloads.initial_params(workload, 0), strict=True):
        prefix = f"{place}." if len(places) > 1 else ""
        weights[prefix + "kernel"] = kernel.T.copy() if kernel.ndim == 2 else kernel
        weights[prefix + "bias"] = bias
    save_file(weights, init)


def rounds_for(name: str) -> int:
    return ROUNDS.get(name, ROUNDS[""])


def prepare(hansa: Path, name: str, rounds: int | None = None) -> Command:
    """Writes what Hansa needs to repeat the peers' run, and gives the command for it."""
    workload, rounds = workloads.WORKLOADS[name], rounds or rounds_for(name)
    data = (_write_texts if name == "lstm" else _write_arrays)(workload, workloads.CACHE / name)
    train = [hansa, "train", *data, f"--model={_model(workload)}", "--no-shuffle", "--json"]
    init = workloads.CACHE / f"{name}-init.safetensors"
    cohorts = workloads.CACHE / f"{name}-cohorts.npy"
    _write_first_weights(workload, train, init)
    np.save(cohorts, [workloads.cohort(workload, 0, r + 1) for r in range(rounds)])
    flags = f"--rounds={rounds} --batch-size={workload.batch} --client-lr={workload.lr}"
    return [*train, "--init", init, "--cohorts", cohorts, "--eval-every=0", *flags.split()]


def run_hansa(command: Command) -> Result:
    """The median round, the first left out, and the last one's scores."""
    rounds = json_lines(command)
    seconds = statistics.median(line["seconds"] for line in rounds[1:])
    return Result(seconds, rounds[-1]["test_accuracy"], rounds[-1]["test_loss"])
