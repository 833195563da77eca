"""Maps scores to the cells of the Keras metric. A cell is a narrow interval of scores.

The cells never change, because compiled Keras steps need fixed shapes. Bounded scores crowd near
-1, 0, 0.5, 1 and 100. So the scores are split into ranges, each with one of those as its anchor.
Within a range, a score's cell is given by the leading bits of its distance from the anchor. Each
"halving" of that distance, such as from 1/4 to 1/8, therefore has the same number of cells.

A change to any number in this file can move the cells. Checkpoints that hold the metric's variables
then fail to load, or put their counts in the wrong cells. `cell_counts.py` says which those are.
"""

from typing import Any, NamedTuple

import numpy as np

from streamauc.integrations._keras.backends import bits_of, ops

#: The cells fill a whole number of blocks of this size, which `areas.py` sums one by one.
BLOCK_SIZE = 256

_FLOAT32 = np.finfo(np.float32)
_EXPONENT_BIAS = 127
#: The cells that all labels share. It is exceeded past 53 labels, as `_MIN_BITS` then applies.
_CELL_BUDGET = 300_000
#: Besides its halvings, a label has one more cell for each range, and padding in its last block.
#: The budget allows this many halvings for those. At `_MIN_BITS`, that is one block.
_SPARE_HALVINGS = 16
#: Each halving has 2**bits cells. The more labels share the budget, the fewer bits there are.
_MIN_BITS = 4
_MAX_BITS = 8


class _ScoreRange(NamedTuple):
    """The scores from `start` up to the start of the next range.

    Its cells tell apart the distances from `anchor` between 2**min_exponent and 2**max_exponent.
    Nearer or further scores share the cell at that end. With the defaults it has only one cell.
    """

    start: Any
    anchor: float = 0
    min_exponent: int = 0
    max_exponent: int = 0


#: The rules of this table:
#:
#: - The starts rise, and each is a float32.
#: - Each anchor and each infinity is a range of its own, so it shares its cell with no other score.
#:   The next range starts at the very next float32, or above 0, at the first that is not subnormal.
#: - A range lies wholly on one side of its anchor, so that distance orders its scores.
#: - The exponents are the tightest that cover the range's distances. Beside an anchor,
#:   2**min_exponent is therefore the gap to the next float32. Only 30 and -30 cut a range short.
_RANGES = [
    _ScoreRange(-np.inf),
    _ScoreRange(_FLOAT32.min, anchor=0, min_exponent=0, max_exponent=30),
    _ScoreRange(-1),
    # From -1 to 0: first nearer to -1, and then nearer to 0. `epsneg` is 2**-24.
    _ScoreRange(-1 + _FLOAT32.epsneg, anchor=-1, min_exponent=-24, max_exponent=-1),
    _ScoreRange(-0.5, anchor=0, min_exponent=-30, max_exponent=-1),
    _ScoreRange(0),
    # Probabilities: each quarter of (0, 1) has the nearest of 0, 0.5 and 1 as its anchor.
    _ScoreRange(_FLOAT32.tiny, anchor=0, min_exponent=-126, max_exponent=-2),
    _ScoreRange(0.25, anchor=0.5, min_exponent=-25, max_exponent=-2),
    _ScoreRange(0.5),
    # From 0.5 to 1, float32 numbers are `epsneg` apart.
    _ScoreRange(0.5 + _FLOAT32.epsneg, anchor=0.5, min_exponent=-24, max_exponent=-2),
    _ScoreRange(0.75, anchor=1, min_exponent=-24, max_exponent=-2),
    _ScoreRange(1),
    # Logits and percentages. The anchor changes at 65 = 1 + 2**6, where a halving ends.
    _ScoreRange(1 + _FLOAT32.eps, anchor=1, min_exponent=-23, max_exponent=6),
    _ScoreRange(65, anchor=100, min_exponent=-17, max_exponent=6),
    _ScoreRange(100),
    # From 64 to 128, float32 numbers are 2**-17 apart.
    _ScoreRange(100 + 2**-17, anchor=0, min_exponent=6, max_exponent=30),
    _ScoreRange(np.inf),
]


class FixedCells:
    """Numbers the cells of one label, from the highest score down.

    Attributes:
        last: The cell of minus infinity. Any after it only fill up the last block.
        count: How many cells one label has.
    """

    def __init__(self, num_labels: int) -> None:
        starts, anchors, min_exponents, max_exponents = np.array(_RANGES).T
        halvings = max_exponents - min_exponents
        cells_per_halving = _CELL_BUDGET / num_labels / (halvings.sum() + _SPARE_HALVINGS)
        bits = min(max(int(np.log2(cells_per_halving)), _MIN_BITS), _MAX_BITS)

        # A distance's key is its exponent and the first `bits` bits of its mantissa. Within a
        # range, each key from the lowest is one step further from the anchor, and one cell.
        lowest_keys = (min_exponents + _EXPONENT_BIAS) * 2**bits
        max_steps = halvings * 2**bits
        cells_in_range = max_steps + 1
        # The lowest score of all has the last cell, so each range counts back from that one.
        self.last = int(cells_in_range.sum()) - 1
        cells_in_lower_ranges = cells_in_range.cumsum() - cells_in_range
        lowest_score_cells = self.last - cells_in_lower_ranges
        # Above the anchor, a greater distance is a higher score, and so a lower cell.
        above_anchor = starts >= anchors
        nearest_cells = np.where(above_anchor, lowest_score_cells, lowest_score_cells - max_steps)
        directions = np.where(above_anchor, -1, 1)

        self.count = (self.last // BLOCK_SIZE + 1) * BLOCK_SIZE
        self._dropped_bits = _FLOAT32.nmant - bits
        self._boundaries = starts[1:].astype(np.float32)
        self._anchors = anchors.astype(np.float32)
        #: A row for each range, so that one look-up gets all four numbers.
        self._rules = np.array([lowest_keys, max_steps, nearest_cells, directions], np.int32).T

    def cells_of(self, scores: Any) -> Any:
        """Return the cell of each score. The scores are flat float32, with no subnormal or NaN."""
        boundaries = ops.convert_to_tensor(self._boundaries)
        # A score's range is the number of boundaries that it has reached.
        ranges = ops.sum(ops.cast(scores[:, None] >= boundaries, "int32"), axis=1)
        anchors = ops.take(ops.convert_to_tensor(self._anchors), ranges, axis=0)
        rules = ops.take(ops.convert_to_tensor(self._rules), ranges, axis=0)
        lowest_keys, max_steps, nearest_cells, directions = ops.unstack(rules, 4, axis=1)

        keys = bits_of(ops.abs(scores - anchors)) // (1 << self._dropped_bits)
        steps = ops.minimum(ops.maximum(keys - lowest_keys, 0), max_steps)
        return nearest_cells + directions * steps
