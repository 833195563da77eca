"""A Prometheus collector for windows and monitors."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from streamauc import (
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
from streamauc.integrations._series import GROUP_COUNTS, help_texts, series_of

with needs("prometheus"):
    from prometheus_client.core import Metric

__all__ = ["Collector"]

#: A group's key is cut to this many characters.
_LONGEST_LABEL = 200

_Sample = tuple[str, dict[str, str], float]


class Collector:
    """Register it with `prometheus_client.REGISTRY.register`. It is read at each scrape.

    The series of a monitor with groups pool its rows, and `gauc` is the mean over the groups.
    Those of a bare window of groups are means, as its own `auc()` is.

    Args:
        source: A window or a monitor; or a dict of them, whose keys become the label `model`. That
            may gain and lose entries.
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
        self._source = source
        self._malformed = malformed
        self._counters: dict[str | None, _Counters] = {}
        self._thresholds = BinaryAccumulator(thresholds=thresholds).thresholds
        self._level = as_level(level)
        self._prefix = prefix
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
        sources = self._sources()
        families = self._families(sources)

        def add(name: str, labels: dict[str, str], value: float) -> None:
            families[name].add_sample(f"{self._prefix}_{name}", labels, float(value))

        for model, source in sources:
            samples = quietly(list[_Sample], self._samples(source))
            if isinstance(source, Monitor):
                samples = self._counters.setdefault(model.get("model"), _Counters()).rising(samples)
            for name, labels, value in samples:
                add(name, model | labels, value)
        if self._malformed is not None:
            add("malformed_events_total", {}, self._malformed())
        return [family for family in families.values() if family.samples]

    def _families(self, sources: list[tuple[dict[str, str], Any]]) -> dict[str, Metric]:
        texts = help_texts(_kind_in(_window_of(source)) for _, source in sources)
        families = {}
        for name, text in texts.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            families[name] = Metric(f"{self._prefix}_{name.removesuffix('_total')}", text, kind)
        return families

    def _samples(self, source: Any) -> Iterator[_Sample]:
        if isinstance(source, Monitor):
            return self._of_monitor(source)
        return self._of_window(source.copy())

    def _of_window(self, window: SlidingWindow | TimeWindow) -> Iterator[_Sample]:
        rows = window.snapshot()
        figures = rows.figures(level=self._level)
        yield from _of_figures(figures)
        if isinstance(rows, GroupedAccumulator):
            yield from _mean_aucs(figures)
            yield from self._of_groups(rows, None, None, {})
            rows = rows.overall()
        yield from self._of_decisions(rows)
        if isinstance(window, TimeWindow):
            yield "late_rows_total", {}, window.late

    def _of_monitor(self, monitor: Monitor) -> Iterator[_Sample]:
        """Each read of a monitor goes to its store, so none is made twice."""
        window, counts, states = monitor.snapshot()
        rows = window.snapshot()
        reference = monitor.reference
        scores = None if reference is None else monitor.scores()
        if isinstance(rows, GroupedAccumulator):
            means = rows.figures()
            yield from _mean_aucs(means)
            yield from _of_figures({name: means[name] for name in GROUP_COUNTS})
            yield from self._of_groups(rows, scores, reference, monitor.firing_groups)
            rows = rows.overall()
            if scores is not None:
                scores = scores.overall()
                reference = reference.overall()
        yield from _of_figures(rows.figures(level=self._level))
        yield from self._of_decisions(rows)
        if scores is not None:
            yield from _of_figures(scores.beside(reference))
        if isinstance(window, TimeWindow):
            yield "late_rows_total", {}, window.late
        yield from _of_counts(counts)
        yield from _of_coverage(monitor)
        for alert, current in states.items():
            for state in STATES:
                yield "alert_state", {"alert": alert, "state": state}, state == current

    def _of_decisions(self, rows: Any) -> Iterator[_Sample]:
        """The counts at each threshold, or the differences between models."""
        if isinstance(rows, BinaryAccumulator):
            for threshold in self._thresholds:
                labels = {"threshold": repr(threshold)}
                confusion = rows.confusion(threshold)
                yield "confusion_exact", labels, confusion.exact
                for outcome in ("tp", "fp", "fn", "tn"):
                    yield "confusion", labels | {"outcome": outcome}, getattr(confusion, outcome)
        elif isinstance(rows, ComparisonAccumulator):
            first, *others = rows.models
            for other in others:
                labels = {"candidate": str(other)}
                found = rows.difference(other, first, level=self._level)
                yield "auc_difference", labels, found.value
                for side in ("lower", "upper"):
                    yield "auc_difference_interval", labels | {"side": side}, getattr(found, side)

    def _of_groups(
        self, rows: Any, scores: Any, reference: Any, firing: dict[str, list[Any]]
    ) -> Iterator[_Sample]:
        sizes = _sizes(rows)
        if scores is not None:
            sizes.update(_sizes(scores))
        alarming = [key for keys in firing.values() for key in keys]
        every = dict.fromkeys([*alarming, *(key for key, _ in sizes.most_common())])
        chosen: dict[str, Any] = {}
        for key in itertools.islice(every, self._max_groups):
            chosen.setdefault(_label_of(key), key)
        yield "groups_not_exported", {}, len(every) - len(chosen)
        for text, key in chosen.items():
            figures = rows[key].figures(level=self._level) if key in rows else {}
            if scores is not None and key in scores and key in reference:
                figures |= scores[key].beside(reference[key])
            for name, labels, value in _of_figures(figures):
                yield f"group_{name}", labels | {"group": text}, value
            for alert, keys in firing.items():
                if key in keys:
                    yield "alert_firing_group", {"alert": alert, "group": text}, 1


class _Counters:
    """Keeps a monitor's counters from falling, which Prometheus would take for a restart.

    A backfill can take an outcome back. Its counter then waits for the count to catch up.
    """

    def __init__(self) -> None:
        self._received = 0.0
        self._highest: dict[str, float] = {}

    def rising(self, samples: list[_Sample]) -> list[_Sample]:
        received = sum(value for name, _, value in samples if name == "received_events_total")
        if received < self._received:  # the monitor really has started again
            self._highest = {}
        self._received = received
        kept = []
        for name, labels, value in samples:
            if name.endswith("_total"):
                series = f"{name} {labels}"
                value = max(value, self._highest.get(series, 0))
                self._highest[series] = value
            kept.append((name, labels, value))
        return kept


def _of_figures(figures: Mapping[str, float]) -> Iterator[_Sample]:
    for key, value in figures.items():
        if key != "n" or "positives" not in figures:
            yield *series_of(key), value


def _mean_aucs(means: Mapping[str, float]) -> Iterator[_Sample]:
    """The AUC among the means over groups. A comparison has one for each model."""
    for name, labels, value in _of_figures(means):
        if name == "auc":
            yield "gauc", labels, value


def _of_counts(counts: Mapping[str, int]) -> Iterator[_Sample]:
    for name, count in counts.items():
        if name in ("predictions", "labels"):
            yield "received_events_total", {"kind": name.removesuffix("s")}, count
        elif name == "waiting":
            yield "waiting_events", {}, count
        elif name == "skewed":
            yield "skewed_events_total", {}, count
        else:
            yield "events_total", {"outcome": name}, count


def _of_coverage(monitor: Monitor) -> Iterator[_Sample]:
    coverage = monitor.coverage()
    yield "covers_from_timestamp_seconds", {}, coverage.start
    yield "covers_until_timestamp_seconds", {}, coverage.end
    yield "provisional", {}, coverage.provisional
    yield "labelled_ratio", {}, coverage.labelled
    problems: list[Any] = monitor.problems()
    shares = {problem.kind: problem.share for problem in problems}
    for kind in Monitor.PROBLEMS:
        yield "problem", {"kind": kind}, shares.get(kind, 0)


def _sizes(groups: GroupedAccumulator) -> Counter[Any]:
    columns = groups.by_group()
    return Counter(dict(zip(columns["group"].tolist(), columns["n"].tolist(), strict=True)))


def _label_of(key: Any) -> str:
    text = ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
    return text[:_LONGEST_LABEL].encode(errors="replace").decode()


def _has_two_classes(window: SlidingWindow | TimeWindow) -> bool:
    kind = _kind_in(window)
    return isinstance(kind.of if isinstance(kind, GroupedAccumulator) else kind, BinaryAccumulator)


def _window_of(source: Any) -> SlidingWindow | TimeWindow:
    window = source.window if isinstance(source, Monitor) else source
    if not isinstance(window, SlidingWindow | TimeWindow):
        raise TypeError(f"expected a window or a monitor, not a {type(window).__name__}")
    return window


def _kind_in(window: SlidingWindow | TimeWindow) -> Any:
    """An empty accumulator like the window's snapshots."""
    return window.of if isinstance(window, TimeWindow) else BinaryAccumulator()
