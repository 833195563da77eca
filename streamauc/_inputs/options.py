"""Checks for the options of queries and constructors."""

import numbers
from typing import Any

import numpy as np

from streamauc._messages import say, term
from streamauc._metrics.thresholds import OBJECTIVES, Goal


def as_max_fpr(max_fpr: float | None) -> float:
    if max_fpr is None:
        return 1.0
    if not isinstance(max_fpr, numbers.Real) or not 0 < float(max_fpr) <= 1:
        raise ValueError(f"max_fpr must be above 0 and at most 1, not {max_fpr!r}")
    return float(max_fpr)


def as_level(level: Any) -> float:
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return float(level)


def as_count(value: Any, name: str, most: int) -> int:
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (whole and 1 <= value <= most):
        text = "{name} must be an integer from 1 to {most:,}, not {value!r}"
        raise ValueError(say(text, name=term(name), most=most, value=value))
    return int(value)


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_choice(value: Any, name: str, *choices: str | None) -> None:
    if not isinstance(value, str | None) or value not in choices:
        listed = ", ".join(map(repr, choices[:-1]))
        raise ValueError(f"{name} must be {listed} or {choices[-1]!r}, not {value!r}")


def as_goal(maximize: str | None, **limits: float | None) -> Goal:
    given = {name: limit for name, limit in limits.items() if limit is not None}
    for name, limit in given.items():
        if not isinstance(limit, numbers.Real) or not 0 <= float(limit) <= 1:
            raise ValueError(f"{name} must be from 0 to 1, not {limit!r}")
    if maximize is None and not given:
        raise ValueError(
            "say what the threshold is for: pass min_precision, min_recall, max_fpr, or "
            "maximize='f1' or 'youden'"
        )
    if maximize is None:
        maximize = "precision" if list(given) == ["min_recall"] else "recall"
    check_choice(maximize, "maximize", *OBJECTIVES)
    return Goal(maximize, **{name: float(limit) for name, limit in given.items()})
