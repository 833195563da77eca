"""Says from when, and until when, a model was weaker: over all rows, and in a window's groups."""

from collections.abc import Iterator

from streamauc._cli.rendering.verdicts.weak_spots import MOST_NAMED, where_weak
from streamauc._cli.results.report import Breakdown, ModelReport, Report, Stretch
from streamauc._cli.wording import key_name, listing, number


def when_weak(report: Report) -> Iterator[str]:
    """Name each model's stretches, the best model's first, and then the single periods."""
    best = report.best
    models = [best, *(model for model in report.models if model is not best)]
    subjects = [str(model.name) for model in models] if len(models) > 1 else ["The model"]
    for model, subject in zip(models, subjects, strict=True):
        if model.by_time is not None:
            yield from _stretches(model.by_time, subject)
    yield from _outdated(report)
    yield from where_weak(report, "time")
    for model, subject in zip(models, subjects, strict=True):
        yield from _in_groups(model, subject)


def _stretches(history: Breakdown, subject: str) -> Iterator[str]:
    """Name the stretches in order of time. Of many, it names one that lasts, and the weakest."""
    stretches = history.stretches
    if len(stretches) > MOST_NAMED:
        by_urgency = sorted(stretches, key=_urgency)
        for stretch in by_urgency[:MOST_NAMED]:
            yield f"{subject} is {_described(stretch, history)}."
        yield f"Its AUC comes and goes: {len(stretches):,} stretches stand out in all."
        return
    for before, stretch, after in zip(
        (None, *stretches), stretches, (*stretches[1:], None), strict=False
    ):
        text = _described(stretch, history, _worsens(before, stretch), _worsens(stretch, after))
        yield f"{subject} is {text}."


def _urgency(stretch: Stretch) -> tuple[bool, float]:
    """Return a sort key that puts a lasting drop first, and then the weakest."""
    return not stretch.is_lasting_drop, stretch.auc


def _worsens(first: Stretch | None, second: Stretch | None) -> bool:
    """Say whether a weak stretch leads straight into a weaker one."""
    if first is None or second is None:
        return False
    return (
        first.start is not None
        and first.direction == "lower"
        and first.end == second.start
        and second.auc < first.auc
    )


def _outdated(report: Report) -> Iterator[str]:
    """Warn that a choice made on all the rows may not suit a model that has since broken."""
    history = report.best.by_time
    if history is None or not any(stretch.is_lasting_drop for stretch in history.stretches):
        return
    choices = []
    if len(report.models) > 1:
        choices.append("the comparison of the models")
    if report.goal:
        choices.append("the threshold")
    if choices:
        yield f"So {listing(choices)} may not hold now; report on the latest rows alone."


def _described(
    stretch: Stretch, history: Breakdown, is_worse: bool = False, gets_worse: bool = False
) -> str:
    """Write a stretch, as in "weaker from Friday on, with an AUC of 0.7 against 0.8"."""
    text = "weaker" if stretch.direction == "lower" else "stronger"
    if is_worse:
        text += " still"
    if stretch.start is not None:
        text += f" from {_moment(history, stretch.start, stretch.starts_midway)}"
    if stretch.end is None:
        text += " on"
    elif not gets_worse:
        is_date = history.is_daily and not stretch.ends_midway
        text += " until the start of " if is_date else " until "
        text += _moment(history, stretch.end, stretch.ends_midway)
    return (
        f"{text}, with an AUC of {number(stretch.auc)} against "
        f"{number(stretch.auc_elsewhere)} at other times"
    )


def _moment(history: Breakdown, key: str, is_midway: bool) -> str:
    """Write the start or the middle of a period."""
    name = history.name_of_key(key)
    return f"the middle of the period from {name}" if is_midway else name


def _in_groups(model: ModelReport, subject: str) -> Iterator[str]:
    """Name the groups that have a weak stretch or period of their own, the deepest first."""
    findings = []
    for key, history in model.group_histories.items():
        name = key_name(key)
        stretches = [each for each in history.stretches if each.direction == "lower"]
        periods = history.standing_out("lower")
        if stretches:
            weakest = min(stretches, key=_urgency)
            depth = weakest.auc - weakest.auc_elsewhere
            findings.append((depth, name, _described(weakest, history)))
        elif periods:
            text = (
                f"weaker in the period from {history.name_of(periods[0])}, with an AUC of "
                f"{number(periods[0].auc)} against {number(history.auc_elsewhere)} at other times"
            )
            # A single period matters less than any stretch, whose depth is under 0.
            findings.append((periods[0].auc, name, text))
    findings.sort()
    if len(findings) > MOST_NAMED:
        names = listing([name for _, name, _ in findings], MOST_NAMED)
        yield f"{subject} has weaker times in {len(findings):,} groups, the worst first: {names}."
        return
    for _, name, text in findings:
        yield f"{subject}, in the group {name}, is {text}."
