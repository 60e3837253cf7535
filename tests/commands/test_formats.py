"""One table gives one model, in whichever format it is saved."""

import csv
import datetime
import gzip
import json
import subprocess

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter
from conftest import HANSA, ROOT, last, run
from safetensors.numpy import load_file
from sas import write_sas

FLAGS = ["--client-column=site", "--label=ill", "--rounds=3"]


def model_of(path, *flags):
    out = path.with_name(f"{path.name}.run")
    run("train", path, *FLAGS, *flags, "--out", out)
    weights = {name: x.tolist() for name, x in load_file(out / "model.safetensors").items()}
    columns = json.loads((out / "run.json").read_text())["data"]["columns"]
    # The order of a date's parts is the dialect's own.
    return weights, [{**column, "order": None} for column in columns]


def test_a_csv_saved_by_pandas_and_pyreadstat(tmp_path):
    (plain := tmp_path / "t.csv").write_bytes(
        (ROOT / "tests/fixtures/cases/plain.csv").read_bytes()
    )
    frame = pd.read_csv(plain)
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    frame.to_stata(tmp_path / "t.dta", write_index=False)
    pyreadstat.write_sav(frame, tmp_path / "t.sav")
    pyreadstat.write_xport(frame, tmp_path / "t.xpt")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    paths = [tmp_path / f"t.{suffix}" for suffix in ("xlsx", "dta", "sav", "xpt", "jsonl")]
    expected = model_of(plain)
    for path in paths:
        assert model_of(path) == expected, path.name
        piped = [HANSA, "data", "/dev/stdin", "--json"]
        done = subprocess.run(piped, input=path.read_bytes(), capture_output=True, check=True)
        assert json.loads(done.stdout)["rows"] == len(frame)
    assert last("data", plain, *paths, "--client-column=site")["rows"] == 6 * len(frame)


def random_table(random):
    count = int(random.integers(80, 160))

    def pick(choices):
        return [choices[place] for place in random.integers(len(choices), size=count)]

    def with_gaps(cells):
        return [None if random.random() < 0.1 else cell for cell in cells]

    start, scale = datetime.date(1955, 1, 1), 10.0 ** random.integers(-2, 5)
    columns = {
        "age": with_gaps(random.integers(-5, 90, count).tolist()),
        "dose": with_gaps((random.normal(size=count) * scale).round(4).tolist()),
        "town": with_gaps(pick(["Köln", 'the "old" one', "a;b,c", "two\nlines"])),
        "code": pick(["038.9", "38.9", "250.1", "250.10", "12E3", "12000"]),
        "day": with_gaps([start + datetime.timedelta(x) for x in pick(range(25000))]),
        "site": pick(["north", "south", "007"]),
        "ill": pick(["no", "yes"]),
    }
    return {name: columns[name] for name in random.permutation(list(columns)).tolist()}


def rows_of(table):
    return list(zip(*table.values(), strict=True))


def delimited(encoding="utf-8", mark=".", days="%Y-%m-%d", gap="", title="", **dialect):
    def spell(cell):
        if isinstance(cell, datetime.date):
            return cell.strftime(days)
        return gap if cell is None else str(cell).replace(".", mark if type(cell) is float else ".")

    def write(table, path):
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "wt", encoding=encoding, newline="") as file:
            file.write(title)
            csv.writer(file, **dialect).writerows([table, *(map(spell, x) for x in rows_of(table))])

    return write


def workbook(corner, **options):
    def write(table, path):
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy", **options}) as book:
            sheet = book.add_worksheet()
            sheet.write("A1", "A title" if corner else None)
            for place, row in enumerate([list(table), *rows_of(table)]):
                sheet.write_row(2 * corner + place, corner, row)

    return write


def records(table, path):
    rows = [dict(zip(table, row, strict=True)) for row in rows_of(table)]
    # Only the first has every key, and in order.
    rows[1:] = [{key: x for key, x in sorted(row.items()) if x is not None} for row in rows[1:]]
    texts = [json.dumps(row, default=str) for row in rows]
    path.write_text("\n".join(texts) if path.suffix == ".jsonl" else f"[{','.join(texts)}]")


def package(write, labelled=False, **options):
    def write_frame(table, path):
        frame, more = pd.DataFrame(table), {}
        if labelled:
            labels = {
                name: dict(enumerate(frame[name].dropna().unique())) for name in ("town", "ill")
            }
            for name, by_code in labels.items():
                frame[name] = (
                    frame[name].map({x: code for code, x in by_code.items()}).astype(float)
                )
            more = {"variable_value_labels": labels}
        write(frame, path, **options, **more)

    return write_frame


def sas(table, path):
    days = [day and (day - datetime.date(1960, 1, 1)).days for day in table["day"]]
    write_sas(path, {**table, "day": days}, {"day": "DATE"})


FORMS = {
    "t.tsv": delimited(delimiter="\t", gap="NA", lineterminator="\n"),
    "german.csv": delimited("utf-8-sig", ",", "%d.%m.%Y", delimiter=";", title="Export\r\n\r\n"),
    "quoted.csv": delimited(days="%m/%d/%Y", quoting=csv.QUOTE_ALL, lineterminator="\r"),
    "bars.csv.gz": delimited(delimiter="|", gap="?"),
    "utf-16.csv": delimited("utf-16"),
    "windows-1252.csv": delimited("windows-1252"),
    "t.xlsx": workbook(0),
    "titled.xlsx": workbook(2, date_1904=True, constant_memory=True),
    "t.jsonl": records,
    "t.json": records,
    "t.dta": package(pyreadstat.write_dta),
    "labelled.dta": package(pyreadstat.write_dta, labelled=True, version=12),
    "t.sav": package(pyreadstat.write_sav, row_compress=True),
    "labelled.zsav": package(pyreadstat.write_sav, labelled=True, compress=True),
    "t.xpt": package(pyreadstat.write_xport),
    "t.sas7bdat": sas,
}


@pytest.mark.parametrize("seed", range(3))
def test_a_random_table_in_every_format_and_dialect(seed, tmp_path):
    table = random_table(np.random.default_rng(seed))
    delimited()(table, tmp_path / "t.csv")
    _, columns = expected = model_of(tmp_path / "t.csv")
    described = {column["name"]: column for column in columns}
    assert described.keys() == table.keys() - {"site", "ill"}
    assert set(described["code"]["levels"]) == set(table["code"])
    for name, write in FORMS.items():
        write(table, path := tmp_path / name)
        flags = [f"--encoding={path.stem}"] * name.startswith(("utf", "windows"))
        assert model_of(path, *flags) == expected, name
