"""A report's figures as plain values, which JSON, the terminal and the page all show."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    Confusion,
    ConfusionMatrix,
    GroupedAccumulator,
    Monitor,
    MulticlassAccumulator,
    MultilabelAccumulator,
    NoThresholdError,
    SlidingWindow,
    TimeWindow,
    UndefinedMetricWarning,
    WideBoundsWarning,
)
from streamauc._cli import wording
from streamauc._cli.periods import Periods
from streamauc._cli.rendering import coverage, panes
from streamauc._cli.rendering.paired import Paired, interval
from streamauc._cli.rendering.standing import Noise, mark

Figures = dict[str, Any]

#: An interval takes a visit to each group, which millions of users cannot afford.
MAX_INTERVALS = 10_000
#: `watch` reports on this many groups, the largest.
_MOST_WATCHED = 100
#: The pairs of classes that are listed as confused, and the most classes to search for them.
_MOST_CONFUSIONS, _MOST_CONFUSED = 10, 3000
#: Bounds further apart than this are wide.
_WIDE = 0.002
_COUNTS = {"n", "positives", "negatives", "tp", "fp", "fn", "tn", "groups", "groups_left_out"}


@dataclass
class Model:
    name: Any
    state: Any
    #: Grouped by the number of each period of `every`.
    periods: GroupedAccumulator | None = None
    every: Periods | None = None
    #: Or the saved time window that its rows are in.
    window: TimeWindow | None = None
    #: The monitor that its rows are in, if any.
    monitor: Monitor | None = None
    #: The problems and coverage of that monitor, or of those that were merged into the window.
    coverage: Figures = field(default_factory=dict)

    @cached_property
    def rows(self) -> Any:
        """All rows together, once they are all in. Pooling groups takes a pass over them."""
        return plain(self.state)


@dataclass
class Report:
    models: list[Model]
    figures: list[Figures]
    warnings: list[str]
    differences: list[Figures]
    clustered: bool
    #: Of a report from files: the columns that were read, and the rows that were not.
    read: Figures = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(
        cls, models: list[Model], thresholds: tuple[float, ...], paired: Paired | None
    ) -> Report:
        clusters = paired if paired and paired.clustered else None
        figures, notes = [], []
        for model in models:
            with collected() as caught:
                figures.append({"name": model.name} | _of_model(model, thresholds, clusters))
            notes += [(f"{model.name}: " * (len(models) > 1), note) for note in caught]
        with collected() as caught:
            differences = paired.differences() if paired else []
        notes += [("comparing models: ", note) for note in caught]
        texts = dict.fromkeys(whose + wording.in_flags(note.message) for whose, note in notes)
        return cls(models, figures, list(texts), differences, clusters is not None)

    def shortfalls(self, least: float) -> list[str]:
        """An AUC passes unless it is undefined, under `least`, or too uncertain to tell."""
        found = []
        for figures in self.figures:
            if "auc" not in figures:
                raise ValueError("--min-auc needs an AUC, and this kind of state has none")
            auc: float = figures["auc"]
            lower, upper = figures.get("auc_lower", auc), figures.get("auc_upper", auc)
            if not auc >= least:
                found.append(f"{figures['name']}: the AUC is {auc:.6g}, short of --min-auc {least}")
            elif lower < least and upper - lower > _WIDE:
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


def inside(state: Any) -> Any:
    """The rows in a window or a monitor now, or else the state itself."""
    state = state.window if isinstance(state, Monitor) else state
    return state.snapshot() if isinstance(state, SlidingWindow | TimeWindow) else state


def plain(state: Any) -> Any:
    """All of a state's rows, in a kind that holds no other."""
    state = inside(state)
    return state.overall() if isinstance(state, GroupedAccumulator) else state


def _of_model(model: Model, thresholds: tuple[float, ...], clusters: Paired | None) -> Figures:
    figures = _led_by(model.coverage, _whole(model.state.summary()))
    if model.monitor is not None and model.monitor is not model.state:
        figures |= _of_candidate(model.monitor, model.name)
    state = inside(model.state)
    if isinstance(state, GroupedAccumulator):
        if "auc" in figures:  # A monitor's is pooled already, and has the mean beside it.
            figures.setdefault("gauc", figures["auc"])
        figures["by_group"] = _by_group(state, "group", model.name, clusters)
        if isinstance(next(iter(state), None), str | tuple):
            figures["by_group"].sort(key=lambda row: wording.natural(row["group"]))
        state = model.rows
        figures |= _whole(state.summary())
    if isinstance(state, BinaryAccumulator):
        figures |= _of_binary(state, thresholds)
        figures |= interval(clusters.overall, model.name) if clusters else _interval_of(state)
        gains = state.gains() if not math.isnan(figures["auc"]) else {}
        figures["gains"] = _rows({name: column.tolist() for name, column in gains.items()})
    if isinstance(state, BinaryAccumulator | MultilabelAccumulator):
        figures["pos_label"] = 1 if state.pos_label is None else state.pos_label
    if isinstance(state, MulticlassAccumulator | MultilabelAccumulator):
        figures["by_class"] = _by_class(state, thresholds)
        figures |= {f"auc_{a}": state.auc(average=a) for a in ("weighted", "micro")}
    if isinstance(state, MulticlassAccumulator | ConfusionMatrix):
        matrix = state if isinstance(state, ConfusionMatrix) else state.confusion_matrix()
        each = matrix.confusion()
        names = ("tp", "fp", "fn", "tn", "precision", "recall", "f1")
        columns = {"class": matrix.classes} | {name: getattr(each, name).tolist() for name in names}
        figures["predicted_classes"] = _rows(columns)
        figures["confusions"] = _confusions(matrix)
    if model.periods is not None and model.every:
        figures["by_time"] = _by_group(model.periods, "time", model.name, clusters)
        for row in figures["by_time"]:
            row["time"] = model.every.start(row["time"])
    elif model.window is not None:
        history = _history(model)
        if history:
            figures["by_time"] = history
            # A history does not tell how many rows its weights are worth.
            if "ci_lower" in history[0] and not any(map(is_weighted, history)):
                panes.judge(history)
    return figures


def _led_by(first: Figures, summary: Figures) -> Figures:
    """Put some keys before those of a summary, and in place of any that it has too."""
    return first | {name: value for name, value in summary.items() if name not in first}


def _of_candidate(monitor: Monitor, name: Any) -> Figures:
    """What a monitor of a comparison knows beyond one model's own rows."""
    figures: Figures = dict(monitor.counts())
    rows = inside(monitor)
    if isinstance(rows, GroupedAccumulator):
        figures["gauc"] = rows.figures()[f"auc/{name}"]
    return figures


def is_weighted(figures: Figures) -> bool:
    return "positives" in figures and figures["positives"] + figures["negatives"] != figures["n"]


def _confusions(matrix: ConfusionMatrix) -> list[Figures]:
    """The commonest mistakes, each with its share of the true class's rows."""
    classes = matrix.classes
    if not 0 < len(classes) <= _MOST_CONFUSED:
        return []
    counts = matrix.matrix()
    pairs = np.argwhere(counts * ~np.eye(len(classes), dtype=bool))
    commonest = np.argsort(-counts[tuple(pairs.T)], kind="stable")[:_MOST_CONFUSIONS]
    return [
        {
            "true": classes[true],
            "predicted": classes[predicted],
            "rows": counts[true, predicted].item(),
            "share": float(counts[true, predicted] / counts[true].sum()),
        }
        for true, predicted in pairs[commonest]
    ]


def _history(model: Model) -> list[Figures]:
    """The panes that have rows, with groups pooled. Of a comparison, this model's figures."""
    with collected():
        columns = panes.pooled_history(model.window if model.monitor is None else model.monitor)
    if model.coverage.get("provisional"):  # A merged window cannot tell this by itself.
        columns["provisional"] = np.full(len(columns["n"]), True)
    own = {name.removesuffix(f"/{model.name}"): column for name, column in columns.items()}
    filled = {n: column[columns["n"] > 0].tolist() for n, column in own.items() if "/" not in n}
    return [_whole(row) | {"time": f"{row['time'].isoformat()}Z"} for row in _rows(filled)]


def of_window(monitor: Monitor, thresholds: tuple[float, ...]) -> Figures:
    """A monitor's problems, coverage and figures, for `watch`."""
    figures = _led_by(coverage.of_monitor(monitor), monitor.summary())
    figures["thresholds"] = []
    rows = inside(monitor)
    if isinstance(rows, GroupedAccumulator):
        columns = rows.by_group()
        largest = np.sort(np.argsort(-columns["n"], kind="stable")[:_MOST_WATCHED])
        figures["by_group"] = _rows({name: own[largest].tolist() for name, own in columns.items()})
        rows = rows.overall()
    if isinstance(rows, BinaryAccumulator):
        figures |= _interval_of(rows)
        figures["thresholds"] = [of_confusion(rows.confusion(t)) for t in thresholds]
    if isinstance(rows, ComparisonAccumulator):
        with collected():  # a young window has too few rows
            figures["differences"] = Paired(rows, rows.clustered).differences()
    return figures


def _of_binary(acc: BinaryAccumulator, thresholds: tuple[float, ...]) -> Figures:
    figures: Figures = _whole(acc.summary()) | {"exact": acc.exact}
    figures["thresholds"] = [of_confusion(acc.confusion(t)) for t in thresholds]
    defined = not math.isnan(figures["auc"])
    figures |= {"eer": acc.eer(), "ks": acc.ks()} if defined else {"eer": math.nan, "ks": math.nan}
    figures["best_f1"] = None
    with contextlib.suppress(NoThresholdError), warnings.catch_warnings():
        # Of reversed scores, `doubts` has more to say.
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("always", WideBoundsWarning)
        figures["best_f1"] = of_confusion(acc.operating_point(maximize="f1"))
    return figures


def of_confusion(at: Confusion[float]) -> Figures:
    return _whole(vars(at) | {name: getattr(at, name) for name in Confusion.RATES})


def _interval_of(acc: BinaryAccumulator) -> Figures:
    lower, upper = acc.auc_ci()
    return {"ci_lower": lower, "ci_upper": upper}


def _by_class(
    acc: MulticlassAccumulator | MultilabelAccumulator, thresholds: tuple[float, ...]
) -> list[Figures]:
    rows, noises = [], []
    with warnings.catch_warnings():  # the summary has named the classes that lack a figure
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        for name in acc:
            part = acc[name]
            row = {"class": name} | _of_binary(part, thresholds) | _interval_of(part)
            rows.append(row)
            noises.append([Noise.of(row, part.effective_rows())])
    mark(rows, noises)
    return rows


def _by_group(
    acc: GroupedAccumulator, key: str, model: Any, clusters: Paired | None
) -> list[Figures]:
    rows = _rows({key if n == "group" else n: c.tolist() for n, c in acc.by_group().items()})
    noises = []
    if isinstance(each := acc.of, MulticlassAccumulator | MultilabelAccumulator):
        for row in rows if len(rows) * len(each) <= MAX_INTERVALS else ():
            part = acc[row[key]]
            classes = (part[name] for name in part)
            noises.append([Noise.of(own.figures(), own.effective_rows()) for own in classes])
    elif isinstance(each, BinaryAccumulator) and len(rows) <= MAX_INTERVALS:
        # Small groups would each have something to warn of.
        for row in rows:
            part = acc[row[key]]
            with collected():
                row |= clusters.within(key, row, model) if clusters else _interval_of(part)
            noises.append([Noise.of(row, part.effective_rows())])
    if noises:
        mark(rows, noises)
    return rows


def _rows(columns: Figures) -> list[Figures]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _whole(figures: Figures) -> Figures:
    """Show counts as integers where they are."""
    return figures | {
        name: int(figures[name]) for name in _COUNTS & set(figures) if figures[name] % 1 == 0
    }
