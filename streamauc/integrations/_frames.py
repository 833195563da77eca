"""What the Spark and Dask adapters share: which columns of a frame feed an accumulator, and how."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamauc import (
    Accumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
    ScoreAccumulator,
    TimeWindow,
)
from streamauc._inputs.columns import check_names
from streamauc._warnings import quietly

#: The accumulators that take a score for each of several classes, labels or models.
_HAS_SEVERAL_SCORES = MulticlassAccumulator | MultilabelAccumulator | ComparisonAccumulator
#: The arguments of `update` that take several columns as a tuple of keys, and not as a matrix.
_KEY_ARGUMENTS = ("groups", "clusters")


class ChosenColumns(NamedTuple):
    """The columns that a user gave to `accumulate`. Each is None, one column, or several."""

    label: Any
    score: Any
    weight: Any
    by: Any
    time: Any
    cluster: Any


class FrameFeeder:
    """Feeds a frame's batches to copies of a template, which is the user's empty accumulator.

    It is checked on the driver, and then travels to the workers. It holds no rows, and no task
    changes it, so a task may be retried.

    Attributes:
        columns: The columns to select from the frame. One may be listed more than once. The Spark
            adapter replaces them with their names, in the same order, before the feeder travels.
    """

    def __init__(self, template: Any, chosen: ChosenColumns) -> None:
        if not isinstance(template, Accumulator):
            raise TypeError(
                f"accumulator must be an empty one, such as BinaryAccumulator(), not {template!r}"
            )
        self._template = template.copy()
        if _has_rows(template):
            raise ValueError(
                "accumulator has rows, which each partition would count again; pass an empty one, "
                "and merge the result with this"
            )
        innermost = _check_columns_suit(template, chosen)
        chosen = _in_order_of(innermost, chosen)

        self.columns: list[Any] = []
        #: For each argument of `update`, the position of its column in `columns`, or of several.
        self._positions: dict[str, int | range] = {}
        several_scores = isinstance(innermost, _HAS_SEVERAL_SCORES)
        several_weights = isinstance(innermost, MultilabelAccumulator)
        self._select("label", chosen.label, allow_several=several_scores)
        self._select("score", chosen.score, allow_several=several_scores)
        self._select("sample_weight", chosen.weight, allow_several=several_weights)
        self._select("groups", chosen.by, allow_several=True)
        self._select("timestamp", chosen.time, allow_several=False)
        self._select("clusters", chosen.cluster, allow_several=True)

    def _select(self, argument: str, column: Any, allow_several: bool) -> None:
        """Note the column, or the list of columns, for one argument of `update`."""
        if column is None:
            return
        first = len(self.columns)
        if not isinstance(column, list | tuple):
            self.columns.append(column)
            self._positions[argument] = first
        elif allow_several:
            self.columns.extend(column)
            self._positions[argument] = range(first, len(self.columns))
        else:
            raise ValueError(
                f"{column!r:.100} must be one column; only by=, cluster=, and the columns of "
                "several classes, labels or models, can be several"
            )

    def new_accumulator(self) -> Any:
        """Return an empty copy of the template."""
        return self._template.copy()

    def feed(self, accumulator: Any, read_column: Callable[[int], Any]) -> None:
        """Add a batch. `read_column` returns the batch's values for a position in `columns`."""
        arguments = {}
        for argument, position in self._positions.items():
            if isinstance(position, int):
                arguments[argument] = read_column(position)
            elif argument in _KEY_ARGUMENTS:
                arguments[argument] = tuple(read_column(i) for i in position)
            else:
                arguments[argument] = np.stack([read_column(i) for i in position], axis=1)
        # These two go by position, as the kinds of accumulator name them differently.
        positional = [arguments.pop(name) for name in ("label", "score") if name in arguments]
        accumulator.update(*positional, **arguments)


def _has_rows(accumulator: Any) -> bool:
    """Return whether an accumulator has been given any rows."""
    if not isinstance(accumulator, TimeWindow):
        return bool(accumulator.n)
    # A window's `n` counts only the rows in its present span. The summary counts the others.
    summary = quietly(accumulator.summary)
    return bool(accumulator.n or summary["delayed"] or summary["aged_out"] or summary["late"])


def _check_columns_suit(template: Any, chosen: ChosenColumns) -> Any:
    """Refuse missing or needless columns. Return the template inside any window and groups."""
    if isinstance(template, TimeWindow):
        template = template.of
    elif chosen.time is not None:
        raise ValueError("time= needs a TimeWindow; pass one, or leave it out")

    if (chosen.by is not None) != isinstance(template, GroupedAccumulator):
        raise ValueError("by= and a GroupedAccumulator go together; pass both or neither")
    if isinstance(template, GroupedAccumulator):
        template = template.of

    if (chosen.label is None) != isinstance(template, ScoreAccumulator):
        raise ValueError("pass label=None for a ScoreAccumulator, and a column for any other")
    if chosen.cluster is not None and not isinstance(template, ComparisonAccumulator):
        raise ValueError("cluster= needs a ComparisonAccumulator; pass one, or leave it out")
    return template


def _in_order_of(template: Any, chosen: ChosenColumns) -> ChosenColumns:
    """Turn a dict of models' columns into a list, and refuse lists whose names are out of order."""
    if not isinstance(template, _HAS_SEVERAL_SCORES):
        return chosen
    models_by_name = isinstance(template, ComparisonAccumulator) and isinstance(
        chosen.score, Mapping
    )
    if models_by_name and set(chosen.score) != set(template):
        raise ValueError(f"score must have a column for each of {list(template)!r:.200}")
    for name in ("score", "label", "weight"):
        columns = getattr(chosen, name)
        if isinstance(columns, list | tuple):
            check_names([str(column) for column in columns], name, tuple(template))
    if models_by_name:
        return chosen._replace(score=[chosen.score[model] for model in template])
    return chosen


def nulls_error(name: object) -> ValueError:
    """Return the error for a column that has nulls."""
    return ValueError(f"the column {name!r} has nulls; drop those rows, or fill them in, first")


def uneven_lists_error(name: object) -> ValueError:
    """Return the error for a column of lists whose lengths differ."""
    return ValueError(f"the column {name!r} has lists of unequal lengths; each needs every class")
