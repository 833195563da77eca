"""A Prometheus collector for windows and monitors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from streamauc import FIGURE_TITLES, BinaryAccumulator, Monitor, SlidingWindow, TimeWindow
from streamauc._extras import needs
from streamauc._inputs.options import as_level
from streamauc._warnings import quietly
from streamauc.alerts import STATES

with needs("prometheus"):
    from prometheus_client.core import Metric

__all__ = ["Collector"]

# A name that ends in _total is a counter's.
_HELP = {
    "auc_interval": "Confidence interval for the AUC.",
    "rows": "Rows in the window, or their weight, by class.",
    "confusion": "Rows in the window, or their weight, by outcome at a threshold.",
    "confusion_exact": "1 if those are the counts at the very threshold, or 0 if at one nearby.",
    "late_rows_total": "Rows that were too old for the window when they came.",
    "received_events_total": "Predictions and labels logged.",
    "events_total": "What became of events. A match stands for two.",
    "waiting_events": "Events that wait for their partner, or to mature.",
    "alert_state": "1 for the state that each alert is in.",
}


class Collector:
    """Register it with `prometheus_client.REGISTRY.register`. Each scrape reads one moment.

    Args:
        source: A window or a monitor; or a dict of them, whose keys become the label `model`.
        thresholds: Where to export confusion counts. They are pinned in each time window.
        level: Of the confidence interval.
        prefix: Of the metrics' names.
    """

    def __init__(
        self, source: Any, *, thresholds: Any = (), level: float = 0.95, prefix: str = "streamauc"
    ) -> None:
        named = source.items() if isinstance(source, Mapping) else [(None, source)]
        self._sources = [({} if key is None else {"model": str(key)}, one) for key, one in named]
        self._thresholds = BinaryAccumulator(thresholds=thresholds).thresholds
        self._level, self._prefix = as_level(level), prefix
        windows = [_window_of(one) for _, one in self._sources]
        if self._thresholds and not all(
            isinstance(_kind_in(w), BinaryAccumulator) for w in windows
        ):
            raise ValueError("thresholds are for windows of two classes; leave them out")
        for window in windows:
            if isinstance(window, TimeWindow):
                window.pin(self._thresholds)

    def describe(self) -> list[Metric]:
        """Return every family of metrics, without samples. The registry calls this."""
        return list(self._families().values())

    def collect(self) -> list[Metric]:
        """Return the metrics as they are now. The registry calls this at each scrape."""
        families = self._families()
        for model, source in self._sources:
            for name, labels, value in self._samples(source):
                families[name].add_sample(f"{self._prefix}_{name}", model | labels, float(value))
        return [family for family in families.values() if family.samples]

    def _families(self) -> dict[str, Metric]:
        texts = {}
        for _, source in self._sources:
            keys = _kind_in(_window_of(source)).figures()
            for key in keys:
                name, _ = _series_of(key)
                figure = name.removesuffix("_bound")
                what = f"{FIGURE_TITLES.get(figure, figure)} of the rows in the window"
                what += ", averaged over its groups" * ("groups" in keys and "groups" not in key)
                texts[name] = (
                    f"The {what}; NaN if undefined."
                    if name == figure
                    else f"Limits on the exact {what}."
                )
        return {
            name: Metric(
                f"{self._prefix}_{name.removesuffix('_total')}",
                text,
                "counter" if name.endswith("_total") else "gauge",
            )
            for name, text in (texts | _HELP).items()
        }

    def _samples(self, source: Any) -> Iterator[tuple[str, dict[str, str], float]]:
        window, counts, states = (
            source.snapshot() if isinstance(source, Monitor) else (source.copy(), {}, {})
        )
        inside = window.snapshot()
        figures = inside.figures(level=self._level)
        for key, value in figures.items():
            if key != "n" or "positives" not in figures:
                yield *_series_of(key), value
        for threshold in self._thresholds:
            labels = {"threshold": repr(threshold)}
            at = quietly(inside.confusion, threshold)
            yield "confusion_exact", labels, at.exact
            for outcome in ("tp", "fp", "fn", "tn"):
                yield "confusion", labels | {"outcome": outcome}, getattr(at, outcome)
        if isinstance(window, TimeWindow):
            yield "late_rows_total", {}, window.late
        for name, count in counts.items():
            if name == "waiting":
                yield "waiting_events", {}, count
            elif name in ("predictions", "labels"):
                yield "received_events_total", {"kind": name.removesuffix("s")}, count
            else:
                yield "events_total", {"outcome": name}, count
        for alert, current in states.items():
            for state in STATES:
                yield "alert_state", {"alert": alert, "state": state}, state == current


def _series_of(key: str) -> tuple[str, dict[str, str]]:
    """The metric and the labels that a key of `figures()` is exported as."""
    if key in ("n", "positives", "negatives"):
        return "rows", {"class": "all" if key == "n" else key.removesuffix("s")}
    if "/" in key:  # one model's, in a comparison
        figure, _, candidate = key.partition("/")
        return figure, {"candidate": candidate}
    figure, _, side = key.rpartition("_")
    if side in ("lower", "upper"):
        return "auc_interval" if figure == "ci" else f"{figure}_bound", {"side": side}
    return key, {}


def _window_of(source: Any) -> SlidingWindow | TimeWindow:
    window = source.window if isinstance(source, Monitor) else source
    if not isinstance(window, SlidingWindow | TimeWindow):
        raise TypeError(f"expected a window or a monitor, not a {type(window).__name__}")
    return window


def _kind_in(window: SlidingWindow | TimeWindow) -> Any:
    """An empty accumulator like the window's snapshots."""
    return window.of if isinstance(window, TimeWindow) else BinaryAccumulator()
