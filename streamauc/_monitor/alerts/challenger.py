"""The alert on a window that compares models."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any

from streamauc._accumulators.resampling import Resampling
from streamauc._inputs.labels import as_label
from streamauc._inputs.options import check_choice
from streamauc._inputs.settings import Settings
from streamauc._metrics.figures import BY_NAME, FIGURE_TITLES
from streamauc._monitor.alerts.rules import Look, Reading, WindowAlert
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

    @property
    def _subject(self) -> str:  # type: ignore[override]
        return "the {title} of {a} less that of {b}".format(
            title=FIGURE_TITLES[self._rule["metric"]], **self._rule
        )

    def _default_name(self) -> str:
        return "{a}_better_than_{b}".format(**self._rule)

    def _check_fits(self, window: Settings, reference: Any) -> None:
        super()._check_fits(window, reference)
        if len({self._rule["a"], self._rule["b"]} & set(window["models"])) < 2:
            raise ValueError(f"{self.name} must name two of the models {list(window['models'])}")

    def _read(self, state: State, look: Look) -> Reading | None:
        assert isinstance(state, PairedState)
        a, b = (state.settings["models"].index(self._rule[name]) for name in "ab")
        if state.store.finest_tables[a].effective_rows.min() < self._rule["min_rows"] - 1e-6:
            return None
        resampling = Resampling(state, look.scene.labels, self._rule["metric"])
        found = quietly(resampling.difference, a, b, NormalDist().cdf(look.critical), "greater")
        if math.isnan(found.lower):
            return None
        # Firing may not rest on the order within a bucket.
        formula = BY_NAME[self._rule["metric"]].formula
        first, second = (formula(state.store.finest_tables[model]) for model in (a, b))
        doubt = found.value - (first.bounds.lower - second.bounds.upper)
        return Reading(found.value, 0.0, found.lower > doubt, found.value <= found.standard_error)
