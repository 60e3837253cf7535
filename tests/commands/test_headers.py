"""A first row of names is told from one of values."""

import numpy as np
import pytest
from conftest import run

RANDOM = np.random.default_rng(1)
COLUMNS = {
    "site": lambda i: ["north", "south"][i % 2],
    "smoker": lambda i: ["smoker", "never", "former"][i % 3],
    "name": lambda i: "".join(RANDOM.choice(list("abcdefgh"), 7)),
    "record": lambda i: f"P{i:03}",
    "age": lambda i: 20 + i * 7 % 60,
    "weight": lambda i: 50.5 + i * 11 % 40,
    "flag": lambda i: i % 2,
    "count": lambda i: 1990 + i * 3 % 50,
    "day": lambda i: f"2024-02-{1 + i % 28:02}",
    "tick": lambda i: "tick" * (i % 2),
    "row": lambda i: i,
}


def is_noticed(first, columns, tmp_path):
    rows = [",".join(str(COLUMNS[name](i)) for name in columns.split()) for i in range(1, 41)]
    (tmp_path / "t.csv").write_text("\n".join([first, *rows]))
    return "--no-header" in run("data", tmp_path / "t.csv", status=None).stderr


@pytest.mark.parametrize(
    ("first", "columns"),
    [
        ("north,never", "site smoker"),
        ("Ann,south,former", "name site smoker"),
        ("P000,south", "record site"),
        ("north,34", "site age"),
        ("Ann,34,70", "name age weight"),
        ("north,0,1", "site flag flag"),
        ("Ann,2024-01-31", "name day"),
        ("east,never,2024-01-31,55.5", "site smoker day weight"),
        ("NA,north,never", "age site smoker"),
        ("70.5,34,?", "weight age flag"),
        ("34", "age"),
    ],
)
def test_values_are_noticed(first, columns, tmp_path):
    assert is_noticed(first, columns, tmp_path)


@pytest.mark.parametrize(
    ("first", "columns"),
    [
        ("name,smoker", "name smoker"),
        ("smoker", "smoker"),
        ("site,smoker,tick", "site smoker tick"),
        ("north,smoker,age", "site smoker age"),
        ("0,1,2", "flag flag flag"),
        ("0", "flag"),
        (",0,1", "row flag flag"),
        ("1,2,3,label", "flag flag flag site"),
        ("country,2019,2020", "name count count"),
        ("country,2021,2020,2019", "name age age age"),
        ("country,1990,2000,2010", "name count count count"),
        ("country,2019", "name age"),
        ("name,2024-01-01,2024-02-01", "name age age"),
        ("row,30,40,50", "row age age age"),
        ("x1,x2", "record record"),
        ("sample,400,410,420", "name weight weight weight"),
    ],
)
def test_names_raise_no_alarm(first, columns, tmp_path):
    assert not is_noticed(first, columns, tmp_path)


def test_a_remark_beside_the_table_does_not_move_its_header(tmp_path):
    rows = [f"{'ab'[i % 2]},{i},{i % 3},," for i in range(30)]
    rows[5] += "check this"
    (tmp_path / "t.csv").write_text("\n".join(["site,x,y,,", *rows]))
    assert "start on line" not in run("data", tmp_path / "t.csv").stderr
