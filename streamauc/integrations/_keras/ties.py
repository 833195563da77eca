"""Tells a cell whose rows tie, as at a clipped score, from a cell that hides their order.

Tied rows have no order, so their cell adds no error to the area, however many they are. Without
this, the metric would take such a cell for a crowded one, and be NaN.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from streamauc.integrations._keras.backends import ops


class CellRows(NamedTuple):
    """The rows of a batch as flat tensors. A row that does not count has a weight of 0."""

    scores: Any
    weights: Any
    is_positive: Any
    cells: Any


class TieCounts:
    """Keeps one common score for each cell, and the weight of the rows that may differ from it.

    Checkpoints can hold its two variables by name, as `cell_counts.py` explains.

    Args:
        make_variable: Returns a new variable of the metric, given a name and a length.
        num_cells: How many cells all labels have together.
    """

    def __init__(self, make_variable: Callable[..., Any], num_cells: int) -> None:
        self._num_cells = num_cells
        self._common_scores = make_variable("common_scores", num_cells)
        #: The weight that may differ, for each cell's negatives and then for each cell's positives.
        self._differing = make_variable("other_scores", 2 * num_cells)
        self.variables = (self._common_scores, self._differing)

    def add(self, rows: CellRows, counts: Any) -> None:
        """Add a batch. `counts` are the metric's counts from before this batch.

        To avoid work on every cell, each tensor here has an entry for each row, and that entry
        describes the row's cell. A tensor about both classes has all those entries twice.
        """
        all_common_scores = ops.convert_to_tensor(self._common_scores)
        all_differing = ops.convert_to_tensor(self._differing)
        both_classes = ops.concatenate([rows.cells, rows.cells + self._num_cells])
        old_common = ops.take(all_common_scores, rows.cells, axis=0)
        old_counts = ops.take(counts, both_classes, axis=0)
        old_differing = ops.take(all_differing, both_classes, axis=0)
        old_tied = ops.sum(ops.reshape(old_counts - old_differing, (2, -1)), axis=0)

        common = self._most_common_score(rows, both_classes, old_common, old_tied)

        weights = ops.where(rows.scores == common, 0.0, rows.weights)
        negatives = ops.where(rows.is_positive, 0.0, weights)
        positives = ops.where(rows.is_positive, weights, 0.0)
        added = ops.concatenate(self._sums_in_cell([negatives, positives], rows.cells))
        # Where the common score has changed, any of the earlier rows may differ from it.
        unchanged = common == old_common
        carried = ops.where(ops.concatenate([unchanged, unchanged]), old_differing, old_counts)
        differing = ops.scatter_update(all_differing, both_classes[:, None], carried + added)
        self._differing.assign(differing)
        common_scores = ops.scatter_update(all_common_scores, rows.cells[:, None], common)
        self._common_scores.assign(common_scores)

    def _most_common_score(
        self, rows: CellRows, both_classes: Any, old_common: Any, old_tied: Any
    ) -> Any:
        """Choose each cell's common score: the old one, or that of its first or its last row.

        The one with the most weight wins. If a cell has a common score, it is nearly always one of
        these three. `old_tied` is the weight of the earlier rows that have the old one.
        """
        # Of several writes to one place, the last usually stays. So writing the scores forwards and
        # then backwards picks each cell's last row and its first. Any other row would do no harm.
        places = ops.concatenate([rows.cells, ops.flip(rows.cells, 0) + self._num_cells])
        scores = ops.concatenate([rows.scores, ops.flip(rows.scores, 0)])
        blank = ops.zeros(2 * self._num_cells, "float32")
        picked = ops.take(ops.scatter_update(blank, places[:, None], scores), both_classes, axis=0)
        last, first = ops.unstack(ops.reshape(picked, (2, -1)), 2)

        candidates = (old_common, last, first)
        matching = [ops.where(rows.scores == score, rows.weights, 0.0) for score in candidates]
        old_weight, last_weight, first_weight = self._sums_in_cell(matching, rows.cells)
        old_weight = old_weight + old_tied
        best = ops.where(last_weight >= old_weight, last, old_common)
        return ops.where(first_weight >= ops.maximum(last_weight, old_weight), first, best)

    def _sums_in_cell(self, columns: list[Any], cells: Any) -> list[Any]:
        """Replace each value with its column's sum over the rows that share its cell."""
        sums = ops.segment_sum(ops.stack(columns, axis=1), cells, self._num_cells)
        return list(ops.unstack(ops.take(sums, cells, axis=0), len(columns), axis=1))

    def untied_shares(self, counts: Any) -> Any:
        """Return each cell's share of the pairs of a negative and a positive that may not tie."""
        differing_shares = ops.divide_no_nan(ops.convert_to_tensor(self._differing), counts)
        tied_shares = ops.reshape(1 - ops.minimum(differing_shares, 1.0), (2, -1))
        return 1 - tied_shares[0] * tied_shares[1]
