"""Runs Hansa and the peers in turn on the same arrays, weights and cohorts, and prints the ratios.

Each peer is tried once in each of its ways. The fastest then takes turns with Hansa, and a time is
the median round, the first left out, in the best of the turns.
"""

import argparse
import math
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from measuring import KEEP_MEMORY, in_turns, json_lines
from runs import BENCH, SCORED_ROUND, Command, Result, prepare, rounds_for, run_hansa

# isort: split

import catalog
import workloads

PEERS = ["jax", "pytorch", "pfl", "fedjax", "flower", "tff"]
# One turn in a slow spell would flatter every share.
PEAK_TURNS = 20
# Rounding alone moves the loss of cnn by up to half of this.
LOSS_TOLERANCE = 0.015
AVX2 = {
    "HANSA_INSTRUCTIONS": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    # torch.compile would reuse code that it made for wider vectors, and give wrong results.
    "TORCHINDUCTOR_CACHE_DIR": str(workloads.CACHE.resolve() / "inductor-avx2"),
}


def jax_ways(name: str, args: argparse.Namespace) -> dict[str, Command]:
    if name in catalog.TUNED:
        return {"jax": [sys.executable, BENCH / "peers/jax_fedavg.py", f"--devices={args.threads}"]}
    start: Command = [sys.executable, BENCH / "drivers/jax_shapes.py", f"--devices={args.threads}"]
    ways: dict[str, Command] = {"jax": start, "jax, unrolled": [*start, "--unroll=2"]}
    if name in ("lenet", "resnet"):
        ways["jax, own convolution"] = [*start, "--unroll=8", "--native-convolution"]
    elif 10 % args.threads == 0:
        ways["jax, vmap"] = [*start, f"--chunk={10 // args.threads}"]
    return ways


def pytorch_ways(name: str, args: argparse.Namespace) -> dict[str, Command]:
    layout = ["--channels-last"] * (name in ("cnn", "lenet", "resnet"))
    loop: Command = [BENCH / "peers/torch_fedavg.py", f"--threads={args.threads}", *layout]
    tuned: Command = [BENCH / "drivers/torch_tuned.py", f"--processes={args.threads}", *layout]
    ways: dict[str, Command] = {"pytorch, loop": loop} if name in catalog.TUNED else {}
    ways["pytorch, processes"] = tuned
    # torch.compile does not take an LSTM.
    if name != "lstm":
        ways["pytorch, compiled"] = [*tuned, "--compile"]
    return {way: [args.torch_python, *command] for way, command in ways.items()}


def ways_of(name: str, args: argparse.Namespace) -> dict[str, Command]:
    ways = jax_ways(name, args) if "jax" in args.peers else {}
    if "pytorch" in args.peers:
        ways |= pytorch_ways(name, args)
    if "pfl" in args.peers and name in catalog.TUNED:
        ways["pfl"] = [args.torch_python, BENCH / "drivers/pfl_fedavg.py"]
    if "fedjax" in args.peers and name in catalog.TUNED:
        ways["fedjax"] = [sys.executable, BENCH / "drivers/fedjax_fedavg.py"]
    isolate = BENCH.parent / "tools/isolate.sh"
    # These two take minutes over a round of 10,000 clients.
    if "flower" in args.peers and name in catalog.TUNED and name != "tiny":
        driver = BENCH / "drivers/flower_fedavg.py"
        ways["flower"] = [isolate, sys.executable, driver, f"--actors={args.threads}"]
    if "tff" in args.peers and name in catalog.TUNED and name != "tiny":
        tff: Command = [isolate, args.tff_python, BENCH / "drivers/tff_fedavg.py"]
        ways |= {"tff": tff, "tff, on hansa": [*tff, "--on-hansa"]}
    return ways


def run_peer(command: Command, name: str, rounds: int) -> Result:
    (report,) = json_lines(
        [*KEEP_MEMORY, *command, name, f"--rounds={rounds}", f"--eval-at={SCORED_ROUND}"]
    )
    scores = (report[score][str(SCORED_ROUND)] for score in ("test_accuracy", "test_loss"))
    return Result(report["median_round_s"], *scores)


def measure_peak(args: argparse.Namespace) -> float:
    """GFLOP/s of fused multiply-adds alone, on all the cores at once, in the best of some turns."""
    program, peak = args.hansa.with_name("bench_peak"), 0.0
    for _ in range(PEAK_TURNS):
        probes = [subprocess.Popen([program], stdout=subprocess.PIPE) for _ in range(args.threads)]
        peak = max(peak, sum(float(probe.communicate()[0]) for probe in probes))
    return peak


def compare(name: str, peak: float, args: argparse.Namespace) -> None:
    ours = [*prepare(args.hansa, name), f"--threads={args.threads}"]
    ways, rounds = ways_of(name, args), rounds_for(name)
    scored = [word for word in ours if not str(word).startswith("--rounds=")]
    results = {"hansa": run_hansa([*scored, f"--rounds={SCORED_ROUND}"])}
    for way, command in ways.items():
        results[way] = run_peer(command, name, rounds if way.startswith("jax") else SCORED_ROUND)
        if not math.isclose(results[way].loss, results["hansa"].loss, rel_tol=LOSS_TOLERANCE):
            sys.exit(
                f"{name}: the loss is {results['hansa'].loss}, but {results[way].loss} in {way}"
            )
    programs = {"hansa": lambda: run_hansa(ours).seconds}
    if ways:
        best = min(ways, key=lambda way: results[way].seconds)
        programs[best] = lambda: run_peer(ways[best], name, rounds).seconds
    for who, seconds in in_turns(programs, args.repeats).items():
        results[who] = replace(results[who], seconds=seconds)
    for who, result in results.items():
        rate = workloads.flops_per_round(workloads.WORKLOADS[name]) / result.seconds / 1e9
        print(
            f"{name:<16}{who + '*' * (who in programs):<22}{1000 * result.seconds:>10.2f}"
            f"{result.seconds / results['hansa'].seconds:>9.2f}{result.accuracy:>10.2%}"
            f"{result.loss:>11.5f}" + f"{rate:>9.1f}{rate / peak:>9.0%}" * (rate > 0),
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = catalog.TUNED + catalog.UNTUNED
    parser.add_argument("workloads", nargs="*", help=f"`untuned`, or of {' '.join(names)}")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["jax"])
    parser.add_argument("--hansa", type=Path, default=Path("build/hansa"))
    parser.add_argument("--torch-python", default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--tff-python", default=sys.executable, help="one that has TFF 0.87")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2, help="1, 2, 5 or 10 suit JAX's cohorts")
    parser.add_argument("--avx2", action="store_true", help="hold every program to AVX2")
    args = parser.parse_args()
    chosen = catalog.UNTUNED if args.workloads == ["untuned"] else args.workloads or catalog.TUNED
    if unknown := set(chosen) - set(names):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    if args.repeats < 1:
        parser.error("a comparison needs at least 1 repeat")
    os.environ.update(AVX2 if args.avx2 else {}, JAX_PLATFORMS="cpu")
    os.environ["PYTHONPATH"] = f"{BENCH / 'peers'}:{args.hansa.resolve().with_name('python')}"
    peak = measure_peak(args)
    print(
        f"The FMA peak is {peak:.0f} GFLOP/s. Scores are after {SCORED_ROUND} rounds; * took turns."
    )
    print(f"{'':<38}ms a round  x Hansa  accuracy  test loss  GFLOP/s  of peak")
    for name in chosen:
        compare(name, peak, args)


if __name__ == "__main__":
    main()
