"""The bucket table, which every metric scans."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from streamauc._arrays import Array, Bools, Floats, Ints
from streamauc._sketch import squares
from streamauc._sketch.rows import Rows

#: Leaves room in int64 for any sum of two counts.
MAX_ROWS = (1 << 62) - 1
#: The level of a table whose buckets follow the rows, and no cell mapping.
ADAPTED = 64


@dataclass(eq=False)
class Table:
    """Buckets in rising order. None is empty, and unless it is `ADAPTED`, `hi[i] < lo[i + 1]`.

    The AUC and average precision also take a `stack` of many small tables, and answer for each.
    Only the code that is building a table changes it, so finished ones may be shared.
    """

    #: The lowest and the highest score seen in each bucket.
    lo: Floats = field(default_factory=lambda: np.empty(0))
    hi: Floats = field(default_factory=lambda: np.empty(0))
    #: Negatives, then positives: C-ordered, of shape (2, buckets); float64 with weights, or int64.
    counts: Array = field(default_factory=lambda: np.empty((2, 0), np.int64))
    rows: int = 0
    level: int = 0
    #: With weights, their sums of squares.
    weight_squares: Floats | None = None

    @classmethod
    def of_each(cls, rows: Rows) -> Table:
        """Give each row a bucket, in the order that they come."""
        scores = rows.scores.astype(np.float64) + 0.0  # -0.0 becomes 0.0
        counts: Array = np.empty((2, len(scores)), np.int64 if rows.weights is None else np.float64)
        counts[0], counts[1] = ~rows.truth, rows.truth
        if rows.weights is not None:
            counts *= rows.weights
        return cls(scores, scores, counts, len(scores))

    @classmethod
    def stack(cls, counts: Array, most_rows: int) -> Table:
        """Take exact tables as counts of shape (2, tables, buckets), padded with empty buckets."""
        ranks = np.arange(counts.shape[-1], dtype=np.float64)
        return cls(ranks, ranks, counts, most_rows)

    @property
    def stacked(self) -> bool:
        return self.counts.ndim > 2

    def __len__(self) -> int:
        return len(self.lo)

    @property
    def neg(self) -> Array:
        return self.counts[0, :]

    @property
    def pos(self) -> Array:
        return self.counts[1, :]

    @property
    def weighted(self) -> bool:
        return self.counts.dtype.kind == "f"

    @property
    def spread(self) -> Bools:
        """Which buckets hold several distinct scores, whose order is lost."""
        return self.lo < self.hi

    @property
    def wide(self) -> Bools:
        """Which buckets reach into the next. No two of the others overlap."""
        return np.append(self.hi[:-1] >= self.lo[1:], False)

    @property
    def overlaps(self) -> bool:
        return self.level == ADAPTED and bool(self.wide.any())

    def take(self, which: Ints) -> Table:
        """These buckets, with the totals of the whole."""
        lo, hi, counts = (part.take(which, axis=-1) for part in (self.lo, self.hi, self.counts))
        return replace(self, lo=lo, hi=hi, counts=counts)

    @property
    def rounding(self) -> float:
        """A limit on the relative error of any sum of these counts, in any order."""
        return self.rows * 2.0**-52 if self.weighted else 0.0

    @property
    def squares(self) -> Floats:
        if self.weight_squares is None or not self.weighted:
            return squares.of_counts(self.counts.sum(axis=1))
        return self.weight_squares

    @property
    def effective_rows(self) -> Floats:
        """For each class, how many equal rows would carry as much information."""
        return squares.effective_rows(self.counts.sum(axis=1), self.squares)

    def float32_ends(self) -> tuple[Array, Array]:
        """Each bucket's ends, rounded inwards. They cross where it holds no float32."""
        with np.errstate(over="ignore", under="ignore"):
            lo, hi = self.lo.astype(np.float32), self.hi.astype(np.float32)
            np.nextafter(lo, np.float32(np.inf), out=lo, where=lo < self.lo)
            np.nextafter(hi, np.float32(-np.inf), out=hi, where=hi > self.hi)
        return lo, hi


def check_total(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(
            "cannot merge: the result would have 2^62 rows or more; "
            "check that the same rows are not being merged in again and again"
        )
