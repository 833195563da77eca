"""`BinaryAccumulator`, the public class for two classes.

From `update` to a bucket: the batch is checked and buffered here, and flushed into a `BinaryState`,
which adds it to its table. From the buckets to `auc`: `_result` flushes what is still buffered, and
applies a formula of `_metrics` to that table.
"""

from __future__ import annotations

from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import Accumulator, AdaptiveSetting, Contents
from streamauc._accumulators.base.buffer import AppendBuffer
from streamauc._accumulators.base.stateful import Setting
from streamauc._accumulators.binary import queries
from streamauc._accumulators.binary.given_buckets import given_table
from streamauc._accumulators.binary.huge_batch import read_on_threads
from streamauc._accumulators.binary.state import BinaryState
from streamauc._arrays import Array, Floats
from streamauc._inputs.batch import BinaryBatch
from streamauc._inputs.columns import on_device
from streamauc._inputs.labels import IgnoreLabel, Label
from streamauc._inputs.numbers import as_thresholds
from streamauc._inputs.options import (
    as_confidence,
    as_count,
    as_flag,
    as_goal,
    as_level,
    check_choice,
)
from streamauc._metrics import bands, confident_threshold, confusion, curves
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.calibration import Calibration
from streamauc._metrics.confusion import Confusion
from streamauc._metrics.delong import Interval
from streamauc._metrics.rate_interval import ConfusionIntervals
from streamauc._metrics.registry import AVERAGE_PRECISION, EER, GINI, KS, METRICS, Metric
from streamauc._sketch.pins import automatic_pins
from streamauc._sketch.table import Table
from streamauc._warnings import quietly

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike
    from typing_extensions import Self

_MAX_BINS = 1_000_000


class Buckets(NamedTuple):
    """An accumulator's buckets in rising order, as read-only arrays.

    Once they are adaptive they rise by their lowest score, and may overlap.

    Attributes:
        lowest: The lowest score seen in each bucket.
        highest: The highest. Where the two are equal, all of the bucket's rows tie.
        negatives: Each bucket's negative rows, or their weight.
        positives: Its positive rows, or their weight.
    """

    lowest: Floats
    highest: Floats
    negatives: Array
    positives: Array


class BinaryAccumulator(Accumulator[BinaryState]):
    """Counts (label, score) rows in sorted buckets, and answers at any threshold at any time.

    Each query first counts any waiting rows, and then takes O(buckets).

    Args:
        max_buckets: Results are exact up to this many distinct scores. Past it, close scores share
            buckets and memory stops growing. At least 4, or None to keep every distinct score.
        adaptive: Whether shared buckets follow the rows, which keeps the bounds tight where scores
            crowd. The last digits of results then depend on the order of the rows. By default they
            start to once scores crowd; with True they do from the start, and with False never.
        pos_label: The positive label. Without it, labels must be 0/1, -1/+1 or bools.
        ignore_label: Rows with this label, or with any in this list, are skipped. NaN stands for
            any null.
        thresholds: Scores at which `confusion` stays exact for ever, as it does at 0 and 0.5.

    Example:
        >>> acc = BinaryAccumulator().update([0, 1], [0.2, 0.3]).update([0, 1], [0.6, 0.9])
        >>> acc.auc(), acc.confusion(0.25).recall
        (0.75, 1.0)
    """

    _KIND = "binary"
    _STATE = BinaryState
    _SCALARS = ("ks", "gini", "eer")
    _SHOWN = ("n", "positives", "negatives", "n_buckets", "max_buckets", "exact")

    max_buckets = Setting[int | None]("The budget of buckets, or None if there is none.")
    adaptive = AdaptiveSetting()
    pos_label = Setting[Label | None]("The positive label, if one was named.")
    ignore_label = Setting[Any]("The label that is skipped, a tuple of several, or None.")
    thresholds = Setting[tuple[float, ...]]("The pinned thresholds, in rising order.")

    def __init__(
        self,
        *,
        max_buckets: int | None = 65_536,
        adaptive: bool | None = None,
        pos_label: float | str | None = None,
        ignore_label: IgnoreLabel = None,
        thresholds: ArrayLike = (),
    ) -> None:
        super().__init__(
            max_buckets=max_buckets,
            adaptive=adaptive,
            pos_label=pos_label,
            ignore_label=ignore_label,
            thresholds=thresholds,
        )

    def update(self, y_true: Any, y_score: Any, sample_weight: Any = None) -> Self:
        """Add a batch, or a single row, in amortised O(1) a row. The arguments are not kept.

        Args:
            y_true: The labels: a list, an array, a Series or a tensor, of any shape. A single
                label serves all the scores.
            y_score: A real number for each label. Higher means more likely positive.
            sample_weight: A weight for each label, from 0 to 1e100. By default each is 1.

        Returns:
            This accumulator.

        Raises:
            ValueError: If any value is bad. None of the batch counts then.
        """
        # The usual small batch is only copied to the end of the append buffer.
        with self._lock:
            append_buffer = self._value.buffered.append_buffer
            if append_buffer and sample_weight is None and append_buffer.append(y_true, y_score):
                return self
        return self._commit(self._with_rows, y_true, y_score, sample_weight)

    def _with_rows(
        self, contents: Contents, y_true: Any, y_score: Any, sample_weight: Any
    ) -> Contents:
        """Take a batch that the append buffer has declined, or had no room for."""
        self._saturation.note(y_score)
        if on_device(y_score):
            batch = BinaryBatch(self._settings, y_true, y_score, sample_weight)
            return self._with_batch(contents, batch)

        contents = self._with_staged_counted(contents)
        buffered, context, staged = contents
        if sample_weight is None:
            new_buffer = AppendBuffer.starting_with(
                context.labels, y_true, y_score, previous=buffered.append_buffer
            )
            if new_buffer:
                return Contents(buffered.with_append_buffer(new_buffer), context, staged)

        batch = BinaryBatch(self._settings, y_true, y_score, sample_weight)
        return read_on_threads(contents, batch) or contents.plus(batch)

    def _table(self) -> Table:
        """Return the table with all rows in it."""
        return self._state().table

    def _result(self, metric: Metric) -> results.MetricResult:
        return queries.metric_of(metric, self._state())

    def auc(self, *, max_fpr: float | None = None) -> float:
        """Give the area under the ROC curve, with a tie worth a half.

        It warns if the exact value is not certain to within 0.001.

        Args:
            max_fpr: Take the area only up to this false positive rate, and standardise it as
                scikit-learn does.

        Returns:
            The AUC, or NaN without both classes.
        """
        return float(self._result(results.auc_up_to(max_fpr)).checked_value())

    def auc_bounds(self, *, max_fpr: float | None = None) -> Bounds:
        """Give limits on the AUC that keeping every score would have given.

        Args:
            max_fpr: As in `auc`.

        Returns:
            The two limits, which always hold.
        """
        return self._result(results.auc_up_to(max_fpr)).checked_bounds()

    def auc_ci(self, level: float = 0.95, *, method: str = "auto") -> Interval:
        """Give a confidence interval for the AUC of the population behind these rows.

        Rows are taken to be independent, and weights to be sampling weights. If a user has many
        rows it is too narrow: use `ComparisonAccumulator` with `clusters`. It warns when `auc`
        would.

        Args:
            level: How often such an interval covers the truth.
            method: "auto" holds its level with few rows and at an AUC near 1, and nears DeLong's
                with many. To match published figures, there are "delong", and "score" for
                Newcombe's.

        Returns:
            The interval. It is NaN without both classes, or for "delong", without 2 rows of each.
        """
        check_choice(method, "method", "auto", "delong", "score")
        return queries.auc_interval(self._state(), as_level(level), method)

    def average_precision(self) -> float:
        """Return scikit-learn's step sum over the precision-recall curve; NaN without positives.

        It warns if the exact value is not certain to within 0.005.
        """
        return float(self._result(AVERAGE_PRECISION).checked_value())

    def average_precision_bounds(self) -> Bounds:
        """Return limits on the average precision that keeping every score would have given."""
        return self._result(AVERAGE_PRECISION).checked_bounds()

    def ks(self) -> float:
        """Return the Kolmogorov-Smirnov statistic: the greatest gap between TPR and FPR.

        It is never above the exact value, and warns if it might be more than 0.005 below.
        """
        return float(self._result(KS).checked_value())

    def ks_bounds(self) -> Bounds:
        """Return limits on the KS statistic that keeping every score would have given."""
        return self._result(KS).checked_bounds()

    def gini(self) -> float:
        """Return the Gini coefficient, which is 2 * AUC - 1. It warns when `auc` would."""
        return float(self._result(GINI).checked_value())

    def gini_bounds(self) -> Bounds:
        """Return limits on the Gini coefficient that keeping every score would have given."""
        return self._result(GINI).checked_bounds()

    def eer(self) -> float:
        """Return the equal error rate: where on the ROC curve the FPR equals 1 - TPR.

        The curve's points are joined by straight lines. It warns if the exact value is not certain
        to within 0.001.
        """
        return float(self._result(EER).checked_value())

    def eer_bounds(self) -> Bounds:
        """Return limits on the equal error rate that keeping every score would have given."""
        return self._result(EER).checked_bounds()

    @overload
    def confusion(self, threshold: float) -> Confusion[float]: ...
    @overload
    def confusion(self, threshold: Sequence[float] | Array) -> Confusion[Array]: ...
    def confusion(self, threshold: Any) -> Confusion[Any]:
        """Give the counts and rates when rows with `score >= threshold` are flagged.

        If a threshold cuts a bucket, the counts are the true ones at the bucket's nearer edge. That
        warns if the bucket holds over 0.1% of either class. Where adaptive buckets overlap, the
        counts are estimates within `confusion_bounds`.

        Args:
            threshold: One score, or an array of them.

        Returns:
            The counts, with fields of the shape of `threshold`.
        """
        thresholds = as_thresholds(threshold, "threshold")
        table = self._table()
        results.warn_of_cut_buckets(table, thresholds)
        return confusion.confusion(table, thresholds)

    @overload
    def confusion_bounds(self, threshold: float) -> tuple[Confusion[float], Confusion[float]]: ...
    @overload
    def confusion_bounds(
        self, threshold: Sequence[float] | Array
    ) -> tuple[Confusion[Array], Confusion[Array]]: ...
    def confusion_bounds(self, threshold: Any) -> tuple[Confusion[Any], Confusion[Any]]:
        """Give limits on the counts that keeping every score would have given.

        Args:
            threshold: One score, or an array of them.

        Returns:
            The counts with the fewest rows flagged, and those with the most.
        """
        return confusion.confusion_bounds(self._table(), as_thresholds(threshold, "threshold"))

    def confusion_ci(self, threshold: Any, level: float = 0.95) -> ConfusionIntervals:
        """Give a confidence interval for each rate of `confusion`, such as `.precision`.

        Rows and weights are taken as in `auc_ci`. The threshold must not have been chosen on these
        rows: for that, pass `confidence` to `operating_point`. It warns when `confusion` would.

        Args:
            threshold: One score, or an array of them.
            level: How often each interval covers the truth.

        Returns:
            The intervals, whose ends have the shape of `threshold`.

        Example:
            >>> acc = BinaryAccumulator().update([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
            >>> [round(end, 2) for end in acc.confusion_ci(0.9).precision]
            [0.01, 1.0]
        """
        thresholds = as_thresholds(threshold, "threshold")
        return queries.confusion_intervals(self._state(), thresholds, as_level(level))

    def operating_point(
        self,
        *,
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
        max_flagged: float | None = None,
        maximize: str | None = None,
        cost_fp: float | None = None,
        cost_fn: float | None = None,
        confidence: float | None = None,
    ) -> Confusion[float]:
        """Find the best threshold that meets every limit given.

        It warns if a threshold inside a bucket, which cannot be tried, might be better by 0.005,
        if the scores seem reversed, or if there are too few negatives to measure `max_fpr`.

        Args:
            min_precision: The least precision to accept.
            min_recall: The least recall to accept.
            max_fpr: The greatest false positive rate to accept.
            max_flagged: The greatest share of the rows, or of their weight, to flag.
            maximize: "f1", "youden" (recall - FPR), "recall", "precision" or "specificity". The
                default is recall, or precision if `min_recall` is the only limit.
            cost_fp: The cost of a false positive. With both costs, in place of `maximize`, the
                best threshold is the cheapest. Of equals, it is the one that flags fewest.
            cost_fn: The cost of a false negative.
            confidence: The chance, such as 0.95, that all limits also hold on new rows. Without
                it they hold on these rows, and on new ones about half of the time.

        Returns:
            That threshold, with its exact counts. Where adaptive buckets overlap the counts are
            estimates, and the limits are met even at the worst of `confusion_bounds`.

        Raises:
            NoThresholdError: If none qualifies. If `confidence` alone rules them all out, it says
                how many rows would be needed.

        Example:
            >>> acc = BinaryAccumulator().update([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
            >>> acc.operating_point(min_precision=0.9).threshold
            0.9
        """
        goal = as_goal(
            maximize,
            cost_fp,
            cost_fn,
            min_precision=min_precision,
            min_recall=min_recall,
            max_fpr=max_fpr,
            max_flagged=max_flagged,
        )
        return queries.operating_point(self._state(), goal, as_confidence(confidence, goal))

    def proven_rates(self, level: float = 0.95) -> dict[str, Array]:
        """Give the precision and the recall that each threshold is sure to have on new rows.

        Each is the highest `min_precision`, or `min_recall`, for which `operating_point` would let
        that threshold qualify. So one call shows what any such limit would cost.

        Args:
            level: The `confidence` of `operating_point`, for one limit.

        Returns:
            Columns for a DataFrame: a rising `threshold` for each bucket, with its `precision` and
            `recall`. The precision is NaN where too few rows are flagged to test it.

        Example:
            >>> acc = BinaryAccumulator().update([0] * 50 + [1] * 50, [0.2] * 50 + [0.9] * 50)
            >>> acc.proven_rates()["precision"].round(2)
            array([0.41, 0.94])
        """
        level = as_level(level)
        state = self._state()
        return confident_threshold.proven_rates(state.table, level, state.dependence)

    def gains(self, bins: int = 10) -> dict[str, Array]:
        """Give a gains and lift table: what flagging the top tenth finds, the next, and so on.

        A bin ends at a bucket's edge, and never parts tied scores. It warns if a bin might end
        over 0.5% of the rows late.

        Args:
            bins: How many, of equal weight. Ties can make them fewer, and unequal.

        Returns:
            Columns for a DataFrame, from the highest scores down. Each bin has its `threshold`,
            `rows`, `positives`, their `rate`, and that rate's `lift` over all rows'. Down to its
            threshold, `flagged` is the share of the rows, `gain` the share of the positives, and
            `cumulative_lift` their ratio.

        Example:
            >>> BinaryAccumulator().update([0, 0, 1, 1], [400, 450, 600, 700]).gains(2)["lift"]
            array([2., 0.])
        """
        return queries.checked_gains(self._table(), as_count(bins, "bins", _MAX_BINS))

    def calibration(
        self, *, bins: int = 10, strategy: str = "uniform", from_logits: bool = False
    ) -> Calibration:
        """Tell how well scores from 0 to 1 serve as probabilities.

        It warns if ECE, Brier score or log loss might be off by over 0.01.

        Args:
            bins: How many bins the reliability curve has.
            strategy: "uniform" for bins of equal width, or "quantile" for about equal weight.
            from_logits: Whether the scores are logits, which a sigmoid makes probabilities.

        Returns:
            The reliability curve, and the metrics that sum it up.
        """
        bins = as_count(bins, "bins", _MAX_BINS)
        check_choice(strategy, "strategy", "uniform", "quantile")
        from_logits = as_flag(from_logits, "from_logits")
        return queries.checked_calibration(
            self._table(), bins, by_quantile=strategy == "quantile", from_logits=from_logits
        )

    def roc_curve(self) -> curves.RocCurve:
        """Return (fpr, tpr, thresholds), by falling threshold.

        Every point is exact. The exception is adaptive buckets, which can overlap.
        """
        table = self._table()
        if not (table.neg.any() and table.pos.any()):
            results.warn_undefined(table, "the ROC curve")
        return curves.roc_curve(table)

    def pr_curve(self) -> curves.PrecisionRecallCurve:
        """Return (precision, recall, thresholds), laid out as in scikit-learn.

        Thresholds rise, and a last point (1, 0) has none. Points are as exact as in `roc_curve`.
        """
        table = self._table()
        if not table.pos.any():
            results.warn_undefined(table, "recall")
        return curves.pr_curve(table)

    def roc_band(self, level: float = 0.95) -> dict[str, Array]:
        """Give the ROC curve with a pointwise confidence band. Rows are taken as in `auc_ci`.

        Args:
            level: How often the band covers the true curve at any one x.

        Returns:
            Columns for a DataFrame. `x` has false positive rates from 0 to 1, the same for any
            rows. `value` is the true positive rate there, and its interval is `lower` to `upper`.
        """
        level = as_level(level)
        state = self._state()
        if not (state.table.neg.any() and state.table.pos.any()):
            results.warn_undefined(state.table, "the ROC curve")
        return bands.roc_band(state.table, level, state.dependence)

    def pr_band(self, level: float = 0.95) -> dict[str, Array]:
        """Give the precision-recall curve with a pointwise confidence band.

        Args:
            level: As in `roc_band`.

        Returns:
            The columns of `roc_band`. Here `x` is a recall above 0, and `value` the precision.
        """
        level = as_level(level)
        state = self._state()
        if not state.table.pos.any():
            results.warn_undefined(state.table, "recall")
        return bands.pr_band(state.table, level, state.dependence)

    def effective_rows(self) -> tuple[float, float]:
        """Return how many rows of equal weight the negatives, and the positives, are worth.

        Without weights, these are their counts. With them, they are Kish's effective sample sizes.

        Example:
            >>> acc = BinaryAccumulator().update([0, 0, 1, 1], [1, 2, 3, 4], [9, 9, 1, 3])
            >>> [round(rows, 9) for rows in acc.effective_rows()]
            [2.0, 1.6]
        """
        negatives, positives = self._table().effective_rows.tolist()
        return negatives, positives

    def buckets(self) -> Buckets:
        """Return the buckets as they are now. Later rows do not change the arrays.

        Example:
            >>> BinaryAccumulator().update([0, 1, 1], [0.2, 0.7, 0.7]).buckets().positives
            array([0, 2])
        """
        table = self._table()
        buckets = Buckets(table.lo.copy(), table.hi.copy(), table.neg.copy(), table.pos.copy())
        for column in buckets:
            column.flags.writeable = False
        return buckets

    @classmethod
    def from_buckets(
        cls, buckets: Buckets, *, rows: int | None = None, squared_weights: ArrayLike | None = None
    ) -> Self:
        """Make an adaptive accumulator of rows that were counted elsewhere, as by a database.

        Args:
            buckets: Four columns, as `buckets` gives them, in any order of rows. Buckets must not
                overlap, and scores of exactly 0, 0.5 or an infinity must each have their own.
            rows: If the counts are weights, the number of rows.
            squared_weights: If the counts are weights, the sums of the squares of the negatives'
                and of the positives' weights. Intervals need them.

        Returns:
            The accumulator, with the default budget.

        Example:
            >>> counted = Buckets([0.1, 0.6], [0.4, 0.6], negatives=[3, 1], positives=[1, 3])
            >>> BinaryAccumulator.from_buckets(counted).auc_bounds()
            Bounds(lower=0.65625, upper=0.84375)
        """
        empty = cls(adaptive=True)
        table = given_table(buckets, rows, squared_weights, empty._settings.grid)
        return empty._begin(Contents.of(BinaryState(empty._settings, table)))

    def summary(self, *, threshold: float | None = None) -> dict[str, float]:
        """Give the main metrics as plain floats, for a logger.

        Args:
            threshold: Also give every count and rate of `confusion` at this score.

        Returns:
            `n`, `positives`, `negatives`, `auc`, `auc_lower`, `auc_upper` and `average_precision`.
        """
        if threshold is not None and as_thresholds(threshold, "threshold").ndim:
            raise ValueError("summary takes one threshold; confusion() takes several")
        # A copy cannot change between the queries, even if another thread adds rows.
        snapshot = self.copy()
        summary = {name: getattr(snapshot, name) for name in self._TOTALS}
        summary |= results.summarised(snapshot._result(metric) for metric in METRICS)
        if threshold is not None:
            counts = snapshot.confusion(threshold)
            names = [field.name for field in fields(counts)] + list(Confusion.RATES)
            summary |= {name: getattr(counts, name) for name in names}
        return {name: float(value) for name, value in summary.items()}

    def figures(self, *, level: float = 0.95) -> dict[str, float]:
        """Give the `summary` and the AUC's interval without any warning, for a dashboard.

        Args:
            level: As in `auc_ci`.

        Returns:
            The keys of `summary`, and `ci_lower` and `ci_upper` from `auc_ci`.
        """
        snapshot = quietly(self.copy)
        interval = quietly(snapshot.auc_ci, level)
        return results.with_interval(quietly(snapshot.summary), interval)

    def second_pass(self) -> Self:
        """Return an empty accumulator that is finer wherever these rows are crowded.

        Feed it the same rows again. With several workers, merge first and start them all from the
        one result. It has `adaptive=False`, and its automatic pins replace any that this has.
        """
        pins = automatic_pins(self._table())
        return self._restarted(replace(self._settings.all_pins, automatic=pins))

    @property
    def positives(self) -> float:
        """The number of positive rows, or their total weight."""
        return self._table().pos.sum().item()  # type: ignore[no-any-return]

    @property
    def negatives(self) -> float:
        """The number of negative rows, or their total weight."""
        return self._table().neg.sum().item()  # type: ignore[no-any-return]
