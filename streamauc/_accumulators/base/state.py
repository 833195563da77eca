"""What every kind of state can do, and the buffer in which rows wait for one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from streamauc._arrays import Array
from streamauc._caching import cached
from streamauc._format.container import Tree
from streamauc._inputs.settings import Settings
from streamauc._sketch.key_arrays import NO_KEYS
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import Table

if TYPE_CHECKING:
    from typing_extensions import Self

_FLUSH_ROWS, _FLUSH_BYTES = 1 << 18, 100 << 20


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
    def plus(self, chunks: Sequence[Rows]) -> Self:
        """Return a state with these rows too. There is at least one chunk, and none is empty."""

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
        return rows >= _FLUSH_ROWS or nbytes >= _FLUSH_BYTES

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
