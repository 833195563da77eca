"""The `show` and `merge` commands."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamauc import Monitor, SavedStateError, load, merge_all
from streamauc._cli import wording
from streamauc._cli.flags import OutputOptions
from streamauc._cli.rendering import coverage, output, terminal
from streamauc._cli.rendering.contents import Report
from streamauc._cli.reporting.state_files import StateFile


def show(path: str, options: OutputOptions) -> bool:
    output.check_apart([options.html], [path])
    output.check_no_store(options.html)
    name = Path(path).name
    models, paired = StateFile.load(path).contents(name)
    thresholds = options.thresholds or getattr(models[0].state, "thresholds", ())
    return output.deliver(Report.of(models, thresholds, paired), name, options)


def merge(paths: tuple[str, ...], target: Path) -> None:
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise ValueError("a state is named twice, so its rows would count twice")
    output.check_no_store(target)
    if target.exists() and target.stat().st_size:
        try:
            load(target)
        except SavedStateError:
            raise ValueError(
                f"{target} is no saved state, so it is not replaced; change -o"
            ) from None
    current = paths[0]
    merged = StateFile.load(current)
    extras_met = set(merged.extras)
    coverages = {current: merged.coverage}

    def states() -> Iterator[Any]:
        """Open one file at a time, and merge its extra states on the way."""
        nonlocal current
        yield _mergeable(merged.state)
        for current in paths[1:]:
            part = StateFile.load(current)
            yield _mergeable(part.state)
            coverages[current] = part.coverage
            extras_met.update(part.extras)
            merged.merge_extras(part)

    try:
        merged.state = merge_all(states())
    except SavedStateError:
        raise
    except (ValueError, TypeError) as error:
        raise ValueError(f"{current}: {wording.in_flags(error)}") from None
    of_monitors = {path: part for path, part in coverages.items() if part}
    together = coverage.merged(of_monitors)
    # A bare window does not say what it covers, so with one among them the result cannot either.
    merged.coverage = together if len(of_monitors) == len(paths) else {}
    merged.save(target)
    for sentence in (*coverage.cautions(together), *coverage.sentences(merged.coverage)):
        terminal.note(sentence)
    terminal.note(f"{target}: {merged.state.n:,} rows from {len(paths):,} states")
    if extras_met != set(merged.extras):
        terminal.note(
            "Some figures by period or group are left out, as the states differ in --time, --every "
            "or --by, or together have too many groups for intervals by cluster"
        )


def _mergeable(state: Any) -> Any:
    return state.window.copy() if isinstance(state, Monitor) else state
