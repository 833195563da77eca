"""Lines a file of labels up with the rows of the scores, by their ids or by their order.

The join by id itself is in `join`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from streamauc._cli import column_names
from streamauc._cli.column_names import IdColumns
from streamauc._cli.flags import MissingFlagError
from streamauc._cli.reading import sql_values
from streamauc._cli.reading.sources import BATCH_ROWS, SAMPLE_ROWS, Source

if TYPE_CHECKING:
    from streamauc._cli.reading.join import UnmatchedIdError

#: Ids are looked for in this many of a file's first columns, and of those that both files have.
_ID_CANDIDATES = 3
#: A column with fewer distinct values than this may hold labels, so it is not taken for ids.
_MIN_DISTINCT_IDS = 3


class FileWithIds(NamedTuple):
    """A file, and the name of its column of ids."""

    source: Source
    id_column: str


class LabelFile:
    """Gives each batch of scores its rows of labels. They pair up in order, unless it is joined."""

    def __init__(self, source: Source, expressions: list[str]) -> None:
        """`expressions` are the SQL to select from the file."""
        self.source = source
        self._expressions = expressions
        self._rows = _RowQueue(_numbered_batches(source, expressions))
        #: How many of its rows a join has left out, as no score has their id.
        self.unscored = 0

    def join(
        self, id_column: str, score_files: list[FileWithIds], scratch: Path, drop_missing: bool
    ) -> None:
        """Put the rows in the order that their ids have in the files of scores."""
        # That module needs pyarrow.compute, which is slow to import.
        from streamauc._cli.reading import join

        scores = _batches_with_ids(score_files, [])
        labels = _batches_with_ids([FileWithIds(self.source, id_column)], self._expressions)
        try:
            joined = join.by_id(scores, map(_without_empty_rows, labels), scratch, drop_missing)
        except join.UnmatchedIdError as error:
            raise _unmatched(error, self.source.name) from None
        self._rows = _RowQueue(joined.rows)
        self.unscored = joined.unscored

    def take_for(self, scores: pa.RecordBatch) -> pa.RecordBatch | None:
        """Return the next rows, one for each of the scores. The first column has their numbers.

        There are fewer, or None, if the labels end and the rest of the scores' rows are empty.
        """
        labels = self._rows.take(len(scores))
        unmatched = scores if labels is None else scores.slice(len(labels))
        if _has_values(unmatched.columns):
            raise _unequal_lengths(
                f"{self.source.name} has {self._rows.taken:,} rows, and the scores more"
            )
        return labels

    def check_end(self) -> None:
        """Raise if any labels are left once all the scores have been read."""
        score_rows = self._rows.taken
        while True:
            rest = self._rows.take(BATCH_ROWS)
            if rest is None:
                return
            if _has_values(rest.drop_columns("row").columns):
                raise _unequal_lengths(
                    f"the scores have {score_rows:,} rows, and {self.source.name} more"
                )


class _RowQueue:
    """A stream of Arrow batches, from which rows are taken in any number."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._batches = iter(batches)
        self._buffer: list[pa.RecordBatch] = []
        #: How many rows have been taken.
        self.taken = 0

    def take(self, count: int) -> pa.RecordBatch | None:
        """Return a batch of `count` rows, or of fewer at the end, or None if none are left."""
        available = sum(map(len, self._buffer))
        while available < count:
            batch = next(self._batches, None)
            if batch is None:
                break
            self._buffer.append(batch)
            available += len(batch)
        if not available:
            return None
        rows = pa.concat_batches(self._buffer) if len(self._buffer) > 1 else self._buffer[0]
        self._buffer = [rows.slice(count)]
        self.taken += min(count, available)
        return rows.slice(0, count)


def likely_ids(scores: Source, labels: Source) -> IdColumns | None:
    """Guess which columns identify the rows of both files, to check a pairing by order.

    They are named like ids, or else they repeat no value and have some values in common.
    """
    by_name = column_names.shared_id(scores.columns, labels.columns)
    if by_name:
        return by_name
    shared = [name for name in scores.columns if name in labels.columns]
    in_scores = _columns_without_repeats(scores, shared)
    in_labels = _columns_without_repeats(labels, shared)
    for score_column, score_values in in_scores.items():
        for label_column, label_values in in_labels.items():
            if score_values & label_values:
                return IdColumns(score_column, label_column)
    return None


def _columns_without_repeats(source: Source, shared: list[str]) -> dict[str, set[str]]:
    """Return the leftmost or `shared` columns whose first rows repeat no value, with the values."""
    if len(source.columns) < 2:
        return {}
    all_but_last = list(source.columns)[:-1]
    names = list(dict.fromkeys(all_but_last[:_ID_CANDIDATES] + shared[:_ID_CANDIDATES]))
    columns = source.first([sql_values.id_sql(source.sql(name)) for name in names], SAMPLE_ROWS)
    found = {}
    for name, column in zip(names, columns, strict=True):
        values = column.drop_null().to_pylist()
        distinct = set(values)
        if len(distinct) == len(values) and len(values) >= _MIN_DISTINCT_IDS:
            found[name] = distinct
    return found


def _numbered_batches(
    source: Source, expressions: list[str], first_number: int = 1
) -> Iterator[pa.RecordBatch]:
    """Yield a file's batches, with a first column called "row" that numbers the rows."""
    rows_read = 0
    for batch in source.batches(expressions):
        numbers = np.arange(len(batch)) + first_number + rows_read
        yield batch.add_column(0, "row", pa.array(numbers))
        rows_read += len(batch)
    source.check_whole(rows_read, "")


def _batches_with_ids(files: list[FileWithIds], expressions: list[str]) -> Iterator[pa.RecordBatch]:
    """Yield the batches of several files as one stream, with the columns that a join needs."""
    named = [f"{sql} AS value{position}" for position, sql in enumerate(expressions)]
    rows_read = 0
    for source, id_column in files:
        id_sql = sql_values.id_sql(source.sql(id_column))
        selected = [f"hash({id_sql}) AS hash", f"{id_sql} AS id", *named]
        for batch in _numbered_batches(source, selected, rows_read + 1):
            rows_read += len(batch)
            yield batch
    if not rows_read:
        raise ValueError(f"{files[0].source.name} has no rows to join")


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Drop the rows that have neither an id nor any other value from the file."""
    empty = sql_values.empty_rows(batch.drop_columns(["row", "hash"]).columns)
    return batch if empty is None else batch.filter(~empty)


def _has_values(columns: list[pa.Array]) -> bool:
    """Return whether anything in these columns is not null."""
    return any(column.null_count < len(column) for column in columns)


def _unequal_lengths(lengths: str) -> ValueError:
    """Return the error for files that cannot pair up by row."""
    return ValueError(
        f"{lengths}. To pair up by row they must be of one length; check for a header that "
        "only one has (--header, --no-header), or join them with --id"
    )


def _unmatched(error: UnmatchedIdError, label_file: str) -> ValueError:
    """Return the error for an id that is not in each file just once."""
    subject = f"the id {error.id!r:.80}"
    if error.id is None:
        cause = f"a row of {label_file} has no id"
    elif error.in_labels > 1 or error.in_scores > 1:
        where = label_file if error.in_labels > 1 else "the scores"
        return ValueError(f"{subject} is repeated in {where}; --id must name one row in each file")
    elif error.in_scores:
        cause = f"{subject} has a score but no row in {label_file}"
    else:
        cause = f"{subject} has a row in {label_file} but no score"
    message = f"{cause}; pass --drop-missing to skip and count the rows that only one file has"
    return MissingFlagError(message, drop_missing=True)
