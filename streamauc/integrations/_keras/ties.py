"""Tells a cell whose rows tie, as at a clipped score, from one that hides their order."""

from collections.abc import Callable
from typing import Any

from streamauc.integrations._keras.backends import ops


class Ties:
    """Each cell has one common score, and counts each class's rows that may differ from it."""

    def __init__(self, variable: Callable[..., Any], cells: int) -> None:
        self._cells = cells
        self._common = variable("common_scores", cells)
        self._others = variable("other_scores", 2 * cells)
        self.variables = self._common, self._others

    def add(self, scores: Any, amounts: Any, cells: Any, places: Any, counts: Any) -> None:
        """Take flat rows. `places` are their places in `counts`, which lacks them as yet."""

        def tied_with(candidates: Any) -> Any:
            same = scores == ops.take(candidates, cells, axis=0)
            return ops.segment_sum(ops.where(same, amounts, 0.0), cells, self._cells)

        common = ops.convert_to_tensor(self._common)
        others = ops.convert_to_tensor(self._others)
        best = common
        most = ops.sum(ops.reshape(counts - others, (2, -1)), axis=0) + tied_with(common)
        # Any row of a cell can stand for it. Of two, one nearly always has its commonest score.
        for where, values in ((cells, scores), (ops.flip(cells, 0), ops.flip(scores, 0))):
            candidates = ops.scatter_update(common, where[:, None], values)
            tied = tied_with(candidates)
            best = ops.where(tied >= most, candidates, best)
            most = ops.maximum(tied, most)

        differing = ops.where(scores == ops.take(best, cells, axis=0), 0.0, amounts)
        earlier = ops.where(ops.tile(best == common, [2]), others, counts)
        self._others.assign(earlier + ops.segment_sum(differing, places, 2 * self._cells))
        self._common.assign(best)

    def untied(self, counts: Any) -> Any:
        """For each cell, the share of its pairs of a negative and a positive that may not tie."""
        others = ops.divide_no_nan(ops.convert_to_tensor(self._others), counts)
        tied = ops.reshape(1 - ops.minimum(others, 1.0), (2, -1))
        return 1 - tied[0] * tied[1]
