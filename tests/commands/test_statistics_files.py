"""The files of Stata, SPSS and SAS."""

import datetime
import gzip
import shutil
import struct
import subprocess
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from conftest import BUILD, HANSA, last, lines, refused, run
from converter import agrees, convert
from sas import write_catalogue, write_sas

WRITERS = {
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "zsav": lambda *given, **options: pyreadstat.write_sav(*given, compress=True, **options),
    "por": pyreadstat.write_por,
    "xpt": pyreadstat.write_xport,
}


def save(path, columns, **options):
    WRITERS[path.suffix[1:]](pd.DataFrame(columns), path, **options)
    return path


@pytest.mark.parametrize("suffix", ["dta", "sav"])
@pytest.mark.parametrize(
    ("values", "labels", "letter", "cells"),
    [
        ([1, 2, None], {1: "female", 2: "male"}, "t", "female,male,"),
        ([1, 2, 9], {1: "no", 2: "yes", 9: "refused"}, "t", "no,yes,refused"),
        ([1, 2], {1: "accepted", 2: "refused"}, "t", "accepted,refused"),
        ([None], {1: "poor", 5: "excellent"}, "n", ""),
        ([1, 3, 7], {1: "a", 2: "b", 3: "c"}, "t", "a,c,7"),
        ([1, 2, 3, 5], {1: "poor", 5: "excellent"}, "n", "1,2,3,5"),
        ([34, 99, 98], {99: "Refused"}, "n", "34,,98"),
        ([34, 999, -1, 60], {999: "keine Angabe", -1: "trifft nicht zu"}, "n", "34,,,60"),
        ([34, 99, 0], {99: "99 or older", 0: "newborn"}, "n", "34,99,0"),
        ([-2, -1, 0, 1, 2], {-2: "left", 2: "right"}, "n", "-2,-1,0,1,2"),
        ([-1, 1, 2, 3, 4, 5], {-1: "k. A.", 1: "gut", 5: "schlecht"}, "n", ",1,2,3,4,5"),
        ([99], {99: "don't know"}, "n", ""),
    ],
)
def test_labels_make_categories_or_mark_gaps(suffix, values, labels, letter, cells, tmp_path):
    columns = {"a": np.array(values, float)}
    found = convert(save(tmp_path / f"t.{suffix}", columns, variable_value_labels={"a": labels}))
    assert (found.types, found.columns["a"]) == (letter, cells.split(","))


def test_a_code_that_is_taken_as_missing_is_named_and_can_be_kept(tmp_path):
    columns = {"site": list("aab"), "age": [30, 99, 50]}
    path = save(tmp_path / "t.dta", columns, variable_value_labels={"age": {99: "refused"}})
    mean = ["analyze", "mean", path, "--client-column=site", "--column=age"]
    assert last(*mean)["result"] == 40
    assert run(*mean).stderr.count("99 = 'refused'; --not-missing 99") == 1
    assert last(*mean, "--not-missing=99")["result"] == pytest.approx(179 / 3)


def test_with_privacy_no_row_decides_whether_labels_are_used(tmp_path):
    rows = np.arange(200)
    query = ["--client-column=site", "--column=arm", "--noise-multiplier=0.01", "--noise-seed=1"]
    for last_value in 1, 2:
        columns = {"site": rows, "arm": np.r_[rows[1:] % 2 * 2 + 1, last_value]}
        labels = {"arm": {1: "low", 3: "high"}}
        path = save(tmp_path / "t.dta", columns, variable_value_labels=labels)
        found = last("analyze", "histogram", path, *query)["result"]
        assert {"high", "low"} <= {entry["key"] for entry in found}
        assert last("analyze", "mean", path, *query, "--range=0,4")["result"] == pytest.approx(
            2, 0.1
        )


def test_a_model_reads_new_rows_as_it_read_the_first(tmp_path):
    rows = np.arange(60)
    columns = {"site": rows % 2, "pain": rows % 5 + 1, "arm": rows % 3 + 1, "ill": rows % 7 > 3}
    labels = {"pain": {1: "none", 5: "severe"}, "arm": {1: "a", 2: "b", 3: "c"}}
    save(tmp_path / "old.sav", columns, variable_value_labels=labels)
    flags = ["--client-column=site", "--label=ill", "--rounds=2", "--out", tmp_path / "run"]
    run("train", tmp_path / "old.sav", *flags)
    # Alone, these rows would make categories of the first column, and numbers of the second.
    new = {"pain": [5, 1, 5], "arm": [2, 7, 8]}
    save(tmp_path / "new.sav", new, variable_value_labels=labels)
    pd.DataFrame({**new, "arm": ["b", 7, 8]}).to_csv(tmp_path / "new.csv", index=False)
    found, expected = (
        lines("predict", tmp_path / "run", tmp_path / x) for x in ("new.sav", "new.csv")
    )
    assert found == expected


@pytest.mark.parametrize("suffix", ["sav", "zsav"])
def test_the_missing_values_of_spss(suffix, tmp_path):
    columns = {"a": [1, -5, 8, 9, np.nan], "b": ["x", "?x", "y", "x", ""], "c": [1, 2, 9, 9, 1]}
    missing = {"a": [{"lo": -10, "hi": 0}, 9], "b": ["?x"], "c": [9]}
    labels = {"b": {"x": "ex"}, "c": {1: "no", 2: "yes", 9: "other"}}
    path = save(
        tmp_path / f"t.{suffix}", columns, missing_ranges=missing, variable_value_labels=labels
    )
    assert convert(path).columns == {
        "a": ["1", "", "8", "", ""],
        "b": ["ex", "", "y", "ex", ""],
        "c": ["no", "yes", "", "", "no"],
    }


def patch(path, old, new):
    contents = path.read_bytes()
    assert old in contents
    path.write_bytes(contents.replace(old, new, 1))
    return path


@pytest.mark.parametrize("labels", [{}, {"a": {1: "no", 3: "yes"}}])
def test_a_range_from_the_lowest_number_as_spss_21_writes_it(labels, tmp_path):
    options = {"missing_ranges": {"a": [{"lo": -777, "hi": -1}]}, "variable_value_labels": labels}
    path = save(tmp_path / "t.sav", {"a": [1.0, -5, -9, 3]}, **options)
    patch(path, struct.pack("d", -777), struct.pack("d", -sys.float_info.max))
    expected = pyreadstat.read_sav(path, apply_value_formats=True)[0].a
    assert expected.isna().sum() == 2
    assert all(map(agrees, convert(path).columns["a"], expected))


def test_the_date_in_an_spss_header_may_be_in_any_language(tmp_path):
    contents = save(path := tmp_path / "t.sav", {"a": [1.5]}).read_bytes()
    path.write_bytes(contents[:92] + b"03 Okt 19" + contents[101:])
    assert pyreadstat.read_sav(path)[0].a.tolist() == [1.5]
    assert convert(path).columns == {"a": ["1.5"]}


def test_a_label_of_a_tagged_missing_value_is_no_end_of_a_scale(tmp_path):
    labels = {"a": {-2: "left", 2: "right", "a": "lost"}}
    options = {"missing_user_values": {"a": ["a"]}, "variable_value_labels": labels}
    path = save(tmp_path / "t.dta", {"a": [-2, -1, 0, 1, 2, "a"]}, **options)
    assert convert(path).columns == {"a": ["-2", "-1", "0", "1", "2", ""]}


def test_what_readstat_would_lose_of_a_stata_file_is_refused(tmp_path):
    frame, path = pd.DataFrame({"note": ["x", "y"]}), tmp_path / "t.dta"
    frame.to_stata(path, write_index=False, version=119)
    assert convert(path).columns == {"note": ["x", "y"]}
    frame.to_stata(path, write_index=False, version=119, convert_strl=["note"])
    assert "long strings of 'note'" in refused("data", path)
    # Stata 6's format: a header; a byte variable, with its name, order, format, labels' name and
    # own label; no more fields; one row; and the labels.
    variable = struct.pack("c9s4x12s9s81x", b"b", b"sex", b"%8.0g", b"sexes")
    labels = struct.pack("<i9s3x4i5s", 21, b"sexes", 1, 5, 0, 1, b"male")
    path.write_bytes(struct.pack("<3BxHI99x", 108, 2, 1, 1, 1) + variable + b"\0\0\0\1" + labels)
    assert pd.read_stata(path).sex.tolist() == ["male"]
    assert "before Stata 7" in refused("data", path)


def test_statas_tagged_missing_values_floats_and_long_strings(tmp_path):
    options = {"missing_user_values": {"a": ["a"]}, "variable_value_labels": {"a": {"a": "lost"}}}
    assert convert(save(tmp_path / "t.dta", {"a": [1, "a"]}, **options)).columns == {"a": ["1", ""]}
    numbers = np.random.default_rng(0).normal(size=300) * 10.0 ** np.arange(-10, 5).repeat(20)
    frame = pd.DataFrame({"f": numbers.astype("f"), "d": numbers, "s": ["é" * 3000, "", "b"] * 100})
    frame.to_stata(tmp_path / "t.dta", write_index=False, version=118, convert_strl=["s"])
    found = convert(tmp_path / "t.dta").columns
    assert list(map(float, found["f"])) == [float(str(x)) for x in frame.f.to_numpy()]
    assert list(map(float, found["d"])) == numbers.tolist()
    assert found["s"] == frame.s.tolist()


@pytest.mark.parametrize("suffix", WRITERS)
def test_dates_and_times(suffix, tmp_path):
    days = [datetime.date(2024, 2, 29), datetime.date(1931, 5, 1)]
    moments = [datetime.datetime(2024, 2, 1, 13, 5), datetime.datetime(1959, 12, 31, 23, 59, 59)]
    found = convert(save(tmp_path / f"t.{suffix}", {"DAY": days, "AT": moments}))
    assert found.types == "--"
    assert found.columns == {"DAY": list(map(str, days)), "AT": list(map(str, moments))}


def test_statas_other_calendars(tmp_path):
    frame = pd.DataFrame(dict.fromkeys("wmqh", pd.to_datetime(["2024-08-14", "1951-03-09"])))
    units = {name: f"t{name}" for name in frame}
    frame.to_stata(path := tmp_path / "t.dta", write_index=False, convert_dates=units)
    assert convert(path).columns == pd.read_stata(path).astype(str).to_dict("list")
    # By 2017, 27 leap seconds had been added.
    seconds = (datetime.datetime(2020, 1, 1) - datetime.datetime(1960, 1, 1)).total_seconds() + 27
    save(path, {"a": [seconds * 1000], "b": [38.9]}, variable_format={"a": "%tC", "b": "%05.1f"})
    assert convert(path).rows[1] == ["2020-01-01", "038.9"]


@pytest.mark.parametrize("catalogue", ["t.sas7bcat", "formats.sas7bcat", "other.sas7bcat"])
def test_sas_takes_its_labels_from_a_catalogue_beside_it(catalogue, tmp_path):
    columns = {"sex": [1, 2, "A"], "arm": ["p", "d", "x"], "day": [0, 366, None]}
    formats = {"sex": "sexfmt", "arm": "$ARM", "day": "YYMMDD"}
    path = write_sas(tmp_path / "t.sas7bdat", columns, formats)
    plain = {"sex": ["1", "2", ""], "arm": ["p", "d", "x"], "day": ["1960-01-01", "1961-01-01", ""]}
    for name, labels, labelled in [
        ("SEXFMT", {1: "female", 2: "male"}, {"sex": ["female", "male", ""]}),
        ("$ARM", {"p": "placebo", "d": "drug"}, {"arm": ["placebo", "drug", "x"]}),
    ]:
        write_catalogue(tmp_path / catalogue, name, labels)
        assert convert(path).columns == plain | ({} if catalogue.startswith("other") else labelled)
    assert "keep the catalogue beside it" in refused("data", tmp_path / catalogue)


def test_no_output_replaces_a_catalogue(tmp_path):
    path = write_sas(tmp_path / "t.sas7bdat", {"a": [1, 2] * 9, "y": [0, 1] * 9}, {"a": "F"})
    catalogue = write_catalogue(tmp_path / "t.sas7bcat", "F", {1: "yes", 2: "no"})
    before = catalogue.read_bytes()
    flags = ["--label=y", "--partition=iid:2", "--rounds=1", "--trace", catalogue]
    assert catalogue.name in refused("train", path, *flags, status=2)
    assert catalogue.read_bytes() == before


def test_a_catalogues_values_below_zero(tmp_path):
    path = write_sas(tmp_path / "t.sas7bdat", {"a": [-9, 1]}, {"a": "F"})
    catalogue = write_catalogue(tmp_path / "t.sas7bcat", "F", {1: "yes", 2: "no", 77: "other"})
    as_sas_has_it = bytes(~byte & 0xFF for byte in struct.pack(">d", -9))
    catalogue.write_bytes(catalogue.read_bytes().replace(struct.pack(">d", -77), as_sas_has_it))
    (labels,) = pyreadstat.read_sas7bcat(catalogue)[1].value_labels.values()
    assert convert(path).columns == {"a": [labels[-9], labels[1]]}


def test_rows_that_sas_has_marked_as_deleted_are_not_read(tmp_path):
    contents = bytearray(write_sas(path := tmp_path / "t.sas7bdat", {"a": [1, 2]}).read_bytes())
    contents[contents.index(b"\xf7" * 4) + 56] = 1
    path.write_bytes(contents)
    assert pyreadstat.read_sas7bdat(path, metadataonly=True)[1].number_rows == 1
    assert "deleted in place" in refused("data", path)


def test_encodings(tmp_path):
    frame, path = pd.DataFrame({"town": ["Köln"]}), tmp_path / "t.dta"
    for version in 114, 118:
        frame.to_stata(path, write_index=False, version=version)
        assert convert(path).columns == {"town": ["Köln"]}
    assert convert(path, encoding="koi8-r").columns == {"town": ["Köln"]}
    path.write_bytes(path.read_bytes().replace("Köln".encode(), "Омска".encode("koi8-r")))
    assert "--encoding" in refused("data", path)
    assert convert(path, encoding="koi8-r").columns == {"town": ["Омска"]}
    assert convert(save(tmp_path / "t.xpt", frame)).columns == {"town": ["Köln"]}


@pytest.mark.parametrize(
    ("code", "encoding", "text"),
    [
        (932, "cp932", "①髙"),
        (936, "gbk", "北京"),
        (949, "cp949", "서울"),
        (10000, "mac_roman", "Köln"),
        (10029, "mac_latin2", "Łódź"),
        (2, "cp1252", "Köln"),
        (2, "utf-8", "Köln"),
    ],
)
def test_the_code_pages_of_spss(code, encoding, text, tmp_path):
    path = save(tmp_path / "t.sav", {"town": ["QQQQQQQQ"]})
    patch(path, b"QQQQQQQQ", text.encode(encoding).ljust(8))
    patch(path, struct.pack("i", 65001), struct.pack("i", code))
    assert convert(path).columns == {"town": [text]}


def test_the_code_pages_of_sas(tmp_path):
    path = write_sas(tmp_path / "t.sas7bdat", {"town": ["QQQQ"]})
    contents = bytearray(patch(path, b"QQQQ", "東京".encode("cp932")).read_bytes())
    contents[70] = 136
    path.write_bytes(contents)
    assert convert(path).columns == pyreadstat.read_sas7bdat(path)[0].to_dict("list")
    contents[70] = 73
    path.write_bytes(contents)
    assert "its text in MACTHAI" in refused("data", path)


@pytest.mark.parametrize("suffix", [*WRITERS, "sas7bdat"])
def test_a_file_is_known_by_its_contents_and_must_be_whole(suffix, tmp_path):
    columns, path = {"A": np.random.default_rng(0).random(900).tolist()}, tmp_path / f"t.{suffix}"
    whole = (write_sas if suffix == "sas7bdat" else save)(path, columns).read_bytes()
    for name, contents in ("bare", whole), ("packed.gz", gzip.compress(whole)):
        (tmp_path / name).write_bytes(contents)
        assert last("data", tmp_path / name)["rows"] == 900
    for length in 100, len(whole) * 3 // 4 + 1:
        path.write_bytes(whole[:length])
        assert "copy it again" in refused("data", path)


def test_a_transport_file_with_two_data_sets_is_refused(tmp_path):
    whole = save(path := tmp_path / "t.xpt", {"a": [1.5]}, file_format_version=5).read_bytes()
    path.write_bytes(whole + whole[240:])
    assert "holds 2 data sets" in refused("data", path)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (None, "cannot find the program hansa-convert"),
        ("kill -SEGV $$", "is a Stata file that seems to be damaged"),
        ("echo a great deal of nonsense; exec sleep 600", "seems to be damaged"),
    ],
)
def test_hansa_outlives_its_converter(script, said, tmp_path):
    command = shutil.copy(HANSA, tmp_path)
    if script is not None:
        (tmp_path / "hansa-convert").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "hansa-convert").chmod(0o700)
    path = save(tmp_path / "t.dta", {"a": [1]})
    done = subprocess.run([command, "data", path], capture_output=True, text=True, timeout=100)
    assert done.returncode == 1 and said in done.stderr


def test_the_command_starts_without_the_formats_libraries():
    for program, is_linked in (HANSA, False), (BUILD / "hansa-convert", True):
        needed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
        assert [name in needed for name in ("libzip", "libreadstat")] == [is_linked] * 2
