"""Makes the monitor that `watch` was asked for, or resumes it from its checkpoint."""

from collections.abc import Callable
from typing import Any

from streamauc import BinaryAccumulator, Monitor, SlidingWindow, TimeWindow, load
from streamauc._cli.flags import WatchOptions
from streamauc._cli.rendering.contents import plain
from streamauc.alerts import Alert, AucBelow, AucDrop, MetricBelow, NoLabels

_WINDOW = ("size", "span", "step", "delay", "max_buckets", "pos_label", "ignore_label")
_STEPS = (1, 10, 60, 600, 3600, 21_600, 86_400)
_JOIN = ("label_timeout", "max_pending", "timeout_label")


def monitor_for(options: WatchOptions, on_change: Callable[[Any], None]) -> Monitor:
    monitor = Monitor(
        _window(options),
        label_timeout=options.label_timeout,
        max_pending=options.max_pending,
        timeout_label=options.timeout_label,
    )
    if options.checkpoint and options.checkpoint.exists():
        saved = load(options.checkpoint)
        if not isinstance(saved, Monitor):
            raise ValueError(f"{options.checkpoint} is not a checkpoint of watch; name a new file")
        ours = _settings(monitor)
        for name, theirs in _settings(saved).items():
            if ours[name] != theirs:
                raise ValueError(
                    f"{options.checkpoint} has --{name.replace('_', '-')} {theirs}, not "
                    f"{ours[name]}; use its options, or a new --checkpoint"
                )
        monitor = saved
    if isinstance(monitor.window, TimeWindow):
        monitor.window.pin(options.thresholds)
    monitor.alerts = _alerts(options, on_fire=on_change, on_recover=on_change)
    return monitor


def _settings(monitor: Monitor) -> dict[str, Any]:
    window = {name: getattr(monitor.window, name, None) for name in _WINDOW}
    return window | {name: getattr(monitor, name) for name in _JOIN}


def _window(options: WatchOptions) -> SlidingWindow | TimeWindow:
    labels: dict[str, Any] = {"pos_label": options.pos_label, "ignore_label": options.ignore_label}
    if options.span is None:
        if options.step or options.delay or options.max_buckets:
            raise ValueError("--step, --delay and --max-buckets need --span, a window of time")
        return SlidingWindow(10_000 if options.size is None else options.size, **labels)
    if options.size is not None:
        raise ValueError("pass --size for a window of rows or --span for one of time, not both")
    fitting = (s for s in _STEPS if options.span % s == (options.delay or 0) % s == 0)
    step = options.step or max((s for s in fitting if 24 * s <= options.span), default=1)
    # 0 and 0.5 are always pinned, and naming them would part this window from its peers.
    settings: dict[str, Any] = labels | {
        "thresholds": [t for t in options.thresholds if t not in (0, 0.5)]
    }
    settings |= {"max_buckets": options.max_buckets} if options.max_buckets else {}
    return TimeWindow(options.span, step, delay=options.delay or 0, adaptive=True, **settings)


def _alerts(options: WatchOptions, **calls: Any) -> tuple[Alert, ...]:
    alerts: list[Alert] = []
    if options.min_auc is not None:
        alerts.append(AucBelow(options.min_auc, **calls))
    if options.baseline:
        if not isinstance(baseline := plain(load(options.baseline)), BinaryAccumulator):
            raise ValueError("--baseline must be a saved state of two classes")
        alerts.append(AucDrop(baseline, **calls))
    for metric, floor in (("precision", options.min_precision), ("recall", options.min_recall)):
        if floor is not None:
            if not options.thresholds:
                raise ValueError(f"--min-{metric} needs a --threshold")
            alerts += [MetricBelow(metric, floor, threshold=t, **calls) for t in options.thresholds]
    if options.no_labels is not None:
        alerts.append(NoLabels(options.no_labels, **calls))
    return tuple(alerts)
