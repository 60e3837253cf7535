"""What clients remember goes to a file once all of it would pass 256 MiB."""

from pathlib import Path

import numpy as np
from conftest import run, save_arrays
from safetensors.numpy import load_file, save_file
from scipy.special import softmax

CLIENTS, CLASSES, FEATURES, RATE = 20000, 400, 9, 0.5
COHORTS = [[0, 1], [1, 2], [0, 1], [2, 0]]


def test_scaffold_is_as_in_the_paper_across_a_resumption(tmp_path, monkeypatch):
    """Each client has one row, and so takes one step."""
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=(CLIENTS, FEATURES)).astype("f")
    y = np.arange(CLIENTS) % CLASSES
    weights = np.zeros((CLASSES, FEATURES + 1))
    own, shared = dict.fromkeys(range(3), 0), 0
    for cohort in COHORTS:
        rows = {i: np.append(x[i], 1) for i in cohort}
        slopes = {
            i: np.outer(softmax(weights @ rows[i]) - np.eye(CLASSES)[y[i]], rows[i]) for i in cohort
        }
        weights = weights - RATE * np.mean([slopes[i] - own[i] + shared for i in cohort], 0)
        shared = shared + sum(slopes[i] - own[i] for i in cohort) / CLIENTS
        own |= slopes

    Path("cohorts.txt").write_text("".join(f"{a},{b}\n" for a, b in COHORTS))
    zeros = {"kernel": np.zeros((CLASSES, FEATURES), "f"), "bias": np.zeros(CLASSES, "f")}
    save_file(zeros, "zeros.safetensors")
    data = save_arrays(Path("data"), x=x, y=y, client=np.arange(CLIENTS))
    flags = ["--algorithm=scaffold", f"--client-lr={RATE}", "--test-fraction=0", "--out=run"]
    run("train", data, *flags, "--init=zeros.safetensors", "--cohorts=cohorts.txt", "--rounds=3")
    run("train", "--out=run", "--resume", "--rounds=4")
    found = load_file("run/model.safetensors")
    np.testing.assert_allclose(np.c_[found["kernel"], found["bias"]], weights, atol=1e-5)
