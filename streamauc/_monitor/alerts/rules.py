"""The rules that a monitor can check."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from datetime import timedelta
from typing import Any, ClassVar, NamedTuple

import numpy as np

from streamauc._accumulators.binary import BinaryAccumulator
from streamauc._accumulators.grouped import GroupedAccumulator
from streamauc._accumulators.per_column import ColumnAccumulator
from streamauc._buckets.key_arrays import place_of
from streamauc._buckets.table import Table
from streamauc._caching import cached
from streamauc._format.saved_settings import decode_key, encode_key
from streamauc._inputs import times
from streamauc._inputs.events import as_score
from streamauc._inputs.labels import BinaryLabels
from streamauc._inputs.options import as_count, as_flag, check_choice
from streamauc._inputs.settings import Settings
from streamauc._metrics import evidence
from streamauc._metrics.auc import auc
from streamauc._metrics.auc_interval import AucNoise, critical_z
from streamauc._metrics.confusion import confusion
from streamauc._metrics.figures import AUC
from streamauc._shell import findings
from streamauc._states.by_key import Groups
from streamauc._states.column_tables import ColumnTables
from streamauc._states.paired import PairedState
from streamauc._states.state import State

#: `false_alarm_rate` is over this many windows' worth of a steady stream.
WINDOWS = 100

Callback = Callable[[Any], object]


class Reading(NamedTuple):
    value: float
    limit: float
    bad: bool
    #: Between bad and recovered, an alert stays as it is, and so does not flap.
    recovered: bool
    #: A table whose bounds are wide enough to warn of.
    crowded: Table | None = None


class Scene(NamedTuple):
    """What there is to judge at one check."""

    #: Those inside the window.
    rows: State
    labels: BinaryLabels
    #: How many checks there are in the window's length.
    looks: int
    #: Gives the scores of so many of the newest complete panes.
    scores: Callable[[int], State]
    reference: State | None
    #: For a time window, in microseconds: a pane's length, and the end of the newest complete one.
    step: int = 0
    time: int = 0


class Look(NamedTuple):
    """One alert's look at one group, or at all rows."""

    scene: Scene
    group: Any
    #: The chance of a false alarm that it may take in the window's length.
    chance: float

    @property
    def critical(self) -> float:
        return evidence.critical_value(self.chance, self.scene.looks)


def part_of(state: State, group: Any) -> State | None:
    """One group's rows, or with None, all."""
    if not isinstance(state, Groups):
        return state
    if group is None:
        return state.overall()
    return None if (place := place_of(group, state.keys)) is None else state.group(place)


class Alert:
    """What every alert has.

    Args:
        name: Tells it from the monitor's others. By default it is made of its settings.
        on_fire: Called with an `AlertEvent` when it starts to fire.
        on_recover: Called when it stops.
    """

    #: The numbers that define the rule.
    _rule: dict[str, Any]
    _subject: str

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
        self._name, self.on_fire, self.on_recover = (
            name or self._default_name() + "_per_group" * self._per_group,
            on_fire,
            on_recover,
        )

    def _default_name(self) -> str:
        raise NotImplementedError

    @property
    def _per_group(self) -> bool:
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
        self._rule["min_rows"] = as_count(min_rows, "min_rows", 1 << 62)
        if as_flag(per_group, "per_group"):
            self._rule["per_group"] = True
        super().__init__(**common)

    def _check_fits(self, window: Settings, reference: Any) -> None:
        kind = "binary" if window.of is None else window.innermost.kind
        if kind not in self._KINDS:
            raise ValueError(f"{self.name} cannot judge a window of the kind {kind}; leave it out")
        if self._per_group and window.get("max_groups") is None:
            raise ValueError("per_group needs a window of=GroupedAccumulator(); leave it out")

    def _readings(self, scene: Scene) -> dict[Any, Reading | None]:
        """Give one for each group, or one under None. A reading of None is too little data."""
        state = self._judged(scene)
        parts: dict[Any, Any] = {None: None if self._per_group else part_of(state, None)}
        if self._per_group and isinstance(state, Groups):
            parts = {key: state.group(n) for n, key in enumerate(state.keys.tolist())}
            parts = {key: own for key, own in parts.items() if own.rows >= self._rule["min_rows"]}
        chance = self._rule["false_alarm_rate"] / WINDOWS / max(len(parts), 1)
        return {key: self._read(own, Look(scene, key, chance)) for key, own in parts.items()}

    def _judged(self, scene: Scene) -> State:
        return scene.rows

    def _read(self, state: State, look: Look) -> Reading | None:
        raise NotImplementedError

    def _read_auc(
        self, tables: list[Table], critical: float, limit: float, own_variance: float, leeway: float
    ) -> Reading | None:
        if (area := MeanAuc.of(tables, self._rule["min_rows"])) is None:
            return None
        # Neither firing nor recovery may rest on the order within a bucket.
        variance = area.variance_down_from(limit) + own_variance
        correction = float(np.mean([max(noise.correction, 0.0) for noise in area.noises]))
        most = evidence.shortfall(area.lower, limit, variance)
        least = evidence.shortfall(area.upper + correction, limit, variance)
        return Reading(area.value, limit, least > critical, most <= leeway, area.crowded)


def tables_of(state: State) -> list[Table]:
    """That of two classes, that of a comparison's first model, or that of each class."""
    if isinstance(state, PairedState):
        return [state.store.finest_tables[0]]
    return state.columns() if isinstance(state, ColumnTables) else list(state.tables())


class MeanAuc(NamedTuple):
    value: float
    lower: float
    upper: float
    noises: list[AucNoise]
    crowded: Table | None

    @classmethod
    def of(cls, tables: list[Table], min_rows: int) -> MeanAuc | None:
        """Over the tables that have enough rows of each class, if any has."""
        tables = [own for own in tables if own.effective_rows.min() >= max(min_rows, 2) - 1e-6]
        if not tables:
            return None
        areas = list(map(auc, tables))
        noises = [AucNoise.of_table(t, area.value) for t, area in zip(tables, areas, strict=True)]
        wide = (own for own, area in zip(tables, areas, strict=True) if area.half_width > AUC.wide)
        means = np.mean([(area.value, *area.bounds) for area in areas], axis=0).tolist()
        if math.isnan(means[0]):
            return None
        return cls(means[0], means[1], means[2], noises, next(wide, None))

    def variance_down_from(self, limit: float) -> float:
        """That of `auc_ci`, if the truth were at the limit.

        Near 1, an AUC falls far short more often than a normal variable does. So its variance at
        its own value stands if that is greater.
        """
        errors = []
        for noise in self.noises:
            truth = min(max(noise.area + limit - self.value, 0.0), 1.0)
            errors.append(math.sqrt(max(noise.variance_at(truth), noise.variance_at(noise.area))))
        # The tables share their rows, so their errors are taken to add up, which is the worst case.
        return float(np.mean(errors) ** 2)

    def variance_as_baseline(self) -> float:
        """That of `auc_ci` at its lower end, since a baseline may be high by luck."""
        z = critical_z(0.95)
        errors = [(noise.area - noise.interval(z).lower) / z for noise in self.noises]
        return float(np.mean(errors) ** 2)


class AucBelow(WindowAlert):
    """Fires when the AUC is under a floor by more than noise, and recovers once back at it.

    Args:
        floor: The least AUC that is healthy.
        **options: `name`, `on_fire` and `on_recover`, as for any `Alert`. Also `false_alarm_rate`
            (0.03), the chance that a stream just at the limit fires it within 100 windows; and
            `min_rows` (30), the rows of each class below which there is too little data. With
            `per_group=True` it watches each group, and the chance is that of any firing.
    """

    _subject = "the AUC"

    def __init__(self, floor: float, **options: Any) -> None:
        self._rule = {"floor": as_share(floor, "floor")}
        super().__init__(**options)

    def _default_name(self) -> str:
        return f"auc_below_{self._rule['floor']}"

    def _read(self, state: State, look: Look) -> Reading | None:
        return self._read_auc(tables_of(state), look.critical, self._rule["floor"], 0.0, leeway=0.0)


class AucDrop(WindowAlert):
    """Fires when the AUC is under a baseline's, less `by`, by more than the noise of both.

    It recovers within one standard error of that limit, where a healthy model is five times in six.

    Args:
        baseline: An accumulator like the window's rows, such as a saved one or its `snapshot()`.
            If it has groups, `per_group` sets each against its own.
        by: How far below the baseline is still healthy.
        **options: As for `AucBelow`.
    """

    _subject = "the AUC"

    def __init__(self, baseline: Any, *, by: float = 0.0, **options: Any) -> None:
        kinds = BinaryAccumulator, ColumnAccumulator
        if not isinstance(
            baseline.of if isinstance(baseline, GroupedAccumulator) else baseline, kinds
        ):
            raise TypeError(
                f"baseline must be a BinaryAccumulator, or one of classes or groups, not "
                f"{baseline!r:.60}; open a saved one with streamauc.load, or give a plain number "
                "to AucBelow"
            )
        state, by = baseline._state(), 0 if by == 0 else as_share(by, "by")

        def limit_of(group: Any) -> list[float] | None:
            area = MeanAuc.of(tables_of(part_of(state, group) or state), 2)
            if area and area.crowded:
                findings.in_table(AUC, area.crowded).checked_value()
            return area and [area.lower - by, area.variance_as_baseline()]

        if (whole := limit_of(None)) is None:
            raise ValueError("baseline needs at least 2 rows of each class; feed it more")
        self._rule = {"limit": whole[0], "variance": whole[1]}
        if isinstance(state, Groups) and options.get("per_group"):
            each = ((key, limit_of(key)) for key in state.keys.tolist())
            self._rule["groups"] = [[encode_key(key), *own] for key, own in each if own]
        super().__init__(**options)

    @cached
    def _limits(self) -> dict[Any, list[float]]:
        return {decode_key(key): own for key, *own in self._rule["groups"]}

    def _default_name(self) -> str:
        return "auc_drop"

    def _read(self, state: State, look: Look) -> Reading | None:
        rule = self._rule
        own = (
            self._limits.get(look.group) if "groups" in rule else [rule["limit"], rule["variance"]]
        )
        return (
            None
            if own is None
            else self._read_auc(tables_of(state), look.critical, own[0], own[1], leeway=1.0)
        )


class MetricBelow(WindowAlert):
    """Fires when a rate at a threshold is under a floor by more than noise.

    Args:
        metric: "precision" or "recall".
        floor: The least that is healthy. It recovers once back at this.
        threshold: The score from which rows are flagged. It is pinned in the window.
        **options: As for `AucBelow`. `min_rows` counts positives for recall, and flagged rows for
            precision.
    """

    _KINDS = ("binary", "comparison")

    def __init__(self, metric: str, floor: float, *, threshold: float, **options: Any) -> None:
        check_choice(metric, "metric", "precision", "recall")
        if not math.isfinite(threshold := as_score(threshold)):
            raise ValueError(f"threshold must be finite, not {threshold}")
        self._rule = {"metric": metric, "floor": as_share(floor, "floor"), "threshold": threshold}
        super().__init__(**options)

    @property
    def _subject(self) -> str:  # type: ignore[override]
        return "{metric} at {threshold}".format(**self._rule)

    def _default_name(self) -> str:
        return "{metric}_at_{threshold}_below_{floor}".format(**self._rule)

    def _read(self, state: State, look: Look) -> Reading | None:
        floor, (table,) = self._rule["floor"], tables_of(state)
        at = confusion(table, np.array(self._rule["threshold"]))
        # The weight that counts as one row of each class.
        units = np.nan_to_num(table.counts.sum(axis=1) / np.maximum(table.effective_rows, 1e-300))
        if self._rule["metric"] == "recall":
            rate, size = at.recall, table.effective_rows[1]
        else:
            units[units == 0] = units.max() or 1
            rate, size = at.precision, (at.tp + at.fp) / (floor * units[0] + (1 - floor) * units[1])
        if size < self._rule["min_rows"] - 1e-6:
            return None
        bad = evidence.rate_shortfall(rate, floor, size) > look.critical
        return Reading(rate, floor, bad, rate >= floor)


class NoLabels(Alert):
    """Fires when labels stop coming, and recovers at the next one.

    Args:
        duration: How long a silence is healthy: a timedelta or seconds.
        **options: `name`, `on_fire` and `on_recover`, as for any `Alert`.
    """

    _subject = "the time without a label, in seconds,"

    def __init__(self, duration: timedelta | float, **options: Any) -> None:
        self._rule = {"seconds": times.as_duration(duration, "duration") / times.SECOND}
        super().__init__(**options)

    def _default_name(self) -> str:
        return "no_labels"


def as_share(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value!r}")
    return float(value)
