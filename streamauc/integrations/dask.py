"""Accumulating a Dask DataFrame."""

from __future__ import annotations

import re
from typing import Any, TypeVar

import numpy as np

from streamauc._accumulators.base import Accumulator
from streamauc._extras import needs
from streamauc.integrations._frames import Job, has_nulls, uneven

with needs("dask"):
    from dask.delayed import delayed

__all__ = ["accumulate"]

_State = TypeVar("_State", bound=Accumulator)
_FAN_IN = 8


def accumulate(
    df: Any, accumulator: _State, *, label: Any, score: Any, weight: Any = None, by: Any = None
) -> _State:
    """Return a filled copy of the empty `accumulator`. Rows stay on the workers.

    Each argument names a column. For several classes or labels, `score` and `label` may be lists
    of names, or name a column of lists. `by` goes with a `GroupedAccumulator`. Nulls are errors.
    """
    if not hasattr(df, "to_delayed"):
        raise TypeError(
            f"df must be a Dask DataFrame; pass a {type(df).__name__} to update() itself"
        )
    job = Job(accumulator, label, score, weight, by)
    if missing := [name for name in job.columns if name not in df.columns]:
        raise ValueError(f"there is no column {missing[0]!r}; the columns are {list(df.columns)}")
    # One task holds the job, so the graph has one copy of the template.
    shared = delayed(job, traverse=False)
    partitions = df[list(dict.fromkeys(job.columns))].to_delayed()
    states = [delayed(_fill)(shared, part, number) for number, part in enumerate(partitions)]
    while len(states) > 1:
        states = [delayed(sum)(states[i : i + _FAN_IN]) for i in range(0, len(states), _FAN_IN)]
    filled: _State = states[0].compute()
    return filled


def _fill(job: Job, frame: Any, number: int) -> Any:
    accumulator = job.start()
    try:
        if len(frame):
            job.feed(accumulator, lambda place: _values(frame[job.columns[place]]))
    except ValueError as error:
        raise ValueError(f"in partition {number}, {error}") from None
    return accumulator.copy()  # which leaves the buffers behind


def _values(column: Any) -> Any:
    if column.isna().any():
        raise has_nulls(column.name)
    values = column.to_numpy()
    if isinstance(values[0], str) and re.fullmatch(r"\[[-+.,\deE\s]+\]", values[0]):
        raise ValueError(
            f"the column {column.name!r} has lists that Dask has turned into text; make the frame "
            "under dask.config.set({'dataframe.convert-string': False})"
        )
    if np.ndim(values[0]) == 0:
        return values
    if len(set(map(np.shape, values))) > 1:
        raise uneven(column.name)
    return np.stack(values)
