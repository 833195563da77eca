"""What has become of each event, and what is being lost.

`EventCounts` has the totals behind `Monitor.counts`. An event's outcome follows from its record's
flags, and from its age. `Losses` has the recent rates behind `Monitor.problems`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from streamauc._messages import TemplatedText, say
from streamauc._monitor.events.records import (
    CONFLICT,
    CORRECTED,
    FINISHED,
    LABELLED,
    LATE,
    PREDICTED,
    WHOLE,
)

#: A loss is a problem once it is over this share of the recent events.
_TOLERATED = 0.05
#: Events count half as much after this many more.
_HALF_LIFE = 1000
#: In a large store, the half-life is instead the number of its records divided by this.
_PARTS_OF_STORE = 30


@dataclass
class EventCounts:
    """How many events have had each outcome. The fields' names are keys in the saved format."""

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
    #: The rows whose label has been corrected, and the duplicates that were a different prediction
    #: for an id which had no label yet.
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

        `is_young` says that they are within the timeout. `rows_wait` says that the monitor has a
        `timeout_label`, so that even a labelled row counts only once its timeout has passed.
        """
        if flags & FINISHED:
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


class _ProblemKind(NamedTuple):
    """One way to lose events, and the sentence that tells of it."""

    #: The events of which it is a share: "predictions" or "labels".
    among: str
    text: str


# These keys are public, as `Monitor.PROBLEMS`, and are saved in `Losses.recent`.
_KINDS = {
    "unmatched": _ProblemKind(
        "labels",
        "{share} of recent labels are unmatched, as no prediction with their id is stored; check "
        "that both spell their ids alike, that every prediction is logged, and that "
        "{label_timeout} is long enough",
    ),
    "unlabelled": _ProblemKind(
        "predictions",
        "{share} of recent predictions expired unmatched, with no label within {label_timeout}; "
        "check that their labels are logged or raise {label_timeout}, or if no label means a "
        "negative, set {timeout_label}",
    ),
    "late": _ProblemKind(
        "labels",
        "{share} of recent labels are late, as they came over {label_timeout} after their "
        "predictions; raise {label_timeout}, or check the clock of their sender",
    ),
    "too_old": _ProblemKind(
        "labels",
        "{share} of recent rows came too late for the window and its history; check their "
        "senders' clocks, or set {delay} or {keep} to hold rows for longer",
    ),
    "skewed": _ProblemKind(
        "predictions",
        "{share} of recent predictions are skewed: their times are far from those of the rest, so "
        "they lie outside the span; fix their sender's clock or time zone, or if it is right, "
        "raise {max_skew}",
    ),
    "future": _ProblemKind(
        "predictions",
        "{share} of recent predictions are stamped over {max_skew} ahead of this machine's clock, "
        "and the monitor follows them; check the clocks and time zones on both sides",
    ),
    "conflict": _ProblemKind(
        "predictions",
        "{share} of recent predictions are in conflict with an earlier one that has the same id "
        "and no label yet, so they do not count; give each prediction an id of its own",
    ),
    "evicted": _ProblemKind(
        "predictions",
        "{share} of recent predictions were evicted, as more ids wait than {max_pending} allows, "
        "so the results rest on a fair sample of the ids; raise {max_pending} or shorten "
        "{label_timeout}",
    ),
}
PROBLEM_KINDS = tuple(_KINDS)


class Problem(TemplatedText):
    """A sentence that says what is being lost, why, and what to do about it.

    `Losses.problems` makes these, and sets their attributes.
    """

    #: One of `PROBLEM_KINDS`.
    kind: str
    #: The share of the recent predictions or labels that is lost, and about how many those are.
    share: float
    events: float


@dataclass
class Losses:
    """Counts of events and of losses, in which the recent ones weigh most."""

    #: By "predictions", "labels" or the kind of problem. This name is a key in the saved format.
    recent: dict[str, float] = field(default_factory=dict)

    def add(self, counts: Mapping[str, int], records: int) -> None:
        """Take the new "predictions" and "labels", and the losses by kind.

        A count is negative where a loss has been made good. Labels age only as more labels come,
        so that a fault in a nightly file is still reported the next evening. `records` is the
        number that the store has.
        """
        half_life = max(_HALF_LIFE, records // _PARTS_OF_STORE)
        for name in ("predictions", "labels", *_KINDS):
            among = _KINDS[name].among if name in _KINDS else name
            halvings = counts.get(among, 0) / half_life
            value = self.recent.get(name, 0.0) * 0.5**halvings + counts.get(name, 0)
            self.recent[name] = max(value, 0.0)

    def problems(self) -> list[Problem]:
        """Give a problem for each kind of loss that is over the tolerated share."""
        found = []
        for name, kind in _KINDS.items():
            lost = self.recent.get(name, 0.0)
            share = lost / max(self.recent.get(kind.among, 0.0), lost, 1.0)
            if share > _TOLERATED:
                message = say(kind.text, share=f"{share:.0%}")
                problem = Problem(message)
                vars(problem).update(vars(message))  # keep its template, for rewording
                problem.kind = name
                problem.share = share
                problem.events = lost
                found.append(problem)
        return found
