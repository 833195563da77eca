"""Numbers the class labels or group keys that come with rows."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from typing import Any

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._inputs.columns import is_null
from streamauc._inputs.labels import Label, canonical
from streamauc._inputs.numbers import Place
from streamauc._inputs.recent import RecentKeys

MAX_CLASSES = 1 << 18
_FEW = 64


def as_classes(value: Any, name: str, least: int) -> tuple[Label, ...]:
    """Check a setting that is a count of classes, or their labels in order."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        value = range(int(value))
    if isinstance(value, str | bytes | Set | Mapping) or not isinstance(value, Iterable):
        raise ValueError(f"{name} must be a count, or a list in column order, not {value!r:.60}")
    given = list(itertools.islice(value, MAX_CLASSES + 1))
    if not least <= len(given) <= MAX_CLASSES:
        amount = "more" if len(given) > MAX_CLASSES else len(given)
        raise ValueError(f"there must be from {least} to {MAX_CLASSES:,} {name}, not {amount}")
    return as_distinct(given, name)


def as_distinct(values: Iterable[Any], name: str) -> tuple[Label, ...]:
    labels: dict[Label, None] = {}
    for value in values:
        label = canonical(value.as_py() if hasattr(value, "as_py") else value)
        if label is None:
            raise ValueError(f"{name} must be whole numbers, bools or strings, not {value!r:.60}")
        if label in labels:
            raise ValueError(f"{name} has {label!r} twice; list each once")
        labels[label] = None
    if len(set(map(type, labels))) > 1:
        raise ValueError(f"{name} must be all strings or all numbers")
    return tuple(labels)


class Keys:
    """Numbers keys from 0, in the order that they are met. All are strings, or all integers."""

    def __init__(self, known: Iterable[Label], limit: int, when_full: str) -> None:
        """`when_full` completes the error for a new key when there are `limit` already."""
        self.numbers = {key: number for number, key in enumerate(known)}
        self._limit, self._when_full = limit, when_full
        self._recent = RecentKeys()

    @classmethod
    def closed(cls, classes: tuple[Label, ...]) -> Keys:
        listed = ", ".join(map(repr, classes[:4])) + f", ... {classes[-1]!r}" * (len(classes) > 4)
        remedy = "list every label in classes, or pass ignore_label to skip one"
        return cls(classes, len(classes), f"which is not among the classes ({listed}); {remedy}")

    def __len__(self) -> int:
        return len(self.numbers)

    def copy(self) -> Keys:
        return Keys(self.numbers, self._limit, self._when_full)

    def ranks(self) -> Ints:
        """For each key's number, its place among the sorted keys."""
        ranks = np.empty(len(self), np.int64)
        ranks[[self.numbers[key] for key in sorted(self.numbers)]] = np.arange(len(self))
        return ranks

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Forget the keys met in this block if it fails."""
        before = len(self)
        try:
            yield
        except BaseException:
            self._recent = RecentKeys()
            while len(self) > before:
                self.numbers.popitem()
            raise

    def encode(self, values: Array, name: str, place: Place) -> Ints:
        """Return each value's number, and meet the new ones."""
        if len(values) and values.dtype.kind not in "biufUTO":
            raise ValueError(f"{name} holds {values.dtype}; convert it to integers or strings")
        if values.dtype.kind == "f":
            rounded = np.abs(values) > 2.0 ** (np.finfo(values.dtype).nmant + 1)
            what = f"value{{s}} too large for {values.dtype} to tell from the next"
            place.refuse(name, rounded, what, "pass integers or strings")
        if len(values) > _FEW and values.dtype.kind in "iu":
            return self._encode_integers(values, name, place)
        return self._look_up(values.tolist(), name, lambda i: place.of(np.arange(len(values)) == i))

    def _encode_integers(self, values: Array, name: str, place: Place) -> Ints:
        def look_up(keys: Array) -> Ints:
            return self._look_up(keys.tolist(), name, lambda i: place.of(values == keys[i]))

        least, most = int(values.min()), int(values.max())
        if most - least >= 4 * len(values) or most >= 1 << 63:
            return self._recent.numbers(values, len(self), lambda at: look_up(values.take(at)))
        offsets = values.astype(np.int64) - least
        met = np.bincount(offsets) > 0
        found: Ints = look_up(met.nonzero()[0] + least).take((met.cumsum() - 1).take(offsets))
        return found

    def _look_up(self, items: list[Any], name: str, where: Callable[[int], str]) -> Ints:
        try:
            found = np.fromiter(map(self.numbers.get, items, itertools.repeat(-1)), np.int64)
        except TypeError:  # something cannot be hashed, and is about to be refused
            found = np.full(len(items), -1)
        for i in (found < 0).nonzero()[0].tolist():
            try:
                found[i] = self._meet(items[i])
            except ValueError as error:
                raise ValueError(f"{name} has {items[i]!r:.60} {where(i)}, {error}") from None
        return found

    def absorb(self, other: Keys) -> Ints:
        """Meet all of another's keys, and return their numbers here."""
        found = np.empty(len(other), np.int64)
        for key, number in other.numbers.items():
            try:
                found[number] = self._meet(key)
            except ValueError as error:
                raise ValueError(f"cannot merge: one part has {key!r:.60}, {error}") from None
        return found

    def _meet(self, item: Any) -> int:
        key = item if type(item) in (int, str) else canonical(item)
        if key is None and is_null(item):
            raise ValueError("a NaN or null; drop such rows, or give them a value of their own")
        if key is None:
            raise ValueError("where a whole number, a bool or a string must be; scores do not do")
        known = self.numbers
        if key not in known:
            if len(known) >= self._limit:
                raise ValueError(self._when_full)
            if type(first := next(iter(known), key)) is not type(key):
                raise ValueError(f"beside {first!r:.60}; make them all strings or all numbers")
            known[key] = len(known)
        return known[key]
