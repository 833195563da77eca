"""The states of several classes or labels: a table for each column of scores."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from streamauc._arrays import Array, Floats
from streamauc._buckets import kernel, problems
from streamauc._buckets.pairs import NO_PAIRS, Pairs, summed
from streamauc._buckets.rows import Rows, joined_weights
from streamauc._buckets.table import Table, check_total
from streamauc._format import saved_counts
from streamauc._format.container import Tree
from streamauc._format.saved_tables import decode_table, encode_table
from streamauc._inputs.settings import Settings
from streamauc._metrics.averages import RowMean
from streamauc._metrics.figures import AUC, AVERAGE_PRECISION
from streamauc._states.state import State

if TYPE_CHECKING:
    from typing_extensions import Self

#: The least budget of the table into which a micro average pools the columns.
_POOLED_BUCKETS = 1 << 18


class ColumnTables(State):
    """The first tables are those of the columns, in order. A subclass may keep more after them.

    All tables twice over would take much memory. So `plus` only notes its rows, and each table is
    replaced in turn once the state before can be freed.
    """

    def __init__(self, settings: Settings, width: int, tables: int) -> None:
        super().__init__(settings)
        self.width = width
        self._hold([Table()] * tables, 0)

    def _hold(self, tables: list[Table], rows: int, pieces: Sequence[Rows] = ()) -> None:
        self.rows, self._pieces = rows, pieces
        # Beside each table is whether it has the rows of `_pieces` yet.
        self._tables = [(table, not pieces) for table in tables]

    def holding(self, tables: list[Table], rows: int, pieces: Sequence[Rows] = ()) -> Self:
        state = self._twin()
        state._hold(tables, rows, pieces)
        return state

    @abstractmethod
    def _problems(self, pieces: Sequence[Rows]) -> Iterable[Rows]:
        """Give the rows of each table in turn."""

    def plus(self, pieces: Sequence[Rows]) -> Self:
        return self.holding(self.tables(), self.rows + sum(map(len, pieces)), pieces)

    def finished(self) -> Self:
        if pieces := self._pieces:
            for number, rows in enumerate(self._problems(pieces)):
                table, done = self._tables[number]
                if not done:
                    grid = self.settings.grid_of(number)
                    self._tables[number] = kernel.fold(table, rows, grid), True
            self._pieces = ()
        return self

    def tables(self) -> list[Table]:
        return [table for table, _ in self.finished()._tables]

    def columns(self) -> list[Table]:
        return self.tables()[: self.width]

    def pooled(self) -> Table:
        budget = self.settings["max_buckets"]
        budget = budget and max(budget, _POOLED_BUCKETS)
        grid = self.settings.with_pins(self.settings.all_pins, max_buckets=budget).grid
        return kernel.pool(self.columns(), grid)

    def merged(self, parts: Sequence[Self]) -> Self:
        check_total((rows := sum(part.rows for part in parts)) * self.width)
        each = [part.tables() for part in parts]
        tables = [
            kernel.pool((own[number] for own in each), self.settings.grid_of(number))
            for number in range(len(self._tables))
        ]
        return self.holding(tables, rows)

    def encode(self) -> Tree:
        return {"rows": self.rows, "tables": list(map(encode_table, self.tables()))}

    def decode(self, tree: Tree) -> Self:
        numbers, owners = range(len(self._tables)), self.settings.all_pins.own
        if len(tree["tables"]) != len(numbers) or not all(owner in numbers for owner in owners):
            raise ValueError("its tables do not match its columns")
        tables = map(decode_table, tree["tables"], map(self.settings.grid_of, numbers))
        return self.holding(list(tables), saved_counts.decode_count(tree["rows"]))


class MulticlassState(ColumnTables):
    def __init__(self, settings: Settings) -> None:
        width = len(settings["classes"])
        super().__init__(settings, width, width**2 if settings["one_vs_one"] else width)
        #: True classes against the highest-scoring ones.
        self.pairs = NO_PAIRS
        #: How many rows have their class first, second, and so on.
        self.ranks: Array = np.zeros(width, np.int64)

    def _problems(self, pieces: Sequence[Rows]) -> Iterable[Rows]:
        pairs = problems.one_vs_one(pieces) if self.settings["one_vs_one"] else ()
        return itertools.chain(problems.one_vs_rest(pieces), pairs)

    def plus(self, pieces: Sequence[Rows]) -> MulticlassState:
        truth = np.concatenate([rows.truth for rows in pieces])
        best, ranks = (np.concatenate([r.detach(n)[0] for r in pieces]) for n in ("best", "rank"))
        return super().plus(pieces).noting(truth, best, ranks, joined_weights(pieces))

    def noting(
        self, truth: Array, best: Array, ranks: Array, weights: Floats | None
    ) -> MulticlassState:
        """Complete a state that has just been made, whose tables have these rows."""
        self.pairs = summed([self.pairs, Pairs.of_rows(truth, best, weights)])
        self.ranks = self.ranks + np.bincount(ranks, weights, self.width)
        return self

    def merged(self, parts: Sequence[MulticlassState]) -> MulticlassState:
        state = super().merged(parts)
        state.pairs = summed([part.pairs for part in parts])
        state.ranks = sum((part.ranks for part in parts), self.ranks)
        return state

    def encode(self) -> Tree:
        return super().encode() | {"pairs": self.pairs._asdict(), "ranks": self.ranks}

    def decode(self, tree: Tree) -> MulticlassState:
        state = super().decode(tree)
        state.pairs = saved_counts.decode_pairs(tree["pairs"], self.width, state.rows)
        state.ranks = tree["ranks"]
        saved_counts.check_amounts(state.ranks, self.width, state.rows)
        return state


class MultilabelState(ColumnTables):
    #: Rows are not kept, so the figures that can be averaged over them are worked out as they pass.
    PER_ROW = (AUC, AVERAGE_PRECISION)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, len(settings["labels"]), len(settings["labels"]))
        self.row_means = {figure.name: RowMean() for figure in self.PER_ROW}

    def _problems(self, pieces: Sequence[Rows]) -> Iterable[Rows]:
        return problems.per_label(pieces)

    def plus(self, pieces: Sequence[Rows]) -> MultilabelState:
        state, means = super().plus(pieces), self.row_means.copy()
        for rows in pieces:
            stack = problems.per_row(rows)
            for figure in self.PER_ROW:
                means[figure.name] += RowMean.of(figure.formula(stack).value, rows.weights)
        state.row_means = means
        return state

    def merged(self, parts: Sequence[MultilabelState]) -> MultilabelState:
        state = super().merged(parts)
        state.row_means = {
            name: sum((part.row_means[name] for part in parts), RowMean())
            for name in self.row_means
        }
        return state

    def encode(self) -> Tree:
        means = {name: saved_counts.encode_mean(mean) for name, mean in self.row_means.items()}
        return super().encode() | {"row_means": means}

    def decode(self, tree: Tree) -> MultilabelState:
        state, saved = super().decode(tree), tree["row_means"]
        state.row_means = {name: saved_counts.decode_mean(saved[name]) for name in self.row_means}
        return state
