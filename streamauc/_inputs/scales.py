"""Tells probabilities and log-probabilities from logits, for `softmax=None`.

A column of either ranks the rows as the model means it to, and a column of logits does not. Nor
does a column that mixes the two, as every log-probability would rank below every probability.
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

_SAY_WHICH = (
    "row{s} with scores outside [0, 1] that are not log-probabilities either",
    "pass {with_softmax} for logits, or {without_softmax} to rank each column as it is",
)
_MIXED = "the two do not rank together, so convert them all to one, or pass {with_softmax} for logs"


def log_tolerance(width: int) -> float:
    """How far from 1 the exponentials of a row may sum, once bfloat16 has rounded their logs."""
    return ROUNDING + math.log(width) / 256


def scale_of(scores: Array, chunk: Chunk, before: str | None) -> str:
    """Give the scale of some rows, or refuse them. `before` is that of earlier rows, if any."""
    if before != LOG_PROBABILITIES and scores.min() >= -ROUNDING and scores.max() <= 1 + ROUNDING:
        return PROBABILITIES

    plain = np.asarray(((scores >= -ROUNDING) & (scores <= 1 + ROUNDING)).all(axis=1))
    logs = are_logs(scores)
    chunk.refuse("y_score", ~(plain | logs), *_SAY_WHICH)
    scale = before or (LOG_PROBABILITIES if logs[0] else PROBABILITIES)
    if scale == PROBABILITIES:
        chunk.refuse("y_score", logs, "row{s} of log-probabilities after probabilities", _MIXED)
    else:
        chunk.refuse("y_score", plain, "row{s} of probabilities after log-probabilities", _MIXED)
    return scale


def scale_in(columns: Iterable[Table]) -> str | None:
    """Give the scale of rows that have been counted, or None if no row tells."""
    filled = [table for table in columns if len(table)]
    # A row of log-probabilities has one of log(1/2) or less.
    if any(table.lo[0] < -0.5 for table in filled):
        return LOG_PROBABILITIES
    if any(table.lo[0] != 0 or table.hi[-1] != 0 for table in filled):
        return PROBABILITIES
    return None


def check_alike(parts: Iterable[Array]) -> None:
    """Refuse a merge whose parts, each given by its scales, have both."""
    if len({scale for part in parts for scale in part.tolist()}) > 1:
        raise ValueError(say(f"cannot merge probabilities with log-probabilities; {_MIXED}"))


def are_logs(scores: Array) -> Bools:
    with np.errstate(over="ignore", under="ignore"):
        totals = np.exp(scores).sum(axis=1, dtype=np.float64)
    return np.asarray(np.abs(totals - 1) <= log_tolerance(scores.shape[1]))
