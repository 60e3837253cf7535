"""What a table's cells mean: codes, marks, units, markers, spellings and dates."""

import csv
import datetime
import json
import shlex

import numpy as np
import pytest
from conftest import case, last, lines, refused, run, write_schema, write_table
from servers import workers

BY_SITE = ["--client-column", "site"]


def answer(query, path, *flags):
    return last("analyze", query, path, *BY_SITE, *flags)["result"]


def counts(entries):
    return {entry["key"]: entry["count"] for entry in entries}


def details(*words):
    return {column["name"]: column for column in last("data", *words)["column_details"]}


@pytest.fixture
def cells(tmp_path):
    """Writes a table whose column `x` repeats those cells."""

    def write(values, times=10, delimiter=",", **others):
        count = len(values) * times
        columns = {"site": "ab" * count, "x": values * times, "y": "0011" * count, **others}
        columns = {name: list(column)[:count] for name, column in columns.items()}
        return write_table(tmp_path / "cells.csv", delimiter, **columns)

    return write


def column_x(path, *flags):
    return details(path, *BY_SITE, "--label=y", "--test-fraction=0", *flags)["x"]


@pytest.mark.parametrize(
    ("name", "words", "right"),
    [
        ("codes", "distinct --column diagnosis", 7),
        ("currency", "sum --column cost", 22200),
        ("thousands", "sum --column cost --decimal point", 22200),
        ("marker-words", "distinct --column test", 4),
        ("spellings", "distinct --column smoker", 2),
        ("outlier", "quantiles --column value --quantiles 0.5", [{"key": "0.5", "value": 51}]),
        ("gaps", "count --where arm!=drug", 8),
        ("twice-named", "sum --column 'dose (2)'", sum(range(100, 112))),
    ],
)
def test_cases_with_an_answer(name, words, right):
    query, *flags = shlex.split(words)
    assert answer(query, case(name), *flags) == right


@pytest.mark.parametrize(
    ("name", "column", "words"),
    [
        ("thousands", "cost", "line 2 has '1,200' in 'cost', whose mark may be for decimals or"),
        ("mixed-units", "dose", "line 3 has '€10' in 'dose', which is in another unit than '$10'"),
        ("twice-named", "dose", "'dose' could be column 2 or column 3"),
    ],
)
def test_cases_that_are_refused(name, column, words):
    assert words in refused("analyze", "sum", case(name), *BY_SITE, "--column", column)


@pytest.mark.parametrize(
    "codes",
    [
        ["250.1", "250.10", "401.9"],
        ["038.9", "38.9"],
        ["12E3", "12000"],
        ["007", "07", "7"],
        ["250.0", "250.00"],
        ["250", "250.0", "250.00", "V58.6"],
        ["1.10", "1.1", "other", "none"],
    ],
)
def test_codes_stay_as_typed(codes, cells, tmp_path):
    path = cells(codes, z=[str(i % len(codes)) + "th" for i in range(99)])
    assert sorted(column_x(path)["levels"]) == sorted(codes)
    assert answer("count", path, "--group-by=x") == dict.fromkeys(codes, 10)
    assert answer("count", path, "--where", f"x={codes[0]}") == 10
    run("train", path, *BY_SITE, "--label=x", "--features=z", "--out", tmp_path / "label")
    assert [row["prediction"] for row in lines("predict", tmp_path / "label", path)] == codes * 10
    run("train", path, *BY_SITE, "--label=z", "--features=x", "--out", tmp_path / "feature")
    assert last("eval", tmp_path / "feature", path, "--all-rows")["accuracy"] == 1


def test_a_code_that_the_model_never_saw_is_not_taken_for_another(cells, tmp_path):
    flags = [*BY_SITE, "--label=y", "--categorical=x", "--rounds=1", "--out", tmp_path / "run"]
    run("train", cells(["250.1", "401.9"]), *flags)
    assert "never saw, such as '250.10'" in run("predict", flags[-1], cells(["250.10"])).stderr


def test_quantities_are_not_taken_for_codes(cells):
    assert answer("distinct", cells(["1", "1.0", "2.0"]), "--column=x") == 2
    assert column_x(cells(["1e3", "1.5E+3", "0.5"]))["mean"] == pytest.approx(2500.5 / 3)
    slip = [str(i) for i in range(200)] + ["05"]
    assert column_x(cells(slip, 1))["use"] == "number"
    padded = cells(["007", "045", "101"])
    assert "--numeric" in run("data", padded, *BY_SITE).stderr
    assert column_x(padded, "--numeric=x")["mean"] == 51
    assert answer("sum", padded, "--column=x") == 1530


@pytest.mark.parametrize(
    ("values", "delimiter", "total"),
    [
        (["1,200", "950", "3,400.50"], ",", 5550.5),
        (["1,200", "950", "1,000,000"], ";", 1002150),
        (["1,200", "0,5"], ";", 1.7),
        (["1.200", "950", "3,5"], ";", 2153.5),
        (["£1,200", "£950"], ";", 2150),
        (["1.234", "5"], ",", 6.234),
        (["70 kg", "80kg", "90"], ",", 240),
        (["10%", "0", "5 %"], ",", 0.15),
        (["(1.5)", "2.25-", "7"], ",", 3.25),
        (["1,200", "950"], ",", "--decimal point or --decimal comma"),
        (["1,200", "950", "2,30"], ",", "--decimal point or --decimal comma"),
        (["1.250", "2", "2.375"], ",", 5.625),
        (["1 day", "3 days"], ",", 4),
        (["1.200", "950"], ",", "--decimal point or --decimal comma"),
        (["€1,200", "€950"], ";", "--decimal point or --decimal comma"),
        (["70 kg", "154 lb"], ",", "another unit than '70 kg'"),
        (["500 mg", "1 g"], ",", "another unit than '500 mg'"),
        (["0.12", "12%"], ",", "another unit than '0.12'"),
        (["12%", "12"], ",", "another unit than '12%'"),
    ],
)
def test_marks_and_units(values, delimiter, total, cells):
    path = cells(values, 1, delimiter)
    if isinstance(total, str):
        assert total in refused("analyze", "sum", path, "--column=x")
    else:
        assert answer("sum", path, "--column=x") == pytest.approx(total)


def test_other_columns_do_not_vouch_for_an_unusual_mark(cells):
    for values, delimiter, beside in (
        (["1,234", "950"], ",", "1,2"),
        (["1.234", "950"], ";", "250.1"),
    ):
        path = cells(values, 5, delimiter, z=[beside] * 10)
        assert "decimals or thousands" in refused("analyze", "sum", path, "--column=x")


def test_a_model_and_a_filter_keep_to_their_units(cells, network, tmp_path):
    def measures(unit):
        return [f"{60 + i}{unit}" for i in range(40)]

    for unit, other in (" kg", "30 lb"), ("%", "30"):
        out = tmp_path / f"run{len(unit)}"
        run("train", cells(measures(unit), 1), *BY_SITE, "--label=y", "--rounds=1", "--out", out)
        assert answer("count", cells(measures(unit), 1), "--where", f"x<70{unit}") == 10
        assert "but --where has" in refused(
            "analyze", "count", cells(measures(unit), 1), "--where", f"x<{other}"
        )
        run("predict", out, cells([f"30{unit}"], 1))
        assert f"but the model has that in {unit.strip()}" in refused(
            "predict", out, cells([other], 1)
        )
    files = [
        write_table(tmp_path / f"{u}.csv", x=measures(u) * 2, y="01" * 40) for u in ("kg", "lb")
    ]
    assert "is in kg at" in refused("train", *workers(*network.sites(files, "--label=y")))


def test_a_column_named_for_its_codes_keeps_them_however_many(tmp_path):
    codes = [f"{250 + i}.1" for i in range(60)] + ["250.10"]
    path = write_table(
        tmp_path / "t.csv", site="a" * 183, diagnosis=codes * 3, age_at_diagnosis=codes * 3
    )
    assert answer("count", path, "--where=diagnosis=250.1") == 3
    found = details(path, "--test-fraction=0")
    assert (len(found["diagnosis"]["levels"]), found["age_at_diagnosis"]["use"]) == (61, "number")
    assert len(last("data", path, "--label=diagnosis")["label"]["classes"]) == 61


def test_a_marker_that_is_a_number_goes_by_its_value(cells):
    path = cells(["50.0", "-999.0", "60.0"])
    assert answer("mean", path, "--column=x", "--missing-marker=-999") == 55
    assert answer("distinct", path, "--column=x", "--missing-marker=-999") == 2
    path = cells([*map(str, range(50)), "999999"], 1)
    assert "'x' has 999999, which is so far" in run("data", path, "--test-fraction=0").stderr


def test_measures_are_features_unless_they_are_a_few_doses(cells):
    assert column_x(cells(["500 mg", "1 g"]))["levels"] == ["1 g", "500 mg"]
    weights = [f"{60 + i} kg" for i in range(21)]
    assert column_x(cells(weights, 1))["mean"] == 70
    assert "another unit" in refused("train", cells([*weights, "154 lb"], 1), "--label=y")


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["Na", "K", "Glucose", ""], ["Glucose", "K", "Na"]),
        (["NA", "US", "DE"], ["DE", "NA", "US"]),
        (["Nan", "Null", "Smith"], ["Nan", "Null", "Smith"]),
        (["+", "-"], ["+", "-"]),
        (["1+", "2+", "-"], ["-", "1+", "2+"]),
        (["NA", "Yes", "No"], ["No", "Yes"]),
        (["NA", "M", "F", "-", "?", "n/a", "nan"], ["F", "M"]),
        (["NA", "A", "B", "AB", "O"], ["A", "AB", "B", "O"]),
    ],
)
def test_markers_among_words(values, levels, cells):
    path = cells(values)
    assert column_x(path)["levels"] == levels
    assert sorted(counts(answer("histogram", path, "--column=x"))) == levels
    assert answer("count", path, "--where", f"x!={levels[0]}") == 10 * (len(levels) - 1)
    assert answer("count", path, "--where", f"x={levels[-1]}") == 10
    assert sorted(last("data", path, "--label=x")["label"]["classes"]) == levels


def test_markers_among_numbers_are_missing(cells):
    path = cells(["1", "Na", "3", "NA", "-", "nan"])
    assert (column_x(path)["mean"], column_x(path)["missing"]) == (2, 40)
    tests = {"x=NA": 40, "x!=NA": 20, "x!=1": 10, "x<5": 20, "x=1.0": 10}
    assert {test: answer("count", path, "--where", test) for test in tests} == tests


def test_levels_that_differ_only_in_case_are_one(cells, tmp_path):
    path = cells(["Étude", "ÉTUDE", "Étude", "no", "No", "no"])
    assert column_x(path)["levels"] == ["no", "Étude"]
    for words in "data --label y", "train --label x --rounds 1", "analyze count --group-by x":
        said = run(*words.split(), path, *BY_SITE).stderr
        assert "in 'x', levels that differ only in case are one level" in said
    assert answer("count", path, "--group-by=x") == {"no": 30, "Étude": 30}
    assert answer("count", path, "--where=x=étude") == 30
    classes = last("data", path, "--label=x", "--positive=NO")["label"]["classes"]
    assert classes == {"not NO": 30, "NO": 30}
    genes = cells(["AA", "Aa", "aa"])
    assert column_x(genes, "--map=x:Aa=mixed", "--map=x:aa=a")["levels"] == ["AA", "a", "mixed"]
    schema = write_schema(tmp_path / "schema.json", x=["AA", "Aa", "aa"], y=["0", "1"])
    run("train", genes, *BY_SITE, "--label=y", *schema, "--rounds=1", "--out", tmp_path / "run")
    found = lines("predict", tmp_path / "run", genes)[:3]
    assert len({json.dumps({**row, "row": 0}) for row in found}) == 3


def test_sites_agree_on_spellings_and_codes(network, tmp_path):
    def write(name, yes):
        smoker, code = [yes, "No", "Na"] * 40, ["250.1", "250.10"] * 60
        ill = [int(a == yes or b == "250.10") for a, b in zip(smoker, code, strict=True)]
        return write_table(tmp_path / f"{name}.csv", smoker=smoker, code=code, ill=ill)

    files = [write("east", "Yes"), write("north", "Yes"), write("west", "YES")]
    sites = workers(*network.sites(files, "--label", "ill"))
    for place in files, sites:
        found = run("analyze", "histogram", *place, "--column=smoker", "--json")
        assert counts(json.loads(found.stdout)["result"]) == {"Na": 120, "No": 120, "Yes": 120}
        assert "'YES' is read as 'Yes'" in found.stderr
        found = last("analyze", "sum", *place, "--column=ill", "--group-by=smoker,code")["result"]
        assert (len(found), found["Yes/250.1"], found["No/250.1"]) == (6, 60, 0)
        out = tmp_path / f"run{len(place)}"
        run("train", *place, "--label=ill", "--rounds=30", "--out", out)
        columns = json.loads((out / "run.json").read_text())["data"]["columns"]
        assert [c["levels"] for c in columns] == [["Na", "No", "Yes"], ["250.1", "250.10"]]
        assert last("eval", out, files[2], "--all-rows")["accuracy"] == 1


def test_one_message_names_every_fault_and_its_flags_can_be_pasted(tmp_path):
    path = case("stray-words")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    said = refused("train", path, *BY_SITE, "--label=ill")
    found = details(path, *BY_SITE, "--test-fraction=0")
    for name in "weight", "height", "ratio":
        numbers = [float(row[name]) for row in rows if row[name].isdigit()]
        assert f"in '{name}', a column of numbers" in said
        assert found[name]["mean"] == pytest.approx(np.mean(numbers))
        assert found[name]["stray_words"] == 200 - len(numbers)
    assert last("data", path, *BY_SITE)["rows"] == 200
    run("train", path, *BY_SITE, "--label=ill", *shlex.split(said.split("these flags: ")[1]))
    many = {
        "it's": [*range(30), "a b", "-x", "it's"],
        "lab value": [*range(27), *(f"<{i}" for i in range(6))],
        "level": [*range(32), "<5"],
        "y": [*np.arange(32) / 7, "lost"],
    }
    path = write_table(tmp_path / "many.csv", **many)
    assert last("data", path, "--label=y")["rows"] == 32
    flags = refused("train", path, "--label=y").split("these flags: ")[1]
    assert "--map 'level:<5=5'" in flags
    run("train", path, "--label=y", "--rounds=1", *shlex.split(flags))


DAYS = [datetime.datetime(2023, 1, 5, 13, 30) + datetime.timedelta(9 * i) for i in range(60)]
EPOCH = datetime.datetime(1970, 1, 1)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%-m/%-d/%y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%d%b%Y",
        "%B %-d, %Y",
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.000Z",
        "%m/%d/%Y %I:%M %p",
    ],
)
def test_dates_are_features_and_filters(form, cells):
    texts = [day.strftime(form) for day in DAYS]
    days = [(datetime.datetime.strptime(text, form.replace("%-", "%")) - EPOCH) for text in texts]
    days = np.array([day.total_seconds() / 86400 for day in days])
    found = column_x(cells(texts, 1))
    assert found["use"] == "date"
    assert (found["mean"], found["scale"]) == pytest.approx((days.mean(), days.std()), abs=1e-3)
    tests = {f"x{test}{DAYS[20]:%Y-%m-%d}": n for test, n in [("<=", 21), (">", 39), ("=", 1)]}
    assert {test: answer("count", cells(texts, 1), "--where", test) for test in tests} == tests


def test_short_years_are_read_as_spreadsheets_read_them(cells):
    assert answer("count", cells(["15-Mar-45", "15-Mar-05"]), "--where=x<1960-01-01") == 10


def test_dates_whose_order_is_unclear(cells, tmp_path):
    path = cells(["01/02/2024", "03/04/2024"], z="0011" * 5)
    assert column_x(path)["reason"] == "dates that need --date-order"
    for flag in "--features=x", "--where=x>2024-01-15":
        assert "--date-order dmy or --date-order mdy" in refused("train", path, "--label=y", flag)
    assert answer("count", path, "--where=x>2024-01-15", "--date-order=dmy") == 20
    assert answer("count", path, "--where=x>2024-01-15", "--date-order=mdy") == 10
    mixed = cells(["13/02/2024", "02/13/2024", "01/02/2024"])
    assert "not in the order of the other" in refused("train", mixed, "--label=y", "--features=x")
    path = cells([f"{day:%m/%d/%Y}" for day in DAYS], 1, y=[int(i > 29) for i in range(60)])
    run("train", path, *BY_SITE, "--label=y", "--out", out := tmp_path / "run")
    for text, late in ("01/12/2023", "0"), ("12/01/2023", "1"), ("2024-05-01", "1"):
        assert last("predict", out, cells([text], 1))["prediction"] == late
    assert "a column of dates" in refused("predict", out, cells(["45000"], 1))
    schema = write_schema(tmp_path / "s.json", x=("2023-01-01", "2024-12-31"), y=["0", "1"])
    path = cells([f"{day:%Y-%m-%d}" for day in DAYS], 1, y=[int(i > 29) for i in range(60)])
    assert last("train", path, *BY_SITE, "--label=y", *schema)["test_accuracy"] > 0.8


def test_a_pipe_is_read_as_a_file_is(cells):
    text = cells(["038.9", "38.9", "Yes", "yes"]).read_text()
    words = ["analyze", "distinct", "/dev/stdin", "--column=x", "--json"]
    assert json.loads(run(*words, input=text).stdout)["result"] == 3


def test_several_groupings():
    rows = list(csv.DictReader(case("plain").read_text().splitlines()))
    right = {}
    for row in rows:
        right.setdefault(f"{row['ill']}/{row['site']}", []).append(float(row["age"]))
    flags = ["--group-by=ill", "--group-by=site"]
    assert answer("count", case("plain"), *flags) == {k: len(v) for k, v in right.items()}
    means = answer("mean", case("plain"), "--column=age", "--group-by=ill,site")
    assert len(means) == 8 and means == pytest.approx({k: np.mean(v) for k, v in right.items()})
    assert "twice" in refused("analyze", "count", case("plain"), flags[0], flags[0], status=2)


def test_a_share_that_is_a_whole_number_of_rows(cells):
    found = answer("quantiles", cells([*range(1, 101)], 1), "--column=x", "--quantiles=0.07,0.55")
    assert [entry["value"] for entry in found] == [7, 55]


@pytest.mark.parametrize("seed", range(4))
def test_quantiles_are_exact_whatever_the_other_numbers(seed, tmp_path):
    random = np.random.default_rng(seed)
    usual = [random.normal(size=99), 1.7e12 + random.integers(0, 99, 99), random.poisson(1, 99)]
    values = [float(f"{x:.14g}") for x in [*[*usual, 1e-9 * usual[0]][seed], 1e300, -1e200]]
    path = write_table(tmp_path / "t.csv", site=random.integers(0, 3, 101), x=values)
    shares = [0, 0.1, 0.5, 0.75, 1]
    found = answer("quantiles", path, "--column=x", "--quantiles", ",".join(map(str, shares)))
    assert [e["value"] for e in found] == list(np.quantile(values, shares, method="inverted_cdf"))
