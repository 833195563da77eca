"""Warns of probabilities that half precision has rounded to exactly 1.

In bfloat16 a sigmoid is 1 from a logit of about 6.3 on, so the surest rows all tie. The metrics are
right for such scores, but are not those of the model.

`update` only notes the type of the scores, which takes no pass over them and no wait for a device.
A query then finds the ties in the tables.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from streamauc._metrics.registry import AUC
from streamauc._sketch.table import Table
from streamauc._warnings import warn

#: After each look at the tables, the next waits until there are this many times the scores.
_GROWTH = 1.125
#: The text has no figures, so that Python shows it only once for a line that is run at each step.
_MESSAGE = (
    "the scores have saturated in half precision: so many of both classes are exactly 1 that their "
    "ties can move the AUC by over 0.001. Logits would not saturate, so pass those, or convert "
    "them to float32 before the sigmoid or softmax"
)


class SaturationCheck:
    """Counts the scores that one accumulator or window gets in half precision, and warns once.

    It is no part of the rows, so it is neither saved nor copied. Saving and copying are queries.
    """

    def __init__(self) -> None:
        #: Whether the next query should call `look`.
        self.is_due = False
        self._half_type: Any = None
        self._scores = 0
        self._next_look = 0.0

    def note(self, y_score: Any) -> None:
        """Take note of the argument `y_score`, without reading any value."""
        dtype = getattr(y_score, "dtype", None)
        if dtype is None:
            if isinstance(y_score, dict):
                for of_one_model in y_score.values():
                    self.note(of_one_model)
        elif dtype is self._half_type or is_half_precision(dtype):
            self._half_type = dtype
            self._scores += math.prod(y_score.shape)
            self.is_due = self._scores >= self._next_look

    def look(self, tables: Iterable[Table]) -> None:
        """Warn if the tables have saturated. If warnings are held back, stay due."""
        self.is_due = False
        self._next_look = _GROWTH * self._scores
        if not have_saturated(tables):
            return
        # This comes first, since a warning may be raised as an error.
        self._next_look = math.inf
        if not warn_of_saturation():
            self._next_look = 0.0
            self.is_due = True


def is_half_precision(dtype: Any) -> bool:
    """Say whether this is any library's type of floats with 16 bits or fewer."""
    if getattr(dtype, "itemsize", 2) > 2:
        return False
    name = str(dtype).lower()
    return "float16" in name or "float8" in name


def have_saturated(tables: Iterable[Table]) -> bool:
    """Say whether ties at 1 leave the tables' mean AUC in more doubt than wide bounds would."""
    doubts = [_doubt_in(table) for table in tables if table.pos.any() and table.neg.any()]
    return sum(doubts) > AUC.wide * len(doubts)


def _doubt_in(table: Table) -> float:
    """Return how far the AUC could move if the probabilities that are 1 were told apart."""
    are_probabilities = table.lo.min() >= 0 and table.hi.max() == 1
    is_one = table.lo == 1
    is_zero = table.hi == 0
    are_predicted_labels = is_zero.any() and (is_zero | is_one).all()
    if not are_probabilities or are_predicted_labels:
        return 0.0
    share_of_positives = table.pos[is_one].sum() / table.pos.sum()
    share_of_negatives = table.neg[is_one].sum() / table.neg.sum()
    return float(share_of_positives * share_of_negatives / 2)


def warn_of_saturation() -> bool:
    """Give the warning, and return False if it was held back."""
    return warn(_MESSAGE, RuntimeWarning)
