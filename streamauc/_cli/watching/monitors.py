"""Makes the monitor that the flags of `watch` ask for, or resumes it from its checkpoint."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from streamauc import Monitor, TimeWindow
from streamauc._cli import parsing
from streamauc._cli.flags import WatchOptions
from streamauc._cli.rendering import terminal
from streamauc._cli.watching import checkpoints, restarts
from streamauc._cli.watching.alert_flags import alerts_for, reference_for
from streamauc._cli.watching.window_flags import window_for
from streamauc.alerts import Alert, AlertEvent

#: With `--timeout-label` every row waits out the label timeout, so its default is this short. It
#: is in seconds.
_SHORT_TIMEOUT = 3600
#: The options that are passed to the monitor as they are, under the same names.
_PLAIN_SETTINGS = ("label_timeout", "max_pending", "timeout_label", "relabel", "wait_for_labels")


@contextlib.contextmanager
def opened(
    options: WatchOptions, on_alert: Callable[[AlertEvent], None]
) -> Iterator[tuple[Monitor, WatchOptions]]:
    """Open the monitor, and lock its checkpoint for as long as it is open.

    This yields the monitor and the options, in which flags that were left out have the values that
    the checkpoint remembers. `on_alert` is called whenever an alert fires or recovers.
    """
    window = window_for(options)
    settings = _monitor_settings(options)
    path = options.checkpoint
    with contextlib.ExitStack() as stack:
        if path is not None:
            stack.enter_context(checkpoints.locked(path))

        is_restart = path is not None and checkpoints.exists(path)
        stored_alerts: tuple[Alert, ...] = ()
        if path is not None and is_restart:
            window, options, stored_alerts = restarts.plan_restart(path, window, settings, options)
        elif options.timeout_label is not None:
            settings.setdefault("label_timeout", _SHORT_TIMEOUT)

        alerts = alerts_for(options) or list(stored_alerts)
        for alert in alerts:
            alert.on_fire = on_alert
            alert.on_recover = on_alert

        monitor = None
        try:
            monitor = stack.enter_context(Monitor(window, store=path, alerts=alerts, **settings))
            _tell_of_ended_alerts(monitor, stored_alerts)
            _pin_thresholds(monitor, options)
            yield monitor, options
        except (ValueError, OSError):
            # Remove a new checkpoint that has no events, or it would refuse the corrected flags.
            if path is not None and not is_restart and (monitor is None or _is_empty(monitor)):
                if monitor is not None:
                    monitor.close()
                checkpoints.remove(path)
            raise


def try_to_pin(monitor: Monitor, threshold: float) -> bool:
    """Keep the counts at a threshold exact. Return False if old rows already share its bucket."""
    try:
        if isinstance(monitor.window, TimeWindow):
            monitor.window.pin([threshold])
    except ValueError:
        return False
    return True


def _monitor_settings(options: WatchOptions) -> dict[str, Any]:
    """Return the keyword arguments for the monitor. One that is absent keeps its stored value."""
    settings = {}
    for name in _PLAIN_SETTINGS:
        value = getattr(options, name)
        if value is not None:
            settings[name] = value
    if options.max_skew == "off":
        settings["max_skew"] = None
    elif options.max_skew is not None:
        settings["max_skew"] = parsing.as_seconds(options.max_skew)
    if options.reference:
        settings["reference"] = reference_for(options.reference, options)
    return settings


def _tell_of_ended_alerts(monitor: Monitor, stored_alerts: tuple[Alert, ...]) -> None:
    """Name the checkpoint's alerts that this run's flags have replaced."""
    ended = [alert.name for alert in stored_alerts if alert.name not in monitor.alert_states]
    if ended:
        terminal.note(f"These alerts are no longer among the flags, and end: {', '.join(ended)}")


def _pin_thresholds(monitor: Monitor, options: WatchOptions) -> None:
    """Pin each `--threshold`, and warn of those for which it is too late."""
    for threshold in options.thresholds:
        if not try_to_pin(monitor, threshold):
            terminal.note(
                f"Warning: the checkpoint's rows already share buckets, so the counts at the new "
                f"--threshold {threshold} may be inexact, and Prometheus does not get them"
            )


def _is_empty(monitor: Monitor) -> bool:
    """Whether the monitor has never had an event."""
    counts = monitor.counts()
    return counts["predictions"] + counts["labels"] == 0
