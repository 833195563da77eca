"""Turns a file into batches of clean rows, and counts those that it leaves out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from streamauc import InputError
from streamauc._arrays import Array
from streamauc._cli import parsing, wording
from streamauc._cli.column_names import ChosenColumns, Finder
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading import sql_cells as cells
from streamauc._cli.reading.sources import DIALECT, Source
from streamauc._cli.reading.sql_cells import Cells

#: Why a line of a file is not among the rows.
LEFT_OUT = ("title_lines", "empty", "missing", "ignored", "zero_weight")


@dataclass
class Batch:
    #: A matrix if there are several label columns.
    labels: Array
    scores: list[Array]
    weights: Array | None
    groups: Array | None
    clusters: Array | None
    seconds: Array | None
    #: Each row's number in its file, from 1.
    numbers: Array


class Reader:
    def __init__(self, source: Source, options: ReportOptions) -> None:
        self.source, self._options = source, options
        hint = f". If they are not, set {DIALECT}" * bool(source.delimiter)
        if not source.header:
            hint = ", as the file seems to have no header. If it has one, pass --header or --skip"
        try:
            self.chosen = ChosenColumns.of(Finder(source.columns, hint), options)
        except ValueError as error:
            raise ValueError(f"{source.name}: {error}") from None
        self._numeric = [*self.chosen.scores, *filter(None, [self.chosen.weight])]
        # Spreadsheets part cells with semicolons where the decimal mark is a comma.
        texts = (text for name in self._numeric for text in source.sample(name))
        commas = source.delimiter == ";" and any("," in text for text in texts)
        self._decimal = options.decimal or ("," if commas else ".")

    def batches(self, classes: list[Any] | None, left_out: Counter[str]) -> Iterator[Batch]:
        source, chosen, options = self.source, self.chosen, self._options
        sql, kinds = source.sql, source.columns
        known = {options.pos_label, options.ignore_label, *(classes or ())}
        numbers = partial(cells.parsed, parse=partial(parsing.as_number, decimal=self._decimal))
        readers: list[tuple[str, list[str], Callable[..., Cells]]] = [
            *(
                (c, cells.text_sql(sql(c)), partial(cells.labels, known=known))
                for c in chosen.labels
            ),
            *(
                (c, cells.number_sql(sql(c), kinds[c], self._decimal), numbers)
                for c in self._numeric
            ),
        ]
        for key, keys in ((chosen.by, cells.groups), (chosen.cluster, cells.clusters)):
            if key:
                readers.append((key, cells.group_sql(sql(key), kinds[key]), keys))
        parameters = {}
        if chosen.time:
            spelling = options.time_format
            times = partial(cells.parsed, parse=partial(parsing.as_time, spelling=spelling))
            readers.append(
                (chosen.time, cells.time_sql(sql(chosen.time), kinds[chosen.time], spelling), times)
            )
            if spelling not in (None, *parsing.EPOCH_UNITS):
                parameters["spelling"] = spelling

        left_out["title_lines"] += source.title_lines
        start = 1
        for batch in source.batches(
            [part for _, parts, _ in readers for part in parts], chosen.scores[0], **parameters
        ):
            given = iter(batch.columns)
            read = [
                (name, reader(*(next(given) for _ in parts))) for name, parts, reader in readers
            ]
            # A row of NAs is not an empty one. Each text is in the last of a column's parts.
            ends = np.cumsum([len(parts) for _, parts, _ in readers]) - 1
            yield self._clean(read, [batch.column(int(i)) for i in ends], start, left_out)
            start += batch.num_rows

    def _clean(
        self, read: list[tuple[str, Cells]], texts: list[Any], start: int, left_out: Counter[str]
    ) -> Batch:
        chosen, options, width = self.chosen, self._options, len(self.chosen.labels)
        kept = np.ones(len(read[0][1].values), bool)

        def drop(rows: Array, reason: str) -> None:
            left_out[reason] += int(np.count_nonzero(rows & kept))
            kept[rows] = False

        empty = np.all([column.missing for _, column in read], axis=0)
        # Only spreadsheets leave empty rows. Elsewhere, such a row has other field names.
        if self.source.delimiter and empty.any():
            for text in texts:
                empty &= text.is_null().to_numpy(zero_copy_only=False)
            drop(empty, "empty")
        ignored = [
            (c.values == options.ignore_label) & ~c.missing
            for _, c in read[:width]
            if options.ignore_label is not None
        ]
        if ignored:
            drop(np.all(ignored, axis=0), "ignored")
        if chosen.weight:
            drop(read[width + len(chosen.scores)][1].values == 0, "zero_weight")
        for place, (name, column) in enumerate(read):
            # The score of an ignored multilabel entry is never looked at.
            skipped = ignored[place - width] if ignored and width <= place < 2 * width else False
            matters = kept & ~np.asarray(skipped)
            if (bad := column.bad & matters).any():
                row = int(bad.argmax())
                raise ValueError(f"{self._at(start + row)}, column {name!r}: {column.fault(row)}")
            if (missing := column.missing & matters).any() and not options.drop_missing:
                raise ValueError(
                    f"{self._at(start + int(missing.argmax()))}, column {name!r}: the value is "
                    "missing; pass --drop-missing to skip and count such rows"
                )
            drop(missing, "missing")

        places = kept.nonzero()[0]
        values = iter(c.values if len(places) == len(kept) else c.values[places] for _, c in read)
        labels = [next(values) for _ in chosen.labels]
        scores = [next(values) for _ in chosen.scores]
        further = chosen.weight, chosen.by, chosen.cluster, chosen.time
        weights, groups, clusters, seconds = (next(values) if c else None for c in further)
        truth = labels[0] if width == 1 else np.stack(labels, axis=1)
        return Batch(truth, scores, weights, groups, clusters, seconds, places + start)

    def _at(self, row: int) -> str:
        return f"{self.source.name}, row {row:,}"

    def explained(self, error: ValueError, batch: Batch) -> ValueError:
        """Put an accumulator's refusal in terms of this file."""
        terms, chosen = {}, self.chosen
        if isinstance(error, InputError):
            columns: dict[str, list[Any]] = {
                "y_true": chosen.labels,
                "y_score": chosen.scores,
                "groups": [chosen.by],
            }
            names = columns.get(error.argument, [chosen.weight])
            names = names if error.column is None else [names[error.column]]
            terms["argument"] = f"column {' or '.join(map(repr, names)):.200}"
            terms["at"] = f"at row {batch.numbers[error.row]:,}"
        if len(chosen.labels) == 1:
            hint = ". For several classes, give each a --score, and pass --multiclass"
            terms["for_more_classes"] = hint
        return ValueError(f"{self.source.name}: {wording.in_flags(error, **terms)}")
