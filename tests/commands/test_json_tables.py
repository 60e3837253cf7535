"""JSON Lines, and arrays of objects."""

import gzip
import json

import pytest
from conftest import last, refused
from converter import convert

RECORDS = [{"site": "a", "dose": 1.5}, {"dose": 2, "site": "b"}, {"site": "b", "late": True}]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("t.jsonl", LINES.encode()),
        ("t.ndjson", b"\xef\xbb\xbf" + LINES.replace("\n", "\r\n\r\n").encode()),
        ("t.jsonl.gz", gzip.compress(LINES.encode())),
        ("t.json", LINES.encode()),
        ("t.txt", LINES.encode()),
        ("t.json", json.dumps(RECORDS, indent=2).encode()),
        ("t.json.gz", gzip.compress(json.dumps(RECORDS).encode())),
    ],
    ids=range(7),
)
def test_records_are_a_table_however_they_are_kept(name, contents, tmp_path):
    (path := tmp_path / name).write_bytes(contents)
    flags = ["--client-column=site", "--column=dose"]
    assert last("analyze", "sum", path, *flags)["result"] == 3.5


def test_values_keep_their_types_and_parts_become_columns(tmp_path):
    (path := tmp_path / "t.jsonl").write_text(
        '{"id": 123456789012345678901234, "n": 2.50, "code": "250.10", "mixed": 1, "ok": true,'
        ' "vitals": {"pulse": 60, "bp": [120, 80]}}\n'
        '\n{"n": 1E3, "code": "\\u00e9\\ud83d\\ude00\\n", "mixed": "NA", "ok": null,'
        ' "vitals": null}\n'
        '{"n": NaN, "id": "", "tags": []}'
    )
    found = convert(path)
    assert (found.types, found.lines[1:]) == ("nnt--nnn", [1, 3, 4])
    assert found.columns == {
        "id": ["123456789012345678901234", "", ""],
        "n": ["2.5", "1000", ""],
        "code": ["250.10", "é😀\n", ""],
        "mixed": ["1", "NA", ""],
        "ok": ["true", "", ""],
        "vitals.pulse": ["60", "", ""],
        "vitals.bp[0]": ["120", "", ""],
        "vitals.bp[1]": ["80", "", ""],
    }
    path.write_text('{"age": "34", "arm": "a"}\n')
    assert convert(path).types == "--"


def test_values_may_lie_across_the_readers_chunks(tmp_path):
    records = [{"a": 10**12 + i, "b": "é\\"[i % 2] * (i % 50 + 1)} for i in range(40000)]
    text = "\n".join(json.dumps(record, ensure_ascii=False) for record in records)
    (path := tmp_path / "t.jsonl").write_text(text)
    assert convert(path).rows[1:] == [[str(record["a"]), record["b"]] for record in records]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"a": 1}\n{"a": 1, "a": 2}', "line 2 has the key 'a' twice"),
        ('{"a": {"b": 1}, "a.b": 2}', "'a.b' twice"),
        ('{"a": 1}\n{"a": 2', "ends too soon on line 2"),
        ('{"a": 1}\n[1]', "not an object on line 2"),
        ('{"a": one}', "not in quotes"),
        ('[{"a": 1}] {', "more after the array"),
        ("[]", "is empty"),
        ('{"a":' + "[" * 200, "nests values past the limit"),
        ("".join(f'{{"k{i}": 1}}\n' for i in range(20000)), "unpacks past the limit"),
    ],
    ids=range(9),
)
def test_faults_are_named(text, said, tmp_path):
    (path := tmp_path / "t.jsonl").write_text(text)
    assert said in refused("data", path)


def test_one_object_is_leaf_even_on_one_line(tmp_path):
    leaf = {"user_data": {"a": {"x": [[1], [2]], "y": [0, 1]}}, "about": "}\n{"}
    (path := tmp_path / "t.json").write_text(json.dumps(leaf) + "\n")
    assert last("data", path)["clients"] == 1
    path.write_text('{"age": {"0": 34}}')
    assert "A table is an array of objects" in refused("data", path)


def test_gzip_may_not_unpack_without_end(tmp_path):
    name = "t.jsonl.gz"
    (tmp_path / name).write_bytes(gzip.compress(b'{"a": 1') + gzip.compress(b" " * 2**20) * 300)
    said = refused("data", tmp_path / name)
    assert "unpacks past the limit" in said and "gunzip" in said
