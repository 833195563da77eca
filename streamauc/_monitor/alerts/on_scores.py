"""The alerts that need no labels: they set the newest scores beside a monitor's reference."""

from __future__ import annotations

import math
import numbers
from typing import Any

from streamauc._accumulators.unlabelled import expected_table, measured_drift
from streamauc._buckets.table import Table
from streamauc._inputs.options import as_count
from streamauc._inputs.settings import Settings
from streamauc._messages import say
from streamauc._metrics import evidence
from streamauc._monitor.alerts.rules import (
    Look,
    MeanAuc,
    Reading,
    Scene,
    WindowAlert,
    as_share,
    part_of,
    tables_of,
)
from streamauc._states.state import State
from streamauc._warnings import quietly

#: A drift is over once its size is this share of the limit, or it might well be chance.
_RECOVERED, _CHANCE = 0.8, 0.05


class _ScoreAlert(WindowAlert):
    _NEEDS_LABELS = False

    def _check_fits(self, window: Settings, reference: Any) -> None:
        super()._check_fits(window, reference)
        if reference is None:
            raise ValueError(say("{name} needs a {reference}; pass one", name=self.name))
        if self._rule["panes"] > (most := window["span"] // window["step"]):
            raise ValueError(f"{self.name} can judge at most the span's {most} panes; lower panes")

    def _judged(self, scene: Scene) -> State:
        return scene.scores(self._rule["panes"])

    def _read(self, state: State, look: Look) -> Reading | None:
        assert look.scene.reference is not None
        if (healthy := part_of(look.scene.reference, look.group)) is None:
            return None
        return self._compare(tables_of(state)[0], tables_of(healthy)[0], look)

    def _compare(self, scores: Table, healthy: Table, look: Look) -> Reading | None:
        raise NotImplementedError


class ScoreDrift(_ScoreAlert):
    """Fires when the newest scores are spread unlike the reference's, by enough and beyond noise.

    Args:
        psi: The population stability index above which a drift is large enough to matter.
        panes: How many of the newest complete panes are judged together.
        **options: As for `AucBelow`. `min_rows` counts the scores, and those of the reference.
    """

    _subject = "the scores' PSI"

    def __init__(self, psi: float = 0.1, *, panes: int = 1, **options: Any) -> None:
        if not isinstance(psi, numbers.Real) or not 0 < psi < math.inf:
            raise ValueError(f"psi must be above 0, such as 0.1, not {psi!r}")
        self._rule = {"psi": float(psi), "panes": as_count(panes, "panes", 1 << 31)}
        super().__init__(**options)

    def _default_name(self) -> str:
        return "score_drift"

    def _compare(self, scores: Table, healthy: Table, look: Look) -> Reading | None:
        if (
            min(own.effective_rows.sum() for own in (scores, healthy))
            < self._rule["min_rows"] - 1e-6
        ):
            return None
        (psi, _, p_value), limit = quietly(measured_drift, scores, healthy), self._rule["psi"]
        bad = psi > limit and p_value < look.chance / look.scene.looks
        return Reading(psi, limit, bad, psi <= _RECOVERED * limit or p_value > _CHANCE)


class ExpectedAucBelow(_ScoreAlert):
    """Fires when the AUC to expect of the newest scores is under a floor by more than noise.

    That is an estimate, which takes labels to follow scores as they did in the reference.

    Args:
        floor: The least that is healthy. It recovers once back at this.
        panes: How many of the newest complete panes are judged together.
        **options: As for `AucBelow`. `min_rows` counts the rows of each class to expect.
    """

    _subject = "the expected AUC, an estimate without labels,"

    def __init__(self, floor: float, *, panes: int = 1, **options: Any) -> None:
        self._rule = {"floor": as_share(floor, "floor"), "panes": as_count(panes, "panes", 1 << 31)}
        super().__init__(**options)

    def _default_name(self) -> str:
        return f"expected_auc_below_{self._rule['floor']}"

    def _check_fits(self, window: Settings, reference: Any) -> None:
        super()._check_fits(window, reference)
        if reference._settings.innermost.kind != "binary":
            raise ValueError(say("{name} needs a {reference} with labels", name=self.name))

    def _compare(self, scores: Table, healthy: Table, look: Look) -> Reading | None:
        if (known := MeanAuc.of([healthy], self._rule["min_rows"])) is None:
            return None
        panes, tables = self._rule["panes"], [expected_table(scores, healthy)]
        critical = evidence.critical_value(look.chance * panes / look.scene.looks, panes)
        variance = known.variance_as_baseline()
        return self._read_auc(tables, critical, self._rule["floor"], variance, leeway=0.0)
