"""A join as part of a saved state."""

from typing import Any

import numpy as np

from streamauc._format.container import State
from streamauc._format.tallies import rows_from_state
from streamauc._inputs.events import Id, as_id
from streamauc._live.join import IGNORED, OUTCOMES, Entry, Join

_NO_LABEL = -2


def join_to_state(join: Join) -> State:
    """NaN stands for a score or weight that has not come."""
    time, arrival, ids, score, weight, label = list(zip(*join.order, strict=True)) or [()] * 6
    return {
        "counts": join.counts,
        "waiting": {
            "ids": ids,
            "times": np.array(time, np.int64),
            "arrivals": np.array(arrival, np.int64),
            "scores": np.array(score, np.float64),
            "weights": np.array(weight, np.float64),
            "labels": np.array([_NO_LABEL if y is None else y for y in label], np.int64),
        },
        "closed": {
            "ids": [key for _, key in join.closings],
            "times": np.array([time for time, _ in join.closings], np.int64),
            "seen": np.array([join.closed[key] for _, key in join.closings], np.uint8),
        },
    }


def fill_join(join: Join, state: State) -> None:
    """Undo `join_to_state`, on an empty join."""
    waiting, closed = state["waiting"], state["closed"]
    columns = (
        waiting[name].tolist() for name in ("times", "arrivals", "scores", "weights", "labels")
    )
    ids = list(map(_id, waiting["ids"]))
    for key, time, arrival, score, weight, label in zip(ids, *columns, strict=True):
        if label not in (_NO_LABEL, IGNORED, 0, 1) or weight < 0:
            raise ValueError("a waiting entry is impossible")
        known = None if label == _NO_LABEL else label
        join.hold(Entry(time, arrival, key, _or_none(score), _or_none(weight), known))
    done = list(map(_id, closed["ids"]))
    join.closings.extend(zip(closed["times"].tolist(), done, strict=True))
    join.closed.update(zip(done, closed["seen"].tolist(), strict=True))

    counts = {name: rows_from_state(state["counts"][name]) for name in join.counts}
    settled = counts["matched"] + sum(counts[name] for name in OUTCOMES)
    events = counts["predictions"] + counts["labels"]
    if events != settled + counts["waiting"] or counts["waiting"] != join.counts["waiting"]:
        raise ValueError("its events do not add up")
    if len({*ids, *done}) < len(ids) + len(done):
        raise ValueError("it has an id twice")
    join.counts = counts


def _id(saved: Any) -> Id:
    return tuple(map(_id, saved)) if isinstance(saved, list) else as_id(saved)


def _or_none(value: float) -> float | None:
    return value if value == value else None
