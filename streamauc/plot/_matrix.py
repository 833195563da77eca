"""The plot of a confusion matrix, as a heat map."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamauc import Confusion, ConfusionMatrix, MulticlassAccumulator, TimeWindow
from streamauc.plot._drawing import axes_or_new, escaped

# With more classes than these, text would overlap. The values in the squares first shrink, and then
# give way to a colour bar. The names first shrink, and then only some are shown.
_MAX_CLASSES_WITH_LARGE_VALUES = 6
_MAX_CLASSES_WITH_VALUES = 15
_MAX_LARGE_NAMES = 15
_MAX_NAMES = 40
#: If the names have more characters than this in all, those under the matrix are turned upright.
_MAX_CHARACTERS_ACROSS = 30


def confusion_matrix(source: Any, *, normalize: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw a confusion matrix as a heat map.

    Args:
        source: A `ConfusionMatrix`, a `MulticlassAccumulator`, a time window of either, or one
            threshold's `Confusion`.
        normalize: As in `ConfusionMatrix.matrix`.
        ax: The axes to draw on; by default, those of a new figure.

    Returns:
        The axes.
    """
    counts = _as_confusion_matrix(source)
    matrix = counts.matrix(normalize=normalize)
    names = [escaped(name) for name in counts.classes]
    if not names:
        raise ValueError("there is nothing to draw: the matrix has met no class yet")
    ax = axes_or_new(ax)
    darkest = float(np.nan_to_num(matrix).max()) or 1.0
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=darkest)
    if len(names) <= _MAX_CLASSES_WITH_VALUES:
        _write_values(ax, matrix, darkest, are_shares=bool(normalize))
    else:
        ax.figure.colorbar(image, ax=ax)
    _write_names(ax, names)
    ax.set(xlabel="Predicted", ylabel="True")
    return ax


def _as_confusion_matrix(source: Any) -> ConfusionMatrix:
    """Return a snapshot of the source's counts."""
    if isinstance(source, TimeWindow):
        source = source.snapshot()
    if isinstance(source, MulticlassAccumulator):
        return source.confusion_matrix()
    if isinstance(source, ConfusionMatrix):
        return source.copy()
    if isinstance(source, Confusion) and np.ndim(source.tp) == 0:
        true = ["negative", "negative", "positive", "positive"]
        predicted = ["negative", "positive", "negative", "positive"]
        weights = [source.tn, source.fp, source.fn, source.tp]
        return ConfusionMatrix(["negative", "positive"]).update(true, predicted, weights)
    raise TypeError(
        f"cannot draw a {type(source).__name__} as a confusion matrix; pass a ConfusionMatrix, "
        "a MulticlassAccumulator, or acc.confusion(threshold) for one threshold"
    )


def _write_values(ax: Axes, matrix: Any, darkest: float, are_shares: bool) -> None:
    """Write each value on its square, in a colour that stands out from the square's."""
    size = "medium" if len(matrix) <= _MAX_CLASSES_WITH_LARGE_VALUES else "x-small"
    for (row, column), value in np.ndenumerate(matrix):
        text = f"{value:.2f}" if are_shares else _count_as_text(value)
        color = "white" if value > darkest / 2 else "black"
        ax.text(column, row, text, ha="center", va="center", color=color, fontsize=size)


def _count_as_text(count: float) -> str:
    """Format a count. A small sum of weights keeps three digits."""
    if count % 1 == 0 or count > 100:
        return f"{count:,.0f}"
    return f"{count:.3g}"


def _write_names(ax: Axes, names: list[str]) -> None:
    """Name the classes along both axes. Of very many, only evenly spaced ones are named."""
    ticks = range(0, len(names), math.ceil(len(names) / _MAX_NAMES))
    shown = [names[tick] for tick in ticks]
    size = "medium" if len(shown) <= _MAX_LARGE_NAMES else "xx-small"
    rotation = 90 if len("".join(shown)) > _MAX_CHARACTERS_ACROSS else 0
    ax.set_xticks(ticks, shown, fontsize=size, rotation=rotation)
    ax.set_yticks(ticks, shown, fontsize=size)
