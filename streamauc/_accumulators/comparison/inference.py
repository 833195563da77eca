"""The steps from a metric and its noise to a comparison's intervals and tests.

A subclass of `Inference` says how one sort of metric is measured, and how noisy it is.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

from streamauc._inputs.settings import Settings
from streamauc._messages import say
from streamauc._metrics import paired
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.paired import Margins, SamplingNoise
from streamauc._metrics.replication import Difference, Estimate
from streamauc._warnings import UndefinedMetricWarning, WideBoundsWarning, warn


class Inference(ABC):
    """The intervals and tests of one metric, on the rows of one moment."""

    #: A difference's interval allows for this factor of unseen rows. See `paired`.
    _unseen_in_difference = paired.UNSEEN_IN_DIFFERENCE

    def __init__(self, settings: Settings, clustered: bool, title: str) -> None:
        """`title` is what messages call the metric."""
        self._settings = settings
        self._clustered = clustered
        self._title = title

    # What a subclass must write

    @abstractmethod
    def _measured(self, model: int) -> tuple[float, Bounds]:
        """Return a model's metric, and how far the buckets leave that in doubt. It may warn."""

    @abstractmethod
    def _noise(self, model: int, other: int | None = None) -> SamplingNoise | None:
        """Return the noise of a model's metric, or of that less another model's.

        If it cannot be told, this warns and returns None.
        """

    @abstractmethod
    def _room(self, model: int, value: float, extra_rows: float) -> Margins:
        """Say how far a model's metric could move down and up, given `extra_rows` unseen rows."""

    @abstractmethod
    def _within_range(self, ends: tuple[float, float], models: list[int]) -> tuple[float, float]:
        """Cut an interval to the range of the metric, or for two models, of its differences."""

    @abstractmethod
    def _least_units(self) -> float:
        """Return the number of independent units in the class that has the fewest."""

    # What follows from those

    def value(self, model: int) -> float:
        """Return a model's metric alone."""
        value, _ = self._measured(model)
        return value

    def interval(self, model: int, level: float) -> Estimate:
        """Answer `ComparisonAccumulator.interval`."""
        value = self.value(model)
        noise = None if math.isnan(value) else self._noise(model)
        if noise is None:
            return Estimate(value, math.nan, math.nan, math.nan)
        lower, upper = self._ends(model, value, noise, paired.chance_beyond(level, "two-sided"))
        return Estimate(value, noise.error, lower, upper)

    def _ends(
        self, model: int, value: float, noise: SamplingNoise, chance: float
    ) -> tuple[float, float]:
        """Return the ends of one model's interval. The truth lies past each with this chance."""
        room = self._room(model, value, paired.unseen_rows(paired.UNSEEN_IN_ONE, chance))
        return self._within_range(noise.ends(value, room, chance), [model])

    def difference(self, a: int, b: int, level: float, alternative: str) -> Difference:
        """Answer `ComparisonAccumulator.difference`."""
        value_a, bounds_a = self._measured(a)
        value_b, bounds_b = self._measured(b)
        value = value_a - value_b
        noise = None if math.isnan(value) else self._noise(a, b)
        if noise is None:
            return Difference(value, math.nan, math.nan, math.nan, math.nan)
        if a == b:
            return Difference(0.0, 0.0, 0.0, 0.0, 1.0)

        chance = paired.chance_beyond(level, alternative)
        extra_rows = paired.unseen_rows(self._unseen_in_difference, chance)
        room = self._room(a, value_a, extra_rows).less(self._room(b, value_b, extra_rows))

        def ends_around(centre: float) -> tuple[float, float]:
            lower, upper = noise.ends(centre, room, chance)
            return paired.ends_for_alternative(lower, upper, alternative)

        # With every score kept, the difference would lie between these two.
        least = bounds_a.lower - bounds_b.upper
        most = bounds_a.upper - bounds_b.lower
        if _side_of_zero(*ends_around(least)) != _side_of_zero(*ends_around(most)):
            self._warn_of_buckets(least, most)

        lower, upper = ends_around(value)
        if noise.error == 0:
            # The models may yet differ inside the buckets.
            lower = min(lower, least)
            upper = max(upper, most)
        lower, upper = self._within_range((lower, upper), [a, b])
        p_value = noise.p_value(value, self._least_units(), alternative)
        return Difference(value, noise.error, lower, upper, p_value)

    def _warn_undefined(self, why: str = "one class rests on too few {unit}") -> None:
        """Warn that there is no interval. `why` may have the field `{unit}`."""
        unit = "clusters" if self._clustered else "rows"
        warn(
            f"the {self._title}'s interval is undefined, and so NaN: "
            f"{why.format(unit=unit)}. It needs more {unit} of each class",
            UndefinedMetricWarning,
        )

    def _warn_of_buckets(self, least: float, most: float) -> None:
        """Warn that the verdict depends on the order of the rows inside the buckets."""
        text = (
            "the buckets leave the difference in {title} between {least:.2g} and {most:.2g}, "
            "which could change whether it is beyond noise. To settle it, {remedy}."
        )
        can_adapt = self._settings["adaptive"] is not False
        remedy = say("{narrow_paired_bounds}" if can_adapt else "{narrow_bounds}")
        warn(say(text, title=self._title, least=least, most=most, remedy=remedy), WideBoundsWarning)


def range_for(models: list[int], limits: Bounds) -> Bounds:
    """Return a metric's limits for one model, or for two, those of its differences."""
    least, most = limits
    return limits if len(models) == 1 else Bounds(least - most, most - least)


def cut_to(ends: tuple[float, float], limits: Bounds) -> tuple[float, float]:
    """Return the part of an interval that lies within the limits."""
    lower, upper = ends
    return float(max(lower, limits.lower)), float(min(upper, limits.upper))


def _side_of_zero(lower: float, upper: float) -> tuple[bool, bool]:
    """Say whether an interval lies wholly above 0, and whether wholly below."""
    return lower > 0, upper < 0
