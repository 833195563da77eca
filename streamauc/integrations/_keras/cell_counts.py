"""The variables of the Keras metric: each cell's counts, and its lowest and highest score.

All variables are float32, which every device has. A `.keras` file does not hold them, but a
checkpoint of `Model.get_state_tree()` does, by name. A new name, shape or layout breaks those.
"""

from typing import Any, NamedTuple

import numpy as np

from streamauc import BinaryAccumulator, Buckets
from streamauc.integrations._keras.backends import ops
from streamauc.integrations._keras.fixed_cells import FixedCells
from streamauc.integrations._keras.ties import CellRows, TieCounts

_SMALLEST_NORMAL = float(np.finfo(np.float32).tiny)

BAD_VALUES = (
    "the metric was given a NaN score, a label other than 0 or 1, or a weight that is negative or "
    "not finite; mend those rows, or give them a weight of 0"
)


class _LabelTotals(NamedTuple):
    """The sums over all rows of a label. Checkpoints hold the fields in this order."""

    rows: Any
    #: The rows that are left out for a reason in `BAD_VALUES`.
    bad_rows: Any
    #: The rows whose weight is not 1.
    weighted_rows: Any
    negative_squared_weights: Any
    positive_squared_weights: Any


class _PreciseSum(NamedTuple):
    """A float32 sum, with what was rounded off it. Counts stay exact in it up to 2**48."""

    value: Any
    rounded_off: Any

    def plus(self, amount: Any, correction: Any = 0.0) -> "_PreciseSum":
        """Add an amount by Knuth's two-sum. `correction` is a further, much smaller amount."""
        total = self.value + amount
        added = total - self.value
        error = (self.value - (total - added)) + (amount - added)
        remainder = error + self.rounded_off + correction
        value = total + remainder
        return _PreciseSum(value, remainder - (value - total))

    def to_tensors(self) -> "_PreciseSum":
        """Read a sum whose two parts are variables."""
        return _PreciseSum(
            ops.convert_to_tensor(self.value), ops.convert_to_tensor(self.rounded_off)
        )

    def to_numpy(self) -> Any:
        """Return the sum on the host, in float64."""
        return _to_numpy(self.value) + _to_numpy(self.rounded_off)


class CellCounts:
    """Counts the rows of each label in fixed cells.

    The cells of all labels lie in one flat list, label after label. The counts have that list
    twice: for the negatives, and then for the positives. An index into the counts is a "slot".

    Args:
        metric: The Keras metric that is to own the variables.
        num_labels: How many labels are counted separately.
    """

    def __init__(self, metric: Any, num_labels: int) -> None:
        def make_variable(name: str, *shape: int, initializer: Any = "zeros") -> Any:
            variable = metric.add_variable(shape, initializer, "float32", name=name)
            # Otherwise Keras would round the variable when a half-precision layer reads it.
            variable._autocast = False  # noqa: SLF001
            return variable

        self.num_labels = num_labels
        self._cells = FixedCells(num_labels)
        self._num_cells = num_labels * self._cells.count
        self._num_slots = 2 * self._num_cells
        self._counts = _PreciseSum(
            make_variable("counts", self._num_slots),
            make_variable("counts_rounded_off", self._num_slots),
        )
        self._totals = _PreciseSum(
            make_variable("totals", len(_LabelTotals._fields), num_labels),
            make_variable("totals_rounded_off", len(_LabelTotals._fields), num_labels),
        )
        #: Every cell's lowest score, negated, and then its highest. One maximum updates both.
        self._ends = make_variable("ends", self._num_slots, initializer=_minus_infinity)
        #: Each replica sets this to 1. tf.distribute sums variables over the replicas, so a value
        #: above 1 shows that `_ends` has been summed too, and is useless.
        self._replicas = make_variable("replicas")
        self._ties = TieCounts(make_variable, self._num_cells)

    def reset(self) -> None:
        """Forget all rows."""
        for variable in (*self._counts, *self._totals, self._replicas, *self._ties.variables):
            variable.assign(ops.zeros(variable.shape, "float32"))
        self._ends.assign(_minus_infinity(self._ends.shape))

    def add(self, truth: Any, scores: Any, weights: Any) -> None:
        """Add a batch, as matrices with a column for each label. The weights may be None."""
        if getattr(scores, "is_meta", False):  # torch is only working out shapes.
            return
        is_positive = truth == 1
        is_counted = (is_positive | (truth == 0)) & ~ops.isnan(scores)
        is_weighted = weights is not None
        if is_weighted:
            is_counted = is_counted & ops.isfinite(weights) & (weights > 0)
            is_bad = ~is_counted & (weights != 0)
            weights = ops.where(is_counted, weights, 0.0)
        else:
            is_bad = ~is_counted
            weights = ops.cast(is_counted, "float32")
        self._add_totals(is_counted, is_bad, is_positive, weights)

        # Some devices treat subnormal numbers as 0. Do so on all, so that they agree.
        scores = _flat(ops.where(is_counted & (ops.abs(scores) >= _SMALLEST_NORMAL), scores, 0.0))
        rows = CellRows(scores, _flat(weights), _flat(is_positive), self._cells_of(scores))
        is_counted = _flat(is_counted)
        old_counts = self._counts.to_tensors()
        self._ties.add(rows, old_counts.value)
        self._add_counts(rows, is_counted, is_weighted, old_counts)
        self._widen_ends(rows, is_counted)
        self._replicas.assign(1.0)

    def _add_totals(self, is_counted: Any, is_bad: Any, is_positive: Any, weights: Any) -> None:
        """Add a batch's matrices to each label's totals."""
        squared_weights = weights * weights
        of_each_row = _LabelTotals(
            rows=ops.cast(is_counted, "float32"),
            bad_rows=ops.cast(is_bad, "float32"),
            weighted_rows=ops.cast(is_counted & (weights != 1), "float32"),
            negative_squared_weights=ops.where(is_positive, 0.0, squared_weights),
            positive_squared_weights=ops.where(is_positive, squared_weights, 0.0),
        )
        totals = self._totals.to_tensors().plus(ops.sum(ops.stack(list(of_each_row)), axis=1))
        self._totals.value.assign(totals.value)
        self._totals.rounded_off.assign(totals.rounded_off)

    def _cells_of(self, scores: Any) -> Any:
        """Return the cell of each score of a flattened matrix, among the cells of all labels."""
        within_label = ops.reshape(self._cells.cells_of(scores), (-1, self.num_labels))
        first_cells = ops.arange(0, self._num_cells, self._cells.count, dtype="int32")
        return _flat(within_label + first_cells)

    def _add_counts(
        self, rows: CellRows, is_counted: Any, is_weighted: bool, old_counts: _PreciseSum
    ) -> None:
        """Add the rows' weights to their slots.

        Each row works out the new count of its slot, so the precise sum is taken only for slots
        that the batch touches. Rows that share a slot write the same count to it.
        """
        slots = rows.cells + self._num_cells * ops.cast(rows.is_positive, "int32")
        rows_in_slot = self._sum_in_slot(ops.cast(is_counted, "int32"), slots)
        amounts = ops.cast(rows_in_slot, "float32")
        if is_weighted:
            # A float32 sum of many weights loses digits. Each weight's difference from the slot's
            # mean is small, so a second sum, of those differences, recovers what was lost.
            means = self._sum_in_slot(rows.weights, slots) / ops.maximum(amounts, 1.0)
            amounts = means * amounts
            corrections = self._sum_in_slot(ops.where(is_counted, rows.weights - means, 0.0), slots)
        else:
            # float32 rounds a count above 2**24. The correction is what it rounded off.
            corrections = ops.cast(rows_in_slot - ops.cast(amounts, "int32"), "float32")

        old_in_slot = _PreciseSum(
            ops.take(old_counts.value, slots, axis=0),
            ops.take(old_counts.rounded_off, slots, axis=0),
        )
        new_in_slot = old_in_slot.plus(amounts, corrections)
        for variable, old, new in zip(self._counts, old_counts, new_in_slot, strict=True):
            variable.assign(ops.scatter_update(old, slots[:, None], new))

    def _sum_in_slot(self, values: Any, slots: Any) -> Any:
        """Replace each row's value with the sum over all rows that share its slot."""
        return ops.take(ops.segment_sum(values, slots, self._num_slots), slots, axis=0)

    def _widen_ends(self, rows: CellRows, is_counted: Any) -> None:
        """Move each cell's lowest and highest score out to take in the rows."""
        negated_scores = ops.where(is_counted, -rows.scores, -np.inf)
        scores = ops.where(is_counted, rows.scores, -np.inf)
        ends = ops.segment_max(
            ops.concatenate([negated_scores, scores]),
            ops.concatenate([rows.cells, rows.cells + self._num_cells]),
            self._num_slots,
        )
        self._ends.assign(ops.maximum(self._ends, ends))

    def negatives_and_positives(self) -> tuple[Any, Any]:
        """Return the counts of the two classes, each as a matrix of shape (labels, cells)."""
        counts = ops.reshape(ops.convert_to_tensor(self._counts.value), (2, self.num_labels, -1))
        return counts[0], counts[1]

    def untied_shares(self) -> Any:
        """Return `TieCounts.untied_shares`, as a matrix of shape (labels, cells)."""
        shares = self._ties.untied_shares(ops.convert_to_tensor(self._counts.value))
        return ops.reshape(shares, (self.num_labels, -1))

    def max_row_count(self) -> Any:
        """Return the most rows that any label has."""
        return ops.max(self._total("rows"))

    def has_bad_values(self) -> Any:
        """Return whether any row since the last reset had a bad score, label or weight."""
        return ops.sum(self._total("bad_rows")) > 0

    def _total(self, field: str) -> Any:
        """Return one field of `_LabelTotals` for every label."""
        # `_LabelTotals(*tensor)` would fail in a compiled step, which cannot iterate over a tensor.
        return ops.convert_to_tensor(self._totals.value)[_LabelTotals._fields.index(field)]

    def to_accumulators(self) -> list[BinaryAccumulator]:
        """Copy the cells to the host, and return an accumulator for each label."""
        label_totals = [_LabelTotals(*totals) for totals in self._totals.to_numpy().T]
        if any(totals.bad_rows for totals in label_totals):
            raise ValueError(BAD_VALUES)
        if _to_numpy(self._replicas) > 1:
            raise RuntimeError(
                "tf.distribute has added up the lowest and highest scores of the cells, so there "
                "is no accumulator; evaluate on one device, or use AUCCallback"
            )
        shape = (2, self.num_labels, -1)
        negatives, positives = self._counts.to_numpy().reshape(shape)
        negated_lowest, highest = _to_numpy(self._ends).reshape(shape)
        lowest = -negated_lowest
        # The first cell holds only infinity, and the last only minus infinity. A backend's
        # `segment_max` may have turned those into finite numbers, so they are put back.
        for ends in (lowest, highest):
            ends[:, 0] = np.inf
            ends[:, self._cells.last] = -np.inf

        accumulators = []
        for label, totals in enumerate(label_totals):
            used = (negatives[label] != 0) | (positives[label] != 0)
            buckets = Buckets(
                lowest[label, used],
                highest[label, used],
                negatives[label, used],
                positives[label, used],
            )
            accumulators.append(_to_accumulator(buckets, totals))
        return accumulators


def _to_accumulator(buckets: Buckets, totals: _LabelTotals) -> BinaryAccumulator:
    """Return the accumulator of one label's buckets."""
    if not totals.weighted_rows:
        return BinaryAccumulator.from_buckets(buckets)
    squared_weights = (totals.negative_squared_weights, totals.positive_squared_weights)
    return BinaryAccumulator.from_buckets(
        buckets, rows=round(totals.rows), squared_weights=squared_weights
    )


def _minus_infinity(shape: Any, dtype: Any = "float32") -> Any:
    """Return a tensor full of minus infinity. Keras calls this as an initializer."""
    return ops.full(shape, -np.inf, dtype)


def _flat(matrix: Any) -> Any:
    """Return a matrix as one flat tensor, row after row."""
    return ops.reshape(matrix, (-1,))


def _to_numpy(variable: Any) -> Any:
    """Copy a variable to the host, in float64."""
    return np.array(ops.convert_to_numpy(variable), np.float64)
