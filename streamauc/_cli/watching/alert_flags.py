"""Makes the alerts that the flags of `watch` ask for, and loads the saved rows that they use."""

from collections.abc import Callable
from functools import partial
from typing import Any

from streamauc import BinaryAccumulator, GroupedAccumulator, MulticlassAccumulator, alerts, load
from streamauc._cli.flags import WatchOptions
from streamauc._cli.results.models import current_rows, pooled_rows
from streamauc._cli.watching.fields import score_names, split_at_commas

_DEFAULT_MAX_PSI = 0.1

#: An alert's class with all of its arguments but `per_group`.
_AlertMaker = Callable[..., alerts.Alert]


def alerts_for(options: WatchOptions) -> list[alerts.Alert]:
    """Make the alerts.

    With `--by`, each alert on rows or scores is made twice: for all groups together, and for each.
    """
    found = []
    for make_alert in _alert_makers(options):
        found.append(make_alert(per_group=False))
        if options.by:
            found.append(make_alert(per_group=True))
    if options.no_labels is not None:
        found.append(alerts.NoLabels(options.no_labels))
    return found


def reference_for(path: str, options: WatchOptions) -> Any:
    """Load the accumulator of `--reference`. Without `--by`, any groups in it are pooled."""
    reference = current_rows(load(path))
    if not options.by:
        return pooled_rows(reference)
    if not isinstance(reference, GroupedAccumulator):
        raise ValueError(f"with --by, {path} must have groups; save it with report --by")
    _check_group_keys(reference, path, options)
    return reference


def _alert_makers(options: WatchOptions) -> list[_AlertMaker]:
    """List the alerts on rows or scores that the flags name."""
    makers: list[_AlertMaker] = []
    if options.min_auc is not None:
        makers.append(partial(alerts.AucBelow, options.min_auc))
    if options.baseline:
        makers.append(partial(alerts.AucDrop, _load_baseline(options.baseline, options)))
    if options.min_precision is not None:
        makers += _at_each_threshold("precision", options.min_precision, options)
    if options.min_recall is not None:
        makers += _at_each_threshold("recall", options.min_recall, options)
    if options.max_psi is not None:
        makers.append(partial(alerts.ScoreDrift, options.max_psi))
    elif options.reference:
        makers.append(partial(alerts.ScoreDrift, _DEFAULT_MAX_PSI))
    if options.min_expected_auc is not None:
        makers.append(partial(alerts.ExpectedAucBelow, options.min_expected_auc))
    if options.challengers:
        makers += _for_each_challenger(options)
    return makers


def _at_each_threshold(metric: str, floor: float, options: WatchOptions) -> list[_AlertMaker]:
    """List an alert on the precision or the recall for each `--threshold`."""
    if not options.thresholds:
        raise ValueError(f"--min-{metric} needs a --threshold")
    return [
        partial(alerts.MetricBelow, metric, floor, threshold=threshold)
        for threshold in options.thresholds
    ]


def _for_each_challenger(options: WatchOptions) -> list[_AlertMaker]:
    """List an alert for each later `--score`, which fires when that beats the first."""
    scores = score_names(options)
    if options.classes or len(scores) < 2:
        raise ValueError("--challengers needs a --score for each of several models")
    champion, *challengers = scores
    return [partial(alerts.ChallengerBetter, name, champion) for name in challengers]


def _load_baseline(path: str, options: WatchOptions) -> Any:
    """Load the accumulator of `--baseline`."""
    baseline = current_rows(load(path))
    if not isinstance(pooled_rows(baseline), BinaryAccumulator | MulticlassAccumulator):
        raise ValueError("--baseline must be a saved state of two classes, or of --classes")
    if options.by and isinstance(baseline, GroupedAccumulator):
        _check_group_keys(baseline, path, options)
    return baseline


def _check_group_keys(groups: GroupedAccumulator, path: str, options: WatchOptions) -> None:
    """Refuse saved groups whose keys no event could match, judging by the first key."""
    if len(groups) == 0:
        return
    key = next(iter(groups))
    if key is None:  # It comes last, so there is no other.
        return
    parts = key if isinstance(key, tuple) else (key,)
    field_count = len(split_at_commas(options.by))
    if len(parts) != field_count or not all(isinstance(part, str | None) for part in parts):
        raise ValueError(
            f"{path} has groups such as {key!r:.60}, but --by makes keys of {field_count} texts; "
            "use a checkpoint of watch, or report --save, with the same --by"
        )
