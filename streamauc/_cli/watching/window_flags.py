"""Makes the window that the flags of `watch` ask for: one of rows, or with `--span` one of time."""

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
from streamauc._cli.watching.fields import class_labels, score_names

Window = SlidingWindow | TimeWindow

_DEFAULT_SIZE = 10_000
_DEFAULT_MAX_BUCKETS = 16_384
#: The lengths of a pane to choose from, in seconds, and the fewest panes that a span should have.
_STEPS = (86_400, 21_600, 3600, 600, 60, 10, 1)
_FEWEST_PANES = 24
#: Every accumulator already counts exactly at these scores. They are left out of `thresholds`,
#: which must match for windows to merge.
_ALWAYS_PINNED = (0, 0.5)
#: The options that only a window of time has a use for.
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


def window_for(options: WatchOptions) -> Window:
    """Make the empty window, or raise ValueError for flags that do not go together."""
    if options.span is None:
        return _window_of_rows(options)
    if options.size is not None:
        raise ValueError("pass --size for a window of rows or --span for one of time, not both")
    template = _template(options)
    if options.by:
        template = GroupedAccumulator(of=template)
    delay = options.delay or 0
    step = options.step or _default_step(options.span, delay, options.keep or 0)
    return TimeWindow(options.span, step, of=template, keep=options.keep, delay=delay)


def _default_step(span: float, delay: float, keep: float) -> float:
    """Choose the longest step that gives enough panes, and that divides all three lengths."""
    for step in _STEPS:
        divides_all = all(length % step == 0 for length in (span, delay, keep))
        if divides_all and _FEWEST_PANES * step <= span:
            return step
    return _STEPS[-1]


def _window_of_rows(options: WatchOptions) -> SlidingWindow:
    """Make a window of the last `--size` rows, which has one score and two classes."""
    for name in _NEED_A_SPAN:
        if getattr(options, name):
            raise ValueError(f"--{name.replace('_', '-')} needs --span, a window of time")
    if len(score_names(options)) > 1:
        raise ValueError("to compare several --score, pass --span, a window of time; or keep one")
    size = _DEFAULT_SIZE if options.size is None else options.size
    return SlidingWindow(size, pos_label=options.pos_label, ignore_label=options.ignore_label)


def _template(options: WatchOptions) -> Any:
    """Make the empty accumulator for several classes, for several models, or for one model."""
    scores = score_names(options)
    settings: dict[str, Any] = {
        "ignore_label": options.ignore_label,
        "thresholds": [score for score in options.thresholds if score not in _ALWAYS_PINNED],
        "max_buckets": options.max_buckets or _DEFAULT_MAX_BUCKETS,
    }
    if options.cluster and (options.classes or len(scores) < 2):
        raise ValueError("--cluster is for comparing models; pass a --score for each")
    if options.classes:
        classes = class_labels(options)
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
