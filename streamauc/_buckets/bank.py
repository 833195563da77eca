"""A table for each class or label, together with the rows that are waiting to go into them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable

import numpy as np

from streamauc._buckets.blocks import Block
from streamauc._buckets.rows import Rows
from streamauc._buckets.store import Store

# A fold visits every table, so batches wait until there is much to add to each.
_FOLD_ROWS = 1 << 18
_FOLD_BYTES = 1 << 27


class Bank:
    """Stores are replaced and never changed, so banks may share them."""

    def __init__(self, stores: list[Store], split: Callable[[Block], Iterable[Rows]]) -> None:
        """`split` gives a block's rows for each store in turn."""
        self._stores, self._split = stores, split
        # For each kind of block: an empty one, and the bytes of its scores, truth and weights.
        self._waiting: dict[tuple[int, bool], tuple[Block, list[bytearray]]] = {}
        self._rows = self._bytes = 0
        # The block being folded, and how many stores have it, so that an interrupted fold resumes.
        self._folding: Block | None = None
        self._folded = 0

    def add(self, block: Block) -> None:
        """Take rows, keeping no reference to their arrays."""
        kind = block.scores.itemsize, block.weights is None
        if kind not in self._waiting:
            empty = Block(block.scores[:0].copy(), block.truth[:0].copy())
            self._waiting[kind] = empty, [bytearray(), bytearray(), bytearray()]
        parts = block.scores, block.truth, block.weights
        for buffer, part in zip(self._waiting[kind][1], parts, strict=True):
            if part is not None:
                buffer += np.ascontiguousarray(part).data
                self._bytes += part.nbytes
        self._rows += len(block.scores)
        if self._rows >= _FOLD_ROWS or self._bytes >= _FOLD_BYTES:
            self.stores()

    def stores(self) -> list[Store]:
        """Fold in every waiting row. The list returned may change at the next `add`."""
        while self._folding or self._waiting:
            if self._folding is None:
                self._folded, self._folding = 0, _as_block(*self._waiting.popitem()[1])
            for rows in itertools.islice(self._split(self._folding), self._folded, None):
                store = self._stores[self._folded].plus(rows)
                self._stores[self._folded], self._folded = store, self._folded + 1
            self._folding = None
        self._rows = self._bytes = 0
        return self._stores

    def copy(self) -> Bank:
        return Bank(self.stores().copy(), self._split)

    def merged(self, other: Bank) -> Bank:
        pairs = zip(self.stores(), other.stores(), strict=True)
        return Bank([ours.merged(theirs) for ours, theirs in pairs], self._split)


def _as_block(like: Block, buffers: list[bytearray]) -> Block:
    scores, truth = (
        np.frombuffer(buffer, part.dtype).reshape(-1, *part.shape[1:])
        for buffer, part in zip(buffers, (like.scores, like.truth), strict=False)
    )
    return Block(scores, truth, np.frombuffer(buffers[2]) if buffers[2] else None)
