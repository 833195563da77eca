"""Checked rows on their way into a table."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from streamauc._arrays import Array, Bools, Floats


@dataclass(slots=True, eq=False)
class Rows:
    """Native float32 or float64 scores without NaN, and weights above 0 if there are any."""

    scores: Array
    positive: Bools
    weights: Floats | None = None

    def take(self, which: Array) -> Rows:
        weights = None if self.weights is None else self.weights.take(which)
        return Rows(self.scores.take(which), self.positive.take(which), weights)


class Queue:
    """Copies of waiting rows. Appending bytes is the cheapest copy of a short array."""

    __slots__ = ("_columns", "size")

    def __init__(self) -> None:
        # Scores, labels and weights, for each width of score with and without weights.
        self._columns: dict[tuple[int, bool], list[bytearray]] = defaultdict(
            lambda: [bytearray(), bytearray(), bytearray()]
        )
        self.size = 0

    def push(self, rows: Rows) -> None:
        scores, positive, weights = self._columns[rows.scores.itemsize, rows.weights is None]
        scores += rows.scores.tobytes()
        positive += rows.positive.tobytes()
        if rows.weights is not None:
            weights += rows.weights.tobytes()
        self.size += len(rows.scores)

    def drain(self) -> list[Rows]:
        """Empty the queue, and return its rows by kind."""
        kinds = [
            Rows(
                np.frombuffer(scores, f"f{width}"),
                np.frombuffer(positive, bool),
                np.frombuffer(weights) if weights else None,
            )
            for (width, _), (scores, positive, weights) in self._columns.items()
            if scores
        ]
        self._columns.clear()
        self.size = 0
        return kinds
