"""What the page's script draws from. Long arrays travel as base64."""

import base64
import math
from typing import Any

import numpy as np

from streamauc import BinaryAccumulator, Buckets, ConfusionMatrix, MulticlassAccumulator
from streamauc._arrays import Array
from streamauc._cli.rendering import tables, verdicts
from streamauc._cli.rendering.contents import Figures, Report
from streamauc._scales import SCALES, best_scale, quantiles, shares

#: A confusion matrix is a table up to the first size, and a picture up to the second.
_MOST_IN_TABLE, _MOST_IN_PICTURE = 12, 300
_FEWEST_STOPS = 20
#: What a series takes besides its stops, and what a column of those takes for each.
_SERIES_BYTES, _VALUE_BYTES = 1500, 11


def _packed(values: Any, kind: str = "<f8") -> str:
    return base64.b64encode(np.asarray(values, kind).tobytes()).decode()


def series(report: Report, room: int) -> list[Figures]:
    """Each model, or each class from the weakest on, in about `room` bytes together."""
    found = []
    for model, figures in zip(report.models, report.figures, strict=True):
        if isinstance(state := model.rows, BinaryAccumulator):
            found.append((model.name, state, figures))
        for row in sorted(figures.get("by_class", []), key=tables.weakest_first):
            found.append((row["class"], state[row["class"]], row))
    found = [part for part in found if part[1].n]
    return [_series(*part, room // len(found) - _SERIES_BYTES) for part in found]


def _series(name: Any, acc: BinaryAccumulator, figures: Figures, room: int) -> Figures:
    buckets = lowest, highest, negatives, positives = acc.buckets()
    shown = [*figures["thresholds"], figures["best_f1"]]
    named = [at["threshold"] for at in shown if at]
    scale = best_scale(scores := quantiles([buckets]))
    ends = SCALES[scale].shown(scores)
    left, right = (ends[0], ends[-1]) if len(ends) else (0.0, 1.0)
    if left == right:
        left, right = left - max(abs(left), 1) / 2, right + max(abs(left), 1) / 2
    edges = SCALES[scale].edges(left, right, int(np.clip(acc.n**0.5, 10, 40)))
    calibration = None
    if lowest[0] >= 0 and highest.max() <= 1:
        curve = acc.calibration(strategy="quantile")
        calibration = _packed([curve.predicted, curve.observed, curve.counts], "<f4")
    return {
        "name": str(name),
        "auc": figures["auc"],
        "start": named[0] if named else lowest[len(lowest) // 2].item(),
        "axis": {"scale": scale, "range": [float(left), float(right)]},
        "shares": _packed([shares(lowest, own, edges) for own in (negatives, positives)], "<f4"),
        "calibration": calibration,
    } | _stops(acc, buckets, [*named, *acc.thresholds], room)


def _stops(acc: BinaryAccumulator, buckets: Buckets, named: list[float], room: int) -> Figures:
    """Counts at as many thresholds as fit, and at one more above all scores.

    A stop's counts are exact for any threshold from its own down to just above its `floor`, the
    highest score below it. Where adaptive buckets overlap, they may be `slack` rows off.
    """
    lowest, highest, *classes = buckets
    floors = np.append(np.nan, np.maximum.accumulate(highest))
    overlap = bool((floors[1:-1] >= lowest[1:]).any())
    most = max(room // (_VALUE_BYTES * (4 + overlap)), _FEWEST_STOPS)
    places: Array = np.arange(len(lowest))
    if len(lowest) > most:
        mass = np.mean([counts / counts.sum() for counts in classes if counts.any()], axis=0)
        places = mass.cumsum().searchsorted((np.arange(most * 3 // 4) + 0.5) / (most * 3 // 4))
        # People type round numbers, so the buckets on both sides of those are kept too.
        digits = 3 if most > 20_000 else 2 if most > 2000 else 1
        rounds = np.unique([float(f"{score:.{digits}g}") for score in lowest[places].tolist()])
        rounds = rounds[:: len(rounds) * 8 // most + 1]
        above = lowest.searchsorted([0, 0.5, *named, *rounds])
        places = np.concatenate([[0], places, above - 1, above]).clip(0, len(lowest) - 1)
    thresholds = np.unique(lowest[places])
    at = acc.confusion(thresholds)
    columns = {
        "threshold": np.append(thresholds, np.nan),
        "floor": np.append(floors[lowest.searchsorted(thresholds)], floors[-1]),
        "tp": np.append(at.tp, 0),
        "fp": np.append(at.fp, 0),
    }
    if overlap:
        low, high = acc.confusion_bounds(thresholds)
        columns["slack"] = np.append(high.tp + high.fp - low.tp - low.fp, 0)
    return {
        "stops": {name: _packed(column) for name, column in columns.items()},
        "complete": acc.exact and len(thresholds) == len(lowest),
    }


def matrix_of(report: Report) -> ConfusionMatrix | None:
    state = report.models[0].rows
    state = state.confusion_matrix() if isinstance(state, MulticlassAccumulator) else state
    fits = isinstance(state, ConfusionMatrix) and 0 < len(state.classes) <= _MOST_IN_PICTURE
    return state if fits and state.n else None


def matrix_table(matrix: ConfusionMatrix | None) -> list[tables.Table]:
    if matrix is None or len(matrix.classes) > _MOST_IN_TABLE:
        return []
    names = list(map(str, matrix.classes))
    rows = [
        [name, *map(tables.count, own)]
        for name, own in zip(names, matrix.matrix().tolist(), strict=True)
    ]
    note = "Each row is a true class, and is shaded by its share in each predicted class."
    return [tables.Table("matrix", "Confusion matrix", [["True class", *names], *rows], note)]


def heat_map(matrix: ConfusionMatrix | None) -> Figures | None:
    if matrix is None or len(matrix.classes) <= _MOST_IN_TABLE:
        return None
    return {"classes": list(map(str, matrix.classes)), "counts": _packed(matrix.matrix())}


def over_time(report: Report) -> Figures | None:
    first = report.figures[0]
    if not (rows := first.get("by_time")) or not (metric := tables.main_figure(rows[0])):
        return None
    starts = np.array([row["time"].rstrip("Z") for row in rows], "M8[ms]")

    def column(own: list[Figures], key: str) -> str:
        return _packed([row.get(key, math.nan) for row in own], "<f4")

    return {
        "metric": tables.title_of(metric),
        "starts": _packed(starts.astype(np.int64)),
        "daily": verdicts.at_midnight(rows),
        "rows": _packed([row["n"] for row in rows]),
        "few": "".join("1" if tables.is_faint(row) else "0" for row in rows),
        "provisional": any(row.get("provisional") for row in rows),
        "models": [
            {
                "name": str(model["name"]),
                "overall": model.get(metric),
                "values": column(model["by_time"], metric),
                "lower": column(model["by_time"], "ci_lower"),
                "upper": column(model["by_time"], "ci_upper"),
                "marks": "".join((row.get("stands_out") or "-")[0] for row in model["by_time"]),
            }
            for model in report.figures
        ],
    }
