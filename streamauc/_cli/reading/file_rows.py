"""Reads one file of scores as batches of clean rows, and counts the rows that it leaves out."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamauc._arrays import Array, Bools
from streamauc._cli.flags import MissingFlagError, ReportOptions
from streamauc._cli.reading import converters, odd_rows, sql_values
from streamauc._cli.reading.converters import Converter, Role
from streamauc._cli.reading.label_file import LabelFile
from streamauc._cli.reading.layout import Layout
from streamauc._cli.reading.sources import BATCH_ROWS, UNLABELLED, Source
from streamauc._cli.reading.sql_values import ColumnValues

#: The reasons why a line of a file may not be among the rows. The last counts single labels of
#: multilabel rows. They are public keys of --json, and each needs a title in `rendering/tables.py`.
LEFT_OUT = (
    "title_lines",
    "empty",
    "missing",
    "ignored",
    "zero_weight",
    "unlabelled",
    "unscored",
    "missing_entries",
)

#: Rows with many columns come in smaller batches, so that a batch has no more values than about
#: `BATCH_ROWS` times this.
_COLUMNS_PER_FULL_BATCH = 16
_MIN_BATCH_ROWS = 256


@dataclass
class CleanRows:
    """A batch without the rows that are left out. A field is None if its flag was not given."""

    #: A matrix if there are several columns of labels.
    labels: Array
    scores: list[Array]
    weights: Array | None
    #: A tuple if --by names several columns.
    groups: Array | tuple[Array, ...] | None
    clusters: Array | None
    seconds: Array | None
    predicted: Array | None
    #: Each row's number in the file of its score and in that of its label, counted from 1.
    row_numbers: Array
    label_row_numbers: Array


class _Selection(NamedTuple):
    """What SQL has selected from one file for one batch."""

    arrays: list[pa.Array]
    #: Each row's number in that file, from 1. In a file of labels, it is 0 for a score with no id,
    #: and `UNLABELLED` for one whose id is not there.
    row_numbers: Array


class _ReadColumn(NamedTuple):
    """One converted column of a batch, with what an error needs to point to its rows."""

    name: str
    converted: ColumnValues
    source: Source
    row_numbers: Array

    def locate(self, row: int) -> str:
        """Say where a row of the batch has its value in the file."""
        return f"{self.source.name}, row {self.row_numbers[row]:,}, column {self.name!r}"

    def refusal(self, row: int, cause: ValueError) -> ValueError:
        """Return the error for a row's value, with its place. Totals are named as the cause."""
        totals = odd_rows.totals_error(self.source, int(self.row_numbers[row]))
        if totals:
            return totals
        message = f"{self.locate(row)}: {cause}"
        if isinstance(cause, MissingFlagError):
            return cause.reworded(message)
        return ValueError(message)


_ColumnsByRole = dict[Role, list[_ReadColumn]]


class _RowFilter:
    """Tracks which rows of a batch are kept. A dropped row is counted under its first reason."""

    def __init__(self, row_count: int, left_out: Counter[str]) -> None:
        self.kept: Bools = np.ones(row_count, bool)
        self._left_out = left_out

    def drop(self, rows: Bools, reason: str) -> None:
        """Leave out the marked rows, for one of the reasons in `LEFT_OUT`."""
        self._left_out[reason] += int(np.count_nonzero(rows & self.kept))
        self.kept[rows] = False


class FileReader:
    """Reads the rows of one file of scores."""

    def __init__(self, layout: Layout, options: ReportOptions, label: int | None = None) -> None:
        """A file of --positives or --negatives has no labels, and all its rows get this `label`."""
        self.layout = layout
        self.source = layout.source
        self._options = options
        self._label = label
        #: How many rows the file has, once it has been read.
        self.row_count = 0

    def batches(
        self, classes: list[Any] | None, label_file: LabelFile | None, left_out: Counter[str]
    ) -> Iterator[CleanRows]:
        """Yield the file's clean rows, and add those that are left out to `left_out`."""
        to_convert = converters.for_layout(self.layout, self._options, classes)
        expressions = converters.expressions_for(self.source, to_convert)
        width = sum(len(converter.names) for converter in to_convert)
        batch_rows = max(BATCH_ROWS // (1 + width // _COLUMNS_PER_FULL_BATCH), _MIN_BATCH_ROWS)

        left_out["title_lines"] += self.source.title_lines
        rows_read = 0
        for scores in self.source.batches(expressions, batch_rows):
            selections = self._with_labels(scores, rows_read + 1, label_file)
            rows_read += len(scores)
            if selections:
                columns = _convert(to_convert, selections)
                kept = self._rows_to_keep(columns, selections, left_out)
                yield self._batch(columns, kept)
        self.row_count = rows_read
        self.source.check_whole(rows_read, self.layout.chosen.scores[0])

    def _with_labels(
        self, scores: pa.RecordBatch, first_row: int, label_file: LabelFile | None
    ) -> dict[Source, _Selection]:
        """Put the label file's rows beside a batch of the scores. Empty if no rows are left."""
        selections = {}
        if label_file is not None:
            labels = label_file.take_for(scores)
            if labels is None:
                return {}
            scores = scores.slice(0, len(labels))
            row_numbers, *arrays = labels.columns
            selections[label_file.source] = _Selection(arrays, row_numbers.fill_null(0).to_numpy())
        if not len(scores):
            return {}
        row_numbers = np.arange(first_row, first_row + len(scores))
        selections[self.source] = _Selection(scores.columns, row_numbers)
        return selections

    def _rows_to_keep(
        self, columns: _ColumnsByRole, selections: dict[Source, _Selection], left_out: Counter[str]
    ) -> Bools:
        """Drop the rows that do not count, and raise if any other has a value that is unusable.

        Where single labels of a multilabel task are dropped, they are marked in `columns`.
        """
        rows = _RowFilter(len(selections[self.source].row_numbers), left_out)
        if self._options.id:
            rows.drop(selections[self.layout.label_source].row_numbers == UNLABELLED, "unlabelled")
        # Spreadsheets leave empty rows in text. In other formats, a row that seems empty may just
        # name its fields differently, so its values count as missing.
        if self.source.is_text:
            arrays = [array for selection in selections.values() for array in selection.arrays]
            empty = sql_values.empty_rows(arrays)
            if empty is not None:
                rows.drop(empty, "empty")
        if columns["id"]:
            _check_ids_agree(*columns["id"])

        ignored = self._ignored_labels(columns["label"])
        if ignored:
            rows.drop(np.all(ignored, axis=0), "ignored")
        for column in columns["weight"]:
            rows.drop(column.converted.values == 0, "zero_weight")

        drops_entries = self._options.drop_missing and len(columns["label"]) > 1
        for role, columns_of_role in columns.items():
            for position, column in enumerate(columns_of_role):
                if not column.converted.bad.any() and not column.converted.missing.any():
                    continue
                needed = rows.kept
                if role == "score" and position < len(ignored):
                    # With several labels, the score of one that is ignored is never looked at.
                    needed = needed & ~ignored[position]
                self._check_readable(column, needed)
                if not drops_entries or role not in ("label", "score"):
                    rows.drop(self._missing_rows(column, needed), "missing")
        if drops_entries:
            columns["label"] = self._without_missing_entries(columns, ignored, rows, left_out)
        return rows.kept

    def _without_missing_entries(
        self,
        columns: _ColumnsByRole,
        ignored: list[Bools],
        rows: _RowFilter,
        left_out: Counter[str],
    ) -> list[_ReadColumn]:
        """Return a multilabel task's labels, with a mark wherever a label or its score is missing.

        The accumulator skips just the marked entries. A row that has no other is dropped.
        """
        pairs = list(zip(columns["label"], columns["score"], strict=True))
        missing = np.array(
            [label.converted.missing | score.converted.missing for label, score in pairs]
        )
        is_ignored = np.array(ignored) if ignored else np.zeros_like(missing)
        rows.drop(np.all(missing | is_ignored, axis=0), "missing")
        left_out["missing_entries"] += int(np.count_nonzero(missing & ~is_ignored & rows.kept))

        mark = mark_of_missing_entries(self._options)
        marked = []
        for label, is_missing in zip(columns["label"], missing, strict=True):
            values = label.converted.values
            if is_missing.any():
                values = values.astype(
                    object if isinstance(mark, str) else np.result_type(values, float)
                )
                values[is_missing] = mark
            marked.append(label._replace(converted=label.converted._replace(values=values)))
        return marked

    def _ignored_labels(self, labels: list[_ReadColumn]) -> list[Bools]:
        """For each column of labels, return which rows have --ignore-label, if that is given."""
        ignore_label = self._options.ignore_label
        if ignore_label is None:
            return []
        converted = [column.converted for column in labels]
        return [(column.values == ignore_label) & ~column.missing for column in converted]

    def _check_readable(self, column: _ReadColumn, needed: Bools) -> None:
        """Raise at the first needed value that cannot be read."""
        bad = column.converted.bad & needed
        if not bad.any():
            return
        row = int(bad.argmax())
        cause = column.converted.fault(row)
        # A bad first row above two good ones may be more of the header.
        is_first_row_alone = column.row_numbers[row] == 1 and not bad[1:3].any()
        if is_first_row_alone and odd_rows.starts_with_words(column.source):
            cause = ValueError(f"{cause}. If that is a second row of the header, remove it")
        raise column.refusal(row, cause)

    def _missing_rows(self, column: _ReadColumn, needed: Bools) -> Bools:
        """Return which needed values are missing. Without --drop-missing, any is an error."""
        missing: Bools = column.converted.missing & needed
        if self._options.drop_missing or not missing.any():
            return missing
        row = int(missing.argmax())
        if column.row_numbers[row] == 0:
            message = "a row has no id; pass --drop-missing to skip and count it"
            raise MissingFlagError(f"{self.source.name}: {message}", drop_missing=True)
        message = "the value is missing; pass --drop-missing to skip and count such rows"
        raise column.refusal(row, MissingFlagError(message, drop_missing=True))

    def _batch(self, columns: _ColumnsByRole, kept: Bools) -> CleanRows:
        """Gather the kept rows of the columns."""
        # A slice copies nothing.
        rows = slice(None) if kept.all() else kept.nonzero()[0]

        def all_of(role: Role) -> list[Array]:
            return [column.converted.values[rows] for column in columns[role]]

        def one_of(role: Role) -> Array | None:
            return all_of(role)[0] if columns[role] else None

        row_numbers = columns["score"][0].row_numbers[rows]
        if columns["label"]:
            labels = all_of("label")
            label_row_numbers = columns["label"][0].row_numbers[rows]
        else:
            labels = [np.full(len(row_numbers), self._label)]
            label_row_numbers = row_numbers
        return CleanRows(
            labels=labels[0] if len(labels) == 1 else np.stack(labels, axis=1),
            scores=all_of("score"),
            weights=one_of("weight"),
            groups=tuple(all_of("by")) if len(columns["by"]) > 1 else one_of("by"),
            clusters=one_of("cluster"),
            seconds=one_of("time"),
            predicted=one_of("predicted"),
            row_numbers=row_numbers,
            label_row_numbers=label_row_numbers,
        )


def mark_of_missing_entries(options: ReportOptions) -> float | str:
    """Return the label that a multilabel accumulator must ignore, for --drop-missing to work."""
    return math.nan if options.ignore_label is None else options.ignore_label


def _convert(to_convert: list[Converter], selections: dict[Source, _Selection]) -> _ColumnsByRole:
    """Give each converter its share of the selected arrays, and sort the results by role."""
    unused = {source: iter(selection.arrays) for source, selection in selections.items()}
    columns: _ColumnsByRole = defaultdict(list)
    for converter in to_convert:
        source = converter.source
        arrays = [next(unused[source]) for _ in converter.expressions]
        for name, values in zip(converter.names, converter.convert(arrays), strict=True):
            column = _ReadColumn(name, values, source, selections[source].row_numbers)
            columns[converter.role].append(column)
    return columns


def _check_ids_agree(in_scores: _ReadColumn, in_labels: _ReadColumn) -> None:
    """Refuse rows that are paired by their order, but have different ids."""
    import pyarrow.compute as pc

    score_ids = in_scores.converted.values
    label_ids = in_labels.converted.values
    row = pc.index(pc.not_equal(score_ids, label_ids), True).as_py()
    if row < 0:
        return
    flag = in_scores.name
    if in_labels.name != in_scores.name:
        flag += f"={in_labels.name}"
    raise MissingFlagError(
        f"{in_scores.locate(row)} is {score_ids[row].as_py()!r:.80} where {in_labels.source.name} "
        f"has {label_ids[row].as_py()!r:.80}. To join the files by that column, pass --id {flag}; "
        "to pair them by row all the same, pass --as-is",
        id=flag,
    )
