"""The bucket table, which every metric scans. `building` adds rows to one, and merges several."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from streamauc._arrays import Array, Bools, Floats, Ints
from streamauc._sketch import squares
from streamauc._sketch.rows import Rows

#: This limit leaves room in an int64 for the sum of any two counts.
MAX_ROWS = (1 << 62) - 1
#: The level of a table whose buckets are adaptive: they follow the rows, and not the cells. This
#: number is part of the saved format.
ADAPTED = 64
#: Each row that is added to a sum of weights may add this much to its relative error.
ROUNDING_PER_ROW = 2.0**-52


@dataclass(eq=False)
class Table:
    """Buckets in rising order of score, each with a count of negatives and of positives.

    No bucket is empty. Unless the level is `ADAPTED`, none overlap: `hi[i] < lo[i + 1]`.
    Only the code that is building a table changes it, so finished ones may be shared.
    Pickles of released versions hold these fields, so their names must stay.
    """

    #: The lowest and the highest score in each bucket.
    lo: Floats = field(default_factory=lambda: np.empty(0))
    hi: Floats = field(default_factory=lambda: np.empty(0))
    #: The negatives and then the positives, of shape (2, buckets) in C order. They are int64, or
    #: with weights float64.
    counts: Array = field(default_factory=lambda: np.empty((2, 0), np.int64))
    #: The number of rows, whatever their weights.
    rows: int = 0
    #: How coarse the cells are. At level 0 the table is exact, with one score in each bucket.
    level: int = 0
    #: With weights, the sums of their squares, laid out as the module `squares` describes. The
    #: kernel leaves this None, so its caller must set it.
    weight_squares: Floats | None = None

    @classmethod
    def of_each(cls, rows: Rows) -> Table:
        """Give each row a bucket of its own, in the rows' order. Nothing is sorted or joined."""
        scores = table_scores(rows.scores)
        counts: Array = np.empty((2, len(scores)), count_type(rows.weights is not None))
        counts[0] = ~rows.truth
        counts[1] = rows.truth
        if rows.weights is not None:
            counts *= rows.weights
        return cls(scores, scores, counts, len(scores))

    @classmethod
    def stack(cls, counts: Array, most_rows: int) -> Table:
        """Make a stack of many small exact tables, for which the AUC and AP answer all at once.

        `counts` has the shape (2, tables, buckets), and shorter tables are padded with empty
        buckets. Ranks stand in for the scores. `most_rows` is the rows of the largest table.
        """
        ranks = np.arange(counts.shape[-1], dtype=np.float64)
        return cls(ranks, ranks, counts, most_rows)

    def __len__(self) -> int:
        return len(self.lo)

    @property
    def stacked(self) -> bool:
        """Whether this is a `stack` of tables."""
        return self.counts.ndim > 2

    @property
    def neg(self) -> Array:
        """Each bucket's count of negatives."""
        return self.counts[0, :]

    @property
    def pos(self) -> Array:
        """Each bucket's count of positives."""
        return self.counts[1, :]

    @property
    def weighted(self) -> bool:
        """Whether the counts are sums of weights."""
        return self.counts.dtype.kind == "f"

    @property
    def spread(self) -> Bools:
        """Which buckets hold several distinct scores, whose order is therefore lost."""
        return self.lo < self.hi

    @property
    def wide(self) -> Bools:
        """Which buckets reach into the next one. The others are *fine*, and no two of them overlap.

        Overlaps come from the buckets that `adaptive_buckets` sets aside, which it calls wide too.
        """
        return np.append(self.hi[:-1] >= self.lo[1:], False)

    @property
    def overlaps(self) -> bool:
        """Whether any bucket is wide."""
        return self.level == ADAPTED and bool(self.wide.any())

    @property
    def rounding(self) -> float:
        """A limit on the relative error of any sum of these counts, in any order."""
        return self.rows * ROUNDING_PER_ROW if self.weighted else 0.0

    @property
    def squares(self) -> Floats:
        """The sums of the squared weights. A row without a weight counts as 1."""
        if self.weight_squares is None or not self.weighted:
            return squares.of_counts(self.counts.sum(axis=1))
        return self.weight_squares

    @property
    def effective_rows(self) -> Floats:
        """For each class, how many rows of equal weight would carry as much information."""
        return squares.effective_rows(self.counts.sum(axis=1), self.squares)

    def take(self, which: Ints) -> Table:
        """Return these buckets, with the `rows`, `level` and `weight_squares` of the whole."""
        return replace(
            self,
            lo=self.lo.take(which),
            hi=self.hi.take(which),
            counts=self.counts.take(which, axis=-1),
        )

    def overfilled_by(self, gains: Array, limits: Floats) -> Bools:
        """Say which spread buckets would gain more of a class than its limit.

        `gains` has the shape (buckets, 2). A bucket of one score loses no order, so has no limit.
        """
        is_over: Bools = (gains[:, 0] > limits[0]) | (gains[:, 1] > limits[1])
        return is_over & self.spread

    def float32_ends(self) -> tuple[Array, Array]:
        """Return the buckets' ends, rounded inwards. They cross where a bucket holds no float32."""
        with np.errstate(over="ignore", under="ignore"):
            lo = self.lo.astype(np.float32)
            hi = self.hi.astype(np.float32)
            np.nextafter(lo, np.float32(np.inf), out=lo, where=lo < self.lo)
            np.nextafter(hi, np.float32(-np.inf), out=hi, where=hi > self.hi)
        return lo, hi


def count_type(weighted: bool) -> type[np.float64] | type[np.int64]:
    """Return the type of a table's counts."""
    return np.float64 if weighted else np.int64


def table_scores(scores: Array) -> Floats:
    """Return scores as a table keeps them: as float64, and with 0.0 in place of -0.0."""
    return scores.astype(np.float64) + 0.0


def check_total(rows: int) -> None:
    """Refuse a merge whose result would have more than `MAX_ROWS` rows."""
    if rows > MAX_ROWS:
        raise ValueError(
            "cannot merge: the result would have 2^62 rows or more; "
            "check that the same rows are not being merged in again and again"
        )
