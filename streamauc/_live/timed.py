"""The window of the last so much event time."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from streamauc._accumulators.base import Accumulator
from streamauc._arrays import Array, Floats, Ints
from streamauc._buckets.rows import Rows
from streamauc._buckets.store import Store, check_total, smaller_budget
from streamauc._format import settings
from streamauc._format.container import State
from streamauc._format.tables import store_from_state, store_to_state
from streamauc._format.tallies import rows_from_state
from streamauc._inputs import times
from streamauc._inputs.batch import BinaryBatch, in_pieces
from streamauc._inputs.columns import PIECE
from streamauc._inputs.events import usual_event
from streamauc._inputs.labels import BinaryLabels, as_label
from streamauc._inputs.numbers import Place
from streamauc._inputs.options import as_level
from streamauc._inputs.settings import Pins, as_max_buckets, as_pins
from streamauc._live.history import by_pane
from streamauc._live.panes import Panes
from streamauc._live.timeline import Timeline
from streamauc._live.window import Window

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self


class TimeWindow(Accumulator, Window):
    """The rows of the last `span` of event time, in panes of `step` aligned to the epoch.

    >>> window = TimeWindow(span=120, step=60)
    >>> window = window.update([1, 0, 1, 0], [0.1, 0.2, 0.3, 0.6], timestamp=[0, 60, 70, 80])
    >>> window.auc(), window.update(1, 0.9, timestamp=125).auc()
    (0.25, 0.75)

    Args:
        span: A timedelta or seconds, as are `step` and `delay`: a whole number of steps.
        delay: The window ends this long before the newest pane. Newer panes are kept, so that
            their labels can mature, but not yet reported.
        max_buckets: For each pane, and for the window. The others are as for `BinaryAccumulator`.

    Time moves only with the newest timestamp, or with `advance`. A query costs O(buckets), and the
    first after a change of pane O(buckets x log panes), amortised.
    """

    _KIND = "time_window"

    def __init__(
        self,
        span: timedelta | float,
        step: timedelta | float,
        *,
        delay: timedelta | float = 0,
        max_buckets: int | None = 8_192,
        pos_label: float | str | None = None,
        ignore_label: float | str | None = None,
        thresholds: ArrayLike = (),
    ) -> None:
        super().__init__()
        self._labels = BinaryLabels(
            as_label(pos_label, "pos_label"), as_label(ignore_label, "ignore_label")
        )
        self._pins = Pins(as_pins(thresholds))
        self._line = Timeline(
            times.as_duration(span, "span"),
            times.as_duration(step, "step"),
            times.as_duration(delay, "delay", zero=True),
            Panes(self._pins.grid(as_max_buckets(max_buckets))),
        )

    @property
    def _store(self) -> Store:
        return self._line.inside()

    def update(
        self, y_true: Any, y_score: Any, sample_weight: Any = None, *, timestamp: Any = None
    ) -> Self:
        """Add a batch or a single row, in any order of time. Amortised O(1) per row.

        `timestamp` is epoch seconds, datetimes or datetime64s: one for each row or one for all,
        and now by default. Rows too old for the window are counted in `late`. A batch with a bad
        value, or a timestamp far in the future, raises ValueError and changes nothing.
        """
        with self._lock:
            line = self._line
            if sample_weight is None and (event := usual_event(self._labels, y_true, y_score)):
                time = times.as_time(timestamp)
                line.check_jumps([time // line.step])
                line.add_one(event[0], event[1], None, time)
                return self
            batch = BinaryBatch(self._labels, y_true, y_score, sample_weight)
            stamps, met = times.times_for(batch.truth, timestamp), set()

            def read(place: Place) -> tuple[Rows, Ints]:
                rows = batch.read(place)
                if isinstance(stamps, int):
                    panes = np.full(len(rows.scores), stamps // line.step)
                    met.update(panes[:1].tolist())
                else:
                    panes = (
                        times.as_times(place.keep(stamps.piece(place.start)), place) // line.step
                    )
                    met.update(np.unique(panes).tolist())
                return rows, panes

            pieces = in_pieces(batch.truth.size, PIECE, read)
            line.check_jumps(sorted(met))
            self._labels = batch.labels
            for rows, panes in pieces:
                line.add(rows, panes)
        return self

    def _file(self, score: float, positive: bool, weight: float | None, time: int) -> bool:
        return self._line.add_one(score, positive, weight, time)

    def advance(self, timestamp: Any = None) -> Self:
        """Move on to `timestamp`, or to now, while the stream is quiet. Time never goes back."""
        with self._lock:
            self._line.advance(times.as_time(timestamp) // self._line.step)
        return self

    def history(self, *, level: float = 0.95) -> dict[str, Array]:
        """Columns with a row for each pane inside, oldest first, ready for a DataFrame.

        They are `time` (the pane's start, in UTC), the keys of `BinaryAccumulator.summary`, and
        `ci_lower` and `ci_upper` at this `level`. What is undefined is NaN.
        """
        with self._lock:
            self._line.settle()
            panes, reported = self._line.panes.copy(), self._line.reported
        return by_pane(panes, reported, self._line.step, as_level(level))

    def summary(self, *, threshold: float | None = None) -> dict[str, float]:
        """As for `BinaryAccumulator`, and the rows outside: `delayed`, `aged_out` and `late`."""
        with self._lock:
            figures, line = super().summary(threshold=threshold), self._line
            delayed = sum(line.panes.rows.values()) - figures["n"]
            outside = {"delayed": delayed, "aged_out": line.aged_out, "late": line.late}
        return figures | {name: float(count) for name, count in outside.items()}

    @property
    def late(self) -> int:
        """The rows that were already too old for the window when they came."""
        return self._line.late

    @property
    def span(self) -> timedelta:
        return timedelta(microseconds=self._line.span)

    @property
    def step(self) -> timedelta:
        return timedelta(microseconds=self._line.step)

    @property
    def delay(self) -> timedelta:
        return timedelta(microseconds=self._line.delay)

    @property
    def max_buckets(self) -> int | None:
        return self._line.panes.grid.max_buckets

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The pinned thresholds, those of a monitor's alerts included, in rising order."""
        return tuple(self._pins.thresholds.tolist())

    def _pin(self, thresholds: Floats) -> None:
        with self._lock:
            if new := np.setdiff1d(thresholds, self._line.panes.grid.pins).tolist():
                pins = Pins(np.union1d(self._pins.thresholds, new))
                self._line.settle()
                panes = Panes(pins.grid(self.max_buckets))
                for pane, store in self._line.panes.stores():
                    if store.table().level:
                        raise ValueError(
                            f"the window's rows already share buckets, so {new} cannot be pinned "
                            "now; create the window with those in thresholds=[...]"
                        )
                    panes.put(pane, store)
                self._pins, self._line = pins, self._line.holding(panes)

    def copy(self) -> Self:
        with self._lock:
            twin = self._twin()
            self._line.settle()
            twin._line = self._line.holding(self._line.panes.copy())
        return twin

    def _clear(self) -> None:
        self._labels, line = replace(self._labels, negative=None), self._line
        self._line = Timeline(line.span, line.step, line.delay, Panes(line.panes.grid))

    def __repr__(self) -> str:
        options = "pos_label", "ignore_label", "thresholds"
        text = self._describe("n", "positives", "negatives", "late", unless_unset=options)
        delay = f" delay={self.delay}" * bool(self.delay)
        return text.replace(" ", f" span={self.span} step={self.step}{delay} ", 1)

    def _settings(self) -> dict[str, Any]:
        names = "span", "step", "delay", "pos_label", "ignore_label", "thresholds"
        return {name: getattr(self, name) for name in names}

    def _absorb(self, other: Self) -> None:
        labels, lines = self._labels.merged(other._labels), (self._line, other._line)
        for line in lines:
            line.settle()
        check_total(sum(line.seen for line in lines))
        budget = smaller_budget(self.max_buckets, other.max_buckets)
        self._line = Timeline.merged(*lines, self._pins.grid(budget))
        self._labels = labels

    def _state(self) -> State:
        line = self._line
        line.settle()
        return {
            **{name: getattr(line, name) for name in _TIMELINE},
            "max_buckets": self.max_buckets,
            **settings.labels_to_state(self._labels),
            "thresholds": self._pins.thresholds,
            "panes": sorted(line.panes.rows),
            "tables": [store_to_state(store) for _, store in line.panes.stores()],
        }

    def _restore(self, state: State) -> None:
        self._labels, self._pins = (
            settings.labels_from_state(state),
            Pins(as_pins(state["thresholds"])),
        )
        panes = Panes(self._pins.grid(as_max_buckets(state["max_buckets"])))
        span, step, delay, late, aged_out = (rows_from_state(state[name]) for name in _TIMELINE[:5])
        self._line = line = Timeline(span, step, delay, panes)
        if state["newest"] is not None:
            line.advance(int(state["newest"]))
        line.late, line.aged_out = late, aged_out
        for pane, table in zip(state["panes"], state["tables"], strict=True):
            if type(pane) is not int or pane not in line.kept or pane in panes.rows:
                raise ValueError("a pane lies outside the window")
            panes.put(pane, store_from_state(table, panes.grid))


_TIMELINE = ("span", "step", "delay", "late", "aged_out", "newest")
