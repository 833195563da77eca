"""Lays a confusion matrix out as text, for `print`."""

from collections.abc import Sequence

from streamauc._arrays import Array
from streamauc._inputs.labels import Label
from streamauc._metrics.confusion import Confusion

#: With more classes the matrix would not fit a screen, so only each class's metrics are shown.
MAX_COLUMNS = 20


def matrix_text(
    classes: Sequence[Label], matrix: Array | None, by_class: Confusion[Array], accuracy: float
) -> str:
    """Return the matrix if there is one, then each class's counts and rates, then the accuracy."""
    names = [_name(label) for label in classes]
    paragraphs = []
    if matrix is not None:
        columns = [["true \\ predicted", *names]]
        for name, counts in zip(names, matrix.T, strict=True):
            columns.append([name, *_counts(counts)])
        paragraphs.append(_aligned(columns))

    columns = [
        ["class", *names],
        ["TP", *_counts(by_class.tp)],
        ["FP", *_counts(by_class.fp)],
        ["FN", *_counts(by_class.fn)],
        ["TN", *_counts(by_class.tn)],
        ["precision", *_rates(by_class.precision)],
        ["recall", *_rates(by_class.recall)],
        ["F1", *_rates(by_class.f1)],
    ]
    paragraphs.append(_aligned(columns))
    paragraphs.append(f"accuracy {accuracy:.3f}")
    return "\n\n".join(paragraphs)


def _name(label: Label) -> str:
    """Show a class, quoted if it has characters that would break the layout."""
    name = str(label)
    return name if name.isprintable() else repr(name)


def _counts(values: Array) -> list[str]:
    spec = "d" if values.dtype.kind == "i" else ".6g"
    return [format(value, spec) for value in values]


def _rates(values: Array) -> list[str]:
    return [f"{value:.3f}" for value in values]


def _aligned(columns: list[list[str]]) -> str:
    """Set columns side by side: the first aligned left, and the others right."""
    padded = []
    for number, column in enumerate(columns):
        width = max(len(text) for text in column)
        pad = str.ljust if number == 0 else str.rjust
        padded.append([pad(text, width) for text in column])
    return "\n".join("  ".join(line) for line in zip(*padded, strict=True))
