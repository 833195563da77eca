"""Says in words how good a model is, which model is better, and where a model is weak.

Whether a difference is beyond noise is settled in `results`. This only finds the words. A *segment*
is a class, a group or a period, and a *rival* is any model but the one with the highest AUC.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from streamauc import Interval
from streamauc._cli.results.report import (
    Breakdown,
    Dimension,
    Direction,
    ModelDifference,
    ModelReport,
    Report,
    Segment,
)
from streamauc._cli.wording import between, listing, number, percent

_SCALE = "0.5 is guessing and 1 is perfect"
_NOUNS: dict[Dimension, str] = {"class": "class", "group": "group", "time": "period"}
#: A sentence names this many segments, and counts the rest.
_MOST_NAMED = 3
#: With more rivals than this, only the nearest gets a sentence to itself.
_MOST_RIVALS_IN_FULL = 2
_SMALLEST_P_VALUE = 0.0001


def of_report(report: Report) -> list[str]:
    """Return the sentences with which the terminal's text, the JSON and the page all begin."""
    sentences = [*how_good(report), *which_is_better(report)]
    for dimension in _NOUNS:
        sentences += where_weak(report, dimension)
    return sentences


def interval_text(interval: Interval | None) -> str:
    """Write an AUC's interval, or nothing if there is none."""
    return "" if interval is None else between(interval.lower, interval.upper)


# How good the model is


def how_good(report: Report) -> Iterator[str]:
    """Explain the accuracy and the AUC. Of several models, this speaks of the best."""
    model = report.best
    if len(report.models) > 1 and model.by_class is not None:
        yield f"Of these models, {model.name} has the highest AUC."
    if model.predicted is not None and model.n:
        yield _picks_right_class(model.summary["accuracy"])
    if not model.has_auc:
        return
    if math.isnan(model.auc):
        yield "These rows give no AUC, since that takes both positives and negatives."
    elif model.by_class is not None:
        classes = len(model.by_class.segments)
        yield f"The mean AUC of the {classes:,} classes is {number(model.auc)}; {_SCALE}."
    elif report.read is not None and report.read.right_is_positive:
        right = model.summary["positives"]
        wrong = model.summary["negatives"]
        yield _picks_right_class(right / (right + wrong))
        yield _explained_auc(model, "The confidence", "a right prediction above a wrong one")
    else:
        subject = model.name if len(report.models) > 1 else "The model"
        yield _explained_auc(model, subject, "a positive row above a negative one")
    if model.predicted is not None and model.predicted.confusions:
        mistake = model.predicted.confusions[0]
        yield (
            f"Its commonest mistake is to take {mistake.true} for {mistake.predicted}, as it does "
            f"for {percent(mistake.share)} of that class."
        )


def _picks_right_class(accuracy: float) -> str:
    """Explain an accuracy."""
    return f"The model picks the right class for {percent(accuracy)} of the rows."


def _explained_auc(model: ModelReport, subject: str, pair: str) -> str:
    """Explain an AUC as how often the `subject` ranks a `pair` of rows rightly."""
    ends = interval_text(model.interval)
    interval = f" (95% interval {ends})" if ends else ""
    return (
        f"{subject} ranks {pair} {percent(model.auc)} of the time, with ties as half. "
        f"That is an AUC of {number(model.auc)}{interval}; {_SCALE}."
    )


# Where it is weak


def where_weak(report: Report, dimension: Dimension) -> Iterator[str]:
    """Say where the best model is weaker than elsewhere beyond noise, and where only a rival is."""
    best = report.best.breakdown(dimension)
    if best is None:
        return
    ready = [segment for segment in best.segments if not segment.is_provisional]
    if len(ready) < 2 or not ready[0].has_auc:
        return
    judged = [segment for segment in ready if segment.is_judged]
    if not judged:
        reason = "" if ready[0].verdict is None else ", as they have too few rows or clusters"
        yield f"No {_NOUNS[dimension]} is judged against noise{reason}."
        return

    is_named = len(report.models) > 1
    weak = _standing_out(best, "lower")
    strong = _standing_out(best, "higher")
    if weak:
        yield _weakest(best, weak, judged, is_named)
    # Beside a weak segment, strong classes are no news, and nor is the other one of two segments.
    is_no_news = bool(weak) and (dimension == "class" or len(judged) == 2)
    if strong and not is_no_news:
        yield _strongest(best, strong, judged, is_named)
    if not weak and not strong:
        whose = f", for {best.model}" if is_named else ""
        yield f"No {_NOUNS[dimension]} is weaker than the others beyond noise{whose}."
    if not weak and len(judged) < len(ready):
        yield f"Only {len(judged):,} of the {len(ready):,} have enough rows or clusters to judge."
    rivals = [breakdown for breakdown in report.breakdowns(dimension) if breakdown is not best]
    yield from _weak_in_rivals(rivals, {best.name_of(segment) for segment in weak})


def _standing_out(breakdown: Breakdown, direction: Direction) -> list[Segment]:
    """Return the segments that stand out in one direction, by rising AUC."""
    segments = [segment for segment in breakdown.segments if segment.stands_out == direction]
    return sorted(segments, key=lambda segment: segment.auc)


def _weakest(
    breakdown: Breakdown, weak: list[Segment], judged: list[Segment], is_named: bool
) -> str:
    """Name the weakest segment with its AUC, and then the other weak ones."""
    noun = _NOUNS[breakdown.dimension]
    whose = f" for {breakdown.model}" if is_named else ""
    verb = "starts on" if breakdown.dimension == "time" else "is"
    names = [breakdown.name_of(segment) for segment in weak]
    others = [segment for segment in judged if segment.stands_out != "lower"]
    text = (
        f"The weakest {noun}{whose} beyond noise {verb} {names[0]}, with an AUC of "
        f"{_typical_auc(weak[:1])} against {_typical_auc(others)} elsewhere."
    )
    if len(weak) > 1:
        text += f" Weaker too: {listing(names[1:], _MOST_NAMED)}."
    return text


def _strongest(
    breakdown: Breakdown, strong: list[Segment], judged: list[Segment], is_named: bool
) -> str:
    """Name the strong segments, the strongest first."""
    model = f"the model {breakdown.model}" if is_named else "the model"
    names = [breakdown.name_of(segment) for segment in reversed(strong)]
    others = [segment for segment in judged if segment.stands_out != "higher"]
    return (
        f"By {_NOUNS[breakdown.dimension]}, {model} is stronger beyond noise in "
        f"{listing(names, _MOST_NAMED)}, with an AUC of {_typical_auc(strong)} against "
        f"{_typical_auc(others)} elsewhere."
    )


def _typical_auc(segments: list[Segment]) -> str:
    """Write the AUC of one segment, or the median of several."""
    median = number(statistics.median(segment.auc for segment in segments))
    return f"typically {median}" if len(segments) > 1 else median


def _weak_in_rivals(rivals: list[Breakdown], known: set[str]) -> Iterator[str]:
    """Name each rival's weakest segment, among those not yet `known` as weak for any model."""
    for rival in rivals:
        weak = _standing_out(rival, "lower")
        new = [segment for segment in weak if rival.name_of(segment) not in known]
        if new:
            known = known | {rival.name_of(segment) for segment in new}
            yield (
                f"{rival.model} is weak beyond noise in the {_NOUNS[rival.dimension]} "
                f"{rival.name_of(new[0])}, with an AUC of {number(new[0].auc)}."
            )


# Which model is better


def p_value_text(p_value: float) -> str:
    """Write a p value to four places, or nothing if it is undefined."""
    if math.isnan(p_value):
        return ""
    if p_value < _SMALLEST_P_VALUE:
        return f"< {_SMALLEST_P_VALUE}"
    return f"{p_value:.4f}"


def winner(difference: ModelDifference) -> str:
    """Name the better of two models, or say why neither is."""
    if difference.is_beyond_noise:
        return str(difference.a if difference.estimate.value > 0 else difference.b)
    if difference.is_untested:
        return "(cannot tell)"
    return "(within noise)"


def which_is_better(report: Report) -> Iterator[str]:
    """Set the best model against its rivals, the nearest first."""
    best = report.best.name
    differences = [
        difference
        for difference in report.differences
        if difference.metric == "auc" and best in (difference.a, difference.b)
    ]
    differences.sort(key=lambda difference: abs(difference.estimate.value))
    if len(differences) <= _MOST_RIVALS_IN_FULL:
        for difference in differences:
            yield _against_one(best, difference)
    else:
        yield _against_one(best, differences[0])
        yield _against_the_rest(best, differences[1:])


def _rival_of(best: Any, difference: ModelDifference) -> Any:
    """Return the name of the other model of a difference."""
    return difference.b if difference.a == best else difference.a


def _against_one(best: Any, difference: ModelDifference) -> str:
    """Say whether the best model beats one rival beyond noise, and by how much."""
    rival = _rival_of(best, difference)
    if difference.is_untested:
        return f"These rows cannot show whether {best} or {rival} is better."

    estimate = difference.estimate
    if difference.a == best:
        lead = estimate.value
        ends = between(estimate.lower, estimate.upper)
    else:
        lead = -estimate.value
        ends = between(-estimate.upper, -estimate.lower)
    p_value = p_value_text(estimate.p_value)
    if estimate.p_value >= _SMALLEST_P_VALUE:
        p_value = f"= {p_value}"
    noise = f"95% interval {ends}, p {p_value}"

    if lead > 0 and difference.is_beyond_noise:
        return (
            f"{best} is better than {rival}: its AUC is higher by {number(lead)}, which is "
            f"beyond noise ({noise})."
        )
    if estimate.lower == estimate.upper:
        return f"{best} and {rival} rank the rows alike."
    return (
        f"{best} is not clearly better than {rival}: their AUCs differ by {number(abs(lead))}, "
        f"which is within noise ({noise})."
    )


def _against_the_rest(best: Any, differences: Sequence[ModelDifference]) -> str:
    """Say in one sentence which of the further rivals the best model does not clearly beat."""
    others = f"the other {len(differences)} models"
    unbeaten = [
        _rival_of(best, difference) for difference in differences if winner(difference) != str(best)
    ]
    if unbeaten:
        return f"Of {others}, it is not clearly better than {listing(unbeaten)}."
    return f"It is better than each of {others} too, beyond noise."
