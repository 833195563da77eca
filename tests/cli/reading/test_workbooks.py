"""The sheet of a workbook that holds a table is read, and a damaged workbook is refused."""

import datetime
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from command import json_of, refusal, written
from four_rows import FRAME
from openpyxl.chart import BarChart


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    book.active.append(["Results for May"])
    book.active.append([])
    book.active.append(["Label", "Score", "Day", "Note"])
    for label, score in FRAME.itertuples(index=False):
        book.active.append([bool(label), score, datetime.datetime(2024, 5, 2)])
    return book


def saved(book):
    book.save("rows.xlsx")
    return "rows.xlsx"


def test_a_table_is_read_below_its_title(book):
    found = json_of(saved(book), "--time", "day")
    assert found["auc"] == 0.75
    assert found["by_time"][0]["time"][:10] == "2024-05-02"
    assert found["warnings"] == []


def test_sheets_of_notes_and_empty_sheets_are_passed_over(book):
    notes = book.create_sheet("Notes", 0)
    notes.append(["Made by the risk team"])
    notes.append(["Scores are probabilities"])
    book.create_sheet("Empty")
    assert json_of(saved(book))["auc"] == 0.75


def test_one_of_several_tables_must_be_named(book):
    june = book.create_sheet("June")
    june.append(["label", "score"])
    june.append([1, 0.5])
    name = saved(book)
    assert "--sheet 'Sheet' or --sheet 'June'" in refusal("report", name)
    assert "Its sheets are 'Sheet', 'June'" in refusal("report", name, "--sheet", "July")
    assert json_of(name, "--as-is")["auc"] == 0.75
    assert json_of(name, "--sheet", "june")["n"] == 1

    apart = name, "--label-file", name, "--sheet", "June"
    assert "--label-sheet 'June'" in refusal("report", *apart)
    assert json_of(*apart, "--label-sheet", "June")["n"] == 1


def test_text_with_a_workbooks_name_is_refused():
    assert "as a workbook" in refusal("report", written("label,score\n", "text.xlsx"))


@pytest.mark.parametrize("name", ["rows.xlsx", "rows.npz"])
def test_a_damaged_archive_is_refused(name):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", str(list(range(999))))
    content = bytearray(Path(name).read_bytes())
    content[49:58] = b"\xff" * 9  # the start of the compressed data
    assert "cannot be read" in refusal("report", written(bytes(content), name))


@pytest.mark.slow
def test_a_workbook_that_unpacks_too_large_is_refused():
    with zipfile.ZipFile("large.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("sheet", bytes(200_000_001))
    assert "over 200 MB" in refusal("report", "large.xlsx")


def test_a_sheet_with_too_many_cells_is_refused():
    book = openpyxl.Workbook()
    book.active["XFD2000"] = 1
    assert "over 20,000,000 cells" in refusal("report", saved(book))


def with_xml_changed(name, old, new):
    """Change the XML of a workbook's first sheet, to get what openpyxl would not write."""
    with zipfile.ZipFile(name) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    members[sheet], count = re.subn(old, new, members[sheet])
    assert count
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def test_a_huge_row_is_refused(book):
    name = with_xml_changed(
        saved(book), b"</sheetData>", b"<row>%s</row></sheetData>" % (b"<c/>" * 10**6)
    )
    assert "a row has over 16,384 cells" in refusal("report", name)


def test_a_huge_row_number_is_refused(book):
    name = with_xml_changed(saved(book), b'<row r="7"', b'<row r="2000000000"')
    assert "over 1,048,576 rows" in refusal("report", name)


def test_a_hidden_sheet_is_read_only_by_its_name(book):
    old = book.create_sheet("Old", 0)
    for row in (["label", "score"], [1, 0.1], [0, 0.9]):
        old.append(row)
    old.sheet_state = "hidden"
    book.active = 1
    assert json_of(saved(book))["auc"] == 0.75
    assert json_of(saved(book), "--sheet", "Old")["auc"] == 0


def test_a_chart_is_passed_over_or_named_as_the_cause(book):
    sheet = book.create_chartsheet("Plot", 0)
    assert "a sheet for a chart that is empty" in refusal("report", saved(book))
    sheet.add_chart(BarChart())
    assert json_of(saved(book))["auc"] == 0.75
    assert "'Plot' (a chart)" in refusal("report", saved(book), "--sheet", "Plot")


EMPTY_VALUE = rb"</f><v ?/>|</f><v></v>"


@pytest.mark.parametrize("flags", [[], ["--drop-missing"]])
@pytest.mark.parametrize(
    ("cells", "value"), [("B5", b""), ("B4 B5 B6 B7", b""), ("B4 B5 B6 B7", b"0")]
)
def test_formulas_that_were_never_worked_out_are_named_as_the_cause(book, cells, value, flags):
    for cell in cells.split():
        book.active[cell] = "=3/10"
    name = with_xml_changed(saved(book), EMPTY_VALUE, b"</f><v>%s</v>" % value)
    cause = f"column 'Score': its formulas, as in cell {cells[:2]}, were saved without their values"
    assert cause in refusal("report", name, *flags)


def test_formulas_do_no_harm_if_they_have_values_or_are_not_used(book):
    book.active["D5"] = "=B5*2"
    assert json_of(saved(book))["auc"] == 0.75
    book.active["B4"] = "=1-1"
    assert json_of(with_xml_changed(saved(book), EMPTY_VALUE, b"</f><v>0</v>"))["auc"] == 0.75
