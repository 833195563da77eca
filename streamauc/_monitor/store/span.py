"""Where the span of a monitor's time window ends.

The labels that come quickly are no fair sample. So by default the span takes in a pane only once
that is "ready": it has had time for its slow labels too, or has them all.
"""

from typing import NamedTuple

from streamauc._monitor.events.lags import WITHIN_PANE
from streamauc._monitor.events.records import MIN_TIME
from streamauc._monitor.store.pane_table import PaneTable
from streamauc._monitor.store.progress import Progress
from streamauc._monitor.store.settings import Rules, Setup


class Span(NamedTuple):
    """Where the panes that a time window's metrics cover end."""

    #: The number of its last pane.
    end: int
    #: Whether no pane is ready yet, so that it shows the labels that there are.
    is_provisional: bool
    #: How long after a pane's end that pane can be judged, in microseconds.
    wait: int
    #: The last pane in it that will get no more rows in the normal course, if any.
    complete: int | None


def follows_labels(setup: Setup, rules: Rules) -> bool:
    """Say whether the labels decide where the span ends."""
    return rules.wait_for_labels and setup.timeout_label is None and not setup.window["delay"]


def span_at(now: int, setup: Setup, rules: Rules, progress: Progress, panes: PaneTable) -> Span:
    """Work out where the span ends when the clock shows `now`."""
    newest = now // setup.step
    if follows_labels(setup, rules):
        span = _behind_labels(now, setup.step, rules, progress, panes)
    else:
        end = newest - setup.panes_in("delay")
        wait = setup.window["delay"]
        if setup.timeout_label is not None and rules.wait_for_labels:
            end = min(end, progress.oldest_waiting // setup.step)
            wait = max(wait, rules.label_timeout)
        span = Span(end, is_provisional=False, wait=wait, complete=end - 1)
    if progress.earliest_end is not None and span.end < progress.earliest_end <= newest:
        return span._replace(end=progress.earliest_end)
    return span


def _behind_labels(now: int, step: int, rules: Rules, progress: Progress, panes: PaneTable) -> Span:
    """End the span before the oldest pane that is not ready.

    A pane is ready once it is old enough, or once none of its predictions waits for a label.
    """
    newest = now // step
    wait = progress.lags.wait(since=now - rules.label_timeout)
    last_old_enough = _last_pane_old_enough(now, step, wait, progress.checked.last_label)

    # Labels may be stamped long before they come, so age counts only as far as they have got.
    last_labelled = panes.newest_with("labelled", MIN_TIME, newest + 1)
    first_young = MIN_TIME if last_labelled is None else min(last_old_enough, last_labelled) + 1
    first_young = max(first_young, progress.oldest_waiting // step)
    first_unready = panes.oldest_with("unlabelled", first_young, newest + 1)
    last_ready = newest if first_unready is None else first_unready - 1

    last_with_rows = panes.newest_with("labelled", MIN_TIME, last_ready + 1)
    if last_with_rows is None:
        is_provisional = first_unready is not None
    else:
        is_provisional = wait > WITHIN_PANE and _has_only_first_labels(
            panes, last_old_enough, newest
        )
    if is_provisional:
        end = newest if last_labelled is None else last_labelled
        return Span(end, is_provisional=True, wait=wait, complete=None)

    end = min(last_old_enough, last_ready)
    if last_with_rows is not None:
        end = max(end, last_with_rows)
    return Span(end, is_provisional=False, wait=wait, complete=min(end, newest - 1))


def _last_pane_old_enough(now: int, step: int, wait: int, last_label: int) -> int:
    """Give the last pane that ended at least `wait` ago, or with no wait, the newest pane."""
    if wait == 0:
        return now // step
    due = now - wait
    if last_label < now:
        due -= 1  # labels that are due at this very moment may be yet to come
    return due // step - 1


def _has_only_first_labels(panes: PaneTable, last_old_enough: int, newest: int) -> bool:
    """Say whether the wait rests only on the first labelled pane, which still lacks labels.

    The first labels after a pane's end cannot show yet whether slower ones will follow.
    """
    first = panes.oldest_with("labelled", MIN_TIME, newest + 1)
    assert first is not None
    return first >= last_old_enough and panes.total("unlabelled", first, first + 1) > 0
