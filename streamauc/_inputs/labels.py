"""Tells positives from negatives, and never guesses which is which."""

from __future__ import annotations

import contextlib
import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from streamauc._arrays import Array, Bools
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import is_null
from streamauc._messages import say, term
from streamauc._sketch import kernel

Label: TypeAlias = int | str
#: What users may give as `ignore_label`.
IgnoreLabel: TypeAlias = float | str | Iterable[float | str] | None


def canonical(value: Any) -> Label | None:
    """One spelling per label, so that True, 1 and 1.0 are the same. None if it is no label."""
    if type(value) is int or type(value) is np.int64:
        return int(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return None
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, numbers.Real | Decimal):
        with contextlib.suppress(ValueError, OverflowError):  # NaN and infinity
            if (whole := math.floor(value)) == value:
                return int(whole)
    return None


def as_label(value: Any, name: str) -> Label | None:
    """Check a setting that names a label."""
    label = canonical(value)
    if label is None and value is not None:
        text = "{name} must be a whole number, a bool or a string, not {value!r}"
        raise ValueError(say(text, name=term(name), value=value))
    return label


def as_ignored(value: Any) -> float | str | tuple[float | str, ...] | None:
    """Check `ignore_label`. Several come back as a sorted tuple, and a list of one as that one."""
    single = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    several = isinstance(value, Iterable) and not single
    labels: set[float | str] = set()
    for one in value if several else [value] * (value is not None):
        if (label := canonical(one)) is not None:
            labels.add(label)
        elif isinstance(one, numbers.Real | Decimal) and math.isfinite(one):
            labels.add(float(one))
        else:
            text = "{ignore_label} must be numbers, bools or strings, not {value!r:.60}"
            raise ValueError(say(text, value=value))
    ordered = sorted(labels, key=lambda label: (isinstance(label, str), label))
    return tuple(ordered) if len(ordered) > 1 else next(iter(ordered), None)


def equal(values: Array, label: float | str) -> Bools:
    kind = values.dtype.kind
    same: Bools
    if kind not in ("UTO" if isinstance(label, str) else "biufO"):
        same = np.zeros(len(values), bool)
    elif kind == "f":
        # NumPy would round a whole label to the values' type. A fraction is meant to be rounded.
        with np.errstate(over="ignore"):
            if isinstance(label, float) and (rounded := float(values.dtype.type(label))) % 1 > 0:
                label = rounded
        same = values.astype(np.float64, copy=False) == label
    else:
        try:
            same = values == label
        except TypeError:  # pandas' NA is neither equal nor unequal
            same = np.array([not is_null(v) and v == label for v in values], dtype=bool)
    return same


def among(values: Array, labels: Sequence[float | str]) -> Bools | None:
    """Which values are one of these labels, if there are any."""
    found = None
    for label in labels:
        found = equal(values, label) if found is None else found | equal(values, label)
    return found


@dataclass(frozen=True)
class BinaryLabels:
    """The positive label, and the negative one once it has been met."""

    pos_label: Label | None = None
    negative: Label | None = None
    positive: Label = field(init=False)
    #: The negative and the positive label, once both are small numbers, as the kernel reads them.
    small: tuple[int, int] | None = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "positive", 1 if self.pos_label is None else self.pos_label)
        both = self.negative, self.positive
        small = all(isinstance(label, int) and abs(label) < 128 for label in both)
        object.__setattr__(self, "small", both if small else None)

    def split(
        self, values: Array, chunk: Chunk, ignored: Bools | None = None
    ) -> tuple[Bools, BinaryLabels]:
        """Return which rows are positive, and these labels with the negative one filled in."""
        if self.small and ignored is None:
            positive = np.empty(len(values), bool)
            if kernel.read(values, None, *self.small, 0, positive):
                return positive, self
        positive = equal(values, self.positive)
        known = positive if ignored is None else positive | ignored
        others = len(values) - np.count_nonzero(known)
        if others == 0:
            return positive, self
        if self.negative is not None:
            negative = equal(values, self.negative)
            if np.count_nonzero(negative if ignored is None else negative & ~ignored) == others:
                return positive, self
            known = known | negative
        first = int(known.argmin())
        value, label = values[first], canonical(values[first])
        if is_null(value):
            text = (
                "has a NaN or null label {at}; drop such rows, or mark them with a value and pass "
                "that as {ignore_label}"
            )
        elif label is None:
            text = (
                "has {value} {at}, which is no class label; labels are whole numbers, bools or "
                "strings. Round soft labels first, and {check_labels}"
            )
        elif self.negative is None and self._could_be_negative(label):
            return replace(self, negative=label).split(values, chunk, ignored)
        else:
            text = "has the label {label!r} {at}, {why}"
        why = label is not None and self._why_not(label)
        raise chunk.error("y_true", first, text, value=value, label=label, why=why)

    def meeting(self, label: Label | None, source: str) -> BinaryLabels:
        """Accept `label` as the negative one, or raise an error that says `source` has it."""
        if label is None or label == self.negative:
            return self
        if self.negative is None and self._could_be_negative(label):
            return replace(self, negative=label)
        text = source + " has the label {label!r}, {why}"
        raise ValueError(say(text, label=label, why=self._why_not(label)))

    def _could_be_negative(self, label: Label) -> bool:
        if self.pos_label is None:
            return label in (0, -1)
        return isinstance(label, str) == isinstance(self.pos_label, str)

    def _why_not(self, label: Label) -> str:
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
