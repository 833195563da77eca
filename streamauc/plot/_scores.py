"""Plots along the score axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.scale import LogitTransform, LogTransform
from matplotlib.transforms import IdentityTransform, Transform

from streamauc import BinaryAccumulator, Confusion
from streamauc._arrays import Floats
from streamauc._inputs.options import as_count, check_choice
from streamauc.plot._canvas import axes, caption, finish, series

# Each scale's transform, and the open interval of scores that it can show.
_SCALES: dict[str, tuple[Transform, float, float]] = {
    "linear": (IdentityTransform(), -1e300, 1e300),
    "log": (LogTransform(10), 0, 1e300),
    "logit": (LogitTransform(), 0, 1),
}
_DASHES = ("-", "--", ":", "-.")
_TAIL = 0.001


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
    ax, transform = _score_axes(ax, named, scale)
    left, right = transform.transform(ax.get_xlim())
    edges = transform.inverted().transform(np.linspace(left, right, bins + 1))
    for name, acc in named:
        lowest, _, negatives, positives = acc.buckets()
        homes = edges[1:-1].searchsorted(lowest, "right")
        style: dict[str, Any] = {}
        for side, counts in (("positives", positives), ("negatives", negatives)):
            if not counts.any():
                continue
            shares = np.bincount(homes, counts / counts.sum(), bins)
            if name and side == "negatives":
                style["linestyle"] = "--"
            text = caption(name, side)
            (line,) = ax.step(edges, [*shares, shares[-1]], where="post", label=text, **style)
            if name:
                style["color"] = line.get_color()
            if len(named) == 1:
                ax.stairs(shares, edges, fill=True, color=line.get_color(), alpha=0.2)
    return finish(ax, "Score", "Share of class", "best")


def _score_axes(
    ax: Axes | None, named: list[tuple[str, BinaryAccumulator]], scale: str
) -> tuple[Axes, Transform]:
    """Set the x axis to show all but the outer thousandths of each class, and what is there."""
    check_choice(scale, "scale", "auto", *_SCALES)
    ax, scores = axes(ax), _quantiles(named)
    shared = ax.has_data()
    if scale == "auto":
        scale = ax.get_xscale() if shared and ax.get_xscale() in _SCALES else _best_scale(scores)
    transform, least, most = _SCALES[scale]
    scores = np.append(scores, ax.get_xlim() if shared else [])
    shown = scores[(scores > least) & (scores < most)]
    ax.set_xscale(scale)
    if scale == "logit":
        ax.locator_params("x", nbins=5)  # its labels, such as 1 - 10^-6, are wide
    if len(shown) == 0:
        shown = np.array([0.1, 0.9])
    ax.set_xlim(ax.xaxis.get_major_locator().nonsingular(shown.min(), shown.max()))
    return ax, transform


def _quantiles(named: list[tuple[str, BinaryAccumulator]]) -> Floats:
    """Evenly spaced quantiles of every class, all in one sorted array."""
    each, wanted = [acc.buckets() for _, acc in named], np.linspace(_TAIL, 1 - _TAIL, 200)
    parts = [
        lowest[(counts / counts.sum()).cumsum().searchsorted(wanted)]
        for lowest, _, *classes in each
        for counts in classes
        if counts.any()
    ]
    return np.sort(np.concatenate([np.empty(0), *parts]))


def _best_scale(scores: Floats) -> str:
    """The scale on which the fullest tenth of the axis is least full. Linear has a head start."""
    crowding = {"linear": 0.0}
    for scale, (transform, least, most) in _SCALES.items():
        shown = scores[(scores > least) & (scores < most)]
        fits = scale == "linear" or ((scores >= least) & (scores <= most)).all()
        if fits and len(shown) and shown[0] < shown[-1]:
            places = transform.transform(scores.clip(shown[0], shown[-1]))
            places = (places - places[0]) / (places[-1] - places[0])
            fullest = np.histogram(places, 10)[0].max()
            crowding[scale] = fullest * {"linear": 0.7, "log": 0.9, "logit": 1.0}[scale]
    return min(crowding, key=crowding.__getitem__)
