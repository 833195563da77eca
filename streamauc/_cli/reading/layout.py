"""Works out where a file has each part of a row, and how its cells are written."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from streamauc._cli import column_names, parsing
from streamauc._cli.column_names import ChosenColumns, Finder, NoColumnError
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading import labelled_lists
from streamauc._cli.reading import sql_cells as cells
from streamauc._cli.reading.sources import SAMPLE_ROWS, Source
from streamauc._cli.reading.sql_cells import Cells

#: A list of scores may be this long. One that is longer is likelier all the rows in one cell.
MAX_LIST = 50_000
#: The lines that are searched for a header, and the columns for an id.
_HEADER_WITHIN, _IDS_WITHIN = 10, 3


class Field(NamedTuple):
    """One column of a file. `parse` takes what SQL makes of the `parts`, and gives each name's."""

    role: str
    names: list[str]
    source: Source
    parts: list[str]
    parse: Callable[..., list[Cells]]


class Layout:
    def __init__(
        self,
        source: Source,
        labels: Source | None,
        options: ReportOptions,
        ids: tuple[str, str] | None,
    ) -> None:
        """`ids` are as `likely_ids` gives them."""
        self.source, self.label_source, self._options = source, labels or source, options
        if options.header is None and not options.as_is:
            _check_numbered_header(source)
        ids = ids if ids and ids[0] in source.columns else None
        try:
            finders = _finder(source), _finder(labels) if labels else None
            self.chosen = ChosenColumns.of(*finders, options, ids)
        except NoColumnError:
            _check_header(
                source, ["score"] + ["label"] * (not labels and not options.positives), options
            )
            if labels:
                _check_header(labels, ["label"], options)
            raise
        for file, names in ((source, self.chosen.scores), (self.label_source, self.chosen.labels)):
            for name in names:
                _check_path(file, name)
        if not options.as_is and not options.predicted:
            scores = [labelled_lists.by_label(source, name) for name in self.chosen.scores]
            self.chosen = replace(self.chosen, scores=scores)
        #: If the scores are lists that say which class each score is for, how to read those.
        self.labelled = labelled_lists.find(source, self.chosen, options)
        #: The names of the values, where each place in a list has its own.
        self.scores = (
            self.labelled.names if self.labelled else self._spread(source, self.chosen.scores)
        )
        self.labels = self.chosen.labels
        if self.in_a_list:
            self.labels = self._spread(self.label_source, self.labels)
        if len(self.labels) not in (0, 1, len(self.scores)):
            raise ValueError(f"there are {len(self.labels)} labels but {len(self.scores)} scores")
        self._check_hard_predictions()
        cluster = self.chosen.cluster
        #: Whether clusters reach the library as integers, as they would from a data frame.
        self.numbered_clusters = cluster is not None and self.home(cluster).holds_numbers(cluster)

        numeric = [*self.chosen.scores, *filter(None, [self.chosen.weight])]
        self._decimals = {
            file: self._decimal(file, numeric) for file in {source, self.label_source}
        }
        self.time_format = options.time_format
        time = self.chosen.time
        if time and not options.time_format:
            self.time_format = spelling_of_times(self.home(time), time)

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
        cell = source.sql(columns[0])
        numbers, texts = source.first([f"TRY_CAST({cell} AS DOUBLE[])", f"{cell}::VARCHAR"], 100)
        if not any(number is not None for own in numbers.to_pylist() for number in own or ()):
            raise ValueError(
                f"{source.name}: {columns[0]!r} holds {texts.drop_null()[0]!s:.200}, which is no "
                "list of numbers parted by commas; name a value within it, or save it as one"
            )
        return [f"{columns[0]}[{place}]" for place in range(length)]

    def _check_hard_predictions(self) -> None:
        """A guessed column must not be hard predictions, where the scores may be beside it."""
        name, columns = self.chosen.scores[0], self.source.columns
        others = [c for c in column_names.like_scores(columns) if c not in (name, *self.labels)]
        if self._options.score or self._options.as_is or not others or self.in_a_list:
            return
        met = {parsing.label_or_none(text, ()) for text in self.source.sample(name)} - {None}
        kinds = set(map(type, met))
        if kinds == {str} or (kinds == {int} and len(met) <= 2):
            raise ValueError(
                f"{self.source.name}: {name!r} looks like predicted classes, and not scores. Say "
                f"which column has the scores, with --score: perhaps "
                f"{' or '.join(map(repr, others)):.200}. If that "
                f"is the confidence in the predicted class, pass --predicted {name}. To take "
                f"{name!r} for the scores all the same, pass --as-is"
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
        if chosen.ids and not options.id and not options.as_is:
            for file, name in zip((self.source, self.label_source), chosen.ids, strict=True):
                parts = [cells.id_sql(file.sql(name))]
                fields.append(Field("id", [name], file, parts, _alone(cells.ids)))
        return fields

    def _field(self, role: str, name: str, known: set[Any]) -> Field:
        file = {"label": self.label_source, "score": self.source}.get(role) or self.home(name)
        sql, kind = file.sql(name), file.type_of(name)
        names = {"label": self.labels, "score": self.scores}.get(role, [name])
        parse: Callable[..., Cells]
        if role == "score" and self.labelled:
            by_label = partial(cells.by_label, wanted=self.labelled.labels)
            return Field(role, names, file, self.labelled.parts, by_label)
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
            if self.numbered_clusters:
                parts = [cells.numbered_sql(parts[0])]
                parse = cells.numbered
        elif role == "time":
            parts = cells.time_sql(sql, kind, self.time_format)
            parse = partial(cells.parsed, parse=partial(parsing.as_time, spelling=self.time_format))
        else:
            decimal = self._decimals[file]
            parts = cells.number_sql(sql, kind, decimal)
            parse = partial(cells.parsed, parse=partial(parsing.as_number, decimal=decimal))
        return Field(role, [name], file, parts, _alone(parse))


def spelling_of_times(source: Source, column: str) -> str | None:
    """The format of dates such as 31/01/2024, if the first rows show which part is the day."""
    if source.type_of(column) != "VARCHAR":
        return None
    # Dates of one day differ only in their hours, which show nothing.
    days = {text.strip().partition(" ")[0]: text for text in source.sample(column)}
    fitting = parsing.orders_that_fit(days.values())
    return fitting[0] if len(fitting) == 1 else None


def _alone(parse: Callable[..., Cells]) -> Callable[..., list[Cells]]:
    return lambda *parts: [parse(*parts)]


def _finder(source: Source) -> Finder:
    return Finder(source.name, source.columns, source.hint)


def likely_ids(scores: Source, labels: Source) -> tuple[str, str] | None:
    """Columns named as ids; or else ones that repeat no value, and have some in common."""
    if found := column_names.shared_id(scores.columns, labels.columns):
        return found
    shared = [name for name in scores.columns if name in labels.columns]
    pairs = itertools.product(_keys(scores, shared).items(), _keys(labels, shared).items())
    return next(((a, b) for (a, ours), (b, theirs) in pairs if ours & theirs), None)


def _keys(source: Source, shared: list[str]) -> dict[str, set[str]]:
    """The early or `shared` columns whose first rows repeat no value, with those values."""
    if len(source.columns) < 2:
        return {}
    early = list(source.columns)[: min(len(source.columns) - 1, _IDS_WITHIN)]
    names = list(dict.fromkeys([*early, *shared[:_IDS_WITHIN]]))
    columns = source.first([cells.id_sql(source.sql(name)) for name in names], SAMPLE_ROWS)
    keys = {}
    for name, column in zip(names, columns, strict=True):
        values = set(column.drop_null().to_pylist())
        if len(values) == len(column) - column.null_count > 2:
            keys[name] = values
    return keys


def _check_path(source: Source, name: str) -> None:
    """A nested value that is never there is a mistake, and not a missing value."""
    if (path := column_names.nested(name, source.columns)) is None:
        return
    source.type_of(name)
    found, cells = source.first([source.sql(name), f"{source.sql(path[0])}::VARCHAR"], SAMPLE_ROWS)
    if found.null_count == len(found) > cells.null_count:
        example = cells.drop_null()[0]
        raise ValueError(f"{source.name}: there is no {name!r} in cells such as {example!s:.200}")


def _check_numbered_header(source: Source) -> None:
    """pandas calls unnamed columns 0, 1 and so on, which reads like a row of numbers."""
    if source.header:
        return
    columns = source.first(list(map(source.sql, source.columns)), _HEADER_WITHIN)
    first = [cell for own in columns for cell in own[:1].drop_null().to_pylist()]
    numbered = bool(first) and first == list(map(str, range(len(first))))
    below = (str(cell) for own in columns for cell in own[1:])
    if numbered and any("." in cell or "," in cell for cell in below):
        raise ValueError(
            f"{source.name}: the first line, {','.join(first):.40}, may be a row or the header "
            "that pandas writes for unnamed columns. Pass --no-header if it is a row, or --header "
            "if it names the columns"
        )


def _check_header(source: Source, roles: list[str], options: ReportOptions) -> None:
    """If a later line has the names that the first lacks, say so."""

    def find_columns(names: list[str]) -> None:
        finder = Finder(source.name, names)
        for role in roles:
            finder.several(getattr(options, role), role)

    lines = lines_above_header(source, find_columns)
    if lines is not None:
        remedy = f"pass --skip {lines}"
        if options.label_file:
            remedy += " if both files have it, or else remove it"
        raise title_error(source, remedy) from None


def lines_above_header(source: Source, find_columns: Callable[[list[str]], object]) -> int | None:
    """Look for a row whose cells `find_columns` takes as names without a ValueError."""
    if not source.delimiter or len(source.columns) < 2:
        return None
    columns = source.first(list(map(source.sql, source.columns)), _HEADER_WITHIN)
    for place, row in enumerate(zip(*(map(str, own) for own in columns), strict=True)):
        try:
            find_columns([cell.strip() for cell in row])
        except ValueError:
            continue
        return source.title_lines + source.header + place
    return None


def title_error(source: Source, remedy: str) -> ValueError:
    return ValueError(
        f"{source.name}: the columns' names are not on the first line, which seems to be a "
        f"title or an upper row of the header; {remedy}"
    )
