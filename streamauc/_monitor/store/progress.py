"""How far a monitor has come: the small values that a store keeps beside its tables.

Each field is saved under its own name, so to rename one is to change the format.
"""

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
    #: The predictions that have come since the cutoff last moved.
    offered: int = 0
    #: The cutoff for labels. It stays at the lowest `cutoff` until this time, as the labels of
    #: evicted predictions may still come.
    label_cutoff: int = HASHES
    label_cutoff_until: int = MIN_TIME


@dataclass
class AlertProgress:
    """How far the alerts have been checked."""

    #: The last pane at which the span was judged, and the same for the newest scores.
    rows_pane: int | None = None
    scores_pane: int | None = None
    #: The rows since the last check. In a time window, only those in the span last judged count.
    new_rows: int = 0
    #: The clock's time when the last label came.
    last_label: int = 0


@dataclass
class DeletionEvidence:
    """What has happened since old events were last deleted. See `pipeline/retention.py`."""

    #: The number of the last event before that deletion, and how many predictions have followed.
    first_arrival: int = 0
    predictions: int = 0
    #: The lowest that the clock has been, and the lowest that the span's last pane has been.
    lowest_time: int = MAX_TIME
    lowest_pane: int = MAX_TIME


@dataclass
class Housekeeping:
    """What belongs to one file, and starts afresh when a saved monitor is opened."""

    index: IndexState = field(default_factory=IndexState)
    evidence: DeletionEvidence = field(default_factory=DeletionEvidence)
    #: How many rows a sliding window's table has, and how often any was changed or taken back.
    last_rows: int = 0
    last_rows_edits: int = 0


@dataclass
class Progress:
    """All of those values. Times are in microseconds."""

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
    #: What the first events have settled for all later ones, each as a `key_text`: the
    #: "negative_label", an example of the "groups" or the "classes", a comparison's sort of
    #: "clusterings", and the "scales" of multiclass scores.
    facts: dict[str, str] = field(default_factory=dict)
    #: If the window came with rows, the pane before which its span may not end.
    earliest_end: int | None = None
    #: The first and last pane of each stretch whose labels were missed, and came as a backfill.
    backfills: list[list[int]] = field(default_factory=list)
    #: The newest prediction that has a label.
    frontier: LabelWatermark = field(default_factory=LabelWatermark)
    lags: Lags = field(default_factory=Lags)
    losses: Losses = field(default_factory=Losses)
    sample: IdSample = field(default_factory=IdSample)
    checked: AlertProgress = field(default_factory=AlertProgress)
    housekeeping: Housekeeping = field(default_factory=Housekeeping)

    def encode(self) -> Tree:
        """Give all the fields as JSON values."""
        tree: Tree = _encoded(self)
        return tree

    @classmethod
    def decode(cls, tree: Tree) -> Progress:
        """Read what `encode` has given. An impossible value raises ValueError or TypeError."""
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
    """Turn a field's value into JSON values. A dict becomes a sorted list of pairs."""
    if isinstance(value, Lags):
        return value.encode()
    if hasattr(value, "__dataclass_fields__"):
        return {name: _encoded(part) for name, part in vars(value).items()}
    if isinstance(value, dict):
        return sorted(map(list, value.items()))
    if isinstance(value, deque):
        return list(value)
    return value


def _decoded(default: Any, saved: Any) -> Any:
    """Read a saved value, which must have the type that its field's default is saved as.

    A field whose default is None holds an int or None.
    """
    if isinstance(default, Lags):
        return Lags.decode(saved)
    if hasattr(default, "__dataclass_fields__"):
        values = {name: _decoded(part, saved[name]) for name, part in vars(default).items()}
        return type(default)(**values)
    if default is None and saved is None:
        return None
    expected_type: type = int if default is None else type(_encoded(default))
    is_in_range = not isinstance(saved, int) or MIN_TIME <= saved <= MAX_TIME
    has_expected_type = type(saved) is expected_type
    if not (has_expected_type and is_in_range):
        raise ValueError(f"it has the impossible value {saved!r:.60}")
    return dict(saved) if isinstance(default, dict) else saved
