"""What a formula means, held against R's model.matrix, and what a mistake in one is told."""

import random

import numpy as np
import pytest
from conftest import last, refused, run, write_table
from oracle import in_r
from studies import assert_agrees, make_study

NAMES = ["age", "sex", "arm", "dose", "log(years)", "I(weight^2)", "factor(ill)"]


def random_terms(chance, depth):
    if depth == 0 or chance.random() < 0.2:
        return chance.choice(NAMES)
    left, right = (random_terms(chance, depth - 1) for _ in range(2))
    shapes = ["{} + {}"] * 4 + [
        "{} * {}",
        "{}:{}",
        "({}):({})",
        "({})/({})",
        "({} + {})^2",
        "{} - {}",
    ]
    return chance.choice(shapes).format(left, right)


@pytest.fixture
def study(tmp_path):
    make_study(1).to_csv(tmp_path / "study.csv", index=False)
    return tmp_path / "study.csv"


def terms_of(*words):
    return {each["term"]: each["estimate"] for each in last("fit", "glm", *words)["coefficients"]}


@pytest.mark.long
def test_random_formulas_mean_what_they_do_in_r(study):
    chance = random.Random(1)
    endings = ["", "", "", " - 1", " + 0", " + offset(age)"]
    formulas = [f"score ~ {random_terms(chance, 2)}{chance.choice(endings)}" for _ in range(80)]
    answers = in_r(
        f"lapply(list({', '.join(formulas)}), function(f) {{m <- lm(f, d); list(order ="
        " unname(coef(m)), estimates = as.list(coef(m)), errors = as.list(sqrt(diag(vcov(m)))))})",
        d=make_study(1),
    )
    agreed = 0
    for formula, expected in zip(formulas, answers, strict=True):
        order = np.atleast_1d(np.array(expected["order"], float))
        if np.isnan(order).any() or len(order) == 0:
            message = run("fit", "glm", study, "--formula", formula, status=None).stderr
            assert "collinear" in message or "nothing to estimate" in message, formula
            continue
        found = last("fit", "glm", study, "--formula", formula)
        assert_agrees(found, expected["estimates"], expected["errors"], within=1e-6)
        assert [each["estimate"] for each in found["coefficients"]] == pytest.approx(order)
        agreed += 1
    assert agreed > 60


def test_terms_are_named_and_references_chosen(study):
    words = [study, "--formula", "score ~ age * sex + arm + log( dose )"]
    assert list(terms_of(*words)) == [
        *("(Intercept)", "age", "sex[male]", "arm[low]", "arm[placebo]"),
        *("log( dose )", "age:sex[male]"),
    ]
    usual, other = terms_of(*words), terms_of(*words, "--reference", "Arm=Placebo")
    assert other["arm[high]"] == pytest.approx(-usual["arm[placebo]"])
    order = ["--order=arm=none", "--order=arm=placebo", "--order=arm=low", "--order=site=s1"]
    assert list(terms_of(*words, *order))[3:5] == ["arm[low]", "arm[high]"]
    assert "'high', 'low', 'placebo'" in refused("fit", "glm", *words, "--reference=arm=none")
    assert "factor(COLUMN)" in refused("fit", "glm", *words, "--reference=age=50", status=2)


def test_numbered_levels_are_sorted_by_value(tmp_path):
    path = write_table(tmp_path / "t.csv", y=np.arange(16) ** 2, k=[10, 2.5, -1, 9] * 4)
    assert list(terms_of(path, "--formula=y ~ factor(k)"))[1:] == [
        f"factor(k)[{level}]" for level in (2.5, 9, 10)
    ]
    assert "factor(k)[-1]" in terms_of(path, "--formula=y ~ factor(k)", "--reference=k=9")


def test_the_dot_leaves_out_clients_ids_and_columns_with_another_part(tmp_path):
    rows = make_study(2)[["site", "score", "age", "sex", "years", "weight"]]
    rows.assign(patient_id=range(800), note=[f"seen {i}" for i in range(800)]).to_csv(
        tmp_path / "t.csv", index=False
    )
    words = ["--formula=score ~ . + offset(years)", "--client-column=site", "--weights=weight"]
    assert list(terms_of(tmp_path / "t.csv", *words)) == ["(Intercept)", "age", "sex[male]"]
    assert "'patient_id' (ids)" in run("fit", "glm", tmp_path / "t.csv", *words).stderr


@pytest.mark.parametrize(
    ("no", "yes", "outcome"),
    [(0, 1, "y = 1"), (1, 2, "y = 2"), ("FALSE", "TRUE", "y = TRUE"), ("no", "Yes", "y = Yes"),
     ("No", "Ja", "y = Ja"), ("alive", "dead", "y = dead"), ("0.0", "1.0", "y = 1")],
)  # fmt: skip
def test_an_event_may_be_written_in_many_ways(tmp_path, no, yes, outcome):
    path = write_table(tmp_path / "t.csv", y=[no, yes, no, no] * 5)
    found = last("fit", "glm", path, "--formula=y ~ 1", "--family=binomial")
    assert found["coefficients"][0]["estimate"] == pytest.approx(np.log(1 / 3))
    assert found["outcome"] == outcome


def test_cells_are_read_as_people_write_them(tmp_path):
    rows = make_study(3, rows=60)
    days = np.arange(60) * 7 % 40
    clean = write_table(tmp_path / "a.csv", y=rows.score, a=rows.dose, b=rows.ill, c=days)
    messy = write_table(
        tmp_path / "b.csv",
        ";",
        **{
            "Größe (cm)": [f"{x:.3f}".replace(".", ",") for x in rows.score],
            "Daily Dose": [f"{x:.4f} mg".replace(".", ",") for x in rows.dose],
            "smokes": np.where(rows.ill, "Yes", "no"),
            "start": ["2024-01-01"] * 60,
            "end": [str(np.datetime64("2024-01-01") + day) for day in days],
        },
    )
    formula = "`Größe (cm)` ~\u00a0log(daily_dose) + I(smokes * 1) +\n I(end - start)"
    found = terms_of(messy, "--formula", formula, "--decimal=comma")
    assert list(found.values()) == pytest.approx(
        list(terms_of(clean, "--formula=y ~ log(a) + b + c").values())
    )


def test_a_stray_word_is_no_level(tmp_path):
    path = write_table(tmp_path / "t.csv", y=range(40), x=[*np.arange(39) ** 2, "pending"])
    assert "--missing-marker pending" in refused("fit", "glm", path, "--formula=y ~ x")


@pytest.mark.parametrize(
    ("formula", "pointed", "words"),
    [
        ("score ~ sex + agee", "agee", "did you mean 'age'?"),
        ("scor ~ age", "scor", "did you mean 'score'?"),
        ("score ~ log(dosee)", "dosee", "did you mean 'dose'?"),
        ("score ~ . - yeers", "yeers", "did you mean 'years'?"),
        ("score ~ age + (1 | sit)", "sit", "did you mean 'site'?"),
        ("score ~ lgo(age)", "lgo(age)", "did you mean log()?"),
        ("score ~ poly(age, 2)", "poly(age, 2)", "I(x^2)"),
        ("score ~ age^2", "age^2", "I(age^2)"),
        ("score ~ age / 10", "10", "I(age / 10)"),
        ("score ~ age sex", "sex", "backquotes"),
        ("score ~ age, sex", ",", "join them with +"),
        ("score = age", "=", "has no ~"),
        ("score ~ (age + sex", "(", "never closed"),
        ("score ~ age)", ")", "never opened"),
        ("score ~ `age", "`", "never closed"),
        ("score ~ age + * sex", "*", "name should come here"),
        ("score ~ age \u2013 1", "\u2013", "typographic"),
        ("score ~ 'age'", "'age'", "without quotes"),
        ("score ~ 2nd", "2nd", "backquotes"),
        ("score ~ age:offset(dose)", "offset(dose)", "by itself"),
        ("score ~ strata(sex)", "strata(sex)", "factor()"),
        ("score ~ (age | site)", "(age | site)", "(1 | COLUMN)"),
        ("Surv(years, ill) ~ age", "Surv(years, ill)", "fit cox"),
        ("score ~ age + score", "score", "is the outcome"),
        ("score ~ I(arm = 1)", "=", "=="),
        ("~ age", "age", "no outcome"),
    ],
)
def test_a_mistake_gets_a_caret_and_a_cure(study, formula, pointed, words):
    done = run("fit", "glm", study, "--formula", formula, status=None)
    _, line, carets, hint = done.stderr.splitlines()
    assert line[carets.index("^") : carets.rindex("^") + 1] == pointed
    assert words in done.stderr and "hint: " in hint and done.returncode in (1, 2)


@pytest.mark.parametrize(
    "terms",
    [
        "(" * 500 + "age" + ")" * 500,
        "+".join(["age"] * 5000),
        "a" * 110000,
        "(.)^9",
        "factor(score) * site",
    ],
    ids=range(5),
)
def test_a_formula_past_the_limits_is_refused(study, terms):
    message = run("fit", "glm", study, "--formula", f"ill ~ {terms}", status=None).stderr
    assert any(words in message for words in ("limit", "too deeply", "too many"))
