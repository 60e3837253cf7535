"""Tables in memory keep their types, and are matched by their columns' names."""

import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from conftest import run_python

import hansa

MAKERS = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
RANDOM = np.random.default_rng(0)
X = {"age": RANDOM.normal(50, 9, 80).round(1), "dose": RANDOM.random(80).round(2)}
Y = {"ill": (X["age"] + RANDOM.normal(0, 9, 80) > 50) * 1, "late": RANDOM.integers(2, size=80)}
SITES = np.arange(80) % 2
ARRAY = np.column_stack([(X["age"] - 50) / 9, X["dose"]])


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def train(*data, **options):
    return hansa.train(*data, **{"rounds": 3, "progress": False, **options})


def backwards(columns, rows=slice(None)):
    return {name: columns[name][rows] for name in reversed(columns)}


def rows_of(columns, rows):
    return {name: column[rows] for name, column in columns.items()}


def same_weights(first, second):
    return np.array_equal(first.model.weights["kernel"], second.model.weights["kernel"])


def ask(query, table, column="a"):
    return hansa.analyze(query, table, client_column="site", column=column, progress=False).result


def test_strings_stay_as_typed(make):
    codes = ["250.1", "250.10", "038.9", "38.9", "12E3", "12000", "NA", "-", "x"]
    table = make({"site": ["s"] * 11, "a": [*codes, None, "?"]})
    assert ask("distinct", table) == len(codes)
    digits = {"a": ["10", "20", "30", "10"] * 20, "site": SITES, **Y}
    model = train(make(digits), client_column="site", label="ill", features="a").model
    assert model.description["columns"][0]["levels"] == ["10", "20", "30"]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1, 2, None] * 20, dtype="category"),
        pd.Series([1.0, 2.0, np.nan] * 20).astype("category"),
        pl.Series(["1", "2", None] * 20, dtype=pl.Categorical),
        pl.Series(["1", "2", None] * 20, dtype=pl.Enum(["1", "2"])),
        pa.array([1, 2, None] * 20).dictionary_encode(),
    ],
)
def test_categoricals_are_categories(column):
    table = {"a": column, "site": SITES[:60], "ill": Y["ill"][:60]}
    model = train(table, client_column="site", label="ill").model
    assert model.description["columns"][0]["levels"] == ["1", "2"]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([0.1, np.nan, 2], dtype="float32"),
        pd.Series([0.1, None, 2], dtype="Float32"),
        pd.Series([0.1, None, 2], dtype="float[pyarrow]"),
        pd.Series([0.1, "-", 2]),
        pd.Series(["0.1", "-", "2"]),
        pd.Series(["0.1", "?", "2"]),
        pl.Series([0.1, None, 2], dtype=pl.Float32),
        pl.Series([0.1, np.nan, 2.0]),
        pa.chunked_array([[0.1], [None, 2]], pa.float32()),
        np.ma.array([0.1, 5, 2], mask=[0, 1, 0]),
        [decimal.Decimal("0.10"), pd.NA, np.int8(2)],
        [np.float32(0.1), pd.NaT, 2],
    ],
    ids=range(12),
)
def test_numbers_and_gaps_of_every_kind(column):
    assert ask("mean", {"site": list("sss"), "a": column}) == pytest.approx(1.05, rel=1e-12)


def test_a_dash_at_one_client_tells_of_the_column_at_all():
    frames = [pd.DataFrame({"a": ["1.5", "2"]}), pd.DataFrame({"a": ["-", "4"]})]
    assert hansa.analyze("sum", frames, column="a").result == 7.5


def test_a_query_can_protect_each_row():
    options = {"column": "age", "range": "0,100", "epsilon": 8, "privacy_unit": "example"}
    answer = hansa.analyze("mean", {"age": np.tile(X["age"], 50)}, **options)
    assert answer.result == pytest.approx(X["age"].mean(), abs=0.2)
    assert answer.result != X["age"].mean() and answer.details["unit"] == "example"


def test_an_infinity_is_named(make):
    with pytest.raises(hansa.DataError, match="inf"):
        ask("mean", make({"site": list("sss"), "a": [1.0, np.inf, 2.0]}))


def test_dates_filter_rows(make):
    days = [datetime.datetime(2024, 1, 31, 23), None, datetime.datetime(2024, 2, 1)]
    for column in days, [day and day.date() for day in days], np.array(days, "datetime64[ns]"):
        table = make({"site": list("sss"), "day": column, "a": [1, 2, 4]})
        options = {"client_column": "site", "column": "a", "where": "day>=2024-02-01"}
        with pytest.warns(hansa.HansaWarning, match="leaves out 2"):
            assert hansa.analyze("sum", table, **options).result == 4


def test_every_library_gives_the_same_model_and_predicts_by_name(make):
    expected, run = (train(each(X), Y["ill"], SITES) for each in (pd.DataFrame, make))
    assert same_weights(run, expected)
    found = run.model.predict_proba(make(backwards(X)))
    assert np.array_equal(found, expected.model.predict_proba(X))
    scores = run.model.evaluate(make(backwards(X)), make({"any": Y["ill"]}))
    assert scores["loss"] == expected.model.evaluate(make(X), Y["ill"])["loss"]
    with pytest.raises(hansa.DataError, match="no column 'dose'"):
        run.model.predict(make({"age": [1.0], "doze": [1.0]}))


def test_clients_and_test_sets_are_matched_by_name(make):
    first, second = slice(40), slice(40, None)

    def forms(turn):
        pairs = [
            (make(rows_of(X, first)), Y["ill"][first]),
            (make(turn(X, second)), Y["ill"][second]),
        ]
        whole, test = X | Y, make(turn(X, second))
        tables = [make(rows_of(whole, first)), make(turn(whole, second))]
        arrays = {"x": make(X), "y": Y["ill"], "client": SITES}
        yield train(pairs)
        yield train(dict(zip("ab", pairs, strict=True)))
        yield train(tables, label="ill", drop="late")
        yield train(make(X), Y["ill"], SITES, test=(test, Y["ill"][second]))
        yield train({**arrays, "test_x": test, "test_y": Y["ill"][second]})

    for plain, turned in zip(forms(rows_of), forms(backwards), strict=True):
        assert same_weights(plain, turned)
        assert plain.history[-1]["test_loss"] == turned.history[-1]["test_loss"]
    with pytest.raises(hansa.DataError, match="lacks 'dose'"):
        train([(make(X), Y["ill"]), (make({"age": X["age"], "doze": X["dose"]}), Y["ill"])])
    with pytest.raises(hansa.DataError, match="a frame for some clients"):
        train([(make(X), Y["ill"]), (ARRAY, Y["ill"])])


def test_labels_in_a_frame_are_matched_by_name_beside_an_array(make):
    run = train(ARRAY, make(Y), SITES, task="multi-label")
    expected = run.model.evaluate(ARRAY, np.column_stack([*Y.values()]))["loss"]
    for model in run.model, pickle.loads(pickle.dumps(run.model)):
        assert model.evaluate(ARRAY, make(backwards(Y)))["loss"] == expected
    with pytest.raises(hansa.DataError, match="only by their places"):
        hansa.load_run(run).model.evaluate(ARRAY, make(backwards(Y)))


def test_a_model_of_arrays_takes_no_frame_by_position(make):
    model = train(ARRAY, Y["ill"], SITES).model
    with pytest.raises(hansa.DataError, match="to_numpy"):
        model.predict(make(X))
    numbered = make({"1": ARRAY[:, 1], "0": ARRAY[:, 0]})
    assert np.array_equal(model.predict_proba(numbered), model.predict_proba(ARRAY))


def test_polars_may_be_lazy_or_grouped():
    frame = pl.DataFrame(X | {"ill": Y["ill"], "site": SITES})
    expected = train(frame, client_column="site", label="ill")
    assert same_weights(train(frame.lazy(), client_column="site", label="ill"), expected)
    assert same_weights(train(frame.group_by("site"), label="ill", drop="site"), expected)
    assert same_weights(train(frame[list(X)], frame["ill"], frame["site"]), expected)


def test_groups_are_named_alike_by_a_column_and_by_a_list_of_one():
    frame = pd.DataFrame(X | {"ill": Y["ill"], "site": SITES})
    expected = train(frame, client_column="site", label="ill")
    assert same_weights(train(frame.groupby(["site"]), label="ill", drop="site"), expected)


def test_a_repeated_name_is_never_read_as_one_column():
    frame = pd.DataFrame([[1.0, 2.0, "s"], [3.0, 5.0, "s"]], columns=["a", "a", "site"])
    for table in frame, pa.table([[1.0], [2.0], ["s"]], names=list(frame)):
        with pytest.raises(hansa.DataError, match="'a'"):
            ask("sum", table)
    twice = pd.DataFrame(ARRAY, columns=["a", "a"])
    for data in (twice, Y["ill"], SITES), ([(twice, Y["ill"])] * 2,):
        means = [x["mean"] for x in train(*data, test_fraction=0).model.description["columns"]]
        assert means == pytest.approx(ARRAY.mean(0))


def test_parquet_keeps_what_pandas_had(tmp_path):
    frame = pd.DataFrame(X | {"ill": Y["ill"], "site": SITES, "ward": np.arange(80) % 3})
    frame = frame.astype({"ward": "category"})
    for index, table in enumerate([frame[::-1][::3], frame.set_index("dose")]):
        table.to_parquet(path := tmp_path / ["t.parquet", "t"][index])
        options = {"client_column": "site", "label": "ill"}
        assert same_weights(train(path, **options), train(table, **options))
    (tmp_path / "t.parquet").write_text("a,b")
    with pytest.raises(hansa.DataError, match="as Parquet"):
        train(tmp_path / "t.parquet")


@pytest.mark.parametrize(("absent", "said"), [("pandas", "3"), ("pyarrow", "pip install pyarrow")])
def test_parquet_needs_only_pyarrow(absent, said, tmp_path):
    at = pa.array([1, 2], pa.timestamp("ns"))
    pyarrow.parquet.write_table(pa.table({"s": [1, 1], "a": [1, 2], "at": at}), tmp_path / "t.pq")
    script = f"""
import sys
class Absent:
    def find_spec(self, name, *_):
        if name == {absent!r}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import hansa
try:
    print(hansa.analyze("sum", "t.pq", client_column="s", column="a").result)
except hansa.UsageError as error:
    print(error)
"""
    assert said in run_python("-c", script, cwd=tmp_path).stdout
