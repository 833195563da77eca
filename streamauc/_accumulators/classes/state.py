"""What the states of several classes and of several labels share: a table for each column."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from streamauc._accumulators.base.state import State
from streamauc._accumulators.binary.state import BinaryState
from streamauc._format import saved_counts
from streamauc._format.container import Tree
from streamauc._format.saved_counts import decode_table, encode_table
from streamauc._inputs.settings import Settings
from streamauc._sketch import building
from streamauc._sketch.compact_table import CompactTable, ExpandingTables
from streamauc._sketch.kernel import threads
from streamauc._sketch.rows import Rows
from streamauc._sketch.table import Table, check_total

if TYPE_CHECKING:
    from typing_extensions import Self

#: The least budget of the table into which a micro average pools the columns.
_POOLED_BUCKETS = 1 << 18
# With fewer rows to a column, threads would spend their time waiting for the GIL.
_THREAD_ROWS = 1 << 12
# After a flush of fewer rows than this, such as for a query at each step, another soon follows.
_LEAST_ROWS_TO_COMPACT = 1 << 12
_MANY_BUCKETS = 1 << 22
_NO_ROWS = CompactTable(Table())

#: Given a column's number and state, it returns a state whose intervals allow for the clusters.
_WithClusters: TypeAlias = Callable[[int, BinaryState], BinaryState]


class _Entry(NamedTuple):
    """One of the tables, and whether it has the rows of the last `plus` yet."""

    table: CompactTable
    is_up_to_date: bool


class ColumnTables(State):
    """Binary tables. The first are those of the columns, and a subclass may keep more after them.

    To have all tables twice, old and new, would take much memory. So `plus` only notes its rows.
    Once the previous state can be freed, `finished` replaces the tables one at a time.

    A table's *number* is its index among them. Methods without a docstring keep `State`'s contract.
    """

    def __init__(self, settings: Settings, width: int, table_count: int) -> None:
        super().__init__(settings)
        #: The number of columns.
        self.width = width
        self._entries = [_Entry(_NO_ROWS, True)] * table_count
        self._noted_chunks: Sequence[Rows] = ()
        self._with_clusters: _WithClusters | None = None

    def _shallow_copy(self) -> Self:
        copy = super()._shallow_copy()
        # The comparison knows nothing of the rows that the next state may have.
        copy._with_clusters = None
        return copy

    def of_comparison(self, with_clusters: _WithClusters) -> Self:
        """Return the same rows, as one model out of a comparison that has clusters."""
        state = self.finished()._shallow_copy()
        state._with_clusters = with_clusters
        return state

    def with_tables(self, tables: Iterable[Table], rows: int) -> Self:
        """Return a state with these tables, which have so many rows."""
        state = self._shallow_copy()
        state.rows = rows
        state._entries = [_Entry(CompactTable(table), is_up_to_date=True) for table in tables]
        state._noted_chunks = ()
        return state

    @abstractmethod
    def _binary_rows(self, chunks: Sequence[Rows], columns: range) -> Iterable[tuple[int, Rows]]:
        """Give the number of each table that these columns feed, with its rows of two classes."""

    def plus(self, chunks: Sequence[Rows]) -> Self:
        state = self._shallow_copy()
        state.rows = self.rows + sum(map(len, chunks))
        state._entries = [_Entry(table, is_up_to_date=False) for table in self._compact_tables()]
        state._noted_chunks = chunks
        return state

    def is_due(self, rows: int, nbytes: int) -> bool:
        # A flush passes over every bucket. With very many, it waits for twice the usual bytes,
        # which is about the memory that compact tables save.
        budget = self.settings["max_buckets"]
        has_many = budget is None or budget * len(self._entries) >= _MANY_BUCKETS
        return super().is_due(rows, nbytes // 2 if has_many else nbytes)

    def finished(self) -> Self:
        chunks = self._noted_chunks
        if not chunks:
            return self

        row_count = sum(map(len, chunks))
        compacts = row_count >= _LEAST_ROWS_TO_COMPACT

        def update_tables(columns: range) -> Iterator[None]:
            for number, rows in self._binary_rows(chunks, columns):
                table, is_up_to_date = self._entries[number]
                if not is_up_to_date:
                    grid = self.settings.grid_of(number)
                    new_table = building.add_rows(table.expanded(), rows, grid, trim=not compacts)
                    kept = CompactTable(new_table, is_worth_it=compacts)
                    self._entries[number] = _Entry(kept, True)
                yield

        thread_count = threads.count_for(row_count * self.width) if row_count >= _THREAD_ROWS else 1
        threads.run(update_tables, _even_parts(self.width, thread_count), thread_count)
        self._noted_chunks = ()
        return self

    def _compact_tables(self) -> list[CompactTable]:
        return [entry.table for entry in self.finished()._entries]

    def tables(self) -> Sequence[Table]:
        return ExpandingTables(self._compact_tables())

    def columns(self) -> Sequence[Table]:
        """Return the table of each column."""
        return self.tables()[: self.width]

    def column(self, number: int) -> BinaryState:
        """Return one column, as a state of two classes."""
        state = BinaryState(self.settings.of_table(number), self.tables()[number])
        return state if self._with_clusters is None else self._with_clusters(number, state)

    def pooled(self) -> Table:
        """Return one table with the scores of all columns, for a micro average."""
        budget = self.settings["max_buckets"]
        if budget is not None:
            budget = max(budget, _POOLED_BUCKETS)
        grid = self.settings.with_pins(self.settings.all_pins, max_buckets=budget).grid
        return building.pool(self.columns(), grid)

    def merged(self, parts: Sequence[Self]) -> Self:
        rows = sum(part.rows for part in parts)
        # A micro average counts each row once for each column, and that total must fit too.
        check_total(rows * self.width)
        tables_by_part = [part.tables() for part in parts]

        def merged_table(number: int) -> Table:
            same_table = (tables[number] for tables in tables_by_part)
            return building.pool(same_table, self.settings.grid_of(number))

        return self.with_tables(map(merged_table, range(len(self._entries))), rows)

    def encode(self) -> Tree:
        return {"rows": self.rows, "tables": [encode_table(table) for table in self.tables()]}

    def decode(self, tree: Tree) -> Self:
        numbers = range(len(self._entries))
        pins_fit = all(number in numbers for number in self.settings.all_pins.by_table)
        if len(tree["tables"]) != len(numbers) or not pins_fit:
            raise ValueError("its tables do not match its columns")
        tables = (
            decode_table(saved, self.settings.grid_of(number))
            for number, saved in enumerate(tree["tables"])
        )
        return self.with_tables(tables, saved_counts.decode_count(tree["rows"]))


def _even_parts(size: int, count: int) -> list[range]:
    """Cut `range(size)` into at most `count` parts of about equal length."""
    ends = sorted({size * part // count for part in range(count + 1)})
    return [range(start, stop) for start, stop in itertools.pairwise(ends)]
