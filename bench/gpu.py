"""Times the PyTorch engine beside the peers on one device, and prints the ratios.

The programs take turns, each in a process of its own, on the same arrays, weights and cohorts. A
time is the median round, the first left out, in the best of the turns.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

from runs import BENCH, Command, prepare, run_hansa

# isort: split

import catalog
import torch_networks
import workloads

NAMES = [*catalog.TUNED, "resnet18"]
ROUNDS = {"linear": 20, "ragged": 20, "mlp": 6, "cnn": 4, "tiny": 4, "resnet18": 3}
given_up: set[tuple[str, str]] = set()
LIBRARY, MODULE = "Hansa, library model", "Hansa, module"


def ways_of(name: str, args: argparse.Namespace) -> dict[str, Command]:
    driver: Command = [sys.executable, BENCH / "drivers/on_device.py", f"--device={args.device}"]
    # On a CPU, the plain loop is the peer itself.
    is_peer = args.device == "cpu" and name in catalog.TUNED
    loop: Command = [sys.executable, BENCH / "peers/torch_fedavg.py"] if is_peer else driver
    ways: dict[str, Command] = {MODULE: [*driver, "--on-hansa"], "PyTorch loop": loop}
    if name in ("cnn", "resnet18"):
        ways["PyTorch loop, channels last"] = [*loop, "--channels-last"]
    if args.jax_python is not None:
        ways["JAX, vmap"] = [args.jax_python, BENCH / "drivers/jax_on_device.py", driver[-1]]
    if importlib.util.find_spec("pfl") is not None:
        ways["pfl"] = [sys.executable, BENCH / "drivers/pfl_fedavg.py", driver[-1]]
    return ways


def take_turn(name: str, args: argparse.Namespace) -> dict[str, tuple[float, float]]:
    """The seconds of a round, and the last test loss."""
    found, rounds = {}, ROUNDS[name]
    if name in catalog.TUNED:
        _, *words = prepare(args.hansa, name, rounds)
        flags = "--engine=torch", f"--device={args.device}"
        result = run_hansa([sys.executable, "-m", "hansa", *words, *flags])
        found[LIBRARY] = result.seconds, result.loss
    for way, command in ways_of(name, args).items():
        if (name, way) in given_up:
            continue
        limited: Command = ["timeout", str(args.limit), *command, name, f"--rounds={rounds}"]
        done = subprocess.run(limited, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            cause = done.stderr.strip().rpartition("\n")[2][:200]
            cause = f"over {args.limit} s in all" if done.returncode == 124 else f"failed: {cause}"
            print(f"{name:<10}{way:<29}{cause}", flush=True)
            given_up.add((name, way))
            continue
        report = json.loads(done.stdout.splitlines()[-1])
        found[way] = report["median_round_s"], report["test_loss"][str(rounds)]
    return found


def compare(name: str, args: argparse.Namespace) -> None:
    if name == "resnet18":
        torch_networks.save_first_weights(workloads.WORKLOADS[name])
    turns = [take_turn(name, args) for _ in range(args.repeats)]
    best = {way: min(turn[way] for turn in turns if way in turn) for way in turns[0]}
    for way, (seconds, loss) in best.items():
        ratios = (f"{seconds / best[x][0]:.2f}" if x in best else "" for x in (LIBRARY, MODULE))
        columns = "".join(f"{x:>11}" for x in (f"{1000 * seconds:.2f}", *ratios, f"{loss:.5f}"))
        print(f"{name:<10}{way:<29}{columns}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {' '.join(NAMES)}")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--hansa", type=Path, default=Path("build/hansa"))
    parser.add_argument("--jax-python", help="one whose JAX can use that device")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--limit", type=int, default=300, help="seconds for one program's turn")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(NAMES):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    os.environ["PYTHONPATH"] = f"{BENCH / 'peers'}:{args.hansa.resolve().with_name('python')}"
    print(f"{'On ' + args.device:<39} ms a round  x library   x module  test loss")
    for name in args.workloads or NAMES:
        compare(name, args)


if __name__ == "__main__":
    main()
