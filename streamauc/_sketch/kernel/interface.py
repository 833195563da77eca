"""What the two kernels take and give, besides rows and tables."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch.rows import Rows

#: The largest table that an index takes, or a running count.
MAX_INDEXED = 1 << 20
#: How many rows an index's counters may take, as they can have 32 bits.
MAX_COUNTED = 1 << 30
#: One row in this many is tried for an overfull bucket. A prime falls in step with no usual cycle.
PROBE_STEP = 251

#: An index's counts so far. Their layout is its own affair.
Counters: TypeAlias = dict[Hashable, Array]


class PairSums(NamedTuple):
    """A table's (positive, negative) pairs: exact integers, or else floats on any one scale.

    For several tables, the first four are arrays of floats.
    """

    #: Those in the right order, those within a bucket, and those in the wrong order.
    won: Any
    shared: Any
    lost: Any
    #: Of the shared ones, those whose bucket is spread.
    in_doubt: Any
    #: For floats, the table's length and its `rounding`, which limit their error.
    buckets: int = 0
    rounding: float = 0.0


class OwnedRows(NamedTuple):
    """Rows on their way into small tables."""

    chunks: Sequence[Rows]
    #: For each row, an int32 that stands for its group.
    owners: Array
    #: For each owner, how many rows it has.
    sizes: Ints


class Index(Protocol):
    """Counts the rows that fall within a table's buckets, so that few need sorting.

    A row between a bucket's lowest and highest score moves no edge at any level. So this needs no
    cell mapping: it guesses a bucket, checks the guess, and a wrong guess only costs time.
    """

    def count(self, rows: Rows, counters: Counters, most: Floats | None = None) -> Rows:
        """Add the rows whose bucket it finds to `counters`, and return the others.

        A spread bucket takes none of these rows if its counters would then have more than `most`
        of a class.
        """

    def is_overfull(self, rows: Rows, counters: Counters, most: Floats) -> bool:
        """Say whether a spread bucket has more than `most` of a class in `counters`.

        It tries only the buckets of a few of these rows, which it has just counted.
        """

    def locate(self, scores: Array) -> Ints:
        """Return each score's bucket, or where it finds none, the number of buckets."""

    def counts(self, counters: Counters) -> Array:
        """Return the table's counts with those of `counters` added."""


class Running(Protocol):
    """Keeps a table's pair sums up to date as a few rows without weights come at a time."""

    def add(self, rows: Rows) -> PairSums | None:
        """Change in place. After None, or after an exception, it is of no more use."""
