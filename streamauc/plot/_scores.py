"""The plots whose x axis is the score: rates against the threshold, and histograms.

A "series" is one binary accumulator. If it has a name, there may be several on the axes. Then all
its lines share one colour, and dashes tell them apart. Otherwise each line gets its own colour.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamauc import Confusion
from streamauc._arrays import Floats
from streamauc._inputs.options import as_count, check_choice
from streamauc._scales import SCALES, Scale, best_scale, quantiles, shares
from streamauc.plot._drawing import PlotSeries, annotate, axes_or_new, caption, series_of

_LINE_STYLES = ("-", "--", ":", "-.")
_MAX_BINS = 10_000
#: The ends of an axis that has no score to show. Every scale can show these.
_DEFAULT_ENDS = (0.1, 0.9)


def threshold_metrics(
    source: Any,
    *,
    metrics: str | Sequence[str] = ("precision", "recall", "f1"),
    scale: str = "auto",
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw rates against the threshold.

    Args:
        source: An accumulator or a window, or a dict of them by name.
        metrics: Any of `Confusion.RATES`.
        scale: "linear", "log", "logit", or "auto" for whichever spreads the scores best.
        ax: The axes to draw on; by default, those of a new figure.
        label: The name in the legend of what this call adds.

    Returns:
        The axes.
    """
    if isinstance(metrics, str):
        metrics = [metrics]
    for metric in metrics:
        check_choice(metric, "each of metrics", *Confusion.RATES)
    series = series_of(source, label)
    check_choice(scale, "scale", "auto", *SCALES)
    ax = axes_or_new(ax)
    _fit_score_axis(ax, series, scale)
    for name, accumulator in series:
        thresholds = accumulator.buckets().lowest
        confusion = accumulator.confusion(thresholds[np.isfinite(thresholds)])
        _draw_rates(ax, name, confusion, metrics)
    return annotate(ax, "Threshold", "Value")


def _draw_rates(ax: Axes, name: str, confusion: Confusion[Any], metrics: Sequence[str]) -> None:
    """Draw a line for each metric of one series."""
    style: dict[str, Any] = {"drawstyle": "steps-pre"}
    for drawn, metric in enumerate(metrics, start=1):
        rates = getattr(confusion, metric)
        (line,) = ax.plot(confusion.threshold, rates, label=caption(name, metric), **style)
        if name:  # The next line keeps this colour, and takes the next style of dashes.
            style["color"] = line.get_color()
            style["linestyle"] = _LINE_STYLES[drawn % len(_LINE_STYLES)]


def score_distribution(
    source: Any,
    *,
    bins: int = 50,
    scale: str = "auto",
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw histograms of the positives' and the negatives' scores, each as shares of its class.

    Args:
        source: An accumulator or a window, or a dict of them by name.
        bins: How many bins there are. The outer ones include any scores beyond the axis.
        scale: "linear", "log", "logit", or "auto" for whichever spreads the scores best.
        ax: The axes to draw on; by default, those of a new figure.
        label: The name in the legend of what this call adds.

    Returns:
        The axes.
    """
    bins = as_count(bins, "bins", _MAX_BINS)
    series = series_of(source, label)
    check_choice(scale, "scale", "auto", *SCALES)
    ax = axes_or_new(ax)
    chosen_scale = _fit_score_axis(ax, series, scale)
    left, right = ax.get_xlim()
    edges = chosen_scale.edges(left, right, bins)
    for one_series in series:
        _draw_histograms(ax, one_series, edges, fill=len(series) == 1)
    return annotate(ax, "Score", "Share of class")


def _draw_histograms(ax: Axes, series: PlotSeries, edges: Floats, fill: bool) -> None:
    """Draw a histogram for each class of one series that has rows."""
    lowest, _, negatives, positives = series.accumulator.buckets()
    style: dict[str, Any] = {}
    for class_name, counts in (("positives", positives), ("negatives", negatives)):
        if not counts.any():
            continue
        if series.name and class_name == "negatives":
            style["linestyle"] = "--"
        heights = shares(lowest, counts, edges)
        text = caption(series.name, class_name)
        (line,) = ax.step(edges, [*heights, heights[-1]], where="post", label=text, **style)
        if series.name:
            style["color"] = line.get_color()
        if fill:
            ax.stairs(heights, edges, fill=True, color=line.get_color(), alpha=0.2)


def _fit_score_axis(ax: Axes, series: list[PlotSeries], scale_name: str) -> Scale:
    """Set the x axis to show all but the outer tails of each class, and return its scale.

    If the axes have been drawn on before, their range only grows, and "auto" keeps their scale.
    """
    scores = quantiles(accumulator.buckets() for _, accumulator in series)
    if scale_name == "auto":
        keeps_scale = ax.has_data() and ax.get_xscale() in SCALES
        scale_name = ax.get_xscale() if keeps_scale else best_scale(scores)
    if ax.has_data():
        scores = np.append(scores, ax.get_xlim())
    scale = SCALES[scale_name]
    shown = scale.shown(scores)
    left, right = (shown.min(), shown.max()) if len(shown) else _DEFAULT_ENDS

    ax.set_xscale(scale_name)
    if scale_name == "logit":
        ax.locator_params("x", nbins=5)  # Its labels, such as 1 - 10^-6, are wide.
    ax.set_xlim(ax.xaxis.get_major_locator().nonsingular(left, right))
    return scale
