"""How columns become features, which rows are tested, and what later commands keep of both."""

import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import case, last, lines, peak_bytes, refused, run, save_arrays, write_table
from servers import workers

BY_SITE = ["--client-column", "site"]
ILL = [*BY_SITE, "--label", "ill"]


def description(folder):
    return json.loads((folder / "run.json").read_text())["data"]


def read(path):
    rows = list(csv.DictReader(path.read_text().splitlines()))
    return {name: [row[name] for row in rows] for name in rows[0]}


def test_large_offsets_are_taken_off_before_float32(tmp_path):
    out = tmp_path / "run"
    found = last("train", case("offset"), *BY_SITE, "--label=late", "--out", out)
    assert found["test_accuracy"] > 0.93
    assert last("eval", out, case("offset"))["accuracy"] == found["test_accuracy"]
    seconds = np.array(read(case("offset"))["seconds"], float)
    column = last("data", case("offset"), *BY_SITE, "--test-fraction=0")["column_details"][1]
    assert column["scale"] == pytest.approx(seconds.std(), 1e-6)
    flags = [*BY_SITE, "--label=seconds"]
    classes = last("data", case("offset"), *flags, "--positive=>1700000030")["label"]["classes"]
    assert classes[">1700000030"] == (seconds > 1700000030).sum()
    path = write_table(
        tmp_path / "t.csv", site="ab" * 50, x=range(100), seconds=1.7e9 + np.r_[:100]
    )
    out = tmp_path / "time"
    assert last("train", path, *flags, "--out", out)["test_rmse"] < 0.5
    predicted = [row["prediction"] for row in lines("predict", out, path)]
    assert predicted == pytest.approx(1.7e9 + np.r_[:100], abs=0.5)
    assert (
        run("predict", out, path)
        .stdout.splitlines()[51]
        .startswith(("51,170000005", "51,170000004"))
    )


def test_sites_take_offsets_off_too(network, tmp_path):
    columns = read(case("offset"))
    files = [
        write_table(tmp_path / f"{i}.csv", **{n: columns[n][i::2] for n in ("seconds", "late")})
        for i in range(2)
    ]
    sites = workers(*network.sites(files, "--label=late", "--offer=seconds"))
    assert last("train", *sites, "--rounds=30")["test_accuracy"] > 0.9


def test_a_small_code_named_as_an_id_is_a_feature(tmp_path):
    assert last("train", case("small-code"), *ILL)["test_accuracy"] > 0.95
    rows = np.arange(200)
    columns = {
        "ward_id": rows % 7,
        "visit_id": rows,
        "patient_id": rows % 20,
        "subject#": rows % 20,
    }
    path = write_table(tmp_path / "t.csv", subject=["art", "law"] * 100, **columns)
    uses = [column["use"] for column in last("data", path)["column_details"]]
    assert uses == ["category", "category", "left out", "left out", "left out"]


@pytest.mark.long
def test_thousands_of_levels_take_memory_by_the_row(tmp_path):
    random = np.random.default_rng(0)
    level = random.integers(0, 4000, 60000)
    codes, ill = [f"drug {i}" for i in level], level % 2
    path = write_table(tmp_path / "t.csv", site=random.integers(0, 3, 60000), drug=codes, ill=ill)
    flags = [path, *ILL, "--rounds=3", "--threads=1", "--out", tmp_path / "run"]
    assert peak_bytes("train", *flags) < 60000 * 4000 * 4 / 2
    assert last("eval", tmp_path / "run", path)["accuracy"] > 0.95


def test_many_levels_give_the_model_that_their_columns_would(tmp_path):
    random = np.random.default_rng(1)
    level, y = np.r_[:200, random.integers(0, 200, 400)], random.integers(0, 2, 600)
    x, client = random.normal(size=600).astype("f"), np.arange(600) % 3
    path = write_table(tmp_path / "t.csv", site=client, x=x, level=level, ill=y)
    features = np.c_[(x - x.mean()) / x.std(), np.eye(200)[level]].astype("f")
    folder = save_arrays(tmp_path / "arrays", x=features, y=y, client=client)
    flags = ["--client-lr=0.5", "--test-fraction=0", "--rounds=3"]
    out = tmp_path / "run"
    run("train", path, *ILL, "--categorical=level", *flags[:2], "--rounds=2", "--out", out)
    resumed = last("train", "--resume", "--out", out, "--rounds=3")["train_loss"]
    assert resumed == pytest.approx(last("train", folder, *flags)["train_loss"], 1e-5)
    write_table(path, site=client, x=x, level=np.roll(level, 1), ill=y)
    assert "has changed" in refused("train", "--resume", "--out", out, "--rounds=4")


def test_a_test_label_that_training_never_saw_is_reported(tmp_path):
    columns = read(case("plain"))
    test = write_table(tmp_path / "test.csv", **{**columns, "ill": ["maybe", *columns["ill"][1:]]})
    said = run("train", case("plain"), *ILL, "--test", test, "--rounds=1").stderr
    assert "'ill' is 'maybe' in test rows, and in no training row" in said
    assert "no training row" not in run("train", case("plain"), *ILL, "--rounds=1").stderr


@pytest.fixture
def first(tmp_path):
    run("train", case("plain"), *ILL, "--out", tmp_path / "first")
    return tmp_path / "first"


def predictions(folder):
    return [row["prediction"] for row in lines("predict", folder, case("plain"))]


@pytest.mark.parametrize("name", ["", "model.safetensors"])
def test_init_keeps_the_runs_scaling(name, first, tmp_path):
    flags = ["--client-lr=1e-9", "--init", first / name, "--out", out := tmp_path / "second"]
    run("train", case("older"), *ILL, "--rounds=1", *flags)
    assert predictions(out) == predictions(first)
    run("train", "--resume", "--out", out, "--rounds=2")
    assert description(out) == description(first)


def test_init_keeps_the_runs_levels_and_order_of_columns(tmp_path):
    arm = np.array(list("abc") * 40)
    columns = {"site": "xy" * 60, "dose": np.arange(120) % 7, "arm": arm, "ill": np.char.upper(arm)}
    whole = write_table(tmp_path / "whole.csv", **columns)
    part = write_table(tmp_path / "part.csv", **dict(reversed(columns.items())), more=range(120))
    run("train", whole, *ILL, "--out", first := tmp_path / "first")
    flags = ["--where=arm!=a", "--client-lr=1e-9", "--rounds=1", "--init", first]
    assert last("train", part, *ILL, *flags, "--out", tmp_path / "second")["test_accuracy"] == 1
    assert description(tmp_path / "second") == description(first)
    assert "which uses 'dose'" in refused("train", part, *ILL, *flags, "--drop=dose", status=2)
    assert "does not use 'more'" in refused(
        "train", part, *ILL, *flags, "--features=arm,dose,more", status=2
    )


def test_init_with_another_label_keeps_only_the_features(first, tmp_path):
    columns = read(case("older"))
    path = write_table(tmp_path / "t.csv", **columns, well=[str(x == "no") for x in columns["ill"]])
    run("train", path, *BY_SITE, "--label=well", "--init", first, "--out", out := tmp_path / "new")
    assert description(out)["columns"] == description(first)["columns"]
    assert description(out)["label"] == {"name": "well", "classes": ["False", "True"]}


def test_init_at_sites_keeps_the_runs_scaling(first, network, tmp_path):
    columns = read(case("older"))
    files = [
        write_table(tmp_path / f"{i}.csv", **{n: columns[n][i::2] for n in list(columns)[1:]})
        for i in range(2)
    ]
    flags = ["--client-lr=1e-9", "--rounds=1", "--init", first, "--out", tmp_path / "second"]
    run("train", *workers(*network.sites(files, "--label=ill")), *flags)
    assert predictions(tmp_path / "second") == predictions(first)


def test_eval_scores_only_the_rows_that_were_held_out(tmp_path):
    path, out = shutil.copy(case("plain"), tmp_path / "t.csv"), tmp_path / "run"
    trained = last("train", path, *ILL, "--test-every=5", "--out", out)
    columns = {name: np.array(cells) for name, cells in read(path).items()}
    place = np.array(
        [(columns["site"][:i] == site).sum() for i, site in enumerate(columns["site"])]
    )
    held_out, right = place % 5 == 4, np.array(predictions(out)) == columns["ill"]
    for same in path, shutil.copy(path, tmp_path / "copy.csv"):
        found = last("eval", out, same)
        assert (found["examples"], found["loss"]) == (80, pytest.approx(trained["test_loss"]))
    piped = run("eval", out, "/dev/stdin", "--json", input=path.read_text())
    assert json.loads(piped.stdout) == found and "--all-rows" in piped.stderr
    older = held_out & (columns["age"].astype(int) > 60)
    found = last("eval", out, path, "--where=age>60")
    assert (found["examples"], found["accuracy"]) == (
        older.sum(),
        pytest.approx(right[older].mean()),
    )
    assert last("eval", out, path, "--all-rows")["accuracy"] == pytest.approx(right.mean())
    assert last("eval", out, case("older"))["examples"] == len(read(case("older"))["ill"])
    shutil.copy(case("older"), path)
    assert "has changed since" in run("eval", out, path).stderr


def test_eval_tells_a_workbooks_sheets_apart(tmp_path):
    with pd.ExcelWriter(book := tmp_path / "book.xlsx") as writer:
        for name in "plain", "older":
            pd.read_csv(case(name)).to_excel(writer, sheet_name=name, index=False)
    out = tmp_path / "run"
    run("train", book, "--sheet=plain", *ILL, "--test-every=5", "--rounds=1", "--out", out)
    for same in [book], [book, "--sheet=1"], [case("plain")]:
        assert last("eval", out, *same)["examples"] == 80
    assert last("eval", out, book, "--sheet=older") == last("eval", out, case("older"))


@pytest.mark.parametrize("share", [0, 0.2])
def test_eval_scores_rows_that_the_runs_filter_left_out(share, tmp_path):
    flags = ["--where=site!=a", f"--test-fraction={share}", "--rounds=1", "--out", tmp_path / "run"]
    run("train", case("plain"), *ILL, *flags)
    assert last("eval", flags[-1], case("plain"), "--where=site=a")["examples"] == 100


def test_a_run_knows_its_data_from_any_folder(tmp_path):
    path = shutil.copy(case("plain"), tmp_path / "t.csv")
    run("train", "t.csv", *ILL, "--test-every=5", "--rounds=1", "--out=runs/a", cwd=tmp_path)
    there = {"cwd": tmp_path / "runs"}
    found = run("eval", "a", "../t.csv", "--where=age>0", "--json", **there).stdout
    assert json.loads(found)["examples"] == 80
    run("export", "a", "-o", "../t.csv", status=2, **there)
    assert path.read_text() == case("plain").read_text()


def test_scores_that_would_flatter_are_warned_of(first, tmp_path):
    turned = {name: cells[::-1] for name, cells in read(case("plain")).items()}
    assert (
        "in another order" in run("eval", first, write_table(tmp_path / "t.csv", **turned)).stderr
    )
    flags = ["train", case("plain"), *ILL, "--init", first, "--rounds=1"]
    assert "with another --seed" in run(*flags, "--seed=1").stderr
    assert "with another" not in run(*flags).stderr


def test_eval_knows_each_file_and_arrays(clinics, toy, tmp_path):
    trained = last("train", *clinics, "--label=outcome", "--test-every=5", "--out", tmp_path / "a")
    assert last("eval", tmp_path / "a", *clinics)["loss"] == pytest.approx(trained["test_loss"])
    assert last("eval", tmp_path / "a", clinics[1])["examples"] == 55 // 5
    trained = last("train", toy.folder, "--rounds=2", "--out", tmp_path / "b")
    assert last("eval", tmp_path / "b", toy.folder)["loss"] == pytest.approx(trained["test_loss"])
    run("train", toy.folder, "--rounds=2", "--test-fraction=0", "--out", tmp_path / "c")
    assert "trained on all these rows" in run("eval", tmp_path / "c", toy.folder).stderr


@pytest.fixture
def visits(tmp_path):
    """Forty people with ten visits each. The label is the person's number."""
    person = np.repeat(np.arange(40), 10)
    columns = {"site": person % 4, "patient_id": person, "x": np.arange(400) % 7, "y": person}
    return [write_table(tmp_path / "visits.csv", **columns), "--label=y", "--task=classification"]


def test_a_person_on_both_sides_of_the_split_is_noticed(visits):
    for flags in BY_SITE, [*BY_SITE, "--drop=patient_id"], ["--client-column=patient_id"]:
        assert "add --test-group patient_id" in run("train", *visits, *flags, "--rounds=1").stderr


@pytest.mark.parametrize(
    "flags", [BY_SITE, ["--client-column=patient_id"], ["--partition=iid:3"], ["--test-every=5"]]
)
def test_a_test_group_stays_on_one_side(flags, visits, tmp_path):
    flags = [*visits, *flags, "--test-group=patient_id"]
    said = run("train", *flags, "--rounds=1", "--out", tmp_path / "run").stderr
    assert "320 training and 80 test rows" in said and "--test-group" not in said
    assert len(said.split("the label 'y' is ")[1].split(" in test rows")[0].split(", ")) == 8
    assert last("eval", tmp_path / "run", visits[0])["examples"] == 80


def test_people_numbered_within_each_site_are_not_one_person(tmp_path):
    rows = np.arange(200)
    path = write_table(tmp_path / "t.csv", site=rows % 4, id=rows // 4, x=rows % 7, ill=rows % 2)
    assert "--test-group" not in run("train", path, *ILL, "--rounds=1").stderr
