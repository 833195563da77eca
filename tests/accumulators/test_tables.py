"""Results go into pandas, Polars and Parquet as they are, and groups can be made coarser."""

import datetime

import families
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from kinds import BY_NAME
from pyarrow import parquet

from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    ConfusionIntervals,
    GroupedAccumulator,
    Monitor,
    MulticlassAccumulator,
    TimeWindow,
)

Y, SCORES = families.draw("balanced", 600)
WEIGHTS = np.random.default_rng(0).lognormal(size=600)
COUNTRY = np.array(["de", "fr", "it"])[np.arange(600) % 3]
DEVICE = np.arange(600) % 2
DAY = datetime.datetime(2025, 3, 1)


def grouped(groups=(COUNTRY, DEVICE), weights=None):
    return GroupedAccumulator().update(Y, SCORES, weights, groups=groups)


def through_parquet(columns, folder):
    """Write the columns with each library, and return each file as a dict of lists."""
    pd.DataFrame(columns).to_parquet(folder / "pandas")
    pl.DataFrame(columns).write_parquet(folder / "polars")
    parquet.write_table(pa.table(columns), folder / "arrow")
    return [parquet.read_table(folder / name).to_pydict() for name in ("pandas", "polars", "arrow")]


def compared(acc, **options):
    return acc.update(Y, {"old": SCORES, "new": SCORES + Y / 10}, **options)


def monitor_history():
    monitor = Monitor(TimeWindow(30, 10))
    monitor.log_predictions(range(600), SCORES, timestamp=np.arange(600) // 20)
    monitor.log_labels(range(600), Y, timestamp=30)
    return monitor.history()


TIMES = 20 * DEVICE
TABLES = {
    "groups": lambda: grouped().by_group(threshold=0.5),
    "no groups": lambda: GroupedAccumulator().by_group(threshold=0.5),
    "groups of models": lambda: compared(
        GroupedAccumulator(of=ComparisonAccumulator(["old", "new"])), groups=(COUNTRY, DEVICE)
    ).by_group(threshold=0.5),
    "history": lambda: TimeWindow(30, 10).update(Y, SCORES, timestamp=TIMES).history(),
    "history of models": lambda: compared(
        TimeWindow(30, 10, of=ComparisonAccumulator(["old", "new"])), timestamp=TIMES
    ).history(),
    "history of a monitor": monitor_history,
    "roc_band": lambda: grouped().overall().roc_band(),
    "pr_band": lambda: grouped().overall().pr_band(),
    "roc_curve": lambda: grouped().overall().roc_curve().columns(),
    "pr_curve": lambda: grouped().overall().pr_curve().columns(),
    "proven_rates": lambda: grouped().overall().proven_rates(),
    "gains": lambda: grouped().overall().gains(),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_comes_back_from_parquet_with_every_value(name, tmp_path):
    columns = TABLES[name]()
    for read in through_parquet(columns, tmp_path):
        assert list(read) == list(columns)
        for column, values in columns.items():
            # pandas writes NaN as null.
            np.testing.assert_array_equal(np.array(read[column], values.dtype), values)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ([(DAY, "a"), (DAY, "b")], {"group_0": [DAY, DAY], "group_1": ["a", "b"]}),
        (pd.cut([1, 7], [0, 5, 10]), {"group": ["(0, 5]", "(5, 10]"]}),
        (pd.PeriodIndex(["2025-01", "2025-02"], freq="M"), {"group": ["2025-01", "2025-02"]}),
        ([1, 2**64 - 1], {"group": [1, 2**64 - 1]}),
        ([-1, 2**70], {"group": ["-1", str(2**70)]}),
    ],
)
def test_each_part_of_any_key_is_a_column_that_parquet_takes(keys, expected, tmp_path):
    columns = GroupedAccumulator().update([0, 1], [0.1, 0.2], groups=keys).by_group()
    for read in through_parquet(columns, tmp_path):
        assert {name: read[name] for name in expected} == expected


def test_names_are_those_of_the_keys_columns():
    columns = grouped().by_group(names=["country", "device"])
    assert list(columns)[:3] == ["country", "device", "n"]
    assert list(zip(columns["country"], columns["device"], strict=True)) == list(grouped())
    assert grouped(COUNTRY).by_group(names="country")["country"].tolist() == ["de", "fr", "it"]


@pytest.mark.parametrize("names", ["country", ["a", "a"], ["a", 1], ["country", "auc"]])
def test_names_that_do_not_fit_are_refused(names):
    with pytest.raises(ValueError, match="names"):
        grouped().by_group(names=names)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_groups_row_has_what_the_group_itself_gives(weighted):
    # Groups of all sizes, from one row to more than the budget, take different paths.
    y, scores = families.draw("balanced", 12_000)
    groups = np.searchsorted([1, 3, 10, 40, 300, 2000], np.arange(12_000), side="right")
    weights = np.random.default_rng(0).lognormal(size=12_000) if weighted else None
    acc = GroupedAccumulator(max_buckets=8192).update(y, scores, weights, groups=groups)
    columns = acc.by_group(threshold=0.5, level=0.9)
    for row, key in enumerate(acc):
        group = acc[key]
        expected = {}
        if group.positives and group.negatives:
            expected["ci_lower"], expected["ci_upper"] = group.auc_ci(0.9)
        for rate in ConfusionIntervals._fields:
            lower, upper = getattr(group.confusion_ci(0.5, 0.9), rate)
            expected[rate] = getattr(group.confusion(0.5), rate)
            expected[f"{rate}_ci_lower"] = lower
            expected[f"{rate}_ci_upper"] = upper
        found = {name: columns[name][row] for name in expected}
        assert found == pytest.approx(expected, nan_ok=True)
    assert np.isnan(columns["ci_lower"][0])


def test_groups_and_panes_of_models_have_each_models_interval():
    template = ComparisonAccumulator(["old", "new"])
    users = np.arange(600) // 10
    groups = compared(GroupedAccumulator(of=template), groups=DEVICE, clusters=users)
    window = compared(TimeWindow(30, 10, of=template), timestamp=TIMES, clusters=users)
    expected = groups[1].interval(model="new", level=0.9).lower
    assert groups.by_group(level=0.9)["ci_lower/new"][1] == expected
    assert window.history(level=0.9)["ci_lower/new"][-1] == expected
    recall = groups[1].interval("recall", model="old", threshold=0.5)
    assert groups.by_group(threshold=0.5)["recall_ci_upper/old"][1] == recall.upper


def test_without_a_level_there_are_no_intervals():
    columns = grouped().by_group(threshold=0.5, level=None)
    assert "precision" in columns
    assert not [name for name in columns if "ci_" in name]


def test_groups_of_classes_have_no_threshold():
    with pytest.raises(TypeError, match="a threshold needs groups of two classes"):
        GroupedAccumulator(of=MulticlassAccumulator(3)).by_group(threshold=0.5)


# Coarser groups


@pytest.mark.parametrize("name", ["binary", "softmax", "matrix", "comparison", "compared-softmax"])
def test_regrouping_gives_the_bytes_of_rows_that_came_with_the_new_keys(name):
    kind = BY_NAME[name].by_group()
    arguments = kind.arguments([(int(y), float(s), 1) for y, s in zip(Y, SCORES, strict=True)])
    fine = kind.update(kind.new(), **arguments | {"groups": (COUNTRY, DEVICE)})
    before = fine.to_bytes()
    coarse = kind.update(kind.new(), **arguments | {"groups": COUNTRY})
    assert fine.regroup(lambda key: key[0]).to_bytes() == coarse.to_bytes()
    assert fine.to_bytes() == before


@pytest.mark.parametrize("weighted", [False, True])
def test_small_and_large_groups_regroup_together_and_go_on_counting(weighted):
    y, scores = families.draw("balanced", 60_000)
    users = np.where(np.arange(60_000) < 30_000, np.arange(60_000) % 3, np.arange(60_000) // 5)
    weights = np.random.default_rng(0).lognormal(size=60_000) if weighted else None

    def counted(groups):
        acc = GroupedAccumulator(max_buckets=4096, adaptive=False)
        return acc.update(y, scores, weights, groups=groups)

    found = counted(users).regroup(lambda user: user % 2).update([1], [0.5], groups=7)
    expected = counted(users % 2).update([1], [0.5], groups=7)
    for name, column in expected.by_group().items():
        assert found.by_group()[name] == pytest.approx(column, nan_ok=True)


def test_regrouping_keeps_the_labels():
    acc = GroupedAccumulator(pos_label="spam").update(["spam", "ham"], [2, 1], groups=[1, 2])
    together = acc.regroup(lambda key: "all")
    assert together["all"] == BinaryAccumulator(pos_label="spam").update(["spam", "ham"], [2, 1])
    with pytest.raises(ValueError, match="eggs"):
        together.update(["eggs"], [0.5], groups="all")


@pytest.mark.parametrize("function", [{"de": "eu"}, lambda key: 0.5, lambda key: key[key[1]]])
def test_a_function_that_gives_no_keys_is_refused(function):
    with pytest.raises((TypeError, ValueError), match="function"):
        grouped().regroup(function)
