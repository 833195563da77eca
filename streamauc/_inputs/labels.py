"""Reads class labels, and tells positive rows from negative ones.

Which label is positive is never guessed: it is `pos_label`, or else 1. The negative label is the
first other one that comes. Any third label is an error.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from streamauc._arrays import Array, Bools
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import are_null, is_null
from streamauc._messages import InputError, say, term
from streamauc._sketch import kernel

Label: TypeAlias = int | str
#: What users may give as `ignore_label`.
IgnoreLabel: TypeAlias = float | str | Iterable[float | str | None] | None
#: One label to ignore. None stands for any null here, since NaN is not equal to itself.
Ignored: TypeAlias = float | str | None

#: The rest of the message for a null in `y_true`.
NULL_LABEL = "has a NaN or null label {at}; drop such rows, or {skip_nulls}"

#: The fast path, `kernel.read_batch`, is used only for labels whose absolute value is under this.
_SMALL_LABEL = 128


def canonical(value: Any) -> Label | None:
    """Return a label as an int or a str, so that True, 1 and 1.0 are the same label.

    Return None for anything that cannot be a label, such as 0.5, NaN or a time.
    """
    if type(value) is int or type(value) is np.int64:
        return int(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return None
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, str):
        # For a subclass such as an enum, `str(value)` might give its name and not its text.
        return str.__str__(value)
    if not isinstance(value, numbers.Real | Decimal):
        return None
    try:
        whole = math.floor(value)
    except (ValueError, OverflowError):  # It is NaN or infinite.
        return None
    return int(whole) if whole == value else None


def as_label(value: Any, name: str) -> Label | None:
    """Check a setting that names a label, or is None."""
    label = canonical(value)
    if label is None and value is not None:
        text = "{name} must be a whole number, a bool or a string, not {value!r}"
        raise ValueError(say(text, name=term(name), value=value))
    return label


def as_ignored(value: Any) -> Ignored | tuple[Ignored, ...]:
    """Check `ignore_label`. Return None, the one label, or a sorted tuple of several.

    A null always comes in a tuple, and last, since None alone means that no label is ignored.
    """
    if value is None:
        return None
    is_single = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    given = value if isinstance(value, Iterable) and not is_single else [value]

    labels: set[float | str] = set()
    has_null = False
    for item in given:
        label = canonical(item)
        if label is not None:
            labels.add(label)
        elif is_null(item):
            has_null = True
        elif isinstance(item, numbers.Real | Decimal) and math.isfinite(item):
            labels.add(float(item))
        else:
            text = "{ignore_label} must be numbers, bools, strings or NaN, not {value!r:.60}"
            raise ValueError(say(text, value=value))

    # Numbers come before strings, as the two cannot be compared.
    rising = tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))
    if has_null:
        return (*rising, None)
    if len(rising) > 1:
        return rising
    return rising[0] if rising else None


def shown_ignored(checked: Any) -> Any:
    """Return what `as_ignored` gave as a user would write it, with NaN for a null."""
    if not isinstance(checked, tuple):
        return checked
    labels = tuple(math.nan if label is None else label for label in checked)
    return labels if len(labels) > 1 else labels[0]


def equal(values: Array, label: float | str) -> Bools:
    """Return which values are this label. A number never equals a string."""
    kind = values.dtype.kind
    comparable_kinds = "UTO" if isinstance(label, str) else "biufO"
    if kind not in comparable_kinds:
        return np.zeros(len(values), bool)
    if kind == "f":
        if isinstance(label, float):
            label = _fraction_as_stored(label, values.dtype)
        # In a narrower type NumPy would round a whole label, which might then match another.
        values = values.astype(np.float64, copy=False)
    same: Bools
    try:
        same = values == label
    except TypeError:  # pandas' NA is neither equal nor unequal to anything.
        same = np.array([not is_null(value) and value == label for value in values], dtype=bool)
    return same


def _fraction_as_stored(label: float, dtype: np.dtype[Any]) -> float:
    """Round a label such as 0.1 to the values' type, unless that would make it a whole number."""
    with np.errstate(over="ignore"):
        rounded = float(dtype.type(label))
    return rounded if rounded % 1 > 0 else label


def among(values: Array, labels: Sequence[Ignored]) -> Bools | None:
    """Return which values are one of these labels, or None if no labels are given."""
    found = None
    for label in labels:
        same = are_null(values) if label is None else equal(values, label)
        found = same if found is None else found | same
    return found


@dataclass(frozen=True)
class BinaryLabels:
    """The positive label, and the negative one once it has been met."""

    #: The setting, as the user gave it.
    pos_label: Label | None = None
    negative: Label | None = None
    #: `pos_label`, or 1 if that is None.
    positive: Label = field(init=False)
    #: The negative and the positive label, if both are integers small enough for the kernel.
    small: tuple[int, int] | None = field(init=False)

    def __post_init__(self) -> None:
        positive = 1 if self.pos_label is None else self.pos_label
        both = (self.negative, positive)
        are_small = all(isinstance(label, int) and abs(label) < _SMALL_LABEL for label in both)
        object.__setattr__(self, "positive", positive)
        object.__setattr__(self, "small", both if are_small else None)

    def split(
        self, values: Array, chunk: Chunk, ignored: Bools | None = None
    ) -> tuple[Bools, BinaryLabels]:
        """Return which values are positive, and these labels with the negative one filled in.

        Raise an error for a value that is neither label, unless `ignored` marks it.
        """
        # A fast path, in one pass. If the kernel declines, the full checks below take over.
        if self.small and ignored is None:
            positive = np.empty(len(values), bool)
            if kernel.read_batch(values, None, *self.small, 0, positive):
                return positive, self

        positive = equal(values, self.positive)
        known = positive if ignored is None else positive | ignored
        if self.negative is not None:
            known = known | equal(values, self.negative)
        if np.count_nonzero(known) == len(values):
            return positive, self

        first_unknown = int(known.argmin())
        label = canonical(values[first_unknown])
        if label is not None and self.negative is None and self._could_be_negative(label):
            return replace(self, negative=label).split(values, chunk, ignored)
        raise self._bad_label(values[first_unknown], first_unknown, chunk)

    def meeting(self, label: Label | None, source: str) -> BinaryLabels:
        """Return these labels with `label` as the negative one. None changes nothing.

        If it cannot be the negative one, raise an error that starts with the words in `source`.
        """
        if label is None or label == self.negative:
            return self
        if self.negative is None and self._could_be_negative(label):
            return replace(self, negative=label)
        text = source + " has the label {label!r}, {why}"
        raise ValueError(say(text, label=label, why=self._why_not_negative(label)))

    def _could_be_negative(self, label: Label) -> bool:
        """Say whether this label could be the negative one, if there were none yet."""
        if self.pos_label is None:
            return label in (0, -1)
        return isinstance(label, str) == isinstance(self.pos_label, str)

    def _bad_label(self, value: Any, index: int, chunk: Chunk) -> InputError:
        """Make the error for a value of `y_true` that is neither of the two labels."""
        if is_null(value):
            return chunk.error("y_true", index, NULL_LABEL)
        label = canonical(value)
        if label is None:
            text = (
                "has {value} {at}, which is no class label; labels are whole numbers, bools or "
                "strings. Round soft labels first, and {check_labels}"
            )
            return chunk.error("y_true", index, text, value=value)
        text = "has the label {label!r} {at}, {why}"
        return chunk.error("y_true", index, text, label=label, why=self._why_not_negative(label))

    def _why_not_negative(self, label: Label) -> str:
        """Return the end of a message, which says why this label is refused and what to do."""
        if self._could_be_negative(label):
            text = (
                "a third label beside {positive!r} (positive) and {negative!r}. Check that "
                "{pos_label} is right, map the labels to two classes, or pass {ignore_label} to "
                "skip one{for_more_classes}"
            )
        elif self.pos_label is None:
            text = (
                "but without {pos_label} the labels must be 0/1, -1/+1 or bools. Pass {pos_label} "
                "to name the positive one of two labels, or {ignore_label} to skip a "
                "third{for_more_classes}"
            )
        else:
            text = (
                "but {pos_label} is {positive!r}; labels and {pos_label} must be all strings or "
                "all numbers"
            )
        return say(text, positive=self.positive, negative=self.negative)
