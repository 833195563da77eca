"""The metrics of each pane of a time window, as columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamauc._accumulators.base.accumulator import accumulator_of
from streamauc._accumulators.base.state import State
from streamauc._accumulators.grouped.state import Groups
from streamauc._arrays import Array
from streamauc._inputs.keys import canonical_group
from streamauc._inputs.labels import BinaryLabels
from streamauc._metrics.registry import AUC
from streamauc._sketch.key_arrays import place_of


class _AllGroups:
    def __repr__(self) -> str:
        return "..."


#: The default of `group`, since None could be a key.
ALL_GROUPS: Any = _AllGroups()


def history_of(
    empty: State,
    states: dict[int, State],
    numbers: range,
    step: int,
    labels: BinaryLabels,
    level: float,
) -> dict[str, Array]:
    """Give a row for each of these panes. Those without a state are like the `empty` one."""
    nothing = accumulator_of(empty, labels).figures(level=level)
    columns = {name: np.full(len(numbers), value) for name, value in nothing.items()}
    widest = None
    widest_gap = 2 * AUC.wide
    for pane, state in states.items():
        rows = accumulator_of(state, labels)
        figures = rows.figures(level=level)
        for name, value in figures.items():
            columns[name][pane - numbers.start] = value
        gap = figures.get("auc_upper", 0) - figures.get("auc_lower", 0)
        if gap > widest_gap:
            widest = rows
            widest_gap = gap
    if widest is not None:
        widest._result(AUC)._replace(gap=None).checked_value()
    starts = (np.array(numbers, np.int64) * step).astype("M8[us]")
    return {"time": starts, **columns, "n": columns["n"].astype(np.int64)}


def of_group(empty: State, states: dict[int, Any], group: Any) -> tuple[State, dict[int, State]]:
    """Take one group out of each pane. Also give the state that it starts as."""
    if not isinstance(empty, Groups):
        raise TypeError("group needs a window of=GroupedAccumulator(); leave it out")
    key = canonical_group(group)
    places = {pane: place_of(key, state.keys) for pane, state in states.items()}
    found = {pane: states[pane].group(place) for pane, place in places.items() if place is not None}
    if not found:
        raise KeyError(f"no pane of the history has a row of the group {group!r}")
    return empty.empty, found


def pooled(empty: State, states: dict[int, Any]) -> tuple[State, dict[int, State]]:
    """Put each pane's groups together. Also give the state that those start as."""
    assert isinstance(empty, Groups)
    return empty.empty, {pane: state.overall() for pane, state in states.items()}
