"""Warns of figures that are right for the columns named, but suggest that others were meant."""

from collections.abc import Iterator
from typing import Any

from streamauc import BinaryAccumulator
from streamauc._cli import column_names
from streamauc._cli.rendering.contents import Figures, Report
from streamauc._cli.wording import figure, listing

#: An AUC under this is suspect however few the rows.
_FAR_BELOW = 0.35
#: From this many rows on, a model that makes no mistake is suspect.
_TOO_MANY_TO_BE_RIGHT = 100


def about(report: Report) -> Iterator[str]:
    for model, figures in zip(report.models, report.figures, strict=True):
        whose, rows = f"{model.name}: " * (len(report.models) > 1), model.rows
        found: list[str] = []
        if isinstance(rows, BinaryAccumulator) and rows.n:
            found = [*_of_scores(rows, report.read), *_of_direction(figures, report.read)]
        elif "by_class" in figures and rows.n:
            found = [*_of_classes(figures["by_class"])]
        if report.read and "auc" in figures:
            found += [*_of_hard_scores(rows, report.read), *_of_labels(figures, report.read)]
        yield from (whose + text for text in found)


def are_hard(rows: Any) -> bool:
    """Whether the scores of a model, or of all its classes, are just two whole numbers."""
    parts = [rows] if isinstance(rows, BinaryAccumulator) else (rows[name] for name in rows)
    met: set[float] = set()
    for part in parts:
        met.update(part.buckets().lowest[:3].tolist())
        if len(met) > 2 or not part.exact:
            return False
    return rows.n > 2 and len(met) == 2 and all(score.is_integer() for score in met)


def confidence_scale(acc: BinaryAccumulator) -> int | None:
    """1 or 100, if the scores vary between half of that and all of it, as confidences do."""
    lowest, highest, *_ = acc.buckets()
    if len(lowest) < 2:
        return None
    fits = (top for top in (1, 100) if top / 2 <= lowest[0] and highest.max() <= top * 1.001)
    return next(fits, None)


def fits_perfectly(figures: Figures) -> bool:
    return 1 in (figures.get("auc"), figures.get("accuracy"))


def _of_hard_scores(rows: Any, read: Figures) -> Iterator[str]:
    if not read["predicted"] and are_hard(rows):
        yield (
            "the scores are just two whole numbers, and look like predicted classes. Those give a "
            "lower AUC than the model's own scores would; name these with --score"
        )


def _of_labels(figures: Figures, read: Figures) -> Iterator[str]:
    if read["predicted"] or not read["label"] or not fits_perfectly(figures):
        return
    named_so = all(map(column_names.like_predictions, read["label"]))
    if named_so or figures["n"] >= _TOO_MANY_TO_BE_RIGHT:
        yield (
            f"the scores fit the labels in {listing(list(map(repr, read['label'])))} perfectly, so "
            "these look like predicted classes. If they are, name the true ones with --label"
        )


def _of_scores(acc: BinaryAccumulator, read: Figures) -> Iterator[str]:
    if not read or read["predicted"] or read["positives"]:
        return
    top = confidence_scale(acc)
    if top:
        yield (
            f"every score is between {top / 2:g} and {top}, like a confidence in the predicted "
            "class. If that is what they are, save that class too, and name it with --predicted"
        )


def _reversed(figures: Figures) -> bool:
    return bool(figures["auc_upper"] < (0.5 if figures["ci_upper"] < 0.48 else _FAR_BELOW))


def _of_direction(figures: Figures, read: Figures) -> Iterator[str]:
    causes = (
        f"A higher score must mean that {figures['pos_label']!r} is likelier. The other label may "
        "be the positive one (--pos-label). The column may be the other class's score or a "
        "distance (--score), or the confidence in a predicted class (--predicted)"
    )
    if read.get("positives"):
        causes = "The files of --positives and --negatives may be swapped, or hold distances"
    elif read.get("predicted") and read["pos_label"] is None:
        causes = "The column may be an uncertainty, or the classes be numbered in two ways"
    if _reversed(figures):
        auc = figure(figures["auc"])
        yield f"the AUC is {auc}, worse than guessing, so the scores seem reversed. {causes}"


def _of_classes(classes: list[Figures]) -> Iterator[str]:
    if absent := [repr(row["class"]) for row in classes if not row["positives"]]:
        yield f"no row has the class {listing(absent)}, so the means are those of the others"
    if wrong := [repr(row["class"]) for row in classes if _reversed(row)]:
        yield (
            f"the AUC of {listing(wrong)} is worse than guessing. The scores may be in another "
            "order than the classes (--classes), or be distances, which run the other way"
        )
