"""Says how good a model is, and which classes it confuses."""

import math
from collections.abc import Iterator

from streamauc import Interval
from streamauc._cli.rendering.text_table import auc_text, interval_text
from streamauc._cli.results.report import ModelReport, PredictedClasses, Report
from streamauc._cli.wording import count, number, percent, shortened

_SCALE = "0.5 is guessing and 1 is perfect"
#: An AUC that is surely under this is hardly better than guessing.
_NEARLY_GUESSING = 0.55
#: A mistake is named for its share of a class if that is so much above the commonest mistake's.
_MUCH_MORE = 0.1


def how_good(report: Report) -> Iterator[str]:
    """Explain the accuracy and the AUC. Of several models, this speaks of the best."""
    model = report.best
    if len(report.models) > 1 and model.by_class is not None:
        yield f"Of these models, {model.name} has the highest AUC."
    if model.predicted is not None and model.n:
        yield _picks_right_class(model.summary["accuracy"])
    if model.has_auc:
        yield from _about_auc(model, report)
    if model.predicted is not None:
        yield from _mistakes(model.predicted)


def _about_auc(model: ModelReport, report: Report) -> Iterator[str]:
    """Say what the AUC means for this kind of model."""
    if math.isnan(model.auc):
        yield "These rows give no AUC, since that takes both positives and negatives."
        return
    if model.by_class is not None:
        classes = len(model.by_class.segments)
        yield f"The mean AUC of the {classes:,} classes is {number(model.auc)}; {_SCALE}."
        yield from _beside_guessing(model.by_class.mean_interval)
        return
    if report.read is not None and report.read.right_is_positive:
        right = model.summary["positives"]
        wrong = model.summary["negatives"]
        yield _picks_right_class(right / (right + wrong))
        yield _explained_auc(model, "The confidence", "a right prediction above a wrong one")
    else:
        subject = model.name if len(report.models) > 1 else "The model"
        yield _explained_auc(model, subject, "a positive row above a negative one")
    yield from _beside_guessing(model.interval)


def _picks_right_class(accuracy: float) -> str:
    """Explain an accuracy."""
    return f"The model picks the right class for {percent(accuracy)} of the rows."


def _explained_auc(model: ModelReport, subject: str, pair: str) -> str:
    """Explain an AUC as how often the `subject` ranks a `pair` of rows rightly."""
    ends = interval_text(model.interval)
    interval = f" (95% interval {ends})" if ends else ""
    return (
        f"{subject} ranks {pair} {percent(model.auc)} of the time, with ties as half. "
        f"That is an AUC of {auc_text(model.auc, model.interval)}{interval}; {_SCALE}."
    )


def _beside_guessing(interval: Interval | None) -> Iterator[str]:
    """Say so if an AUC with this interval is not clearly better than guessing."""
    if interval is None:
        return
    if interval.upper < 0.5:
        yield "It is worse than guessing."
    elif interval.upper < _NEARLY_GUESSING:
        yield f"It is {'hardly' if interval.lower > 0.5 else 'no'} better than guessing."
    elif interval.lower <= 0.5:
        yield "These rows are too few to show that it is better than guessing."


def _mistakes(predicted: PredictedClasses) -> Iterator[str]:
    """Name the commonest mistake, and the one that takes the most of its class."""
    gravest = predicted.gravest
    if gravest is None:
        return
    commonest = predicted.confusions[0]
    yield (
        f"Its commonest mistake is to take {shortened(commonest.true)} for "
        f"{shortened(commonest.predicted)}, as it does for {percent(commonest.share)} of that "
        "class."
    )
    if gravest.share > commonest.share + _MUCH_MORE:
        class_rows = round(gravest.rows / gravest.share, 6)
        yield (
            f"The class that suffers most is {shortened(gravest.true)}: {count(gravest.rows)} of "
            f"its {count(class_rows)} rows ({percent(gravest.share)}) are taken for "
            f"{shortened(gravest.predicted)}."
        )
