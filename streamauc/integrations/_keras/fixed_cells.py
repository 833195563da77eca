"""Cells that are fixed beforehand, as the state of a compiled step must be.

A score's cell is the leading bits of its distance from -1, 0, 0.5, 1 or 100, which is where
bounded scores crowd. So each halving of that distance has the same number of cells.
"""

from typing import Any

import numpy as np

from streamauc.integrations._keras.backends import bits_of, ops

_FLOAT = np.finfo(np.float32)
_MOST_CELLS = 300_000
#: Each halving has 2 to the power of this many cells. Many labels have fewer each.
_FEWEST_BITS, _MOST_BITS = 4, 8
#: Sums run within blocks of this many cells and then across them, so that little is rounded off.
BLOCK = 256

#: By rising score: where each stretch starts, the point that distances are from, and the powers of
#: 2 between which they are told apart. Stretches of one value have one cell.
_STRETCHES = [
    (-np.inf, 0, 0, 0),
    (_FLOAT.min, 0, 0, 30),
    (-1, 0, 0, 0),
    (-1 + _FLOAT.epsneg, -1, -24, -1),
    (-0.5, 0, -30, -1),
    (0, 0, 0, 0),
    (_FLOAT.tiny, 0, -126, -2),
    (0.25, 0.5, -25, -2),
    (0.5, 0, 0, 0),
    (0.5 + _FLOAT.epsneg, 0.5, -24, -2),
    (0.75, 1, -24, -2),
    (1, 0, 0, 0),
    (1 + _FLOAT.eps, 1, -23, 6),
    (65, 100, -17, 6),
    (100, 0, 0, 0),
    (100 + 2**-17, 0, 6, 30),
    (np.inf, 0, 0, 0),
]


class Cells:
    """Numbers the cells of one label from the highest score down."""

    def __init__(self, labels: int) -> None:
        starts, anchors, least, most = np.array(_STRETCHES).T
        fitting = int(np.log2(_MOST_CELLS / labels / ((most - least).sum() + 16)))
        bits = min(max(fitting, _FEWEST_BITS), _MOST_BITS)
        last = (most - least) * 2**bits
        ends = (last + 1)[::-1].cumsum()[::-1] - 1
        away = starts >= anchors  # whether the distance grows with the score

        #: The cell of minus infinity. Any after it only fill a block.
        self.last = int(ends[0])
        self.count = (self.last // BLOCK + 1) * BLOCK
        self._shift = _FLOAT.nmant - bits
        self._starts, self._anchors = starts[1:].astype(np.float32), anchors.astype(np.float32)
        first = (least + 127) * 2**bits
        self._rules = np.array([first, last, ends - last * ~away, 1 - 2 * away], np.int32).T

    def of(self, scores: Any) -> Any:
        """Take a column of float32 scores, of which none is subnormal or NaN."""
        starts, anchors, rules = map(
            ops.convert_to_tensor, (self._starts, self._anchors, self._rules)
        )
        stretch = ops.sum(ops.cast(scores[:, None] >= starts, "int32"), axis=1)
        distance = ops.abs(scores - ops.take(anchors, stretch, axis=0))
        first, last, nearest, direction = ops.unstack(ops.take(rules, stretch, axis=0), 4, axis=1)
        steps = bits_of(distance) // (1 << self._shift) - first
        return nearest + direction * ops.minimum(ops.maximum(steps, 0), last)
