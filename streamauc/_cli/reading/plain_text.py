"""Reads a text table's lines in Python, for the jobs that DuckDB does not do.

DuckDB needs UTF-8, one kind of line end, no lines of mere spaces, and a single character between
values. Such a file is *tidy*, and `TextFile` makes a tidy copy of any other. It also finds the line
to blame when DuckDB refuses a file. `text_tables` does the reading.
"""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from streamauc._cli import parsing
from streamauc._cli.flags import MissingFlagError
from streamauc._cli.reading.paths import binary_format_of, temporary_path

#: More lines than this above the header are likelier another table than a title.
MAX_TITLE_LINES = 30
#: This covers the 20,480 rows from which DuckDB guesses how a file is written.
_SNIFFED_LINES = 25_000
#: DuckDB refuses a line that is longer than this.
MAX_LINE_BYTES = 2_000_000
_CHUNK_SIZE = 1 << 20
_START_BYTES = 100
#: Markdown puts a line that starts with this above and below a block of code.
FENCE = "```"
STARTS_WITH_FENCE = "it starts with a Markdown fence; keep only what is between the fences"
#: The words with which spreadsheets and reports start a row that sums up the others.
TOTALS = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|mean|average|avg|overall)\s*([:(].*)?")
_LINE_OF_SPACES = re.compile(r"\n +(?=\n|\Z)")


class RowShape(NamedTuple):
    """How the rows of a text table are written."""

    delimiter: str
    #: The number of values in a row.
    width: int
    #: Whether a quote within a quoted value follows a backslash. If not, it is doubled.
    backslash_escapes: bool = False


@dataclass(frozen=True)
class TextFile:
    """A text table on disk, which may be compressed."""

    #: What messages call it.
    name: str
    path: Path
    encoding: str
    #: The quote mark, or "" if there is none.
    quote: str
    #: How many lines at the top --skip leaves out.
    skip: int
    #: Whether it is a copy that was made for DuckDB.
    is_copy: bool = False

    def starts_tidy(self) -> bool:
        """Return whether DuckDB can take the first lines as they are."""
        if self.encoding != "utf-8":
            return False
        with self._open() as text:
            for line in itertools.islice(self._lines(text), _SNIFFED_LINES):
                if line.startswith(" ") and not line.strip(" \n"):
                    return False
            has_mixed_line_ends = isinstance(text.newlines, tuple)
        return not has_mixed_line_ends

    def tidy_copy(self, scratch: Path) -> TextFile:
        """Copy the file as UTF-8, with one kind of line end, and with lines of spaces emptied."""
        copy = self._new_copy(scratch)
        with self._open() as text, copy.path.open("w", encoding="utf-8", newline="") as file:
            while True:
                whole_lines = text.read(_CHUNK_SIZE) + next(self._lines(text), "")
                if not whole_lines:
                    return copy
                # The pattern needs a line end in front of the first line too.
                file.write(_LINE_OF_SPACES.sub("\n", "\n" + whole_lines)[1:])

    def is_parted_by_spaces(self) -> bool:
        """Return whether the rows are equally many words, with no delimiter between them."""
        lines = self._first_lines()
        rows = _past_any_title(lines)
        word_counts = set(map(_count_words, rows))
        if len(word_counts) != 1 or word_counts == {1}:
            return False
        if all(re.search("[,;|]", row) for row in rows):
            return False
        tab_counts = {row.count("\t") for row in rows}
        if len(tab_counts) > 1 or tab_counts == {0}:
            return True
        # Each row has the same tabs. They are delimiters, unless they only line up under a header.
        header = lines[0]
        has_other_tabs = "\t" in header and header.count("\t") not in tab_counts
        return has_other_tabs and _count_words(header) in word_counts

    def check_not_arff(self) -> None:
        """Refuse a file in Weka's format, and say with which flags its rows can be read."""
        if self.skip:
            return
        with self._open() as text:
            lines = enumerate(itertools.islice(self._lines(text), _SNIFFED_LINES), start=1)
            # Blank lines and comments say nothing.
            words = (
                (number, line.split()) for number, line in lines if line.strip()[:1] not in "%"
            )
            _, first = next(words, (0, [""]))
            if first[0].casefold() != "@relation":
                return
            names: list[str] = []
            for number, (keyword, *rest) in words:
                if keyword.casefold() == "@data":
                    raise ValueError(
                        f"{self.name} is an ARFF file. Save it as CSV, or pass --skip {number} "
                        f"--no-header, and --label and --score from: {', '.join(names):.1000}"
                    )
                names.append(f"column{len(names)} for {' '.join(rest):.40}")

    def starts_with_hash(self) -> bool:
        """Return whether the first line starts as the header of `numpy.savetxt` does."""
        with self._open() as text:
            return text.read(2) == "# "

    def copy_with_commas(self, scratch: Path) -> TextFile:
        """Copy a file whose values are separated by runs of spaces and tabs, as a tidy CSV file."""
        copy = self._new_copy(scratch)
        quote = self.quote or None
        with self._open() as text, copy.path.open("w", encoding="utf-8", newline="") as file:
            lines = (line.strip().replace("\t", " ") for line in self._lines(text))
            rows = csv.reader(lines, delimiter=" ", skipinitialspace=True, quotechar=quote)
            writer = csv.writer(file, quotechar=quote)
            writer.writerows(_without_hash(list(itertools.islice(rows, 2))))
            writer.writerows(rows)
        return copy

    def typical_shape(self, delimiters: list[str]) -> RowShape:
        """Return the shape of the delimiter that splits a typical row into the most values."""
        lines = _past_any_title(self._first_lines()) or [""]
        shapes = []
        for delimiter in delimiters:
            width = statistics.mode(line.count(delimiter) + 1 for line in lines)
            shapes.append(RowShape(delimiter, width))
        return max(shapes, key=lambda shape: shape.width)

    def first_rows(self, shape: RowShape, count: int) -> list[list[str]]:
        """Return the values of the first rows. A blank line has none."""
        with self._open() as text:
            rows = self._csv_reader(self._lines(text), shape, strict=False)
            return list(itertools.islice(rows, count))

    def first_fault(self, shape: RowShape, skip: int) -> str | None:
        """Describe the first line, after the `skip` at the top, that does not have this shape.

        Lines of one value above the first row may be a title, so a later fault goes before them.
        """
        title_fault = None
        has_rows = False
        with self._open() as text:
            lines = itertools.islice(self._lines(text), skip, None)
            rows = self._csv_reader(lines, shape, strict=True)
            line = skip + 1
            try:
                for row in rows:
                    # DuckDB passes over blank lines, and over empty values at the end of a line.
                    if 0 < len(row) < shape.width or any(row[shape.width :]):
                        if has_rows or len(row) > 1 or row[0].startswith(FENCE):
                            return _describe_misfit(row, line, shape)
                        title_fault = title_fault or _describe_misfit(row, line, shape)
                    elif row:
                        has_rows = True
                    line = skip + rows.line_num + 1
            except csv.Error:
                return f"line {line:,} has a stray quote, or is too long"
        return title_fault

    def count_lines(self) -> int:
        """Count the lines, including a last one that has no line end."""
        count = 0
        last_chunk = b"\n"
        with pa.input_stream(self.path) as stream:
            for last_chunk in iter(lambda: stream.read(_CHUNK_SIZE), b""):
                count += last_chunk.count(b"\n")
        return count if last_chunk.endswith(b"\n") else count + 1

    def unreadable(self, cause: str) -> ValueError:
        """Return the error for a file that makes no table."""
        return ValueError(
            f"{self.name} cannot be read: {cause}. Mend the file, or if it is being misread, set "
            "--delimiter, --quote, --skip or --encoding"
        )

    def _first_lines(self) -> list[str]:
        """Return the first lines that are not blank, with one letter for each quoted value."""
        with self._open() as text:
            filled = filter(str.strip, itertools.islice(self._lines(text), self.skip, None))
            start = "".join(itertools.islice(filled, 2 * MAX_TITLE_LINES))
        if self.quote:
            quote = re.escape(self.quote)
            start = re.sub(f"{quote}[^{quote}]*{quote}", "x", start)
        return [line for line in start.split("\n") if line]

    def _lines(self, text: io.TextIOWrapper) -> Iterator[str]:
        """Yield the lines that are left, and refuse a long one before it fills the memory."""
        for line in iter(partial(text.readline, MAX_LINE_BYTES + 1), ""):
            if len(line) > MAX_LINE_BYTES:
                raise long_line_error(self.name)
            yield line

    def _csv_reader(self, lines: Iterable[str], shape: RowShape, strict: bool) -> Any:
        """Return Python's reader for these lines. With `strict`, a stray quote is an error."""
        # It takes a delimiter of one character only, so the ASCII unit separator stands in.
        return csv.reader(
            (line.replace(shape.delimiter, "\x1f") for line in lines),
            delimiter="\x1f",
            quotechar=self.quote or None,
            escapechar="\\" if shape.backslash_escapes else None,
            strict=strict,
        )

    def _codec(self) -> str:
        """Return Python's name for the encoding, with any byte-order mark left out of the text."""
        if self.encoding == "utf-16":
            with pa.input_stream(self.path) as stream:
                has_mark = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            return "utf-16" if has_mark else "utf-16-le"
        return "utf-8-sig" if self.encoding == "utf-8" else self.encoding

    def _new_copy(self, scratch: Path) -> TextFile:
        """Return a copy that is yet to be written."""
        return replace(self, path=temporary_path(scratch, ".csv"), encoding="utf-8", is_copy=True)

    def _not_text(self) -> ValueError:
        """Return the error for bytes that are not in the encoding."""
        with pa.input_stream(self.path) as stream:
            start = stream.read(_START_BYTES)
        binary_format = binary_format_of(start)
        if binary_format:
            return ValueError(f"{self.name} is not text; pass --format {binary_format}")
        return MissingFlagError(
            f"{self.name} is not {self.encoding} text; pass --encoding utf-16 or --encoding "
            "latin-1, or its --format if it is binary",
            encoding="utf-16" if b"\0" in start else "latin-1",
        )

    @contextmanager
    def _open(self) -> Iterator[io.TextIOWrapper]:
        """Open the file as text, with every line ending in "\\n" and no byte-order mark."""
        csv.field_size_limit(MAX_LINE_BYTES)
        try:
            with io.TextIOWrapper(pa.input_stream(self.path), self._codec()) as text:
                yield text
        except UnicodeError:
            raise self._not_text() from None
        except csv.Error as error:
            raise self.unreadable(str(error)) from None


def long_line_error(name: str) -> ValueError:
    """Return the error for a file that has a line of over `MAX_LINE_BYTES`."""
    return ValueError(
        f"{name} has a line of over {MAX_LINE_BYTES // 10**6} MB; save a line for each row, or if "
        "it is no text table, pass its --format"
    )


def has_words(values: list[str]) -> bool:
    """Return whether any value is not a number, as some name in a header must be."""
    return any(isinstance(parsing.as_label(value), str) for value in values)


def _describe_misfit(row: list[str], line: int, shape: RowShape) -> str:
    """Say what is wrong with a line that has too few values or too many."""
    shown = f"{shape.delimiter.join(row)!r:.80}"
    if row[0].startswith(FENCE):
        return f"line {line:,}, {shown}, is a Markdown fence; keep only what is between the fences"
    misfit = f"the rows have {shape.width} values, but line {line:,} has {len(row)}: {shown}"
    return f"{misfit}, which seems to hold totals" if TOTALS.fullmatch(row[0]) else misfit


def _past_any_title(first_lines: list[str]) -> list[str]:
    """Return the lower half of a file's first lines, which are surely rows."""
    return first_lines[len(first_lines) // 2 :]


def _count_words(line: str) -> int:
    """Count the words in a line, between its spaces and tabs."""
    return len(re.findall("[^ \t]+", line))


def _without_hash(first_rows: list[list[str]]) -> list[list[str]]:
    """Drop the # that `numpy.savetxt` puts in front of a header, from a file's first two rows."""
    if len(first_rows) < 2:
        return first_rows
    header, row = first_rows
    if header[:1] == ["#"] and len(header) == len(row) + 1 and has_words(header[1:]):
        return [header[1:], row]
    return first_rows
