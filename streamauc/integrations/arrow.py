"""Fills an accumulator from a data frame, a query or a dataset, in one process.

Each source is asked for only the chosen columns, and gives them a batch at a time. It needs none of
pandas, Polars and DuckDB unless their own objects come.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

from streamauc import Accumulator
from streamauc._extras import needs
from streamauc.integrations._frames import ChosenColumns, FrameFeeder

with needs("arrow"):
    import pyarrow as pa
    import pyarrow.dataset as ds

__all__ = ["accumulate"]

_Template = TypeVar("_Template", bound=Accumulator[Any])

#: A batch has at most about this many scores.
_BATCH_SCORES = 1 << 20
#: A column of a Parquet file is read this many bytes at a time.
_READ_BYTES = 1 << 22

#: The columns of some rows, by their names.
_Batch = Mapping[Any, Any]


class _Source(NamedTuple):
    """A frame of any library."""

    names: list[Any]
    #: Takes the names of some columns and the most rows that a batch may have.
    read: Callable[[list[Any], int], Iterator[_Batch]]


def accumulate(
    frame: Any,
    accumulator: _Template,
    *,
    label: Any,
    score: Any,
    weight: Any = None,
    by: Any = None,
    time: Any = None,
    cluster: Any = None,
) -> _Template:
    """Fill an accumulator from a frame. Only the named columns are read, a batch at a time.

    Args:
        frame: A pandas or Polars frame, a lazy Polars query, a DuckDB relation, a PyArrow dataset,
            table or reader, or anything else with `__arrow_c_stream__`. Columns are given by name.
        accumulator: An empty one of any kind that merges, as a template.
        label: The column of true labels. For several labels, a list of columns, or one of lists.
        score: The column of scores. Several classes or labels are given as for `label`. For a
            comparison, a dict of those by model, or a list in the models' order.
        weight: The column of weights. Several labels may each have their own, as for `label`.
        by: For groups, the column of keys, or a list of several.
        time: For a time window, the column of timestamps.
        cluster: For a comparison, the column of clusters, or a list of several.

    Returns:
        A filled copy of the template.

    Raises:
        ValueError: If a column is missing, or has a bad value.

    Example:
        >>> import pyarrow as pa
        >>> from streamauc import BinaryAccumulator
        >>> table = pa.table({"y": [0, 1, 0, 1], "p": [0.2, 0.3, 0.6, 0.9]})
        >>> accumulate(table, BinaryAccumulator(), label="y", score="p").auc()
        0.75
    """
    feeder = FrameFeeder(accumulator, ChosenColumns(label, score, weight, by, time, cluster))
    source = _source_of(frame)
    names = feeder.distinct_names(source.names)
    most_rows = max(_BATCH_SCORES // feeder.scores_per_row, 1)

    filled: _Template = feeder.new_accumulator()
    rows = 0
    for batch in source.read(names, most_rows):
        columns = [batch[name] for name in feeder.columns]
        feeder.feed(filled, columns, rows)
        rows += len(columns[0])
    return filled


def _source_of(frame: Any) -> _Source:
    """Find out how to read a frame."""
    # A subclass may come from any package.
    libraries = {base.__module__.partition(".")[0] for base in type(frame).__mro__}
    if "pandas" in libraries and hasattr(frame, "columns"):
        return _of_pandas(frame)
    if "polars" in libraries and hasattr(frame, "lazy"):
        return _of_polars(frame)
    if libraries & {"duckdb", "_duckdb"} and hasattr(frame, "project"):
        return _of_duckdb(frame)
    if "pyarrow" in libraries and hasattr(frame, "scanner"):
        return _of_dataset(frame)
    if "pyarrow" in libraries and hasattr(frame, "projected_schema"):
        return _of_stream(frame.to_reader())
    is_one_column = hasattr(frame, "dtype") or isinstance(frame, pa.ChunkedArray)
    if hasattr(frame, "__arrow_c_stream__") and not is_one_column:
        return _of_stream(frame)
    raise TypeError(
        "frame must be a pandas or Polars frame, a lazy Polars query, a DuckDB relation, or a "
        f"PyArrow dataset, table or reader, not a {type(frame).__name__}. For files, pass "
        "pyarrow.dataset.dataset(path); Spark and Dask each have an accumulate of their own"
    )


def _of_pandas(frame: Any) -> _Source:
    """Read a pandas frame as it is. Its Arrow stream would first copy all of it."""

    def read(names: list[Any], most_rows: int) -> Iterator[_Batch]:
        columns = {name: frame[name] for name in names}
        for start in range(0, len(frame), most_rows):
            yield {name: column.iloc[start : start + most_rows] for name, column in columns.items()}

    return _Source(list(frame.columns), read)


def _of_polars(frame: Any) -> _Source:
    """Read a Polars frame, or run a lazy query on the streaming engine."""
    import polars as pl

    all_names = frame.collect_schema().names()

    def read(names: list[Any], most_rows: int) -> Iterator[_Batch]:
        # Polars would take some names for patterns, so the columns go by their places.
        selected = frame.select(pl.nth([all_names.index(name) for name in names]))
        if isinstance(selected, pl.LazyFrame):
            parts = selected.collect_batches(chunk_size=most_rows)
        else:
            parts = selected.iter_slices(most_rows)
        for part in parts:
            yield from _batches_of(pa.RecordBatchReader.from_stream(part), names, most_rows)

    return _Source(all_names, read)


def _of_duckdb(relation: Any) -> _Source:
    """Run a DuckDB relation's query for only some of its columns."""

    def read(names: list[Any], most_rows: int) -> Iterator[_Batch]:
        quoted = ['"' + name.replace('"', '""') + '"' for name in names]
        stream = pa.RecordBatchReader.from_stream(relation.project(", ".join(quoted)))
        return _batches_of(stream, names, most_rows)

    return _Source(list(relation.columns), read)


def _of_dataset(dataset: Any) -> _Source:
    """Scan a PyArrow dataset."""

    def read(names: list[Any], most_rows: int) -> Iterator[_Batch]:
        scanner = dataset.scanner(
            # In a list of names, a dot would lead into a nested field.
            columns={name: ds.field(name) for name in names},
            batch_size=most_rows,
            # With threads, a scan runs ahead of its reader, and piles up batches.
            use_threads=False,
            batch_readahead=1,
            fragment_readahead=1,
            fragment_scan_options=_streaming_options(dataset),
        )
        return _batches_of(scanner.to_reader(), names, most_rows)

    return _Source(dataset.schema.names, read)


def _streaming_options(dataset: Any) -> Any:
    """Return options that keep Arrow from holding a whole Parquet file, or None for its own."""
    file_format = getattr(dataset, "format", None)
    if not isinstance(file_format, ds.ParquetFileFormat):
        return None
    given = file_format.default_fragment_scan_options
    # A copy of the options would lose the keys of encrypted files.
    if given.decryption_properties or given.parquet_decryption_config:
        return None
    options = copy.copy(given)
    options.pre_buffer = False
    options.use_buffered_stream = True
    options.buffer_size = _READ_BYTES
    return options


def _of_stream(stream: Any) -> _Source:
    """Read a table, a reader, or anything else that gives an Arrow stream."""
    reader = stream
    # Through the C interface, an exception in a reader's own generator would lose its type.
    if not isinstance(stream, pa.RecordBatchReader):
        reader = pa.RecordBatchReader.from_stream(stream)
    return _Source(reader.schema.names, partial(_batches_of, reader))


def _batches_of(reader: Any, names: list[Any], most_rows: int) -> Iterator[_Batch]:
    """Yield these columns of a reader's batches. Long batches are cut, which copies nothing."""
    for batch in reader:
        for start in range(0, batch.num_rows, most_rows):
            yield {name: batch.column(name).slice(start, most_rows) for name in names}
