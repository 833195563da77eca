"""The limit up to which a comparison keeps its rows.

Groups and panes may hold many comparisons. Those share one limit, and the room of one sample, so
that memory stays bounded however many there are. Their holder sees to that with these functions.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._accumulators.comparison.row_sample import shared_cutoffs
from streamauc._inputs.settings import Settings
from streamauc._sketch.rows import Rows

ROW_LIMIT = 1 << 16

_State = TypeVar("_State", bound=State)


def is_past_limit(settings: Settings, rows: int) -> bool:
    """Say whether a state with so many rows holds comparisons that must give their rows up."""
    return rows > ROW_LIMIT and settings.innermost.kind == "comparison"


def filled_to_limit(state: _State, chunks: Sequence[Rows]) -> tuple[_State, Sequence[Rows]]:
    """Of rows that pass the limit, add those that still fit, and give back the rest.

    Kept rows are numbered afresh when they are dealt into folds. So the very same rows must have
    been kept by then, however the stream was cut into batches.
    """
    room = ROW_LIMIT - state.rows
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
