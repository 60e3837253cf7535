"""Made-up studies at several hospitals, and the measure by which a fit must agree with another."""

import re

import numpy as np
import pandas as pd


def make_study(seed, rows=800, sites=4):
    """Every level is common at every site, so default sites withhold nothing."""
    random = np.random.default_rng(seed)
    study = pd.DataFrame(
        {
            "site": [f"s{i}" for i in random.integers(0, sites, rows)],
            "age": random.integers(30, 85, rows),
            "sex": random.choice(["female", "male"], rows),
            "arm": random.choice(["high", "low", "placebo"], rows),
            "dose": random.lognormal(1, 0.5, rows).round(3),
            "years": random.uniform(0.5, 3, rows).round(2),
            "weight": random.uniform(0.5, 2, rows).round(2),
        }
    )
    eta = 0.02 * (study.age - 55) + 0.4 * (study.sex == "male") - 0.5 * (study.arm == "high")
    return study.assign(
        score=(50 + 10 * eta + random.normal(0, 4, rows)).round(3),
        ill=random.binomial(1, 1 / (1 + np.exp(-eta))),
        visits=random.poisson(study.years * np.exp(eta + 0.5)),
        stays=random.negative_binomial(2, 2 / (2 + study.years * np.exp(eta + 1))),
        cost=random.gamma(3, 300 * np.exp(eta)).round(2),
    )


def split_by_site(study, folder):
    files = []
    for name, rows in study.groupby("site"):
        files.append(folder / f"{name}.csv")
        rows.to_csv(files[-1], index=False)
    return files


def plain_name(term):
    """The same for a term as Hansa, statsmodels and R each write it."""
    term = re.sub(r"np\.|T\.|factor|\bC\b|TRUE|[][()` ]", "", term.replace("**", "^"))
    return ":".join(sorted(term.split(":")))


def assert_agrees(fit, estimates, errors, within=1e-3):
    """Estimates are within that share of a standard error, and errors within a tenth of it."""
    expected = {plain_name(term): (estimates[term], errors[term]) for term in estimates.keys()}  # noqa: SIM118
    found = {plain_name(each["term"]): each for each in fit["coefficients"]}
    assert sorted(found) == sorted(expected)
    for term, (estimate, error) in expected.items():
        assert abs(found[term]["estimate"] - estimate) < within * error, (
            term,
            estimate,
            found[term],
        )
        assert abs(found[term]["std_error"] / error - 1) < within / 10, (term, error, found[term])


def make_cohort(seed, rows=1200, sites=4, step=None):
    """A study that is followed until death or censoring. Times are multiples of any `step`."""
    random = np.random.default_rng(seed)
    study = make_study(seed, rows, sites)[["site", "age", "sex", "arm", "dose", "weight"]]
    eta = 0.02 * (study.age - 55) + 0.4 * (study.sex == "male") - 0.5 * (study.arm == "high")
    death = (
        900 * random.weibull(1.3, rows) * np.exp(-eta - 0.1 * study.site.str[1:].astype(int) % 3)
    )
    end = random.uniform(30, 1800, rows)
    time = np.minimum(death, end)
    entry = time * random.uniform(0, 0.9, rows) * (random.random(rows) < 0.6)
    if step is not None:
        time, entry = np.ceil(time / step) * step, np.floor(entry / step) * step
    return study.assign(entry=entry, time=time, dead=(death < end).astype(int))


def make_trial(seed, rows, arms=("drug", "placebo"), gaps=0.1):
    random = np.random.default_rng(seed)
    arm = random.integers(len(arms), size=rows)
    table = pd.DataFrame(
        {
            "arm": np.array(arms)[arm],
            "age": random.integers(20, 90, rows) + 3 * arm,
            "crp": random.lognormal(1 + 0.3 * arm, 1),
            "sex": random.choice(["f", "m"], rows),
            "stage": random.choice([1, 2, 10], rows),
            "smokes": (random.random(rows) < 0.4 + 0.1 * arm).astype(int),
        }
    )
    for name in "crp", "sex":
        table[name] = table[name].mask(random.random(rows) < gaps)
    return table
