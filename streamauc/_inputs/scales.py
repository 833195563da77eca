"""Tells probabilities and log-probabilities from logits, for a multiclass `softmax=None`.

A column of probabilities, or of their logs, ranks the rows as the model means it to. A column of
logits does not, so logits are refused. A mix of probabilities and logs is refused too, since every
log would rank below every probability. Which of the two a stream has is called its scale. In this
module, "logs" always means log-probabilities.
"""

import math
from collections.abc import Iterable

import numpy as np

from streamauc._arrays import Array, Bools
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import ROUNDING
from streamauc._messages import say
from streamauc._sketch.table import Table

PROBABILITIES = "probabilities"
LOG_PROBABILITIES = "log-probabilities"

#: The most by which bfloat16 rounds a value, as a share of that value.
_BFLOAT16_ERROR = 1 / 256
#: Each row has a probability of 1/2 or less, whose log is -0.69 or less. So log-probabilities
#: always include a score under this, and probabilities never do.
_SURELY_A_LOG = -0.5

_REMEDY_FOR_LOGITS = (
    "pass {with_softmax} for logits, or {without_softmax} to rank each column as it is"
)
_REMEDY_FOR_A_MIX = (
    "the two do not rank together, so convert them all to one, or pass {with_softmax} for logs"
)


def scale_of(scores: Array, chunk: Chunk, before: str | None) -> str:
    """Return the scale of a matrix of scores, or refuse them.

    `before` is the scale of the earlier rows, or None if there were none.
    """
    if before != LOG_PROBABILITIES and scores.min() >= -ROUNDING and scores.max() <= 1 + ROUNDING:
        return PROBABILITIES

    in_range = (scores >= -ROUNDING) & (scores <= 1 + ROUNDING)
    probabilities = np.asarray(in_range.all(axis=1))
    logs = are_logs(scores)
    what = "row{s} with scores outside [0, 1] that are not log-probabilities either"
    chunk.refuse("y_score", ~(probabilities | logs), what, _REMEDY_FOR_LOGITS)

    scale = before
    if scale is None:
        scale = LOG_PROBABILITIES if logs[0] else PROBABILITIES
    if scale == PROBABILITIES:
        what = "row{s} of log-probabilities after probabilities"
        chunk.refuse("y_score", logs, what, _REMEDY_FOR_A_MIX)
    else:
        what = "row{s} of probabilities after log-probabilities"
        chunk.refuse("y_score", probabilities, what, _REMEDY_FOR_A_MIX)
    return scale


def scale_in(columns: Iterable[Table]) -> str | None:
    """Return the scale of the rows in these tables, one for each class. Zeros alone give None."""
    filled = [table for table in columns if len(table)]
    if any(table.lo[0] < _SURELY_A_LOG for table in filled):
        return LOG_PROBABILITIES
    if any(table.lo[0] != 0 or table.hi[-1] != 0 for table in filled):
        return PROBABILITIES
    return None


def check_same_scale(parts: Iterable[Array]) -> None:
    """Refuse a merge whose parts have both scales. Each part is an array of its scales' names."""
    scales = set()
    for part in parts:
        scales.update(part.tolist())
    if len(scales) > 1:
        text = f"cannot merge probabilities with log-probabilities; {_REMEDY_FOR_A_MIX}"
        raise ValueError(say(text))


def are_logs(scores: Array) -> Bools:
    """Return which rows of a matrix are log-probabilities: their exponentials sum to 1."""
    with np.errstate(over="ignore", under="ignore"):
        totals = np.exp(scores).sum(axis=1, dtype=np.float64)
    return np.asarray(np.abs(totals - 1) <= log_tolerance(scores.shape[1]))


def log_tolerance(width: int) -> float:
    """Return how far from 1 a row's exponentials may sum, once bfloat16 has rounded their logs."""
    # Rounding moves each probability p by up to p * |log p| * _BFLOAT16_ERROR. The sum of
    # p * |log p| is the row's entropy, which is at most log(width).
    return ROUNDING + math.log(width) * _BFLOAT16_ERROR
