"""What a default site lets out, asked as an ordinary caller would, with ordinary flags."""

import csv
import json
from collections import Counter

import numpy as np
import pytest
from conftest import last, lines, refused, run, save_arrays, site_files, write_table
from safetensors.numpy import load_file, save_file
from servers import distance, workers

FILES = site_files("hospitals")
ROWS = [row for file in FILES for row in csv.DictReader(file.read_text().splitlines())]
WEIGHTS = np.array([float(row["weight"]) for row in ROWS])
MASKS = pytest.mark.parametrize("masks", [[], ["--secure-aggregation"]])


@pytest.fixture
def sites(network):
    return workers(*network.sites(FILES, "--label", "ill"))


@pytest.fixture
def serve(network, tmp_path):
    """Starts a site on some columns, and gives --workers."""

    def start(*flags, **columns):
        path = write_table(tmp_path / f"site{len(network.started)}.csv", **columns)
        return workers(network.serve("--data", path, *flags))

    return start


def counts(entries):
    return {entry["key"]: entry["count"] for entry in entries}


@MASKS
def test_names_and_ids_are_not_offered(sites, masks):
    for words in [
        "analyze histogram --column diagnosis --group-by name",
        "analyze heavy-hitters --column name",
        "analyze heavy-hitters --column NAME --words",
        "analyze mean --column weight --group-by record",
        "analyze quantiles --column record",
        "train --features name",
        "train --categorical record",
    ]:
        message = refused(*words.split(), *sites, *masks)
        assert "withholds the column" in message and "--offer" in message
        assert "Patient" not in message and "7020" not in message


def test_which_columns_a_site_offers(serve, network):
    random, row = np.random.default_rng(0), np.arange(60)
    kept = {
        "age": 20 + row,
        "income": random.integers(9000, 150000, 60),
        "year": random.integers(1990, 2020, 60),
        "drug name": np.array(["aspirin", "warfarin"])[row % 2],
        "blank": [""] * 60,
    }
    withheld = {
        "Patient Name": np.array(["Aa", "Bb", "Cc"])[row % 3],
        "subject#": row // 20,
        "visit_id": row % 7,
        "chart": random.permutation(60) + 4100,
        "card": random.integers(10**8, 10**9, 60),
        "account": 10**10 + row,
        "seen": [f"2020-01-{1 + i % 28:02}" for i in row],
        "remark": [f"said {i} things" for i in row],
    }
    site = serve(**kept, **withheld)
    assert f"It offers {', '.join(map(repr, kept))}." in network.started[0].log()
    for name in withheld:
        assert "withholds" in refused("analyze", "count", "--group-by", name, *site)
    site = serve("--offer", "remark,age", **kept, **withheld)
    found = last("analyze", "heavy-hitters", "--column=remark", "--words", *site)
    assert counts(found["result"]) == {"said": 60, "things": 60}
    assert "withholds" in refused("analyze", "mean", "--column=year", *site)


def test_a_replaced_file_is_judged_afresh(serve, tmp_path):
    site = serve(code=["a", "b"] * 30)
    assert last("analyze", "distinct", "--column=code", *site)["result"] == 2
    (tmp_path / "site0.csv").write_text("code\n" + "".join(f"p{i // 10}\n" for i in range(2000)))
    assert "withholds" in refused("analyze", "distinct", "--column=code", *site)


def test_a_filter_must_be_offered_and_divide_the_rows(network, sites):
    for test in "name=Patient N0017", "name!=Patient N0017", "age>50":
        message = refused("analyze", "sum", "--column=weight", "--where", test, *sites)
        assert "--offer-where" in message and "--allow" in message and "N0017" not in message
    offers = ["age >= 55", "age>=58", "record!=700017", "record=700017", "age>0"]
    site = workers(
        network.serve("--data", FILES[1], "--label=ill", *(f"--offer-where={o}" for o in offers))
    )
    own = np.array([[row["age"], row["weight"]] for row in ROWS[60:120]], float)
    query = ["analyze", "sum", "--column=weight", *site]
    found = last(*query, "--where=age>=55", "--where=age>0")
    assert found["result"] == pytest.approx(own[own[:, 0] >= 55, 1].sum())
    assert "withheld" not in found
    for tests in ["record!=700017"], ["record=700017"], ["age>=55", "age>=58"]:
        for words in query, ["train", *site]:
            assert "fewer than 10" in refused(*words, *(f"--where={test}" for test in tests))
    assert "--allow" in refused(*query, "--max-per-client=1")
    assert "--allow" in refused(*query, "--map=weight:80.2=999")


def test_a_filter_leaves_no_cell_a_few_rows_short(serve):
    group, gone = np.repeat(["a", "b", "c"], 60), np.isin(np.arange(180), [0, *range(60, 80)])
    bit = [2 ** (i % 60) for i in range(180)]
    site = serve("--offer-where=gone=0", group=group, gone=gone * 1, bit=bit)
    found = last("analyze", "sum", "--column=bit", "--group-by=group", "--where=gone=0", *site)
    assert "a" not in found["result"] and found["withheld"]
    shown = sum(total.bit_count() for total in found["result"].values())
    assert 159 - shown >= 59 + 10


@MASKS
@pytest.mark.long
def test_a_whole_answer_is_exact_and_lists_nothing(sites, masks):
    for query, expected in ("mean", np.mean), ("sum", np.sum), ("variance", np.var), ("count", len):
        found = last("analyze", query, "--column=weight", *sites, *masks)
        assert found["result"] == pytest.approx(expected(WEIGHTS)) and "withheld" not in found
    found = last("analyze", "histogram", "--column=ill", *sites, *masks)
    assert (
        counts(found["result"]) == Counter(row["ill"] for row in ROWS) and "withheld" not in found
    )
    found = last(
        "analyze", "histogram", "--column=weight", "--range=0,156", "--bins=2", *sites, *masks
    )
    assert [entry["count"] for entry in found["result"]] == [sum(WEIGHTS < 78), sum(WEIGHTS >= 78)]
    assert "withheld" not in found


@MASKS
@pytest.mark.long
def test_quantiles_and_histograms_need_no_extremes(sites, masks):
    found = last("analyze", "quantiles", "--column=weight", *sites, *masks)
    values = {float(entry["key"]): entry["value"] for entry in found["result"]}
    expected = {share: np.quantile(WEIGHTS, share) for share in (0.25, 0.5, 0.75)}
    assert values == pytest.approx(expected, abs=1.5) and found["withheld"]
    bins = last("analyze", "histogram", "--column=weight", *sites, *masks)["result"]
    assert len(bins) > 5 and min(entry["count"] for entry in bins) >= 10
    below = np.cumsum([entry["count"] for entry in bins])
    assert below[-1] == 240 and WEIGHTS.min() < bins[0]["low"] < bins[-1]["high"] < WEIGHTS.max()
    assert below[:-1] == pytest.approx([sum(e["high"] > WEIGHTS) for e in bins[:-1]], abs=10)


@pytest.mark.long
def test_no_choice_of_bins_finds_the_largest_value(serve):
    """Two sites differ only within their top run of ten, whose sum is the same."""
    common = [*np.linspace(0, 40, 40).round(3), *range(50, 58)]
    pair = [serve(x=[*common, *top]) for top in ([70, 130], [99, 101])]
    for edge in 60, 80, 100, 120, 140:
        for words in (
            ["histogram", f"--range={edge - 200},{edge + 200}", "--bins=2"],
            ["histogram", f"--range=0,{edge}", "--bins=1000"],
            ["quantiles", f"--range=0,{edge}", "--quantiles=0.85,0.99,1"],
        ):
            first, second = (last("analyze", *words, "--column=x", *site) for site in pair)
            assert first == second


@pytest.mark.long
def test_no_choice_of_range_finds_an_extreme(serve):
    """Two sites have the same sum and variance, and differ only in their outermost rows."""
    common = [*range(50, 57), *np.linspace(0, 40, 30).round(3)]
    tails = [60, 64, 65], [61, 62, 66]
    pair = [serve(x=[*common, *tail, *(-x for x in common + tail)]) for tail in tails]
    for end in 59, 60.5, 63, 65.5, 66, 70, 500:
        for query, bounds in ("sum", (-9, end)), ("mean", (-end, 9)), ("variance", (end, 999)):
            words = ["analyze", query, "--column=x", f"--range={bounds[0]},{bounds[1]}"]
            first, second = (last(*words, *site) for site in pair)
            assert first["result"] == pytest.approx(second["result"])
            assert first.get("withheld") == second.get("withheld")
    inner = last("analyze", "mean", "--column=x", "--range=-9,30", *pair[0])
    values = np.array(common + tails[0])
    assert inner["result"] == pytest.approx(np.clip([values, -values], -9, 30).mean())
    assert "withheld" not in inner


def test_an_outlier_takes_no_other_row_into_its_bin(serve):
    x = np.array([*np.random.default_rng(0).normal(50, 10, 199).round(2), 1e6])
    bins = last("analyze", "histogram", "--column=x", *serve(x=x))["result"]
    below = np.cumsum([entry["count"] for entry in bins])[:-1]
    assert len(bins) > 4
    assert below == pytest.approx([sum(x < entry["high"]) for entry in bins[:-1]], abs=6)


@MASKS
def test_rare_levels_are_withheld_beyond_subtraction(sites, masks):
    found = last("analyze", "histogram", "--column=diagnosis", *sites, *masks)
    shown, true = counts(found["result"]), Counter(row["diagnosis"] for row in ROWS)
    assert shown.keys() == {"angina", "asthma", "diabetes"} and found["withheld"]
    assert all(0.7 * true[key] < count <= true[key] for key, count in shown.items())
    assert sum(shown.values()) == 240 - 4 * 10
    assert "Withheld: " in run("analyze", "distinct", "--column=diagnosis", *sites).stdout


@pytest.mark.parametrize("rare", [1, 5, 9])
def test_what_is_withheld_does_not_show_how_many_were_rare(serve, rare):
    site = serve(
        kind=["a"] * (40 - rare) + ["b"] * 20 + ["c"] * rare, bit=[2**i for i in range(60)]
    )
    assert sum(last("analyze", "count", "--group-by=kind", *site)["result"].values()) == 50
    sums = last("analyze", "sum", "--column=bit", "--group-by=kind", *site)["result"]
    assert sums.keys() == {"a", "b"} and sum(total.bit_count() for total in sums.values()) == 40


def test_the_margins_of_a_table_do_not_give_back_its_small_cell(serve):
    cells = {("f", "x"): 3, ("f", "y"): 57, ("m", "x"): 44, ("m", "y"): 36}
    sex, kind = zip(*(cell for cell, count in cells.items() for _ in range(count)), strict=True)
    site = serve(sex=sex, kind=kind, flag=[int(each == "x") for each in kind])
    table = last("analyze", "histogram", "--column=kind", "--group-by=sex", *site)["result"]
    assert {name: counts(row) for name, row in table.items()} == {
        "f": {"y": 40},
        "m": {"x": 30, "y": 20},
    }
    assert last("analyze", "sum", "--column=flag", *site)["result"] == 47
    assert last("analyze", "sum", "--column=flag", "--group-by=sex", *site)["result"] == {}


def test_a_sum_that_is_really_of_a_few_rows_is_withheld(serve):
    x = np.linspace(1, 50, 60).round(2)
    site = serve(
        cost=[0] * 59 + [731.25], flag=[1] * 57 + [0] * 3, x=[*x[:-1], 900], word=["a"] * 60
    )
    for column in "cost", "flag":
        found = last("analyze", "sum", "--column", column, *site)
        assert found["result"] is None and "no answer" in found["withheld"][0]
    whole = last("analyze", "sum", "--column=x", "--range=0,2000", *site)
    assert whole["result"] == pytest.approx(x[:-1].sum() + 900) and "withheld" not in whole
    clipped = last("analyze", "sum", "--column=x", "--range=0,100", *site)
    assert clipped["result"] == pytest.approx(x[:-10].sum() + 10 * 100) and clipped["withheld"]
    message = refused("analyze", "mean", "--column=word", *site)
    assert "holds words" in message and "hint:" in message


def test_a_word_rests_on_rows_and_not_on_repeats(serve):
    site = serve("--offer=note", note=["calm"] * 40 + ["calm " + "zebra " * 30])
    assert counts(
        last("analyze", "heavy-hitters", "--column=note", "--words", *site)["result"]
    ).keys() == {"calm"}


def test_the_fewest_rows_can_be_set(serve):
    kind = ["a"] * 20 + ["b"] * 5
    query = ["analyze", "count", "--group-by=kind"]
    assert last(*query, *serve("--min-rows=5", kind=kind))["result"] == {"a": 20, "b": 5}
    assert last(*query, *serve(kind=kind))["result"] == {"a": 15}
    assert "fewer than 30 rows" in refused(*query, *serve("--min-rows=30", kind=kind))


@MASKS
@pytest.mark.long
def test_training_works_and_its_folder_has_no_rare_level(sites, tmp_path, masks):
    end = last("train", *sites, *masks, "--out", tmp_path / "run")
    assert end["test_accuracy"] > 0.7 and "'diagnosis'" in end["withheld"][0]
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert record["withheld"] == end["withheld"]
    assert [c["name"] for c in record["data"]["columns"]] == [
        "age",
        "marker",
        "weight",
        "diagnosis",
    ]
    for path in (tmp_path / "run").rglob("*.*"):
        assert b"rare-" not in path.read_bytes()


def test_with_nothing_to_withhold_sites_match_the_simulation(sites, tmp_path):
    words = ["--features=age,marker,weight", "--algorithm=scaffold", "--rounds=5", "--seed=3"]
    run("train", *FILES, "--label=ill", *words, "--out", tmp_path / "local")
    assert "withheld" not in last("train", *sites, *words, "--out", tmp_path / "remote")
    assert distance(tmp_path / "local", tmp_path / "remote") < 1e-5


@pytest.mark.long
def test_an_update_rests_on_enough_rows(sites):
    train = ["train", *sites, "--rounds=1"]
    for steps, batch in (1, 1), (9, 1), (1, 47), (3, 13):
        assert "fewer than 10" in refused(*train, "--steps", steps, "--batch-size", batch)
    assert "--no-shuffle" in refused(*train, "--steps=1", "--batch-size=10", "--no-shuffle")
    assert last(*train, "--steps=1", "--batch-size=10")["examples"] == 40
    assert "fewer than 10" in refused(*train, "--test-fraction=0.9")
    for few in "--test-every=59", "--test-fraction=0.1":
        end = last(*train, few)
        assert (
            end["examples"] == 240 and "test_loss" not in end and "no score" in str(end["withheld"])
        )


def first_gradient(site, folder, width, *flags, classes=2):
    """From zero, one step's weights are the sum of the rows that it read, signed by label."""
    zeros = {"kernel": np.zeros((classes, width), "f"), "bias": np.zeros(classes, "f")}
    save_file(zeros, folder / "zero")
    out = folder / f"run{len(list(folder.glob('run*')))}"
    end = lines("train", *site, "--rounds=1", "--init", folder / "zero", "--out", out, *flags)[-1]
    return load_file(out / "model.safetensors"), end


def test_two_jobs_never_differ_by_one_row(network, tmp_path):
    rows = np.arange(60)
    data = save_arrays(tmp_path / "data", x=np.eye(60, dtype="f"), y=rows % 2)
    site = workers(network.serve("--data", data))

    def rows_read(*flags):
        words = ["train", *site, "--rounds=1", "--init", tmp_path / "zero", "--steps=1", *flags]
        digest = run(*words, "--dry-run").stdout.split("--allow ")[-1].split()[0]
        approved = network.serve(
            "--data", data, "--allow", digest, "--state", network.started[0].folder
        )
        weights, _ = first_gradient(workers(approved), tmp_path, 60, "--steps=1", *flags)
        return set(np.flatnonzero(weights["kernel"][0]))

    save_file({"kernel": np.zeros((2, 60), "f"), "bias": np.zeros(2, "f")}, tmp_path / "zero")
    first, second = rows_read("--batch-size=24"), rows_read("--batch-size=25")
    assert (len(first), len(second)) == (24, 25) and len(first ^ second) > 5
    first, second = (rows_read("--batch-size=60", f"--test-fraction={x}") for x in (0.5, 0.517))
    assert len(first) == 30 and len(first ^ second) > 5


def test_no_weight_rests_on_a_few_rows(serve, tmp_path):
    """The bias less the levels would be the rare row, and the third class's weights its one row."""
    row = np.arange(100)
    site = serve(
        "--label=y",
        "--test-fraction=0",
        kind=["rare", *np.array(["a", "b"])[row[1:] % 2]],
        flag=(row == 7) * 1,
        dose=["", "2.5", *[""] * 98],
        y=[*np.array(["ill", "well"])[row[:-1] % 3 // 2], "dead"],
    )
    weights, end = first_gradient(site, tmp_path, 4, "--batch-size=100")
    kernel, bias = weights["kernel"][0], weights["bias"][0]
    assert kernel[:2].sum() == pytest.approx(bias, abs=1e-7) and bias != 0
    assert list(kernel[2:]) == [0, 0] and end["examples"] == 90
    record = (tmp_path / "run0/run.json").read_text()
    assert '"dead"' not in record and '"rare"' not in record and "2.5" not in record
