"""Each compiled loop gives what the NumPy one does: the same bits, or with weights, nearly."""

import families
import numpy as np
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st

from streamauc._metrics import auc
from streamauc._metrics.average_precision import average_precision
from streamauc._sketch import problems
from streamauc._sketch.cells import EXACT, Grid
from streamauc._sketch.kernel import reference
from streamauc._sketch.kernel.interface import OwnedRows
from streamauc._sketch.rows import Rows
from streamauc._sketch.small_tables import SmallTables
from streamauc._sketch.table import Table

pytest.importorskip("streamauc._sketch.kernel._loops", reason="the kernel was not compiled")
from streamauc._sketch.kernel import compiled

grids = st.builds(Grid.of, strategies.budgets, strategies.pins.map(lambda p: np.array(p) + 0.0))
seeds = st.integers(0, 2**32)


@st.composite
def any_rows(draw, weights=(False, True)):
    """Hard scores, repeated and nudged into as many rows as the loops' long paths need."""
    some = [row[1] for row in draw(strategies.rows(both_classes=True))]
    random, size = np.random.default_rng(draw(seeds)), draw(st.sampled_from([0, 1, 20, 90, 3000]))
    with np.errstate(over="ignore", invalid="ignore"):
        scores = random.choice(some, size).astype(draw(st.sampled_from("fd")))
        nudges = random.integers(0, draw(st.sampled_from([1, 4, 2**12, 2**22])), size)
        moved = (scores.view(f"i{scores.itemsize}") ^ nudges).astype(f"i{scores.itemsize}")
        scores = np.where(np.isinf(scores), scores, moved.view(scores.dtype))
    if step := draw(st.sampled_from([0, 0, 1, -1])):
        scores = np.sort(scores)[::step]
    weighted = draw(st.sampled_from(weights))
    amounts = (random.random(size) + 0.5) * draw(st.sampled_from([1, 1e-300, 1e99]))
    return Rows(scores, random.random(size) < random.random(), amounts if weighted else None)


def table_of(rows, grid):
    return reference.merge(Table(), reference.tabulate(rows), grid)


def assert_same_counts(ours, theirs):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    np.testing.assert_allclose(ours, theirs, rtol=1e-12 * (ours.dtype.kind == "f"))


def assert_same(ours, theirs):
    assert (ours.rows, ours.level) == (theirs.rows, theirs.level)
    assert (ours.lo.tobytes(), ours.hi.tobytes()) == (theirs.lo.tobytes(), theirs.hi.tobytes())
    assert_same_counts(ours.counts, theirs.counts)


def assert_same_auc(ours, theirs):
    if type(theirs.won) is int:
        assert ours[:4] == theirs[:4]
    (value, bounds, _), (expected, limits, _) = auc.of_pairs(ours), auc.of_pairs(theirs)
    np.testing.assert_allclose([value, *bounds], [expected, *limits], rtol=0, atol=1e-12)


@given(
    any_rows([False]), any_rows([False]), grids, st.sampled_from([1e-3, 0.05, np.inf]), st.data()
)
def test_adapting(rows, more, grid, heavy, data):
    unit, room = data.draw(st.sampled_from([1, 0.25])), data.draw(st.integers(3, 50))
    scales = np.array([0.5, 0.3]) / unit / max(len(rows) + len(more), 1)
    parts = [table_of(own, grid) for own in (rows, more)]
    first = reference.merge(*parts, EXACT) if grid.max_buckets is None else parts[0]
    # Its buckets and the second's, side by side, make a table that overlaps itself.
    order = np.concatenate([first.lo, parts[1].lo]).argsort(kind="stable")
    columns = (
        np.concatenate([getattr(t, n) for t in (first, parts[1])], -1)
        for n in ("lo", "hi", "counts")
    )
    lo, hi, counts = columns
    tables = Table(lo, hi, counts * unit).take(order), parts[0]
    ours, theirs = (kernel.overlay(*tables, scales, heavy) for kernel in (compiled, reference))
    for pair in zip(ours, theirs, strict=True):
        assert_same(*pair)
    if len(theirs[0]) > room:
        options = scales, np.arange(len(theirs[0])) % 5 // 4 / 8, room, grid.adaptive_pins
        assert_same(
            thinned := compiled.thin(ours[0], *options), reference.thin(theirs[0], *options)
        )
        assert len(thinned) <= room + 2 * len(grid.pins) + 2


@given(any_rows(), grids)
def test_fullest_buckets(rows, grid):
    table = table_of(rows, grid)
    ours, theirs = compiled.fullest_buckets(table), reference.fullest_buckets(table)
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-12)
    np.testing.assert_array_equal(ours[1], theirs[1])


@pytest.mark.parametrize("rows", [0, 5, 3000])
def test_counting_by_fold(rows):
    random = np.random.default_rng(rows)
    where = random.integers(0, 7, rows), random.integers(0, 6, rows, np.int16)
    ours, theirs = np.ones((2, 7, 3, 2), np.uint32)
    compiled.count_by_fold(ours, *where, None)
    reference.count_by_fold(theirs, *where, None)
    np.testing.assert_array_equal(ours, theirs)
    assert ours.sum() == ours.size + rows


@given(any_rows())
def test_sorting(rows):
    assert_same(compiled.tabulate(rows), reference.tabulate(rows))


@pytest.mark.parametrize("family", families.NAMES)
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_sorting_and_cutting_real_shapes(family, dtype):
    labels, scores = families.draw(family, 100_000, dtype=dtype)
    rows, grid = Rows(scores, labels == 1), Grid.of(5000)
    assert_same(compiled.merge(compiled.tabulate(rows), Table(), grid), table_of(rows, grid))


@given(any_rows(), any_rows(), grids, st.sampled_from([1, 30]), st.booleans())
def test_merging(first, second, grid, factor, exact):
    grid = Grid(grid.max_buckets and grid.max_buckets * factor, grid.pins)
    both = table_of(first, grid), table_of(second, EXACT if exact else grid)
    assert_same(compiled.merge(*both, grid), reference.merge(*both, grid))


def test_the_two_zeros_of_a_loaded_table_are_one_score():
    zeros = [Table(np.array([z]), np.array([z]), np.ones((2, 1), np.int64), 2) for z in (-0.0, 0.0)]
    assert compiled.merge(*zeros, EXACT).counts.tolist() == [[2], [2]]


@given(any_rows(), grids)
def test_pairs(rows, grid):
    table = table_of(rows, grid)
    assert_same_auc(compiled.pair_sums(table), reference.pair_sums(table))


@pytest.mark.parametrize("each", [2**30 - 1, 2**30, 2**33, 2**59])
def test_pairs_do_not_overflow(each):
    table = Table(np.array([0.0, 2]), np.array([1.0, 2]), np.full((2, 2), each), 4 * each)
    assert compiled.pair_sums(table)[:4] == (each**2, 2 * each**2, each**2, each**2)
    count = compiled.running(table, Grid.of(9))
    assert count is None or count.add(Rows(np.ones(9), np.ones(9, bool))) is None
    small = SmallTables(np.array([0, 2]), table.hi, table.counts)
    assert auc.of_pairs(compiled.pair_sums_each(small, np.array([4 * each]))).value == [0.5]


@given(any_rows(weights=[False]), grids, st.sampled_from([1, 30]), st.integers(1, 99))
def test_a_running_count_is_right_for_as_long_as_it_lasts(rows, grid, factor, step):
    grid = Grid(grid.max_buckets and grid.max_buckets * factor, grid.pins)
    table = table_of(rows.take(np.arange(0, len(rows), 2)), grid)
    count = compiled.running(table, grid) if len(table) else None
    for start in range(0, min(len(rows), 9 * step), step) if count else ():
        new = rows.take(np.arange(start, min(start + step, len(rows))))
        if (sums := count.add(new)) is None:
            break
        table = reference.merge(table, reference.tabulate(new), grid)
        assert sums[:4] == reference.pair_sums(table)[:4]


def test_a_running_count_lasts_on_a_steady_stream():
    labels, scores = families.draw("balanced", 300_000)
    rows, grid = Rows(scores, labels == 1), Grid.of(4096)
    count = compiled.running(table_of(rows.take(np.arange(290_000)), grid), grid)
    sums = count.add(rows.take(np.arange(290_000, 300_000)))
    assert sums[:4] == reference.pair_sums(table_of(rows, grid))[:4]


@given(any_rows(), any_rows(), st.integers(1, 40), seeds)
def test_small_tables(old, new, size, seed):
    def joined(kernel, parts, rows):
        random = np.random.default_rng(seed)
        owners = (random.random(len(rows)) ** 3 * size).astype(np.int32)
        halves = [rows.take(half) for half in np.array_split(np.arange(len(rows)), 2)]
        owned = OwnedRows(halves, owners, np.bincount(owners, minlength=size))
        return kernel.join_small(size + 1, parts, owned, random.permutation(size + 1)[:size])

    parts = [(joined(reference, [], old), np.arange(size + 1)[::-1])] * 2
    ours, theirs = (joined(kernel, parts, new) for kernel in (compiled, reference))
    assert ours.starts.tolist() == theirs.starts.tolist()
    assert_same(ours.as_one(), theirs.as_one())
    rows = np.full(size + 1, 2 * len(old) + len(new))
    assert_same_auc(compiled.pair_sums_each(ours, rows), reference.pair_sums_each(theirs, rows))


@given(st.sampled_from([1, 5, 1024, 1025, 40_000]), st.sampled_from([1, 3, 2**20, 2**63]), seeds)
def test_numbering_keys(size, reach, seed):
    keys = np.random.default_rng(seed).integers(-reach, reach, size)
    distinct, numbers, sizes = compiled.numbered(keys)
    expected, _, counts = reference.numbered(keys)
    assert np.array_equal(distinct[numbers], keys)
    assert np.array_equal(np.stack([distinct, sizes])[:, distinct.argsort()], [expected, counts])


@given(any_rows(), any_rows().filter(len), st.floats(0, 1))
def test_sliding(old, new, share):
    def in_order(rows, first):
        order = rows.scores.argsort(kind="stable")
        table = Table.of_each(rows.take(order))
        return Table(table.lo, order + float(first), table.counts, len(order))

    arguments = in_order(old, 0), in_order(new, len(old)), int(share * len(old))
    ours, theirs = compiled.slide(*arguments), reference.slide(*arguments)
    assert_same(ours[0], theirs[0])
    assert_same_auc(ours[1], theirs[1])


@given(any_rows().filter(len), st.sampled_from([1, 2, 9, 20, 300]), seeds)
def test_ranking_within_rows(rows, width, seed):
    random = np.random.default_rng(seed)
    scores = random.choice(rows.scores, (12, width))
    classes = random.integers(0, width, len(scores))
    ranks = compiled.rank_classes(classes, scores)
    assert ranks.tolist() == reference.rank_classes(classes, scores).tolist()

    rows = Rows(scores, random.integers(random.integers(-1, 1), 2, scores.shape, np.int8))
    (sums, precisions), stack = compiled.rank_labels(rows), problems.per_row(rows)
    expected = auc.of_pairs(reference.pair_sums(stack)).value
    np.testing.assert_array_equal(auc.of_pairs(sums).value, expected)
    np.testing.assert_array_equal(precisions, average_precision(stack).value)


@pytest.mark.parametrize("kernel", [compiled, reference])
@pytest.mark.parametrize("dtype", [*"?bBhHiIlLqQfd"])
@pytest.mark.parametrize("step", [1, 3, -1])
@pytest.mark.parametrize("narrow", "fd")
def test_reading_says_yes_to_good_rows_alone(kernel, dtype, step, narrow):
    labels, scores = (np.arange(300) % 2).astype(dtype), np.linspace(-1, 1, 300, dtype=narrow)
    labels, scores, truth = labels[::step], scores[::step], np.zeros(310, bool)
    copy, size = np.zeros(310, narrow), len(labels)

    def read(y=labels, s=scores, both=(0, 1), at=10):
        return kernel.read(y, s, *both, at, truth, copy)

    assert read() == size
    assert np.array_equal([truth[10 : 10 + size], copy[10 : 10 + size]], [labels, scores])
    assert not any([read(both=(-1, 1)), read(both=(0, 2)), read(s=scores[1:])])
    assert not any([read(at=311 - size), read(s=scores.astype("e")), read(y=labels[:, None])])
    for row in (0, 40, -1):
        bad_labels, bad_scores = labels.astype("b" if dtype == "?" else dtype), scores.copy()
        bad_labels[row], bad_scores[row] = 2, np.nan
        assert not any([read(y=bad_labels), read(s=bad_scores)])


@pytest.mark.parametrize("kernel", [compiled, reference])
def test_reading_does_not_mistake_other_types_for_labels(kernel):
    truth = np.zeros(4, bool)
    assert not kernel.read(np.array([255, 1], np.uint8), None, -1, 1, 0, truth)
    assert not kernel.read(np.array([1 << 56, 0], ">i8"), None, 0, 1, 0, truth)
    for dtype in ("M8[s]", "O", "U2", "S8", "c8", [("x", "i8")]):
        assert not kernel.read(np.zeros(2, dtype), None, 0, 1, 0, truth)
