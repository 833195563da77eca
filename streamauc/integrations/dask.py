"""Fills an accumulator from a Dask DataFrame.

Each partition fills a copy of the template on its worker, and a tree of tasks merges the copies.
"""

from __future__ import annotations

import re
from typing import Any, TypeVar

from streamauc import Accumulator, merge_all
from streamauc._extras import needs
from streamauc.integrations._frames import ChosenColumns, FrameFeeder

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
            comparison, a dict of those by model, or a list in the models' order.
        weight: The column of weights. Several labels may each have their own, as for `label`.
        by: For groups, the column of keys, or a list of several.
        time: For a time window, the column of timestamps.
        cluster: For a comparison, the column of clusters, or a list of several.

    Returns:
        A filled copy of the template.

    Raises:
        ValueError: If a column has a bad value.
    """
    if not hasattr(df, "to_delayed"):
        raise TypeError(
            f"df must be a Dask DataFrame; pass a {type(df).__name__} to update() itself"
        )
    feeder = FrameFeeder(accumulator, ChosenColumns(label, score, weight, by, time, cluster))
    names = feeder.distinct_names(list(df.columns))

    # One task holds the feeder, so the graph has only one copy of the template.
    shared_feeder = delayed(feeder, traverse=False)
    tasks = [
        delayed(_fill_from_partition)(shared_feeder, partition, number)
        for number, partition in enumerate(df[names].to_delayed())
    ]
    while len(tasks) > 1:
        tasks = [delayed(merge_all)(tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
    filled: _Template = tasks[0].compute()
    return filled


def _fill_from_partition(feeder: FrameFeeder, partition: Any, number: int) -> Any:
    """On a worker, return an accumulator of the rows of one partition."""
    accumulator = feeder.new_accumulator()
    batch = [partition[name] for name in feeder.columns]
    try:
        if len(partition):
            for column in batch:
                _check_not_lists_as_text(column)
            feeder.feed(accumulator, batch)
    except ValueError as error:
        raise ValueError(f"in partition {number}, {error}") from None
    return accumulator.copy()  # A copy has no buffers, and so is smaller to send.


def _check_not_lists_as_text(column: Any) -> None:
    """Refuse a column of lists that Dask has turned into text, as it does by default."""
    first = column.iloc[0]
    if isinstance(first, str) and _LIST_AS_TEXT.fullmatch(first):
        raise ValueError(
            f"the column {column.name!r} has lists that Dask has turned into text; make the frame "
            "under dask.config.set({'dataframe.convert-string': False})"
        )
