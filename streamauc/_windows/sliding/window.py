"""`SlidingWindow`, the public class for the last so many rows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from streamauc._accumulators.base.accumulator import accumulator_of
from streamauc._accumulators.base.saturation import SaturationCheck
from streamauc._accumulators.base.stateful import Setting, Stateful
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._accumulators.binary.state import BinaryState
from streamauc._format.container import Tree
from streamauc._format.saved_settings import decode_labels, encode_settings
from streamauc._inputs.batch import BinaryBatch
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.events import usual_event
from streamauc._inputs.labels import BinaryLabels, IgnoreLabel
from streamauc._inputs.numbers import as_scores, as_thresholds, as_weights
from streamauc._inputs.options import as_count
from streamauc._inputs.pins import Pins
from streamauc._inputs.settings import Settings
from streamauc._metrics import auc
from streamauc._metrics.confusion import Confusion
from streamauc._sketch.rows import Event, Rows
from streamauc._warnings import quietly
from streamauc._windows.base import MonitorLink, with_binary_queries
from streamauc._windows.sliding.ranks import Ranks
from streamauc._windows.sliding.value import Value, value_of, with_batch, with_staged_rows

if TYPE_CHECKING:
    from typing_extensions import Self

MAX_SIZE = 100_000_000


@with_binary_queries
class SlidingWindow(Stateful[Value]):
    """The last `size` rows, exactly. It has every query of `BinaryAccumulator`, and does not merge.

    A row takes about 200 bytes. After a single row, `auc()` and `confusion` at one threshold take
    O(log size). Other queries take one pass over the window, and so do those two after a batch or
    while a weighted row is inside.

    Args:
        size: How many rows to keep. Ignored rows and those of weight 0 take no place.
        pos_label: As for `BinaryAccumulator`.
        ignore_label: As for `BinaryAccumulator`.

    Example:
        >>> window = SlidingWindow(4).update([1, 0, 1, 0], [0.1, 0.2, 0.3, 0.6])
        >>> window.auc(), window.update(1, 0.9).auc()
        (0.25, 0.75)
    """

    _KIND = "sliding_window"
    _SHOWN = ("size", "n", "positives", "negatives")

    #: The monitor that has this window now, and whether any ever had. The monitor sets both.
    _monitor: MonitorLink | None = None
    _was_monitored = False

    size = Setting[int]("The most rows that it holds.")
    pos_label = BinaryAccumulator.pos_label
    ignore_label = BinaryAccumulator.ignore_label

    def __init__(
        self, size: int, *, pos_label: float | str | None = None, ignore_label: IgnoreLabel = None
    ) -> None:
        size = as_count(size, "size", MAX_SIZE)
        settings = Settings.checked(
            self._KIND, size=size, pos_label=pos_label, ignore_label=ignore_label
        )
        self._begin(value_of(settings, [], settings.labels))

    def update(self, y_true: Any, y_score: Any, sample_weight: Any = None) -> Self:
        """Add a single row or a batch, oldest first.

        Args:
            y_true: The labels, as `BinaryAccumulator` takes them.
            y_score: A score for each.
            sample_weight: A weight for each.

        Returns:
            This window.

        Raises:
            ValueError: If any value is bad. None of the batch counts then.
        """
        if self._monitor is not None:
            self._saturation.note(y_score)
            # Asking for `n` reads any tensors now, and not on the thread of the store.
            self._monitor.change(
                lambda blank: quietly(lambda: blank.update(y_true, y_score, sample_weight).n)
            )
            return self
        # This is `_commit` written out, as two more calls would add 20% to a single row's time.
        with self._lock:
            log, stop, labels, staged = self._value
            row = usual_event(labels, y_true, y_score) if sample_weight is None else None
            if row and staged is None:
                log, stop = log.plus(stop, (row,))
                self._value = log, stop, labels, None
                return self
        self._saturation.note(y_score)
        return self._commit(with_batch, BinaryBatch(log.settings, y_true, y_score, sample_weight))

    def _refresh(self) -> None:
        """Take the rows that wait in a monitor or on a device. Raise once for any dropped batch."""
        if self._monitor is not None:
            self._monitor.refresh()
        if self._value[-1] is not None:
            self._take_staged_rows()
        if self._saturation.is_due:
            with self._lock:
                log, stop, _, _ = self._value
                self._saturation.look([log.sorted_rows(stop).table])

    def _take_staged_rows(self) -> None:
        """Wait for the rows that are on a device, and raise if any batch was dropped."""
        with self._lock:
            log, stop, labels, staged = with_staged_rows(self._value, wait=True)
            self._value = log, stop, labels, None
        if staged is not None:
            raise staged.report()

    def reset(self) -> Self:
        """Forget all rows, and keep the settings.

        Returns:
            This window.
        """
        self._saturation = SaturationCheck()
        if self._monitor is not None:
            self._monitor.clear()
            return self
        settings = self._settings
        return self._commit(lambda _: value_of(settings, [], settings.labels))

    def snapshot(self) -> BinaryAccumulator:
        """Return the rows that are inside now, as an accumulator of their own."""
        self._refresh()
        with self._lock:
            log, stop, labels, _ = self._value
            table = log.sorted_rows(stop).table
        options = {
            "max_buckets": None,
            "adaptive": None,
            "pos_label": self.pos_label,
            "ignore_label": self._settings["ignore_label"],
        }
        state = BinaryState(Settings(BinaryAccumulator._KIND, options, Pins()), table)
        snapshot: BinaryAccumulator = accumulator_of(state, labels)
        return snapshot

    def auc(self, *, max_fpr: float | None = None) -> float:
        """Give the exact area under the ROC curve, with a tie worth a half.

        Args:
            max_fpr: Take the area only up to this false positive rate.

        Returns:
            The AUC, or NaN without both classes.
        """
        self._refresh()
        if max_fpr is None:
            with self._lock:
                log, stop, _, _ = self._value
                ranks = log.ranks(stop)
                if ranks and ranks.pairs and not ranks.weighted_rows:
                    return ranks.half_wins / (2 * ranks.pairs)
                value: float = auc.of_pairs(log.sorted_rows(stop).pair_sums).value
                if not math.isnan(value):
                    return value
        # A snapshot gives the partial AUC, and the warning that an AUC is undefined.
        return self.snapshot().auc(max_fpr=max_fpr)

    def confusion(self, threshold: Any) -> Confusion[Any]:
        """Give the exact counts and rates when rows with `score >= threshold` are flagged.

        Args:
            threshold: One score, or an array of them.

        Returns:
            The counts, with fields of the shape of `threshold`.
        """
        thresholds = as_thresholds(threshold, "threshold")
        self._refresh()
        with self._lock:
            log, stop, _, _ = self._value
            ranks = log.ranks(stop) if thresholds.ndim == 0 else None
            if ranks is not None and not ranks.weighted_rows:
                return _confusion_at(ranks, float(thresholds))
        return self.snapshot().confusion(thresholds)

    @property
    def n(self) -> int:
        """The number of rows inside."""
        self._refresh()
        _, stop, _, _ = self._value
        return min(stop, self.size)

    @property
    def positives(self) -> float:
        """The number of positive rows inside, or their total weight."""
        all_flagged: Confusion[float] = self.confusion(-np.inf)
        return all_flagged.tp

    @property
    def negatives(self) -> float:
        """The number of negative rows inside, or their total weight."""
        all_flagged: Confusion[float] = self.confusion(-np.inf)
        return all_flagged.fp

    if TYPE_CHECKING:
        # This stands for the queries that `with_binary_queries` adds.
        def __getattr__(self, name: str) -> Any: ...

    # What a monitor needs

    @classmethod
    def _like(cls, settings: Settings) -> SlidingWindow:
        """Return an empty window with these settings."""
        return cls._holding(value_of(settings, [], settings.labels))

    def _catch_up(self, rows: list[Event], labels: BinaryLabels, *, is_whole: bool) -> None:
        """Add rows that have been checked, or with `is_whole`, hold only those."""
        log, stop, _, _ = self._value
        if is_whole:
            self._value = value_of(log.settings, rows, labels)
        else:
            log, stop = log.plus(stop, rows)
            self._value = log, stop, labels, None

    def _begin(self, value: Value) -> Self:
        # A copy belongs to no monitor.
        self._monitor = None
        self._was_monitored = False
        return super()._begin(value)

    # What `Stateful` needs

    @property
    def _settings(self) -> Settings:
        log, _, _, _ = self._value
        return log.settings

    def _copied(self) -> Value:
        self._refresh()
        with self._lock:
            log, stop, labels, _ = self._value
            rows = log.inside(stop)
        return value_of(log.settings, rows, labels)

    def _encode(self) -> Tree:
        log, _, labels, _ = self._copied()
        rows = Rows.of_events(log.rows)
        weights = None
        if rows.weights is not None:
            # A saved weight of 0 stands for a row that came without one.
            weights = np.array([weight or 0.0 for _, _, weight in log.rows])
        columns = {"scores": rows.scores, "positive": rows.truth.view(np.uint8), "weights": weights}
        return encode_settings(log.settings, labels) | columns

    def __repr__(self) -> str:
        # A repr must not raise, nor use up the one report of a dropped batch.
        self._commit(lambda value: with_staged_rows(value, wait=True))
        if self._value[-1] is not None:
            return f"<{type(self).__name__} with a dropped batch to report>"
        return super().__repr__()

    @classmethod
    def _decode(cls, tree: Tree) -> Value:
        settings = cls._decode_settings(tree)
        scores = tree["scores"]
        positive = tree["positive"]
        if not (scores.ndim == positive.ndim == 1 and len(scores) <= settings["size"]):
            raise ValueError("its rows do not fit the window")
        weights = np.zeros(len(scores))
        if tree["weights"] is not None:
            weights = as_weights(tree["weights"], Chunk())
        saved_rows = zip(
            as_scores(scores, Chunk()).tolist(),
            positive.astype(bool).tolist(),
            weights.tolist(),
            strict=True,
        )
        rows = [(score, is_positive, weight or None) for score, is_positive, weight in saved_rows]
        return value_of(settings, rows, decode_labels(tree, settings))


def _confusion_at(ranks: Ranks, threshold: float) -> Confusion[float]:
    """Count the rows on each side of a threshold. None of them has a weight."""
    tn, fn = ranks.below(threshold)
    return Confusion(
        tp=len(ranks.positives) - fn,
        fp=len(ranks.negatives) - tn,
        fn=fn,
        tn=tn,
        threshold=threshold,
        effective_threshold=threshold,
        exact=True,
    )
