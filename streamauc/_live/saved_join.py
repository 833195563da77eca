"""A join as part of a saved state."""

from typing import Any

import numpy as np

from streamauc._format.container import Tree
from streamauc._format.saved_counts import decode_count
from streamauc._inputs.events import Id, as_id
from streamauc._live.join import IGNORED, OUTCOMES, Entry, Join, events_in

_NO_LABEL = -2


def encode_join(join: Join) -> Tree:
    """NaN stands for a score or weight that has not come."""
    waiting, closed = join.contents()
    time, arrival, ids, score, weight, label = list(zip(*waiting, strict=True)) or [()] * 6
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
            "ids": [key for _, key, _ in closed],
            "times": np.array([time for time, _, _ in closed], np.int64),
            "seen": np.array([seen for _, _, seen in closed], np.uint8),
        },
    }


def decode_join(join: Join, tree: Tree) -> None:
    """Undo `encode_join`, on an empty join."""
    saved, waiting = tree["waiting"], []
    columns = (saved[n].tolist() for n in ("times", "arrivals", "scores", "weights", "labels"))
    for key, time, arrival, score, weight, label in zip(saved["ids"], *columns, strict=True):
        if label not in (_NO_LABEL, IGNORED, 0, 1) or weight < 0:
            raise ValueError("a waiting entry is impossible")
        known = None if label == _NO_LABEL else label
        waiting.append(Entry(time, arrival, _id(key), _or_none(score), _or_none(weight), known))
    saved = tree["closed"]
    done, seen = list(map(_id, saved["ids"])), (saved["seen"] & 3).tolist()
    join.hold_all(waiting, list(zip(saved["times"].tolist(), done, seen, strict=True)))

    join.counts = counts = {name: decode_count(tree["counts"][name]) for name in join.counts}
    settled = counts["matched"] + sum(counts[name] for name in OUTCOMES)
    events = counts["predictions"] + counts["labels"]
    if events != settled + counts["waiting"] or counts["waiting"] != sum(map(events_in, waiting)):
        raise ValueError("its events do not add up")
    if len({*(entry.id for entry in waiting), *done}) < len(waiting) + len(done):
        raise ValueError("it has an id twice")


def _id(saved: Any) -> Id:
    return tuple(map(_id, saved)) if isinstance(saved, list) else as_id(saved)


def _or_none(value: float) -> float | None:
    return value if value == value else None
