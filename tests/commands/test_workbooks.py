"""Workbooks as people keep them."""

import datetime
import re
import zipfile

import openpyxl
import pytest
import xlsxwriter
from conftest import last, lines, refused, run
from converter import convert
from servers import workers

ROWS = [["site", "dose"], ["a", 1], ["a", 2], ["b", 4]]
MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
SHEET = "xl/worksheets/sheet1.xml"


def save(path, hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name.lstrip("_"))
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def rewrite(path, change, slash="/"):
    """`change` is given each part's name and text."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name.replace("/", slash), change(name, text))
    return path


def with_sheet(path, xml):
    return rewrite(save(path, data=ROWS), lambda name, text: xml if name == SHEET else text)


def with_cells(path, rows):
    return with_sheet(path, f'<worksheet xmlns="{MAIN}"><sheetData>{rows}</sheetData></worksheet>')


def total(path, *flags, column="dose"):
    return last("analyze", "sum", path, "--client-column=site", "--column", column, *flags)[
        "result"
    ]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def test_a_sheet_is_never_guessed_among_several_tables(path):
    twice, thrice = ([ROWS[0], *([a, b * n] for a, b in ROWS[1:])] for n in (2, 3))
    save(path, hidden=["old"], old=thrice, First=ROWS, _1=twice)
    said = refused("data", path)
    assert "'First', '1'" in said and "--sheet" in said and "'old' (hidden), 1 'First'" in said
    found = [total(path, "--sheet", name) for name in ("first", "2", "1", "old")]
    assert found == [7, 14, 14, 21]
    assert "no sheet '3'" in refused("data", path, "--sheet=3")


def test_the_only_table_is_found_among_notes_charts_and_hidden_sheets(path):
    with xlsxwriter.Workbook(path) as book:
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=Data!$B$2:$B$4"})
        book.add_chartsheet("Chart").set_chart(chart)
        book.add_worksheet("About").write_column("A1", ["A trial", "Do not edit"])
        book.add_worksheet("Blank")
        for name in "Lists", "Data":
            sheet = book.add_worksheet(name)
            for place, row in enumerate(ROWS[: 3 + (name == "Data")]):
                sheet.write_row(place, 0, row)
        book.get_worksheet_by_name("Lists").hide()
    assert total(path) == 7
    assert "the sheet 'Data' is read" in run("data", path).stderr
    assert "'Chart' has no cells" in refused("data", path, "--sheet=1")


def test_only_a_workbook_takes_a_sheet_but_its_model_takes_any_table(path, table, tmp_path):
    rows = [line.split(",") for line in table.read_text().splitlines()]
    flags = ["--client-column=site", "--label=outcome", "--drop=score", "--rounds=2"]
    save(path, other=ROWS, visits=rows)
    run("train", path, "--sheet=visits", *flags, "--out", tmp_path / "run")
    assert lines("predict", tmp_path / "run", table) == lines("predict", tmp_path / "run", path)
    assert last("eval", tmp_path / "run", table)["accuracy"] > 0
    assert "--sheet is for workbooks" in refused("data", table, "--sheet=1", status=2)
    assert last("data", path, table, "--sheet=2")["rows"] == 240


def test_a_model_takes_a_workbook_that_lacks_its_sheet(path, table, tmp_path):
    rows = [line.split(",") for line in table.read_text().splitlines()]
    trained, fitted, new = tmp_path / "run", tmp_path / "fit", tmp_path / "new.xlsx"
    flags = [save(path, other=ROWS, visits=rows), "--sheet=visits", "--client-column=site"]
    run("train", *flags, "--label=outcome", "--drop=score", "--rounds=2", "--out", trained)
    run("fit", "glm", *flags, "--formula=score ~ age", "--out", fitted)
    save(new, Sheet1=rows)
    for model in trained, fitted:
        assert lines("predict", model, new) == lines("predict", model, table)
        assert "no sheet 'visits'" in refused("predict", model, new, "--sheet=visits")
    # A copy of the training rows is still known.
    assert last("eval", trained, new) == last("eval", trained, path)
    assert "a table on each" in refused("predict", trained, save(new, a=rows, b=rows))


def test_a_heading_on_two_lines_is_shown_as_it_may_be_typed(path):
    save(path, doses=[["site", "Dose\n(mg)"], *ROWS[1:]])
    assert "Dose (mg)" in run("data", path).stdout
    assert last("analyze", "sum", path, "--column=Dose (mg)")["result"] == 7


def test_a_sites_sheet_binds(path, network):
    save(path, shared=[["dose"], *[[2]] * 20], private=[["dose"], *[[5]] * 20])
    site = workers(network.serve("--data", path, "--sheet=shared", "--offer=dose"))
    assert last("analyze", "sum", "--column=dose", *site)["result"] == 40
    said = refused("analyze", "sum", "--column=dose", "--sheet=private", *site)
    assert "has a --sheet of its own" in said


def test_a_table_is_found_among_titles_remarks_totals_and_notes(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:F2", "Doses by site")
        sheet.write_row("C3", ["Exported", "today"])
        sheet.merge_range("C4:C5", "site")
        sheet.merge_range("D4:E4", "Treatment")
        sheet.write_row("D5", ["dose", "arm"])
        sheet.merge_range("C6:C15", "a")
        sheet.merge_range("C16:C25", "b")
        for row in range(20):
            sheet.write_row(5 + row, 3, [row, "xy"[row % 2]])
        sheet.write("H8", "check this")
        sheet.write("C26", "All sites")
        sheet.write_formula("D26", "=SUM(D6:D25)", None, 190)
        sheet.write_formula("D27", "=AVERAGE(D6:D25)", None, 9.5)
        sheet.write("C29", "Source: the pharmacy")
    found = convert(path)
    assert found.rows[0] == ["site", "dose", "arm", ""] and found.types == "-n--"
    assert found.lines == list(range(5, 26))
    assert found.columns["site"] == ["a"] * 10 + ["b"] * 10
    assert total(path) == total(path, "--skip-lines=4") == 190
    said = run("data", path).stderr
    assert "start on line 5" in said and "3 lines left out as a note or a total" in said


def test_a_typed_total_is_left_out_and_a_lone_value_is_not(path):
    assert total(save(path, data=[*ROWS, ["Total", 7], [], ["Checked in May"]])) == 7
    assert len(convert(save(path, data=[*ROWS, ["c"]])).rows) == 5


def test_a_sheet_without_a_header_is_noticed(path):
    save(path, data=ROWS[1:])
    assert "--no-header" in refused("data", path)
    flags = ["--no-header", "--client-column=1", "--column=2"]
    assert last("analyze", "sum", path, *flags)["result"] == 7


@pytest.mark.parametrize("from_1904", [False, True])
def test_formats_make_dates_times_and_codes_of_numbers(path, from_1904):
    day, moment = datetime.date(2024, 2, 1), datetime.datetime(1969, 12, 31, 13, 5, 0)
    cases = [
        (14, day, "2024-02-01"),
        (22, moment, "1969-12-31 13:05:00"),
        ("[$-407]d\\.\\ mmmm\\ yyyy;@", day, "2024-02-01"),
        ("mmm", day, "2024-02-01"),
        ("h:mm", moment, "1969-12-31 13:05:00"),
        ("h:mm AM/PM", datetime.time(13, 5), "13:05:00"),
        ("mm:ss.0", datetime.time(0, 1, 2, 500000), "00:01:02.500"),
        ("[h]:mm", datetime.timedelta(hours=36, minutes=15), "36:15:00"),
        ("00000", 2139, "02139"),
        ("000.0", 38.95, "038.95"),
        ('0.0" days"', 1.25, "1.25"),
        ("General\\d", 3, "3"),
        ("[Red]0.00E+00", 1e-7, "0.0000001"),
        ("0%", 0.12, "0.12"),
        ('_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_)', 1200, "1200"),
        ("@", "038.9", "038.9"),
        (0, True, "TRUE"),
        (0, 1e17, "100000000000000000"),
    ]
    with xlsxwriter.Workbook(path, {"date_1904": from_1904}) as book:
        sheet = book.add_worksheet()
        for row, (code, value, _) in enumerate(cases):
            sheet.write(row, 0, value, book.add_format({"num_format": code}))
    assert convert(path, whole=True).rows == [[text] for *_, text in cases]


def test_the_first_days_of_1900(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_column("A1", [1, 59, 61], book.add_format({"num_format": 14}))
    assert convert(path, whole=True).rows == [["1900-01-01"], ["1900-02-28"], ["1900-03-01"]]


def test_strings_of_every_kind_in_the_strict_form_with_prefixes(path):
    cells = [
        '<c t="inlineStr"><is><r><t>東</t></r><r><t xml:space="preserve">京 &amp;</t></r>'
        "<rPh><t>トウキョウ</t></rPh></is></c>",
        '<c t="str"><f>A1</f><v>a_x000D_b _x005F_x0041_ _xD83D__xDE00_</v></c>',
        '<c t="d"><v>2024-02-01T13:05:00Z</v></c>',
        '<c t="d"><v>2024-02-01T00:00:00.000</v></c>',
        "<c><v>38.899999999999999</v></c>",
        '<c s="0"/><c r="G1" t="s"><v>0</v></c>',
    ]
    with_cells(path, f"<row>{''.join(cells)}</row>")

    def make_strict(name, text):
        text = text.replace("schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org/ooxml")
        if MAIN not in text:
            return text
        text = text.replace(f'xmlns="{MAIN}"', 'xmlns:x="http://purl.oclc.org/ooxml/main"')
        return re.sub(r"<(/?)(\w+[ />])", r"<\1x:\2", text)

    with xlsxwriter.Workbook(other := path.with_name("strings.xlsx")) as book:
        book.add_worksheet().write("A1", "shared")
    sheet = zipfile.ZipFile(path).read(SHEET).decode()
    rewrite(other, lambda name, text: make_strict(name, sheet if name == SHEET else text))
    texts = ["東京 &", "a\rb _x0041_ 😀", "2024-02-01 13:05:00", "2024-02-01", "38.9", "", "shared"]
    assert convert(other, whole=True).rows == [texts]


def test_errors_and_formulas_without_results_are_missing_and_named(path):
    save(path, data=[*ROWS, ["b", "=B2*2"], ["b", "#DIV/0!"], ["b", "#N/A"], ["b", 8]])
    found = convert(path)
    assert found.columns["dose"] == ["1", "2", "4", "", "", "", "8"] and found.types == "-n"
    assert "1 cell is" in found.warnings[0] and "#DIV/0! in B6" in found.warnings[0]
    assert "no saved result (first B5)" in found.warnings[1]
    for result, expected in (0, ""), (6, "6"):
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            sheet.write_column("A1", ["dose", 3])
            sheet.write_formula("A3", "=A2*2", None, result)
        assert convert(path).columns["dose"] == ["3", expected]


def test_numbers_kept_as_text_go_with_real_ones(path):
    save(path, data=[*ROWS, ["b", 1.234], ["b", "0,5"]])
    assert total(path, "--decimal=comma") == pytest.approx(8.734)
    assert total(save(path, data=[*ROWS, ["b", 1.234], ["b", "0.5"]])) == pytest.approx(8.734)


@pytest.mark.parametrize(
    ("old", "new", "slash"),
    [
        ("", "", "\\"),
        ('Target="/xl/worksheets', 'Target=".././xl/worksheets', "/"),
        ('<c r="A2"', '<c xmlns:r="urn:r" r="A2"', "/"),
    ],
)
def test_parts_and_cells_are_found_however_they_are_named(path, old, new, slash):
    with zipfile.ZipFile(save(path, data=ROWS)) as archive:
        assert any(old in archive.read(name).decode() for name in archive.namelist())
    rewrite(path, lambda _, text: text.replace(old, new), slash)
    assert convert(path).rows == [list(map(str, row)) for row in ROWS]


def test_a_long_tag_may_come_late_in_a_large_sheet(path):
    """Expat 2.6 and later put such a tag off."""
    ranges = " ".join(f"A{row}" for row in range(1, 150_000))
    more = "</sheetData>" + " " * 5_000_000 + f'<conditionalFormatting sqref="{ranges}"/>'
    rewrite(save(path, data=ROWS), lambda _, text: text.replace("</sheetData>", more))
    assert total(path) == 7


def test_far_cells_cost_nothing(path):
    far = '<row r="1048576"><c r="XFD1048576"><v>2</v></c></row>'
    with_cells(path, f'<row><c t="str"><v>a</v></c></row><row><c><v>1</v></c></row>{far}')
    assert convert(path, whole=False).rows[-1] == ["", "2"]


@pytest.mark.parametrize(
    ("xml", "said"),
    [
        ('<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><a>&b;</a>', "DOCTYPE"),
        ("<a>" * 1000, "nest too deeply"),
        ('<a b="' + "c" * 5_000_000, "a tag does not end"),
        ("<sheetData><row>", "no element found"),
        ('<sheetData><row><c t="s"><v>99</v></c></row></sheetData>', "A1 of 'data' has no such"),
        ('<sheetData><c r="ZZZZ1"/></sheetData>', "outside its grid"),
        ("<sheetData>" + '<c r="A1"><v>1</v></c>' * 2 + "</sheetData>", "two values"),
    ],
    ids=range(7),
)
def test_a_damaged_sheet_is_refused(path, xml, said):
    assert said in refused("data", with_sheet(path, xml))


def test_a_workbook_may_not_unpack_without_end(path):
    archive = bytearray(save(path, data=ROWS).read_bytes())
    size = archive.rindex(SHEET.encode()) - 22
    for stated, said in (2**31, "unpacks past the limit"), (100, "cannot be read as a workbook"):
        archive[size : size + 4] = stated.to_bytes(4, "little")
        path.write_bytes(archive)
        assert said in refused("data", path)


def test_one_string_may_not_be_repeated_without_end(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_row("A1", ["a", "b", "LONG"])
    row = '<row><c><v>1</v></c><c t="s"><v>2</v></c></row>'
    changes = {"LONG": "x" * 3_000_000, "</sheetData>": row * 100 + "</sheetData>"}
    rewrite(path, lambda _, text: re.sub("|".join(changes), lambda at: changes[at[0]], text))
    assert "unpacks past the limit" in refused("analyze", "count", path, "--client-column=a")


def test_other_spreadsheets_and_archives_are_named_with_the_cure(tmp_path):
    for name, part, said in [
        ("a.ods", "META-INF/manifest.xml", "save it as .xlsx"),
        ("a.zip", "table.csv", "unpack it"),
    ]:
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr(part, "a")
        assert said in refused("data", tmp_path / name)
    for name, start, said in [
        ("a.xls", b"\xd0\xcf\x11\xe0", "save it as .xlsx"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0", "with no password"),
        ("b.xlsx", b"PK\3\4", "not a whole zip archive"),
        ("a.parquet", b"PAR1", "Python"),
    ]:
        (tmp_path / name).write_bytes(start + bytes(600))
        assert said in refused("data", tmp_path / name)
