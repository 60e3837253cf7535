"""Files and sites that write a column differently give the pooled answer, or name the cause."""

import json

import numpy as np
import pytest
from conftest import last, lines, refused, run, write_table
from servers import workers

ROWS = 120
NOISE = np.random.default_rng(3).normal(size=ROWS).round(3)


def table(path, **columns):
    columns = {"y": NOISE, "ill": (NOISE > 0).astype(int), "t": range(1, ROWS + 1), **columns}
    return write_table(path, **{name: (list(x) * ROWS)[:ROWS] for name, x in columns.items()})


def terms(fit):
    return {each["term"]: each["estimate"] for each in fit["coefficients"]}


@pytest.mark.parametrize(
    ("others", "is_word"),
    [
        ("ex ex never", False),
        ("ER ward", False),
        ("ER IP OP", False),
        ("AM PM", False),
        ("Si No", False),
        ("CC CG GG", False),
        ("CA NY TX", False),
        ("US DE", True),
        ("EU AF OC", True),
        ("K CL", True),
        ("ZA BW ZW ZM AO MZ KE TZ UG MW other", True),
    ],
)
def test_na_is_a_word_only_in_a_system_of_codes_that_has_it(others, is_word, tmp_path):
    path = table(tmp_path / "t.csv", x=["NA", *others.split()])
    found = last("analyze", "histogram", path, "--column=x")["result"]
    assert ("NA" in {each["key"] for each in found}) == is_word


@pytest.mark.parametrize(
    ("marker", "first", "second"), [("NA", "US DE", "US DE other"), ("-", "+ ++", "weak strong")]
)
def test_sites_that_read_a_marker_differently_are_refused(marker, first, second, network, tmp_path):
    files = [
        table(tmp_path / f"{name}.csv", x=[marker, *words.split()])
        for name, words in (("a", first), ("b", second))
    ]
    sites = workers(*network.sites(files))
    for words in (
        "fit glm --formula y~x",
        "analyze describe --column x",
        "analyze describe --column y --group-by x",
        "analyze survival --time t --event ill --group-by x",
        "analyze histogram --column x",
        "train --label ill --features x",
    ):
        said = refused(*words.split(), *sites)
        assert f"in 'x', '{marker}' is a word like the others at" in said
        assert f"--map 'x:{marker}='" in said
    run("analyze", "mean", "--column=y", *sites)
    trusting = workers(*network.trusting_sites(files))
    assert "but a missing value at" in refused("analyze", "count", "--where=x!=US", *trusting)
    if marker == "NA":
        cured = workers(*network.sites(files, "--map", "x:NA="))
        pooled = last("analyze", "histogram", "--column=x", *files)["result"]
        assert last("analyze", "histogram", "--column=x", *cured)["result"] == pooled


def test_the_coordinator_hears_that_na_is_a_word(network, tmp_path):
    files = [table(tmp_path / f"{name}.csv", x=["NA", "US", "DE"]) for name in "ab"]
    said = run("fit", "glm", "--formula=y~x", *workers(*network.sites(files))).stderr
    assert "in 'x', NA is read as a word" in said


def test_a_model_reads_na_as_its_own_rows_did(tmp_path):
    path = table(tmp_path / "t.csv", x=["NA", "US", "DE", "other"])
    run("fit", "glm", path, "--formula=y~x", "--out", tmp_path / "fit")
    new = write_table(tmp_path / "new.csv", x=["US", "NA", "DE"])
    found = lines("predict", tmp_path / "fit", new)
    assert [row["prediction"] is None for row in found] == [False, True, False]


def test_an_earlier_run_keeps_its_rule_for_na(tmp_path):
    path = table(tmp_path / "t.csv", site=["ER", "IP", "NA"])
    out = tmp_path / "run"
    run("train", path, "--label=ill", "--client-column=site", "--rounds=1", "--out", out)
    assert last("eval", out, path, "--all-rows")["examples"] == 80
    record = json.loads((out / "run.json").read_text())
    del record["data"]["strict_na"]
    (out / "run.json").write_text(json.dumps(record))
    assert last("eval", out, path, "--all-rows")["examples"] == 120


@pytest.mark.long
def test_a_whole_number_is_one_level_however_it_is_written(network, tmp_path):
    def write(name, *doses):
        return table(tmp_path / f"{name}.csv", dose=doses, sex="mf")

    files = [write("a", "1", "2", "2.5"), write("b", "1.0", "2.0", "2.5")]
    clean = [files[0], write("c", "1", "2", "2.5")]
    formula = "--formula=y~factor(dose)"
    for place in files, workers(*network.trusting_sites(files)):
        found = terms(last("fit", "glm", formula, *place))
        assert found == pytest.approx(terms(last("fit", "glm", formula, *clean)))
        for words in (
            "count --group-by dose",
            "count --group-by dose,sex",
            "histogram --column dose",
        ):
            found, right = (last("analyze", *words.split(), *x)["result"] for x in (place, clean))
            assert found == right
        found = last("analyze", "describe", "--column=y", "--group-by=dose", *place)
        assert '"1.0"' not in json.dumps(found)
        assert json.dumps(found).count('"rows": 80') >= 3
        found = last("analyze", "survival", "--time=t", "--event=ill", "--group-by=dose", *place)
        assert '"1.0"' not in json.dumps(found)
    codes = table(tmp_path / "codes.csv", x=["250", "250.0", "250.00", "250.1"])
    assert last("analyze", "distinct", codes, "--column=x")["result"] == 4


def test_sites_with_other_units_are_refused(network, tmp_path):
    def write(name, unit, sign):
        numbers = range(40, 100)
        return table(
            tmp_path / name, wt=[f"{i} {unit}" for i in numbers], p=[f"{i}{sign}" for i in numbers]
        )

    sites = workers(*network.sites([write("a.csv", "kg", "%"), write("b.csv", "lb", "")]))
    for words in "describe --column wt", "correlation --column wt,y", "histogram --column wt":
        assert "'wt' is in kg at" in refused("analyze", *words.split(), *sites)
    assert "'p' is in % at" in refused("analyze", "mean", "--column=p", *sites)
    run("analyze", "describe", "--column=y", *sites)


def test_a_fit_keeps_to_a_sites_own_categories(network, tmp_path):
    first = table(tmp_path / "a.csv", tn=["1", "2", "3a", *map(str, range(1, 3))])
    sites = network.sites([first], "--categorical=tn")
    sites = workers(*sites, *network.sites([table(tmp_path / "b.csv", tn="12")]))
    assert "'tn' holds words at" in refused("fit", "glm", "--formula=y~tn", *sites)
    run("fit", "glm", "--formula=y~factor(tn)", *sites)


@pytest.mark.parametrize(
    ("text", "gaps"),
    [
        ("t\n1\n\n3\n\n", [False, True, False]),
        ('t\r\n\r\n2\r\n""\r\n', [True, False, True]),
        ("t,z\n1,a\n,\n\n3,b\n,\n", [False, True, False]),
    ],
)
def test_an_empty_row_keeps_its_place_among_predictions(text, gaps, tmp_path):
    run("fit", "glm", table(tmp_path / "t.csv"), "--formula=y~t", "--out", tmp_path / "fit")
    (tmp_path / "new.csv").write_bytes(text.encode())
    found = lines("predict", tmp_path / "fit", tmp_path / "new.csv")
    assert [row["prediction"] is None for row in found] == gaps


def test_a_row_that_a_fit_cannot_predict_is_named(tmp_path):
    risk = [int(i % 10 < 2 + i // 40) for i in range(ROWS)]
    path = table(tmp_path / "t.csv", e=risk, cost=[i + 20 + 9 * (i % 3) for i in range(ROWS)])
    new = write_table(tmp_path / "new.csv", t=[5, 0, 100000])
    for number, (words, row) in enumerate(
        [
            ("y~log(t)", 2),
            ("e~t --family=binomial --link=log", 3),
            ("cost~t --family=gamma --link=inverse", 3),
        ]
    ):
        run("fit", "glm", path, "--formula", *words.split(), "--out", tmp_path / str(number))
        done = run("predict", tmp_path / str(number), new, "--json")
        found = [json.loads(line) for line in done.stdout.splitlines()]
        assert [x["row"] for x in found if x["prediction"] is None] == [row]
        assert f"the first is row {row}" in done.stderr


def test_a_time_is_a_length_and_not_a_date(tmp_path):
    ends = [f"2021-03-{day:02}" for day in range(1, 29)]
    spans = [f"{i // 4} days {i % 4 * 6:02}:00:00" for i in range(1, ROWS + 1)]
    path = table(tmp_path / "t.csv", start=["2020-01-01"], end=ends, span=spans, zero="0")
    for time in "end", "I(end/365)", "zero,end", "start,t":
        assert "is a date" in refused("fit", "cox", path, f"--formula=Surv({time},ill)~t")
    assert "exit - start" in refused("analyze", "survival", path, "--time=end", "--event=ill")
    for time in "start,end", "end-start":
        run("fit", "cox", path, f"--formula=Surv({time},ill)~t")
    slope = terms(last("fit", "glm", path, "--formula=y~span"))["span"]
    assert slope == pytest.approx(4 * np.polyfit(range(ROWS), NOISE, 1)[0])


def test_words_where_numbers_are_needed_get_a_cure_that_fits(tmp_path):
    path = table(tmp_path / "t.csv", sex="mf")
    for words, cure in [
        ("sex~t", "--family binomial"),
        ("y~t --weights=sex", "name a column of numbers"),
        ("y~t+offset(sex)", "holds words"),
        ('y~I(sex>"f")', "words have no order"),
        ("y~t --where=t<0", "no row passes --where"),
    ]:
        said = run("fit", "glm", path, "--formula", *words.split(), status=None).stderr
        assert cure in said
        assert "--missing-marker" not in said


def test_no_cell_commands_the_terminal(tmp_path):
    path = table(tmp_path / "t.csv", x=["a\x1b[2J", "A\x1b[2j", "b\u202ec", "d\x9b\x07"])
    for words in (
        "fit glm --formula y~x --reference x=zz",
        "fit glm --formula x~y --family binomial",
        "fit glm --formula y~x",
        "analyze describe --group-by x",
        "analyze survival --time t --event ill --group-by x",
        "analyze histogram --column x",
        "data --label x",
    ):
        done = run(*words.split(), path, status=None)
        assert "?" in done.stdout + done.stderr
        assert not set(done.stdout + done.stderr) & set("\x1b\u202e\x9b\x07"), words
