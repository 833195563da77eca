"""The `of=` of groups and time windows: an empty accumulator that says what they hold."""

import inspect
from typing import Any

import numpy as np

from streamauc._accumulators.base.accumulator import Accumulator, accumulator_of, empty_state
from streamauc._accumulators.base.stateful import KINDS, kind_of
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._format.container import Tree
from streamauc._inputs.batch import Batch
from streamauc._inputs.settings import Settings

#: Each kind may hold the kinds that hold nothing, and those after it here.
_NESTING = ("time_window", "grouped")


class Unset(int):
    """A default `max_buckets`, which can be told from the same number given by the caller."""


class _Absent:
    def __repr__(self) -> str:
        return "..."


#: The default of an argument that the template may take under another name.
ABSENT: Any = _Absent()


def held_settings(holder: str, of: Any, **binary: Any) -> Settings:
    """Check a template. Without one, the holder's own arguments make a binary one."""
    if of is None:
        return BinaryAccumulator(**binary)._settings
    if not isinstance(of, Accumulator):
        raise TypeError(
            f"of must be an empty accumulator that merges, such as MulticlassAccumulator(3), not "
            f"{of!r:.60}"
        )
    _check_nesting(holder, of._KIND)
    if getattr(type(of), "update", None) is not getattr(of._kind(), "update", None):
        raise TypeError(
            f"of is a {type(of).__name__}, whose own update would not be called; pass a "
            f"{of._kind().__name__}, and prepare the rows beforehand"
        )
    for name, value in binary.items():
        if not isinstance(value, Unset) and (name == "max_buckets" or _is_given(value)):
            raise ValueError(f"{name} belongs to the template when there is one; give it to `of`")
    if of.n:
        raise ValueError("of has rows, and must be empty; pass of=acc.copy().reset()")
    return of._settings


def _is_given(value: Any) -> bool:
    return value is not None and np.size(value) > 0


def _check_nesting(holder: str, held: str) -> None:
    if held in _NESTING[: _NESTING.index(holder) + 1]:
        raise ValueError(
            f"a {KINDS[holder].__name__} cannot hold a {KINDS[held].__name__}; nest a time window, "
            "then groups, then a plain kind. For groups of groups, use tuples as keys"
        )


def decode_held(tree: Tree) -> Settings:
    kind = kind_of(tree["of"])
    if not issubclass(kind, Accumulator):
        raise ValueError("it holds a kind that does not merge")
    _check_nesting(tree["kind"], kind._KIND)
    return kind._decode_settings(tree["of"])


def template_of(settings: Settings) -> Any:
    assert settings.of is not None
    return accumulator_of(empty_state(settings.of), settings.labels)


def held_batch(settings: Settings, y_true: Any, y_score: Any, weights: Any, **rest: Any) -> Batch:
    """Read the arguments of `update` as the template would."""
    assert settings.of is not None
    given = [argument for argument in (y_true, y_score) if argument is not ABSENT]
    if weights is not None:
        rest["sample_weight"] = weights
    kind = KINDS[settings.of.kind]
    try:
        batch: Batch = kind._BATCH(settings.of, *given, **rest)
    except TypeError:
        try:
            inspect.signature(kind._BATCH).bind(settings.of, *given, **rest)
        except TypeError as error:
            hint = "; for groups, create it with of=GroupedAccumulator()" * ("groups" in rest)
            held = f"this {KINDS[settings.kind].__name__} holds a {kind.__name__}"
            raise TypeError(
                f"{held}, and takes the arguments of its update: {error}{hint}"
            ) from None
        raise
    return batch
