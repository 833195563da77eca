"""The metrics of each pane of a time window, as columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamauc._accumulators.base.accumulator import accumulator_of
from streamauc._accumulators.base.state import State
from streamauc._accumulators.grouped.state import Groups
from streamauc._accumulators.templates import ABSENT
from streamauc._arrays import Array
from streamauc._inputs.keys import canonical_group
from streamauc._inputs.labels import BinaryLabels
from streamauc._inputs.options import as_level
from streamauc._metrics.registry import AUC
from streamauc._sketch.key_arrays import find_key

#: Stands for all rows where a group is named, since None is the key of the null group.
ALL_GROUPS: Any = ABSENT


def history_of(
    empty: State,
    states: dict[int, State],
    numbers: range,
    step: int,
    labels: BinaryLabels,
    level: float,
) -> dict[str, Array]:
    """Return columns of metrics, with a row for each pane.

    Args:
        empty: The state of a pane without rows.
        states: The states of the other panes, by their numbers.
        numbers: The panes to give.
        step: The length of a pane, in microseconds.
        labels: Those of the window.
        level: Of the AUC's confidence interval.
    """
    level = as_level(level)
    of_empty_pane = accumulator_of(empty, labels)._table_row(level)
    columns = {name: np.full(len(numbers), value) for name, value in of_empty_pane.items()}

    # Only the pane with the widest bounds warns, and only if their half-width is over `AUC.wide`.
    widest_pane = None
    widest_width = 2 * AUC.wide
    for number, state in states.items():
        pane = accumulator_of(state, labels)
        metrics = pane._table_row(level)
        for name, value in metrics.items():
            columns[name][number - numbers.start] = value
        width = metrics.get("auc_upper", 0) - metrics.get("auc_lower", 0)
        if width > widest_width:
            widest_pane = pane
            widest_width = width
    if widest_pane is not None:
        widest_pane._result(AUC)._replace(why_undefined=None).checked_value()

    starts = (np.array(numbers, np.int64) * step).astype("M8[us]")
    return {"time": starts, **columns, "n": columns["n"].astype(np.int64)}


def of_group(empty: State, states: dict[int, Any], group: Any) -> tuple[State, dict[int, State]]:
    """Take one group out of each pane of groups. It returns new `empty` and `states`."""
    if not isinstance(empty, Groups):
        raise TypeError("group needs a window of=GroupedAccumulator(); leave it out")
    key = canonical_group(group)
    group_states = {}
    for pane, groups in states.items():
        number = find_key(key, groups.keys)
        if number is not None:
            group_states[pane] = groups.group(number)
    if not group_states:
        raise KeyError(f"no pane of the history has a row of the group {group!r}")
    return empty.empty, group_states


def pooled(empty: State, states: dict[int, Any]) -> tuple[State, dict[int, State]]:
    """Put the groups of each pane together. It returns new `empty` and `states`."""
    assert isinstance(empty, Groups)
    return empty.empty, {pane: groups.overall() for pane, groups in states.items()}
