"""The files that `report --save` and `merge` write, and that `show` and `merge` open.

Such a file is one of the library's saved accumulators, so `streamauc.load` opens it. This main
accumulator is the model's, or with several models their comparison. The report's other accumulators
are its *extras*: those of the periods, the clusters and the single models. They go as base64 in its
`position`, the JSON value that the library saves for a caller. So does the status of the monitors
whose windows `merge` has put together. All the keys and names used there are part of the saved
format, and must not change.
"""

from __future__ import annotations

import base64
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from streamauc import (
    ComparisonAccumulator,
    GroupedAccumulator,
    Monitor,
    TimeWindow,
    from_bytes,
    load,
    merge_all,
)
from streamauc._cli.periods import Periods
from streamauc._cli.rendering import output
from streamauc._cli.results.models import Comparisons, ModelAccumulators, current_rows, pooled_rows
from streamauc._cli.results.monitors import status_of
from streamauc._cli.results.report import MonitorStatus
from streamauc._cli.results.window_histories import WindowHistories

_POSITION_KEY = "streamauc report"

# These are the saved names of the extra accumulators.
#: One of several models, and a model's periods. Each name ends in the model's index.
_MODEL = "model/"
_PERIODS = "periods/"
#: The comparison that gives a lone model its interval by clusters.
_CLUSTERS = "clusters"
#: The comparisons within groups or periods. Each name ends in "group" or "time".
_BY_SEGMENT = "part/"


@dataclass
class StateFile:
    """The contents of one saved file."""

    #: An accumulator of any kind, a window or a monitor.
    main: Any
    #: The report's other accumulators, by their saved names.
    extras: dict[str, Any] = field(default_factory=dict)
    every: Periods | None = None
    status: MonitorStatus | None = None

    @classmethod
    def of(cls, models: list[ModelAccumulators], comparisons: Comparisons | None) -> StateFile:
        """Gather all that a report has counted."""
        file = cls(models[0].accumulator, every=models[0].every)
        for index, model in enumerate(models):
            if model.periods is not None:
                file.extras[f"{_PERIODS}{index}"] = model.periods
        if comparisons is None:
            return file

        for dimension, grouped in comparisons.by_segment.items():
            file.extras[_BY_SEGMENT + dimension] = grouped
        if len(models) == 1:
            file.extras[_CLUSTERS] = comparisons.overall
        else:
            file.main = comparisons.overall
            for index, model in enumerate(models):
                file.extras[f"{_MODEL}{index}"] = model.accumulator
        return file

    def save(self, path: Path) -> None:
        """Write the file. Without extras or a status, it is just what the library would write."""
        output.check_no_store(path)
        if not self.extras and self.status is None:
            self.main.save(path)
            return
        extras = {
            name: base64.b64encode(self.extras[name].to_bytes()).decode()
            for name in sorted(self.extras)
        }
        every = None if self.every is None else asdict(self.every)
        saved = {"rows": self.main.n, "every": every, "extras": extras}
        if self.status is not None:
            # It goes as text, since a position cannot hold NaN.
            saved["coverage"] = json.dumps(asdict(self.status))
        self.main.save(path, position={_POSITION_KEY: saved})

    @classmethod
    def load(cls, path: str) -> StateFile:
        """Open any saved state or checkpoint, or a copy of a monitor's store."""
        main = load(path)
        if isinstance(main, Monitor):
            return cls(main, status=status_of(main))
        saved = main.position.get(_POSITION_KEY) if isinstance(main.position, dict) else None
        # If a program has added rows since and kept the position, the extras are out of date.
        if saved is None or saved["rows"] != main.n:
            return cls(main)

        file = cls(main)
        for name, text in saved["extras"].items():
            file.extras[name] = from_bytes(base64.b64decode(text))
        if saved["every"]:
            file.every = Periods(**saved["every"])
        if "coverage" in saved:
            status = json.loads(saved["coverage"])
            status["problems"] = tuple(status["problems"])
            file.status = MonitorStatus(**status)
        return file

    def merge_extras(self, other: StateFile) -> None:
        """Add the other's extra accumulators to these. Those that only one file has are dropped."""
        if (_CLUSTERS in self.extras) != (_CLUSTERS in other.extras):
            raise ValueError(
                "only some of the states have clusters; make each with --cluster, or none. Those "
                "of releases before 0.2 have none, however they were made"
            )
        if self.every and other.every and self.every.zone != other.every.zone:
            raise ValueError(
                f"its periods are in {other.every.zone or 'UTC'}, but those of the others are in "
                f"{self.every.zone or 'UTC'}; make each with the same --zone"
            )
        names = self.extras.keys() & other.extras.keys()
        if self.every != other.every:
            self.every = None
            of_periods = (_PERIODS, _BY_SEGMENT + "time")
            names = {name for name in names if not name.startswith(of_periods)}
        merged = {}
        for name in names:
            try:
                merged[name] = merge_all([self.extras[name], other.extras[name]])
            except ValueError:
                # Too many groups or periods go without intervals, as they do in one report.
                if not name.startswith(_BY_SEGMENT):
                    raise
        self.extras = merged

    def accumulators(self, default_name: str) -> tuple[list[ModelAccumulators], Comparisons | None]:
        """Return the models and their comparisons. A model without a name gets the default."""
        current = current_rows(self.main)
        rows = pooled_rows(current)
        if isinstance(rows, ComparisonAccumulator):
            models = []
            names: list[Any] = list(rows)
            for index, name in enumerate(names):
                # A comparison that Python saved has no extras, but it can give each model's rows.
                accumulator = self.extras.get(f"{_MODEL}{index}", rows[name])
                models.append(self._model(index, name, accumulator))
            comparisons = self._comparisons(rows)
            if isinstance(current, GroupedAccumulator):
                comparisons.groups = current
            return models, comparisons

        clusters = self.extras.get(_CLUSTERS)
        if clusters is None:
            return [self._model(0, default_name, self.main)], None
        return [self._model(0, clusters.models[0], self.main)], self._comparisons(clusters)

    def _model(self, index: int, name: Any, accumulator: Any) -> ModelAccumulators:
        """Return one model, with its periods and the window and monitor that it is in."""
        return ModelAccumulators(
            name,
            accumulator,
            periods=self.extras.get(f"{_PERIODS}{index}"),
            every=self.every,
            histories=self._histories,
            monitor=self._monitor,
            status=self.status,
        )

    @property
    def _monitor(self) -> Monitor | None:
        return self.main if isinstance(self.main, Monitor) else None

    @cached_property
    def _histories(self) -> WindowHistories | None:
        """The histories of the time window, if the file has one. All its models share them."""
        window = self.main if self._monitor is None else self._monitor.window
        if not isinstance(window, TimeWindow):
            return None
        return WindowHistories(window, self._monitor, self.status)

    def _comparisons(self, overall: ComparisonAccumulator) -> Comparisons:
        """Return the comparison of all rows, with those of the groups and periods."""
        comparisons = Comparisons(overall, overall.clustered)
        for name, extra in self.extras.items():
            if name.startswith(_BY_SEGMENT):
                comparisons.by_segment[name.removeprefix(_BY_SEGMENT)] = extra
        return comparisons
