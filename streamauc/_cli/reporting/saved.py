"""The `show` and `merge` commands."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamauc import Accumulator, Monitor, SavedStateError, load, merge_all
from streamauc._cli import wording
from streamauc._cli.flags import OutputOptions
from streamauc._cli.rendering import output, terminal
from streamauc._cli.rendering.contents import Model, Report


def show(path: str, options: OutputOptions) -> bool:
    output.check_apart([options.html], [path])
    name = Path(path).name
    return output.deliver(Report.of([Model(name, load(path))], options.thresholds), name, options)


def merge(paths: tuple[str, ...], target: Path) -> None:
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise ValueError("a state is named twice, so its rows would count twice")
    if target.exists() and target.stat().st_size:
        try:
            load(target)
        except SavedStateError:
            raise ValueError(
                f"{target} is no saved state, so it is not replaced; change -o"
            ) from None
    merged = merge_all(_parts(paths))
    merged.save(target)
    terminal.note(f"{target}: {merged.n:,} rows from {len(paths):,} states")


def _parts(paths: tuple[str, ...]) -> Iterator[Accumulator[Any]]:
    first = None
    for path in paths:
        part = load(path)
        part = part.window if isinstance(part, Monitor) else part
        if not isinstance(part, Accumulator):
            raise ValueError(f"{path} holds a {type(part).__name__}, which does not merge")
        # Trying its settings now tells which file differs.
        empty = part.copy().reset()
        try:
            first = (first or empty).merge(empty)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path}: {wording.in_flags(error)}") from None
        yield part
