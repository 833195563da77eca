"""A Prometheus collector for windows and monitors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from streamauc._extras import needs
from streamauc._inputs.options import as_level
from streamauc._inputs.settings import as_pins
from streamauc._live.join import OUTCOMES
from streamauc._live.monitor import Monitor
from streamauc._live.timed import TimeWindow
from streamauc._live.watch import STATES
from streamauc._live.window import Window, as_window
from streamauc._metrics.confusion import confusion
from streamauc._metrics.figures import main_figures

with needs("prometheus"):
    from prometheus_client.core import Metric

__all__ = ["Collector"]

# A name that ends in _total is a counter's.
_HELP = {
    "auc": "ROC AUC of the rows in the window; NaN without both classes.",
    "auc_bound": "Limits within which the exact AUC of those rows lies.",
    "auc_interval": "Confidence interval for the AUC.",
    "average_precision": "Average precision of the rows in the window.",
    "rows": "Rows in the window, or their weight, by class.",
    "confusion": "Rows in the window, or their weight, by outcome at a threshold.",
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
        thresholds: Where to export confusion counts. They are pinned in each window.
        level: Of the confidence interval.
        prefix: Of the metrics' names.
    """

    def __init__(
        self, source: Any, *, thresholds: Any = (), level: float = 0.95, prefix: str = "streamauc"
    ) -> None:
        named = source.items() if isinstance(source, Mapping) else [(None, source)]
        self._sources = [({} if key is None else {"model": str(key)}, one) for key, one in named]
        self._thresholds, self._level, self._prefix = as_pins(thresholds), as_level(level), prefix
        for _, one in self._sources:
            _window_of(one)._pin(self._thresholds)

    def describe(self) -> list[Metric]:
        return list(self._families().values())

    def collect(self) -> list[Metric]:
        families = self._families()
        for model, source in self._sources:
            for name, labels, value in self._samples(source):
                families[name].add_sample(f"{self._prefix}_{name}", model | labels, float(value))
        return [family for family in families.values() if family.samples]

    def _families(self) -> dict[str, Metric]:
        return {
            name: Metric(
                f"{self._prefix}_{name.removesuffix('_total')}",
                text,
                "counter" if name.endswith("_total") else "gauge",
            )
            for name, text in _HELP.items()
        }

    def _samples(self, source: Any) -> Iterator[tuple[str, dict[str, str], float]]:
        window, monitored = _window_of(source), isinstance(source, Monitor)
        with window._lock:
            store = window._store.copy()
            counts, states = (source.counts(), source.alert_states) if monitored else ({}, {})
        figures = main_figures(store.table(), store.squares(), self._level)
        for name in ("auc", "average_precision"):
            yield name, {}, figures[name]
        for side in ("lower", "upper"):
            yield "auc_bound", {"side": side}, figures[f"auc_{side}"]
            yield "auc_interval", {"side": side}, figures[f"ci_{side}"]
        for side in ("positive", "negative"):
            yield "rows", {"class": side}, figures[f"{side}s"]
        at = confusion(store.table(), self._thresholds)
        for i, threshold in enumerate(self._thresholds.tolist()):
            for outcome in ("tp", "fp", "fn", "tn"):
                labels = {"threshold": repr(threshold), "outcome": outcome}
                yield "confusion", labels, getattr(at, outcome)[i]
        if isinstance(window, TimeWindow):
            yield "late_rows_total", {}, window.late
        if monitored:
            yield "waiting_events", {}, counts["waiting"]
            for kind in ("prediction", "label"):
                yield "received_events_total", {"kind": kind}, counts[f"{kind}s"]
            for outcome in OUTCOMES:
                yield "events_total", {"outcome": outcome}, counts[outcome]
        for alert, current in states.items():
            for state in STATES:
                yield "alert_state", {"alert": alert, "state": state}, state == current


def _window_of(source: Any) -> Window:
    return as_window(source.window if isinstance(source, Monitor) else source)
