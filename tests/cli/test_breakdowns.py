"""Figures by group, period and class, and which of them stand out."""

import numpy as np
import pandas as pd
import pytest
from command import figures, refusal, run, written
from sklearn.metrics import roc_auc_score

from streamauc import BinaryAccumulator
from streamauc._cli.rendering import standing

_random, SIZE = np.random.default_rng(0), 6000
Y, CLASS = _random.integers(0, 2, SIZE), _random.integers(0, 3, SIZE)
ROWS = pd.DataFrame(
    {
        "label": Y,
        "city": _random.choice(["Oslo", "Lima", "Bath", ""], SIZE),
        "kind": _random.integers(1, 3, SIZE),
        "t": pd.Timestamp("1969-03-05") + pd.to_timedelta(_random.integers(0, 18_000, SIZE), "h"),
    }
)
ROWS["score"] = _random.normal(Y * np.where(ROWS.city == "Lima", 0.5, 1.5))


def aucs_by(keys):
    return {key: roc_auc_score(own.label, own.score) for key, own in ROWS.groupby(keys)}


def test_groups_of_several_columns_and_of_empty_cells():
    ROWS.to_csv("rows.csv")
    found = figures("rows.csv", "--by", "city", "--by", "kind")
    assert found == figures("rows.csv", "--by", "city,kind")
    ours = {(row["group"][0], int(row["group"][1])): row["auc"] for row in found["by_group"]}
    assert ours == pytest.approx(aucs_by(["city", "kind"]))
    assert found["n"] == SIZE
    assert "(empty), 2" in run("report", "rows.csv", "--by", "city,kind").stdout
    assert figures("rows.csv", "--by", "city", "--drop-missing")["n"] == (ROWS.city != "").sum()


@pytest.mark.parametrize(
    ("flags", "period"),
    [
        *(("1mo", "M"), ("1q", "Q"), ("3mo", "Q"), ("1y", "Y")),
        *(("1w", "W-WED"), ("1w --week-start Monday", "W-SUN")),
    ],
)
def test_periods_of_the_calendar(flags, period):
    ROWS.to_parquet("rows.parquet")
    found = figures("rows.parquet", "--time", "t", "--every", *flags.split())["by_time"]
    expected = aucs_by(ROWS.t.dt.to_period(period).dt.start_time)
    assert {pd.Timestamp(row["time"][:-1]): row["auc"] for row in found} == pytest.approx(expected)


def test_periods_that_make_no_sense_are_refused():
    flags = "report", written("label,score,t\n0,1,2024-01-01\n"), "--time", "t", "--every"
    assert "1mo" in refusal(*flags, "monthly")
    assert "above 0" in refusal(*flags, "0mo")
    assert "whole weeks" in refusal(*flags, "1mo", "--week-start", "monday")


def test_several_classes_by_group_and_time():
    logits = _random.normal(np.eye(3)[CLASS] * np.where(ROWS[["city"]] == "Lima", 0.3, 2))
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    ROWS.assign(label=CLASS, score=scores.tolist()).to_parquet("rows.parquet")
    found = figures("rows.parquet", "--by", "city", "--time", "t", "--every", "1y")
    for name, keys in (("by_group", ROWS.city), ("by_time", ROWS.t.dt.year)):
        parts = (keys == key for key in sorted(set(keys)))
        expected = [roc_auc_score(CLASS[own], scores[own], multi_class="ovr") for own in parts]
        assert [row["auc"] for row in found[name]] == pytest.approx(expected)
    assert [row["group"] for row in found["by_group"] if row["stands_out"]] == ["Lima"]
    mistakes = pd.crosstab(CLASS, scores.argmax(axis=1)).to_numpy() * ~np.eye(3, dtype=bool)
    worst = found["confusions"][0]
    assert worst["rows"] == mistakes[worst["true"], worst["predicted"]] == mistakes.max()


def test_the_weak_group_is_named_and_a_tiny_one_is_not():
    tiny = pd.DataFrame({"label": [0, 0, 1, 1], "score": [4, 3, 2, 1], "city": "Hamlet"})
    pd.concat([ROWS, tiny]).to_csv("rows.csv")
    rows = figures("rows.csv", "--by", "city")["by_group"]
    assert {row["group"]: row["stands_out"] for row in rows if row["stands_out"]} == {
        "Lima": "lower"
    }
    assert [row["group"] for row in rows if row["few_rows"]] == ["Hamlet"]
    assert "weakest group beyond noise is Lima" in run("report", "rows.csv", "--by", "city").stdout


def test_no_all_clear_is_given_that_the_rows_do_not_earn():
    def said(rows, *flags):
        rows.to_parquet("rows.parquet")
        return run("report", "rows.parquet", "--by", "city", *flags).stdout

    assert "is Lima" in said(ROWS.assign(w=np.where(Y, 1, 1000)), "--weight", "w")
    mostly_weak = ROWS.assign(score=_random.normal(Y * np.where(ROWS.city == "Bath", 2, 0.3)))
    assert "stronger beyond noise in Bath" in (text := said(mostly_weak))
    assert "No group is weaker" not in text
    users = np.where(ROWS.city == "Lima", 0, ROWS.index)
    assert "Only 3 of the 4" in said(ROWS.assign(user=users), "--cluster", "user")
    steady = ROWS.assign(steady=_random.normal(Y * 2))
    assert "score is weak beyond noise in the group Lima" in said(steady, "--score", "score,steady")


@pytest.mark.parametrize(("groups", "share", "shift"), [(2, 0.5, 1), (25, 0.5, 1), (25, 0.1, 3)])
def test_equal_groups_are_seldom_marked(groups, share, shift):
    random, marked, runs = np.random.default_rng(1), 0, 100
    for _ in range(runs):
        labels = (random.random(size) < share for size in random.integers(30, 600, groups))
        each = [BinaryAccumulator().update(y, random.normal(shift * y)) for y in labels]
        rows = [acc.figures() for acc in each]
        standing.mark(rows, [[standing.Noise.of(a.figures(), a.effective_rows())] for a in each])
        marked += any(row["stands_out"] for row in rows)
    assert marked <= standing.FALSE_MARKS * runs


def test_the_equal_error_rate_ks_and_gains():
    found = figures(written("label,score\n0,1\n0,2\n1,3\n0,4\n1,5\n0,6\n1,7\n1,8\n"))
    assert (found["eer"], found["ks"]) == (0.25, 0.5)
    assert [row["gain"] for row in found["gains"]] == [0.25, 0.5, 0.5, 0.75, 0.75, 1, 1, 1]
    text = run("report", "rows.csv").stdout
    assert all(title in text for title in ("Equal error rate", "KS statistic", "Gains and lift"))
