"""Runs the experiments of docs/results.md, and rewrites their tables there."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from private_trees import rows_of_page as rows_for_private_trees
from real_tables import rows_of_page
from real_trees import rows_of_page as rows_for_real_trees
from site_trees import rows_of_page as rows_for_site_trees

ROOT = Path(__file__).resolve().parents[1]
Table = Iterator[list[str]]


def train(args: argparse.Namespace, data: list[Path], flags: str) -> list[dict[str, Any]]:
    words = [args.hansa, "train", *data, *flags.split(), "--json"]
    done = subprocess.run(words, capture_output=True, text=True, check=False, cwd=ROOT)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]


def beside(name: str, ours: float, published: float, margin: float) -> list[str]:
    short = published - ours > margin
    verdict = f"short by {published - ours:.2f}" if short else f"no more than {margin:g} below"
    return [name, f"{ours:.2f}", f"{published:.2f}", verdict]


def real_tables(args: argparse.Namespace) -> Table:
    return rows_of_page(args.hansa)


def niid_bench(args: argparse.Namespace) -> Table:
    flags = (
        "--model lenet --rounds 50 --epochs 10 --batch-size 64 --client-lr 0.01 --eval-every 1 "
        "--client-momentum 0.9 --set client_weight_decay=1e-5"
    )
    yield ["Run", "Hansa", "Published", "Verdict"]
    for algorithm, partition, published in [
        ("fedavg", "iid:10", 89.23),
        ("fedavg", "dirichlet:10,0.5", 88.09),
        ("fedprox", "dirichlet:10,0.5", 88.15),
        ("scaffold", "dirichlet:10,0.5", 88.44),
    ]:
        rounds = train(
            args, [args.fashion], f"{flags} --algorithm {algorithm} --partition {partition}"
        )
        best = max(line["test_accuracy"] for line in rounds)
        yield beside(f"{algorithm}, {partition}", 100 * best, published, 1)


def flamby(args: argparse.Namespace) -> Table:
    files = sorted((args.data / "heart-disease").glob("*.data"))
    flags = (
        "--no-header --label 14 --positive >0 --drop 11,12,13 --missing drop --categorical 3,7 "
        "--test-fraction 0.34 --model examples/models/logistic.hansa --batch-size 4 "
        "--rounds 15 --steps 100"
    )
    adam = "--client-lr 0.01 --server-optimizer adam --server-lr 0.01 --set bias_correction=false"
    plain = [
        train(args, files, f"{flags} --client-lr 0.001 --baselines --seed {s}") for s in range(20)
    ]
    scores = {
        ("FedAvg", 74.8): [run[-1]["baselines"]["federated"] for run in plain],
        ("FedAdam", 77.9): [
            train(args, files, f"{flags} {adam} --seed {s}")[-1]["test_accuracy"] for s in range(20)
        ],
        ("Pooled", 79.5): [run[-1]["baselines"]["pooled"] for run in plain],
    }
    yield ["Run", "Hansa", "Published", "Verdict"]
    for (name, published), found in scores.items():
        yield beside(name, 100 * statistics.mean(found), published, 3)


def shakespeare(args: argparse.Namespace) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "speeches.csv"
        script: list[str | Path] = [
            sys.executable,
            ROOT / "examples/speeches.py",
            args.data / "tiny-shakespeare/input.txt",
        ]
        table.write_bytes(subprocess.run(script, capture_output=True, check=True).stdout)
        flags = "--client-column speaker --text speech --test-every 5 --clients-per-round 10"
        end = train(args, [table], f"{flags} --client-lr 1 --batch-size 8 --eval-every 0")[-1]
    yield ["Model", "Accuracy", "Loss"]
    yield ["lstm", f"{100 * end['test_accuracy']:.2f}", f"{end['test_loss']:.3f}"]
    yield ["bigram", "27.22", "2.431"]


def attack(args: argparse.Namespace) -> Table:
    flags = "--partition iid:50 --rounds 30 --eval-every 0 --aggregator"
    yield ["Aggregator", "No attack", "Attacked"]
    for name in ("mean", "median", "trimmed-mean", "krum"):
        ends = [
            train(args, [args.fashion], f"{flags} {chain}")[-1]
            for chain in (name, f"attack,{name}")
        ]
        yield [name, *(f"{100 * end['test_accuracy']:.2f}" for end in ends)]


def privacy(args: argparse.Namespace) -> Table:
    settings = {
        "client": "--partition iid:3000 --clients-per-round 300 --batch-size 10 --clip 0.5",
        "example": "--partition iid:4 --sampling-rate 0.0171 --batch-size 256 --client-lr 1",
    }
    yield ["Unit", "Epsilon 1", "Epsilon 4", "Epsilon 8", "No noise"]
    for unit, flags in settings.items():
        noises = ["--epsilon 1", "--epsilon 4", "--epsilon 8", "--noise-multiplier 0"]
        flags += f" --privacy-unit {unit} --delta 1e-5 --eval-every 0"
        ends = [train(args, [args.fashion], f"{flags} {noise}")[-1] for noise in noises]
        yield [unit, *(f"{100 * end['test_accuracy']:.2f}" for end in ends)]


def real_trees(args: argparse.Namespace) -> Table:
    return rows_for_real_trees(args.hansa)


def site_trees(args: argparse.Namespace) -> Table:
    return rows_for_site_trees(args.hansa)


def private_trees(args: argparse.Namespace) -> Table:
    return rows_for_private_trees(args.hansa)


EXPERIMENTS: dict[str, Callable[[argparse.Namespace], Table]] = {
    run.__name__: run
    for run in (
        real_tables,
        real_trees,
        site_trees,
        flamby,
        shakespeare,
        attack,
        privacy,
        private_trees,
        niid_bench,
    )
}


def rewrite(name: str, table: Table) -> None:
    header, *rows = ["| " + " | ".join(row) + " |\n" for row in table]
    text = header + "|---" * (header.count("|") - 1) + "|\n" + "".join(rows)
    print(text, flush=True)
    page = ROOT / "docs/results.md"
    page.write_text(
        re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", lambda m: m[1] + text, page.read_text())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(EXPERIMENTS)} (default: all)")
    parser.add_argument("--hansa", type=Path, default=ROOT / "build/hansa")
    parser.add_argument("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument(
        "--data", type=Path, required=True, help="holds heart-disease/ and tiny-shakespeare/"
    )
    args = parser.parse_args()
    args.hansa, args.data = args.hansa.resolve(), args.data.resolve()
    for name in args.names or EXPERIMENTS:
        folder = {"flamby": "heart-disease", "shakespeare": "tiny-shakespeare"}.get(name)
        if folder is None or (args.data / folder).is_dir():
            rewrite(name, EXPERIMENTS[name](args))
        else:
            print(f"Skipped {name}: {args.data / folder} is not there.", file=sys.stderr)


if __name__ == "__main__":
    main()
