"""The laws of merging, copying and saving."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import families
import numpy as np
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st
from strategies import budgets, feed, filled, pins, rows

import streamauc
from streamauc import BinaryAccumulator

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")

any_rows = st.booleans().flatmap(lambda weighted: rows(weighted=weighted))


def sharded(some_rows, random, **settings):
    """Deal the rows out at random, with queries in between, and merge in a random tree."""
    some_rows = random.sample(some_rows, len(some_rows))
    shards = [BinaryAccumulator(**settings) for _ in range(random.randint(1, 5))]
    while some_rows:
        size, shard = random.randint(1, 8), random.choice(shards)
        feed(shard, some_rows[:size], narrow=random.random() < 0.7)
        some_rows = some_rows[size:]
        if random.random() < 0.4:
            shard.confusion(0.3)
    while len(shards) > 1:
        shard = shards.pop(random.randrange(len(shards)))
        random.choice(shards).merge(shard)
    return shards[0]


@given(rows(), budgets, pins, st.randoms(use_true_random=False))
def test_any_order_batching_sharding_and_merge_tree_gives_the_same_bytes(some, budget, at, random):
    expected = filled(some, max_buckets=budget, thresholds=at).to_bytes()
    assert sharded(some, random, max_buckets=budget, thresholds=at).to_bytes() == expected
    with strategies.tiny_buffers():
        assert sharded(some, random, max_buckets=budget, thresholds=at).to_bytes() == expected


@given(rows(weighted=True, both_classes=True), budgets, st.randoms(use_true_random=False))
def test_weighted_results_agree_to_rounding_however_the_rows_are_split(some, budget, random):
    expected = filled(some, max_buckets=budget).summary(threshold=0.3)
    with strategies.tiny_buffers():
        found = sharded(some, random, max_buckets=budget).summary(threshold=0.3)
    assert found == pytest.approx(expected, rel=1e-12, abs=1e-13, nan_ok=True)


@given(rows(), rows(), rows(), budgets)
def test_merging_is_a_commutative_monoid_that_leaves_its_operands_alone(x, y, z, budget):
    a, b, c, empty = parts = [filled(some, max_buckets=budget) for some in (x, y, z, [])]
    before = [part.to_bytes() for part in parts]
    assert a + empty == empty + a == a
    assert a + b == b + a
    assert (a + b) + c == a + (b + c) == sum(parts) == a.copy().merge(b, c)
    assert sum(parts) == filled(x + y + z, max_buckets=budget)
    assert sum([a]) is not a
    assert [part.to_bytes() for part in parts] == before


@given(rows(), rows(), budgets, budgets)
def test_unequal_budgets_merge_to_the_smaller(x, y, first, second):
    smaller = min({first, second} - {None}, default=None)
    merged = filled(x, max_buckets=first) + filled(y, max_buckets=second)
    assert merged == filled(x + y, max_buckets=smaller)
    assert merged.max_buckets == smaller


@given(any_rows, rows(), budgets, pins)
def test_every_kind_of_copy_is_equal_and_independent(some, more, budget, at):
    acc = filled(some, max_buckets=budget, thresholds=at)
    twins = [acc.copy(), copy.copy(acc), copy.deepcopy(acc), pickle.loads(pickle.dumps(acc))]
    before = acc.to_bytes()
    twins.append(streamauc.from_bytes(before))
    assert all(twin.to_bytes() == before for twin in twins)
    later = {feed(twin, [*more, (1, 0.25, 1)]).to_bytes() for twin in twins}
    assert acc.to_bytes() == before
    assert later == {feed(acc, [*more, (1, 0.25, 1)]).to_bytes()} != {before}


@given(any_rows, budgets, pins)
def test_reset_gives_a_new_accumulator(some, budget, at):
    acc = filled(some, max_buckets=budget, thresholds=at)
    assert acc.reset() is acc
    assert acc == BinaryAccumulator(max_buckets=budget, thresholds=at)
    assert acc.update([-1, 1], [0.1, 0.2]).auc() == 1


@given(rows(), rows(both_classes=True), budgets, st.data())
def test_a_rejected_batch_changes_nothing(good, bad, budget, data):
    faults = [(2, 0.5, 1), (0.7, 0.5, 1), (None, 0.5, 1), (1, np.nan, 1), (1, 2**53 + 1, 1)]
    faults += [(1, 0.5, weight) for weight in (-1, np.nan, np.inf)]
    bad.insert(data.draw(st.integers(0, len(bad))), data.draw(st.sampled_from(faults)))
    acc = filled(good, max_buckets=budget)
    with pytest.raises(ValueError, match="at row"):
        acc.update(*zip(*bad, strict=True))
    assert acc == filled(good, max_buckets=budget)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"pos_label": 0}, "pos_label: None and 0"),
        ({"ignore_label": -100}, "ignore_label: None and -100"),
        ({"thresholds": [0.9]}, r"thresholds: \(\) and \(0.9,\)"),
    ],
)
def test_a_merge_of_unlike_settings_names_the_difference_and_changes_nothing(settings, named):
    a, b, other = parts = [
        BinaryAccumulator(**s).update([0, 1], [0.1, 0.2]) for s in ({}, {}, settings)
    ]
    before = [part.to_bytes() for part in parts]
    with pytest.raises(ValueError, match=named):
        a.merge(b, other)
    assert [part.to_bytes() for part in parts] == before


@pytest.mark.parametrize(("pos_label", "labels"), [(None, [1, 0, -1]), ("a", ["a", "b", "c"])])
def test_a_third_label_that_only_a_merge_reveals_is_refused(pos_label, labels):
    a, b, c = parts = [BinaryAccumulator(pos_label=pos_label).update(y, 0.3) for y in labels]
    before = [part.to_bytes() for part in parts]
    for merge in (lambda: a.merge(b, c), lambda: b.merge(a, c), lambda: a + b + c):
        with pytest.raises(ValueError, match=r"cannot merge.*third label"):
            merge()
    assert [part.to_bytes() for part in parts] == before


def test_other_things_neither_merge_nor_compare_equal():
    acc = BinaryAccumulator()
    with pytest.raises(TypeError, match=r"merge\(\*parts\)"):
        acc.merge([acc])
    for add in (lambda: acc + 1, lambda: 1 + acc, lambda: hash(acc)):
        with pytest.raises(TypeError):
            add()
    assert acc != acc.to_bytes()


def test_worker_processes_give_the_bytes_of_one_process():
    labels, scores = families.draw("logits", 300_000)
    empty = BinaryAccumulator(max_buckets=1000)
    shards = [np.split(column, [0, 100, 170_000]) for column in (labels, scores)]
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        merged = sum(pool.map(empty.update, *shards))
    assert merged.to_bytes() == empty.update(labels, scores).to_bytes()


def test_threads_may_update_and_query_one_accumulator():
    labels, scores = families.draw("balanced", 400_000)
    acc = BinaryAccumulator(max_buckets=5000).update([0, 1], [0.1, 0.2])
    expected = acc.copy().update(labels, scores)

    def work(start):
        acc.update(labels[start : start + 200], scores[start : start + 200]).auc()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(0, len(labels), 200)))
    assert acc == expected
