"""Fills an accumulator from a Dask DataFrame.

Each partition fills a copy of the template on its worker, and a tree of tasks merges the copies.
"""

from __future__ import annotations

import re
from typing import Any, TypeVar

import numpy as np

from streamauc import Accumulator, merge_all
from streamauc._extras import needs
from streamauc.integrations._frames import (
    ChosenColumns,
    FrameFeeder,
    nulls_error,
    uneven_lists_error,
)

with needs("dask"):
    from dask.delayed import delayed

__all__ = ["accumulate"]

_Template = TypeVar("_Template", bound=Accumulator[Any])

#: How many accumulators one task merges.
_FAN_IN = 8
#: A list of numbers as text, such as "[0.1, 0.9]".
_LIST_AS_TEXT = re.compile(r"\[[-+.,\deE\s]+\]")


def accumulate(
    df: Any,
    accumulator: _Template,
    *,
    label: Any,
    score: Any,
    weight: Any = None,
    by: Any = None,
    time: Any = None,
    cluster: Any = None,
) -> _Template:
    """Fill an accumulator from a Dask DataFrame. Rows stay on the workers.

    Args:
        df: The frame. Its columns are given by name.
        accumulator: An empty one of any kind that merges, as a template.
        label: The column of true labels. For several labels, a list of columns, or one of lists.
        score: The column of scores. Several classes or labels are given as for `label`. For a
            comparison, a list of the models' columns, or a dict of them by model.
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
    feeder = FrameFeeder(accumulator, ChosenColumns(label, score, weight, by, time, cluster))
    for name in feeder.columns:
        if name not in df.columns:
            raise ValueError(f"there is no column {name!r}; the columns are {list(df.columns)}")

    # One task holds the feeder, so the graph has only one copy of the template.
    shared_feeder = delayed(feeder, traverse=False)
    distinct_columns = list(dict.fromkeys(feeder.columns))
    tasks = [
        delayed(_fill_from_partition)(shared_feeder, partition, number)
        for number, partition in enumerate(df[distinct_columns].to_delayed())
    ]
    while len(tasks) > 1:
        tasks = [delayed(merge_all)(tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
    filled: _Template = tasks[0].compute()
    return filled


def _fill_from_partition(feeder: FrameFeeder, partition: Any, number: int) -> Any:
    """On a worker, return an accumulator of the rows of one partition."""

    def read_column(position: int) -> Any:
        return _to_array(partition[feeder.columns[position]])

    accumulator = feeder.new_accumulator()
    try:
        if len(partition):
            feeder.feed(accumulator, read_column)
    except ValueError as error:
        raise ValueError(f"in partition {number}, {error}") from None
    return accumulator.copy()  # A copy has no buffers, and so is smaller to send.


def _to_array(column: Any) -> Any:
    """Return a pandas column's values. A column of lists gives a matrix."""
    if column.isna().any():
        raise nulls_error(column.name)
    values = column.to_numpy()
    if isinstance(values[0], str) and _LIST_AS_TEXT.fullmatch(values[0]):
        raise ValueError(
            f"the column {column.name!r} has lists that Dask has turned into text; make the frame "
            "under dask.config.set({'dataframe.convert-string': False})"
        )
    if np.ndim(values[0]) == 0:
        return values
    if len({np.shape(value) for value in values}) > 1:
        raise uneven_lists_error(column.name)
    return np.stack(values)
