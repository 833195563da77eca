"""ROC, precision-recall and reliability curves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamauc.plot._canvas import GUIDE, axes, caption, finish, series

_UNIT = (-0.02, 1.02)


def roc(source: Any, *, ax: Axes | None = None, label: str | None = None, **style: Any) -> Axes:
    """Draw ROC curves, with the chance diagonal.

    Args:
        source: An accumulator or a window, or a dict of them by name.
        ax: The axes to draw on; by default, those of a new figure.
        label: Names what this call adds, in the legend.
        **style: For `Axes.plot`.

    Returns:
        The axes.
    """
    named, ax = series(source, label), axes(ax)
    if not any(line.get_gid() == "chance" for line in ax.lines):
        ax.plot([0, 1], [0, 1], gid="chance", **GUIDE)
    for name, acc in named:
        fpr, tpr, _ = acc.roc_curve()
        ax.plot(fpr, tpr, label=caption(name, f"AUC {acc.auc():.3f}"), **style)
    ax.set(xlim=_UNIT, ylim=_UNIT)
    return finish(ax, "False positive rate", "True positive rate", "lower right")


def precision_recall(
    source: Any, *, ax: Axes | None = None, label: str | None = None, **style: Any
) -> Axes:
    """Draw precision-recall curves, each with a dashed line at its share of positives.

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
        precision, recall, _ = acc.pr_curve()
        # The last point is a convention; the first precision holds down to a recall of 0.
        precision[-1] = precision[-2] if acc.n else np.nan
        text = caption(name, f"AP {acc.average_precision():.3g}")
        (line,) = ax.plot(recall, precision, label=text, **{"drawstyle": "steps-post", **style})
        (guide,) = ax.plot([0, 1], precision[[0, 0]], alpha=0.6, **GUIDE)
        guide.set_color(line.get_color())
    # With rare positives, the first few rows would stretch the axis and flatten all the rest.
    heights = [y[x >= 0.01] for x, y in (np.array(line.get_xydata()).T for line in ax.lines)]
    highest = np.nanmax(np.concatenate([[0], *heights]))
    top = 1.5 * highest if 0 < highest < 0.4 else 1.0
    ax.set(xlim=_UNIT, ylim=np.multiply(_UNIT, top))
    return finish(ax, "Recall", "Precision", "best")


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
        label: Names what this call adds, in the legend.
        **style: For `Axes.plot`.

    Returns:
        The axes.
    """
    named = [
        (name, acc.calibration(bins=bins, strategy=strategy, from_logits=from_logits))
        for name, acc in series(source, label)
    ]
    ax = axes(ax)
    for name, result in named:
        text = caption(name, f"ECE {result.ece:.2g}")
        ax.plot(result.predicted, result.observed, label=text, **{"marker": "o", **style})
    for old in [line for line in ax.lines if line.get_gid() == "perfect"]:
        old.remove()
    points = np.concatenate([[], *(np.ravel(line.get_xydata()) for line in ax.lines)])
    ends = [points.min(), points.max()] if len(points) else [0, 1]
    ax.plot(ends, ends, gid="perfect", **GUIDE)
    return finish(ax, "Mean score", "Share of positives", "upper left")
