"""`hansa eval` at sites, and the calibration that it gives there and on files."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import (
    ROOT,
    SANITIZED,
    last,
    lines,
    refused,
    run,
    run_python,
    save_arrays,
    write_schema,
)
from safetensors.numpy import load_file, save_file
from scipy.special import expit, logit
from servers import workers
from sklearn import metrics
from sklearn.calibration import calibration_curve

LINEAR = ["--label=outcome", "--features=age,bmi,sex"]


def patients(count, seed, shift=0.0):
    random = np.random.default_rng(seed)
    age, bmi = random.integers(20, 80, count), random.normal(26 + seed % 3, 4, count).round(4)
    sex = random.choice(["f", "m"], count)
    risk = shift - 1 + 0.05 * (age - 50) + 0.2 * (bmi - 26) + 0.5 * (sex == "m")
    return pd.DataFrame(
        {
            "age": age,
            "bmi": bmi,
            "sex": sex,
            "outcome": np.where(random.random(count) < expit(risk), "ill", "well"),
            "stage": np.array(list("abc"))[
                np.digitize(risk + random.normal(size=count), [-1.5, 0])
            ],
            "cough": random.random(count) < expit(risk),
            "fever": random.random(count) < expit(-risk - 1),
            "pressure": (120 + 8 * risk + random.normal(0, 9, count)).round(3),
            "visits": random.poisson(np.exp(1 + 0.3 * risk)),
        }
    )


def save(table, name):
    table.to_csv(f"{name}.csv", index=False)
    return f"{name}.csv"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(patients(600, 9), "elsewhere")


@pytest.fixture
def files():
    return [save(patients(300 + 60 * i, i), name) for i, name in enumerate("abcd")]


def train(*flags, out="run"):
    run("train", "elsewhere.csv", *flags, "--out", out)
    return out


def chances(file, name="ill"):
    return np.array([row["probabilities"][name] for row in lines("predict", "run", file)])


def expected_scores(truth, chance):
    """Of scikit-learn and statsmodels."""
    truth, family = np.asarray(truth, float), sm.families.Binomial()
    ones, log_odds = np.ones(len(truth)), logit(chance)
    return {
        "examples": len(truth),
        "loss": metrics.log_loss(truth, chance),
        "accuracy": metrics.accuracy_score(truth, chance > 0.5),
        "auc": metrics.roc_auc_score(truth, chance),
        "brier": metrics.brier_score_loss(truth, chance),
        "observed": truth.mean(),
        "predicted": chance.mean(),
        "calibration_intercept": sm.GLM(truth, ones, family, offset=log_odds).fit().params[0],
        "calibration_slope": sm.GLM(truth, sm.add_constant(log_odds), family).fit().params[1],
    }


def numbers(scores):
    return {name: x for name, x in scores.items() if isinstance(x, int | float | None)}


def assert_alike(found, expected, tolerance):
    assert found["clients"].keys() == expected["clients"].keys()
    pairs = zip(found["clients"].values(), expected["clients"].values(), strict=True)
    for first, second in [(found, expected), *pairs]:
        assert numbers(first) == pytest.approx(numbers(second), rel=tolerance, abs=tolerance)


def test_calibration_on_files_is_that_of_scikit_learn_and_statsmodels(files):
    found = last("eval", train(*LINEAR), *files)
    ill, chance = pd.read_csv("b.csv").outcome == "ill", chances("b.csv")
    assert found["event"] == "ill"
    assert numbers(found["clients"]["b"]) == pytest.approx(expected_scores(ill, chance), abs=1e-5)
    observed, predicted = calibration_curve(ill, chance, n_bins=10, strategy="quantile")
    table = pd.DataFrame(found["clients"]["b"]["calibration"])
    np.testing.assert_allclose(table[["observed", "predicted"]].T, [observed, predicted], atol=1e-6)
    assert "Calibration for ill" in run("eval", "run", *files).stdout


def test_a_number_is_calibrated_by_a_line(files):
    found = last("eval", train("--label=pressure", "--features=age,bmi"), "a.csv")
    y = pd.read_csv("a.csv").pressure
    guess = np.array([row["prediction"] for row in lines("predict", "run", "a.csv")])
    assert found["calibration_slope"] == pytest.approx(np.polyfit(guess, y, 1)[0], 1e-5)
    assert found["calibration_intercept"] == pytest.approx((y - guess).mean(), abs=1e-4)


TASKS = {
    "two classes": LINEAR,
    "a network": [*LINEAR, "--model=mlp:8", "--algorithm=fedprox", "--set=mu=0.1", "--rounds=9"],
    "positive": ["--label=pressure", "--positive=>115", "--features=age,bmi"],
    "three classes": ["--label=stage", "--features=age,bmi"],
    "flags": ["--task=multi-label", "--label=cough,fever", "--features=age,bmi"],
    "number": ["--label=pressure", "--features=age,bmi"],
    "numbers": ["--task=multi-regression", "--label=pressure,visits", "--features=age,bmi"],
    "counts": ["--task=poisson", "--label=visits", "--features=age,bmi"],
    "quantiles": ["--task=quantile", "--set=quantiles=[0.2,0.7]", "--label=pressure", LINEAR[1]],
}


@pytest.mark.long
def test_sites_give_each_tasks_scores_on_files(network, files):
    usual, trusting = network.sites(files[:3]), network.trusting_sites(files[:3])
    for name, flags in TASKS.items():
        expected = last("eval", train(*flags, out=name), *files[:3])
        whole = last("eval", name, *workers(*trusting))
        assert whole.keys() == expected.keys(), name
        assert_alike(whole, expected, 2e-4)
        found = last("eval", name, *workers(*usual))
        assert_alike(found, expected, 0.015 if "auc" in found else 1e-5)
        assert found["loss"] == pytest.approx(expected["loss"], 1e-6), name
        assert ("withheld" in found) == ("auc" in found), name


@pytest.mark.long
def test_the_auc_at_default_sites_is_close_to_the_pooled_one(network, files):
    sites, pooled = network.sites(files), pd.concat(map(pd.read_csv, files))
    for features in "age,bmi,sex", "age", "sex", "bmi":
        train("--label=outcome", f"--features={features}")
        expected = expected_scores(pooled.outcome == "ill", chances(save(pooled, "pooled")))
        found = last("eval", "run", *workers(*sites))
        assert found["auc"] == pytest.approx(expected["auc"], abs=0.003)
        assert numbers(found) == pytest.approx(expected, abs=0.03)
        for scores in found, *found["clients"].values():
            for group in scores["calibration"]:
                assert min(group["observed"], 1 - group["observed"]) * group["rows"] > 9.999
        shutil.rmtree("run")


@pytest.mark.long
def test_masks_give_the_same_scores_but_none_of_a_site(network, files):
    plain = last("eval", train(*LINEAR), *workers(*network.sites(files)))
    sites = workers(*network.sites(files, "--require-secure-aggregation"))
    masked = last("eval", "run", *sites, "--secure-aggregation")
    assert masked["clients"] == {} and numbers(masked) == pytest.approx(numbers(plain), 1e-9)
    assert "add --secure-aggregation" in refused("eval", "run", *sites)


@pytest.mark.parametrize("split", [[], ["--test-fraction=0.4", "--seed=3"]])
@pytest.mark.long
def test_a_site_that_trained_the_model_scores_what_it_held_out(network, files, split):
    sites = network.sites(files, "--offer-where=sex=f")
    trained = last("train", *workers(*sites[:3]), *LINEAR, *split, "--out=run")
    sites[0].kill()
    sites[0].start()
    done = run("eval", "run", *workers(*sites[:3]), "--json")
    assert "only the rows that they held out" in done.stderr
    assert json.loads(done.stdout)["loss"] == pytest.approx(trained["test_loss"], 0.01)
    share = 0.4 if split else 0.2
    each = last("eval", "run", *workers(*sites))["clients"]
    assert [x["examples"] for x in each.values()] == [300 * share, 360 * share, 420 * share, 480]
    assert last("eval", "run", *workers(*sites), "--all-rows")["examples"] == 1560
    women = last("eval", "run", *workers(sites[2]), "--where=sex=f")["examples"]
    assert 0.3 * 420 * share < women < 0.7 * 420 * share


def test_the_held_out_rows_are_those_of_the_training(network, files):
    sites = workers(
        *network.trusting_sites(files[:2]), network.serve("--data", "c.csv", "--test=d.csv")
    )
    trained = last("train", *sites, "--label=pressure", "--features=age,bmi", "--out=run")
    found = last("eval", "run", *sites)
    assert found["rmse"] == pytest.approx(trained["test_rmse"]) and found["examples"] == 132 + 480


@pytest.mark.long
def test_a_site_does_not_pass_off_rows_that_trained(network, files):
    sites = network.sites(files[:2])
    run("train", *workers(*sites), *LINEAR, "--test-fraction=0", "--out=whole")
    done = run("eval", "whole", *workers(*sites), "--json")
    assert "warning: 2 of the sites held no rows out" in done.stderr
    assert json.loads(done.stdout) == last("eval", "whole", *workers(*sites), "--all-rows")
    run("train", *workers(*sites), *LINEAR, "--out=run")
    save(pd.concat([pd.read_csv("a.csv"), patients(20, 5)]), "a")
    done = run("eval", "run", *workers(*sites), "--json")
    assert json.loads(done.stdout)["examples"] == 72 + len(pd.read_csv("a.csv"))
    assert "1 of the sites held no rows out" in done.stderr


def test_a_small_site_gives_no_score_and_sinks_no_other(network, files):
    table = patients(200, 7)
    well = table[table.outcome == "well"]
    few = [save(table[:6], "tiny"), save(pd.concat([well, table.drop(well.index)[:4]]), "rare")]
    sites = network.sites([*files[:2], *few, save(well, "healthy")])
    found = last("eval", train(*LINEAR), *workers(*sites))
    assert found["examples"] == 660 + len(well)
    for name in "tiny", "rare":
        assert set(numbers(found["clients"][name]).values()) == {0, None}
        assert any(f"('{name}') gave no score" in sentence for sentence in found["withheld"])
    assert found["clients"]["healthy"]["auc"] is None and found["auc"] > 0.7
    masked = last("eval", "run", *workers(*sites), "--secure-aggregation")
    assert numbers(masked) == pytest.approx(numbers(found))


@pytest.mark.long
def test_a_site_whose_rows_all_fail_the_filter_sinks_no_other(network, files):
    young = save(patients(200, 1).query("age < 50"), "young")
    sites = workers(*network.sites([files[0], young], "--offer-where=age>=50"))
    run("fit", "glm", "elsewhere.csv", "--formula=pressure ~ bmi", "--out=fit")
    for folder in train(*LINEAR), "fit":
        found = last("eval", folder, *sites, "--where=age>=50")
        assert found["examples"] == (pd.read_csv("a.csv").age >= 50).sum()
        assert "('young') gave no score" in found["withheld"][-1]


@pytest.mark.long
def test_a_few_rows_cannot_be_found_by_subtraction(network):
    table = patients(300, 1)
    table.loc[:2, "outcome"], table.loc[3:4, "stage"] = "", "z"
    sites = workers(network.serve("--data", save(table, "a"), "--offer-where=bmi<37"))
    assert last("eval", train(*LINEAR), *sites)["examples"] == 290
    assert last("eval", train(*TASKS["three classes"], out="three"), *sites)["examples"] == 290
    assert 0 < (table.bmi >= 37).sum() < 10
    assert last("eval", "run", *sites, "--where=bmi<37")["examples"] == 0
    assert "does not offer" in refused("eval", "run", *sites, "--where=bmi<36")


def craft(slope, cut):
    """Makes the log-odds of 'ill' slope * (bmi - cut), in a run on that one feature."""
    scaling = json.loads(Path("run/run.json").read_text())["data"]["columns"][0]
    weights = {name: np.zeros_like(x) for name, x in load_file("run/model.safetensors").items()}
    weights["kernel"][0, 0] = slope * scaling["scale"]
    weights["bias"][0] = slope * (scaling["mean"] - cut)
    save_file(weights, "run/model.safetensors")


@pytest.mark.parametrize("flags", [[], ["--trust-coordinator"]])
@pytest.mark.long
def test_chosen_weights_do_not_single_out_a_row(network, flags):
    """Two sites differ only in how the greatest two values of a class share their sum."""
    first = patients(200, 2)
    top = first[first.outcome == "ill"].bmi.nlargest(2).index
    first.loc[top, "bmi"] = 44.0, 42.0
    second = first.copy()
    second.loc[top, "bmi"] = 43.25, 42.75
    sites = network.sites([save(first, "a"), save(second, "b")], *flags)
    train("--label=outcome", "--features=bmi")
    differ = []
    for slope, cut in (1, 43.5), (1, 50), (0.3, 41), (1e4, 43.5), (1e4, 42.5), (-1e4, 43.5):
        craft(slope, cut)
        a, b = map(numbers, last("eval", "run", *workers(*sites))["clients"].values())
        a, b = (np.array(list(x.values()), float) for x in (a, b))
        differ.append(not np.allclose(a, b, 2e-6, 1e-9, equal_nan=True))
    assert differ == [bool(flags)] * 6


def test_a_small_cell_is_not_counted(network):
    """With one predictor of two values, the scores would give the whole two-way table."""
    table = patients(200, 2)
    table["bmi"] = np.where((table.outcome == "well") & (table.age > 40), 20, 30)
    ill = table.index[table.outcome == "ill"]
    worlds = [table.assign(bmi=table.bmi.mask(table.index.isin(ill[:n]), 20)) for n in (2, 5)]
    sites = network.sites([save(world, name) for world, name in zip(worlds, "ab", strict=True)])
    train("--label=outcome", "--features=bmi")
    craft(0.4, 25)
    found = last("eval", "run", *workers(*sites))
    assert found["clients"]["a"] == found["clients"]["b"] and "every score" in found["withheld"][1]


def test_numbers_that_rest_on_a_few_rows_are_withheld(network):
    table = patients(60, 3)
    sites = workers(network.serve("--data", save(table, "a")))
    train("--task=quantile", "--label=pressure", "--features=bmi", out="tails")
    assert last("eval", "tails", *sites)["pinball"] is None
    train("--task=poisson", "--label=visits", "--features=bmi")
    weights = load_file("run/model.safetensors")
    assert last("eval", "run", *sites)["examples"] == 60
    save_file({**weights, "kernel": weights["kernel"] * 0 + 20}, "run/model.safetensors")
    assert "stand apart" in last("eval", "run", *sites)["withheld"][0]


def test_a_sites_columns_and_spellings_are_checked(network):
    table = patients(100, 1)
    train(*LINEAR)
    kept = network.serve("--data", save(table, "a"), "--drop=bmi")
    assert "withholds the column 'bmi'" in refused("eval", "run", *workers(kept))
    spelt = save(table.replace({"sex": {"f": "female", "m": "male"}}), "b")
    assert "--map 'sex:" in refused("eval", "run", *workers(network.serve("--data", spelt)))
    mapped = network.serve("--data", spelt, "--map=sex:female=f", "--map=sex:male=m")
    assert last("eval", "run", *workers(mapped))["examples"] == 100
    assert re.search(r"job \w+: eval", mapped.log())


def test_code_of_ones_own_needs_approval(network, files, tmp_path):
    source = run("show", "classification").stdout
    own = source.replace("(auc = scores", "(rows = size(kept.truths), auc = scores")
    (tmp_path / "own.hansa").write_text(own)
    expected = last("eval", train(*LINEAR, "--task=own.hansa"), "a.csv")
    (tmp_path / "own.hansa").unlink()
    message = refused("eval", "run", *workers(network.serve("--data", "a.csv")))
    approved = network.serve("--data", "a.csv", "--allow", re.search(r"--allow (\w+)", message)[1])
    found = last("eval", "run", *workers(approved))
    assert (found["rows"], expected["rows"]) == (None, 300)
    assert numbers(found) == pytest.approx({**numbers(expected), "rows": None}, abs=0.01)


def test_a_task_with_columns_of_its_own_gives_its_sums(network, files):
    task = re.findall(r"(?s)```hansa\n(.*?)```", (ROOT / "docs/tasks.md").read_text())[0]
    Path("hazard.hansa").write_text(task)
    train("--task=hazard.hansa", "--label=bmi,cough", "--features=age", "--rounds=5")
    message = refused("eval", "run", *workers(*network.sites(files[:1])))
    sites = network.sites(files[:2], "--allow", re.search(r"--allow (\w+)", message)[1])
    assert_alike(last("eval", "run", *workers(*sites)), last("eval", "run", *files[:2]), 1e-6)


def test_very_many_classes_need_approval(network, files):
    """A site could not check the predictions, so made-up classes would get past its rules."""
    table = patients(600, 9)
    table.loc[:199, "outcome"] = [f"kind {i // 2}" for i in range(200)]
    save(table, "elsewhere")
    train(*LINEAR, "--rounds=1")
    assert "up to 100 classes" in refused("eval", "run", *workers(*network.sites(files[:1])))


def test_approving_scores_approves_no_training(network):
    sites = workers(network.serve("--data", save(patients(100, 1), "a")))
    train(*LINEAR, "--where=age>30")
    scoring = re.search(r"--allow (\w+)", refused("eval", "run", *sites))[1]
    site = network.serve("--data", "a.csv", "--label=outcome", "--allow", scoring)
    assert last("eval", "run", *workers(site))["examples"] > 70
    assert "--allow" in refused("train", *workers(site), "--where=age>30", "--task=classification")


def test_a_site_with_a_budget_refuses(network, files, tmp_path):
    schema = write_schema(tmp_path / "schema.json", age=(20, 80), outcome=["ill", "well"])
    site = network.serve("--data", "a.csv", "--label=outcome", "--max-epsilon=9", *schema)
    train("--label=outcome", "--features=age")
    assert "has a budget" in refused("eval", "run", *workers(site))


@pytest.mark.long
def test_arrays_are_scored(network, tmp_path):
    table = patients(400, 1)
    x, y = table[["age", "bmi"]].to_numpy("f") / 30, (table.outcome == "ill").to_numpy(int)
    sites = workers(network.serve("--data", save_arrays(tmp_path / "arrays", x=x, y=y)))
    trained = last("train", *sites, "--out=run")
    assert last("eval", "run", *sites)["loss"] == pytest.approx(trained["test_loss"], 0.01)
    expected = last("eval", "run", "arrays")["auc"]
    assert last("eval", "run", *sites, "--all-rows")["auc"] == pytest.approx(expected, abs=0.005)


def test_frozen_weights_go_with_the_model(network, frozen, toy):
    run("train", toy.folder, "--model", frozen.model, "--rounds=2", "--out=run")
    found = last("eval", "run", *workers(*network.trusting_sites([toy.folder])))
    assert numbers(found) == pytest.approx(
        numbers(last("eval", "run", toy.folder, "--all-rows")), 1e-3, 1e-6
    )


@pytest.mark.parametrize(
    "folder", ["1/run", "1/private-run", "1/tasks/regression", "1/tasks/python", "2/tasks/own-task"]
)
@pytest.mark.long
def test_a_run_that_a_release_saved_is_scored(network, folder):
    path = ROOT / "tests/fixtures/saved" / folder
    table = path.parent / "table.csv"
    expected = numbers(last("eval", path, table, "--all-rows"))
    found = numbers(last("eval", path, *workers(*network.trusting_sites([table]))))
    assert found == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_a_released_run_is_built_again_by_a_default_site(network):
    saved = ROOT / "tests/fixtures/saved/1"
    table = pd.concat([pd.read_csv(saved / "table.csv")] * 3)
    found = last("eval", saved / "run", *workers(network.serve("--data", save(table, "a"))))
    assert found["loss"] == pytest.approx(last("eval", saved / "run", "a.csv")["loss"], 0.01)


@pytest.mark.skipif(SANITIZED, reason="the package is not built with sanitizers")
def test_python_scores_at_sites(network, files):
    addresses = workers(*network.sites(files[:2]))
    script = "import hansa, json, sys\nmodel = hansa.load_run('run').model\n"
    script += "print(json.dumps(model.evaluate(workers=sys.argv[1].split(','))))"
    expected = last("eval", train(*LINEAR), *addresses)
    assert json.loads(run_python("-c", script, addresses[1]).stdout) == expected


def test_flags_that_do_not_go_together(files):
    train(*LINEAR)
    assert "either DATA" in refused("eval", "run", "a.csv", "--workers=127.0.0.1:1", status=2)
    assert "--workers" in refused("eval", "run", "a.csv", "--secure-aggregation", status=2)
    assert "DATA is missing" in refused("eval", "run", status=2)
