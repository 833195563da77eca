"""Refuses a batch or a merge that would bring too many groups or classes, or unlike ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Bools
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.keys import UNLIKE
from streamauc._inputs.settings import KeyLimit
from streamauc._sketch.key_arrays import NO_KEYS, factorized, sort_of


class KnownKeys(NamedTuple):
    """Enough about the keys in a state and its buffer to check a batch without a fold."""

    #: In rising order. A time window may have let some of them go since.
    keys: Array
    example: Any
    #: The rows that have come since, whose keys may all be new.
    unread: int = 0
    #: Further keys in rising order. Kept apart, a few new ones need no copy of all.
    recent: Array = NO_KEYS


def admitted(
    known: KnownKeys | None,
    columns: Mapping[str, Array],
    limit: KeyLimit,
    chunk: Chunk,
    held: Callable[[], Array],
) -> KnownKeys:
    """Accept the keys in these arguments, or raise. `held` finds those there are, by a fold."""
    fresh = known is None
    sure, example, unread, recent = known or KnownKeys(held(), None)
    if example is None:
        example = (sure if len(sure) else next(iter(columns.values()))).item(0)
    for name, keys in columns.items():
        if sort_of(key := keys.item(0)) != sort_of(example):
            raise chunk.error(name, 0, "has {key!r:.60} {at}, " + UNLIKE, key=key, example=example)

    room, rows = limit.most - len(sure) - len(recent), sum(map(len, columns.values()))
    if room >= max(limit.ample, unread + rows):
        return KnownKeys(sure, example, unread + rows, recent)
    if not unread:
        keys = np.concatenate(list(columns.values()))
        distinct, places = factorized(keys)
        new = ~(_among(distinct, sure) | _among(distinct, recent))
        if np.count_nonzero(new) <= room:
            recent = _with(recent, distinct[new])
            if len(recent) ** 2 > 16 * len(sure):
                sure, recent = _with(sure, recent), NO_KEYS
            return KnownKeys(sure, example, 0, recent)
        if fresh:
            first = int(np.sort(np.unique(places, return_index=True)[1][new])[max(room, 0)])
            column, row = divmod(first, len(keys) // len(columns))
            text = "has {key!r:.60} {at}, " + limit.when_full
            raise chunk.error(list(columns)[column], row, text, key=keys.item(first))
    return admitted(None, columns, limit, chunk, held)


def _among(keys: Array, rising: Array) -> Bools:
    if len(rising) == 0:
        return np.zeros(len(keys), bool)
    return np.asarray(rising.take(rising.searchsorted(keys), mode="clip") == keys)


def _with(rising: Array, new: Array) -> Array:
    if len(new) == 0:
        return rising
    return np.insert(rising.astype(np.result_type(rising, new)), rising.searchsorted(new), new)
