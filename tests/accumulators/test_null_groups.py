"""Rows whose key is null are a group of their own, which has the key None and comes last."""

import datetime
import pickle

import families
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import ComparisonAccumulator, GroupedAccumulator, Monitor, TimeWindow, alerts

LABELS = [0, 1, 0, 1]
SCORES = [0.2, 0.3, 0.9, 0.6]
DAY = datetime.datetime(2025, 1, 1)
HUGE = 2**60 + 1

#: Each makes a column from a list that has the key twice and then None twice.
COLUMNS = {
    "list": ("a", list),
    "list with NaN": ("a", lambda keys: [key or float("nan") for key in keys]),
    "list with NA": (7, lambda keys: [key or pd.NA for key in keys]),
    "list with NaT": (DAY, lambda keys: [key or pd.NaT for key in keys]),
    "floats": (7, lambda keys: np.array(keys, float)),
    "datetime64": (DAY, lambda keys: np.array(keys, "M8[ns]")),
    "pandas text": ("a", pd.Series),
    "pandas categories": ("a", lambda keys: pd.Series(keys, dtype="category")),
    "pandas integers": (HUGE, lambda keys: pd.Series(keys, dtype="Int64")),
    "pandas zoned": (DAY, lambda keys: pd.Series(keys).dt.tz_localize("UTC")),
    "polars text": ("a", pl.Series),
    "polars categories": ("a", lambda keys: pl.Series(keys, dtype=pl.Categorical)),
    "polars integers": (HUGE, pl.Series),
    "polars bools": (True, pl.Series),
    "polars times": (DAY, pl.Series),
    "arrow text": ("a", pa.array),
    "arrow views": ("a", lambda keys: pa.array(keys, pa.string_view())),
    "arrow from polars": (
        "a",
        lambda keys: pa.chunked_array(pl.Series(keys, dtype=pl.Categorical)),
    ),
    "arrow integers": (HUGE, pa.array),
    "arrow dictionary": (HUGE, lambda keys: pa.array(keys).dictionary_encode()),
}


@pytest.mark.parametrize("repeats", [1, 400])
@pytest.mark.parametrize("name", COLUMNS)
def test_every_sort_of_null_is_the_group_none(name, repeats):
    key, make = COLUMNS[name]
    column = make([None, None, key, key] * repeats)
    labels = LABELS * repeats
    scores = SCORES * repeats
    acc = GroupedAccumulator().update(labels, scores, groups=column)
    assert list(acc) == [key, None]
    assert (acc[key].auc(), acc[None].auc(), acc[np.nan].auc()) == (0, 1, 1)

    pairs = GroupedAccumulator().update(labels, scores, groups=(column, np.ones(len(labels))))
    assert list(pairs) == [(key, 1), (None, 1)]
    only_nulls = GroupedAccumulator().update(labels[:2], scores[:2], groups=column[:2])
    assert list(only_nulls) == [None]
    for weights, keys in (
        ([1, 0, 0, 0], [None]),
        ([0, 1, 1, 0], [key, None]),
        ([0, 0, 1, 1], [key]),
    ):
        assert list(acc.reset().update(labels, scores, weights * repeats, groups=column)) == keys


def test_a_value_that_is_no_key_does_not_find_the_null_group():
    acc = GroupedAccumulator().update(LABELS, SCORES, groups=None)
    assert None in acc
    assert not any(key in acc for key in (0.5, "a", (None,), object(), ()))


PARTS = st.tuples(st.sampled_from([None, -1, 5]), st.sampled_from([None, "", "b"]))


@given(
    st.one_of(
        st.lists(st.sampled_from([None, -1, 0, 2**70]), min_size=1),
        st.lists(st.sampled_from([None, "", "b"]), min_size=1),
        st.lists(PARTS, min_size=3),
    ),
    st.sampled_from([None, streamauc.ConfusionMatrix()]),
)
def test_null_groups_sort_merge_and_save_as_any_others(keys, template):
    # A tight limit makes each batch look its keys up.
    empty = GroupedAccumulator(of=template, max_groups=len(set(keys)))
    whole = empty.copy().update([1] * len(keys), [1] * len(keys), groups=keys)
    rows = [key if isinstance(key, tuple) else (key,) for key in set(keys)]
    expected = sorted(rows, key=lambda row: [(part is None, part) for part in row])
    assert [key if isinstance(key, tuple) else (key,) for key in whole] == expected
    assert [whole[key].n for key in whole] == [keys.count(key) for key in whole]

    singly = empty.copy()
    for key in reversed(keys):
        singly.update(1, 1, groups=key)
    merged = streamauc.merge_all(empty.copy().update(1, 1, groups=key) for key in keys)
    assert singly == merged == whole == pickle.loads(pickle.dumps(whole))


@pytest.mark.parametrize(
    "keys", [[None, 1, "a"], [(None, "a"), (1, None), ("b", "a")], [None, (1, None), 1]]
)
def test_a_null_does_not_let_other_sorts_mix(keys):
    with pytest.raises(ValueError, match=r"at row 2.*alike"):
        GroupedAccumulator().update([1] * 3, [1] * 3, groups=pd.Series(keys, dtype=object))
    parts = [GroupedAccumulator().update(1, 1, groups=key) for key in keys]
    with pytest.raises(ValueError, match="alike"):
        sum(parts)
    acc = parts[0].update(1, 1, groups=keys[1])
    for holder in (acc, acc.copy()):
        with pytest.raises(ValueError, match="alike"):
            holder.update(1, 1, groups=keys[2])

    with Monitor(TimeWindow(60, 10, of=GroupedAccumulator())) as monitor:
        for key in keys[:2]:
            monitor.log_row(None, 0.5, 1, group=key)
        with pytest.raises(ValueError, match="alike"):
            monitor.log_row(None, 0.5, 1, group=keys[2])
        assert monitor.window.n == 2


def test_two_processes_cannot_fill_in_a_null_differently(tmp_path):
    def opened():
        return Monitor(TimeWindow(60, 10, of=GroupedAccumulator()), store=tmp_path / "db")

    with opened() as first, opened() as second:
        first.log_row(None, 0.5, 1, group=None)
        second.log_row(None, 0.5, 1, group=None)
        first.log_row(None, 0.5, 1, group=7)
        with pytest.raises(ValueError, match="alike"):
            second.log_row(None, 0.5, 1, group="a")


def test_the_null_group_is_in_tables_gaps_and_coarser_groups():
    keys = [("de", None), ("de", None), (None, "web"), (None, "web")]
    acc = GroupedAccumulator().update(LABELS, SCORES, groups=keys)
    table = pl.DataFrame(acc.by_group()).select("group_0", "group_1", "auc")
    assert table.rows() == [("de", None, 1), (None, "web", 0)]
    assert acc.regroup(lambda key: key[0]).gap("de", None).value == 1


@pytest.mark.parametrize("key", ["a", 7, DAY])
@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_the_null_group_is_a_null_in_parquet(library, key, tmp_path):
    acc = GroupedAccumulator().update(LABELS, SCORES, groups=[None, None, key, key])
    columns = acc.by_group(threshold=0.5)
    path = tmp_path / "groups.parquet"
    if library == "pandas":
        pd.DataFrame(columns).to_parquet(path)
    elif library == "polars":
        pl.DataFrame(columns).write_parquet(path)
    else:
        pq.write_table(pa.table(columns), path)
    assert pl.read_parquet(path).select("group", "auc").rows() == [(key, 0), (None, 1)]


def test_pandas_rounds_no_huge_key_beside_a_null():
    acc = GroupedAccumulator().update(LABELS, SCORES, groups=[None, None, HUGE, HUGE])
    assert int(pd.DataFrame(acc.by_group())["group"][0]) == HUGE


def test_a_gap_treats_the_null_group_as_a_named_one():
    labels, scores = families.draw("balanced", 300)
    with_null = GroupedAccumulator().update(labels, scores, groups=["a", "a", None] * 100)
    named = GroupedAccumulator().update(labels, scores, groups=["a", "a", "b"] * 100)
    assert with_null.gap(None, "a") == named.gap("b", "a")
    at_median = {"metric": "recall", "threshold": np.median(scores)}
    assert with_null.gap("a", np.nan, **at_median) == named.gap("a", "b", **at_median)


def test_regroup_takes_and_gives_null_keys():
    def grouped(keys):
        return GroupedAccumulator().update(LABELS, SCORES, groups=keys)

    acc = grouped(["de", "fr", "us", None])
    assert acc.regroup({"de": "eu", "fr": "eu"}.get) == grouped(["eu", "eu", None, None])
    assert acc.regroup(lambda key: key or "us") == grouped(["de", "fr", "us", "us"])


def test_the_null_group_has_pins_of_its_own_in_a_second_pass():
    labels, scores = families.draw("balanced", 4000)
    keys = ["a", None] * 2000
    first = GroupedAccumulator(max_buckets=16, adaptive=False).update(labels, scores, groups=keys)
    second = first.second_pass().update(labels, scores, groups=keys)
    restored = streamauc.from_bytes(second.to_bytes())
    assert restored + second == second + second
    for rows, part in ((restored[None], slice(1, None, 2)), (restored.overall(), slice(None))):
        lower, upper = streamauc.from_bytes(rows.to_bytes()).auc_bounds()
        assert lower <= roc_auc_score(labels[part], scores[part]) <= upper


@pytest.mark.parametrize(
    "clusters",
    [
        [1, 1, None, 2],
        np.array([1, 1, np.nan, 2]),
        pl.Series(["a", "a", None, "b"]),
        ([1, 1, None, 2], list("abcd")),
        pd.Series([(1, 1), (1, 1), (None, 2), (2, 2)]),
    ],
)
def test_a_null_cluster_is_refused(clusters):
    acc = ComparisonAccumulator(["a"])
    with pytest.raises(streamauc.InputError, match=r"clusters has 1 NaN or null value, at row 2"):
        acc.update(LABELS, SCORES, clusters=clusters)
    assert acc.update(LABELS, SCORES, [1, 1, 0, 1], clusters=clusters).n == 3


def test_a_windows_history_has_the_null_group():
    window = TimeWindow(60, 10, of=GroupedAccumulator())
    window.update(LABELS, SCORES, groups=[None, None, 7, 7], timestamp=0)
    assert window.history(group=None)["auc"][-1] == 1
    assert window.history()["auc"][-1] == 0.5


def test_only_a_window_of_groups_takes_none_for_a_group():
    with Monitor(TimeWindow(60, 10)) as monitor:
        monitor.log_row(None, 0.5, 1, group=None)
        assert monitor.window.n == 1
    with Monitor(TimeWindow(60, 10, of=GroupedAccumulator())) as monitor:
        with pytest.raises(ValueError, match="pass a group"):
            monitor.log_row(None, 0.5, 1)
        monitor.log_predictions([1, 2], [0.2, 0.3], groups=None)
        monitor.log_labels([1, 2], [0, 1])
        assert monitor.window.snapshot()[None].auc() == 1


def test_a_monitor_judges_the_null_group_apart_from_all_rows():
    from prometheus_client import CollectorRegistry

    from streamauc.integrations.prometheus import Collector

    random = np.random.default_rng(0)
    keys = np.array([None] * 200 + ["a"] * 3800)
    labels = np.arange(4000) % 2

    def healthy_scores():
        return random.normal(2.0 * labels)

    events = []
    rules = [
        alerts.AucBelow(0.7, per_group=True, name="each", on_fire=events.append),
        alerts.AucBelow(0.7, name="all"),
        alerts.ScoreDrift(per_group=True, name="drift", min_rows=100),
    ]
    reference = GroupedAccumulator().update(labels, healthy_scores(), groups=keys)
    window = TimeWindow(7200, 3600, of=GroupedAccumulator())
    with Monitor(window, alerts=rules, reference=reference) as monitor:
        for hour in range(3):
            scores = healthy_scores()
            scores[:200] = -3 - scores[:200]
            ids = np.arange(4000) + 4000 * hour
            monitor.log_predictions(ids, scores, groups=keys, timestamp=3600 * hour)
            monitor.log_labels(ids, labels, timestamp=3600 * hour)
        monitor.check_alerts()
        with streamauc.from_bytes(monitor.to_bytes()) as restored:
            assert restored == monitor
            for each in (monitor, restored):
                assert each.firing_groups == {"each": [None], "drift": [None]}
                assert each.alert_states["all"] == "ok"
                history = each.history(group=None)
                assert history["auc"][-1] == pytest.approx(
                    roc_auc_score(labels[:200], scores[:200])
                )
        registry = CollectorRegistry()
        registry.register(Collector(monitor))
        series = {"alert": "each", "group": "(null)"}
        assert registry.get_sample_value("streamauc_alert_firing_group", series) == 1
    assert [event.group for event in events] == [None]
    assert "firing for the null group" in events[0].message
