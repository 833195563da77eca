"""A comparison's intervals and tests, and when they deserve a warning."""

from __future__ import annotations

import math
import weakref
from typing import Any, NamedTuple

import numpy as np

from streamauc._accumulators.decisions import NoThresholdError
from streamauc._arrays import Floats
from streamauc._buckets.table import Table
from streamauc._inputs.labels import BinaryLabels
from streamauc._messages import say
from streamauc._metrics import half_samples, overlap
from streamauc._metrics.auc_interval import AucNoise, critical_z
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.figures import AUC, BY_NAME
from streamauc._metrics.half_samples import Difference, Estimate
from streamauc._shell import findings
from streamauc._shell.accumulator import accumulator_of
from streamauc._states.by_fold import PairedState
from streamauc._states.one_table import BinaryState
from streamauc._warnings import UndefinedMetricWarning, WideBoundsWarning, quietly, warn

#: With either class in fewer folds than this, in effect, an interval is warned of.
_FEW_FOLDS = 10
#: Those of each named figure and model, since several pairs need the same.
_REPLICATES = weakref.WeakKeyDictionary[PairedState, dict[tuple[str, int], Floats]]()


class _Resampled(NamedTuple):
    value: float
    #: How far the buckets leave it in doubt.
    bounds: Bounds
    replicates: Floats


class Resampling:
    """Of one metric at one moment."""

    def __init__(self, state: PairedState, labels: BinaryLabels, metric: Any) -> None:
        if not callable(metric) and (not isinstance(metric, str) or metric not in BY_NAME):
            raise ValueError(
                f"metric must be one of {', '.join(map(repr, BY_NAME))}, or a function from a "
                f"BinaryAccumulator to a number, not {metric!r:.60}"
            )
        self._state, self._labels, self._metric = state, labels, metric
        self._figure = None if callable(metric) else BY_NAME[metric]
        self._title = self._figure.title if self._figure else "metric"
        self._binary, self._folds = state.settings.of_table(), len(state.filled)

    def _of(self, table: Table) -> float:
        if self._figure:
            return float(self._figure.formula(table).value)
        value = self._metric(accumulator_of(BinaryState(self._binary, table), self._labels))
        try:
            return float(value)
        except (TypeError, ValueError):
            raise TypeError(f"metric must return one number, not {value!r:.80}") from None

    def _if_defined(self, table: Table) -> float:
        try:
            return quietly(self._of, table)
        except NoThresholdError:
            return math.nan

    def _resampled(self, model: int) -> _Resampled:
        table = self._state.table(model)
        if self._figure:
            finding = findings.in_table(self._figure, table)
            value, bounds = finding.checked_value(), finding.bounds
        else:
            # A function has no bounds, so it is tried on the worst and the best order of the rows.
            tried = [value := self._of(table)]
            if table.spread.any():
                tried += map(self._if_defined, overlap.extremes(table))
            bounds = Bounds(np.fmin.reduce(tried), np.fmax.reduce(tried))
        replicates = np.empty(0) if math.isnan(value) else self._replicates(model)
        return _Resampled(value, bounds, replicates)

    def _replicates(self, model: int) -> Floats:
        known = _REPLICATES.setdefault(self._state, {}) if self._figure else {}
        if (key := (self._title, model)) not in known:
            tables = self._state.replicates(model, half_samples.weightings(self._folds))
            known[key] = np.array(list(map(self._if_defined, tables)))
        return known[key]

    def _effective_folds(self) -> list[float]:
        """Those of each class that has rows."""
        amounts = self._state.models[0].counts.sum(axis=0).T
        return [half_samples.effective_folds(own) for own in amounts if own.any()]

    def _noise(self, replicates: Floats, less: Floats | float = 0.0) -> tuple[float, float]:
        """Give the standard error and its degrees of freedom, and warn if they are doubtful."""
        state, error = self._state, half_samples.standard_error(self._folds, replicates, less)
        folds = min(self._effective_folds())
        what, unit = f"the {self._title}'s interval", "clusters" if state.clustered else "rows"
        few = folds <= 1
        if few or not error > 0:
            how = "never varies" if error == 0 else "is sometimes undefined"
            why = f"one class rests on too few {unit}" if few else f"when resampled, it {how}"
            warn(
                f"{what} is undefined, and so NaN: {why}. It needs more {unit} of each class",
                UndefinedMetricWarning,
            )
            return math.nan, 1.0
        if folds < min(_FEW_FOLDS, len(state.sizes) / 2):
            warn(
                f"{what} is unreliable: one class rests on under {_FEW_FOLDS} {unit}, counted by "
                f"their share of it. It needs more {unit} of each class",
                UserWarning,
            )
        return error, max(round(folds) - 1.0, 1.0)

    def interval(self, model: int, level: float) -> Estimate:
        value, _, replicates = self._resampled(model)
        if math.isnan(value):
            return Estimate(*[math.nan] * 4)
        if self._figure is AUC and value in (0, 1) and min(folds := self._effective_folds()) > 1:
            # No replicate can differ. The score interval needs no spread, and a fold is its row.
            return Estimate(value, math.nan, *AucNoise(value, *folds).interval(critical_z(level)))
        error, freedom = self._noise(replicates)
        least = self._figure.least if self._figure else -math.inf
        return half_samples.estimated(value, error, freedom, level, least)

    def difference(self, a: int, b: int, level: float, alternative: str) -> Difference:
        first, second = self._resampled(a), self._resampled(b)
        value = first.value - second.value
        if math.isnan(value):
            return Difference(*[math.nan] * 5)
        doubt = first.bounds.lower - second.bounds.upper, first.bounds.upper - second.bounds.lower
        if np.array_equal(first.replicates, second.replicates) and self._rank_alike(a, b):
            if a == b or not any(self._state.table(model).spread.any() for model in (a, b)):
                return Difference(0.0, 0.0, 0.0, 0.0, 1.0)
            self._warn_of_buckets(*doubt)  # inside which the two may yet differ
            return Difference(0.0, 0.0, *doubt, 1.0)
        error, freedom = self._noise(first.replicates, second.replicates)

        def tested(at: float) -> Difference:
            return half_samples.tested(at, error, freedom, level, alternative)

        if len({(own.lower > 0, own.upper < 0) for own in map(tested, doubt)}) > 1:
            self._warn_of_buckets(*doubt)
        found, most = tested(value), 1 - self._figure.least if self._figure else math.inf
        lower, upper = np.clip([found.lower, found.upper], -most, most).tolist()
        return found._replace(lower=lower, upper=upper)

    def _warn_of_buckets(self, least: float, most: float) -> None:
        text = (
            "the buckets leave the difference in {title} between {least:.2g} and {most:.2g}, "
            "which could change whether it is beyond noise. To settle it, {remedy}."
        )
        remedy = say("{narrow_paired_bounds}" if self._binary["adaptive"] else "{narrow_bounds}")
        message = say(text, title=self._title, least=least, most=most, remedy=remedy)
        warn(message, WideBoundsWarning)

    def _rank_alike(self, a: int, b: int) -> bool:
        """Whether nothing tells the two models' orders apart, on enough rows for that to count."""
        ours, theirs = (self._state.models[model] for model in (a, b))
        enough = self._folds >= min(_FEW_FOLDS, len(self._state.sizes))
        enough = enough and min(self._effective_folds()) > 1
        return enough and np.array_equal(ours.counts, theirs.counts)
