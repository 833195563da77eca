"""The alert on a window that compares models."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._accumulators.comparison import noise
from streamauc._accumulators.comparison.kept_rows import KeptRows
from streamauc._accumulators.comparison.resampling import Resampling
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._inputs.labels import as_label
from streamauc._inputs.options import check_choice
from streamauc._inputs.settings import Settings
from streamauc._metrics import repeated_tests, replication, student
from streamauc._metrics.clusters import clusters_in_folds
from streamauc._metrics.registry import BY_NAME, FIGURE_TITLES
from streamauc._monitor.alerts.base import AlertVerdict, GroupCheck, WindowAlert
from streamauc._warnings import quietly

#: On users that the window happens to lack, a challenger may lose this share of its rival's metric.
#: That is as if an AUC of 0.8 were reversed for them. More would hide small, steady leads.
_LOSS_ON_MISSED_USERS = 0.75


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

    def _judge(self, state: State, check: GroupCheck) -> AlertVerdict | None:
        """Judge the challenger's lead, allowing for skew and for users that the window lacks."""
        assert isinstance(state, ComparisonState)
        metric = self._rule["metric"]
        a = state.settings["models"].index(self._rule["a"])
        b = state.settings["models"].index(self._rule["b"])
        tables = state.rows_or_folds.finest_tables
        if tables[a].effective_rows.min() < self._least_rows:
            return None
        freedom = _freedom(state, metric)
        critical = check.critical(freedom)
        chance = student.tail(critical, freedom)
        resampling = Resampling(state, check.view.labels, metric)
        lead = quietly(resampling.difference, a, b, 1 - chance, "greater")
        if math.isnan(lead.lower):
            return None

        # Firing may not rest on the order within a bucket.
        challenger = BY_NAME[metric].formula(tables[a])
        rival = BY_NAME[metric].formula(tables[b])
        least_lead = challenger.bounds.lower - rival.bounds.upper
        bad = least_lead > lead.value - lead.lower  # which is the interval's margin for noise
        if bad:
            # An interval takes the noise to be symmetric. So far out in its tail, a challenger that
            # fails on a few users would look better whenever the window has too few of them.
            margin = lead.standard_error * repeated_tests.skewed_margin(
                critical, _skew(state, a, b)
            )
            # All of n independent users miss a share s of the population with chance (1 - s)^n.
            missed_share = 1 - chance ** (1 / _independent_parts(state))
            missed_loss = missed_share * _LOSS_ON_MISSED_USERS * rival.value
            bad = least_lead > repeated_tests.margin_with_unseen(margin, missed_loss)
        return AlertVerdict(lead.value, 0.0, bad=bad, recovered=lead.value <= lead.standard_error)


def _freedom(state: ComparisonState, metric: str) -> float:
    """Give the degrees of freedom that a difference's standard error has, at the least."""
    amounts = (
        state.rows_or_folds.unit_amounts if metric == "auc" else state.rows_or_folds.fold_amounts
    )
    freedom = noise.freedom_of(replication.effective_counts(amounts))
    return min(freedom, repeated_tests.MOST_FREEDOM)


def _skew(state: ComparisonState, a: int, b: int) -> float:
    """Give the skewness of what each cluster, row or fold adds to the lead in AUC.

    It stands in for the skew in average precision too, which is no sum of such terms.
    """
    terms = (state.rows_or_folds.influences(a) - state.rows_or_folds.influences(b)).sum(axis=0)
    scale = float(np.square(terms).sum()) ** 1.5
    return float(np.power(terms, 3).sum()) / scale if scale > 0 else 0.0


def _independent_parts(state: ComparisonState) -> float:
    """Give the effective number of clusters, or else of rows, in the class that has fewer."""
    rows = state.rows_or_folds.finest_tables[0].effective_rows
    if not state.clustered:
        return float(rows.min())
    if isinstance(state.rows_or_folds, KeptRows):
        return float(noise.effective_units(state).min())
    return min(float(rows.min()), *map(clusters_in_folds, state.rows_or_folds.fold_amounts))
