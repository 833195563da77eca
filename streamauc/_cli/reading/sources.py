"""A file as a table that DuckDB can query, with the reader of Parquet.

The other readers are in `text_tables` and `json_files`. So that no name can be taken for SQL, a
query refers to columns by their positions, and gets the path as a parameter.
"""

from __future__ import annotations

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from streamauc._cli import column_names
from streamauc._cli.column_names import LabelStep, Step
from streamauc._cli.reading import database

BATCH_ROWS = 1 << 17
#: How many of the first rows are taken to show what a column is like.
SAMPLE_ROWS = 100_000
#: How many are searched for a single example of a column's values.
EXAMPLE_ROWS = 100
#: In a join by id, this stands for the row number of a label that is not there.
UNLABELLED = -1
#: A search of the whole file takes this many at a time.
_SEARCH_ROWS = 2048


class Source:
    """One file. Values of CSV and JSON stay text, so no type is forced on them by early rows."""

    #: What separates the values of a text table, or "" for other formats. `TextSource` sets this
    #: and the next two.
    delimiter = ""
    has_header = True
    #: How many lines above the header are skipped.
    title_lines = 0
    #: What to add to an error about a column that is not there. `TextSource` and `opening` set it.
    hint = ""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, name: str, path: Path, function: str
    ) -> None:
        """`name` is what messages call the file, and DuckDB reads it with this `function`."""
        self.name = name
        #: The SQL type in which each column is read, by the column's name. Each subclass fills it.
        self.columns: dict[str, str] = {}
        #: For formats that are read as text, the SQL type that each column's first rows suggest.
        self._likely_types: dict[str, str] = {}
        #: Why a column must not be used, by its name. `JsonSource` and `opening` fill it.
        self.unusable: dict[str, str] = {}
        self._connection = connection
        self._function = function
        self._arguments: dict[str, Any] = {
            "path": glob.escape(str(path)),
            # DuckDB would make a column of a folder named key=value, even over the file's own.
            "hive_partitioning": False,
        }

    @property
    def is_text(self) -> bool:
        """Whether it is a text table, such as a CSV file."""
        return bool(self.delimiter)

    @property
    def lines_above_rows(self) -> int:
        """How many lines of a text table are its title and its header."""
        return self.title_lines + 1 if self.has_header else self.title_lines

    def sql(self, column: str) -> str:
        """Return the SQL for a column, or for a value within one, such as out[0].score."""
        root, steps = column_names.nested(column, self.columns) or (column, [])
        value = f"#{list(self.columns).index(root) + 1}"
        is_json = self.columns[root] in ("VARCHAR", "JSON")
        for position, step in enumerate(steps):
            if isinstance(step, LabelStep):
                entries = _nested_sql(value, steps[:position], is_json)
                entry = _entry_sql(entries, step)
                return _nested_sql(entry, steps[position + 1 :], is_json=True)
        return _nested_sql(value, steps, is_json)

    def type_of(self, column: str) -> str:
        """Return the SQL type of a column or a nested value. Raise if none can be read."""
        if column in self.unusable:
            raise ValueError(f"{self.name}, column {column!r}: {self.unusable[column]}")
        if column in self.columns:
            return self.columns[column]
        value = self.sql(column)
        try:
            self._run(f"SELECT {value} IS NULL FROM {self._table_sql()} LIMIT 1").fetchall()
            return self._describe(f"{value} AS found")["found"]
        except duckdb.Error:
            root, _ = column_names.nested(column, self.columns) or (column, [])
            raise ValueError(
                f"{self.name}: there is no {column!r}; {root!r} holds {self.columns[root]:.300}"
            ) from None

    def holds_numbers(self, column: str) -> bool:
        """Return whether it is a column of numbers, by its type or else by its first rows."""
        return self._likely_type(column).endswith(("INT", "INTEGER", "FLOAT", "DOUBLE"))

    def list_length(self, column: str) -> int | None:
        """Return the length of the column's first list, or None if it holds no lists."""
        if not self._likely_type(column).endswith(("]", "VARCHAR", "JSON")):
            return None
        (lengths,) = self.first([f"len(TRY_CAST({self.sql(column)} AS VARCHAR[]))"], EXAMPLE_ROWS)
        return next((length for length in lengths.to_pylist() if length), None)

    def is_one_row(self) -> bool:
        """Return whether the file has exactly one row."""
        (ones,) = self.first(["1"], 2)
        return len(ones) == 1

    def sample(self, column: str) -> list[str]:
        """Return the distinct values of a column's first rows, as text."""
        (texts,) = self.first([f"CAST({self.sql(column)} AS VARCHAR)"], SAMPLE_ROWS)
        return list(texts.drop_null().unique().to_pylist())

    def first(self, expressions: list[str], rows: int) -> list[pa.Array]:
        """Evaluate SQL expressions on the first rows, and return an array for each."""
        batches = list(self.batches(expressions, rows, limit=rows))
        if not batches:
            return [pa.nulls(0, pa.string()) for _ in expressions]
        return list(batches[0].columns)

    def row(self, expressions: list[str], number: int) -> tuple[Any, ...]:
        """Evaluate SQL expressions on one row, counted from 1. It is empty if it cannot be read.

        It may be called while the batches are being read, since it has a connection of its own.
        """
        query = f"SELECT {', '.join(expressions)} FROM {self._table_sql()}"
        query += f" LIMIT 1 OFFSET {number - 1}"
        with suppress(duckdb.Error), self._connection.cursor() as connection:
            for values in database.run(connection, query, self._arguments).fetchall():
                return tuple(values)
        return ()

    def first_value(self, column: str) -> str | None:
        """Return a column's first value as text, however far down, or None if it has none."""
        for batch in self.batches([f"{self.sql(column)}::VARCHAR"], _SEARCH_ROWS):
            texts = batch[0].drop_null()
            if len(texts):
                return str(texts[0].as_py())
        return None

    def batches(
        self, expressions: list[str], rows: int = BATCH_ROWS, limit: int | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Evaluate SQL expressions on the file in its order, and yield `rows` rows at a time."""
        with self._explaining_errors():
            yield from self._select(expressions, rows, limit)

    def check_whole(self, rows: int, numeric_column: str) -> None:
        """Raise if the file has more than the `rows` that were read. Only text can hide any.

        `numeric_column` is a column that should hold numbers, or "" if none is known.
        """

    def _likely_type(self, column: str) -> str:
        """Return the type that the first rows suggest for a column or a nested value."""
        return self._likely_types.get(column) or self.type_of(column)

    def _describe(self, expression: str = "*") -> dict[str, str]:
        """Return the names and SQL types of what an expression selects."""
        described = self._run(f"DESCRIBE SELECT {expression} FROM {self._table_sql()}").fetchall()
        return {name: sql_type for name, sql_type, *_ in described}

    def _select(
        self, expressions: list[str], rows: int, limit: int | None, offset: int = 0
    ) -> Iterator[pa.RecordBatch]:
        """Stream one query's batches, and let DuckDB's errors through."""
        query = f"SELECT {', '.join(expressions)} FROM {self._table_sql()}"
        if limit is not None:
            query += f" LIMIT {limit}"
        if offset:
            query += f" OFFSET {offset}"
        yield from self._run(query).to_arrow_reader(rows)

    def _table_sql(self, function: str | None = None) -> str:
        """Return the call that reads the file, with a parameter for each argument."""
        named = [f'"{name}" = ${name}' for name in self._arguments if name != "path"]
        return f"{function or self._function}({', '.join(['$path', *named])})"

    def _run(self, query: str) -> Any:
        """Start a query, with the reader's arguments as its parameters."""
        return database.run(self._connection, query, self._arguments)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """Turn DuckDB's errors into ValueErrors. Those raised through Arrow come as OSErrors."""
        try:
            yield
        except (duckdb.Error, OSError) as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> ValueError:
        """Return the error for a file that DuckDB has refused."""
        cause = " ".join(str(error).split()).rstrip(".")
        return ValueError(
            f"{self.name} cannot be read: {cause:.500}. If it is of another kind than its name "
            "says, pass --format"
        )


class ParquetSource(Source):
    """A Parquet file. A folder named key=value adds a column, unless the file has that name."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, name: str, path: Path) -> None:
        super().__init__(connection, name, path, "read_parquet")
        folders = [folder for folder in path.parent.parts if "=" in folder]
        keys = {folder.partition("=")[0].casefold() for folder in folders}
        with self._explaining_errors():
            self.columns = self._describe()
            if keys and keys.isdisjoint(map(str.casefold, self.columns)):
                del self._arguments["hive_partitioning"]
                self.columns = self._describe()


def _nested_sql(value: str, steps: Sequence[Step], is_json: bool) -> str:
    """Return the SQL that steps into JSON text, or else into DuckDB's lists and structs."""
    if steps and is_json:
        return f"TRY({value} ->> {_json_pointer(steps)})"
    for step in steps:
        if isinstance(step, int):
            value = f"({value})[{step + 1}]"  # SQL counts from 1
        else:
            value = f"({value})[{database.literal(str(step))}]"
    return value


def _entry_sql(entries: str, step: LabelStep) -> str:
    """Return the SQL for the first object in a list that has the label of the `step`."""
    objects = f"TRY_CAST({entries}::JSON AS JSON[])"
    label = f"TRY(entry ->> {_json_pointer([step.key])})"
    return f"list_filter({objects}, lambda entry: {label} = {database.literal(step.label)})[1]"


def _json_pointer(steps: Sequence[Step]) -> str:
    """Return the steps as a JSON pointer (RFC 6901), quoted for SQL."""
    escaped = [str(step).replace("~", "~0").replace("/", "~1") for step in steps]
    return database.literal("/" + "/".join(escaped))
