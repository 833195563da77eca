"""Turns a file into batches of clean rows, and counts those that it leaves out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from streamauc import InputError
from streamauc._arrays import Array
from streamauc._cli import wording
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading.layout import Layout
from streamauc._cli.reading.sources import BATCH_ROWS
from streamauc._cli.reading.sql_cells import Cells, all_null

if TYPE_CHECKING:
    from streamauc._cli.reading.label_file import LabelFile

#: Why a line of a file is not among the rows.
LEFT_OUT = ("title_lines", "empty", "missing", "ignored", "zero_weight")


@dataclass
class Batch:
    #: A matrix if there are several label columns.
    labels: Array
    scores: list[Array]
    weights: Array | None
    #: A tuple if there are several columns.
    groups: Array | tuple[Array, ...] | None
    clusters: Array | None
    seconds: Array | None
    predicted: Array | None
    #: Each row's number in its file, from 1, and in the file of its label.
    numbers: Array
    label_numbers: Array


@dataclass
class _Column:
    role: str
    name: str
    cells: Cells
    file: str
    numbers: Array

    def at(self, row: int) -> str:
        return f"{self.file}, row {self.numbers[row]:,}, column {self.name!r}"


class Reader:
    def __init__(self, layout: Layout, options: ReportOptions, label: int | None = None) -> None:
        """A file of one class has no labels but this `label`."""
        self.layout, self._options, self._label = layout, options, label
        self.source, self.chosen = layout.source, layout.chosen

    def batches(
        self, classes: list[Any] | None, labels: LabelFile | None, left_out: Counter[str]
    ) -> Iterator[Batch]:
        source, fields = self.source, self.layout.fields(classes)
        width = sum(len(field.names) for field in fields)
        expressions = [part for field in fields if field.source is source for part in field.parts]
        left_out["title_lines"] += source.title_lines
        done = 0
        for batch in source.batches(expressions, max(BATCH_ROWS // (1 + width // 16), 256)):
            start, done = done + 1, done + len(batch)
            batch, other = labels.beside(batch) if labels else (batch, None)
            if not len(batch):
                continue
            raw, numbers = {source: batch.columns}, {source: np.arange(start, start + len(batch))}
            if labels and other:
                raw[labels.source] = other.columns[1:]
                numbers[labels.source] = other[0].fill_null(0).to_numpy()
            given, read = {file: iter(own) for file, own in raw.items()}, []
            for role, names, file, parts, parse in fields:
                each = zip(names, parse(*(next(given[file]) for _ in parts)), strict=True)
                read += [_Column(role, *named, file.name, numbers[file]) for named in each]
            # Only spreadsheets leave empty rows. Elsewhere, such a row has other field names.
            empty = all_null([c for own in raw.values() for c in own]) if source.delimiter else None
            yield self._clean(read, empty, left_out)
        source.check_whole(done, self.chosen.scores[0])

    def _clean(self, read: list[_Column], empty: Array | None, left_out: Counter[str]) -> Batch:
        options, kept = self._options, np.ones(len(read[0].numbers), bool)

        def of(role: str) -> list[_Column]:
            return [column for column in read if column.role == role]

        def drop(rows: Array, reason: str) -> None:
            left_out[reason] += int(np.count_nonzero(rows & kept))
            kept[rows] = False

        if empty is not None:
            drop(empty, "empty")
        if of("id"):
            self._compare_ids(*of("id"))
        excused: dict[int, Array] = {}
        if options.ignore_label is not None:
            ignored = [
                (c.cells.values == options.ignore_label) & ~c.cells.missing for c in of("label")
            ]
            drop(np.all(ignored, axis=0), "ignored")
            # The score of an ignored multilabel entry is never looked at.
            excused = dict(zip(map(id, of("score")), ignored, strict=False))
        for column in of("weight"):
            drop(column.cells.values == 0, "zero_weight")
        for column in read:
            if column.cells.bad.any() or column.cells.missing.any():
                matters = kept & ~excused.get(id(column), np.False_)
                drop(self._missing_in(column, matters), "missing")

        places = slice(None) if kept.all() else kept.nonzero()[0]

        def values(role: str) -> list[Array]:
            return [column.cells.values[places] for column in of(role)]

        def one(role: str) -> Array | None:
            return next(iter(values(role)), None)

        numbers = of("score")[0].numbers[places]
        labels = values("label") or [np.full(len(numbers), self._label)]
        return Batch(
            labels=labels[0] if len(labels) == 1 else np.stack(labels, axis=1),
            scores=values("score"),
            weights=one("weight"),
            groups=tuple(values("by")) if len(of("by")) > 1 else one("by"),
            clusters=one("cluster"),
            seconds=one("time"),
            predicted=one("predicted"),
            numbers=numbers,
            label_numbers=read[0].numbers[places],
        )

    def _missing_in(self, column: _Column, matters: Array) -> Array:
        """Which of the rows that matter lack a value. A value that is bad is an error."""
        if (bad := column.cells.bad & matters).any():
            row = int(bad.argmax())
            cause = column.cells.fault(row)
            if column.numbers[row] == 1 and self.source.delimiter and not bad[1:3].any():
                cause += ". If that is a second row of the header, remove it"
            raise ValueError(f"{column.at(row)}: {cause}")
        missing: Array = column.cells.missing & matters
        if missing.any() and not self._options.drop_missing:
            row = int(missing.argmax())
            if not column.numbers[row]:  # no row of the labels was joined to it
                raise ValueError(
                    f"{self.source.name}: a row has no id; pass --drop-missing to skip and count it"
                )
            raise ValueError(
                f"{column.at(row)}: the value is missing; pass --drop-missing to skip and count "
                "such rows"
            )
        return missing

    def _compare_ids(self, ours: _Column, theirs: _Column) -> None:
        """Rows that are paired by their order must not have other ids."""
        import pyarrow.compute as pc

        sides: list[Any] = [ours.cells.values, theirs.cells.values]
        row = pc.index(pc.not_equal(*sides), True).as_py()
        if row >= 0:
            one, other = (f"{side[row].as_py()!r:.80}" for side in sides)
            key = "=".join(dict.fromkeys([ours.name, theirs.name]))
            raise ValueError(
                f"{ours.at(row)} is {one} where {theirs.file} has {other}. To join the files by "
                f"that column, pass --id {key}; to pair them by row all the same, pass --as-is"
            )

    def explained(self, error: ValueError, batch: Batch) -> ValueError:
        """Put an accumulator's refusal in terms of this file."""
        terms, layout, file = {}, self.layout, self.source
        if isinstance(error, InputError):
            columns: dict[str, list[Any]] = {
                "y_true": layout.labels,
                "y_score": layout.scores,
                "groups": self.chosen.by,
            }
            names = columns.get(error.argument, [self.chosen.weight])
            names = names if error.column is None else [names[error.column]]
            if error.argument == "y_score" and error.column is None:
                names = self.chosen.scores  # a list goes by its own name
            numbers = batch.numbers
            if error.argument == "y_true":
                file, numbers = layout.label_source, batch.label_numbers
            terms["argument"] = f"column {' or '.join(map(repr, names)):.200}"
            terms["at"] = f"at row {numbers[error.row]:,}"
        if len(layout.labels) == 1:
            terms["for_more_classes"] = (
                ". For several classes, give each a --score and pass --multiclass, or if the score "
                "is the confidence in a predicted class, name its column with --predicted"
            )
        return ValueError(f"{file.name}: {wording.in_flags(error, **terms)}")
