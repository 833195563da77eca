"""Each compiled function gives what the reference does: the same bits, or with weights, nearly."""

import families
import numpy as np
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st

from streamauc._metrics import auc
from streamauc._metrics.average_precision import average_precision
from streamauc._sketch import binary_problems
from streamauc._sketch.cells import EXACT, Grid
from streamauc._sketch.kernel import reference
from streamauc._sketch.kernel.interface import RowsOfGroups
from streamauc._sketch.rows import Rows
from streamauc._sketch.small_tables import SmallTables
from streamauc._sketch.table import Table

pytest.importorskip("streamauc._sketch.kernel._loops", reason="the kernel was not compiled")
from streamauc._sketch.kernel import compiled

both_kernels = pytest.mark.parametrize("kernel", [compiled, reference], ids=["compiled", "numpy"])
seeds = st.integers(0, 2**32)


@st.composite
def grids(draw):
    """Grids with a tiny budget, a larger one, or none."""
    budget = draw(strategies.budgets)
    if budget is not None:
        budget *= draw(st.sampled_from([1, 30]))
    pins = np.array(draw(strategies.pins)) + 0.0
    return Grid.of(budget, pins)


def nudged(scores, reach, random):
    """Move each finite score to one of the `reach` floats around it."""
    bits = scores.view(f"i{scores.itemsize}")
    moved = bits ^ random.integers(0, reach, len(scores), bits.dtype)
    return np.where(np.isinf(scores), scores, moved.view(scores.dtype))


@st.composite
def any_rows(draw, *, may_have_weights=True, sizes=(0, 1, 20, 90, 3000)):
    """Hard scores, repeated and nudged into as many rows as the loops' long paths need."""
    random = np.random.default_rng(draw(seeds))
    size = draw(st.sampled_from(sizes))
    hard_scores = draw(st.lists(strategies.any_score, min_size=1, max_size=4))
    plain_scores = random.normal(0.5, 1, draw(st.sampled_from([0, 3, 50])))
    with np.errstate(over="ignore"):
        scores = random.choice([*hard_scores, *plain_scores], size)
        scores = scores.astype(draw(st.sampled_from("fd")))
    scores = nudged(scores, draw(st.sampled_from([1, 4, 2**12, 2**22])), random)

    order = draw(st.sampled_from(["shuffled", "shuffled", "rising", "falling"]))
    if order == "rising":
        scores = np.sort(scores)
    elif order == "falling":
        scores = np.sort(scores)[::-1]

    truth = random.random(size) < random.random()
    weights = None
    if may_have_weights and draw(st.booleans()):
        weights = (random.random(size) + 0.5) * draw(st.sampled_from([1, 1e-300, 1e99]))
    return Rows(scores, truth, weights)


unweighted_rows = any_rows(may_have_weights=False)
nonempty_rows = any_rows(sizes=(1, 20, 90, 3000))


def table_of(rows, grid):
    return reference.merge(Table(), reference.tabulate(rows), grid)


def assert_same_table(actual, expected):
    assert (actual.rows, actual.level) == (expected.rows, expected.level)
    assert actual.lo.tobytes() == expected.lo.tobytes()
    assert actual.hi.tobytes() == expected.hi.tobytes()
    assert actual.counts.dtype == expected.counts.dtype
    assert actual.counts.shape == expected.counts.shape
    tolerance = 1e-12 if expected.weighted else 0
    np.testing.assert_allclose(actual.counts, expected.counts, rtol=tolerance)


def assert_same_auc(actual_sums, expected_sums):
    if type(expected_sums.won) is int:
        assert actual_sums[:4] == expected_sums[:4]
    actual = auc.of_pairs(actual_sums)
    expected = auc.of_pairs(expected_sums)
    np.testing.assert_allclose(actual.value, expected.value, rtol=0, atol=1e-12)
    np.testing.assert_allclose(actual.bounds, expected.bounds, rtol=0, atol=1e-12)


# Tables


@given(any_rows())
def test_rows_sort_into_the_same_table(rows):
    assert_same_table(compiled.tabulate(rows), reference.tabulate(rows))


@given(any_rows(may_have_weights=False, sizes=(1, 20, 90, 3000)), st.sampled_from([1, 30]))
def test_joining_negatives_changes_no_ranking_metric(rows, rarity):
    rows = Rows(rows.scores, rows.truth & (np.arange(len(rows)) % rarity == 0))
    joined = compiled.tabulate(rows, joins_negatives=True)
    whole = reference.tabulate(rows)
    assert reference.pair_sums(joined)[:4] == reference.pair_sums(whole)[:4]
    assert average_precision(joined).value == pytest.approx(
        average_precision(whole).value, nan_ok=True
    )
    assert len(joined) <= 2 * rows.truth.sum() + 2


@pytest.mark.parametrize("family", families.NAMES)
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_real_shapes_of_scores_sort_and_cut_alike(family, dtype):
    labels, scores = families.draw(family, 100_000, dtype=dtype)
    rows = Rows(scores, labels == 1)
    grid = Grid.of(5000)
    assert_same_table(compiled.merge(compiled.tabulate(rows), Table(), grid), table_of(rows, grid))


@given(any_rows(), any_rows(), grids(), st.booleans())
def test_tables_merge_alike(first_rows, second_rows, grid, second_is_exact):
    first = table_of(first_rows, grid)
    second = table_of(second_rows, EXACT if second_is_exact else grid)
    assert_same_table(compiled.merge(first, second, grid), reference.merge(first, second, grid))


def test_the_two_zeros_of_a_loaded_table_are_one_score():
    def table_at(score):
        return Table(np.array([score]), np.array([score]), np.ones((2, 1), np.int64), rows=2)

    assert compiled.merge(table_at(-0.0), table_at(0.0), EXACT).counts.tolist() == [[2], [2]]


def overlapping_table(first, second, unit):
    """Put the buckets of two tables side by side, with `unit` for each row."""
    lo = np.concatenate([first.lo, second.lo])
    hi = np.concatenate([first.hi, second.hi])
    counts = np.concatenate([first.counts, second.counts], axis=1)
    return Table(lo, hi, counts * unit).take(lo.argsort(kind="stable"))


@given(
    rows=unweighted_rows,
    more_rows=unweighted_rows,
    grid=grids(),
    max_mass=st.sampled_from([1e-3, 0.05, np.inf]),
    unit=st.sampled_from([1, 0.25]),
    max_buckets=st.integers(3, 50),
)
def test_tables_overlay_and_thin_alike(rows, more_rows, grid, max_mass, unit, max_buckets):
    table = table_of(rows, grid)
    overlapping = overlapping_table(table, table_of(more_rows, grid), unit)
    scales = np.array([0.5, 0.3]) / unit / max(len(rows) + len(more_rows), 1)
    fine, wide = compiled.overlay(overlapping, table, scales, max_mass)
    expected_fine, expected_wide = reference.overlay(overlapping, table, scales, max_mass)
    assert_same_table(fine, expected_fine)
    assert_same_table(wide, expected_wide)

    if len(fine) > max_buckets:
        extra_mass = np.zeros(len(fine))
        extra_mass[4::5] = 1 / 8
        arguments = scales, extra_mass, max_buckets, grid.adaptive_pins
        thinned = compiled.thin(fine, *arguments)
        assert_same_table(thinned, reference.thin(expected_fine, *arguments))
        assert len(thinned) <= max_buckets + 2 * len(grid.pins) + 2


@given(any_rows(), grids())
def test_the_fullest_buckets_are_the_same(rows, grid):
    table = table_of(rows, grid)
    totals, buckets = compiled.fullest_buckets(table)
    expected_totals, expected_buckets = reference.fullest_buckets(table)
    np.testing.assert_allclose(totals, expected_totals, rtol=1e-12)
    np.testing.assert_array_equal(buckets, expected_buckets)


def small_tables_of(kernel, parts, rows, n_groups, seed):
    """Put the rows in groups of very different sizes. One table more gets no rows."""
    random = np.random.default_rng(seed)
    groups = (random.random(len(rows)) ** 3 * n_groups).astype(np.int32)
    chunks = [rows.take(half) for half in np.array_split(np.arange(len(rows)), 2)]
    new = RowsOfGroups(chunks, groups, np.bincount(groups, minlength=n_groups))
    places = random.permutation(n_groups + 1)[:n_groups]
    return kernel.merge_small_tables(n_groups + 1, parts, new, places)


@given(any_rows(), any_rows(), st.integers(1, 40), seeds)
def test_small_tables_merge_and_count_their_pairs_alike(old_rows, new_rows, n_groups, seed):
    old = small_tables_of(reference, [], old_rows, n_groups, seed)
    reversed_places = np.arange(n_groups + 1)[::-1]
    parts = [(old, reversed_places), (old, reversed_places)]
    actual = small_tables_of(compiled, parts, new_rows, n_groups, seed)
    expected = small_tables_of(reference, parts, new_rows, n_groups, seed)
    assert actual.starts.tolist() == expected.starts.tolist()
    assert_same_table(actual.as_one(), expected.as_one())

    rows = np.full(n_groups + 1, 2 * len(old_rows) + len(new_rows))
    assert_same_auc(compiled.pair_sums_each(actual, rows), reference.pair_sums_each(expected, rows))


# Indexes


def indexed_table():
    """Make a table with a spread bucket, then a bucket of ties, and then another spread one."""
    lo = np.array([0.125, 0.375, 0.625])
    hi = np.array([0.25, 0.375, 0.75])
    return Table(lo, hi, np.full((2, 3), 10), rows=60, level=50)


@both_kernels
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_an_index_finds_the_ends_of_a_bucket_and_nothing_beyond(kernel, dtype):
    index = kernel.BucketIndex(indexed_table())
    ends = np.array([0.125, 0.25, 0.375, 0.375, 0.625, 0.75], dtype)
    beyond = np.nextafter(ends, np.array([0, 1, 0, 1, 0, 1], dtype))
    assert index.locate(ends).tolist() == [0, 0, 1, 1, 2, 2]
    assert index.locate(beyond).tolist() == [3] * 6


@both_kernels
@pytest.mark.parametrize("weight", [None, 1.0])
@pytest.mark.parametrize("positive", [False, True])
def test_only_a_spread_bucket_is_held_to_its_limit(kernel, weight, positive):
    def rows_at(scores):
        weights = None if weight is None else np.full(len(scores), weight)
        return Rows(np.array(scores), np.full(len(scores), positive), weights)

    index = kernel.BucketIndex(indexed_table())
    limits = np.array([99.0, 2.0] if positive else [2.0, 99.0])
    over_the_limit = [0.125] * 3
    ties = [0.375] * 3
    at_the_limit = [0.625] * 2
    rows = rows_at(over_the_limit + ties + at_the_limit)

    counters = {}
    assert len(index.count(rows, counters)) == 0
    assert not index.overfull(counters, limits + 1)
    closed = index.overfull(counters, limits)

    counters = {}
    assert index.count(rows, counters, closed).scores.tolist() == over_the_limit
    assert index.counts(counters)[int(positive)].tolist() == [10, 13, 12]


# Pairs


@given(any_rows(), grids())
def test_pair_sums_are_the_same(rows, grid):
    table = table_of(rows, grid)
    assert_same_auc(compiled.pair_sums(table), reference.pair_sums(table))


@pytest.mark.parametrize("count", [2**30 - 1, 2**30, 2**33, 2**59])
def test_pair_sums_do_not_overflow(count):
    table = Table(np.array([0.0, 2]), np.array([1.0, 2]), np.full((2, 2), count), 4 * count)
    assert compiled.pair_sums(table)[:4] == (count**2, 2 * count**2, count**2, count**2)

    sums = compiled.running_pair_sums(table, Grid.of(9), None)
    assert sums is None or sums.add(Rows(np.ones(9), np.ones(9, bool))) is None

    small = SmallTables(np.array([0, 2]), table.hi, table.counts)
    assert auc.of_pairs(compiled.pair_sums_each(small, np.array([4 * count]))).value == [0.5]


@given(any_rows(may_have_weights=False, sizes=(1, 20, 90, 3000)), grids(), st.integers(1, 99))
def test_running_sums_are_right_for_as_long_as_they_last(rows, grid, step):
    table = table_of(rows.take(np.arange(0, len(rows), 2)), grid)
    running_sums = compiled.running_pair_sums(table, grid, None)
    if running_sums is None:
        return
    for start in range(0, min(len(rows), 9 * step), step):
        new = rows.take(np.arange(start, min(start + step, len(rows))))
        sums = running_sums.add(new)
        if sums is None:
            return
        table = reference.merge(table, reference.tabulate(new), grid)
        assert sums[:4] == reference.pair_sums(table)[:4]


def test_running_sums_last_on_a_steady_stream():
    labels, scores = families.draw("balanced", 300_000)
    rows = Rows(scores, labels == 1)
    grid = Grid.of(4096)
    running_sums = compiled.running_pair_sums(
        table_of(rows.take(np.arange(290_000)), grid), grid, None
    )
    sums = running_sums.add(rows.take(np.arange(290_000, 300_000)))
    assert sums[:4] == reference.pair_sums(table_of(rows, grid))[:4]


@pytest.mark.parametrize("level", [0, 30])
def test_running_sums_last_while_new_scores_pour_into_one_gap(level):
    random = np.random.default_rng(0)
    table = Table(np.array([1.0, 3]), np.array([1.0, 3]), np.ones((2, 2), np.int64), 4, level)
    rows = Rows(random.normal(2.5, 1e-3, 5000), random.random(5000) < 0.5)
    sums = compiled.running_pair_sums(table, EXACT, None).add(rows)
    merged = reference.merge(table, reference.tabulate(rows), EXACT)
    assert sums[:4] == reference.pair_sums(merged)[:4]


@pytest.mark.parametrize("positive", [False, True])
def test_running_sums_give_up_once_spread_buckets_gain_too_much(positive):
    def rows_at(score, count):
        return Rows(np.full(count, score), np.full(count, positive))

    limits = np.array([99.0, 2.0] if positive else [2.0, 99.0])
    running_sums = compiled.running_pair_sums(indexed_table(), EXACT, limits)
    assert running_sums.add(rows_at(0.375, count=50))
    assert running_sums.add(rows_at(0.2, count=2))
    assert running_sums.add(rows_at(0.2, count=1)) is None


def window_rows(rows, first_arrival):
    """Lay rows out as `slide` takes them."""
    order = rows.scores.argsort(kind="stable")
    table = Table.of_each(rows.take(order))
    return Table(table.lo, order + float(first_arrival), table.counts, len(order))


@given(any_rows(), nonempty_rows, st.floats(0, 1))
def test_windows_slide_alike(old_rows, new_rows, share_leaving):
    old = window_rows(old_rows, 0)
    new = window_rows(new_rows, len(old_rows))
    oldest = int(share_leaving * len(old_rows))
    rows, sums = compiled.slide(old, new, oldest)
    expected_rows, expected_sums = reference.slide(old, new, oldest)
    assert_same_table(rows, expected_rows)
    assert_same_auc(sums, expected_sums)


# Rows


@pytest.mark.parametrize("size", [1, 5, 1024, 1025, 40_000])
@pytest.mark.parametrize("reach", [1, 3, 2**20, 2**63])
def test_keys_are_numbered_alike(size, reach):
    keys = np.random.default_rng(size).integers(-reach, reach, size)
    distinct, numbers, sizes = compiled.number_keys(keys)
    expected_distinct, _, expected_sizes = reference.number_keys(keys)
    order = distinct.argsort()
    np.testing.assert_array_equal(distinct[numbers], keys)
    np.testing.assert_array_equal(distinct[order], expected_distinct)
    np.testing.assert_array_equal(sizes[order], expected_sizes)


@pytest.mark.parametrize("dtype", ["U1", "U2", "U3", "U5", "U9", object])
def test_text_is_numbered_alike(dtype):
    random = np.random.default_rng(0)
    words = np.array([str(number)[::-1] for number in range(2000)], dtype)
    keys = words[random.integers(0, len(words), 9000)]
    np.testing.assert_equal(compiled.number_keys(keys), reference.number_keys(keys))


@given(nonempty_rows, st.integers(1, 300), seeds)
def test_rows_sort_by_group_alike(rows, n_groups, seed):
    groups = np.random.default_rng(seed).integers(0, n_groups, len(rows), np.int32)
    new = RowsOfGroups([rows], groups, np.bincount(groups, minlength=n_groups))
    actual = compiled.sort_by_group(new)
    expected = reference.sort_by_group(new)
    np.testing.assert_array_equal(actual.scores, expected.scores)
    np.testing.assert_array_equal(actual.truth, expected.truth)
    np.testing.assert_array_equal(actual.weights, expected.weights)


@given(nonempty_rows, st.sampled_from([1, 2, 9, 20, 300]), seeds)
def test_classes_and_labels_rank_alike_within_rows(source, width, seed):
    random = np.random.default_rng(seed)
    scores = random.choice(source.scores, (12, width))
    classes = random.integers(0, width, len(scores))
    ranks = compiled.rank_classes(classes, scores)
    np.testing.assert_array_equal(ranks, reference.rank_classes(classes, scores))

    lowest_truth = random.choice([-1, 0])  # half of the time, some entries are ignored
    rows = Rows(scores, random.integers(lowest_truth, 2, scores.shape, np.int8))
    sums, precisions = compiled.rank_labels(rows)
    stack = binary_problems.per_row(rows)
    expected = auc.of_pairs(reference.pair_sums(stack))
    np.testing.assert_array_equal(auc.of_pairs(sums).value, expected.value)
    np.testing.assert_array_equal(precisions, average_precision(stack).value)


def good_batches(label_type):
    """Make alternating labels with scores of each type, at several strides."""
    labels = (np.arange(300) % 2).astype(label_type)
    for score_type in "fd":
        scores = np.linspace(-1, 1, 300, dtype=score_type)
        for step in (1, 3, -1):
            yield labels[::step], scores[::step]


@both_kernels
@pytest.mark.parametrize("label_type", "?bBhHiIlLqQfd")
def test_a_good_batch_is_copied(kernel, label_type):
    for labels, scores in good_batches(label_type):
        truth = np.zeros(10 + len(labels), bool)
        copy = np.zeros(len(truth), scores.dtype)
        assert kernel.read_batch(labels, scores, 0, 1, 10, truth, copy) == len(labels)
        np.testing.assert_array_equal(truth[10:], labels)
        np.testing.assert_array_equal(copy[10:], scores)


@both_kernels
@pytest.mark.parametrize("label_type", "?bBhHiIlLqQfd")
def test_a_batch_with_any_fault_is_declined(kernel, label_type):
    for labels, scores in good_batches(label_type):
        out = np.zeros(310, bool), np.zeros(310, scores.dtype)
        assert kernel.read_batch(labels, scores, -1, 1, 10, *out) == 0
        assert kernel.read_batch(labels, scores, 0, 2, 10, *out) == 0
        assert kernel.read_batch(labels, scores[1:], 0, 1, 10, *out) == 0
        assert kernel.read_batch(labels, scores, 0, 1, 311 - len(labels), *out) == 0
        assert kernel.read_batch(labels, scores.astype(np.float16), 0, 1, 10, *out) == 0
        assert kernel.read_batch(labels[:, None], scores, 0, 1, 10, *out) == 0
        for row in (0, 40, -1):
            bad_labels = labels.astype("b" if label_type == "?" else label_type)
            bad_labels[row] = 2
            assert kernel.read_batch(bad_labels, scores, 0, 1, 10, *out) == 0
            bad_scores = scores.copy()
            bad_scores[row] = np.nan
            assert kernel.read_batch(labels, bad_scores, 0, 1, 10, *out) == 0


@both_kernels
def test_the_bits_of_other_types_are_not_mistaken_for_labels(kernel):
    truth = np.zeros(4, bool)
    assert kernel.read_batch(np.array([255, 1], np.uint8), None, -1, 1, 0, truth) == 0
    assert kernel.read_batch(np.array([1 << 56, 0], ">i8"), None, 0, 1, 0, truth) == 0
    for dtype in ("M8[s]", "O", "U2", "S8", "c8", [("x", "i8")]):
        assert kernel.read_batch(np.zeros(2, dtype), None, 0, 1, 0, truth) == 0
