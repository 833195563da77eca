"""With no options, `watch` loses no row to slow labels or wrong clocks, or else it says so."""

import os
import time

import pytest
from sklearn.metrics import roc_auc_score
from watching import (
    DAY,
    HOUR,
    LABELS,
    SCORES,
    START,
    label_event,
    prediction_event,
    row_event,
    wait_for,
    watch_once,
    watch_process,
    write,
)


def test_labels_that_come_at_three_the_next_morning_all_match():
    rows_per_day = 200
    rows = 20 * rows_per_day
    events = []
    for i in range(rows):
        made_at = START + i * DAY // rows_per_day
        midnight = made_at // DAY * DAY
        events.append(prediction_event(i, ts=made_at))
        events.append(label_event(i, ts=midnight + 27 * HOUR))
    write(sorted(events, key=lambda event: event["ts"]))

    output = watch_once("--span=14d", "--min-auc=.7")
    summary = output.summary
    assert summary["matched"] == rows
    assert summary["problems"] == []
    assert output.notes == ""
    assert summary["covers_until"] - summary["covers_from"] == 14 * DAY
    first_row = int(summary["covers_from"] - START) * rows_per_day // DAY
    end_row = int(summary["covers_until"] - START) * rows_per_day // DAY
    covered = slice(max(first_row, 0), min(end_row, rows))
    assert summary["auc"] == pytest.approx(roc_auc_score(LABELS[covered], SCORES[covered]))


@pytest.mark.parametrize("flags", [[], ["--timeout-label=0"]])
def test_a_whole_row_counts_however_far_out_of_order(flags):
    rows = [(0, 0.2, 9), (1, 0.3, 0), (0, 0.6, 5), (1, 0.9, 2), (0, 0, 20)]
    write({"label": y, "score": score, "ts": 1.7e9 + HOUR * hour} for y, score, hour in rows)
    summary = watch_once("--span=7d", "--delay=1h", "--label-timeout=1m", *flags).summary
    assert (summary["n"], summary["auc"]) == (4, 0.75)


def test_events_in_any_order_within_the_timeout_all_count():
    write(prediction_event(i, ts=1.7e9 + 3 * DAY * SCORES[i]) for i in range(300))
    write(label_event(i) for i in range(300))
    assert watch_once("--span=7d", "--label-timeout=7d").summary["n"] == 300


@pytest.mark.slow
def test_one_event_eleven_hours_ahead_changes_no_alert():
    def alerts_of(events):
        write(events)
        output = watch_once("--span=1d", "--min-auc=.75", "--no-labels=2h")
        os.remove("log")
        return [(alert["name"], alert["state"], alert["timestamp"]) for alert in output.alerts]

    events = [row_event(i, ts=START + 30 * i) for i in range(6000)]
    for event in events[3500:]:
        event["score"] *= -1
    expected = alerts_of(events)
    assert [name for name, _, _ in expected] == ["auc_below_0.75"]

    events.insert(3490, row_event(0, ts=START + 30 * 3490 + 11 * HOUR))
    assert alerts_of(events) == expected


@pytest.mark.parametrize(
    ("is_wrong", "ahead"),
    [
        pytest.param(lambda i: i % 20 == 19, 2 * HOUR, id="single events"),
        pytest.param(lambda i: i // 5 % 4 == 3, 3 * DAY, id="runs of five"),
    ],
)
def test_a_host_with_a_wrong_clock_costs_the_others_no_row(is_wrong, ahead):
    events = []
    for i in range(3000):
        timestamp = START + i + ahead if is_wrong(i) else START + i
        events.append(prediction_event(i, ts=timestamp))
        events.append(label_event(i, ts=timestamp))
    write(events)
    good = [i for i in range(3000) if not is_wrong(i)]
    summary = watch_once("--span=1h").summary
    assert summary["n"] == len(good)
    assert summary["auc"] == pytest.approx(roc_auc_score(LABELS[good], SCORES[good]))


def test_max_skew_off_believes_every_time():
    events = [row_event(i, ts=START + i) for i in range(1000)]
    events[900]["ts"] += DAY
    write(events)
    assert watch_once("--span=1h").summary["n"] == 999
    assert watch_once("--span=1h", "--max-skew=off").summary["n"] == 1


def test_whole_rows_that_share_an_id_all_count_unless_they_repeat():
    rows = [row_event(i, ts=START + i, id="same") for i in range(100)]
    write([*rows, rows[0]])
    assert watch_once().summary["n"] == 100


def test_rows_that_still_wait_at_the_end_are_told_of():
    write(prediction_event(i, ts=START + i) for i in range(1200))
    write({"id": i, "label": 1, "ts": START + 1200} for i in range(0, 1200, 3))
    output = watch_once("--timeout-label=0")
    assert output.summary["n"] == 0
    assert "1,200 rows still wait for the --label-timeout of 1h" in output.notes


@pytest.mark.slow
def test_the_auc_pools_the_groups_and_the_canary_is_named():
    events = [row_event(i, ts=START + i / 10, version="stable") for i in range(14_800)]
    for event in events[::18]:
        event["version"] = "canary"
        event["score"] *= -1
    write(events)
    summary = watch_once("--span=1h", "--by=version", "--min-auc=0.6").summary
    scores = [event["score"] for event in events]
    assert summary["auc"] == pytest.approx(roc_auc_score(LABELS[:14_800], scores), abs=1e-4)
    assert summary["gauc"] != pytest.approx(summary["auc"], abs=0.005)
    assert summary["firing_groups"]["auc_below_0.6_per_group"] == ["canary"]


def test_a_problem_is_printed_once_in_terms_of_the_flags_and_stays_in_the_summaries():
    events = []
    for i in range(4000):
        events.append(prediction_event(i, id=f"a{i}", ts=START + i))
        events.append(label_event(i))
    write(events)
    output = watch_once("--span=1d", "--interval=0")
    assert len(output.reports) > 3
    assert output.notes.count("labels are unmatched") == 1
    assert "--label-timeout" in output.notes
    (problem,) = output.summary["problems"]
    assert "--label-timeout" in problem


def test_the_span_waits_for_labels_unless_that_is_turned_off():
    events = []
    for i in range(1000):
        events.append(prediction_event(i, ts=START + 60 * i))
        if i >= 300:
            events.append(label_event(i - 300, ts=START + 60 * i))
    write(events)
    assert watch_once("--span=1h").summary["n"] == 60
    assert watch_once("--span=1h", "--no-wait-for-labels").summary["n"] == 0


@pytest.mark.slow
def test_a_quiet_live_stream_moves_on_by_the_wall_clock():
    write(row_event(i) for i in range(10))
    with watch_process("log", "--span=1s") as process:
        assert wait_for(process, aged_out=10)["n"] == 0


@pytest.mark.slow
def test_a_replay_that_starts_after_a_quiet_spell_is_not_too_old():
    write([])
    with watch_process("log", "--span=1h") as process:
        wait_for(process, predictions=0)
        time.sleep(0.5)
        write(row_event(i, ts=START + i) for i in range(100))
        assert wait_for(process, predictions=100)["n"] == 100
