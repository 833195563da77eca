"""A monitor's clock: what expires, is filed and is checked as checked events come."""

from __future__ import annotations

from streamauc._inputs import times
from streamauc._inputs.events import Id
from streamauc._live.join import Join
from streamauc._live.sliding import SlidingWindow
from streamauc._live.timed import TimeWindow
from streamauc._live.watch import Watch

# Alerts on a sliding window are checked this many times in its length.
_SLIDING_LOOKS = 10
_LEAST_REACH = 600 * times.SECOND


class Engine:
    CLOCK = ("now", "live", "last_label", "unchecked")

    def __init__(self, window: SlidingWindow | TimeWindow, join: Join, watch: Watch) -> None:
        self.window, self.join, self.watch = window, join, watch
        #: The newest event time, and whether the last prediction took it from the wall clock.
        self.now: int | None = None
        self.live = False
        self.last_label = 0
        #: The rows filed in a sliding window since its last check.
        self.unchecked = 0
        # A clock that is far enough ahead would time out every later event as it came.
        self._reach = max(join.timeout, _LEAST_REACH)
        if isinstance(window, TimeWindow) and join.timeout_label is not None:
            line = window._line
            if join.timeout > line.span + line.delay - line.step:
                raise ValueError(
                    "with timeout_label, a row counts only after label_timeout, when it would be "
                    f"too old for this window; set delay to {join.timeout / 1e6:g} s, rounded up "
                    "to whole steps"
                )

    def check_jumps(self, stamps: list[int]) -> None:
        if ahead := sorted(stamp for stamp in stamps if self.now is None or stamp > self.now):
            times.check_jumps(self.now, ahead, self._reach)
            if isinstance(self.window, TimeWindow):
                line = self.window._line
                line.check_jumps([stamp // line.step for stamp in ahead])

    def pair(
        self, key: Id, score: float, weight: float | None, label: int, time: int, live: bool
    ) -> None:
        self.live = live
        self.last_label = now = self.advance(time)
        self.join.pair(key, score, weight, label, time, now, self._file)
        self.watch.check_silence(0, now, labelled=True)

    def prediction(
        self, key: Id, score: float, weight: float | None, time: int, live: bool
    ) -> None:
        self.live = live
        self.join.prediction(key, score, weight, time, self.advance(time), self._file)

    def label(self, key: Id, label: int, time: int | None) -> None:
        if time is None:
            # The wall clock would rush a replay to today. Before any time, 0 stands in for one.
            time = times.now() if self.live else self.now
        if time is None:
            self.join.label(key, label, 0, 0, self._file)
            return
        self.last_label = now = self.advance(time)
        self.join.label(key, label, time, now, self._file)
        self.watch.check_silence(0, now, labelled=True)

    def advance(self, time: int) -> int:
        """Return the time that it is then, which never goes back."""
        if self.now is None:
            self.last_label = time
            self.join.date(time)
        elif time <= self.now:
            return self.now
        self.now, window = time, self.window
        if isinstance(window, TimeWindow):
            line = window._line
            # Checking before the window moves on means that its newest pane is complete.
            if line.newest is not None and time // line.step > line.newest and self.watch.on_window:
                self.join.expire((line.newest + 1) * line.step, self._file)
                self.check()
            self.join.expire(time, self._file)
            line.advance(time // line.step)
        else:
            self.join.expire(time, self._file)
        self.watch.check_silence(time - self.last_label, time)
        return time

    def check(self) -> None:
        window = self.window
        looks = window.span // window.step if isinstance(window, TimeWindow) else _SLIDING_LOOKS
        self.watch.check_window(window._store, looks, self.now or 0)

    def _file(self, score: float, positive: bool, weight: float | None, time: int) -> bool:
        window = self.window
        in_time = window._file(score, positive, weight, time)
        if isinstance(window, SlidingWindow) and self.watch.on_window:
            self.unchecked += 1
            if self.unchecked * _SLIDING_LOOKS >= window.size:
                self.unchecked = 0
                self.check()
        return in_time
