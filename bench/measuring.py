"""Runs programs, in turns, and takes their time and memory."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A peer that allocates in each step would otherwise give its pages back, and fault them in again.
KEEP_MEMORY = ["env", "MALLOC_MMAP_THRESHOLD_=4000000000", "MALLOC_TRIM_THRESHOLD_=4000000000"]


@dataclass(frozen=True)
class Process:
    seconds: float
    megabytes: float
    output: str


def _finish(command: Sequence[str | Path]) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done


def run(command: Sequence[str | Path]) -> Process:
    """Its memory is its peak, which needs GNU time. A failure ends the benchmark."""
    start = time.perf_counter()
    done = _finish(["/usr/bin/time", "-f%M", *command])
    seconds = time.perf_counter() - start
    return Process(seconds, int(done.stderr.split()[-1]) * 1024 / 1e6, done.stdout)


def objects_in(output: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def json_lines(command: Sequence[str | Path]) -> list[dict[str, Any]]:
    return objects_in(_finish(command).stdout)


def in_turns(programs: Mapping[str, Callable[[], float]], repeats: int) -> dict[str, float]:
    """The least time of each."""
    turns = [{name: program() for name, program in programs.items()} for _ in range(repeats)]
    return {name: min(turn[name] for turn in turns) for name in programs}
