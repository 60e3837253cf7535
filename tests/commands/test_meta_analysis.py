"""`fit --by-site`: the sites' own estimates against statsmodels, and then against metafor."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import last, refused, run
from oracle import in_r
from scipy import linalg, optimize
from servers import workers
from studies import assert_agrees, make_cohort, make_study, plain_name, split_by_site

TERMS = "age + sex + arm"
BINOMIAL = ["--formula", f"ill ~ {TERMS}", "--family", "binomial"]


def by_site(study: pd.DataFrame, folder: Path, *flags: str, model: str = "glm") -> Any:
    study.to_csv(folder / "study.csv", index=False)
    return last("fit", model, folder / "study.csv", "--client-column", "site", "--by-site", *flags)


def unknown_terms(fit: Any) -> dict[str, set[str]]:
    """For each site that lacks an estimate, its terms that have a reason in place of one."""
    found = {}
    for site in fit["sites"]:
        lacking = [each for each in site.get("coefficients", []) if each["estimate"] is None]
        assert all(each["problem"] and each["std_error"] is None for each in lacking)
        if lacking:
            found[site["site"]] = {each["term"] for each in lacking}
    return found


@pytest.mark.parametrize(
    ("outcome", "family", "oracle"),
    [("score", "gaussian", sm.families.Gaussian()), ("ill", "binomial", sm.families.Binomial())],
)
def test_each_site_has_its_own_fit(tmp_path: Path, outcome: str, family: str, oracle: Any) -> None:
    study, formula = make_study(1), f"{outcome} ~ {TERMS}"
    variants = [(formula, "model"), (formula, "clustered"), (f"{formula} + (1 | site)", "model")]
    for typed, errors in variants:
        fit = by_site(study, tmp_path, "--formula", typed, "--family", family, "--errors", errors)
        assert len(fit["sites"]) == 4 and "DerSimonian" in fit["method"]
        for site in fit["sites"]:
            rows = study[study.site == site["site"]]
            kind = "HC0" if errors == "clustered" else "nonrobust"
            expected = smf.glm(formula, rows, family=oracle).fit(tol=1e-13, cov_type=kind)
            assert_agrees(site, expected.params, expected.bse)
            assert site["rows"] == len(rows)


def test_the_meta_analysis_is_metafor_s(tmp_path: Path) -> None:
    study = make_study(2, 1200, 8)
    study["score"] += study.site.str[1].astype(int) * (study.sex == "male")
    study = study[(study.site == "s3") | (study.arm != "placebo")]
    fit = by_site(study, tmp_path, "--formula", f"score ~ {TERMS}", "--level", "0.9")
    own = pd.DataFrame(each for site in fit["sites"] for each in site["coefficients"]).dropna(
        subset="estimate"
    )
    script = """
    lapply(split(own, own$term), function(rows) lapply(c(fixed = "EE", random = "DL"), function(how)
      with(metafor::rma(rows$estimate, sei = rows$std_error, method = how, level = 90),
           list(estimate = c(beta), std_error = se, low = ci.lb, high = ci.ub, p_value = pval,
                sites = k, tau_squared = tau2, i_squared = I2 / 100, q = QE, q_p_value = QEp))))
    """
    expected = in_r(script, own=own)
    for entry in fit["meta_analysis"]:
        wanted = expected[entry["term"]]
        for how in ["fixed", "random"]:
            assert entry[how] == pytest.approx({key: wanted[how][key] for key in entry[how]}, 1e-9)
        for key in ["tau_squared", "i_squared", "q", "q_p_value"]:
            alone = entry["sites"] == 1
            assert entry[key] == (None if alone else pytest.approx(wanted["random"][key], 1e-9))
    assert [entry["sites"] for entry in fit["meta_analysis"]] == [8, 8, 8, 8, 1]
    assert fit["meta_analysis"][2]["i_squared"] > 0.5


def test_a_term_that_a_site_cannot_estimate_has_a_reason(tmp_path: Path) -> None:
    study = make_study(3, 1600, 8)
    at = {name: study.site == name for name in study.site.unique()}
    study.loc[at["s0"] & (study.arm == "low"), "arm"] = "placebo"
    study.loc[at["s1"] & (study.arm == "high"), "arm"] = "placebo"
    study.loc[at["s2"], "sex"] = "male"
    study.loc[at["s3"] & (study.arm == "low"), "ill"] = 0
    study.loc[at["s4"] & (study.arm == "high"), "ill"] = 1
    study.loc[at["s5"], "ill"] = 0
    study.loc[at["s6"], "ill"] = (study.age > 50).astype(int)
    fit = by_site(study, tmp_path, *BINOMIAL)
    arms = {"(Intercept)", "arm[low]", "arm[placebo]"}
    assert unknown_terms(fit) == {
        "s0": {"arm[low]"},
        "s1": arms,
        "s2": {"(Intercept)", "sex[male]"},
        "s3": {"arm[low]"},
        "s4": arms,
    }
    problems = {site["site"]: site["problem"] for site in fit["sites"] if "problem" in site}
    assert sorted(problems) == ["s5", "s6"]
    assert "no events" in problems["s5"] and "separation" in problems["s6"]
    assert [entry["sites"] for entry in fit["meta_analysis"]] == [3, 6, 5, 2, 4]

    words = ["fit", "glm", tmp_path / "study.csv", "--client-column=site", "--by-site", *BINOMIAL]
    printed = run(*words, "--out", tmp_path / "fit").stdout
    assert "No estimate from s3, s4: some rows have no events" in printed
    saved = pd.read_csv(tmp_path / "fit/sites.csv")
    assert (saved.estimate.isna() == saved.problem.notna()).all()


def finite_part(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The rows that no step of the coefficients can fit perfectly, by a linear program."""
    signed, rows, terms = x * (2 * y - 1)[:, None], *x.shape
    found = optimize.linprog(
        np.r_[np.zeros(terms), -np.ones(rows)],
        np.c_[-signed, np.eye(rows)],
        np.zeros(rows),
        bounds=[(None, None)] * terms + [(0, 1)] * rows,
    )
    return np.asarray(found.x[terms:] < 0.5)


@pytest.mark.parametrize("terms", [TERMS, "arm + sex * dose"])
def test_small_sites_give_just_the_estimates_that_exist(tmp_path: Path, terms: str) -> None:
    study = make_study(4, 1500, 100)
    fit = by_site(study, tmp_path, "--formula", f"ill ~ {terms}", "--family", "binomial")
    whole = smf.glm(f"ill ~ {terms}", study)
    names, partial = [plain_name(name) for name in whole.exog_names], 0
    for site in fit["sites"]:
        x, y = whole.exog[study.site == site["site"]], whole.endog[study.site == site["site"]]
        kept = finite_part(x, y)
        found = {
            plain_name(each["term"]): each
            for each in site.get("coefficients", [])
            if each["estimate"] is not None
        }
        known = np.abs(linalg.null_space(x[kept])).sum(1) < 1e-9 if kept.any() else [0] * len(names)
        assert set(found) <= {name for name, own in zip(names, known, strict=True) if own}
        if any(known):
            span = linalg.orth(x[kept].T)
            expected = sm.GLM(y[kept], x[kept] @ span, sm.families.Binomial()).fit(tol=1e-13)
            # From the root, since the covariance of a nearly separated fit loses digits.
            spread = np.sqrt(expected.mu * (1 - expected.mu))[:, None]
            root = np.linalg.qr(spread * (x[kept] @ span), "r")
            errors = np.linalg.norm(linalg.solve_triangular(root, span.T, trans="T"), axis=0)
            for name, own, estimate, error in zip(
                names, known, span @ expected.params, errors, strict=True
            ):
                # An error this large cannot be told from an infinite one.
                if name in found or (own and error < 25):
                    assert found[name]["estimate"] == pytest.approx(estimate, abs=1e-3 * error)
                    assert found[name]["std_error"] == pytest.approx(error, rel=1e-5)
        partial += 0 < len(found) < len(names)
    assert partial > 10


def test_a_cox_model_at_hundreds_of_sites_of_which_some_have_no_rows(tmp_path: Path) -> None:
    cohort = make_cohort(5, 9000, 600)
    cohort = cohort.assign(age=cohort.age.where(pd.factorize(cohort.site)[0] % 2 == 0))
    fit = by_site(cohort, tmp_path, "--formula", "Surv(time, dead) ~ age", model="cox")
    assert sum("no row" in site.get("problem", "") for site in fit["sites"]) == 300
    for site in [site for site in fit["sites"] if "coefficients" in site][:10]:
        rows = cohort[cohort.site == site["site"]]
        expected = sm.PHReg(rows.time, rows[["age"]], rows.dead, ties="efron").fit()
        assert_agrees(site, {"age": expected.params[0]}, {"age": expected.bse[0]})


@pytest.mark.long
def test_default_sites_give_the_simulation_s_estimates(network: Any, tmp_path: Path) -> None:
    study = make_study(5)
    study = study[(study.site != "s0") | (study.arm != "high")]
    files = split_by_site(study, tmp_path)
    sites = workers(*network.sites(files))
    for formula in [f"ill ~ {TERMS}", f"ill ~ {TERMS} + (1 | site)"]:
        words = ["fit", "glm", "--formula", formula, "--family", "binomial", "--by-site"]
        fit, expected = last(*words, *sites), last(*words, *files)
        assert unknown_terms(fit) == {"s0": {"(Intercept)", "arm[low]", "arm[placebo]"}}
        for entry, wanted in zip(fit["meta_analysis"], expected["meta_analysis"], strict=True):
            assert entry["random"] == pytest.approx(wanted["random"], rel=1e-8)


def test_masked_sites_give_no_estimate_of_their_own(network: Any, tmp_path: Path) -> None:
    files = split_by_site(make_study(6), tmp_path)
    sites = workers(*network.sites(files, "--require-secure-aggregation"))
    words = ["fit", "glm", *BINOMIAL, "--by-site", *sites]
    assert "secure" in refused(*words)
    assert "which --secure-aggregation hides" in refused(*words, "--secure-aggregation", status=2)


def test_what_has_no_meta_analysis_is_refused(tmp_path: Path) -> None:
    files = split_by_site(make_study(7), tmp_path)
    words = ["fit", "glm", *BINOMIAL, "--by-site"]
    assert "penalised" in refused(*words, *files, "--ridge", "0.1", status=2)
    assert "at least two sites" in refused(*words, files[0], status=2)
