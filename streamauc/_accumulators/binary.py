"""The accumulator for two classes."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from streamauc._accumulators.base import Accumulator
from streamauc._accumulators.decisions import BinaryDecisions
from streamauc._accumulators.queries import BinaryQueries
from streamauc._buckets.quantiles import automatic_pins
from streamauc._buckets.store import Store
from streamauc._format import settings
from streamauc._format.container import State
from streamauc._format.tables import store_from_state, store_to_state
from streamauc._inputs.batch import BinaryBatch, usual_rows
from streamauc._inputs.labels import BinaryLabels, Label, as_label
from streamauc._inputs.settings import Pins, as_max_buckets, as_pins
from streamauc._inputs.staging import Batch

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self


class BinaryAccumulator(Accumulator, BinaryQueries, BinaryDecisions):
    """Counts (label, score) rows in sorted buckets, and answers at any threshold at any time.

    >>> acc = BinaryAccumulator().update([0, 1], [0.2, 0.3]).update([0, 1], [0.6, 0.9])
    >>> acc.auc()
    0.75
    >>> acc.confusion(0.25).recall
    1.0

    Args:
        max_buckets: Results are exact up to this many distinct scores. Past it, close scores share
            buckets and memory stops growing. None keeps every distinct score.
        pos_label: The positive label. Without it, labels must be 0/1, -1/+1 or bools.
        ignore_label: Rows with this label are skipped.
        thresholds: Scores at which `confusion` stays exact for ever, as it does at 0 and 0.5.

    Each query first folds in any waiting rows, then takes O(buckets). Threads may share an
    accumulator.
    """

    _KIND = "binary"

    _store: Store

    def __init__(
        self,
        *,
        max_buckets: int | None = 65_536,
        pos_label: float | str | None = None,
        ignore_label: float | str | None = None,
        thresholds: ArrayLike = (),
    ) -> None:
        super().__init__()
        self._labels = BinaryLabels(
            as_label(pos_label, "pos_label"), as_label(ignore_label, "ignore_label")
        )
        self._pins = Pins(as_pins(thresholds))
        self._store = Store(self._pins.grid(as_max_buckets(max_buckets)))

    @classmethod
    def _holding(cls, store: Store, pins: Pins, labels: BinaryLabels) -> Self:
        """Make one of a copy of a table that a larger accumulator holds."""
        acc = cls._blank()
        acc._store, acc._pins = store.copy(), pins
        acc._labels = labels if store.table().neg.any() else replace(labels, negative=None)
        return acc

    def update(self, y_true: Any, y_score: Any, sample_weight: Any = None) -> Self:
        """Add a batch, or a single row. Amortised O(1) per row.

        The arguments are array-likes or tensors of one shape, and are not kept. A batch with any
        bad value raises ValueError and changes nothing.
        """
        if sample_weight is None:
            with self._lock:
                if rows := usual_rows(self._labels, y_true, y_score):
                    self._store.add(rows)
                    return self
        return self._take(y_true, y_score, sample_weight)

    def _count(self, *batch: Any) -> None:
        checked = BinaryBatch(self._labels, *batch)
        pieces, self._labels = checked.pieces(), checked.labels
        for rows in pieces:
            self._store.add(rows)

    def _check_shapes(self, *batch: Any) -> None:
        BinaryBatch(self._labels, *batch)

    def _count_on_device(self, batches: list[Batch]) -> bool:
        from streamauc._device import kernel, reading

        joined = reading.joined(batches, 1, self.ignore_label)
        if joined is None or (read := reading.binary(joined, self._labels)) is None:
            return False
        self._store, self._labels = kernel.plus(self._store, read[0]), read[1]
        return True

    def second_pass(self) -> Self:
        """Return an empty accumulator that is finer wherever these rows are crowded.

        Feed it the same rows again. With several workers, merge first and start them all from the
        one result. Its automatic pins replace any that this accumulator has.
        """
        with self._settled():
            again = self.copy().reset()
            again._pins = Pins(self._pins.thresholds, automatic_pins(self._store.table()))
        again._store = Store(again._pins.grid(again.max_buckets))
        return again

    @property
    def max_buckets(self) -> int | None:
        return self._store.grid.max_buckets

    @property
    def pos_label(self) -> Label | None:
        return self._labels.pos_label

    @property
    def ignore_label(self) -> Label | None:
        return self._labels.ignore_label

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The thresholds that were pinned at construction, in rising order."""
        return tuple(self._pins.thresholds.tolist())

    def copy(self) -> Self:
        with self._settled():
            twin = self._twin()
            twin._store = self._store.copy()
        return twin

    def _clear(self) -> None:
        self._labels = replace(self._labels, negative=None)
        self._store = Store(self._store.grid)

    def __repr__(self) -> str:
        names = "n", "positives", "negatives", "n_buckets", "max_buckets", "exact"
        text = self._describe(*names, unless_unset=("pos_label", "ignore_label"))
        pinned = len(self._pins.thresholds) + len(self._pins.automatic)
        return f"{text[:-1]} pins={pinned}>" if pinned else text

    def _settings(self) -> dict[str, Any]:
        labels = {"pos_label": self.pos_label, "ignore_label": self.ignore_label}
        return labels | self._pins.settings()

    def _absorb(self, other: Self) -> None:
        labels = self._labels.merged(other._labels)
        self._store, self._labels = self._store.merged(other._store), labels

    def _state(self) -> State:
        return {
            "max_buckets": self.max_buckets,
            **settings.labels_to_state(self._labels),
            **settings.pins_to_state(self._pins),
            "table": store_to_state(self._store),
        }

    def _restore(self, state: State) -> None:
        self._labels = settings.labels_from_state(state)
        self._pins = settings.pins_from_state(state)
        grid = self._pins.grid(as_max_buckets(state["max_buckets"]))
        self._store = store_from_state(state["table"], grid)
