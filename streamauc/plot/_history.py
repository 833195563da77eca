"""A metric over time."""

from datetime import timedelta
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from streamauc import FIGURE_TITLES, Monitor, TimeWindow
from streamauc._inputs.options import check_choice
from streamauc.plot._canvas import as_text, axes, finish

_NO_METRICS = ("time", "n", "groups", "groups_left_out", "labelled", "provisional")
_TITLES = FIGURE_TITLES | {"gauc": "Mean AUC of groups", "labelled": "Share labelled"}


def history(
    source: Any,
    *,
    metric: str | None = None,
    group: Any = ...,
    level: float = 0.95,
    step: timedelta | None = None,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw a metric for each pane of time. The AUC of two classes gets its confidence band.

    A monitor's groups are pooled, and its provisional panes are dotted. A bare window of groups
    gives their mean, as its own `history()` does.

    Args:
        source: A `TimeWindow`, a monitor of one, or columns such as its `history()` gives.
        metric: The column to draw; by default the AUC, or without one, the first metric.
        group: The key of one group, to draw only that. None is the null group.
        level: Of the band.
        step: With columns, the length of a pane.
        ax: The axes to draw on; by default, those of a new figure.
        label: Names what this call adds, in the legend.

    Returns:
        The axes.
    """
    panes, step = _columns(source, group, level, step)
    metrics = [name for name in panes if name not in _NO_METRICS]
    metric = metric or min(metrics, key=lambda name: not name.startswith("auc"), default="n")
    check_choice(metric, "metric", *(name for name in panes if name != "time"))
    banded = metric == "auc" and "ci_lower" in panes
    title = _TITLES.get(metric, metric)
    # Only a monitor's history has `provisional`, and that is pooled.
    if "groups" in panes and "provisional" not in panes and metric in metrics:
        title = f"Mean {title} of groups"
    if label is None:
        label = title if group is ... else f"{title} of {group}"
        if banded:
            label += f", with its {100 * level:g}% interval"

    # Each value holds from its pane's start to its end, so that a lone pane shows too.
    edges = (panes["time"][:, None] + np.timedelta64(step) * np.arange(2)).reshape(-1)
    values = panes[metric].repeat(2)
    provisional = panes.get("provisional", np.zeros(len(panes["time"]))).astype(bool).repeat(2)
    ax = axes(ax)
    (line,) = ax.plot(edges, np.where(provisional, np.nan, values), label=as_text(label))
    colour = line.get_color()
    if provisional.any():
        named = any(other.get_label() == "Provisional" for other in ax.lines)
        dotted = np.where(provisional, values, np.nan)
        ax.plot(edges, dotted, ":", color=colour, label=None if named else "Provisional")
    if banded:
        # The interval allows for chance, and not for the labels that are yet to come.
        lower = np.where(provisional, np.nan, panes["ci_lower"].repeat(2))
        upper = np.where(provisional, np.nan, panes["ci_upper"].repeat(2))
        ax.fill_between(edges, lower, upper, color=colour, alpha=0.2, linewidth=0)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    return finish(ax, "Time (UTC)", title, "best")


def _columns(
    source: Any, group: Any, level: float, step: timedelta | None
) -> tuple[dict[str, Any], timedelta]:
    """The history to draw, and the length of its panes."""
    window = source.window if isinstance(source, Monitor) else source
    if isinstance(window, TimeWindow):
        chosen = {} if group is ... else {"group": group}
        return source.history(level=level, **chosen), window.step
    if not hasattr(window, "keys") or not isinstance(step, timedelta):
        raise TypeError(
            f"a {type(window).__name__} has no history; pass a TimeWindow, or columns and a "
            "timedelta as step="
        )
    if group is not ...:
        raise TypeError("columns have no groups; pass the window, or its history(group=...)")
    return {name: np.asarray(window[name]) for name in window}, step
