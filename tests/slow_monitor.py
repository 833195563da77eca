"""A slow model of a monitor's rules, which works from the whole list of events.

It stores nothing, deletes nothing and shares no code with the library. Times are in seconds.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple


@dataclass(frozen=True)
class Event:
    """A prediction has a score, a label has a label, and a whole row has both."""

    id: object
    time: float
    score: float | None = None
    label: int | None = None
    #: Its place among all events, which the model fills in.
    arrival: int = 0

    @property
    def has_score(self):
        return self.score is not None

    @property
    def has_label(self):
        return self.label is not None


@dataclass
class Row:
    """A prediction, and its labels in the order of their times."""

    prediction: Event
    labels: list = field(default_factory=list)

    @property
    def events(self):
        """How many events it counts for. Further labels are duplicates."""
        return 2 if self.labels else 1

    @property
    def joined(self):
        """The arrival of the event that completed it."""
        first_label = min((label.arrival for label in self.labels), default=0)
        return max(self.prediction.arrival, first_label)


class CountedRow(NamedTuple):
    """A row as the window gets it."""

    time: float
    score: float
    label: int


@dataclass
class Joined:
    """What some events come to."""

    rows: list = field(default_factory=list)
    #: The labels that wait for a prediction, and those that came too long after one.
    lone_labels: list = field(default_factory=list)
    late_labels: list = field(default_factory=list)


@dataclass
class Model:
    """The rules, with a monitor's settings."""

    timeout: float
    relabel: bool = True
    timeout_label: int | None = None

    def outcome(self, events, now):
        """Give the rows that count, in the order in which they were joined, and the counts."""
        joined = self._join(events)
        counts = Counter(waiting=0, matched=0, expired=0, evicted=0, late=len(joined.late_labels))
        counts["predictions"] = sum(event.has_score for event in events)
        counts["labels"] = sum(event.has_label for event in events)
        for label in joined.lone_labels:
            counts["waiting" if self._is_in_time(label.time, now) else "expired"] += 1

        counted = []
        for row in sorted(joined.rows, key=lambda row: row.joined):
            must_wait = self.timeout_label is not None or not row.labels
            if must_wait and self._is_in_time(row.prediction.time, now):
                counts["waiting"] += row.events
                continue
            counts["matched" if row.labels else "expired"] += 1
            label = self._label_of(row)
            if label is not None:
                counted.append(CountedRow(row.prediction.time, row.prediction.score, label))

        in_rows = sum(row.events for row in joined.rows)
        accounted_for = in_rows + len(joined.lone_labels) + len(joined.late_labels)
        counts["duplicate"] = counts["predictions"] + counts["labels"] - accounted_for
        return counted, dict(counts)

    def _is_in_time(self, earlier, later):
        return later - earlier <= self.timeout

    def _label_of(self, row):
        if not row.labels:
            return self.timeout_label
        return row.labels[-1].label if self.relabel else row.labels[0].label

    def _join(self, events):
        joined = Joined()
        by_id = {}
        whole_rows = set()
        for arrival, event in enumerate(events):
            event = replace(event, arrival=arrival)
            if not (event.has_score and event.has_label):
                by_id.setdefault(str(event.id), []).append(event)
                continue
            fields = (str(event.id), event.time, event.score, event.label)
            if event.id is None or fields not in whole_rows:
                joined.rows.append(Row(event, [event]))
            whole_rows.add(fields)

        for events_of_id in by_id.values():
            of_id = self._join_one_id(events_of_id)
            joined.rows += of_id.rows
            joined.lone_labels += of_id.lone_labels
            joined.late_labels += of_id.late_labels
        return joined

    def _join_one_id(self, events):
        rows = []
        early = []
        late = {}
        for event in _in_order(events):
            is_open = bool(rows) and self._is_in_time(rows[-1].prediction.time, event.time)
            if event.has_label:
                if is_open:
                    rows[-1].labels.append(event)
                elif rows:
                    late[event.time, event.label] = event  # a repeat of one is a duplicate
                else:
                    early.append(event)
                continue
            is_in_conflict = is_open and not rows[-1].labels
            if is_in_conflict or _is_repeat(event, events):
                continue
            near = [label for label in early if self._is_in_time(label.time, event.time)]
            early = [label for label in early if label not in near]
            rows.append(Row(event, near))

        # Labels of one id that wait together are one wait, and the rest are duplicates.
        lone = []
        for label in early:
            if not lone or not self._is_in_time(lone[-1].time, label.time):
                lone.append(label)
        return Joined(rows, lone, list(late.values()))


def _in_order(events):
    """Sort by time and arrival, but put the first prediction of each time before all the rest."""
    first_predictions = {}
    for event in events:
        if event.has_score:
            first_predictions.setdefault(event.time, event)

    def order(event):
        is_first_prediction = event is first_predictions.get(event.time)
        return event.time, not is_first_prediction, event.arrival

    return sorted(events, key=order)


def _is_repeat(prediction, events):
    earlier = [event for event in events if event.arrival < prediction.arrival]
    return any(
        event.time == prediction.time and event.score == prediction.score for event in earlier
    )
