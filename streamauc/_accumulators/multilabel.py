"""The accumulator for rows that may each have any of several labels."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from streamauc._accumulators import alarms
from streamauc._accumulators.alarms import Metric
from streamauc._accumulators.columns import ColumnAccumulator
from streamauc._buckets import blocks
from streamauc._buckets.blocks import Block
from streamauc._buckets.rows import Rows
from streamauc._format import settings, tallies
from streamauc._format.container import State
from streamauc._inputs.keys import as_classes
from streamauc._inputs.labels import BinaryLabels, Label, as_label
from streamauc._inputs.matrices import MultilabelBatch
from streamauc._metrics.averages import RowMean
from streamauc._metrics.bounds import Bounds, Estimate
from streamauc._warnings import UndefinedMetricWarning, warn

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self

# Rows are not kept, so the metrics that can be averaged over them are worked out as they pass.
_PER_ROW = {"auc": alarms.AUC, "average_precision": alarms.AVERAGE_PRECISION}


class MultilabelAccumulator(ColumnAccumulator):
    """Takes a yes or no and a score for each label, and keeps a binary table for each.

    >>> acc = MultilabelAccumulator(["rain", "wind"])
    >>> acc = acc.update([[1, 0], [0, 1], [0, 0]], [[0.9, 0.2], [0.3, 0.4], [0.1, 0.6]])
    >>> acc.auc(average=None)
    array([1. , 0.5])

    Args:
        labels: A count, or the labels' names in the order of the columns.
        max_buckets: For each label. "auto" is 2^23 // labels, kept between 256 and 65,536.
        pos_label: The entry that means yes. Without it, entries must be 0/1, -1/+1 or bools.
        ignore_label: Entries with this value are skipped, one by one.
        thresholds: Scores at which `confusion` stays exact for ever, in every column.

    Each query first folds in any waiting rows, then takes O(buckets in all tables).
    """

    _KIND = "multilabel"
    _AVERAGES = ("macro", "weighted", "micro", "samples", None)

    _means: dict[str, RowMean]

    def __init__(
        self,
        labels: int | Iterable[float | str],
        *,
        max_buckets: int | Literal["auto"] | None = "auto",
        pos_label: float | str | None = None,
        ignore_label: float | str | None = None,
        thresholds: ArrayLike = (),
    ) -> None:
        super().__init__()
        self._names = as_classes(labels, "labels", least=1)
        self._labels = BinaryLabels(
            as_label(pos_label, "pos_label"), as_label(ignore_label, "ignore_label")
        )
        self._configure(max_buckets, thresholds)

    def update(self, y_true: Any, y_score: Any, sample_weight: Any = None) -> Self:
        """Add a batch, or a single row. Amortised O(labels log labels) per row.

        `y_true` and `y_score` have one shape, with the labels along its last axis; a weight is a
        whole row's. A batch with any bad value raises ValueError and changes nothing.
        """
        return self._take(y_true, y_score, sample_weight)

    def _check_shapes(self, *batch: Any) -> None:
        MultilabelBatch(self._names, self._labels, *batch)

    def _count(self, *batch: Any) -> None:
        checked = MultilabelBatch(self._names, self._labels, *batch)
        pieces, self._labels = checked.pieces(), checked.labels
        for block in pieces:
            if len(block.truth):
                self._add(block)

    def _add(self, block: Block) -> None:
        stack = blocks.per_row(block)
        self._means = {
            name: self._means[name] + RowMean.of(metric.estimate(stack).value, block.weights)
            for name, metric in _PER_ROW.items()
        }
        self._rows += len(block.truth)
        self._bank.add(block)

    def auc(self, *, average: str | None = "macro", max_fpr: float | None = None) -> Any:
        """The AUC of each label. Averages leave out what is undefined, with a warning.

        `average` is "macro", "weighted" (by each label's positives), "micro" (of all entries
        pooled), "samples" (of the AUC within each row), or None for an array in column order.
        """
        return self._estimate(alarms.auc_up_to(max_fpr), average, checked=True).value

    def auc_bounds(self, *, average: str | None = "macro", max_fpr: float | None = None) -> Bounds:
        """Limits on the AUC that keeping every score would have given."""
        return self._estimate(alarms.auc_up_to(max_fpr), average, checked=False).bounds

    def _estimate(self, metric: Metric, average: str | None, *, checked: bool) -> Estimate:
        if average != "samples":
            return super()._estimate(metric, average, checked=checked)
        name = next((name for name, kept in _PER_ROW.items() if kept is metric), None)
        if name is None:
            raise ValueError(
                "average='samples' cannot take max_fpr, as rows are not kept; "
                "streamauc.roc_auc_score takes both"
            )
        with self._settled():
            mean, rows = self._means[name], self._rows
        if mean.rows < rows or rows == 0:
            lacks = "a positive or a negative" if name == "auc" else "a positive"
            # Counts in the text would make Python show the warning afresh at every step.
            warn(
                f"{metric.name} is undefined for rows that lack {lacks}; "
                + ("the mean leaves them out" if mean.rows else "no other has come, so it is NaN"),
                UndefinedMetricWarning,
            )
        return mean.estimate(len(self))

    @property
    def labels(self) -> tuple[Label, ...]:
        return self._names

    @property
    def pos_label(self) -> Label | None:
        return self._labels.pos_label

    @property
    def ignore_label(self) -> Label | None:
        return self._labels.ignore_label

    def __repr__(self) -> str:
        options = "pos_label", "ignore_label", "thresholds"
        return self._describe("n", "labels", "max_buckets", unless_unset=options)

    def _splitter(self) -> Callable[[Block], Iterable[Rows]]:
        return blocks.per_label

    def _column_labels(self) -> BinaryLabels:
        return self._labels

    def _empty(self, max_buckets: int | None) -> None:
        super()._empty(max_buckets)
        self._labels = replace(self._labels, negative=None)
        self._means = dict.fromkeys(_PER_ROW, RowMean())

    def _settings(self) -> dict[str, Any]:
        names = "labels", "pos_label", "ignore_label"
        return {name: getattr(self, name) for name in names} | self._pins.settings()

    def _absorb(self, other: Self) -> None:
        labels = self._labels.merged(other._labels)
        super()._absorb(other)
        self._labels = labels
        self._means = {name: mean + other._means[name] for name, mean in self._means.items()}

    def _state(self) -> State:
        means = {name: tallies.mean_to_state(mean) for name, mean in self._means.items()}
        own = {"labels": self._names, "row_means": means}
        return super()._state() | settings.labels_to_state(self._labels) | own

    def _restore(self, state: State) -> None:
        self._names = as_classes(list(state["labels"]), "labels", least=1)
        self._labels = settings.labels_from_state(state)
        self._means = {name: tallies.mean_from_state(state["row_means"][name]) for name in _PER_ROW}
        super()._restore(state)
