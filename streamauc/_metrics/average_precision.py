"""Average precision: the mean, over the positives, of the precision at their own score."""

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._metrics import overlap
from streamauc._metrics.bounds import UNDEFINED, Bounded, Bounds, padded, running, slack
from streamauc._sketch.table import Table


def average_precision(table: Table) -> Bounded:
    if len(table) == 0:
        return UNDEFINED
    if not table.overlaps:
        return _given(table, running(table.counts[..., ::-1])[..., :-1])
    # Ties among positives raise this metric, so it has no worst and best table. Instead each bucket
    # has its own worst and best case of what lies above it.
    surely, maybe = (counts[:, ::-1] for counts in overlap.above(table))
    lower = _given(table, (maybe[0], surely[1])).bounds.lower
    upper = _given(table, (surely[0], maybe[1])).bounds.upper
    return overlap.within(
        Bounds(lower, upper), average_precision(overlap.likely(table)).value, table
    )


def _given(table: Table, above: Array | tuple[Array, Array]) -> Bounded:
    """`above` has the negatives and the positives above each bucket, from the top one down."""
    neg, pos = table.counts[..., ::-1]
    held = pos > 0
    # Going down, a bucket has p positives and n negatives, with a positives and b negatives above.
    p, n, a, b = (x[held].astype(np.float64) for x in (pos, neg, above[1], above[0]))
    with np.errstate(invalid="ignore", divide="ignore"):  # 0 / 0, which is either to old NumPy
        shares = np.divide(pos, pos.sum(axis=-1, keepdims=True), order="C")

    def terms(precisions: Floats) -> Floats:
        """Weigh the mean precision of each bucket's positives by their share."""
        weighed: Floats = shares.copy()
        weighed[held] *= precisions
        return weighed

    tied, whole = (a + p) / (a + p + b + n), shares.sum(axis=-1)
    by = slack(len(table), table.rounding)
    if not table.spread.any():
        value = terms(tied).sum(axis=-1) / whole
        return padded(by, value, value, value, np.zeros(len(table)))

    spread = table.spread[::-1][held]
    estimate, lower, upper = (
        terms(np.where(spread, x, tied)) for x in _in_any_order(p, n, a, b, table.weighted)
    )
    value, least, most = (x.sum() / whole for x in (estimate, lower, upper))
    return padded(by, value, least, most, (upper - lower)[::-1])


def _in_any_order(p: Floats, n: Floats, a: Floats, b: Floats, weighted: bool) -> list[Floats]:
    """The likely, least and greatest mean precision of the positives in a spread bucket."""
    m = b + n
    # At best the positives tie with each other, above the negatives.
    upper = (a + p) / (a + p + b)
    # At worst they come one by one below the negatives. An integral limits that sum from below.
    if weighted:
        lower = _mean_precision(a, m, p)
        middle = a + p / 2
    else:
        lower = ((a + 1) / (a + m + 1) + (p - 1) * _mean_precision(a + 1.5, m, p - 1)) / p
        middle = a + (p + 1) / 2
    with np.errstate(invalid="ignore"):  # half of the smallest weight is 0
        return [np.fmin(np.fmax(middle / (middle + b + n / 2), lower), upper), lower, upper]


def _mean_precision(tp: Floats, fp: Floats, gain: Floats) -> Floats:
    """The mean of x / (x + fp) as x runs from tp to tp + gain."""
    start = np.where(fp > 0, tp + fp, 1.0)
    with np.errstate(over="ignore"):
        # Past these limits log1p(x) / x is 1 or 0 to well within rounding.
        growth = np.clip(gain / start, 1e-100, 1e100)
    mean: Floats = 1 - fp / start * (np.log1p(growth) / growth)
    return mean
