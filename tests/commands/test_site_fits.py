"""What a default site gives to a fit, for a caller who tries to get a few rows out of it."""

import re

import numpy as np
import pytest
import statsmodels.formula.api as smf
from conftest import last, refused, run, site_files, write_schema
from servers import workers
from studies import assert_agrees, make_study, split_by_site


def serve(network, tmp_path, table, *flags, name="one"):
    table.to_csv(tmp_path / f"{name}.csv", index=False)
    return workers(network.serve("--data", tmp_path / f"{name}.csv", *flags))


def fit(site, formula, *flags):
    return last("fit", "glm", *site, "--formula", formula, *flags)


def test_a_rare_level_never_leaves(network):
    sites = workers(*network.sites(site_files("hospitals"), "--label=ill"))
    done = run("fit", "glm", *sites, "--formula=weight ~ age + diagnosis", "--json")
    assert "rare" not in done.stdout + done.stderr and "'diagnosis'" in done.stdout
    for term in "name", "record", "log(record)":
        assert "withholds the column" in refused("fit", "glm", *sites, f"--formula=weight ~ {term}")


@pytest.mark.long
def test_rows_that_a_formula_sets_apart_are_left_out(network, tmp_path):
    study, place = make_study(1, rows=205, sites=1), np.arange(205)
    study["twin"] = np.where((study.sex == "male") != (place == 0), "m", "f")
    study["opposite"] = 1 * ((study.sex == "male") == (place == 0))
    study["flag"] = 1 * (place == 0)
    study["ward"] = np.where((place == 0) | ((study.sex != study.sex[0]) & (place < 60)), "a", "b")
    study["fine"] = np.where(study.ward == "a", study.cost, 0)
    other = study.assign(score=np.where(place == 0, 1e6, study.score))
    sites = []
    for name, table in ("first", study), ("second", other):
        (tmp_path / name).mkdir()
        (tmp_path / name / "secret").write_bytes(b"s" * 32)
        sites.append(serve(network, tmp_path, table, "--state", tmp_path / name, name=name))
    for terms in "sex + twin", "sex + opposite", "flag", "sex * ward", "sex + fine":
        first, second = (fit(site, f"score ~ {terms}", "--ridge=1e-9") for site in sites)
        assert first["coefficients"] == second["coefficients"], terms
        assert first["missing_rows"] % 10 == 0 < first["missing_rows"] and first["withheld"]


def test_a_few_missing_values_cannot_be_subtracted_unless_the_owner_approves(network, tmp_path):
    study = make_study(2, rows=300, sites=1)
    study.loc[:39, "dose"], study.loc[40, "years"] = np.nan, np.nan
    study.to_csv(tmp_path / "one.csv", index=False)
    site = workers(server := network.serve("--data", tmp_path / "one.csv"))
    assert fit(site, "score ~ dose")["rows"] == 260
    assert fit(site, "score ~ years")["rows"] == 290
    covered = fit(site, "score ~ dose + years")
    assert covered["rows"] == 250 and "subtraction" in covered["withheld"][0]
    assert fit(site, "score ~ dose + years") == covered
    digest = re.findall(r"job (\w+): fit", server.log())[-1]
    exact = fit(serve(network, tmp_path, study, "--allow", digest, name="two"), covered["formula"])
    expected = smf.ols("score ~ dose + years", study).fit()
    assert_agrees(exact, expected.params, expected.bse)
    assert "withheld" not in exact


@pytest.mark.long
def test_terms_that_work_as_filters_need_an_offer_or_approval(network, tmp_path):
    study = make_study(3, rows=200, sites=1).assign(grade=np.arange(200) % 5)
    site = serve(network, tmp_path, study, "--offer-where=age>=65")
    for term in (
        *("I(age >= 65)", "I(grade > 2)", "I(visits > 0)", "I(grade == 1)", "log(visits + 1)"),
        *("I((age - 50)^2)", "I(cost / dose^2)", "sqrt(age)", "I(dose^-0.5)"),
    ):
        assert fit(site, f"score ~ {term}")["rows"] == 200, term
    for term in (
        *("I(age > 65)", "I(age^7)", "I(age^4):I(age^3)", "exp(age)", "abs(age - 50)"),
        *("pmax(age, 80)", "log(age - 29.99)", "I(1 / (age - 50.01))", "I(2^age)"),
        *("I(grade == 1 | age == 40)", "I((age > 80) * age)", "factor(floor(age / 5))"),
        *("I(1 / (0.001 * (age - 50)))", "log(dose + 0.3)", "I(age > dose)"),
    ):
        message = refused("fit", "glm", *site, f"--formula=score ~ {term}")
        assert "could pick out a few rows" in message and "--allow" in message, term
    words = ["fit", "glm", *site, "--family=poisson", "--formula"]
    assert "outweigh" in refused(*words, "visits ~ sex + offset(cost)")
    assert "outweigh" in refused(*words, "visits ~ sex + offset(30 * log(cost))")


def test_few_events_or_many_terms_are_refused(network, tmp_path):
    study = make_study(4, rows=45, sites=1).assign(rare=1 * (np.arange(45) < 3))
    words = ["fit", "glm", *serve(network, tmp_path, study), "--formula"]
    assert "usual value of 'rare'" in refused(*words, "rare ~ age", "--family=binomial")
    assert "usual value of 'rare'" in refused(*words, "rare ~ age")
    assert "this site allows 15" in refused(*words, "score ~ age * dose * years * cost")


def test_a_site_with_a_budget_fits_nothing(network, tmp_path):
    schema = write_schema(tmp_path / "schema.json", age=(30, 85), ill=["0", "1"])
    site = serve(network, tmp_path, make_study(5), "--label=ill", "--max-epsilon=3", *schema)
    assert "budget" in refused("fit", "glm", *site, "--formula=ill ~ age")


def test_a_sites_own_name_does_not_undo_its_masks(network, tmp_path):
    study = make_study(6)
    files = split_by_site(study, tmp_path)
    for file, (_, rows) in zip(files, study.groupby("site"), strict=True):
        rows.drop(columns="site").to_csv(file, index=False)
    expected = smf.ols("score ~ age + site", study).fit()
    assert_agrees(
        fit(workers(*network.sites(files)), "score ~ age + site"), expected.params, expected.bse
    )
    states = [["--state", tmp_path / f"state{i}", "--require-secure-aggregation"] for i in range(4)]
    sites = [
        network.serve("--data", file, *state) for file, state in zip(files, states, strict=True)
    ]
    words = ["fit", "glm", *workers(*sites), "--secure-aggregation", "--formula"]
    assert last(*words, "score ~ age")["rows"] == 800
    assert "would show its own" in refused(*words, "score ~ age + site")


@pytest.mark.parametrize(
    ("change", "formula", "words"),
    [
        ({"ill": lambda t: t.ill + 1}, "ill ~ age", "both 0 and 2"),
        ({"sex": lambda t: t.sex.str[0]}, "ill ~ sex", "spell 'sex' differently"),
        ({"age": lambda t: np.where(t.age > 55, "old", "young")}, "ill ~ age", "holds words at"),
        ({"dose": lambda t: t.dose.astype(str) + "%"}, "ill ~ dose", "no unit"),
        ({"extra": lambda t: t.age % 7}, "ill ~ .", "'extra'"),
        ({}, "ill ~ sex + agee", "^^^^"),
    ],
)
def test_sites_that_disagree_are_named(network, tmp_path, change, formula, words):
    first, second = make_study(7, 200, 1), make_study(8, 200, 1).assign(**change)
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    first.to_csv(files[0], index=False), second.to_csv(files[1], index=False)
    command = ["fit", "glm", *workers(*network.sites(files)), "--family=binomial", "--formula"]
    assert words in refused(*command, formula)
