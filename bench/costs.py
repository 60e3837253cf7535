"""Costs that must not grow faster than the job, each at a usual size and at ten times that.

They are reading CSV, beside pandas with pyarrow; `predict` to a pipe, beside the same to a file;
and reporting epsilon, beside a run whose accountant has nothing to do. The rivals take turns, and a
time is the best of them. Hansa's is that of its whole process, which for `data` and `train` also
groups, scales and encodes the rows. That of pandas is of `read_csv` alone.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from measuring import in_turns

WORDS = "the patient was seen today with mild pain fever cough and no sign of infection"
OWNED = "--client-column=site"


def numbers(random: np.random.Generator, rows: int) -> dict[str, Any]:
    return {f"x{i}": random.standard_normal(rows).round(4) for i in range(40)}


def all_digits(random: np.random.Generator, rows: int) -> dict[str, Any]:
    return {f"x{i}": random.standard_normal(rows) for i in range(15)}


def mixed(random: np.random.Generator, rows: int, gap: str = " ") -> dict[str, Any]:
    """Ids, dates, categories, measurements and free text."""
    phrases = [" ".join(random.choice(WORDS.split(), 5)) for _ in range(3000)]
    return {
        "record_id": np.arange(rows),
        "day": np.datetime64("2020-01-01") + random.integers(0, 1500, rows),
        **{f"c{k}": random.choice([f"level {i}" for i in range(k)], rows) for k in (2, 3, 8, 30)},
        **{f"x{i}": random.normal(50, 10, rows).round(1) for i in range(4)},
        "note": [phrases[a] + gap + phrases[b] for a, b in random.integers(0, 3000, (rows, 2))],
    }


# Each has its columns, its usual number of rows, and whether its cells have line breaks.
TABLES: dict[str, tuple[Callable[..., dict[str, Any]], int, bool]] = {
    "numbers of 4 decimals": (numbers, 40_000, False),
    "numbers of 17 digits": (all_digits, 40_000, False),
    "categories and text": (mixed, 100_000, False),
    "quoted line breaks": (partial(mixed, gap=', "and"\n'), 100_000, True),
}


def write_table(path: Path, name: str, rows: int) -> None:
    random, (make, _, has_breaks) = np.random.default_rng(0), TABLES[name]
    sites = random.choice([f"site {i}" for i in range(20)], rows)
    table = pyarrow.table({"site": sites, "y": random.integers(0, 2, rows), **make(random, rows)})
    options = pyarrow.csv.WriteOptions(quoting_style="needed" if has_breaks else "none")
    pyarrow.csv.write_csv(table, path, options)


def read_by_peer(path: Path, has_breaks: bool) -> float:
    """pandas cannot tell pyarrow that cells have line breaks, and then fails."""
    start = time.perf_counter()
    if has_breaks:
        options = pyarrow.csv.ParseOptions(newlines_in_values=True)
        pyarrow.csv.read_csv(path, parse_options=options).to_pandas()
    else:
        pd.read_csv(path, engine="pyarrow")
    return time.perf_counter() - start


def hansa(args: argparse.Namespace, *words: object) -> float:
    command = [args.hansa, *map(str, words), f"--threads={args.threads}"]
    start = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - start


def measure_reading(args: argparse.Namespace, folder: Path) -> None:
    print(
        f"{'Reading CSV, in MB/s':<32}{'data':>8}{'train':>8}{'analyze':>8}{'pandas':>8}  x pandas"
    )
    path = folder / "table.csv"
    one_step = "--rounds=1", "--algorithm=fedavg", "--steps=1", "--test-fraction=0"
    for name, (_, usual, has_breaks) in TABLES.items():
        for rows in usual, 10 * usual:
            write_table(path, name, rows)
            programs = {
                "data": partial(hansa, args, "data", path, OWNED, "--label=y"),
                "train": partial(hansa, args, "train", path, OWNED, "--label=y", *one_step),
                "analyze": partial(hansa, args, "analyze", "mean", path, OWNED, "--column=x0"),
                "pandas": partial(read_by_peer, path, has_breaks),
            }
            *ours, peer = in_turns(programs, args.turns).values()
            size = path.stat().st_size / 1e6
            print(
                f"  {name:<23}{size:>4.0f} MB"
                + "".join(f"{size / seconds:>8.0f}" for seconds in (*ours, peer))
                + "".join(f"{peer / seconds:>6.2f}" for seconds in ours),
                flush=True,
            )


def measure_predicting(args: argparse.Namespace, folder: Path) -> None:
    print(f"{'Predicting, in seconds':<32}{'a pipe':>8}{'a file':>8}  ratio")
    path = folder / "table.csv"
    write_table(path, "categories and text", 10_000)
    hansa(args, "train", path, OWNED, "--label=y", "--rounds=1", "--out", folder / "run")
    hansa(args, "fit", "glm", path, OWNED, "--formula=y ~ x0 + c3", "--out", folder / "fit")
    for rows in 50_000, 500_000:
        write_table(path, "categories and text", rows)
        for model in "run", "fit":
            piped = partial(hansa, args, "predict", folder / model, path)
            programs = {"pipe": piped, "file": partial(piped, "-o", folder / "predictions.csv")}
            pipe, file = in_turns(programs, args.turns).values()
            label = f"by a {model}, {rows:,} rows"
            print(f"  {label:<30}{pipe:>8.3f}{file:>8.3f}{pipe / file:>7.2f}", flush=True)


def measure_accounting(args: argparse.Namespace) -> None:
    """With noise of 1e-7, epsilon is taken as infinite at once."""
    kinds = {
        "Poisson cohorts": "",
        "the same, by RDP": "--accountant=rdp",
        "fixed cohorts": "--sampling=fixed",
        "DP-FTRL": "--sampling=tree",
        "examples": "--privacy-unit=example --steps=1",
    }
    print(f"{'Private rounds, in seconds':<32}{300:>8}{3000:>8}  growth  x no accounting")
    train = "train synthetic:100 --clients-per-round=10 --eval-every=0 --json"
    for name, flags in kinds.items():
        run = partial(hansa, args, *train.split(), *flags.split())
        programs = {
            "usual": partial(run, "--rounds=300", "--noise-multiplier=1"),
            "long": partial(run, "--rounds=3000", "--noise-multiplier=1"),
            "bare": partial(run, "--rounds=3000", "--noise-multiplier=1e-7"),
        }
        usual, long, bare = in_turns(programs, args.turns).values()
        print(
            f"  {name:<30}{usual:>8.2f}{long:>8.2f}{long / usual:>8.1f}{long / bare:>8.2f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hansa", default="build/hansa")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    pyarrow.set_cpu_count(args.threads)
    with tempfile.TemporaryDirectory() as folder:
        measure_reading(args, Path(folder))
        measure_predicting(args, Path(folder))
    measure_accounting(args)


if __name__ == "__main__":
    main()
