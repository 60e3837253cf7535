"""--mpi, with every rank on this machine."""

import json
import os
import shutil
import subprocess

import pytest
from conftest import BUILD, HANSA, MPIRUN, ROOT, last, run
from frozen import WHOLE_BATCHES
from servers import distance

pytestmark = pytest.mark.skipif(
    not (BUILD / "libhansa-mpi.so").exists() or not shutil.which("mpirun"),
    reason="the MPI module is not built",
)


def mpirun(*words):
    # Open MPI never frees much of what it allocates.
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.run(
        [*MPIRUN.split(), *map(str, words)],
        capture_output=True,
        text=True,
        timeout=120,
        env=environment,
    )


def on_ranks(count, *words):
    done = mpirun("-n", count, HANSA, *words, "--mpi", "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("count", "algorithm"),
    [
        (1, "scaffold"),
        (2, "scaffold"),
        (4, "scaffold"),
        (4, "fedavg"),
        (3, "ditto"),
        (2, "k-means"),
    ],
)
def test_ranks_match_the_local_run_and_resume(tmp_path, count, algorithm):
    words = [
        "train",
        "synthetic",
        "--algorithm",
        algorithm,
        "--clients-per-round",
        30,
        "--seed",
        3,
        "--straggler-rate",
        0.3,
        "--dropout-rate",
        0.1,
    ]
    local = last(*words, "--rounds", 12, "--out", tmp_path / "local")
    first = on_ranks(count, *words, "--rounds", 7, "--out", tmp_path / "ranks")
    rest = on_ranks(
        count, "train", "synthetic", "--rounds", 12, "--out", tmp_path / "ranks", "--resume"
    )
    assert [line["round"] for line in first + rest] == list(range(1, 13))
    assert distance(tmp_path / "local", tmp_path / "ranks") < 1e-5
    assert rest[-1] == pytest.approx({**local, "seconds": rest[-1]["seconds"]}, rel=1e-5, abs=1e-5)


def test_ranks_analyze(table):
    words = ["analyze", "quantiles", table, "--client-column", "site", "--column", "age"]
    assert on_ranks(2, *words) == [last(*words)]


def test_an_error_at_one_rank_ends_them_all(table, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    words = [HANSA, "train", table.name, "--client-column", "site", "--label", "outcome", "--mpi"]
    done = mpirun(
        "-n", 2, "-wdir", tmp_path, *words, ":", "-n", 1, "-wdir", tmp_path / "elsewhere", *words
    )
    assert done.returncode != 0
    assert done.stderr.count("error: rank 2: cannot open 'table.csv'") == 1
    assert "--workers" in run("train", "synthetic", "--mpi", "--workers", "x", status=2).stderr


def test_ranks_are_sent_frozen_weights(frozen, toy, tmp_path):
    flags = ["--model", frozen.model, *WHOLE_BATCHES, "--rounds=3", "--out", tmp_path / "run"]
    on_ranks(3, "train", toy.folder, *flags)
    frozen.check(tmp_path / "run", toy, 3)


def test_ranks_reach_the_default_fit(table, tmp_path):
    words = ["train", table, "--client-column=site", "--label=outcome", "--class-weight=balanced"]
    run(*words, "--out", tmp_path / "alone")
    assert on_ranks(2, *words, "--out", tmp_path / "ranks")[-1]["converged"] is True
    assert distance(tmp_path / "alone", tmp_path / "ranks") < 1e-3


def test_a_custom_placement_is_counted_once():
    found = on_ranks(2, "run", ROOT / "examples/hospitals.hansa", "--arg=[[1,2,6],[7]]")[-1]
    assert (found["result"]["by_hospital"], found["result"]["overall"]) == ([3, 7], 4)
