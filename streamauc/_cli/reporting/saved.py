"""The `show` and `merge` commands, which work on saved states. `state_files.py` opens those."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamauc import Monitor, SavedStateError, load, merge_all
from streamauc._cli import wording
from streamauc._cli.flags import OutputOptions
from streamauc._cli.rendering import output, sentences, terminal
from streamauc._cli.reporting.state_files import StateFile
from streamauc._cli.results.building import build_report
from streamauc._cli.results.monitors import merged_status
from streamauc._cli.results.report import MonitorStatus, WantedThresholds


def show(path: str, options: OutputOptions) -> bool:
    """Report on a saved state, and return whether the report passes its checks."""
    output.check_apart([options.html], [path])
    output.check_no_store(options.html)
    name = Path(path).name
    models, comparisons = StateFile.load(path).accumulators(name)
    thresholds = options.thresholds or getattr(models[0].accumulator, "thresholds", ())
    report = build_report(models, comparisons, WantedThresholds(thresholds, options.goal))
    return output.deliver(report, name, options)


def merge(paths: tuple[str, ...], target: Path) -> None:
    """Merge saved states into one file, and say what that has and lacks."""
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise ValueError("a state is named twice, so its rows would count twice")
    _check_replaceable(target)

    merger = _FileMerger(paths)
    merged = merger.merged()
    status = merged_status(merger.statuses)
    # Only a monitor knows which times it covers, so the result has a status only if all files do.
    merged.status = status if len(merger.statuses) == len(paths) else None
    merged.save(target)

    for sentence in sentences.cautions(status) + sentences.what_is_covered(merged.status):
        terminal.note(sentence)
    terminal.note(f"{target}: {merged.main.n:,} rows from {len(paths):,} states")
    if merger.extra_names != set(merged.extras):
        terminal.note(
            "Some figures by period or group are left out, as the states differ in --time, --every "
            "or --by, or together have too many groups for intervals by cluster"
        )


def _check_replaceable(target: Path) -> None:
    """Refuse to write over any file but an empty one or a saved state."""
    output.check_no_store(target)
    if not target.exists() or target.stat().st_size == 0:
        return
    try:
        load(target)
    except SavedStateError:
        raise ValueError(f"{target} is no saved state, so it is not replaced; change -o") from None


class _FileMerger:
    """Merges saved states while it opens one file at a time, and notes what each file has."""

    def __init__(self, paths: tuple[str, ...]) -> None:
        self._paths = paths
        #: The file that is being merged, which an error must name.
        self._current_path = paths[0]
        #: The status of each file that is of a monitor, by its path.
        self.statuses: dict[str, MonitorStatus] = {}
        #: The names of the extra accumulators that any of the files has.
        self.extra_names: set[str] = set()

    def merged(self) -> StateFile:
        """Return all the files' rows together."""
        merged = self._open(self._paths[0])
        try:
            merged.main = merge_all(self._main_accumulators(merged))
        except SavedStateError:
            raise
        except (ValueError, TypeError) as error:
            raise ValueError(f"{self._current_path}: {wording.in_flags(error)}") from None
        return merged

    def _main_accumulators(self, first: StateFile) -> Iterator[Any]:
        """Yield each file's main accumulator, and merge its extra ones into those of `first`."""
        yield _mergeable(first.main)
        for path in self._paths[1:]:
            file = self._open(path)
            yield _mergeable(file.main)
            first.merge_extras(file)

    def _open(self, path: str) -> StateFile:
        """Open a file, and note its status and its extra accumulators."""
        self._current_path = path
        file = StateFile.load(path)
        if file.status is not None:
            self.statuses[path] = file.status
        self.extra_names.update(file.extras)
        return file


def _mergeable(accumulator: Any) -> Any:
    """Return a monitor's window, since monitors themselves do not merge."""
    if isinstance(accumulator, Monitor):
        return accumulator.window.copy()
    return accumulator
