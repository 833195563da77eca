"""The stored records, in the order of their times, and the index that finds them by id.

Random ids would make every commit rewrite pages all over one large index. So their hashes go into a
small one, `new_ids`, which is emptied into the large one, `old_ids`, a slice at a time.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._format import container
from streamauc._monitor.events.ids import HASHES, id_hashes
from streamauc._monitor.events.records import (
    INTEGER_FIELDS,
    MIN_TIME,
    RETIRED,
    Record,
    RecordChange,
    Records,
    objects,
    repeated,
)
from streamauc._monitor.store.database import Database

#: The range of hashes is cut into this many slices.
_SLICES = 32
#: The small index may have an entry for one record in this many. A larger one costs more at each
#: commit, and a smaller one more at each emptying.
_RECORDS_PER_NEW_ENTRY = 30
#: If it is more, it may have one for every second record, but within these limits.
_LEAST_NEW_ENTRIES = 1000
_AMPLE_NEW_ENTRIES = 200_000
#: About how many bytes a record takes beside its `numbers`.
_RECORD_BYTES = 100
#: Records are read in chunks of about this many bytes.
_CHUNK_BYTES = 8 << 20
_KEY = ("time", "arrival")
_INDEXES = ("new_ids", "old_ids")


def _gathering(name: str) -> str:
    """Give the SQL that joins a column's values into one text. No text has a line feed (x'0a')."""
    if name in INTEGER_FIELDS:
        return f"group_concat({name})"
    if name == "numbers":
        return "group_concat(hex(numbers), '')"
    return f"group_concat({name}, x'0a')"


#: Selects each column as one text, which Python reads far faster than a tuple for each record.
_COLUMNS = "count(*), " + ", ".join(map(_gathering, Record._fields))


@dataclass
class IndexState:
    """How many records there are, and how far the upkeep of their index has come.

    `RecordTable` updates it in place. The fields' names are keys in the saved format.
    """

    records: int = 0
    #: The entries in the small index, and the slice of it that is emptied next.
    new_entries: int = 0
    next_slice: int = 0
    #: `delete_between` leaves the records' entries behind. This many slices have yet to be swept
    #: of those, which all lie before the time `deleted_before`.
    unswept: int = 0
    deleted_before: int = MIN_TIME


class RecordTable:
    """Reads and writes the records, and keeps the index of their ids in step."""

    def __init__(self, database: Database, state: IndexState, numbers_type: np.dtype[Any]) -> None:
        self._database = database
        self._state = state
        self._numbers_type = numbers_type

    def with_ids(self, ids: Array) -> Records:
        """Give the records of these ids, and of any others that share a hash with them."""
        lookups = (
            f"select time, arrival from json_each(?1) cross join {index} on hash = value"
            for index in _INDEXES
        )
        hashes = np.sort(id_hashes(ids))
        distinct = hashes[np.diff(hashes, prepend=-1) > 0]
        return self._at(" union all ".join(lookups), json.dumps(distinct.tolist()))

    def with_hashes(self, start: int, stop: int) -> Records:
        """Give the records whose ids have hashes from `start` up to `stop`."""
        lookups = (
            f"select time, arrival from {index} where hash >= ?1 and hash < ?2"
            for index in _INDEXES
        )
        return self._at(" union all ".join(lookups), start, stop)

    def between(self, start: int, stop: int) -> Iterator[Records]:
        """Yield the records from one time up to another, in order, in chunks."""
        most = _CHUNK_BYTES // (_RECORD_BYTES + self._numbers_type.itemsize) + 1
        after = (start, -1)
        while True:
            chunk = self._read(
                "(select * from records where (time, arrival) > (?, ?) and time < ?"
                " order by time, arrival limit ?)",
                *after,
                stop,
                most,
            )
            if len(chunk):
                yield chunk
            if len(chunk) < most:
                return
            after = (int(chunk.time[-1]), int(chunk.arrival[-1]))

    def count_by_flags(self, start: int, stop: int) -> dict[int, int]:
        """Count the records from one time up to another, for each value of their flags."""
        sql = "select flags, count(*) from records where time >= ? and time < ? group by flags"
        return dict(self._database.read(sql, start, stop))

    def apply(self, change: RecordChange) -> None:
        """Remove and add records. One that keeps its time and arrival is replaced in place."""
        removed, added = change
        is_indexed = added.id != RETIRED
        stays = np.isin(removed.arrival, added.arrival)
        stays_indexed = np.isin(removed.arrival, added.arrival[is_indexed])
        is_new = ~np.isin(added.arrival, removed.arrival)
        self._delete(removed[~stays])
        self._unindex(removed[~stays_indexed])
        self._write(added)
        self._state.records += len(added) - len(removed)
        self._index(added[is_new & is_indexed])

    def delete_between(self, start: int, stop: int) -> None:
        """Delete the records from one time up to another. Their entries are swept up later."""
        sql = "delete from records where time >= ? and time < ?"
        self._state.records -= self._database.write(sql, start, stop)
        self._state.deleted_before = max(self._state.deleted_before, stop)
        self._state.unswept = _SLICES

    def _at(self, keys_query: str, *values: Any) -> Records:
        """Give the records whose times and arrivals a query finds, in order."""
        # Without a limit, SQLite may drop the order of a subquery.
        in_order = f"({keys_query} order by time, arrival limit -1)"
        return self._read(f"{in_order} cross join records using (time, arrival)", *values)

    def _read(self, source: str, *values: Any) -> Records:
        """Give the records that some SQL after a `from` finds."""
        ((count, *texts),) = self._database.read(f"select {_COLUMNS} from {source}", *values)
        if count == 0:
            return Records.of([], self._numbers_type)
        columns = []
        with container.refusing_damage():
            for name, text in zip(Record._fields, texts, strict=True):
                columns.append(self._column(name, text or "", count))
        if any(len(column) != count for column in columns):
            raise container.damaged("its records do not fit together")
        return Records(*columns)

    def _column(self, name: str, text: str, count: int) -> Array:
        """Split the text that `_gathering` has made of `count` values."""
        if name in INTEGER_FIELDS:
            return np.fromstring(text, np.int64, sep=",")
        if name == "numbers":
            return np.frombuffer(bytes.fromhex(text), self._numbers_type)
        has_only_separators = len(text) == count - 1
        return repeated("", count) if has_only_separators else objects(text.split("\n"))

    def _write(self, records: Records) -> None:
        """Write records. Columns that are all empty are left to their defaults, for speed."""
        in_order = records[np.lexsort((records.arrival, records.time))]
        columns = {}
        for name, column in zip(Record._fields, in_order.columns(), strict=True):
            values = column.tolist()
            if name in _KEY or any(values):
                columns[name] = values
        sql = f"replace into records ({', '.join(columns)}) {{rows}}"
        self._database.write_rows(sql, list(columns.values()))

    def _delete(self, records: Records) -> None:
        """Delete these records, and leave the index as it is."""
        self._database.write_rows(
            "delete from records where (time, arrival) in (select * from ({rows}))",
            [records.time.tolist(), records.arrival.tolist()],
        )

    def _unindex(self, records: Records) -> None:
        """Take these records' entries out of both indexes."""
        entries = _entries(records)
        for index in _INDEXES:
            self._database.write_rows(
                f"delete from {index} where (hash, time, arrival) in (select * from ({{rows}}))",
                entries,
            )

    def _index(self, records: Records) -> None:
        """Enter these records in the small index, and empty slices of it while it is too large."""
        state = self._state
        self._database.write_rows("insert or ignore into new_ids {rows}", _entries(records))
        state.new_entries += len(records)
        most = max(
            state.records // _RECORDS_PER_NEW_ENTRY,
            min(state.records // 2, _AMPLE_NEW_ENTRIES),
            _LEAST_NEW_ENTRIES,
        )
        for _ in range(_SLICES):
            if state.new_entries <= most:
                return
            self._empty_next_slice()
        state.new_entries = 0  # as every slice has been emptied

    def _empty_next_slice(self) -> None:
        """Move a slice of the small index to the large one, and sweep that slice there."""
        state = self._state
        write = self._database.write
        start = state.next_slice * HASHES // _SLICES
        stop = (state.next_slice + 1) * HASHES // _SLICES
        in_slice = f"hash >= {start} and hash < {stop}"
        write(f"insert or ignore into old_ids select * from new_ids where {in_slice}")
        state.new_entries -= write(f"delete from new_ids where {in_slice}")
        if state.unswept:
            state.unswept -= 1
            write(
                f"delete from old_ids where {in_slice} and time < ? and not exists (select 1 from"
                " records where records.time = old_ids.time and records.arrival = old_ids.arrival)",
                state.deleted_before,
            )
        state.next_slice = (state.next_slice + 1) % _SLICES


def _entries(records: Records) -> list[list[int]]:
    """Give the columns of these records' entries in an index, in its order."""
    hashes: Ints = id_hashes(records.id)
    order = hashes.argsort()
    return [column[order].tolist() for column in (hashes, records.time, records.arrival)]
