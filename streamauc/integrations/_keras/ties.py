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

    def add(self, scores: Any, amounts: Any, cells: Any, positive: Any, counts: Any) -> None:
        """Take flat rows, which `counts` lacks as yet. Each value here is that of a row's cell."""

        def in_cell(values: Any) -> Any:
            return ops.take(values, cells, axis=0)

        def total(columns: list[Any]) -> list[Any]:
            sums = ops.segment_sum(ops.stack(columns, axis=1), cells, self._cells)
            return list(ops.unstack(in_cell(sums), len(columns), axis=1))

        common, others = map(ops.convert_to_tensor, self.variables)
        places = ops.concatenate([cells, cells + self._cells])
        counted = ops.take(counts, places, axis=0)
        differed = ops.take(others, places, axis=0)

        # The rivals are the scores of a cell's first and last rows. One is nearly always common.
        both_ways = ops.concatenate([cells, ops.flip(cells, 0) + self._cells])
        picked = ops.scatter_update(
            ops.zeros(2 * self._cells, "float32"),
            both_ways[:, None],
            ops.concatenate([scores, ops.flip(scores, 0)]),
        )
        held = in_cell(common)
        rivals = ops.unstack(ops.reshape(ops.take(picked, places, axis=0), (2, -1)), 2)
        most, *tied = total([ops.where(scores == own, amounts, 0.0) for own in (held, *rivals)])
        most = most + ops.sum(ops.reshape(counted - differed, (2, -1)), axis=0)
        best = held
        for rival, amount in zip(rivals, tied, strict=True):
            best = ops.where(amount >= most, rival, best)
            most = ops.maximum(amount, most)

        differing = ops.where(scores == best, 0.0, amounts)
        added = total([ops.where(side, differing, 0.0) for side in (~positive, positive)])
        kept = ops.concatenate([best == held, best == held])
        differed = ops.where(kept, differed, counted) + ops.concatenate(added)
        self._others.assign(ops.scatter_update(others, places[:, None], differed))
        self._common.assign(ops.scatter_update(common, cells[:, None], best))

    def untied(self, counts: Any) -> Any:
        """For each cell, the share of its pairs of a negative and a positive that may not tie."""
        others = ops.divide_no_nan(ops.convert_to_tensor(self._others), counts)
        tied = ops.reshape(1 - ops.minimum(others, 1.0), (2, -1))
        return 1 - tied[0] * tied[1]
