"""Joins labels to scores by id, in memory that does not grow with the files.

This is a hash join on disk. Both sides are split into partitions by the hash of the id, each pair
of partitions is joined in memory, and the results are put back in the order of the scores.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamauc._arrays import Array
from streamauc._cli.reading.paths import temporary_path
from streamauc._cli.reading.sources import UNLABELLED

#: About how much is in memory at a time while rows are split, joined, and put back in order.
_CHUNK_BYTES = 4_000_000
_JOIN_BYTES = 16_000_000
_SORT_ROWS = 1 << 18


class UnmatchedIdError(ValueError):
    """An id is repeated, or only one side has it. The `id` is None for a label that has none."""

    def __init__(self, id: str | None, in_scores: int, in_labels: int) -> None:
        super().__init__(id, in_scores, in_labels)
        self.id = id
        #: How often each side has the id.
        self.in_scores = in_scores
        self.in_labels = in_labels


class Joined(NamedTuple):
    """The result of a join."""

    #: The row of the labels for each row of the scores.
    rows: Iterator[pa.RecordBatch]
    #: How many rows of the labels have no score.
    unscored: int


def by_id(
    scores: Iterable[pa.RecordBatch],
    labels: Iterable[pa.RecordBatch],
    scratch: Path,
    allow_unmatched: bool,
) -> Joined:
    """Return the row of the labels for each row of the scores, in the order of the scores.

    Both sides must have some rows, and the columns "row", "id" and "hash". The result has the
    labels' columns without "id" and "hash". A score that has no id gets a row of nulls. Any
    `UnmatchedIdError` is raised by this call, before the first row is returned.

    With `allow_unmatched`, an id may be on one side only. A score without a label then gets a row
    of nulls whose "row" is `UNLABELLED`.
    """
    # The number of partitions depends on the size, so each side is first written out as it is.
    all_scores = _PartitionFile(scores, scratch)
    all_labels = _PartitionFile(labels, scratch)
    count = (all_scores.size + all_labels.size) // _JOIN_BYTES + 1

    def by_hash(chunk: pa.RecordBatch) -> Array:
        return np.asarray(chunk["hash"].to_numpy() % count)

    def by_score_row(chunk: pa.RecordBatch) -> Array:
        return np.asarray(chunk["score_row"].to_numpy() // _SORT_ROWS)

    split_scores = _PartitionFile(all_scores, scratch, by_hash)
    all_scores.delete()
    split_labels = _PartitionFile(all_labels, scratch, by_hash)
    all_labels.delete()

    unscored = 0

    def joined_partitions() -> Iterator[pa.RecordBatch]:
        nonlocal unscored
        for number in range(count):
            some_labels = split_labels.read(number)
            pairs = _join_in_memory(split_scores.read(number), some_labels, allow_unmatched)
            unscored += len(some_labels) - int((pairs["row"].fill_null(0).to_numpy() > 0).sum())
            yield pairs

    joined = _PartitionFile(joined_partitions(), scratch, by_score_row)
    return Joined(map(_in_order_of_scores, joined), unscored)


def _join_in_memory(
    scores: pa.RecordBatch, labels: pa.RecordBatch, allow_unmatched: bool
) -> pa.RecordBatch:
    """Join one partition of each side. The column "score_row" gets the scores' row numbers."""
    matches = pc.index_in(scores["id"], labels["id"], skip_nulls=True)
    uses = np.bincount(matches.drop_null().to_numpy(), minlength=len(labels))
    is_unlabelled = pc.and_(matches.is_null(), scores["id"].is_valid())
    not_used_once = labels["id"].filter(uses != 1)
    if allow_unmatched:
        # Of these, the ids that the scores have are repeated on one side or the other.
        at_fault = [not_used_once.filter(pc.is_in(not_used_once, scores["id"], skip_nulls=True))]
    else:
        at_fault = [scores["id"].filter(is_unlabelled), not_used_once]
    for ids in at_fault:
        if len(ids):
            raise UnmatchedIdError(ids[0].as_py(), _count(scores, ids[0]), _count(labels, ids[0]))
    matched = labels.drop_columns(["id", "hash"]).take(matches)
    label_rows = pc.if_else(is_unlabelled, UNLABELLED, matched["row"])
    matched = matched.set_column(0, "row", label_rows)
    return matched.append_column("score_row", scores["row"])


def _count(side: pa.RecordBatch, wanted: pa.Scalar) -> int:
    """Count the rows that have an id."""
    return pc.sum(pc.equal(side["id"], wanted)).as_py() or 0


def _in_order_of_scores(joined: pa.RecordBatch) -> pa.RecordBatch:
    """Sort joined rows by the column "score_row", and drop it."""
    order = joined["score_row"].to_numpy().argsort()
    return joined.drop_columns("score_row").take(order)


class _Extent(NamedTuple):
    """Where a serialized batch lies in a file, in bytes."""

    start: int
    length: int


class _PartitionFile:
    """Arrow rows in a temporary file, in numbered partitions that are read one at a time."""

    def __init__(
        self,
        batches: Iterable[pa.RecordBatch],
        scratch: Path,
        partition_of: Callable[[pa.RecordBatch], Array] | None = None,
    ) -> None:
        """`partition_of` gives each row's partition. Without it, each chunk is a partition."""
        self._path = temporary_path(scratch)
        self._extents: dict[int, list[_Extent]] = defaultdict(list)
        #: The size of the file in bytes.
        self.size = 0
        with self._path.open("wb") as file:
            for chunk_number, chunk in enumerate(_chunks(batches)):
                self._schema = chunk.schema
                if partition_of is None:
                    partitions = {chunk_number: chunk}
                else:
                    partitions = _split(chunk, partition_of(chunk))
                for number, rows in partitions.items():
                    length = file.write(rows.serialize())
                    self._extents[number].append(_Extent(self.size, length))
                    self.size += length
                pa.default_memory_pool().release_unused()

    def read(self, number: int) -> pa.RecordBatch:
        """Return all the rows of one partition, which may be none."""
        batches = [pa.RecordBatch.from_pylist([], self._schema)]
        with self._path.open("rb") as file:
            for extent in self._extents.get(number, ()):
                file.seek(extent.start)
                batches.append(pa.ipc.read_record_batch(file.read(extent.length), self._schema))
        return pa.concat_batches(batches)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        """Yield the partitions in the order of their numbers."""
        return map(self.read, sorted(self._extents))

    def delete(self) -> None:
        """Free the file's space on disk."""
        self._path.unlink()


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join small batches into chunks of about `_CHUNK_BYTES`."""
    buffer = []
    for batch in batches:
        buffer.append(batch)
        if sum(waiting.nbytes for waiting in buffer) >= _CHUNK_BYTES:
            yield pa.concat_batches(buffer)
            buffer = []
    if buffer:
        yield pa.concat_batches(buffer)


def _split(chunk: pa.RecordBatch, partitions: Array) -> dict[int, pa.RecordBatch]:
    """Group a chunk's rows by their partitions."""
    order = partitions.argsort()
    numbers, starts, counts = np.unique(partitions[order], return_index=True, return_counts=True)
    ordered = chunk.take(order)
    return {
        number: ordered.slice(start, count)
        for number, start, count in zip(numbers.tolist(), starts, counts, strict=True)
    }
