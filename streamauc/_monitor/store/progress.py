"""How far a monitor has come: the small values that a store keeps beside its tables."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from streamauc._format.container import Tree
from streamauc._inputs import times
from streamauc._monitor.events.clock import Clock
from streamauc._monitor.events.ids import HASHES
from streamauc._monitor.events.lags import LabelWatermark, Lags
from streamauc._monitor.events.outcomes import EventCounts, Losses
from streamauc._monitor.events.records import MAX_TIME, MIN_TIME
from streamauc._monitor.store.record_table import IndexState


@dataclass
class IdSample:
    """Which ids are kept while more would wait than `max_pending` allows."""

    #: Predictions are kept if their id's hash is under this.
    cutoff: int = HASHES
    #: The predictions that have come since it last moved.
    offered: int = 0
    #: The lowest that it has been while the labels of evicted ids may still come, and until when.
    label_cutoff: int = HASHES
    label_cutoff_until: int = MIN_TIME


@dataclass
class AlertProgress:
    """How far the alerts have been checked."""

    #: The last pane at which the span was judged, and the same for the newest scores.
    rows_pane: int | None = None
    scores_pane: int | None = None
    #: The rows that have come into the window since, where no later check is sure to see them.
    new_rows: int = 0
    #: The clock's time when the last label came.
    last_label: int = 0


@dataclass
class DeletionEvidence:
    """What has happened since old events were last deleted."""

    first_arrival: int = 0
    predictions: int = 0
    #: The lowest that the clock has been, and the span's last pane.
    lowest_time: int = MAX_TIME
    lowest_pane: int = MAX_TIME


@dataclass
class Housekeeping:
    """What belongs to one file, and starts afresh when a saved monitor is opened."""

    index: IndexState = field(default_factory=IndexState)
    evidence: DeletionEvidence = field(default_factory=DeletionEvidence)
    #: A sliding window's rows, and how often any of them has been changed or taken back.
    last_rows: int = 0
    last_rows_edits: int = 0


@dataclass
class Progress:
    """Times are in microseconds."""

    #: The number of the last event.
    arrivals: int = 0
    counts: EventCounts = field(default_factory=EventCounts)
    clock: Clock = field(default_factory=Clock)
    #: Events before this time have timed out.
    oldest_waiting: int = MIN_TIME
    #: Whether the last prediction came without a time, and the pauses of `Timeout`.
    is_unstamped: bool = False
    pauses: list[list[int]] = field(default_factory=list)
    #: The clock's time when the input last ended.
    input_ended: int = MIN_TIME
    #: What the first events have settled for all: the negative label, an example of a group...
    facts: dict[str, str] = field(default_factory=dict)
    #: If the window came with rows, the pane before which its span may not end.
    earliest_end: int | None = None
    #: The first and last pane of each stretch whose labels were missed, and came as a backfill.
    backfills: list[list[int]] = field(default_factory=list)
    frontier: LabelWatermark = field(default_factory=LabelWatermark)
    lags: Lags = field(default_factory=Lags)
    losses: Losses = field(default_factory=Losses)
    sample: IdSample = field(default_factory=IdSample)
    checked: AlertProgress = field(default_factory=AlertProgress)
    housekeeping: Housekeeping = field(default_factory=Housekeeping)

    def encode(self) -> Tree:
        tree: Tree = _encoded(self)
        return tree

    @classmethod
    def decode(cls, tree: Tree) -> Progress:
        """Raise ValueError or TypeError unless each value is of its field's sort."""
        progress: Progress = _decoded(cls(), tree)
        clock = progress.clock
        for time in (clock.time or 0, progress.checked.last_label, *clock.recent):
            times.check_saved(time)
        for pause in progress.pauses:
            start, end = pause
            if not times.check_saved(start) <= times.check_saved(end):
                raise ValueError("a pause ends before it starts")
        return progress


def _encoded(value: Any) -> Any:
    if isinstance(value, Lags):
        return value.encode()
    if hasattr(value, "__dataclass_fields__"):
        return {name: _encoded(own) for name, own in vars(value).items()}
    if isinstance(value, dict):
        return sorted(map(list, value.items()))
    return list(value) if isinstance(value, deque) else value


def _decoded(default: Any, saved: Any) -> Any:
    """Read a saved value, which must be of the same sort as its default. None stands for an int."""
    if isinstance(default, Lags):
        return Lags.decode(saved)
    if hasattr(default, "__dataclass_fields__"):
        values = {name: _decoded(own, saved[name]) for name, own in vars(default).items()}
        return type(default)(**values)
    if default is None and saved is None:
        return None
    sort = type(0 if default is None else _encoded(default))
    is_in_range = not isinstance(saved, int) or MIN_TIME <= saved <= MAX_TIME
    is_alike = type(saved) is sort
    if not (is_alike and is_in_range):
        raise ValueError(f"it has the impossible value {saved!r:.60}")
    return dict(saved) if isinstance(default, dict) else saved
