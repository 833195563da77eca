"""Fills an accumulator from a Spark DataFrame. It works under Spark Connect too.

Each partition fills a copy of the template from Arrow batches, and gives its saved bytes as one
result row. Two further stages merge those rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from streamauc import Accumulator, from_bytes, merge_all
from streamauc._extras import needs
from streamauc.integrations._frames import ChosenColumns, FrameFeeder

with needs("spark"):
    import pyarrow as pa
    from pyspark import TaskContext
    from pyspark.sql import functions, types

__all__ = ["accumulate"]

_Template = TypeVar("_Template", bound=Accumulator[Any])

#: A result row has either saved bytes or an error. An error travels as a row, since Spark would
#: retry an exception and then bury its message. `part` spreads the rows over the merging tasks,
#: and after the last merge it puts the chunks in order.
_RESULT_SCHEMA = "part long, state binary, error string"
_RESULT_ARROW_SCHEMA = pa.schema({"part": pa.int64(), "state": pa.binary(), "error": pa.string()})
#: The final bytes come in chunks, since a Spark Connect client takes no message over 128 MB.
_CHUNK_BYTES = 1 << 24


def accumulate(
    df: Any,
    accumulator: _Template,
    *,
    label: Any,
    score: Any,
    weight: Any = None,
    by: Any = None,
    time: Any = None,
    cluster: Any = None,
) -> _Template:
    """Fill an accumulator from a Spark DataFrame. Rows stay on the executors.

    Args:
        df: The frame. Its columns are given by name, or as a `Column`.
        accumulator: An empty one of any kind that merges, as a template.
        label: The column of true labels. For several labels, a list of columns, or a column of
            arrays or ML vectors.
        score: The column of scores. Several classes or labels are given as for `label`. For a
            comparison, a dict of those by model, or a list in the models' order.
        weight: The column of weights. Several labels may each have their own, as for `label`.
        by: For groups, the column of keys, or a list of several.
        time: For a time window, the column of timestamps.
        cluster: For a comparison, the column of clusters, or a list of several.

    Returns:
        A filled copy of the template.

    Raises:
        ValueError: If a column has a bad value.
    """
    feeder = FrameFeeder(accumulator, ChosenColumns(label, score, weight, by, time, cluster))
    selected = df.select([_as_column(df, column) for column in feeder.columns])
    # A `Column` cannot be pickled, so the executors get its name.
    feeder.columns = list(selected.columns)
    # Those names may repeat, or have characters that Spark would parse.
    renamed = selected.toDF(*(f"c{position}" for position in range(len(feeder.columns))))
    rows = renamed.select([_as_plain_type(field) for field in renamed.schema])

    results = rows.mapInArrow(partial(_fill_from_partition, feeder), _RESULT_SCHEMA)
    # The merges form a tree of two levels: up to spark.sql.shuffle.partitions tasks, and then one.
    results = results.repartition("part").mapInArrow(_merge_results, _RESULT_SCHEMA)
    last_merge = partial(_merge_results, chunk_bytes=_CHUNK_BYTES)
    # Result rows sort by their first field, `part`.
    chunks = sorted(results.repartition(1).mapInArrow(last_merge, _RESULT_SCHEMA).collect())

    filled: _Template
    if not chunks:
        filled = feeder.new_accumulator()
    elif chunks[0].error:
        raise ValueError(chunks[0].error)
    else:
        filled = from_bytes(b"".join(chunk.state for chunk in chunks))
    return filled


def _as_column(df: Any, column: Any) -> Any:
    """Quote the name of one of the frame's columns, so that Spark does not parse a dot in it."""
    if isinstance(column, str) and column in df.columns:
        return functions.col("`" + column.replace("`", "``") + "`")
    return column


def _as_plain_type(field: types.StructField) -> Any:
    """Return a field's column, with ML vectors turned into arrays."""
    column = functions.col(field.name)
    if isinstance(field.dataType, types.UserDefinedType):
        from pyspark.ml.functions import vector_to_array

        return functions.when(column.isNotNull(), vector_to_array(column))
    return column


def _fill_from_partition(feeder: FrameFeeder, batches: Iterable[Any]) -> Iterator[Any]:
    """On an executor, yield the result row of one partition. An empty partition has none."""
    accumulator = feeder.new_accumulator()
    rows = 0
    try:
        for batch in batches:
            if batch.num_rows:
                feeder.feed(accumulator, batch.columns, rows)
                rows += batch.num_rows
    except ValueError as error:
        yield _result_row(error=f"in partition {_partition_number()}, {error}")
        return
    if rows:
        yield _result_row(state=accumulator.to_bytes())


def _merge_results(batches: Iterable[Any], chunk_bytes: int | None = None) -> Iterator[Any]:
    """On an executor, merge result rows into one, or with `chunk_bytes`, into a row per chunk."""
    accumulators = _accumulators_in(batches)
    try:
        first = next(accumulators, None)
        if first is None:
            return
        saved = merge_all(itertools.chain([first], accumulators)).to_bytes()
    except ValueError as error:
        yield _result_row(error=str(error))
        return
    size = chunk_bytes or len(saved)
    for start in range(0, len(saved), size):
        yield _result_row(state=saved[start : start + size], offset=start)


def _accumulators_in(batches: Iterable[Any]) -> Iterator[Any]:
    """Open the accumulator of each result row, one at a time, and raise a row's error."""
    for batch in batches:
        for state, error in zip(batch["state"], batch["error"], strict=True):
            if error.is_valid:
                raise ValueError(error.as_py())
            yield from_bytes(state.as_py())


def _result_row(*, state: bytes | None = None, error: str | None = None, offset: int = 0) -> Any:
    """Return an Arrow batch of one result row. `offset` is where a chunk begins in the bytes."""
    part = _partition_number() + offset
    return pa.record_batch([[part], [state], [error]], schema=_RESULT_ARROW_SCHEMA)


def _partition_number() -> int:
    """Return the number of the partition that this task works on."""
    context = TaskContext.get()
    return 0 if context is None else context.partitionId()
