"""The states of several classes or labels: a table for each column of scores."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._arrays import Array, Floats
from streamauc._format import saved_counts
from streamauc._format.container import Tree
from streamauc._format.saved_tables import decode_table, encode_table
from streamauc._inputs.scales import scale_in
from streamauc._inputs.settings import Settings
from streamauc._metrics.averages import RowMean
from streamauc._metrics.per_row import PER_ROW, per_row
from streamauc._sketch import building, problems
from streamauc._sketch.kernel import threads
from streamauc._sketch.key_arrays import NO_KEYS, key_array
from streamauc._sketch.pairs import NO_PAIRS, Pairs, summed
from streamauc._sketch.rows import Rows, joined_weights
from streamauc._sketch.table import Table, check_total

if TYPE_CHECKING:
    from typing_extensions import Self

#: The least budget of the table into which a micro average pools the columns.
_POOLED_BUCKETS = 1 << 18
# With fewer rows to a column, threads would spend their time waiting for the GIL.
_THREAD_ROWS = 1 << 12


class ColumnTables(State):
    """The first tables are those of the columns, in order. A subclass may keep more after them.

    All tables twice over would take much memory. So `plus` only notes its rows, and each table is
    replaced in turn once the state before can be freed.
    """

    def __init__(self, settings: Settings, width: int, tables: int) -> None:
        super().__init__(settings)
        self.width = width
        self._hold([Table()] * tables, 0)

    def _hold(self, tables: list[Table], rows: int, chunks: Sequence[Rows] = ()) -> None:
        self.rows, self._pieces = rows, chunks
        # Beside each table is whether it has the rows of `_pieces` yet.
        self._tables = [(table, not chunks) for table in tables]

    def holding(self, tables: list[Table], rows: int, chunks: Sequence[Rows] = ()) -> Self:
        state = self._twin()
        state._hold(tables, rows, chunks)
        return state

    @abstractmethod
    def _problems(self, chunks: Sequence[Rows], columns: range) -> Iterable[tuple[int, Rows]]:
        """Give the number and the rows of each table that has the scores of these columns."""

    def plus(self, chunks: Sequence[Rows]) -> Self:
        return self.holding(self.tables(), self.rows + sum(map(len, chunks)), chunks)

    def finished(self) -> Self:
        def fold(columns: range) -> Iterator[None]:
            for number, rows in self._problems(chunks, columns):
                table, done = self._tables[number]
                if not done:
                    grid = self.settings.grid_of(number)
                    self._tables[number] = building.add_rows(table, rows, grid), True
                yield

        if chunks := self._pieces:
            height = sum(map(len, chunks))
            count = threads.worth(height * self.width) if height >= _THREAD_ROWS else 1
            ends = sorted({self.width * k // count for k in range(count + 1)})
            threads.run(fold, list(map(range, ends, ends[1:])), count)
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
        return building.pool(self.columns(), grid)

    def merged(self, parts: Sequence[Self]) -> Self:
        check_total((rows := sum(part.rows for part in parts)) * self.width)
        each = [part.tables() for part in parts]
        tables = [
            building.pool((own[number] for own in each), self.settings.grid_of(number))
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

    def _problems(self, chunks: Sequence[Rows], columns: range) -> Iterable[tuple[int, Rows]]:
        yield from enumerate(problems.one_vs_rest(chunks, columns), columns.start)
        if self.settings["one_vs_one"]:
            first = self.width + columns.start * (self.width - 1)
            yield from enumerate(problems.one_vs_one(chunks, columns), first)

    def plus(self, chunks: Sequence[Rows]) -> MulticlassState:
        truth = np.concatenate([rows.truth for rows in chunks])
        best, ranks = (np.concatenate([r.detach(n)[0] for r in chunks]) for n in ("best", "rank"))
        return super().plus(chunks).noting(truth, best, ranks, joined_weights(chunks))

    def noting(
        self, truth: Array, best: Array, ranks: Array, weights: Floats | None
    ) -> MulticlassState:
        """Complete a state that has just been made, whose tables have these rows."""
        self.pairs = summed([self.pairs, Pairs.of_rows(truth, best, weights)])
        self.ranks = self.ranks + np.bincount(ranks, weights, self.width)
        return self

    def distinct(self, what: str, newest: int | None = None) -> Array:
        scale = scale_in(self.columns()) if what == "scales" else None
        return NO_KEYS if scale is None else key_array([scale])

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
    """Rows are not kept, so the figures to average over them are worked out as they pass."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, len(settings["labels"]), len(settings["labels"]))
        self.row_means = {metric.name: RowMean() for metric in PER_ROW}

    def _problems(self, chunks: Sequence[Rows], columns: range) -> Iterable[tuple[int, Rows]]:
        return enumerate(problems.per_label(chunks, columns), columns.start)

    def plus(self, chunks: Sequence[Rows]) -> MultilabelState:
        whole = [Rows(rows.scores, rows.truth, rows.row_weights) for rows in chunks]
        state, weights = super().plus(chunks), joined_weights(whole)
        state.row_means = {
            metric.name: self.row_means[metric.name] + RowMean.of(values, weights)
            for metric, values in zip(PER_ROW, per_row(chunks), strict=True)
        }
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
