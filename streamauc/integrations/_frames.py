"""What the adapters of frames share: which columns feed an accumulator, and how."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamauc import (
    Accumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    InputError,
    MulticlassAccumulator,
    MultilabelAccumulator,
    ScoreAccumulator,
    TimeWindow,
    reword,
)
from streamauc._inputs.columns import check_names, to_array
from streamauc._warnings import quietly

#: The accumulators that take a score for each of several classes or labels.
_HAS_COLUMNS = MulticlassAccumulator | MultilabelAccumulator
#: The arguments of `update` that take several columns as a tuple of keys, and not as a matrix.
_KEY_ARGUMENTS = ("groups", "clusters")
#: The keywords of `accumulate` for the arguments of `update` that may be a matrix.
_KEYWORDS = {"y_true": "label", "y_score": "score", "sample_weight": "weight"}

#: Where an argument's values are in `FrameFeeder.columns`: in one column, or in several.
_Positions: TypeAlias = int | range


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

    With Spark and Dask it is checked on the driver, and then travels to the workers. It holds no
    rows, and no task changes it, so a task may be retried.

    Attributes:
        columns: The columns to select from the frame. One may be listed more than once. The Spark
            adapter replaces them with their names, in the same order, before the feeder travels.
        scores_per_row: How many scores each row has, over all classes and models.
    """

    def __init__(self, template: Any, chosen: ChosenColumns) -> None:
        if not isinstance(template, Accumulator):
            raise TypeError(
                f"accumulator must be an empty one, such as BinaryAccumulator(), not {template!r}"
            )
        self._template = template.copy()
        if _has_rows(template):
            raise ValueError(
                "accumulator has rows, but is only a template for the result; pass an empty one, "
                "and merge the result with this"
            )
        innermost = _check_columns_suit(template, chosen)
        is_comparison = isinstance(innermost, ComparisonAccumulator)
        models = list(innermost) if is_comparison else []
        of_one_model = innermost.of if is_comparison else innermost
        #: The classes or labels, if each has a column of scores.
        self._names = tuple(of_one_model) if isinstance(of_one_model, _HAS_COLUMNS) else ()
        self.scores_per_row = max(len(models), 1) * max(len(self._names), 1)

        self.columns: list[Any] = []
        #: The positions of each argument of `update`, apart from scores that go by model.
        self._positions: dict[str, _Positions] = {}
        self._positions_by_model: dict[Any, _Positions] = {}
        has_columns = bool(self._names)
        self._select("y_true", chosen.label, allow_several=has_columns)
        by_model = _scores_by_model(chosen.score, models, has_columns)
        for model, column in by_model.items():
            self._positions_by_model[model] = self._add("y_score", column, has_columns)
        if not by_model:
            self._select("y_score", chosen.score, allow_several=has_columns)
        is_multilabel = isinstance(of_one_model, MultilabelAccumulator)
        self._select("sample_weight", chosen.weight, allow_several=is_multilabel)
        self._select("groups", chosen.by, allow_several=True)
        self._select("timestamp", chosen.time, allow_several=False)
        self._select("clusters", chosen.cluster, allow_several=True)

    def _select(self, argument: str, column: Any, allow_several: bool) -> None:
        """Note the column, or the list of columns, for one argument of `update`, if it has any."""
        if column is not None:
            self._positions[argument] = self._add(argument, column, allow_several)

    def _add(self, argument: str, column: Any, allow_several: bool) -> _Positions:
        """Add one column or several to `columns`, and return where they are."""
        first = len(self.columns)
        if isinstance(column, Mapping):
            raise ValueError(
                f"{column!r:.100} is a dict, which only the score= of a comparison can be; pass a "
                "column, or a list of them"
            )
        if not isinstance(column, list | tuple):
            self.columns.append(column)
            return first
        if not allow_several:
            raise ValueError(
                f"{column!r:.100} must be one column; only by=, cluster=, and the columns of "
                "several classes, labels or models, can be several"
            )
        if not column:
            raise ValueError("a list of columns is empty; name at least one")
        if argument not in _KEY_ARGUMENTS:
            check_names([str(each) for each in column], _KEYWORDS[argument], self._names)
        self.columns.extend(column)
        return range(first, len(self.columns))

    def distinct_names(self, available: Sequence[Any]) -> list[Any]:
        """Return each of `columns` once. Refuse any that the frame's names lack or repeat."""
        for column in self.columns:
            if not isinstance(column, str | int):
                raise TypeError(f"a column must be given by its name, not as {column!r:.100}")
            if column not in available:
                raise _no_such_column(column, available)
            if available.count(column) > 1:
                raise ValueError(f"there are several columns called {column!r}; rename them")
        return list(dict.fromkeys(self.columns))

    def new_accumulator(self) -> Any:
        """Return an empty copy of the template."""
        return self._template.copy()

    def feed(self, accumulator: Any, batch: Sequence[Any], first_row: int = 0) -> None:
        """Add a batch, which has a column of Arrow or pandas for each of `columns`.

        Args:
            accumulator: What `new_accumulator` has returned.
            batch: The columns.
            first_row: The number of rows before the batch, for the row that an error names.
        """
        try:
            arguments = {
                argument: _values_of(argument, positions, batch)
                for argument, positions in self._positions.items()
            }
            if self._positions_by_model:
                arguments["y_score"] = {
                    model: _values_of("y_score", positions, batch)
                    for model, positions in self._positions_by_model.items()
                }
            # These two go by position, as the kinds of accumulator name them differently.
            positional = [
                arguments.pop(name) for name in ("y_true", "y_score") if name in arguments
            ]
            accumulator.update(*positional, **arguments)
        except InputError as error:
            raise self._in_frames_terms(error, first_row) from None

    def _in_frames_terms(self, error: InputError, first_row: int) -> InputError:
        """Return an error that names the frame's column and row, and not those of `update`."""
        row = first_row + error.row
        names = self._names_behind(error)
        subject = f"the column {names[0]!r}" if len(names) == 1 else f"one of {names!r:.200}"
        at = f"at row {row}"
        if error.column is not None and self._names:
            at += f", for {self._names[error.column]!r}"
        reworded = InputError(reword(error, argument=subject, at=at))
        vars(reworded).update(vars(error), row=row)
        return reworded

    def _names_behind(self, error: InputError) -> list[Any]:
        """Return the columns that may have the value which an error is about."""
        argument = "y_score" if error.argument == "y_pred" else error.argument
        if argument in self._positions:
            candidates = [self._positions[argument]]
        else:
            candidates = list(self._positions_by_model.values())
        # The error's `column` is a class or a label if the kind has those, or else a model.
        if error.column is not None and not self._names and len(candidates) > 1:
            candidates = [candidates[error.column]]
        positions: list[int] = []
        for candidate in candidates:
            if isinstance(candidate, int):
                positions.append(candidate)
            elif error.column is None:
                positions.extend(candidate)
            else:
                positions.append(candidate[error.column])
        return [self.columns[position] for position in positions]


def _values_of(argument: str, positions: _Positions, batch: Sequence[Any]) -> Any:
    """Return one argument of `update`. Keys and times stay with their library, which is quicker."""
    if argument in _KEY_ARGUMENTS and isinstance(positions, range):
        return tuple(batch[position] for position in positions)
    if isinstance(positions, range):
        return np.stack([to_array(batch[position], argument) for position in positions], axis=1)
    if argument in (*_KEY_ARGUMENTS, "timestamp"):
        return batch[positions]
    return to_array(batch[positions], argument)


def _no_such_column(name: Any, available: Sequence[Any]) -> ValueError:
    """Return the error for a column that the frame lacks, with any name that is close."""
    by_lower_case = {str(column).lower(): column for column in available}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f" (did you mean {by_lower_case[close[0]]!r}?)" if close else ""
    return ValueError(f"there is no column {name!r}{hint}; the columns are {available!r:.500}")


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

    if chosen.score is None:
        raise ValueError("score= must name a column")
    if (chosen.label is None) != isinstance(template, ScoreAccumulator):
        raise ValueError("pass label=None for a ScoreAccumulator, and a column for any other")
    if chosen.cluster is not None and not isinstance(template, ComparisonAccumulator):
        raise ValueError("cluster= needs a ComparisonAccumulator; pass one, or leave it out")
    return template


def _scores_by_model(score: Any, models: list[Any], has_columns: bool) -> dict[Any, Any]:
    """Return each model's column or columns of scores.

    It is empty unless `models` are a comparison's, and also if one column of lists has them all.
    """
    if not models:
        return {}
    if isinstance(score, Mapping):
        if set(score) == set(models):
            return {model: score[model] for model in models}
    elif has_columns and len(models) == 1:
        return {models[0]: score}
    elif not isinstance(score, list | tuple):
        if not has_columns:
            return {}
    elif len(score) == len(models):
        check_names([str(column) for column in score], "score", models)
        return dict(zip(models, score, strict=True))
    wanted = "a column of lists, or a list of columns," if has_columns else "a column"
    raise ValueError(f"score must have {wanted} for each of {models!r:.200}; pass a dict by model")
