"""A monitor's clock. It goes by what most events say, so that no single host can move it.

Nothing is lost when it errs: events are stored whatever it shows, and it can step back.

It follows a step of up to `max_skew` at once. A longer step is a jump, which it makes only if the
recent times bear it out. Until then the events are "ahead", and they are "refuted" if the stream
goes on without them. A stream is "live" if most recent predictions are stamped near the wall clock,
and then the wall clock is the judge instead.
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

#: Events are taken in chunks of this many, so that one odd event slows only its own chunk.
_CHUNK_EVENTS = 4096
#: How many of the last times it remembers.
_RECENT = 64
#: A running vote stays within this of 0, so that it follows the recent events.
_VOTES = _RECENT // 2
#: Distances past the recent times' median, in units of the gap from their lower quartile to it.
#: If they are evenly spread, the newest is at 2. A time is plausible up to `_PLAUSIBLE`, and the
#: clock steps back only if it is itself beyond `_IMPLAUSIBLE`.
_PLAUSIBLE = 4
_IMPLAUSIBLE = 12
#: A jump away from the wall clock needs half of `Clock.support` events in a row, or at most this.
_MOST_PATIENCE = 20_000
#: Once over `_RECENT` predictions are behind the clock, it reconsiders only once in this many.
_RECONSIDER_EVERY = 8


class ClockLimits(NamedTuple):
    """How far ahead an event may be, and still be believed."""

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
    #: The labels that came without a time. Their entries in `times` are not read.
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
    """The monitor's time, and the evidence for it.

    Times are in microseconds. The fields' names are keys in the saved format.
    """

    time: int | None = None
    #: The newest time of a prediction that it has believed. Labels may have led it further.
    predicted: int = MIN_TIME
    #: The times of the last predictions, and of labels that were not behind the clock.
    recent: deque[int] = field(default_factory=lambda: deque(maxlen=_RECENT))
    #: Running votes on whether predictions are near the wall clock, and whether they are in order.
    #: Each prediction adds 1 for yes, and -1 for no.
    live_votes: int = 0
    order_votes: int = 0
    #: How many events in a row have been too far ahead to believe, and how many were predictions.
    ahead: int = 0
    doubted: int = 0
    #: How many predictions have been refuted, and the longest run of events that was refuted.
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
        """Whether most recent predictions were stamped near the wall clock."""
        return self.live_votes > 0

    def surely_reached(self, skew: int | None) -> int:
        """Give its time, or while the last jump is in doubt, its time before that jump.

        A burst from a host with a wrong clock moves it once, and then no further. So a jump is in
        doubt until it is vouched for, or the stream has gone on from there.
        """
        assert self.time is not None
        if skew is None or self.is_vouched_for or self._has_settled(skew):
            return self.time
        return min(self.jumped_from, self.time)

    def _has_settled(self, skew: int) -> bool:
        """Say whether the stream has gone on by more than `skew` since the last jump."""
        assert self.time is not None
        return self.jumped_from == self.jumped_to or self.time - self.jumped_to > skew

    def take(self, events: EventTimes, limits: ClockLimits) -> ClockResult:
        """Follow some events. If the clock has not started, the first of them must have a time."""
        results = []
        for start in range(0, len(events.times), _CHUNK_EVENTS):
            chunk = EventTimes._make(column[start : start + _CHUNK_EVENTS] for column in events)
            results.append(self._take_steady(chunk, limits) or self._take_each(chunk, limits))
        columns = zip(*results, strict=True)
        return ClockResult(*map(np.concatenate, columns))

    def _take_steady(self, events: EventTimes, limits: ClockLimits) -> ClockResult | None:
        """Follow events that only move the clock on in small steps, all at once.

        This is a fast path. It returns None to leave the events to `_take_each`, which has the
        rules in full, but would add about a sixth to the whole cost of a batch.
        """
        times, wall_times, is_prediction, has_no_time = events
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

        # No event may be a jump, and no prediction may be behind the clock or change a vote.
        is_steady = times <= before + skew
        if self.is_live:
            is_steady &= clock_times <= wall_times + limits.slack
        if is_prediction.any():
            is_near_wall = abs(times - wall_times) <= skew
            keeps_votes = (is_near_wall == self.is_live) & (times >= before - skew)
            is_steady &= keeps_votes | ~is_prediction
            # Only votes that are at their limits are left unchanged by a prediction that agrees.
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
            times=times,
            doubts=np.zeros(len(times), np.int64),
            clock_times=clock_times,
            strays=np.zeros(len(times), bool),
        )

    def _take_each(self, events: EventTimes, limits: ClockLimits) -> ClockResult:
        """Follow events one at a time."""
        times = events.times.tolist()
        wall_times = events.wall_times.tolist()
        is_prediction = events.is_prediction.tolist()
        has_no_time = events.has_no_time.tolist()
        doubts = [0] * len(times)
        strays = [False] * len(times)
        clock_times = []
        for place, wall in enumerate(wall_times):
            if is_prediction[place]:
                strays[place] = self._take_prediction(times[place], wall, limits)
            else:
                if has_no_time[place]:
                    times[place], doubts[place] = self._time_for_label(wall, limits.skew)
                if self.time is None or times[place] > self.time:
                    self._take_label(times[place], wall, limits)
            clock_times.append(self.time)
        return ClockResult(
            np.array(times), np.array(doubts), np.array(clock_times), np.array(strays)
        )

    def _time_for_label(self, wall: int, skew: int | None) -> tuple[int, int]:
        """Give a label a time, and say by how much that is in doubt.

        Only a live stream uses the wall clock's, which would rush a replay to today.
        """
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
        """No more events will come, so believe the last ones if nothing speaks against them.

        `span` is the length of a time window with its delay, or None for a sliding window.
        """
        if self.time is None or not self.ahead:
            return
        last = sorted(list(self.recent)[-self.ahead :])
        limit = _plausible_limit(last, _PLAUSIBLE)
        newest = max(time for time in last if time <= limit)
        would_empty_alone = self.ahead == 1 and span is not None and newest - self.time > span
        is_usual_for_a_wrong_clock = self.ahead <= max(2 * self.longest_refuted, self.patience)
        if self.is_live or would_empty_alone or is_usual_for_a_wrong_clock:
            self._refute()
        else:
            self._jump(max(newest, self.time))

    def _take_prediction(self, time: int, wall: int, limits: ClockLimits) -> bool:
        """Follow one prediction, and return whether it is a stray."""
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
        """Follow one label. Labels often come long after their times, so they only move it on."""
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
            is_believed = self._suits_wall_clock(time, wall, limits.skew, limits.slack)
        else:
            is_believed = is_near or self._is_borne_out(time, wall, limits.skew)
        if not is_believed:
            self.ahead += 1
        elif is_near:
            self.time = time
        else:
            self._jump(time)
        return is_believed

    def _suits_wall_clock(self, time: int, wall: int, skew: int, slack: int) -> bool:
        """Say whether a live stream may move on to a time.

        Within `slack` of the wall clock it may. Up to `skew`, the recent times must agree.
        """
        if time <= wall + slack:
            return True
        if time > wall + skew:
            return False
        return time <= _plausible_limit(sorted(self.recent), _PLAUSIBLE) + slack

    def _is_borne_out(self, time: int, wall: int, skew: int) -> bool:
        """Say whether the stream is sparse enough for this step, or has mostly made it already."""
        assert self.time is not None
        # A stream that has kept to the wall clock has no real gap that leads past it.
        leaves_wall = self.is_vouched_for and abs(self.time - wall) <= skew
        if leaves_wall and self.ahead < min(self.support // 2, _MOST_PATIENCE):
            return False
        recent = sorted(self.recent)
        if time > _plausible_limit(recent, _PLAUSIBLE) + skew:
            return False
        most_are_ahead = recent[len(recent) // 2] > self.time + skew
        return not most_are_ahead or self.ahead >= self.patience

    def _catch_up(self, limits: ClockLimits) -> None:
        """In a stream that is out of order, believe an earlier event that now looks plausible."""
        assert self.time is not None
        if limits.skew is None or self.is_live or self.order_votes > 0 or not self.recent:
            return
        recent = sorted(self.recent)
        limit = _plausible_limit(recent, _PLAUSIBLE)
        newest = max(time for time in recent if time <= limit)
        if newest > self.time + limits.skew and recent[len(recent) // 2] <= self.time:
            believed = sum(self.time + limits.skew < time <= newest for time in recent)
            self.skewed = max(self.skewed - believed, 0)
            self._jump(newest)

    def _jump(self, time: int) -> None:
        """Leap to a time, and start to gather the evidence for and against it."""
        self.jumped_from = time if self.time is None else self.time
        self.jumped_to = time
        self.time = time
        self.support = self.doubted
        self.against = 0
        self.ahead = 0
        self.doubted = 0
        self.is_vouched_for = False
        self.patience -= self.patience // 4  # so that old mistakes are slowly forgotten

    def _step_back(self, time: int) -> None:
        """Return to an earlier time, and ask for more evidence before the next jump."""
        # The predictions that bore out the jump were skewed, unless only labels led the clock on.
        if time < min(self.jumped_to, self.predicted):
            self.skewed += self.support
        self.predicted = min(self.predicted, time)
        self.patience = 2 * max(self.support, self.patience, 1)
        self.support = self.against
        self.against = 0
        self.time = time
        self.jumped_from = time
        self.jumped_to = time

    def _refute(self) -> None:
        """Count the events that were ahead as skewed, since the stream has gone on without them."""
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
        if self.against > _RECENT and self.against % _RECONSIDER_EVERY:
            return
        recent = sorted(self.recent)
        if self.time <= _plausible_limit(recent, _IMPLAUSIBLE) + limits.skew:
            self._catch_up(limits)
            return
        limit = _plausible_limit(recent, _PLAUSIBLE) + limits.skew
        time = max(time for time in recent if time <= limit)
        self._step_back(time)


def _voted(votes: int, is_for: bool) -> int:
    """Add one vote to a running total, which stays within `_VOTES` of 0."""
    if is_for:
        return votes + 1 if votes < _VOTES else votes
    return votes - 1 if votes > -_VOTES else votes


def _plausible_limit(rising: list[int], spreads: int) -> int:
    """Give a limit on plausible times. Only the lower half sets it, as the upper may be wrong."""
    median = rising[len(rising) // 2]
    quartile = rising[len(rising) // 4]
    return median + spreads * (median - quartile)
