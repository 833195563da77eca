"""The promises that every kind of accumulator, window and monitor keeps."""

import copy
import math
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np
import pytest
import strategies
from hypothesis import given, settings
from hypothesis import strategies as st
from kinds import EVERY_KIND, KINDS
from marks import mostly_slow
from strategies import budgets, pins, rows

import streamauc
from streamauc._format import container

pytestmark = [
    pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning"),
    pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning"),
]
#: The quick run leaves out these kinds, which only nest others.
NESTED = {kind.name for kind in KINDS if kind.name.startswith("timed-grouped")}


def for_each(kinds):
    quick = {kind.name for kind in kinds} - NESTED
    cases = mostly_slow(kinds, quick=quick, name=lambda kind: kind.name)
    return pytest.mark.parametrize("kind", cases)


every_kind = for_each(EVERY_KIND)
every_merging_kind = for_each(KINDS)
with_buckets = for_each([kind for kind in KINDS if kind.has_buckets])
with_an_auc = for_each([kind for kind in KINDS if kind.has_buckets and kind.has_auc])
briefly = settings(max_examples=settings().max_examples // 6)
any_rows = st.booleans().flatmap(lambda weighted: rows(weighted=weighted))
randoms = st.integers().map(Random)

_random = np.random.default_rng(0)
PLAIN = [(i % 2, float(_random.normal(i % 2)), 1) for i in range(600)]


def in_cells(kind):
    """The kind with buckets that never turn adaptive, as only those are the same in any order."""
    return replace(kind, make=partial(kind.make, adaptive=False)) if kind.has_buckets else kind


def sharded(kind, some_rows, random, **settings):
    """Deal the rows out at random, with queries in between, and merge in a random tree."""
    some_rows = random.sample(some_rows, len(some_rows))
    shards = [kind.new(**settings) for _ in range(random.randint(1, 5))]
    while some_rows:
        size, shard = random.randint(1, 8), random.choice(shards)
        kind.feed(shard, some_rows[:size], narrow=random.random() < 0.7)
        some_rows = some_rows[size:]
        if random.random() < 0.3:
            shard.summary()
    while len(shards) > 1:
        shard = shards.pop(random.randrange(len(shards)))
        random.choice(shards).merge(shard)
    return shards[0]


@every_merging_kind
@settings(max_examples=settings().max_examples // 3)
@given(rows(), budgets, pins, randoms)
def test_any_order_batching_and_merge_tree_gives_the_same_bytes(kind, some, budget, at, random):
    kind = in_cells(kind)
    chosen = {"max_buckets": budget, "thresholds": at}
    expected = kind.filled(some, **chosen)
    found = sharded(kind, some, random, **chosen)
    assert found.to_bytes() == expected.to_bytes()
    np.testing.assert_equal(found.summary(), expected.summary())
    with strategies.tiny_buffers():
        assert sharded(kind, some, random, **chosen).to_bytes() == expected.to_bytes()


@every_merging_kind
@briefly
@given(rows(weighted=True, both_classes=True), budgets, randoms)
def test_weighted_results_agree_to_rounding_however_rows_are_split(kind, some, budget, random):
    kind = in_cells(kind)
    expected = kind.filled(some, max_buckets=budget).summary()
    with strategies.tiny_buffers():
        found = sharded(kind, some, random, max_buckets=budget).summary()
    assert found == pytest.approx(expected, rel=1e-12, abs=1e-13, nan_ok=True)


@every_merging_kind
@briefly
@given(rows(), rows(), rows(), budgets)
def test_merging_is_a_commutative_monoid_that_leaves_its_operands_alone(kind, x, y, z, budget):
    kind = in_cells(kind)
    a, b, c, empty = parts = [kind.filled(some, max_buckets=budget) for some in (x, y, z, [])]
    before = [part.to_bytes() for part in parts]
    assert a + empty == empty + a == a
    assert a + b == b + a
    assert (a + b) + c == a + (b + c) == sum(parts) == a.copy().merge(b, c)
    assert sum(parts) == kind.filled(x + y + z, max_buckets=budget)
    assert sum([a]) is not a
    assert [part.to_bytes() for part in parts] == before
    assert a.merge(a) == kind.filled(x + x, max_buckets=budget)


@with_buckets
@briefly
@given(rows(), rows(), budgets, budgets)
def test_unequal_budgets_merge_to_the_smaller(kind, x, y, first, second):
    kind = in_cells(kind)
    smaller = min({first, second} - {None}, default=None)
    merged = kind.filled(x, max_buckets=first) + kind.filled(y, max_buckets=second)
    assert merged == kind.filled(x + y, max_buckets=smaller)
    assert merged.max_buckets == smaller


@every_kind
@briefly
@given(any_rows, rows(), budgets, pins)
def test_every_kind_of_copy_is_equal_and_independent(kind, some, more, budget, at):
    kind = in_cells(kind)
    acc = kind.filled(some, max_buckets=budget, thresholds=at)
    twins = [acc.copy(), copy.copy(acc), copy.deepcopy(acc), pickle.loads(pickle.dumps(acc))]
    before, more = acc.to_bytes(), [*more, (1, 0.25, 1)]
    twins.append(streamauc.from_bytes(before))
    assert all(type(twin) is type(acc) and twin.to_bytes() == before for twin in twins)
    for twin in twins:
        kind.feed(twin, more).summary()
    assert acc.to_bytes() == before
    kind.feed(acc, more)
    assert acc.to_bytes() != before
    assert all(twin.summary() == pytest.approx(acc.summary(), nan_ok=True) for twin in twins)
    if all(type(row[2]) is int for row in some):
        assert all(twin == acc for twin in twins)


@every_kind
def test_a_copy_is_not_changed_by_a_few_more_rows_in_a_large_table(kind):
    acc = kind.filled(PLAIN)
    twin, before = acc.copy(), acc.to_bytes()
    assert kind.feed(acc, PLAIN[:2]) == kind.filled(PLAIN + PLAIN[:2])
    assert twin.to_bytes() == before


@every_kind
@briefly
@given(any_rows, budgets, pins)
def test_reset_gives_a_new_accumulator(kind, some, budget, at):
    acc = kind.filled(some, max_buckets=budget, thresholds=at)
    assert acc.reset() is acc
    assert acc == kind.new(max_buckets=budget, thresholds=at)
    assert kind.feed(acc, PLAIN[:9]) == kind.filled(PLAIN[:9], max_buckets=budget, thresholds=at)


@every_kind
@briefly
@given(rows(), rows(both_classes=True), budgets, st.data())
def test_a_rejected_batch_gives_the_row_and_changes_nothing(kind, good, bad, budget, data):
    arguments = kind.arguments(bad) | {"sample_weight": [1] * len(bad)}
    faults = {"sample_weight": [-1, np.nan, np.inf], "y_score": [np.nan, None, 2**53 + 1]}
    faults["timestamp"] = [None, 1e15]
    faults["groups"] = [0.7]  # A null key is a group of its own.
    name, row = data.draw(st.sampled_from(list(arguments))), data.draw(st.integers(0, len(bad) - 1))
    fault = data.draw(st.sampled_from(faults.get(name, [0.7, None])))
    old = arguments[name][row]
    arguments[name][row] = [fault, *old[1:]] if isinstance(old, list) else fault
    acc = kind.filled(good, max_buckets=budget)
    call = partial(kind.update, acc, **arguments)
    if kind.name == "monitor" and name == "y_true":  # its labels come in a call of their own
        call = partial(acc.log_labels, range(len(bad)), arguments[name])
    elif kind.name == "monitor":
        name = name.replace("y_score", "scores")
    with (
        strategies.tiny_buffers(),
        pytest.raises(ValueError, match=rf"{name} .*at row {row}\b") as caught,
    ):
        call()
    assert (caught.value.argument, caught.value.row, caught.value.count) == (name, row, 1)
    assert acc == kind.filled(good, max_buckets=budget)


@with_an_auc
@briefly
@given(any_rows, budgets, pins)
def test_the_exact_answer_lies_within_the_bounds(kind, some, budget, at):
    acc = kind.filled(some, max_buckets=budget, thresholds=at)
    exact = kind.filled(some, max_buckets=None)
    averages = ["macro", "weighted"] + ["positives"] * ("binary" in kind.name)
    averages = averages if "grouped" in kind.name else [*averages, "micro", None]
    two_classes = kind.name in ("binary", "timed-binary")
    options = [{}] if two_classes else [{"average": average} for average in averages]
    queries = [(name, o) for o in options for name in ("auc", "average_precision")]
    queries += [("auc", o | {"max_fpr": 0.3}) for o in options]
    if kind.name == "multiclass":
        queries += [("auc", o | {"multi_class": "ovo"}) for o in options[:2]]
    for name, chosen in queries:
        truth, value = (getattr(a, name)(**chosen) for a in (exact, acc))
        lower, upper = getattr(acc, f"{name}_bounds")(**chosen)
        assert np.array_equal(np.isnan(truth), np.isnan(value))
        assert np.all(np.isnan(truth) | ((lower <= truth) & (truth <= upper))), (name, chosen)
        assert np.all(np.isnan(truth) | ((lower <= value) & (value <= upper))), (name, chosen)


@with_an_auc
def test_a_crowd_is_warned_of_and_further_passes_resolve_it(kind):
    kind = in_cells(kind)
    crowded = [(y, 0.37 + 1e-9 * s if i % 5 else s, 1) for i, (y, s, _) in enumerate(PLAIN)]
    if "softmax" in kind.name:
        crowded = [(y, s, 1) for y, s, _ in PLAIN]
    first, exact = kind.filled(crowded, max_buckets=20), kind.filled(crowded, max_buckets=None)
    with pytest.warns(streamauc.WideBoundsWarning, match=r"between .* second_pass\(\)"):
        first.auc()
    assert exact.exact
    assert not first.exact

    if "timed" in kind.name:  # rows that have passed do not come again
        return

    # The crowd fills a hundred-millionth of its cell, and a pass zooms in some ten thousand times.
    empty = streamauc.from_bytes(kind.feed(first.second_pass(), crowded).second_pass().to_bytes())
    assert empty.n == 0
    second = kind.feed(empty.copy(), crowded[:250]) + kind.feed(empty.copy(), crowded[250:])
    assert second == kind.feed(empty, crowded) == streamauc.from_bytes(second.to_bytes())
    lower, upper = second.auc_bounds()
    assert lower <= exact.auc() <= upper < lower + 1e-3
    with pytest.raises(ValueError, match="automatic pins"):
        first.merge(second)


@every_merging_kind
def test_rows_of_weight_0_and_empty_batches_change_nothing(kind):
    acc = kind.filled(PLAIN[:5])
    kind.feed(acc, [])
    kind.feed(acc, [(y, s, 0.0) for y, s, _ in PLAIN])
    assert acc == kind.filled(PLAIN[:5])


@every_merging_kind
def test_whole_weights_count_as_repeated_rows(kind):
    weighted = kind.filled([(y, s, 1.0 + i % 3) for i, (y, s, _) in enumerate(PLAIN)]).summary()
    repeated = kind.filled([row for i, row in enumerate(PLAIN) for _ in range(1 + i % 3)]).summary()
    assert weighted | {"n": 1200} == pytest.approx(repeated, abs=1e-11)


@every_kind
def test_the_callers_arrays_are_not_kept(kind):
    weighted = [(y, s, 2.0) for y, s, _ in PLAIN]
    arguments = {name: np.array(values) for name, values in kind.arguments(weighted).items()}
    acc = kind.update(kind.new(), **arguments)
    for array in arguments.values():
        array[:] = array[0] if array.dtype.kind == "U" else 7
    assert acc == kind.filled(weighted)


@every_kind
def test_an_empty_accumulator_reports_nan_with_a_warning(kind):
    with pytest.warns(streamauc.UndefinedMetricWarning):
        summary = kind.new().summary()
    rates = {"auc", "auc_lower", "auc_upper", "average_precision"}
    rates |= {"accuracy", "precision", "recall", "f1", "covers_from", "covers_until", "labelled"}
    named = [(key.partition("/")[0], value) for key, value in summary.items()]
    assert any(name in rates for name, _ in named)
    assert all(math.isnan(value) if name in rates else value == 0 for name, value in named)
    assert kind.new()


@every_kind
def test_summary_is_flat_floats_and_repr_gives_the_rows(kind):
    acc = kind.filled(PLAIN)
    assert {type(value) for value in acc.summary().values()} == {float}
    assert repr(acc).startswith(f"<{type(acc).__name__} ")
    assert " n=600 " in repr(acc)


@every_merging_kind
def test_counts_stay_exact_past_four_billion_rows(kind):
    acc = kind.filled(PLAIN[:40])
    before = acc.summary()
    for _ in range(30):
        acc.merge(acc)
    after = streamauc.from_bytes(acc.to_bytes()).summary()
    assert after["n"] == 40 * 2**30
    for name in {"auc", "average_precision", "accuracy", "f1"} & set(before):
        assert after[name] == pytest.approx(before[name], abs=1e-14)
    with pytest.raises(ValueError, match=r"2\^62 rows"):  # noqa: PT012
        for _ in range(30):
            acc.merge(acc)


@every_merging_kind
def test_a_merge_of_unlike_settings_names_the_difference_and_changes_nothing(kind):
    differences = {"ignore_label: .* and -100": {"ignore_label": -100}}
    if kind.has_buckets:
        differences[r"thresholds: \(\) and \(0.9,\)"] = {"thresholds": [0.9]}
    if hasattr(kind.new(), "pos_label"):
        differences["pos_label: None and 0"] = {"pos_label": 0}
    for named, chosen in differences.items():
        a, b, other = parts = [kind.filled(PLAIN), kind.filled(PLAIN), kind.new(**chosen)]
        before = [part.to_bytes() for part in parts]
        with pytest.raises(ValueError, match=named):
            a.merge(b, other)
        assert [part.to_bytes() for part in parts] == before


@every_merging_kind
def test_other_things_neither_merge_nor_compare_equal(kind):
    acc = kind.new()
    with pytest.raises(TypeError, match=r"merge\(\*parts\)"):
        acc.merge([acc])
    others = [other_kind.new() for other_kind in KINDS]
    stranger = next(other for other in others if type(other) is not type(acc))
    for add in (lambda: acc + 1, lambda: 1 + acc, lambda: hash(acc), lambda: acc + stranger):
        with pytest.raises(TypeError):
            add()
    assert acc != acc.to_bytes()
    assert acc != stranger


@every_kind
def test_a_state_with_a_part_missing_or_cut_short_is_refused(kind):
    data = kind.filled(PLAIN[:60], max_buckets=12).to_bytes()

    def paths(node, path=()):
        children = node.items() if isinstance(node, dict) else ()
        if isinstance(node, list) and node and isinstance(node[0], dict):
            children = [(0, node[0])]
        for key, child in children:
            yield (*path, key)
            yield from paths(child, (*path, key))

    whole, _ = container.decode(data)
    for *parents, key in paths(whole):
        state = node = container.decode(data)[0]
        for parent in parents:
            node = node[parent]
        if isinstance(node[key], np.ndarray) and node[key].size:
            node[key] = node[key][..., 1:]
        else:
            del node[key]
        with pytest.raises(streamauc.SavedStateError):
            streamauc.from_bytes(container.encode(state))


@pytest.mark.slow
def test_worker_processes_and_files_give_the_bytes_of_one_process(tmp_path):
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        for kind in map(in_cells, KINDS):
            # A kind cannot be pickled, and its `update` does not need it.
            update = partial(type(kind).update, None, kind.new(max_buckets=50))
            jobs = [
                pool.submit(update, **kind.arguments(shard))
                for shard in (PLAIN[:100], [], PLAIN[100:])
            ]
            sum(job.result() for job in jobs).save(tmp_path / "state")
            assert streamauc.load(tmp_path / "state") == kind.filled(PLAIN, max_buckets=50)


@every_merging_kind
def test_threads_may_update_and_query_one_accumulator(kind):
    kind = in_cells(kind)
    acc = kind.new(max_buckets=100)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: kind.feed(acc, PLAIN[i : i + 10]).summary(), range(0, 600, 10)))
    assert acc == kind.filled(PLAIN, max_buckets=100)


@every_kind
def test_a_copy_of_a_checkpoint_keeps_its_position(kind, tmp_path):
    kind.filled(PLAIN[:9]).save(tmp_path / "state", position={"offset": 9})
    assert streamauc.load(tmp_path / "state").copy().position == {"offset": 9}


@every_merging_kind
def test_many_parts_merge_to_the_same_bytes_in_one_call_and_as_they_come(kind):
    kind = in_cells(kind)
    parts = [kind.filled(PLAIN[i : i + 20], max_buckets=50) for i in range(0, 600, 20)]
    before, whole = [part.to_bytes() for part in parts], kind.filled(PLAIN, max_buckets=50)
    assert kind.new(max_buckets=50).merge(*parts) == streamauc.merge_all(iter(parts)) == whole
    assert [part.to_bytes() for part in parts] == before
