"""A report's figures as plain values, which JSON, the terminal and the page all show."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from streamauc._accumulators import alarms
from streamauc._accumulators.binary import BinaryAccumulator
from streamauc._accumulators.columns import ColumnAccumulator
from streamauc._accumulators.decisions import NoThresholdError
from streamauc._accumulators.grouped import GroupedAccumulator
from streamauc._accumulators.matrix import ConfusionMatrix
from streamauc._accumulators.multiclass import MulticlassAccumulator
from streamauc._cli import words
from streamauc._cli.models import MAX_PERIODS, Model
from streamauc._inputs import times
from streamauc._live.monitor import Monitor
from streamauc._live.window import Window
from streamauc._metrics.confusion import RATES, Confusion
from streamauc._metrics.figures import main_figures
from streamauc._warnings import WideBoundsWarning

Figures = dict[str, Any]

_COUNTS = {"n", "positives", "negatives", "tp", "fp", "fn", "tn", "groups", "groups_left_out"}


@dataclass
class Report:
    models: list[Model]
    figures: list[Figures]
    warnings: list[str]
    #: Whether another pass over the rows might help.
    wide: bool

    @classmethod
    def of(cls, models: list[Model], thresholds: tuple[float, ...]) -> Report:
        figures, notes, wide = [], [], False
        for model in models:
            with collected() as caught:
                figures.append({"name": model.name} | _of_model(model, thresholds))
            wide |= any(issubclass(note.category, WideBoundsWarning) for note in caught)
            whose = f"{model.name}: " * (len(models) > 1)
            notes += [whose + words.in_flags(note.message) for note in caught]
        return cls(models, figures, list(dict.fromkeys(notes)), wide)

    def shortfalls(self, least: float) -> list[str]:
        """An AUC passes unless it is undefined, under `least`, or too uncertain to tell."""
        found = []
        for figures in self.figures:
            if "auc" not in figures:
                raise ValueError("--min-auc needs scores, and this state has only hard labels")
            auc, lower, upper = (figures[name] for name in ("auc", "auc_lower", "auc_upper"))
            if not auc >= least:
                found.append(f"{figures['name']}: the AUC is {auc:.6g}, short of --min-auc {least}")
            elif lower < least and upper - lower > 2 * alarms.AUC.wide:
                found.append(
                    f"{figures['name']}: the AUC may be {lower:.6g}, under --min-auc {least}"
                )
        return found


@contextlib.contextmanager
def collected() -> Iterator[list[warnings.WarningMessage]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        yield caught


def binary_of(state: Any) -> BinaryAccumulator | None:
    """All of a state's rows, if they are of two classes."""
    state = state.window if isinstance(state, Monitor) else state
    if isinstance(state, Window):
        return state.snapshot()
    if isinstance(state, GroupedAccumulator):
        return state.overall()
    return state if isinstance(state, BinaryAccumulator) else None


def _of_model(model: Model, thresholds: tuple[float, ...]) -> Figures:
    state, figures = model.state, _whole(model.state.summary())
    if isinstance(state, GroupedAccumulator):
        figures |= {"gauc": figures["auc"], "by_group": _by_group(state, "group")}
        figures["by_group"].sort(key=lambda row: words.natural(row["group"]))
    if (binary := binary_of(state)) is not None:
        figures |= _of_binary(binary, thresholds)
    if isinstance(state, ColumnAccumulator):
        figures["by_class"] = [{"class": c} | _of_binary(state[c], thresholds) for c in state]
        figures |= {f"auc_{a}": state.auc(average=a) for a in ("weighted", "micro")}  # type: ignore[attr-defined]
    if isinstance(state, MulticlassAccumulator | ConfusionMatrix):
        matrix = state if isinstance(state, ConfusionMatrix) else state.confusion_matrix()
        each = matrix.confusion()
        names = ("tp", "fp", "fn", "tn", "precision", "recall", "f1")
        columns = {"class": matrix.classes} | {name: getattr(each, name).tolist() for name in names}
        figures["predicted_classes"] = _rows(columns)
    if model.periods is not None:
        figures["by_time"] = _by_group(model.periods, "time")
        for row in figures["by_time"]:
            row["time"] = times.shown(row["time"] * model.every)
    return figures


def _of_binary(acc: BinaryAccumulator, thresholds: tuple[float, ...]) -> Figures:
    figures: Figures = _whole(acc.summary()) | {"exact": acc.exact}
    figures["ci_lower"], figures["ci_upper"] = acc.auc_ci()
    figures["thresholds"], figures["best_f1"] = (
        [of_confusion(acc.confusion(t)) for t in thresholds],
        None,
    )
    with contextlib.suppress(NoThresholdError):
        figures["best_f1"] = of_confusion(acc.operating_point(maximize="f1"))
    if len(thresholds) == 1:  # as summary(threshold=...) has them
        figures = figures["thresholds"][0] | figures
    return figures


def of_confusion(at: Confusion[float]) -> Figures:
    return _whole(vars(at) | {name: getattr(at, name) for name in RATES})


def _by_group(acc: GroupedAccumulator, key: str) -> list[Figures]:
    rows = _rows({key if n == "group" else n: c.tolist() for n, c in acc.by_group().items()})
    # An interval takes a visit to each group, which millions of users cannot afford.
    for row in rows if len(rows) <= MAX_PERIODS else ():
        store = acc[row[key]]._store
        own = main_figures(store.table(), store.squares(), 0.95)
        row |= {name: own[name] for name in ("ci_lower", "ci_upper")}
    return rows


def _rows(columns: Figures) -> list[Figures]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _whole(figures: Figures) -> Figures:
    """Show counts as integers where they are."""
    return figures | {
        name: int(figures[name]) for name in _COUNTS & set(figures) if figures[name] % 1 == 0
    }
