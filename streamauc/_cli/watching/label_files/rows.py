"""Reads the ids, labels and times of one file of labels, in batches.

The file is opened as `report` opens one, so `watch` takes all the same formats.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamauc import BinaryAccumulator
from streamauc._arrays import Array
from streamauc._cli import column_names, parsing, wording
from streamauc._cli.column_names import ColumnFinder
from streamauc._cli.flags import FileOptions, WatchOptions
from streamauc._cli.reading import database, opening, sql_values
from streamauc._cli.reading.layout import lines_above_header, spelling_of_times, title_error
from streamauc._cli.reading.sources import Source
from streamauc._cli.watching.fields import class_labels, id_names, named_labels

_BATCH_ROWS = 50_000


class LabelBatch(NamedTuple):
    """Some rows of a file, each of which has an id and a label."""

    #: Each row's number in its file, from 0.
    rows: Array
    ids: Array
    labels: Array
    #: In epoch seconds, or NaN for a row that has no time.
    times: Array
    #: The file's rows up to the end of the batch, counting those that lack an id or a label.
    end_row: int
    label_column: str


class _LabelColumns(NamedTuple):
    """The names of the columns to read."""

    id: str
    label: str
    time: str | None


def label_batches(
    name: str, path: Path, options: WatchOptions, scratch: Path
) -> Iterator[LabelBatch]:
    """Yield the rows that have an id and a label.

    A ValueError may come after some batches, and then the whole file is bad.

    Args:
        name: What to call the file in messages.
        path: Where the file is.
        options: The flags.
        scratch: A folder for temporary files.
    """
    with database.connect() as connection:
        connection.execute("SET threads = 1")  # One thread reads faster than a monitor logs.
        how = FileOptions(as_is=options.as_is)
        source = opening.open_labels(connection, name, path, how, scratch, options.pos_label)
        columns = _choose_columns(source, options)

        # A label is selected as two expressions, and so is a time. `sql_values` joins each pair.
        expressions = [
            sql_values.id_sql(source.sql(columns.id)),
            *sql_values.label_sql(source.sql(columns.label), source.type_of(columns.label)),
        ]
        spelling = None
        if columns.time:
            connection.execute("SET TimeZone = 'UTC'")
            spelling = options.time_format or spelling_of_times(source, columns.time)
            time_type = source.type_of(columns.time)
            expressions += sql_values.time_sql(source.sql(columns.time), time_type, spelling)

        known_labels = named_labels(options)
        distinct_labels: set[object] = set()
        end_row = 0
        for batch in source.batches(expressions, _BATCH_ROWS):
            rows = np.arange(end_row, end_row + len(batch))
            end_row += len(batch)

            ids = batch[0]
            labels = sql_values.labels(batch[1], batch[2], known_labels)
            is_usable = ids.is_valid().to_numpy(zero_copy_only=False) & ~labels.missing
            distinct_labels.update(labels.values[is_usable].tolist())
            _check_labels(distinct_labels, f"{name}, column {columns.label!r}", options)

            times = np.full(len(batch), np.nan)
            if columns.time:
                parse_time = partial(parsing.as_time, spelling=spelling)
                parsed_times = sql_values.parsed(batch[3], batch[4], parse_time)
                is_bad = parsed_times.bad & is_usable
                if is_bad.any():
                    index = int(is_bad.argmax())
                    place = f"{name}, row {rows[index] + 1:,}, column {columns.time!r}"
                    raise ValueError(f"{place}: {parsed_times.fault(index)}")
                times = parsed_times.values

            yield LabelBatch(
                rows=rows[is_usable],
                ids=ids.to_numpy(zero_copy_only=False)[is_usable],
                labels=labels.values[is_usable],
                times=times[is_usable],
                end_row=end_row,
                label_column=columns.label,
            )
        source.check_whole(end_row, "")


def _choose_columns(source: Source, options: WatchOptions) -> _LabelColumns:
    """Choose a file's columns. If a title above the header is in the way, the error says so."""
    find_columns = partial(_columns_among, source.name, options=options)
    try:
        return find_columns(list(source.columns))
    except ValueError:
        if lines_above_header(source, find_columns) is None:
            raise
        raise title_error(source, "remove the lines above the names") from None


def _columns_among(name: str, columns: list[str], options: WatchOptions) -> _LabelColumns:
    """Find the columns that the flags name, or else those that have the usual names."""
    finder = ColumnFinder(name, columns)
    id_name = id_names(options).in_label_files
    id_column = finder.one(id_name, "--id") if id_name else _usual_column(name, columns, "id")
    if id_column is None:
        listed = ", ".join(map(repr, columns))
        raise ValueError(
            f"{name}: say which column has the ids, with --id, or with --id A=B if the "
            f"events call them A and the file B. The columns are {listed:.1000}"
        )

    if not options.time:
        time_column = _usual_column(name, columns, "time")
    elif finder.has(options.time):
        time_column = finder.one(options.time, "--time")
    else:
        time_column = None  # Labels may do without the time that predictions have.

    if options.label:
        label_column = finder.one(options.label, "--label")
    else:
        spare = [column for column in columns if column not in (id_column, time_column)]
        label_column = finder.several([], "label", spare)[0]
    return _LabelColumns(id_column, label_column, time_column)


def _usual_column(name: str, columns: list[str], role: str) -> str | None:
    """Find the column that has a usual name for the "id" or the "time", if there is one."""
    found = column_names.obvious(role, columns)
    if len(found) > 1:
        raise ValueError(f"{name}: {found} could each be the {role}; name one with --{role}")
    return found[0] if found else None


def _check_labels(distinct_labels: set[object], place: str, options: WatchOptions) -> None:
    """Refuse the labels that the monitor would refuse, before it is given any of the file."""
    labels = sorted(distinct_labels - {options.ignore_label}, key=str)
    if options.classes:
        classes = class_labels(options)
        for label in labels:
            if label not in classes:
                raise ValueError(f"{place} has {label!r:.80}, which is not among the --classes")
        return
    trial = BinaryAccumulator(pos_label=options.pos_label)
    try:
        for label in labels:
            trial.update([label], [0.0])
    except ValueError as error:
        raise ValueError(wording.in_flags(error, argument=place, at="in some row")) from None
