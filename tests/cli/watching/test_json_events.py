"""How `watch` reads the fields and the times of events, and what it does with malformed lines."""

import os

import pytest
from command import refusal
from watching import CHECKPOINT, START, append, row_event, row_lines, watch_once, write

CLASSES = ("--span=1h", "--classes=0,1", "--score=p")


@pytest.mark.parametrize("scores", ["p", "p_cat,p_dog"])
def test_classes_by_groups_of_two_fields(scores):
    rows = [("cat", 0.8), ("dog", 0.7), ("cat", 0.4), ("dog", 0.1)]
    for i, (label, p) in enumerate(rows):
        write([{"id": i, "p": [p, 1 - p], "p_cat": p, "p_dog": 1 - p, "a": "x", "b": 7}])
        write([{"id": i, "label": label}])
    summary = watch_once("--span=1h", "--classes=cat,dog", "--score", scores, "--by=a,b").summary
    assert summary["auc"] == 0.75
    assert summary["accuracy"] == 0.5
    assert summary["by_group"][0]["group"] == ["x", "7"]


def test_a_null_or_empty_field_is_the_null_group_but_an_absent_one_is_malformed():
    fields = [{"city": None}, {"city": " "}, {"city": "Oslo"}, {}]
    write({"label": 1, "score": 0.5} | field for field in fields)
    output = watch_once("--by=city", "--span=1h")
    sizes = [(row["group"], row["n"]) for row in output.summary["by_group"]]
    assert sizes == [("Oslo", 1), (None, 2)]
    assert "it has no 'city'" in output.notes


def test_a_weight_counts_and_a_prediction_without_it_is_malformed():
    rows = [(0, 0.2, 1), (1, 0.3, "3"), (0, 0.6, 1), (1, 0.9, 1), (1, 0.1, None)]
    write({"label": label, "score": score, "w": weight} for label, score, weight in rows)
    output = watch_once("--weight=w")
    assert output.summary["auc"] == 5 / 8
    assert "Line 5 is malformed (1 so far): it has no 'w'" in output.notes


@pytest.mark.parametrize("field", ["score", "risk"])
def test_a_misspelt_score_is_named_once(field):
    write([{"id": 1, "label": 1, field: 0.5}] * 2)
    assert watch_once("--score=scroe").notes.count("--score 'scroe'") == 1


def test_a_window_of_rows_takes_whole_rows_with_or_without_a_time():
    write([{"label": 1, "score": 0.5, "time": START}])
    append(row_lines(0, 9))
    assert watch_once().summary["n"] == 10


def test_a_prediction_without_a_time_is_malformed_if_those_of_an_earlier_run_had_one():
    write([row_event(0, time=START)])
    watch_once("--span=1h", CHECKPOINT)
    write([row_event(1)])
    output = watch_once("--span=1h", CHECKPOINT)
    assert output.summary["n"] == 1
    assert "Line 2 is malformed (1 so far): it has no time" in output.notes
    assert watch_once("--span=1h", CHECKPOINT).summary["malformed"] == 1


def test_small_times_are_refused_until_their_unit_is_named():
    write(row_event(i, time=100 * i) for i in range(500))
    flags = ("--span=1m", CHECKPOINT)
    assert "--time-format" in refusal("watch", "log", "--no-follow", *flags)
    assert os.listdir() == ["log"]
    assert watch_once(*flags, "--time-format=ms").summary["n"] == 500
    write([{"label": 1, "score": 0.5, "time": 50_000}])
    assert watch_once(*flags).summary["n"] == 501


def test_one_small_time_among_real_ones_is_only_malformed():
    write({"label": 1, "score": 0.5, "time": time} for time in (0, START, START + 1))
    summary = watch_once("--span=1h").summary
    assert (summary["n"], summary["malformed"]) == (2, 1)


def test_values_that_report_refuses_are_malformed():
    good = {"label": 1, "score": 1, "time": START}
    write([good | {"time": "0001-01-01T00:00:00+01:00"}])
    write([good | {"time": 20240101}])
    write([good | {"score": str(2**53 + 1)}])
    write([good])
    summary = watch_once("--span=1h").summary
    assert (summary["n"], summary["malformed"]) == (1, 3)


def test_a_stream_of_logits_is_refused():
    write([{"label": 0, "p": [2, 1]}, {"label": 1, "p": [5, 6]}])
    assert "--softmax" in refusal("watch", "log", "--no-follow", *CLASSES)
    assert watch_once(*CLASSES, "--softmax").summary["auc"] == 1
    assert watch_once(*CLASSES, "--as-is").summary["auc"] == 0.5


def test_one_line_of_logits_is_only_malformed():
    write([{"label": 0, "p": [0.8, 0.2]}, {"label": 1, "p": [0.4, 0.6]}])
    write([{"label": 0, "p": [2, 1]}])
    summary = watch_once(*CLASSES).summary
    assert (summary["n"], summary["malformed"]) == (2, 1)


def test_a_missing_score_is_not_taken_for_logits():
    append('{"label": 0, "p": [NaN, 0.5]}\n')
    assert watch_once(*CLASSES).summary["malformed"] == 1


def test_after_a_hundred_malformed_lines_ever_fewer_are_shown():
    append("oops\n" * 300)
    output = watch_once()
    assert output.summary["malformed"] == 300
    assert output.notes.count("is malformed") == 102
    assert output.notes.splitlines()[-1].startswith("Line 256 ")


def test_a_class_that_is_spelled_like_a_missing_value_counts():
    rows = [("none", 0.8), ("mild", 0.7), ("none", 0.4), ("mild", 0.1)]
    write({"label": label, "p": [p, 1 - p]} for label, p in rows)
    summary = watch_once("--span=1h", "--classes=none,mild", "--score=p").summary
    assert summary["n"] == 4
    assert summary["auc"] == 0.75


@pytest.mark.parametrize("flag", ["--by=city,", "--score=,score"])
def test_an_empty_name_among_the_fields_is_refused(flag):
    assert "has an empty name" in refusal("watch", "--span=1h", flag)
