"""The time and peak memory of each query, at a usual size and at ten times that.

The rows, clients, groups and keys all grow together, so a cost that follows the job grows by at
most ten times, and one that follows clients times keys grows by a hundred.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from measuring import run

ROWS, CLIENTS = 50_000, 2_000
# How many different values each column of words has. Table 1 and curves take fewer groups.
LEVELS = {"key": 20_000, "group": 1_000, "ward": 100, "arm": 10}
PRIVATE = "--range 0,100 --epsilon 4 --schema {schema}"
CASES = {
    "heavy-hitters": "heavy-hitters --column key",
    "heavy-hitters-private": "heavy-hitters --column key --epsilon 4",
    "distinct": "distinct --column key",
    "distinct-grouped": "distinct --column key --group-by group",
    "count": "count --group-by group",
    "count-clients": "count --count clients --group-by group",
    "sum": "sum --column x --group-by group",
    "sum-private": f"sum --column x --group-by group {PRIVATE}",
    "mean": "mean --column x --group-by group",
    "mean-private": f"mean --column x --group-by group {PRIVATE}",
    "variance": "variance --column x --group-by group",
    "variance-examples": f"variance --column x --group-by group {PRIVATE} --privacy-unit example",
    "histogram": "histogram --column x --bins 10 --group-by group",
    "quantiles": "quantiles --column x --group-by group",
    "quantiles-private": f"quantiles --column x --group-by group {PRIVATE}",
    "describe": "describe --column x,days,dead --group-by ward",
    "crosstab": "crosstab --column ward,dead",
    "survival": "survival --time days --event dead --group-by arm",
}


def write_table(folder: Path, scale: int) -> None:
    random, rows = np.random.default_rng(0), ROWS * scale
    counts = {"client": CLIENTS, **LEVELS}
    columns = {
        **{
            name: np.char.add(name[0], random.integers(0, count * scale, rows).astype(str))
            for name, count in counts.items()
        },
        "x": random.normal(50, 10, rows).round(3).astype(str),
        "days": random.integers(1, 1000, rows).astype(str),
        "dead": random.integers(0, 2, rows).astype(str),
    }
    lines = map(",".join, [list(columns), *zip(*columns.values(), strict=True)])
    (folder / "table.csv").write_text("\n".join(lines) + "\n")
    groups = [f"g{i}" for i in range(LEVELS["group"] * scale)]
    (folder / "schema.json").write_text(json.dumps({"columns": {"group": {"levels": groups}}}))


def measure(program: str, case: str, folder: Path, turns: int) -> tuple[float, float]:
    """The best time in seconds, and the peak in megabytes."""
    query, *flags = (word.format(schema=folder / "schema.json") for word in CASES[case].split())
    words = [program, "analyze", query, str(folder / "table.csv"), "--client-column=client"]
    done = [run([*words, *flags, "--json"]) for _ in range(turns)]
    return min(each.seconds for each in done), done[-1].megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--hansa", default="build/hansa")
    parser.add_argument("--turns", type=int, default=3)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as usual, tempfile.TemporaryDirectory() as large:
        write_table(Path(usual), 1)
        write_table(Path(large), 10)
        print(f"{'':22} {f'{ROWS:,} rows':>17} {f'{10 * ROWS:,} rows':>17}")
        for case in asked.cases:
            both = (measure(asked.hansa, case, Path(x), asked.turns) for x in (usual, large))
            print(f"{case:22}", *(f"{s:7.2f} s {mb:4.0f} MB" for s, mb in both), flush=True)


if __name__ == "__main__":
    main()
