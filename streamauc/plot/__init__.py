"""Draws accumulators with matplotlib. This needs the `plot` extra.

Each function draws on `ax`, or on a new figure, and returns the axes. Its `source` is a
`BinaryAccumulator`, a dict of them by name, or an accumulator of several classes, labels, groups
or models.
"""

from streamauc._extras import needs as _needs

with _needs("plot"):
    from streamauc.plot._curves import calibration, det, gains, precision_recall, roc
    from streamauc.plot._differences import differences
    from streamauc.plot._history import history
    from streamauc.plot._matrix import confusion_matrix
    from streamauc.plot._scores import score_distribution, threshold_metrics

__all__ = [
    "calibration",
    "confusion_matrix",
    "det",
    "differences",
    "gains",
    "history",
    "precision_recall",
    "roc",
    "score_distribution",
    "threshold_metrics",
]
