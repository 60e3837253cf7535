"""Boosted trees over ten clients, beside XGBoost's `hist` on the pooled rows.

The rivals take turns, each in a process of its own, and a time is the best of them. Hansa's time
is that of its whole process. XGBoost's starts once Python has loaded it and the arrays.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from measuring import objects_in, run

COLUMNS, CLIENTS, TREES = 28, 10, 50

PEER = f"""
import json, resource, sys, time
import numpy as np, xgboost
idle = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
x, y = (np.load(f"{{sys.argv[1]}}/{{name}}.npy") for name in "xy")
threads, start = int(sys.argv[2]), time.perf_counter()
rows = xgboost.QuantileDMatrix(x, y, nthread=threads)
settings = dict(objective="binary:logistic", tree_method="hist", max_depth=6, nthread=threads)
model = xgboost.train(settings, rows, {TREES})
seconds = time.perf_counter() - start
print(json.dumps(dict(seconds=seconds, idle=idle, loss=float(model.eval(rows).split(":")[-1]))))
"""


@dataclass(order=True)
class Outcome:
    seconds: float
    megabytes: float
    loss: float
    idle_megabytes: float = 0  # what the process held before it had any rows


def write_arrays(folder: Path, rows: int, gaps: float) -> None:
    """The clients' rows are mixed, which is the slower case for Hansa."""
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, COLUMNS), dtype=np.float32)
    signal = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + np.abs(x[:, 3]) - 0.8
    signal += x[:, 4:12] @ np.linspace(-0.4, 0.4, 8)
    if gaps > 0:
        x[random.random(x.shape, dtype=np.float32) < gaps] = np.nan
    np.save(folder / "x", x)
    np.save(folder / "y", np.asarray(signal + random.logistic(0, 0.5, rows) > 0, np.int32))
    np.save(folder / "client", random.integers(0, CLIENTS, rows, np.int32))


def ours(program: str, folder: Path, threads: int) -> Outcome:
    flags = f"--model=trees --rounds={TREES} --test-fraction=0 --threads={threads} --json"
    done = run([program, "train", folder, *flags.split()])
    return Outcome(done.seconds, done.megabytes, objects_in(done.output)[-1]["train_loss"])


def theirs(folder: Path, threads: int) -> Outcome:
    done = run([sys.executable, "-c", PEER, folder, str(threads)])
    (line,) = objects_in(done.output)
    return Outcome(line["seconds"], done.megabytes, line["loss"], line["idle"] * 1024 / 1e6)


def compare(asked: argparse.Namespace, folder: Path, rows: int, gaps: float) -> float:
    write_arrays(folder, rows, gaps)
    turns = [
        (ours(asked.hansa, folder, asked.threads), theirs(folder, asked.threads))
        for _ in range(asked.turns)
    ]
    own, peer = min(own for own, _ in turns), min(peer for _, peer in turns)
    if own.loss > 1.02 * peer.loss:
        raise SystemExit(f"Hansa's loss is {own.loss}, and XGBoost's only {peer.loss}")
    print(
        f"trees, {rows:,} rows{f', {gaps:.0%} gaps' * (gaps > 0)}:  {own.seconds:.2f} s and"
        f" {own.megabytes:.0f} MB; XGBoost {peer.seconds:.2f} s, or"
        f" {peer.seconds / own.seconds:.2f} times, and {peer.megabytes:.0f} MB, of which"
        f" {peer.idle_megabytes:.0f} before it has any rows",
        flush=True,
    )
    return own.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hansa", default="build/hansa")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=3)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tenth, whole = (compare(asked, Path(folder), n, 0) for n in (asked.rows // 10, asked.rows))
        print(f"  ten times the rows take {whole / tenth:.1f} times as long")
        compare(asked, Path(folder), asked.rows, 0.1)


if __name__ == "__main__":
    main()
