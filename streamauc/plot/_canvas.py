"""What every plot needs: its series, its axes and its legend."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes

from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
    SlidingWindow,
    TimeWindow,
)

_SEVERAL = (
    MulticlassAccumulator | MultilabelAccumulator | GroupedAccumulator | ComparisonAccumulator
)
MAX_SERIES = 20
GUIDE: dict[str, Any] = {"color": "0.6", "linestyle": "--", "linewidth": 1, "zorder": 1}


def series(source: Any, label: str | None) -> list[tuple[str, BinaryAccumulator]]:
    """Name a snapshot of each binary accumulator that `source` stands for."""
    if isinstance(source, SlidingWindow | TimeWindow):
        source = source.snapshot()
    if isinstance(source, BinaryAccumulator):
        return [(as_text("" if label is None else label), source.copy())]
    if not isinstance(source, Mapping | _SEVERAL):
        raise TypeError(
            f"cannot plot a {type(source).__name__}; pass an accumulator of scores, "
            "or a dict of them by name"
        )
    if len(source) > MAX_SERIES:
        raise ValueError(
            f"one plot takes at most {MAX_SERIES} series, not {len(source):,}; "
            "choose some, as in {name: acc[name] for name in chosen}"
        )
    prefix = "" if label is None else f"{label}, "
    texts = {key: ", ".join(map(str, key)) if isinstance(key, tuple) else key for key in source}
    return [named for key in texts for named in series(source[key], f"{prefix}{texts[key]}")]


def as_text(name: object) -> str:
    """Stop matplotlib from reading `$` as mathematics, or hiding a label that starts with `_`."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def caption(name: str, detail: str) -> str:
    return f"{name}: {detail}" if name else detail


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # which picks a backend, so only when it is needed

        _, ax = pyplot.subplots(layout="constrained")
    return ax


def finish(ax: Axes, x: str, y: str, legend: Any) -> Axes:
    ax.set(xlabel=x, ylabel=y)
    ax.grid(alpha=0.25)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=legend, fontsize="small")
    return ax
