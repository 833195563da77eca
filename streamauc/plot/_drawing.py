"""What every plot needs: the series that it draws, its axes, and its titles and legend."""

from collections.abc import Mapping
from typing import Any, NamedTuple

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

#: The accumulators that, like a dict, give a smaller accumulator for each of their keys.
_HAS_KEYS = (
    MulticlassAccumulator | MultilabelAccumulator | GroupedAccumulator | ComparisonAccumulator
)
_MAX_SERIES = 20
#: The style of a line that is there for reference, such as a ROC plot's diagonal.
GUIDE_STYLE: dict[str, Any] = {"color": "0.6", "linestyle": "--", "linewidth": 1, "zorder": 1}


class PlotSeries(NamedTuple):
    """One curve's rows, and its name in the legend. The name may be empty."""

    name: str
    accumulator: BinaryAccumulator


def series_of(source: Any, label: str | None) -> list[PlotSeries]:
    """Return a snapshot of each binary accumulator in `source`, named by `label` and its keys."""
    if isinstance(source, SlidingWindow | TimeWindow):
        source = source.snapshot()
    if isinstance(source, BinaryAccumulator):
        name = "" if label is None else escaped(label)
        return [PlotSeries(name, source.copy())]
    if not isinstance(source, Mapping | _HAS_KEYS):
        raise TypeError(
            f"cannot plot a {type(source).__name__}; pass an accumulator of scores, "
            "or a dict of them by name"
        )
    if len(source) > _MAX_SERIES:
        raise ValueError(
            f"one plot takes at most {_MAX_SERIES} series, not {len(source):,}; "
            "choose some, as in {name: acc[name] for name in chosen}"
        )
    prefix = "" if label is None else f"{label}, "
    series = []
    for key in list(source):
        key_text = ", ".join(map(str, key)) if isinstance(key, tuple) else key
        series += series_of(source[key], f"{prefix}{key_text}")
    return series


def escaped(name: object) -> str:
    """Return a name as text that matplotlib shows as it is.

    It would read `$` as the start of mathematics, and hide a label that starts with `_`.
    """
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def caption(name: str, detail: str) -> str:
    """Return a legend's entry, such as "old model: AUC 0.750"."""
    return f"{name}: {detail}" if name else detail


def axes_or_new(ax: Axes | None) -> Axes:
    """Return the given axes, or those of a new figure."""
    if ax is None:
        # Importing pyplot picks a backend, so that waits until it is needed.
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="constrained")
    return ax


def annotate(ax: Axes, xlabel: str, ylabel: str, legend_at: Any = "best") -> Axes:
    """Give the axes their titles, a grid, and a legend if any line has a name. Return them."""
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.25)
    handles, _ = ax.get_legend_handles_labels()
    if handles:
        ax.legend(loc=legend_at, fontsize="small")
    return ax
