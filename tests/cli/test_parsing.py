"""`report` and `watch` read a value alike, and SQL's shortcut agrees with the parser."""

import json
from pathlib import Path

import pandas as pd
import pytest
from command import json_of, refusal, run, strictly

import streamauc

DAY = "2024-01-31T00:00:00Z"


def watched(*flags, **event):
    """Watch a log of one event, and return the last line's values and the warnings."""
    Path("log").write_text(json.dumps({"label": 1, "score": 0.5, "t": DAY} | event) + "\n")
    Path("state").unlink(missing_ok=True)
    options = "--no-follow", "--span=1d", "--step=1d", "--time=t", "--checkpoint=state"
    result = run("watch", "log", *options, *flags)
    return strictly(result.stdout.splitlines()[-1]), result.stderr


@pytest.mark.parametrize(
    "time",
    [
        "2024-01-31",
        "2024/01/31 10:00",
        "2024-02-01T00:30:00+01:00",
        "2024-01-31 10:00:00 UTC",
        "20240131T101010",
        "31.01.2024",
        "31 Jan 2024 10:00",
        "January 31, 2024",
        "1706700000.5",
    ],
)
def test_both_commands_read_a_time_alike(time):
    _, errors = watched(t=time)
    assert errors == ""
    assert streamauc.load("state").window.history()["time"][-1] == pd.Timestamp(DAY[:10])
    assert json_of("log", "--format=json", "--time=t")["by_time"][0]["time"] == DAY


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({"t": 20240101}, "cannot be read as a time for sure"),
        ({"t": "01/02/2024"}, "cannot be read as a time for sure"),
        ({"t": 1706700000000}, "--time-format ms"),
        ({"score": "9007199254740993"}, "is an integer past 2^53"),
        ({"score": "1e999"}, "is too large"),
        ({"score": "high"}, "is no number"),
    ],
)
def test_both_commands_refuse_a_value_alike(event, cause):
    last, errors = watched(**event)
    assert (last["malformed"], last["n"]) == (1, 0)
    assert cause in errors
    assert cause in refusal("report", "log", "--format=json", "--time=t")


def test_watch_takes_text_with_the_digits_of_a_date_and_says_how():
    last, errors = watched(t="20240131")
    assert last["n"] == 1
    assert "It is taken as 2024-01-31" in errors


def test_a_tied_game_can_be_ignored():
    Path("rows.csv").write_text("label,score\n0,.2\n1,.3\n0.5,.1\n0,.6\n1,.9\n")
    found = json_of("rows.csv", "--ignore-label", "0.5")
    assert (found["auc"], found["left_out"]["ignored"]) == (0.75, 1)
    last, _ = watched("--ignore-label=0.5", label=0.5)
    assert last["malformed"] == 0


def test_users_words_are_not_taken_for_the_librarys():
    assert "no file 'max_buckets.csv'" in refusal("report", "max_buckets.csv")
    Path("rows.csv").write_text("label,score\n0,.2\npos_label at row 7,.3\n")
    assert "'pos_label at row 7' at row 2, but without --pos-label" in refusal("report", "rows.csv")


def test_a_count_of_seconds_may_pass_through_numbers_that_read_as_dates():
    events = ({"label": 1, "score": 1, "time": t} for t in range(20240090, 20240110))
    Path("log").write_text("".join(json.dumps(event) + "\n" for event in events))
    result = run("watch", "log", "--no-follow", "--span=1h", "--time-format=s")
    assert strictly(result.stdout)["n"] == 20
