"""Checks that a monitor's settings suit its window, and gives its first value."""

from typing import Any

import numpy as np

from streamauc._accumulators.grouped import GroupedAccumulator
from streamauc._accumulators.unlabelled import ScoreAccumulator
from streamauc._inputs import times
from streamauc._inputs.labels import as_label
from streamauc._inputs.options import as_count, as_flag
from streamauc._messages import say, term
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.event_forms import Forms
from streamauc._monitor.id_log import Contents, IdLog
from streamauc._monitor.join import COUNTS, Join, Rules
from streamauc._monitor.progress import Draft, Progress, Setup
from streamauc._monitor.skew import Gate
from streamauc._shell.accumulator import Accumulator, Held
from streamauc._windows.sliding import SlidingWindow
from streamauc._windows.timed import TimeWindow


def attached(
    window: Any,
    timeout: int,
    limit: Any,
    label: Any,
    relabel: Any,
    alerts: AlertStates,
    reference: Any,
    skew: int | None,
) -> Progress:
    """Start a monitor, and ready its window for it."""
    if not isinstance(window, SlidingWindow | TimeWindow) or (
        window._settings.innermost.kind == ScoreAccumulator._KIND
    ):
        raise TypeError(
            f"window must be a SlidingWindow, or a TimeWindow with labels, not {window!r:.100}"
        )
    label, forms = as_label(label, "timeout_label"), Forms(window._settings)
    rules = Rules(
        timeout, as_count(limit, "max_pending", 1 << 40), label, as_flag(relabel, "relabel")
    )
    if isinstance(window, TimeWindow) and rules.maturing:
        span, step, delay = (window._settings[name] for name in ("span", "step", "delay"))
        if timeout > span + delay - step:
            text = (
                "with {cause}, a row counts only after {label_timeout}, when it would be "
                "too old for this window; set {delay} to {seconds:g} s, rounded up to whole steps"
            )
            cause = term("relabel" if label is None else "timeout_label")
            raise ValueError(say(text, cause=cause, seconds=timeout / times.SECOND))
    setup = Setup(
        window, forms, label, reference if reference is None else _checked(reference, window, forms)
    )
    with window._lock:
        window._value, value = readied(empty(setup, rules, alerts, skew), window._value)
    return value


def _checked(reference: Any, window: Any, forms: Forms) -> Any:
    if not isinstance(window, TimeWindow) or forms.kind != "binary":
        raise ValueError(
            say("a {reference} needs a time window of two classes, or of groups of those")
        )
    if not (
        isinstance(reference, Accumulator)
        and not isinstance(reference, TimeWindow)
        and reference._settings.innermost.kind in ("binary", ScoreAccumulator._KIND)
        and isinstance(reference, GroupedAccumulator) == forms.grouped
    ):
        wanted = "a BinaryAccumulator or a ScoreAccumulator"
        wanted = "a GroupedAccumulator, since healthy groups differ" if forms.grouped else wanted
        raise TypeError(f"for this window, reference must be {wanted}, not {reference!r:.60}")
    if reference.n == 0:
        raise ValueError(say("the {reference} has no rows; feed it healthy ones first"))
    return reference.copy()


def empty(setup: Setup, rules: Rules, alerts: AlertStates, skew: int | None) -> Progress:
    none = np.empty(0, np.int64)
    log = IdLog(Contents(setup.forms.empty_columns(rules.relabel), none, none))
    join, gate = Join(rules, log, dict.fromkeys(COUNTS, 0)), None if skew is None else Gate(skew)
    return Progress(setup, join, alerts, gate, setup.reference and _no_scores(setup))


def _no_scores(setup: Setup) -> Held:
    """One pane is kept beyond the span, so that a whole span of complete ones can be judged."""
    window = setup.window
    of: Any = ScoreAccumulator(max_buckets=window.max_buckets, adaptive=window.adaptive)
    if setup.forms.grouped:
        of = GroupedAccumulator(of=of, max_groups=window._settings["max_groups"])
    return TimeWindow(window.span, window.step, of=of, keep=window.step)._value


def readied(value: Progress, rows: Any) -> tuple[Any, Progress]:
    """Teach a window's value the monitor's `timeout_label`, and its alerts' thresholds."""
    draft = Draft(value)
    draft.filing.rows = rows
    if (label := value.setup.timeout_label) is not None:
        try:
            draft.join.rules = draft.join.rules._replace(timeout_label=draft.label(label))
        except ValueError as error:
            text = "{timeout_label} is not one of the window's labels: {why}"
            raise ValueError(say(text, why=error.args[0])) from None
    draft.watch_for(value.alerts)
    return draft.finished()
