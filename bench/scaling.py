"""Hansa beside itself: threads, ranks, precision, algorithms, start-up, memory and many clients.

The programs of a line take turns, and a time is the median round in the best of the turns.
"""

import argparse
import subprocess
import time
from functools import partial
from pathlib import Path

from measuring import in_turns, run
from runs import Command, prepare, run_hansa

# isort: split

import workloads

MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none "
    "--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo -n"
)
REPEATS = 7


def seconds_each(command: Command, clients: int) -> float:
    return run_hansa(command).seconds / clients


def compare(
    title: str, commands: dict[str, Command], clients: dict[str, int] | None = None
) -> None:
    """Prints each time as a share of the first."""
    programs = {
        name: partial(seconds_each, command, (clients or {}).get(name, 1))
        for name, command in commands.items()
    }
    (name, first), *others = in_turns(programs, REPEATS).items()
    shares = ", ".join(f"{name} {seconds / first:.2f}" for name, seconds in others)
    print(f"{title}: {name} {1000 * first:.4g} ms; as a share of that, {shares}", flush=True)


def threads(hansa: Path) -> None:
    for name in "linear", "ragged", "mlp", "cnn", "tiny":
        train = prepare(hansa, name)
        compare(name, {"two threads": [*train, "--threads=2"], "one": [*train, "--threads=1"]})


def one_client(hansa: Path) -> None:
    for name, model in ("mlp", "mlp:1024,1024"), ("cnn", "cnn"), ("cnn", "resnet"):
        _, _, folder, *_ = prepare(hansa, name)
        flags = f"--model={model} --partition=iid:50 --clients-per-round=1 --batch-size=64"
        train: Command = [
            hansa,
            "train",
            folder,
            *flags.split(),
            "--rounds=4",
            "--eval-every=0",
            "--json",
        ]
        compare(
            f"one client, {model}",
            {"two threads": [*train, "--threads=2"], "one": [*train, "--threads=1"]},
        )


def precision(hansa: Path) -> None:
    if "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        print("This processor has no bfloat16 products.")
        return
    for name in "300,100-b64", "1024,1024-b128":
        train = prepare(hansa, name, 100)
        runs = {
            each: run_hansa([*train, f"--precision={each}"]) for each in ("float32", "bfloat16")
        }
        scores = (f"{each} {x.accuracy:.2%} and {x.loss:.5f}" for each, x in runs.items())
        print(f"{name}, accuracy and loss after 100 rounds: {'; '.join(scores)}")
        train = prepare(hansa, name)
        compare(name, {each: [*train, f"--precision={each}"] for each in reversed(runs)})


def ranks(hansa: Path) -> None:
    train = [*prepare(hansa, "mlp"), "--mpi", "--threads=1"]
    compare(
        "mlp",
        {name: [*MPIRUN.split(), n, *train] for name, n in [("two ranks", "2"), ("one", "1")]},
    )


def algorithms(hansa: Path) -> None:
    # In the copy, a client reports half of its change.
    text = run([hansa, "show", "fedavg"]).output
    edited = workloads.CACHE / "edited.hansa"
    edited.write_text(
        text.replace(
            "model.weights - trained.model.weights", "0.5 * (model.weights - trained.model.weights)"
        )
    )
    flags = {
        "fedavg": "--algorithm=fedavg",
        "an edited copy": f"--algorithm={edited}",
        "momentum": "--client-momentum=0.9",
        "fedprox": "--algorithm=fedprox",
        "scaffold": "--algorithm=scaffold",
        "clipped steps": "--client-clip=1",
        "clipped updates": "--aggregator=clip",
    }
    for name in "linear", "mlp":
        train = prepare(hansa, name)
        compare(name, {title: [*train, flag] for title, flag in flags.items()})


def seconds_to_first_round(command: Command) -> float:
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout is not None
        child.stdout.readline()
        seconds = time.perf_counter() - began
        child.stdout.read()
    return seconds


def footprint(hansa: Path) -> None:
    for name in "linear", "mlp", "tiny":
        train = prepare(hansa, name)
        (seconds,) = in_turns({name: partial(seconds_to_first_round, train)}, 3).values()
        data = sum(path.stat().st_size for path in (workloads.CACHE / name).iterdir())
        extra = run(train).megabytes - data / 1e6
        print(f"{name}: {seconds:.3f} s to the first round; the data and {extra:.0f} MB")


def many_clients(hansa: Path) -> None:
    def generated(population: int, cohort: int, rounds: int) -> Command:
        flags = f"--clients-per-round={cohort} --rounds={rounds} --batch-size=10 --eval-every=0"
        return [hansa, "train", f"synthetic:{population}", "--no-shuffle", "--json", *flags.split()]

    commands = {
        "tiny": prepare(hansa, "tiny"),
        "a round of a million": generated(10**6, 10**6, 2),
        "a population of ten million": generated(10**7, 10**4, 15),
    }
    compare("a client", commands, dict(zip(commands, [10**4, 10**6, 10**4], strict=True)))


def main() -> None:
    parts = {
        part.__name__: part
        for part in (threads, one_client, precision, algorithms, footprint, many_clients, ranks)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hansa", type=Path, default=Path("build/hansa"))
    parser.add_argument("--only", nargs="*", choices=parts, default=list(parts))
    args = parser.parse_args()
    for name in args.only:
        parts[name](args.hansa)


if __name__ == "__main__":
    main()
