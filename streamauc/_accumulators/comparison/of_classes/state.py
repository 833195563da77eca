"""The state of several models that each score several classes or labels, on the same rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._accumulators.classes.state import ColumnTables
from streamauc._accumulators.comparison import row_limit
from streamauc._accumulators.comparison.batch import CLUSTERINGS, NO_CLUSTERS
from streamauc._accumulators.comparison.of_classes.folds import ClassFolds
from streamauc._accumulators.comparison.of_classes.kept_rows import KeptClassRows
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._arrays import Array
from streamauc._caching import cached
from streamauc._format.container import Tree
from streamauc._inputs.settings import Settings
from streamauc._sketch.key_arrays import key_array, unite_keys
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import Table

#: The further columns of these rows that are not the template's.
_CLUSTER_COLUMNS = ("hash", "clustering")


@dataclass(eq=False)
class ClassComparisonState(State):
    """Each model's state, and what tells their noise. Methods keep the contract in `State`."""

    settings: Settings
    models: list[ColumnTables]
    rows_or_folds: KeptClassRows | ClassFolds
    #: Which of `CLUSTERINGS` the rows came with. A merge that results in several is refused.
    clusterings: frozenset[str] = frozenset()

    #: Unlike a comparison of two classes, this has no sample for `row_limit` to thin.
    sample = None

    def __post_init__(self) -> None:
        self.rows = self.models[0].rows

    @classmethod
    def empty(cls, settings: Settings, model: ColumnTables) -> ClassComparisonState:
        """Return a state without rows, given the template's empty state."""
        return cls(settings, [model] * len(settings["models"]), KeptClassRows(settings))

    @property
    def clustered(self) -> bool:
        """Whether the rows came with clusters."""
        return bool(self.clusterings - {NO_CLUSTERS})

    @cached
    def folds(self) -> ClassFolds:
        """The counts by fold. Those of kept rows depend neither on their order nor on any key."""
        if isinstance(self.rows_or_folds, ClassFolds):
            return self.rows_or_folds
        return ClassFolds.empty(self.settings).plus(self.rows_or_folds.evenly_dealt())

    def column(self, number: int) -> ComparisonState:
        """Return one column's coarse counts by fold, as a comparison of two classes."""
        counts = self.folds.columns[number]
        return ComparisonState(counts.settings, counts, None, self.clusterings)

    def tables(self) -> Iterator[Table]:
        for model in self.models:
            yield from model.tables()

    def distinct(self, what: str, newest: int | None = None) -> Array:
        if what == "clusterings":
            return key_array(sorted(self.clusterings))
        keys, _ = unite_keys([model.distinct(what) for model in self.models])
        return keys

    # Taking rows

    def plus(self, chunks: Sequence[Rows]) -> ClassComparisonState:
        state = self
        if row_limit.is_past_limit(self.settings, self.rows + sum(map(len, chunks))):
            state, chunks = row_limit.filled_to_limit(self, chunks)
            state = state.in_folds(first_row_number=0)
        # The batch has made sure that all rows have the same sort of clusters.
        clustering = CLUSTERINGS[chunks[0].column("clustering")[0]]
        models = [
            model.plus([_of_model(rows, place) for rows in chunks]).finished()
            for place, model in enumerate(state.models)
        ]
        rows_or_folds = state.rows_or_folds
        if isinstance(rows_or_folds, KeptClassRows):
            rows_or_folds = rows_or_folds.plus(chunks, clustered=clustering != NO_CLUSTERS)
        else:
            rows_or_folds = rows_or_folds.plus(chunks)
        return ClassComparisonState(self.settings, models, rows_or_folds, frozenset([clustering]))

    def in_folds(self, first_row_number: int) -> ClassComparisonState:
        """Return a state that has dealt its rows into folds, as `ComparisonState` does."""
        if isinstance(self.rows_or_folds, ClassFolds):
            return self
        hashed = self.rows_or_folds.with_hashes(first_row_number)
        return replace(self, rows_or_folds=ClassFolds.empty(self.settings).plus(hashed))

    def merged(self, parts: Sequence[ClassComparisonState]) -> ClassComparisonState:
        parts = [part for part in parts if part.rows]
        clusterings = self.clusterings.union(*(part.clusterings for part in parts))
        if not parts or len(clusterings) > 1:
            return replace(self, clusterings=clusterings)
        models = [
            empty.merged([part.models[place] for part in parts])
            for place, empty in enumerate(self.models)
        ]

        kept_chunks: list[Rows] = []
        folded = []
        for part in parts:
            if isinstance(part.rows_or_folds, KeptClassRows):
                kept_chunks += part.rows_or_folds.chunks
            else:
                folded.append(part.rows_or_folds)
        kept = KeptClassRows(self.settings).plus(kept_chunks, parts[0].clustered)

        # In groups or panes that are past their shared limit, even this empty state has folds.
        may_keep_rows = isinstance(self.rows_or_folds, KeptClassRows) and not folded
        if may_keep_rows and not row_limit.is_past_limit(self.settings, models[0].rows):
            return ClassComparisonState(self.settings, models, kept, clusterings)
        first_row_number = models[0].rows - sum(map(len, kept_chunks))
        no_folds = ClassFolds.empty(self.settings)
        folded.append(no_folds.plus(kept.with_hashes(first_row_number)))
        return ClassComparisonState(self.settings, models, no_folds.merged(folded), clusterings)

    # Saving

    def encode(self) -> Tree:
        rows_or_folds = self.rows_or_folds if self.rows else KeptClassRows(self.settings)
        name = "kept" if isinstance(rows_or_folds, KeptClassRows) else "by_fold"
        return {
            "clustering": min(self.clusterings, default=None),
            "states": [model.encode() for model in self.models],
            name: rows_or_folds.encode(),
        }

    def decode(self, tree: Tree) -> ClassComparisonState:
        saved_models = zip(self.models, tree["states"], strict=True)
        models = [empty.decode(saved) for empty, saved in saved_models]
        rows = models[0].rows
        clustering = tree["clustering"]
        fits = (
            all(model.rows == rows for model in models)
            and clustering in (CLUSTERINGS if rows else [None])
            and not ("kept" in tree and row_limit.is_past_limit(self.settings, rows))
        )
        if not fits:
            raise ValueError("the comparison's parts do not fit together")
        if rows == 0:
            return self

        rows_or_folds: KeptClassRows | ClassFolds
        if "kept" in tree:
            is_clustered = clustering != NO_CLUSTERS
            rows_or_folds = KeptClassRows(self.settings).decode(tree["kept"], rows, is_clustered)
        else:
            rows_or_folds = ClassFolds.empty(self.settings).decode(tree["by_fold"], rows)
        return ClassComparisonState(self.settings, models, rows_or_folds, frozenset([clustering]))


def _of_model(rows: Rows, model: int) -> Rows:
    """Return the rows that the template's batch read for one model."""
    of_model = Rows(np.ascontiguousarray(rows.scores[:, model]), rows.truth, rows.weights)
    for name in rows.extra or ():
        if name not in _CLUSTER_COLUMNS:
            of_model = of_model.with_column(name, rows.column(name)[:, model])
    return of_model
