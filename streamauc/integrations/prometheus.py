"""A Prometheus collector, which exports the metrics of windows and monitors at each scrape.

In Prometheus' words, a "sample" is one exported value, its "labels" are the tags that tell it from
others of the same name, and a "family" is all samples of one name. In this file, `rows` is the
accumulator of a window's rows, and `scores` is a monitor's accumulator of its newest scores.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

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
#: The largest `max_groups` that is accepted.
_MOST_GROUPS = 1 << 20


class _SeriesValue(NamedTuple):
    """One sample of a series. The name is without the prefix, and `_series.py` explains it."""

    name: str
    labels: dict[str, str]
    value: float


class Collector:
    """Exports windows and monitors. Register it with `prometheus_client.REGISTRY.register`.

    The sources are read at each scrape. For a monitor with groups, the main series are of all its
    rows pooled, and `gauc` is the mean over the groups. For a window of groups without a monitor
    they are means over the groups, as the window's `auc()` is.

    Args:
        source: A window or a monitor, or a dict of them whose keys become the label `model`. The
            dict may gain and lose entries later.
        thresholds: Where to export confusion counts. They are pinned in each time window.
        level: The level of the confidence intervals.
        prefix: What the name of each series starts with.
        max_groups: At most this many groups get series of their own: those for which an alert is
            firing, and then the largest.
        malformed: Returns how much of your input could not be read, to be exported with the rest.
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
        self._counters: defaultdict[str | None, _RisingCounters] = defaultdict(_RisingCounters)
        # An accumulator checks the thresholds, and puts them in their usual form.
        self._thresholds = BinaryAccumulator(thresholds=thresholds).thresholds
        self._level = as_level(level)
        self._prefix = prefix
        self._max_groups = as_count(max_groups, "max_groups", _MOST_GROUPS, least=0)

        windows = [_window_of(model_source) for _, model_source in self._sources()]
        if self._thresholds and not all(_has_two_classes(window) for window in windows):
            raise ValueError("thresholds are for windows of two classes; leave them out")
        for window in windows:
            if isinstance(window, TimeWindow):
                window.pin(self._thresholds)

    def describe(self) -> list[Metric]:
        """Return every family of metrics, without samples. The registry calls this."""
        return list(self._empty_families(self._sources()).values())

    def collect(self) -> list[Metric]:
        """Return the metrics as they are now. The registry calls this at each scrape."""
        sources = self._sources()
        families = self._empty_families(sources)
        samples = []
        for model, source in sources:
            samples += self._samples_of(model, source)
        if self._malformed is not None:
            samples.append(_SeriesValue("malformed_events_total", {}, self._malformed()))

        for name, labels, value in samples:
            families[name].add_sample(f"{self._prefix}_{name}", labels, float(value))
        return [family for family in families.values() if family.samples]

    def _sources(self) -> list[tuple[str | None, Any]]:
        """List each model's name with its window or monitor. A lone source has no name."""
        if not isinstance(self._source, Mapping):
            return [(None, self._source)]
        # The dict is copied first, since another thread may change it.
        return [(str(key), source) for key, source in dict(self._source).items()]

    def _empty_families(self, sources: list[tuple[str | None, Any]]) -> dict[str, Metric]:
        """Make a family for each name that these sources can export."""
        templates = [_template_of(_window_of(source)) for _, source in sources]
        families = {}
        for name, text in help_texts(templates).items():
            family_name = f"{self._prefix}_{name.removesuffix('_total')}"
            family_type = "counter" if name.endswith("_total") else "gauge"
            families[name] = Metric(family_name, text, family_type)
        return families

    def _samples_of(self, model: str | None, source: Any) -> list[_SeriesValue]:
        """Read one window or monitor, without the warnings that its metrics would give."""
        # This calls `list(generator)` inside `quietly`, which is when the generator does its work.
        if isinstance(source, Monitor):
            samples = quietly(list[_SeriesValue], self._monitor_samples(source))
            samples = self._counters[model].keep_from_falling(samples)
        else:
            samples = quietly(list[_SeriesValue], self._window_samples(source.copy()))
        if model is None:
            return samples
        return [sample._replace(labels={"model": model} | sample.labels) for sample in samples]

    def _window_samples(self, window: SlidingWindow | TimeWindow) -> Iterator[_SeriesValue]:
        """Yield the samples of a window that is not in a monitor."""
        rows = window.snapshot()
        metrics = rows.figures(level=self._level)
        yield from _metric_samples(metrics)
        if isinstance(rows, GroupedAccumulator):
            yield from _gauc_samples(metrics)
            yield from self._group_samples(rows, scores=None, reference=None, firing_groups={})
            rows = rows.overall()
        yield from self._confusion_samples(rows)
        yield from self._difference_samples(rows)
        yield from _late_row_samples(window)

    def _monitor_samples(self, monitor: Monitor) -> Iterator[_SeriesValue]:
        """Yield the samples of a monitor. Each read goes to its store, so none is made twice."""
        window, counts, alert_states = monitor.snapshot()
        rows = window.snapshot()
        reference = monitor.reference
        scores = None if reference is None else monitor.scores()

        if isinstance(rows, GroupedAccumulator):
            means = rows.figures()
            yield from _gauc_samples(means)
            yield from _metric_samples({key: means[key] for key in GROUP_COUNTS})
            yield from self._group_samples(rows, scores, reference, monitor.firing_groups)
            rows = rows.overall()
            if scores is not None:
                scores = scores.overall()
                reference = reference.overall()

        yield from _metric_samples(rows.figures(level=self._level))
        yield from self._confusion_samples(rows)
        yield from self._difference_samples(rows)
        if scores is not None:
            yield from _metric_samples(scores.beside(reference))
        yield from _late_row_samples(window)
        yield from _count_samples(counts)
        yield from _coverage_samples(monitor)
        yield from _problem_samples(monitor)
        yield from _alert_samples(alert_states)

    def _confusion_samples(self, rows: Any) -> Iterator[_SeriesValue]:
        """Yield the counts at each threshold, if the rows have two classes and one score."""
        if not isinstance(rows, BinaryAccumulator):
            return
        for threshold in self._thresholds:
            labels = {"threshold": repr(threshold)}
            confusion = rows.confusion(threshold)
            yield _SeriesValue("confusion_exact", labels, confusion.exact)
            for outcome in ("tp", "fp", "fn", "tn"):
                count = getattr(confusion, outcome)
                yield _SeriesValue("confusion", labels | {"outcome": outcome}, count)

    def _difference_samples(self, rows: Any) -> Iterator[_SeriesValue]:
        """Yield each later model's lead over the first, if the rows are of a comparison."""
        if not isinstance(rows, ComparisonAccumulator):
            return
        first, *candidates = rows.models
        for candidate in candidates:
            labels = {"candidate": str(candidate)}
            difference = rows.difference(candidate, first, level=self._level)
            yield _SeriesValue("auc_difference", labels, difference.value)
            for side in ("lower", "upper"):
                limit = getattr(difference, side)
                yield _SeriesValue("auc_difference_interval", labels | {"side": side}, limit)

    def _group_samples(
        self, rows: Any, scores: Any, reference: Any, firing_groups: dict[str, list[Any]]
    ) -> Iterator[_SeriesValue]:
        """Yield the series of single groups.

        Args:
            rows: The labelled rows, by group.
            scores: The newest scores by group, or None if there is no reference.
            reference: The groups to compare those scores with.
            firing_groups: For each alert, the keys of the groups for which it is firing.
        """
        keys = _keys_by_priority(rows, scores, firing_groups)
        # If several keys have the same label, only the first is exported.
        exported: dict[str, Any] = {}
        for key in keys[: self._max_groups]:
            exported.setdefault(_group_label(key), key)
        yield _SeriesValue("groups_not_exported", {}, len(keys) - len(exported))

        for group, key in exported.items():
            metrics = rows[key].figures(level=self._level) if key in rows else {}
            if scores is not None and key in scores and key in reference:
                metrics |= scores[key].beside(reference[key])
            for name, labels, value in _metric_samples(metrics):
                yield _SeriesValue(f"group_{name}", labels | {"group": group}, value)
            for alert, firing_keys in firing_groups.items():
                if key in firing_keys:
                    yield _SeriesValue("alert_firing_group", {"alert": alert, "group": group}, 1)


class _RisingCounters:
    """Keeps a monitor's counters from falling, which Prometheus would take for a restart.

    A backfill can change an event's outcome, and so lower the old outcome's count. The exported
    counter then stays where it was, until the count has caught up.
    """

    def __init__(self) -> None:
        self._received = 0.0
        #: The highest value so far of each counter, by its name and labels.
        self._highest: dict[str, float] = {}

    def keep_from_falling(self, samples: list[_SeriesValue]) -> list[_SeriesValue]:
        """Return the samples of one scrape, with each counter at its highest value so far."""
        received = sum(sample.value for sample in samples if sample.name == "received_events_total")
        if received < self._received:  # The monitor really has started again.
            self._highest = {}
        self._received = received

        raised = []
        for name, labels, value in samples:
            if name.endswith("_total"):
                series = f"{name} {labels}"
                value = max(value, self._highest.get(series, 0))
                self._highest[series] = value
            raised.append(_SeriesValue(name, labels, value))
        return raised


def _metric_samples(metrics: Mapping[str, float]) -> Iterator[_SeriesValue]:
    """Yield a sample for each entry of an accumulator's `figures()`."""
    for key, value in metrics.items():
        # The total is left out, or a sum over the label `class` would count each row twice.
        if key == "n" and "positives" in metrics:
            continue
        series = series_of(key)
        yield _SeriesValue(series.name, series.labels, value)


def _gauc_samples(means: Mapping[str, float]) -> Iterator[_SeriesValue]:
    """Yield the AUC among the means over groups as `gauc`. A comparison has one for each model."""
    for sample in _metric_samples(means):
        if sample.name == "auc":
            yield sample._replace(name="gauc")


def _late_row_samples(window: SlidingWindow | TimeWindow) -> Iterator[_SeriesValue]:
    """Yield the count of rows that came too late, which only a time window has."""
    if isinstance(window, TimeWindow):
        yield _SeriesValue("late_rows_total", {}, window.late)


def _count_samples(counts: Mapping[str, int]) -> Iterator[_SeriesValue]:
    """Yield a monitor's counts of events."""
    for name, count in counts.items():
        if name in ("predictions", "labels"):
            yield _SeriesValue("received_events_total", {"kind": name.removesuffix("s")}, count)
        elif name == "waiting":
            yield _SeriesValue("waiting_events", {}, count)
        elif name == "skewed":
            yield _SeriesValue("skewed_events_total", {}, count)
        else:
            yield _SeriesValue("events_total", {"outcome": name}, count)


def _coverage_samples(monitor: Monitor) -> Iterator[_SeriesValue]:
    """Yield which span a monitor's metrics cover, and how well that is labelled."""
    coverage = monitor.coverage()
    yield _SeriesValue("covers_from_timestamp_seconds", {}, coverage.start)
    yield _SeriesValue("covers_until_timestamp_seconds", {}, coverage.end)
    yield _SeriesValue("provisional", {}, coverage.provisional)
    yield _SeriesValue("labelled_ratio", {}, coverage.labelled)


def _problem_samples(monitor: Monitor) -> Iterator[_SeriesValue]:
    """Yield the share of events that each possible problem affects, which is 0 if it is absent."""
    problems: list[Any] = monitor.problems()
    shares = {problem.kind: problem.share for problem in problems}
    for kind in Monitor.PROBLEMS:
        yield _SeriesValue("problem", {"kind": kind}, shares.get(kind, 0))


def _alert_samples(alert_states: Mapping[str, str]) -> Iterator[_SeriesValue]:
    """Yield 1 for the state that each alert is in, and 0 for its other states."""
    for alert, current_state in alert_states.items():
        for state in STATES:
            labels = {"alert": alert, "state": state}
            yield _SeriesValue("alert_state", labels, 1 if state == current_state else 0)


def _keys_by_priority(rows: Any, scores: Any, firing_groups: dict[str, list[Any]]) -> list[Any]:
    """List each group's key once: first those for which an alert is firing, then by size."""
    sizes = Counter(_group_sizes(rows))
    if scores is not None:
        sizes.update(_group_sizes(scores))
    keys = []
    for firing_keys in firing_groups.values():
        keys += firing_keys
    keys += [key for key, _ in sizes.most_common()]
    return list(dict.fromkeys(keys))


def _group_sizes(groups: GroupedAccumulator) -> dict[Any, int]:
    """Return the number of rows in each group, by its key."""
    return dict(zip(groups, groups.by_group(level=None)["n"].tolist(), strict=True))


def _group_label(key: Any) -> str:
    """Spell a group's key as the value of a label, which must be valid UTF-8."""
    parts = key if isinstance(key, tuple) else (key,)
    text = ", ".join("(null)" if part is None else str(part) for part in parts)
    return text[:_LONGEST_LABEL].encode(errors="replace").decode()


def _window_of(source: Any) -> SlidingWindow | TimeWindow:
    """Return a monitor's window, or the source itself if that is a window."""
    window = source.window if isinstance(source, Monitor) else source
    if not isinstance(window, SlidingWindow | TimeWindow):
        raise TypeError(f"expected a window or a monitor, not a {type(window).__name__}")
    return window


def _template_of(window: SlidingWindow | TimeWindow) -> Any:
    """Return an empty accumulator of the same kind as the window's snapshots."""
    return window.of if isinstance(window, TimeWindow) else BinaryAccumulator()


def _has_two_classes(window: SlidingWindow | TimeWindow) -> bool:
    """Whether a window counts one score and two classes, with or without groups."""
    template = _template_of(window)
    if isinstance(template, GroupedAccumulator):
        template = template.of
    return isinstance(template, BinaryAccumulator)
