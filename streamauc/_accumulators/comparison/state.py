"""The state of several models on the same rows: the rows themselves, or past a limit, folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamauc._accumulators.base.state import State
from streamauc._accumulators.comparison import row_limit
from streamauc._accumulators.comparison.batch import CLUSTERINGS, NO_CLUSTERS
from streamauc._accumulators.comparison.fold_counts import FoldCounts
from streamauc._accumulators.comparison.kept_rows import KeptRows
from streamauc._accumulators.comparison.row_sample import RowSample
from streamauc._arrays import Array
from streamauc._format.container import Tree
from streamauc._inputs.settings import Settings
from streamauc._sketch.key_arrays import NO_KEYS, key_array
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import Table

# Each flush copies all counts, so flushes grow from the least to the most rows as the tables learn
# where the rows fall.
_LEAST_FLUSH_ROWS = 1 << 16
_MOST_FLUSH_ROWS = 1 << 20
_MOST_FLUSH_BYTES = 1 << 24


@dataclass(eq=False)
class ComparisonState(State):
    """The rows of a comparison. `KeptRows` and `FoldCounts` answer the same questions of them.

    Methods without a docstring keep the contract in `State`.
    """

    settings: Settings
    rows_or_folds: KeptRows | FoldCounts
    #: A random sample of the rows, once they are in folds. It is None if they have clusters, or if
    #: a part of a merge lacked one.
    sample: RowSample | None = None
    #: Which of `CLUSTERINGS` the rows came with. A merge that results in several is refused.
    clusterings: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self.rows = self.rows_or_folds.rows

    @classmethod
    def empty(cls, settings: Settings) -> ComparisonState:
        """Return a state without rows."""
        return cls(settings, KeptRows(settings))

    @property
    def clustered(self) -> bool:
        """Whether the rows came with clusters."""
        return bool(self.clusterings - {NO_CLUSTERS})

    def table(self, model: int) -> Table:
        """Return one model's table, within the budget of buckets."""
        return self.rows_or_folds.tables[model]

    def tables(self) -> list[Table]:
        return self.rows_or_folds.tables

    def distinct(self, what: str, newest: int | None = None) -> Array:
        return key_array(sorted(self.clusterings)) if what == "clusterings" else NO_KEYS

    # Taking rows

    def is_due(self, rows: int, nbytes: int) -> bool:
        flush_rows = min(max(self.rows, _LEAST_FLUSH_ROWS), _MOST_FLUSH_ROWS)
        return rows >= flush_rows or nbytes >= _MOST_FLUSH_BYTES

    def plus(self, chunks: Sequence[Rows]) -> ComparisonState:
        state = self
        if self.rows + sum(map(len, chunks)) > row_limit.ROW_LIMIT:
            state, chunks = row_limit.filled_to_limit(self, chunks)
            state = state.in_folds(first_row_number=0)
        # The batch has made sure that all rows have the same sort of clusters.
        clustering = CLUSTERINGS[chunks[0].column("clustering")[0]]
        return replace(state, clusterings=self.clusterings | {clustering})._with_rows(chunks)

    def _with_rows(self, chunks: Sequence[Rows]) -> ComparisonState:
        """Add rows, with no regard to the limit."""
        if isinstance(self.rows_or_folds, KeptRows):
            return replace(self, rows_or_folds=self.rows_or_folds.plus(chunks, self.clustered))
        sample = None if self.sample is None or self.clustered else self.sample.plus(chunks)
        return replace(self, rows_or_folds=self.rows_or_folds.plus(chunks), sample=sample)

    def in_folds(self, first_row_number: int) -> ComparisonState:
        """Return a state that has dealt its rows into folds.

        A row without a cluster goes to a fold by its number, which counts on from the one given.
        """
        kept = self.rows_or_folds
        if isinstance(kept, FoldCounts):
            return self
        sample = RowSample.empty(len(self.settings["models"]))
        empty = replace(self, rows_or_folds=FoldCounts.empty(self.settings), sample=sample)
        if not self.rows:
            return empty
        return empty._with_rows([kept.with_hashes(first_row_number)])

    def merged(self, parts: Sequence[ComparisonState]) -> ComparisonState:
        parts = [part for part in parts if part.rows]
        clusterings = self.clusterings.union(*(part.clusterings for part in parts))
        if not parts or len(clusterings) > 1:
            return replace(self, clusterings=clusterings)

        kept = [part.rows_or_folds for part in parts if isinstance(part.rows_or_folds, KeptRows)]
        folded = [part for part in parts if isinstance(part.rows_or_folds, FoldCounts)]
        if kept:
            all_kept = KeptRows(self.settings).merged(kept)
            together = ComparisonState(self.settings, all_kept, None, clusterings)
            # In groups or panes that are past their shared limit, even this empty state has folds.
            may_keep_rows = isinstance(self.rows_or_folds, KeptRows)
            if may_keep_rows and not folded and together.rows <= row_limit.ROW_LIMIT:
                return together
            folded.append(together.in_folds(sum(part.rows for part in folded)))

        counts = [
            part.rows_or_folds for part in folded if isinstance(part.rows_or_folds, FoldCounts)
        ]
        samples = [part.sample for part in folded if part.sample is not None]
        sample = RowSample.united(samples) if len(samples) == len(folded) else None
        all_counts = FoldCounts.empty(self.settings).merged(counts)
        return ComparisonState(self.settings, all_counts, sample, clusterings)

    # Saving

    def encode(self) -> Tree:
        tree: Tree = {"clustering": min(self.clusterings, default=None)}
        if not self.rows:
            tree["kept"] = KeptRows(self.settings).encode()
        elif isinstance(self.rows_or_folds, KeptRows):
            tree["kept"] = self.rows_or_folds.encode()
        else:
            tree |= self.rows_or_folds.encode()
            if self.sample is not None:
                tree["sample"] = self.sample.encode()
        return tree

    def decode(self, tree: Tree) -> ComparisonState:
        clustering = tree["clustering"]
        clusterings = frozenset([clustering] if clustering else [])
        is_clustered = bool(clusterings - {NO_CLUSTERS})

        rows_or_folds: KeptRows | FoldCounts
        if "kept" in tree:
            rows_or_folds = KeptRows(self.settings).decode(tree["kept"], is_clustered)
        else:
            rows_or_folds = FoldCounts.empty(self.settings).decode(tree)
        sample = None
        if "sample" in tree:
            sample = RowSample.decode(tree["sample"], len(self.settings["models"]))
        new = ComparisonState(self.settings, rows_or_folds, sample, clusterings)

        has_wrong_clustering = clustering not in (CLUSTERINGS if new.rows else [None])
        keeps_too_many = "kept" in tree and new.rows > row_limit.ROW_LIMIT
        has_needless_sample = "sample" in tree and ("kept" in tree or is_clustered)
        if has_wrong_clustering or keeps_too_many or has_needless_sample:
            raise ValueError("the comparison's parts do not fit together")
        return new if new.rows else self
