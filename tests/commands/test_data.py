import gzip
import json
import sqlite3
import struct

import numpy as np
import pytest
from conftest import last, lines, refused, run, save_arrays, shared
from wire import write_sqlite

FLAGS = ["--client-column", "site", "--label", "outcome"]


def summary(*words):
    found = last("data", *words)
    return {
        **found,
        "column_details": [{**c, "name": c["name"].lower()} for c in found["column_details"]],
    }


AS_SAVED = {
    "semicolons and decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "tabs": lambda t: t.replace(",", "\t"),
    "windows": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "old mac": lambda t: t.replace("\n", "\r"),
    "title rows": lambda t: "Trial export\n\n" + t,
    "empty rows": lambda t: t.replace("\nwest", "\n,,,,,\n\nwest"),
    "trailing columns": lambda t: t.replace("\n", ",,\n"),
    "padding": lambda t: t.replace(",", " , "),
    "quotes": lambda t: "\n".join('"' + r.replace(",", '","') + '"' for r in t.splitlines()),
    "another case": lambda t: t.replace("site,age", "SITE,Age"),
}


@pytest.mark.parametrize("how", AS_SAVED)
def test_a_table_as_saved_reads_as_the_clean_one(table, how):
    clean = summary(table, *FLAGS)
    table.write_bytes(AS_SAVED[how](table.read_text()).encode())
    assert summary(table, *FLAGS) == clean


def test_compression_and_encodings(table, tmp_path):
    text = table.read_text().replace("north", "nörd")
    table.write_bytes(text.encode())
    clean = summary(table, *FLAGS)
    (tmp_path / "table.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert summary(tmp_path / "table.csv.gz", *FLAGS) == clean
    table.write_bytes(text.encode("latin-1"))
    assert "--encoding" in refused("data", table, *FLAGS)
    assert summary(table, *FLAGS, "--encoding", "latin1") == clean


def test_statistics_come_from_the_training_rows(table):
    ages = np.array([float(row.split(",")[1]) for row in table.read_text().splitlines()[1:]])
    training = ages[np.arange(120) // 3 % 5 != 4]
    age = last("data", table, *FLAGS, "--test-every", 5)["column_details"][1]
    assert (age["mean"], age["scale"]) == pytest.approx((training.mean(), training.std()))


def test_odd_cells_are_counted_or_named(tmp_path):
    path = tmp_path / "odd.csv"
    markers = ["", "NA", "N/A", "#N/A", "?", "-"]
    rows = [
        f"{'007' if i % 2 else '7'},{markers[i] if i < 6 else i % 9},{i % 3}" for i in range(60)
    ]
    path.write_text("\n".join(["site,x,outcome", *rows, ",1,1", "7,1,"]))
    done = run("data", path, *FLAGS, "--json")
    found = json.loads(done.stdout)
    assert (found["rows"], found["clients"], found["column_details"][1]["missing"]) == (60, 2, 6)
    assert "label" in done.stderr and "client" in done.stderr
    path.write_text("\n".join(["site,x,outcome", *rows, "7,twelve,1"]))
    message = refused("train", path, *FLAGS)
    assert "twelve" in message and "62" in message


def test_long_codes_stay_apart(tmp_path):
    """The first two are one float32."""
    codes, path, out = ["44054007", "44054008", "73211009"], tmp_path / "codes.csv", tmp_path / "a"
    rows = "".join(f"{i % 2},{'abc'[i % 3]},{codes[i % 3]}\n" for i in range(60))
    path.write_text("site,x,outcome\n" + rows)
    run("train", path, *FLAGS, "--out", out)
    assert [row["prediction"] for row in lines("predict", out, path)] == codes * 20
    run("train", path, *FLAGS, "--positive", codes[1], "--out", out := tmp_path / "b")
    found = [row["prediction"] == codes[1] for row in lines("predict", out, path)]
    assert found == [False, True, False] * 20 and last("eval", out, path)["accuracy"] == 1
    path.write_text(path.read_text().replace(codes[0], "none").replace(codes[2], "other"))
    assert set(last("data", path, *FLAGS)["label"]["classes"]) == {"none", "other", codes[1]}
    folder = save_arrays(tmp_path / "arrays", x=np.ones((60, 2)), y=np.array(codes * 20, int))
    for flag in "--task=classification", f"--positive={codes[1]}":
        assert "save them as text" in refused("train", folder, "--partition=iid:2", flag)


def test_a_clients_identity_is_its_id(table):
    flags = ["train", table, *FLAGS, "--rounds", 3, "--clients-per-round", 2, "--batch-size", 4]
    before = [line["train_loss"] for line in lines(*flags)]
    header, *rows = table.read_text().splitlines()
    table.write_text("\n".join([header, *sorted(rows, key=lambda r: r[0], reverse=True)]))
    assert [line["train_loss"] for line in lines(*flags)] == before


@pytest.mark.parametrize(
    "how", ["iid:10", "dirichlet:10,0.3", "shards:10,2", "labels:10,2", "lognormal:10,1"]
)
def test_partitions_place_each_row_once(tmp_path, how):
    folder = save_arrays(tmp_path, x=np.ones((1000, 1), "f"), y=np.arange(1000) // 200)
    found = last("data", folder, "--partition", how, "--test-fraction", 0)
    assert (found["clients"], sum(found["largest_clients"].values())) == (10, 1000)
    assert set(found["label"]["classes"].values()) == {200}
    assert (found["label"]["skew"] > 0.3) == (how[0] in "ds" or how.startswith("labels"))
    assert "2000" in refused("data", folder, "--partition", how.replace("10", "2000"))


def test_sqlite_gives_what_the_same_arrays_do(tmp_path):
    x, y = np.random.default_rng(0).random((30, 28, 28, 1), "f"), np.arange(30) % 3
    owners = np.array([f"f{i % 4}" for i in range(30)])
    path = tmp_path / "emnist.sqlite"
    write_sqlite(
        path,
        [
            (
                "digits_train" if i < 24 else "digits_test",
                str(owners[i]),
                {"pixels": (2, struct.pack("<784f", *x[i].ravel())), "label": (3, bytes([y[i]]))},
            )
            for i in range(30)
        ],
    )
    arrays = save_arrays(
        tmp_path / "a", x=x[:24], y=y[:24], client=owners[:24], test_x=x[24:], test_y=y[24:]
    )
    flags = ["--model", "lenet", "--rounds", 2]
    found = last("train", path, "--split", "digits", "--out", tmp_path / "run", *flags)
    assert found["test_loss"] == last("train", arrays, *flags)["test_loss"]
    assert last("eval", tmp_path / "run", path)["loss"] == pytest.approx(found["test_loss"])
    assert "'digits_train'" in refused("data", path)


def test_sqlite_text(tmp_path):
    rows = [(split, "hamlet", {"snippets": (1, b"to be")}) for split in ["train", "train", "test"]]
    write_sqlite(tmp_path / "plays.sqlite", rows)
    assert last("train", tmp_path / "plays.sqlite", "--rounds", 1)["examples"] == 8


# The files, the client flags, the label, and then the README's rows, clients and label sum.
REAL = [
    ("heart-disease/*.data", "--no-header", "1", 920, 4, 49230),
    ("parkinsons*/*.data", "--client-column subject#", "total_UPDRS", 5875, 42, 170486.2859),
    ("student*/student-mat.csv", "--client-column school", "G3", 395, 2, 4114),
    ("student*/student-por.csv", "--client-column school", "G3", 649, 2, 7727),
    ("indo*/*.csv", "--client-column site --positive 1_yes", "outcome", 602, 4, 79),
    ("verbal*/*.csv", "--client-column id --positive Y", "r2", 7584, 316, 3611),
    ("penguins/*.csv", "--client-column Island", "Body Mass (g)", 342, 3, 1437000),
    ("leaf-femnist*/**/train.json", "", None, 78, 5, 941),
    ("leaf-femnist*/**/test.json", "", None, 89, 5, 981),
    ("leaf-fedprox*/**/*.json", "", None, 1084, 30, 6507),
]


@pytest.mark.parametrize(("files", "flags", "label", "rows", "clients", "total"), REAL)
def test_real_data_has_its_readmes_figures(files, flags, label, rows, clients, total):
    words = [
        *sorted(shared("data").glob(files)),
        *flags.split(),
        *(["--label", label] if label else []),
    ]
    if "--positive" in flags:
        found = last("data", *words)
        assert list(found["label"]["classes"].values())[1] == total
    else:
        found = last("data", *words, "--task", "regression")
        assert found["label"]["mean"] * rows == pytest.approx(total, 1e-6)
    assert (found["rows"], found["clients"]) == (rows, clients)


def test_real_text_has_its_readmes_figures():
    flags = ["--client-column", "@file", "--client-column", "character", "--text", "dialogue"]
    found = last(
        "data",
        *shared("data/shakespeare-plays").glob("*.csv"),
        *flags,
        "--where",
        "character!=[stage direction]",
    )
    assert (found["rows"], found["clients"]) == (15641, 189)


@pytest.mark.long
def test_a_population_is_made_on_demand():
    found = last("data", "synthetic:1000")
    assert (found["clients"], found["rows"]) == (1000, 1000 * 20 + 10000)
    train = ["train", "synthetic:100000", "--rounds=200"]
    one, two = (last(*train, f"--threads={threads}") for threads in (1, 2))
    assert one["test_loss"] == two["test_loss"] != last(*train, "--seed=1")["test_loss"]
    # Ten clouds that overlap: far better than chance, and not always right.
    assert 0.6 < one["test_accuracy"] < 0.99


@pytest.mark.parametrize("count", ["0", "", "1e6", "-3", "100000001", "9" * 30])
def test_a_population_has_a_whole_size_within_its_limit(count):
    assert "from 1 to 100000000" in refused("data", f"synthetic:{count}", status=2)


def test_a_population_keeps_its_own_clients():
    assert "its own clients" in refused("data", "synthetic:9", "--partition=iid:3", status=2)


@pytest.mark.parametrize("layout", ["train/{}.json test/{}.json", "{}.json {}_test.json"])
def test_a_leaf_folder_has_a_test_part_and_may_have_words_for_labels(layout, tmp_path):
    for pattern, labels in zip(layout.split(), [["no", "yes", "yes"], ["no"]], strict=True):
        for user in "ab":
            path = tmp_path / pattern.format(user)
            path.parent.mkdir(exist_ok=True)
            rows = {user: {"x": [[1, 2]] * len(labels), "y": labels}}
            path.write_text(json.dumps({"users": [user], "user_data": rows}))
    assert "2 of 2 clients a round, 6 training and 2 test" in run("train", tmp_path).stderr
    (tmp_path / layout.split()[0].format("a")).write_text('{"user_data": {"a": {"x": [[1, 2]')
    assert "a.json" in refused("data", tmp_path)


@pytest.mark.parametrize(
    ("cells", "words"),
    [(['"open', "2", "3"], "line 2 opens a quote"), (['"1,500"', "2", "3"], "--decimal")],
)
def test_an_ambiguous_cell_is_named(cells, words, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{cell},1\n" for cell in cells))
    assert words in refused("train", tmp_path / "t.csv", "--label=y")


def test_a_quote_inside_a_cell_is_text(tmp_path):
    (tmp_path / "t.csv").write_text('part,count\n5" nail,1\n5" nail,2\nscrew,3\n')
    found = last("analyze", "histogram", tmp_path / "t.csv", "--column=part")["result"]
    assert found == [{"key": '5" nail', "count": 2}, {"key": "screw", "count": 1}]


def test_sqlite_of_another_kind_is_refused(tmp_path):
    write_sqlite(
        tmp_path / "a.sqlite", [("train", "a", {"height": (3, b"\1"), "width": (3, b"\2")})]
    )
    assert "'height', 'width'" in refused("data", tmp_path / "a.sqlite")
    with sqlite3.connect(tmp_path / "b.sqlite") as database:
        database.execute("create table patients (age)")
    assert "a table `examples`" in refused("data", tmp_path / "b.sqlite")
