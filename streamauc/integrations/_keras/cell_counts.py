"""The variables of the Keras metric: counts in fixed cells, and each cell's two ends."""

from typing import Any

import numpy as np

from streamauc import BinaryAccumulator, Buckets
from streamauc.integrations._keras.backends import ops
from streamauc.integrations._keras.fixed_cells import Cells
from streamauc.integrations._keras.ties import Ties

_TINY = float(np.finfo(np.float32).tiny)
#: What each label totals: rows, bad rows, rows whose weight is not 1, and each class's squared
#: weights.
_ROWS, _BAD, _WEIGHTED, _SQUARES = 0, 1, 2, slice(3, 5)

BAD_VALUES = (
    "the metric was given a NaN score, a label other than 0 or 1, or a weight that is negative or "
    "not finite; mend those rows, or give them a weight of 0"
)


class CellCounts:
    """All are float32, which every device has. A sum is its value and what was rounded off."""

    def __init__(self, metric: Any, labels: int) -> None:
        def variable(name: str, *shape: int, start: Any = "zeros") -> Any:
            own = metric.add_variable(shape, start, "float32", name=name)
            # Inside a layer of half precision, Keras would round it.
            own._autocast = False  # noqa: SLF001
            return own

        self.labels, self._cells = labels, Cells(labels)
        size = 2 * labels * self._cells.count
        self._counts = variable("counts", size), variable("counts_rounded_off", size)
        self._totals = variable("totals", 5, labels), variable("totals_rounded_off", 5, labels)
        #: Minus each cell's lowest score, and then its highest.
        self._ends = variable("ends", size, start=_lowest)
        #: tf.distribute reads any variable as the sum over its replicas, so this counts them.
        self._replicas = variable("replicas")
        self._ties = Ties(variable, size // 2)

    def reset(self) -> None:
        for own in (*self._counts, *self._totals, self._replicas, *self._ties.variables):
            own.assign(ops.zeros(own.shape, "float32"))
        self._ends.assign(_lowest(self._ends.shape))

    def add(self, truth: Any, scores: Any, weights: Any) -> None:
        """Take matrices with a column for each label. The weights may be None."""
        if getattr(scores, "is_meta", False):  # torch is only working out shapes
            return
        positive, half = truth == 1, self.labels * self._cells.count
        good = (positive | (truth == 0)) & ~ops.isnan(scores)
        bad = ~good
        if weights is not None:
            good = good & ops.isfinite(weights) & (weights > 0)
            bad = ~good & (weights != 0)
        amounts = ops.cast(good, "float32") if weights is None else ops.where(good, weights, 0.0)
        squares = (ops.where(side, amounts * amounts, 0.0) for side in (~positive, positive))
        each = [ops.cast(own, "float32") for own in (good, bad, good & (amounts != 1), *squares)]
        totals = _sum(map(ops.convert_to_tensor, self._totals), ops.sum(ops.stack(each), axis=1))
        for variable, new in zip(self._totals, totals, strict=True):
            variable.assign(new)

        # Devices disagree on whether subnormal numbers are 0, so here they are.
        scores = _flat(ops.where(good & (ops.abs(scores) >= _TINY), scores, 0.0))
        cells = ops.reshape(self._cells.of(scores), (-1, self.labels))
        cells = _flat(cells + ops.arange(0, half, self._cells.count, dtype="int32"))
        good, places = _flat(good), cells + half * _flat(ops.cast(positive, "int32"))

        def in_its_place(values: Any) -> Any:
            """For each row, the sum over all that share its place."""
            return ops.take(ops.segment_sum(values, places, 2 * half), places, axis=0)

        rows = in_its_place(ops.cast(good, "int32"))
        sums = ops.cast(rows, "float32")
        if weights is None:
            rest = ops.cast(rows - ops.cast(sums, "int32"), "float32")
        else:
            # A long float32 sum drifts. That of the differences from its mean says how far.
            means = in_its_place(_flat(amounts)) / ops.maximum(sums, 1.0)
            sums, rest = means * sums, in_its_place(ops.where(good, _flat(amounts) - means, 0.0))
        before = list(map(ops.convert_to_tensor, self._counts))
        self._ties.add(scores, _flat(amounts), cells, _flat(positive), before[0])
        after = _sum([ops.take(own, places, axis=0) for own in before], sums, rest)
        for variable, old, new in zip(self._counts, before, after, strict=True):
            variable.assign(ops.scatter_update(old, places[:, None], new))

        ends = ops.concatenate([ops.where(good, side, -np.inf) for side in (-scores, scores)])
        ends = ops.segment_max(ends, ops.concatenate([cells, cells + half]), 2 * half)
        self._ends.assign(ops.maximum(self._ends, ends))
        self._replicas.assign(1.0)

    def counts(self) -> tuple[Any, Any]:
        """The negatives and the positives, with a row of cells for each label."""
        both = ops.reshape(ops.convert_to_tensor(self._counts[0]), (2, self.labels, -1))
        return both[0], both[1]

    def untied(self) -> Any:
        """The share of each cell's pairs whose order is unknown, with a row for each label."""
        shares = self._ties.untied(ops.convert_to_tensor(self._counts[0]))
        return ops.reshape(shares, (self.labels, -1))

    def rows(self) -> Any:
        return ops.max(ops.convert_to_tensor(self._totals[0])[_ROWS])

    def has_bad_values(self) -> Any:
        return ops.sum(ops.convert_to_tensor(self._totals[0])[_BAD]) > 0

    def columns(self) -> list[BinaryAccumulator]:
        """Copy each label's cells to the host."""
        totals, counts = (
            sum(map(_on_host, pair), np.zeros(())) for pair in (self._totals, self._counts)
        )
        if totals[_BAD].any():
            raise ValueError(BAD_VALUES)
        if _on_host(self._replicas) > 1:
            raise RuntimeError(
                "tf.distribute has added up the lowest and highest scores of the cells, so there "
                "is no accumulator; evaluate on one device, or use AUCCallback"
            )
        shape = 2, self.labels, -1
        counts, ends = counts.reshape(shape), _on_host(self._ends).reshape(shape)
        ends[0] *= -1
        ends[..., 0], ends[..., self._cells.last] = np.inf, -np.inf
        columns = []
        for label, own in enumerate(totals.T):
            weighted = {"rows": round(own[_ROWS]), "squared_weights": own[_SQUARES]}
            used = counts[:, label].any(axis=0)
            buckets = Buckets(*ends[:, label, used], *counts[:, label, used])
            columns.append(
                BinaryAccumulator.from_buckets(buckets, **weighted if own[_WEIGHTED] else {})
            )
        return columns


def _sum(parts: Any, amounts: Any, small: Any = 0.0) -> tuple[Any, Any]:
    """Add to a sum of two parts, by Knuth's two-sum. Counts stay exact up to 2^48."""
    value, rounded_off = parts
    total = value + amounts
    taken = total - value
    rest = (value - (total - taken)) + (amounts - taken) + rounded_off + small
    value = total + rest
    return value, rest - (value - total)


def _lowest(shape: Any, dtype: Any = "float32") -> Any:
    return ops.full(shape, -np.inf, dtype)


def _flat(matrix: Any) -> Any:
    return ops.reshape(matrix, (-1,))


def _on_host(variable: Any) -> Any:
    return np.array(ops.convert_to_numpy(variable), np.float64)
