"""A confusion matrix as text."""

from collections.abc import Sequence
from typing import Any

from streamauc._arrays import Array
from streamauc._inputs.labels import Label
from streamauc._metrics.confusion import Confusion

#: With more classes, the matrix would not fit a screen, and only each class's figures are shown.
MAX_COLUMNS = 20


def table(
    classes: Sequence[Label], matrix: Array | None, each: Confusion[Array], accuracy: float
) -> str:
    names = [name if name.isprintable() else repr(name) for name in map(str, classes)]
    parts = []
    if matrix is not None:
        parts.append(_aligned(["true \\ predicted", *names], names, map(_counts, matrix.T)))
    columns = [_counts(counts) for counts in (each.tp, each.fp, each.fn, each.tn)]
    columns += [[f"{x:.3f}" for x in rates] for rates in (each.precision, each.recall, each.f1)]
    heads = ["class", "TP", "FP", "FN", "TN", "precision", "recall", "F1"]
    return "\n\n".join([*parts, _aligned(heads, names, columns), f"accuracy {accuracy:.3f}"])


def _counts(values: Array) -> list[str]:
    return [format(value, "d" if values.dtype.kind == "i" else ".6g") for value in values]


def _aligned(heads: list[str], names: list[str], columns: Any) -> str:
    cells = [[head, *column] for head, column in zip(heads, [names, *columns], strict=True)]
    widths = [max(map(len, column)) for column in cells]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for name, *rest in zip(*cells, strict=True)
    )
