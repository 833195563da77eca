"""The accumulator for rows that may each have any of several labels."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import Contents
from streamauc._accumulators.base.stateful import Setting
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._accumulators.classes.batch import MultilabelBatch
from streamauc._accumulators.classes.per_column import ColumnAccumulator, budget_for
from streamauc._accumulators.classes.state import MultilabelState
from streamauc._inputs.keys import as_classes
from streamauc._inputs.labels import IgnoreLabel, Label
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.per_row import PER_ROW
from streamauc._metrics.registry import Metric
from streamauc._sketch import building

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self


class MultilabelAccumulator(ColumnAccumulator[MultilabelState]):
    """Takes a yes or no and a score for each label, and keeps a binary table for each.

    Each query first folds in any waiting rows, and then takes O(buckets in all tables).

    Args:
        labels: A count, or the labels' names in the order of the columns.
        max_buckets: For each label. "auto" is 2^23 // labels, kept between 256 and 65,536.
        adaptive: As for `BinaryAccumulator`.
        pos_label: The entry that means yes. Without it, entries must be 0/1, -1/+1 or bools.
        ignore_label: Entries with this value, or with any in this list, are skipped one by one.
        thresholds: Scores at which `confusion` stays exact for ever, in every column.

    Example:
        >>> acc = MultilabelAccumulator(["rain", "wind"])
        >>> acc = acc.update([[1, 0], [0, 1], [0, 0]], [[0.9, 0.2], [0.3, 0.4], [0.1, 0.6]])
        >>> acc.auc(average=None)
        array([1. , 0.5])
    """

    _KIND, _STATE, _BATCH = "multilabel", MultilabelState, MultilabelBatch
    _NAMES, _SHOWN = "labels", ("n", "labels", "max_buckets")
    _AVERAGES = ("macro", "weighted", "micro", "samples", None)

    labels = Setting[tuple[Label, ...]]("The labels' names, in the order of the columns.")
    pos_label = BinaryAccumulator.pos_label

    def __init__(
        self,
        labels: int | Iterable[float | str],
        *,
        max_buckets: int | Literal["auto"] | None = "auto",
        adaptive: bool | None = None,
        pos_label: float | str | None = None,
        ignore_label: IgnoreLabel = None,
        thresholds: ArrayLike = (),
    ) -> None:
        names = as_classes(labels, "labels", least=1)
        super().__init__(
            labels=names,
            max_buckets=budget_for(len(names), max_buckets),
            adaptive=adaptive,
            pos_label=pos_label,
            ignore_label=ignore_label,
            thresholds=thresholds,
        )

    def update(
        self, y_true: Any, y_score: Any, sample_weight: Any = None, *, class_axis: int | None = None
    ) -> Self:
        """Add a batch, or a single row, in amortised O(labels log labels) a row.

        Args:
            y_true: A yes or no for each label in each row.
            y_score: Scores of the same shape.
            sample_weight: A weight for each row, or for each score. Where a whole row is weighed,
                as in `average="samples"`, it has the mean weight of its entries that count.
            class_axis: The axis that runs over the labels, such as 1 for (N, C, H, W). By default
                it is the last, unless another fits too.

        Returns:
            This accumulator.

        Raises:
            ValueError: If any value is bad. None of the batch counts then.
        """
        return self._update(y_true, y_score, sample_weight, class_axis=class_axis)

    @classmethod
    def from_columns(cls, columns: Sequence[BinaryAccumulator]) -> Self:
        """Make an adaptive accumulator of labels that were counted one by one.

        Their rows cannot be matched up again, so `average="samples"` leaves them out.

        Args:
            columns: An accumulator for each label, in order. They stay as they are.

        Returns:
            The accumulator, with the default budget. Its `n` is the greatest of theirs.
        """
        if not all(isinstance(column, BinaryAccumulator) for column in columns):
            raise TypeError("columns must be a list with a BinaryAccumulator for each label")
        empty = cls(len(columns), adaptive=True)
        tables = [building.pool([own._table()], empty._settings.grid) for own in columns]
        return empty._begin(
            Contents.of(empty._state().holding(tables, max(t.rows for t in tables)))
        )

    def auc(self, *, average: str | None = "macro", max_fpr: float | None = None) -> Any:
        """Give the AUC of the labels. Averages leave out what is undefined, with a warning.

        Args:
            average: "macro", "weighted" (by each label's positives), "micro" (all entries pooled),
                "samples" (the mean of the AUC within each row), or None for each label's own.
            max_fpr: Take each area only up to this false positive rate. Not with "samples".

        Returns:
            The average, or with `average=None`, an array in column order.
        """
        return self._result(results.auc_up_to(max_fpr), average).checked_value()

    def auc_bounds(self, *, average: str | None = "macro", max_fpr: float | None = None) -> Bounds:
        """Give limits on the AUC that keeping every score would have given.

        Args:
            average: As in `auc`.
            max_fpr: As in `auc`.

        Returns:
            The two limits, which always hold.
        """
        return self._result(results.auc_up_to(max_fpr), average).checked_bounds()

    def _result(self, metric: Metric, average: str | None = "macro") -> results.MetricResult:
        if average != "samples":
            return super()._result(metric, average)
        if metric not in PER_ROW:
            raise ValueError(
                "average='samples' cannot take max_fpr, as rows are not kept; "
                "streamauc.roc_auc_score takes both"
            )
        state, gap = self._state(), None
        mean = state.row_means[metric.name]
        if mean.rows < state.rows or state.rows == 0:
            lacks = "a positive" + " or a negative" * metric.needs_negatives
            # Counts in the text would make Python show the warning afresh at every step.
            then = "the mean leaves them out" if mean.rows else "no other has come, so it is NaN"
            gap = f"the {metric.title} is undefined for rows that lack {lacks}; {then}"
        return results.MetricResult(metric, *mean.estimate(len(self))[:2], gap)

    def _summary(self, average: str) -> dict[str, float]:
        if average != "samples":
            return super()._summary(average)
        per_row = (self._result(metric, average) for metric in PER_ROW)
        return {"n": float(self.n), **results.summarised(per_row)}
