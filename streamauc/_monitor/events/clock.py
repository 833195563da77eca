"""A monitor's clock. It goes by what most events say, so that no single host can move it.

Nothing is lost when it errs: events are stored whatever it shows, and it can step back.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Bools, Ints
from streamauc._inputs.times import SECOND
from streamauc._monitor.events.records import MIN_TIME

#: The default `max_skew`. Without one, a stream is still called live within this of the wall clock.
USUAL_SKEW = 600 * SECOND

_BLOCK = 4096
_RECENT = 64
#: A running vote stays within this of 0, so that it follows the recent events.
_VOTES = _RECENT // 2
#: A time is plausible up to this many times the recent times' lower spread past their median. In a
#: steady or shuffled stream, the newest is at 2. The clock steps back only from beyond the second.
_PLAUSIBLE = 4
_IMPLAUSIBLE = 12
#: So many events in a row take even a long live stream into the future.
_MOST_PATIENCE = 20_000


class ClockLimits(NamedTuple):
    #: `max_skew`, or None to believe every time.
    skew: int | None
    #: How far past the wall clock one event may take a live stream without emptying its window.
    slack: int


class EventTimes(NamedTuple):
    """What the clock needs to know of some events."""

    times: Ints
    #: The wall clock's time when each was logged.
    wall_times: Ints
    is_prediction: Bools
    #: The labels that need a time.
    has_no_time: Bools


class ClockResult(NamedTuple):
    """What the clock made of some events."""

    #: Each event's time. A label that had none has been given one.
    times: Ints
    #: For such a label, how much earlier it would be if the clock's last jump were wrong.
    doubts: Ints
    #: The clock's time once each had come.
    clock_times: Ints
    #: The predictions that were well behind a stream which is otherwise in order.
    strays: Bools


@dataclass
class Clock:
    """Times are in microseconds."""

    time: int | None = None
    #: The newest time of a prediction that it has believed. Labels may have led it further.
    predicted: int = MIN_TIME
    #: The times of the last predictions, and of labels that were not behind the clock.
    recent: deque[int] = field(default_factory=lambda: deque(maxlen=_RECENT))
    #: Running votes on whether predictions are near the wall clock, and whether they are in order.
    live_votes: int = 0
    order_votes: int = 0
    #: The last events in a row that were too far ahead to believe, and the predictions among them.
    ahead: int = 0
    doubted: int = 0
    #: The predictions that stayed too far ahead, and the most such events that came in a row.
    skewed: int = 0
    longest_refuted: int = 0
    #: The times before and after the last jump.
    jumped_from: int = 0
    jumped_to: int = 0
    #: The predictions since the last jump that have borne it out, and those that were behind it.
    support: int = 0
    against: int = 0
    #: Whether the caller or the wall clock has vouched for the time since then.
    is_vouched_for: bool = False
    #: How many events in a row a jump needs. It grows each time that the clock must step back.
    patience: int = 0

    def __post_init__(self) -> None:
        self.recent = deque(self.recent, _RECENT)

    @property
    def is_live(self) -> bool:
        return self.live_votes > 0

    def surely_reached(self, skew: int | None) -> int:
        """Give its time, or the one before the last jump until it has gone on from there.

        A burst from a host with a wrong clock moves it once, and then no further.
        """
        assert self.time is not None
        if skew is None or self.is_vouched_for or self._has_settled(skew):
            return self.time
        return min(self.jumped_from, self.time)

    def _has_settled(self, skew: int) -> bool:
        assert self.time is not None
        return self.jumped_from == self.jumped_to or self.time - self.jumped_to > skew

    def take(self, stamps: EventTimes, limits: ClockLimits) -> ClockResult:
        """Follow some events. No label without a time may come before the first time."""
        parts = []
        for start in range(0, len(stamps.times), _BLOCK):
            block = EventTimes._make(column[start : start + _BLOCK] for column in stamps)
            parts.append(self._take_steady(block, limits) or self._take_each(block, limits))
        return ClockResult(*map(np.concatenate, zip(*parts, strict=True)))

    def _take_steady(self, stamps: EventTimes, limits: ClockLimits) -> ClockResult | None:
        """A fast path, for events that only move the clock on in small steps.

        It returns None to leave them to `_take_each`, which would take a fifth of their whole cost.
        """
        times, wall_times, is_prediction, has_no_time = stamps
        skew = limits.skew
        if self.time is None or skew is None or self.ahead or len(times) < _RECENT:
            return None
        is_sure = self.is_vouched_for or (self._has_settled(skew) and not self.against)
        if has_no_time.any() and not (self.is_live or is_sure):
            return None
        times = np.where(has_no_time, wall_times if self.is_live else self.time, times)
        clock_times = np.maximum(np.maximum.accumulate(times), self.time)
        before = np.append(self.time, clock_times[:-1])
        if not self.is_live:
            times = np.where(has_no_time, clock_times, times)
        is_steady = times <= before + skew
        if self.is_live:
            is_steady &= clock_times <= wall_times + limits.slack
        if is_prediction.any():
            is_near_wall = abs(times - wall_times) <= skew
            keeps_votes = (is_near_wall == self.is_live) & (times >= before - skew)
            is_steady &= keeps_votes | ~is_prediction
            is_steady &= abs(self.live_votes) == self.order_votes == _VOTES
        if not is_steady.all():
            return None

        self.time = int(clock_times[-1])
        self.predicted = int(times[is_prediction].max(initial=self.predicted))
        self.recent.extend(times[is_prediction | (times > before)][-_RECENT:].tolist())
        self.support += int(np.count_nonzero(is_prediction))
        if self.is_live and is_prediction.any():
            self.is_vouched_for = True
        return ClockResult(
            times, np.zeros(len(times), np.int64), clock_times, np.zeros(len(times), bool)
        )

    def _take_each(self, stamps: EventTimes, limits: ClockLimits) -> ClockResult:
        times, wall_times, is_prediction, has_no_time = stamps
        given = times.tolist()
        doubts = [0] * len(given)
        clock_times = []
        strays = []
        events = zip(wall_times.tolist(), is_prediction.tolist(), has_no_time.tolist(), strict=True)
        for place, (wall, predicts, needs_time) in enumerate(events):
            if predicts:
                if self._take_prediction(given[place], wall, limits):
                    strays.append(place)
            else:
                if needs_time:
                    given[place], doubts[place] = self._time_for_label(wall, limits.skew)
                if self.time is None or given[place] > self.time:
                    self._take_label(given[place], wall, limits)
            clock_times.append(self.time)
        is_stray = np.zeros(len(given), bool)
        is_stray[strays] = True
        return ClockResult(np.array(given), np.array(doubts), np.array(clock_times), is_stray)

    def _time_for_label(self, wall: int, skew: int | None) -> tuple[int, int]:
        """Give a time and its doubt. The wall clock would rush a replay to today."""
        assert self.time is not None
        if self.is_live:
            return wall, 0
        earliest = self.surely_reached(skew)
        if self.against and not self.is_vouched_for:
            earliest = min(earliest, self.recent[-1])
        return self.time, self.time - earliest

    def advance(self, time: int) -> None:
        """Move on to a time that the caller vouches for."""
        if self.time is None or time >= self.time:
            self.time = time
            self.is_vouched_for = True
            if self.ahead and time >= self.recent[-1]:
                self.ahead = 0
                self.doubted = 0

    def end_input(self, span: int | None) -> None:
        """No more events will come, so believe the last ones if nothing speaks against them."""
        if self.time is None or not self.ahead:
            return
        last = sorted(list(self.recent)[-self.ahead :])
        fence = _fence(last, _PLAUSIBLE)
        newest = max(time for time in last if time <= fence)
        would_empty_alone = self.ahead == 1 and span is not None and newest - self.time > span
        is_usual_for_a_wrong_clock = self.ahead <= max(2 * self.longest_refuted, self.patience)
        if self.is_live or would_empty_alone or is_usual_for_a_wrong_clock:
            self._refute()
        else:
            self._jump(max(newest, self.time))

    def _take_prediction(self, time: int, wall: int, limits: ClockLimits) -> bool:
        """Return whether it is a stray."""
        skew = USUAL_SKEW if limits.skew is None else limits.skew
        self.recent.append(time)
        self.live_votes = _voted(self.live_votes, abs(time - wall) <= skew)
        if self.time is None:
            self._jump(time)
        assert self.time is not None
        if self.live_votes > 0 and self.time > wall + skew and limits.skew is not None:
            self._step_back(wall)

        is_in_order = time >= self.predicted - skew
        self.order_votes = _voted(self.order_votes, is_in_order)
        if time < self.time - skew:
            self.predicted = max(self.predicted, time)
            self._refute()
            self._weigh_against(limits)
            return not is_in_order and self.order_votes > 0
        if not self._follow(time, wall, limits):
            self.doubted += 1
            return False
        self.predicted = max(self.predicted, time)
        self._refute()
        self.support += 1
        if self.live_votes == _VOTES:
            self.is_vouched_for = True
        return False

    def _take_label(self, time: int, wall: int, limits: ClockLimits) -> None:
        """Labels often come long after their times, so they can only move the clock on."""
        self.recent.append(time)
        if self.time is None:
            self._jump(time)
        else:
            self._follow(time, wall, limits)

    def _follow(self, time: int, wall: int, limits: ClockLimits) -> bool:
        """Move on to a time if it can be believed, and return whether it can."""
        assert self.time is not None
        if time <= self.time:
            return True
        if limits.skew is None:
            self.time = time
            return True
        is_near = time <= self.time + limits.skew
        if self.live_votes > 0:
            is_believed = time <= wall + limits.slack or (
                time <= wall + limits.skew
                and time <= _fence(sorted(self.recent), _PLAUSIBLE) + limits.slack
            )
        else:
            is_believed = is_near or self._is_borne_out(time, wall, limits.skew)
        if not is_believed:
            self.ahead += 1
        elif is_near:
            self.time = time
        else:
            self._jump(time)
        return is_believed

    def _is_borne_out(self, time: int, wall: int, skew: int) -> bool:
        """Say whether the stream is sparse enough for this step, or has mostly made it already."""
        assert self.time is not None
        # A stream that has kept to the wall clock has no real gap that leads past it.
        leaves_wall = self.is_vouched_for and abs(self.time - wall) <= skew
        if leaves_wall and self.ahead < min(self.support // 2, _MOST_PATIENCE):
            return False
        recent = sorted(self.recent)
        if time > _fence(recent, _PLAUSIBLE) + skew:
            return False
        most_are_ahead = recent[len(recent) // 2] > self.time + skew
        return not most_are_ahead or self.ahead >= self.patience

    def _catch_up(self, limits: ClockLimits) -> None:
        """In a stream that is out of order, believe an earlier event that now looks plausible."""
        assert self.time is not None
        if limits.skew is None or self.is_live or self.order_votes > 0 or not self.recent:
            return
        recent = sorted(self.recent)
        fence = _fence(recent, _PLAUSIBLE)
        newest = max(time for time in recent if time <= fence)
        if newest > self.time + limits.skew and recent[len(recent) // 2] <= self.time:
            believed = sum(self.time + limits.skew < time <= newest for time in recent)
            self.skewed = max(self.skewed - believed, 0)
            self._jump(newest)

    def _jump(self, time: int) -> None:
        self.jumped_from = time if self.time is None else self.time
        self.jumped_to = time
        self.time = time
        self.support = self.doubted
        self.against = 0
        self.ahead = 0
        self.doubted = 0
        self.is_vouched_for = False
        self.patience -= self.patience // 4

    def _step_back(self, time: int) -> None:
        if time < min(self.jumped_to, self.predicted):  # or else only labels have led it on
            self.skewed += self.support
        self.predicted = min(self.predicted, time)
        self.patience = 2 * max(self.support, self.patience, 1)
        self.support = self.against
        self.against = 0
        self.time = time
        self.jumped_from = time
        self.jumped_to = time

    def _refute(self) -> None:
        """The stream has gone on without the events that were ahead."""
        if self.ahead:
            self.skewed += self.doubted
            self.longest_refuted = max(self.longest_refuted, self.ahead)
            self.ahead = 0
            self.doubted = 0

    def _weigh_against(self, limits: ClockLimits) -> None:
        """Count a prediction that is behind, and step back if the last jump now looks wrong."""
        assert self.time is not None
        self.against += 1
        if limits.skew is None or self.is_vouched_for or self.against < self.support:
            return
        # In a shuffled stream nearly every event is behind, so look only now and then.
        if self.against > _RECENT and self.against % 8:
            return
        recent = sorted(self.recent)
        if self.time <= _fence(recent, _IMPLAUSIBLE) + limits.skew:
            self._catch_up(limits)
            return
        fence = _fence(recent, _PLAUSIBLE) + limits.skew
        time = max(time for time in recent if time <= fence)
        self._step_back(time)


def _voted(votes: int, is_for: bool) -> int:
    if is_for:
        return votes + 1 if votes < _VOTES else votes
    return votes - 1 if votes > -_VOTES else votes


def _fence(rising: list[int], spreads: int) -> int:
    """Give a limit on plausible times. Only the lower half sets it, as the upper may be wrong."""
    median = rising[len(rising) // 2]
    quartile = rising[len(rising) // 4]
    return median + spreads * (median - quartile)
