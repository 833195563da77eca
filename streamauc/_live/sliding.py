"""The window of the last so many rows."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from streamauc._arrays import Floats
from streamauc._buckets.cells import EXACT
from streamauc._buckets.rows import Rows
from streamauc._buckets.store import Store
from streamauc._format import settings
from streamauc._format.container import State
from streamauc._inputs.batch import BinaryBatch
from streamauc._inputs.events import usual_event
from streamauc._inputs.labels import BinaryLabels, as_label
from streamauc._inputs.numbers import Place, as_scores, as_thresholds, as_weights
from streamauc._inputs.options import as_count
from streamauc._inputs.settings import Pins
from streamauc._live.ranks import ranks_of
from streamauc._live.window import Window
from streamauc._metrics.confusion import Confusion

if TYPE_CHECKING:
    from typing_extensions import Self

MAX_SIZE = 100_000_000
# Sorting the window afresh costs about as much as replacing one row in this many.
_REBUILD = 8

#: A score, whether it is positive, and its weight or None.
_Row = tuple[float, bool, float | None]


class SlidingWindow(Window):
    """The last `size` rows, exactly. It takes about 200 bytes a row.

    >>> window = SlidingWindow(4).update([1, 0, 1, 0], [0.1, 0.2, 0.3, 0.6])
    >>> window.auc(), window.update(1, 0.9).auc()
    (0.25, 0.75)

    A row costs O(log size), `auc()` O(1), and `confusion` at one threshold O(log size). The other
    queries of `BinaryAccumulator` cost O(size log size), as do those two while a row with a weight
    is inside. Ignored rows and those of weight 0 take no place.
    """

    _KIND = "sliding_window"
    _pins = Pins(np.empty(0))

    def __init__(
        self,
        size: int,
        *,
        pos_label: float | str | None = None,
        ignore_label: float | str | None = None,
    ) -> None:
        super().__init__()
        self._size = as_count(size, "size", MAX_SIZE)
        self._labels = BinaryLabels(
            as_label(pos_label, "pos_label"), as_label(ignore_label, "ignore_label")
        )
        self._hold(deque())

    def _hold(self, rows: deque[_Row]) -> None:
        self._rows = rows
        self._weighted = sum(row[2] is not None for row in rows)
        self._cached: Store | None = None
        inside = self._inside()
        self._ranks = ranks_of(inside.scores, inside.positive, self._size)

    def _inside(self) -> Rows:
        rows, n = self._rows, len(self._rows)
        scores = np.fromiter((row[0] for row in rows), np.float64, n)
        weights = np.array([row[2] or 1.0 for row in rows]) if self._weighted else None
        return Rows(scores, np.fromiter((row[1] for row in rows), bool, n), weights)

    @property
    def _store(self) -> Store:
        self._cached = self._cached or Store(EXACT).plus(self._inside())
        return self._cached

    def update(self, y_true: Any, y_score: Any, sample_weight: Any = None) -> Self:
        """Add a single row or a batch, oldest first. A bad batch changes nothing."""
        with self._lock:
            if sample_weight is None and (event := usual_event(self._labels, y_true, y_score)):
                self._file(event[0], event[1], None, 0)
                return self
            batch = BinaryBatch(self._labels, y_true, y_score, sample_weight)
            pieces, self._labels = batch.pieces(), batch.labels
            new: deque[_Row] = deque(maxlen=self._size)
            for rows in pieces:
                new.extend(_as_tuples(rows, self._size))
            if _REBUILD * len(new) > len(self._rows) + 100:
                self._hold(deque([*self._rows, *new][-self._size :]))
            else:
                for row in new:
                    self._file(*row, 0)
        return self

    def _file(self, score: float, positive: bool, weight: float | None, time: int) -> bool:
        rows, ranks = self._rows, self._ranks
        if len(rows) == self._size:
            old_score, was_positive, old_weight = rows.popleft()
            ranks.remove(old_score, was_positive)
            if old_weight:
                self._weighted -= 1
        rows.append((score, positive, weight))
        ranks.add(score, positive)
        if weight:
            self._weighted += 1
        self._cached = None
        return True

    def auc(self, *, max_fpr: float | None = None) -> float:
        """The area under the ROC curve, with a tie worth a half; NaN without both classes."""
        with self._lock:
            ranks = self._ranks
            if ranks.pairs and max_fpr is None and not self._weighted:
                return ranks.halves / (2 * ranks.pairs)
            return super().auc(max_fpr=max_fpr)

    def confusion(self, threshold: Any) -> Confusion[Any]:
        """The exact counts and rates when rows with `score >= threshold` are flagged."""
        thresholds = as_thresholds(threshold, "threshold")
        with self._lock:
            if thresholds.ndim or self._weighted:
                return super().confusion(thresholds)
            at, neg, pos = float(thresholds), self._ranks.neg, self._ranks.pos
            tn, fn = self._ranks.below(at)
            return Confusion(len(pos) - fn, len(neg) - tn, fn, tn, at, at, True)

    @property
    def size(self) -> int:
        return self._size

    @property
    def n(self) -> int:
        """The number of rows inside."""
        with self._lock:
            return len(self._rows)

    def _totals(self) -> list[float]:
        with self._lock:
            ranks = self._ranks
            return super()._totals() if self._weighted else [len(ranks.neg), len(ranks.pos)]

    def _pin(self, thresholds: Floats) -> None:
        """Every threshold is exact already."""

    def copy(self) -> Self:
        with self._lock:
            twin = self._twin()
            twin._hold(self._rows.copy())
        return twin

    def _clear(self) -> None:
        self._labels = replace(self._labels, negative=None)
        self._hold(deque())

    def __repr__(self) -> str:
        names = "size", "n", "positives", "negatives"
        return self._describe(*names, unless_unset=("pos_label", "ignore_label"))

    def _state(self) -> State:
        inside = self._inside()
        return {
            "size": self._size,
            **settings.labels_to_state(self._labels),
            "scores": inside.scores,
            "positive": inside.positive.view(np.uint8),
            "weights": np.array([row[2] or 0.0 for row in self._rows]) if self._weighted else None,
        }

    def _restore(self, state: State) -> None:
        self._size = as_count(state["size"], "size", MAX_SIZE)
        self._labels = settings.labels_from_state(state)
        scores, positive, weights = state["scores"], state["positive"], state["weights"]
        if not (scores.ndim == positive.ndim == 1 and len(scores) <= self._size):
            raise ValueError("its rows do not fit the window")
        weights = np.zeros(len(scores)) if weights is None else as_weights(weights, Place())
        columns = as_scores(scores, Place()), positive.astype(bool), weights
        rows = zip(*(column.tolist() for column in columns), strict=True)
        self._hold(deque((score, side, weight or None) for score, side, weight in rows))


def _as_tuples(rows: Rows, last: int) -> list[_Row]:
    scores, positive = (rows.scores[-last:] + 0.0).tolist(), rows.positive[-last:].tolist()
    weights = [None] * len(scores) if rows.weights is None else rows.weights[-last:].tolist()
    return list(zip(scores, positive, weights, strict=True))
