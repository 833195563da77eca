"""The `show` and `merge` commands."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamauc import ComparisonAccumulator, Monitor, SavedStateError, TimeWindow, load, merge_all
from streamauc._cli import wording
from streamauc._cli.flags import OutputOptions
from streamauc._cli.rendering import output, terminal
from streamauc._cli.rendering.contents import Model, Report, plain
from streamauc._cli.rendering.paired import Paired


def show(path: str, options: OutputOptions) -> bool:
    output.check_apart([options.html], [path])
    name, paired = Path(path).name, None
    state = load(path)
    window = state.window if isinstance(state, Monitor) else state
    window = window if isinstance(window, TimeWindow) else None
    models = [Model(name, state, window=window)]
    if isinstance(rows := plain(state), ComparisonAccumulator):
        names: list[Any] = list(rows)
        models, paired = (
            [Model(own, rows[own], window=window) for own in names],
            Paired(rows, rows.clustered),
        )
    return output.deliver(Report.of(models, options.thresholds, paired), name, options)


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
    opened: list[str] = []
    try:
        merged = merge_all(_parts(paths, opened))
    except SavedStateError:
        raise
    except (ValueError, TypeError) as error:
        raise ValueError(f"{opened[-1]}: {wording.in_flags(error)}") from None
    merged.save(target)
    terminal.note(f"{target}: {merged.n:,} rows from {len(paths):,} states")


def _parts(paths: tuple[str, ...], opened: list[str]) -> Iterator[Any]:
    for path in paths:
        opened.append(path)
        part = load(path)
        yield part.window if isinstance(part, Monitor) else part
