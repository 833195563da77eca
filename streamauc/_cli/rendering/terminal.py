"""What is printed. Every cell is plain text, so no value can carry markup or escape codes."""

import json
import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamauc._cli import wording
from streamauc._cli.rendering import tables


def console() -> Console:
    # A pipe has no width, and a figure must not be cut to fit an imagined one.
    return Console(width=None if sys.stdout.isatty() else 10_000)


def drawn(table: tables.Table) -> Table:
    heading, *rows = ([Text(wording.printable(cell)) for cell in row] for row in table.rows)
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(heading):
        shown.add_column(name, justify="right" if place else "left", overflow="fold")
    for row in rows:
        shown.add_row(*row)
    return shown


def print_tables(every: list[tables.Table]) -> None:
    screen = console()
    for place, table in enumerate(every):
        if place:
            screen.print(Text(f"\n{wording.printable(table.title)}", "bold"))
        screen.print(drawn(table))
        for line in filter(None, [*table.verdicts, table.note]):
            screen.print(Text(wording.printable(line)))


def print_json(value: Any, indent: int | None = None) -> None:
    print(json.dumps(wording.strict(value), allow_nan=False, indent=indent), flush=True)


def note(text: str) -> None:
    print(wording.printable(text), file=sys.stderr, flush=True)
