"""What `report --save` writes: a state of the library's, with all else that the report counted.

The state is the model's, or with several models their comparison, so `streamauc.load` opens it.
Periods, clusters and the single models are states too. They travel in its `position`, as base64.
So do the problems and coverage of the monitors whose windows `merge` has put together.
"""

from __future__ import annotations

import base64
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from streamauc import ComparisonAccumulator, Monitor, TimeWindow, from_bytes, load, merge_all
from streamauc._cli.periods import Periods
from streamauc._cli.rendering import coverage, output
from streamauc._cli.rendering.contents import Model, plain
from streamauc._cli.rendering.paired import Paired

#: The names of the extra states. Those of models and periods end in the model's place, and those
#: of comparisons within groups or periods in "group" or "time".
_MODEL, _PERIODS, _CLUSTERS, _PART = "model/", "periods/", "clusters", "part/"


@dataclass
class StateFile:
    state: Any
    extras: dict[str, Any] = field(default_factory=dict)
    every: Periods | None = None
    coverage: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, models: list[Model], paired: Paired | None) -> StateFile:
        """Gather all that a report has counted."""
        state = models[0].state
        extras: dict[str, Any] = {
            f"{_PERIODS}{place}": model.periods
            for place, model in enumerate(models)
            if model.periods is not None
        }
        if paired:
            extras |= {_PART + sort: part for sort, part in paired.parts.items()}
            if len(models) == 1:
                extras[_CLUSTERS] = paired.overall
            else:
                state = paired.overall
                extras |= {f"{_MODEL}{place}": model.state for place, model in enumerate(models)}
        return cls(state, extras, models[0].every)

    @classmethod
    def load(cls, path: str) -> StateFile:
        """Open any saved state or checkpoint, or a copy of a monitor's store."""
        state = load(path)
        if isinstance(state, Monitor):
            return cls(state, coverage=coverage.of_monitor(state))
        position = state.position if isinstance(state.position, dict) else {}
        report = position.get("streamauc report")
        # A program may have added rows to the state since, and saved its position again.
        if report is None or report["rows"] != state.n:
            return cls(state)
        extras = {
            name: from_bytes(base64.b64decode(text)) for name, text in report["extras"].items()
        }
        every = Periods(**report["every"]) if report["every"] else None
        return cls(state, extras, every, json.loads(report.get("coverage", "{}")))

    def save(self, path: Path) -> None:
        output.check_no_store(path)
        if not self.extras and not self.coverage:
            self.state.save(path)
            return
        extras = {
            name: base64.b64encode(extra.to_bytes()).decode()
            for name, extra in sorted(self.extras.items())
        }
        every = asdict(self.every) if self.every else None
        report = {"rows": self.state.n, "every": every, "extras": extras}
        if self.coverage:
            report["coverage"] = json.dumps(self.coverage)  # as text, since it may hold NaN
        self.state.save(path, position={"streamauc report": report})

    def merge_extras(self, other: StateFile) -> None:
        """Add the other's extra states to these. Those that only one of the two has are dropped."""
        if (_CLUSTERS in self.extras) != (_CLUSTERS in other.extras):
            raise ValueError(
                "only some of the states have clusters; make each with --cluster, or none. Those "
                "of releases before 0.2 have none, however they were made"
            )
        names = self.extras.keys() & other.extras.keys()
        if self.every != other.every:
            self.every = None
            names = {name for name in names if not name.startswith((_PERIODS, _PART + "time"))}
        merged = {}
        for name in names:
            try:
                merged[name] = merge_all([self.extras[name], other.extras[name]])
            except ValueError:
                # Too many groups or periods go without intervals, as they do in one report.
                if not name.startswith(_PART):
                    raise
        self.extras = merged

    def contents(self, name: str) -> tuple[list[Model], Paired | None]:
        """The models and their comparison. A lone model that has no name is called `name`."""
        monitor = self.state if isinstance(self.state, Monitor) else None
        window = self.state if monitor is None else monitor.window
        window = window if isinstance(window, TimeWindow) else None
        rows = plain(self.state)
        states: dict[Any, Any]
        comparison: ComparisonAccumulator | None
        if isinstance(rows, ComparisonAccumulator):
            comparison = rows
            names: list[Any] = list(rows)
            states = {
                own: self.extras.get(f"{_MODEL}{place}", rows[own])
                for place, own in enumerate(names)
            }
        else:
            comparison = self.extras.get(_CLUSTERS)
            states = {name if comparison is None else comparison.models[0]: self.state}
        models = []
        for place, (own, state) in enumerate(states.items()):
            periods = self.extras.get(f"{_PERIODS}{place}")
            models.append(Model(own, state, periods, self.every, window, monitor, self.coverage))
        if comparison is None:
            return models, None
        parts = {
            key.removeprefix(_PART): part
            for key, part in self.extras.items()
            if key.startswith(_PART)
        }
        return models, Paired(comparison, comparison.clustered, parts)
