"""The stored counts of a time window's panes, from which any process can build the window.

A pane's counts are a list of parts. A commit adds a part with its new rows, and now and then the
parts are merged into one. So a reader needs only the parts that it has not loaded yet.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamauc._accumulators.base.accumulator import empty_state
from streamauc._accumulators.base.buffer import BufferedState
from streamauc._accumulators.base.state import State
from streamauc._accumulators.grouped.state import merged_or_shared
from streamauc._arrays import Array
from streamauc._format import container
from streamauc._format.container import Tree
from streamauc._format.saved_settings import decode_keys, encode_keys
from streamauc._inputs.settings import Settings
from streamauc._monitor.store.database import Database
from streamauc._sketch.key_arrays import factorized
from streamauc._sketch.rows import Rows
from streamauc._windows.timed.state import Panes

# The layers of a pane. These names, and those of the forms, are part of the saved format.
#: Counts that have no records: rows that came in the window or without an id, or are old.
BASE = "base"
#: Counts of the stored records, from which they can be counted again.
JOINED = "joined"
#: The scores of all predictions, to set beside a reference.
SCORES = "scores"

# The forms of a part. A stale one says that the pane's records must be counted again.
_ROWS = "rows"
_STATE = "state"
_STALE = "stale"

#: Parts are merged once they are this many.
_MOST_PARTS = 48
#: They are also merged once their rows take this many bytes, or if that is more, the bytes of
#: their states divided by `_PARTS_OF_STATE`.
_MOST_ROW_BYTES = 1 << 17
_PARTS_OF_STATE = 4


class _LoadedPane(NamedTuple):
    """A pane's counts in memory."""

    counts: BufferedState[State]
    #: The numbers of the parts that are in it.
    parts: tuple[int, ...]


class PaneCounts:
    """The parts of some layers, and the window of them that was last asked for."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        layers: tuple[str, ...],
        recount: Callable[[int], Iterable[Rows]],
    ) -> None:
        """`recount` gives the rows of a pane's records."""
        self._database = database
        self._in_layers = "layer in ({})".format(", ".join(map(repr, layers)))
        self._recount = recount
        self._no_panes: Panes = empty_state(settings)
        self._empty = self._no_panes.empty
        self._window: Panes = self._no_panes
        self._loaded: dict[int, _LoadedPane] = {}
        #: The highest number that any part had when `_window` was built.
        self._last_part = 0

    # Writing

    def add_rows(self, layer: str, pane: int, rows: Rows) -> None:
        """Add rows to a pane. A stale one is left alone, as it will count them with the rest."""
        sizes = self._database.read(
            "select form, length(data) from parts where pane = ? and layer = ?", pane, layer
        )
        if any(form == _STALE for form, _ in sizes):
            return
        data = container.encode(_encode_rows(rows))
        self._insert(layer, pane, _ROWS, data)
        row_bytes = len(data) + sum(size for form, size in sizes if form == _ROWS)
        state_bytes = sum(size for form, size in sizes if form == _STATE)
        most_row_bytes = max(_MOST_ROW_BYTES, state_bytes // _PARTS_OF_STATE)
        if len(sizes) >= _MOST_PARTS or row_bytes >= most_row_bytes:
            self._replace(layer, pane, self._state_of(layer, pane))

    def add_state(self, layer: str, pane: int, state: State) -> None:
        """Add counts to a pane."""
        self._insert(layer, pane, _STATE, container.encode(state.encode()))
        sql = "select count(*) from parts where pane = ? and layer = ?"
        if self._database.value(sql, pane, layer) >= _MOST_PARTS:
            self._replace(layer, pane, self._state_of(layer, pane))

    def mark_stale(self, pane: int) -> None:
        """Have a pane counted again when it is next needed, as buckets cannot give a row back."""
        self._delete(JOINED, pane)
        self._insert(JOINED, pane, _STALE, b"")

    def seal(self, pane: int) -> None:
        """Make the counts of a pane's records part of its base, as the records are about to go."""
        if any(form == _STALE for _, form in self._parts_of(pane)):
            self._count_again(pane)
        sql = "update parts set layer = ? where pane = ? and layer = ?"
        self._database.write(sql, BASE, pane, JOINED)

    def forget(self, panes: Iterable[int]) -> None:
        """Delete the counts of these panes."""
        for pane in panes:
            self._database.write(f"delete from parts where pane = ? and {self._in_layers}", pane)

    def forget_before(self, stop: int) -> None:
        """Delete the counts of the panes before `stop`."""
        self._database.write(f"delete from parts where pane < ? and {self._in_layers}", stop)

    def move_base_to(self, other: PaneCounts) -> None:
        """Save the base again under the other's settings, and mark the joined counts as stale."""
        for pane, state in self.states(BASE):
            other._replace(BASE, pane, other._empty.merged([state]))
        sql = "select distinct pane from parts where layer = ?"
        for (pane,) in self._database.read(sql, JOINED):
            other.mark_stale(pane)

    # Reading

    def window_at(self, newest: int, *, live: int = 0, late: int = 0, aged_out: int = 0) -> Panes:
        """Give the window whose newest pane is this one, with these totals of rows.

        It starts from the last window given, and loads only the panes that are new or have changed.
        """
        window = self._window
        if window.newest is None or newest < window.newest:
            window = self._no_panes
        old_range = window.retained
        window = window.advanced(newest)
        new_range = window.retained

        loaded = {}
        for pane in self._panes_to_load(old_range, new_range):
            loaded[pane] = self._load(pane)
        counts = {pane: loaded[pane].counts for pane in loaded}
        self._window = window.with_panes(counts, live=live, late=late, aged_out=aged_out)

        if new_range != old_range:
            self._loaded = {pane: self._loaded[pane] for pane in self._loaded if pane in new_range}
        self._loaded.update(loaded)
        self._last_part = self._database.value("select max(number) from parts") or 0
        return self._window

    def _panes_to_load(self, old_range: range, new_range: range) -> list[int]:
        """List the panes in the new range that have just entered it, or that have new parts."""
        first_new = max(old_range.stop, new_range.start) if old_range else new_range.start
        entered = self._database.read(
            f"select distinct pane from parts where {self._in_layers} and pane >= ? and pane < ?",
            first_new,
            new_range.stop,
        )
        # "not indexed" has SQLite seek the few new numbers, and not scan the index of all panes.
        changed = self._database.read(
            f"select distinct pane from parts not indexed where number > ? and {self._in_layers}",
            self._last_part,
        )
        return [pane for (pane,) in {*entered, *changed} if pane in new_range]

    def pane(self, pane: int) -> State:
        """Give the counts of any one pane."""
        return self._load(pane).counts.state()

    def states(self, layer: str) -> Iterator[tuple[int, State]]:
        """Yield the counts of each pane in a layer that is never stale."""
        sql = "select distinct pane from parts where layer = ? order by pane"
        for (pane,) in self._database.read(sql, layer):
            yield pane, self._state_of(layer, pane)

    def encode(self, layer: str) -> Tree:
        """Give the counts of a layer that is never stale, for a saved state."""
        states = dict(self.states(layer))
        return {"panes": list(states), "states": [state.encode() for state in states.values()]}

    def decode(self, layer: str, tree: Tree) -> None:
        """Add the counts that `encode` has given to a layer."""
        for pane, saved in zip(tree["panes"], tree["states"], strict=True):
            if type(pane) is not int:
                raise ValueError("a pane has no number")
            self.add_state(layer, pane, self._empty.decode(saved))

    def _parts_of(self, pane: int) -> list[tuple[int, str]]:
        """Give the number and the form of each of a pane's parts, oldest first."""
        sql = f"select number, form from parts where pane = ? and {self._in_layers} order by number"
        return self._database.read(sql, pane)

    def _load(self, pane: int) -> _LoadedPane:
        """Read a pane's counts. If parts have only been added to those in memory, read no more."""
        parts = self._parts_of(pane)
        if any(form == _STALE for _, form in parts):
            self._count_again(pane)
            parts = self._parts_of(pane)
        numbers = tuple(number for number, _ in parts)
        known = self._loaded.get(pane)
        if known is None or numbers[: len(known.parts)] != known.parts:
            known = _LoadedPane(BufferedState(self._empty.compact()), ())
        counts = self._plus_parts(known.counts, numbers[len(known.parts) :])
        return _LoadedPane(counts, numbers)

    def _state_of(self, layer: str, pane: int) -> State:
        """Add up the parts that a pane has in one layer."""
        sql = "select number from parts where pane = ? and layer = ? order by number"
        numbers = [number for (number,) in self._database.read(sql, pane, layer)]
        return self._plus_parts(BufferedState(self._empty.compact()), numbers).state()

    def _plus_parts(
        self, counts: BufferedState[State], numbers: Iterable[int]
    ) -> BufferedState[State]:
        """Add the parts with these numbers to some counts."""
        for number in numbers:
            sql = "select form, data from parts where number = ?"
            ((form, data),) = self._database.read(sql, number)
            tree, _ = container.decode(data)
            if form == _ROWS:
                counts = counts.plus(_decode_rows(tree))
                continue
            states = [counts.state()] if counts.rows else []
            states.append(self._empty.decode(tree))
            counts = BufferedState(merged_or_shared(self._empty, states).compact())
        return counts.trimmed()

    def _count_again(self, pane: int) -> None:
        """Replace the counts of a pane's records, by counting those records afresh."""
        self._delete(JOINED, pane)
        counts = BufferedState(self._empty.compact())
        for rows in self._recount(pane):
            counts = counts.plus(rows)
        self._replace(JOINED, pane, counts.state())

    def _replace(self, layer: str, pane: int, state: State) -> None:
        """Put one state in the place of all the parts that a pane has in a layer."""
        self._delete(layer, pane)
        self._insert(layer, pane, _STATE, container.encode(state.encode()))

    def _delete(self, layer: str, pane: int) -> None:
        """Delete all the parts that a pane has in a layer."""
        self._database.write("delete from parts where pane = ? and layer = ?", pane, layer)

    def _insert(self, layer: str, pane: int, form: str, data: bytes) -> None:
        """Store a new part. It gets a higher number than any before it."""
        self._database.write("insert into parts values (null, ?, ?, ?, ?)", layer, pane, form, data)


def _encode_rows(rows: Rows) -> Tree:
    """Give rows in the form in which a part holds them."""
    return {
        "scores": _encode_column(rows.scores),
        "truth": _encode_column(rows.truth),
        "weights": rows.weights,
        "extra": {name: _encode_column(rows.column(name)) for name in rows.extra or {}},
    }


def _decode_rows(tree: Tree) -> Rows:
    """Read what `_encode_rows` has given."""
    extra = {name: _decode_column(column) for name, column in tree["extra"].items()}
    scores = _decode_column(tree["scores"])
    return Rows(scores, _decode_column(tree["truth"]), tree["weights"], extra or None)


def _encode_column(column: Array) -> Tree:
    """Give a column of keys as the distinct ones and their places, and any other as bytes."""
    if column.dtype == object:
        keys, places = factorized(column)
        return {"keys": encode_keys(keys), "places": places.astype(np.int64)}
    return {"type": column.dtype.str, "bytes": np.ascontiguousarray(column).view(np.uint8)}


def _decode_column(tree: Tree) -> Array:
    """Read what `_encode_column` has given."""
    if "keys" in tree:
        return np.asarray(decode_keys(tree["keys"]).take(tree["places"]))
    return np.asarray(tree["bytes"].view(tree["type"]))
