"""What all alerts share: what they are shown at a check, and what they make of it."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

from streamauc._accumulators.base.state import State
from streamauc._accumulators.classes.state import ColumnTables
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._accumulators.grouped.state import Groups
from streamauc._inputs.labels import BinaryLabels
from streamauc._inputs.options import as_count, as_flag
from streamauc._inputs.settings import Settings
from streamauc._metrics import repeated_tests
from streamauc._monitor.alerts.seasonality import Seasonality
from streamauc._sketch.key_arrays import find_key
from streamauc._sketch.table import Table
from streamauc._windows.timed.history import ALL_GROUPS

#: `false_alarm_rate` is over this many windows' worth of a steady stream.
WINDOWS = 100
#: Rounding may take this much from an effective number of rows, which is how many rows of equal
#: weight some weighted ones are worth.
ROUNDING = 1e-6
_MOST_MIN_ROWS = 1 << 62

Callback = Callable[[Any], object]


class AlertVerdict(NamedTuple):
    """What an alert makes of one group, or of all rows."""

    value: float
    limit: float
    #: Whether it is past the limit by more than noise.
    bad: bool
    #: Between bad and recovered, an alert stays as it is, and so does not flap.
    recovered: bool
    #: A table whose AUC bounds are far enough apart to warn of.
    crowded: Table | None = None


class WindowView(NamedTuple):
    """What there is to judge at one check."""

    #: The rows inside the window.
    rows: State
    labels: BinaryLabels
    #: How many checks there are in the window's length.
    checks_per_window: int
    #: Gives the scores of so many of the newest complete panes.
    scores: Callable[[int], State]
    #: The healthy rows, if the monitor was given any.
    reference: State | None
    #: For a time window, in microseconds: a pane's length, and the end of the newest complete one.
    step: int = 0
    time: int = 0


class GroupCheck(NamedTuple):
    """What one alert needs to judge one group, or all rows."""

    view: WindowView
    group: Any
    #: The chance of a false alarm that it may take in the window's length.
    chance: float
    #: For an alert on scores, what it knows of this group's days and weeks.
    seasonality: Seasonality | None = None

    def critical(self, freedom: float = math.inf) -> float:
        """Give the margin for noise, in standard errors with these degrees of freedom."""
        return repeated_tests.critical_value(self.chance, self.view.checks_per_window, freedom)


class CheckResult(NamedTuple):
    """What an alert makes of a view. Both go by group, or under `ALL_GROUPS` for all rows."""

    #: A verdict of None means that there is too little data.
    verdicts: Mapping[Any, AlertVerdict | None]
    #: What it needs to remember for the next check.
    seasonalities: Mapping[Any, Seasonality]


class Alert:
    """What every alert has.

    Args:
        name: Tells it from the monitor's others. By default it is made of its settings.
        on_fire: Called with an `AlertEvent` when it starts to fire.
        on_recover: Called when it stops.
    """

    #: The values that define the rule. Each subclass must set it before it calls `__init__` here.
    #: It must be JSON, and its keys are part of the saved format. Loading restores only this and
    #: the name, and runs no subclass's constructor.
    _rule: dict[str, Any]

    def __init__(
        self,
        *,
        name: str | None = None,
        on_fire: Callback | None = None,
        on_recover: Callback | None = None,
    ) -> None:
        if not isinstance(name, str | None):
            raise ValueError(f"name must be a string, not {name!r}")
        if not all(callback is None or callable(callback) for callback in (on_fire, on_recover)):
            raise ValueError("on_fire and on_recover must be functions of one AlertEvent, or None")
        if not name:
            name = self._default_name()
            if self._per_group:
                name += "_per_group"
        self._name = name
        self.on_fire = on_fire
        self.on_recover = on_recover

    def _default_name(self) -> str:
        """Make a name from its settings."""
        raise NotImplementedError

    def _subject(self) -> str:
        """Say what it measures, in words that fit the middle of a sentence."""
        raise NotImplementedError

    @property
    def _per_group(self) -> bool:
        """Whether it judges each group apart."""
        return bool(self._rule.get("per_group"))

    @property
    def name(self) -> str:
        """What tells it from the monitor's other alerts."""
        return self._name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._name!r}>"


class WindowAlert(Alert):
    """An alert on the rows in the window."""

    #: The kinds of rows that it can judge.
    _KINDS: ClassVar[tuple[str, ...]] = ("binary", "comparison", "multiclass", "multilabel")
    #: Whether it judges the span's rows. If not, it judges the newest scores, and never waits.
    _NEEDS_LABELS: ClassVar[bool] = True

    def __init__(
        self,
        *,
        false_alarm_rate: float = 0.03,
        min_rows: int = 30,
        per_group: bool = False,
        **common: Any,
    ) -> None:
        self._rule["false_alarm_rate"] = as_share(false_alarm_rate, "false_alarm_rate")
        self._rule["min_rows"] = as_count(min_rows, "min_rows", _MOST_MIN_ROWS)
        if as_flag(per_group, "per_group"):
            self._rule["per_group"] = True
        super().__init__(**common)

    @property
    def _least_rows(self) -> float:
        """`min_rows`, less what rounding may take from an effective number of rows."""
        return float(self._rule["min_rows"]) - ROUNDING

    def _check_fits(self, window: Settings, reference: Any) -> None:
        """Refuse a window, or a reference, that it cannot judge."""
        kind = "binary" if window.of is None else window.innermost.kind
        if kind not in self._KINDS:
            raise ValueError(f"{self.name} cannot judge a window of the kind {kind}; leave it out")
        if self._per_group and window.get("max_groups") is None:
            raise ValueError("per_group needs a window of=GroupedAccumulator(); leave it out")

    def _check(self, view: WindowView, seasonalities: Mapping[Any, Seasonality]) -> CheckResult:
        """Judge a view. Only the alerts on scores use `seasonalities`, and they override this."""
        return CheckResult(self._verdicts(view.rows, view, {}), {})

    def _verdicts(
        self, state: State, view: WindowView, seasonalities: Mapping[Any, Seasonality]
    ) -> dict[Any, AlertVerdict | None]:
        """Judge each group that has enough rows. They share the chance of a false alarm."""
        parts = {
            group: part
            for group, part in self._parts(state).items()
            if part.rows >= self._rule["min_rows"]
        }
        chance = self._rule["false_alarm_rate"] / WINDOWS / max(len(parts), 1)
        verdicts = {}
        for group, part in parts.items():
            check = GroupCheck(view, group, chance, seasonalities.get(group))
            verdicts[group] = self._judge(part, check)
        return verdicts

    def _parts(self, state: State) -> dict[Any, State]:
        """Give the rows that are judged apart: each group's, or all under `ALL_GROUPS`."""
        if not isinstance(state, Groups):
            return {} if self._per_group else {ALL_GROUPS: state}
        if self._per_group:
            return {key: state.group(number) for number, key in enumerate(state.keys.tolist())}
        return {ALL_GROUPS: state.overall()}

    def _judge(self, state: State, check: GroupCheck) -> AlertVerdict | None:
        """Judge the rows of one group, or give None if they are too few. Each alert has its own."""
        raise NotImplementedError

    def _in_span(self, view: WindowView) -> State:
        """Give the whole span's rows, or its scores. A group that has none there has left."""
        return view.rows


def part_of(state: State, group: Any) -> State | None:
    """Give one group's rows, if it has any; or for `ALL_GROUPS`, all rows."""
    if not isinstance(state, Groups):
        return state
    if group is ALL_GROUPS:
        return state.overall()
    place = find_key(group, state.keys)
    return None if place is None else state.group(place)


def tables_of(state: State) -> list[Table]:
    """Give the table of two classes, that of a comparison's first model, or that of each class."""
    if isinstance(state, ComparisonState):
        return [state.rows_or_folds.finest_tables[0]]
    if isinstance(state, ColumnTables):
        return list(state.columns())
    return list(state.tables())


def as_share(value: Any, name: str) -> float:
    """Check that an argument is a number between 0 and 1."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value!r}")
    return float(value)
