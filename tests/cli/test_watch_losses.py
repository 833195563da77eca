"""With no options, `watch` loses no row to slow labels or wrong clocks, or else it says so."""

import time

import pytest
from sklearn.metrics import roc_auc_score
from watching import (
    DAY,
    HOUR,
    START,
    S,
    Y,
    first_report,
    last_report,
    once,
    watching,
    write,
)


def row(i, stamp, **more):
    return {"label": int(Y[i]), "score": S[i], "ts": stamp, **more}


def test_labels_that_come_at_three_the_next_morning_all_match():
    events = []
    for i in range(20 * 200):
        made = START + i * DAY // 200
        events.append({"id": i, "score": S[i], "ts": made})
        events.append({"id": i, "label": int(Y[i]), "ts": made // DAY * DAY + 27 * HOUR})
    write(sorted(events, key=lambda event: event["ts"]))
    reports, errors = once("--span", "14d", "--min-auc", ".7")
    last = reports[-1]
    assert (last["matched"], last["problems"], errors) == (4000, [], "")
    assert last["covers_until"] - last["covers_from"] == 14 * DAY
    first = max(int(last["covers_from"] - START) * 200 // DAY, 0)
    covered = slice(first, min(int(last["covers_until"] - START) * 200 // DAY, 4000))
    assert last["auc"] == pytest.approx(roc_auc_score(Y[covered], S[covered]))


def test_one_event_eleven_hours_ahead_changes_no_alert():
    def alerts(*odd):
        events = [row(i, START + 30 * i) for i in range(6000)]
        for event in events[3500:]:
            event["score"] *= -1
        open("log", "w").close()
        write([*events[:3490], *odd, *events[3490:]])
        reports, _ = once("--span", "1d", "--min-auc", ".75", "--no-labels", "2h")
        return [(own["name"], own["state"], own["timestamp"]) for own in reports if "state" in own]

    expected = alerts()
    assert [name for name, _, _ in expected] == ["auc_below_0.75"]
    assert alerts(row(0, START + 30 * 3490 + 11 * HOUR)) == expected


@pytest.mark.parametrize(
    ("is_wrong", "ahead"),
    [(lambda i: i % 20 == 19, 2 * HOUR), (lambda i: i // 5 % 4 == 3, 3 * DAY)],
)
def test_a_host_with_a_wrong_clock_costs_the_others_no_row(is_wrong, ahead):
    for i in range(3000):
        stamp = START + i + (ahead if is_wrong(i) else 0)
        write([{"id": i, "score": S[i], "ts": stamp}, {"id": i, "label": int(Y[i]), "ts": stamp}])
    good = [i for i in range(3000) if not is_wrong(i)]
    last = last_report("--span", "1h")
    assert last["n"] == len(good)
    assert last["auc"] == pytest.approx(roc_auc_score(Y[good], S[good]))


def test_max_skew_off_believes_every_time():
    write(row(i, START + i + (DAY if i == 900 else 0)) for i in range(1000))
    assert last_report("--span", "1h")["n"] == 999
    assert last_report("--span", "1h", "--max-skew", "off")["n"] == 1


def test_whole_rows_that_share_an_id_all_count_unless_they_repeat():
    rows = [row(i, START + i, id="same") for i in range(100)]
    write([*rows, rows[0]])
    assert last_report()["n"] == 100


def test_rows_that_still_wait_at_the_end_are_told_of():
    write({"id": i, "score": S[i], "ts": START + i} for i in range(1200))
    write({"id": i, "label": 1, "ts": START + 1200} for i in range(0, 1200, 3))
    reports, errors = once("--timeout-label", "0")
    assert reports[-1]["n"] == 0
    assert "1,200 rows still wait for the --label-timeout of 1h" in errors


def test_the_auc_pools_the_groups_and_the_canary_is_named():
    versions = ["canary" if i % 18 == 0 else "stable" for i in range(14_800)]
    scores = [-S[i] if version == "canary" else S[i] for i, version in enumerate(versions)]
    write(row(i, START + i / 10, version=versions[i], score=scores[i]) for i in range(14_800))
    last = last_report("--span", "1h", "--by", "version", "--min-auc", "0.6")
    assert last["auc"] == pytest.approx(roc_auc_score(Y[:14_800], scores), abs=1e-4)
    assert last["gauc"] != pytest.approx(last["auc"], abs=0.005)
    assert last["firing_groups"]["auc_below_0.6_per_group"] == ["canary"]


def test_a_problem_is_printed_once_in_terms_of_the_flags_and_stays_in_the_summaries():
    for i in range(4000):
        write([{"id": f"a{i}", "score": S[i], "ts": START + i}, {"id": i, "label": int(Y[i])}])
    reports, errors = once("--span", "1d", "--interval", "0")
    assert len(reports) > 3
    assert errors.count("labels are unmatched") == 1
    assert "--label-timeout" in errors
    (problem,) = reports[-1]["problems"]
    assert "--label-timeout" in problem


def test_the_span_waits_for_labels_unless_that_is_turned_off():
    for i in range(1000):
        write([{"id": i, "score": S[i], "ts": START + 60 * i}])
        if i >= 300:
            write([{"id": i - 300, "label": int(Y[i - 300]), "ts": START + 60 * i}])
    assert last_report("--span", "1h")["n"] == 60
    assert last_report("--span", "1h", "--no-wait-for-labels")["n"] == 0


def test_a_quiet_live_stream_moves_on_by_the_wall_clock():
    write({"label": int(Y[i]), "score": S[i]} for i in range(10))
    with watching("log", "--span", "1s") as process:
        assert first_report(process, aged_out=10)["n"] == 0


def test_a_replay_that_starts_after_a_quiet_spell_is_not_too_old():
    write([])
    with watching("log", "--span", "1h") as process:
        first_report(process, predictions=0)
        time.sleep(0.5)
        write(row(i, START + i) for i in range(100))
        assert first_report(process, predictions=100)["n"] == 100
