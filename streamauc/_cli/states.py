"""The `show` and `merge` commands."""

from pathlib import Path
from typing import Any

from streamauc._accumulators.base import Accumulator
from streamauc._cli import output, terminal
from streamauc._cli.figures import Report
from streamauc._cli.models import Model
from streamauc._format.container import SavedStateError
from streamauc._loading import load


def show(options: Any) -> bool:
    output.check_apart([options.html], [options.state])
    name = Path(options.state).name
    report = Report.of([Model(name, load(options.state))], options.thresholds)
    return output.deliver(report, name, options)


def merge(paths: tuple[str, ...], target: Path) -> None:
    merged: Any = None
    for path in paths:
        part = load(path)
        if not isinstance(part, Accumulator):
            raise ValueError(f"{path} holds a {type(part).__name__}, which does not merge")
        try:
            merged = part if merged is None else merged.merge(part)
        except (ValueError, TypeError) as error:
            raise SavedStateError(f"{path}: {error}") from None
    merged.save(target)
    terminal.note(f"{target}: {merged.n:,} rows from {len(paths):,} states")
