import json
import subprocess

import numpy as np
import pytest
from conftest import HANSA, ROOT, last, lines, overriding, refused, run, save_arrays
from safetensors.numpy import load_file, save_file

WIDTH = 2000


class Neighbours:
    """Trains from zero on wide rows, and gives the weights as one vector."""

    def __init__(self, folder):
        self.folder, self.runs = folder, 0
        self.x = np.random.default_rng(0).normal(size=(24, WIDTH)).astype("f")
        self.y, self.owner = np.arange(24) % 2, np.arange(24) // 4
        save_file({"kernel": np.zeros((2, WIDTH), "f"), "bias": np.zeros(2, "f")}, folder / "zero")

    def train(self, flags, rows=slice(None)):
        self.runs += 1
        data, out = self.folder / "data", self.folder / f"run{self.runs}"
        save_arrays(data, x=self.x[rows], y=self.y[rows], client=self.owner[rows])
        run(
            "train",
            data,
            "--init",
            self.folder / "zero",
            "--test-fraction",
            0,
            "--out",
            out,
            *overriding(["--rounds", 1], *flags.split()),
        )
        return np.concatenate(
            [leaf.ravel() for leaf in load_file(out / "model.safetensors").values()]
        )


@pytest.fixture
def near(tmp_path):
    return Neighbours(tmp_path)


@pytest.mark.parametrize("extreme", [1, 1e6, 3e38])
@pytest.mark.parametrize("aggregator", ["mean", "quantize", "adaptive-clip"])
def test_one_client_moves_the_sum_by_at_most_the_clip(near, extreme, aggregator):
    flags = f"--clip 0.5 --noise-multiplier 0 --batch-size 1 --aggregator {aggregator}"
    without = 5 * near.train(flags, slice(20))
    near.x[20:] = np.sign(near.x[20:]) * extreme
    moved = np.linalg.norm(6 * near.train(flags) - without)
    assert moved <= 0.5 * (1 + 1e-5) and moved == pytest.approx(0.5 * (extreme < 1e30), abs=1e-4)


@pytest.mark.parametrize("extreme", [1, 1e6, 3e38])
def test_one_example_moves_the_sum_by_at_most_the_clip(near, extreme):
    flags = "--privacy-unit example --clip 0.5 --noise-multiplier 0 --sampling-rate 1 --steps 1"
    flags += " --batch-size 4 --client-lr 1"
    without = near.train(flags, slice(23))
    near.x[23] = np.sign(near.x[23]) * extreme
    moved = 6 * 4 * np.linalg.norm(near.train(flags) - without)
    assert moved <= 0.5 * (1 + 1e-4) and (moved > 0.499 or extreme > 1e30)


# The flags, and the deviation of a weight that only noise has moved.
NOISE = {
    "--client-lr 0": 2 * 0.5 / 6,
    "--dropout-rate 1 --clients-per-round 3": 2 * 0.5 / 3,
    "--client-lr 0 --sampling fixed --clients-per-round 2 --rounds 4": 2 * 0.5 / 2 * 4**0.5,
    "--client-lr 0 --aggregator adaptive-clip": 2 * 0.5 / 6 * (9 / 8) ** 0.5,
    "--client-lr 0 --sampling tree --clients-per-round 1 --rounds 4": 2 * 0.5,
    "--client-lr 0 --sampling tree --clients-per-round 1 --rounds 5": 2 * 0.5 * 2**0.5,
    "--privacy-unit example --sampling-rate 1e-9 --steps 4 --client-lr 1": 2
    * 0.5
    / 32
    * (4 / 6) ** 0.5,
}


@pytest.mark.parametrize("flags", NOISE)
def test_noise_has_the_stated_deviation(near, flags):
    noise = near.train(f"--clip 0.5 --noise-multiplier 2 --noise-seed 1 {flags}")
    assert (
        noise.std() == pytest.approx(NOISE[flags], 0.04) and abs(noise.mean()) < NOISE[flags] / 15
    )


@pytest.mark.parametrize("unit", ["client", "example"])
def test_noise_never_comes_from_the_seed(near, unit):
    flags = f"--epsilon 1 --privacy-unit {unit}"
    assert not np.array_equal(near.train(flags), near.train(flags))
    assert np.array_equal(
        near.train(f"{flags} --noise-seed 1"), near.train(f"{flags} --noise-seed 1 --threads 1")
    )
    marks = [json.loads((near.folder / f"run{i}/run.json").read_text())["privacy"] for i in (1, 3)]
    assert [(mark["private"], mark["unit"]) for mark in marks] == [(True, unit), (False, unit)]


ACCOUNTS = {
    "--clients-per-round 10": "--sampling-rate 0.1 --rounds 12",
    "--clients-per-round 10 --aggregator adaptive-clip": "--sampling-rate 0.1 --rounds 12",
    "--clients-per-round 10 --sampling fixed": "--sampling fixed --sampling-rate 0.1 --rounds 12",
    "--clients-per-round 20 --sampling tree": "--sampling tree --tree-steps 5 --rounds 12",
    "--privacy-unit example --steps 3 --clients-per-round 2": "--sampling-rate 0.1 --rounds 36",
    "--privacy-unit example --steps 1 --algorithm ditto": "--sampling-rate 0.1 --rounds 24",
}


@pytest.mark.parametrize("flags", ACCOUNTS)
@pytest.mark.long
def test_epsilon_is_that_of_what_ran(flags):
    words = ["train", "synthetic", "--rounds", 12, *flags.split()]
    expected = last("privacy", "--noise-multiplier", 2, *ACCOUNTS[flags].split())["epsilon"]
    assert last(*words, "--noise-multiplier", 2)["epsilon"] == pytest.approx(expected, 1e-6)
    history = lines(*words, "--epsilon", 3)
    assert len(history) == 12 and history[0]["epsilon"] < 2.98 < history[-1]["epsilon"] <= 3


def test_poisson_cohorts_have_the_stated_rate():
    words = "train synthetic --partition iid:9983 --test-fraction 0 --sampling-rate 0.01"
    words += " --clip 1 --noise-seed 0"
    sizes = [line["examples"] for line in lines(*words.split())]
    assert np.mean(sizes) == pytest.approx(125, 0.04) and np.std(sizes) > 8


LEAKS = {
    "--algorithm scaffold": "state.control.kernel depends",
    "--aggregator median": "federated_collect",
    "--algorithm fednova": "federated_weighted_mean",
    "--aggregator adaptive-zero": "federated_weighted_mean",
    "--aggregator secure-sum": "federated_secure_modular_sum",
    "--aggregator top-k --clients-per-round 10": "remember",
}


@pytest.mark.parametrize("flags", LEAKS)
def test_what_goes_around_the_mechanism_is_refused(flags):
    assert LEAKS[flags] in refused("train", "synthetic", "--epsilon", 1, *flags.split())


@pytest.mark.parametrize("unit", ["client", "example"])
def test_running_statistics_are_refused(tmp_path, unit):
    data = save_arrays(tmp_path, x=np.ones((20, 4, 4, 1), "f"), y=np.arange(20) % 2)
    model = ROOT / "examples/models/normed.hansa"
    assert "error[privacy]" in refused(
        "train", data, "--model", model, "--epsilon", 1, "--privacy-unit", unit
    )


SAMPLE = "private_sample(client.rows, 0.5, client.key)"
MEANS = f"for one in {SAMPLE} {{ reduce_sum(one.x) }}"
# What each client adds to its update, and whether that is sound.
EDITS = {
    f"private_sum({MEANS}, 1, client.key)": True,
    "cast(count_examples(client.rows), float32)": False,
    "if count_examples(client.rows) > 9 { 1.0 } else { 0.0 }": False,
    "private_sum(for batch in client.rows { reduce_sum(batch.x) }, 1, client.key)": False,
    f"private_sum({MEANS}, cast(round, float64), client.key)": False,
    f"private_sum(for one in {SAMPLE} {{ trained.loss }}, 1, client.key)": False,
    f"{{ let s = {MEANS}; private_sum(s, 1, client.key) + private_sum(s, 1, client.key) }}": False,
    f"for _ in client.rows with t = 0.0 {{ private_sum({MEANS}, 1, client.key) }}": False,
    f"while t < 1 with t = 0.0 {{ private_sum({MEANS}, 1, client.key) }}": False,
    "(for _ in client.data with t = (0.0, 0.0) { (t[1], trained.loss) })[0]": False,
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_algorithm_is_checked(tmp_path, edit):
    change = "model.weights - trained.model.weights"
    (tmp_path / "my.hansa").write_text(
        run("show", "fedavg").stdout.replace(change, f"{change} + ({edit})")
    )
    words = [
        "train",
        "synthetic",
        "--algorithm",
        tmp_path / "my.hansa",
        "--privacy-unit",
        "example",
        "--noise-multiplier",
        1,
        "--dry-run",
    ]
    assert ("error[privacy]" in run(*words, status=1 - EDITS[edit]).stderr) != EDITS[edit]


@pytest.mark.parametrize(
    "flags",
    [
        "--cohorts x",
        "--privacy-unit example --sampling tree",
        "--privacy-unit example --epochs 2",
        "--baselines",
    ],
)
def test_pairings_with_no_accounting_are_refused(flags):
    assert "no accounting" in refused(
        "train", "synthetic", "--epsilon", 1, *flags.split(), status=2
    )


@pytest.mark.long
def test_repeated_rounds_are_charged_again(tmp_path):
    words = [
        "train",
        "synthetic",
        "--epsilon",
        "2",
        "--rounds",
        "400",
        "--checkpoint-every",
        "0",
        "--out",
        tmp_path,
        "--resume",
    ]
    with subprocess.Popen(
        [HANSA, *words, "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:
        for _ in range(30):
            child.stdout.readline()
        child.kill()
    lost = len((tmp_path / "ledger.csv").read_text().splitlines()) - 1
    end = last(*words)
    assert lost >= 30 and end["round"] == 400 - lost and end["epsilon"] <= 2
    assert "budget" in refused(*words)


def test_the_secure_sum_is_the_mean_but_for_its_range(toy):
    words = ["train", toy.folder, "--algorithm", "fedavg", "--rounds", 5]
    secure = last(*words, "--secure-aggregation")
    assert secure["test_loss"] == pytest.approx(last(*words)["test_loss"], abs=1e-5)
    assert secure["aggregator_clipped"] == 0
    assert (
        last(*words, "--aggregator", "secure-sum", "--set", "secure_range=1e-9")[
            "aggregator_clipped"
        ]
        == 1
    )
    assert "no cryptography" in run(*words, "--secure-aggregation").stderr
    assert "secure sum" in refused(*words, "--secure-aggregation", "--aggregator", "median")


@pytest.mark.parametrize(("clients", "warns"), [(3, True), (100, False)])
def test_noise_that_swamps_a_few_clients_gets_a_warning(clients, warns):
    said = run("train", f"synthetic:{clients}", "--noise-multiplier=5", "--rounds=1").stderr
    assert ("--privacy-unit example" in said) == warns
