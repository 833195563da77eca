"""The C loops stay within their arrays, whatever is in them. CI runs this under the sanitizers."""

import ast
import contextlib
import os
from pathlib import Path

import numpy as np
import pytest

from streamauc._sketch.cells import ZONES

loops = pytest.importorskip("streamauc._sketch.kernel._loops", reason="the kernel was not compiled")

LOOP_NAMES = [name for name in dir(loops) if not name.startswith("_")]
LONG_ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
QUICK_ROUNDS = 40
ODD_VALUES = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, 1e308, 1, 0.5, 100])


class Junk:
    """Arguments of the right types, which mostly have the right lengths and seldom make sense."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.is_float32 = self.flag()
        self.weighted = self.flag()

    def flag(self):
        return bool(self.random.integers(2))

    def size(self):
        return int(self.random.choice([0, 1, 2, 9, 33, 100, 700, 2500]) * self.random.uniform(1, 2))

    def zeros(self, size, dtype="d"):
        """Make an array that is sometimes too short."""
        if self.random.random() < 0.02:
            size = self.random.integers(size + 1)
        return np.zeros(size, dtype)

    def values(self, size, dtype="d"):
        """Make random bytes, odd values or normal ones. Half of all arrays are sorted."""
        values = self.zeros(size, dtype)
        style = self.random.integers(6)
        with np.errstate(all="ignore"):
            if style == 0:
                values.view(np.uint8)[:] = self.random.integers(0, 256, values.nbytes)
            elif style == 1:
                values[:] = self.random.choice(ODD_VALUES, len(values))
            else:
                values[:] = self.random.normal(0, self.random.choice([1, 50]), len(values))
        return np.sort(values) if style > 2 else values

    def numbers(self, size, stop, dtype):
        """Make whole numbers that are usually below `stop`."""
        numbers = self.zeros(size, dtype)
        numbers[:] = self.random.integers(0, max(stop, 1), len(numbers))
        return self.values(size, dtype) if self.random.random() < 0.1 else numbers

    def scores(self, size):
        return self.values(size, "f" if self.is_float32 else "d")

    def rows(self, size):
        weights = self.values(size) if self.weighted else None
        return self.scores(size), self.values(size, "B"), weights

    def table(self, size):
        lo = self.values(size)
        hi = lo.copy() if self.flag() else self.values(size)
        neg = self.values(size, "q")
        pos = self.values(size, "d" if self.flag() else "q")
        return lo, hi, neg, pos

    def grid(self):
        zones = ZONES if self.flag() else self.values(4 * int(self.random.integers(70)))
        level = int(self.random.choice([0, 1, 30, 50, 52, 63, 64]))
        return zones, self.pins(), self.size(), level

    def pins(self):
        return self.values(self.size() // 9)

    def starts(self, n_tables, n_buckets):
        starts = self.numbers(n_tables + 1, n_buckets + 1, "q")
        return starts if self.random.random() < 0.1 else np.sort(starts)


def read_batch(junk, n):
    labels = junk.numbers(n, 2, junk.random.choice([*"?bhiqfd"]))
    labels = labels[:: junk.random.choice([1, -1, 2])]
    start = int(junk.random.integers(-1, 3))
    truth = junk.zeros(n, "?")
    loops.read_batch(labels, junk.scores(len(labels)), 0, 1, start, truth, junk.scores(n))


def pack_rows(junk, n):
    scores, truth, _ = junk.rows(n)
    assert loops.pack_rows(scores, truth, junk.zeros(n, scores.dtype)) <= n


def unpack_rows(junk, n):
    n_below_zero = int(junk.random.integers(n + 2))
    out = junk.zeros(n), junk.zeros(2 * n)
    assert loops.unpack_rows(junk.scores(n), n_below_zero, junk.flag(), *out) <= n


def tabulate_weighted(junk, n):
    junk.weighted = True
    assert loops.tabulate_weighted(*junk.rows(n), junk.zeros(n), junk.zeros(2 * n)) <= n


def merge(junk, n):
    more = junk.size()
    tables = *junk.table(n), *junk.table(more)
    capacity = n + more if junk.flag() else junk.size()
    out = junk.zeros(capacity), junk.zeros(capacity), junk.zeros(2 * capacity)
    length, _ = loops.merge(*tables, *junk.grid(), junk.weighted, *out)
    assert length <= capacity


def overlay(junk, n):
    more = junk.size()
    tables = *junk.table(n), *junk.table(more)
    n_fine, n_wide = loops.overlay(*tables, junk.values(3), junk.weighted, *junk.table(n + more))
    assert n_fine + n_wide <= n + more


def thin(junk, n):
    scales = junk.values(2)
    extra_mass = junk.values(n)
    length = loops.thin(*junk.table(n), scales, extra_mass, junk.size(), junk.pins(), junk.weighted)
    assert length <= n


def use_an_index(junk, n):
    options = junk.flag(), junk.is_float32, junk.flag(), junk.size()
    index, n_bins = loops.new_index(*junk.table(n), *options)
    counters = junk.zeros(2 * n_bins, "d" if junk.weighted else "I")
    n_rows = junk.size()
    closed = junk.values(n_bins, "B") if junk.flag() else None
    missed = junk.zeros(n_rows, "q")
    assert loops.count_rows(index, *junk.rows(n_rows), closed, counters, missed) <= n_rows

    buckets = junk.zeros(n_rows, "q")
    loops.locate(index, junk.scores(n_rows), buckets)
    assert ((buckets >= 0) & (buckets <= n)).all()

    loops.close_overfull(index, junk.weighted, counters, junk.values(2), junk.zeros(n_bins, "?"))
    loops.add_counters(index, junk.weighted, junk.flag(), counters, junk.zeros(2 * n))


def count_pairs(junk, n):
    loops.count_pairs(*junk.table(n), junk.weighted, junk.starts(9, n), junk.zeros(4 * 9))


def fullest_buckets(junk, n):
    loops.fullest_buckets(*junk.table(n), junk.weighted, junk.zeros(2), junk.zeros(2, "q"))


def use_running_sums(junk, n):
    grid = junk.grid()
    limits = junk.values(2) if junk.flag() else None
    sums = loops.new_running_sums(*junk.table(n), *grid, limits)
    if sums is None:
        return
    for _ in range(3):  # they must even bear being used after they have given up
        scores, truth, _ = junk.rows(junk.size())
        loops.add_to_running_sums(sums, *grid, scores, truth)


def number_keys(junk, n):
    capacity = junk.size()
    out = junk.zeros(capacity), junk.zeros(capacity), junk.zeros(capacity), junk.zeros(2 * n, "i")
    width = int(junk.random.choice([0, 3, 4, 8, 8, 12, 40]))
    assert loops.number_keys(junk.values(n, "q"), width, 7, *out) <= capacity


def scatter_tables(junk, n):
    groups = junk.numbers(9, 5, "i")
    cursors = junk.numbers(5, n, "q")
    loops.scatter_tables(*junk.table(n), junk.starts(9, n), groups, cursors, *junk.table(2 * n))


def scatter_rows(junk, n):
    groups = junk.numbers(n, 5, "i")
    cursors = junk.numbers(5, n, "q")
    loops.scatter_rows(*junk.rows(n), groups, cursors, *junk.table(2 * n), junk.flag())


def sort_by_group(junk, n):
    groups = junk.numbers(n, 5, "i")
    cursors = junk.numbers(5, n // 2, "q")
    loops.sort_by_group(*junk.rows(n), groups, cursors, *junk.rows(n))


def sort_tables(junk, n):
    loops.sort_tables(*junk.table(n), junk.weighted, junk.starts(3, n))


def slide(junk, n):
    capacity = junk.size()
    tables = *junk.table(n), *junk.table(junk.size()), *junk.table(capacity)
    assert loops.slide(*tables, int(junk.random.integers(-3, 3))) <= capacity


def rank_classes(junk, n):
    loops.rank_classes(junk.scores(3 * n), junk.numbers(3, n, "q"), junk.zeros(3))


def rank_labels(junk, n):
    sorted_scores = junk.scores(3 * n) if junk.flag() else None
    matrices = junk.scores(3 * n), sorted_scores, junk.values(3 * n, "b")
    loops.rank_labels(*matrices, junk.zeros(4 * 3), junk.zeros(2 * 3 * n))


CALLS = [
    read_batch,
    pack_rows,
    unpack_rows,
    tabulate_weighted,
    merge,
    overlay,
    thin,
    use_an_index,
    count_pairs,
    fullest_buckets,
    use_running_sums,
    number_keys,
    scatter_tables,
    scatter_rows,
    sort_by_group,
    sort_tables,
    slide,
    rank_classes,
    rank_labels,
]


def accepted_calls(call, rounds):
    """Make a call with new junk in each round, and count how often it is not refused."""
    accepted = 0
    for seed in range(rounds):
        junk = Junk(seed)
        with contextlib.suppress(ValueError):
            call(junk, junk.size())
            accepted += 1
    return accepted


@pytest.mark.parametrize("call", CALLS)
def test_a_little_junk_does_no_harm(call):
    assert accepted_calls(call, QUICK_ROUNDS) > QUICK_ROUNDS / 4


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_junk_is_refused_or_does_no_harm(call):
    assert LONG_ROUNDS / 4 < accepted_calls(call, LONG_ROUNDS) < LONG_ROUNDS


@pytest.mark.parametrize("name", LOOP_NAMES)
def test_arguments_of_other_types_are_refused(name):
    for arguments in [(), ("text",) * 20, (None,) * 20, (np.zeros(1),)]:
        try:
            rows_taken = getattr(loops, name)(*arguments)
        except (TypeError, ValueError):
            continue
        assert (name, rows_taken) == ("read_batch", 0)


def test_an_array_that_is_one_item_short_is_refused():
    scores = np.zeros(5)
    truth = np.zeros(5, bool)
    assert loops.tabulate_weighted(scores, truth, np.ones(5), np.empty(5), np.empty(10)) == 1
    with pytest.raises(ValueError, match="do not fit together"):
        loops.tabulate_weighted(scores, truth, np.ones(5), np.empty(5), np.empty(9))


def test_the_stub_has_every_loop():
    stub = ast.parse((Path(loops.__file__).parent / "_loops.pyi").read_text())
    names = [node.name for node in stub.body if isinstance(node, ast.FunctionDef)]
    assert sorted(names) == LOOP_NAMES
