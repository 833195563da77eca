"""Copies one sheet of an Excel workbook to a CSV file, which is then read as any other."""

import csv
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from streamauc._cli.parsing import as_label
from streamauc._cli.reading.paths import temporary_path

#: A workbook is read whole, so its size once unpacked is limited, and so is that of the sheet.
_MAX_UNPACKED_BYTES = 200_000_000
_MAX_SHEET_VALUES = 20_000_000
#: These are Excel's own limits.
_MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
#: A sheet is searched for a table in this many rows and columns.
_SEARCHED = 200
#: What zipfile and openpyxl raise for a damaged workbook.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, SyntaxError, ValueError, OSError)

_CHUNK_BYTES = 1 << 20
# These match the tags that start a cell and a formula in a sheet's XML.
_CELL_TAG = re.compile(rb"<(?:\w+:)?c[ />]")
_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ />]")


class SheetCopy(NamedTuple):
    """A sheet that has been copied to a CSV file."""

    path: Path
    #: The titles of the sheets that could be meant. The copy is of the first.
    candidates: list[str]
    #: For each column that has formulas without values, by its position, the first such cell.
    uncomputed: dict[int, str]


def copy_to_csv(name: str, path: Path, title: str | None, scratch: Path) -> SheetCopy:
    """Copy the sheet that has this `title`, or else the first visible one that holds a table."""
    try:
        _check_size(path)
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # openpyxl warns about styles and the like
            book = _load(file, with_formulas=False)
            candidates = _candidates(book, title)
            rows = _rows_of(book[candidates[0]]) if candidates else []
            uncomputed = {}
            if rows and any(map(_FORMULA_TAG.search, _xml_of_sheets(path))):
                formulas = _load(file, with_formulas=True)
                uncomputed = _uncomputed(book[candidates[0]], formulas[candidates[0]])
    except _DAMAGE as error:
        raise ValueError(f"{name} cannot be read as a workbook: {error}; save it as CSV") from None

    all_titles = f"{', '.join(_describe(book[sheet]) for sheet in book.sheetnames):.500}"
    if not candidates:
        wanted = f"sheet {title!r} of cells" if title else "visible sheet of cells"
        raise ValueError(f"{name} has no {wanted}. Its sheets are {all_titles}")
    if not any(rows):
        raise ValueError(
            f"{name}: the sheet {candidates[0]!r} is empty; choose from {all_titles} by --sheet"
        )
    copy = temporary_path(scratch, ".csv")
    _write_csv(rows, copy)
    return SheetCopy(copy, candidates, uncomputed)


def _load(file: IO[bytes], with_formulas: bool) -> Any:
    """Open a workbook. A cell that has a formula gives either that or its saved value."""
    import openpyxl

    try:
        return openpyxl.load_workbook(
            file, read_only=True, data_only=not with_formulas, keep_links=False
        )
    except AttributeError:  # this is how openpyxl fails on a chart's sheet that has no drawing
        raise ValueError("it has a sheet for a chart that is empty or damaged") from None


def _check_size(path: Path) -> None:
    """Refuse a workbook that is too large to read whole, before openpyxl builds any of it."""
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > _MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to over {_MAX_UNPACKED_BYTES // 10**6} MB")

    cells = 0
    cells_in_row = 0
    for chunk in _xml_of_sheets(path):
        cells_in_chunk = len(_CELL_TAG.findall(chunk))
        cells += cells_in_chunk
        cells_in_row = 0 if b"row>" in chunk else cells_in_row + cells_in_chunk
        if cells_in_row > _MAX_COLUMNS:
            raise ValueError(f"a row has over {_MAX_COLUMNS:,} cells")
        if cells > _MAX_SHEET_VALUES:
            raise ValueError(f"it has over {_MAX_SHEET_VALUES:,} cells")


def _xml_of_sheets(path: Path) -> Iterator[bytes]:
    """Yield the XML of all sheets, in chunks."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if "worksheets/" in member:
                with archive.open(member) as xml:
                    yield from iter(lambda: xml.read(_CHUNK_BYTES), b"")


def _describe(sheet: Any) -> str:
    """Name a sheet, and say so if it is hidden or a chart."""
    if not hasattr(sheet, "iter_rows"):
        return f"{sheet.title!r} (a chart)"
    return repr(sheet.title) if sheet.sheet_state == "visible" else f"{sheet.title!r} (hidden)"


def _candidates(book: Any, wanted: str | None) -> list[str]:
    """Return the titles of the sheets that could be meant. A hidden one must be asked for.

    A sheet of text alone is likely notes, so it counts only if no sheet has numbers.
    """
    if wanted:
        titles = [sheet.title for sheet in book.worksheets]
        return [title for title in titles if title.casefold() == wanted.casefold()]
    visible = {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}
    with_rows = []
    with_numbers = []
    for title, sheet in visible.items():
        sheet.reset_dimensions()  # some programs store a wrong size for the sheet
        corner = sheet.iter_rows(max_row=_SEARCHED, max_col=_SEARCHED, values_only=True)
        rows = [values for values in map(_filled, corner) if values]
        if len(rows) > 1:
            with_rows.append(title)
            if any(map(_has_number, rows)):
                with_numbers.append(title)
    return with_numbers or with_rows or list(visible)[:1]


def _filled(row: list[Any]) -> list[Any]:
    """Return a row without its empty values."""
    return [value for value in row if value is not None]


def _has_number(row: list[Any]) -> bool:
    """Return whether a row has a number or a boolean, even one that is stored as text."""
    return any(not isinstance(as_label(str(value)), str) for value in row)


def _rows_of(sheet: Any) -> list[list[Any]]:
    """Read a whole sheet. Each row ends at its last value."""
    sheet.reset_dimensions()
    rows = []
    width = 0
    for values in sheet.iter_rows(values_only=True):
        row = list(values)
        while row and row[-1] is None:
            row.pop()
        rows.append(row)
        width = max(width, len(row))
        if width * len(rows) > _MAX_SHEET_VALUES:
            raise ValueError(f"the sheet has over {_MAX_SHEET_VALUES:,} cells")
        if len(rows) > _MAX_ROWS:
            raise ValueError(f"the sheet has over {_MAX_ROWS:,} rows")
    return rows


def _uncomputed(sheet: Any, with_formulas: Any) -> dict[int, str]:
    """Return the first formula without a value in each column, by the column's position.

    Libraries that write workbooks do not work formulas out. Some save no value, and others save 0
    for every one, so a column of formulas that has nothing but 0 counts too.
    """
    with_formulas.reset_dimensions()
    without_value: dict[int, str] = {}
    first_formula: dict[int, str] = {}
    not_all_zero = set()
    rows = zip(sheet.iter_rows(), with_formulas.iter_rows(), strict=True)
    for cells, formulas in rows:
        for position, (cell, formula) in enumerate(zip(cells, formulas, strict=True)):
            if cell.data_type == "n" and cell.value:
                not_all_zero.add(position)
            if formula.data_type != "f":
                continue
            first_formula.setdefault(position, formula.coordinate)
            # A formula that gives empty text has no value either, but its type is not a number's.
            if cell.value is None and cell.data_type == "n":
                without_value.setdefault(position, formula.coordinate)
            if cell.value != 0 or cell.value is False:
                not_all_zero.add(position)
    all_zero = {key: cell for key, cell in first_formula.items() if key not in not_all_zero}
    return all_zero | without_value


def _write_csv(rows: list[list[Any]], path: Path) -> None:
    """Write the rows at one width, except that a title stays short so that DuckDB skips it."""
    width = max(map(len, rows))
    # The table starts at the first row that has two values.
    start = next((number for number, row in enumerate(rows) if len(_filled(row)) > 1), 0)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for row in rows[:start]:
            writer.writerow(_filled(row))
        for row in rows[start:]:
            writer.writerow(row + [None] * (width - len(row)))
