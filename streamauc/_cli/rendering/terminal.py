"""Prints a report as text, and notes on standard error.

All is printed as plain text, so no value from a file can carry markup or escape codes. The library
rich is imported only when a table is drawn, so that JSON need not wait for it to load.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from streamauc._cli.rendering import sentences, tables, verdicts
from streamauc._cli.rendering.text_table import TextTable
from streamauc._cli.results.report import Report
from streamauc._cli.wording import printable

if TYPE_CHECKING:
    import rich.table

_MOST_ROWS = 40
#: The width to assume for a pipe or a file. It is large, so that no number is wrapped.
_PIPE_WIDTH = 10_000


def note(text: str) -> None:
    """Print a line on standard error, which keeps it apart from the results."""
    print(printable(text), file=sys.stderr, flush=True)


def print_report(report: Report) -> None:
    """Print a monitor's problems, what was read, the verdicts, and then each table."""
    from rich.console import Console

    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    for caution in sentences.cautions(report.models[0].monitor):
        console.print(printable(caution) + "\n", style="bold")
    what_was_read = sentences.what_was_read(report)
    if what_was_read:
        console.print(printable(what_was_read) + "\n")
    opening = verdicts.of_report(report)
    if opening:
        console.print("\n".join(map(printable, opening)) + "\n")

    for table in tables.of_report(report, most=_MOST_ROWS, shown_first=_MOST_ROWS):
        if table.key != "overview":
            console.print("\n" + printable(table.title), style="bold")
        console.print(rich_table(table))
        if table.note:
            console.print(printable(table.note))
        if table.total is not None:
            console.print(f"{len(table.rows):,} of {table.total:,} are listed; --json has all.")


def rich_table(table: TextTable) -> rich.table.Table:
    """Return a table's heading and rows in the form that rich draws."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    first, *others = [Text(printable(heading)) for heading in table.heading]
    drawn.add_column(first, justify="left", overflow="fold")
    for heading in others:
        drawn.add_column(heading, justify="right", overflow="fold")
    for row in table.rows:
        drawn.add_row(*[Text(printable(value)) for value in row])
    return drawn
