"""Makes the alerts that the flags ask for."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from streamauc import BinaryAccumulator, GroupedAccumulator, MulticlassAccumulator, alerts, load
from streamauc._cli.flags import WatchOptions
from streamauc._cli.results.models import current_rows, pooled_rows
from streamauc._cli.watching.fields import listed, scores_in


def alerts_for(options: WatchOptions) -> list[alerts.Alert]:
    """With groups, each alert on rows or scores comes twice: for all together, and for each."""
    found = []
    for rule in _rules(options):
        found.append(rule(per_group=False))
        if options.by:
            found.append(rule(per_group=True))
    if options.no_labels is not None:
        found.append(alerts.NoLabels(options.no_labels))
    return found


def reference_for(path: str, options: WatchOptions) -> Any:
    """Saved rows, in groups only if those are watched."""
    rows = current_rows(load(path))
    if options.by and not isinstance(rows, GroupedAccumulator):
        raise ValueError(f"with --by, {path} must have groups; save it with report --by")
    _check_keys(rows, path, options)
    return rows if options.by else pooled_rows(rows)


def _rules(options: WatchOptions) -> list[Callable[..., alerts.Alert]]:
    rules: list[Callable[..., alerts.Alert]] = []
    if options.min_auc is not None:
        rules.append(partial(alerts.AucBelow, options.min_auc))
    if options.baseline:
        baseline = current_rows(load(options.baseline))
        if not isinstance(pooled_rows(baseline), BinaryAccumulator | MulticlassAccumulator):
            raise ValueError("--baseline must be a saved state of two classes, or of --classes")
        _check_keys(baseline, options.baseline, options)
        rules.append(partial(alerts.AucDrop, baseline))
    for metric, floor in (("precision", options.min_precision), ("recall", options.min_recall)):
        if floor is None:
            continue
        if not options.thresholds:
            raise ValueError(f"--min-{metric} needs a --threshold")
        for threshold in options.thresholds:
            rules.append(partial(alerts.MetricBelow, metric, floor, threshold=threshold))
    if options.reference or options.max_psi is not None:
        max_psi = 0.1 if options.max_psi is None else options.max_psi
        rules.append(partial(alerts.ScoreDrift, max_psi))
    if options.min_expected_auc is not None:
        rules.append(partial(alerts.ExpectedAucBelow, options.min_expected_auc))
    if options.challengers:
        scores = scores_in(options)
        if options.classes or len(scores) < 2:
            raise ValueError("--challengers needs a --score for each of several models")
        rules += [partial(alerts.ChallengerBetter, name, scores[0]) for name in scores[1:]]
    return rules


def _check_keys(rows: Any, path: str, options: WatchOptions) -> None:
    fields = len(listed(options.by))
    if not fields or not isinstance(rows, GroupedAccumulator):
        return
    for key in itertools.islice(rows, 1):
        parts = key if isinstance(key, tuple) else [key]
        if list(map(type, parts)) != [str] * fields:
            raise ValueError(
                f"{path} has groups such as {key!r:.60}, but --by makes keys of {fields} texts; "
                "use a checkpoint of watch, or report --save, with the same --by"
            )
