"""Copies the arrays of a .npy or .npz file to a Parquet file, which is then read as any other.

Each array becomes a column, and a matrix becomes a column of lists. Nothing is ever unpickled.
"""

import shutil
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from streamauc._arrays import Array
from streamauc._cli.reading.paths import temporary_path

#: About this many values are in memory at a time.
_CHUNK_VALUES = 1 << 19
_ZIP_SIGNATURE = b"PK"
#: This is the size of a string of 256 characters.
_MAX_NARROW_BYTES = 1024
_NO_PLAIN_ARRAY = (
    "is no array or holds Python objects, which are never unpickled; save numbers or strings, as "
    "with astype(float) or astype(str)"
)

_Opener = Callable[[], IO[bytes]]


class ArraysCopy(NamedTuple):
    """Arrays that have been copied to a Parquet file."""

    path: Path
    #: For each array that is not among the columns, a phrase that names it and says why.
    left_out: list[str]


class _Header(NamedTuple):
    """What the start of a .npy file says of its array."""

    rows: int
    #: Whether each row has several values or a long text, so that it is costly to copy.
    is_wide: bool


def copy_to_parquet(
    name: str, path: Path, scratch: Path, choose: Callable[[list[str]], set[str]]
) -> ArraysCopy:
    """Copy the arrays that make a table. Others, such as settings, are never unpacked.

    `choose` takes the arrays' names, and returns those that are likely to be read.
    """
    copy = temporary_path(scratch, ".parquet")
    try:
        with ExitStack() as stack:
            openers = _array_openers(path, stack)
            rows, left_out = _choose_arrays(name, openers, choose(list(openers)))
            files = {}
            for key, opener in openers.items():
                if key not in left_out:
                    files[key] = _unpacked(opener, scratch) if _is_archive(path) else path
        _write_parquet(files, rows, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{name} cannot be read: {error}; save it again") from None
    except pa.ArrowException as error:
        raise ValueError(f"{name} cannot be read: {error}; save numbers or strings") from None
    return ArraysCopy(copy, list(left_out.values()))


def _is_archive(path: Path) -> bool:
    """Return whether a file is a .npz archive, whatever its name."""
    with path.open("rb") as file:
        return file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE


def _array_openers(path: Path, stack: ExitStack) -> dict[str, _Opener]:
    """Return a function that opens each array's .npy file, by the array's name."""
    if not _is_archive(path):
        return {"array": lambda: path.open("rb")}
    archive = stack.enter_context(zipfile.ZipFile(path))
    return {
        member.removesuffix(".npy"): partial(archive.open, member) for member in archive.namelist()
    }


def _choose_arrays(
    name: str, openers: dict[str, _Opener], wanted: set[str]
) -> tuple[int, dict[str, str]]:
    """Return the table's length, and for each array that is left out, a phrase that says why.

    The length is the commonest among the `wanted` arrays, or if there are none, among all.
    """
    headers = {}
    left_out = {}
    for key, opener in openers.items():
        try:
            header = _read_header(opener)
        except ValueError as error:
            left_out[key] = f"{key!r} {error}"
            continue
        if header.is_wide and key not in wanted and len(openers) > 1:
            left_out[key] = f"{key!r} is wide, so it is read only if a flag names it"
        else:
            headers[key] = header
    if not headers:
        reasons = "; ".join(left_out.values()) or "it is empty"
        raise ValueError(f"{name} has no rows: {reasons:.500}")

    lengths = Counter(headers[key].rows for key in wanted & headers.keys() or headers)
    rows = max(lengths, key=lambda length: (lengths[length], length))
    for key, header in headers.items():
        if header.rows != rows:
            left_out[key] = f"{key!r} has {header.rows:,} rows, not {rows:,}"
    return rows, left_out


def _read_header(opener: _Opener) -> _Header:
    """Read only an array's header. The caller puts the array's name before an error's message."""
    with opener() as file:
        try:
            if npy.read_magic(file) == (1, 0):
                shape, _, dtype = npy.read_array_header_1_0(file)
            else:
                shape, _, dtype = npy.read_array_header_2_0(file)
        except ValueError:
            raise ValueError(_NO_PLAIN_ARRAY) from None
    if dtype.hasobject:
        raise ValueError(_NO_PLAIN_ARRAY)
    if len(shape) not in (1, 2) or 0 in shape:
        raise ValueError(f"has the shape {shape}; save a row for each prediction")
    is_matrix = len(shape) == 2 and shape[1] > 1
    is_long_text = dtype.names is None and dtype.itemsize > _MAX_NARROW_BYTES
    return _Header(shape[0], is_wide=is_matrix or is_long_text)


def _unpacked(opener: _Opener, scratch: Path) -> Path:
    """Copy an array out of its archive, so that it can be mapped into memory."""
    copy = temporary_path(scratch)
    with opener() as packed, copy.open("wb") as unpacked:
        shutil.copyfileobj(packed, unpacked)
    return copy


def _map_array(path: Path) -> Array:
    """Map an array into memory. Raise EOFError if it has fewer values than its header says."""
    try:
        array: Array = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError:
        raise EOFError("an array is cut short") from None
    return array


def _write_parquet(files: dict[str, Path], rows: int, path: Path) -> None:
    """Write arrays of one length as the columns of a Parquet file, a chunk at a time."""
    from pyarrow import parquet

    values = sum(_map_array(file).size for file in files.values())
    chunk_rows = max(_CHUNK_VALUES * rows // values, 1)
    schema = _read_chunk(files, 0, 1).schema
    with parquet.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
        for start in range(0, rows, chunk_rows):
            writer.write_table(_read_chunk(files, start, start + chunk_rows))


def _read_chunk(files: dict[str, Path], start: int, stop: int) -> pa.Table:
    """Read some rows of all the arrays. A structured array gives a column for each field."""
    columns = {}
    for key, file in files.items():
        # Each chunk is mapped anew, or the pages that have been read would stay in memory.
        chunk = _map_array(file)[start:stop]
        if chunk.dtype.names:
            for field in chunk.dtype.names:
                columns[field] = _to_arrow(chunk[field])
        else:
            columns[key] = _to_arrow(chunk)
    return pa.table(columns)


def _to_arrow(values: Array) -> pa.Array:
    """Convert an array to a type that Parquet holds and DuckDB reads."""
    width = values[0].size if values.ndim > 1 else 1
    if width > 1:
        return pa.FixedSizeListArray.from_arrays(_to_arrow(values.ravel()), width)
    if values.dtype.type is np.bytes_:
        values = np.char.decode(values, "utf-8", "backslashreplace")
    if values.dtype.type is np.float16:
        values = values.astype(np.float32)
    native = values.dtype.newbyteorder("=")
    return pa.array(np.ascontiguousarray(values.ravel(), native))
