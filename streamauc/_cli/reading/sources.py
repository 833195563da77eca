"""Opens files as tables, through DuckDB. Paths and names reach SQL only as parameters."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from streamauc._cli.flags import ReportOptions
from streamauc._cli.wording import natural

_BATCH_ROWS = 1 << 17
_MOST_TITLE_LINES = 30
_KINDS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}
# A stream has no name to say what it is.
_SIGNATURES = {
    b"PAR1": ".parquet",
    b"{": ".jsonl",
    b"\xef\xbb\xbf{": ".jsonl",
    b"\x1f\x8b": ".gz",
    b"\x28\xb5\x2f\xfd": ".zst",
}
# By default DuckDB reads far ahead and hoards what it frees, so memory would grow with the file.
_LEAN = {
    "read_ahead_depth": "0",
    "streaming_buffer_size": "4MB",
    "allocator_flush_threshold": "8MB",
    "allocator_bulk_deallocation_flush_threshold": "8MB",
}
DIALECT = "--delimiter, --quote, --skip, --header, --no-header, --encoding or --format"


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            # Each thread has buffers of its own, and more than a few outrun the accumulator.
            "threads": min(os.cpu_count() or 1, 4),
        }
    )
    connection.execute(
        "SET TimeZone = 'UTC'; SET enable_external_file_cache = false; "
        "SET enable_progress_bar = true; SET enable_progress_bar_print = false"
    )
    # Not every release has all of these.
    for (name,) in connection.sql("SELECT name FROM duckdb_settings()").fetchall():
        if name in _LEAN:
            connection.execute(f"SET {name} = '{_LEAN[name]}'")
    return connection


def paths_of(names: tuple[str, ...], scratch: Path) -> list[tuple[str, Path]]:
    """Each file's name and path. A stream is copied to `scratch`, so that it can be read twice."""
    found: dict[Path, str] = {}
    for pattern in names:
        literal = pattern == "-" or os.path.exists(pattern)
        matches = [pattern] if literal else sorted(glob.glob(pattern, recursive=True), key=natural)
        if not matches:
            raise ValueError(f"there is no file {pattern!r}")
        for name in matches:
            if os.path.isdir(name):
                raise ValueError(f"{name!r} is a folder; name its files, as in '{name}/*.parquet'")
            path = Path(os.path.abspath(name))
            if name == "-" or not path.is_file():
                path = _copied(name, scratch / str(len(found)))
            if path in found:
                raise ValueError(f"{name!r} is named twice, so its rows would count twice")
            found[path] = "standard input" if name == "-" else name
    return [(name, path) for path, name in found.items()]


def _copied(name: str, path: Path) -> Path:
    with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as stream:
        start = stream.read(4)
        path = path.with_suffix(
            next((s for b, s in _SIGNATURES.items() if start.startswith(b)), "")
        )
        with path.open("wb") as copy:
            copy.write(start)
            shutil.copyfileobj(stream, copy)
    return path


@dataclass
class Source:
    """One file. CSV and JSON values stay text, so no type is guessed from the first rows."""

    name: str
    connection: duckdb.DuckDBPyConnection
    function: str
    arguments: dict[str, Any]
    #: Each column's SQL type, by its name.
    columns: dict[str, str]
    delimiter: str = ""
    header: bool = True
    title_lines: int = 0
    #: The columns to search for stray quotes. Each costs time, so a CSV's numbers are left out.
    texts: tuple[str, ...] = ()

    @classmethod
    def open(cls, connection: Any, name: str, path: Path, options: ReportOptions) -> Source:
        if path.stat().st_size == 0:
            raise ValueError(f"{name} is empty")
        suffix = Path(re.sub(r"\.(gz|zst)$", "", path.name.lower())).suffix
        if suffix in (".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz"):
            raise ValueError(f"{name}: {suffix} files are not read; save or unpack it as CSV")
        kind = options.kind or _KINDS.get(suffix, "csv")
        source = cls(name, connection, f"read_{kind}", {"path": glob.escape(str(path))}, {})
        with source._reading():
            if kind == "csv":
                source._sniff(options)
            # DuckDB makes a column of a folder named key=value, even over the file's own.
            source.arguments["hive_partitioning"] = False
            if kind != "csv":
                source._describe()
            keys = {part.partition("=")[0].casefold() for part in path.parent.parts if "=" in part}
            if kind == "parquet" and keys and keys.isdisjoint(map(str.casefold, source.columns)):
                del source.arguments["hive_partitioning"]
                source._describe()
        if kind != "parquet":
            source.arguments["columns"] = source.columns = dict.fromkeys(source.columns, "VARCHAR")
        return source

    def _describe(self) -> None:
        self.columns = {
            row[0]: row[1] for row in self._run(f"DESCRIBE FROM {self._call()}").fetchall()
        }

    def _sniff(self, options: ReportOptions) -> None:
        delimiter = options.delimiter and options.delimiter.replace(r"\t", "\t")
        given = {"delim": delimiter, "header": options.header, "skip": options.skip}
        # Left to itself, the sniffer would take a row that starts with # for a comment.
        quote = '"' if options.quote is None else options.quote
        fixed = {"comment": "", "quote": quote, "encoding": options.encoding}
        self.arguments |= fixed | {
            name: value for name, value in given.items() if value is not None
        }

        def sniffed(more: str) -> Any:
            wanted = "Columns, Delimiter, Escape, SkipRows, HasHeader"
            return self._run(f"SELECT {wanted} FROM {self._call('sniff_csv', more)}").fetchall()[0]

        try:
            found = sniffed("")
        except duckdb.InvalidInputException:
            found = None
        if found is None or len(found[0]) < 2 or (found[3] and not found[4] and not options.skip):
            # A bad row has hidden the dialect, or made all above it seem a title. The strict
            # reading that follows will name its line.
            self.arguments.setdefault("skip", 0)
            found = sniffed(", ignore_errors = true")
        columns, self.delimiter, escape, self.title_lines, self.header = found
        self.columns = {column["name"]: "VARCHAR" for column in columns}
        self.arguments |= {
            "delim": self.delimiter,
            "escape": "\\" if escape == "\\" else quote,
            "skip": self.title_lines,
            "header": self.header,
            "auto_detect": False,
        }
        if options.skip is None and self.title_lines > _MOST_TITLE_LINES:
            raise ValueError(
                f"{self.name} has other columns from line {self.title_lines + 1:,} on; split it "
                f"there, or if all above is a title, pass --skip {self.title_lines}"
            )
        if options.quote is None:
            tabs = self.delimiter == "\t"
            self.texts = tuple(c["name"] for c in columns if tabs or c["type"] == "VARCHAR")

    def _swallowed_rows_guard(self, score: str) -> str:
        """Two stray quotes make the rows between them one cell, and the file stays well formed."""
        names, faults = list(self.columns), []
        for name in self.texts:
            cell = self.sql(name)
            # Tabs are rare in prose. Commas are not, so there the cell must fit the table too.
            fault = f"contains({cell}, $delim)"
            if self.delimiter != "\t":
                parts = f"string_split(replace({cell}, chr(10), $delim), $delim)"
                place = (names.index(score) - names.index(name)) % len(names) + 1
                number = f"TRY_CAST(replace({parts}[{place}], ',', '.') AS DOUBLE)"
                fault = f"len({parts}) % {len(names)} = 1 AND {number} IS NOT NULL"
            faults.append(f"CASE WHEN contains({cell}, chr(10)) THEN {fault} END")
        if not faults:
            return ""
        cause = 'a quoted cell holds rows; pass --quote= if quotes are text, else --quote=\\"'
        return f" WHERE CASE WHEN {' OR '.join(faults)} THEN error('{cause}') ELSE true END"

    def sql(self, column: str) -> str:
        """Refer to a column by its place."""
        return f"#{list(self.columns).index(column) + 1}"

    def sample(self, column: str) -> list[str]:
        """The distinct values of the first rows."""
        first = f"SELECT CAST({self.sql(column)} AS VARCHAR) v FROM {self._call()} LIMIT 100000"
        with self._reading():
            rows = self._run(f"SELECT DISTINCT v FROM ({first}) WHERE v IS NOT NULL").fetchall()
        return [row[0] for row in rows]

    def batches(self, expressions: list[str], score: str, **parameters: Any) -> Iterator[Any]:
        """Yield Arrow batches, in the file's order. `score` names a column of numbers."""
        guard = self._swallowed_rows_guard(score)
        with self._reading():
            query = f"SELECT {', '.join(expressions)} FROM {self._call()}{guard}"
            yield from self._run(query, **parameters).to_arrow_reader(_BATCH_ROWS)

    def _call(self, function: str = "", more: str = "") -> str:
        named = "".join(f', "{name}" = ${name}' for name in self.arguments if name != "path")
        return f"{function or self.function}($path{named}{more})"

    def _run(self, query: str, **parameters: Any) -> Any:
        # Python 3.10 gets DuckDB 1, whose `sql` does not stream a query with parameters.
        if duckdb.__version__.startswith("1."):
            return self.connection.execute(query, self.arguments | parameters)
        return self.connection.sql(query, params=self.arguments | parameters)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            # The rest of DuckDB's message is about its own options.
            cause = re.split(
                r"\n\s*(?:Possible|The search space|LINE \d|Try |file = )", str(error)
            )[0]
            cause = " ".join(cause.split()).removeprefix("Invalid Input Error: ")
            if "when sniffing" in cause:
                cause = "its lines make no table, as with UTF-16, mixed line ends or a stray quote"
            raise ValueError(
                f"{self.name} cannot be read: {cause[:500].rstrip('.')}. Mend the file, or if it "
                f"is being misread, set {DIALECT}"
            ) from None
