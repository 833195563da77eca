"""Asks the library how sure one model's rates are: their intervals, bands and sure thresholds.

Each function takes `rows` that allow for the weights and the clusters, if there are any.
"""

from typing import NamedTuple

import numpy as np

from streamauc import BinaryAccumulator
from streamauc._arrays import Array
from streamauc._cli.rendering.page.packing import FLOAT32, FLOAT64, packed, packed_bytes
from streamauc._cli.results.report import BinaryDetails

#: The rates that the page shows at its threshold.
RATES = ("precision", "recall", "fpr", "f1")
#: A band with fewer points than this would be too rough to draw.
_FEWEST_BAND_POINTS = 25
_FEWEST_RUNGS = 10


class Ladder(NamedTuple):
    """Thresholds from the best on, each of which is sure of a higher rate than the one before."""

    rates: Array
    thresholds: Array


def intervals(rows: BinaryAccumulator, thresholds: Array, details: BinaryDetails) -> dict[str, str]:
    """Return each rate's lower ends and then its upper, at each stop. The last flags nothing."""
    found = rows.confusion_ci(np.append(thresholds, np.inf))
    columns = {}
    for rate in RATES:
        ends = np.array(getattr(found, rate))
        # Among many thresholds the effect of clusters is interpolated. The report's tables have it
        # measured, and the page must not show other numbers than they do.
        for threshold, reported in details.intervals.items():
            ends[:, thresholds.searchsorted(threshold)] = getattr(reported, rate)
        columns[rate] = packed(ends, FLOAT32)
    return columns


def bands(rows: BinaryAccumulator, byte_limit: float) -> dict[str, str]:
    """Return the x, the lower ends and the upper ends of each curve's band, if they fit."""
    most_points = int(byte_limit / packed_bytes(2 * 3, FLOAT32))
    if most_points < _FEWEST_BAND_POINTS:
        return {}
    return {
        "roc": _thinned_band(rows.roc_band(), most_points),
        "pr": _thinned_band(rows.pr_band(), most_points),
    }


def _thinned_band(band: dict[str, Array], most_points: int) -> str:
    """Pack a band. If points must go, more are kept near 0, where the curves bend most."""
    columns = np.array([band["x"], band["lower"], band["upper"]])
    last = len(band["x"]) - 1
    if last >= most_points:
        kept = np.unique(np.round(last * np.linspace(0, 1, most_points) ** 2)).astype(int)
        columns = columns[:, kept]
    return packed(columns, FLOAT32)


def sure_thresholds(rows: BinaryAccumulator, byte_limit: float) -> dict[str, Ladder]:
    """Return what `operating_point` gives with a confidence of 0.95, for each precision or recall.

    The threshold for a limit is the first in its ladder whose rate reaches that limit.
    """
    proven = rows.proven_rates()
    thresholds = proven["threshold"]
    counts = rows.confusion(thresholds)
    # Of equal recalls the highest threshold is best, and of equal precisions the lowest.
    by_recall = np.lexsort((-thresholds, -counts.recall))
    by_precision = np.lexsort((thresholds, -counts.precision))
    most_rungs = max(int(byte_limit / packed_bytes(2 * 2, FLOAT64)), _FEWEST_RUNGS)
    return {
        "precision": _ladder(proven["precision"][by_recall], thresholds[by_recall], most_rungs),
        "recall": _ladder(proven["recall"][by_precision], thresholds[by_precision], most_rungs),
    }


def _ladder(rates: Array, thresholds: Array, most_rungs: int) -> Ladder:
    """Keep each threshold whose rate beats all before it, or of too many, those of round rates."""
    records = np.fmax.accumulate(np.append(0, rates))
    rungs = np.flatnonzero(rates > records[:-1])
    if len(rungs) > most_rungs:
        places = rates[rungs].searchsorted(_round_rates(rates[rungs[-1]], most_rungs))
        rungs = np.union1d(rungs[places], rungs[-1:])
    return Ladder(rates[rungs], thresholds[rungs])


def _round_rates(highest: float, most: int) -> Array:
    """Return at most so many evenly spaced round rates, from 0 to no more than `highest`."""
    # The step is 1 over one of these, which makes each rate the number that a reader would type.
    divisors = np.outer(10.0 ** np.arange(12), [1, 2, 10]).ravel()
    divisor = divisors[divisors * highest <= most].max()
    rates = np.arange(most) / divisor
    return np.asarray(rates[rates <= highest])
