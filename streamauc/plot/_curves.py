"""Plots of one rate against another: ROC, precision-recall, DET, gains and reliability curves.

Several calls may draw on the same axes. So limits and guide lines are worked out from all the lines
that the axes have, and not only from those of the present call.
"""

from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from streamauc._arrays import Floats
from streamauc._inputs.options import as_level
from streamauc.plot._drawing import GUIDE_STYLE, annotate, axes_or_new, caption, series_of

#: The limits of an axis of rates, with a margin so that the frame hides no line.
_RATE_LIMITS = (-0.02, 1.02)
_BAND_STYLE: dict[str, Any] = {"alpha": 0.18, "linewidth": 0}

# The precision axis zooms in if, from `_ZOOM_FROM_RECALL` on, all precisions are below
# `_ZOOM_BELOW_PRECISION`. It then ends at `_ZOOM_HEADROOM` times the highest of them.
_ZOOM_BELOW_PRECISION = 0.4
_ZOOM_FROM_RECALL = 0.01
_ZOOM_HEADROOM = 1.5

# A DET plot, of the detection error trade-off, places each rate at its standard normal quantile.
_DET_TICKS = np.array([1e-6, 1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95])
#: Its axes start at the best equal error rate divided by this.
_DET_MARGIN = 30
#: They never start above this rate.
_DET_HIGHEST_START = 0.005
#: If they start below this rate, the ticks' labels are slanted so that they do not overlap.
_DET_SLANT_BELOW = 0.001
#: The quantiles of 0 and 1 are infinite, so rates are kept this far from them.
_DET_LEAST_RATE = 1e-9


def roc(
    source: Any,
    *,
    level: float | None = 0.95,
    ax: Axes | None = None,
    label: str | None = None,
    **style: Any,
) -> Axes:
    """Draw ROC curves, each in its confidence band, with the chance diagonal.

    Args:
        source: An accumulator or a window, or a dict of them by name.
        level: Of the pointwise bands, or None to draw none.
        ax: The axes to draw on; by default, those of a new figure.
        label: The name in the legend of what this call adds.
        **style: Keywords for `Axes.plot`.

    Returns:
        The axes.
    """
    series = series_of(source, label)
    if level is not None:
        level = as_level(level)
    ax = axes_or_new(ax)
    _draw_chance_once(ax, start=0)
    for name, accumulator in series:
        fpr, tpr, _ = accumulator.roc_curve()
        (line,) = ax.plot(fpr, tpr, label=caption(name, f"AUC {accumulator.auc():.3f}"), **style)
        if level is not None and accumulator.positives and accumulator.negatives:
            _draw_band(ax, accumulator.roc_band(level), line.get_color())
    ax.set(xlim=_RATE_LIMITS, ylim=_RATE_LIMITS)
    return annotate(ax, "False positive rate", "True positive rate", legend_at="lower right")


def _draw_band(ax: Axes, band: dict[str, Floats], color: Any) -> None:
    """Shade a curve's confidence band."""
    ax.fill_between(band["x"], band["lower"], band["upper"], color=color, **_BAND_STYLE)


def _draw_chance_once(ax: Axes, start: float) -> None:
    """Draw the line of random scores from (0, start) to (1, 1), unless the axes have it."""
    if not any(line.get_gid() == "chance" for line in ax.lines):
        ax.plot([0, 1], [start, 1], gid="chance", **GUIDE_STYLE)


def precision_recall(
    source: Any,
    *,
    level: float | None = 0.95,
    ax: Axes | None = None,
    label: str | None = None,
    **style: Any,
) -> Axes:
    """Draw precision-recall curves, each with its band and a dashed line at its share of positives.

    Args:
        source: An accumulator or a window, or a dict of them by name.
        level: Of the pointwise confidence bands, or None to draw none.
        ax: The axes to draw on; by default, those of a new figure.
        label: The name in the legend of what this call adds.
        **style: Keywords for `Axes.plot`.

    Returns:
        The axes.
    """
    series = series_of(source, label)
    if level is not None:
        level = as_level(level)
    ax = axes_or_new(ax)
    style = {"drawstyle": "steps-post", **style}
    for name, accumulator in series:
        precision, recall, _ = accumulator.pr_curve()
        # The last point flags no row, and has a precision of 1 by convention. It is drawn level.
        precision[-1] = precision[-2] if accumulator.n else np.nan
        text = caption(name, f"AP {accumulator.average_precision():.3g}")
        (line,) = ax.plot(recall, precision, label=text, **style)
        if level is not None and accumulator.positives:
            _draw_band(ax, accumulator.pr_band(level), line.get_color())
        share_of_positives = precision[0]  # The first point flags every row.
        (guide,) = ax.plot([0, 1], [share_of_positives] * 2, alpha=0.6, **GUIDE_STYLE)
        guide.set_color(line.get_color())
    ax.set(xlim=_RATE_LIMITS, ylim=np.multiply(_RATE_LIMITS, _top_of_precision_axis(ax)))
    return annotate(ax, "Recall", "Precision")


def _top_of_precision_axis(ax: Axes) -> float:
    """Return 1, or less if all curves on the axes are low."""
    # The lowest recalls are left out. A few top rows can have a high precision even with rare
    # positives, and that would stretch the axis and flatten the rest of the curve.
    precisions = [np.zeros(1)]
    for line in ax.lines:
        recall, precision = np.array(line.get_xydata()).T
        precisions.append(precision[recall >= _ZOOM_FROM_RECALL])
    highest = float(np.nanmax(np.concatenate(precisions)))
    if 0 < highest < _ZOOM_BELOW_PRECISION:
        return _ZOOM_HEADROOM * highest
    return 1.0


def det(source: Any, *, ax: Axes | None = None, label: str | None = None, **style: Any) -> Axes:
    """Draw detection error trade-offs on probit axes, with a dot at each equal error rate.

    Args:
        source: An accumulator or a window, or a dict of them by name.
        ax: The axes to draw on; by default, those of a new figure.
        label: The name in the legend of what this call adds.
        **style: Keywords for `Axes.plot`.

    Returns:
        The axes.
    """
    series = series_of(source, label)
    ax = axes_or_new(ax)
    for name, accumulator in series:
        fpr, tpr, _ = accumulator.roc_curve()
        eer = accumulator.eer()
        (line,) = ax.plot(fpr, 1 - tpr, label=caption(name, f"EER {eer:.2%}"), **style)
        ax.plot(eer, eer, "o", color=line.get_color())
    _make_axes_normal(ax, start=_start_of_det_axes(ax))
    return annotate(ax, "False positive rate", "False negative rate", legend_at="upper right")


def _start_of_det_axes(ax: Axes) -> float:
    """Return a rate somewhat below the best equal error rate, around which curves are compared."""
    dots = [line for line in ax.lines if line.get_marker() == "o"]
    rates = [np.ravel(dot.get_xydata())[0] for dot in dots]
    best = min((rate for rate in rates if rate > 0), default=1)
    return float(np.clip(best / _DET_MARGIN, _DET_TICKS[0], _DET_HIGHEST_START))


def _make_axes_normal(ax: Axes, start: float) -> None:
    """Place rates on both axes by their normal quantiles, and label them in percent."""
    functions = (_normal_quantiles, np.vectorize(NormalDist().cdf, [float]))
    ax.set_xscale("function", functions=functions)
    ax.set_yscale("function", functions=functions)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(_DET_TICKS)
        axis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:g}%"))
    if start < _DET_SLANT_BELOW:
        ax.tick_params("x", labelrotation=45)
    limits = (start, _DET_TICKS[-1])
    ax.set(xlim=limits, ylim=limits)


def _normal_quantiles(rates: Any) -> Floats:
    """Return the standard normal distribution's quantile at each rate."""
    clipped = np.clip(rates, _DET_LEAST_RATE, 1 - _DET_LEAST_RATE)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.vectorize(NormalDist().inv_cdf, [float])(clipped))


def gains(
    source: Any,
    *,
    bins: int = 100,
    lift: bool = False,
    ax: Axes | None = None,
    label: str | None = None,
    **style: Any,
) -> Axes:
    """Draw the share of the positives found against the share of the rows flagged.

    Args:
        source: An accumulator or a window, or a dict of them by name.
        bins: How many points each curve has.
        lift: Whether to draw the ratio of the two shares instead.
        ax: The axes to draw on; by default, those of a new figure.
        label: The name in the legend of what this call adds.
        **style: Keywords for `Axes.plot`.

    Returns:
        The axes.
    """
    # A bad argument raises here, before a figure is made.
    results = [(name, accumulator.gains(bins)) for name, accumulator in series_of(source, label)]
    ax = axes_or_new(ax)
    if lift:
        _draw_chance_once(ax, start=1)
        for name, result in results:
            ax.plot(result["flagged"], result["cumulative_lift"], label=name, **style)
        return annotate(ax, "Share of rows flagged", "Lift", legend_at="upper right")

    _draw_chance_once(ax, start=0)
    for name, result in results:
        ax.plot(np.append(0, result["flagged"]), np.append(0, result["gain"]), label=name, **style)
    return annotate(
        ax, "Share of rows flagged", "Share of positives found", legend_at="lower right"
    )


def calibration(
    source: Any,
    *,
    bins: int = 10,
    strategy: str = "quantile",
    from_logits: bool = False,
    ax: Axes | None = None,
    label: str | None = None,
    **style: Any,
) -> Axes:
    """Draw reliability curves, with the diagonal of perfect calibration.

    Args:
        source: An accumulator or a window, or a dict of them by name.
        bins: How many points each curve has.
        strategy: "quantile" for bins of equal weight, which suits skewed scores, or "uniform".
        from_logits: Whether the scores are logits.
        ax: The axes to draw on; by default, those of a new figure.
        label: The name in the legend of what this call adds.
        **style: Keywords for `Axes.plot`.

    Returns:
        The axes.
    """
    # A bad argument raises here, before a figure is made.
    results = [
        (name, accumulator.calibration(bins=bins, strategy=strategy, from_logits=from_logits))
        for name, accumulator in series_of(source, label)
    ]
    ax = axes_or_new(ax)
    style = {"marker": "o", **style}
    for name, result in results:
        text = caption(name, f"ECE {result.ece:.2g}")
        ax.plot(result.predicted, result.observed, label=text, **style)
    _redraw_perfect_calibration(ax)
    return annotate(ax, "Mean score", "Share of positives", legend_at="upper left")


def _redraw_perfect_calibration(ax: Axes) -> None:
    """Draw the diagonal only as far as the curves reach, so that the axes zoom in on them."""
    for line in list(ax.lines):
        if line.get_gid() == "perfect":
            line.remove()
    coordinates = np.concatenate([[], *(np.ravel(line.get_xydata()) for line in ax.lines)])
    ends = [coordinates.min(), coordinates.max()] if len(coordinates) else [0, 1]
    ax.plot(ends, ends, gid="perfect", **GUIDE_STYLE)
