"""Holds boosted trees at four sites, under masks, against a simulation on the same files."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from real_tables import TABLES, RealTable

SITES = 4
FLAGS = ["--model=trees", "--rounds=50", "--test-every=5", "--eval-every=0", "--json"]
SOURCES = [
    "modeldata/credit_data",
    "survival/flchain",
    "MASS/Boston",
    "AER/NMES1988",
    "ggplot2/diamonds",
]


def test_loss(hansa: Path, table: RealTable, words: list[str]) -> str:
    end = json.loads(subprocess.check_output([hansa, "train", *words, *FLAGS]).splitlines()[-1])
    return f"{end['test_loss' if table.has_classes else 'test_rmse']:.4g}"


def at_sites(hansa: Path, table: RealTable, files: list[str], flags: list[str]) -> str:
    with ExitStack() as stack:
        addresses = []
        for file in files:
            state = stack.enter_context(tempfile.TemporaryDirectory())
            words = ["--data", file, "--state", state, "--listen=127.0.0.1:0", "--insecure"]
            site = stack.enter_context(
                subprocess.Popen(
                    [hansa, "serve", *words, *flags, "--json"],
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
            )
            stack.callback(site.terminate)
            assert site.stdout is not None
            addresses.append(json.loads(site.stdout.readline())["listening"])
        return test_loss(hansa, table, ["--workers", ",".join(addresses), "--insecure"])


def compare(hansa: Path, table: RealTable, folder: Path) -> list[str]:
    frame, files = table.load(), [str(folder / f"site-{i}.csv") for i in range(SITES)]
    for i, file in enumerate(files):
        frame[i::SITES].to_csv(file, index=False)
    flags = [
        "--label",
        table.label,
        "--task=classification" if table.has_classes else "--task=regression",
    ]
    return [
        f"`{table.source}`",
        f"{len(frame):,}",
        "log loss" if table.has_classes else "RMSE",
        test_loss(hansa, table, [*files, *flags]),
        at_sites(hansa, table, files, [*flags, "--trust-coordinator"]),
        at_sites(hansa, table, files, flags),
    ]


def rows_of_page(hansa: Path) -> Iterator[list[str]]:
    yield ["Table", "Rows", "Score", "Simulation", "Trusting sites", "Default sites"]
    for table in TABLES:
        if table.source in SOURCES:
            with tempfile.TemporaryDirectory() as folder:
                yield compare(hansa, table, Path(folder))
