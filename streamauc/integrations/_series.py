"""The names of the series that Prometheus gets, and what each one means."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from streamauc import FIGURE_TITLES, GroupedAccumulator

# A name that ends in _total is a counter's. Prometheus takes any fall in a counter for a restart
# from 0, so a count that a correction or a backfill can lower must not have such a name.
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
_FOR_EACH_GROUP = ("rows", "auc_interval", "score_psi", "score_ks", "expected_auc")
#: The keys of `figures()` that count groups.
GROUP_COUNTS = ("groups", "groups_left_out")


def series_of(key: str) -> tuple[str, dict[str, str]]:
    """The name and the labels that a key of `figures()` is exported as."""
    if key in ("n", "positives", "negatives"):
        return "rows", {"class": "all" if key == "n" else key.removesuffix("s")}
    if "/" in key:  # one model's, in a comparison
        metric, _, candidate = key.partition("/")
        return metric, {"candidate": candidate}
    metric, _, side = key.rpartition("_")
    if side in ("lower", "upper"):
        return "auc_interval" if metric == "ci" else f"{metric}_bound", {"side": side}
    return key, {}


def help_texts(templates: Iterable[Any]) -> dict[str, str]:
    """Every name that windows of these empty accumulators can export, with its meaning."""
    texts = {}
    for template in templates:
        for key in template.figures():
            name, _ = series_of(key)
            texts[name] = _help(name, "the rows in the window")
            if isinstance(template, GroupedAccumulator) and key not in GROUP_COUNTS:
                texts[f"group_{name}"] = _help(name, "one group's rows in the window")
    return texts | _HELP | {f"group_{name}": _HELP[name] for name in _FOR_EACH_GROUP}


def _help(name: str, rows: str) -> str:
    metric = name.removesuffix("_bound")
    title = FIGURE_TITLES.get(metric, metric)
    if name == metric:
        return f"The {title} of {rows}; NaN if undefined."
    return f"Limits on the exact {title} of {rows}."
