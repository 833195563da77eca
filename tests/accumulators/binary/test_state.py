"""Every route into a table of cells gives the table that sorting all the rows at once does."""

import tracemalloc

import families
import numpy as np
import pytest
import strategies
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from marks import mostly_slow
from strategies import feed, filled

import streamauc
from streamauc import BinaryAccumulator
from streamauc._accumulators.binary import pending
from streamauc._format.saved_counts import check_table
from streamauc._sketch import building
from streamauc._sketch.rows import Rows


def by_sorting(acc, labels, scores, weights=None):
    rows = Rows(scores.astype(np.float64), labels == 1, weights)
    return building.add_rows(BinaryAccumulator()._table(), rows, acc._settings.grid)


def assert_same(table, expected):
    assert (table.rows, table.level) == (expected.rows, expected.level)
    np.testing.assert_array_equal([table.lo, table.hi], [expected.lo, expected.hi])
    np.testing.assert_allclose(table.counts, expected.counts, rtol=1e-11 * table.weighted)
    assert table.counts.dtype == expected.counts.dtype


@settings(stateful_step_count=12, max_examples=settings().max_examples // 4)
class Machine(RuleBasedStateMachine):
    @initialize(budget=strategies.budgets, pins=strategies.pins)
    def start(self, budget, pins):
        self.settings = {"max_buckets": budget, "adaptive": False, "thresholds": pins}
        self.acc, self.rows = BinaryAccumulator(**self.settings), []

    @rule(rows=strategies.rows(), size=st.integers(1, 9), narrow=st.booleans())
    def update(self, rows, size, narrow):
        self.rows += rows
        with strategies.tiny_buffers():
            for start in range(0, len(rows), size):
                feed(self.acc, rows[start : start + size], narrow=narrow)

    @rule()
    def repeat_old_rows(self):
        self.update(self.rows[:60], 2, True)

    @rule(rows=strategies.rows())
    def merge(self, rows):
        self.rows += rows
        self.acc.merge(filled(rows, **self.settings))

    @rule(rows=strategies.rows(), size=st.integers(1, 3))
    def ask_at_every_step(self, rows, size):
        with strategies.tiny_buffers():
            for start in range(0, len(rows), size):
                self.rows += rows[start : start + size]
                feed(self.acc, rows[start : start + size])
                expected = filled(self.rows, **self.settings)._state().auc()
                np.testing.assert_equal(self.acc._state().auc()[:2], expected[:2])

    @rule()
    def reload(self):
        self.acc = streamauc.from_bytes(self.acc.to_bytes())

    @invariant()
    def equals_one_batch(self):
        check_table(self.acc._table(), self.acc._settings.grid)
        assert self.acc.to_bytes() == filled(self.rows, **self.settings).to_bytes()


TestMachine = Machine.TestCase


@given(strategies.rows(both_classes=True), strategies.rows(), strategies.budgets, st.data())
def test_the_index_counts_a_row_only_in_the_bucket_that_holds_it(old, new, budget, data):
    table = filled(old, max_buckets=budget, adaptive=False)._table()
    with np.errstate(over="ignore"):
        scores = np.array([row[1] for row in old + new], data.draw(st.sampled_from("fd")))
        scores = np.concatenate([scores, *(np.nextafter(scores, s * np.inf) for s in (-1, 1))])
    lookup, counters = building.index_of(table), {}
    left = lookup.count(Rows(scores, np.ones(len(scores), bool)), counters).scores
    added = lookup.counts(counters)[1] - table.pos

    def held(values):
        wide = values.astype(np.float64)[:, None]
        return ((table.lo <= wide) & (wide <= table.hi)).sum(axis=0)

    assert added.tolist() == (held(scores) - held(left)).tolist()
    assert added.sum() + len(left) == len(scores)


@pytest.mark.parametrize("family", mostly_slow(families.NAMES, quick=["ctr", "extreme"]))
@pytest.mark.parametrize(("dtype", "weighted"), [(None, False), (np.float64, False), (None, True)])
def test_long_streams_match_one_sort(family, dtype, weighted):
    labels, scores = families.draw(family, 400_000, dtype=dtype)
    weights = np.random.default_rng(1).exponential(size=len(labels)) if weighted else None
    acc = BinaryAccumulator(max_buckets=8192, adaptive=False).update(labels, scores, weights)
    assert_same(acc._table(), by_sorting(acc, labels, scores, weights))


@pytest.mark.parametrize("family", sorted(set(families.NAMES) - {"drift"}))
def test_the_index_spares_nearly_all_rows_the_sort(family):
    labels, scores = families.draw(family, 600_000)
    acc = BinaryAccumulator(max_buckets=4096, adaptive=False).update(
        labels[:500_000], scores[:500_000]
    )
    left = building.index_of(acc._table()).count(Rows(scores[500_000:], labels[500_000:] == 1), {})
    # NumPy's plainer index has one bucket for each slot, and so misses more where scores crowd.
    assert len(left.scores) < (10_000 if streamauc.kernel() == "compiled" else 30_000)


def test_an_index_is_closed_before_its_counters_can_overflow(monkeypatch):
    monkeypatch.setattr(pending, "MAX_COUNTED", 100_000)
    acc = BinaryAccumulator()
    for _ in range(12):
        acc.update(np.ones(50_000), np.ones(50_000))
        assert acc._state().pending.counted_rows < 100_000
    assert acc.positives == 600_000


@pytest.mark.parametrize("family", ["balanced", "clipped", "drift", "extreme"])
@pytest.mark.parametrize("budget", [300, 1000, None])
def test_a_query_after_every_few_rows_changes_nothing(family, budget):
    labels, scores = families.draw(family, 6000)
    acc = BinaryAccumulator(max_buckets=budget, adaptive=False, thresholds=[0.003, 0.7, 4])
    for start in range(0, len(labels), 8):
        acc.update(labels[start : start + 8], scores[start : start + 8])
        assert acc.positives + acc.negatives == start + 8
    assert_same(acc._table(), by_sorting(acc, labels, scores))


@pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")
@pytest.mark.parametrize(
    "family",
    mostly_slow(["balanced", "clipped", "drift", "extreme", "spike"], quick=["clipped", "spike"]),
)
@pytest.mark.parametrize("budget", [300, 3000, None])
def test_the_auc_after_every_few_rows_is_that_of_a_fresh_table(family, budget):
    labels, scores = families.draw(family, 8000)
    options = {"max_buckets": budget, "adaptive": False, "thresholds": [0.003, 0.7, 4]}
    acc = BinaryAccumulator(**options).update(labels[:80], scores[:80])
    for stop in range(100, len(labels), 20):
        acc.update(labels[stop - 20 : stop], scores[stop - 20 : stop])
        fresh = BinaryAccumulator(**options).update(labels[:stop], scores[:stop])
        assert (acc.auc(), acc.auc_bounds()) == (fresh.auc(), fresh.auc_bounds())
        if stop % 1000 == 0:  # a copy goes its own way
            assert acc.copy().update(1, 0.25).auc() == fresh.copy().update(1, 0.25).auc()
    assert acc == fresh


def test_weighted_and_plain_batches_of_both_widths_mix():
    labels, scores = families.draw("logits", 600_000)
    weights = np.random.default_rng(1).exponential(size=len(labels))
    acc = BinaryAccumulator(max_buckets=2000, adaptive=False)
    ends = [0, 200_000, 250_000, 300_000, 300_010, 300_020, 300_030, 400_000, 500_000, 600_000]
    for k, part in enumerate(map(slice, ends, ends[1:])):
        plain = k % 2 == 0
        weights[part] = 1 if plain else weights[part]
        some = scores[part].astype(np.float64 if k % 3 == 1 else np.float32)
        acc.update(labels[part], some, None if plain else weights[part])
        if k in (3, 4):
            assert acc._table().rows == part.stop
    assert_same(acc._table(), by_sorting(acc, labels, scores, weights))
    squares = [(weights[labels == side] ** 2).sum() for side in (0, 1)]
    assert acc._table().squares[0] == pytest.approx(squares, rel=1e-12)


@pytest.mark.parametrize(
    "form", mostly_slow(["float32", "float16", "integers", "strided", "batches"], quick=["batches"])
)
def test_memory_does_not_follow_the_number_of_rows(form):
    def peak(rows):
        labels, scores = families.draw("logits", rows)
        if form == "strided":
            labels, scores = labels.reshape(1000, -1).T, scores.reshape(1000, -1).T
        scores = scores.astype({"float16": "f2", "integers": "i8"}.get(form, "f4"))
        size = 1000 if form == "batches" else rows
        tracemalloc.start()
        acc = BinaryAccumulator(max_buckets=4096)
        for start in range(0, len(labels), size):
            acc.update(labels[start : start + size], scores[start : start + size])
        assert acc.positives + acc.negatives == rows
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(6_000_000) < min(peak(1_000_000) + 2e6, 32e6)
