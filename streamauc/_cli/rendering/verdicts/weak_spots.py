"""Says in which single classes, groups or periods a model is weaker than elsewhere."""

import statistics
from collections.abc import Iterator

from streamauc._cli.results.report import (
    MOST_CLUSTERED_SEGMENTS,
    Breakdown,
    Dimension,
    Direction,
    Report,
    Segment,
)
from streamauc._cli.wording import listing, number, percent, shortened

_NOUNS: dict[Dimension, str] = {"class": "class", "group": "group", "time": "period"}
#: A sentence names this many segments, and counts the rest.
MOST_NAMED = 3
#: To have no row of a class is odd in a segment that should have had this many.
_EXPECTED_ROWS = 10


def where_weak(report: Report, dimension: Dimension) -> Iterator[str]:
    """Say where the best model is weaker than elsewhere beyond noise, and where only a rival is."""
    best = report.best.breakdown(dimension)
    if best is None:
        return
    ready = [segment for segment in best.segments if not segment.is_provisional]
    if len(ready) < 2 or not ready[0].has_auc:
        return
    yield from _without_a_class(best, ready)
    judged = sum(segment.is_judged for segment in ready)
    if not judged and not best.judged_in_blocks and not best.stretches:
        yield f"No {_NOUNS[dimension]} is judged against noise{_why_none_judged(report, best)}."
        return

    is_named = len(report.models) > 1
    weak = _singled_out(best, "lower")
    strong = _singled_out(best, "higher")
    if weak:
        yield _weakest(best, weak, is_named) + _taken_for(report, best, weak[0])
    # Beside a weak class, strong ones are no news.
    if strong and not (weak and dimension == "class"):
        yield _strongest(best, strong, is_named)
    if not weak and not strong and not best.stretches:
        whose = f", for {best.model}" if is_named else ""
        yield f"No {_NOUNS[dimension]} is weaker than the others beyond noise{whose}."
    if not weak and not best.stretches and judged < len(ready):
        yield _how_many_were_judged(best, judged, len(ready), report.clustered)
    rivals = [breakdown for breakdown in report.breakdowns(dimension) if breakdown is not best]
    yield from _weak_in_rivals(rivals, {segment.key for segment in best.standing_out("lower")})


def _singled_out(breakdown: Breakdown, direction: Direction) -> list[Segment]:
    """Return the segments that stand out by themselves, and not as a part of a stretch."""
    segments = breakdown.standing_out(direction)
    return [segment for segment in segments if segment.key not in breakdown.keys_in_stretches]


def _without_a_class(breakdown: Breakdown, ready: list[Segment]) -> Iterator[str]:
    """Name the groups or periods that lack a class although they have many rows."""
    if breakdown.dimension == "class" or "positives" not in ready[0].summary:
        return
    totals = {
        name: sum(each.summary[name] for each in ready) for name in ("positives", "negatives")
    }
    for name, total in totals.items():
        share = total / sum(totals.values())
        lacking = [
            breakdown.name_of(each)
            for each in ready
            if each.summary[name] == 0 and each.n * share >= _EXPECTED_ROWS
        ]
        if lacking:
            yield (
                f"By {_NOUNS[breakdown.dimension]}, there are no {name} in "
                f"{listing(lacking, MOST_NAMED)}, despite many rows; check the labels there."
            )


def _why_none_judged(report: Report, breakdown: Breakdown) -> str:
    """Return the end of the sentence which says that no segment is judged."""
    if breakdown.segments[0].verdict is None:
        return ""
    is_past_limit = (
        breakdown.dimension == "group" and len(breakdown.segments) > MOST_CLUSTERED_SEGMENTS
    )
    if report.clustered and is_past_limit and report.best.groups is not None:
        return (
            f", as --cluster allows that for at most {MOST_CLUSTERED_SEGMENTS}; use coarser groups"
        )
    return f", as they have too few {_units(report.clustered)}"


def _how_many_were_judged(breakdown: Breakdown, judged: int, ready: int, clustered: bool) -> str:
    """Qualify an all-clear that is not about every segment."""
    if breakdown.judged_in_blocks:
        return f"Neighbours were pooled, as only {judged:,} of the {ready:,} could be judged alone."
    return f"Only {judged:,} of the {ready:,} had enough {_units(clustered)} to judge."


def _units(clustered: bool) -> str:
    """Say what a segment needs in order to be judged."""
    return "rows or clusters" if clustered else "rows of each class"


def _weakest(breakdown: Breakdown, weak: list[Segment], is_named: bool) -> str:
    """Name the weakest segment with its AUC, and then the other weak ones."""
    noun = _NOUNS[breakdown.dimension]
    opening = f"For {breakdown.model}, the" if is_named else "The"
    verb = "starts on" if breakdown.dimension == "time" else "is"
    if breakdown.stretches:
        noun = "other period"
    return (
        f"{opening} weakest {noun} beyond noise {verb} {breakdown.name_of(weak[0])}, with an AUC "
        f"of {number(weak[0].auc)} against {_elsewhere(breakdown)}."
    ) + _weaker_too(breakdown, weak[1:])


def _weaker_too(breakdown: Breakdown, weak: list[Segment]) -> str:
    """Return a further sentence that names these segments, if there are any."""
    names = [breakdown.name_of(segment) for segment in weak]
    return f" Weaker too: {listing(names, MOST_NAMED)}." if weak else ""


def _taken_for(report: Report, breakdown: Breakdown, weakest: Segment) -> str:
    """Say what the weakest class is most often taken for. Other segments get no text."""
    predicted = report.best.predicted
    if breakdown.dimension != "class" or predicted is None:
        return ""
    for pair in predicted.confusions:
        if pair.true == weakest.key:
            return (
                f" Of {breakdown.name_of(weakest)}, {percent(pair.share)} is taken for "
                f"{shortened(pair.predicted)}."
            )
    return ""


def _strongest(breakdown: Breakdown, strong: list[Segment], is_named: bool) -> str:
    """Name the strong segments, the strongest first."""
    model = f"the model {breakdown.model}" if is_named else "the model"
    names = [breakdown.name_of(segment) for segment in reversed(strong)]
    typical = number(statistics.median(segment.auc for segment in strong))
    if len(strong) > 1:
        typical = f"typically {typical}"
    return (
        f"By {_NOUNS[breakdown.dimension]}, {model} is stronger beyond noise in "
        f"{listing(names, MOST_NAMED)}, with an AUC of {typical} against {_elsewhere(breakdown)}."
    )


def _elsewhere(breakdown: Breakdown) -> str:
    """Write the mean AUC of the segments that do not stand out."""
    return f"{number(breakdown.auc_elsewhere)} elsewhere"


def _weak_in_rivals(rivals: list[Breakdown], known: set[object]) -> Iterator[str]:
    """Name each rival's weakest segment, among those not yet `known` as weak for any model."""
    for rival in rivals:
        new = [segment for segment in _singled_out(rival, "lower") if segment.key not in known]
        if new:
            known = known | {segment.key for segment in new}
            yield (
                f"{rival.model} is weak beyond noise in the {_NOUNS[rival.dimension]} "
                f"{rival.name_of(new[0])}, with an AUC of {number(new[0].auc)}."
            ) + _weaker_too(rival, new[1:])
