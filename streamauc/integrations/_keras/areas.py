"""Keras' three areas, in operations that compile. Cells run from the highest score down."""

from typing import Any, NamedTuple

from streamauc.integrations._keras.backends import ops
from streamauc.integrations._keras.fixed_cells import BLOCK

CURVES = ("ROC", "PR", "PRGAIN")
#: How each method makes one height of those at a cell's two ends.
HEIGHTS = {
    "interpolation": lambda before, after: (before + after) / 2,
    "minoring": ops.minimum,
    "majoring": ops.maximum,
}
#: The same for a height that only rises, as a share of the way from one end to the other.
_THROUGH = {"interpolation": 0.5, "minoring": 0.0, "majoring": 1.0}


class Shares(NamedTuple):
    """Each cell's share of each class, which no scale of the weights can overflow."""

    neg: Any
    pos: Any
    totals: list[Any]

    @classmethod
    def of(cls, *counts: Any) -> "Shares":
        totals = [_total(side)[:, None] for side in counts]
        neg, pos = (
            side / ops.where(own > 0, own, 1.0) for side, own in zip(counts, totals, strict=True)
        )
        return cls(neg, pos, totals)


def areas(shares: Shares, curve: str, method: str) -> Any:
    """Give each label's area, which is NaN where it is undefined."""
    neg, pos, totals = shares
    recall, height = _before(pos), HEIGHTS[method]
    if curve == "ROC":
        each = neg * (recall + pos * _THROUGH[method])
    elif curve == "PR":
        odds = ops.divide_no_nan(*totals)
        flagged, step = recall + _before(neg) * odds, pos + neg * odds
        if method == "interpolation":  # Davis and Goadrich: both classes grow evenly in a cell
            slope = ops.divide_no_nan(pos, step)
            growth = ops.log1p(ops.divide_no_nan(step, flagged))
            each = slope * (pos + (recall - slope * flagged) * growth)
        else:
            ends = (recall, flagged), (recall + pos, flagged + step)
            each = pos * height(*(ops.divide_no_nan(*end) for end in ends))
    else:
        fpr, odds = _before(neg), ops.divide_no_nan(totals[1], totals[0])
        start, end = _gains(recall, fpr, odds), _gains(recall + pos, fpr + neg, odds)
        each = (end[0] - start[0]) * height(start[1], end[1])
    defined = (totals[1] > 0) & ((totals[0] > 0) | (curve == "PR"))
    return ops.where(defined[:, 0], _total(each), float("nan"))


def doubts(shares: Shares, untied: Any, curve: str) -> Any:
    """Give about how far each label's area could move, were the rows in a cell in another order.

    `untied` is the share of each cell's pairs that could have another.
    """
    neg, pos, totals = shares
    if curve == "ROC":
        return _total(untied * neg * pos) / 2
    # Halfway through a cell's positives, none of its negatives may be flagged, or all.
    start, fpr, odds = _before(pos), _before(neg), ops.divide_no_nan(*totals)
    recall = start + pos / 2
    if curve == "PR":
        best, worst = (ops.divide_no_nan(recall, recall + x * odds) for x in (fpr, fpr + neg))
        each = pos * (best - worst)
    else:
        ends = (_gains(x, fpr, ops.divide_no_nan(1.0, odds))[0] for x in (start + pos, start))
        each = ops.subtract(*ends) * ops.divide_no_nan(neg, recall)
    return _total(untied * each) / 2


def _gains(recall: Any, fpr: Any, odds: Any) -> tuple[Any, Any]:
    """Flach and Kull's recall gain, from 0 up, and precision gain."""
    gain = ops.maximum(1 - odds * ops.divide_no_nan(1 - recall, recall), 0.0)
    return ops.where(recall > 0, gain, 0.0), 1 - ops.divide_no_nan(fpr, recall)


def _blocks(cells: Any) -> Any:
    return ops.reshape(cells, (cells.shape[0], -1, BLOCK))


def _total(cells: Any) -> Any:
    return ops.sum(ops.sum(_blocks(cells), axis=2), axis=1)


def _before(cells: Any) -> Any:
    """The sum of the cells before each."""
    blocks = _blocks(cells)
    within = ops.cumsum(blocks, axis=2)
    across = ops.cumsum(within[:, :, -1:], axis=1) - within[:, :, -1:]
    return ops.reshape(within - blocks + across, cells.shape)
