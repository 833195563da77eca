"""Says from when, and until when, a model was weaker: over all rows, and in a window's groups."""

from collections.abc import Iterator

from streamauc._cli.rendering.verdicts.weak_spots import MOST_NAMED, where_weak
from streamauc._cli.results.report import Breakdown, ModelReport, Report, Stretch
from streamauc._cli.wording import key_text, listing, number, shortened


def when_weak(report: Report) -> Iterator[str]:
    """Name each model's stretches, the best model's first, and then the single periods."""
    best = report.best
    models = [best, *(model for model in report.models if model is not best)]
    subjects = [str(model.name) for model in models] if len(models) > 1 else ["The model"]
    for model, subject in zip(models, subjects, strict=True):
        if model.by_time is not None:
            yield from _stretches(model.by_time, subject)
    yield from where_weak(report, "time")
    for model, subject in zip(models, subjects, strict=True):
        yield from _in_groups(model, subject)


def _stretches(history: Breakdown, subject: str) -> Iterator[str]:
    """Name the stretches in order of time. Of many, it names the weakest."""
    weakest = sorted(history.stretches, key=lambda stretch: stretch.auc)[:MOST_NAMED]
    for stretch in history.stretches:
        if stretch in weakest:
            yield f"{subject} is {_described(stretch, history)}."
    if len(history.stretches) > len(weakest):
        yield f"Those are the weakest of {len(history.stretches):,} stretches that stand out."


def _described(stretch: Stretch, history: Breakdown) -> str:
    """Write a stretch, as in "weaker from Friday on, with an AUC of 0.7 against 0.8 before"."""
    text = "weaker" if stretch.direction == "lower" else "stronger"
    if stretch.start is not None:
        text += f" from {_moment(history, stretch.start, stretch.starts_midway)}"
    if stretch.end is None:
        text += " on"
    else:
        text += f" until {_moment(history, stretch.end, stretch.ends_midway)}"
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
        name = shortened(key_text(key))
        stretches = [each for each in history.stretches if each.direction == "lower"]
        periods = history.standing_out("lower")
        if stretches:
            weakest = min(stretches, key=lambda stretch: stretch.auc)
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
