"""A file as a table of DuckDB's. Columns reach SQL by their places, and paths as parameters."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from streamauc._cli.column_names import Entry, nested
from streamauc._cli.reading import database

BATCH_ROWS = 1 << 17
SAMPLE_ROWS = 100_000


def _pointer(steps: list[Any]) -> str:
    """A JSON pointer, as SQL."""
    parts = (str(step).replace("~", "~0").replace("/", "~1") for step in steps)
    return database.literal("".join(f"/{part}" for part in parts))


def _within(cell: str, steps: list[Any], is_text: bool) -> str:
    """Step into a cell of JSON text, or into one of lists and structs."""
    if steps and is_text:
        return f"TRY({cell} ->> {_pointer(steps)})"
    for step in steps:
        cell = f"({cell})[{step + 1 if isinstance(step, int) else database.literal(step)}]"
    return cell


class Source:
    """One file. CSV and JSON values stay text, so no type is guessed from the first rows."""

    #: What parts the cells, if it is a text table.
    delimiter = ""
    header = True
    title_lines = 0
    #: What to add to an error about a column that is not there.
    hint = ""
    _remedy = "If it is of another kind than its name says, pass --format"

    def __init__(self, connection: Any, name: str, path: Path, kind: str) -> None:
        self._connection, self.name, self._kind = connection, name, kind
        # DuckDB makes a column of a folder named key=value, even over the file's own.
        self._arguments: dict[str, Any] = {
            "path": glob.escape(str(path)),
            "hive_partitioning": False,
        }
        #: Each column's SQL type by its name, and the type that its first rows suggest.
        self.columns: dict[str, str] = {}
        self._suggested: dict[str, str] = {}
        with self._reading():
            self._open(path)

    def _open(self, path: Path) -> None:
        self.columns = self._suggested = self._types_of("*")
        keys = {part.partition("=")[0].casefold() for part in path.parent.parts if "=" in part}
        if self._kind == "json":
            self._arguments["columns"] = self.columns = dict.fromkeys(self.columns, "VARCHAR")
        elif keys and keys.isdisjoint(map(str.casefold, self.columns)):
            del self._arguments["hive_partitioning"]
            self.columns = self._suggested = self._types_of("*")

    def _types_of(self, what: str) -> dict[str, str]:
        described = self._run(f"DESCRIBE SELECT {what} FROM {self._call()}").fetchall()
        return {row[0]: row[1] for row in described}

    def sql(self, column: str) -> str:
        """Refer to a column, or to a value within one, such as out[0].score."""
        name, steps = nested(column, self.columns) or (column, [])
        cell = f"#{list(self.columns).index(name) + 1}"
        is_text = self.columns[name] in ("VARCHAR", "JSON")
        for place, step in enumerate(steps):
            if isinstance(step, Entry):
                before, after = steps[:place], steps[place + 1 :]
                entries = f"TRY_CAST({_within(cell, before, is_text)}::JSON AS JSON[])"
                label = f"TRY(entry ->> {_pointer([step.key])})"
                test = f"lambda entry: {label} = {database.literal(step.label)}"
                return _within(f"list_filter({entries}, {test})[1]", after, is_text=True)
        return _within(cell, steps, is_text)

    def holds_numbers(self, column: str) -> bool:
        """Whether it is a column of numbers, by its type or else by its first rows."""
        suggested = self._suggested.get(column) or self.type_of(column)
        return suggested.endswith(("INT", "INTEGER", "FLOAT", "DOUBLE"))

    def type_of(self, column: str) -> str:
        if column in self.columns:
            return self.columns[column]
        try:
            self._run(f"SELECT {self.sql(column)} IS NULL FROM {self._call()} LIMIT 1").fetchall()
            return self._types_of(f"{self.sql(column)} AS found")["found"]
        except duckdb.Error:
            name, _ = nested(column, self.columns) or (column, [])
            cause = f"there is no {column!r}; {name!r} holds {self.columns[name]:.300}"
            raise ValueError(f"{self.name}: {cause}") from None

    def list_length(self, column: str) -> int | None:
        """How many values its first cell has, if that is a list."""
        suggested = self._suggested.get(column) or self.type_of(column)
        if not suggested.endswith(("]", "VARCHAR", "JSON")):
            return None
        lengths = self.first([f"len(TRY_CAST({self.sql(column)} AS VARCHAR[]))"], 100)[0]
        return next(filter(None, lengths.to_pylist()), None)

    def is_one_row(self) -> bool:
        return len(self.first(["1"], 2)[0]) == 1

    def sample(self, column: str) -> list[str]:
        """The distinct values of the first rows."""
        (texts,) = self.first([f"CAST({self.sql(column)} AS VARCHAR)"], SAMPLE_ROWS)
        return list(texts.drop_null().unique().to_pylist())

    def first(self, expressions: list[str], rows: int) -> list[Any]:
        """The first rows, as Arrow columns."""
        with self._reading():
            found = list(self._stream(expressions, rows, f" LIMIT {rows}"))
        return found[0].columns if found else [pa.nulls(0, pa.string())] * len(expressions)

    def batches(self, expressions: list[str], rows: int = BATCH_ROWS) -> Iterator[Any]:
        """Yield Arrow batches, in the file's order."""
        with self._reading():
            yield from self._stream(expressions, rows)

    def check_whole(self, rows: int, landmark: str) -> None:
        """Raise if the file has more than the `rows` read. `landmark` is a column of numbers."""

    def _stream(self, expressions: list[str], rows: int, ending: str = "") -> Iterator[Any]:
        query = f"SELECT {', '.join(expressions)} FROM {self._call()}{ending}"
        yield from self._run(query).to_arrow_reader(rows)

    def _call(self, function: str = "", more: str = "") -> str:
        named = "".join(f', "{name}" = ${name}' for name in self._arguments if name != "path")
        return f"{function or f'read_{self._kind}'}($path{named}{more})"

    def _run(self, query: str) -> Any:
        return database.run(self._connection, query, **self._arguments)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            # The rest of DuckDB's message is about its own options.
            ends = r"\n\s*(?:Possible|The search space|LINE \d|Try |file = )"
            cause = " ".join(re.split(ends, str(error))[0].split())
            cause = cause.removeprefix("Invalid Input Error: ")[:500].rstrip(".")
            if "when sniffing" in cause:
                cause = "its lines make no table, as with UTF-16 or a stray quote"
            raise ValueError(f"{self.name} cannot be read: {cause}. {self._remedy}") from None
