"""Plots along the score axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamauc import BinaryAccumulator, Confusion
from streamauc._inputs.options import as_count, check_choice
from streamauc._scales import SCALES, Scale, best_scale, quantiles, shares
from streamauc.plot._canvas import axes, caption, finish, series

_DASHES = ("-", "--", ":", "-.")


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
        label: Names what this call adds, in the legend.

    Returns:
        The axes.
    """
    metrics = [metrics] if isinstance(metrics, str) else metrics
    for metric in metrics:
        check_choice(metric, "each of metrics", *Confusion.RATES)
    named = series(source, label)
    ax, _ = _score_axes(ax, named, scale)
    for name, acc in named:
        edges = acc.buckets().lowest
        at = acc.confusion(edges[np.isfinite(edges)])
        style: dict[str, Any] = {"drawstyle": "steps-pre"}
        for i, metric in enumerate(metrics):
            (line,) = ax.plot(
                at.threshold, getattr(at, metric), label=caption(name, metric), **style
            )
            if name:  # then the colour tells the series, and the dashes the metric
                style |= {"color": line.get_color(), "linestyle": _DASHES[(i + 1) % len(_DASHES)]}
    return finish(ax, "Threshold", "Value", "best")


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
        bins: How many. The outer ones include any scores beyond the axis.
        scale: "linear", "log", "logit", or "auto" for whichever spreads the scores best.
        ax: The axes to draw on; by default, those of a new figure.
        label: Names what this call adds, in the legend.

    Returns:
        The axes.
    """
    bins, named = as_count(bins, "bins", 10_000), series(source, label)
    ax, along = _score_axes(ax, named, scale)
    edges = along.edges(*ax.get_xlim(), bins)
    for name, acc in named:
        lowest, _, negatives, positives = acc.buckets()
        style: dict[str, Any] = {}
        for side, counts in (("positives", positives), ("negatives", negatives)):
            if not counts.any():
                continue
            heights = shares(lowest, counts, edges)
            if name and side == "negatives":
                style["linestyle"] = "--"
            text = caption(name, side)
            (line,) = ax.step(edges, [*heights, heights[-1]], where="post", label=text, **style)
            if name:
                style["color"] = line.get_color()
            if len(named) == 1:
                ax.stairs(heights, edges, fill=True, color=line.get_color(), alpha=0.2)
    return finish(ax, "Score", "Share of class", "best")


def _score_axes(
    ax: Axes | None, named: list[tuple[str, BinaryAccumulator]], scale: str
) -> tuple[Axes, Scale]:
    """Set the x axis to show all but the outer thousandths of each class, and what is there."""
    check_choice(scale, "scale", "auto", *SCALES)
    ax, scores = axes(ax), quantiles(acc.buckets() for _, acc in named)
    shared = ax.has_data()
    if scale == "auto":
        scale = ax.get_xscale() if shared and ax.get_xscale() in SCALES else best_scale(scores)
    shown = SCALES[scale].shown(np.append(scores, ax.get_xlim() if shared else []))
    ax.set_xscale(scale)
    if scale == "logit":
        ax.locator_params("x", nbins=5)  # its labels, such as 1 - 10^-6, are wide
    if len(shown) == 0:
        shown = np.array([0.1, 0.9])
    ax.set_xlim(ax.xaxis.get_major_locator().nonsingular(shown.min(), shown.max()))
    return ax, SCALES[scale]
