"""Reads CSV files and other text tables.

DuckDB sniffs a file once for its *dialect*: the delimiter, the columns, the header, and any *title*
lines above that. It then reads the file strictly in that dialect, so a line that does not fit is an
error and never a lost row. If DuckDB does not take the text, as with UTF-16, `plain_text` first
makes a *tidy* copy that it does take.
"""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa

from streamauc._cli.flags import FileOptions, MissingFlagError
from streamauc._cli.reading.plain_text import (
    FENCE,
    MAX_TITLE_LINES,
    STARTS_WITH_FENCE,
    RowShape,
    TextFile,
    has_words,
)
from streamauc._cli.reading.sources import BATCH_ROWS, Source

#: The delimiters that DuckDB tries.
_DELIMITERS = [",", ";", "\t", "|"]
_NO_TABLE = "its lines make no table, as with UTF-16 or a stray quote"


class Dialect(NamedTuple):
    """What DuckDB has found out about a text table."""

    #: The SQL type that each column's first rows suggest, by the column's name.
    types: dict[str, str]
    shape: RowShape
    title_lines: int
    has_header: bool


class TextSource(Source):
    """A text table. All its values are read as text."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        name: str,
        path: Path,
        options: FileOptions,
        scratch: Path,
    ) -> None:
        """Copies of the file go in the folder `scratch`."""
        super().__init__(connection, name, path, "read_csv")
        self._options = options
        self._scratch = scratch
        self._has_checked_quotes = False

        quote = '"' if options.quote is None else options.quote
        if len(quote) > 1:
            raise ValueError(f"--quote takes one character, or '' for none, and not {quote!r}")
        self._file = TextFile(name, path, options.encoding, quote, options.skip or 0)
        self._file.check_not_arff()
        delimiter = options.delimiter and options.delimiter.replace(r"\t", "\t")
        has_numpy_header = delimiter == " " and self._file.starts_with_hash()
        if (not delimiter or has_numpy_header) and self._file.is_parted_by_spaces():
            self._switch_to(self._file.copy_with_commas(scratch))
            delimiter = ","
        elif not self._file.starts_tidy():
            self._switch_to(self._file.tidy_copy(scratch))

        dialect = self._find_dialect(delimiter)
        if next(iter(dialect.types)).startswith(FENCE):
            raise ValueError(f"{name} cannot be read: {STARTS_WITH_FENCE}")
        if options.header is None and _is_lone_percentage(dialect):
            dialect = dialect._replace(types={"column0": "VARCHAR"}, has_header=False)
        self._shape = dialect.shape
        self._set_dialect(dialect)
        if dialect.shape.width == 1 and not self._file.is_copy:
            # In a lone column, DuckDB would take a line of spaces far down for a value.
            self._switch_to(self._file.tidy_copy(scratch))

    def batches(
        self, expressions: list[str], rows: int = BATCH_ROWS, limit: int | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield batches as any source does. At an untidy line, go on in a tidy copy."""
        rows_read = 0
        with self._explaining_errors():
            try:
                for batch in self._select(expressions, rows, limit):
                    rows_read += len(batch)
                    yield batch
            except (duckdb.Error, OSError):
                if self._file.is_copy:
                    raise
                self._switch_to(self._file.tidy_copy(self._scratch))
                yield from self._select(expressions, rows, limit, offset=rows_read)

    def check_whole(self, rows: int, numeric_column: str) -> None:
        """Refuse a file in which two stray quotes have made one value of the rows between them.

        Such a file is well formed, so DuckDB reads it. But it has more lines than rows.
        """
        if self._has_checked_quotes or self._options.quote is not None:
            return
        self._has_checked_quotes = True
        positions = self._text_positions()
        if not positions or self._file.count_lines() == self.lines_above_rows + rows:
            return

        values = ", ".join(f"#{position + 1}" for position in positions)
        holds_rows = self._holds_rows_sql(positions, numeric_column)
        test = f"lambda text, i: CASE WHEN contains(text, chr(10)) THEN {holds_rows} END"
        suspects = f"list_filter([{values}], {test})"
        with self._explaining_errors():
            query = f"SELECT 1 FROM {self._table_sql()} WHERE len({suspects}) > 0 LIMIT 1"
            found = self._run(query).fetchall()
        if found:
            raise ValueError(
                f"{self.name} cannot be read: a quoted cell holds rows; pass --quote= if "
                'quotes are text, else --quote=\\"'
            )

    def _text_positions(self) -> list[int]:
        """Return the positions of the columns in which a stray quote may be."""
        if self.delimiter == "\t":
            return list(range(len(self.columns)))
        types = self._likely_types.values()
        return [position for position, sql_type in enumerate(types) if sql_type == "VARCHAR"]

    def _holds_rows_sql(self, positions: list[int], numeric_column: str) -> str:
        """Return SQL for whether `text`, a value of several lines, reads as rows of the table.

        The value is from the `i`th of the columns at `positions`.
        """
        if self.delimiter == "\t":
            return "contains(text, $delim)"  # tabs are rare in prose
        # Commas are common, so the value must also run on to the same column of a later row. It
        # then splits into some whole rows' worth of parts, and one more.
        width = len(self.columns)
        parts = "string_split(replace(text, chr(10), $delim), $delim)"
        fits_table = f"len({parts}) % {width} = 1 AND len({parts}) > 1"
        if self._likely_types.get(numeric_column, "VARCHAR") == "VARCHAR":
            return fits_table
        # And the part that falls in the numeric column must be a number.
        numeric_position = list(self.columns).index(numeric_column)
        part_numbers = [(numeric_position - position) % width + 1 for position in positions]
        number = f"replace({parts}[{part_numbers}[i]], ',', '.')"
        return f"{fits_table} AND TRY_CAST({number} AS DOUBLE) IS NOT NULL"

    def _switch_to(self, copy: TextFile) -> None:
        """Read from a copy of the file from here on."""
        self._file = copy
        self._arguments["path"] = glob.escape(str(copy.path))

    def _find_dialect(self, delimiter: str | None) -> Dialect:
        """Return the file's dialect, or raise if there is none that keeps all its rows.

        One bad line may lead DuckDB to see a single column, or to take all above it for a title.
        """
        dialect = self._sniff(delimiter)
        typical = self._file.typical_shape([delimiter] if delimiter else _DELIMITERS)
        if dialect is not None and dialect.title_lines and not dialect.has_header:
            dialect = self._without_title(dialect)
        if dialect is None or dialect.shape.width == 1 < typical.width:
            fault = self._file.first_fault(typical, self._file.skip)
            raise self._file.unreadable(fault or _NO_TABLE)
        if self._options.skip is None and dialect.title_lines > MAX_TITLE_LINES:
            raise MissingFlagError(
                f"{self.name} has other columns from line {dialect.title_lines + 1:,} on; split it "
                f"there, or if all above is a title, pass --skip {dialect.title_lines}",
                skip=dialect.title_lines,
            )
        return dialect

    def _sniff(self, delimiter: str | None) -> Dialect | None:
        """Ask DuckDB for whatever the flags leave open. Return None if it finds no dialect."""
        # Left to itself, the sniffer would take a row that starts with # for a comment.
        self._arguments["comment"] = ""
        self._arguments["quote"] = self._file.quote
        flags = {"delim": delimiter, "header": self._options.header, "skip": self._options.skip}
        self._arguments |= {name: value for name, value in flags.items() if value is not None}
        wanted = "Columns, Delimiter, Escape, SkipRows, HasHeader"
        try:
            (found,) = self._run(f"SELECT {wanted} FROM {self._table_sql('sniff_csv')}").fetchall()
        except duckdb.InvalidInputException:
            return None
        except duckdb.Error as error:
            raise self._file.unreadable(f"{error!s:.500}") from None
        columns, found_delimiter, escape, title_lines, has_header = found
        types = {column["name"]: column["type"] for column in columns}
        shape = RowShape(found_delimiter, len(types), backslash_escapes=escape == "\\")
        return Dialect(types, shape, title_lines, has_header)

    def _without_title(self, dialect: Dialect) -> Dialect | None:
        """Account for skipped lines that have no header below them. None if they may be rows."""
        if self._options.skip:
            return dialect
        skipped = self._file.first_rows(dialect.shape, dialect.title_lines)
        may_have_header = self._options.header is not False
        if not any(skipped):
            # Above a lone column, a blank line is a header whose one name is empty.
            has_header = may_have_header and dialect.shape.width == 1
            return dialect._replace(title_lines=0, has_header=has_header)

        # R writes a header that has no name for the first column, which holds the rows' names.
        header = [name.strip() for name in skipped[0]]
        names = ["(row)", *header]
        is_header = may_have_header and len(skipped) == 1 and len(header) > 1 and has_words(header)
        if not is_header or len(names) != dialect.shape.width or len(set(names)) < len(names):
            return None
        types = dict(zip(names, dialect.types.values(), strict=True))
        return Dialect(types, dialect.shape, title_lines=0, has_header=True)

    def _set_dialect(self, dialect: Dialect) -> None:
        """Spell out the dialect for all later queries, so that none of them sniffs again."""
        self._likely_types = dialect.types
        self.columns = dict.fromkeys(dialect.types, "VARCHAR")
        self.delimiter = dialect.shape.delimiter
        self.title_lines = dialect.title_lines
        self.has_header = dialect.has_header
        self.hint = _hint(dialect)
        self._arguments |= {
            "auto_detect": False,
            "columns": self.columns,
            "delim": self.delimiter,
            "escape": "\\" if dialect.shape.backslash_escapes else self._file.quote,
            "skip": self.title_lines,
            "header": self.has_header,
        }

    def _unreadable(self, error: Exception) -> ValueError:
        """Return an error that names the line at fault, or else quotes DuckDB."""
        fault = self._file.first_fault(self._shape, skip=self.lines_above_rows)
        if fault is None:
            return super()._unreadable(error)
        return self._file.unreadable(fault)


def _is_lone_percentage(dialect: Dialect) -> bool:
    """Return whether DuckDB has taken a lone column's first value, such as 80%, for its name."""
    return re.fullmatch(r"[-+]?[\d.,]+\s*%", " ".join(dialect.types)) is not None


def _hint(dialect: Dialect) -> str:
    """Suggest how the file may have been misread, for an error about a column that is not there."""
    if not dialect.has_header:
        return ", as the file seems to have no header. If it has one, pass --header"
    if dialect.shape.width == 1:
        return ". If that is several, pass the --delimiter between them"
    if set(dialect.types.values()) == {"VARCHAR"} or not all(
        has_words([name]) for name in dialect.types
    ):
        return ". If the first line is no header, pass --no-header"
    return ""
