"""The `show` and `merge` commands."""

import os
from pathlib import Path
from typing import Any

from streamauc._accumulators.base import Accumulator
from streamauc._cli import output, terminal
from streamauc._cli.figures import Report
from streamauc._cli.models import Model
from streamauc._format import files
from streamauc._format.container import SavedStateError
from streamauc._live.monitor import Monitor
from streamauc._loading import load


def show(options: Any) -> bool:
    output.check_apart([options.html], [options.state])
    name = Path(options.state).name
    report = Report.of([Model(name, load(options.state))], options.thresholds)
    return output.deliver(report, name, options)


def merge(paths: tuple[str, ...], target: Path) -> None:
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise ValueError("a state is named twice, so its rows would count twice")
    if target.exists() and target.stat().st_size:
        try:
            files.read(target)
        except SavedStateError:
            raise ValueError(
                f"{target} is no saved state, so it is not replaced; change -o"
            ) from None
    merged: Any = None
    for path in paths:
        part = load(path)
        part = part.window if isinstance(part, Monitor) else part
        if not isinstance(part, Accumulator):
            raise ValueError(f"{path} holds a {type(part).__name__}, which does not merge")
        try:
            merged = part if merged is None else merged.merge(part)
        except (ValueError, TypeError) as error:
            raise SavedStateError(f"{path}: {error}") from None
    merged.save(target)
    terminal.note(f"{target}: {merged.n:,} rows from {len(paths):,} states")
