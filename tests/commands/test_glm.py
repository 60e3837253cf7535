"""`fit glm`, held against statsmodels and R on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import last, lines, refused, run, shared
from oracle import in_r
from scipy import stats
from servers import workers
from studies import assert_agrees, make_study, split_by_site

links = sm.families.links
FAMILIES = [
    ("score", "gaussian", "identity", sm.families.Gaussian()),
    ("ill", "binomial", "logit", sm.families.Binomial()),
    ("ill", "binomial", "probit", sm.families.Binomial(links.Probit())),
    ("ill", "binomial", "cloglog", sm.families.Binomial(links.CLogLog())),
    ("visits", "poisson", "log", sm.families.Poisson()),
    ("cost", "gamma", "log", sm.families.Gamma(links.Log())),
    ("cost", "gamma", "inverse", sm.families.Gamma()),
]
pytestmark = pytest.mark.filterwarnings("ignore:.*link function does not respect")

SUMMARY = """
tight <- glm.control(epsilon = 1e-14, maxit = 200)
summarise <- function(m, v = vcov(m)) list(
  estimates = as.list(coef(m)), errors = as.list(sqrt(diag(v))), p = unname(coef(summary(m))[, 4]),
  log_likelihood = as.numeric(logLik(m)), aic = AIC(m), deviance = deviance(m),
  null_deviance = m$null.deviance, rows = nobs(m))
"""


def saved(table, tmp_path):
    table.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def fit(path, formula, family, *flags):
    return last("fit", "glm", path, "--formula", formula, "--family", family, *flags)


def column(found, name):
    return np.array([each[name] for each in found["coefficients"]], float)


@pytest.mark.parametrize(("outcome", "name", "link", "family"), FAMILIES)
@pytest.mark.parametrize("seed", [1, 2])
def test_each_family_agrees_with_statsmodels(tmp_path, seed, outcome, name, link, family):
    study = make_study(seed, rows=150 * seed**4)
    formula = f"{outcome} ~ arm + sex * age + np.log(dose)"
    expected = smf.glm(formula, study, family=family).fit(tol=1e-14, use_t=name[0] == "g")
    flags = ["--link", link, "--client-column", "site", "--level", 0.9]
    found = fit(saved(study, tmp_path), formula.replace("np.", ""), name, *flags)
    assert_agrees(found, expected.params, expected.bse, within=1e-5)
    assert found["deviance"] == pytest.approx(expected.deviance, rel=1e-9)
    assert found["null_deviance"] == pytest.approx(expected.null_deviance, rel=1e-9)
    assert sorted(column(found, "p_value")) == pytest.approx(sorted(expected.pvalues), rel=1e-4)
    assert sorted(column(found, "low")) == pytest.approx(sorted(expected.conf_int(0.1)[0]), 1e-4)


# A table of R's, a formula, R's family, and our flags.
REAL = [
    ("MASS::birthwt", "low ~ age + lwt + factor(race) + smoke * ht", "binomial", []),
    ("MASS::birthwt", "low ~ smoke + ht", "binomial(log), start = c(-1, 0, 0)", ["--link=log"]),
    ("MASS::birthwt", "bwt ~ (age + lwt + smoke)^2 - 1", "gaussian", []),
    ("MASS::birthwt", "bwt ~ factor(race) / lwt", "gaussian, weights = age", ["--weights=age"]),
    ("MASS::birthwt", "bwt ~ 0 + factor(race) + ui", "Gamma(log)", []),
    ("MASS::birthwt", "bwt ~ lwt + smoke", "Gamma(log), weights = age", ["--weights=age"]),
    ("MASS::Boston", "log(medv) ~ . - zn + I(rm^2)", "gaussian", []),
    ("MASS::Insurance", "Claims ~ factor(District) + offset(log(Holders))", "poisson", []),
    ("MASS::quine", "Days ~ Eth * Age + Sex:Lrn + Sex", "poisson", []),
    ("MASS::quine", "Days ~ Eth + Sex + Age + Lrn", "negative-binomial", []),
    ("MASS::ships[MASS::ships$service > 0, ]", "incidents ~ year + offset(log(service))",
     "negative-binomial", []),
    ("lme4::cbpp", "cbind(incidence, size - incidence) ~ factor(period)", "binomial", []),
    ("lme4::cbpp", "I(incidence / size) ~ 1", "binomial, weights = size", ["--weights=size"]),
    ("survival::lung", "I(status == 2) ~ age + meal.cal + wt.loss + ph.ecog", "binomial", []),
    ("survival::lung", "I(status == 2) ~ I(age >= 65) + offset(sex / 2)", "binomial", []),
]  # fmt: skip


@pytest.mark.long
def test_real_tables_agree_with_r(tmp_path):
    calls = [
        f"{{d <- {table}; write.csv(d, '{tmp_path}/{i}.csv', row.names = FALSE); summarise("
        + (
            f"MASS::glm.nb({formula}, data = d, control = tight))}}"
            if family == "negative-binomial"
            else f"glm({formula}, family = {family}, data = d, control = tight))}}"
        )
        for i, (table, formula, family, _) in enumerate(REAL)
    ]
    for i, expected in enumerate(in_r(f"{SUMMARY}\nlist({', '.join(calls)})")):
        _, formula, family, flags = REAL[i]
        name = family.split("(")[0].split(",")[0].lower()
        found = fit(tmp_path / f"{i}.csv", formula, name, *flags)
        assert_agrees(found, expected["estimates"], expected["errors"], within=1e-4)
        assert column(found, "p_value") == pytest.approx(np.atleast_1d(expected["p"]), rel=1e-3)
        for key in found.keys() & {"rows", "log_likelihood", "aic", "deviance", "null_deviance"}:
            assert found[key] == pytest.approx(expected[key], rel=1e-7), (formula, key)


def test_four_hospitals_with_gaps_agree_with_statsmodels():
    files = sorted(shared("data/heart-disease").glob("*.data"))
    rows = pd.concat(pd.read_csv(file, header=None, na_values="?") for file in files)
    rows = rows.rename(columns=lambda i: f"c{i + 1}").assign(ill=lambda t: 1 * (t.c14 > 0))
    expected = smf.logit("ill ~ c1 + c2 + c8 + c10", rows).fit(disp=False)
    formula = "I(`14` > 0) ~ `1` + `2` + `8` + `10`"
    found = last("fit", "glm", *files, "--no-header", "--family=binomial", "--formula", formula)
    assert column(found, "estimate") == pytest.approx(expected.params.to_numpy(), rel=1e-9)
    assert column(found, "std_error") == pytest.approx(expected.bse.to_numpy(), rel=1e-7)
    assert (found["rows"], found["missing_rows"]) == (expected.nobs, 920 - expected.nobs)


def test_robust_and_clustered_errors_agree_with_sandwich(tmp_path):
    study = make_study(3, sites=12)
    cases = [("score", "gaussian"), ("ill", "binomial"), ("visits", "poisson"), ("cost", "gamma")]
    calls = [
        f"{{m <- glm({y} ~ age + arm, {family.replace('gamma', 'Gamma(log)')}, d, weight, control ="
        " tight); list(robust = summarise(m, sandwich::vcovHC(m, 'HC0')),"
        " clustered = summarise(m, sandwich::vcovCL(m, d$site, type = 'HC0')))}"
        for y, family in cases
    ]
    answers = in_r(f"{SUMMARY}\nlist({', '.join(calls)})", d=study)
    for (y, family), both in zip(cases, answers, strict=True):
        for errors, expected in both.items():
            flags = ["--weights=weight", "--client-column=site", "--errors", errors]
            found = fit(saved(study, tmp_path), f"{y} ~ age + arm", family, *flags)
            assert_agrees(found, expected["estimates"], expected["errors"], within=1e-4)
    statistic = column(found, "statistic")
    assert column(found, "p_value") == pytest.approx(2 * stats.t.sf(abs(statistic), 11))


def test_penalties_agree_with_glmnet(tmp_path):
    study = make_study(4).assign(twin=lambda t: t.age + np.arange(800) % 3)
    cases = [
        ("ill", "binomial", 0.1, 0),
        ("ill", "binomial", 0, 0.02),
        ("score", "gaussian", 0, 0.5),
    ]
    cases += [("visits", "poisson", 0.05, 0.1)]
    calls = [
        f"as.vector(coef(glmnet::glmnet(x, d${y}, '{family}', d$weight, thresh = 1e-22,"
        f" maxit = 1e7, lambda = {ridge + lasso}, alpha = {lasso / (ridge + lasso)})))"
        for y, family, ridge, lasso in cases
    ]
    terms = "age + twin + sex + arm + dose"
    answers = in_r(f"x <- model.matrix(~ {terms}, d)[, -1]\nlist({', '.join(calls)})", d=study)
    for (y, family, ridge, lasso), expected in zip(cases, answers, strict=True):
        flags = ["--weights=weight", "--client-column=site", "--ridge", ridge, "--lasso", lasso]
        found = fit(saved(study, tmp_path), f"{y} ~ {terms}", family, *flags)
        assert column(found, "estimate") == pytest.approx(expected, rel=1e-5, abs=1e-12)
        assert (0 in expected) == (lasso > 0) and np.isnan(column(found, "p_value")).all()


def test_the_likelihood_ratio_test_uses_the_same_rows(tmp_path):
    study = make_study(5)
    study.loc[::7, "dose"] = np.nan
    whole, part = (
        smf.logit(f, study.dropna()).fit(disp=0) for f in ("ill~age*sex+dose", "ill~age")
    )
    flags = ["--against", "ill ~ age", "--client-column=site"]
    found = fit(saved(study, tmp_path), "ill ~ sex * age + dose", "binomial", *flags)
    test, statistic = found["likelihood_ratio"], 2 * (whole.llf - part.llf)
    assert (test["statistic"], test["degrees"]) == (pytest.approx(statistic, rel=1e-8), 3)
    assert test["p_value"] == pytest.approx(stats.chi2.sf(statistic, 3), rel=1e-7)
    for smaller in "ill ~ years", "visits ~ age", "ill ~ age + sex", "ill ~ age + offset(age)":
        words = [tmp_path / "table.csv", "--formula=ill ~ age + sex", "--against", smaller]
        assert "against:1:" in refused("fit", "glm", *words, "--family=binomial", status=2)


@pytest.mark.long
def test_no_partition_changes_the_answer(tmp_path):
    study = make_study(6).assign(person=np.arange(800), many=np.arange(800) ** 2 // 9000)
    path, shuffled = saved(study, tmp_path), study.sample(frac=1, random_state=0)
    for outcome, family in ("ill", "binomial"), ("stays", "negative-binomial"), ("cost", "gamma"):
        formula = f"{outcome} ~ arm * age + offset(log(years))"
        pooled = fit(path, formula, family)
        others = [
            fit(path, formula, family, "--client-column", name, *flags)
            for name, *flags in (["arm"], ["person"], ["many", "--max-fanout=3"], ["ill"])
        ]
        files = split_by_site(shuffled, tmp_path)
        others.append(fit(files[0], formula, family, *files[1:], "--executor=reference"))
        for other in others:
            for name in "estimate", "std_error":
                assert column(other, name) == pytest.approx(column(pooled, name), rel=1e-8)
    one, two = (
        fit(path, formula, family, "--client-column=many", f"--threads={n}") for n in (1, 2)
    )
    assert one == two


def hard_study():
    """Gives it with the matrix that takes the coefficients of well-scaled terms to its own."""
    study = make_study(7, rows=1200)
    study = study.assign(year=study.age + 1950, tiny=study.dose * 1e-12, huge=study.years * 1e13)
    study["stamp"] = 1.7e9 + np.arange(1200) % 97
    back = np.zeros((8, 8))
    for power in range(5):
        powers = (np.polynomial.Polynomial([-2005 / 20, 1 / 20]) ** power).coef
        back[: power + 1, power] = powers
    back[5, 5], back[6, 6], back[7, 7], back[0, 7] = 1e12, 1e-13, 1, -1.7e9
    easy = [((study.year - 2005) / 20) ** power for power in range(5)]
    return study, np.column_stack([*easy, study.dose, study.years, study.stamp - 1.7e9]), back


HARD = "year + I(year^2) + I(year^3) + I(year^4) + tiny + huge + stamp"


def assert_hard_fit(found, study, easy, back, outcome, family):
    expected = sm.GLM(study[outcome], easy, family=family).fit(tol=1e-14)
    errors = np.sqrt(np.diag(back @ expected.cov_params().to_numpy() @ back.T))
    assert abs((column(found, "estimate") - back @ expected.params) / errors).max() < 1e-5
    assert column(found, "std_error") == pytest.approx(errors, rel=1e-6)


@pytest.mark.parametrize(("outcome", "name", "link", "family"), FAMILIES)
def test_scales_and_powers_keep_their_accuracy(tmp_path, outcome, name, link, family):
    study, easy, back = hard_study()
    flags = ["--link", link, "--client-column=site"]
    found = fit(saved(study, tmp_path), f"{outcome} ~ {HARD}", name, *flags)
    assert_hard_fit(found, study, easy, back, outcome, family)


def test_an_outcome_with_a_huge_offset_keeps_its_accuracy(tmp_path):
    study = make_study(8)
    study["shifted"] = study.score + 1e10
    expected = smf.ols("I(shifted - 1e10) ~ age + arm", study).fit()
    found = fit(saved(study, tmp_path), "shifted ~ age + arm", "gaussian")
    assert_agrees(found, expected.params + np.array([1e10, 0, 0, 0]), expected.bse)


def test_extreme_rows_are_not_taken_for_separation(tmp_path):
    study = make_study(9)
    study.loc[0, ["age", "ill"]] = 10**7, 1
    study.loc[study.arm == "low", "visits"] *= 100000
    path = saved(study, tmp_path)
    expected = smf.logit("ill ~ age", study[1:]).fit(disp=False)
    assert_agrees(fit(path, "ill ~ age", "binomial"), expected.params, expected.bse)
    means = np.log(study.groupby("arm").visits.mean().to_numpy())
    assert column(fit(path, "visits ~ arm - 1", "poisson"), "estimate") == pytest.approx(means)


@pytest.mark.parametrize("masks", [[], ["--secure-aggregation"]])
@pytest.mark.long
def test_four_default_sites_give_the_pooled_fit(network, tmp_path, masks):
    study, easy, back = hard_study()
    study.loc[::9, "weight"] = np.nan
    files = split_by_site(study, tmp_path)
    offers = ["--offer", ",".join(study.columns)]
    sites = [*workers(*network.sites(files, *offers)), *masks]
    for outcome, name, _, family in FAMILIES[:2]:
        found = last("fit", "glm", f"--formula={outcome} ~ {HARD}", f"--family={name}", *sites)
        assert_hard_fit(found, study, easy, back, outcome, family)
    for outcome, name, link, family in FAMILIES:
        formula = f"{outcome} ~ arm + sex * age + np.log(weight) + site"
        expected = smf.glm(formula, study, family=family).fit(tol=1e-14)
        words = ["--formula", formula.replace("np.", ""), "--family", name, "--link", link]
        found = last("fit", "glm", *words, *sites)
        assert_agrees(found, expected.params, expected.bse, within=1e-5)
        assert found["missing_rows"] == study.weight.isna().sum() and "withheld" not in found
    for words in (
        ["stays ~ arm + offset(log(years))", "--family=negative-binomial", "--errors=robust"],
        ["ill ~ age + arm", "--family=binomial", "--errors=clustered", "--against=ill ~ age"],
        ["score ~ age + arm", "--lasso=0.3", "--weights=years", "--reference=arm=placebo"],
    ):
        here, there = (last("fit", "glm", *at, "--formula", *words) for at in (files, sites))
        assert there.get("likelihood_ratio") == pytest.approx(here.get("likelihood_ratio"))
        for name in "estimate", "std_error":
            assert column(there, name) == pytest.approx(column(here, name), rel=1e-8, nan_ok=True)


def troubled_study():
    study = make_study(10)
    return study.assign(
        old=1 * (study.age > 60),
        spared=study.ill * (study.arm != "low"),
        first_spared=study.ill * (study.arm != "high"),
        women_spared=study.ill * (study.sex == "male"),
        no_visits=study.visits * (study.arm != "low"),
        months=study.age * 12 + 6,
        total=study.dose + study.years,
        none=0,
        all=1,
        seven=0.7,
        even=2 + np.arange(800) % 2,
        signed=study.score - 50,
    )


@pytest.mark.parametrize(
    ("formula", "family", "words", "cure"),
    [
        ("old ~ sex + age + dose", "binomial", "separation by 'age':", "--ridge"),
        ("old ~ sex + age", "binomial --link=probit", "separation by 'age':", "--ridge"),
        ("old ~ sex + age", "binomial --link=cloglog", "separation by 'age':", "--ridge"),
        ("spared ~ age + arm", "binomial", "separation by 'arm[low]':", "--map"),
        ("spared ~ age + arm", "binomial --link=log", "separation by 'arm[low]':", "--map"),
        ("first_spared ~ age + arm", "binomial", "separation by 'arm[high]':", "--map"),
        ("women_spared ~ age + sex", "binomial", "separation by 'sex[female]':", "--map"),
        ("no_visits ~ age + arm", "poisson", "separation by 'arm[low]':", "--map"),
        ("no_visits ~ age + arm", "negative-binomial", "separation by 'arm[low]':", "--map"),
        ("score ~ age + sex + months", "gaussian", "'age', 'months' are collinear", "leave one"),
        ("ill ~ dose + age + years + total", "binomial", "'dose', 'years', 'total' are", "leave"),
        ("ill ~ age + seven", "binomial", "'seven' has the same value", "leave it out"),
        ("ill ~ age + none", "binomial", "'none' has the same value", "leave it out"),
        ("none ~ age", "binomial", "'none' has no events", "an event is 1"),
        ("none ~ age", "poisson", "'none' has no events", "an event is 1"),
        ("all ~ age", "binomial", "'all' is an event in every row", "an event is 1"),
        ("months ~ age", "gaussian", "gives 'months' exactly", "leave out"),
        ("seven ~ age", "gaussian", "gives 'seven' exactly", "leave out"),
        ("signed ~ age", "poisson", "'signed' has values that", "--missing-marker"),
        ("visits ~ age", "gamma", "it needs numbers above 0", "--family"),
        ("visits ~ age", "binomial", "'visits' has values that", "--family"),
        ("even ~ age", "negative-binomial", "theta is infinite", "--family poisson"),
        ("old ~ age", "binomial --link=log", "'age'", "--ridge"),
        ("ill ~ age", "binomial --errors=clustered", "at least two sites", "--client-column"),
        ("ill ~ age", "binomial --weights=signed", "'signed' is negative", "correct"),
        ("score ~ log(visits)", "gaussian", "'log(visits)' is infinite", "log(x + 1)"),
        ("score ~ age + sex", "gaussian --where=sex=male", "'sex' has only one level", "leave it"),
        ("arm ~ age", "binomial", "'high', 'low', 'placebo'", 'status == "dead"'),
    ],
)
def test_a_fit_that_cannot_be_trusted_gives_no_numbers(tmp_path, formula, family, words, cure):
    path = saved(troubled_study(), tmp_path)
    done = run("fit", "glm", path, "--formula", formula, "--family", *family.split(), status=1)
    cause, hint = done.stderr.split("hint: ")
    assert words in cause and cure in hint and done.stdout == ""


def test_a_penalty_cures_separation_and_collinear_terms(tmp_path):
    path = saved(troubled_study(), tmp_path)
    found = fit(path, "old ~ age + months + seven", "binomial", "--ridge=0.01")
    _, age, months, seven = column(found, "estimate")
    assert age == pytest.approx(12 * months) and age > 0 and seven == 0


def test_a_term_that_tells_sites_apart_has_no_clustered_error(tmp_path):
    path, flags = saved(make_study(11), tmp_path), ["--client-column=site", "--errors=clustered"]
    found = fit(path, "score ~ age + site", "gaussian", *flags, "--against=score ~ site")
    assert list(np.isnan(column(found, "std_error"))) == [True, False, True, True, True]
    assert any("makes none of the allowance" in note for note in found["notes"])
    cox = last("fit", "cox", path, "--formula=Surv(years, ill) ~ age + site", *flags)
    assert list(np.isnan(column(cox, "std_error"))) == [False, True, True, True]


def test_an_outcome_that_may_not_suit_the_family_gets_a_note(tmp_path):
    study = make_study(12).assign(group=lambda t: np.where(t.ill, "case", "control"))
    study["huge"] = np.random.default_rng(0).poisson(1e7, 800)
    path = saved(study, tmp_path)
    assert "notes" not in fit(path, "score ~ age", "gaussian")
    assert "--family binomial" in fit(path, "ill ~ age", "gaussian")["notes"][0]
    assert "not whole numbers" in fit(path, "dose ~ age", "poisson")["notes"][-1]
    assert "--reference 'group=control'" in fit(path, "group ~ age", "binomial")["notes"][0]
    turned = fit(path, "group ~ age", "binomial", "--reference=group=control")
    assert turned["coefficients"] == fit(path, "ill ~ age", "binomial")["coefficients"]
    words = ["--formula=huge ~ age + sex + arm", "--family=negative-binomial"]
    assert "theta is infinite" in refused("fit", "glm", path, *words)


def test_compare_tests_only_what_is_nested(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path, joined = saved(make_study(13), tmp_path), "--map=arm:low=high"
    fit(path, "stays ~ arm", "poisson", "--out=arms")
    fit(path, "stays ~ arm", "poisson", joined, "--out=joined")
    fit(path, "stays ~ arm + age + sex", "poisson", joined, "--out=more")
    fit(path, "stays ~ arm", "negative-binomial", "--out=spread")
    found = lines("compare", "arms", "joined", "more", "spread")
    against = [line.get("likelihood_ratio", {}).get("against") for line in found]
    assert against == ["joined", None, "joined", None] and found[3]["aic"] < found[0]["aic"]
