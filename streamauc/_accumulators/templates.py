"""The `of=` argument of groups and time windows.

A template is an empty accumulator that says what each group or pane holds. Its *holder* is the
grouped accumulator or time window that it was given to. That keeps only the template's settings,
and reads batches as the template would.
"""

import inspect
from typing import Any

import numpy as np

from streamauc._accumulators.base.accumulator import Accumulator, accumulator_of, empty_state
from streamauc._accumulators.base.stateful import KINDS, kind_of
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._format.container import Tree
from streamauc._inputs.batch import Batch
from streamauc._inputs.settings import Settings

#: The kinds that hold others, outermost first. Each may hold those after it, or any plain kind.
_HOLDERS = ("time_window", "grouped")


class DefaultBudget(int):
    """A default `max_buckets`, which can be told from the same number given by the caller."""


class _Absent:
    """The type of `ABSENT`. It shows as an ellipsis in a signature."""

    def __repr__(self) -> str:
        return "..."


#: The default of an argument that was not given, where None could be a real value.
ABSENT: Any = _Absent()


def template_settings(holder: str, of: Any, **binary_options: Any) -> Settings:
    """Check a template, and return its settings.

    Args:
        holder: The kind that is being made.
        of: The template, or None for a `BinaryAccumulator`.
        **binary_options: That default's arguments. With `of`, the user must not have given any.
    """
    if of is None:
        return BinaryAccumulator(**binary_options)._settings
    if not isinstance(of, Accumulator):
        raise TypeError(
            f"of must be an empty accumulator that merges, such as MulticlassAccumulator(3), not "
            f"{of!r:.60}"
        )
    _check_nesting(holder, of._KIND)
    library_class = of._library_class()
    if getattr(type(of), "update", None) is not getattr(library_class, "update", None):
        raise TypeError(
            f"of is a {type(of).__name__}, whose own update would not be called; pass a "
            f"{library_class.__name__}, and prepare the rows beforehand"
        )
    for name, value in binary_options.items():
        if _was_given(name, value):
            raise ValueError(f"{name} belongs to the template when there is one; give it to `of`")
    if of.n:
        raise ValueError("of has rows, and must be empty; pass of=acc.copy().reset()")
    return of._settings


def _was_given(name: str, value: Any) -> bool:
    """Say whether one of the holder's `binary_options` differs from its default."""
    if name == "max_buckets":
        return not isinstance(value, DefaultBudget)
    return value is not None and np.size(value) > 0


def _check_nesting(holder: str, template: str) -> None:
    """Refuse a template of a kind that this holder may not hold."""
    if template in _HOLDERS and _HOLDERS.index(template) <= _HOLDERS.index(holder):
        raise ValueError(
            f"a {KINDS[holder].__name__} cannot hold a {KINDS[template].__name__}; nest a time "
            "window, then groups, then a plain kind. For groups of groups, use tuples as keys"
        )


def decode_template_settings(tree: Tree) -> Settings:
    """Return the settings of the template in a holder's saved state."""
    kind = kind_of(tree["of"])
    if not issubclass(kind, Accumulator):
        raise ValueError("it holds a kind that does not merge")
    _check_nesting(tree["kind"], kind._KIND)
    return kind._decode_settings(tree["of"])


def template_of(settings: Settings) -> Any:
    """Return a new, empty accumulator like the template of the holder with these settings."""
    assert settings.of is not None
    return accumulator_of(empty_state(settings.of), settings.labels)


def template_batch(
    settings: Settings, y_true: Any, y_score: Any, sample_weight: Any, **options: Any
) -> Batch:
    """Return the batch that the template would make of the arguments of the holder's `update`."""
    assert settings.of is not None
    arguments = [argument for argument in (y_true, y_score) if argument is not ABSENT]
    if sample_weight is not None:
        options["sample_weight"] = sample_weight
    try:
        batch: Batch = KINDS[settings.of.kind]._BATCH(settings.of, *arguments, **options)
    except TypeError:
        _check_signature(settings, arguments, options)
        raise
    return batch


def _check_signature(settings: Settings, arguments: list[Any], options: dict[str, Any]) -> None:
    """If the template's `update` does not take such arguments, say so in the user's terms."""
    assert settings.of is not None
    holder = KINDS[settings.kind]
    template = KINDS[settings.of.kind]
    try:
        inspect.signature(template._BATCH).bind(settings.of, *arguments, **options)
    except TypeError as error:
        hint = "; for groups, create it with of=GroupedAccumulator()" if "groups" in options else ""
        raise TypeError(
            f"this {holder.__name__} holds a {template.__name__}, and takes the arguments of its "
            f"update: {error}{hint}"
        ) from None
