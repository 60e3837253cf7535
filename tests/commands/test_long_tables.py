"""A table of many pieces is read as Python's csv module reads it, on any number of threads."""

import csv
import random
import re
from collections import Counter
from statistics import fmean

import pytest
from conftest import last, lines, refused, run, write_table

ROWS = 12_000
THREADS = ["--threads=1", "--threads=2", "--threads=5"]
NOTES = ['a "b", c', "two\nlines", '"\n"', "café", "plain", "a rather longer note than the rest"]


@pytest.fixture(scope="module")
def columns():
    draw = random.Random(0)
    return {
        "site": draw.choices("abcdefg", k=ROWS),
        "y": draw.choices("01", k=ROWS),
        "note": [*draw.choices(NOTES, k=ROWS - 1), "last"],
        "short": [round(draw.gauss(0, 9), 3) if i % 7 else "" for i in range(ROWS)],
        "long": [draw.gauss(0, 1e-3) for _ in range(ROWS)],
        "whole": [draw.randrange(500) if i % 9 else -999 for i in range(ROWS)],
    }


@pytest.fixture(scope="module")
def long_table(columns, tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("long") / "table.csv", **columns)


def write_lines(path, changes, ending=""):
    """Line N of the file is changes[N], if that is given."""
    usual = [f"{i % 2},{i % 997}.5,{i % 499}.25" for i in range(3 * ROWS)]
    text = [changes.get(number, line) for number, line in enumerate(["y,a,b", *usual], 1)]
    path.write_bytes(("\n".join(text) + "\n" + ending).encode(errors="surrogateescape"))
    return path


@pytest.mark.parametrize("threads", THREADS)
def test_every_cell_is_read(columns, long_table, threads):
    words = [long_table, "--client-column=site", "--missing-marker=-999", threads]
    found = last("analyze", "describe", *words)["result"]
    assert found["note"]["overall"]["counts"] == Counter(columns["note"])
    for name in "short", "long", "whole":
        numbers = [x for x in columns[name] if x not in ("", -999)]
        assert found[name]["overall"]["missing"] == ROWS - len(numbers)
        assert found[name]["overall"]["mean"] == pytest.approx(fmean(numbers), rel=1e-11)
    assert last("data", *words, "--label=y")["largest_clients"] == Counter(columns["site"])


@pytest.mark.long
def test_threads_change_no_bit_of_a_model_or_its_predictions(long_table, tmp_path):
    outcomes = set()
    for threads in THREADS:
        out = tmp_path / threads
        flags = ["--client-column=site", "--label=y", "--rounds=1", "--out", out, threads]
        run("train", long_table, *flags)
        predicted = run("predict", out, long_table, threads).stdout
        outcomes.add(((out / "model.safetensors").read_bytes(), predicted))
    assert len(outcomes) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,2,3,4", "line 20000 has 4 cells"),
        ('1,"2"x,3', "line 20000 opens a quote"),
        ("1,\udcff,3", "line 20000 is not UTF-8"),
    ],
)
def test_the_first_error_is_the_one_reported(tmp_path, line, message):
    path = write_lines(tmp_path / "t.csv", {20_000: line, 26_000: '"a"b', 32_000: "1,2,3,4,5"})
    for threads in THREADS:
        assert message in refused("data", path, "--label=y", threads)


def test_characters_may_straddle_the_chunks_that_are_decoded(tmp_path):
    (tmp_path / "t.csv").write_text("word\n" + ("日本語" * 30 + "\n") * 9000)
    found = last("analyze", "histogram", tmp_path / "t.csv", "--column=word")["result"]
    assert [level["count"] for level in found] == [9000]
    (tmp_path / "t.csv").write_bytes("café\nword\n".encode("latin-1"))
    assert "line 2 is not UTF-8" in refused("data", tmp_path / "t.csv", "--skip-lines=1")


def test_faults_are_listed_in_the_order_of_their_lines(tmp_path):
    path = write_lines(tmp_path / "t.csv", {20_000: "1,2,1e50", 20_001: "1,1e60,2"})
    for threads in THREADS:
        message = refused("train", path, "--label=y", "--partition=iid:2", threads)
        assert re.findall(r"line (\d+) has '(\w+)'", message) == [
            ("20000", "1e50"),
            ("20001", "1e60"),
        ]


def test_a_total_is_the_last_line_however_many_empty_ones_follow(tmp_path):
    path = write_lines(tmp_path / "t.csv", {}, "Total,1,2\n" + ",,\n" * 60_000)
    assert last("analyze", "count", path)["result"] == 3 * ROWS
    path.write_text(path.read_text() + "1,2,3\n")
    assert last("analyze", "count", path)["result"] == 3 * ROWS + 2


@pytest.mark.parametrize("model", ["train --label=y --rounds=1", "fit glm --formula=y~a"])
@pytest.mark.long
def test_each_row_is_predicted_alike_to_a_pipe_and_to_a_file(tmp_path, model):
    path, out = tmp_path / "t.csv", tmp_path / "run"
    path.write_text("y,a,b\n" + "".join(f"{i % 2},{i % 7},{i % 5}\n" for i in range(99)))
    run(*model.split(), path, "--client-column=@file", "--out", out)
    write_lines(path, {}, ",,\n" * 30_000 + "1,2,3\n")
    run("predict", out, path, "-o", tmp_path / "p.csv")
    piped = run("predict", out, path).stdout
    assert piped == (tmp_path / "p.csv").read_text()
    numbers = [int(row["row"]) for row in csv.DictReader(piped.splitlines())]
    assert numbers == list(range(1, 3 * ROWS + 30_002))
    path.write_text("a,b\n1,2\n3,4\n")
    assert [line["row"] for line in lines("predict", out, path)] == [1, 2]
