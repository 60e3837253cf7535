"""`--task cox`, and tasks that compare rows, against R's survival, XGBoost and NumPy."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import test_cluster
import xgboost
from conftest import last, lines, refused, run
from oracle import in_r
from safetensors.numpy import load_file, save_file
from servers import workers

FEATURES = ["u", "v", "w"]
COX = ["--task=cox", "--label=time,event", "--features=u,v,w"]
TRAIN = ["train", "all.csv", "--client-column=site", *COX]


def patients(sizes):
    """Times are tied, and a site's baseline hazard goes with its `u`, so strata matter."""
    random = np.random.default_rng(2)
    place = np.repeat(np.arange(len(sizes)), list(sizes.values()))
    x = random.integers(0, 12, (len(place), 3)) + np.outer(place, [2, 0, 0])
    death = random.exponential(30 * np.exp(x @ [-0.15, 0.1, 0] + 1.5 * place))
    seen = random.exponential(60 * np.exp(place))
    table = pd.DataFrame(x, columns=FEATURES).assign(site=np.array(list(sizes))[place])
    table["time"] = np.ceil(np.minimum(death, seen))
    table["event"] = ((death < seen) & (table.site != "quiet")).astype(int)
    return table


TABLE = patients({"a": 700, "b": 350, "c": 150, "lone": 1, "quiet": 15})
HELD_OUT = TABLE.groupby("site").cumcount() % 2 == 1  # by --test-every=2


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("all.csv", index=False)


def margins(run_folder="run", data="all.csv"):
    return np.log([row["prediction"] for row in lines("predict", run_folder, data)])


def shares(table, eta):
    """The log of each row's share of the risk at each event, as [events, rows]."""
    time, site, event = table.time.to_numpy(), table.site.to_numpy(), table.event.to_numpy() > 0
    at_risk = (time >= time[event, None]) & (site == site[event, None])
    logits = np.where(at_risk, np.asarray(eta, float), -np.inf)
    return logits - np.logaddexp.reduce(logits, 1, keepdims=True)


def scores(table, eta):
    """By listing every pair."""
    time, site, event = table.time.to_numpy(), table.site.to_numpy(), table.event.to_numpy() > 0
    later = (time > time[event, None]) | ((time == time[event, None]) & ~event)
    wins = (1 + np.sign(eta[event, None] - eta)) / 2
    return {
        "loss": -np.trace(shares(table, eta)[:, event]) / len(table),
        "concordance": wins[later & (site == site[event, None])].mean(),
    }


def found(result, prefix=""):
    return pytest.approx({name: result[prefix + name] for name in ("loss", "concordance")}, 1e-5)


@pytest.mark.long
def test_a_linear_model_and_its_scores_are_those_of_coxph():
    result = last(*TRAIN, "--test-every=2", "--out=run")
    table = TABLE.assign(eta=margins())
    expected = in_r(
        """library(survival)
        fit <- coxph(Surv(time, event) ~ u + v + w + strata(site), train, ties = "breslow")
        score <- function(rows) list(
          loss = -coxph(Surv(time, event) ~ offset(eta) + strata(site), rows,
                        ties = "breslow")$loglik / nrow(rows),
          concordance = concordance(Surv(time, event) ~ eta + strata(site), rows,
                                    reverse = TRUE)$concordance)
        list(beta = coef(fit), loss = -fit$loglik[2] / nrow(train), test = score(test),
             b = score(test[test$site == "b", ]), all = score(rbind(train, test)))""",
        train=table[~HELD_OUT],
        test=table[HELD_OUT],
    )
    x = TABLE[FEATURES] - TABLE[FEATURES][~HELD_OUT].mean()
    np.testing.assert_allclose(table.eta, x @ expected["beta"], atol=1e-3)
    assert result["converged"] and result["train_loss"] == pytest.approx(expected["loss"], 1e-6)
    scored = last("eval", "run", "all.csv")
    assert expected["test"] == found(result, "test_") and expected["test"] == found(scored)
    assert expected["b"] == found(scored["clients"]["b"])
    assert expected["all"] == found(last("eval", "run", "all.csv", "--all-rows"))
    assert scored["clients"]["quiet"] == {"examples": 7, "loss": 0, "concordance": None}


def boosted(table, derivatives=None, **settings):
    settings |= {"max_depth": 3, "eta": 0.3, "tree_method": "exact", "nthread": 1}
    rows = xgboost.DMatrix(table[FEATURES], np.where(table.event, table.time, -table.time))
    return xgboost.train(settings, rows, 5, obj=derivatives).predict(rows, output_margin=True)


def grown(data):
    trees = ["--model=trees", "--set=depth=3", "--rounds=5", "--test-fraction=0", "--out=run"]
    run("train", data, "--client-column=site", *COX, *trees)
    return margins(data=data)


def test_trees_of_one_client_are_those_of_xgboost():
    # XGBoost's gradient depends on the order of tied rows, so these have no ties.
    table = TABLE[TABLE.site == "a"].assign(time=lambda rows: rows.time + rows.index / 1024)
    table.to_csv("one.csv", index=False)
    expected = boosted(table, objective="survival:cox", base_score=1)
    np.testing.assert_allclose(grown("one.csv"), expected, atol=1e-4)


def test_trees_of_several_clients_descend_the_stratified_loss():
    def objective(eta, _):
        p = np.exp(shares(TABLE, eta))
        return p.sum(0) - TABLE.event.to_numpy(), (p - p * p).sum(0)

    np.testing.assert_allclose(grown("all.csv"), boosted(TABLE, objective, base_score=0), atol=1e-4)


def test_margins_too_far_apart_for_exp_have_the_right_loss_and_gradient():
    step = ["--algorithm=fedavg", "--rounds=1", "--test-fraction=0"]
    run(*TRAIN, *step, "--out=run")
    weights = load_file("run/model.safetensors")
    kernel = next(name for name in weights if name.endswith("kernel"))
    weights[kernel] = np.array([[900, -500, 70]], "f")
    save_file(weights, "run/model.safetensors")
    x = TABLE[FEATURES].to_numpy()
    x = (x - x.mean(0)) / x.std(0)
    eta = x @ weights[kernel][0]
    assert scores(TABLE, eta) == found(last("eval", "run", "all.csv"))
    run(*TRAIN, *step, "--init=run", "--client-lr=100", "--out=next")
    gradient = (np.exp(shares(TABLE, eta)).sum(0) - TABLE.event) @ x / len(x)
    moved = weights[kernel] - load_file("next/model.safetensors")[kernel]
    np.testing.assert_allclose(moved[0], 100 * gradient, atol=0.01)


@pytest.mark.parametrize("spread", [1, 400])
def test_the_curvature_is_the_diagonal_of_the_hessian(spread):
    Path("bend.hansa").write_text(
        "import cox\n"
        "pub fn main(margins: float32[?], time: float64[?], event: bool[?]) {\n"
        "  cox.create(()).trees.curvature(margins, (time = time, event = event))\n"
        "}\n"
    )
    table = TABLE[:80]
    eta = spread * (table.u - 5) + table.v / 4
    columns = eta, table.time, table.event > 0
    done = run("run", "bend.hansa", "--arg", json.dumps([x.tolist() for x in columns]))
    p = np.exp(shares(table, eta))
    np.testing.assert_allclose(json.loads(done.stdout), (p - p * p).sum(0), 1e-6, 1e-9)


def test_test_rows_with_no_owners_are_one_stratum():
    TABLE[HELD_OUT].to_csv("test.csv", index=False)
    done = run(*TRAIN, "--test=test.csv", "--rounds=3", "--out=run", "--json")
    expected = scores(TABLE[HELD_OUT].assign(site=0), margins(data="test.csv"))
    assert expected == found(json.loads(done.stdout.splitlines()[-1]), "test_")
    assert "as if they were one client's" in done.stderr


def test_patience_keeps_the_trees_with_the_least_stratified_loss():
    *history, _ = lines(*TRAIN, "--model=trees", "--test-every=2", "--patience=2", "--out=run")
    best = min(history, key=lambda line: line["test_loss"])
    assert scores(TABLE[HELD_OUT], margins()[HELD_OUT]) == found(best, "test_")


def test_the_pooled_baseline_has_no_strata_and_says_so():
    done = run(*TRAIN, "--test-every=2", "--baselines", "--json", "--out=run")
    baselines = json.loads(done.stdout.splitlines()[-1])["baselines"]
    TABLE[~HELD_OUT].assign(site=0).to_csv("pooled.csv", index=False)
    run("train", "pooled.csv", "--client-column=site", *COX, "--test-fraction=0", "--out=pooled")
    for name, model in ("federated", "run"), ("pooled", "pooled"):
        expected = scores(TABLE[HELD_OUT], margins(model)[HELD_OUT])["concordance"]
        assert baselines[name] == pytest.approx(expected, 1e-4)
    assert "not stratified by client" in done.stderr


def test_a_task_of_ones_own_compares_rows_after_its_file_has_gone():
    Path("mine.hansa").write_text(run("show", "cox").stdout)
    mine = [word.replace("=cox", "=mine.hansa") for word in TRAIN]
    run(*mine, "--test-every=2", "--rounds=2", "--out=run")
    Path("mine.hansa").unlink()
    result = last("train", "--resume", "--out=run", "--rounds=4")
    expected = scores(TABLE[HELD_OUT], margins()[HELD_OUT])
    assert expected == found(result, "test_") and expected == found(last("eval", "run", "all.csv"))


@pytest.mark.parametrize(
    ("declaration", "message"),
    [("let compares_rows = true", "`pub let`"), ("pub let compares_rows = 1", "true or false")],
)
def test_a_slip_in_the_declaration_is_an_error(declaration, message):
    source = run("show", "cox").stdout.replace("pub let compares_rows = true", declaration)
    Path("mine.hansa").write_text(source)
    assert message in refused("train", "all.csv", "--task=mine.hansa")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--batch-size=8"], "leave out --batch-size"),
        (["--epsilon=1", "--privacy-unit=example"], "no loss of its own"),
    ],
)
def test_flags_that_would_part_the_rows_are_refused(flags, message):
    assert message in refused(*TRAIN, *flags, status=2)


def test_events_are_read_in_any_spelling_or_refused():
    short = [*TRAIN, "--rounds=3"]
    expected = last(*short)["train_loss"]
    for words in ["no", "yes"], ["FALSE", "TRUE"], [1, 2]:
        TABLE.assign(event=np.array(words)[TABLE.event]).to_csv("all.csv", index=False)
        recoding = ["--map=event:1=0", "--map=event:2=1"] * (words == [1, 2])
        assert last(*short, *recoding)["train_loss"] == expected
    assert "--map" in refused(*short)


@pytest.mark.long
@pytest.mark.parametrize("model", ["linear", "trees"])
def test_workers_give_what_one_process_does(network, model):
    words = [*TRAIN, "--model", model, "--rounds=3"]
    here = last(*words, "--out=here")
    there = last(*words, *workers(network.serve(), network.serve()), "--out=there")
    assert {name: here[f"test_{name}"] for name in ("loss", "concordance")} == found(there, "test_")
    np.testing.assert_allclose(margins("there"), margins("here"), atol=1e-5)


@pytest.mark.long
@test_cluster.pytestmark
def test_ranks_test_within_clients():
    result = test_cluster.on_ranks(2, *TRAIN, "--test-every=2", "--rounds=3", "--out=run")[-1]
    assert scores(TABLE[HELD_OUT], margins()[HELD_OUT]) == found(result, "test_")


@pytest.mark.long
def test_sites_train_and_score_on_all_their_rows_at_once(network):
    table, held_out = TABLE[TABLE.site < "d"], HELD_OUT[TABLE.site < "d"]
    for name, rows in table.groupby("site"):
        rows[~held_out[rows.index]].to_csv(f"{name}.csv", index=False)
        rows[held_out[rows.index]].to_csv(f"test_{name}.csv", index=False)
    sites = workers(
        *(
            network.serve("--data", f"{name}.csv", f"--test=test_{name}.csv", "--trust-coordinator")
            for name in "abc"
        )
    )
    result = last("train", *sites, *COX, "--out=run")
    run("train", "a.csv", "b.csv", "c.csv", *COX, "--test-fraction=0", "--out=here")
    eta = margins()
    np.testing.assert_allclose(eta, margins("here"), atol=1e-3)
    expected = scores(table[held_out], eta[: len(table)][held_out])
    assert expected == found(result, "test_") and expected == found(last("eval", "run", *sites))
