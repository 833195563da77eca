"""The rules that a monitor can check."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from streamauc._accumulators.binary import BinaryAccumulator
from streamauc._buckets.table import Table
from streamauc._format.container import Tree
from streamauc._inputs import times
from streamauc._inputs.events import as_score
from streamauc._inputs.options import as_count, check_choice
from streamauc._metrics import evidence
from streamauc._metrics.auc import auc
from streamauc._metrics.confusion import confusion
from streamauc._metrics.delong import auc_variance
from streamauc._metrics.figures import AUC

#: `false_alarm_rate` is over this many windows' worth of a steady stream.
WINDOWS = 100

Callback = Callable[[Any], object]


class Reading(NamedTuple):
    value: float
    limit: float
    bad: bool
    #: Between bad and recovered, an alert stays as it is, and so does not flap.
    recovered: bool
    #: Whether the bounds are wide enough to warn of.
    wide: bool = False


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
            name or self._default_name(),
            on_fire,
            on_recover,
        )

    def _default_name(self) -> str:
        raise NotImplementedError

    @property
    def name(self) -> str:
        """What tells it from the monitor's other alerts."""
        return self._name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._name!r}>"


class WindowAlert(Alert):
    """An alert on the rows in the window."""

    def __init__(
        self, *, false_alarm_rate: float = 0.03, min_rows: int = 30, **common: Any
    ) -> None:
        self._rule["false_alarm_rate"] = _share(false_alarm_rate, "false_alarm_rate")
        self._rule["min_rows"] = as_count(min_rows, "min_rows", 1 << 62)
        super().__init__(**common)

    def _read(self, table: Table, looks: int) -> Reading | None:
        """Judge a window that is checked `looks` times in its length. None is too little data."""
        raise NotImplementedError

    def _critical(self, looks: int) -> float:
        return evidence.critical_value(self._rule["false_alarm_rate"] / WINDOWS, looks)

    def _read_auc(
        self, table: Table, looks: int, limit: float, own_variance: float, leeway: float
    ) -> Reading | None:
        variance = auc_variance(table)
        if math.isnan(variance) or table.effective_rows.min() < self._rule["min_rows"] - 1e-6:
            return None
        area = auc(table)
        # Neither firing nor recovery may rest on the order within a bucket.
        most, least = (evidence.shortfall(b, limit, variance + own_variance) for b in area.bounds)
        wide = area.half_width > AUC.wide
        return Reading(area.value, limit, least > self._critical(looks), most <= leeway, wide)


class AucBelow(WindowAlert):
    """Fires when the AUC is under a floor by more than noise, and recovers once back at it.

    Args:
        floor: The least AUC that is healthy.
        **options: `name`, `on_fire` and `on_recover`, as for any `Alert`. Also `false_alarm_rate`
            (0.03), the chance that a stream just at the limit fires it within 100 windows; and
            `min_rows` (30), the rows of each class below which there is too little data.
    """

    _subject = "the AUC"

    def __init__(self, floor: float, **options: Any) -> None:
        self._rule = {"floor": _share(floor, "floor")}
        super().__init__(**options)

    def _default_name(self) -> str:
        return f"auc_below_{self._rule['floor']}"

    def _read(self, table: Table, looks: int) -> Reading | None:
        return self._read_auc(table, looks, self._rule["floor"], 0.0, leeway=0.0)


class AucDrop(WindowAlert):
    """Fires when the AUC is under a baseline's, less `by`, by more than the noise of both.

    It recovers within one standard error of that limit, where a healthy model is five times in six.

    Args:
        baseline: A `BinaryAccumulator`, such as a saved one or a window's `snapshot()`.
        by: How far below the baseline is still healthy.
        **options: As for `AucBelow`.
    """

    _subject = "the AUC"

    def __init__(self, baseline: BinaryAccumulator, *, by: float = 0.0, **options: Any) -> None:
        if not isinstance(baseline, BinaryAccumulator):
            raise TypeError(
                f"baseline must be a BinaryAccumulator, not {baseline!r:.60}; open a saved one "
                "with streamauc.load, or give a plain number to AucBelow"
            )
        baseline = baseline.copy()
        variance = auc_variance(baseline._table())
        if math.isnan(variance):
            raise ValueError("baseline needs at least 2 rows of each class; feed it more")
        baseline.auc()  # which warns of wide bounds
        lower = baseline.auc_bounds().lower
        self._rule = {"limit": lower - (0 if by == 0 else _share(by, "by")), "variance": variance}
        super().__init__(**options)

    def _default_name(self) -> str:
        return "auc_drop"

    def _read(self, table: Table, looks: int) -> Reading | None:
        return self._read_auc(table, looks, self._rule["limit"], self._rule["variance"], leeway=1.0)


class MetricBelow(WindowAlert):
    """Fires when a rate at a threshold is under a floor by more than noise.

    Args:
        metric: "precision" or "recall".
        floor: The least that is healthy. It recovers once back at this.
        threshold: The score from which rows are flagged. It is pinned in the window.
        **options: As for `AucBelow`. `min_rows` counts positives for recall, and flagged rows for
            precision.
    """

    def __init__(self, metric: str, floor: float, *, threshold: float, **options: Any) -> None:
        check_choice(metric, "metric", "precision", "recall")
        if not math.isfinite(threshold := as_score(threshold)):
            raise ValueError(f"threshold must be finite, not {threshold}")
        self._rule = {"metric": metric, "floor": _share(floor, "floor"), "threshold": threshold}
        super().__init__(**options)

    @property
    def _subject(self) -> str:  # type: ignore[override]
        return "{metric} at {threshold}".format(**self._rule)

    def _default_name(self) -> str:
        return "{metric}_at_{threshold}_below_{floor}".format(**self._rule)

    def _read(self, table: Table, looks: int) -> Reading | None:
        floor = self._rule["floor"]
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
        bad = evidence.rate_shortfall(rate, floor, size) > self._critical(looks)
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


_KINDS: dict[str, type[Alert]] = {
    kind.__name__: kind for kind in (AucBelow, AucDrop, MetricBelow, NoLabels)
}


def encode_alert(alert: Alert) -> Tree:
    kind = next(name for name, kind in _KINDS.items() if isinstance(alert, kind))
    return {"kind": kind, "name": alert.name, "rule": alert._rule}


def decode_alert(tree: Tree) -> Alert:
    alert = _KINDS[tree["kind"]].__new__(_KINDS[tree["kind"]])
    alert._rule = dict(tree["rule"])
    Alert.__init__(alert, name=tree["name"])
    return alert


def _share(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value!r}")
    return float(value)
