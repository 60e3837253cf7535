"""Trees with privacy for each example: what they charge, what they release, and what they learn."""

import json
import math

import numpy as np
import pytest
from conftest import last, refused, run, write_schema, write_table
from safetensors.numpy import load_file
from scipy import optimize, stats
from servers import workers

BOUNDS = {"a": (-1, 1), "b": (0, 1000), "idle": (-1, 1), "arm": ["p", "q", "r"]}
LABELS = {"ill": ["no", "yes"], "stage": ["i", "ii", "iii"], "score": (-10, 10), "visits": (0, 60)}


def make_rows(count, seed):
    """`a` acts through its size alone, `b` is skewed and has gaps, and `idle` does nothing."""
    random = np.random.default_rng(seed)
    a, idle = random.uniform(-1, 1, (2, count))
    b, arm = np.exp(random.normal(1, 1, count)), random.choice(BOUNDS["arm"], count)
    signal = 4 * np.abs(a) - 2 + np.sign(b - 3) / 2 + (arm == "q") / 2
    score = signal + random.normal(0, 0.3, count)
    return {
        "a": a,
        "b": np.where(random.random(count) < 0.05, "", b.astype(str)),
        "idle": idle,
        "arm": arm,
        "ill": np.where(score > 0, "yes", "no"),
        "stage": np.array(LABELS["stage"])[np.digitize(score, [-0.6, 0.8])],
        "score": score,
        "visits": random.poisson(np.exp(signal / 2 + 1)),
        "site": np.arange(count) % 4,
    }


def training(folder, rows, label="ill"):
    schema = write_schema(folder / "schema.json", **BOUNDS, **{label: LABELS[label]})
    table = write_table(folder / "rows.csv", **rows)
    return ["train", table, "--client-column=site", "--label", label, *schema]


def weights(folder):
    found = load_file(folder / "model.safetensors")
    return {name.split(".")[-1]: tensor for name, tensor in found.items()}


def edited(folder, old, new):
    """The flag for a copy of the trees whose private round has that one change."""
    source = run("show", "private_trees").stdout
    assert source.count(old) == 1
    (folder / "own.hansa").write_text(source.replace(old, new))
    own = 'import "own.hansa" as private_trees'
    (folder / "my.hansa").write_text(
        run("show", "trees").stdout.replace("import private_trees", own)
    )
    return f"--model={folder / 'my.hansa'}"


def released(folder, words):
    """Every number that the server gets in a first round, which the copy keeps as its tree."""
    tallies = "select(iota(shape(added.gains)[1]) == 0, totals.filled, totals.unfilled)"
    by_leaf = "leaves = totals.leaves[:1], covers = totals.leaves[1:]"
    kept = f"(..added, {by_leaf}, gains = insert_axes({tallies}, 0))"
    model = edited(folder, "state.model.weights, added)", f"state.model.weights, {kept})")
    run(*words, model, "--rounds=1", "--out", folder / "run")
    found = weights(folder / "run")
    return np.concatenate([found["leaves"][0, 0], found["covers"][0, 0], found["gains"][0, 0, :2]])


def gaussian_epsilon(mu, delta=1e-5):
    """Balle and Wang, 2018."""

    def excess(epsilon):
        below = stats.norm.cdf(-mu / 2 - epsilon / mu)
        return stats.norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * below - delta

    return optimize.brentq(excess, 0, 100)


def test_the_noise_that_is_added_is_the_noise_that_is_charged(tmp_path):
    words = [*training(tmp_path, make_rows(40, 0)), "--epsilon=1", "--sampling-rate=1"]
    sums = released(tmp_path, [*words, "--set=depth=10", "--set=bins=4"])
    (charge,) = np.loadtxt(tmp_path / "run/ledger.csv", delimiter=",", ndmin=2)
    assert (charge[1], charge[3]) == (1, 1)
    assert gaussian_epsilon(1 / charge[0]) == pytest.approx(1, rel=2e-3)
    assert gaussian_epsilon(1 / charge[0]) <= 1
    # The first tree has one leaf, so the others hold only the noise of the four clients.
    noise = np.delete(sums[:-2], [0, 1024]) / (2 * charge[0])
    assert noise.std() == pytest.approx(1, abs=0.09)
    assert stats.kstest(noise, "norm").pvalue > 1e-7


@pytest.mark.parametrize("label, odd", [("ill", "yes"), ("score", 1e30)])
def test_one_row_moves_a_rounds_sums_by_at_most_one(tmp_path, label, odd):
    rows, sums = make_rows(41, 1), []
    rows[label][-1], rows["a"][-1] = odd, 1e30
    for count in 40, 41:
        (folder := tmp_path / str(count)).mkdir()
        words = training(folder, {name: cells[:count] for name, cells in rows.items()}, label)
        words += ["--noise-multiplier=1", "--noise-seed=0", "--sampling-rate=1", "--clip=0.01"]
        sums.append(released(folder, words))
    assert np.linalg.norm(sums[1] - sums[0]) <= 1 + 1e-5
    assert label == "score" or np.linalg.norm(sums[1] - sums[0]) > 0.99


def test_rounds_compose_and_a_run_resumes_and_goes_on(tmp_path):
    words = [*training(tmp_path, make_rows(400, 2)), "--model=trees", "--set=depth=3"]
    words += ["--noise-multiplier=4", "--noise-seed=3", "--sampling-rate=1"]
    done = run(*words, "--rounds=6", "--out", tmp_path / "whole", "--json")
    assert "1 noised sum a round" in done.stderr and "batch" not in done.stderr
    end = json.loads(done.stdout.splitlines()[-1])
    assert end["epsilon"] == pytest.approx(gaussian_epsilon(6**0.5 / 4), rel=1e-4)
    assert not any("loss" in name or "examples" in name for name in end)
    run(*words, "--rounds=3", "--out", tmp_path / "parts")
    assert last("train", "--resume", "--rounds=6", "--out", tmp_path / "parts")["round"] == 6
    whole = weights(tmp_path / "whole")
    np.testing.assert_equal(weights(tmp_path / "parts"), whole)
    more = last(*words, "--rounds=3", "--init", tmp_path / "whole", "--out", tmp_path / "more")
    assert more["epsilon"] == pytest.approx(gaussian_epsilon(9**0.5 / 4), rel=1e-4)
    np.testing.assert_equal(weights(tmp_path / "more")["leaves"][:6], whole["leaves"])


LEAKS = {
    "count": ("client), 1.0)", "client), real(count_examples(client.data)))"),
    "unsampled": ("private_sample(client.data, problem.privacy.rate, client.key)", "client.data"),
    "between rows": (
        "{ terms_of(problem, told, row) }",
        "{ terms_of(problem, told, row) / real(count_examples(client.data)) }",
    ),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_copy_that_leaks_is_refused(tmp_path, leak):
    words = [*training(tmp_path, make_rows(40, 0)), "--noise-multiplier=1", "--set=depth=1"]
    assert "no private sum has covered" in refused(*words, edited(tmp_path, *LEAKS[leak]))


@pytest.mark.parametrize(
    "flag, word, status",
    [
        ("--set=min_gain=1", "no `min_gain`", 1),
        ("--set=sample_rows=0.5", "--sampling-rate", 1),
        ("--set=depth=11", "at most 10", 1),
        ("--batch-size=64", "no batches", 2),
        ("--privacy-unit=client", "not a whole client", 2),
    ],
)
def test_what_has_no_meaning_is_refused(tmp_path, flag, word, status):
    words = [*training(tmp_path, make_rows(40, 0)), "--model=trees", "--epsilon=1"]
    assert word in refused(*words, flag, status=status)


@pytest.mark.long
def test_sites_with_a_budget_train_under_masks_and_charge(network, tmp_path):
    schema = write_schema(tmp_path / "schema.json", **BOUNDS, stage=LABELS["stage"])
    files = [write_table(tmp_path / f"{i}.csv", **make_rows(60, i)) for i in range(3)]
    sites = network.sites(files, "--label=stage", *schema, "--max-epsilon=1.2")
    words = ["train", *workers(*sites), "--epsilon=1", "--rounds=3", "--set=depth=2"]
    flags = ["--model=trees", "--sampling-rate=1", "--class-weight=i=2,ii=1,iii=1"]
    done = run(*words, *flags, "--out", tmp_path / "run")
    assert "every sum masked" in done.stderr
    assert weights(tmp_path / "run")["leaves"].shape == (3, 3, 4)
    for site in sites:
        charges = np.loadtxt(site.folder / "ledger.csv", delimiter=",")
        mu = np.sqrt(np.sum(charges[:, 3] / charges[:, 0] ** 2))
        assert gaussian_epsilon(mu) == pytest.approx(1, rel=2e-3)
    assert "past its budget" in refused(*words, "--model=trees")


@pytest.mark.long
def test_a_budget_lets_only_the_walk_take_any_number_of_rounds(network, tmp_path):
    """The reshape would fail only once a row was drawn."""
    schema = write_schema(tmp_path / "schema.json", **BOUNDS, ill=LABELS["ill"])
    table = write_table(tmp_path / "rows.csv", **make_rows(60, 0))
    site = network.serve(
        "--data", table, "--label=ill", *schema, "--max-epsilon=9", "--trust-coordinator"
    )
    words = ["train", *workers(site), "--noise-multiplier=5", "--rounds=2", "--set=depth=2"]
    assert last(*words, "--model=trees")["round"] == 2
    old = "told.weights.base + "
    model = edited(tmp_path, old, f"reduce_sum(row.x * reshape(told.weights.gains, [4])) + {old}")
    assert "could fail on some rows" in refused(*words, model)


def scores(folder, label, *flags):
    test = write_table(folder / "test.csv", **(rows := make_rows(1000, 5)))
    words = [*training(folder, make_rows(5000, 4), label), "--model=trees", "--test", test]
    words += ["--noise-multiplier=3", "--noise-seed=0", "--rounds=30", "--eval-every=0"]
    return last(*words, *flags, "--out", folder / "run"), rows[label]


@pytest.mark.long
@pytest.mark.parametrize("label, least", [("ill", 0.85), ("stage", 0.7)])
def test_classes_are_learned_far_past_the_majority(tmp_path, label, least):
    found, labels = scores(tmp_path, label)
    assert found["epsilon"] < 2.5
    assert np.unique(labels, return_counts=True)[1].max() / len(labels) < 0.6
    assert found["test_accuracy"] > least
    model = weights(tmp_path / "run")
    for name in "gains", "covers":
        assert np.isfinite(model[name]).all() and model[name].min() >= 0
    assert model["gains"][model["columns"] == 0].sum() > model["gains"][model["columns"] == 2].sum()


@pytest.mark.long
def test_numbers_counts_and_quantiles_beat_their_best_constants(tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
    found, y = scores(tmp_path / "a", "score", "--task=regression")
    assert found["test_rmse"] < 0.5 * y.std()
    found, y = scores(tmp_path / "b", "visits", "--task=poisson")
    assert found["test_deviance"] < 0.7 * 2 * np.mean(y * np.log(np.maximum(y, 1e-9) / y.mean()))
    found, y = scores(tmp_path / "c", "score", "--task=quantile")
    shares = np.array([0.1, 0.5, 0.9])
    misses = y[:, None] - np.quantile(y, shares)
    assert found["test_pinball"] < 0.7 * np.mean(misses * shares + np.maximum(-misses, 0))
    assert 0.7 < found["test_coverage"] < 0.93


@pytest.mark.long
def test_directions_and_class_weights_are_honoured(tmp_path):
    def chances(name, *flags):
        (folder := tmp_path / name).mkdir()
        scores(folder, "ill", "--set=depth=4", *flags)
        line = {"a": np.linspace(-1, 1, 101), "b": [3] * 101, "idle": [0] * 101, "arm": ["p"] * 101}
        text = run("predict", folder / "run", write_table(folder / "line.csv", **line)).stdout
        return np.array([float(row.split(",")[-1]) for row in text.splitlines()[1:]])

    free = chances("free")
    assert free[0] > free[50] + 0.3
    assert np.diff(chances("rising", "--set=increasing=a")).min() >= -1e-6
    assert chances("weighted", "--class-weight=no=1,yes=6").mean() > free.mean() + 0.05
