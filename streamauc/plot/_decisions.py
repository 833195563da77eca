"""Plots that a decision is read from: error trade-offs, gains, and differences between models."""

from collections.abc import Callable, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from streamauc import FIGURE_TITLES, ComparisonAccumulator, Difference, TimeWindow
from streamauc._arrays import Floats
from streamauc.plot._canvas import GUIDE, as_text, axes, caption, finish, series

_RATES = np.array([1e-6, 1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95])
_LEAST_RATE = 1e-9
_TITLES = {"ks": "KS", "gini": "Gini", "eer": "EER"}


def _deviates(rates: Any) -> Floats:
    finite = np.clip(rates, _LEAST_RATE, 1 - _LEAST_RATE)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.vectorize(NormalDist().inv_cdf, [float])(finite))


def det(source: Any, *, ax: Axes | None = None, label: str | None = None, **style: Any) -> Axes:
    """Draw detection error trade-offs on normal axes, with a dot at each equal error rate.

    Args:
        source: An accumulator or a window, or a dict of them by name.
        ax: The axes to draw on; by default, those of a new figure.
        label: Names what this call adds, in the legend.
        **style: For `Axes.plot`.

    Returns:
        The axes.
    """
    named, ax = series(source, label), axes(ax)
    for name, acc in named:
        (fpr, tpr, _), eer = acc.roc_curve(), acc.eer()
        (line,) = ax.plot(fpr, 1 - tpr, label=caption(name, f"EER {eer:.2%}"), **style)
        ax.plot(eer, eer, "o", color=line.get_color())
    # The axes start a little below the best equal error rate, around which curves are compared.
    dots = [np.ravel(line.get_xydata())[0] for line in ax.lines if line.get_marker() == "o"]
    least = np.clip(min((dot for dot in dots if dot > 0), default=1) / 30, _RATES[0], 0.005)
    scale = _deviates, np.vectorize(NormalDist().cdf, [float])
    ax.set_xscale("function", functions=scale)
    ax.set_yscale("function", functions=scale)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(_RATES)
        axis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:g}%"))
    if least < 0.001:
        ax.tick_params("x", labelrotation=45)
    ax.set(xlim=(least, _RATES[-1]), ylim=(least, _RATES[-1]))
    return finish(ax, "False positive rate", "False negative rate", "upper right")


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
        label: Names what this call adds, in the legend.
        **style: For `Axes.plot`.

    Returns:
        The axes.
    """
    named, ax = [(name, acc.gains(bins)) for name, acc in series(source, label)], axes(ax)
    if not any(line.get_gid() == "chance" for line in ax.lines):
        ax.plot([0, 1], [1 if lift else 0, 1], gid="chance", **GUIDE)
    for name, table in named:
        points = table["flagged"], table["cumulative_lift" if lift else "gain"]
        ax.plot(*(points if lift else (np.append(0, p) for p in points)), label=name, **style)
    title, corner = ("Lift", "upper right") if lift else ("Share of positives found", "lower right")
    return finish(ax, "Share of rows flagged", title, corner)


def differences(
    source: Any,
    *,
    baseline: str | int | None = None,
    metric: str | Callable[[Any], float] = "auc",
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw each model's difference from a baseline, with its interval.

    Args:
        source: A `ComparisonAccumulator` or a window of one; or a dict of `Difference` by name.
        baseline: The model that the others are set against; by default, the first.
        metric: As in `ComparisonAccumulator.difference`.
        level: Of the intervals.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The axes.
    """
    found, title = source.snapshot() if isinstance(source, TimeWindow) else source, "Difference"
    if isinstance(found, ComparisonAccumulator) and len(acc := found.copy()) > 1:
        base: Any = acc.models[0] if baseline is None else baseline
        others: list[Any] = [name for name in acc if name != base]
        found = {name: acc.difference(name, base, metric, level=level) for name in others}
        what = (
            {**_TITLES, **FIGURE_TITLES}.get(metric, metric)
            if isinstance(metric, str)
            else "metric"
        )
        title = f"Difference in {what} from {as_text(base)}, with its {100 * level:g}% interval"
    if not (isinstance(found, Mapping) and all(isinstance(d, Difference) for d in found.values())):
        raise TypeError(
            f"cannot draw the differences of this {type(found).__name__}; pass a "
            "ComparisonAccumulator of several models, or a dict of Difference by name"
        )
    ax, places = axes(ax), np.arange(len(found))
    values, _, lower, upper, _ = np.reshape(list(found.values()), (-1, 5)).T
    ax.axvline(0, **GUIDE)
    ax.hlines(places, lower, upper)
    ax.plot(values, places, "o")
    ax.set_yticks(places, list(map(as_text, found)))
    ax.set_ylim(len(found), -1)
    return finish(ax, title, "", "best")
