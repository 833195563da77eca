"""A Prometheus collector for windows and monitors."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from streamauc import (
    FIGURE_TITLES,
    BinaryAccumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    Monitor,
    SlidingWindow,
    TimeWindow,
)
from streamauc._extras import needs
from streamauc._inputs.options import as_count, as_level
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
    "alert_firing_group": "1 for each group for which an alert is firing.",
    "skewed_events_total": "The late events that were set aside for their clocks.",
    "malformed_events_total": "Input that could not be read as an event.",
    "auc_difference": "A candidate's AUC less that of the first model.",
    "auc_difference_interval": "Confidence interval for that difference.",
    "score_psi": "Population stability index of the newest span's scores, against the reference.",
    "score_ks": "Kolmogorov-Smirnov statistic of the same.",
    "expected_auc": "An estimate without labels: the AUC to expect of the newest span's scores.",
    "groups_not_exported": "Groups that have no series of their own, as there are too many.",
}
_BEFORE_LABELS = ("score_psi", "score_ks", "expected_auc")
#: A group's key is cut to this many characters.
_LONGEST_LABEL = 200

_Sample = tuple[str, dict[str, str], float]


class Collector:
    """Register it with `prometheus_client.REGISTRY.register`. Each scrape reads one moment.

    Args:
        source: A window or a monitor; or a dict of them, whose keys become the label `model`. It
            is read at each scrape, so it may gain and lose entries.
        thresholds: Where to export confusion counts. They are pinned in each time window.
        level: Of the confidence interval.
        prefix: Of the metrics' names.
        max_groups: At most this many groups get series of their own: those for which an alert is
            firing, and then the largest.
        malformed: Gives how much of your input could not be read, to be exported with the rest.
    """

    def __init__(
        self,
        source: Any,
        *,
        thresholds: Any = (),
        level: float = 0.95,
        prefix: str = "streamauc",
        max_groups: int = 100,
        malformed: Callable[[], int] | None = None,
    ) -> None:
        self._source, self._malformed = source, malformed
        self._thresholds = BinaryAccumulator(thresholds=thresholds).thresholds
        self._level, self._prefix = as_level(level), prefix
        self._max_groups = as_count(max_groups, "max_groups", 1 << 20, least=0)
        windows = [_window_of(one) for _, one in self._sources()]
        if self._thresholds and not all(map(_has_two_classes, windows)):
            raise ValueError("thresholds are for windows of two classes; leave them out")
        for window in windows:
            if isinstance(window, TimeWindow):
                window.pin(self._thresholds)

    def _sources(self) -> list[tuple[dict[str, str], Any]]:
        if not isinstance(self._source, Mapping):
            return [({}, self._source)]
        return [({"model": str(key)}, one) for key, one in dict(self._source).items()]

    def describe(self) -> list[Metric]:
        """Return every family of metrics, without samples. The registry calls this."""
        return list(self._families(self._sources()).values())

    def collect(self) -> list[Metric]:
        """Return the metrics as they are now. The registry calls this at each scrape."""
        families = self._families(sources := self._sources())
        samples = [
            (name, model | labels, value)
            for model, source in sources
            for name, labels, value in quietly(list[_Sample], self._samples(source))
        ]
        samples += [("malformed_events_total", {}, self._malformed())] if self._malformed else []
        for name, labels, value in samples:
            families[name].add_sample(f"{self._prefix}_{name}", labels, float(value))
        return [family for family in families.values() if family.samples]

    def _families(self, sources: list[tuple[dict[str, str], Any]]) -> dict[str, Metric]:
        texts = {f"group_{name}": _HELP[name] for name in ("rows", "auc_interval", *_BEFORE_LABELS)}
        for _, source in sources:
            keys = _kind_in(_window_of(source)).figures()
            for key in keys:
                name, _ = _series_of(key)
                figure = name.removesuffix("_bound")
                form = "The {}; NaN if undefined." if name == figure else "Limits on the exact {}."
                what = f"{FIGURE_TITLES.get(figure, figure)} of the rows in the window"
                texts[name] = form.format(
                    what + ", averaged over its groups" * ("groups" in keys and "groups" not in key)
                )
                if "groups" in keys and "groups" not in key:
                    texts.setdefault(f"group_{name}", form.format(f"{what}, in one group"))
        return {
            name: Metric(
                f"{self._prefix}_{name.removesuffix('_total')}",
                text,
                "counter" if name.endswith("_total") else "gauge",
            )
            for name, text in (texts | _HELP).items()
        }

    def _samples(self, source: Any) -> Iterator[_Sample]:
        monitor = source if isinstance(source, Monitor) else None
        window, counts, states = monitor.snapshot() if monitor else (source.copy(), {}, {})
        inside = whole = window.snapshot()
        yield from self._figures(inside)
        reference = monitor and monitor.reference
        scores = monitor.scores() if monitor and reference else None
        if isinstance(inside, GroupedAccumulator):
            firing = monitor.firing_groups if monitor else {}
            yield from self._groups(inside, scores, reference, firing)
            whole = inside.overall()
            scores, reference = (own and own.overall() for own in (scores, reference))
        for name, value in scores.beside(reference).items() if scores else ():
            yield name, {}, value
        for other in list(whole)[1:] if isinstance(whole, ComparisonAccumulator) else ():
            found = whole.difference(other, whole.models[0], level=self._level)
            yield "auc_difference", (labels := {"candidate": str(other)}), found.value
            for side in ("lower", "upper"):
                yield "auc_difference_interval", labels | {"side": side}, getattr(found, side)
        for threshold in self._thresholds if _has_two_classes(window) else ():
            labels, at = {"threshold": repr(threshold)}, whole.confusion(threshold)
            yield "confusion_exact", labels, at.exact
            for outcome in ("tp", "fp", "fn", "tn"):
                yield "confusion", labels | {"outcome": outcome}, getattr(at, outcome)
        if isinstance(window, TimeWindow):
            yield "late_rows_total", {}, window.late
        for name, count in counts.items():
            if name == "waiting":
                yield "waiting_events", {}, count
            elif name == "skewed":
                yield "skewed_events_total", {}, count
            elif name in ("predictions", "labels"):
                yield "received_events_total", {"kind": name.removesuffix("s")}, count
            else:
                yield "events_total", {"outcome": name}, count
        for alert, current in states.items():
            for state in STATES:
                yield "alert_state", {"alert": alert, "state": state}, state == current

    def _figures(self, rows: Any) -> Iterator[_Sample]:
        figures = rows.figures(level=self._level)
        for key, value in figures.items():
            if key != "n" or "positives" not in figures:
                yield *_series_of(key), value

    def _groups(
        self, rows: Any, scores: Any, reference: Any, firing: dict[str, list[Any]]
    ) -> Iterator[_Sample]:
        sizes: Counter[Any] = Counter()
        for columns in (own.by_group() for own in (rows, scores) if own):
            sizes.update(dict(zip(columns["group"].tolist(), columns["n"].tolist(), strict=True)))
        alarming = [key for keys in firing.values() for key in keys]
        every = dict.fromkeys([*alarming, *(key for key, _ in sizes.most_common())])
        chosen: dict[str, Any] = {}
        for key in itertools.islice(every, self._max_groups):
            chosen.setdefault(_label_of(key), key)
        yield "groups_not_exported", {}, len(every) - len(chosen)
        for text, key in chosen.items():
            samples = list(self._figures(rows[key])) if key in rows else []
            if scores and key in scores and key in reference:
                samples += [(name, {}, x) for name, x in scores[key].beside(reference[key]).items()]
            for name, labels, value in samples:
                yield f"group_{name}", labels | {"group": text}, value
            for alert in (name for name, keys in firing.items() if key in keys):
                yield "alert_firing_group", {"alert": alert, "group": text}, 1


def _label_of(key: Any) -> str:
    text = ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
    return text[:_LONGEST_LABEL].encode(errors="replace").decode()


def _has_two_classes(window: SlidingWindow | TimeWindow) -> bool:
    kind = _kind_in(window)
    return isinstance(kind.of if isinstance(kind, GroupedAccumulator) else kind, BinaryAccumulator)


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
