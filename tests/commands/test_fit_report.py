"""What a person gets of a fit: its table, its folder, its predictions and comparisons."""

import html
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import last, lines, refused, run
from oracle import in_r
from scipy import stats
from servers import workers
from studies import make_study, split_by_site

STUDY = make_study(3, rows=400)
NEW = make_study(4, rows=1200)
NUMBER = r"-?\d[\d.]*(?:e[-+]\d+)?"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    STUDY.to_csv("study.csv", index=False)


def save(out, formula, *flags, table=None, model="glm"):
    if table is not None:
        table.to_csv("study.csv", index=False)
    words = ["--client-column", "site", "--formula", formula, *flags, "--out", out]
    return last("fit", model, "study.csv", *words)


def predict(fit, table, *flags):
    table.to_csv("new.csv", index=False)
    return pd.DataFrame(lines("predict", fit, "new.csv", *flags))


def numbers_after(term, text):
    line = next(line for line in text.splitlines() if line.startswith(f"  {term} "))
    return [float(x) for x in re.findall(NUMBER, line[len(term) + 2 :])]


# ---- The table for people ----


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_table_tells_an_estimate_from_its_ends_at_any_magnitude(unit):
    table = STUDY.assign(age=STUDY.age * unit, score=STUDY.score / unit)
    save("fit", "score ~ age + sex", table=table)
    text = run("show", "fit").stdout
    expected = smf.ols("score ~ age + sex", table.assign(age=STUDY.age)).fit()
    low, high = expected.conf_int().loc["age"] / unit
    shown = numbers_after("age", text)
    assert shown[:3] == pytest.approx([(low + high) / 2, low, high], abs=(high - low) / 20, rel=0)
    assert shown[3] == pytest.approx(expected.bse["age"] / unit, rel=1e-3, abs=0)
    assert shown[-1] == pytest.approx(expected.pvalues["age"], rel=0.05, abs=0)


def test_the_table_has_odds_ratios_references_and_the_rows_left_out():
    table = STUDY.assign(income=STUDY.age * 1e4, dose=STUDY.dose.mask(STUDY.index < 7))
    table.to_csv("study.csv", index=False)
    formula = "ill ~ income + arm + dose"
    text = run("fit", "glm", "study.csv", "--formula", formula, "--family", "binomial").stdout
    expected = smf.glm(formula, table, family=sm.families.Binomial()).fit()
    for ours, theirs in ("income", "income"), ("arm[low]", "arm[T.low]"):
        low, high = np.exp(expected.conf_int().loc[theirs])
        ratios = [np.exp(expected.params[theirs]), low, high]
        assert numbers_after(ours, text)[-3:] == pytest.approx(ratios, abs=(high - low) / 20, rel=0)
    assert "Odds ratio (95% CI)" in text and "Reference level: arm = high." in text
    assert "393 rows. 7 more were left out" in text
    assert f"AIC {expected.aic:.2f}" in text and f"Deviance {expected.deviance:.2f}" in text


def test_a_penalised_fit_shows_and_predicts_no_intervals():
    save("fit", "ill ~ age + sex", "--family", "binomial", "--ridge", 0.1)
    assert "CI" not in run("show", "fit").stdout + Path("fit/report.html").read_text()
    found = predict("fit", NEW[:5])
    assert found.prediction.between(0, 1).all() and found[["low", "high"]].isna().all(axis=None)


# ---- The folder ----


def test_the_folder_has_the_fit_with_every_digit():
    fit = save("fit", "visits ~ age + arm", "--family", "poisson")
    saved = pd.read_csv("fit/coefficients.csv", dtype=str).set_index("term").map(float)
    expected = pd.DataFrame(fit["coefficients"]).set_index("term")
    assert saved[expected.columns].equals(expected)
    np.testing.assert_allclose(saved.ratio_low, np.exp(saved.low), rtol=1e-15)
    summary = pd.read_csv("fit/summary.csv", dtype=str).set_index("name").value.map(float)
    assert (summary["aic"], summary["rows"]) == (fit["aic"], 400)
    assert Path("fit/method.txt").read_text() == fit["method"] + "\n"
    assert last("show", "fit") == fit
    page = html.unescape(Path("fit/report.html").read_text())
    assert fit["method"] in page
    command = re.search(r"<pre>hansa (.*)</pre>", page)[1]
    assert last(*shlex.split(command)) == fit


def test_the_forest_plot_draws_each_interval_where_its_ticks_say():
    fit = save("fit", "ill ~ sex + arm", "--family", "binomial")
    plot = Path("fit/report.html").read_text().split("<h2>Effects")[1].split("</table>")[0]
    ticks = np.array(re.findall(r'<text x="([\d.]+)"[^>]*>([\d.]+)<', plot), float)
    slope, none = np.polyfit(np.log(ticks[:, 1]), ticks[:, 0], 1)
    drawn = np.array(re.findall(r'<line x1="([\d.]+)" x2="([\d.]+)" y1', plot), float)
    ends = [[each["low"], each["high"]] for each in fit["coefficients"][1:]]
    np.testing.assert_allclose(drawn, none + slope * np.array(ends), atol=0.3)
    assert float(re.search(r"left:([\d.]+)px", plot)[1]) == pytest.approx(none, abs=0.3)


def test_users_text_stays_text():
    name, level = "=cmd|<script>x</script>", 'b"<i>\x1b[2J,%s%n'
    table = STUDY.assign(**{name: STUDY.sex.replace({"male": level, "female": "a"})})
    fit = save("fit", f"score ~ `{name}`", table=table)
    term = fit["coefficients"][1]["term"]
    assert name in term and level in term
    page = Path("fit/report.html").read_text()
    assert "<script" not in page and "<i>" not in page and term in html.unescape(page)
    cell = pd.read_csv("fit/coefficients.csv").term[1]
    assert cell.removeprefix("'") == term and not cell.startswith("=")
    assert "\x1b" not in run("show", "fit").stdout


def test_no_file_is_replaced():
    save("fit", "score ~ age")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    fitting = ["fit", "glm", "study.csv", "--formula", "score ~ sex", "--out"]
    assert "already holds a run" in refused(*fitting, "fit")
    assert "already holds a run" in refused("train", "study.csv", "--label=ill", "--out", "fit")
    for target in "fit/coefficients.csv", "fit/method.txt", "fit/run.json", "study.csv":
        shutil.copy("study.csv", "new")
        assert run("predict", "fit", "new", "-o", target, status=None).returncode != 0
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
    Path("mine").mkdir()
    Path("mine/summary.csv").write_text("mine")
    assert "already holds summary.csv" in refused(*fitting, "mine")
    assert [path.read_text() for path in Path("mine").iterdir()] == ["mine"]


def test_a_fit_that_fails_leaves_no_folder():
    refused("fit", "glm", "study.csv", "--formula", "score ~ age + I(2 * age)", "--out", "fit")
    assert not Path("fit").exists()


def test_an_edited_or_damaged_record_is_refused():
    save("fit", "score ~ age")
    path = Path("fit/run.json")
    text = path.read_text()
    path.write_text(json.dumps(json.loads(text)))
    assert len(predict("fit", NEW[:3])) == 3
    for edit in (
        lambda record: record["result"]["coefficients"][1].update(estimate=1),
        lambda record: record["model"].pop("covariance"),
        lambda record: record.pop("digest"),
        lambda record: record.pop("command"),
    ):
        edit(record := json.loads(text))
        path.write_text(json.dumps(record))
        assert "has been edited" in refused("predict", "fit", "new.csv")
    path.write_text(text[: len(text) // 2])
    assert "damaged" in refused("compare", "fit")
    path.write_text(json.dumps({**json.loads(text), "format_version": 99}))
    assert "format version 99" in refused("predict", "fit", "new.csv")


def test_commands_for_trainings_say_that_a_fit_is_not_one():
    save("fit", "score ~ age")
    training = ["train", "study.csv", "--label=ill", "--rounds=1"]
    for words in (
        ["export", "fit", "-o", "model.onnx"],
        [*training, "--out", "fit", "--resume"],
        [*training, "--init", "fit"],
    ):
        assert "records a fit" in refused(*words), words
    run(*training, "--out", "trained")
    assert "'fit' is a fit, and 'trained' is not" in refused("compare", "trained", "fit")


# ---- Predicting ----

LINKS = sm.families.links


@pytest.mark.parametrize(
    ("outcome", "flags", "family"),
    [
        ("score", [], sm.families.Gaussian()),
        ("ill", ["--family=binomial"], sm.families.Binomial()),
        ("ill", ["--family=binomial", "--link=probit"], sm.families.Binomial(LINKS.Probit())),
        ("visits", ["--family=poisson", "--errors=robust"], sm.families.Poisson()),
        ("cost", ["--family=gamma"], sm.families.Gamma(LINKS.Log())),
        ("cost", ["--family=gamma", "--link=inverse"], sm.families.Gamma()),
    ],
)
@pytest.mark.filterwarnings("ignore:The InversePower")
def test_predictions_and_their_intervals_are_statsmodels(outcome, flags, family):
    formula, counts = f"{outcome} ~ arm + sex * age + np.log(dose)", outcome == "visits"
    ours = formula.replace("np.", "") + " + offset(log(years))" * counts
    fit = save("fit", ours, *flags, "--level", 0.9)
    offsets = [np.log(each.years) if counts else None for each in (STUDY, NEW)]
    model = smf.glm(formula, STUDY, family=family, offset=offsets[0])
    errors = "HC0" if counts else "nonrobust"
    fitted = model.fit(tol=1e-13, cov_type=errors)
    linear = fitted.get_prediction(NEW, offset=offsets[1], which="linear")
    reach = linear.se * (stats.t(fitted.df_resid) if fit["test"] == "t" else stats.norm).ppf(0.95)
    ends = np.sort([family.link.inverse(linear.predicted + x) for x in (-reach, reach)], axis=0)
    found = predict("fit", NEW.drop(columns=[outcome, "site"]))
    assert list(found.row) == list(range(1, len(NEW) + 1))
    np.testing.assert_allclose(found.prediction, family.link.inverse(linear.predicted), rtol=1e-5)
    np.testing.assert_allclose([found.low, found.high], ends, rtol=1e-5)


def test_intervals_keep_their_accuracy_for_powers_of_a_year():
    table = STUDY.assign(year=STUDY.age + 1950)
    save("fit", "score ~ year + I(year^2) + I(year^3) + I(year^4)", table=table)
    powers = np.vander((STUDY.age - 57) / 27, 5)
    expected = sm.OLS(STUDY.score, powers).fit().get_prediction(powers).conf_int()
    np.testing.assert_allclose(predict("fit", table)[["low", "high"]], expected, atol=1e-4)


def test_each_row_has_a_line_and_one_with_a_gap_has_no_prediction():
    table = STUDY.assign(ill=STUDY.ill.map({0: "no", 1: "yes"}))
    save("fit", "ill ~ age + sex", "--family=binomial", "--where", "age>35", table=table)
    Path("a.csv").write_text("sex,age,site\nmale,80,z\n,50,\nfemale,NA,a\nfemale,20,\n")
    Path("b.csv").write_text("sex,age,site\nmale,80,a\n")
    done = run("predict", "fit", "a.csv", "b.csv", "-o", "found.csv")
    assert "2 of the 5 rows have a missing value" in done.stderr
    found = pd.read_csv("found.csv")
    assert list(found.label.fillna("")) == ["yes", "", "", "no", "yes"]
    expected = smf.logit("ill ~ age + sex", STUDY[STUDY.age > 35]).fit(disp=0)
    rows = pd.DataFrame({"sex": ["male", "female", "male"], "age": [80, 20, 80]})
    np.testing.assert_allclose(found.prediction[[0, 3, 4]], expected.predict(rows), rtol=1e-6)
    assert run("predict", "fit", "a.csv", "b.csv").stdout == Path("found.csv").read_text()
    assert predict("fit", rows.assign(age=None)).prediction.isna().all()


def test_new_rows_that_the_fit_cannot_take_are_refused_by_name():
    save("fit", "score ~ age + arm")
    for table, words in [
        (NEW.assign(arm="medium"), ["'arm'", "'medium'", "placebo"]),
        (NEW.drop(columns="age"), ["'age'"]),
        (NEW.assign(age="old"), ["'age'", "old"]),
    ]:
        table[:5].to_csv("new.csv", index=False)
        message = refused("predict", "fit", "new.csv")
        assert all(word in message for word in words), message


def test_new_files_are_read_as_the_fits_were():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(STUDY.age * 3, "D")
    table = STUDY.assign(
        seen=days.dt.strftime("%d/%m/%Y"),
        sex=STUDY.sex.str[0],
        ill=STUDY.ill.map({0: "N", 1: "yes"}),
        dose=STUDY.dose.mask(STUDY.index == 0, -999),
    )
    flags = ["--map=sex:m=male", "--map=ill:N=no", "--missing-marker=-999", "--family=binomial"]
    save("fit", "ill ~ seen + sex + dose", *flags, table=table)
    expected = smf.logit("ill ~ age + sex + dose", STUDY[1:]).fit(disp=0).predict(STUDY)
    # Each of these dates could have its month first.
    chosen = (days.dt.day <= 12) | (STUDY.index == 0)
    found = predict("fit", table[chosen][1:].drop(columns="ill"))
    np.testing.assert_allclose(found.prediction, expected[chosen][1:], rtol=1e-6)
    assert predict("fit", table[:2]).prediction.isna().tolist() == [True, False]


def test_a_term_for_the_site_takes_the_clients_names():
    table = STUDY.rename(columns={"site": "hospital"})
    table.to_csv("study.csv", index=False)
    run(
        "fit", "glm", "study.csv", "--client-column=hospital", "--formula=score ~ site", "--out=fit"
    )
    expected = STUDY.groupby("site").score.transform("mean")
    np.testing.assert_allclose(predict("fit", table).prediction, expected)
    np.testing.assert_allclose(predict("fit", STUDY).prediction, expected)
    table.assign(hospital=table.hospital.mask(table.index == 3)).to_csv("new.csv", index=False)
    assert "line 5 names no client" in refused("predict", "fit", "new.csv")


def test_a_model_with_no_terms_predicts_the_mean():
    save("fit", "score ~ 1")
    np.testing.assert_allclose(predict("fit", NEW[:3]).prediction, [STUDY.score.mean()] * 3)


# ---- Comparing ----


def test_each_fit_is_tested_against_the_largest_that_is_nested_in_it():
    table = STUDY.assign(grade=STUDY.age // 20)
    formulas = {
        "large": "ill ~ arm:sex + factor(grade)",
        "small": "ill ~ arm",
        "middle": "ill ~ grade + sex + arm",
        "other": "ill ~ dose + sex",
    }
    fitted = {}
    for name, formula in formulas.items():
        reference = ["--reference=arm=low"] * (name == "small")
        save(name, formula.replace(":", "*"), "--family=binomial", *reference, table=table)
        fitted[name] = smf.logit(formula.replace("factor", "C"), table).fit(disp=0)
    found = {line["fit"]: line for line in lines("compare", *formulas, "-o", "fits.html")}
    for name, line in found.items():
        assert line["aic"] == pytest.approx(fitted[name].aic)
    assert [name for name, line in found.items() if "likelihood_ratio" in line] == [
        "large",
        "middle",
    ]
    for larger, smaller in ("large", "middle"), ("middle", "small"):
        statistic = 2 * (fitted[larger].llf - fitted[smaller].llf)
        degrees = fitted[larger].df_model - fitted[smaller].df_model
        assert found[larger]["likelihood_ratio"] == {
            "against": smaller,
            "statistic": pytest.approx(statistic),
            "degrees": degrees,
            "p_value": pytest.approx(stats.chi2.sf(statistic, degrees)),
        }
    for text in run("compare", *formulas).stdout, Path("fits.html").read_text():
        assert f"{fitted['other'].aic:.2f}" in text and "ill ~ dose + sex" in text


@pytest.mark.parametrize(
    ("formula", "flags", "words"),
    [
        ("visits ~ age + gappy", [], "different rows"),
        ("stays ~ age + sex", [], "different outcomes"),
        ("visits ~ age + sex", ["--weights=weight"], "different weights"),
        ("visits ~ age + sex", ["--lasso=0.01"], "is penalised"),
    ],
)
def test_likelihoods_of_different_things_are_not_compared(formula, flags, words):
    table = STUDY.assign(gappy=STUDY.dose.mask(STUDY.index == 0))
    save("first", "visits ~ age", "--family=poisson", table=table)
    save("second", formula, "--family=poisson", *flags)
    assert words in refused("compare", "first", "second")


def test_as_many_other_rows_or_another_family_are_not_compared():
    save("first", "visits ~ age", "--family=poisson")
    save("linear", "visits ~ age + sex")
    save("second", "visits ~ age + sex", "--family=poisson", table=NEW[:400])
    assert "different families" in refused("compare", "first", "linear")
    assert "different rows" in refused("compare", "first", "second")


# ---- Cox's model, random intercepts and each site ----


@pytest.mark.long
def test_cox_and_mixed_models_predict_and_compare_as_in_r():
    table = STUDY.assign(score=STUDY.score + 3 * (STUDY.site == "s0"))
    expected = in_r(
        """library(survival)
        cox <- coxph(Surv(years, ill) ~ age + sex + strata(site), study, nocenter = NULL)
        risks <- predict(cox, new, se.fit = TRUE, reference = "sample")
        mixed <- lme4::lmer(score ~ age + sex + (1 | site), study, REML = FALSE)
        x <- model.matrix(~ age + sex, new)
        list(cox = unname(risks$fit), cox_error = unname(risks$se.fit),
             test = anova(update(cox, ~ . - sex), cox)[2, 4],
             mixed = unname(predict(mixed, new, re.form = NA)),
             mixed_error = unname(sqrt(rowSums((x %*% as.matrix(vcov(mixed))) * x))))""",
        study=table,
        new=NEW[:20],
    )
    save("cox", "Surv(years, ill) ~ age + sex + strata(site)", table=table, model="cox")
    save("small", "Surv(years, ill) ~ age + strata(site)", model="cox")
    save("unstratified", "Surv(years, ill) ~ age", model="cox")
    save("mixed", "score ~ age + sex + (1 | site)")
    save("plain", "score ~ age")
    for name, to_link in ("cox", np.log), ("mixed", np.asarray):
        found = predict(name, NEW[["age", "sex"]][:20])
        np.testing.assert_allclose(found.linear_predictor, expected[name], atol=1e-4)
        np.testing.assert_allclose(to_link(found.prediction), found.linear_predictor)
        errors = (to_link(found.high) - found.linear_predictor) / stats.norm.ppf(0.975)
        np.testing.assert_allclose(errors, expected[f"{name}_error"], rtol=1e-3)
    test = last("compare", "small", "cox")["likelihood_ratio"]
    assert test["p_value"] == pytest.approx(expected["test"], rel=1e-5)
    assert "different strata" in refused("compare", "unstratified", "cox")
    assert "likelihood_ratio" not in last("compare", "plain", "mixed")


def test_each_sites_tables_are_saved_and_a_site_with_no_estimate_is_told():
    table = STUDY.assign(ill=STUDY.ill.mask(STUDY.site == "s2", 0))
    flags = ["--family=binomial", "--by-site", "--leave-one-out"]
    fit = save("fit", "ill ~ age + sex", *flags, table=table)
    sites = pd.read_csv("fit/sites.csv").set_index("site")
    expected = smf.logit("ill ~ age + sex", table[table.site == "s1"]).fit(disp=0)
    assert sites.loc["s1"].set_index("term").ratio["age"] == pytest.approx(
        np.exp(expected.params.age)
    )
    assert "no events" in sites.problem["s2"] and np.isnan(sites.estimate["s2"])
    pooled = pd.read_csv("fit/meta_analysis.csv")
    random = [each["random"]["low"] for each in fit["meta_analysis"]]
    np.testing.assert_allclose(pooled.random_low, random)
    scores = pd.read_csv("fit/leave_one_out.csv")
    assert scores.auc[0] == pytest.approx(fit["leave_one_out"][0]["scores"]["auc"])
    for text in run("show", "fit").stdout, html.unescape(Path("fit/report.html").read_text()):
        assert "No estimate from s2" in text and text.count("Between the sites: I²") == 2


def test_a_fit_at_sites_is_saved_and_predicts_here(network):
    sites = workers(*network.sites(split_by_site(STUDY, Path.cwd())))
    run("fit", "glm", "--formula=score ~ age + sex", *sites, "--out=fit")
    expected = smf.ols("score ~ age + sex", STUDY).fit().predict(NEW[:9])
    np.testing.assert_allclose(predict("fit", NEW[:9]).prediction, expected)
    assert "--workers SITES" in Path("fit/report.html").read_text()
    save("here", "score ~ age")
    assert last("compare", "here", "fit")["likelihood_ratio"]["degrees"] == 1
