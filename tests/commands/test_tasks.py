"""Tasks are modules: a copy is the original, and each agrees with scikit-learn."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, last, lines, overriding, refused, run, save_arrays, write_schema
from safetensors.numpy import load_file
from scipy.optimize import minimize
from servers import distance, workers
from sklearn import linear_model, metrics
from wire import Message

RANDOM = np.random.default_rng(4)
ROWS = 600
X = (RANDOM.normal(size=(ROWS, 3)) * [1, 10, 0.1] + [0, 50, 3]).round(3)
Z = (X - X.mean(0)) / X.std(0)
NOISE = RANDOM.normal(size=(ROWS, 7))
HAZARD = np.exp(0.5 * Z[:, 0] - 0.3 * Z[:, 1])
DEATH, LAST_SEEN = RANDOM.exponential(1 / HAZARD), RANDOM.exponential(2, ROWS)
LABELS = {
    "kind": np.array(["a", "b", "c"])[(Z + NOISE[:, :3]).argmax(1)],
    "cough": (Z[:, 0] + NOISE[:, 3] > 0).astype(int),
    "fever": (Z[:, 1] - Z[:, 2] + NOISE[:, 4] > 1).astype(int),
    "height": (170 + 8 * Z[:, 0] + 5 * NOISE[:, 5]).round(2),
    "salt": (0.01 * (Z[:, 1] + NOISE[:, 6])).round(6),
    "visits": RANDOM.poisson(np.exp(2 + 0.5 * Z[:, 0] - 0.2 * Z[:, 2])),
    "years": np.minimum(DEATH, LAST_SEEN).round(4),
    "died": np.where(DEATH < LAST_SEEN, "yes", "no"),
}
COLUMNS = {"site": RANDOM.choice(list("nsw"), ROWS, p=[0.5, 0.3, 0.2])}
COLUMNS |= {"u": X[:, 0], "v": X[:, 1], "w": X[:, 2], **LABELS}
DATA = ["all.csv", "--client-column=site", "--features=u,v,w"]
# Gradient descent on the pooled rows, to its end.
EXACT = ["--algorithm=fedsgd", "--test-fraction=0", "--client-clip=0", "--client-lr=0.4"]
EXACT += ["--rounds=1500", "--checkpoint-every=0"]
TASKS = {
    "classification": [*DATA, "--label=kind"],
    "regression": [*DATA, "--label=height"],
    "multi-label": [*DATA, "--label=cough,fever"],
    "multi-regression": [*DATA, "--label=height", "--label=salt"],
    "poisson": [*DATA, "--label=visits"],
    "quantile": [*DATA, "--label=height"],
    "clustering": DATA,
    "next-character": ["all.csv", "--client-column=site", "--text=died", "--model=lstm:4,4"],
}
NEW_TASKS = ["multi-label", "multi-regression", "poisson", "quantile"]
SURVIVAL, TOKEN_COLUMNS, WEIGHTED = re.findall(
    r"(?s)```hansa\n(.*?)```", (ROOT / "docs/tasks.md").read_text()
)


def write_table(path, columns, chosen=slice(None)):
    with Path(path).open("w", newline="") as file:
        rows = zip(*(column[chosen] for column in columns.values()), strict=True)
        csv.writer(file).writerows([columns, *rows])
    return path


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("all.csv", COLUMNS)


def labels(*names):
    return np.stack([LABELS[name] for name in names], 1)


def predicted(run_folder, data="all.csv"):
    """The columns of the CSV, by heading."""
    rows = list(csv.DictReader(run("predict", run_folder, data).stdout.splitlines()))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def numbers(columns, *names):
    return np.stack([columns[name].astype(float) for name in names], 1)


def fit(task, *flags):
    run("train", *TASKS[task], "--task", task, *overriding(EXACT, *flags), "--out=run")
    return predicted("run"), last("eval", "run", "all.csv", "--all-rows")


def untimed(history):
    """Also without the verdict, which a run gives in what was then its last line."""
    return [{**line, "seconds": None, "converged": None} for line in history]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.long
def test_a_copy_gives_the_same_bits_and_its_run_outlives_it(task):
    copy = Path("mine.hansa")
    copy.write_text(run("show", task).stdout)
    train = ["train", *TASKS[task], "--eval-every=2"]
    whole = lines(*train, "--rounds=4", "--task", task, "--out=original")
    begun = lines(*train, "--rounds=2", "--task", copy, "--out=copy")
    copy.unlink()
    resumed = lines("train", "--resume", "--out=copy", "--rounds=4")
    assert untimed(begun + resumed) == untimed(whole)
    assert distance(Path("original"), Path("copy")) == 0
    assert last("eval", "copy", "all.csv") == last("eval", "original", "all.csv")
    if task != "next-character":
        assert lines("predict", "copy", "all.csv") == lines("predict", "original", "all.csv")
        for name in "copy", "original":
            run("export", name, "-o", f"{name}.onnx")
        graphs = [Message(path.read_bytes()).get(7) for path in Path().glob("*.onnx")]
        assert graphs[0] and graphs[0] == graphs[1]


def test_classification_is_multinomial_regression():
    found, scores = fit("classification")
    y = LABELS["kind"]
    chances = linear_model.LogisticRegression(C=1e12, tol=1e-10).fit(Z, y).predict_proba(Z)
    ours = numbers(found, "probability_a", "probability_b", "probability_c")
    np.testing.assert_allclose(ours, chances, atol=1e-4)
    assert scores["auc"] == pytest.approx(
        metrics.roc_auc_score(y, chances, multi_class="ovr"), 1e-4
    )
    assert scores["loss"] == pytest.approx(metrics.log_loss(y, chances), 1e-5)


def test_the_auc_counts_a_tie_as_half():
    columns = {"arm": np.array(list("pqr"))[np.digitize(Z[:, 0], [-1, 0])], "y": LABELS["cough"]}
    run("train", write_table("ties.csv", columns), "--label=y", "--partition=iid:2", "--out=run")
    chances = numbers(predicted("run", "ties.csv"), "probability_1")
    assert len(np.unique(chances)) == 3
    expected = metrics.roc_auc_score(columns["y"], chances)
    assert last("eval", "run", "ties.csv", "--all-rows")["auc"] == pytest.approx(expected)


def test_multi_label_is_a_logistic_regression_for_each_label():
    found, scores = fit("multi-label", "--client-lr=2")
    y, oracle = labels("cough", "fever"), linear_model.LogisticRegression(C=1e12, tol=1e-10)
    chances = np.stack([oracle.fit(Z, each).predict_proba(Z)[:, 1] for each in y.T], 1)
    ours = numbers(found, "probability_cough", "probability_fever")
    np.testing.assert_allclose(ours, chances, atol=1e-4)
    assert list(found["prediction_fever"] == "1") == list(ours[:, 1] > 0.5)
    assert scores["loss"] == pytest.approx(metrics.log_loss(y.ravel(), chances.ravel()), 1e-5)
    assert scores["accuracy"] == pytest.approx(1 - metrics.hamming_loss(y, ours > 0.5))
    assert scores["f1"] == pytest.approx(metrics.f1_score(y, ours > 0.5, average="micro"))
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(y, chances), 1e-4)


def test_several_targets_are_least_squares_in_their_own_units():
    found, scores = fit("multi-regression")
    y = labels("height", "salt")
    expected = linear_model.LinearRegression().fit(X, y).predict(X)
    ours = numbers(found, "prediction_height", "prediction_salt")
    np.testing.assert_allclose(ours / y.std(0), expected / y.std(0), atol=1e-4)
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, expected), 1e-5)
    assert scores["r2"] == pytest.approx(metrics.r2_score(y, expected), 1e-5)


def test_counts_are_a_poisson_regression():
    found, scores = fit("poisson")
    y = LABELS["visits"]
    expected = linear_model.PoissonRegressor(alpha=0, tol=1e-10).fit(Z, y).predict(Z)
    np.testing.assert_allclose(found["prediction"].astype(float), expected, rtol=1e-4)
    assert scores["deviance"] == pytest.approx(metrics.mean_poisson_deviance(y, expected), 1e-4)
    assert "nothing below 0" in refused("train", *DATA, "--task=poisson", "--label=salt")


def test_quantiles_minimise_the_pinball_loss():
    schedule = [
        "--set=client_schedule=cosine",
        "--set=decay_rounds=1500",
        "--set=decay_factor=0.01",
    ]
    found, scores = fit("quantile", "--set=quantiles=[0.25, 0.9]", *schedule)
    y, ours, losses = LABELS["height"], numbers(found, "prediction_0.25", "prediction_0.9"), []
    for share, column in zip([0.25, 0.9], ours.T, strict=True):
        expected = linear_model.QuantileRegressor(quantile=share, alpha=0).fit(Z, y).predict(Z)
        np.testing.assert_allclose(column, expected, atol=0.2)
        losses.append(metrics.mean_pinball_loss(y, expected, alpha=share))
    assert scores["pinball"] == pytest.approx(np.mean(losses), 1e-4)
    assert scores["coverage"] == pytest.approx(0.65, abs=0.015)
    words = ["train", *TASKS["quantile"], "--task=quantile", "--set=quantiles=[50]"]
    assert "between 0 and 1" in refused(*words)
    assert "must rise" in refused(*words[:-1], "--set=quantiles=[0.5, 0.5]")


def test_predicted_quantiles_never_cross():
    shares = [0.48, 0.49, 0.5, 0.51]
    train = ["train", *TASKS["quantile"], "--task=quantile", f"--set=quantiles={shares}"]
    run(*train, "--rounds=1", "--out=run")
    found = numbers(predicted("run"), *(f"prediction_{share}" for share in shares))
    assert (np.diff(found) >= 0).all() and (np.diff(found) > 0).any()
    y = LABELS["height"]
    losses = [metrics.mean_pinball_loss(y, found[:, i], alpha=q) for i, q in enumerate(shares)]
    assert last("eval", "run", "all.csv", "--all-rows")["pinball"] == pytest.approx(
        np.mean(losses), 1e-5
    )


def test_several_labels_get_the_checks_that_one_does():
    never = np.zeros(ROWS, int)
    more = {"copy": LABELS["fever"], "inches": LABELS["height"] / 2.54, "no": never, "nor": never}
    write_table("all.csv", COLUMNS | more)
    train = ["train", *DATA, "--features=copy,inches", "--rounds=1"]
    flags = [*train, "--task=multi-label"]
    assert "'copy' gives the label away" in run(*flags, "--label=cough,fever").stderr
    warned = run(*train, "--task=multi-regression", "--label=salt,height").stderr
    assert "explains 100% of 'height'" in warned
    assert "'no' is the same in every training row" in run(*flags, "--label=cough,no").stderr
    assert "so is each other label" in refused(*flags, "--label=no,nor")
    for task, names in (
        ("multi-label", ["cough", "fever"]),
        ("multi-regression", ["salt", "height"]),
    ):
        shown = last("data", *DATA, "--task", task, "--label", ",".join(names), "--test-fraction=0")
        means = {each["name"]: each["mean"] for each in shown["labels"]}
        assert means == pytest.approx({name: LABELS[name].mean() for name in names}, 1e-4)


def test_the_manuals_weighted_task_reads_columns_by_their_names():
    weights = np.exp(Z[:, 2]).round(3)
    write_table("all.csv", COLUMNS | {"y": LABELS["cough"], "weight": weights})
    Path("weighted.hansa").write_text(WEIGHTED)
    run("train", *DATA, "--task=weighted.hansa", *overriding(EXACT, "--client-lr=0.1"), "--out=run")
    oracle = linear_model.LinearRegression().fit(Z, LABELS["cough"], weights)
    found = predicted("run")["prediction"].astype(float)
    np.testing.assert_allclose(found, oracle.predict(Z), atol=1e-4)


def test_a_schemas_bounds_must_suit_the_task():
    schema = write_schema(Path("s.json"), u=(-4, 4), v=(0, 100), w=(2, 4), visits=(-60, 60))
    train = ["train", *TASKS["poisson"], "--task=poisson", "--noise-multiplier=2"]
    assert "where the task takes nothing below 0" in refused(*train, *schema)


def test_the_manuals_survival_task_finds_the_most_likely_hazards():
    Path("survival.hansa").write_text(SURVIVAL)
    run("train", *DATA, "--task=survival.hansa", "--label=years,died", *EXACT, "--out=run")
    design, died = np.column_stack([np.ones(ROWS), Z]), LABELS["died"] == "yes"
    best = minimize(
        lambda b: np.mean(np.exp(design @ b) * LABELS["years"] - died * (design @ b)), np.zeros(4)
    )
    features = write_table("features.csv", {name: COLUMNS[name] for name in "uvw"})
    found = predicted("run", features)["prediction"].astype(float)
    np.testing.assert_allclose(found, np.exp(design @ best.x), rtol=1e-3)
    assert last("eval", "run", "all.csv", "--all-rows")["loss"] == pytest.approx(best.fun, 1e-5)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("years", "'time', 'event', in that order"),
        ("salt,died", "nothing below 0"),
        ("years,kind", "yes or no"),
        ("years,visits", "yes or no"),
        ("years,dead", "died"),
    ],
)
def test_labels_that_do_not_fit_the_task_are_named(label, message):
    Path("survival.hansa").write_text(SURVIVAL)
    done = run("train", *DATA, "--task=survival.hansa", "--label", label, status=None)
    assert done.returncode > 0 and re.search(message, done.stderr), done.stderr


TOKEN_TASK = """
pub fn create(data) {
  (outputs = 7, rank = 3, count = fn(batch) { size(batch.labels) },
   loss = fn(outputs, batch) { softmax_cross_entropy(outputs, batch.labels) },
   predict = fn(outputs) { (prediction = cast(argmax(outputs, axis = -1), int64)) })
}
"""
BIGRAMS = """
pub fn create(example, outputs) {
  (init = fn(key) { (weights = (table = zeros([outputs, outputs])), statistics = ()) },
   apply = fn(weights, statistics, batch, key, training) {
     (output = gather(weights.table, batch.input_ids, 0), statistics = ())
   })
}
"""


def test_tokens_are_integer_columns_of_any_shape():
    random = np.random.default_rng(0)
    ids = random.integers(0, 7, (90, 5))
    following = (ids + random.choice(7, ids.shape, p=[0.1, 0.4] + [0.1] * 5)) % 7
    save_arrays(Path("tokens"), input_ids=ids, labels=following, client=np.arange(90) % 4)
    Path("task.hansa").write_text(TOKEN_COLUMNS + TOKEN_TASK)
    Path("model.hansa").write_text(BIGRAMS)
    train = ["train", "tokens", "--task=task.hansa", "--model=model.hansa"]
    run(*train, *overriding(EXACT, "--client-lr=10"), "--out=run")
    counts = np.zeros((7, 7))
    np.add.at(counts, (ids, following), 1)
    odds = np.exp(load_file("run/model.safetensors")["table"])
    shares = counts / counts.sum(1, keepdims=True)
    np.testing.assert_allclose(odds / odds.sum(1, keepdims=True), shares, atol=1e-3)
    found = [[*row["prediction"].values()] for row in lines("predict", "run", "tokens")]
    assert found == counts.argmax(1)[ids].tolist()
    save_arrays(Path("tokens"), labels=following + 0.5)
    assert "int32" in refused(*train)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("outputs = 1,", "", "no field outputs"),
        ('"standardised"', '"standardized"', "must be a dtype, an encoding"),
        ('"standardised"', "str", "'y' needs an encoding"),
        ('x = "features"', 'x = "class"', "encoding of a label"),
        ("pub fn create", "fn create", "create"),
        ("{ squared_error(outputs, y) }", "{ square(outputs - y) }", "`loss` pairs each row"),
        ("{ squared_error(outputs, y) }", "{ reduce_mean(outputs) }", "one number for a whole"),
        ("score = squared_error", "score = subtract", "`score` pairs each row"),
        ("predict =", "predicts =", "did you mean 'predict'"),
        ("summarise =", "summary =", "no `summarise`"),
        ("pub let labels", "let labels", "`labels` must be declared with `pub let`"),
        ("pub let defaults", "pub let default", "needs an s"),
        ("client_clip = 1", "batch_size = 4", "the task's `defaults` has 'batch_size'"),
        ('x = "features"', 'input = "features"', "not among the task's inputs"),
        ("(prediction = ", "(guess = ", "`prediction`, `probabilities`"),
    ],
)
def test_a_faulty_task_is_refused_before_any_training(old, new, message):
    Path("mine.hansa").write_text(run("show", "regression").stdout.replace(old, new))
    done = run("train", *TASKS["regression"], "--task=mine.hansa", "--json", status=None)
    assert done.returncode > 0 and not done.stdout
    assert re.search(message, done.stderr), done.stderr


def test_an_edited_task_stops_a_resume():
    Path("mine.hansa").write_text(source := run("show", "regression").stdout)
    run("train", *TASKS["regression"], "--task=mine.hansa", "--rounds=2", "--out=run")
    Path("mine.hansa").write_text(source.replace("square(reshape_like", "abs(reshape_like"))
    assert "has changed" in refused("train", "--resume", "--out=run", "--rounds=4")


def test_no_settings_name_is_special():
    source = run("show", "fedavg").stdout.replace("\nimport rounds", "\nimport rounds\n\nSETTING")
    Path("mine.hansa").write_text(source.replace("SETTING", "setting clusters = 3"))
    assert "setting clusters" in Path("mine.hansa").read_text()
    train = ["train", *TASKS["classification"], "--rounds=2"]
    assert untimed(lines(*train, "--algorithm=mine.hansa")) == untimed(
        lines(*train, "--algorithm=fedavg")
    )


def test_a_run_resumes_without_flags_that_came_after_it():
    train = ["train", *TASKS["classification"]]
    run(*train, "--rounds=2", "--out=run")
    record = json.loads(Path("run/run.json").read_text())
    for name in "batch-size", "epochs", "clients-per-round":
        del record["options"][name]
    Path("run/run.json").write_text(json.dumps(record))
    run("train", "--resume", "--out=run", "--rounds=4")
    run(*train, "--rounds=4", "--out=whole")
    assert distance(Path("run"), Path("whole")) == 0


@pytest.mark.parametrize("task", NEW_TASKS)
def test_the_defaults_learn_and_the_report_has_the_tasks_metrics(task):
    history = lines("train", *TASKS[task], "--task", task, "--baselines", "--out=run")
    best = history[-2]["test_loss"]
    assert best < 0.9 * history[0]["train_loss"]
    assert "nan" not in json.dumps(history[-1]).lower()
    assert lines("compare", "run")[0]["test_loss"]["mean"] == pytest.approx(best)
    assert task in Path("run/report.html").read_text()


@pytest.mark.parametrize("task", NEW_TASKS)
@pytest.mark.parametrize("unit", ["example", "client"])
def test_a_private_run_takes_every_label_from_the_schema(task, unit):
    bounds = {"u": (-4, 4), "v": (0, 100), "w": (2, 4), "height": (130, 210), "salt": (-1, 1)}
    schema = write_schema(Path("schema.json"), **bounds, visits=(0, 60))
    train = ["train", *TASKS[task], "--task", task, *schema, "--rounds=2", "--noise-multiplier=2"]
    described = []
    for name, chosen in ("all", slice(None)), ("half", slice(ROWS // 2)):
        write_table("all.csv", COLUMNS, chosen)
        assert last(*train, f"--privacy-unit={unit}", "--out", name)["epsilon"] > 0
        described.append(json.loads(Path(name, "run.json").read_text())["data"])
    assert described[0] == described[1]


def site_tables():
    columns = {name: column for name, column in COLUMNS.items() if name != "site"}
    return [write_table(f"{name}.csv", columns, COLUMNS["site"] == name) for name in "nsw"]


@pytest.mark.parametrize("task", NEW_TASKS)
@pytest.mark.long
def test_default_sites_and_workers_give_the_simulations_model(task, network):
    files, label = site_tables(), TASKS[task][len(DATA) :]
    train = ["train", "--task", task, "--features=u,v,w", *label, "--rounds=3"]
    train += ["--set=quantiles=[0.2, 0.5]"] * (task == "quantile")
    run(*train, *files, "--out=here")
    sites = network.sites(files, "--offer=u,v,w,cough,fever,height,salt,visits")
    run(*train, *workers(*sites), "--out=sites")
    run(*train, *files, *workers(network.serve()), "--out=workers")
    assert distance(Path("here"), Path("sites")) < 1e-5
    assert distance(Path("here"), Path("workers")) < 1e-5


def test_a_site_says_that_it_hid_a_labels_few_values(network):
    columns = {"u": X[:, 0], "count": np.where(np.arange(ROWS) < 9, 50, LABELS["visits"])}
    columns["count"][9:100] = 0
    files = [
        write_table("few.csv", columns, slice(100)),
        write_table("b.csv", columns, slice(100, None)),
    ]
    few, many = network.sites(files, "--label=count")
    train = ["train", "--task=poisson", "--test-fraction=0", "--rounds=1"]
    assert "as if they had that value" in str(last(*train, *workers(few, many))["withheld"])
    assert "is 0 in every row that the sites train on" in refused(*train, *workers(few))


def test_a_site_gives_no_quantile_that_rests_on_few_rows(network):
    sites = workers(*network.sites(site_tables(), "--label=height", "--features=u,v,w"))
    message = refused("train", *sites, "--task=quantile", "--set=quantiles=[0.5, 0.999]")
    assert "rests on 0.1% of the rows" in message


def test_a_tasks_bounds_tell_a_caller_nothing_before_approval(network):
    """Otherwise a caller could search for the longest time, by which bound is refused."""
    files, offer = site_tables(), "--offer=u,v,w,years,died"
    sites = workers(*network.sites(files, offer))
    train = ["train", "--task=survival.hansa", "--features=u,v,w", "--label=years,died"]
    messages = []
    for most in 1, 1000:
        Path("survival.hansa").write_text(SURVIVAL.replace("min = 0", f"max = {most}"))
        messages.append(refused(*train, *sites))
    assert len({re.sub(r"[0-9a-f]{64}|site '.*?\)", "", message) for message in messages}) == 1
    digest = re.search(r"--allow (\w+)", messages[1])[1]
    run(*train, *workers(*network.sites(files, offer, "--allow", digest)), "--out=sites")
    run(*train, *files, "--out=here")
    assert distance(Path("here"), Path("sites")) < 1e-5
