"""The types that both kernels take and return, besides rows and tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from streamauc._arrays import Array, Bools, Floats, Ints
from streamauc._sketch.rows import Rows

#: An index takes a table of at most this many buckets, and so do running pair sums.
MAX_INDEXED = 1 << 20
#: An index's counters may have only 32 bits, so they take at most this many rows.
MAX_COUNTED = 1 << 30
#: Up to this many rows, the sums of a table's pairs fit an int64.
MAX_INT64_PAIR_ROWS = (1 << 32) - 1

#: What an index has counted so far. It starts empty, and the index chooses its keys and layout.
#: Two of them can be added up key by key.
Counters: TypeAlias = dict[Any, Array]
#: Flags for some of an index's buckets, under the keys of its `Counters`. It is empty for none.
Closed: TypeAlias = dict[Any, Bools]


class PairSums(NamedTuple):
    """A table's (positive, negative) pairs, from which its AUC comes.

    The four sums are exact integers, or with weights, floats that share an arbitrary scale. For
    several tables, each is an array of floats.
    """

    #: The positive is in a higher bucket than the negative.
    won: Any
    #: Both are in one bucket.
    shared: Any
    #: The positive is in a lower bucket.
    lost: Any
    #: Both are in one spread bucket, so their order is unknown. These count as shared too.
    in_doubt: Any
    #: The table's length and its `Table.rounding`, which limit the error of floats.
    buckets: int = 0
    rounding: float = 0.0


class RowsOfGroups(NamedTuple):
    """Rows of many groups, on their way into those groups' small tables."""

    chunks: Sequence[Rows]
    #: The number of each row's group, as int32. It runs over all the chunks.
    groups: Array
    #: How many of the rows each group has.
    sizes: Ints


class Index(Protocol):
    """Counts the rows that fall within a table's buckets, so that few need sorting.

    A row between a bucket's lowest and highest score changes only that bucket's count. So an index
    needs no cell mapping. It guesses a bucket and checks that, and a wrong guess only costs time.
    """

    def count(self, rows: Rows, counters: Counters, closed: Closed | None = None, /) -> Rows:
        """Add the rows whose bucket it finds to `counters`, and return the others.

        Buckets that are `closed` take no rows.
        """

    def overfull(self, counters: Counters, limits: Floats) -> Closed:
        """Return the spread buckets whose counters are past the limit of either class."""

    def locate(self, scores: Array) -> Ints:
        """Return each score's bucket, or the number of buckets where it finds none."""

    def counts(self, counters: Counters) -> Array:
        """Return the table's counts, with those of `counters` added."""


class RunningPairSums(Protocol):
    """Keeps a table's pair sums up to date, as a few rows without weights come at a time."""

    def add(self, rows: Rows) -> PairSums | None:
        """Add rows in place, and return the new sums.

        It returns None once the table outgrows its level, its budget or the room that was set
        aside, or passes a limit on gains. After that, or an exception, this object must be dropped.
        """
