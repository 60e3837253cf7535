"""A random intercept for each client, held against lme4 on the pooled rows."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from conftest import last, refused, run, shared
from oracle import in_r
from scipy import special, stats
from servers import workers
from statsmodels.tools.numdiff import approx_hess
from studies import make_study, plain_name, split_by_site

# At its own tolerances, lme4's standard errors are off by a percent or so. These are the tightest
# that it can meet, and leave a fifth of that.
LME4 = """
library(lme4)
fit <- function(formula, family, link, rows, weights) {
  rows$.w <- if (weights == "") 1 else rows[[weights]]
  model <- if (family == "gaussian") {
    lmer(as.formula(formula), rows, REML = FALSE, weights = .w,
         control = lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10)))
  } else {
    glmer(as.formula(formula), rows, if (link == "") family else get(family)(link), weights = .w,
          control = glmerControl("bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-8)))
  }
  list(estimates = as.list(fixef(model)), log_likelihood = c(logLik(model)), aic = AIC(model),
       errors = as.list(setNames(sqrt(diag(as.matrix(vcov(model)))), names(fixef(model)))),
       deviation = sqrt(VarCorr(model)[[1]][1]), residual = sigma(model))
}
"""


@dataclass
class Model:
    formula: str
    family: str = "gaussian"
    link: str = ""
    weights: str = ""

    def words(self) -> list[str]:
        flags = {name: value for name, value in vars(self).items() if value}
        return ["fit", "glm", *(f"--{name}={value}" for name, value in flags.items())]

    def for_r(self, table: str) -> str:
        return f'fit("{self.formula}", "{self.family}", "{self.link}", {table}, "{self.weights}")'


def by_lme4(*cases: tuple[Model, pd.DataFrame]) -> Any:
    calls = ", ".join(model.for_r(f"t{i}") for i, (model, _) in enumerate(cases))
    return in_r(f"{LME4}\nlist({calls})", **{f"t{i}": rows for i, (_, rows) in enumerate(cases)})


def fit_of(model: Model, rows: pd.DataFrame, folder: Path, *flags: str) -> Any:
    rows.to_csv(folder / "rows.csv", index=False)
    return last(*model.words(), folder / "rows.csv", *flags)


def assert_matches(fit: Any, expected: Any) -> None:
    found = {plain_name(each["term"]): each for each in fit["coefficients"]}
    assert len(found) == len(expected["errors"])
    for term, error in expected["errors"].items():
        own = found[plain_name(term)]
        assert own["estimate"] == pytest.approx(expected["estimates"][term], abs=0.002 * error)
        assert own["std_error"] == pytest.approx(error, rel=0.005)
    assert fit["log_likelihood"] == pytest.approx(expected["log_likelihood"], abs=1e-4)
    assert fit["aic"] == pytest.approx(expected["aic"], abs=2e-4)
    scale = expected["residual"]
    assert fit.get("residual_deviation", 1) == pytest.approx(scale, rel=1e-5)
    assert fit["intercept_deviation"] == pytest.approx(expected["deviation"], 1e-3, 1e-4 * scale)


def check(folder: Path, *cases: tuple[Model, pd.DataFrame]) -> list[Any]:
    fits = [fit_of(model, rows, folder) for model, rows in cases]
    for fit, expected in zip(fits, by_lme4(*cases), strict=True):
        assert_matches(fit, expected)
        assert fit["iterations"] <= 20
    return fits


def clustered_study(seed: int, rows: int, sites: int, deviation: float) -> pd.DataFrame:
    """The sites have very different sizes, and `beds` is a fact about a site."""
    random = np.random.default_rng(seed)
    site = random.choice(sites, rows, p=random.dirichlet(np.full(sites, 3)))
    study = make_study(seed, rows).assign(site=[f"s{i}" for i in site])
    study = study.assign(age=(study.age - 55) / 10, beds=random.normal(size=sites)[site].round(3))
    eta = random.normal(0, deviation, sites)[site] + 0.3 * study.age - 0.5 * (study.arm == "high")
    trials = random.integers(1, 9, rows)
    return study.assign(
        score=(50 + 4 * eta + random.normal(0, 4, rows) / np.sqrt(study.weight)).round(3),
        ill=random.binomial(1, 1 / (1 + np.exp(0.5 - eta))),
        visits=random.poisson(study.years * np.exp(eta)),
        trials=trials,
        cured=random.binomial(trials, 1 / (1 + np.exp(-eta))),
    )


MODELS = [
    Model("score ~ age + arm + beds + (1 | site)"),
    Model("ill ~ age + arm + (1 | site)", "binomial"),
    Model("visits ~ age + beds + offset(log(years)) + (1 | site)", "poisson"),
]


@pytest.mark.long
def test_the_tables_that_come_with_lme4(tmp_path: Path) -> None:
    tables = in_r("library(lme4); list(sleepstudy, cbpp, grouseticks, Dyestuff2)")
    sleep, herds, ticks, dyes = map(pd.DataFrame, tables)
    ticks["HEIGHT"] = (ticks.HEIGHT - 460) / 100
    fits = check(
        tmp_path,
        (Model("Reaction ~ Days + (1 | Subject)"), sleep),
        (
            Model("cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", "binomial"),
            herds,
        ),
        (Model("TICKS ~ factor(YEAR) + HEIGHT + (1 | BROOD)", "poisson"), ticks),
        (Model("TICKS ~ HEIGHT + (1 | INDEX)", "poisson"), ticks),
        (Model("Yield ~ 1 + (1 | Batch)"), dyes),
    )
    assert fits[0]["icc"] == pytest.approx(1296.87 / (1296.87 + 954.53), abs=1e-5)
    assert [any("is 0" in note for note in fit.get("notes", [])) for fit in fits] == [0, 0, 0, 0, 1]


@pytest.mark.long
def test_real_tables(tmp_path: Path) -> None:
    answers = pd.read_csv(next(shared("data/verbal-aggression").glob("*.csv")))
    answers["r2"] = (answers.r2 == "Y").astype(int)
    voices = pd.read_csv(next(shared("data/parkinsons-telemonitoring").glob("*.data")))
    voices = voices.rename(columns={"subject#": "person", "Jitter(Abs)": "jitter"})
    check(
        tmp_path,
        (Model("r2 ~ Gender + btype + (1 | id)", "binomial"), answers),
        (Model("total_UPDRS ~ age + sex + test_time + jitter + HNR + (1 | person)"), voices),
    )


@pytest.mark.parametrize(
    ("rows", "sites", "deviation"), [(400, 4, 0.7), (600, 30, 0), (900, 300, 1.5)]
)
@pytest.mark.long
def test_few_sites_and_many(tmp_path: Path, rows: int, sites: int, deviation: float) -> None:
    study = clustered_study(sites, rows, sites, deviation)
    check(tmp_path, *((model, study) for model in MODELS))


def test_the_errors_are_the_curvature_of_laplace_s_approximation(tmp_path: Path) -> None:
    study = clustered_study(4, 400, 4, 0.7)
    fit = fit_of(MODELS[2], study, tmp_path)
    x, site = np.c_[np.ones(len(study)), study.age, study.beds], pd.factorize(study.site)[0]
    counts = np.bincount(site, study.visits)

    def log_likelihood(at: np.ndarray) -> float:
        mean, variance = study.years * np.exp(x @ at[:-1]), at[-1] ** 2
        totals, mode = np.bincount(site, mean), np.zeros(4)
        for _ in range(30):
            fitted = totals * np.exp(mode)
            mode += (counts - fitted - mode / variance) / (fitted + 1 / variance)
        rows = stats.poisson.logpmf(study.visits, mean * np.exp(mode[site])).sum()
        return float(rows - (mode**2 / variance + np.log1p(variance * fitted)).sum() / 2)

    at = np.array([*(each["estimate"] for each in fit["coefficients"]), fit["intercept_deviation"]])
    errors = np.sqrt(np.diag(np.linalg.inv(-approx_hess(at, log_likelihood, 2e-4))))
    assert fit["log_likelihood"] == pytest.approx(log_likelihood(at), abs=1e-8)
    assert [each["std_error"] for each in fit["coefficients"]] == pytest.approx(errors[:-1], 1e-5)


@pytest.mark.long
def test_weights_offsets_and_links(tmp_path: Path) -> None:
    study = clustered_study(2, 400, 15, 0.8)
    study = study.assign(share=study.cured / study.trials)
    models = [
        Model("score ~ age + offset(dose) + (1 | site)", weights="weight"),
        Model("score ~ 0 + arm + (1 | site)"),
        Model("visits ~ age + (1 | site)", "poisson", weights="weight"),
        Model("share ~ age + (1 | site)", "binomial", weights="trials"),
        Model("ill ~ age + sex + (1 | site)", "binomial", "probit"),
        Model("ill ~ age + offset(log(years)) + (1 | site)", "binomial", "cloglog"),
    ]
    check(tmp_path, *((model, study) for model in models))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.family)
def test_the_scale_of_a_column_changes_nothing(tmp_path: Path, model: Model) -> None:
    study = clustered_study(3, 500, 12, 0.8)
    curved = Model(model.formula.replace("age", "age + I(age^2)"), model.family)
    plain = fit_of(curved, study, tmp_path)
    moved = study.assign(age=study.age * 1e3 + 2e6, beds=study.beds * 1e-9, score=study.score * 1e6)
    fit = fit_of(curved, moved, tmp_path)
    assert fit.get("icc", 0) == pytest.approx(plain.get("icc", 0), rel=1e-6)
    for found, expected in zip(fit["coefficients"][2:], plain["coefficients"][2:], strict=True):
        assert found["statistic"] == pytest.approx(expected["statistic"], abs=1e-5)


def test_a_smaller_model_is_tested_by_its_likelihood(tmp_path: Path) -> None:
    study, smaller = clustered_study(4, 400, 10, 0.8), Model("ill ~ age + (1 | site)", "binomial")
    test = fit_of(MODELS[1], study, tmp_path, "--against", smaller.formula)["likelihood_ratio"]
    larger, fewer = (fit["log_likelihood"] for fit in by_lme4((MODELS[1], study), (smaller, study)))
    assert test["degrees"] == 2
    assert test["statistic"] == pytest.approx(2 * (larger - fewer), abs=1e-5)


def test_a_prediction_is_for_a_site_whose_intercept_is_0(tmp_path: Path) -> None:
    study, model = clustered_study(7, 300, 8, 0.8), Model("ill ~ age + (1 | site)", "binomial")
    fit = fit_of(model, study, tmp_path, "--out", str(tmp_path / "fit"))
    (tmp_path / "new.csv").write_text("age\n0\n2\n")
    printed = run("predict", tmp_path / "fit", tmp_path / "new.csv").stdout
    found, (intercept, slope) = pd.read_csv(io.StringIO(printed)), fit["coefficients"]
    assert found.low[0] == pytest.approx(special.expit(intercept["low"]), rel=1e-5)
    eta = intercept["estimate"] + 2 * slope["estimate"]
    assert found.prediction[1] == pytest.approx(special.expit(eta), rel=1e-5)


@pytest.mark.long
def test_default_sites_give_the_pooled_fit(network: Any, tmp_path: Path) -> None:
    study = clustered_study(5, 1200, 4, 0.5)
    files = split_by_site(study, tmp_path)
    for file in files:
        pd.read_csv(file).drop(columns="site").to_csv(file, index=False)
    sites = workers(*network.sites(files))
    models = [Model(model.formula.replace("+ beds", ""), model.family) for model in MODELS]
    for model, expected in zip(models, by_lme4(*((each, study) for each in models)), strict=True):
        for where in [files, sites, [*sites, "--secure-aggregation"]]:
            fit = last(*model.words(), *where)
            assert_matches(fit, expected)
            assert "withheld" not in fit


def test_masks_have_room_for_an_outcome_in_small_units(network: Any, tmp_path: Path) -> None:
    study = clustered_study(8, 2000, 3, 1)
    files = split_by_site(study.assign(score=study.score * 1e11), tmp_path)
    masked = last(
        *MODELS[0].words(), *workers(*network.trusting_sites(files)), "--secure-aggregation"
    )
    assert masked["icc"] == pytest.approx(fit_of(MODELS[0], study, tmp_path)["icc"], rel=1e-8)


@pytest.mark.parametrize(
    ("formula", "flags", "status", "words"),
    [
        ("cost ~ age + (1 | site)", "--family gamma", 2, "and not for gamma"),
        ("ill ~ age + (1 | site)", "--family binomial --link log", 2, "risks above 1"),
        ("score ~ age + (1 | site)", "--link log", 2, "has no log link"),
        ("score ~ age + (1 | site)", "--ridge 1", 2, "takes no penalty"),
        ("score ~ age + (1 | site)", "--errors robust", 2, "has no robust errors"),
        ("score ~ age + (1 | site)", "--where site=s1", 1, "at least two clients"),
        ("score ~ age + (1 | row)", "", 1, "each client has one row"),
        ("ill ~ age + (1 | row)", "--family binomial", 1, "separation by the clients"),
        ("beds ~ age + (1 | site)", "", 1, "give 'beds' all but exactly"),
        ("ill ~ age + spared + (1 | site)", "--family binomial", 1, "separation by 'spared'"),
        ("score ~ age + I(2 * age) + (1 | site)", "", 1, "collinear"),
    ],
)
def test_what_cannot_be_fitted_is_refused(
    tmp_path: Path, formula: str, flags: str, status: int, words: str
) -> None:
    study = clustered_study(6, 200, 6, 0.5)
    study = study.assign(row=study.index, spared=(1 - study.ill) * (study.index % 4 == 0))
    study.to_csv(tmp_path / "rows.csv", index=False)
    said = refused(
        "fit", "glm", tmp_path / "rows.csv", "--formula", formula, *flags.split(), status=status
    )
    assert words in said and "hint" in said
