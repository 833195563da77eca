"""The names of the series that `prometheus.Collector` exports, and what each one means."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from streamauc import FIGURE_TITLES, GroupedAccumulator

# A name that ends in _total is a counter's. Prometheus takes any fall in a counter for a restart
# from 0. So a count that can fall needs another name, or `_RisingCounters` in `prometheus.py`.
_HELP = {
    "auc_interval": "Confidence interval for the AUC.",
    "gauc": "The mean of the groups' AUCs; NaN if undefined.",
    "rows": "Rows in the window, or their weight, by class.",
    "confusion": "Rows in the window, or their weight, by outcome at a threshold.",
    "confusion_exact": "1 if those are the counts at the very threshold, or 0 if at one nearby.",
    "late_rows_total": "Rows that were too old for a window when they came.",
    "received_events_total": "Predictions and labels logged.",
    "events_total": "What has become of events. A match stands for two.",
    "waiting_events": "Events that wait for their partner, or to mature.",
    "skewed_events_total": "Predictions that came too far ahead of the clock.",
    "malformed_events_total": "Input that could not be read as an event.",
    "covers_from_timestamp_seconds": "The start of the span that the metrics are of.",
    "covers_until_timestamp_seconds": "The end of that span.",
    "provisional": "1 if the span's labels may not be a fair sample yet.",
    "labelled_ratio": "The share of the span's predictions that have a label.",
    "problem": "The share of recent events that a problem affects, or 0 if there is none.",
    "alert_state": "1 for the state that each alert is in.",
    "alert_firing_group": "1 for each group for which an alert is firing.",
    "auc_difference": "A candidate's AUC less that of the first model.",
    "auc_difference_interval": "Confidence interval for that difference.",
    "score_psi": "Population stability index of the newest span's scores, against the reference.",
    "score_ks": "Kolmogorov-Smirnov statistic of the same.",
    "expected_auc": "An estimate without labels: the AUC to expect of the newest span's scores.",
    "groups_not_exported": "Groups that have no series of their own, as there are too many.",
}
#: These are exported for each group as well, with "group_" before their names.
_FOR_EACH_GROUP = ("rows", "auc_interval", "score_psi", "score_ks", "expected_auc")
#: The keys of `figures()` that count groups.
GROUP_COUNTS = ("groups", "groups_left_out")
#: The keys of `figures()` that count rows, and the label `class` of each.
_ROW_COUNTS = {"n": "all", "positives": "positive", "negatives": "negative"}


class SeriesName(NamedTuple):
    """What identifies a series: its name without the prefix, and its labels."""

    name: str
    labels: dict[str, str]


def series_of(key: str) -> SeriesName:
    """Return the series that a key of an accumulator's `figures()` is exported as."""
    if key in _ROW_COUNTS:
        return SeriesName("rows", {"class": _ROW_COUNTS[key]})
    if "/" in key:  # This is one model's metric in a comparison, such as "auc/new".
        metric, _, candidate = key.partition("/")
        return SeriesName(metric, {"candidate": candidate})
    # "ci_lower" is an end of the AUC's confidence interval, and "auc_lower" is a bound of the AUC.
    metric, _, side = key.rpartition("_")
    if side not in ("lower", "upper"):
        return SeriesName(key, {})
    if metric == "ci":
        return SeriesName("auc_interval", {"side": side})
    return SeriesName(f"{metric}_bound", {"side": side})


def help_texts(templates: Iterable[Any]) -> dict[str, str]:
    """Return every name that windows of these empty accumulators can export, with its meaning."""
    texts = {}
    for template in templates:
        for key in template.figures():
            name = series_of(key).name
            texts[name] = _help_for_metric(name, "the rows in the window")
            if isinstance(template, GroupedAccumulator) and key not in GROUP_COUNTS:
                texts[f"group_{name}"] = _help_for_metric(name, "one group's rows in the window")
    texts |= _HELP
    for name in _FOR_EACH_GROUP:
        texts[f"group_{name}"] = _HELP[name]
    return texts


def _help_for_metric(name: str, which_rows: str) -> str:
    """Describe the series of a metric, or that of its bounds."""
    metric = name.removesuffix("_bound")
    title = FIGURE_TITLES.get(metric, metric)
    if name == metric:
        return f"The {title} of {which_rows}; NaN if undefined."
    return f"Limits on the exact {title} of {which_rows}."
