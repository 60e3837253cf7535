"""Holds private trees against ordinary ones, private `linear` and the majority class."""

import json
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from real_tables import RealTable

CLIENTS, RUNS = 4, 3
TABLES = [
    RealTable("Ecdat/HI", "whi", True, "wght"),
    RealTable("stevedata/TV16", "votetrump", True, "uid"),
    RealTable("ggplot2/diamonds", "cut", True),
]


def describe(column: pd.Series, is_label: bool) -> dict[str, object]:
    """A real schema would not look at the rows."""
    if is_label or not pd.api.types.is_numeric_dtype(column):
        return {"levels": sorted(column.dropna().astype(str).unique())}
    return {"min": float(column.min()), "max": float(column.max())}


def accuracy(command: list[str | Path], flags: str, runs: int = RUNS) -> str:
    found = []
    for seed in range(runs):
        words = [*command, *flags.split(), f"--seed={seed}"]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        found.append(json.loads(done.stdout.splitlines()[-1])["test_accuracy"])
    return f"{100 * statistics.mean(found):.1f}"


def compare(hansa: Path, table: RealTable, folder: Path) -> list[str]:
    frame = table.load()
    is_test = np.arange(len(frame)) % 5 == 4
    rows, test = frame[~is_test], frame[is_test]
    rows.assign(client=np.arange(len(rows)) % CLIENTS).to_csv(folder / "rows.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    columns = {name: describe(frame[name], name == table.label) for name in frame}
    (folder / "schema.json").write_text(json.dumps({"columns": columns}))
    command: list[str | Path] = [hansa, "train", folder / "rows.csv", "--test", folder / "test.csv"]
    command += ["--schema", folder / "schema.json", "--label", table.label]
    command += ["--client-column=client", "--eval-every=0", "--json"]
    linear = f"--privacy-unit=example --batch-size={len(rows) // (10 * CLIENTS)} --client-lr=0.5"
    majority = (test[table.label] == rows[table.label].mode()[0]).mean()
    return [
        f"`{table.source}`",
        f"{len(rows):,}",
        f"{100 * majority:.1f}",
        *(accuracy(command, f"{linear} --epsilon={epsilon}") for epsilon in (1, 4)),
        *(accuracy(command, f"--model=trees --epsilon={epsilon}") for epsilon in (1, 4)),
        accuracy(command, "--model=trees", runs=1),
    ]


def rows_of_page(hansa: Path) -> Iterator[list[str]]:
    private = [f"{model}, epsilon {epsilon}" for model in ("Linear", "Trees") for epsilon in (1, 4)]
    yield ["Table", "Training rows", "Majority", *private, "Trees, no privacy"]
    for table in TABLES:
        with tempfile.TemporaryDirectory() as folder:
            yield compare(hansa, table, Path(folder))
