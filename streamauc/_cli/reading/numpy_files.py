"""Copies the arrays of a .npy or .npz file to a Parquet file, which is then read as any other.

Each array becomes a column, and a matrix becomes a column of lists. Nothing is ever unpickled.
"""

import shutil
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamauc._arrays import Array
from streamauc._cli.reading.paths import temporary_path

#: About this many values are in memory at a time.
_CHUNK_VALUES = 1 << 19
_ZIP_SIGNATURE = b"PK"


class ArraysCopy(NamedTuple):
    """Arrays that have been copied to a Parquet file."""

    path: Path
    #: For each array that is not among the columns, a phrase that names it and says why.
    left_out: list[str]


def copy_to_parquet(name: str, path: Path, scratch: Path) -> ArraysCopy:
    """Copy the arrays that have the commonest length. Others, such as settings, are left out."""
    files = _array_files(name, path, scratch)
    lengths = {}
    left_out = []
    for key, file in files.items():
        try:
            lengths[key] = len(_map_array(file))
        except ValueError as error:
            left_out.append(f"{key!r} {error}")
    if not lengths:
        raise ValueError(f"{name} has no rows: {'; '.join(left_out) or 'it is empty':.500}")

    arrays_of_length = Counter(lengths.values())
    rows = max(arrays_of_length, key=lambda length: (arrays_of_length[length], length))
    columns = {}
    for key, length in lengths.items():
        if length == rows:
            columns[key] = files[key]
        else:
            left_out.append(f"{key!r} has {length:,} rows, not {rows:,}")

    copy = temporary_path(scratch, ".parquet")
    try:
        _write_parquet(columns, rows, copy)
    except pa.ArrowException as error:
        raise ValueError(f"{name} cannot be read: {error}; save numbers or strings") from None
    return ArraysCopy(copy, left_out)


def _array_files(name: str, path: Path, scratch: Path) -> dict[str, Path]:
    """Return a .npy file for each array, by its name. An archive is unpacked into `scratch`."""
    with path.open("rb") as file:
        if file.read(len(_ZIP_SIGNATURE)) != _ZIP_SIGNATURE:
            return {"array": path}
    files = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                copy = temporary_path(scratch)
                with archive.open(member) as packed, copy.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
                files[member.removesuffix(".npy")] = copy
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{name} cannot be read: {error}; save it again") from None
    return files


def _map_array(path: Path) -> Array:
    """Map an array into memory. The caller puts the array's name before an error's message."""
    try:
        array: Array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError):
        raise ValueError(
            "is cut short or holds Python objects, which are never unpickled; save numbers or "
            "strings, as with astype(float) or astype(str)"
        ) from None
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"has the shape {array.shape}; save a row for each prediction")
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
