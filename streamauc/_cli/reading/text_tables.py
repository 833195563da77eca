"""CSV and its kin. DuckDB finds the dialect; what it would refuse, it gets as a tidied copy."""

from __future__ import annotations

import csv
import glob
import io
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from streamauc._cli.flags import FileOptions
from streamauc._cli.reading.paths import fresh
from streamauc._cli.reading.sources import Source

_MOST_TITLE_LINES = 30


class TextTable(Source):
    _remedy = (
        "Mend the file, or if it is being misread, set --delimiter, --quote, --skip or --encoding"
    )

    def __init__(
        self, connection: Any, name: str, path: Path, options: FileOptions, scratch: Path
    ) -> None:
        self._options, self._scratch, self._path = options, scratch, path
        self._quote = '"' if options.quote is None else options.quote
        self._encoding, self._tidy, self._checked = options.encoding, False, False
        super().__init__(connection, name, path, "csv")

    def _open(self, path: Path) -> None:
        options = self._options
        delimiter = options.delimiter and options.delimiter.replace(r"\t", "\t")
        given = {"delim": delimiter, "header": options.header, "skip": options.skip}
        # Left to itself, the sniffer would take a row that starts with # for a comment.
        self._arguments |= {"comment": "", "quote": self._quote, "encoding": self._encoding}
        self._arguments |= {name: value for name, value in given.items() if value is not None}
        found = self._sniffed()
        if found is None or len(found[0]) < 2:
            self._tidy_up(by_spaces=not delimiter)
            found = self._sniffed()
        if found is None or len(found[0]) < 2:
            # A bad row has hidden the dialect, or made all above it seem a title. The strict
            # reading that follows will name its line.
            self._arguments.setdefault("skip", 0)
            found = self._under_odd_header(self._sniff(", ignore_errors = true"))
        columns, self.delimiter, escape, self.title_lines, self.header = found
        self._suggested = {column["name"]: column["type"] for column in columns}
        self.columns = dict.fromkeys(self._suggested, "VARCHAR")
        self._arguments |= {
            "columns": self.columns,
            "delim": self.delimiter,
            "escape": "\\" if escape == "\\" else self._quote,
            "skip": self.title_lines,
            "header": self.header,
            "auto_detect": False,
        }
        if options.skip is None and self.title_lines > _MOST_TITLE_LINES:
            raise ValueError(
                f"{self.name} has other columns from line {self.title_lines + 1:,} on; split it "
                f"there, or if all above is a title, pass --skip {self.title_lines}"
            )
        if not self.header:
            self.hint = ", as the file seems to have no header. If it has one, pass --header"
        elif len(self.columns) == 1:
            self.hint = ". If that is several, pass the --delimiter between them"
        elif set(self._suggested.values()) == {"VARCHAR"}:
            self.hint = ". If the first line is no header, pass --no-header"

    def _sniff(self, more: str = "") -> Any:
        wanted = "Columns, Delimiter, Escape, SkipRows, HasHeader"
        return self._run(f"SELECT {wanted} FROM {self._call('sniff_csv', more)}").fetchall()[0]

    def _under_odd_header(self, found: Any) -> Any:
        """R's header has no cell for the rows' names, and NumPy's starts with a # of its own."""
        names = [column["name"] for column in found[0]]
        if len(names) < 2 or not found[4] or self._options.skip is not None:
            return found
        usual, self._arguments = self._arguments, self._arguments | {"skip": 1, "header": False}
        try:
            below = self._sniff()
        except duckdb.InvalidInputException:
            return found
        finally:
            self._arguments = usual
        names = names[1:] if names[0] == "#" else ["(row)", *names]
        if len(names) != len(below[0]) or below[1] != found[1]:
            return found
        columns = [own | {"name": name} for own, name in zip(below[0], names, strict=True)]
        return columns, *below[1:3], 0, True

    def _sniffed(self) -> Any:
        """The dialect, or None if there is none that keeps all rows."""
        try:
            found = self._sniff()
        except duckdb.InvalidInputException:
            return None
        return None if found[3] and not found[4] and not self._options.skip else found

    @contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        encoding = self._encoding.replace("utf-8", "utf-8-sig")
        try:
            with io.TextIOWrapper(pa.input_stream(self._path), encoding) as lines:
                yield lines
        except UnicodeError:
            remedy = "pass --encoding utf-16 or --encoding latin-1, or its --format if it is binary"
            raise ValueError(f"{self.name} is not {self._encoding} text; {remedy}") from None
        except csv.Error as error:
            raise ValueError(f"{self.name} cannot be read: {error}. {self._remedy}") from None

    def _cells_by_spaces(self, lines: Iterator[str]) -> Iterator[list[str]]:
        spaced = (line.strip().replace("\t", " ") for line in lines)
        return csv.reader(
            spaced, delimiter=" ", skipinitialspace=True, quotechar=self._quote or None
        )

    def _tidy_up(self, by_spaces: bool = False) -> None:
        """Go on with a copy that has one kind of line end, no lines of spaces, and real cells."""
        with self._lines() as lines:
            start = list(itertools.islice(filter(str.strip, lines), 2 * _MOST_TITLE_LINES))
            # The lower half is past any title.
            start = start[len(start) // 2 :] if by_spaces else []
            widths = set(map(len, self._cells_by_spaces(iter(start))))
            delimited = all(set(line) & set(",;|") for line in start)
        copy = fresh(self._scratch, ".csv")
        with self._lines() as lines, copy.open("w", encoding="utf-8", newline="") as file:
            if len(widths) == 1 and widths != {1} and not delimited:
                csv.writer(file, quotechar=self._quote or None).writerows(
                    self._cells_by_spaces(lines)
                )
                self._arguments["delim"] = ","
            else:
                file.writelines(line if line.strip(" \n") else "\n" for line in lines)
        self._path, self._encoding, self._tidy = copy, "utf-8", True
        self._arguments |= {"path": glob.escape(str(copy)), "encoding": "utf-8"}

    def _stream(self, expressions: list[str], rows: int, ending: str = "") -> Iterator[Any]:
        given = 0
        try:
            for batch in super()._stream(expressions, rows, ending):
                given += batch.num_rows
                yield batch
        except (duckdb.Error, OSError):
            if self._tidy:
                raise
            self._tidy_up()
            yield from super()._stream(expressions, rows, f"{ending} OFFSET {given}")

    def check_whole(self, rows: int, landmark: str) -> None:
        """Two stray quotes make the rows between them one cell, and the file stays well formed."""
        names, tabs = list(self.columns), self.delimiter == "\t"
        texts = [i for i, kind in enumerate(self._suggested.values()) if tabs or kind == "VARCHAR"]
        if self._checked or self._options.quote is not None or not texts:
            return
        self._checked = True
        if self._count_lines() == self.title_lines + self.header + rows:
            return
        # Tabs are rare in prose. Commas are not, so there the cell must fit the table too.
        fault = "contains(cell, $delim)"
        if not tabs:
            parts = "string_split(replace(cell, chr(10), $delim), $delim)"
            fault = f"len({parts}) % {len(names)} = 1 AND len({parts}) > 1"
            if self._suggested.get(landmark, "VARCHAR") != "VARCHAR":
                places = [(names.index(landmark) - i) % len(names) + 1 for i in texts]
                number = f"replace({parts}[{places}[i]], ',', '.')"
                fault += f" AND TRY_CAST({number} AS DOUBLE) IS NOT NULL"
        cells = ", ".join(f"#{i + 1}" for i in texts)
        test = f"lambda cell, i: CASE WHEN contains(cell, chr(10)) THEN {fault} END"
        query = (
            f"SELECT 1 FROM {self._call()} WHERE len(list_filter([{cells}], {test})) > 0 LIMIT 1"
        )
        with self._reading():
            if self._run(query).fetchall():
                raise ValueError(
                    f"{self.name} cannot be read: a quoted cell holds rows; pass --quote= if "
                    'quotes are text, else --quote=\\"'
                )

    def _count_lines(self) -> int:
        count, last = 0, b"\n"
        with pa.input_stream(self._path) as stream:
            for last in iter(partial(stream.read, 1 << 20), b""):
                count += last.count(b"\n")
        return count + (not last.endswith(b"\n"))
