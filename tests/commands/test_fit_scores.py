"""`hansa eval` of a saved fit, and `hansa fit --leave-one-out`, here and at sites."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import SANITIZED, last, refused, run, run_python, write_schema
from servers import workers
from sklearn import metrics
from studies import assert_agrees, make_cohort, make_study, split_by_site
from test_site_eval import assert_alike, expected_scores, numbers

STUDY, OTHER = make_study(1), make_study(2, rows=1400)
BY_SITE = ["study.csv", "--client-column=site"]
LOGISTIC = ["--formula=ill ~ age + sex + arm + log(dose)", "--family=binomial"]
FITS = {
    "logistic": LOGISTIC,
    "linear": ["--formula=score ~ age + sex + dose"],
    "weighted": ["--formula=score ~ age + sex", "--weights=weight"],
    "poisson": ["--formula=visits ~ age + arm + offset(log(years))", "--family=poisson"],
    "gamma": ["--formula=cost ~ age + sex", "--family=gamma"],
    "negative": ["--formula=stays ~ age + offset(log(years))", "--family=negative-binomial"],
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    STUDY.to_csv("study.csv", index=False)
    return split_by_site(OTHER, tmp_path)


def fit(*flags, out="fit"):
    return last("fit", "glm", *BY_SITE, *flags, "--out", out)


def logistic(rows, **options):
    formula = "ill ~ age + sex + arm + np.log(dose)"
    return smf.glm(formula, rows, family=sm.families.Binomial(**options)).fit()


def of_chances(truth, chance):
    scores = expected_scores(truth, np.asarray(chance))
    del scores["accuracy"]
    return {("log_loss" if name == "loss" else name): x for name, x in scores.items()}


@pytest.mark.parametrize("link", ["Logit", "Probit"])
def test_chances_are_scored_as_scikit_learn_does(files, link):
    fit(*LOGISTIC, f"--link={link.lower()}")
    found = last("eval", "fit", *files)
    chance = logistic(STUDY, link=getattr(sm.families.links, link)()).predict(OTHER)
    assert numbers(found) == pytest.approx(of_chances(OTHER.ill, chance), abs=1e-5)
    own = OTHER.site == "s2"
    expected = of_chances(OTHER.ill[own], chance[own])
    assert numbers(found["clients"]["s2"]) == pytest.approx(expected, abs=1e-5)
    assert len(found["calibration"]) == 10 and found["event"].startswith("ill")
    assert "--leave-one-out" in run("eval", "fit", "study.csv").stderr


def test_weights_and_counts_of_events_weigh_the_scores():
    fit("--formula=ill ~ age + sex", "--family=binomial", "--weights=weight")
    found, family = last("eval", "fit", "study.csv"), sm.families.Binomial()
    chance = smf.glm("ill ~ age + sex", STUDY, family=family, var_weights=STUDY.weight).fit().mu
    weights = {"sample_weight": STUDY.weight}
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(STUDY.ill, chance, **weights))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(STUDY.ill, chance, **weights))
    cells = STUDY.groupby(["sex", "arm"]).ill.agg(yes="sum", rows="size").reset_index()
    cells.assign(no=cells.rows - cells.yes).to_csv("cells.csv", index=False)
    run("fit", "glm", "cells.csv", "--formula=cbind(yes, no) ~ sex", LOGISTIC[1], "--out=cells")
    fit("--formula=ill ~ sex", LOGISTIC[1], out="rows")
    expected = {**numbers(last("eval", "rows", "study.csv")), "examples": 6}
    assert numbers(last("eval", "cells", "cells.csv")) == pytest.approx(expected, abs=1e-7)


def test_numbers_are_scored_as_scikit_learn_does(files):
    def check(name, y, mean, weight=None, **more):
        found = last("eval", name, *files)
        expected = {
            "rmse": metrics.root_mean_squared_error(y, mean, sample_weight=weight),
            "r2": metrics.r2_score(y, mean, sample_weight=weight),
            "calibration_slope": np.polyfit(mean, y, 1, w=None if weight is None else weight**0.5)[
                0
            ],
            **more,
        }
        assert {key: found[key] for key in expected} == pytest.approx(expected, 1e-4), name

    theta = [fit(*FITS[name], out=name) for name in list(FITS)[1:]][-1]["theta"]
    check("linear", OTHER.score, smf.ols("score ~ age + sex + dose", STUDY).fit().predict(OTHER))
    model = smf.wls("score ~ age + sex", STUDY, weights=STUDY.weight).fit()
    check("weighted", OTHER.score, model.predict(OTHER), OTHER.weight)
    model = smf.poisson("visits ~ age + arm", STUDY, exposure=STUDY.years).fit(disp=0)
    mean = model.predict(OTHER, exposure=OTHER.years)
    check("poisson", OTHER.visits, mean, deviance=metrics.mean_poisson_deviance(OTHER.visits, mean))
    family = sm.families.Gamma(sm.families.links.Log())
    mean = smf.glm("cost ~ age + sex", STUDY, family=family).fit().predict(OTHER)
    check("gamma", OTHER.cost, mean, deviance=metrics.mean_gamma_deviance(OTHER.cost, mean))
    family = sm.families.NegativeBinomial(alpha=1 / theta)
    model = smf.glm("stays ~ age", STUDY, family=family, exposure=STUDY.years).fit()
    mean = model.predict(OTHER, exposure=OTHER.years)
    check("negative", OTHER.stays, mean, deviance=family.deviance(OTHER.stays, mean) / len(OTHER))


def test_a_random_intercept_counts_as_nothing(network, files):
    formula = "--formula=score ~ age + (1 | site)"
    found = last("fit", "glm", "study.csv", formula, "--leave-one-out", "--out=fit")
    OTHER.assign(site=OTHER.site + "x").to_csv("other.csv", index=False)

    def rmse(rows, fitted):
        first, slope = (each["estimate"] for each in fitted["coefficients"])
        return pytest.approx(metrics.root_mean_squared_error(rows.score, first + slope * rows.age))

    for data in ["other.csv"], files, workers(*network.sites(files)):
        assert last("eval", "fit", *data)["rmse"] == rmse(OTHER, found)
    without = found["leave_one_out"][0]
    assert without["scores"]["rmse"] == rmse(STUDY[STUDY.site == "s0"], without)


def test_rows_that_cannot_be_scored():
    fit(*FITS["poisson"])
    OTHER.assign(age=OTHER.age.mask(OTHER.index < 5)).to_csv("gaps.csv", index=False)
    assert "5 rows are not scored" in run("eval", "fit", "gaps.csv").stderr
    OTHER.assign(age=OTHER.age.mask(OTHER.site == "s1")).to_csv("gaps.csv", index=False)
    fit(*LOGISTIC, out="logistic")
    for name in "fit", "logistic":
        assert set(numbers(last("eval", name, "gaps.csv")["clients"]["s1"]).values()) == {0, None}
    OTHER.assign(visits=OTHER.visits - 1).to_csv("negative.csv", index=False)
    assert "'visits' has values that" in refused("eval", "fit", "negative.csv")
    OTHER.drop(columns="visits").to_csv("bare.csv", index=False)
    assert "visits" in refused("eval", "fit", "bare.csv")


@pytest.mark.long
def test_sites_give_the_scores_on_files(network, files):
    files = files[:3]
    usual, trusting = network.sites(files), network.trusting_sites(files)
    for name in "logistic", "weighted", "negative":
        fit(*FITS[name], out=name)
        expected = last("eval", name, *files)
        assert_alike(last("eval", name, *workers(*trusting)), expected, 2e-4)
        found = last("eval", name, *workers(*usual))
        assert_alike(found, expected, 0.03 if "auc" in found else 1e-9)
        assert found.get("auc", 0) == pytest.approx(expected.get("auc", 0), abs=0.002)
        assert found.get("log_loss", 0) == pytest.approx(expected.get("log_loss", 0))
        masked = last("eval", name, *workers(*usual), "--secure-aggregation")
        assert masked["clients"] == {} and numbers(masked) == pytest.approx(numbers(found))


def test_a_small_site_gives_no_score_and_sinks_no_other(network, files):
    OTHER[:7].to_csv("tiny.csv", index=False)
    OTHER[:200].assign(ill=(np.arange(200) < 3) * 1).to_csv("rare.csv", index=False)
    fit(*LOGISTIC)
    found = last("eval", "fit", *workers(*network.sites([files[0], "tiny.csv", "rare.csv"])))
    assert found["examples"] == found["clients"]["s0"]["examples"] == (OTHER.site == "s0").sum()
    for name in "tiny", "rare":
        assert set(numbers(found["clients"][name]).values()) == {0, None}
        assert any(f"('{name}') gave no score" in sentence for sentence in found["withheld"])


def test_a_default_site_does_not_rank_weighted_rows(network, files):
    fit(*LOGISTIC, "--weights=weight")
    found = last("eval", "fit", *workers(*network.sites(files[:2])))
    assert found["log_loss"] == pytest.approx(last("eval", "fit", *files[:2])["log_loss"])
    assert found["auc"] is None and "no AUC" in found["withheld"][0]


def test_the_scale_of_a_cox_model_singles_out_no_row(network, tmp_path):
    cohort = make_cohort(1)
    sites, found = workers(*network.sites(split_by_site(cohort, tmp_path)[:1])), []
    for scale in 1, 2**33:
        cohort.assign(age=cohort.age * scale).to_csv("own.csv", index=False)
        run("fit", "cox", "own.csv", "--formula=Surv(time, dead) ~ age", f"--out={scale}")
        found.append(last("eval", scale, *sites))
    assert found[0] == found[1] and found[0]["concordance"] > 0.5


def test_a_site_judges_the_formula_and_its_budget(network, files, tmp_path):
    formula = ["--formula=ill ~ I(dose > 3)", "--family=binomial"]
    fit(*formula)
    message = refused("eval", "fit", *workers(*network.sites(files[:1])))
    site = network.sites(files[:1], "--allow", re.search(r"--allow (\w+)", message)[1])
    assert last("eval", "fit", *workers(*site))["examples"] > 300
    assert "--allow" in refused("fit", "glm", *workers(*site), *formula)
    schema = write_schema(tmp_path / "schema.json", dose=(0, 20), ill=["0", "1"])
    site = network.sites(files[:1], "--label=ill", "--max-epsilon=9", *schema)
    assert "has a budget" in refused("eval", "fit", *workers(*site))


def test_each_site_is_scored_by_a_fit_to_the_others():
    found = fit(*LOGISTIC, "--leave-one-out")["leave_one_out"]
    assert [entry["site"] for entry in found] == ["s0", "s1", "s2", "s3"]
    for entry in found:
        own = STUDY.site == entry["site"]
        model = logistic(STUDY[~own])
        assert_agrees(entry, model.params, model.bse)
        expected = of_chances(STUDY.ill[own], model.predict(STUDY[own]))
        assert entry["scores"] == pytest.approx(expected, abs=1e-5)
    assert (
        "Leaving out each site" in run("fit", "glm", *BY_SITE, *LOGISTIC, "--leave-one-out").stdout
    )


@pytest.mark.long
def test_sites_are_left_out_as_files_are(network, files):
    sites = workers(*network.sites(files))
    for name in "logistic", "negative":
        here, there = (
            last("fit", "glm", *x, *FITS[name], "--leave-one-out") for x in (files, sites)
        )
        assert ("withheld" in there) == (name == "logistic")
        for first, second in zip(here["leave_one_out"], there["leave_one_out"], strict=True):
            tables = [pd.DataFrame(entry["coefficients"]) for entry in (first, second)]
            pd.testing.assert_frame_equal(*tables, rtol=1e-7)
            assert second["scores"] == pytest.approx(first["scores"], abs=0.03)
    masked = ["--leave-one-out", "--secure-aggregation"]
    assert "one of the two" in refused("fit", "glm", *sites, *LOGISTIC, *masked, status=2)


def test_a_fit_that_fails_without_a_site_is_told_and_sinks_no_other():
    STUDY.assign(arm=STUDY.arm.mask((STUDY.arm == "low") & (STUDY.site != "s1"), "high")).to_csv(
        "study.csv", index=False
    )
    found = fit(*LOGISTIC, "--leave-one-out")["leave_one_out"]
    assert "arm[low]" in found[1]["problem"] and found[1].keys() == {"site", "problem"}
    assert all("scores" in entry for entry in (found[0], *found[2:]))


@pytest.mark.skipif(SANITIZED, reason="the package is not built with sanitizers")
def test_python_leaves_out_and_scores_at_sites(network, files):
    script = """import hansa, sys
fit = hansa.fit("glm", "study.csv", client_column="site", formula="score ~ age", leave_one_out=True)
print(fit.leave_one_out.rmse[2], fit.evaluate(workers=sys.argv[1])["rmse"])"""
    sites = workers(*network.sites(files[:2]))
    left_out = fit("--formula=score ~ age", "--leave-one-out")["leave_one_out"][2]["scores"]
    expected = [left_out["rmse"], last("eval", "fit", *files[:2])["rmse"]]
    found = run_python("-c", script, sites[1]).stdout.split()
    assert list(map(float, found)) == pytest.approx(expected)


def test_there_must_be_some_sites_and_not_very_many():
    words = ["fit", "glm", "study.csv", *LOGISTIC, "--leave-one-out"]
    assert "at least two sites" in refused(*words, status=2)
    assert "at most 200" in refused(*words, "--client-column=cost")
