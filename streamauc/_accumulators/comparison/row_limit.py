"""The limit up to which a comparison keeps its rows.

Past it, the rows are dealt into folds, and only their counts and a random sample are kept.

A *holder* is the state of groups or of a time window, and may have many comparisons inside. To
bound its memory, they share one limit, and their samples together are no larger than one. The
holder sees to that with these functions.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._accumulators.comparison.of_classes.settings import has_columns, width_of
from streamauc._accumulators.comparison.row_sample import shared_cutoffs
from streamauc._inputs.settings import Settings
from streamauc._sketch.rows import Rows

#: This is part of the saved format: a saved comparison that keeps more rows is refused.
ROW_LIMIT = 1 << 16
#: So is this: with several classes or labels, the kept rows have at most so many scores.
_SCORE_LIMIT = 1 << 22

_State = TypeVar("_State", bound=State)


def limit_of(settings: Settings) -> int:
    """Return the most rows that a comparison keeps, or that all those in a holder keep together."""
    if not has_columns(settings):
        return ROW_LIMIT
    return min(ROW_LIMIT, _SCORE_LIMIT // (len(settings["models"]) * width_of(settings)))


def is_past_limit(settings: Settings, rows: int) -> bool:
    """Say whether a state with so many rows holds comparisons that must give their rows up."""
    return settings.innermost.kind == "comparison" and rows > limit_of(settings)


def filled_to_limit(state: _State, chunks: Sequence[Rows]) -> tuple[_State, Sequence[Rows]]:
    """Add the rows that still fit under the limit, and return the state and the other rows.

    A kept row's fold depends on which other rows were kept. Filling exactly to the limit makes the
    folds the same, however the stream was cut into batches.
    """
    room = limit_of(state.settings) - state.rows
    if room <= 0:
        return state, chunks
    fitting = []
    rest = []
    for rows in chunks:
        if room >= len(rows):
            fitting.append(rows)
        elif room > 0:
            fitting.append(rows.take(np.arange(room)))
            rest.append(rows.take(np.arange(room, len(rows))))
        else:
            rest.append(rows)
        room -= len(rows)
    return state.plus(fitting), rest


def all_in_folds(holders: Sequence[_State]) -> list[_State]:
    """Make each comparison inside these states give up its rows, and those to come keep none."""
    next_row_number = 0

    def in_folds(comparison: Any) -> Any:
        nonlocal next_row_number
        first_row_number = next_row_number
        next_row_number += comparison.rows
        return comparison.in_folds(first_row_number)

    return [holder.mapped(in_folds) for holder in holders]


def with_shared_sample(holder: _State) -> _State:
    """Thin the samples of the comparisons inside, until together they are no larger than one."""
    samples = [comparison.sample for comparison in holder.leaves()]
    cutoffs = shared_cutoffs([sample for sample in samples if sample is not None])

    def thinned(comparison: Any) -> Any:
        if comparison.sample is None or not comparison.rows:
            return comparison
        return replace(comparison, sample=comparison.sample.under(cutoffs))

    return holder.mapped(thinned)
