"""Deletes old events and counts.

This is the one step that cannot be undone, so it does not trust the clock of the moment. It goes by
the lowest that the clock has been over many predictions, and the more it would delete, the more of
those it needs.
"""

from streamauc._inputs import times
from streamauc._monitor.clock import USUAL_SKEW
from streamauc._monitor.ledger import Ledger
from streamauc._monitor.progress import Evidence
from streamauc._monitor.span import Span, follows_labels

_LEAST_EVIDENCE = 1000
#: Past the wall clock, the times are those of a simulation or else wrong.
_LEAST_IN_FUTURE = 100_000
#: The clock must also run on for one such part of `label_timeout`, which by default is a day. The
#: machine's own clock may be wrong, and that leaves time to put it right.
_PARTS_OF_TIMEOUT = 30


def note_evidence(ledger: Ledger, span: Span | None) -> None:
    """Take where the clock and the span are now."""
    evidence = ledger.progress.housekeeping.evidence
    surely_reached = ledger.progress.clock.surely_reached(ledger.rules.max_skew)
    evidence.lowest_time = min(evidence.lowest_time, surely_reached)
    if span is not None:
        evidence.lowest_pane = min(evidence.lowest_pane, span.end)


def delete_what_is_old(ledger: Ledger) -> None:
    """Call this once for a commit, so that no call's events can delete each other."""
    progress = ledger.progress
    evidence = progress.housekeeping.evidence
    is_in_future = evidence.lowest_time > times.now() + USUAL_SKEW
    if evidence.predictions < (_LEAST_IN_FUTURE if is_in_future else _LEAST_EVIDENCE):
        return
    assert progress.clock.time is not None
    if progress.clock.time - evidence.lowest_time < ledger.rules.label_timeout // _PARTS_OF_TIMEOUT:
        return
    span = ledger.span()
    step = ledger.setup.step
    oldest = min(ledger.timeout.oldest_at(evidence.lowest_time), progress.oldest_waiting)
    timed_out = ledger.panes.undisturbed(oldest // step, evidence.first_arrival)
    first_kept = oldest // step if span is None else _first_pane_needed(ledger)

    doomed = sum(timed_out.values()) + ledger.panes.rows_without_records(first_kept)
    if 2 * evidence.predictions < doomed:
        return

    for pane in timed_out:
        if span is not None and pane >= first_kept:
            ledger.counts.seal(pane)
        ledger.records.delete_between(pane * step, (pane + 1) * step)
        ledger.panes.seal(pane)
    forgotten = ledger.panes.forget(first_kept)
    if span is not None:
        ledger.counts.forget(forgotten)
        ledger.database.write(
            "delete from known_keys where pane < ?", min(first_kept, oldest // step)
        )
    if ledger.setup.reference is not None:
        ledger.scores.forget_before(
            evidence.lowest_time // step - ledger.setup.panes_in("span") - 1
        )
    progress.pauses = [pause for pause in progress.pauses if pause[1] >= oldest]

    progress.housekeeping.evidence = Evidence(first_arrival=progress.arrivals)
    note_evidence(ledger, span)


def _first_pane_needed(ledger: Ledger) -> int:
    """The span may yet draw back to wait for the oldest prediction that has no label."""
    evidence = ledger.progress.housekeeping.evidence
    lowest_newest = evidence.lowest_time // ledger.setup.step
    end = min(evidence.lowest_pane, lowest_newest - ledger.setup.panes_in("delay"))
    if follows_labels(ledger.setup, ledger.rules):
        start = ledger.timeout.oldest_at(evidence.lowest_time) // ledger.setup.step
        waiting = ledger.panes.oldest_with("unlabelled", start, end + 1)
        end = end if waiting is None else waiting - 1
    return end + 1 - ledger.setup.panes_in("span", "keep")
