"""--model trees, against XGBoost on the pooled rows."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import last, lines, peak_bytes, refused, run, save_arrays, shared, write_table
from forests import assert_same_trees, boost, grow, make_rows, matrix_of, predict, weights_of
from oracle import in_r
from sklearn import datasets, metrics

X, SIGNAL = make_rows(900)
NEW = make_rows(300, seed=1)[0]
ILL = 1 * (SIGNAL > 0.8)
COUNTS = np.random.default_rng(2).poisson(np.exp(SIGNAL.clip(max=3)))
SHALLOW = ["--set=depth=4", "--set=min_weight=3"], {"max_depth": 4, "min_child_weight": 3}
CASES = {
    "two classes": (ILL, [], {"objective": "binary:logistic"}),
    "three classes": (
        np.digitize(SIGNAL, [0, 1]),
        [],
        {"objective": "multi:softprob", "num_class": 3},
    ),
    "numbers": (
        50 + 20 * SIGNAL,
        ["--set=l2=4", "--set=rate=0.5", "--set=bins=128"],
        {"lambda": 4, "eta": 0.5, "max_bin": 128},
    ),
    "counts": (COUNTS, ["--task=poisson"], {"objective": "count:poisson"}),
    "monotone": (
        SIGNAL,
        ["--set=increasing=age,tiny", "--set=decreasing=dose"],
        {"monotone_constraints": {"age": 1, "tiny": 1, "dose": -1}},
    ),
    "least gain": (ILL, ["--set=min_gain=3"], {"objective": "binary:logistic", "gamma": 3}),
    "class weights": (
        ILL,
        ["--class-weight=1=3"],
        {"objective": "binary:logistic", "weight": 1 + 2 * ILL},
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.long
def test_new_rows_get_the_predictions_of_pooled_xgboost(tmp_path, case):
    y, flags, settings = CASES[case]
    found = predict(grow(tmp_path, X.assign(y=y), *flags, *SHALLOW[0]), NEW)
    if "weight" in settings:  # XGBoost would also weigh the quantiles of columns that have many
        few = X.round({"dose": 1, "debt": -5}).drop(columns="tiny")
        found = predict(grow(tmp_path, few.assign(y=y), *flags, *SHALLOW[0], name="few"), few)
        expected = boost(few, y, **settings, **SHALLOW[1]).predict(matrix_of(few))
    else:
        expected = boost(X, y, **settings, **SHALLOW[1]).predict(matrix_of(NEW))
    expected = expected.reshape(len(found), -1)
    np.testing.assert_allclose(found[:, -expected.shape[1] :], expected, rtol=1e-4, atol=1e-5)


def test_several_labels_each_get_the_trees_that_they_would_alone(tmp_path):
    table = X.assign(a=ILL, b=1 * (SIGNAL < 0))
    found = predict(grow(tmp_path, table, "--task=multi-label", "--label=a,b", *SHALLOW[0]), NEW)
    for place, name in enumerate("ab"):
        alone = boost(X, table[name], objective="binary:logistic", **SHALLOW[1])
        np.testing.assert_allclose(found[:, place], alone.predict(matrix_of(NEW)), atol=1e-5)


def test_quantiles_are_as_good_as_xgboost_s(tmp_path):
    new, truth = make_rows(3000, seed=3)
    shares = [0.1, 0.5, 0.9]
    found = predict(
        grow(tmp_path, X.assign(y=SIGNAL), "--task=quantile", *SHALLOW[0], rounds=20), new
    )
    peer = boost(X, SIGNAL, 20, objective="reg:quantileerror", quantile_alpha=shares, **SHALLOW[1])
    ours, theirs = (
        sum(metrics.mean_pinball_loss(truth, p[:, i], alpha=q) for i, q in enumerate(shares))
        for p in (found, np.sort(peer.predict(matrix_of(new))))
    )
    assert ours < 1.03 * theirs


OWN_TASK = """
pub let inputs = (x = "features")
pub let labels = (y = float32)
pub fn create(data) {
  (outputs = 1,
   loss = fn(outputs, y) { let m = reshape(outputs, [-1]); %s },
   predict = fn(outputs) { (prediction = reshape(outputs, [-1])) })
}
"""


def own_task(folder, loss):
    (folder / "own.hansa").write_text(OWN_TASK % loss)
    return "--task", folder / "own.hansa"


def test_a_task_of_one_s_own_gives_its_gradient_and_curvature(tmp_path):
    def gamma(margins, rows):
        return 1 - rows.get_label() * np.exp(-margins), rows.get_label() * np.exp(-margins)

    y = 1e4 * np.exp(SIGNAL / 2)
    folder = grow(tmp_path, X.assign(y=y), *own_task(tmp_path, "y * exp(-m) + m"), *SHALLOW[0])
    assert weights_of(folder)["base"] == pytest.approx(np.log(y.mean()), 1e-3)
    peer = boost(X, y, obj=gamma, base_score=float(weights_of(folder)["base"][0]), **SHALLOW[1])
    expected = peer.predict(matrix_of(NEW), output_margin=True)
    np.testing.assert_allclose(predict(folder, NEW)[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("loss", "unit"),
    [("abs(m - y)", 1e4), ("abs(m - y)", 1e-5), ("square(m - y)", 1e-5)],
)
@pytest.mark.long
def test_a_loss_learns_whatever_its_label_s_unit_and_even_with_no_curvature(tmp_path, loss, unit):
    folder = grow(tmp_path, X.assign(y=(SIGNAL + 3) * unit), *own_task(tmp_path, loss), rounds=25)
    errors = np.abs(predict(folder, X)[:, 0] / unit - 3 - SIGNAL)
    assert errors.mean() < np.abs(SIGNAL - np.median(SIGNAL)).mean() / 2


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ([], {}),
        (
            ["--task=quantile", "--set=quantiles=[0.5]"],
            {"objective": "reg:quantileerror", "quantile_alpha": 0.5},
        ),
    ],
)
@pytest.mark.long
def test_one_huge_label_costs_the_other_rows_no_more_than_in_xgboost(tmp_path, flags, settings):
    y = np.append(9999999, SIGNAL[1:])
    found = predict(grow(tmp_path, X.assign(y=y), *flags, rounds=50), X)[:, 0]
    expected = boost(X, y, 50, **settings).predict(matrix_of(X))
    ours, theirs = (np.abs(each - y)[1:].mean() for each in (found, expected))
    assert ours < 1.25 * theirs


def test_a_tree_that_overshoots_is_left_empty(tmp_path):
    y = np.where(np.arange(900) < 5, 5000, 1)
    table = pd.DataFrame({"flag": np.arange(900) // 5 % 90, "y": y})
    folder = grow(tmp_path, table, *own_task(tmp_path, "exp(m) - y * m"), "--set=rate=1", rounds=25)
    assert not weights_of(folder)["leaves"][0].any()
    expected = table.groupby("flag").y.transform("mean")
    np.testing.assert_allclose(np.exp(predict(folder, table)[:, 0]), expected, rtol=0.05)


def bundled(name):
    return getattr(datasets, f"load_{name}")(as_frame=True).frame.rename(columns={"target": "y"})


def from_r(expression, label):
    return (
        pd.DataFrame(in_r(expression))
        .drop(columns="_row", errors="ignore")
        .rename(columns={label: "y"})
    )


def heart():
    files = sorted(shared("data/heart-disease").glob("*.data"))
    table = pd.concat([pd.read_csv(f, names=[*"abcdefghijklm", "y"], na_values="?") for f in files])
    return table.assign(y=table.y > 0, c=table.c.map("type {}".format))


REAL_TABLES = {
    "breast cancer": lambda: bundled("breast_cancer"),
    "digits": lambda: bundled("digits")[:700],
    "Boston": lambda: from_r("MASS::Boston", "medv"),
    "pbc": lambda: from_r("survival::pbc[-(1:2)]", "status"),
    "flchain": lambda: from_r("survival::flchain[c(1:8, 10)]", "death"),
    "VerbAgg": lambda: from_r("lme4::VerbAgg[-c(5, 9)]", "resp"),
    "heart": heart,
}


@pytest.mark.long
@pytest.mark.parametrize("name", REAL_TABLES)
def test_the_test_loss_on_real_tables_is_xgboost_s(tmp_path, name):
    table = REAL_TABLES[name]().dropna(subset="y").reset_index(drop=True)
    x, is_test = table.drop(columns="y"), np.arange(len(table)) % 5 == 4
    found = predict(grow(tmp_path, table[~is_test], rounds=20), x[is_test])
    if name == "Boston":
        y, settings, loss = table.y, {}, metrics.mean_squared_error
    else:
        y, loss = table.y.astype("category").cat.codes, metrics.log_loss
        settings = {"objective": "multi:softprob", "num_class": y.max() + 1}
        settings = settings if y.max() > 1 else {"objective": "binary:logistic"}
    expected = boost(x[~is_test], y[~is_test], 20, **settings).predict(matrix_of(x[is_test]))
    assert loss(y[is_test], found) == pytest.approx(loss(y[is_test], expected), rel=0.03)


@pytest.mark.parametrize("task", ["classification", "regression", "quantile"])
@pytest.mark.long
def test_neither_the_partition_nor_the_threads_change_a_bit(tmp_path, task):
    y = np.digitize(SIGNAL, [0, 1]) if task == "classification" else SIGNAL
    uneven = np.minimum(pd.Series(SIGNAL).rank(pct=True) ** 3 * 40, 39).astype(int)
    runs = [
        grow(
            tmp_path,
            X.assign(y=y, site=site),
            "--client-column=site",
            f"--task={task}",
            f"--threads={threads}",
            name=name,
            rounds=3,
        )
        for name, site, threads in [("even", np.arange(900) % 3, 1), ("uneven", uneven, 3)]
    ]
    assert uneven.nunique() == 40
    assert_same_trees(*runs)


def test_arrays_may_have_gaps_and_need_not_fit_in_a_byte(tmp_path):
    x = X.select_dtypes("number").astype("f")
    for name, rows in ("gaps", x), ("whole", x.fillna(0)):
        folder = save_arrays(tmp_path / name, x=rows.values, y=ILL)
        found = last("train", folder, "--model=trees", "--rounds=5", "--test-fraction=0")
        expected = boost(rows, ILL, 5, objective="binary:logistic").predict(matrix_of(rows))
        assert found["train_loss"] == pytest.approx(metrics.log_loss(ILL, expected), 1e-4)


@pytest.mark.long
def test_thousands_of_columns_compile(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 3000))
    arrays = save_arrays(tmp_path / "a", x=x, y=1 * (x[:, 2718] > 0))
    flags = ["--model=trees", "--set=depth=1", "--set=bins=4", "--partition=iid:2", "--rounds=1"]
    run("train", arrays, *flags, "--out", tmp_path / "run")
    assert weights_of(tmp_path / "run")["columns"].item() == 2718


@pytest.mark.long
def test_memory_grows_with_the_rounds_only_as_the_model_does(words):
    short, long = (peak_bytes(*words, "--set=bins=8", f"--rounds={n}") for n in (10, 160))
    assert long - short < 150 * 150_000


def test_a_category_may_have_more_levels_than_a_byte_holds(tmp_path):
    effects = np.random.default_rng(0).choice([-1.5, 1.5], 300)
    table = pd.DataFrame({"code": [f"c{i}" for i in range(300)] * 4, "y": np.tile(effects, 4)})
    flags = ["--task=regression", "--features=code", "--set=depth=1", "--set=rate=1", "--set=l2=0"]
    found = predict(grow(tmp_path, table, *flags, rounds=1), table)
    np.testing.assert_allclose(found[:, 0], table.y, atol=1e-5)


@pytest.mark.long
def test_a_gap_or_a_level_that_training_never_saw_goes_with_most_rows(tmp_path):
    for rare, y in ("a", -4.5), ("z", 4.5):
        table = pd.DataFrame({"kind": [rare] * 10 + ["m"] * 50, "y": [y] * 10 + [0.5] * 50})
        table["size"] = table.y * 2
        for column, unseen in ("kind", "new"), ("size", np.nan):
            flags = [f"--features={column}", "--set=rate=1", "--set=l2=0", "--task=regression"]
            folder = grow(tmp_path, table, *flags, name=rare + column, rounds=1)
            assert predict(folder, table[:1].assign(**{column: unseen})) == pytest.approx(0.5)


@pytest.mark.long
def test_samples_take_their_share_and_follow_the_seed(tmp_path):
    flags = ["--set=sample_rows=0.5", "--set=sample_columns=0.34"]
    first, other = (
        weights_of(grow(tmp_path, X.assign(y=SIGNAL), *flags, f"--seed={seed}", name=str(seed)))
        for seed in (0, 1)
    )
    assert np.abs(first["covers"].sum(2) - 450).max() < 60
    assert len(set(first["covers"].sum(2).flat)) > 1
    used = [frozenset(tree[tree >= 0]) for tree in first["columns"]]
    assert max(map(len, used)) == 2 and len(set(used)) > 2
    assert (first["columns"] != other["columns"]).any()


@pytest.fixture
def words(tmp_path):
    X.assign(y=ILL, site=np.arange(900) % 3).to_csv(tmp_path / "rows.csv", index=False)
    return ["train", tmp_path / "rows.csv", "--label=y", "--client-column=site", "--model=trees"]


def test_a_resumed_run_has_the_bits_of_an_unbroken_one(tmp_path, words):
    words += ["--set=sample_rows=0.8", "--set=sample_columns=0.7", "--set=depth=3"]
    whole = last(*words, "--rounds=7", "--out", tmp_path / "whole")
    run(*words, "--rounds=3", "--out", tmp_path / "broken")
    resumed = last("train", "--resume", "--rounds=7", "--out", tmp_path / "broken")
    assert {**whole, "seconds": 0} == {**resumed, "seconds": 0}
    assert_same_trees(tmp_path / "whole", tmp_path / "broken")


def test_init_adds_trees_to_those_of_an_earlier_run(tmp_path, words):
    words += ["--set=depth=3"]
    run(*words, "--rounds=5", "--out", tmp_path / "whole")
    run(*words, "--rounds=2", "--out", tmp_path / "first")
    run(*words, "--rounds=3", "--init", tmp_path / "first", "--out", tmp_path / "more")
    assert_same_trees(tmp_path / "whole", tmp_path / "more")
    start = ["--init", tmp_path / "first"]
    assert "another kind of model" in refused(*words[:-2], *start)
    assert "have depth=3" in refused(*words[:-1], *start, status=2)
    assert 'increasing="age"' in refused(*words, *start, "--set=increasing=age", status=2)


def test_init_refuses_the_trees_of_another_task(tmp_path):
    first = grow(tmp_path, X.assign(y=COUNTS), "--task=regression", "--set=depth=1", rounds=1)
    words = ["train", tmp_path / "rows.csv", "--label=y", "--model=trees", "--set=depth=1"]
    said = refused(*words, "--task=poisson", "--init", first, status=2)
    assert "for the task regression, not poisson" in said


@pytest.mark.long
def test_patience_keeps_the_best_trees_and_baselines_have_as_many(tmp_path, words):
    *rounds, baselines = lines(*words, "--patience=3", "--baselines", "--out", tmp_path / "run")
    best = min(rounds, key=lambda line: line["test_loss"])
    assert rounds[-1]["best_round"] == best["round"] == len(rounds) - 3
    assert len(weights_of(tmp_path / "run")["leaves"]) == best["round"]
    scores = baselines["baselines"]
    assert scores["pooled"] == scores["federated"] == pytest.approx(best["test_accuracy"])
    assert scores["local_only"] < scores["federated"]
    assert last("eval", tmp_path / "run", words[1])["loss"] == pytest.approx(best["test_loss"])
    run(*words[:-1], "--out", tmp_path / "linear")
    assert "linear" in run("compare", tmp_path / "run", tmp_path / "linear").stdout


def test_a_level_is_one_exchange_for_all_classes(tmp_path):
    table = write_table(
        tmp_path / "t.csv", a=np.arange(300.0), b=np.arange(300.0) % 170, y=list("abc") * 100
    )
    flags = [
        "--label=y",
        "--features=a,b",
        "--model=trees",
        "--set=depth=4",
        "--set=bins=15",
        "--test-fraction=0",
    ]
    line = last("train", table, *flags, "--rounds=1")
    nodes, cells, last_bytes = 1 + 1 + 2 + 4, 2 * 16 + 1, 8 * (3 + 3 * 16)
    assert line["exchanges"] == 4 + 1
    assert line["bytes_sent"] == 3 * nodes * cells * 16 + last_bytes
    assert 0 < line["bytes_received"] < line["bytes_sent"]


def test_an_edited_copy_trains_as_a_model_or_an_algorithm(tmp_path, words):
    source = run("show", "trees").stdout
    (tmp_path / "my.hansa").write_text(source.replace("setting depth = 6", "setting depth = 2"))
    run(*words, "--set=depth=2", "--rounds=2", "--out", tmp_path / "usual")
    for flag in "model", "algorithm":
        run(*words[:-1], f"--{flag}", tmp_path / "my.hansa", "--rounds=2", "--out", tmp_path / flag)
        assert_same_trees(tmp_path / "usual", tmp_path / flag)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--set=depth=0", "`depth` is a whole number from 1 to 16, not 0"),
        ("--set=depth=40", "from 1 to 16, not 40"),
        ("--set=depth=2.5", "depth"),
        ("--set=rate=0", "`rate` is above 0"),
        ("--set=bins=1", "`bins` is a whole number from 2"),
        ("--set=l2=-1", "`l2`"),
        ("--set=min_weight=-1", "`min_weight`"),
        ("--set=sample_rows=1.5", "`sample_rows`"),
        ("--set=dept=3", "did you mean 'depth'"),
        ("--set=increasing=agee", "did you mean 'age'"),
        ("--set=increasing=ward", "a category has no order"),
        ("--algorithm=fedavg", "takes no --algorithm"),
        ("--client-lr=0.1", "does not go with --client-lr"),
        ("--clients-per-round=2", "all the rows of every client"),
        ("--fine-tune", "--fine-tune"),
        ("--where=y=1", "'y'"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(words, flag, message):
    done = run(*words, *flag.split(), status=None)
    assert done.returncode in (1, 2) and message in done.stderr


def test_histograms_past_the_limit_are_refused(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 40))
    arrays = save_arrays(tmp_path / "a", x=x, y=np.arange(200) % 2)
    assert "lower `depth` or `bins`" in refused("train", arrays, "--model=trees", "--set=depth=16")


def test_a_table_with_nothing_to_split_on_is_refused(tmp_path):
    table = write_table(tmp_path / "t.csv", a=[3] * 40, b=["x"] * 40, c=[""] * 40, y=[0, 1] * 20)
    assert "no column" in refused("train", table, "--label=y", "--model=trees")
    arrays = save_arrays(tmp_path / "a", x=np.ones((40, 2)), y=np.arange(40) % 2)
    assert "each is constant or empty" in refused("train", arrays, "--model=trees")


def test_the_run_records_what_it_chose(tmp_path, words):
    run(*words, "--rounds=1", "--set=depth=1", "--out", tmp_path / "run")
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert record["options"]["algorithm"] == "trees" and record["data"]["example"] == [6]
    assert "converged" not in record
    shutil.move(tmp_path / "run", tmp_path / "moved")
    assert predict(tmp_path / "moved", NEW).shape == (300, 2)
