"""Columns of times, groups, lists and nested values are converted as they are meant."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from command import json_of, refusal, run, strictly, written
from four_rows import FRAME, LABELS, MATRIX, saved_state
from sklearn.metrics import roc_auc_score

DAYS = pd.to_datetime(["2024-02-01", "2024-02-01", "2024-03-01", "2024-03-01"])
PERIODS = ["2024-02-01T00:00:00Z", "2024-03-01T00:00:00Z"]


def save_days(spelling):
    times = DAYS.strftime(spelling) if "%" in spelling else DAYS.as_unit(spelling).astype(np.int64)
    FRAME.assign(t=times).to_csv("rows.csv")
    return "rows.csv"


def periods_in(name, *flags):
    return [row["time"] for row in json_of(name, "--time", "t", *flags)["by_time"]]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%dT01:00:00+01:00",
        "%d.%m.%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "s",
    ],
)
def test_dates_that_read_one_way_need_no_flag(spelling):
    assert periods_in(save_days(spelling)) == PERIODS


def test_parquets_timestamps_need_no_flag():
    FRAME.assign(t=DAYS).to_parquet("rows.parquet")
    assert periods_in("rows.parquet") == PERIODS


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%y", "%Y%m%d", "%d-%b-%y", "ms"])
def test_other_dates_need_their_format(spelling):
    name = save_days(spelling)
    assert "--time-format" in refusal("report", name, "--time", "t")
    assert periods_in(name, "--time-format", spelling) == PERIODS


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y %H:%M", "%d-%m-%Y"])
def test_the_order_of_day_and_month_is_found_if_only_one_fits(spelling):
    days = pd.to_datetime(["2015-10-01", "2015-10-01", "2015-10-01", "2015-10-27"])
    rows = FRAME.assign(t=days.strftime(spelling))
    rows.to_csv("rows.csv")
    found = json_of("rows.csv", "--time", "t")
    assert [row["time"][:10] for row in found["by_time"]] == ["2015-10-01", "2015-10-27"]
    assert found["read"]["time_format"] == spelling

    rows[:3].to_csv("rows.csv")
    assert f"--time-format '{spelling}'" in refusal("report", "rows.csv", "--time", "t")


def test_nan_is_the_empty_group():
    FRAME.assign(g=[1.5, 1.5, 1.5, np.nan]).to_parquet("rows.parquet")
    assert list(saved_state("rows.parquet", "--by", "g")) == ["1.5", None]


def test_a_label_that_a_flag_names_is_not_missing():
    name = written("label,score\nmild,.2\nnone,.9\n")
    assert json_of(name, "--pos-label", "none")["auc"] == 1
    assert "the value is missing" in refusal("report", name, "--pos-label", "mild")


def test_the_score_of_an_ignored_label_may_be_missing():
    rows = "y_a,y_b,p_a,p_b\n0,0,.1,.2\n1,1,.9,.8\n1,-1,.7,\n"
    flags = "--label", "y_*", "--score", "p_*", "--ignore-label", -1
    assert json_of(written(rows), *flags)["n"] == 3
    message = refusal("report", written(rows + "1,-1,,.7\n"), *flags)
    assert "row 4, column 'p_a': the value is missing" in message


ENTRIES = "y_a,y_b,p_a,p_b\n1,,.9,.5\n0,1,.3,.7\n,0,.5,.4\n1,1,.2,.6\n0,0,.1,.65\n"


@pytest.mark.parametrize(
    ("rows", "flags", "left_out"),
    [
        (ENTRIES, [], {"missing_entries": 2}),
        (ENTRIES.replace("1,,.9,.5", "1,1,.9,"), [], {"missing_entries": 2}),
        (ENTRIES + "NA,1,.5,NA\n", [], {"missing_entries": 2, "missing": 1}),
        (ENTRIES.replace("1,,", "1,-1,"), ["--ignore-label", -1], {"missing_entries": 1}),
        (ENTRIES.replace("1,,", "1,?,"), ["--ignore-label", "?"], {"missing_entries": 1}),
        (
            ENTRIES.replace("0,", "no,").replace("\n1,", "\nyes,").replace(",1,", ",yes,"),
            ["--pos-label", "yes"],
            {"missing_entries": 2},
        ),
    ],
    ids=["labels", "a score", "a whole row", "ignored", "an ignored word", "words"],
)
def test_only_the_missing_entries_of_a_multilabel_row_are_dropped(rows, flags, left_out):
    found = json_of(written(rows), "--label", "y_*", "--score", "p_*", "--drop-missing", *flags)
    assert [row["auc"] for row in found["by_class"]] == [0.75, 0.75]
    assert found["n"] == 5
    assert {reason: count for reason, count in found["left_out"].items() if count} == left_out


def test_missing_entries_are_dropped_from_lists_and_in_groups():
    rows = pd.read_csv(written(ENTRIES))
    labels = rows[["y_a", "y_b"]].to_numpy().tolist()
    scores = rows[["p_a", "p_b"]].to_numpy().tolist()
    pd.DataFrame({"label": labels, "score": scores, "g": "x"}).to_parquet("rows.parquet")
    assert json_of("rows.parquet", "--drop-missing", "--by", "g")["by_group"][0]["auc"] == 0.75


def test_a_row_that_is_left_out_is_counted_once():
    rows = "label,score,w\n0,.1,1\n1,.9,1\n-1,NA,0\n1,NA,0\n"
    flags = "--weight", "w", "--ignore-label", -1
    counts = json_of(written(rows), *flags)["left_out"]
    assert (counts["ignored"], counts["zero_weight"], counts["missing"]) == (1, 1, 0)


def test_a_flag_reaches_into_nested_values():
    key = "it's/~"
    rows = [
        {"label": label, "out": [{key: scores}]}
        for label, scores in zip(LABELS.tolist(), MATRIX.tolist(), strict=True)
    ]
    written("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl")
    pd.DataFrame(rows).to_parquet("rows.parquet")
    for name in ("rows.jsonl", "rows.parquet"):
        assert json_of(name, "--score", f"out[0].{key}[0]")["auc"] == 0.25
        assert json_of(name, "--score", f"out[0].{key}")["by_class"][1]["auc"] == 0.75
        assert "there is no 'out[0].no'" in refusal("report", name, "--score", "out[0].no")

    watched = run("watch", "rows.jsonl", "--no-follow", "--score", f"out[0].{key}[1]").stdout
    last = strictly(watched.splitlines()[-1])
    assert last["auc"] == 0.75
    assert last["read"] == {"label": ["label"], "score": [f"out[0].{key}[1]"], "pos_label": 1}


@pytest.fixture
def twenty_classes():
    random = np.random.default_rng(0)
    scores = random.dirichlet(np.ones(20), 400)
    return pd.DataFrame({"label": np.arange(400) % 20, "probs": scores.tolist()})


def test_a_list_is_a_score_for_each_class(twenty_classes):
    rows = twenty_classes
    expected = pytest.approx(roc_auc_score(rows.label, rows.probs.tolist(), multi_class="ovr"))
    rows.to_parquet("rows.parquet")
    assert json_of("rows.parquet")["auc"] == expected

    rows.assign(label=rows.label + 1).to_csv("rows.csv", index=False)
    assert "--classes" in refusal("report", "rows.csv")
    assert json_of("rows.csv", "--classes", ",".join(map(str, range(1, 21))))["auc"] == expected


def test_a_list_of_another_length_is_refused(twenty_classes):
    twenty_classes.at[7, "probs"] = [0.5]
    twenty_classes.to_parquet("rows.parquet")
    assert re.search("row 8.*no list of 20", refusal("report", "rows.parquet"))


def test_whole_columns_in_one_row_of_a_table_are_refused():
    pd.DataFrame({"label": [[0, 1, 1]], "score": [[0.1, 0.2, 0.3]]}).to_parquet("rows.parquet")
    assert "a row for each prediction" in refusal("report", "rows.parquet")
