import collections

import numpy as np
import pandas as pd
import polars as pl
import pytest
import strategies
from sklearn import metrics

import streamauc
from streamauc import BinaryAccumulator, GroupedAccumulator


def draw(rows, groups):
    """Groups of very unequal sizes."""
    random = np.random.default_rng(0)
    y = random.integers(0, 2, rows)
    keys = (groups ** random.random(rows)).astype(int) * 1_000_003
    return y, random.standard_normal(rows) + y, random.exponential(size=rows), keys


@pytest.mark.parametrize("weighted", [False, True])
def test_every_group_and_every_mean_matches_scikit_learn(weighted):
    y, s, w, keys = draw(900, 150)
    s, w = s.round(1), w if weighted else np.ones(900)
    acc = GroupedAccumulator().update(y, s, w if weighted else None, groups=keys)
    frame = pd.DataFrame({"y": y, "s": s, "w": w, "key": keys})
    both = [g for _, g in frame.groupby("key") if g.y.nunique() == 2]
    aucs = [metrics.roc_auc_score(g.y, g.s, sample_weight=g.w) for g in both]
    for average, weights in [
        ("macro", None),
        ("weighted", [g.w.sum() for g in both]),
        ("positives", [g.w @ g.y for g in both]),
    ]:
        assert acc.auc(average=average) == pytest.approx(np.average(aucs, weights=weights))
    partial = [metrics.roc_auc_score(g.y, g.s, sample_weight=g.w, max_fpr=0.3) for g in both]
    assert acc.auc(max_fpr=0.3) == pytest.approx(np.mean(partial))

    table = pd.DataFrame(acc.by_group())
    assert table.group.tolist() == list(acc) == sorted(set(keys))
    assert table.n.tolist() == frame.groupby("key").size().tolist()
    scored = table.dropna()
    assert scored.auc.tolist() == pytest.approx(aucs)
    expected = [metrics.average_precision_score(g.y, g.s, sample_weight=g.w) for g in both]
    assert scored.average_precision.tolist() == pytest.approx(expected)
    assert acc.average_precision() == pytest.approx(table.average_precision.mean())
    summary = acc.summary()
    assert summary["groups"] == len(acc) == len(table)
    assert summary["groups_left_out"] == len(acc) - len(both) > 0


@pytest.mark.parametrize("budget", [50, 6000, None])
def test_each_group_and_the_whole_are_the_binary_accumulators_of_their_rows(budget):
    y, s, _, keys = draw(100_000, 40)
    s[keys == keys.min()] = s[keys == keys.min()].round()
    chosen = {"max_buckets": budget, "thresholds": [0.3], "adaptive": False}
    acc = GroupedAccumulator(**chosen)
    for part in np.array_split(np.arange(len(y)), [10, 20_000, 30_000]):
        acc = streamauc.from_bytes(acc.update(y[part], s[part], groups=keys[part]).to_bytes())
    assert acc == GroupedAccumulator(**chosen).update(y, s, groups=keys)
    assert acc.overall() == BinaryAccumulator(**chosen).update(y, s)
    for key in acc:
        assert acc[key] == BinaryAccumulator(**chosen).update(y[keys == key], s[keys == key])
    assert acc.n_buckets == sum(acc[key].n_buckets for key in acc)


@pytest.mark.parametrize("first_weighted", [0, 1, 3], ids=["weights", "later", "none"])
def test_large_groups_take_more_rows_on_threads(first_weighted):
    y, s, w, keys = draw(240_000, 6)
    acc = GroupedAccumulator(max_buckets=5000)
    with strategies.three_threads():
        for turn, part in enumerate(np.split(np.arange(len(y)), 3)):
            weights = w[part] if turn >= first_weighted else None
            if weights is None:
                w[part] = 1
            assert len(acc.update(y[part], s[part], weights, groups=keys[part])) == 5
    opened = streamauc.from_bytes(acc.to_bytes())
    for key in opened:
        in_group = keys == key
        exact = metrics.roc_auc_score(y[in_group], s[in_group], sample_weight=w[in_group])
        lower, upper = opened[key].auc_bounds()
        assert lower <= exact <= upper < lower + 0.002
        assert opened[key].n == in_group.sum()
        assert opened[key].positives == pytest.approx(w[in_group] @ y[in_group])


def test_keys_in_any_container_or_one_for_the_batch():
    y, s, names = [0, 1, 1, 0], [0.1, 0.2, 0.3, 0.4], ["é", "é", "b", "b"]
    expected = (
        GroupedAccumulator().update(y[:2], s[:2], groups="é").update(y[2:], s[2:], groups="b")
    )
    for keys in (names, np.array(names), pd.Series(names, dtype="category"), pl.Series(names)):
        assert GroupedAccumulator().update(y, s, groups=keys) == expected
    assert pl.DataFrame(expected.by_group())["group"].to_list() == ["b", "é"]
    assert "b" in expected
    assert "c" not in expected
    with pytest.raises(KeyError, match="'c'"):
        expected["c"]


def test_64_bit_ids_stay_apart():
    keys = np.array([2**64 - 1, 2**64 - 2], np.uint64).repeat(50)
    acc = GroupedAccumulator().update(np.arange(100) % 2, np.ones(100), groups=keys)
    assert streamauc.from_bytes(acc.to_bytes()).by_group()["group"].tolist() == sorted(set(keys))
    with pytest.raises(ValueError, match="too large for float64"):
        acc.update([0], [0.5], groups=keys[:1].astype(float))


def test_ignored_rows_make_no_group():
    acc = GroupedAccumulator(ignore_label=-1).update([-1, 1], [0.1, 0.2], groups=[None, "a"])
    assert list(acc.update(-1, 0.3, groups="b")) == ["a"]
    with pytest.warns(streamauc.UndefinedMetricWarning, match="no group has both classes"):
        assert np.isnan(acc.auc())


def test_too_many_groups_are_refused_in_a_batch_and_in_a_merge():
    acc = GroupedAccumulator(max_groups=3).update([0, 1], [0.1, 0.2], groups=[1, 2])
    other = GroupedAccumulator(max_groups=3).update([0, 1], [0.1, 0.2], groups=[3, 4])
    before = acc.to_bytes()
    with pytest.raises(ValueError, match="4 at row 1, a new group past max_groups=3; raise"):
        acc.update([0, 1], [0.1, 0.2], groups=[3, 4])
    with pytest.raises(ValueError, match=r"cannot merge.*max_groups=3"):
        acc.merge(other)
    assert acc.to_bytes() == before


@pytest.mark.parametrize(
    ("keys", "message"),
    [([1, "1"], "all strings or all numbers"), ([1], "groups has shape"), ([1, 0.5], "key must")],
)
def test_bad_keys(keys, message):
    with pytest.raises(ValueError, match=message):
        GroupedAccumulator().update([0, 1], [0.1, 0.2], groups=keys)


def test_scattered_integer_keys_keep_their_groups_across_types_and_refusals():
    random = np.random.default_rng(0)
    ids = random.integers(-(2**63), 2**63, 300)
    acc, expected = GroupedAccumulator(max_groups=600), collections.Counter()
    for dtype in (np.int64, np.int64, np.uint64, np.uint64, np.int64):
        keys = random.choice(ids, 2000).astype(dtype)
        # Long enough that its first piece meets new keys before its last is refused.
        refused = np.resize(ids[:100] + 1, 70_000).astype(dtype)
        with pytest.raises(ValueError, match="NaN"):
            acc.update(np.zeros(70_000), np.append(np.zeros(69_999), np.nan), groups=refused)
        acc.update(np.zeros(2000), np.zeros(2000), groups=keys)
        expected.update(keys.tolist())
    assert {key: acc[key].n for key in acc} == expected


@pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")
def test_a_large_group_of_one_part_is_cut_to_the_smaller_budget_of_a_merge():
    labels = np.arange(500) % 2
    scores = np.linspace(0.01, 0.99, 500)

    def filled(max_buckets):
        acc = GroupedAccumulator(max_buckets=max_buckets, adaptive=False)
        return acc.update(labels, scores, groups="a")

    assert filled(100) + GroupedAccumulator(max_buckets=20, adaptive=False) == filled(20)
