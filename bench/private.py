"""A step of DP-SGD on one thread, beside plain SGD and beside Opacus.

One client has STEPS batches' worth of Fashion-MNIST, and a round is STEPS steps. The programs take
turns, and a time is the median round in the best turn. Memory is the peak of the whole process.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from measuring import KEEP_MEMORY, in_turns, json_lines, run
from runs import BENCH, Command, run_hansa

# isort: split

import workloads

STEPS, ROUNDS, RATE = 20, 6, 0.05
CASES = [("linear", 64), ("mlp", 10), ("mlp", 64), ("mlp", 256), ("cnn", 20), ("cnn", 64)]
MODELS = {"linear": "linear", "mlp": "mlp:200,200", "cnn": "cnn"}


def write_client(name: str, batch: int) -> Path:
    data, folder = workloads.load(workloads.WORKLOADS[name]), workloads.CACHE / "private"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    shape, count = (-1, 28, 28, 1) if name == "cnn" else (-1, 784), STEPS * batch
    arrays = {
        "x": data.x[:count].reshape(shape),
        "y": data.y[:count],
        "client": np.zeros(count, int),
    }
    arrays |= {"test_x": data.test_x[:1000].reshape(shape), "test_y": data.test_y[:1000]}
    for column, array in arrays.items():
        np.save(folder / f"{column}.npy", array)
    return folder


def opacus_seconds(command: Command) -> float:
    return statistics.median(float(line["seconds"]) for line in json_lines(command)[1:])


def compare(name: str, batch: int, modes: list[str], asked: argparse.Namespace) -> None:
    folder = write_client(name, batch)
    flags = f"--rounds={ROUNDS} --batch-size={batch} --client-lr={RATE} --algorithm=fedavg"
    plain: Command = [asked.hansa, "train", folder, f"--model={MODELS[name]}", *flags.split()]
    plain += ["--threads=1", "--eval-every=0", "--json"]
    flags = f"--noise-multiplier=1 --noise-seed=1 --steps={STEPS} --sampling-rate={1 / STEPS}"
    private = [*plain, "--privacy-unit=example", *flags.split()]
    programs = {
        "plain": lambda: run_hansa(plain).seconds,
        "private": lambda: run_hansa(private).seconds,
    }
    peer: Command = [*KEEP_MEMORY, asked.torch_python, BENCH / "drivers/opacus_steps.py", folder]
    peer += map(str, [name, STEPS, 2, RATE])
    times = in_turns(programs, asked.repeats)
    times |= in_turns({mode: partial(opacus_seconds, [*peer, mode]) for mode in modes}, 1)
    memory = run(private).megabytes / run(plain).megabytes
    print(
        f"{name:<8}{batch:>6}{1000 * times['private'] / STEPS:>11.3f}"
        f"{times['private'] / times['plain']:>9.2f}{memory:>8.2f}"
        + "".join(f"{times[mode] / times['private']:>8.1f}" for mode in modes),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hansa", type=Path, default=Path("build/hansa"))
    parser.add_argument("--torch-python", default=sys.executable, help="one that has Opacus")
    parser.add_argument("--repeats", type=int, default=3)
    asked = parser.parse_args()
    probe = subprocess.run(
        [asked.torch_python, "-c", "import opacus"], capture_output=True, check=False
    )
    modes = ["hooks", "ghost"] if probe.returncode == 0 else []
    if not modes:
        print("To include Opacus, set TORCH_PYTHON to a Python that has it.", file=sys.stderr)
    print("Time and memory beside plain SGD's, and Opacus's time in each mode beside Hansa's.")
    print("model    batch  ms a step     time  memory   hooks   ghost")
    for name, batch in CASES:
        compare(name, batch, modes, asked)


if __name__ == "__main__":
    main()
