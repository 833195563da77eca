"""Says which model is better."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from streamauc._cli.results.report import ModelDifference, Report
from streamauc._cli.wording import between, listing, number

#: With more rivals than this, only the nearest gets a sentence to itself.
_MOST_RIVALS_IN_FULL = 2
_SMALLEST_P_VALUE = 0.0001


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
    in_full = differences if len(differences) <= _MOST_RIVALS_IN_FULL else differences[:1]
    for difference in in_full:
        yield _against_one(report, difference)
    if len(in_full) < len(differences):
        yield from _against_the_rest(report, differences[1:])


def _rival_of(best: Any, difference: ModelDifference) -> Any:
    """Return the name of the other model of a difference."""
    return difference.b if difference.a == best else difference.a


def _leads_in_precision(report: Report, rival: Any) -> bool:
    """Say whether a rival's average precision is above the best model's, beyond noise."""
    pair = {rival, report.best.name}
    return any(
        difference.metric == "average_precision"
        and {difference.a, difference.b} == pair
        and winner(difference) == str(rival)
        for difference in report.differences
    )


def _against_one(report: Report, difference: ModelDifference) -> str:
    """Say whether the best model beats one rival beyond noise, and by how much."""
    best = report.best.name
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

    is_beyond_noise = lead > 0 and difference.is_beyond_noise
    judgement = "beyond noise" if is_beyond_noise else "within noise"
    if difference.models > 2 and not is_beyond_noise:
        judgement += f" among {difference.models:,} models"

    precisions = {model.name: model.summary["average_precision"] for model in report.models}
    of_precision = f"{number(precisions[rival])} against {number(precisions[best])}"
    if _leads_in_precision(report, rival):
        return (
            f"The two metrics disagree about {best} and {rival}. {best} has the higher AUC, by "
            f"{number(lead)}, which is {judgement} ({noise}). {rival} has the higher average "
            f"precision beyond noise, {of_precision}, which matters more if you flag few rows."
        )
    if is_beyond_noise:
        text = (
            f"{best} is better than {rival}: its AUC is higher by {number(lead)}, which is "
            f"{judgement} ({noise})."
        )
        if precisions[rival] > precisions[best]:
            text += f" The average precision disagrees, within noise: {rival} has {of_precision}."
        return text
    if lead == 0 and estimate.standard_error == 0:
        return f"{best} and {rival} rank the rows alike."
    return (
        f"{best} is not clearly better than {rival}: their AUCs differ by {number(abs(lead))}, "
        f"which is {judgement} ({noise})."
    )


def _against_the_rest(report: Report, differences: Sequence[ModelDifference]) -> Iterator[str]:
    """Say which of the further rivals the best model does not clearly beat."""
    best = report.best.name
    others = f"the other {len(differences)} models"
    unbeaten = [_rival_of(best, each) for each in differences if winner(each) != str(best)]
    if len(unbeaten) == len(differences):
        yield f"{best} is not clearly better than any of {others}."
    elif unbeaten:
        yield f"Of {others}, {best} is clearly better than all but {listing(unbeaten)}."
    else:
        yield f"The AUC of {best} is higher than that of each of {others}, beyond noise."
    rivals = [_rival_of(best, difference) for difference in differences]
    more_precise = [rival for rival in rivals if _leads_in_precision(report, rival)]
    if more_precise:
        yield (
            f"The average precision disagrees: it is higher for {listing(more_precise)}, beyond "
            "noise."
        )
