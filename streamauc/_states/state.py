"""What every kind of state can do, and the buffer in which rows wait for one."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from streamauc._arrays import Array
from streamauc._buckets.key_arrays import NO_KEYS, interned
from streamauc._buckets.rows import Event, Rows, joined
from streamauc._buckets.table import Table
from streamauc._caching import cached
from streamauc._format.container import Tree
from streamauc._inputs.settings import Settings
from streamauc._inputs.tray import Tray

if TYPE_CHECKING:
    from typing_extensions import Self

_FOLD_ROWS, _FOLD_BYTES = 1 << 18, 100 << 20
# Short batches are joined this many at a time, so that each costs little beyond its rows.
_MOST_LOOSE, _LOOSE_BYTES = 128, 1 << 16


class State(ABC):
    """A value. Each step builds a new one aside, so no exception can leave one half changed.

    A state may put work off and do it later, provided that each result takes its place in a single
    assignment. Made of its settings alone, it is empty.
    """

    #: The number of rows counted.
    rows = 0
    #: For a state that follows time, the number of its newest pane.
    newest: int | None = None

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def plus(self, pieces: Sequence[Rows]) -> Self:
        """Return a state with these rows too. There is at least one piece, and none is empty."""

    @abstractmethod
    def merged(self, parts: Sequence[Self]) -> Self:
        """Of an empty state: return one with its settings, and the rows of all parts."""

    @abstractmethod
    def encode(self) -> Tree:
        """Give the rows, without the settings."""

    @abstractmethod
    def decode(self, tree: Tree) -> Self:
        """Of an empty state: undo `encode`, or raise ValueError if no state could give `tree`."""

    def _twin(self) -> Self:
        """A shallow copy to build the next state from, without what has been cached."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        vars(twin).pop("n_buckets", None)
        return twin

    def tables(self) -> Iterable[Table]:
        """Every bucket that the state has."""
        return ()

    def leaves(self) -> Iterable[Any]:
        """The states in its groups and panes that hold no others; without those, itself."""
        return (self,)

    def mapped(self, change: Callable[[Any], Any]) -> Self:
        """Return one with each leaf changed, and so too the empty one that new leaves start as."""
        changed: Self = change(self)
        return changed

    def distinct(self, what: str, newest: int | None = None) -> Array:
        """The "groups" or "classes" that rows have brought, in rising order."""
        return NO_KEYS

    def is_due(self, rows: int, nbytes: int) -> bool:
        """Whether so many waiting rows are worth a `plus`."""
        return rows >= _FOLD_ROWS or nbytes >= _FOLD_BYTES

    def finished(self) -> Self:
        """Do whatever `plus` put off until the state before it could be freed."""
        return self

    def compact(self) -> Self:
        """An equal state that prefers memory to speed, as do all that come of it by `plus`."""
        return self

    @cached
    def n_buckets(self) -> int:
        return sum(map(len, self.tables()))

    @property
    def exact(self) -> bool:
        return not any(table.spread.any() for table in self.tables())


_State = TypeVar("_State", bound=State)


class Buffered(Generic[_State]):
    """A state, and the rows that wait to go into it. It too is a value, but for its tray."""

    __slots__ = ("_parts", "tray")

    def __init__(
        self,
        state: _State,
        pieces: tuple[Rows, ...] = (),
        loose: tuple[Rows | Event, ...] = (),
        rows: int = 0,
        nbytes: int = 0,
        tray: Tray | None = None,
        taken: int = 0,
    ) -> None:
        """The tray's rows from `taken` on wait too, beyond the `rows` that are counted here."""
        self._parts, self.tray = (state, pieces, loose, rows, nbytes, taken), tray

    @property
    def settings(self) -> Settings:
        return self._parts[0].settings

    @property
    def rows(self) -> int:
        state, _, _, rows, _, taken = self._parts
        return state.rows + rows + (self.tray.filled - taken if self.tray else 0)

    def plus(self, new: Rows | Event) -> Buffered[_State]:
        """Return one in which these rows wait too."""
        state, pieces, loose, rows, nbytes, taken = self._parts
        # Folding first, in place, frees the old state while the caller still holds this object.
        if rows and state.is_due(rows, nbytes):
            del state, pieces, loose
            self.state()
            state, pieces, loose, rows, nbytes, taken = self._parts
        count, size = 1, 9
        if type(new) is Rows:
            count, size = len(new.scores), new.scores.nbytes + new.truth.nbytes
        if size >= _LOOSE_BYTES or len(loose) >= _MOST_LOOSE:
            pieces, loose = (*pieces, *_runs(loose), *_runs((new,))), ()
        else:
            loose += (new,)
        return Buffered(state, pieces, loose, rows + count, nbytes + size, self.tray, taken)

    def with_tray(self, tray: Tray) -> Buffered[_State]:
        """Return one in which the rows of this tray wait too, and any that it takes later."""
        old = self.tray
        if old and self._parts[0].is_due(self._parts[3] + old.filled - self._parts[5], 0):
            self.state()
        state, pieces, loose, rows, nbytes, taken = self._parts
        new = Buffered(state, pieces, loose, rows, nbytes, tray)
        return new.plus(old.rows(taken, old.filled)) if old and taken < old.filled else new

    def trimmed(self) -> Buffered[_State]:
        """Fold now if the waiting rows take much memory beside the state, which is one of many."""
        state, _, _, _, nbytes, _ = self._parts
        if nbytes >= max(_LOOSE_BYTES // 4, 4 * state.n_buckets):
            self.state()
        return self

    def state(self) -> _State:
        """Fold in every waiting row."""
        state, pieces, loose, rows, _, taken = self._parts
        waiting = [*pieces, *_runs(loose)] if rows else []
        if (tray := self.tray) and taken < tray.filled:
            waiting.append(tray.rows(taken, taken := tray.filled))
        if waiting:
            state = state.plus(waiting)
            self._parts = state, (), (), 0, 0, taken
            del pieces, loose, waiting
            state.finished()
        return state


def _runs(items: tuple[Any, ...]) -> list[Rows]:
    """Join neighbours, but not those with weights to those without."""

    def form(item: Any) -> tuple[bool, bool]:
        return (True, item.weights is None) if type(item) is Rows else (False, item[2] is None)

    runs = itertools.groupby(items, form)
    return [(_joined if arrays else Rows.of_events)(list(run)) for (arrays, _), run in runs]


def _joined(pieces: list[Rows]) -> Rows:
    """Let equal keys share their memory too, as each batch brought its own."""
    rows = joined(pieces)
    if (
        len(pieces) > 1
        and rows.extra
        and "group" in rows.extra
        and rows.extra["group"].dtype == object
    ):
        return rows.beside("group", interned(rows.extra["group"].tolist())[1])
    return rows
