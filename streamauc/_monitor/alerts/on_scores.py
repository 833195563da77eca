"""The alerts that need no labels: they set the newest scores beside a monitor's reference."""

from __future__ import annotations

import math
import numbers
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

from streamauc._accumulators.base.state import State
from streamauc._accumulators.scores import expected_table, measured_drift
from streamauc._arrays import Floats
from streamauc._inputs.options import as_count
from streamauc._inputs.settings import Settings
from streamauc._messages import say
from streamauc._metrics import repeated_tests
from streamauc._monitor.alerts import histograms
from streamauc._monitor.alerts.base import (
    AlertVerdict,
    CheckResult,
    GroupCheck,
    WindowAlert,
    WindowView,
    as_share,
    part_of,
    tables_of,
)
from streamauc._monitor.alerts.histograms import Bins
from streamauc._monitor.alerts.noise import MeanAuc
from streamauc._monitor.alerts.seasonality import (
    DAY,
    HOUR,
    WEEK,
    Expectations,
    PaneHistogram,
    Seasonality,
)
from streamauc._sketch.table import Table
from streamauc._warnings import quietly

#: A drift is over once its population stability index (PSI) is down to this share of the limit,
#: or its p value is over this chance.
_RECOVERED_SHARE = 0.8
_RECOVERED_CHANCE = 0.05
#: The PSI within which `ExpectedAucBelow` takes scores for usual. It is under the common 0.1,
#: within which an expected AUC could fall a long way.
_USUAL_PSI = 0.03
_MOST_PANES = 1 << 31

#: A cache of each reference's bins by group, as they take several passes over its buckets.
_BINS = weakref.WeakKeyDictionary[State, dict[Any, Bins]]()


class _Distance(NamedTuple):
    """How far the newest scores are from some healthy ones."""

    psi: float
    p_value: float


class _ScoreAlert(WindowAlert):
    """An alert that judges the scores of the newest complete panes against the reference."""

    _NEEDS_LABELS = False

    def _check_fits(self, window: Settings, reference: Any) -> None:
        super()._check_fits(window, reference)
        if reference is None:
            raise ValueError(say("{name} needs a {reference}; pass one", name=self.name))
        most = window["span"] // window["step"]
        if self._rule["panes"] > most:
            raise ValueError(f"{self.name} can judge at most the span's {most} panes; lower panes")

    def _in_span(self, view: WindowView) -> State:
        return view.scores(view.checks_per_window)

    def _check(self, view: WindowView, seasonalities: Mapping[Any, Seasonality]) -> CheckResult:
        """Learn from the newest pane what is usual at its hour, and then judge the scores."""
        panes = self._rule["panes"]
        judged = view.scores(panes)
        # Seasonality is of no use with panes over a day long, nor when a week or more is judged
        # at once, since that mixes all hours as the reference does.
        if 0 < view.step <= DAY * HOUR and panes * view.step < WEEK * HOUR:
            newest = judged if panes == 1 else view.scores(1)
            seasonalities = self._learned(newest, view, seasonalities)
        else:
            seasonalities = {}
        return CheckResult(self._verdicts(judged, view, seasonalities), seasonalities)

    def _learned(
        self, newest: State, view: WindowView, before: Mapping[Any, Seasonality]
    ) -> dict[Any, Seasonality]:
        """Let each group's seasonality learn from its newest pane.

        A group gets one once it has enough rows to be judged, and loses an unsettled one after a
        week without any.
        """
        seasonalities = {
            group: seasonality
            for group, seasonality in before.items()
            if seasonality.settled or view.time - seasonality.until <= WEEK * HOUR
        }
        least_rows = self._least_rows / self._rule["panes"]
        limit = self._rule.get("psi", _USUAL_PSI)
        for group, part in self._parts(newest).items():
            seasonality = seasonalities.get(group, Seasonality())
            needed_rows = 1 if group in seasonalities else least_rows
            if seasonality.settled or part.rows < needed_rows:
                continue
            bins = _bins_of(view, group)
            if bins is None:
                continue
            pane = PaneHistogram(bins.count(tables_of(part)[0]), view.time - view.step, view.time)
            seasonalities[group] = seasonality.after(pane, bins.reference, limit, least_rows)
        return seasonalities

    def _judge(self, state: State, check: GroupCheck) -> AlertVerdict | None:
        """Compare one group's scores with its reference, if it has one."""
        healthy = _reference_of(check.view, check.group)
        bins = _bins_of(check.view, check.group)
        if healthy is None or bins is None:
            return None
        return self._compare(tables_of(state)[0], healthy, bins, check)

    def _compare(
        self, scores: Table, healthy: Table, bins: Bins, check: GroupCheck
    ) -> AlertVerdict | None:
        """Judge one group's newest scores against its healthy ones. Each alert has its own."""
        raise NotImplementedError

    def _expectations(self, bins: Bins, check: GroupCheck) -> Expectations:
        """Say what healthy scores may be like at the time of the panes that are being judged."""
        end = check.view.time
        start = end - self._rule["panes"] * check.view.step
        seasonality = check.seasonality or Seasonality()
        return seasonality.expectations(start, end, bins.reference, self._least_rows)


def _reference_of(view: WindowView, group: Any) -> Table | None:
    """Give the reference's table for a group, or None if it has no rows of that group."""
    assert view.reference is not None
    part = part_of(view.reference, group)
    return None if part is None or not part.rows else tables_of(part)[0]


def _bins_of(view: WindowView, group: Any) -> Bins | None:
    """Give the bins of that table, which are worked out once for each reference."""
    assert view.reference is not None
    known = _BINS.setdefault(view.reference, {})
    if group not in known:
        healthy = _reference_of(view, group)
        if healthy is None:
            return None
        known[group] = Bins(healthy)
    return known[group]


def _is_like_any(histogram: Floats, others: list[Floats], limit: float, chance: float) -> bool:
    """Say whether a histogram is within the limit, or within noise, of any of the others."""
    return not all(histograms.differ(histogram, other, limit, chance) for other in others)


class ScoreDrift(_ScoreAlert):
    """Fires when the newest scores are spread unlike the reference's, by enough and beyond noise.

    Nights and weekends may differ from the reference as a whole. Once a day of the stream has added
    up to the reference, the scores are set beside what is usual at their hour instead.

    Args:
        psi: The population stability index above which a drift is large enough to matter.
        panes: How many of the newest complete panes are judged together.
        **options: As for `AucBelow`. `min_rows` counts the scores, and those of the reference.
    """

    def __init__(self, psi: float = 0.1, *, panes: int = 1, **options: Any) -> None:
        if not isinstance(psi, numbers.Real) or not 0 < psi < math.inf:
            raise ValueError(f"psi must be above 0, such as 0.1, not {psi!r}")
        self._rule = {"psi": float(psi), "panes": as_count(panes, "panes", _MOST_PANES)}
        super().__init__(**options)

    def _default_name(self) -> str:
        return "score_drift"

    def _subject(self) -> str:
        return "the scores' PSI"

    def _compare(
        self, scores: Table, healthy: Table, bins: Bins, check: GroupCheck
    ) -> AlertVerdict | None:
        """Measure the distance to each spread of scores that would be healthy at this hour."""
        if min(scores.effective_rows.sum(), healthy.effective_rows.sum()) < self._least_rows:
            return None
        histogram = bins.count(scores)
        expected = self._expectations(bins, check)
        others = expected.usual if expected.steady is None else [*expected.usual, expected.steady]
        distances = []
        for other in others:
            psi = float(histograms.psi(histogram, other))
            distances.append(_Distance(psi, float(histograms.p_value(histogram, other))))
        if expected.includes_reference:
            drift = quietly(measured_drift, scores, healthy)
            distances.append(_Distance(drift.psi, drift.p_value))

        # The scores are bad only if they are unlike all that they may be like.
        limit = self._rule["psi"]
        chance = check.chance / check.view.checks_per_window
        is_far = all(psi > limit and p_value < chance for psi, p_value in distances)
        bad = is_far and not _is_like_any(histogram, expected.excusable, limit, chance)
        recovered = any(
            psi <= _RECOVERED_SHARE * limit or p_value > _RECOVERED_CHANCE
            for psi, p_value in distances
        )
        least_psi = min(distance.psi for distance in distances)
        return AlertVerdict(least_psi, limit, bad=bad, recovered=recovered)


class ExpectedAucBelow(_ScoreAlert):
    """Fires when the AUC to expect of the newest scores is under a floor by more than noise.

    That is an estimate, which takes labels to follow scores as they did in the reference. If the
    reference is over the floor, so that its own nights were healthy, an hour whose scores are as
    usual for that hour is healthy too.

    Args:
        floor: The least that is healthy. It recovers once back at this.
        panes: How many of the newest complete panes are judged together.
        **options: As for `AucBelow`. `min_rows` counts the rows of each class to expect.
    """

    def __init__(self, floor: float, *, panes: int = 1, **options: Any) -> None:
        self._rule = {
            "floor": as_share(floor, "floor"),
            "panes": as_count(panes, "panes", _MOST_PANES),
        }
        super().__init__(**options)

    def _default_name(self) -> str:
        return f"expected_auc_below_{self._rule['floor']}"

    def _subject(self) -> str:
        return "the expected AUC, an estimate without labels,"

    def _check_fits(self, window: Settings, reference: Any) -> None:
        super()._check_fits(window, reference)
        if reference._settings.innermost.kind != "binary":
            raise ValueError(say("{name} needs a {reference} with labels", name=self.name))

    def _compare(
        self, scores: Table, healthy: Table, bins: Bins, check: GroupCheck
    ) -> AlertVerdict | None:
        """Judge the expected AUC, and excuse a low one if the scores are as usual at this hour."""
        known = MeanAuc.of_tables([healthy], self._least_rows)
        if known is None:
            return None
        area = MeanAuc.of_tables([expected_table(scores, healthy)], self._least_rows)
        if area is None:
            return None
        floor = self._rule["floor"]
        panes = self._rule["panes"]
        # The judged panes are a short moving window. Give it its share of the span's chance.
        critical = repeated_tests.critical_value(
            check.chance * panes / check.view.checks_per_window, panes
        )
        verdict = area.against(floor, critical, limit_variance=known.variance_as_baseline())
        if verdict.recovered or known.value < floor:
            return verdict

        histogram = bins.count(scores)
        expected = self._expectations(bins, check)
        chance = check.chance / check.view.checks_per_window
        is_excused = _is_like_any(
            histogram, expected.usual + expected.excusable, _USUAL_PSI, chance
        )
        is_usual = _is_like_any(histogram, expected.usual, _USUAL_PSI, _RECOVERED_CHANCE)
        return verdict._replace(bad=verdict.bad and not is_excused, recovered=is_usual)
