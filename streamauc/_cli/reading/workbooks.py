"""Copies one sheet of an Excel workbook to a CSV file, which is then read as any other."""

import csv
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from streamauc._cli.parsing import as_label
from streamauc._cli.reading.paths import temporary_path

#: A workbook is read whole, so its size once unpacked is limited, and so is that of the sheet.
_MAX_UNPACKED_BYTES = 200_000_000
_MAX_SHEET_VALUES = 20_000_000
#: A sheet is searched for a table in this many rows and columns.
_SEARCHED = 200
#: What zipfile and openpyxl raise for a damaged workbook.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, SyntaxError, ValueError, OSError)


class SheetCopy(NamedTuple):
    """A sheet that has been copied to a CSV file."""

    path: Path
    #: The titles of the sheets that could be meant. The copy is of the first.
    candidates: list[str]


def copy_to_csv(name: str, path: Path, title: str | None, scratch: Path) -> SheetCopy:
    """Copy the sheet that has this `title`, or without one, the first that holds a table."""
    import openpyxl

    try:
        _check_size(path)
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # openpyxl warns about styles and the like
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            candidates = _candidates(sheets, title)
            rows = _rows_of(sheets[candidates[0]]) if candidates else []
    except _DAMAGE as error:
        raise ValueError(f"{name} cannot be read as a workbook: {error}; save it as CSV") from None

    all_titles = f"{', '.join(map(repr, sheets)):.500}"
    if not candidates:
        raise ValueError(f"{name} has no sheet {title!r}. Its sheets are {all_titles}")
    if not any(rows):
        raise ValueError(
            f"{name}: the sheet {candidates[0]!r} is empty; choose from {all_titles} by --sheet"
        )
    copy = temporary_path(scratch, ".csv")
    _write_csv(rows, copy)
    return SheetCopy(copy, candidates)


def _check_size(path: Path) -> None:
    """Refuse a workbook that is too large to read whole."""
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > _MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to over {_MAX_UNPACKED_BYTES // 10**6} MB")


def _candidates(sheets: dict[str, Any], wanted: str | None) -> list[str]:
    """Return the titles of the sheets that could be meant.

    A sheet of text alone is likely notes, so it counts only if no sheet has numbers.
    """
    if wanted:
        return [title for title in sheets if title.casefold() == wanted.casefold()]
    with_rows = []
    with_numbers = []
    for title, sheet in sheets.items():
        sheet.reset_dimensions()  # some programs store a wrong size for the sheet
        corner = sheet.iter_rows(max_row=_SEARCHED, max_col=_SEARCHED, values_only=True)
        rows = [values for values in map(_filled, corner) if values]
        if len(rows) > 1:
            with_rows.append(title)
            if any(map(_has_number, rows)):
                with_numbers.append(title)
    return with_numbers or with_rows or list(sheets)[:1]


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
    return rows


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
