"""Makes the monitor that `watch` was asked for, or resumes it from its checkpoint."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from streamauc import Monitor, SlidingWindow, TimeWindow, load
from streamauc._cli import column_names, parsing, wording
from streamauc._cli.flags import WatchOptions
from streamauc._cli.rendering import terminal
from streamauc._cli.results.models import current_rows, pooled_rows
from streamauc._cli.watching import checkpoints
from streamauc._cli.watching.alert_flags import alerts_for, reference_for
from streamauc._cli.watching.fields import id_names, listed, scores_in
from streamauc._cli.watching.window_flags import window_for
from streamauc.alerts import Alert, AlertEvent

#: With `--timeout-label` every row waits out the timeout, so by default that is short.
_SHORT_TIMEOUT = 3600
_FIXED_SETTINGS = ("timeout_label", "relabel", "reference")
_REMEDY = "use its options, or a new --checkpoint"


@contextlib.contextmanager
def opened(
    options: WatchOptions, on_change: Callable[[AlertEvent], None]
) -> Iterator[tuple[Monitor, WatchOptions]]:
    """Give the monitor, and the options with what the checkpoint has for those left out."""
    window = window_for(options)
    settings = _settings_given(options)
    path = options.checkpoint
    with contextlib.ExitStack() as stack:
        if path is not None:
            stack.enter_context(checkpoints.claimed(path))
        is_new = path is None or not path.exists() or path.stat().st_size == 0
        stored_alerts: tuple[Alert, ...] = ()
        if path is None or is_new:
            if options.timeout_label is not None:
                settings.setdefault("label_timeout", _SHORT_TIMEOUT)
        else:
            with _saved(path, options, settings) as saved:
                _check_same(saved, window, settings, options)
                window = _like_saved(saved.window, options)
                options = _with_remembered(options, position_of(saved))
                stored_alerts = saved.alerts

        alerts = alerts_for(options) or list(stored_alerts)
        for alert in alerts:
            alert.on_fire = on_change
            alert.on_recover = on_change
        monitor = None
        try:
            monitor = stack.enter_context(Monitor(window, store=path, alerts=alerts, **settings))
            _tell_of_changes(monitor, stored_alerts, options)
            yield monitor, options
        except (ValueError, OSError):
            # An empty checkpoint would only refuse the flags that mend the mistake.
            if path is not None and is_new and (monitor is None or _is_empty(monitor)):
                if monitor is not None:
                    monitor.close()
                checkpoints.remove(path)
            raise


def position_of(monitor: Monitor) -> dict[str, Any]:
    position = monitor.position
    return position if isinstance(position, dict) else {}


def remembered(options: WatchOptions) -> dict[str, Any]:
    """What a checkpoint's position keeps of the flags, beyond the monitor's own settings."""
    return {
        "fields": _fields(options),
        "thresholds": list(map(repr, options.thresholds)),  # JSON has no infinity
        "time_format": options.time_format,
    }


def pin(monitor: Monitor, threshold: float) -> bool:
    """Keep the counts at a threshold exact. It is too late if old rows share buckets."""
    try:
        if isinstance(monitor.window, TimeWindow):
            monitor.window.pin([threshold])
    except ValueError:
        return False
    return True


def _settings_given(options: WatchOptions) -> dict[str, Any]:
    """The monitor's arguments. One that is left out keeps its stored value."""
    names = ("label_timeout", "max_pending", "timeout_label", "relabel", "wait_for_labels")
    settings = {name: getattr(options, name) for name in names}
    settings = {name: value for name, value in settings.items() if value is not None}
    if options.max_skew == "off":
        settings["max_skew"] = None
    elif options.max_skew is not None:
        settings["max_skew"] = parsing.as_seconds(options.max_skew)
    if options.reference:
        settings["reference"] = reference_for(options.reference, options)
    return settings


def _fields(options: WatchOptions) -> dict[str, Any]:
    """What gives a checkpoint's rows their meaning."""
    fields = {
        "label": options.label,
        "score": ",".join(scores_in(options)),
        "id": id_names(options)[0],
        "time": options.time,
        "weight": options.weight,
        "by": ",".join(listed(options.by)),
        "cluster": options.cluster,
        "classes": options.classes,
        "softmax": options.softmax,
        "as_is": options.as_is and bool(options.classes),
    }
    return {name: value or None for name, value in fields.items()}


def _saved(path: Path, options: WatchOptions, settings: dict[str, Any]) -> Monitor:
    """Open a checkpoint to look at it, with nothing that would change it."""
    if checkpoints.is_store(path):
        window = window_for(replace(options, keep=None, thresholds=()))
        # These matter if a run was killed as it made the store, which is then made now.
        fixed = {name: settings[name] for name in _FIXED_SETTINGS if name in settings}
        # `load` copies a whole store, so it is kept for one that has other settings.
        with contextlib.suppress(ValueError):
            return Monitor(window, store=path, **fixed)
    saved = load(path)
    if not isinstance(saved, Monitor):
        raise ValueError(f"{path} is not a checkpoint of watch; name a new file")
    return saved


def _check_same(
    saved: Monitor,
    window: SlidingWindow | TimeWindow,
    settings: dict[str, Any],
    options: WatchOptions,
) -> None:
    """Refuse flags under which new rows would mean something else than the stored ones."""
    names = ["size", "span", "delay", "pos_label", "ignore_label"]
    names += [name for name in ("step", "max_buckets") if getattr(options, name) is not None]
    pairs = {
        name: (getattr(saved.window, name, None), getattr(window, name, None)) for name in names
    }
    for name in ("timeout_label", "relabel"):
        if name in settings:
            pairs[name] = (getattr(saved, name), settings[name])
    # The checkpoints of earlier releases name fewer of their fields, or none.
    fields = _fields(options)
    for name, stored in position_of(saved).get("fields", {}).items():
        is_found_by_name = name in ("label", "score", "id", "time")
        if not (is_found_by_name and column_names.may_be_one(name, stored, fields[name])):
            pairs[name] = (stored, fields[name])

    path = options.checkpoint
    for name, (stored, given) in pairs.items():
        if stored != given:
            raise ValueError(
                f"{path} has {_as_flag(name, stored)}, but this run has {_as_flag(name, given)}; "
                f"{_REMEDY}"
            )
    if _kinds(saved.window) != _kinds(window):
        raise ValueError(f"{path} has other --by, --score or --classes; {_REMEDY}")
    if "reference" in settings and settings["reference"] != saved.reference:
        raise ValueError(f"{path} has another --reference; {_REMEDY}")


def _as_flag(name: str, value: Any) -> str:
    flag = "--" + name.replace("_", "-")
    if value is None or value is False:
        return f"no {flag}"
    if value is True:
        return flag
    if isinstance(value, timedelta):
        return f"{flag} {wording.duration(value.total_seconds())}"
    return f"{flag} {value}"


def _kinds(window: SlidingWindow | TimeWindow) -> tuple[type, type]:
    rows = window.of if isinstance(window, TimeWindow) else current_rows(window)
    return type(rows), type(pooled_rows(rows))


def _like_saved(
    saved: SlidingWindow | TimeWindow, options: WatchOptions
) -> SlidingWindow | TimeWindow:
    """An empty window with the stored panes and buckets, which the flags need not repeat."""
    if not isinstance(saved, TimeWindow):
        return window_for(options)
    keep = options.keep
    if keep is not None:
        step = saved.step.total_seconds()
        keep = math.ceil(keep / step) * step
    return TimeWindow(saved.span, saved.step, of=saved.of, keep=keep, delay=saved.delay)


def _with_remembered(options: WatchOptions, position: dict[str, Any]) -> WatchOptions:
    thresholds = options.thresholds or tuple(map(float, position.get("thresholds", ())))
    time_format = options.time_format or position.get("time_format")
    return replace(options, thresholds=thresholds, time_format=time_format)


def _tell_of_changes(
    monitor: Monitor, stored_alerts: tuple[Alert, ...], options: WatchOptions
) -> None:
    ended = [alert.name for alert in stored_alerts if alert.name not in monitor.alert_states]
    if ended:
        terminal.note(f"These alerts are no longer among the flags, and end: {', '.join(ended)}")
    for threshold in options.thresholds:
        if not pin(monitor, threshold):
            terminal.note(
                f"Warning: the checkpoint's rows already share buckets, so the counts at the new "
                f"--threshold {threshold} may be inexact, and Prometheus does not get them"
            )


def _is_empty(monitor: Monitor) -> bool:
    counts = monitor.counts()
    return counts["predictions"] + counts["labels"] == 0
