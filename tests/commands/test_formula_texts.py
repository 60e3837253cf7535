"""A formula's term may compare a column of dates or numbers with a text."""

import numpy as np
import pytest
from conftest import last, refused, write_table

DAYS = np.datetime64("2024-01-01") + 9 * np.arange(40)
DOSES = np.arange(40) % 7
SCORES = np.cos(np.arange(40)).round(3)


@pytest.fixture
def fit(tmp_path):
    table = write_table(tmp_path / "table.csv", day=DAYS, dose=DOSES, score=SCORES)
    return lambda term: ["fit", "glm", table, f"--formula=score ~ I({term})"]


@pytest.mark.parametrize(
    ("term", "holds"),
    [("day >= '2024-06-30'", np.datetime64("2024-06-30") <= DAYS), ("dose > '3'", DOSES > 3)],
)
def test_the_coefficient_is_the_difference_of_the_means(fit, term, holds):
    found = last(*fit(term))["coefficients"][1]["estimate"]
    assert found == pytest.approx(SCORES[holds].mean() - SCORES[~holds].mean())


@pytest.mark.parametrize(
    ("term", "cure"),
    [("day > '01/02/2024'", "write the date as"), ("dose > 'high'", "compare it with a number")],
)
def test_a_text_of_another_kind_is_refused(fit, term, cure):
    assert cure in refused(*fit(term), status=2)
