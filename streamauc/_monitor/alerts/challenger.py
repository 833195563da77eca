"""The alert on a window that compares models."""

from __future__ import annotations

import math
from typing import Any

from streamauc._accumulators import comparison_noise
from streamauc._accumulators.resampling import Resampling
from streamauc._inputs.labels import as_label
from streamauc._inputs.options import check_choice
from streamauc._inputs.settings import Settings
from streamauc._metrics import evidence, half_samples, student
from streamauc._metrics.figures import BY_NAME, FIGURE_TITLES
from streamauc._monitor.alerts.base import Look, Reading, WindowAlert
from streamauc._states.paired import PairedState
from streamauc._states.state import State
from streamauc._warnings import quietly


class ChallengerBetter(WindowAlert):
    """Fires when model `a` beats model `b` by more than noise, however often it is checked.

    It recovers once the lead is within one standard error of 0.

    Args:
        a: The challenger's name, in the window's `ComparisonAccumulator`.
        b: That of the model to beat.
        metric: "auc" or "average_precision".
        **options: As for `AucBelow`.
    """

    _KINDS = ("comparison",)

    def __init__(self, a: str | int, b: str | int, *, metric: str = "auc", **options: Any) -> None:
        check_choice(metric, "metric", *FIGURE_TITLES)
        self._rule = {"a": as_label(a, "a"), "b": as_label(b, "b"), "metric": metric}
        super().__init__(**options)

    def _subject(self) -> str:
        title = FIGURE_TITLES[self._rule["metric"]]
        return f"the {title} of {self._rule['a']} less that of {self._rule['b']}"

    def _default_name(self) -> str:
        return "{a}_better_than_{b}".format(**self._rule)

    def _check_fits(self, window: Settings, reference: Any) -> None:
        super()._check_fits(window, reference)
        if len({self._rule["a"], self._rule["b"]} & set(window["models"])) < 2:
            raise ValueError(f"{self.name} must name two of the models {list(window['models'])}")

    def _read(self, state: State, look: Look) -> Reading | None:
        assert isinstance(state, PairedState)
        metric = self._rule["metric"]
        a = state.settings["models"].index(self._rule["a"])
        b = state.settings["models"].index(self._rule["b"])
        tables = state.store.finest_tables
        if tables[a].effective_rows.min() < self._least_rows:
            return None
        # The interval takes a level, which is the chance that one look stays within the margin.
        freedom = _freedom(state, metric)
        level = 1 - student.tail(look.critical(freedom), freedom)
        resampling = Resampling(state, look.scene.labels, metric)
        lead = quietly(resampling.difference, a, b, level, "greater")
        if math.isnan(lead.lower):
            return None
        # Firing may not rest on the order within a bucket.
        formula = BY_NAME[metric].formula
        least_lead = formula(tables[a]).bounds.lower - formula(tables[b]).bounds.upper
        bad = lead.lower > lead.value - least_lead
        return Reading(lead.value, 0.0, bad, lead.value <= lead.standard_error)


def _freedom(state: PairedState, metric: str) -> float:
    """Give the degrees of freedom that a difference's standard error has, at the least."""
    amounts = state.store.unit_amounts if metric == "auc" else state.store.fold_amounts
    freedom = comparison_noise.freedom_of(half_samples.effective_counts(amounts))
    return min(freedom, evidence.MOST_FREEDOM)
