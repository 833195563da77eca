"""The contract that the state of every kind keeps.

A state only counts. It has no lock, checks no input and gives no warning, since its accumulator
does all that. Groups and time windows are states that hold other states.
"""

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

# By default, buffered rows are flushed into a state once they reach either of these.
_FLUSH_ROWS = 1 << 18
_FLUSH_BYTES = 100 << 20


class State(ABC):
    """The rows that an accumulator has counted, as a value.

    No method changes what a state stands for. Each builds a new state, so that no exception can
    leave one half changed. A state may put work off until later, provided that each result then
    takes its place in a single assignment.

    A state that is made from its settings alone is empty. `merged` and `decode` are called only on
    an empty state, which stands in for the constructor: it supplies the settings of the result.
    """

    #: The number of rows counted.
    rows = 0
    #: For a state that follows time, the number of its newest pane.
    newest: int | None = None

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    # What every kind must write

    @abstractmethod
    def plus(self, chunks: Sequence[Rows]) -> Self:
        """Return a state with these rows too. There is at least one chunk, and none is empty."""

    @abstractmethod
    def merged(self, parts: Sequence[Self]) -> Self:
        """Return a state with this one's settings and the rows of the parts, which may be none."""

    @abstractmethod
    def encode(self) -> Tree:
        """Return the rows without the settings. Every key is part of the saved format."""

    @abstractmethod
    def decode(self, tree: Tree) -> Self:
        """Return a state with this one's settings and the saved rows.

        Raises:
            ValueError: If no state could have been saved as `tree`.
        """

    # What a kind may replace

    def tables(self) -> Iterable[Table]:
        """Return tables that together have every bucket of the state."""
        return ()

    def distinct(self, what: str, newest: int | None = None) -> Array:
        """Return the groups, or the like, that the rows have brought, in rising order.

        Batches and merges are checked against these, to refuse too many or a mix that is not
        allowed. A state is asked only for what its settings call for, so some can ignore `what`.

        Args:
            what: "groups"; "classes", where those are not listed; "clusterings", a comparison's
                sorts of cluster; or "scales", which are probabilities or log-probabilities.
            newest: In a time window, answer as if time had moved on to this pane.
        """
        return NO_KEYS

    def is_due(self, rows: int, nbytes: int) -> bool:
        """Say whether this many buffered rows, of this many bytes, should now go to `plus`.

        Waiting spreads the fixed cost of `plus` over more rows, but takes memory.
        """
        return rows >= _FLUSH_ROWS or nbytes >= _FLUSH_BYTES

    def finished(self) -> Self:
        """Do any work that `plus` put off. Callers free the previous state first, for memory."""
        return self

    def compact(self) -> Self:
        """Return an equal state that prefers little memory to speed, as does its `plus`."""
        return self

    def leaves(self) -> Iterable[Any]:
        """Return the innermost states: those in its groups and panes, or else itself."""
        return (self,)

    def mapped(self, change: Callable[[Any], Any]) -> Self:
        """Apply `change` to each of the `leaves`, and to the empty state that new ones start as."""
        changed: Self = change(self)
        return changed

    # What follows from those

    @cached
    def n_buckets(self) -> int:
        """The number of buckets in all tables."""
        return sum(len(table) for table in self.tables())

    @property
    def exact(self) -> bool:
        """Whether every bucket holds a single score."""
        return not any(table.spread.any() for table in self.tables())

    def _shallow_copy(self) -> Self:
        """Return a copy to build the next state from, without the cached number of buckets."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        vars(copy).pop("n_buckets", None)
        return copy
