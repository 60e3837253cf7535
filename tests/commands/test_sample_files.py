"""The test files of pandas, haven, readxl and others, which `make test-samples` fetches."""

import warnings

import openpyxl
import pandas as pd
import pyreadstat
import pytest
from conftest import BUILD, run
from converter import agrees, convert

READERS = {
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}
# pyreadstat leaves these as numbers, drops the day from a time, and ignores leap seconds.
OTHER_FORMATS = ("%tw", "%tm", "%tq", "%th", "%tC", "%tcHH", "%tcCCYY", "MINGUO", "MONNAME")


def samples(*suffixes):
    found = sorted(path for path in (BUILD / "samples").rglob("*") if path.suffix in suffixes)
    absent = pytest.param(None, marks=pytest.mark.skip("`make test-samples` fetches the files"))
    return pytest.mark.parametrize("path", found or [absent], ids=lambda x: x and x.name)


@pytest.fixture(autouse=True)
def quiet_oracles():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def differences(cells, expected):
    return [pair for pair in zip(cells, expected, strict=True) if not agrees(*pair)]


@samples(*READERS)
def test_each_cell_is_what_pyreadstat_finds(path):
    found, (frame, about) = convert(path), READERS[path.suffix](path)
    assert found.rows[0] == list(frame)
    for letter, (name, cells) in zip(found.types, found.columns.items(), strict=True):
        labels = about.variable_value_labels.get(name, {}) if letter == "t" else {}
        if not (about.original_variable_types[name] or "").startswith(OTHER_FORMATS):
            assert not differences(cells, [labels.get(x, x) for x in frame[name]]), name
    assert run("data", path, status=None).returncode in (0, 1)


@samples(".dta")
def test_statas_weeks_months_and_quarters_are_what_pandas_finds(path):
    formats = pyreadstat.read_dta(path, metadataonly=True)[1].original_variable_types
    for name, cells in convert(path).columns.items():
        if (formats[name] or "").startswith(OTHER_FORMATS[:4]):
            assert not differences(cells, pd.read_stata(path, columns=[name])[name]), name


@samples(".sas7bdat", ".xpt")
def test_the_numbers_of_sas_are_what_pandas_finds(path):
    """pyreadstat rests on the same library as Hansa, and pandas does not."""
    found, frame = convert(path), pd.read_sas(path)
    for letter, (name, cells) in zip(found.types, found.columns.items(), strict=True):
        assert letter != "n" or not differences(cells, frame[name]), name


def filled(cells):
    return [cell for cell in cells if cell is not None and str(cell).strip()]


@samples(".xlsx", ".xlsm")
def test_each_cell_of_a_workbook_is_what_openpyxl_finds(path):
    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (KeyError, TypeError, ValueError) as error:
        pytest.skip(f"openpyxl cannot read it: {error}")
    for sheet in book.worksheets:
        for merged in list(sheet.merged_cells.ranges):
            sheet.unmerge_cells(str(merged))
            for row in range(merged.min_row + 1, merged.max_row + 1):
                if filled(cell.value for cell in sheet[row]):
                    sheet.cell(
                        row, merged.min_col, sheet.cell(merged.min_row, merged.min_col).value
                    )
        found = convert(path, sheet.title, whole=True)
        rows = dict(zip(found.lines, found.rows, strict=True))
        has_foot = any("note or a total" in warning for warning in found.warnings)
        for row in sheet.iter_rows():
            expected = filled(cell.value for cell in row if cell.data_type != "e")
            # A number that is too large for its date format is an error only to openpyxl.
            if "overflow" in path.name or (has_foot and row[0].row > max(rows)):
                continue
            assert not differences(filled(rows.get(row[0].row, [])), expected), row[0].row
