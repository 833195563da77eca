"""Metrics by group, period and class, and which of them stand out."""

import numpy as np
import pandas as pd
import pytest
from command import json_of, refusal, run, written
from sklearn.metrics import roc_auc_score

from streamauc import MulticlassAccumulator

SIZE = 6000


def make_rows():
    """The model is weak in Lima. The times run for two years, from before the epoch."""
    random = np.random.default_rng(0)
    hours = pd.to_timedelta(random.integers(0, 18_000, SIZE), "h")
    rows = pd.DataFrame(
        {
            "label": random.integers(0, 2, SIZE),
            "city": random.choice(["Oslo", "Lima", "Bath", ""], SIZE),
            "kind": random.integers(1, 3, SIZE),
            "t": pd.Timestamp("1969-03-05") + hours,
        }
    )
    rows["score"] = random.normal(rows.label * np.where(rows.city == "Lima", 0.5, 1.5))
    return rows


ROWS = make_rows()


def aucs_by(keys):
    return {key: roc_auc_score(part.label, part.score) for key, part in ROWS.groupby(keys)}


def scores_shifted_by(shift):
    return np.random.default_rng(1).normal(ROWS.label * shift)


def text_by_city(rows, *flags):
    rows.to_parquet("rows.parquet")
    return run("report", "rows.parquet", "--by", "city", *flags).stdout


def test_groups_of_several_columns_and_of_empty_values():
    ROWS.to_csv("rows.csv")
    report = json_of("rows.csv", "--by", "city", "--by", "kind")
    assert report == json_of("rows.csv", "--by", "city,kind")
    aucs = {(row["group"][0], int(row["group"][1])): row["auc"] for row in report["by_group"]}
    by_pandas = aucs_by(["city", "kind"])
    expected = {(city or None, kind): auc for (city, kind), auc in by_pandas.items()}
    assert aucs == pytest.approx(expected)
    assert report["n"] == SIZE
    assert "(empty), 2" in run("report", "rows.csv", "--by", "city,kind").stdout
    assert json_of("rows.csv", "--by", "city", "--drop-missing")["n"] == (ROWS.city != "").sum()


def test_the_auc_pools_the_groups_and_has_their_mean_beside_it():
    rows = written("label,score,g\n0,1,p_10\n1,2,p_10\n0,3,p_2\n1,4,p_2\n")
    report = json_of(rows, "--by", "g")
    assert report["auc"] == 0.75
    assert report["gauc"] == 1
    assert [row["group"] for row in report["by_group"]] == ["p_2", "p_10"]


@pytest.mark.parametrize(
    ("flags", "pandas_period"),
    [
        ("1mo", "M"),
        ("1q", "Q"),
        ("3mo", "Q"),
        ("1y", "Y"),
        ("1w", "W-WED"),
        ("1w --week-start Monday", "W-SUN"),
    ],
)
def test_periods_follow_the_calendar(flags, pandas_period):
    ROWS.to_parquet("rows.parquet")
    periods = json_of("rows.parquet", "--time", "t", "--every", *flags.split())["by_time"]
    aucs = {pd.Timestamp(row["time"].removesuffix("Z")): row["auc"] for row in periods}
    assert aucs == pytest.approx(aucs_by(ROWS.t.dt.to_period(pandas_period).dt.start_time))


def test_periods_that_make_no_sense_are_refused():
    rows = written("label,score,t\n0,1,2024-01-01\n")
    command = ("report", rows, "--time", "t", "--every")
    assert "1mo" in refusal(*command, "monthly")
    assert "above 0" in refusal(*command, "0mo")
    assert "whole weeks" in refusal(*command, "1mo", "--week-start", "monday")


def test_several_classes_by_group_and_time():
    random = np.random.default_rng(1)
    labels = random.integers(0, 3, SIZE)
    logits = random.normal(np.eye(3)[labels] * np.where(ROWS[["city"]] == "Lima", 0.3, 2))
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    ROWS.assign(label=labels, score=scores.tolist()).to_parquet("rows.parquet")
    report = json_of("rows.parquet", "--by", "city", "--time", "t", "--every", "1y")

    for name, keys in (("by_group", ROWS.city), ("by_time", ROWS.t.dt.year)):
        empty_last = sorted(set(keys), key=lambda key: (key == "", key))
        masks = [keys == key for key in empty_last]
        expected = [roc_auc_score(labels[mask], scores[mask], multi_class="ovr") for mask in masks]
        assert [row["auc"] for row in report[name]] == pytest.approx(expected)
    assert [row["group"] for row in report["by_group"] if row["stands_out"]] == ["Lima"]
    in_bath = MulticlassAccumulator(3).update(
        labels[ROWS.city == "Bath"], scores[ROWS.city == "Bath"]
    )
    mean_interval = np.mean([in_bath[label].auc_ci() for label in in_bath], axis=0)
    bath = report["by_group"][0]
    assert [bath["ci_lower"], bath["ci_upper"]] == pytest.approx(mean_interval)

    matrix = pd.crosstab(labels, scores.argmax(axis=1)).to_numpy()
    mistakes = np.where(np.eye(3), 0, matrix)
    worst = report["confusions"][0]
    assert worst["rows"] == mistakes[worst["true"], worst["predicted"]] == mistakes.max()
    assert worst["share"] == pytest.approx(worst["rows"] / (labels == worst["true"]).sum())


def test_the_weak_group_is_named_and_a_tiny_one_is_not():
    tiny = pd.DataFrame({"label": [0, 0, 1, 1], "score": [4, 3, 2, 1], "city": "Hamlet"})
    pd.concat([ROWS, tiny]).to_csv("rows.csv")
    groups = json_of("rows.csv", "--by", "city")["by_group"]
    marks = {row["group"]: row["stands_out"] for row in groups if row["stands_out"]}
    assert marks == {"Lima": "lower"}
    assert [row["group"] for row in groups if row["few_rows"]] == ["Hamlet"]
    assert "weakest group beyond noise is Lima" in run("report", "rows.csv", "--by", "city").stdout


def test_heavy_weights_do_not_hide_a_weak_group():
    rows = ROWS.assign(w=np.where(ROWS.label, 1, 1000))
    assert "is Lima" in text_by_city(rows, "--weight", "w")


def test_no_all_clear_is_given_where_most_groups_are_weak():
    text = text_by_city(ROWS.assign(score=scores_shifted_by(np.where(ROWS.city == "Bath", 2, 0.3))))
    assert "stronger beyond noise in Bath" in text
    assert "No group is weaker" not in text


def test_an_all_clear_says_how_many_groups_could_be_judged():
    rows = ROWS.assign(user=np.where(ROWS.city == "Lima", 0, ROWS.index))
    assert "Only 3 of the 4" in text_by_city(rows, "--cluster", "user")


def test_a_group_that_is_weak_only_for_the_worse_model_is_named():
    text = text_by_city(ROWS.assign(steady=scores_shifted_by(2)), "--score", "score,steady")
    assert "score is weak beyond noise in the group Lima" in text


def test_a_long_table_starts_with_the_weak_group_and_then_the_largest():
    cities = np.where(ROWS.city == "Lima", "weak", ROWS.index % 50)
    cities[np.flatnonzero(ROWS.city == "Oslo")] = "vast"
    lines = text_by_city(ROWS.assign(city=cities)).splitlines()
    first_row = lines.index("By group") + 3
    assert [line.split()[0] for line in lines[first_row : first_row + 2]] == ["weak", "vast"]
    assert "40 of 52 are listed; --json has all." in lines


def test_the_equal_error_rate_ks_and_gains():
    report = json_of(written("label,score\n0,1\n0,2\n1,3\n0,4\n1,5\n0,6\n1,7\n1,8\n"))
    assert report["eer"] == 0.25
    assert report["ks"] == 0.5
    assert [row["gain"] for row in report["gains"]] == [0.25, 0.5, 0.5, 0.75, 0.75, 1, 1, 1]
    text = run("report", "rows.csv").stdout
    for title in ("Equal error rate", "KS statistic", "Gains and lift"):
        assert title in text
