"""What has become of each event. That follows from its record's flags, and from its age."""

from __future__ import annotations

from dataclasses import dataclass

from streamauc._monitor.records import CONFLICT, CORRECTED, LABELLED, LATE, PREDICTED, SPENT, WHOLE


@dataclass
class Counts:
    predictions: int = 0
    labels: int = 0
    #: Pairs, each of which is two events. The next four count single events.
    matched: int = 0
    waiting: int = 0
    expired: int = 0
    evicted: int = 0
    late: int = 0
    #: The records that wait, which `max_pending` limits.
    waiting_ids: int = 0
    #: Labels that have no prediction, and predictions that timed out without a label.
    unmatched_labels: int = 0
    expired_predictions: int = 0
    #: The rows whose label has been corrected, and the duplicates that are rival predictions.
    corrected: int = 0
    conflicting: int = 0
    #: The rows that the window has counted, and those that were too old for its span by then.
    rows: int = 0
    late_rows: int = 0

    @property
    def duplicate(self) -> int:
        """The events that are in no record, or only in its history."""
        single = self.waiting + self.expired + self.evicted + self.late
        return self.predictions + self.labels - 2 * self.matched - single

    def add(self, flags: int, count: int, *, is_young: bool, rows_wait: bool) -> None:
        """Count some records with these flags, or with a negative `count` take them back.

        `is_young` says that they are within the timeout, and `rows_wait` that rows wait it out.
        """
        if flags & SPENT:
            return
        self.conflicting += count * (flags // CONFLICT)
        if flags & CORRECTED:
            self.corrected += count
        if flags & LATE:
            self.late += count
            return
        is_row = flags & WHOLE == WHOLE
        if is_row and not (is_young and rows_wait):
            self.matched += count
        elif is_young:
            self.waiting += 2 * count if is_row else count
            self.waiting_ids += count
        else:
            self.expired += count
            if flags & PREDICTED:
                self.expired_predictions += count
        if flags & WHOLE == LABELLED:
            self.unmatched_labels += count
