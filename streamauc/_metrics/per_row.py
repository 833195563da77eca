"""Multilabel metrics with `average="samples"`: a metric across each row's labels, and its mean.

Each row's value is worked out as the row comes, and only the running mean is kept.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from streamauc._arrays import Floats, Ints
from streamauc._metrics import auc
from streamauc._metrics.averages import weighted_mean
from streamauc._metrics.bounds import UNDEFINED, BoundedValue, rounding_error, widened
from streamauc._metrics.registry import AUC, AVERAGE_PRECISION
from streamauc._sketch import binary_problems, kernel
from streamauc._sketch.kernel import threads
from streamauc._sketch.rows import Rows, concatenate_rows

#: The metrics that are worked out for each row.
PER_ROW = (AUC, AVERAGE_PRECISION)

#: Chunks are joined into tasks of about this many scores.
_SCORES_IN_A_TASK = 1 << 17
#: Without weights, each value is rounded to a multiple of 2 ** -52, and summed as an integer.
_FRACTION_BITS = 52


def per_row(chunks: Sequence[Rows]) -> Floats:
    """Return each metric in `PER_ROW` for each of these rows, with shape (metrics, rows)."""
    tasks: list[list[Rows]] = [[]]
    scores_in_task = 0
    for rows in chunks:
        if scores_in_task >= _SCORES_IN_A_TASK:
            tasks.append([])
            scores_in_task = 0
        tasks[-1].append(rows)
        scores_in_task += rows.scores.size
    thread_count = threads.count_for(sum(rows.scores.size for rows in chunks))
    return np.concatenate(threads.run(_values, tasks, thread_count), axis=1)


def _values(chunks: Sequence[Rows]) -> Iterator[Floats]:
    """Yield the metrics of one task's rows."""
    rows = concatenate_rows(chunks)
    # The compiled kernel has a quicker way than tables, for entries without weights.
    ranked = kernel.rank_labels(rows) if rows.entry_weights is None else None
    if ranked is not None:
        pair_sums, average_precisions = ranked
        yield np.stack([auc.of_pairs(pair_sums).value, average_precisions])
    else:
        stack = binary_problems.per_row(rows)
        yield np.stack([metric.formula(stack).value for metric in PER_ROW])


def _exact_sum(units: Ints) -> int:
    """Add up integers of about `_FRACTION_BITS` bits in two halves, so that nothing overflows."""
    half_bits = _FRACTION_BITS // 2
    high_sum = int((units >> half_bits).sum())
    low_sum = int((units & ((1 << half_bits) - 1)).sum())
    return (high_sum << half_bits) + low_sum


@dataclass(frozen=True)
class RowMean:
    """The running mean of a metric over rows. Its sums are fractions, so merging is exact."""

    #: The number of rows for which the metric is defined, and their weight.
    rows: int = 0
    weight: Fraction = Fraction(0)
    #: The weighted sum of their values.
    total: Fraction = Fraction(0)

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> RowMean:
        """Sum up some rows' values, and leave out those that are NaN."""
        defined = ~np.isnan(values)
        rows = int(np.count_nonzero(defined))
        if rows == 0:
            return cls()
        if weights is None:
            units = np.ldexp(values[defined], _FRACTION_BITS).round().astype(np.int64)
            return cls(rows, Fraction(rows), Fraction(_exact_sum(units), 1 << _FRACTION_BITS))
        weight = Fraction(math.fsum(weights[defined]))
        return cls(rows, weight, weight * Fraction(weighted_mean(values, weights)))

    def __add__(self, other: RowMean) -> RowMean:
        return RowMean(self.rows + other.rows, self.weight + other.weight, self.total + other.total)

    def estimate(self, width: int) -> BoundedValue:
        """Return the mean, with bounds that allow for rounding in rows of `width` scores."""
        if self.rows == 0:
            return UNDEFINED
        value = float(self.total / self.weight)
        return widened(2 * rounding_error(width), value, value, value, np.zeros(0))
