"""The areas under Keras' three curves, and how far each may be off, in operations that compile.

Each tensor has the shape (labels, cells). The cells run from the highest score down, so a cell is
the step of the curve between two thresholds. A threshold "flags" the rows in the cells before it.
"""

from typing import Any, NamedTuple

from streamauc.integrations._keras.backends import ops
from streamauc.integrations._keras.fixed_cells import BLOCK_SIZE

CURVES = ("ROC", "PR", "PRGAIN")
SUMMATION_METHODS = ("interpolation", "minoring", "majoring")

#: How far up a cell's step of the ROC curve each method takes the height: from 0, its bottom, to 1.
_SHARE_OF_RISE = {"interpolation": 0.5, "minoring": 0.0, "majoring": 1.0}


class CellShares(NamedTuple):
    """Each cell's share of each class. Products of large weights could overflow, but not these."""

    negatives: Any
    positives: Any
    #: The total weight of each class, in the shape (labels, 1).
    total_negatives: Any
    total_positives: Any


def to_shares(negatives: Any, positives: Any) -> CellShares:
    """Divide each class's counts by their total."""
    total_negatives = _sum_of_cells(negatives)[:, None]
    total_positives = _sum_of_cells(positives)[:, None]
    return CellShares(
        negatives / ops.where(total_negatives > 0, total_negatives, 1.0),
        positives / ops.where(total_positives > 0, total_positives, 1.0),
        total_negatives,
        total_positives,
    )


def areas(cells: CellShares, curve: str, method: str) -> Any:
    """Return each label's area, which is NaN where it is undefined."""
    if curve == "ROC":
        cell_areas = _roc_areas(cells, method)
    elif curve == "PR":
        cell_areas = _pr_areas(cells, method)
    else:
        cell_areas = _pr_gain_areas(cells, method)
    is_defined = cells.total_positives > 0
    if curve != "PR":
        is_defined = is_defined & (cells.total_negatives > 0)
    return ops.where(is_defined[:, 0], _sum_of_cells(cell_areas), float("nan"))


def _roc_areas(cells: CellShares, method: str) -> Any:
    """Return the area under each cell's step of the ROC curve."""
    recall = _sum_before(cells.positives)
    return cells.negatives * (recall + cells.positives * _SHARE_OF_RISE[method])


def _pr_areas(cells: CellShares, method: str) -> Any:
    """Return the area under each cell's step of the precision-recall curve."""
    # Rows are measured here in units of all positives, so that precision is recall / flagged.
    negatives_per_positive = ops.divide_no_nan(cells.total_negatives, cells.total_positives)
    recall = _sum_before(cells.positives)
    flagged = recall + _sum_before(cells.negatives) * negatives_per_positive
    in_cell = cells.positives + cells.negatives * negatives_per_positive
    if method == "interpolation":
        # As in Davis and Goadrich (2006), both classes grow evenly within a cell. After t more
        # rows, precision is (recall + slope * t) / (flagged + t). This integrates it over recall.
        slope = ops.divide_no_nan(cells.positives, in_cell)
        log_growth = ops.log1p(ops.divide_no_nan(in_cell, flagged))
        return slope * (cells.positives + (recall - slope * flagged) * log_growth)
    precision_before = ops.divide_no_nan(recall, flagged)
    precision_after = ops.divide_no_nan(recall + cells.positives, flagged + in_cell)
    return cells.positives * _height(precision_before, precision_after, method)


def _pr_gain_areas(cells: CellShares, method: str) -> Any:
    """Return the area under each cell's step of Flach and Kull's precision-recall-gain curve."""
    positives_per_negative = ops.divide_no_nan(cells.total_positives, cells.total_negatives)
    recall_before = _sum_before(cells.positives)
    recall_after = recall_before + cells.positives
    recall_gain_before = _recall_gain(recall_before, positives_per_negative)
    recall_gain_after = _recall_gain(recall_after, positives_per_negative)

    fpr_before = _sum_before(cells.negatives)
    precision_gain_before = 1 - ops.divide_no_nan(fpr_before, recall_before)
    precision_gain_after = 1 - ops.divide_no_nan(fpr_before + cells.negatives, recall_after)
    height = _height(precision_gain_before, precision_gain_after, method)
    return (recall_gain_after - recall_gain_before) * height


def _recall_gain(recall: Any, positives_per_negative: Any) -> Any:
    """Return the recall gain, or 0 where that is negative."""
    gain = 1 - positives_per_negative * ops.divide_no_nan(1 - recall, recall)
    return ops.where(recall > 0, ops.maximum(gain, 0.0), 0.0)


def _height(before: Any, after: Any, method: str) -> Any:
    """Return the height that a summation method gives a cell, from those at its two ends."""
    if method == "minoring":
        return ops.minimum(before, after)
    if method == "majoring":
        return ops.maximum(before, after)
    return (before + after) / 2


def max_errors(cells: CellShares, untied_shares: Any, curve: str) -> Any:
    """Return about how far each label's area could move if each cell's rows were reordered.

    `untied_shares` is the share of each cell's pairs of a negative and a positive that may not tie.
    """
    if curve == "ROC":
        # The area counts such a pair as 1/2, whereas it is really 0 or 1.
        return _sum_of_cells(untied_shares * cells.negatives * cells.positives) / 2

    # Take the curve's height at a cell's middle positive. It is best if all the cell's negatives
    # come after that row, and worst if they come before. The error is half that range.
    recall_before = _sum_before(cells.positives)
    recall = recall_before + cells.positives / 2
    negatives_per_positive = ops.divide_no_nan(cells.total_negatives, cells.total_positives)
    if curve == "PR":
        fpr_before = _sum_before(cells.negatives)
        fpr_after = fpr_before + cells.negatives
        best = ops.divide_no_nan(recall, recall + fpr_before * negatives_per_positive)
        worst = ops.divide_no_nan(recall, recall + fpr_after * negatives_per_positive)
        ranges = cells.positives * (best - worst)
    else:
        positives_per_negative = ops.divide_no_nan(1.0, negatives_per_positive)
        gain_before = _recall_gain(recall_before, positives_per_negative)
        gain_after = _recall_gain(recall_before + cells.positives, positives_per_negative)
        ranges = (gain_after - gain_before) * ops.divide_no_nan(cells.negatives, recall)
    return _sum_of_cells(untied_shares * ranges) / 2


# Sums run within each block of cells and then across the blocks, so that little is rounded off.


def _in_blocks(values: Any) -> Any:
    """Reshape (labels, cells) to (labels, blocks, cells of a block)."""
    return ops.reshape(values, (values.shape[0], -1, BLOCK_SIZE))


def _sum_of_cells(values: Any) -> Any:
    """Return each label's sum over all its cells."""
    return ops.sum(ops.sum(_in_blocks(values), axis=2), axis=1)


def _sum_before(values: Any) -> Any:
    """Return, for each cell, the sum over the cells before it."""
    blocks = _in_blocks(values)
    up_to_cell = ops.cumsum(blocks, axis=2)
    block_sums = up_to_cell[:, :, -1:]
    before_block = ops.cumsum(block_sums, axis=1) - block_sums
    return ops.reshape(up_to_cell - blocks + before_block, values.shape)
