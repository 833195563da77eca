"""The plot of a metric over time, with a step for each pane of a time window."""

from datetime import timedelta
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from streamauc import FIGURE_TITLES, Monitor, TimeWindow
from streamauc._inputs.options import check_choice
from streamauc.plot._drawing import annotate, axes_or_new, escaped

#: A history has an array for each of its columns, with a value for each pane.
_History = dict[str, Any]

#: The columns of a history that are not metrics.
_OTHER_COLUMNS = ("time", "n", "groups", "groups_left_out", "labelled", "provisional")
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
    """Draw a metric for each pane of time. An AUC that has an interval gets it as a band.

    A monitor's groups are pooled, and its provisional panes are dotted. A window of groups without
    a monitor gives their mean, as its own `history()` does.

    Args:
        source: A `TimeWindow`, a monitor of one, or columns such as its `history()` gives.
        metric: The column to draw; by default the AUC, or without one, the first metric.
        group: The key of one group, to draw only that. The default is `...`, as None can be a key.
        level: The confidence level of the band.
        step: With columns, the length of a pane.
        ax: The axes to draw on; by default, those of a new figure.
        label: The name in the legend of what this call adds.

    Returns:
        The axes.
    """
    columns, step = _history_and_step(source, group, level, step)
    metric = metric or _default_metric(columns)
    check_choice(metric, "metric", *(name for name in columns if name != "time"))
    band = _band_of(metric, columns)
    title = _title(metric, columns)
    if label is None:
        label = title if group is ... else f"{title} of {group}"
        if band is not None:
            label += f", with its {100 * level:g}% interval"

    ax = axes_or_new(ax)
    _draw_panes(ax, columns, step, metric, escaped(label), band)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    return annotate(ax, "Time (UTC)", title)


def _history_and_step(
    source: Any, group: Any, level: float, step: timedelta | None
) -> tuple[_History, timedelta]:
    """Return the history to draw, and the length of its panes."""
    window = source.window if isinstance(source, Monitor) else source
    if isinstance(window, TimeWindow):
        if group is ...:
            return source.history(level=level), window.step
        return source.history(level=level, group=group), window.step
    if not hasattr(window, "keys") or not isinstance(step, timedelta):
        raise TypeError(
            f"a {type(window).__name__} has no history; pass a TimeWindow, or columns and a "
            "timedelta as step="
        )
    if group is not ...:
        raise TypeError("columns have no groups; pass the window, or its history(group=...)")
    return {name: np.asarray(window[name]) for name in window}, step


def _default_metric(columns: _History) -> str:
    """Return the first column of an AUC, or else the first metric, or else the number of rows."""
    metrics = [name for name in columns if name not in _OTHER_COLUMNS]
    for name in metrics:
        if name.startswith("auc"):
            return name
    return metrics[0] if metrics else "n"


def _band_of(metric: str, columns: _History) -> list[Any] | None:
    """Return the ends of a metric's intervals, if it has any. In "auc/new" they are the model's."""
    name, slash, model = metric.partition("/")
    ends = [f"ci_{side}{slash}{model}" for side in ("lower", "upper")]
    if name != "auc" or ends[0] not in columns:
        return None
    return [columns[end] for end in ends]


def _title(metric: str, columns: _History) -> str:
    """Return a column's title, which says so if the column is a mean over groups."""
    title = _TITLES.get(metric, metric)
    # Only a monitor's history has `provisional`, and a monitor pools its groups.
    is_over_groups = "groups" in columns and "provisional" not in columns
    if is_over_groups and metric not in _OTHER_COLUMNS:
        return f"Mean {title} of groups"
    return title


def _draw_panes(
    ax: Axes, columns: _History, step: timedelta, metric: str, label: str, band: list[Any] | None
) -> None:
    """Draw a solid line over the final panes, with its band, and a dotted one over the rest."""
    # Each value has a point at its pane's start and one at its end, so that a lone pane shows too.
    starts = columns["time"]
    times = np.column_stack([starts, starts + np.timedelta64(step)]).ravel()
    values = columns[metric].repeat(2)
    is_provisional = columns.get("provisional", np.zeros(len(starts))).astype(bool).repeat(2)

    (line,) = ax.plot(times, np.where(is_provisional, np.nan, values), label=label)
    color = line.get_color()
    if is_provisional.any():
        in_legend = any(other.get_label() == "Provisional" for other in ax.lines)
        dotted = np.where(is_provisional, values, np.nan)
        ax.plot(times, dotted, ":", color=color, label=None if in_legend else "Provisional")
    if band is not None:
        # The interval allows for chance, and not for the labels that are yet to come.
        lower, upper = (np.where(is_provisional, np.nan, end.repeat(2)) for end in band)
        ax.fill_between(times, lower, upper, color=color, alpha=0.2, linewidth=0)
