"""The AUC over time."""

from datetime import timedelta
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from streamauc._live.monitor import Monitor
from streamauc._live.timed import TimeWindow
from streamauc.plot._canvas import as_text, axes, finish


def history(
    source: Any, *, level: float = 0.95, ax: Axes | None = None, label: str | None = None
) -> Axes:
    """Each pane's AUC in a `TimeWindow` or a monitor's, with its confidence band."""
    window = source.window if isinstance(source, Monitor) else source
    if not isinstance(window, TimeWindow):
        raise TypeError(f"a {type(window).__name__} has no history; pass a TimeWindow")
    name = f"AUC, with its {100 * level:g}% interval" if label is None else label
    return draw_periods(axes(ax), window.history(level=level), window.step, name)


def draw_periods(ax: Axes, panes: dict[str, Any], step: timedelta, label: str) -> Axes:
    # Each value holds from its pane's start to its end, so that a lone pane shows too.
    edges = (panes["time"][:, None] + np.timedelta64(step) * np.arange(2)).reshape(-1)
    auc, lower, upper = (panes[name].repeat(2) for name in ("auc", "ci_lower", "ci_upper"))
    (line,) = ax.plot(edges, auc, label=as_text(label))
    ax.fill_between(edges, lower, upper, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    return finish(ax, "Time (UTC)", "AUC", "best")
