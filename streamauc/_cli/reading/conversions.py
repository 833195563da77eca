"""Copies workbooks and NumPy's arrays into files that DuckDB reads."""

import csv
import shutil
import warnings
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamauc._cli.parsing import as_label
from streamauc._cli.reading.paths import fresh

#: A workbook is read whole, so these limit its bytes once unpacked, and the cells of the sheet.
MAX_WORKBOOK_BYTES, MAX_CELLS = 200_000_000, 20_000_000
_DAMAGED = zipfile.BadZipFile, zlib.error, EOFError
_CHUNK_VALUES = 1 << 19
#: The rows and the columns in which a sheet is searched for a table.
_SEARCHED = 200


def workbook_as_csv(
    name: str, path: Path, sheet: str | None, scratch: Path
) -> tuple[Path, list[str]]:
    """Also gives the titles of the sheets that could be meant. The first of them is the copy."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_WORKBOOK_BYTES:
            raise ValueError(f"it unpacks to over {MAX_WORKBOOK_BYTES // 10**6} MB")
        # Its warnings are about styles and the like.
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheets = {own.title: own for own in book.worksheets}
            if sheet:
                titles = [title for title in sheets if title.casefold() == sheet.casefold()]
            else:
                titles = _with_tables(sheets) or list(sheets)[:1]
            rows = _rows_of(sheets[titles[0]]) if titles else []
    except (*_DAMAGED, KeyError, SyntaxError, ValueError, OSError) as error:
        raise ValueError(f"{name} cannot be read as a workbook: {error}; save it as CSV") from None
    listed = f"{', '.join(map(repr, sheets)):.500}"
    if not titles:
        raise ValueError(f"{name} has no sheet {sheet!r}. Its sheets are {listed}")
    if not any(rows):
        raise ValueError(
            f"{name}: the sheet {titles[0]!r} is empty; choose from {listed} by --sheet"
        )
    # Rows above the first with two cells stay short, so that they are seen to be a title.
    width = max(map(len, rows))
    start = next((i for i, row in enumerate(rows) if len(row) - row.count(None) > 1), 0)
    with (copy := fresh(scratch, ".csv")).open("w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text)
        writer.writerows([cell for cell in row if cell is not None] for row in rows[:start])
        writer.writerows(row + [None] * (width - len(row)) for row in rows[start:])
    return copy, titles


def _with_tables(sheets: dict[str, Any]) -> list[str]:
    """The titles of the sheets that hold rows. Those of text alone, as notes are, come last."""
    filled, tables = [], []
    for title, sheet in sheets.items():
        sheet.reset_dimensions()
        rows = sheet.iter_rows(max_row=_SEARCHED, max_col=_SEARCHED, values_only=True)
        rows = [row for row in rows if any(cell is not None for cell in row)]
        if len(rows) > 1:
            filled.append(title)
            if any(_is_number(cell) for row in rows for cell in row):
                tables.append(title)
    return tables or filled


def _is_number(cell: Any) -> bool:
    return cell is not None and not isinstance(as_label(str(cell)), str)


def _rows_of(sheet: Any) -> list[list[Any]]:
    sheet.reset_dimensions()  # some programs write wrong ones
    rows, width = [], 0
    for row in map(list, sheet.iter_rows(values_only=True)):
        while row and row[-1] is None:
            row.pop()
        rows.append(row)
        width = max(width, len(row))
        if width * len(rows) > MAX_CELLS:
            raise ValueError(f"the sheet has over {MAX_CELLS:,} cells")
    return rows


def arrays_as_parquet(name: str, path: Path, scratch: Path) -> tuple[Path, list[str]]:
    """Each array is a column, of lists if it is a matrix. Also says which are not, and why."""
    from pyarrow import parquet

    files, lengths, left_out = _unpacked(name, path, scratch), {}, []
    for key, file in files.items():
        try:
            lengths[key] = len(_mapped(file))
        except ValueError as error:
            left_out.append(f"{key!r} {error}")
    often = Counter(lengths.values())
    if not (rows := max(often, key=lambda length: (often[length], length), default=0)):
        raise ValueError(f"{name} has no rows: {'; '.join(left_out) or 'it is empty':.500}")
    left_out += [f"{key!r} has {n:,} rows, not {rows:,}" for key, n in lengths.items() if n != rows]
    files = {key: files[key] for key, length in lengths.items() if length == rows}

    def table(chunk: slice) -> Any:
        # Each chunk is mapped anew, or the pages that have been read would stay in memory.
        columns: dict[str, Any] = {}
        for key, file in files.items():
            part = _mapped(file)[chunk]
            fields = {field: part[field] for field in part.dtype.names or ()} or {key: part}
            columns |= {field: _column(values) for field, values in fields.items()}
        return pa.table(columns)

    step = max(_CHUNK_VALUES * rows // sum(_mapped(file).size for file in files.values()), 1)
    copy, plain = fresh(scratch, ".parquet"), {"compression": "none", "use_dictionary": False}
    try:
        with parquet.ParquetWriter(copy, table(slice(1)).schema, **plain) as writer:
            for start in range(0, rows, step):
                writer.write_table(table(slice(start, start + step)))
    except pa.ArrowException as error:
        raise ValueError(f"{name} cannot be read: {error}; save numbers or strings") from None
    return copy, left_out


def _unpacked(name: str, path: Path, scratch: Path) -> dict[str, Path]:
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return {"array": path}
    files = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                files[member.removesuffix(".npy")] = copy = fresh(scratch)
                with archive.open(member) as packed, copy.open("wb") as file:
                    shutil.copyfileobj(packed, file)
    except _DAMAGED as error:
        raise ValueError(f"{name} cannot be read: {error}; save it again") from None
    return files


def _mapped(path: Path) -> Any:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError):
        raise ValueError(
            "is cut short or holds Python objects, which are never unpickled; save numbers or "
            "strings, as with astype(float) or astype(str)"
        ) from None
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"has the shape {array.shape}; save a row for each prediction")
    return array


def _column(values: Any) -> Any:
    if values.ndim > 1 and values[0].size > 1:
        return pa.FixedSizeListArray.from_arrays(_column(values.ravel()), values[0].size)
    if values.dtype.char == "S":
        values = np.char.decode(values, "utf-8", "backslashreplace")
    usable = np.float32 if values.dtype.char == "e" else values.dtype.newbyteorder("=")
    return pa.array(np.ascontiguousarray(values.ravel(), usable))
