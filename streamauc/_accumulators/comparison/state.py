"""The state of several models on the same rows: the rows themselves, and past a limit, folds.

Groups and panes share that limit, and the room for samples. The functions at the end see to it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._accumulators.comparison import fold_counts
from streamauc._accumulators.comparison.batch import CLUSTERINGS
from streamauc._accumulators.comparison.fold_counts import FoldCounts
from streamauc._accumulators.comparison.kept_rows import KeptRows
from streamauc._accumulators.comparison.row_sample import RowSample, shared_cutoffs
from streamauc._arrays import Array
from streamauc._format.container import Tree
from streamauc._inputs.settings import Settings
from streamauc._sketch.key_arrays import NO_KEYS, key_array
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import Table

#: Up to so many rows, a comparison keeps them all.
ROW_LIMIT = 1 << 16

_State = TypeVar("_State", bound=State)


@dataclass(eq=False)
class PairedState(State):
    settings: Settings
    store: KeptRows | FoldCounts
    #: Beside folds, if there are no clusters and no part of a merge has lacked one.
    sample: RowSample | None = None
    #: Of `CLUSTERINGS`. With more than one, it is the result of a merge that will be refused.
    clusterings: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self.rows = self.store.rows

    @classmethod
    def empty(cls, settings: Settings) -> PairedState:
        return cls(settings, KeptRows(settings))

    def table(self, model: int) -> Table:
        return self.store.tables[model]

    def tables(self) -> list[Table]:
        return self.store.tables

    @property
    def clustered(self) -> bool:
        return bool(self.clusterings - {CLUSTERINGS[0]})

    def distinct(self, what: str, newest: int | None = None) -> Array:
        return key_array(sorted(self.clusterings)) if what == "clusterings" else NO_KEYS

    def is_due(self, rows: int, nbytes: int) -> bool:
        return fold_counts.is_due(self.rows, rows, nbytes)

    def in_folds(self, start: int) -> PairedState:
        """Give up the rows. Any without clusters are numbered from `start`, for their folds."""
        if isinstance(self.store, FoldCounts):
            return self
        sample = RowSample.empty(len(self.settings["models"]))
        empty = replace(self, store=FoldCounts.empty(self.settings), sample=sample)
        return empty._stored([self.store.hashed(start)]) if self.rows else empty

    def plus(self, chunks: Sequence[Rows]) -> PairedState:
        state = self
        if self.rows + sum(map(len, chunks)) > ROW_LIMIT:
            state, chunks = filled_to_limit(self, chunks)
            state = state.in_folds(0)
        clustering = CLUSTERINGS[chunks[0].detach("clustering")[0][0]]
        return replace(state, clusterings=self.clusterings | {clustering})._stored(chunks)

    def _stored(self, chunks: Sequence[Rows]) -> PairedState:
        if isinstance(self.store, KeptRows):
            return replace(self, store=self.store.plus(chunks, self.clustered))
        sample = None if self.sample is None or self.clustered else self.sample.plus(chunks)
        return replace(self, store=self.store.plus(chunks), sample=sample)

    def merged(self, parts: Sequence[PairedState]) -> PairedState:
        parts = [part for part in parts if part.rows]
        clusterings = self.clusterings.union(*(part.clusterings for part in parts))
        new = replace(self, clusterings=clusterings)
        if not parts or len(clusterings) > 1:
            return new
        kept = [part.store for part in parts if isinstance(part.store, KeptRows)]
        if kept:
            rows = KeptRows(self.settings).merged(kept)
            together = PairedState(self.settings, rows, None, clusterings)
            parts = [part for part in parts if isinstance(part.store, FoldCounts)]
            if not parts and together.rows <= ROW_LIMIT and isinstance(self.store, KeptRows):
                return together
            parts.append(together.in_folds(sum(part.rows for part in parts)))
        counts = [part.store for part in parts if isinstance(part.store, FoldCounts)]
        samples = [part.sample for part in parts if part.sample is not None]
        sample = RowSample.united(samples) if len(samples) == len(parts) else None
        return replace(new, store=FoldCounts.empty(self.settings).merged(counts), sample=sample)

    def encode(self) -> Tree:
        tree = {"clustering": min(self.clusterings, default=None)}
        if isinstance(self.store, KeptRows) or not self.rows:
            kept = self.store if self.rows else KeptRows(self.settings)
            return tree | {"kept": kept.encode()}
        sample: Tree = {} if self.sample is None else {"sample": self.sample.encode()}
        return tree | self.store.encode() | sample

    def decode(self, tree: Tree) -> PairedState:
        clustering = tree["clustering"]
        new = replace(self.empty(self.settings), clusterings=frozenset(filter(None, [clustering])))
        if "kept" in tree:
            new = replace(new, store=KeptRows(self.settings).decode(tree["kept"], new.clustered))
        else:
            new = replace(new, store=FoldCounts.empty(self.settings).decode(tree))
        if "sample" in tree:
            sample = RowSample.decode(tree["sample"], len(self.settings["models"]))
            new = replace(new, sample=sample)
        if (
            clustering not in (CLUSTERINGS if new.rows else [None])
            or ("kept" in tree and new.rows > ROW_LIMIT)
            or ("sample" in tree and ("kept" in tree or new.clustered))
        ):
            raise ValueError("the comparison's parts do not fit together")
        return new if new.rows else self


def is_past_limit(settings: Settings, rows: int) -> bool:
    """Whether groups or panes hold comparisons, which must give up their rows at this total."""
    return rows > ROW_LIMIT and settings.innermost.kind == "comparison"


def filled_to_limit(state: _State, chunks: Sequence[Rows]) -> tuple[_State, Sequence[Rows]]:
    """Of rows that pass the limit, add those that fit, and give back the rest.

    Kept rows are numbered afresh for their folds. So the same rows must be kept, however the stream
    was cut into batches.
    """
    room = ROW_LIMIT - state.rows
    if room <= 0:
        return state, chunks
    first, rest = [], []
    for rows in chunks:
        if room >= len(rows):
            first.append(rows)
        elif room > 0:
            first.append(rows.take(np.arange(room)))
            rest.append(rows.take(np.arange(room, len(rows))))
        else:
            rest.append(rows)
        room -= len(rows)
    return state.plus(first), rest


def all_in_folds(holders: Sequence[_State]) -> list[_State]:
    """Make each comparison in these give up its rows. Those to come will keep none either."""
    counted = 0

    def in_folds(state: PairedState) -> PairedState:
        nonlocal counted
        counted += state.rows
        return state.in_folds(counted - state.rows)

    return [holder.mapped(in_folds) for holder in holders]


def with_shared_sample(holder: _State) -> _State:
    """Thin the samples of its comparisons, until together they are no larger than one."""
    cutoffs = shared_cutoffs([own.sample for own in holder.leaves() if own.sample is not None])

    def thinned(state: PairedState) -> PairedState:
        if state.sample is None or not state.rows:
            return state
        return replace(state, sample=state.sample.under(cutoffs))

    return holder.mapped(thinned)
