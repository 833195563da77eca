"""A figure over time."""

from datetime import timedelta
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from streamauc import FIGURE_TITLES, Monitor, TimeWindow
from streamauc._inputs.options import check_choice
from streamauc.plot._canvas import as_text, axes, finish


def history(
    source: Any,
    *,
    metric: str | None = None,
    level: float = 0.95,
    step: timedelta | None = None,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw a figure for each pane of time. The AUC of two classes gets its confidence band.

    Args:
        source: A `TimeWindow`, a monitor of one, or columns such as its `history()` gives.
        metric: The column to draw; by default the AUC, or without one, the first figure.
        level: Of the band.
        step: With columns, the length of a pane.
        ax: The axes to draw on; by default, those of a new figure.
        label: Names what this call adds, in the legend.

    Returns:
        The axes.
    """
    panes: Any = source.window if isinstance(source, Monitor) else source
    if isinstance(panes, TimeWindow):
        step, panes = panes.step, panes.history(level=level)
    if not hasattr(panes, "keys") or not isinstance(step, timedelta):
        raise TypeError(
            f"a {type(panes).__name__} has no history; pass a "
            " TimeWindow, or columns and a timedelta as step="
        )
    panes = {name: np.asarray(panes[name]) for name in panes}
    figures = [name for name in panes if name not in ("time", "n", "groups", "groups_left_out")]
    metric = metric or min(figures, key=lambda name: not name.startswith("auc"), default="n")
    check_choice(metric, "metric", *(name for name in panes if name != "time"))
    title, banded = FIGURE_TITLES.get(metric, metric), metric == "auc" and "ci_lower" in panes
    title = f"Mean {title} of groups" if "groups" in panes and metric in figures else title
    if label is None:
        label = title + f", with its {100 * level:g}% interval" * banded

    # Each value holds from its pane's start to its end, so that a lone pane shows too.
    edges = (panes["time"][:, None] + np.timedelta64(step) * np.arange(2)).reshape(-1)
    ax = axes(ax)
    (line,) = ax.plot(edges, panes[metric].repeat(2), label=as_text(label))
    if banded:
        lower, upper = (panes[name].repeat(2) for name in ("ci_lower", "ci_upper"))
        ax.fill_between(edges, lower, upper, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    return finish(ax, "Time (UTC)", title, "best")
