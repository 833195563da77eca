"""The report as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from streamauc import (
    BinaryAccumulator,
    ConfusionMatrix,
    Difference,
    MulticlassAccumulator,
    MultilabelAccumulator,
    TimeWindow,
    plot,
)
from streamauc._cli import wording
from streamauc._cli.rendering import tables
from streamauc._cli.rendering.contents import Report, collected, plain

_MOST_ROWS, _MOST_SERIES, _MOST_CLASSES, _STOPS = 200, 10, 200, 400
_STYLE: Any = {
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": matplotlib.rcParamsDefault["axes.prop_cycle"],
}


def render(report: Report, title: str, left_out: dict[str, int]) -> str:
    every = _series(report)
    series = dict(every[:_MOST_SERIES])
    # The report has the warnings already.
    with collected(), matplotlib.rc_context(_STYLE):
        charts, over_time = list(_charts(report, series)), _over_time(report)
        sliders = [
            _slider(name, acc, *parts)
            for (name, acc), parts in zip(series.items(), _parts(report), strict=False)
            if acc.n
        ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    return environment.get_template("page.html").render(
        title=title,
        warnings=report.warnings,
        tables=tables.of_report(report, left_out, _MOST_ROWS),
        charts=charts,
        over_time=over_time,
        sliders=wording.strict(sliders),
        unshown=len(every) - len(series),
    )


def _series(report: Report) -> list[tuple[str, BinaryAccumulator]]:
    found = []
    for model in report.models:
        if isinstance(state := plain(model.state), MulticlassAccumulator | MultilabelAccumulator):
            found += [(wording.printable(name), state[name]) for name in state]
        elif isinstance(state, BinaryAccumulator):
            found.append((wording.printable(model.name), state))
    return found


def _parts(report: Report) -> Iterator[list[Any]]:
    """For each series, the thresholds that the tables show."""
    for figures in report.figures:
        for part in figures.get("by_class", [figures] if "best_f1" in figures else []):
            shown = [*part["thresholds"], part["best_f1"]]
            yield [at["effective_threshold"] for at in shown if at]


def _charts(report: Report, series: dict[str, BinaryAccumulator]) -> Iterator[tuple[str, str]]:
    pairs = {
        wording.printable(f"{row['a']} - {row['b']}"): Difference._make(
            row[name] for name in Difference._fields
        )
        for row in report.differences[:_MOST_SERIES]
        if row["metric"] == "auc"
    }
    if pairs:
        yield "Differences in AUC, with 95% intervals", _picture(partial(plot.differences, pairs))
    filled = {name: acc for name, acc in series.items() if acc.n}
    if filled:
        source: Any = filled if len(series) > 1 else next(iter(filled.values()))
        metrics = ("precision", "recall", "f1") if len(series) == 1 else ("f1",)
        yield "ROC curve", _picture(partial(plot.roc, source))
        yield "Precision and recall", _picture(partial(plot.precision_recall, source))
        yield (
            "Metrics by threshold",
            _picture(partial(plot.threshold_metrics, source, metrics=metrics)),
        )
        for name, acc in filled.items():
            whose = f", {name}" * (len(series) > 1)
            bins = int(np.clip(acc.n**0.5, 10, 50))
            yield (
                f"Score distribution{whose}",
                _picture(partial(plot.score_distribution, acc, bins=bins)),
            )
        ends = {name: acc.buckets()[:2] for name, acc in filled.items()}
        unit = {n: filled[n] for n, (lo, hi) in ends.items() if lo[0] >= 0 and hi.max() <= 1}
        if unit:
            yield (
                "Calibration",
                _picture(partial(plot.calibration, unit if len(series) > 1 else source)),
            )
    state = plain(report.models[0].state)
    if (
        isinstance(state, MulticlassAccumulator | ConfusionMatrix)
        and 0 < len(state.classes) <= _MOST_CLASSES
    ):
        yield "Confusion matrix", _picture(partial(plot.confusion_matrix, state))


def _over_time(report: Report) -> str | None:
    if windows := [(model.name, model.window) for model in report.models if model.window]:
        return _picture(partial(_histories, windows), width=10)
    if not report.figures[0].get("by_time"):
        return None

    def draw(ax: Any) -> None:
        for model, figures in zip(report.models, report.figures, strict=True):
            step, rows = timedelta(microseconds=model.every), figures["by_time"]
            starts = np.array([row["time"].rstrip("Z") for row in rows], "M8[us]")
            # An empty period after each gap breaks the line there.
            gaps = (np.diff(starts) > np.timedelta64(step)).nonzero()[0] + 1
            panes = {
                name: np.insert([row[name] for row in rows], gaps, np.nan)
                for name in ("auc", "ci_lower", "ci_upper")
            }
            panes["time"] = np.insert(starts, gaps, starts[gaps - 1] + np.timedelta64(step))
            label = f"{wording.printable(model.name)}, with its 95% interval"
            plot.history(panes, step=step, ax=ax, label=label)

    return _picture(draw, width=10)


def _histories(windows: list[tuple[Any, TimeWindow]], ax: Any) -> None:
    """Draw a window's history, or that of each model in its comparison."""
    columns, step = (window := windows[0][1]).history(), window.step
    for name, _ in windows:
        own = f"auc/{name}" in columns
        label = wording.printable(name) if own else None
        plot.history(columns, metric=f"auc/{name}" if own else None, step=step, ax=ax, label=label)


def _picture(draw: Callable[..., Any], width: float = 4.8) -> str:
    figure, file = Figure((width, 3.4), layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    figure.savefig(file, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def _slider(name: str, acc: BinaryAccumulator, *shown: float) -> dict[str, Any]:
    """Stop at quantiles of both classes. Each is a bucket's edge, where counts are best known."""
    lowest, _, *classes = acc.buckets()
    edges = lowest
    if len(edges) > _STOPS:
        shares = np.mean([counts / counts.sum() for counts in classes if counts.any()], axis=0)
        edges = edges[shares.cumsum().searchsorted((np.arange(_STOPS) + 0.5) / _STOPS)]
    stops = np.union1d(np.append(edges, lowest[0]), shown)
    at = acc.confusion(stops)
    counts = {side: getattr(at, side).tolist() for side in ("tp", "fp", "fn", "tn")}
    start = int(stops.searchsorted(shown[0])) if shown else len(stops) // 2
    return {"name": name, "thresholds": list(map(repr, stops.tolist())), "start": start, **counts}
