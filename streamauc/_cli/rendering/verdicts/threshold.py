"""Says which threshold the flags have chosen, and what it gives."""

from collections.abc import Iterator, Mapping

from streamauc._cli.results.report import BinaryDetails, Report
from streamauc._cli.wording import listing, percent

_LIMITS = {
    "min_precision": "a precision of at least",
    "min_recall": "a recall of at least",
    "max_fpr": "a false positive rate of at most",
}
_RATES = {"precision": "precision", "recall": "recall", "fpr": "false positive rate"}


def which_threshold(report: Report) -> Iterator[str]:
    """Give the best model's threshold and its rates, or count the classes that have one."""
    if not report.goal:
        return
    model = report.best
    limits = _limits_text(report.goal)
    if model.by_class is not None:
        classes = model.by_class.segments
        found = sum(each.binary is not None and each.binary.chosen is not None for each in classes)
        yield f"A threshold with {limits} exists for {found:,} of the {len(classes):,} classes."
    elif model.binary is not None:
        whose = f" of {model.name}" if len(report.models) > 1 else ""
        yield from _about_choice(model.binary, limits, whose, "confidence" in report.goal)


def _about_choice(
    details: BinaryDetails, limits: str, whose: str, is_for_new_rows: bool
) -> Iterator[str]:
    """Give one threshold and its rates."""
    chosen = details.chosen
    if chosen is None:
        yield f"No threshold{whose} has {limits}."
        return
    yield f"For {limits}, flag the scores{whose} from {chosen.threshold!r} up."
    rates = []
    for name, title in _RATES.items():
        lower, upper = getattr(details.intervals[chosen.threshold], name)
        ends = f" ({percent(lower)} to {percent(upper)})" if lower <= upper else ""
        rates.append(f"the {title} is {percent(getattr(chosen, name))}{ends}")
    yield f"There, with 95% intervals, {listing(rates)}."
    if not is_for_new_rows:
        yield "New rows may miss those limits; add --confidence 0.95 to allow for that."


def _limits_text(goal: Mapping[str, float]) -> str:
    """Write the limits, and how sure they are to hold."""
    text = listing([f"{_LIMITS[name]} {percent(goal[name])}" for name in goal if name in _LIMITS])
    if "confidence" in goal:
        text += f" on new rows, with {percent(goal['confidence'])} confidence"
    return text
