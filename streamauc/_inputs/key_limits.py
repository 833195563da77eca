"""Refuses a batch or a merge that would bring too many groups or classes, or unlike ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array
from streamauc._buckets.key_arrays import factorized, sort_of
from streamauc._inputs.keys import UNLIKE
from streamauc._inputs.piece import Piece
from streamauc._inputs.settings import KeyLimit


class KnownKeys(NamedTuple):
    """Enough about the keys in a state and its buffer to check a batch without a fold."""

    #: In rising order. A time window may have let some of them go since.
    keys: Array
    example: Any
    #: The rows that have come since, whose keys may all be new.
    unread: int = 0


def admitted(
    known: KnownKeys | None,
    columns: Mapping[str, Array],
    limit: KeyLimit,
    piece: Piece,
    held: Callable[[], Array],
) -> KnownKeys:
    """Accept the keys in these arguments, or raise. `held` finds those there are, by a fold."""
    fresh = known is None
    sure, example, unread = known or KnownKeys(held(), None)
    if example is None:
        example = (sure if len(sure) else next(iter(columns.values()))).item(0)
    for name, keys in columns.items():
        if sort_of(key := keys.item(0)) != sort_of(example):
            raise piece.error(name, 0, "has {key!r:.60} {at}, " + UNLIKE, key=key, example=example)

    room, rows = limit.most - len(sure), sum(map(len, columns.values()))
    if room >= max(limit.ample, unread + rows):
        return KnownKeys(sure, example, unread + rows)
    if not unread:
        keys = np.concatenate(list(columns.values()))
        distinct, places = factorized(keys)
        sure = sure.astype(np.result_type(sure, distinct), copy=False)
        at = sure.searchsorted(distinct)
        new = sure.take(at, mode="clip") != distinct if len(sure) else np.ones(len(at), bool)
        if np.count_nonzero(new) <= room:
            return KnownKeys(
                np.insert(sure, at[new], distinct[new]) if new.any() else sure, example
            )
        if fresh:
            first = int(np.sort(np.unique(places, return_index=True)[1][new])[max(room, 0)])
            column, row = divmod(first, len(keys) // len(columns))
            text = "has {key!r:.60} {at}, " + limit.when_full
            raise piece.error(list(columns)[column], row, text, key=keys.item(first))
    return admitted(None, columns, limit, piece, held)
