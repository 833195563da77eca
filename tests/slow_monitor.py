"""A slow model of a monitor's rules, which works from the whole list of events.

It stores nothing, deletes nothing and shares no code with the library. Times are in seconds.
"""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Event:
    """A prediction has a score, a label has a label, and a whole row has both."""

    id: object
    time: float
    score: float | None = None
    label: int | None = None


@dataclass
class Row:
    time: float
    score: float
    arrival: int
    #: Its labels, in the order of their times, each with its place among all events.
    labels: list = field(default_factory=list)


@dataclass
class Model:
    timeout: float
    relabel: bool = True
    timeout_label: int | None = None

    def outcome(self, events, now):
        """Give the rows that count, as (time, score, label) in the order joined, and the counts."""
        rows, lone_labels, late = self._join(events)
        counts = Counter(waiting=0, matched=0, expired=0, evicted=0, late=late)
        counts["predictions"] = sum(event.score is not None for event in events)
        counts["labels"] = sum(event.label is not None for event in events)
        for time in lone_labels:
            counts["expired" if now - time > self.timeout else "waiting"] += 1

        counted = []
        for row in sorted(rows, key=self._moment_joined):
            has_timed_out = now - row.time > self.timeout
            label = self.timeout_label
            if row.labels:
                label, _ = row.labels[-1 if self.relabel else 0]
            if not has_timed_out and (self.timeout_label is not None or not row.labels):
                counts["waiting"] += 2 if row.labels else 1
                continue
            counts["matched" if row.labels else "expired"] += 1
            if label is not None:
                counted.append((row.time, row.score, label))

        in_rows = sum(2 if row.labels else 1 for row in rows)
        counts["duplicate"] = (
            counts["predictions"] + counts["labels"] - in_rows - len(lone_labels) - late
        )
        return counted, dict(counts)

    @staticmethod
    def _moment_joined(row):
        first_label = min((arrival for _, arrival in row.labels), default=0)
        return max(row.arrival, first_label)

    def _join(self, events):
        rows = []
        by_id = {}
        whole_rows = set()
        for arrival, event in enumerate(events):
            if event.score is None or event.label is None:
                by_id.setdefault(str(event.id), []).append((event, arrival))
                continue
            fields = str(event.id), event.time, event.score, event.label
            if event.id is None or fields not in whole_rows:
                rows.append(Row(event.time, event.score, arrival, [(event.label, arrival)]))
            whole_rows.add(fields)

        lone_labels = []
        late = 0
        for own in by_id.values():
            new_rows, early, too_late = self._join_one_id(own)
            rows += new_rows
            late += len({(event.time, event.label) for event in too_late})
            # Labels of one id that wait together are one wait, and the rest are duplicates.
            first = None
            for event in early:
                if first is None or event.time - first > self.timeout:
                    first = event.time
                    lone_labels.append(first)
        return rows, lone_labels, late

    def _join_one_id(self, events):
        def order(item):
            event, arrival = item
            rivals = [a for e, a in events if e.score is not None and e.time == event.time]
            is_first_prediction = bool(rivals) and arrival == rivals[0]
            return event.time, not is_first_prediction, arrival

        rows = []
        early = []
        late = []
        for event, arrival in sorted(events, key=order):
            is_open = bool(rows) and event.time - rows[-1].time <= self.timeout
            if event.score is None:
                if is_open:
                    rows[-1].labels.append((event.label, arrival))
                elif rows:
                    late.append(event)
                else:
                    early.append((event, arrival))
                continue
            is_repeat = any(
                (e.time, e.score) == (event.time, event.score) for e, a in events if a < arrival
            )
            is_in_conflict = is_open and not rows[-1].labels
            if is_repeat or is_in_conflict:
                continue
            near = [(e, a) for e, a in early if event.time - e.time <= self.timeout]
            early = [item for item in early if item not in near]
            rows.append(Row(event.time, event.score, arrival, [(e.label, a) for e, a in near]))
        return rows, [event for event, _ in early], late
