"""Checks the options of queries and constructors.

Each `as_*` function returns its option as a plain Python value, or raises a ValueError that says
what was expected.
"""

import math
import numbers
from typing import Any

import numpy as np

from streamauc._messages import say, term
from streamauc._metrics.thresholds import COST, OBJECTIVES, Costs, Goal


def as_max_fpr(max_fpr: float | None) -> float:
    """Check the false positive rate at which a partial AUC ends. None means the whole curve."""
    if max_fpr is None:
        return 1.0
    if not isinstance(max_fpr, numbers.Real) or not 0 < float(max_fpr) <= 1:
        raise ValueError(f"max_fpr must be above 0 and at most 1, not {max_fpr!r}")
    return float(max_fpr)


def as_level(level: Any) -> float:
    """Check the level of a confidence interval."""
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return float(level)


def as_count(value: Any, name: str, most: int, least: int = 1) -> int:
    """Check an integer from `least` to `most`. A bool is refused."""
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (is_integer and least <= value <= most):
        text = "{name} must be an integer from {least} to {most:,}, not {value!r}"
        raise ValueError(say(text, name=term(name), least=least, most=most, value=value))
    return int(value)


def as_flag(value: Any, name: str) -> bool:
    """Check an option that is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_optional_flag(value: Any, name: str) -> bool | None:
    """Check an option that is True, False or None."""
    if value is None:
        return None
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True, False or None, not {value!r}")
    return bool(value)


def check_choice(value: Any, name: str, *choices: str | None) -> None:
    """Refuse a value that is not one of the choices."""
    if not isinstance(value, str | None) or value not in choices:
        listed = ", ".join(map(repr, choices[:-1]))
        raise ValueError(f"{name} must be {listed} or {choices[-1]!r}, not {value!r}")


def as_goal(maximize: str | None, cost_fp: Any, cost_fn: Any, **limits: float | None) -> Goal:
    """Check the arguments of `operating_point`. `limits` has those such as `min_recall`."""
    given: dict[str, float] = {}
    for name, limit in limits.items():
        if limit is None:
            continue
        if not isinstance(limit, numbers.Real) or not 0 <= float(limit) <= 1:
            raise ValueError(f"{name} must be from 0 to 1, not {limit!r}")
        given[name] = float(limit)

    if cost_fp is not None or cost_fn is not None:
        if maximize is not None:
            raise ValueError("costs say what is best, so pass either them or maximize")
        return Goal(COST, _as_costs(cost_fp, cost_fn), **given)

    if maximize is None and not given:
        raise ValueError(
            "say what the threshold is for: pass min_precision, min_recall, max_fpr, max_flagged, "
            "cost_fp and cost_fn, or maximize='f1' or 'youden'"
        )
    if maximize is None:
        maximize = "precision" if list(given) == ["min_recall"] else "recall"
    check_choice(maximize, "maximize", *OBJECTIVES)
    return Goal(maximize, costs=None, **given)


def as_confidence(confidence: Any, goal: Goal) -> float | None:
    """Check the chance that a goal's limits hold on new rows. None asks for no such chance."""
    if confidence is None:
        return None
    if not isinstance(confidence, numbers.Real) or not 0 < float(confidence) < 1:
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, not {confidence!r}")
    if not goal.limits:
        raise ValueError(
            "confidence is the chance that the limits hold, so pass one too: min_precision, "
            "min_recall, max_fpr or max_flagged"
        )
    return float(confidence)


def _as_costs(cost_fp: Any, cost_fn: Any) -> Costs:
    """Check the costs of a false positive and of a false negative."""
    if not (_is_cost(cost_fp) and _is_cost(cost_fn) and (cost_fp or cost_fn)):
        raise ValueError(
            "cost_fp and cost_fn go together, and must be finite, at least 0 and not both 0, "
            f"not {cost_fp!r} and {cost_fn!r}"
        )
    return Costs(float(cost_fp), float(cost_fn))


def _is_cost(value: Any) -> bool:
    return isinstance(value, numbers.Real) and 0 <= float(value) < math.inf
