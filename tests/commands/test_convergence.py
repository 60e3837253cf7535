"""What training does when no flag says how: it converges, stops, and says so."""

import csv
import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from conftest import (
    HANSA,
    ROOT,
    hospitals,
    last,
    lines,
    refused,
    run,
    save_arrays,
    site_files,
    write_schema,
)
from safetensors.numpy import load_file, save_file
from servers import distance, workers
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
)
from sklearn.metrics import log_loss, mean_pinball_loss
from sklearn.utils.class_weight import compute_class_weight

CORRELATED = [ROOT / "tests/fixtures/cases/correlated.csv", "--client-column", "site"]
CORRELATED += ["--label", "gained", "--test-every", "5"]
FEATURES = ["age", "before", "after", "arm"]


def plain_logistic(**options):
    return LogisticRegression(C=1e12, tol=1e-10, solver="newton-cg", max_iter=1000, **options)


class Study:
    """Two nearly equal measurements, a category with gaps, and a label for every task."""

    def __init__(self, path, count=900):
        random = np.random.default_rng(1)
        age, before = random.normal(60, 12, count), random.normal(80, 10, count)
        after = before + random.normal(0, 1, count)
        arm = random.choice(["a", "b", "c", None], count, p=[0.45, 0.25, 0.2, 0.1])
        effect = 0.04 * (age - 60) + 0.7 * (after - before) + 0.8 * (arm == "b")
        noisy = effect[:, None] + random.logistic(size=(count, 3))
        self.frame = pd.DataFrame(
            {"age": age, "before": before, "after": after, "arm": arm}
        ).assign(
            ill=np.where(noisy[:, 0] > 1.5, "yes", "no"),
            cough=np.where(noisy[:, 1] > 0, "yes", "no"),
            grade=np.array(["low", "mid", "top"])[np.digitize(noisy[:, 2], [-0.5, 1.5])],
            score=100 + 10 * noisy[:, 0],
            visits=random.poisson(np.exp(1 + effect / 2)),
            site=np.digitize(noisy[:, 0], [-3, 0, 3]),
        )
        self.frame.to_csv(path, index=False)
        self.path = path
        numbers = self.frame[FEATURES[:3]]
        self.x = np.hstack([(numbers - numbers.mean()) / numbers.std(ddof=0), pd.get_dummies(arm)])

    def flags(self, label, clients=("--client-column", "site")):
        return ["train", self.path, *clients, "--label", label, "--features", ",".join(FEATURES)]

    def fit(self, folder, label, *more, **clients):
        """Trains on all the rows, and gives the model's outputs for them."""
        end = last(*self.flags(label, **clients), "--test-fraction", 0, "--out", folder, *more)
        assert end["converged"] is True
        weights = load_file(folder / "model.safetensors")
        return self.x @ weights["kernel"].T + weights["bias"]


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "study.csv")


def record_of(folder):
    return json.loads((folder / "run.json").read_text())


def model_of(folder):
    return (folder / "model.safetensors").read_bytes()


def rounds_of(folder):
    with (folder / "metrics.csv").open() as file:
        return [{**row, "seconds": None} for row in csv.DictReader(file)]


def log_odds(folder):
    kernel = load_file(folder / "model.safetensors")["kernel"]
    return kernel[1] - kernel[0]


# ---- The pooled fit ----


def test_nearly_equal_columns_are_told_apart():
    end = last("train", *CORRELATED)
    assert end["test_accuracy"] > 0.91 and end["converged"] is True and end["round"] < 100


@pytest.mark.parametrize(
    "clients",
    [
        ("--client-column", "site"),
        ("--partition", "iid:1"),
        ("--partition", "dirichlet:7,0.1"),
        ("--partition", "iid:300"),
    ],
)
def test_odds_ratios_are_those_of_the_pooled_rows(study, tmp_path, clients):
    outputs = study.fit(tmp_path / "run", "ill", clients=clients)
    pooled = plain_logistic().fit(study.x, study.frame.ill)
    np.testing.assert_allclose(log_odds(tmp_path / "run"), pooled.coef_[0], rtol=2e-3, atol=2e-4)
    np.testing.assert_allclose(outputs @ [-1, 1], pooled.decision_function(study.x), atol=2e-3)


def test_odds_ratios_at_four_hospitals(tmp_path):
    run("train", *hospitals(), "--test-fraction", 0, "--out", tmp_path / "run")
    rows = pd.concat(pd.read_csv(file, header=None, na_values="?") for file in hospitals()[:4])
    rows = rows.drop(columns=[10, 11, 12]).dropna()
    x = rows.drop(columns=13)
    pooled = plain_logistic().fit((x - x.mean()) / x.std(ddof=0), rows[13] > 0)
    np.testing.assert_allclose(log_odds(tmp_path / "run"), pooled.coef_[0], atol=1e-4)


def test_classes_and_labels_reach_their_pooled_fits(study, tmp_path):
    x, frame = study.x, study.frame
    odds = np.exp(study.fit(tmp_path / "classes", "grade"))
    expected = plain_logistic().fit(x, frame.grade).predict_proba(x)
    np.testing.assert_allclose(odds / odds.sum(1, keepdims=True), expected, atol=1e-3)
    logits = study.fit(tmp_path / "labels", "ill,cough", "--task", "multi-label")
    expected = [plain_logistic().fit(x, frame[y]).decision_function(x) for y in ("ill", "cough")]
    np.testing.assert_allclose(logits.T, expected, atol=2e-3)


def test_numbers_reach_their_pooled_fits(study, tmp_path):
    x, score, visits = study.x, study.frame.score, study.frame.visits
    y = (score - score.mean()) / score.std(ddof=0)
    found = study.fit(tmp_path / "mean", "score")[:, 0]
    np.testing.assert_allclose(found, LinearRegression().fit(x, y).predict(x), atol=1e-3)
    found = visits.mean() * np.exp(study.fit(tmp_path / "count", "visits", "--task", "poisson"))
    expected = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10).fit(x, visits)
    np.testing.assert_allclose(found[:, 0], expected.predict(x), rtol=1e-3)
    found = study.fit(tmp_path / "tail", "score", "--task", "quantile", "--set", "quantiles=0.8")
    best = QuantileRegressor(quantile=0.8, alpha=0).fit(x, y).predict(x)
    losses = [mean_pinball_loss(y, each, alpha=0.8) for each in (found, best)]
    assert losses[0] < 1.001 * losses[1]


def test_a_task_in_its_own_units_converges(study, tmp_path):
    task = tmp_path / "raw.hansa"
    task.write_text("""
pub let inputs = (x = "features")
pub let labels = (y = float32)
pub fn create(data) { (outputs = 1, loss = fn(z, y) { square(reshape_like(z, y) - 1000 * y) }) }
""")
    found = study.fit(tmp_path / "run", "score", "--task", task)[:, 0]
    expected = LinearRegression().fit(study.x, 1000 * study.frame.score).predict(study.x)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_arrays_need_no_scaling(tmp_path):
    random = np.random.default_rng(0)
    z = random.normal(size=(500, 3))
    x = (z * [1e-3, 1, 300] + [0, 50, 2000]).astype("f")
    y = (z.sum(1) + random.logistic(size=500) > 0).astype(int)
    data = save_arrays(tmp_path / "data", x=x, y=y, client=np.arange(500) % 3)
    run("train", data, "--test-fraction", 0, "--out", tmp_path / "run")
    expected = plain_logistic().fit(z, y).coef_[0]
    np.testing.assert_allclose(log_odds(tmp_path / "run") * [1e-3, 1, 300], expected, rtol=5e-3)


@pytest.mark.parametrize("kind", ["separable", "many levels", "one pure level"])
def test_unsettled_weights_test_as_well_as_with_the_usual_penalty(tmp_path, kind):
    random = np.random.default_rng(2)
    count, width, levels = {"separable": (250, 40, 2), "many levels": (2000, 2, 300)}.get(
        kind, (1000, 2, 3)
    )
    x, level = random.normal(size=(count, width)), random.integers(levels, size=count)
    y = 3 * x[:, 0] + random.normal(size=levels)[level] + random.logistic(size=count) / 2 > 0
    if kind == "one pure level":
        level[:5], y[:5] = levels, [False, False, False, False, True]
    frame = pd.DataFrame(x).add_prefix("x").assign(level=[f"L{i}" for i in level], y=y.astype(int))
    is_test = np.arange(count) % 5 == 4
    frame[~is_test].to_csv(tmp_path / "train.csv", index=False)
    frame[is_test].to_csv(tmp_path / "test.csv", index=False)
    flags = ["--partition", "iid:3", "--label", "y", "--categorical", "level"]
    end = last("train", tmp_path / "train.csv", "--test", tmp_path / "test.csv", *flags)
    x = np.hstack([x, pd.get_dummies(level)])
    usual = LogisticRegression(max_iter=1000).fit(x[~is_test], y[~is_test])
    assert end["converged"] is True
    assert end["test_loss"] < 1.15 * log_loss(y[is_test], usual.predict_proba(x[is_test]))


def test_any_start_reaches_the_same_fit(study, tmp_path):
    run(*study.flags("ill"), "--test-fraction", 0, "--client-lr", 3, "--out", tmp_path / "rough")
    cold = study.fit(tmp_path / "cold", "ill")
    warm = study.fit(tmp_path / "warm", "ill", "--init", tmp_path / "rough")
    np.testing.assert_allclose(warm @ [-1, 1], cold @ [-1, 1], atol=2e-3)


def test_baselines_converge_too():
    scores = last("train", *CORRELATED, "--baselines")["baselines"]
    assert scores["pooled"] == scores["federated"] and scores["local_only"] > 0.85


def test_other_models_can_be_fitted_exactly():
    assert (
        last("train", *CORRELATED, "--model", "mlp:4", "--algorithm", "lbfgs")["train_loss"] < 0.2
    )


# ---- Choosing ----


@pytest.mark.parametrize(
    "flags",
    [
        "--client-lr 0.1",
        "--server-optimizer sgd",
        "--aggregator mean",
        "--epochs 1",
        "--batch-size 32",
        "--clients-per-round 100",
        "--dropout-rate 0",
        "--set server_momentum=0",
        "--set stepping.client-weight-decay=0",
    ],
)
def test_a_flag_of_fedavg_keeps_fedavg(tmp_path, flags):
    named = run("train", *CORRELATED, "--algorithm", "fedavg", "--out", tmp_path / "named")
    history = lines("train", *CORRELATED, *flags.split(), "--out", tmp_path / "implied")
    assert model_of(tmp_path / "implied") == model_of(tmp_path / "named")
    assert len(history) == 100 and "converged" not in {
        **history[-1],
        **record_of(tmp_path / "named"),
    }
    assert "converged" not in named.stderr and "default" not in named.stderr


def test_a_flag_that_changes_the_algorithm_is_named():
    said = run("train", *CORRELATED, "--batch-size", 64).stderr
    assert "--batch-size" in said and "lbfgs" in said


@pytest.mark.parametrize(
    "flags", ["--client-lr 1", "--steps 2", "--aggregator median", "--set server_momentum=0.5"]
)
def test_the_pooled_fit_refuses_what_it_would_ignore(flags):
    message = refused("train", *CORRELATED, "--algorithm", "lbfgs", *flags.split(), status=2)
    assert "--algorithm fedavg" in message


def test_a_large_population_is_sampled():
    assert "fedavg: 100 of 1000000" in run("train", "synthetic:1000000", "--rounds", 1).stderr
    assert "lbfgs: 300 of 300" in run("train", "synthetic:300", "--rounds", 1).stderr


def test_a_private_run_has_fixed_rounds_and_no_verdict(table, tmp_path):
    schema = write_schema(tmp_path / "schema.json", age=(20, 80), outcome=["ill", "well"])
    words = ["train", table, "--client-column", "site", "--label", "outcome", "--features", "age"]
    words += [*schema, "--epsilon", 8, "--privacy-unit", "example"]
    history = lines(*words, "--class-weight", "ill=2", "--out", tmp_path / "run")
    assert len(history) == 100 and "converged" not in {**history[-1], **record_of(tmp_path / "run")}
    for flags in "--patience=2", "--until-converged", "--algorithm=lbfgs":
        assert "privacy" in refused(*words, flags, status=2)
    assert "epsilon" in refused(*words, "--class-weight", "balanced", status=2)


# ---- Stopping ----


def test_given_rounds_all_run_and_are_judged(tmp_path):
    short = run("train", *CORRELATED, "--rounds", 3, "--out", tmp_path / "run")
    assert "had not converged" in short.stderr and "--resume --rounds" in short.stderr
    assert record_of(tmp_path / "run")["converged"] is False
    history = lines("train", "--resume", "--out", tmp_path / "run", "--rounds", 70)
    assert [line["round"] for line in history] == list(range(4, 71))
    assert record_of(tmp_path / "run")["converged"] is True
    run("train", *CORRELATED, "--out", tmp_path / "default")
    assert model_of(tmp_path / "run") == model_of(tmp_path / "default")


@pytest.mark.parametrize("model", ["linear", "mlp:8"])
def test_resuming_and_threads_change_no_bit(study, tmp_path, model):
    words = [*study.flags("ill", ("--partition", "iid:9")), "--model", model]
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    count = last(*words, "--threads", 1, "--out", whole)["round"]
    assert record_of(whole)["converged"] is True and 10 < count < 1000
    run(*words, "--threads", 3, "--rounds", count - 7, "--until-converged", "--out", cut)
    assert record_of(cut)["converged"] is False
    assert last("train", "--resume", "--out", cut, "--rounds", 1000)["round"] == count
    assert lines("train", "--resume", "--out", cut, "--rounds", 2000) == []
    assert model_of(cut) == model_of(whole) and rounds_of(cut)[-1] == rounds_of(whole)[-1]
    assert record_of(cut)["converged"] is True and record_of(cut)["status"] == "finished"


def test_a_network_trains_while_it_makes_progress():
    assert last("train", *CORRELATED, "--model", "mlp:16")["test_accuracy"] > 0.85


@pytest.mark.long
def test_a_network_stops_before_it_has_learned_the_noise(study):
    words = [*study.flags("ill"), "--model", "mlp:64,64", "--where", "age>68"]
    done = run(*words, "--json")
    end = json.loads(done.stdout.splitlines()[-1])
    assert "test rows has stopped falling" in done.stderr and end["converged"] is True
    assert end["test_loss"] < last(*words, "--rounds", 1000)["test_loss"]


def test_an_algorithm_says_when_it_has_converged(tmp_path):
    mine = tmp_path / "mine.hansa"
    mine.write_text("""
pub fn init(parts, model, key) { (model = model, round = 0) }
pub fn round(parts, state, clients) {
  federated_map(fn(state) {
    (state = (..state, round = state.round + 1), metrics = (converged = state.round // 6))
  }, state)
}
""")
    history = lines("train", *CORRELATED, "--algorithm", mine)
    assert [line["converged"] for line in history] == [False] * 6 + [True]
    assert "test_loss" in history[-1]


# ---- Patience ----

RESTLESS = ["train", *CORRELATED, "--client-lr", 4, "--batch-size", 8]


@pytest.mark.parametrize("every", [1, 3])
def test_patience_keeps_the_best_model(tmp_path, every):
    tests = [x for x in lines(*RESTLESS, "--eval-every", every) if "test_loss" in x]
    losses = [test["test_loss"] for test in tests]
    stop = next(i for i in range(len(tests)) if i - np.argmin(losses[: i + 1]) == 3)
    best = tests[stop - 3]
    words = [*RESTLESS, "--patience", 3, *(["--eval-every", every] if every > 1 else [])]
    done = run(*words, "--out", tmp_path / "whole")
    assert f"test loss {best['test_loss']:.4f}" in done.stdout and "too good" in done.stderr
    assert f"that of round {best['round']}," in (tmp_path / "whole/report.html").read_text()
    record = record_of(tmp_path / "whole")
    assert (record["rounds_saved"], record["best_round"]) == (tests[stop]["round"], best["round"])
    run(*RESTLESS, "--rounds", best["round"], "--out", tmp_path / "plain")
    assert model_of(tmp_path / "whole") == model_of(tmp_path / "plain")

    for rounds in best["round"] - 1, best["round"] + 1, 100, 200:
        resumed = run(*words, "--out", tmp_path / "cut", "--resume", "--rounds", max(rounds, 1))
    assert model_of(tmp_path / "cut") == model_of(tmp_path / "whole")
    assert resumed.stdout == done.stdout
    assert "--eval-every" in refused(
        "train", "--out", tmp_path / "cut", "--resume", "--eval-every=7"
    )


def test_patience_needs_tests():
    words = ["train", *CORRELATED[:-2], "--patience", 2]
    assert "test rows" in refused(*words, "--test-fraction", 0, status=2)
    assert "--eval-every" in refused(*words, "--eval-every", 0, status=2)


# ---- Class weights ----


@pytest.mark.parametrize(
    ("label", "given", "weights"),
    [
        ("ill", "balanced", "balanced"),
        ("grade", "balanced", "balanced"),
        ("grade", "top=4,low=0.5", {"top": 4, "low": 0.5}),
    ],
)
def test_class_weights_are_scikit_learns(study, tmp_path, label, given, weights):
    odds = np.exp(study.fit(tmp_path / "run", label, "--class-weight", given))
    expected = plain_logistic(class_weight=weights).fit(study.x, study.frame[label])
    found = odds / odds.sum(1, keepdims=True)
    np.testing.assert_allclose(found, expected.predict_proba(study.x), atol=1e-3)


def test_class_weights_shape_any_algorithms_steps_but_no_test(toy, tmp_path):
    save_arrays(toy.folder, test_x=toy.x, test_y=toy.y)
    words = ["train", toy.folder, "--algorithm", "fedsgd", "--rounds", 1, "--class-weight"]
    run(*words, "balanced", "--client-lr", 0, "--out", tmp_path / "start")
    end = last(*words, "balanced", "--client-lr", 1, "--out", tmp_path / "end")
    before, after = (load_file(tmp_path / name / "model.safetensors") for name in ("start", "end"))

    def chances(model):
        odds = np.exp(toy.x @ model["kernel"].T + model["bias"])
        return odds / odds.sum(1, keepdims=True)

    weights = compute_class_weight("balanced", classes=np.arange(3), y=toy.y)[toy.y]
    gradient = (weights[:, None] * (chances(before) - np.eye(3)[toy.y])).T @ toy.x / len(toy.y)
    np.testing.assert_allclose(after["kernel"], before["kernel"] - gradient, atol=1e-5)
    assert end["test_loss"] == pytest.approx(log_loss(toy.y, chances(after)), rel=1e-5)


def test_class_weights_that_make_no_sense_are_refused(study):
    for given, words in {
        "even": "balanced",
        "maybe=2": "'no', 'yes'",
        "yes=0": "above 0",
        "yes=2x": "above 0",
        "yes=2,yes=3": "twice",
        "yes=2,": "list",
    }.items():
        assert words in refused(*study.flags("ill"), "--class-weight", given, status=2)
    assert "classes" in refused(*study.flags("score"), "--class-weight", "balanced", status=2)


# ---- At sites ----


def split_into_files(study, count):
    rows = study.frame[[*FEATURES, "ill"]]
    files = [study.path.with_name(f"site{i}.csv") for i in range(count)]
    for place, file in enumerate(files):
        rows[place::count].to_csv(file, index=False)
    return files


@pytest.mark.parametrize("masking", [[], ["--secure-aggregation"]])
@pytest.mark.long
def test_default_sites_reach_the_pooled_fit(study, network, tmp_path, masking):
    demand = ["--require-secure-aggregation"] if masking else []
    flags = ["--label", "ill", "--test-fraction", 0]
    sites = workers(*network.sites(split_into_files(study, 3), *flags, *demand))
    for weights in None, "balanced":
        more = [*masking, *(["--class-weight", weights] if weights else [])]
        assert last("train", *sites, *more, "--out", tmp_path / str(weights))["converged"] is True
        pooled = plain_logistic(class_weight=weights).fit(study.x, study.frame.ill)
        np.testing.assert_allclose(log_odds(tmp_path / str(weights)), pooled.coef_[0], atol=3e-3)


def test_sites_count_the_classes_that_they_train_on(network, tmp_path):
    files, flags = site_files("hospitals"), ["--label", "age", "--positive", ">60"]
    flags += ["--features", "weight", "--test-every", 4]
    sites = workers(*network.trusting_sites(files, *flags))
    weighted = ["--class-weight", "balanced", "--algorithm", "fedsgd", "--rounds", 3]
    run("train", *sites, *weighted, "--out", tmp_path / "sites")
    run("train", *files, *flags, *weighted, "--out", tmp_path / "here")
    assert distance(tmp_path / "sites", tmp_path / "here") < 1e-6


def test_the_fit_is_that_of_the_sites_that_remain(study, network, tmp_path):
    sites = network.sites(split_into_files(study, 3), "--label", "ill", "--test-fraction", 0)
    words = [HANSA, "train", *workers(*sites), "--min-sites=2", "--deadline=1", "--json"]
    with subprocess.Popen([*words, "--out", tmp_path / "run"], stdout=subprocess.PIPE) as child:
        for _ in range(3):
            child.stdout.readline()
        sites[2].kill()
        end = json.loads(child.stdout.readlines()[-1])
    assert end["converged"] is True and end["examples"] == 600
    remain = np.arange(900) % 3 != 2
    pooled = plain_logistic().fit(study.x[remain], study.frame.ill[remain])
    np.testing.assert_allclose(log_odds(tmp_path / "run")[:3], pooled.coef_[0, :3], atol=0.02)


def test_workers_give_the_same_fit(study, network, tmp_path):
    run(*study.flags("ill"), "--out", tmp_path / "here")
    run(*study.flags("ill"), *workers(network.serve(), network.serve()), "--out", tmp_path / "far")
    assert distance(tmp_path / "here", tmp_path / "far") < 1e-3


def test_the_pooled_baseline_takes_as_many_steps_as_all_the_clients(toy):
    """Each of five clients takes one step a round, so the pooled model takes ten in all."""
    y = toy.x @ np.array([1, 2, 3, 4], "f")
    data = save_arrays(toy.folder, y=y)
    flags = ["--task=regression", "--algorithm=fedavg", "--batch-size=100", "--rounds=2"]
    flags += ["--test", data, "--client-lr=0.05", "--client-clip=100"]
    zeros = {"kernel": np.zeros((1, 4), "f"), "bias": np.zeros(1, "f")}
    save_file(zeros, start := data.with_name("zeros.safetensors"))
    found = last("train", data, *flags, "--init", start, "--baselines")["baselines"]

    x, target, weights = np.c_[toy.x, np.ones(len(y))], (y - y.mean()) / y.std(), np.zeros(5)
    for _ in range(10):
        weights -= 0.05 * 2 * x.T @ (x @ weights - target) / len(y)
    rmse = y.std() * np.mean((x @ weights - target) ** 2) ** 0.5
    assert found["pooled"] == pytest.approx(rmse, 1e-3)
