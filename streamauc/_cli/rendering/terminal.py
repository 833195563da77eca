"""What is printed. Every cell is plain text, so no value can carry markup or escape codes."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Any

from streamauc._cli import wording
from streamauc._cli.rendering import tables

if TYPE_CHECKING:  # JSON need not wait for rich to load
    from rich.table import Table


def drawn(table: tables.Table) -> Table:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    heading, *rows = ([Text(wording.printable(cell)) for cell in row] for row in table.rows)
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(heading):
        shown.add_column(name, justify="right" if place else "left", overflow="fold")
    for row in rows:
        shown.add_row(*row)
    return shown


def print_report(cautions: list[str], opening: str, every: list[tables.Table]) -> None:
    from rich.console import Console

    # A pipe has no width, and a figure must not be cut to fit an imagined one.
    width = None if sys.stdout.isatty() else 10_000
    screen = Console(width=width, markup=False, emoji=False, highlight=False)
    for caution in cautions:
        screen.print(wording.printable(caution) + "\n", style="bold")
    if opening:
        screen.print(wording.printable(opening) + "\n")
    for place, table in enumerate(every):
        if place:
            screen.print(f"\n{wording.printable(table.title)}", style="bold")
        screen.print(drawn(table))
        shown = f"{len(table.rows) - 1:,} of {table.total:,} are listed; --json has all."
        for line in filter(None, [*table.verdicts, table.note, shown * bool(table.total)]):
            screen.print(wording.printable(line))


def print_json(value: Any, indent: int | None = None) -> None:
    print(json.dumps(wording.strict(value), allow_nan=False, indent=indent), flush=True)


def note(text: str) -> None:
    print(wording.printable(text), file=sys.stderr, flush=True)
