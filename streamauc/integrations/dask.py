"""Accumulating a Dask DataFrame."""

from __future__ import annotations

import re
from typing import Any, TypeVar

import numpy as np

from streamauc import Accumulator, merge_all
from streamauc._extras import needs
from streamauc.integrations._frames import Job, has_nulls, uneven

with needs("dask"):
    from dask.delayed import delayed

__all__ = ["accumulate"]

_State = TypeVar("_State", bound=Accumulator[Any])
_FAN_IN = 8


def accumulate(
    df: Any,
    accumulator: _State,
    *,
    label: Any,
    score: Any,
    weight: Any = None,
    by: Any = None,
    time: Any = None,
    cluster: Any = None,
) -> _State:
    """Fill an accumulator from a Dask DataFrame. Rows stay on the workers.

    Args:
        df: The frame. Its columns are given by name.
        accumulator: An empty one of any kind that merges, as a template.
        label: The column of true labels. For several labels, a list of columns, or one of lists.
        score: The column of scores. For several classes or labels, the same. For a comparison, a
            list of the models' columns, or a dict of them by model.
        weight: The column of weights. Several labels may each have their own, as for `label`.
        by: For groups, the column of keys, or a list of several.
        time: For a time window, the column of timestamps.
        cluster: For a comparison, the column of clusters, or a list of several.

    Returns:
        A filled copy of the template.

    Raises:
        ValueError: If a column has a null or a bad value.
    """
    if not hasattr(df, "to_delayed"):
        raise TypeError(
            f"df must be a Dask DataFrame; pass a {type(df).__name__} to update() itself"
        )
    job = Job(accumulator, label, score, weight, by, time, cluster)
    if missing := [name for name in job.columns if name not in df.columns]:
        raise ValueError(f"there is no column {missing[0]!r}; the columns are {list(df.columns)}")
    # One task holds the job, so the graph has one copy of the template.
    shared = delayed(job, traverse=False)
    partitions = df[list(dict.fromkeys(job.columns))].to_delayed()
    states = [delayed(_fill)(shared, part, number) for number, part in enumerate(partitions)]
    while len(states) > 1:
        states = [
            delayed(merge_all)(states[i : i + _FAN_IN]) for i in range(0, len(states), _FAN_IN)
        ]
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
