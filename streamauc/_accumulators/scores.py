"""Scores without labels: their quantiles, their drift, and what to expect once labels come."""

from __future__ import annotations

import math
import weakref
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import Accumulator
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._accumulators.binary.state import BinaryState
from streamauc._arrays import Floats
from streamauc._inputs.batch import ScoreBatch
from streamauc._inputs.numbers import as_thresholds
from streamauc._metrics import confusion, drift, overlap
from streamauc._metrics.calibration import quantiles
from streamauc._metrics.confusion import Confusion
from streamauc._metrics.drift import Drift
from streamauc._metrics.registry import AUC, AVERAGE_PRECISION, KS
from streamauc._sketch import building
from streamauc._sketch.cells import Grid
from streamauc._sketch.table import Table
from streamauc._warnings import UndefinedMetricWarning, warn

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self

#: Each reference's rate of positives by score, as an isotonic fit. Fitting loops over the buckets.
_CURVES = weakref.WeakKeyDictionary[Table, tuple[Floats, Floats]]()


class Expected:
    """Estimates of what labels would show, were they to follow scores as in a reference.

    They see a change in who is scored, and cannot see one in how labels follow scores. So they have
    no bounds and no interval. `ScoreAccumulator.expected` makes one.
    """

    #: The scores' buckets, with the counts of each class that the reference leads one to expect.
    _table: Table

    def auc(self) -> float:
        """Return the AUC to expect."""
        return float(results.in_table(AUC, self._table).checked_value())

    def average_precision(self) -> float:
        """Return the average precision to expect."""
        return float(results.in_table(AVERAGE_PRECISION, self._table).checked_value())

    def confusion(self, threshold: Any) -> Confusion[Any]:
        """Give the counts and rates to expect when rows with `score >= threshold` are flagged.

        Args:
            threshold: One score, or an array of them.

        Returns:
            The counts, which have fractions and are never `exact`.
        """
        thresholds = as_thresholds(threshold, "threshold")
        results.warn_of_cut_buckets(self._table, thresholds)
        counts = confusion.confusion(self._table, thresholds)
        # `& False` keeps the shape of `exact`, which is a bool or an array.
        return replace(counts, exact=counts.exact & False)

    def __repr__(self) -> str:
        return f"<Expected auc={AUC.formula(self._table).value:.4f}, an estimate without labels>"


class ScoreAccumulator(Accumulator[BinaryState]):
    """Counts scores that have no labels, to set them beside those of a reference.

    Args:
        max_buckets: As for `BinaryAccumulator`.
        adaptive: As for `BinaryAccumulator`.
        thresholds: Scores at which expected counts need not cut a bucket.

    Example:
        >>> june = ScoreAccumulator().update(range(100))
        >>> july = ScoreAccumulator().update(range(20, 120))
        >>> july.quantile(0.5), round(july.drift(june).ks, 2)
        (69.0, 0.2)
    """

    _KIND = "scores"
    # Every row is counted as a negative.
    _STATE = BinaryState
    _BATCH = ScoreBatch
    _TOTALS = ("n",)
    _SCALARS = ("quantile",)
    _SHOWN = ("n", "n_buckets", "max_buckets", "exact")

    max_buckets = BinaryAccumulator.max_buckets
    adaptive = BinaryAccumulator.adaptive
    thresholds = BinaryAccumulator.thresholds

    def __init__(
        self,
        *,
        max_buckets: int | None = 65_536,
        adaptive: bool | None = None,
        thresholds: ArrayLike = (),
    ) -> None:
        super().__init__(max_buckets=max_buckets, adaptive=adaptive, thresholds=thresholds)

    def update(self, y_score: Any, sample_weight: Any = None) -> Self:
        """Add a batch, or a single score, in amortised O(1) a row.

        Args:
            y_score: Real numbers, in any shape.
            sample_weight: A weight for each.

        Returns:
            This accumulator.

        Raises:
            ValueError: If any value is bad. None of the batch counts then.
        """
        return self._update(y_score, sample_weight)

    def quantile(self, q: Any) -> Any:
        """Give the least score that at least a share `q` of the rows do not exceed.

        Once buckets are shared it is the highest score of its bucket. That warns if the bucket
        holds over 0.1% of the rows.

        Args:
            q: From 0 to 1, or an array of such.

        Returns:
            A score that was seen, or an array of them; NaN without rows.
        """
        shares = as_thresholds(q, "q")
        table = self._state().table
        if ((shares < 0) | (shares > 1)).any():
            raise ValueError(f"q must be from 0 to 1, not {q!r:.60}")
        if len(table) == 0:
            results.warn_undefined(table, "a quantile")
            return shares * np.nan if shares.ndim else math.nan
        scores = quantiles(overlap.likely(table), shares)
        _warn_if_crowded(table, np.ravel(scores))
        return scores if shares.ndim else float(scores)

    def drift(self, reference: ScoreAccumulator | BinaryAccumulator) -> Drift:
        """Tell how far the spread of these scores is from that of a reference.

        It warns if shared buckets leave `ks` in doubt by over 0.005.

        Args:
            reference: Other scores, such as last month's or a validation set's. Labels are ignored.

        Returns:
            The PSI, the KS statistic and its p value; NaN if either side has no rows.
        """
        return measured_drift(
            self._state().table, _table_of(reference, (ScoreAccumulator, BinaryAccumulator))
        )

    def expected(self, reference: BinaryAccumulator) -> Expected:
        """Estimate the metrics that labels would give, were they to follow scores as they did.

        Args:
            reference: Labelled rows of the same model, such as a validation set.

        Returns:
            The estimates.
        """
        labelled = _table_of(reference, (BinaryAccumulator,))
        if not (labelled.neg.any() and labelled.pos.any()):
            raise ValueError("reference needs rows of both classes; feed it more")
        scores = self._state().table
        table = expected_table(scores, labelled)
        if len(table):
            # That table counts effective rows, and the user expects the weights that came.
            scale = scores.counts.sum() / table.counts.sum()
            table = replace(table, counts=table.counts * scale)
        expected = Expected()
        expected._table = table
        return expected

    def beside(self, reference: ScoreAccumulator | BinaryAccumulator) -> dict[str, float]:
        """Give the main metrics against a reference as plain floats, for a logger.

        Args:
            reference: As in `drift`.

        Returns:
            `score_psi` and `score_ks`; and if the reference has labels, `expected_auc`.
        """
        snapshot = self.copy()
        measured = snapshot.drift(reference)
        metrics = {"score_psi": measured.psi, "score_ks": measured.ks}
        if isinstance(reference, BinaryAccumulator):
            has_both_classes = reference.positives and reference.negatives
            expected_auc = snapshot.expected(reference).auc() if has_both_classes else math.nan
            metrics["expected_auc"] = expected_auc
        return metrics

    def summary(self) -> dict[str, float]:
        """Return `n` and the `median` as plain floats, for a logger."""
        snapshot = self.copy()
        return {"n": float(snapshot.n), "median": snapshot.quantile(0.5)}


def _warn_if_crowded(table: Table, scores: Floats) -> None:
    """Warn if any of these quantiles lies in a bucket with many rows of unknown order."""
    buckets = table.lo.searchsorted(scores, "right") - 1
    shares = (table.neg * table.spread)[buckets] / table.neg.sum()
    if shares.max(initial=0) > results.CROWDED:
        crowd = results.Crowd.in_bucket(table, int(buckets[shares.argmax()]))
        results.warn_wide("the share under a quantile", shares.max(), crowd)


def _table_of(reference: Any, kinds: tuple[Any, ...]) -> Table:
    """Return the table of a reference, which must be of one of these kinds."""
    if not isinstance(reference, kinds):
        names = " or ".join(f"a {kind.__name__}" for kind in kinds)
        raise TypeError(
            f"reference must be {names}, not {reference!r:.60}; of a window take its snapshot(), "
            "and of groups one, or overall()"
        )
    table: Table = reference._state().table
    return table


def measured_drift(scores: Table, reference: Table) -> Drift:
    """Compare two sets of scores, by counting them as the two classes of one table."""
    if len(scores) == 0 or len(reference) == 0:
        warn("the drift is undefined, and so NaN: one side has no rows", UndefinedMetricWarning)
        return Drift(math.nan, math.nan, math.nan)
    # An adaptive grid can pool any two tables, and this budget is ample for it to join no buckets.
    grid = Grid.of(8 * (len(scores) + len(reference)) + 64, adaptive=True)
    both = building.pool([drift.as_one_class(reference, 0), drift.as_one_class(scores, 1)], grid)
    ks = float(results.in_table(KS, both).checked_value())
    psi = drift.psi(both, drift.bin_starts(reference))
    return Drift(psi, ks, drift.ks_p_value(ks, both.effective_rows))


def expected_table(scores: Table, reference: Table) -> Table:
    """Split each bucket of scores into two classes, at the reference's rate for such scores."""
    if len(scores) == 0:
        return scores
    curve = _CURVES.get(reference)
    if curve is None:
        curve = drift.isotonic_curve(reference)
        _CURVES[reference] = curve
    return drift.with_expected_labels(scores, curve)
