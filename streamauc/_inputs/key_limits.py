"""Refuses a batch that would bring too many groups or classes, or keys of another sort.

Keys are of one sort if they can be compared: all integers, all strings, and so on (see `keys`).

To learn exactly which keys an accumulator holds, its buffer must be flushed, which is slow. So a
`KnownKeys` is carried from batch to batch. It shows that most batches fit, and the accumulator is
asked for its keys only when it cannot.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamauc._arrays import Array, Bools
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.keys import MAX_CLASSES, OF_ANOTHER_SORT
from streamauc._messages import InputError
from streamauc._sketch.key_arrays import (
    NO_KEYS,
    RowKeys,
    are_alike,
    example_of,
    factorized,
    filled_in,
    occurring_keys,
    places_among,
    plain_keys,
    unite_keys,
)

#: `KnownKeys.recent` is merged into `keys` once len(recent) > this * sqrt(len(keys)). Each new key
#: copies `recent`, and each merge copies `keys`. A square root keeps the sum of those costs low.
_RECENT_KEYS_FACTOR = 4


class KeyLimit(NamedTuple):
    """The limit on the number of distinct keys."""

    most: int
    #: While there is room for this many more keys, a batch's keys are not looked up. Its rows are
    #: only added to `KnownKeys.unread`, which is quicker.
    ample: int
    #: The end of the error message for one key too many.
    when_full: str


CLASS_LIMIT = KeyLimit(
    most=MAX_CLASSES,
    ample=MAX_CLASSES // 2,
    when_full=f"past the limit of {MAX_CLASSES:,} classes; check that it holds class labels",
)
#: A clustering is the way that a comparison's rows give their clusters: as integers, as text, not
#: at all, and so on. All its rows must have the same one.
CLUSTERING_LIMIT = KeyLimit(
    most=1,
    ample=0,
    when_full="which is unlike the rest; give all rows clusters of one sort, or none any",
)


def group_limit(max_groups: int) -> KeyLimit:
    """Return the limit for this setting of `max_groups`."""
    when_full = (
        f"a new group past max_groups={max_groups:,}; raise max_groups, or keep a sample of them"
    )
    return KeyLimit(most=max_groups, ample=1 << 21, when_full=when_full)


class KnownKeys(NamedTuple):
    """What is known of the keys in a state and its buffer, without flushing the buffer."""

    #: Keys in rising order. A time window may have let some of them go since.
    keys: Array
    #: What `example_of` gives for all the keys so far. Later ones must be of its sort.
    example: Any
    #: The number of rows whose keys have not been looked at. Each of them may be new.
    unread: int = 0
    #: Further keys in rising order. They are kept apart so that adding a few need not copy all.
    recent: Array = NO_KEYS


def admit_keys(
    known: KnownKeys | None,
    columns: Mapping[str, RowKeys],
    limit: KeyLimit,
    chunk: Chunk,
    find_keys: Callable[[], Array],
) -> KnownKeys:
    """Return what is known once a chunk's keys are added, or raise an error that refuses them.

    Args:
        known: What is known so far, or None before the first batch.
        columns: The chunk's keys, by the name of the argument that they came from.
        limit: The limit on the number of keys.
        chunk: The chunk, for the row that an error names.
        find_keys: Asks the accumulator for exactly the keys that it holds. This is slow.
    """
    if known is not None:
        known = known._replace(example=_checked_example(columns, known.example, chunk))
        admitted = _admit_if_sure(known, columns, limit)
        if admitted is not None:
            return admitted

    keys = find_keys()
    example = example_of(keys)
    if known is not None and are_alike(example, known.example):
        example = filled_in(example, known.example)
    known = KnownKeys(keys, _checked_example(columns, example, chunk))
    admitted = _admit_if_sure(known, columns, limit)
    if admitted is None:
        raise _too_many_keys(keys, columns, limit, chunk)
    return admitted


def _checked_example(columns: Mapping[str, RowKeys], example: Any, chunk: Chunk) -> Any:
    """Refuse keys of another sort than the example, and return it with any nulls filled in.

    Each column is of one sort already.
    """
    for name, keys in columns.items():
        theirs = example_of(keys)
        if not are_alike(theirs, example):
            row = next(row for row in range(len(keys)) if not are_alike(keys.item(row), example))
            text = "has {key!r:.60} {at}, " + OF_ANOTHER_SORT
            raise chunk.error(name, row, text, key=keys.item(row), example=example)
        example = filled_in(example, theirs)
    return example


def _admit_if_sure(
    known: KnownKeys, columns: Mapping[str, RowKeys], limit: KeyLimit
) -> KnownKeys | None:
    """Add the keys if what is known shows that they fit. Otherwise return None."""
    keys, example, unread, recent = known
    room = limit.most - len(keys) - len(recent)
    rows = sum(map(len, columns.values()))
    if room >= max(limit.ample, unread + rows):
        return KnownKeys(keys, example, unread + rows, recent)
    if unread:  # Which keys are new cannot be told, since some earlier ones were not recorded.
        return None

    distinct, _ = unite_keys([occurring_keys(keys) for keys in columns.values()])
    new = distinct[~(_among(distinct, keys) | _among(distinct, recent))]
    if len(new) > room:
        return None
    recent = _inserted(recent, new)
    if len(recent) ** 2 > _RECENT_KEYS_FACTOR**2 * len(keys):
        return KnownKeys(_inserted(keys, recent), example)
    return KnownKeys(keys, example, recent=recent)


def _too_many_keys(
    existing: Array, columns: Mapping[str, RowKeys], limit: KeyLimit, chunk: Chunk
) -> InputError:
    """Make the error that names the first key for which there is no room."""
    keys = np.concatenate([plain_keys(keys) for keys in columns.values()])
    distinct, places = factorized(keys)
    _, first_indices = np.unique(places, return_index=True)
    new_key_indices = np.sort(first_indices[~_among(distinct, existing)])
    room = max(limit.most - len(existing), 0)
    index = int(new_key_indices[room])

    # The columns are equally long, and were joined end to end.
    column, row = divmod(index, len(keys) // len(columns))
    text = "has {key!r:.60} {at}, " + limit.when_full
    return chunk.error(list(columns)[column], row, text, key=keys.item(index))


def _among(keys: Array, rising: Array) -> Bools:
    """Return which of the keys are in the sorted array."""
    if len(rising) == 0:
        return np.zeros(len(keys), bool)
    nearest = rising.take(places_among(rising, keys), mode="clip")
    return np.asarray(nearest == keys)


def _inserted(rising: Array, new: Array) -> Array:
    """Return the sorted array with the new keys in their places."""
    if len(new) == 0:
        return rising
    widened = rising.astype(np.result_type(rising, new))
    return np.insert(widened, places_among(rising, new), new)
