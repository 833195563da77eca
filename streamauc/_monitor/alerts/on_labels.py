"""The alerts on one model's labels: on its AUC, on a rate, and on labels that stop coming."""

from __future__ import annotations

import math
from datetime import timedelta
from typing import Any

from streamauc._accumulators.base import results
from streamauc._accumulators.base.state import State
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._accumulators.binary.state import ComparedModel
from streamauc._accumulators.classes.per_column import ColumnAccumulator
from streamauc._accumulators.comparison.accumulator import ComparisonAccumulator
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._accumulators.grouped.accumulator import GroupedAccumulator
from streamauc._accumulators.grouped.state import Groups
from streamauc._caching import cached
from streamauc._format.saved_settings import decode_key, encode_key
from streamauc._inputs import times
from streamauc._inputs.events import as_score
from streamauc._inputs.options import check_choice
from streamauc._metrics import repeated_tests
from streamauc._metrics.registry import AUC
from streamauc._monitor.alerts.base import Alert, AlertVerdict, GroupCheck, WindowAlert, as_share
from streamauc._monitor.alerts.noise import BASELINE_LEVEL, MeanAuc, Rate, variance_of_reach
from streamauc._warnings import quietly


class AucBelow(WindowAlert):
    """Fires when the AUC is under a floor by more than noise, and recovers once back at it.

    In a comparison's window it judges the first model, and the noise allows for any clusters.

    Args:
        floor: The least AUC that is healthy.
        **options: `name`, `on_fire` and `on_recover`, as for any `Alert`. Also `false_alarm_rate`
            (0.03), the chance that a stream just at the limit fires it within 100 windows; and
            `min_rows` (30), the rows of each class below which there is too little data. With
            `per_group=True` it watches each group, and the chance is that of any firing.
    """

    def __init__(self, floor: float, **options: Any) -> None:
        self._rule = {"floor": as_share(floor, "floor")}
        super().__init__(**options)

    def _default_name(self) -> str:
        return f"auc_below_{self._rule['floor']}"

    def _subject(self) -> str:
        return "the AUC"

    def _judge(self, state: State, check: GroupCheck) -> AlertVerdict | None:
        area = MeanAuc.of(state, self._least_rows)
        if area is None:
            return None
        return area.against(self._rule["floor"], check.critical(area.freedom))


class AucDrop(WindowAlert):
    """Fires when the AUC is under a baseline's, less `by`, by more than the noise of both.

    It recovers within one standard error of that limit, where a healthy model is five times in six.

    Args:
        baseline: An accumulator like the window's rows, such as a saved one or its `snapshot()`.
            If it has groups, `per_group` sets each against its own. If the window has clusters and
            the baseline has none, its rows are taken to depend on each other as the window's do.
        by: How far below the baseline is still healthy.
        **options: As for `AucBelow`.
    """

    def __init__(self, baseline: Any, *, by: float = 0.0, **options: Any) -> None:
        of_one_group = baseline.of if isinstance(baseline, GroupedAccumulator) else baseline
        kinds = (BinaryAccumulator, ColumnAccumulator, ComparisonAccumulator)
        if not isinstance(of_one_group, kinds):
            raise TypeError(
                f"baseline must be a BinaryAccumulator, or one of classes, models or groups, not "
                f"{baseline!r:.60}; open a saved one with streamauc.load, or give a plain number "
                "to AucBelow"
            )
        if by != 0:
            by = as_share(by, "by")
        state = baseline._state()
        all_rows = state.overall() if isinstance(state, Groups) else state
        whole = _limit_and_variance(all_rows, by)
        if whole is None:
            raise ValueError(
                "baseline needs at least 2 rows of each class, in different clusters if it has "
                "any; feed it more"
            )
        limit, variance = whole
        self._rule = {"limit": limit, "variance": variance}
        if isinstance(all_rows, ComparisonState | ComparedModel) and all_rows.clustered:
            self._rule["clustered"] = True
        if isinstance(state, Groups) and options.get("per_group"):
            self._rule["groups"] = _limits_by_group(state, by)
        super().__init__(**options)

    @cached
    def _limits(self) -> dict[Any, tuple[float, float]]:
        """Each group's limit and its variance."""
        return {decode_key(key): (limit, variance) for key, limit, variance in self._rule["groups"]}

    def _default_name(self) -> str:
        return "auc_drop"

    def _subject(self) -> str:
        return "the AUC"

    def _judge(self, state: State, check: GroupCheck) -> AlertVerdict | None:
        """Set the AUC against the baseline's limit: the group's own, if it has one for each."""
        if "groups" not in self._rule:
            limit = self._rule["limit"]
            variance = self._rule["variance"]
        elif check.group in self._limits:
            limit, variance = self._limits[check.group]
        else:
            return None
        area = MeanAuc.of(state, self._least_rows)
        if area is None:
            return None
        if not self._rule.get("clustered"):
            variance *= area.design_effect
        return area.against(
            limit, check.critical(area.freedom), limit_variance=variance, leeway=1.0
        )


def _limits_by_group(baseline: Groups, by: float) -> list[list[Any]]:
    """Give the saved key, the limit and its variance for each group that has enough rows."""
    limits = []
    for number, key in enumerate(baseline.keys.tolist()):
        of_group = _limit_and_variance(baseline.group(number), by)
        if of_group is not None:
            limits.append([encode_key(key), *of_group])
    return limits


def _limit_and_variance(baseline: State, by: float) -> tuple[float, float] | None:
    """Give the least healthy AUC by a baseline's rows, and its variance; None if they are few."""
    area = MeanAuc.of(baseline, 0)
    if area is None:
        return None
    if area.crowded is not None:
        results.in_table(AUC, area.crowded).checked_value()  # which warns of its bounds
    if isinstance(baseline, ComparedModel):
        lower = quietly(baseline.interval, BASELINE_LEVEL).lower
        variance = variance_of_reach(area.value - lower)
    else:
        variance = area.variance_as_baseline()
    if math.isnan(variance):
        return None
    return area.lower - by, variance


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
        threshold = as_score(threshold)
        if not math.isfinite(threshold):
            raise ValueError(f"threshold must be finite, not {threshold}")
        self._rule = {"metric": metric, "floor": as_share(floor, "floor"), "threshold": threshold}
        super().__init__(**options)

    def _default_name(self) -> str:
        return "{metric}_at_{threshold}_below_{floor}".format(**self._rule)

    def _subject(self) -> str:
        return "{metric} at {threshold}".format(**self._rule)

    def _judge(self, state: State, check: GroupCheck) -> AlertVerdict | None:
        rule = self._rule
        floor = rule["floor"]
        rate = Rate.of(state, rule["metric"], rule["threshold"], floor, self._least_rows)
        if rate is None:
            return None
        shortfall = repeated_tests.rate_shortfall(rate.value, floor, rate.size)
        bad = shortfall > check.critical(rate.freedom)
        return AlertVerdict(rate.value, floor, bad=bad, recovered=rate.value >= floor)


class NoLabels(Alert):
    """Fires when labels stop coming, and recovers at the next one.

    Args:
        duration: How long a silence is healthy: a timedelta or seconds.
        **options: `name`, `on_fire` and `on_recover`, as for any `Alert`.
    """

    def __init__(self, duration: timedelta | float, **options: Any) -> None:
        self._rule = {"seconds": times.as_duration(duration, "duration") / times.SECOND}
        super().__init__(**options)

    def _default_name(self) -> str:
        return "no_labels"

    def _subject(self) -> str:
        return "the time without a label, in seconds,"
