"""Works out where a file has each part of a row, and how its cells are written."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from streamauc._cli import column_names, parsing
from streamauc._cli.column_names import ChosenColumns, Finder, NoColumnError
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading import sql_cells as cells
from streamauc._cli.reading.sources import Source
from streamauc._cli.reading.sql_cells import Cells

#: A list of scores may be this long. One that is longer is likelier all the rows in one cell.
MAX_LIST = 50_000
_HEADER_WITHIN = 10


class Field(NamedTuple):
    """One column of a file. `parse` takes what SQL makes of the `parts`, and gives each name's."""

    role: str
    names: list[str]
    source: Source
    parts: list[str]
    parse: Callable[..., list[Cells]]


class Layout:
    def __init__(self, source: Source, labels: Source | None, options: ReportOptions) -> None:
        self.source, self.label_source, self._options = source, labels or source, options
        try:
            self.chosen = ChosenColumns.of(
                _finder(source), _finder(labels) if labels else None, options
            )
        except NoColumnError:
            for file in filter(None, [source, labels]):
                _check_header(file, options)
            raise
        #: The names of the values, where each place in a list has its own.
        self.scores = self._spread(source, self.chosen.scores)
        self.labels = self.chosen.labels
        if self.in_a_list:
            self.labels = self._spread(self.label_source, self.labels)
        if len(self.labels) not in (0, 1, len(self.scores)):
            raise ValueError(f"there are {len(self.labels)} labels but {len(self.scores)} scores")
        self._check_hard_predictions()

        numeric = [*self.chosen.scores, *filter(None, [self.chosen.weight])]
        self._decimals = {
            file: self._decimal(file, numeric) for file in {source, self.label_source}
        }
        self.time_format = options.time_format
        time = self.chosen.time
        if time and not options.time_format and self.home(time).type_of(time) == "VARCHAR":
            # Dates of one day differ only in their hours, which show nothing.
            days = {text.strip().partition(" ")[0]: text for text in self.home(time).sample(time)}
            fitting = parsing.orders_that_fit(days.values())
            self.time_format = fitting[0] if len(fitting) == 1 else None

    @property
    def in_a_list(self) -> bool:
        return self.scores != self.chosen.scores

    def home(self, column: str) -> Source:
        return self.label_source if column in self.chosen.with_labels else self.source

    def _spread(self, source: Source, columns: list[str]) -> list[str]:
        if len(columns) != 1 or not (length := source.list_length(columns[0])):
            return columns
        if length > MAX_LIST or (columns is self.chosen.labels and source.is_one_row()):
            raise ValueError(
                f"{source.name}: {columns[0]!r} holds a list of {length:,} in one row. A list is a "
                f"score for each class, of up to {MAX_LIST:,}; save a row for each prediction"
            )
        return [f"{columns[0]}[{place}]" for place in range(length)]

    def _check_hard_predictions(self) -> None:
        """A guessed column must not be hard predictions, where the scores may be beside it."""
        name, columns = self.chosen.scores[0], self.source.columns
        others = [c for c in column_names.like_scores(columns) if c not in (name, *self.labels)]
        if self._options.score or not others or self.in_a_list:
            return
        met = {parsing.label_or_none(text, ()) for text in self.source.sample(name)} - {None}
        kinds = set(map(type, met))
        if kinds == {str} or (kinds == {int} and len(met) <= 2):
            raise ValueError(
                f"{self.source.name}: {name!r} looks like predicted classes, and not scores. Say "
                f"which column has the scores, with --score: perhaps "
                f"{' or '.join(map(repr, others)):.200}. If that "
                f"is the confidence in the predicted class, pass --predicted {name}"
            )

    def _decimal(self, source: Source, numeric: list[str]) -> str:
        # Spreadsheets part cells with semicolons where the decimal mark is a comma.
        texts = (text for n in numeric if self.home(n) is source for text in source.sample(n))
        commas = source.delimiter == ";" and any("," in text for text in texts)
        return self._options.decimal or ("," if commas else ".")

    def fields(self, classes: list[Any] | None) -> list[Field]:
        """What to read, the labels first."""
        chosen, options = self.chosen, self._options
        known = {options.pos_label, options.ignore_label, *(classes or ())}
        roles = {"label": chosen.labels, "score": chosen.scores, "by": chosen.by} | {
            role: [name]
            for role in ("weight", "cluster", "time", "predicted")
            if (name := getattr(chosen, role))
        }
        fields = [self._field(role, name, known) for role, own in roles.items() for name in own]
        if chosen.ids and not options.id:
            for file, name in zip((self.source, self.label_source), chosen.ids, strict=True):
                parts = [cells.id_sql(file.sql(name))]
                fields.append(Field("id", [name], file, parts, _alone(cells.ids)))
        return fields

    def _field(self, role: str, name: str, known: set[Any]) -> Field:
        file = {"label": self.label_source, "score": self.source}.get(role) or self.home(name)
        sql, kind = file.sql(name), file.type_of(name)
        names = {"label": self.labels, "score": self.scores}.get(role, [name])
        parse: Callable[..., Cells]
        if name not in names:
            lists = partial(cells.listed, length=len(names))
            return Field(role, names, file, cells.list_sql(sql, kind), lists)
        if role in ("label", "predicted"):
            parts, parse = cells.label_sql(sql, kind), partial(cells.labels, known=known)
        elif role == "by":
            parts = [cells.group_sql(sql, kind)]
            parse = partial(cells.groups, needed=self._options.drop_missing)
        elif role == "cluster":
            parts = [cells.id_sql(cells.group_sql(sql, kind))]
            parse = partial(cells.groups, needed=True)
        elif role == "time":
            parts = cells.time_sql(sql, kind, self.time_format)
            parse = partial(cells.parsed, parse=partial(parsing.as_time, spelling=self.time_format))
        else:
            decimal = self._decimals[file]
            parts = cells.number_sql(sql, kind, decimal)
            parse = partial(cells.parsed, parse=partial(parsing.as_number, decimal=decimal))
        return Field(role, [name], file, parts, _alone(parse))


def _alone(parse: Callable[..., Cells]) -> Callable[..., list[Cells]]:
    return lambda *parts: [parse(*parts)]


def _finder(source: Source) -> Finder:
    return Finder(source.name, source.columns, source.hint)


def _check_header(source: Source, options: ReportOptions) -> None:
    """If a later line has the names that the first lacks, say so."""
    if not source.delimiter or len(source.columns) < 2:
        return
    columns = source.first(list(map(source.sql, source.columns)), _HEADER_WITHIN)
    for place, row in enumerate(zip(*(map(str, own) for own in columns), strict=True)):
        finder = Finder(source.name, [cell.strip() for cell in row])
        try:
            finder.several(options.label, "label")
            finder.several(options.score, "score")
        except ValueError:
            continue
        above = source.title_lines + source.header + place
        raise ValueError(
            f"{source.name}: the columns' names are not on the first line, which seems to be a "
            f"title or an upper row of the header; pass --skip {above}"
        ) from None
