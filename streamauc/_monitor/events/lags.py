"""How long labels have lately taken to come, for each class.

A time window's span waits that long for each pane. Here a label's "lag" counts from the end of its
prediction's pane, and its "class" is its text. `pipeline/slow_labels.py` works out the lags, and
decides which are counted.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamauc._arrays import Array, Bools, Ints
from streamauc._monitor.events.records import MIN_TIME
from streamauc._sketch.key_arrays import factorized

#: The lag of a label that came after its prediction, but before their pane's end.
WITHIN_PANE = 1
#: A pane is ready once it is older than this share of each class's lags.
_SHARE = 0.95
#: Lags are counted in bins, of which this many lie between a lag and its double.
_BINS_TO_DOUBLE = 8
#: No bin's number reaches this, since a lag has at most 63 bits, and each bit has 8 bins.
_MOST_BINS = 512


@dataclass
class _Bin:
    """Counts like lags in two periods of arrival: the current one, and the one before it.

    A period is at least as long as the lags, so a weekly file of slow labels is remembered until
    the next, however many quick ones come between. The fields are saved in this order.
    """

    start: int
    period: int
    longest: int = 0
    current: int = 0
    previous: int = 0

    def move_to(self, now: int) -> None:
        """Start a new period if the current one is over by this time."""
        periods = (now - self.start) // self.period
        if periods > 0:
            self.previous = self.current if periods == 1 else 0
            self.current = 0
            self.start += periods * self.period

    def rate_at(self, now: int) -> float:
        """Estimate the labels per microsecond, over one period's length back from `now`.

        That stretch has all of the current period so far, and the end of the previous one.
        """
        remembered = 1 - max(now - self.start, 0) / self.period
        return (self.current + remembered * self.previous) / self.period


@dataclass
class _ClassLags:
    """The recent lags of one class, and the wait that covers most of them."""

    #: When its last label arrived. Its lags age only as new ones come, so a rare class keeps them.
    latest: int
    bins: dict[int, _Bin] = field(default_factory=dict)
    wait: int = 0

    def update_wait(self) -> None:
        """Forget old lags, and set the wait to the `_SHARE` quantile of the rest."""
        for number, counts in list(self.bins.items()):
            counts.move_to(self.latest)
            if counts.current == counts.previous == 0:
                del self.bins[number]
        rising = [self.bins[number] for number in sorted(self.bins)]
        rates = np.cumsum([counts.rate_at(self.latest) for counts in rising])
        self.wait = rising[int(np.searchsorted(rates, _SHARE * rates[-1]))].longest


@dataclass
class LabelWatermark:
    """The newest prediction that has a label. A label for an older one is slower than others.

    The labels that come between one prediction and the next are one "turn", and are compared only
    with earlier turns. So a file that is logged after all its predictions may be in any order.
    The fields' names are keys in the saved format.
    """

    #: That prediction's time, by the labels of earlier turns and by all labels.
    settled: int = MIN_TIME
    newest: int = MIN_TIME
    #: The last label's turn, which is how many predictions had come before it.
    turn: int = 0

    def are_behind(self, times: Ints, predictions_before: Ints) -> Bools:
        """Take new labels, and say which have been overtaken by those of newer predictions.

        `times` has their predictions' times, and `predictions_before` has how many predictions had
        come before each label.
        """
        if len(times) == 0:
            return np.zeros(0, bool)
        newest = np.maximum.accumulate(np.append(self.newest, times))
        first_of_turn = predictions_before.searchsorted(predictions_before)
        settled = np.where(predictions_before == self.turn, self.settled, newest[first_of_turn])
        self.settled = int(settled[-1])
        self.newest = int(newest[-1])
        self.turn = int(predictions_before[-1])
        return np.asarray(times < settled)


class Lags:
    """The recent lags of all classes. Times are in microseconds."""

    def __init__(self) -> None:
        self._classes: dict[str, _ClassLags] = {}

    def add(self, classes: Array, lags: Ints, clock_times: Ints, shortest_period: int) -> None:
        """Count some labels' lags, given the clock's time when each label came.

        A bin's period is the longest lag that it can hold, but at least `shortest_period`.
        """
        if len(lags) == 0:
            return
        lags = np.maximum(lags, 0)
        names, class_numbers = factorized(classes)
        bin_numbers = np.ceil(np.log2(lags + 1) * _BINS_TO_DOUBLE).astype(np.int64)
        periods = np.maximum(2 ** (bin_numbers / _BINS_TO_DOUBLE), shortest_period).astype(np.int64)
        starts = clock_times - clock_times % periods

        # The labels that share a class, a bin and a period are counted together, as one run.
        order, firsts = _runs(class_numbers * _MOST_BINS + bin_numbers, starts)
        examples = order[firsts].tolist()
        sizes = np.diff(firsts, append=len(order)).tolist()
        longest_lags = np.maximum.reduceat(lags[order], firsts).tolist()
        latest_times = np.maximum.reduceat(clock_times[order], firsts).tolist()
        runs = zip(examples, sizes, longest_lags, latest_times, strict=True)
        for example, size, longest, latest in runs:
            name = names[class_numbers[example]]
            class_lags = self._classes.setdefault(name, _ClassLags(latest))
            class_lags.latest = max(class_lags.latest, latest)
            empty = _Bin(int(starts[example]), int(periods[example]))
            counts = class_lags.bins.setdefault(int(bin_numbers[example]), empty)
            counts.move_to(latest)
            counts.current += size
            counts.longest = max(counts.longest, longest)
        for name in names.tolist():
            self._classes[name].update_wait()

    def wait(self, since: int) -> int:
        """Give the age at which a pane is ready, by the classes that have had a label `since`."""
        waits = [
            class_lags.wait for class_lags in self._classes.values() if class_lags.latest >= since
        ]
        return max(waits, default=0)

    def step_back(self, now: int) -> None:
        """The clock has gone back to this time, so no label can have come after it."""
        for class_lags in self._classes.values():
            class_lags.latest = min(class_lags.latest, now)
            for counts in class_lags.bins.values():
                counts.start = min(counts.start, now - now % counts.period)

    def encode(self) -> list[list[Any]]:
        """Give each class's name, latest arrival, wait and bins."""
        saved = []
        for name, class_lags in sorted(self._classes.items()):
            bins = []
            for number, counts in sorted(class_lags.bins.items()):
                bins.append([number, *vars(counts).values()])
            saved.append([name, class_lags.latest, class_lags.wait, bins])
        return saved

    @classmethod
    def decode(cls, saved: list[list[Any]]) -> Lags:
        """Read what `encode` has given."""
        lags = cls()
        for name, latest, wait, saved_bins in saved:
            bins = {number: _Bin(*map(int, values)) for number, *values in saved_bins}
            if any(counts.period <= 0 for counts in bins.values()):
                raise ValueError("its lags are impossible")
            lags._classes[name] = _ClassLags(int(latest), bins, int(wait))
        return lags


def _runs(keys: Ints, starts: Ints) -> tuple[Ints, Ints]:
    """Give the order that sorts by key and start, and the places in it where a new pair begins."""
    order = np.lexsort((starts, keys))
    is_first = np.ones(len(order), bool)
    is_first[1:] = (np.diff(keys[order]) != 0) | (np.diff(starts[order]) != 0)
    return order, np.flatnonzero(is_first)
