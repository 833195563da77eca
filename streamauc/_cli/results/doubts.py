"""Warns of metrics that are right for the columns named, but suggest that others were meant.

These are only warnings. Where a file has a likelier column, `reporting/misreadings.py` refuses the
report instead, and it calls the public functions here. An argument `rows` is an accumulator.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from streamauc import BinaryAccumulator
from streamauc._cli import column_names, wording
from streamauc._cli.results.report import Breakdown, InputDescription, ModelReport, RowResults

#: An AUC under a half is suspect if its whole interval is under this.
_CLEARLY_BELOW = 0.48
#: An AUC under this is suspect however few the rows.
_FAR_BELOW = 0.35
#: From this many rows on, a model that makes no mistake is suspect.
_TOO_MANY_TO_BE_RIGHT = 100
#: Rounding can take a confidence past the top of its scale, by up to this factor.
_ROUNDING = 1.001


def about(model: ModelReport, read: InputDescription | None) -> Iterator[str]:
    """Yield each doubt about a model. Those that name columns need to know what was `read`."""
    if model.binary is not None and model.rows.n:
        if read is not None and not read.predicted and not read.positives:
            yield from _scores_like_confidences(model)
        yield from _reversed_scores(model, read)
    elif model.by_class is not None and model.rows.n:
        yield from _absent_or_reversed_classes(model.by_class)
    if read is not None and not read.predicted and model.has_auc:
        yield from _scores_like_classes(model)
        yield from _labels_like_predictions(model, read.label)


def are_hard(rows: Any) -> bool:
    """Whether the scores of a model, or of all its classes, are just two whole numbers."""
    scores: set[float] = set()
    for class_rows in _binary_accumulators(rows):
        scores.update(class_rows.buckets().lowest[:3].tolist())  # a third is enough to say no
        if len(scores) > 2 or not class_rows.exact:
            return False
    return rows.n > 2 and len(scores) == 2 and all(score.is_integer() for score in scores)


def confidence_scale(rows: BinaryAccumulator) -> int | None:
    """Return 1 or 100 if the scores vary between half of that and all of it, as confidences do."""
    buckets = rows.buckets()
    if len(buckets.lowest) < 2:
        return None
    for top in (1, 100):
        if top / 2 <= buckets.lowest[0] and buckets.highest.max() <= top * _ROUNDING:
            return top
    return None


def fits_perfectly(model: ModelReport) -> bool:
    """Whether the AUC or the accuracy is 1."""
    return model.summary.get("auc") == 1 or model.summary.get("accuracy") == 1


def _binary_accumulators(rows: Any) -> Iterable[BinaryAccumulator]:
    """Return a binary accumulator itself, or else that of each class in turn."""
    if isinstance(rows, BinaryAccumulator):
        return [rows]
    return (rows[label] for label in rows)


def _is_worse_than_guessing(results: RowResults) -> bool:
    """Whether the AUC is too far under a half for luck to explain it."""
    is_beyond_noise = results.interval is not None and results.interval.upper < _CLEARLY_BELOW
    limit = 0.5 if is_beyond_noise else _FAR_BELOW
    return results.summary["auc_upper"] < limit


def _scores_like_confidences(model: ModelReport) -> Iterator[str]:
    """Doubt scores that are never under a half."""
    top = confidence_scale(model.rows)
    if top:
        yield (
            f"every score is between {top / 2:g} and {top}, like a confidence in the predicted "
            "class. If that is what they are, save that class too, and name it with --predicted"
        )


def _reversed_scores(model: ModelReport, read: InputDescription | None) -> Iterator[str]:
    """Doubt an AUC under a half, and name the causes that fit how the rows were read."""
    if not _is_worse_than_guessing(model):
        return
    if read is not None and read.positives:
        causes = "The files of --positives and --negatives may be swapped, or hold distances"
    elif read is not None and read.right_is_positive:
        causes = "The column may be an uncertainty, or the classes be numbered in two ways"
    else:
        causes = (
            f"A higher score must mean that {model.pos_label!r} is likelier. The other label may "
            "be the positive one (--pos-label). The column may be the other class's score or a "
            "distance (--score), or the confidence in a predicted class (--predicted)"
        )
    auc = wording.number(model.auc)
    yield f"the AUC is {auc}, worse than guessing, so the scores seem reversed. {causes}"


def _absent_or_reversed_classes(by_class: Breakdown) -> Iterator[str]:
    """Doubt the classes that no row has, and those whose AUC is under a half."""
    segments = by_class.segments
    absent = [repr(segment.key) for segment in segments if not segment.summary["positives"]]
    if absent:
        yield (
            f"no row has the class {wording.listing(absent)}, so the means are those of the others"
        )
    wrong = [repr(segment.key) for segment in segments if _is_worse_than_guessing(segment)]
    if wrong:
        yield (
            f"the AUC of {wording.listing(wrong)} is worse than guessing. The scores may be in "
            "another order than the classes (--classes), or be distances, which run the other way"
        )


def _scores_like_classes(model: ModelReport) -> Iterator[str]:
    """Doubt scores that are only two whole numbers."""
    if are_hard(model.rows):
        yield (
            "the scores are just two whole numbers, and look like predicted classes. Those give a "
            "lower AUC than the model's own scores would; name these with --score"
        )


def _labels_like_predictions(model: ModelReport, label_columns: list[str]) -> Iterator[str]:
    """Doubt labels that the scores fit perfectly, if they are many or named like predictions."""
    if not label_columns or not fits_perfectly(model):
        return
    named_like_predictions = all(column_names.like_predictions(name) for name in label_columns)
    if named_like_predictions or model.n >= _TOO_MANY_TO_BE_RIGHT:
        columns = wording.listing([repr(name) for name in label_columns])
        yield (
            f"the scores fit the labels in {columns} perfectly, so these look like predicted "
            "classes. If they are, name the true ones with --label"
        )
