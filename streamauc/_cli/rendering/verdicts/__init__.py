"""Says in words what to conclude from a report. The terminal, the JSON and the page share them.

Whether a difference is beyond noise is settled in `results`. This package only finds the words. A
*segment* is a class, a group or a period, and a *rival* is any model but the one with the highest
AUC.
"""

from streamauc._cli.rendering.verdicts import quality, rivals, threshold, weak_spots, weak_times
from streamauc._cli.results.report import Report


def of_report(report: Report) -> list[str]:
    """Return the sentences with which a report begins."""
    return [
        *quality.how_good(report),
        *rivals.which_is_better(report),
        *threshold.which_threshold(report),
        *weak_spots.where_weak(report, "class"),
        *weak_spots.where_weak(report, "group"),
        *weak_times.when_weak(report),
    ]
