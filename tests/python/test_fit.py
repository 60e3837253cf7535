"""`hansa.fit`, and answers as data frames."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import last, run_python
from sklearn.metrics import log_loss
from studies import make_cohort, make_study, make_trial

import hansa

STUDY = make_study(5, rows=400)
FORMULA = "ill ~ age + sex"
EXPECTED = smf.glm(FORMULA, STUDY, family=sm.families.Binomial()).fit(tol=1e-13)


@pytest.fixture(scope="module")
def fit():
    return hansa.fit("glm", STUDY, client_column="site", formula=FORMULA, family="binomial")


def test_a_fit_has_data_frames_and_plain_figures(fit):
    table = fit.coefficients.set_index("term").loc[["(Intercept)", "sex[male]", "age"]]
    np.testing.assert_allclose(table.estimate, EXPECTED.params, rtol=1e-6)
    np.testing.assert_allclose(table.p_value, EXPECTED.pvalues, rtol=1e-4)
    intervals = np.exp(EXPECTED.conf_int())
    np.testing.assert_allclose(table[["ratio_low", "ratio_high"]], intervals, rtol=1e-5)
    assert (fit.rows, fit.missing_rows, fit.withheld, fit.sites) == (400, 0, [], None)
    found = fit.aic, fit.log_likelihood, fit.deviance
    assert found == pytest.approx((EXPECTED.aic, EXPECTED.llf, EXPECTED.deviance))
    assert "Odds ratio" in repr(fit) and "<iframe" in fit._repr_html_()
    assert "deviance" in dir(fit) and not hasattr(fit, "concordance")


def test_predictions_keep_the_frames_index_and_its_empty_rows(fit):
    new = pd.DataFrame({"age": [40, None, 70], "sex": ["male", None, "female"]}, index=[7, 5, 9])
    with pytest.warns(hansa.HansaWarning, match="1 of the 3 rows"):
        found = fit.predict(new)
    expected = EXPECTED.get_prediction(new.dropna()).summary_frame()
    columns = ["mean", "mean_ci_lower", "mean_ci_upper"]
    found_columns = found.loc[[7, 9], ["prediction", "low", "high"]]
    np.testing.assert_allclose(found_columns, expected[columns], rtol=1e-5)
    assert found.loc[5].isna().all()
    with pytest.warns(hansa.HansaWarning, match="no rows"):
        assert fit.predict(new[:0]).shape == (0, len(found.columns))
    assert fit.predict({"age": 40, "sex": "male"}).prediction[0] == found.prediction[7]


def test_a_categorical_column_of_numbers_is_a_factor():
    table = STUDY.assign(grade=(STUDY.age // 20).astype("category"))
    fit = hansa.fit("glm", table, formula="score ~ grade", reference={"grade": 2})
    assert list(fit.coefficients.term) == ["(Intercept)", "grade[1]", "grade[3]", "grade[4]"]
    means = table.groupby("grade").score.mean()
    np.testing.assert_allclose(fit.predict({"grade": [3, 1]}).prediction, means[[3, 1]])


def test_a_fit_is_saved_opened_and_pickled(fit, tmp_path):
    fit.save(tmp_path / "fit")
    assert last("show", tmp_path / "fit") == fit.details
    for other in hansa.load_run(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)):
        assert repr(other) == repr(fit) and other.coefficients.equals(fit.coefficients)
        assert other.predict(STUDY).equals(fit.predict(STUDY))
    record = tmp_path / "fit/run.json"
    record.write_text(record.read_text().replace('"rows": 400', '"rows": 401'))
    with pytest.raises(hansa.DataError, match="edited"):
        hansa.load_run(tmp_path / "fit")


def test_any_command_takes_fits(fit):
    sites = dict(list(STUDY.groupby("site")))
    (details,) = hansa.command("fit", "glm", sites, formula=FORMULA, family="binomial")
    assert details["aic"] == pytest.approx(EXPECTED.aic)
    smaller = hansa.fit("glm", STUDY, formula="ill ~ 1", family="binomial")
    test = hansa.command("compare", smaller, fit)[-1]["likelihood_ratio"]
    assert test["statistic"] == pytest.approx(EXPECTED.null_deviance - EXPECTED.deviance)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "needs formula="),
        ({"formula": "ill ~ age + I(2 * age)"}, "add ridge="),
        ({"formula": FORMULA, "errors": "clustered"}, 'client_column=, or use errors="robust"'),
        ({"formula": FORMULA, "family": "logistic"}, "family="),
        ({"formula": "ill ~ agee"}, "'age'"),
    ],
)
def test_messages_name_keywords(options, words):
    with pytest.raises(hansa.HansaError) as raised:
        hansa.fit("glm", STUDY, **options)
    assert words in str(raised.value) and "--" not in str(raised.value)


def test_a_users_text_is_not_taken_for_a_flag(fit):
    with pytest.raises(hansa.DataError, match=r"(?s)level '--map', .* with map="):
        fit.predict({"age": 40, "sex": "--map"})


def test_only_data_frames_need_pandas():
    script = """import sys; sys.modules["pandas"] = None
import hansa
fit = hansa.fit("glm", {"x": [1, 2, 3, 4], "y": [1.0, 3, 2, 5]}, formula="y ~ x")
print(round(fit.details["coefficients"][1]["estimate"], 9))
try: fit.coefficients
except ImportError as error: print(error)"""
    slope, message = run_python("-c", script).stdout.splitlines()
    assert slope == "1.1" and "pip install pandas" in message


def test_a_plain_query_is_a_data_frame():
    def frame(query, **options):
        return hansa.analyze(query, STUDY, client_column="site", **options).to_frame()

    assert frame("count").to_dict("list") == {"value": [400]}
    means = frame("mean", column="age", group_by="sex").set_index("group").value
    np.testing.assert_allclose(means.sort_index(), STUDY.groupby("sex").age.mean())
    counts = frame("histogram", column="arm", group_by="sex").set_index(["group", "key"])["count"]
    assert counts.to_dict() == STUDY.groupby(["sex", "arm"]).size().to_dict()


def test_a_study_query_gives_its_tables(tmp_path):
    options = {"client_column": "site", "column": ["age", "arm"], "group_by": "sex"}
    answer = hansa.analyze("describe", STUDY, **options, out=tmp_path / "table")
    ages = answer.to_frame().query("column == 'age'").set_index("group")["mean"]
    np.testing.assert_allclose(ages[["female", "male"]], STUDY.groupby("sex").age.mean())
    saved = pd.read_csv(tmp_path / "table/table1.csv", dtype=str)
    assert list(answer.to_frame("table1").female.dropna()) == list(saved.female.dropna())
    with pytest.raises(hansa.UsageError, match="describe, table1"):
        answer.to_frame("other")
    with pytest.raises(hansa.DataError, match="no model"):
        hansa.load_run(tmp_path / "table")


def test_survival_gives_frames():
    cohort = make_cohort(1, 200, step=30)
    answer = hansa.analyze("survival", cohort, time="time", event="dead", group_by="sex")
    curves = answer.to_frame()
    assert dict(curves.groupby("group").events.sum()) == dict(cohort.groupby("sex").dead.sum())
    assert list(answer.to_frame("medians").rows) == list(cohort.groupby("sex").size())
    fit = hansa.fit("cox", cohort, formula="Surv(time, dead) ~ age + arm")
    assert list(fit.proportional_hazards.term) == ["age", "arm", "(all)"]


def test_lent_columns_give_what_their_text_does(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "site": random.integers(0, 3, 300),
            "y": random.normal(size=300),
            "x": np.where(random.random(300) < 0.1, np.nan, random.normal(size=300) / 3),
            "dose": random.choice([0.1, 1 / 3, 2, -999], 300),
            "patient_id": np.arange(300),
            "arm": random.choice(["a", "b"], 300),
        }
    )
    for columns, options in (
        (table.columns, {"formula": "y ~ .", "client_column": "site"}),
        (table.columns[:4], {"formula": "y ~ x + factor(dose)", "where": "x>-0.3333333333333333"}),
        (table.columns, {"formula": "y ~ x + dose + (1 | site)", "missing_marker": -999}),
        (table.columns, {"formula": "y ~ dose * arm", "map": "dose:-999=4"}),
    ):
        text = table[columns].to_csv(index=False).replace(".0,", ",").replace(".0\n", "\n")
        (tmp_path / "table.csv").write_text(text)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", hansa.HansaWarning)
            lent, read = (
                hansa.fit("glm", x, **options) for x in (table[columns], tmp_path / "table.csv")
            )
        assert lent.rows == read.rows
        pd.testing.assert_frame_equal(lent.coefficients, read.coefficients, rtol=1e-7)
    parts = dict(list(table.groupby("site")))
    assert hansa.fit("glm", parts, formula="y ~ x").rows == table.x.notna().sum()
    table.loc[7, "x"] = np.inf
    with pytest.raises(hansa.DataError, match="line 9 has 'inf' in 'x'"):
        hansa.fit("glm", table, formula="y ~ x")


def test_a_fit_is_scored_on_other_rows(fit):
    other = make_study(6, rows=300)
    expected = log_loss(other.ill, EXPECTED.predict(other))
    assert fit.evaluate(other)["log_loss"] == pytest.approx(expected, rel=1e-5)


def test_survival_and_each_site_are_data_frames():
    sites = dict(list(STUDY.groupby("site")))
    fit = hansa.fit("cox", sites, formula="Surv(years, ill) ~ age", by_site=True)
    for name, rows in sites.items():
        alone = smf.phreg("years ~ age", rows, status=rows.ill, ties="efron").fit().params[0]
        assert fit.sites.set_index("site").estimate[name] == pytest.approx(alone, rel=1e-4)
    assert fit.events == STUDY.ill.sum() and list(fit.meta_analysis.sites) == [4]
    assert list(fit.proportional_hazards.term)[-1] == "(all)"
    curve = hansa.analyze("survival", sites, time="years", event="ill").to_frame()
    expected = sm.SurvfuncRight(STUDY.years, STUDY.ill)
    np.testing.assert_allclose(curve.query("events > 0").survival, expected.surv_prob)


@pytest.mark.filterwarnings("ignore")
def test_a_categoricals_first_level_is_its_reference():
    levels = ["unused", "male", "female"]
    frame = STUDY.assign(sex=pd.Categorical(STUDY.sex, levels))
    right = smf.ols("age ~ sex", frame.assign(sex=frame.sex.cat.remove_unused_categories())).fit()
    table = hansa.fit("glm", frame, formula="age ~ sex").coefficients
    assert list(table.term) == ["(Intercept)", "sex[female]"]
    np.testing.assert_allclose(table.estimate, right.params)
    table = hansa.fit("glm", frame, formula="age ~ sex", reference="sex=female").coefficients
    assert list(table.term) == ["(Intercept)", "sex[male]"]
    assert len(hansa.fit("glm", frame, formula='age ~ I(sex == "male")').coefficients) == 2


def test_a_timedelta_is_days_and_weights_are_a_name():
    frame = pd.DataFrame({"y": [1, 3, 4, 8], "days": [0.5, 2, 3.25, 7]})
    spans = frame.assign(days=pd.to_timedelta(frame.days, unit="D"))
    table = hansa.fit("glm", spans, formula="y ~ days").coefficients
    np.testing.assert_allclose(table.estimate, smf.ols("y ~ days", frame).fit().params)
    with pytest.raises(hansa.errors.UsageError, match="a column's name, and not its values"):
        hansa.fit("glm", frame, formula="y ~ days", weights=frame.days)


def test_tables_are_data_frames():
    table = make_trial(5, 200)
    options = {"column": ["age", "sex"], "group_by": "arm", "progress": False}
    frame = hansa.analyze("describe", table, **options).to_frame().set_index(["column", "group"])
    assert frame.loc[("age", "drug"), "mean"].item() == pytest.approx(
        table[table.arm == "drug"].age.mean(), rel=1e-10
    )
    assert list(frame.loc[("sex", "(overall)"), "count"]) == list(table.groupby("sex").size())
    counts = hansa.analyze("crosstab", table, column=["sex", "arm"], progress=False).to_frame()
    assert (
        counts.set_index("sex").to_numpy() == pd.crosstab(table.sex, table.arm).to_numpy()
    ).all()
    pairs = hansa.analyze("correlation", table, column=["age", "crp"], progress=False).to_frame()
    assert pairs["pearson"].item() == pytest.approx(table.age.corr(table.crp), rel=1e-10)
