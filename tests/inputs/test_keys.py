"""What can be a group's key."""

import datetime as dt
import tracemalloc
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import GroupedAccumulator

random = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y": random.integers(0, 2, 900),
        "s": random.random(900),
        "day": pd.to_datetime("2025-01-30") + pd.to_timedelta(random.integers(0, 4, 900), "D"),
        "age": random.integers(0, 60, 900),
        "city": random.choice(["Rome", "Oslo"], 900),
        "id": 2**60 + random.integers(0, 2, 900),
    }
)


@pytest.mark.parametrize(
    "keys",
    [
        FRAME.day,
        FRAME.day.astype("M8[ns]"),
        FRAME.day.dt.tz_localize("Asia/Tokyo"),
        FRAME.day.dt.date,
        FRAME.day.dt.to_period("M"),
        pd.cut(FRAME.age, [-np.inf, 2.5, 10, 30, np.inf]),
        pd.cut(FRAME.day, 2, precision=0).cat.rename_categories(
            lambda i: pd.Interval(i.left.floor("s"), i.right)
        ),
        pd.Series(list(zip(FRAME.city, FRAME.day, strict=True))),
    ],
    ids=["days", "nanoseconds", "zoned", "dates", "periods", "intervals", "spans", "tuples"],
)
def test_keys_group_as_in_pandas_and_survive_saving(keys):
    even = GroupedAccumulator().update(FRAME.y[0::2], FRAME.s[0::2], groups=keys[0::2])
    odd = GroupedAccumulator().update(FRAME.y[1::2], FRAME.s[1::2], groups=keys[1::2])
    acc = streamauc.from_bytes((even + odd).to_bytes())
    groups = FRAME.groupby(keys, observed=True)
    expected = {key: roc_auc_score(group.y, group.s) for key, group in groups}
    assert pd.DataFrame(acc.by_group()).auc.tolist() == pytest.approx(list(expected.values()))
    assert {key: acc[key].auc() for key in expected} == pytest.approx(expected)
    assert [acc[key].auc() for key in acc] == pytest.approx(list(expected.values()))
    first = next(iter(expected))
    assert acc.update(1, 0.5, groups=first)[first].n == (keys == first).sum() + 1


def test_several_columns_make_tuples_however_they_come():
    pairs = list(zip(FRAME.city, FRAME.id, strict=True))
    expected = GroupedAccumulator().update(FRAME.y, FRAME.s, groups=pairs)
    assert list(expected) == sorted(set(pairs))
    two = FRAME[["city", "id"]]
    for groups in (
        tuple(pairs),
        (FRAME.city, FRAME.id.tolist()),
        two,
        pl.from_pandas(two),
        pd.MultiIndex.from_frame(two),
    ):
        assert GroupedAccumulator().update(FRAME.y, FRAME.s, groups=groups) == expected
    assert list(GroupedAccumulator().update([0, 1], [1, 2], groups=("a", "b"))) == ["a", "b"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (np.array([1, 2], "M8[ns]"), "a time to the microsecond"),
        ([("a", 1), ("a", 0.5)], "at row 1, where a key must be"),
        ([("a", 1), ("a", "b")], "at row 1, beside"),
        ([dt.date(2025, 1, 1), "a"], "at row 1, beside"),
        ([0.5, 1], "0.5 at row 0, where a key must be"),
        (("a", "b", "c"), "repeat it in a list"),
    ],
)
def test_bad_keys_are_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        GroupedAccumulator().update([0, 1], [0.1, 0.2], groups=keys)


@pytest.mark.parametrize("wrap", [lambda key: key, lambda key: (1, key)])
def test_one_long_key_in_a_list_does_not_make_the_others_take_its_room(wrap):
    keys = [wrap(key) for key in ["x" * 10_000, *map(str, range(19_999))]]
    tracemalloc.start()
    acc = GroupedAccumulator().update(np.zeros(20_000), np.zeros(20_000), groups=keys)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(acc) == 20_000
    assert peak < 20e6


def test_a_square_of_keys_is_read_by_its_form_or_refused():
    def keys(groups):
        return list(GroupedAccumulator().update([0, 1], [1, 2], groups=groups))

    rows = [("de", "ios"), ("fr", "web")]
    columns = (["de", "fr"], ["ios", "web"])
    assert keys(rows) == rows
    assert keys(columns) == rows
    assert keys([pd.Series(column) for column in columns]) == rows
    for unclear in (tuple(rows), list(columns)):
        with pytest.raises(ValueError, match="a list of tuples for the first"):
            keys(unclear)


def test_the_hour_that_comes_twice_makes_two_groups():
    first = dt.datetime(2024, 10, 27, 2, tzinfo=ZoneInfo("Europe/Berlin"))
    twice = [first, first.replace(fold=1)]
    assert len(GroupedAccumulator().update([0, 1], [1, 2], groups=twice)) == 2


def test_intervals_have_one_spelling_and_equal_those_of_pandas():
    whole = GroupedAccumulator().update(1, 1, groups=pd.Interval(0, 1))
    real = GroupedAccumulator().update(1, 1, groups=pd.Interval(0, 1.0))
    assert whole == real
    assert set(whole) == {pd.Interval(0, 1)}


def test_a_tight_limit_on_groups_is_kept_to_the_key():
    acc = GroupedAccumulator(max_groups=500)
    for key in np.random.default_rng(0).permutation(500).tolist() * 2:
        acc.update(1, 0.5, groups=str(key))
    with pytest.raises(ValueError, match="'500' at row 1"):
        acc.update([1, 1], [0.5, 0.5], groups=["7", "500"])
    assert len(acc) == 500
    assert acc.n == 1000


def test_the_error_for_too_many_groups_names_the_first_without_room():
    acc = GroupedAccumulator(max_groups=3).update(1, 0.5, groups="m")
    with pytest.raises(ValueError, match="'b' at row 4, a new group past max_groups=3"):
        acc.update([1] * 6, [0.5] * 6, groups=["z", "m", "z", "y", "b", "a"])


def test_rows_too_old_for_a_window_take_none_of_its_groups():
    window = streamauc.TimeWindow(2, 1, of=GroupedAccumulator(max_groups=1))
    window.update([1, 1], [0.5, 0.5], groups=["new", "too old"], timestamp=[10, 8])
    assert window.n == 1
    with pytest.raises(ValueError, match="max_groups=1"):
        window.update(1, 0.5, groups="just in time", timestamp=9)
