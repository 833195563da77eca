"""Picks the conversion for each chosen column, by the role that the column has in a row.

`layout` has chosen the columns, and `sql_values` has the conversions. `file_rows` applies them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from streamauc._cli import parsing
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading import sql_values
from streamauc._cli.reading.layout import Layout
from streamauc._cli.reading.sources import Source
from streamauc._cli.reading.sql_values import ColumnValues
from streamauc._cli.zones import Zone

Role = Literal["label", "score", "by", "weight", "cluster", "time", "predicted", "id"]


class Converter(NamedTuple):
    """How to read one column of a file."""

    role: Role
    source: Source
    #: The column's name, or for a column of lists, a name for each item.
    names: list[str]
    #: The SQL to select.
    expressions: list[str]
    #: Takes an array for each expression, and gives the values of the one name or of each name.
    function: Callable[..., ColumnValues | list[ColumnValues]]

    def convert(self, arrays: list[pa.Array]) -> list[ColumnValues]:
        """Turn what the expressions have selected into values for each of the names."""
        converted = self.function(*arrays)
        return converted if isinstance(converted, list) else [converted]


def for_layout(
    layout: Layout, options: ReportOptions, classes: list[Any] | None
) -> list[Converter]:
    """Return a converter for each column that is read, with the labels first."""
    chosen = layout.chosen
    known_labels = {options.pos_label, options.ignore_label, *(classes or ())}
    converters = []
    for name in chosen.labels:
        if name in layout.labels:  # a column of lists is there only as its items, such as y[0]
            converters.append(_labels("label", layout.label_source, name, known_labels))
        else:
            converters.append(_lists("label", layout.label_source, name, layout.labels))
    for name in chosen.scores:
        converters.append(_scores(layout, name))
    for name in chosen.by:
        converters.append(_groups(layout.source_of(name), name, options.drop_missing))
    if chosen.weight:
        converters.append(
            _numbers("weight", layout, layout.source_of(chosen.weight), chosen.weight)
        )
    if chosen.cluster:
        converters.append(_clusters(layout, chosen.cluster))
    if chosen.time:
        converters.append(_times(layout, chosen.time, options.zone))
    if chosen.predicted:
        source = layout.source_of(chosen.predicted)
        converters.append(_labels("predicted", source, chosen.predicted, known_labels))
    if chosen.ids and not options.id and not options.as_is:
        # The rows pair up in their order, and the ids are read only to check that they agree.
        converters.append(_ids(layout.source, chosen.ids.in_scores))
        converters.append(_ids(layout.label_source, chosen.ids.in_labels))
    return converters


def expressions_for(source: Source, converters: list[Converter]) -> list[str]:
    """Return all that the converters select from one file, in their order."""
    expressions = []
    for converter in converters:
        if converter.source is source:
            expressions += converter.expressions
    return expressions


def _labels(role: Role, source: Source, name: str, known: set[Any]) -> Converter:
    """Read a column of true or predicted classes."""
    expressions = sql_values.label_sql(source.sql(name), source.type_of(name))
    return Converter(role, source, [name], expressions, partial(sql_values.labels, known=known))


def _scores(layout: Layout, name: str) -> Converter:
    """Read a column of scores, which may be numbers, lists, or lists that name their classes."""
    if layout.labelled:
        function = partial(sql_values.labelled_items, wanted=layout.labelled.labels)
        expressions = layout.labelled.expressions
        return Converter("score", layout.source, layout.scores, expressions, function)
    if layout.scores_are_lists:
        return _lists("score", layout.source, name, layout.scores)
    return _numbers("score", layout, layout.source, name)


def _numbers(role: Role, layout: Layout, source: Source, name: str) -> Converter:
    """Read a column of numbers."""
    decimal = layout.decimal_marks[source]
    expressions = sql_values.number_sql(source.sql(name), source.type_of(name), decimal)
    function = partial(sql_values.parsed, parse=partial(parsing.as_number, decimal=decimal))
    return Converter(role, source, [name], expressions, function)


def _lists(role: Role, source: Source, name: str, item_names: list[str]) -> Converter:
    """Read a column of lists of numbers."""
    expressions = sql_values.list_sql(source.sql(name), source.type_of(name))
    function = partial(sql_values.list_items, length=len(item_names))
    return Converter(role, source, item_names, expressions, function)


def _groups(source: Source, name: str, empty_is_missing: bool) -> Converter:
    """Read a column of --by."""
    key = sql_values.group_sql(source.sql(name), source.type_of(name))
    function = partial(sql_values.groups, empty_is_missing=empty_is_missing)
    return Converter("by", source, [name], [key], function)


def _clusters(layout: Layout, name: str) -> Converter:
    """Read the column of --cluster, as integers or as text."""
    source = layout.source_of(name)
    key = sql_values.id_sql(sql_values.group_sql(source.sql(name), source.type_of(name)))
    if layout.has_integer_clusters:
        number = sql_values.integer_id_sql(key)
        return Converter("cluster", source, [name], [number], sql_values.integer_ids)
    function = partial(sql_values.groups, empty_is_missing=True)
    return Converter("cluster", source, [name], [key], function)


def _times(layout: Layout, name: str, zone: Zone | None) -> Converter:
    """Read the column of --time, as epoch seconds."""
    source = layout.source_of(name)
    spelling = layout.time_format
    expressions = sql_values.time_sql(source.sql(name), source.type_of(name), spelling)
    if zone is None:
        function = partial(sql_values.parsed, parse=partial(parsing.as_time, spelling=spelling))
    else:
        expressions.append(
            sql_values.lacks_offset_sql(source.sql(name), source.type_of(name), spelling)
        )
        function = partial(sql_values.times_in_zone, spelling=spelling, zone=zone)
    return Converter("time", source, [name], expressions, function)


def _ids(source: Source, name: str) -> Converter:
    """Read a column of ids."""
    return Converter("id", source, [name], [sql_values.id_sql(source.sql(name))], sql_values.ids)
