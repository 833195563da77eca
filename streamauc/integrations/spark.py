"""Accumulating a Spark DataFrame, through Arrow batches. Spark Connect has all that this uses."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from streamauc import Accumulator, from_bytes, merge_all
from streamauc._extras import needs
from streamauc.integrations._frames import Job, has_nulls, uneven

with needs("spark"):
    import pyarrow as pa
    from pyspark import TaskContext
    from pyspark.sql import functions, types

__all__ = ["accumulate"]

_State = TypeVar("_State", bound=Accumulator[Any])
# A bad value travels as a row, since Spark would retry an exception and then bury its message.
_RESULTS = "part long, state binary, error string"
_ARROW_RESULTS = pa.schema({"part": pa.int64(), "state": pa.binary(), "error": pa.string()})
# Decimals of up to this many digits stay distinct as doubles.
_DOUBLE_DIGITS = 15
# The result comes in pieces, since a Spark Connect client takes no message over 128 MB.
_PIECE_BYTES = 1 << 24


def accumulate(
    df: Any,
    accumulator: _State,
    *,
    label: Any,
    score: Any,
    weight: Any = None,
    by: Any = None,
    time: Any = None,
    cluster: Any = None,
) -> _State:
    """Fill an accumulator from a Spark DataFrame. Rows stay on the executors.

    Args:
        df: The frame. Its columns are given by name, or as a `Column`.
        accumulator: An empty one of any kind that merges, as a template.
        label: The column of true labels. For several labels, a list of columns, or a column of
            arrays or ML vectors.
        score: The column of scores. For several classes or labels, the same. For a comparison, a
            list of the models' columns, or a dict of them by model.
        weight: The column of weights. Several labels may each have their own, as for `label`.
        by: For groups, the column of keys, or a list of several.
        time: For a time window, the column of timestamps.
        cluster: For a comparison, the column of clusters, or a list of several.

    Returns:
        A filled copy of the template.

    Raises:
        ValueError: If a column has a null or a bad value.
    """
    job = Job(accumulator, label, score, weight, by, time, cluster)
    chosen = df.select([_column(df, given) for given in job.columns])
    # A `Column` cannot be pickled, so the executors get its name.
    job.columns = list(chosen.columns)
    chosen = chosen.toDF(*(f"c{place}" for place in range(len(job.columns))))
    rows = chosen.select([_plain(field) for field in chosen.schema])

    states = rows.mapInArrow(partial(_fill, job), _RESULTS)
    # A tree of two levels: up to spark.sql.shuffle.partitions tasks, and then one.
    states = states.repartition("part").mapInArrow(_merge, _RESULTS)
    last = partial(_merge, piece_bytes=_PIECE_BYTES)
    pieces = sorted(states.repartition(1).mapInArrow(last, _RESULTS).collect())
    if pieces and pieces[0].error:
        raise ValueError(pieces[0].error)
    filled: _State = from_bytes(b"".join(row.state for row in pieces)) if pieces else job.start()
    return filled


def _column(df: Any, given: Any) -> Any:
    """Take a name as it is written, even one with a dot."""
    if isinstance(given, str) and given in df.columns:
        return functions.col("`" + given.replace("`", "``") + "`")
    return given


def _plain(field: types.StructField) -> Any:
    column, kind = functions.col(field.name), field.dataType
    if isinstance(kind, types.UserDefinedType):
        from pyspark.ml.functions import vector_to_array

        return functions.when(column.isNotNull(), vector_to_array(column))
    element = getattr(kind, "elementType", kind)
    if isinstance(element, types.DecimalType) and element.precision <= _DOUBLE_DIGITS:
        return column.cast("double" if element is kind else "array<double>")
    return column


def _fill(job: Job, batches: Iterable[Any]) -> Iterator[Any]:
    accumulator, rows = job.start(), 0
    try:
        for batch in batches:
            if batch.num_rows:
                job.feed(accumulator, partial(_values, batch, job.columns))
                rows += batch.num_rows
    except ValueError as error:
        yield _result(None, f"in a batch of partition {_partition()}, {error}")
    else:
        if rows:
            yield _result(accumulator.to_bytes(), None)


def _merge(batches: Iterable[Any], piece_bytes: int | None = None) -> Iterator[Any]:
    def parts() -> Iterator[Any]:
        for batch in batches:
            for state, error in zip(batch["state"], batch["error"], strict=True):
                if error.is_valid:
                    raise ValueError(error.as_py())
                yield from_bytes(state.as_py())

    try:
        if (first := next(rest := parts(), None)) is None:
            return
        data = merge_all(itertools.chain([first], rest)).to_bytes()
    except ValueError as error:
        yield _result(None, str(error))
        return
    size = piece_bytes or len(data)
    for start in range(0, len(data), size):
        yield _result(data[start : start + size], None, start)


def _partition() -> int:
    context = TaskContext.get()
    return 0 if context is None else context.partitionId()


def _result(state: bytes | None, error: str | None, start: int = 0) -> Any:
    """`part` spreads states over the merging tasks, and in the last task orders the pieces."""
    return pa.record_batch([[_partition() + start], [state], [error]], schema=_ARROW_RESULTS)


def _values(batch: Any, names: list[str], place: int) -> Any:
    column = values = batch.column(place)
    if hasattr(column, "value_lengths"):
        values = column.flatten()
    if column.null_count or values.null_count:
        raise has_nulls(names[place])
    array = values.to_numpy(zero_copy_only=False)
    if values is column:
        return array
    if len(column.value_lengths().unique()) > 1:
        raise uneven(names[place])
    return array.reshape(len(column), -1)
