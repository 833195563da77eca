"""Reads the ids, labels and times of one file of labels, in batches."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamauc import BinaryAccumulator
from streamauc._arrays import Array
from streamauc._cli import column_names, parsing, wording
from streamauc._cli.column_names import Finder
from streamauc._cli.flags import FileOptions, WatchOptions
from streamauc._cli.reading import database, opening, sql_cells
from streamauc._cli.reading.layout import lines_above_header, spelling_of_times, title_error
from streamauc._cli.reading.sources import Source
from streamauc._cli.watching.fields import classes_in, id_names

_BATCH_ROWS = 50_000


class LabelBatch(NamedTuple):
    #: Each row's place in its file, from 0.
    rows: Array
    ids: Array
    labels: Array
    #: In epoch seconds, or NaN.
    times: Array
    #: The file's rows up to the end of the batch, with those that lack an id or a label.
    end: int
    #: The name of the column of labels.
    column: str


def label_batches(
    name: str, path: Path, options: WatchOptions, scratch: Path
) -> Iterator[LabelBatch]:
    """Yield the rows that have an id and a label. A ValueError at any point faults the file."""
    with database.connect() as connection:
        connection.execute("SET threads = 1")  # a monitor is slower than one thread reads
        how = FileOptions(as_is=options.as_is)
        source = opening.open_labels(connection, name, path, how, scratch, options.pos_label)
        id_column, label_column, time_column = _columns(source, options)
        expressions = [
            sql_cells.id_sql(source.sql(id_column)),
            *sql_cells.label_sql(source.sql(label_column), source.type_of(label_column)),
        ]
        if time_column:
            connection.execute("SET TimeZone = 'UTC'")
            spelling = options.time_format or spelling_of_times(source, time_column)
            kind = source.type_of(time_column)
            expressions += sql_cells.time_sql(source.sql(time_column), kind, spelling)

        known = {options.pos_label, options.ignore_label, *classes_in(options)}
        met: set[object] = set()
        end = 0
        for batch in source.batches(expressions, _BATCH_ROWS):
            start = end
            end += len(batch)
            labels = sql_cells.labels(batch[1], batch[2], known)
            usable = batch[0].is_valid().to_numpy(zero_copy_only=False) & ~labels.missing
            met.update(labels.values[usable].tolist())
            _check_labels(met, f"{name}, column {label_column!r}", options)

            times = np.full(len(batch), np.nan)
            if time_column:
                parse = partial(parsing.as_time, spelling=spelling)
                cells = sql_cells.parsed(batch[3], batch[4], parse)
                if (cells.bad & usable).any():
                    row = int((cells.bad & usable).argmax())
                    place = f"{name}, row {start + row + 1:,}, column {time_column!r}"
                    raise ValueError(f"{place}: {cells.fault(row)}")
                times = cells.values

            ids = batch[0].to_numpy(zero_copy_only=False)
            rows = np.arange(start, end)
            yield LabelBatch(
                rows[usable], ids[usable], labels.values[usable], times[usable], end, label_column
            )
        source.check_whole(end, "")


def _columns(source: Source, options: WatchOptions) -> tuple[str, str, str | None]:
    """The columns of the ids, the labels and perhaps the times."""
    find_columns = partial(_columns_among, source.name, options=options)
    try:
        return find_columns(list(source.columns))
    except ValueError:
        if lines_above_header(source, find_columns) is None:
            raise
        raise title_error(source, "remove the lines above the names") from None


def _columns_among(
    name: str, columns: list[str], options: WatchOptions
) -> tuple[str, str, str | None]:
    finder = Finder(name, columns)
    _, id_name = id_names(options)
    id_column = finder.one(id_name, "--id") if id_name else _obvious(name, columns, "id")
    if id_column is None:
        listed = ", ".join(map(repr, columns))
        raise ValueError(
            f"{name}: say which column has the ids, with --id, or with --id A=B if the "
            f"events call them A and the file B. The columns are {listed:.1000}"
        )

    if not options.time:
        time_column = _obvious(name, columns, "time")
    else:  # labels may do without the time that predictions have
        time_column = finder.one(options.time, "--time") if finder.has(options.time) else None

    if options.label:
        return id_column, finder.one(options.label, "--label"), time_column
    spare = [column for column in columns if column not in (id_column, time_column)]
    return id_column, finder.several([], "label", spare)[0], time_column


def _obvious(name: str, columns: list[str], role: str) -> str | None:
    found = column_names.obvious(role, columns)
    if len(found) > 1:
        raise ValueError(f"{name}: {found} could each be the {role}; name one with --{role}")
    return found[0] if found else None


def _check_labels(met: set[object], place: str, options: WatchOptions) -> None:
    """Refuse labels that the monitor would, before it has been given any of the file."""
    labels = sorted(met - {options.ignore_label}, key=str)
    if options.classes:
        classes = classes_in(options)
        strays = [label for label in labels if label not in classes]
        if strays:
            raise ValueError(f"{place} has {strays[0]!r:.80}, which is not among the --classes")
        return
    trial = BinaryAccumulator(pos_label=options.pos_label)
    try:
        for label in labels:
            trial.update([label], [0.0])
    except ValueError as error:
        raise ValueError(wording.in_flags(error, argument=place, at="in some row")) from None
