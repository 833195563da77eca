"""Makes the monitor that `watch` was asked for, or resumes it from its checkpoint."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    Monitor,
    MulticlassAccumulator,
    SlidingWindow,
    TimeWindow,
    alerts,
    load,
)
from streamauc._cli import column_names, parsing
from streamauc._cli.flags import WatchOptions, softmax_of
from streamauc._cli.rendering import terminal
from streamauc._cli.rendering.contents import inside, plain
from streamauc._cli.watching.fields import listed, scores_in

_WINDOW = ("size", "span", "step", "delay", "keep", "max_buckets", "pos_label", "ignore_label")
_STEPS = (1, 10, 60, 600, 3600, 21_600, 86_400)
_JOIN = ("label_timeout", "timeout_label", "relabel")
#: In seconds: a time that no event is ahead by.
_FOR_EVER = 1e11


def monitor_for(options: WatchOptions, on_change: Callable[[Any], None]) -> Monitor:
    monitor = Monitor(
        _window(options),
        label_timeout=options.label_timeout,
        max_pending=options.max_pending,
        timeout_label=options.timeout_label,
        relabel=options.relabel,
        max_skew=_max_skew(options),
        reference=_healthy(options.reference, options) if options.reference else None,
    )
    if options.checkpoint and options.checkpoint.exists():
        monitor = _resumed(monitor, options)
    if isinstance(monitor.window, TimeWindow):
        monitor.window.pin(options.thresholds)
    monitor.alerts = _alerts(options, on_fire=on_change, on_recover=on_change)
    return monitor


def fields_of(options: WatchOptions) -> dict[str, Any]:
    """What gives a checkpoint's rows their meaning, beyond the monitor's own settings."""
    given = {name: getattr(options, name) for name in ("label", "weight", "cluster", "classes")}
    several = {"score": ",".join(scores_in(options)), "by": ",".join(listed(options.by))}
    scale = {"softmax": options.softmax, "as_is": options.as_is and bool(options.classes)}
    return {name: own or None for name, own in (given | several | scale).items()}


def _resumed(new: Monitor, options: WatchOptions) -> Monitor:
    assert options.checkpoint is not None
    saved = load(options.checkpoint)
    if not isinstance(saved, Monitor):
        raise ValueError(f"{options.checkpoint} is not a checkpoint of watch; name a new file")
    ours, theirs = _settings(new) | fields_of(options), _settings(saved)
    # A checkpoint of the first release does not say which fields it read, and had no groups.
    position = saved.position if isinstance(saved.position, dict) else {}
    theirs |= position.get("fields", {})
    for name in ("label", "score"):
        if name in theirs and column_names.may_be_one(name, ours[name], theirs[name]):
            del theirs[name]
    if options.max_buckets is None:  # so it keeps its own, which may be an earlier default
        del theirs["max_buckets"]
    if new.max_pending < saved.max_pending:
        ours["max_pending"], theirs["max_pending"] = new.max_pending, saved.max_pending
    remedy = "use its options, or a new --checkpoint"
    for name in theirs:
        if ours[name] != theirs[name]:
            flag = f"--{name.replace('_', '-')}"
            raise ValueError(
                f"{options.checkpoint} has {flag} {theirs[name]}, not {ours[name]}; {remedy}"
            )
    if _kinds(new) != _kinds(saved):
        raise ValueError(f"{options.checkpoint} has other --by, --score or --classes; {remedy}")
    if new.reference != saved.reference:
        raise ValueError(f"{options.checkpoint} has another --reference; {remedy}")
    saved.max_pending = new.max_pending
    if options.max_skew is not None and (new.max_skew or saved.max_skew):
        saved.max_skew = new.max_skew or _FOR_EVER
    return saved


def _settings(monitor: Monitor) -> dict[str, Any]:
    window = {name: getattr(monitor.window, name, None) for name in _WINDOW}
    return window | {name: getattr(monitor, name) for name in _JOIN}


def _kinds(monitor: Monitor) -> tuple[type, type]:
    return type(inside(monitor)), type(plain(monitor))


def _max_skew(options: WatchOptions) -> float | None:
    if options.max_skew is None:
        # Whole rows wait for nothing, but to be corrected, and harm only by ageing others out.
        waits = options.label_timeout if options.relabel else _FOR_EVER
        return min(options.span or _FOR_EVER, waits) / 2
    return None if options.max_skew == "off" else parsing.as_seconds(options.max_skew)


def _healthy(path: str, options: WatchOptions) -> Any:
    """Saved rows, in groups only if those are watched."""
    rows = inside(load(path))
    if options.by and not isinstance(rows, GroupedAccumulator):
        raise ValueError(f"with --by, {path} must have groups; save it with report --by")
    _check_keys(rows, path, options)
    return rows if options.by else plain(rows)


def _check_keys(rows: Any, path: str, options: WatchOptions) -> None:
    fields = len(listed(options.by))
    for key in itertools.islice(rows, 1) if fields and isinstance(rows, GroupedAccumulator) else ():
        if list(map(type, key if isinstance(key, tuple) else [key])) != [str] * fields:
            raise ValueError(
                f"{path} has groups such as {key!r:.60}, but --by makes keys of {fields} texts; "
                "use a checkpoint of watch, or report --save, with the same --by"
            )


def _window(options: WatchOptions) -> SlidingWindow | TimeWindow:
    labels: dict[str, Any] = {"pos_label": options.pos_label, "ignore_label": options.ignore_label}
    if options.span is None:
        names = "step", "delay", "max_buckets", "keep", "by", "classes", "reference", "challengers"
        if given := [name for name in names if getattr(options, name)]:
            raise ValueError(f"--{given[0].replace('_', '-')} needs --span, a window of time")
        if len(options.score) > 1:
            terminal.note("Warning: only the last --score counts; to compare several, pass --span")
        return SlidingWindow(10_000 if options.size is None else options.size, **labels)
    if options.size is not None:
        raise ValueError("pass --size for a window of rows or --span for one of time, not both")
    lengths = options.span, options.delay or 0, options.keep or 0
    fitting = (step for step in _STEPS if not any(own % step for own in lengths))
    step = options.step or max((s for s in fitting if 24 * s <= options.span), default=1)
    of = _template(options, labels)
    of = GroupedAccumulator(of=of) if options.by else of
    return TimeWindow(options.span, step, of=of, keep=options.keep, delay=options.delay or 0)


def _template(options: WatchOptions, labels: dict[str, Any]) -> Any:
    # 0 and 0.5 are always pinned, and naming them would part this window from its peers.
    pins, scores = [t for t in options.thresholds if t not in (0, 0.5)], scores_in(options)
    settings: dict[str, Any] = labels | {
        "thresholds": pins,
        "max_buckets": options.max_buckets or 16_384,
    }
    if options.cluster and (options.classes or len(scores) < 2):
        raise ValueError("--cluster is for comparing models; pass a --score for each")
    if options.classes:
        classes = list(map(parsing.as_label, options.classes.split(",")))
        if settings.pop("pos_label") is not None or len(scores) not in (0, 1, len(classes)):
            raise ValueError(
                "--classes takes a --score for each, or one with a list; no --pos-label"
            )
        return MulticlassAccumulator(classes, softmax=softmax_of(options), **settings)
    if options.softmax:
        raise ValueError("--softmax needs --classes")
    return (
        ComparisonAccumulator(scores, **settings)
        if len(scores) > 1
        else BinaryAccumulator(**settings)
    )


def _alerts(options: WatchOptions, **calls: Any) -> tuple[alerts.Alert, ...]:
    """With groups, each alert on rows or scores comes twice: for all together, and for each."""
    rules: list[Callable[..., alerts.Alert]] = []
    if options.min_auc is not None:
        rules.append(partial(alerts.AucBelow, options.min_auc))
    if options.baseline:
        baseline = inside(load(options.baseline))
        if not isinstance(plain(baseline), BinaryAccumulator | MulticlassAccumulator):
            raise ValueError("--baseline must be a saved state of two classes, or of --classes")
        _check_keys(baseline, options.baseline, options)
        rules.append(partial(alerts.AucDrop, baseline))
    for metric, floor in (("precision", options.min_precision), ("recall", options.min_recall)):
        if floor is not None:
            if not options.thresholds:
                raise ValueError(f"--min-{metric} needs a --threshold")
            rules += [
                partial(alerts.MetricBelow, metric, floor, threshold=t) for t in options.thresholds
            ]
    if options.reference or options.max_psi is not None:
        rules.append(
            partial(alerts.ScoreDrift, 0.1 if options.max_psi is None else options.max_psi)
        )
    if options.min_expected_auc is not None:
        rules.append(partial(alerts.ExpectedAucBelow, options.min_expected_auc))
    if options.challengers:
        if options.classes or len(scores := scores_in(options)) < 2:
            raise ValueError("--challengers needs a --score for each of several models")
        rules += [partial(alerts.ChallengerBetter, own, scores[0]) for own in scores[1:]]
    found = [
        rule(per_group=each, **calls)
        for rule in rules
        for each in (False, True)[: 1 + bool(options.by)]
    ]
    if options.no_labels is not None:
        found.append(alerts.NoLabels(options.no_labels, **calls))
    return tuple(found)
