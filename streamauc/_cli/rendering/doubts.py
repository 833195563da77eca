"""Warns of figures which suggest that the wrong columns, or the wrong label, were taken."""

import re
from collections.abc import Iterator

from streamauc import BinaryAccumulator, MulticlassAccumulator
from streamauc._cli import column_names
from streamauc._cli.rendering.contents import Figures, Report
from streamauc._cli.wording import figure, listing

#: An AUC under this is suspect however few the rows.
_FAR_BELOW = 0.35


def about(report: Report) -> Iterator[str]:
    for model, figures in zip(report.models, report.figures, strict=True):
        whose, rows = f"{model.name}: " * (len(report.models) > 1), model.rows
        found: list[str] = []
        if isinstance(rows, BinaryAccumulator) and rows.n:
            found = [*_of_scores(rows, report.read), *_of_direction(figures, report.read)]
        elif "by_class" in figures and rows.n:
            found = [*_of_classes(figures["by_class"])]
        if isinstance(rows, MulticlassAccumulator) and report.read and not rows.softmax:
            found += _of_logits(rows)
        yield from (whose + text for text in found)


def _of_scores(acc: BinaryAccumulator, read: Figures) -> Iterator[str]:
    if not read or read["predicted"]:
        return
    lowest, highest, *_ = acc.buckets()
    if len(lowest) == 2 and acc.exact and acc.n > 2 and not (lowest % 1).any():
        yield (
            f"the only scores are {lowest[0]:g} and {lowest[1]:g}, like predicted classes. Those "
            "give a lower AUC than the model's own scores would; name these with --score"
        )
    elif read["positives"] or len(lowest) < 2:
        return
    elif top := next((t for t in (1, 100) if t / 2 <= lowest[0] and highest.max() <= t), None):
        yield (
            f"every score is between {top / 2:g} and {top}, like a confidence in the predicted "
            "class. If that is what they are, these figures are wrong: name the column of the "
            "predicted class with --predicted, and that of the true one with --label"
        )
    elif re.search(r"(?i)logits?\[\d+\]$", read["score"][0]):
        yield (
            "one class's logit ranks the rows otherwise than its probability does. For that, name "
            "the whole list, and pass --softmax"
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


def _of_logits(acc: MulticlassAccumulator) -> Iterator[str]:
    edges = (acc[name].buckets().lowest for name in acc)
    if any(len(own) and not 0 <= own[0] <= own[-1] <= 1 for own in edges):
        yield (
            "the scores are not probabilities, and each class's AUC is that of its column as it "
            "stands. If they are logits, pass --softmax"
        )


def of_guessed_label(report: Report, label: str, columns: list[str]) -> Iterator[str]:
    """`columns` are those of its file that could hold the labels."""
    taken = f"{label!r} was taken for the true labels by its name"
    perfect = 1 in map(report.figures[0].get, ("auc", "accuracy"))
    if rivals := column_names.rivals(label, columns):
        yield f"{taken}, but {rivals[0]!r} could be them too; say which with --label"
    elif len(columns) > 1 and perfect and not report.read["predicted"]:
        yield (
            f"{taken}, and the scores fit it perfectly, as they would a predicted class; say which "
            "column has the truth with --label"
        )
