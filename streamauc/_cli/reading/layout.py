"""Works out which columns of a file hold each part of a row, and how their values are written.

`column_names` picks the columns by their names. This module also looks at the first rows, to find
lists, decimal commas and the order of dates, and to refuse a file that would be misread.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from streamauc._arrays import Array
from streamauc._cli import column_names, parsing
from streamauc._cli.column_names import (
    ColumnFinder,
    IdColumns,
    NoColumnError,
    ReportColumns,
    UnnamedColumnsError,
)
from streamauc._cli.flags import MissingFlagError, ReportOptions
from streamauc._cli.reading import guesses, labelled_lists, sql_values
from streamauc._cli.reading.sources import EXAMPLE_ROWS, Source

#: A list of scores may be this long. A longer one is likelier all the rows in one value.
_MAX_LIST_LENGTH = 50_000
#: How many rows are searched for a header.
_HEADER_ROWS = 10


class Layout:
    """The columns to read from one file of scores, and from the file of labels if there is one."""

    def __init__(
        self,
        source: Source,
        labels: Source | None,
        options: ReportOptions,
        likely_ids: IdColumns | None,
    ) -> None:
        """`likely_ids` are the columns of ids that the files seem to share, if --id names none."""
        self.source = source
        #: The file that has the labels, which may be `source`.
        self.label_source = labels or source
        self._options = options

        if options.header is None and not options.as_is:
            _check_numbered_header(source)
        #: The columns as a flag would name them.
        self.chosen = _choose_columns(source, labels, options, likely_ids)
        #: If the scores are lists that name their classes, how to read those.
        self.labelled = labelled_lists.find(source, self.chosen, options)
        #: The names of the scores and labels of a row. Each item of a list has a name here.
        self.scores = self._score_names()
        self.labels = self._label_names()
        self._check_hard_predictions()

        #: Whether clusters reach the library as integers, as they would from a data frame. With
        #: several files, `Inputs` overwrites this with the first file's value.
        self.has_integer_clusters = False
        cluster = self.chosen.cluster
        if cluster is not None:
            self.has_integer_clusters = self.source_of(cluster).holds_numbers(cluster)
        self.time_format = options.time_format
        time = self.chosen.time
        if time and not options.time_format:
            self.time_format = spelling_of_times(self.source_of(time), time)
        #: Each file's decimal mark.
        self.decimal_marks = {
            file: self._decimal_mark(file) for file in {source, self.label_source}
        }

    @property
    def scores_are_lists(self) -> bool:
        """Whether each row has its scores in one list."""
        return self.scores != self.chosen.scores

    def source_of(self, column: str) -> Source:
        """Return the file that has a chosen column other than the labels."""
        return self.label_source if column in self.chosen.in_label_file else self.source

    def first_scores(self, name: str, rows: int) -> Array:
        """Return a score of each of the first rows, with NaN wherever it has no number."""
        source = self.source
        decimal = self.decimal_marks[source]
        expressions = sql_values.number_sql(source.sql(name), source.type_of(name), decimal)
        numbers, others = source.first(expressions, rows)
        if not len(numbers):
            return np.empty(0)
        return sql_values.parsed(
            numbers, others, partial(parsing.as_number, decimal=decimal)
        ).values

    def _score_names(self) -> list[str]:
        """Name each score of a row."""
        if self.labelled:
            return self.labelled.names
        return _item_names(self.source, self.chosen.scores, are_labels=False)

    def _label_names(self) -> list[str]:
        """Name each label of a row. Labels may be a list only if the scores are."""
        names = self.chosen.labels
        if self.scores_are_lists:
            names = _item_names(self.label_source, names, are_labels=True)
        if len(names) not in (0, 1, len(self.scores)):
            raise ValueError(f"there are {len(names)} labels but {len(self.scores)} scores")
        return names

    def _check_hard_predictions(self) -> None:
        """Refuse guessed scores that are words, or two whole numbers beside a likelier column."""
        if self._options.score or self._options.as_is or self.scores_are_lists:
            return
        name = self.chosen.scores[0]
        named_like_scores = column_names.like_scores(self.source.columns)
        others = [column for column in named_like_scores if column not in (name, *self.labels)]
        if not others and not column_names.like_predictions(name):
            return
        texts = self.source.sample(name)
        values = guesses.classes_in(texts)
        types = set(map(type, values))
        are_words = types == {str} and not guesses.are_numbers(texts)
        if are_words and not others:
            raise self._ask_for_scores(name, texts)
        if not others:
            return
        if are_words or (types == {int} and len(values) <= 2):
            choices = " or ".join(map(repr, others))
            raise ValueError(
                f"{self.source.name}: {name!r} looks like predicted classes, and not scores. Say "
                f"which column has the scores, with --score: perhaps {choices:.200}. If that "
                f"is the confidence in the predicted class, pass --predicted {name}. To take "
                f"{name!r} for the scores all the same, pass --as-is"
            )

    def _ask_for_scores(self, name: str, classes: list[str]) -> ValueError:
        """Return the error for guessed scores that are words. Columns may be named after those."""
        cause = (
            f"{name!r} has words, such as {classes[0]!r:.80}, and not scores; say which column has "
            "the scores, with --score"
        )
        of_classes = tuple(column for column in self.source.columns if column in classes)
        if len(of_classes) < 2:
            return _finder(self.source).error(cause)
        error = _finder(self.source).error(f"{cause} (perhaps {','.join(of_classes)!r:.200})")
        return MissingFlagError(str(error), score=of_classes)

    def _decimal_mark(self, source: Source) -> str:
        """Return the decimal mark of a file's scores and weights."""
        if self._options.decimal:
            return self._options.decimal
        # Spreadsheets separate values with semicolons where the decimal mark is a comma.
        if source.delimiter != ";":
            return "."
        numeric_columns = list(self.chosen.scores)
        if self.chosen.weight:
            numeric_columns.append(self.chosen.weight)
        for column in numeric_columns:
            is_here = self.source_of(column) is source
            if is_here and any("," in text for text in source.sample(column)):
                return ","
        return "."


def spelling_of_times(source: Source, column: str) -> str | None:
    """Return the format of dates such as 31/01/2024, if the first rows show which is the day."""
    if source.type_of(column) != "VARCHAR":
        return None
    # One time from each day is enough, since the hours do not tell the day from the month.
    one_per_day = {text.strip().partition(" ")[0]: text for text in source.sample(column)}
    fitting = parsing.orders_that_fit(one_per_day.values())
    return fitting[0] if len(fitting) == 1 else None


def _choose_columns(
    source: Source, labels: Source | None, options: ReportOptions, ids: IdColumns | None
) -> ReportColumns:
    """Find the columns that the flags name or imply, and check any nested values among them."""
    if ids and ids.in_scores not in source.columns:
        ids = None
    try:
        chosen = _named_or_guessed(source, labels, options, ids)
    except (NoColumnError, MissingFlagError):
        if labels or options.positives:
            _check_title(source, ["score"], options)
        else:
            _check_title(source, ["score", "label"], options)
        if labels:
            _check_title(labels, ["label"], options)
        raise

    if labels and chosen.ids:
        _check_nested_value(source, chosen.ids.in_scores)
        _check_nested_value(labels, chosen.ids.in_labels)
    for name in chosen.scores:
        _check_nested_value(source, name)
    for name in chosen.labels:
        _check_nested_value(labels or source, name)
    if options.as_is or options.predicted:
        return chosen
    scores = [labelled_lists.name_by_label(source, name) for name in chosen.scores]
    return replace(chosen, scores=scores)


def _named_or_guessed(
    source: Source, labels: Source | None, options: ReportOptions, ids: IdColumns | None
) -> ReportColumns:
    """Choose the columns by their names, or where those show no scores, by their values."""
    choose = partial(column_names.choose, _finder(source), _finder(labels) if labels else None)
    try:
        chosen = choose(options, ids)
    except UnnamedColumnsError as unnamed:
        scores = guesses.sure_scores(source, labels or source, unnamed, options)
        if not scores:
            sources = {"label": labels or source, "score": source}
            raise _ask_for_columns(sources, unnamed, options) from None
        return choose(replace(options, score=tuple(scores)), ids)

    # Beside a score for each class, a column such as "pred" is the predicted class.
    may_be_class = not options.score and column_names.like_predictions(chosen.scores[0])
    if may_be_class and len(chosen.labels) == 1:
        scores = guesses.scores_of_classes(source, labels or source, chosen.labels[0], options)
        return replace(chosen, scores=scores or chosen.scores)
    return chosen


def _ask_for_columns(
    sources: dict[str, Source], unnamed: UnnamedColumnsError, options: ReportOptions
) -> ValueError:
    """Return the error that asks for --label, --score or both. `sources` has each role's file."""
    likely = guesses.likely_columns(sources, unnamed, options)
    questions: dict[Source, list[str]] = defaultdict(list)
    for role in unnamed.in_doubt:
        question = f"which column has the {role}s, with --{role}"
        if likely:
            question += f" (perhaps {','.join(likely[role])!r:.200})"
        questions[sources[role]].append(question)
    message = ". ".join(
        str(_finder(source).error(f"say {', and '.join(asked)}"))
        for source, asked in questions.items()
    )
    return MissingFlagError(message, **likely) if likely else NoColumnError(message)


def _finder(source: Source) -> ColumnFinder:
    """Return a finder of the file's columns."""
    return ColumnFinder(source.name, source.columns, source.hint)


def _item_names(source: Source, columns: list[str], are_labels: bool) -> list[str]:
    """For a lone column of lists, name each item, as in probs[0]. Otherwise return the columns."""
    if len(columns) != 1:
        return columns
    (column,) = columns
    length = source.list_length(column)
    if not length:
        return columns
    if length > _MAX_LIST_LENGTH or (are_labels and source.is_one_row()):
        raise ValueError(
            f"{source.name}: {column!r} holds a list of {length:,} in one row. A list is a "
            f"score for each class, of up to {_MAX_LIST_LENGTH:,}; save a row for each prediction"
        )
    value = source.sql(column)
    expressions = [f"TRY_CAST({value} AS DOUBLE[])", f"{value}::VARCHAR"]
    lists, texts = source.first(expressions, EXAMPLE_ROWS)
    numbers = lists.flatten()
    if numbers.null_count == len(numbers):
        raise ValueError(
            f"{source.name}: {column!r} holds {texts.drop_null()[0]!s:.200}, which is no "
            "list of numbers parted by commas; name a value within it, or save it as one"
        )
    return [f"{column}[{position}]" for position in range(length)]


def _check_nested_value(source: Source, name: str) -> None:
    """Refuse a nested value that is in no row, since its name must be wrong."""
    nested = column_names.nested(name, source.columns)
    if nested is None:
        return
    source.type_of(name)  # this raises if the column's type has no such value
    if source.first_value(name) is not None:
        return
    example = source.first_value(nested.column)
    if example is not None:
        raise ValueError(f"{source.name}: there is no {name!r} in cells such as {example:.200}")


def _check_numbered_header(source: Source) -> None:
    """Refuse a first line of 0,1,2... It may be a row, or pandas' names for unnamed columns."""
    if source.has_header:
        return
    columns = _top_of_columns(source)
    first_line = []
    for column in columns:
        first_line += column[:1].drop_null().to_pylist()
    if not first_line or first_line != [str(number) for number in range(len(first_line))]:
        return
    below = (str(value) for column in columns for value in column[1:])
    if any("." in text or "," in text for text in below):
        raise MissingFlagError(
            f"{source.name}: the first line, {','.join(first_line):.40}, may be a row or the "
            "header that pandas writes for unnamed columns. Pass --no-header if it is a row, or "
            "--header if it names the columns",
            header=True,
        )


def _check_title(source: Source, roles: list[str], options: ReportOptions) -> None:
    """Raise if a later line has the names for these roles, which the first line lacks."""
    flags = {"score": options.score, "label": options.label}

    def find_columns(names: list[str]) -> None:
        finder = ColumnFinder(source.name, names)
        for role in roles:
            finder.several(flags[role], role)

    lines = lines_above_header(source, find_columns)
    if lines is None:
        lines = _lines_above_last_names(source)
    if lines == 0:
        message = f"{source.name}: the first line seems to name the columns; pass --header"
        raise MissingFlagError(message, header=True) from None
    if lines is not None:
        remedy = f"pass --skip {lines}"
        if options.label_file:
            remedy += " if both files have it, or else remove it"
            raise title_error(source, remedy) from None
        raise MissingFlagError(str(title_error(source, remedy)), skip=lines) from None


def _lines_above_last_names(source: Source) -> int | None:
    """Return how many lines are above the header, if a later line than the first looks like it.

    That line has only words, and some column has numbers in all the rows that follow.
    """
    if not source.is_text or not source.has_header or len(source.columns) < 2:
        return None
    if any(map(column_names.has_role, source.columns)):
        return None
    columns = [column.fill_null("").to_pylist() for column in _top_of_columns(source)]
    for position, row in enumerate(zip(*columns, strict=True)):
        # Only pandas' index may have no name.
        if not all(row[1:]) or any(guesses.are_numbers([text]) for text in row if text):
            continue
        below = [column[position + 1 :] for column in columns]
        if any(any(texts) and guesses.are_numbers(texts) for texts in below):
            return source.lines_above_rows + position
    return None


def lines_above_header(source: Source, find_columns: Callable[[list[str]], object]) -> int | None:
    """Look for the real header among the first rows, and return how many lines are above it.

    It is the first row whose values `find_columns` takes as names without a ValueError.
    """
    if not source.is_text or len(source.columns) < 2:
        return None
    rows = zip(*_top_of_columns(source), strict=True)
    for position, row in enumerate(rows):
        try:
            find_columns([str(value).strip() for value in row])
        except ValueError:
            continue
        return source.lines_above_rows + position
    return None


def title_error(source: Source, remedy: str) -> ValueError:
    """Return the error for a file whose header is not on its first line."""
    return ValueError(
        f"{source.name}: the columns' names are not on the first line, which seems to be a "
        f"title or an upper row of the header; {remedy}"
    )


def _top_of_columns(source: Source) -> list[pa.Array]:
    """Return the first few values of every column."""
    return source.first([source.sql(name) for name in source.columns], _HEADER_ROWS)
