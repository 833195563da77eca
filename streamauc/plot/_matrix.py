"""The confusion matrix as a heat map."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamauc import Confusion, ConfusionMatrix, MulticlassAccumulator, TimeWindow
from streamauc.plot._canvas import as_text, axes

# Past these numbers of classes, the figures in the cells and then the names would overlap.
_MAX_FIGURES, _MAX_NAMES = 15, 40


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
    counted = _as_matrix(source.snapshot() if isinstance(source, TimeWindow) else source)
    matrix, names = counted.matrix(normalize=normalize), [as_text(c) for c in counted.classes]
    if not names:
        raise ValueError("there is nothing to draw: the matrix has met no class yet")
    ax = axes(ax)
    top = float(np.nan_to_num(matrix).max()) or 1.0
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=top)
    if len(names) <= _MAX_FIGURES:
        size = "medium" if len(names) <= 6 else "x-small"
        for (row, column), value in np.ndenumerate(matrix):
            text = f"{value:,.0f}" if value % 1 == 0 or value > 100 else f"{value:.3g}"
            text = f"{value:.2f}" if normalize else text
            colour = "white" if value > top / 2 else "black"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=size)
    else:
        ax.figure.colorbar(image, ax=ax)
    ticks = range(0, len(names), -(-len(names) // _MAX_NAMES))
    shown = [names[i] for i in ticks]
    font = "medium" if len(shown) <= _MAX_FIGURES else "xx-small"
    ax.set_xticks(ticks, shown, fontsize=font, rotation=90 * (len("".join(shown)) > 30))
    ax.set_yticks(ticks, shown, fontsize=font)
    ax.set(xlabel="Predicted", ylabel="True")
    return ax


def _as_matrix(source: Any) -> ConfusionMatrix:
    if isinstance(source, MulticlassAccumulator):
        return source.confusion_matrix()
    if isinstance(source, ConfusionMatrix):
        return source.copy()
    if isinstance(source, Confusion) and np.ndim(source.tp) == 0:
        no, yes = "negative", "positive"
        counts = [source.tn, source.fp, source.fn, source.tp]
        return ConfusionMatrix([no, yes]).update([no, no, yes, yes], [no, yes, no, yes], counts)
    raise TypeError(
        f"cannot draw a {type(source).__name__} as a confusion matrix; pass a ConfusionMatrix, "
        "a MulticlassAccumulator, or acc.confusion(threshold) for one threshold"
    )
