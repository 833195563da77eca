"""The C loops stay within their arrays, whatever is in them. CI runs this under the sanitizers."""

import contextlib
import os

import numpy as np
import pytest

from streamauc._sketch.cells import ZONES

loops = pytest.importorskip("streamauc._sketch.kernel._loops", reason="the kernel was not compiled")

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
ODD = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, 1e308, 1, 0.5, 100])


class Junk:
    """Arguments of the right types, which mostly have the right lengths and seldom make sense."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.narrow, self.weighted = self.flag(), self.flag()

    def flag(self):
        return bool(self.random.integers(2))

    def size(self):
        return int(self.random.choice([0, 1, 2, 9, 33, 100, 700, 2500]) * self.random.uniform(1, 2))

    def room(self, size, dtype="d"):
        short = self.random.random() < 0.02
        return np.zeros(self.random.integers(size + 1) if short else size, dtype)

    def values(self, size, dtype="d"):
        values, style = self.room(size, dtype), self.random.integers(6)
        with np.errstate(all="ignore"):
            if style == 0:
                values.view(np.uint8)[:] = self.random.integers(0, 256, values.nbytes)
            elif style == 1:
                values[:] = self.random.choice(ODD, len(values))
            else:
                values[:] = self.random.normal(0, self.random.choice([1, 50]), len(values))
        return np.sort(values) if style > 2 else values

    def numbers(self, size, stop, dtype):
        numbers = self.room(size, dtype)
        numbers[:] = self.random.integers(0, max(stop, 1), len(numbers))
        return self.values(size, dtype) if self.random.random() < 0.1 else numbers

    def scores(self, size):
        return self.values(size, "f" if self.narrow else "d")

    def rows(self, size):
        weights = self.values(size) if self.weighted else None
        return self.scores(size), self.values(size, "B"), weights

    def table(self, size):
        lo = self.values(size)
        hi = lo.copy() if self.flag() else self.values(size)
        return lo, hi, self.values(size, "q"), self.values(size, "d" if self.flag() else "q")

    def grid(self):
        zones = ZONES if self.flag() else self.values(4 * int(self.random.integers(70)))
        level = self.random.choice([0, 1, 30, 50, 52, 63, 64])
        return zones, self.values(self.size() // 9), self.size(), int(level)

    def starts(self, size, buckets):
        starts = self.numbers(size + 1, buckets + 1, "q")
        return starts if self.random.random() < 0.1 else np.sort(starts)


def read(junk, n):
    labels = junk.numbers(n, 2, junk.random.choice([*"?bhiqfd"]))[:: junk.random.choice([1, -1, 2])]
    at = int(junk.random.integers(-1, 3))
    loops.read(labels, junk.scores(len(labels)), 0, 1, at, junk.room(n, "?"), junk.scores(n))


def tabulate(junk, n):
    assert loops.tabulate(*junk.rows(n), junk.room(n), junk.room(2 * n)) <= n


def merge(junk, n):
    room, tables = n + (more := junk.size()), (*junk.table(n), *junk.table(more))
    room = room if junk.flag() else junk.size()
    out = junk.room(room), junk.room(room), junk.room(2 * room)
    assert loops.merge(*tables, *junk.grid(), junk.weighted, *out)[0] <= room


def overlay(junk, n):
    tables = *junk.table(n), *junk.table(more := junk.size())
    out = junk.table(n + more)
    assert sum(loops.overlay(*tables, junk.values(3), junk.weighted, *out)) <= n + more


def thin(junk, n):
    pins = junk.values(junk.size() // 9)
    masses = junk.values(2), junk.values(n)
    assert loops.thin(*junk.table(n), *masses, junk.size(), pins, junk.weighted) <= n


def index(junk, n):
    lookup, size = loops.new_index(
        *junk.table(n), junk.flag(), junk.narrow, junk.flag(), junk.size()
    )
    counters, rows = junk.room(size, "d" if junk.weighted else "I"), junk.size()
    closed = junk.values(size // 2, "B") if junk.flag() else None
    assert loops.count(lookup, *junk.rows(rows), closed, counters, junk.room(rows, "q")) <= rows
    loops.locate(lookup, junk.scores(rows), homes := junk.room(rows, "q"))
    assert ((homes >= 0) & (homes <= n)).all()
    loops.close_full(lookup, junk.weighted, counters, junk.values(2), junk.room(size // 2, "?"))
    loops.is_overfull(lookup, junk.scores(rows), junk.weighted, counters, junk.values(2))
    loops.add_counters(lookup, junk.weighted, junk.flag(), counters, junk.room(2 * n))


def pairs(junk, n):
    loops.count_pairs(*junk.table(n), junk.weighted, junk.starts(9, n), junk.room(36))


def count_by_fold(junk, n):
    where = junk.numbers(n, 9, "q"), junk.numbers(n, 8, "h")
    loops.count_by_fold(junk.room(junk.size(), "I"), junk.size(), *where)


def fullest_buckets(junk, n):
    loops.fullest_buckets(*junk.table(n), junk.weighted, junk.room(2), junk.room(2, "q"))


def running(junk, n):
    blocks = loops.new_running(*junk.table(n), *(grid := junk.grid()))
    for _ in range(3 if blocks else 0):  # it must even bear being used after it has given up
        loops.run_on(blocks, *grid, *junk.rows(junk.size())[:2])


def keys(junk, n):
    room = junk.size()
    out = junk.room(room), junk.room(n, "i"), junk.room(room)
    assert loops.number_keys(junk.values(n, "q"), 7, *out) <= room


def deal_tables(junk, n):
    where = junk.starts(9, n), junk.numbers(9, 5, "i"), junk.numbers(5, n, "q")
    loops.deal_tables(*junk.table(n), *where, *junk.table(2 * n))


def deal_rows(junk, n):
    where = junk.numbers(n, 5, "i"), junk.numbers(5, n, "q")
    loops.deal_rows(*junk.rows(n), *where, *junk.table(2 * n), junk.flag())


def sort_tables(junk, n):
    loops.sort_tables(*junk.table(n), junk.weighted, junk.starts(3, n))


def slide(junk, n):
    tables = *junk.table(n), *junk.table(junk.size()), *junk.table(room := junk.size())
    assert loops.slide(*tables, int(junk.random.integers(-3, 3))) <= room


def rank_classes(junk, n):
    loops.rank_classes(junk.scores(3 * n), junk.numbers(3, n, "q"), junk.room(3))


def rank_labels(junk, n):
    matrices = junk.scores(3 * n), junk.scores(3 * n), junk.values(3 * n, "b")
    loops.rank_labels(*matrices, junk.room(12), junk.room(6 * n))


CALLS = [read, tabulate, merge, index, pairs, running, keys, deal_tables, deal_rows, sort_tables]


@pytest.mark.parametrize(
    "call",
    [*CALLS, count_by_fold, fullest_buckets, overlay, thin, slide, rank_classes, rank_labels],
)
def test_junk_is_refused_or_does_no_harm(call):
    taken = 0
    for junk in map(Junk, range(ROUNDS)):
        with contextlib.suppress(ValueError):
            call(junk, junk.size())
            taken += 1
    assert ROUNDS / 4 < taken < ROUNDS


@pytest.mark.parametrize("name", [name for name in dir(loops) if not name.startswith("_")])
@pytest.mark.parametrize("arguments", [(), ("text",) * 20, (None,) * 20, (np.zeros(1),)])
def test_arguments_of_other_kinds_are_refused(name, arguments):
    try:
        outcome = getattr(loops, name)(*arguments)
    except (TypeError, ValueError):
        outcome = "refused"
    assert outcome in (("refused", 0) if name == "read" else ("refused",))  # it takes 0 rows
