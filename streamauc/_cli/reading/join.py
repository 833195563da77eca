"""Joins two streams of rows by id, in flat memory: on disk, and a share of the ids at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamauc._arrays import Array
from streamauc._cli.reading.paths import fresh

#: What is in memory at a time: to be parted, to be joined, and to be put in order.
_CHUNK_BYTES, _JOIN_BYTES, _ORDER_ROWS = 4_000_000, 16_000_000, 1 << 18


class MismatchError(ValueError):
    """An id is not on each side just once. Its arguments are the id, and its count on each."""


class Spill:
    """Arrow batches in a temporary file, in parts that can be read one at a time."""

    def __init__(
        self, batches: Iterable[Any], scratch: Path, part_of: Callable[[Any], Array] | None = None
    ) -> None:
        """`part_of` numbers each row's part. Without it, each chunk is a part."""
        self._path, self.size = fresh(scratch), 0
        self._places: dict[int, list[tuple[int, int]]] = defaultdict(list)
        with self._path.open("wb") as file:
            for number, chunk in enumerate(_chunks(batches)):
                self._schema = chunk.schema
                for part, piece in _parted(chunk, part_of(chunk)) if part_of else [(number, chunk)]:
                    length = file.write(piece.serialize())
                    self._places[part].append((self.size, length))
                    self.size += length
                pa.default_memory_pool().release_unused()

    def part(self, number: int) -> Any:
        pieces = [pa.RecordBatch.from_pylist([], self._schema)]
        with self._path.open("rb") as file:
            for start, length in self._places.get(number, ()):
                file.seek(start)
                pieces.append(pa.ipc.read_record_batch(file.read(length), self._schema))
        return pa.concat_batches(pieces)

    def __iter__(self) -> Iterator[Any]:
        return map(self.part, sorted(self._places))

    def remove(self) -> None:
        self._path.unlink()


def _chunks(batches: Iterable[Any]) -> Iterator[Any]:
    held = []
    for batch in batches:
        held.append(batch)
        if sum(own.nbytes for own in held) >= _CHUNK_BYTES:
            yield pa.concat_batches(held)
            held = []
    if held:
        yield pa.concat_batches(held)


def _parted(chunk: Any, parts: Array) -> Iterator[tuple[int, Any]]:
    order = parts.argsort()
    numbers, starts, counts = np.unique(parts[order], return_index=True, return_counts=True)
    ordered = chunk.take(order)
    for number, start, count in zip(numbers.tolist(), starts, counts, strict=True):
        yield number, ordered.slice(start, count)


class Joined:
    """The right side's row for each row of the left, in the left's order.

    Both sides have the columns "row", "id" and its "hash", and some rows. A left row without an id
    gets nulls.
    """

    def __init__(self, left: Iterable[Any], right: Iterable[Any], scratch: Path) -> None:
        wholes = [Spill(side, scratch) for side in (left, right)]
        count = sum(whole.size for whole in wholes) // _JOIN_BYTES + 1
        sides = []
        for whole in wholes:
            sides.append(Spill(whole, scratch, lambda chunk: chunk["hash"].to_numpy() % count))
            whole.remove()
        pairs = (_paired(*(side.part(number) for side in sides)) for number in range(count))
        self._pairs = Spill(pairs, scratch, lambda chunk: chunk["place"].to_numpy() // _ORDER_ROWS)

    def __iter__(self) -> Iterator[Any]:
        for part in self._pairs:
            yield part.drop_columns("place").take(part["place"].to_numpy().argsort())


def _paired(left: Any, right: Any) -> Any:
    found = pc.index_in(left["id"], right["id"], skip_nulls=True)
    uses = np.bincount(found.drop_null().to_numpy(), minlength=len(right))
    for ids in (left["id"].filter(found.is_null()).drop_null(), right["id"].filter(uses != 1)):
        if len(ids):
            counts = (pc.sum(pc.equal(side["id"], ids[0])).as_py() or 0 for side in (left, right))
            raise MismatchError(ids[0].as_py(), *counts)
    return right.drop_columns(["id", "hash"]).take(found).append_column("place", left["row"])
