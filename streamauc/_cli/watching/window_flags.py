"""Makes the window that the flags ask for."""

from typing import Any

from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    MulticlassAccumulator,
    SlidingWindow,
    TimeWindow,
)
from streamauc._cli.flags import WatchOptions, softmax_of
from streamauc._cli.watching.fields import classes_in, scores_in

#: The lengths of a pane to choose from, in seconds, and the fewest panes that a span should have.
_STEPS = (86_400, 21_600, 3600, 600, 60, 10, 1)
_FEWEST_PANES = 24
_NEED_A_SPAN = (
    "step",
    "delay",
    "max_buckets",
    "keep",
    "by",
    "cluster",
    "classes",
    "reference",
    "challengers",
)


def window_for(options: WatchOptions) -> SlidingWindow | TimeWindow:
    if options.span is None:
        return _window_of_rows(options)
    if options.size is not None:
        raise ValueError("pass --size for a window of rows or --span for one of time, not both")
    of = _template(options)
    if options.by:
        of = GroupedAccumulator(of=of)
    step = options.step or _usual_step(options.span, options.delay or 0, options.keep or 0)
    return TimeWindow(options.span, step, of=of, keep=options.keep, delay=options.delay or 0)


def _usual_step(span: float, delay: float, keep: float) -> float:
    for step in _STEPS:
        if _FEWEST_PANES * step <= span and not (span % step or delay % step or keep % step):
            return step
    return 1


def _window_of_rows(options: WatchOptions) -> SlidingWindow:
    for name in _NEED_A_SPAN:
        if getattr(options, name):
            raise ValueError(f"--{name.replace('_', '-')} needs --span, a window of time")
    if len(scores_in(options)) > 1:
        raise ValueError("to compare several --score, pass --span, a window of time; or keep one")
    size = 10_000 if options.size is None else options.size
    return SlidingWindow(size, pos_label=options.pos_label, ignore_label=options.ignore_label)


def _template(options: WatchOptions) -> Any:
    scores = scores_in(options)
    settings: dict[str, Any] = {
        "ignore_label": options.ignore_label,
        # 0 and 0.5 are always pinned, and naming them would part this window from its peers.
        "thresholds": [own for own in options.thresholds if own not in (0, 0.5)],
        "max_buckets": options.max_buckets or 16_384,
    }
    if options.cluster and (options.classes or len(scores) < 2):
        raise ValueError("--cluster is for comparing models; pass a --score for each")
    if options.classes:
        classes = classes_in(options)
        if options.pos_label is not None or len(scores) not in (0, 1, len(classes)):
            raise ValueError(
                "--classes takes a --score for each, or one with a list; no --pos-label"
            )
        return MulticlassAccumulator(classes, softmax=softmax_of(options), **settings)
    if options.softmax:
        raise ValueError("--softmax needs --classes")
    if len(scores) > 1:
        return ComparisonAccumulator(scores, pos_label=options.pos_label, **settings)
    return BinaryAccumulator(pos_label=options.pos_label, **settings)
