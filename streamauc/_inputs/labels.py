"""Tells positives from negatives, and never guesses which is which."""

from __future__ import annotations

import contextlib
import math
import numbers
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from streamauc._arrays import Array, Bools
from streamauc._inputs.columns import is_null
from streamauc._inputs.numbers import Place

Label: TypeAlias = int | str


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
        raise ValueError(f"{name} must be a whole number, a bool or a string, not {value!r}")
    return label


def equal(values: Array, label: Label) -> Bools:
    kind = values.dtype.kind
    same: Bools
    if kind not in ("UTO" if isinstance(label, str) else "biufO"):
        same = np.zeros(len(values), bool)
    elif kind == "f":
        same = values.astype(np.float64, copy=False) == label  # or NumPy would round the label
    else:
        try:
            same = values == label
        except TypeError:  # pandas' NA is neither equal nor unequal
            same = np.array([not is_null(v) and v == label for v in values], dtype=bool)
    return same


@dataclass(frozen=True)
class BinaryLabels:
    """The label settings, and the negative label once one has been met."""

    pos_label: Label | None = None
    ignore_label: Label | None = None
    negative: Label | None = None
    positive: Label = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "positive", 1 if self.pos_label is None else self.pos_label)
        if self.ignore_label == self.positive:
            raise ValueError(
                f"ignore_label={self.ignore_label!r} is the positive label; "
                "ignore another label, or set pos_label"
            )

    def split(
        self, values: Array, place: Place, ignored: Bools | None = None
    ) -> tuple[Bools, BinaryLabels]:
        """Return which rows are positive, and these labels with the negative one filled in."""
        positive = equal(values, self.positive)
        known = positive if ignored is None else positive | ignored
        others = len(values) - np.count_nonzero(known)
        if others == 0:
            return positive, self
        if self.negative is None:
            return self.meeting(*self._first(values, ~known, place)).split(values, place, ignored)
        negative = equal(values, self.negative)
        if np.count_nonzero(negative) < others:
            raise self._refusal(*self._first(values, ~(known | negative), place))
        return positive, self

    @staticmethod
    def _first(values: Array, unknown: Bools, place: Place) -> tuple[Label, str]:
        """Return the first unknown label, and how an error about it should start."""
        value = values[unknown.argmax()]
        row = place.of(unknown)
        if is_null(value):
            raise ValueError(
                f"y_true has a NaN or null label {row}; drop such rows, or mark them with a value "
                "and pass that as ignore_label"
            )
        label = canonical(value)
        if label is None:
            raise ValueError(
                f"y_true has {value} {row}, which is no class label; labels are whole numbers, "
                "bools or strings. Round soft labels first, and check that y_true comes before "
                "y_score"
            )
        return label, f"y_true has the label {label!r} {row}"

    def meeting(self, label: Label | None, source: str) -> BinaryLabels:
        """Accept `label` as the negative one, or raise an error that starts with `source`."""
        if label is None or label == self.negative:
            return self
        if self.negative is None and self._could_be_negative(label):
            return replace(self, negative=label)
        raise self._refusal(label, source)

    def merged(self, other: BinaryLabels) -> BinaryLabels:
        label = other.negative
        return self.meeting(label, f"cannot merge: one part has the label {label!r}")

    def _could_be_negative(self, label: Label) -> bool:
        if self.pos_label is None:
            return label in (0, -1)
        return isinstance(label, str) == isinstance(self.pos_label, str)

    def _refusal(self, label: Label, source: str) -> ValueError:
        if self._could_be_negative(label):
            return ValueError(
                f"{source}, a third label beside {self.positive!r} (positive) and "
                f"{self.negative!r}. Check that pos_label is right, map the labels to two "
                "classes, or pass ignore_label to skip one"
            )
        if self.pos_label is None:
            return ValueError(
                f"{source}, but without pos_label the labels must be 0/1, -1/+1 or bools. Pass "
                "pos_label to name the positive one of two labels, or ignore_label to skip a third"
            )
        return ValueError(
            f"{source}, but pos_label is {self.pos_label!r}; labels and pos_label must be all "
            "strings or all numbers"
        )
