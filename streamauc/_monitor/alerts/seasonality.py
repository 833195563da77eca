"""What is usual for scores at each hour of the day and of the week.

A reference has no times. It is the mixture of its days and nights, and may be like neither. But if
a whole day of the stream adds up to the reference, that day's hours are healthy ones, and later
hours can be set beside them. So the seasonality is learned in three stages:

1. Nothing is known, and panes are set beside the reference.
2. A day has added up to the reference. Its hours are usual for now.
3. A week has added up to it. That settles the usual day, and the hours of the week that are unlike
   it. Nothing is learned after this, so neither a break nor a slow drift can become usual.

Hours "add up" to the reference if their summed histogram is near it, by the population stability
index (PSI). A "break" is a stretch of unhealthy scores. Hours are counted from the epoch, and an
array of 24 or of 168 holds an hour at its number modulo that.
"""

from __future__ import annotations

import base64
import zlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Bools, Floats, Ints
from streamauc._caching import cached
from streamauc._format.container import Tree
from streamauc._inputs.times import SECOND
from streamauc._monitor.alerts import histograms

HOUR = 3600 * SECOND
#: In hours.
DAY = 24
WEEK = 7 * DAY
#: A whole week, and the hour that is being filled.
_RECENT = WEEK + 1
#: From noon on Friday to noon on Monday, UTC, as hour 0 began a Thursday. That has the weekend of
#: nearly any time zone.
_WEEKEND = range(36, 108)
#: If the weekend has a share s of the rows, it is 1/s times as far from a weekday as the reference
#: is. These are guesses at 1/s, for shares from two thirds down to a seventh.
_WEEKEND_REACHES = (1.5, 2.5, 3.5, 5.0, 7.0)
#: The most numbers that a saved histogram may have. It leaves room for the bins that ties add.
_MOST_BINS = 32

# The next three are shares of the alert's limit for the PSI.
#: A day, or a week, must add up to within this of the reference.
_DAY_ADDS_UP = 0.5
#: If a usual day is known, a week must also be as near as that day is, or else within this.
_WEEK_ADDS_UP = 0.1
#: Two hours within this of each other count as the same.
_SAME = 0.25
#: P values: under the first a difference is likely, and under the second all but certain.
_LIKELY = 0.01
_CERTAIN = 1e-4
#: In `_commonest`, the first healthy day gets these extra votes. So it beats a break of four days
#: (3 + 2.5 to 4), but if it was in a weekend, it loses to the weekdays (2 + 2.5 to 5).
_FIRST_DAY_VOTES = 2.5


class PaneHistogram(NamedTuple):
    """A histogram of scores, and the times between which they came, in microseconds."""

    histogram: Floats
    start: int
    end: int


class Expectations(NamedTuple):
    """The histograms that healthy scores of some time may be like."""

    #: Whether the reference is one of them, since nothing better is known.
    includes_reference: bool
    #: Those of this time of day, or of the week.
    usual: list[Floats]
    #: Scores like these start no alarm, but do not end one either.
    excusable: list[Floats]
    #: The sum of a usual day whose hours are all alike. Weekends may make the reference unlike it.
    steady: Floats | None = None


@dataclass(frozen=True, eq=False)
class Seasonality:
    """What is known of one group's hours. Each array has a histogram for each hour."""

    #: The end of the newest pane that it has seen.
    until: int = 0
    #: Until it is settled, the hours up to that time.
    recent: Floats | None = None
    #: The usual day, and whether its hours differ enough to matter.
    day: Floats | None = None
    varies: bool = False
    #: The hours of the week that are unlike the usual day. The others are empty.
    odd_hours: Floats | None = None
    #: Whether it has reached stage 3, and so learns no more.
    settled: bool = False

    # Learning

    def after(
        self, pane: PaneHistogram, reference: Floats, limit: float, least_rows: float
    ) -> Seasonality:
        """Take the newest pane. One that it has seen changes nothing.

        Args:
            pane: It is no longer than a day.
            reference: The reference's histogram.
            limit: The PSI over which a drift matters.
            least_rows: A pane with fewer cannot tell that the stream is as it was.
        """
        if not self.fits(reference):
            return Seasonality().after(pane, reference, limit, least_rows)
        if self.settled:
            return self
        if self.recent is None or abs(pane.end - self.until) > WEEK * HOUR:
            recent = np.zeros((_RECENT, len(reference)))
        elif pane.end <= self.until:
            return self
        else:
            recent = self.recent.copy()
            recent[np.arange(_hour_after(self.until), _hour_after(pane.start)) % _RECENT] = 0

        learned = self
        if histograms.rows(pane.histogram) >= least_rows:
            week = _period_before(recent, pane, WEEK)
            if _repeats(week, pane, limit) and self._is_healthy_week(week, pane, reference, limit):
                return self._settled_by(week, reference, limit)
            day = _period_before(recent, pane, DAY)
            if self.day is None and _repeats(day, pane, limit) and _adds_up(day, reference, limit):
                learned = replace(self, day=day, varies=_varies(day, limit))
        return replace(learned, until=pane.end, recent=_with_pane(recent, pane))

    def fits(self, reference: Floats) -> bool:
        """Whether it has the bins of this reference."""
        arrays = (self.recent, self.day, self.odd_hours)
        return all(hours is None or hours.shape[1] == len(reference) for hours in arrays)

    def _is_healthy_week(
        self, week: Floats, pane: PaneHistogram, reference: Floats, limit: float
    ) -> bool:
        """Whether the week before a pane adds up to the reference, with no break going on."""
        if not _adds_up(week, reference, limit):
            return False
        if self.day is None:
            return True
        of_week = histograms.psi_beyond_noise(week.sum(axis=0), reference)
        of_day = histograms.psi_beyond_noise(self.day.sum(axis=0), reference)
        if of_week > max(of_day, _WEEK_ADDS_UP * limit):
            return False
        hours = pane.start // HOUR - np.arange(1, DAY + 1)
        changed = [
            histograms.differ(week[hours % WEEK], self.day[(hours + shift) % DAY], limit, _CERTAIN)
            for shift in (-1, 0, 1)
        ]
        if not np.all(changed, axis=0).any():
            return True
        # Either the last day or the first had a break. The reference may tell which.
        last_day = histograms.psi_beyond_noise(week[hours % WEEK].sum(axis=0), reference)
        return max(last_day, 0) < of_day

    def _settled_by(self, week: Floats, reference: Floats, limit: float) -> Seasonality:
        """Settle the usual day, and the hours of the week that are unlike it, by a healthy week."""
        days = week.reshape(7, DAY, -1)
        commonest = _commonest(days, self.day, limit)
        is_odd = _widened(histograms.differ(days, commonest, _SAME * limit, _LIKELY))
        is_usual = ~is_odd & (histograms.rows(days) > 0)
        day = histograms.weighed(days, is_usual / np.maximum(is_usual.sum(axis=0), 1))
        day = _as_saved(np.where(day.any(axis=1, keepdims=True), day, commonest))

        varies = _varies(day, limit)
        if not is_odd.any():
            return Seasonality(day=day if varies else None, varies=varies, settled=True)
        odd_hours = week * is_odd.reshape(WEEK, 1)
        return Seasonality(day=day, varies=varies, odd_hours=odd_hours, settled=True)

    # Expecting

    def expectations(
        self, start: int, end: int, reference: Floats, least_rows: float
    ) -> Expectations:
        """Say what healthy scores between two times may be like."""
        if self.day is None or not self.fits(reference):
            return Expectations(includes_reference=True, usual=[], excusable=[])
        of_day = _expected(self.day, start, end, least_rows)
        periods = [self.day] if self.varies else []
        usual = [of_day] if self.varies and of_day is not None else []
        includes_reference = not usual

        hours, _ = _hours_between(start - HOUR, end + HOUR)
        if self.odd_hours is not None and self.odd_hours[hours % WEEK].any():
            is_odd = self.odd_hours.any(axis=1, keepdims=True)
            week = np.where(is_odd, self.odd_hours, np.tile(self.day, (7, 1)))
            periods.append(week)
            of_week = _expected(week, start, end, least_rows)
            if of_week is not None:
                usual.append(of_week)

        excusable = _an_hour_off(periods, start, end, least_rows)
        whole_day = self.day.sum(axis=0)
        if not self.settled and of_day is not None:
            if _is_suspect(of_day, whole_day, reference):
                excusable.append(reference)
            if np.isin(hours % WEEK, _WEEKEND).any():
                excusable += _likely_weekends(of_day, whole_day, reference)
        steady = None if self.varies else whole_day
        return Expectations(includes_reference, usual, excusable, steady)

    # Saving

    @cached
    def encoded(self) -> Tree:
        """All of it as JSON values."""
        tree: Tree = {"until": self.until, "varies": self.varies, "settled": self.settled}
        arrays = {"recent": self.recent, "day": self.day, "odd_hours": self.odd_hours}
        for name, hours in arrays.items():
            if hours is not None:
                packed = zlib.compress(hours.astype("<f4").tobytes())
                tree[name] = base64.b64encode(packed).decode()
        return tree

    @classmethod
    def decode(cls, tree: Tree) -> Seasonality:
        """Read what `encoded` has given."""
        seasonality = cls(
            until=int(tree["until"]),
            recent=_decode_hours(tree.get("recent"), _RECENT),
            day=_decode_hours(tree.get("day"), DAY),
            varies=bool(tree["varies"]),
            odd_hours=_decode_hours(tree.get("odd_hours"), WEEK),
            settled=bool(tree["settled"]),
        )
        vars(seasonality)["encoded"] = tree  # so that only what changes is compressed again
        return seasonality

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Seasonality) and self.encoded == other.encoded


def _decode_hours(text: str | None, count: int) -> Floats | None:
    """Unpack and check the histograms of `count` hours, if any were saved."""
    if text is None:
        return None
    try:
        packed = zlib.decompressobj().decompress(base64.b64decode(text), 4 * count * _MOST_BINS)
    except zlib.error:
        raise ValueError("an alert's hours cannot be read") from None
    hours = np.frombuffer(packed, "<f4").reshape(count, -1)
    if not (np.isfinite(hours) & (hours >= 0)).all():
        raise ValueError("an alert's hours have an impossible count")
    return hours.astype(np.float64)


def _as_saved(hours: Floats) -> Floats:
    """Round as saving does, so that a restart changes nothing."""
    return hours.astype(np.float32).astype(np.float64)


def _hour_after(time: int) -> int:
    """Give the first hour that starts at this time or later."""
    return -(-time // HOUR)


def _hours_between(start: int, end: int) -> tuple[Ints, Floats]:
    """Give the hours that these times touch, and how much of each lies between them."""
    hours = np.arange(start // HOUR, _hour_after(end))
    inside = np.minimum(end, (hours + 1) * HOUR) - np.maximum(start, hours * HOUR)
    return hours, inside / HOUR


def _with_pane(recent: Floats, pane: PaneHistogram) -> Floats:
    """Add a pane to the recent hours, in the place of older ones. A long one is spread evenly."""
    hours, parts = _hours_between(pane.start, pane.end)
    is_new = hours * HOUR >= pane.start
    recent = recent.copy()
    recent[hours[is_new] % _RECENT] = 0
    recent[hours % _RECENT] += np.outer(parts / parts.sum(), pane.histogram)
    return _as_saved(recent)


def _period_before(recent: Floats, pane: PaneHistogram, length: int) -> Floats:
    """Give the day or the week of whole hours before a pane."""
    hours = pane.start // HOUR - np.arange(1, length + 1)
    period = np.empty((length, recent.shape[1]))
    period[hours % length] = recent[hours % _RECENT]
    return period


def _expected(period: Floats, start: int, end: int, least_rows: float) -> Floats | None:
    """Give what a day or a week has between these times, or near them if it has too few rows."""
    for margin in (0, HOUR, 2 * HOUR):
        hours, parts = _hours_between(start - margin, end + margin)
        histogram = histograms.weighed(period, np.bincount(hours % len(period), parts, len(period)))
        if histograms.rows(histogram) >= least_rows:
            return histogram
    return None


def _an_hour_off(periods: list[Floats], start: int, end: int, least_rows: float) -> list[Floats]:
    """Give what some days or weeks have an hour before and after these times.

    The morning may come an hour sooner or later, as when the clocks change.
    """
    found = []
    for period in periods:
        for shift in (-HOUR, HOUR):
            histogram = _expected(period, start + shift, end + shift, least_rows)
            if histogram is not None:
                found.append(histogram)
    return found


def _repeats(period: Floats, pane: PaneHistogram, limit: float) -> bool:
    """Whether a pane is like the start of the period before it.

    A break that began during the period and goes on fails this, however little it has added yet.
    """
    hours, parts = _hours_between(pane.start, pane.end)
    if not period[hours[0] % len(period)].any():
        return False
    earlier = histograms.weighed(period[hours % len(period)], parts)
    return not histograms.differ(pane.histogram, earlier, limit, _LIKELY)


def _adds_up(period: Floats, reference: Floats, limit: float) -> bool:
    """Whether the hours of a day or a week, taken together, are like the reference."""
    return histograms.psi_beyond_noise(period.sum(axis=0), reference) <= _DAY_ADDS_UP * limit


def _varies(day: Floats, limit: float) -> bool:
    """Whether a day's hours differ by enough to matter: many of them a little, or one clearly."""
    whole = day.sum(axis=0)
    # If the hours differ as a whole, ask for no p value. Otherwise the 24 tests share the chance.
    chance = 1.0 if histograms.are_mixed(day, _LIKELY) else _LIKELY / DAY
    return bool(histograms.differ(day, whole, _SAME * limit, chance).any())


def _commonest(days: Floats, first_day: Floats | None, limit: float) -> Floats:
    """For each hour, pick the day that most others are like."""
    candidates = days if first_day is None else np.concatenate([days, first_day[None]])
    alike = ~histograms.differ(candidates[:, None], days, _SAME * limit, _LIKELY)
    votes = (alike & (histograms.rows(days) > 0)).sum(axis=1).astype(np.float64)
    votes[len(days) :] += _FIRST_DAY_VOTES
    # An hour with few rows is like any other, so it must not win by that.
    sizes = histograms.rows(candidates)
    votes[(sizes == 0) | (sizes < np.median(sizes, axis=0) / 2)] = -1
    return np.asarray(candidates[votes.argmax(axis=0), np.arange(DAY)])


def _widened(is_odd: Bools) -> Bools:
    """Take the two hours on each side of an odd one for odd too, since noise hides some."""
    return np.asarray(np.any([np.roll(is_odd, shift) for shift in range(-2, 3)], axis=0))


def _is_suspect(hours: Floats, whole_day: Floats, reference: Floats) -> bool:
    """Whether the first day would add up better, had these hours been like the reference.

    They may then have had a short break, which later days need not repeat.
    """
    mended = whole_day - hours + histograms.with_shares(hours, histograms.shares(reference))
    mended = np.maximum(mended, 0)
    return bool(histograms.psi(mended, reference) < histograms.psi(whole_day, reference))


def _likely_weekends(hours: Floats, whole_day: Floats, reference: Floats) -> list[Floats]:
    """Guess at a weekend that has not been seen yet: it has what the reference has beyond a day."""
    if not histograms.are_mixed(np.stack([whole_day, reference]), _LIKELY):
        return []
    lacking = histograms.shares(reference) - histograms.shares(whole_day)
    usual = histograms.shares(hours)
    # The weekend may change these hours by as much as the day, or in the same proportions.
    in_proportion = lacking * usual / np.maximum(histograms.shares(whole_day), 1e-9)
    guesses = [
        np.maximum(usual + reach * change, 0)
        for reach in _WEEKEND_REACHES
        for change in (lacking, in_proportion)
    ]
    return [histograms.with_shares(hours, guess) for guess in guesses if guess.any()]
