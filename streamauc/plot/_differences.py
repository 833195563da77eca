"""The plot of the differences between models, each with its confidence interval."""

from collections.abc import Callable, Mapping
from typing import Any

from matplotlib.axes import Axes

from streamauc import FIGURE_TITLES, ComparisonAccumulator, Difference, TimeWindow
from streamauc.plot._drawing import GUIDE_STYLE, annotate, axes_or_new, escaped

_METRIC_TITLES = {"ks": "KS", "gini": "Gini", "eer": "EER"} | FIGURE_TITLES


def differences(
    source: Any,
    *,
    baseline: str | int | None = None,
    metric: str | Callable[[Any], float] = "auc",
    level: float = 0.95,
    threshold: float | Mapping[Any, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each model's difference from a baseline, with its interval.

    Args:
        source: A `ComparisonAccumulator` or a window of one; or a dict of `Difference` by name.
        baseline: The model that the others are set against; by default, the first.
        metric: As in `ComparisonAccumulator.difference`.
        level: The confidence level of the intervals.
        threshold: As in `ComparisonAccumulator.difference`, for a rate such as "precision".
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The axes.
    """
    if isinstance(source, TimeWindow):
        source = source.snapshot()
    if isinstance(source, ComparisonAccumulator) and len(source) > 1:
        return _draw_comparison(source.copy(), baseline, metric, level, threshold, ax)
    if isinstance(source, Mapping) and all(isinstance(d, Difference) for d in source.values()):
        return _draw_differences(source, "Difference", ax)
    raise TypeError(
        f"cannot draw the differences of this {type(source).__name__}; pass a "
        "ComparisonAccumulator of several models, or a dict of Difference by name"
    )


def _draw_comparison(
    comparison: Any, baseline: Any, metric: Any, level: float, threshold: Any, ax: Axes | None
) -> Axes:
    """Work out each model's difference from the baseline, and draw them."""
    if baseline is None:
        baseline = comparison.models[0]
    by_model = {
        model: comparison.difference(model, baseline, metric, level=level, threshold=threshold)
        for model in comparison
        if model != baseline
    }
    name = _METRIC_TITLES.get(metric, metric) if isinstance(metric, str) else "metric"
    title = f"Difference in {name} from {escaped(baseline)}, with its {100 * level:g}% interval"
    return _draw_differences(by_model, title, ax)


def _draw_differences(by_name: Mapping[Any, Difference], title: str, ax: Axes | None) -> Axes:
    """Draw a dot and a bar for each difference, from the top down."""
    ax = axes_or_new(ax)
    heights = range(len(by_name))
    values = [difference.value for difference in by_name.values()]
    lower = [difference.lower for difference in by_name.values()]
    upper = [difference.upper for difference in by_name.values()]
    ax.axvline(0, **GUIDE_STYLE)
    ax.hlines(heights, lower, upper)
    ax.plot(values, heights, "o")
    ax.set_yticks(heights, [escaped(name) for name in by_name])
    ax.set_ylim(len(by_name), -1)
    return annotate(ax, title, "")
