"""`fit cox`, held against R's survival on the pooled rows."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import last, refused, run
from oracle import in_r
from pytest import approx
from servers import workers
from studies import assert_agrees, make_cohort, split_by_site

FITTER = """
library(survival)
fit <- function(formula, data, errors = 'model', weighted = FALSE) {
  data$w <- if (weighted) data$weight else 1
  formula <- as.formula(formula)
  control <- coxph.control(eps = 1e-11, toler.chol = 1e-15, timefix = nrow(data) < 5000)
  found <- coxph(formula, data, weights = w, robust = FALSE, control = control, model = TRUE)
  variance <- vcov(found)
  if (errors != 'model') {
    by <- if (errors == 'robust') seq_len(nrow(data)) else data$site
    parts <- residuals(found, 'dfbeta', collapse = by, weighted = TRUE)
    variance <- crossprod(parts) * if (errors == 'robust') 1 else nrow(parts) / (nrow(parts) - 1)
  }
  test <- cox.zph(found)$table
  list(estimates = as.list(coef(found)), rows = found$n, events = found$nevent,
       errors = as.list(setNames(sqrt(diag(variance)), names(coef(found)))),
       log_likelihood = found$loglik[2], null = found$loglik[1], aic = AIC(found), bic = BIC(found),
       concordance = unname(found$concordance['concordance']), tests = unname(test))
}
"""
TERMS = "arm + sex * age + log(dose)"
# A formula, the kind of errors, and whether rows have weights.
MODELS = [
    (f"Surv(time, dead) ~ {TERMS}", "model", False),
    (f"Surv(entry, time, dead) ~ {TERMS}", "robust", False),
    ("Surv(time, dead) ~ age + dose + strata(arm, sex)", "clustered", True),
    ("Surv(entry, time, dead) ~ age + arm + offset(log(dose)) + strata(sex)", "robust", True),
]


def fits_in_r(models, **tables):
    """Each model starts with the name of its table."""
    calls = [
        f"fit({json.dumps(formula)}, {table}, '{errors}', {str(weighted).upper()})"
        for table, formula, errors, weighted in models
    ]
    return in_r(f"{FITTER}\nlist({', '.join(calls)})", **tables)


def words_of(formula, errors="model", weighted=False):
    return [
        "fit",
        "cox",
        "--formula",
        formula,
        "--errors",
        errors,
        *["--weights=weight"] * weighted,
    ]


def assert_matches(fit, expected, tests=True):
    assert_agrees(fit, expected["estimates"], expected["errors"], within=1e-4)
    for key in "rows", "events", "log_likelihood", "aic", "bic", "concordance":
        assert fit[key] == approx(expected[key], rel=1e-7), key
    found = [
        [each["statistic"], each["degrees"], each["p_value"]]
        for each in fit["proportional_hazards"]
    ]
    assert not tests or np.array(found) == approx(np.array(expected["tests"]), rel=1e-4, abs=1e-6)


def written(table, path):
    table.to_csv(path, index=False)
    return path


@pytest.mark.long
def test_real_tables_agree_with_r(tmp_path):
    models = [
        ("lung", "Surv(time, status) ~ age + sex + factor(ph.ecog) + wt.loss"),
        ("veteran", "Surv(time, status) ~ trt + karno + I(karno^2) + age + strata(celltype)"),
        ("heart", "Surv(start, stop, event) ~ age + year + surgery + transplant"),
        ("colon", "Surv(time, status) ~ rx + sex * age + nodes + strata(etype)"),
        ("pbc", "Surv(time / 365.25, status == 2) ~ age + edema + log(bili) + alk.phos"),
    ]
    tables = in_r("library(survival); list(" + ", ".join(name for name, _ in models) + ")")
    frames = {name: pd.DataFrame(rows) for (name, _), rows in zip(models, tables, strict=True)}
    expected = fits_in_r([(*model, "model", False) for model in models], **frames)
    for (name, formula), each in zip(models, expected, strict=True):
        fit = last(*words_of(formula), written(frames[name], tmp_path / f"{name}.csv"))
        assert_matches(fit, each)
        assert not fit["stratified_by_site"]
    names = [each["term"] for each in fit["proportional_hazards"]]
    assert names == ["age", "edema", "log(bili)", "alk.phos", "(all)"]


@pytest.mark.parametrize(("rows", "step"), [(500, None), (500, 365), (9000, 30)])
@pytest.mark.long
def test_random_tables_agree_with_r(tmp_path, rows, step):
    """The largest is big enough for its clients to share their risk sets."""
    cohort = make_cohort(rows, rows, sites=25, step=step)
    path = written(cohort, tmp_path / "cohort.csv")
    expected = fits_in_r([("cohort", *model) for model in MODELS], cohort=cohort)
    for model, each in zip(MODELS, expected, strict=True):
        fit = last(*words_of(*model), path, "--client-column=site")
        assert_matches(fit, each)
        assert fit["clients"] == 25


def test_no_partition_changes_a_fit(tmp_path):
    cohort = make_cohort(2, 13000, step=7).assign(person=range(13000))
    path, words = written(cohort, tmp_path / "cohort.csv"), words_of(*MODELS[1])
    whole = last(*words, path)
    for column in "site", "dead", "person":
        fit = last(*words, path, f"--client-column={column}")
        for key in "coefficients", "proportional_hazards":
            pd.testing.assert_frame_equal(
                pd.DataFrame(fit[key]), pd.DataFrame(whole[key]), rtol=1e-7
            )
        assert fit["concordance"] == approx(whole["concordance"], rel=1e-12)


def test_scales_and_powers_keep_their_accuracy(tmp_path):
    """R is given the same model in well-scaled terms, and its answer is mapped back."""
    cohort = make_cohort(3, 600, step=30)
    cohort = cohort.assign(
        year=cohort.age + 1945, tiny=cohort.dose * 1e-9, huge=cohort.weight * 1e9
    )
    found = in_r(
        """library(survival)
        u <- cohort$year - 2000
        fit <- coxph(Surv(time, dead) ~ u + I(u^2) + I(u^3) + dose + weight, cohort, eps = 1e-11)
        list(unname(coef(fit)), unname(vcov(fit)))""",
        cohort=cohort,
    )
    back = np.diag([1, 1, 1, 1e9, 1e-9])
    back[0, 1:3], back[1, 2] = [-4000, 1.2e7], -6000
    terms = ["year", "I(year^2)", "I(year^3)", "tiny", "huge"]
    formula = "Surv(time, dead) ~ " + " + ".join(terms)
    fit = last(*words_of(formula), written(cohort, tmp_path / "cohort.csv"))
    errors = np.sqrt(np.diag(back @ found[1] @ back.T))
    assert_agrees(fit, pd.Series(back @ found[0], terms), pd.Series(errors, terms))


def test_hard_fits_agree_with_r(tmp_path):
    """Strong effects, strata whose risks are far apart, pairs, and times that are all but tied."""
    random = np.random.default_rng(4)
    x, level = random.normal(size=400), np.arange(400) % 2
    table = pd.DataFrame(
        {"x": x, "level": level, "far": x + 30 * level, "pair": np.arange(400) // 2}
    )
    table["time"] = random.exponential(size=400) ** 0.3 * np.exp(-1.2 * x)
    table["dead"], table["wild"] = random.integers(0, 2, 400), random.lognormal(0, 2.5, 400)
    table["a"], table["b"] = random.integers(0, 9, (2, 400)) / 10
    formulas = [
        "Surv(time, dead) ~ x + wild",
        "Surv(time, dead) ~ far + strata(level)",
        "Surv(time, dead) ~ x + strata(pair)",
        "Surv(a + b, dead) ~ x",
    ]
    expected = fits_in_r([("table", each, "model", False) for each in formulas], table=table)
    for formula, each in zip(formulas, expected, strict=True):
        assert_matches(last(*words_of(formula), written(table, tmp_path / "table.csv")), each)


def test_a_smaller_model_is_tested_against(tmp_path):
    cohort = make_cohort(5, 400, step=30)
    larger, smaller = "Surv(time, dead) ~ age + arm", "Surv(time, dead) ~ age"
    whole, part = fits_in_r([("d", each, "model", False) for each in (larger, smaller)], d=cohort)
    words = [*words_of(larger), written(cohort, tmp_path / "cohort.csv"), "--against"]
    for against, degrees, base in [
        (smaller, 2, part["log_likelihood"]),
        ("Surv(time, dead) ~ 1", 3, whole["null"]),
    ]:
        test = last(*words, against)["likelihood_ratio"]
        assert test["degrees"] == degrees
        assert test["statistic"] == approx(2 * (whole["log_likelihood"] - base))


def test_each_site_gives_the_estimates_that_it_has(network, tmp_path):
    """One site has only women, and at another no man has an event."""
    cohort = make_cohort(13)
    cohort.loc[cohort.site == "s0", "sex"] = "female"
    cohort.loc[(cohort.site == "s1") & (cohort.sex == "male"), "dead"] = 0
    formula, files = "Surv(time, dead) ~ age + sex", split_by_site(cohort, tmp_path)
    tables = dict(list(cohort.groupby("site")))
    tables["s1"] = tables["s1"].query("sex == 'female'")
    models = [(name, formula[: None if name > "s1" else -6], "model", False) for name in tables]
    expected = fits_in_r(models, **tables)
    for source in files, workers(*network.sites(files)):
        sites = last(*words_of(formula), *source, "--by-site")["sites"]
        for site, each in zip(sites, expected, strict=True):
            known = [term for term in site["coefficients"] if term["estimate"] is not None]
            assert_agrees({"coefficients": known}, each["estimates"], each["errors"])


@pytest.mark.long
def test_a_fit_is_validated_by_its_concordance(network, tmp_path):
    cohort, formula = make_cohort(14, step=30), "Surv(entry, time, dead) ~ age + arm + strata(sex)"
    expected = in_r(
        f"""library(survival)
        score <- function(fitted, rows) {{
          found <- coxph({formula} + strata(site), fitted)
          rows$eta <- drop(model.matrix(~ age + arm, rows)[, -1] %*% coef(found))
          ordered <- Surv(entry, time, dead) ~ eta + strata(sex, site)
          concordance(ordered, rows, reverse = TRUE)$concordance
        }}
        list(score(cohort, cohort), lapply(sort(unique(cohort$site)), function(name)
          score(cohort[cohort$site != name, ], cohort[cohort$site == name, ])))""",
        cohort=cohort,
    )
    files = split_by_site(cohort, tmp_path)
    sites = workers(*network.sites(files))
    for name, source, more in ("here", files, " + strata(site)"), ("there", sites, ""):
        fit = last(*words_of(formula + more), *source, "--leave-one-out", "--out", tmp_path / name)
        assert [each["scores"]["concordance"] for each in fit["leave_one_out"]] == approx(
            expected[1]
        )
        scores = last("eval", tmp_path / name, *source)
        assert scores["concordance"] == approx(expected[0]) and scores["examples"] == 1200

    # A stratum that the fit has not met needs no coefficient.
    run(*words_of(f"{formula} + strata(site)"), *files[1:], "--out", tmp_path / "others")
    for source in [files[0]], workers(network.started[0]):
        assert last("eval", tmp_path / "others", *source)["concordance"] == approx(expected[1][0])


def test_a_saved_fit_predicts_relative_risks(tmp_path):
    cohort = make_cohort(12, 300)
    path = written(cohort, tmp_path / "cohort.csv")
    expected = in_r(
        """library(survival)
        found <- predict(coxph(Surv(time, dead) ~ age + dose, cohort), se.fit = TRUE)
        lapply(found, unname)""",
        cohort=cohort,
    )
    run(*words_of("Surv(time, dead) ~ age + dose"), path, "--out", tmp_path / "fit")
    run("predict", tmp_path / "fit", path, "--output", tmp_path / "risks.csv")
    risks, eta = pd.read_csv(tmp_path / "risks.csv"), np.array(expected["fit"])
    assert list(risks.prediction) == approx(np.exp(eta), rel=1e-5)
    assert list(risks.high) == approx(
        np.exp(eta + 1.959964 * np.array(expected["se.fit"])), rel=1e-5
    )


def test_penalties_agree_with_glmnet(tmp_path):
    cohort = make_cohort(6, 400)
    expected = in_r(
        """x <- model.matrix(~ age + dose + weight + sex, cohort)[, -1]
        y <- survival::Surv(cohort$time, cohort$dead)
        lapply(0:1, function(alpha) as.vector(coef(
          glmnet::glmnet(x, y, 'cox', alpha = alpha, lambda = 0.05, thresh = 1e-14))))""",
        cohort=cohort,
    )
    words = words_of("Surv(time, dead) ~ age + dose + weight + sex")
    for flag, estimates in zip(["--ridge", "--lasso"], expected, strict=True):
        fit = last(*words, written(cohort, tmp_path / "cohort.csv"), flag, 0.05)
        assert [each["estimate"] for each in fit["coefficients"]] == approx(estimates, rel=1e-3)
        assert fit["coefficients"][0]["std_error"] is None and "proportional_hazards" not in fit
    assert 0 in expected[1]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("Surv(time, dead) ~ age + ward", ["rises for ever along 'ward[spared]'", "--ridge"]),
        ("Surv(time, dead) ~ age + first", ["rises for ever along 'first[a]'", "--map"]),
        ("Surv(time, dead) ~ age + I(-time)", ["rises for ever along 'I(-time)'"]),
        ("Surv(time, dead) ~ age + copy", ["rises for ever along 'copy'"]),
        ("Surv(time, never) ~ age", ["'never' has no events", "how it is coded"]),
        ("Surv(shifted, dead) ~ age", ["'shifted' is negative", "--missing-marker"]),
        ("Surv(late, time, dead) ~ age", ["'late' is not before the time of exit"]),
        ("Surv(time, dead) ~ age + dose + both", ["'age', 'dose', 'both' are collinear"]),
        ("Surv(time, dead) ~ age + never", ["'never' has the same value"]),
        ("Surv(time, dead) ~ age + sex + strata(sex)", ["'sex[male]' has no estimate", "strata"]),
        ("Surv(time, dead) ~ age + twin + strata(sex)", ["'age', 'twin' are collinear"]),
        ("Surv(time, age) ~ sex", ["'age' has numbers other than 0, 1 and 2"]),
    ],
)
def test_a_problem_is_named_and_gives_no_numbers(tmp_path, formula, words):
    cohort = make_cohort(7, 300)
    spared = (cohort.dead == 0) & (cohort.index % 9 == 0)
    cohort = cohort.assign(
        ward=np.where(spared, "spared", cohort.arm),
        first=np.where(spared, "a", cohort.arm),
        never=0,
        twin=cohort.age + 7 * (cohort.sex == "male"),
        copy=cohort.dead,
        shifted=cohort.time - 100,
        late=cohort.entry.where(cohort.index != 5, cohort.time),
        both=cohort.age + 2 * cohort.dose,
    )
    done = run(*words_of(formula), written(cohort, tmp_path / "cohort.csv"), status=1)
    assert done.stdout == "" and "hint: " in done.stderr
    assert all(each in done.stderr for each in words), done.stderr


@pytest.mark.parametrize("masks", [[], ["--secure-aggregation"]])
@pytest.mark.long
def test_default_sites_give_the_stratified_fit(network, tmp_path, masks):
    cohort = make_cohort(8)
    proxies = [network.proxy(site) for site in network.sites(split_by_site(cohort, tmp_path))]
    models = [("d", f"{formula} + strata(site)", *rest) for formula, *rest in MODELS]
    for model, each in zip(MODELS, fits_in_r(models, d=cohort), strict=True):
        fit = last(*words_of(*model), *workers(*proxies), *masks)
        assert_matches(fit, each, tests=False)
        assert fit["stratified_by_site"] and "withheld" not in fit
        assert "stratified by site" in fit["notes"][0]
        assert fit["proportional_hazards"][-1]["statistic"] == approx(each["tests"][-1][0], abs=1.5)
    named = last(*words_of(*models[-1][1:]), *workers(*proxies), *masks)
    assert named["coefficients"] == [approx(each) for each in fit["coefficients"]]
    sent = b"".join(reply for proxy in proxies for _, _, reply in proxy.calls)
    assert not any(time.tobytes() in sent for time in cohort.time.to_numpy()[:100])


@pytest.mark.parametrize("masks", [[], ["--secure-aggregation"]])
@pytest.mark.long
def test_trusting_sites_give_the_pooled_fit(network, tmp_path, masks):
    cohort = make_cohort(9, 400)
    cohort.loc[::2, "time"] = np.ceil(cohort.time[::2] / 100) * 100
    cohort.loc[cohort.site == "s3", "dead"] = 0
    sites = workers(*network.trusting_sites(split_by_site(cohort, tmp_path)))
    for model, each in zip(MODELS, fits_in_r([("d", *m) for m in MODELS], d=cohort), strict=True):
        fit = last(*words_of(*model), *sites, *masks)
        assert_matches(fit, each)
        assert not fit["stratified_by_site"]


def test_a_default_site_guards_its_events_and_times(network, tmp_path):
    cohort = make_cohort(10, 200, sites=1).assign(rare=lambda rows: (rows.index < 4).astype(int))
    site = workers(*network.sites([written(cohort, tmp_path / "site.csv")]))
    assert "fewer than 10" in refused(*words_of("Surv(time, rare) ~ age"), *site)
    for time in "time - 3.7", "time / 7 / 7", "entry * 1.1, time":
        assert "could be moved" in refused(*words_of(f"Surv({time}, dead) ~ age"), *site)
    assert last(*words_of("Surv(age, age + time / 365.25, dead) ~ sex"), *site)["rows"] == 200
    assert "is negative" in refused(*words_of("Surv(entry - time, dead) ~ age"), *site)
