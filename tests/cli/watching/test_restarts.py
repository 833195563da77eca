"""What a checkpoint keeps, and which flags may change at a restart."""

import os
import shutil
import signal
import subprocess
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from command import refusal, strictly
from processes import ROOT
from watching import (
    CHECKPOINT,
    COMMAND,
    LABELS,
    SCORES,
    START,
    append,
    assert_checkpoint_has,
    label_event,
    prediction_event,
    row_event,
    row_lines,
    stepped_watch,
    wait_for,
    watch_once,
    watch_process,
    write,
)

import streamauc

FIXTURES = Path(__file__).parent / "fixtures"


def rows_with_times(start, stop):
    return [row_event(i, ts=START + i) for i in range(start, stop)]


@pytest.mark.parametrize(
    ("stop", "rows"),
    [
        (signal.SIGKILL, 6000),
        pytest.param(signal.SIGKILL, 30_000, marks=pytest.mark.slow),
        pytest.param(signal.SIGINT, 30_000, marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, 30_000, marks=pytest.mark.slow),
    ],
)
def test_a_restart_loses_and_repeats_no_row(stop, rows):
    flags = ("--size=30000", CHECKPOINT)
    text = row_lines(0, rows)
    append(text[:-10])
    with watch_process("log", *flags) as process:
        wait_for(process, predictions=rows // 6)
        process.send_signal(stop)
        process.communicate()
    assert streamauc.load("state").window.n >= rows // 6

    assert "unfinished" in watch_once(*flags).notes
    assert_checkpoint_has(rows - 1)
    append(text[-10:-1])  # This finishes the last line, but for its line end.
    assert watch_once(*flags).summary["malformed"] == 0
    assert_checkpoint_has(rows)
    assert "--size 30000" in refusal("watch", "log", CHECKPOINT)


@pytest.mark.slow
def test_kills_at_any_moment_lose_and_repeat_nothing():
    for start in range(0, 30_000, 1000):
        write(prediction_event(i) for i in range(start, start + 1000))
        write(label_event(i) for i in range(start, start + 1000))
    flags = ("--size=30000", CHECKPOINT)
    for pause in np.random.default_rng(0).uniform(0, 0.1, 4):
        with watch_process("log", *flags) as process:
            wait_for(process, predictions=1)
            time.sleep(pause)
    summary = watch_once(*flags).summary
    assert (summary["matched"], summary["duplicate"], summary["malformed"]) == (30_000, 0, 0)
    assert_checkpoint_has(30_000)


@pytest.mark.slow
def test_a_redirected_file_resumes_and_is_checked_at_its_end():
    append(row_lines(0, 2000))
    command = [*COMMAND, CHECKPOINT, "--span=1d", "--min-auc=0.99"]
    for _ in range(2):
        with open("log") as file:
            result = subprocess.run(command, stdin=file, capture_output=True, check=True)
    summary = strictly(result.stdout.splitlines()[-1])
    assert (summary["n"], summary["alerts_firing"]) == (2000, 1)


@pytest.mark.slow
def test_waiting_scores_still_time_out_after_a_restart():
    flags = ("--label-timeout=1s", "--timeout-label=0", CHECKPOINT)
    write([prediction_event(1)])
    assert watch_once(*flags).summary["waiting"] == 1
    with watch_process("log", *flags) as process:
        assert wait_for(process, expired=1)["n"] == 1


@pytest.mark.slow
def test_events_without_times_match_after_a_stop_longer_than_the_timeout():
    flags = ("--label-timeout=1s", CHECKPOINT)
    write(prediction_event(i) for i in range(100))
    watch_once(*flags)
    time.sleep(1.5)
    write(label_event(i) for i in range(100))
    assert watch_once(*flags).summary["matched"] == 100


def test_a_second_watch_on_one_checkpoint_is_refused():
    append(row_lines(0, 100))
    with stepped_watch(CHECKPOINT) as first:
        first.run_until(predictions=100)
        assert "another watch is using state" in refusal("watch", "log", "--no-follow", CHECKPOINT)
        append(row_lines(100, 200))
        first.run_until(predictions=200)
    watch_once(CHECKPOINT)
    assert_checkpoint_has(200)
    assert sorted(os.listdir()) == ["log", "state"]


def test_the_lock_of_a_killed_watch_does_not_keep_the_next_one_out():
    append(row_lines(0, 100))
    Path(".state.lock").touch()
    watch_once(CHECKPOINT)
    assert sorted(os.listdir()) == ["log", "state"]


def test_settings_may_change_and_those_left_out_are_kept():
    def settings_after(*flags):
        watch_once("--span=1h", CHECKPOINT, *flags)
        with streamauc.load("state") as monitor:
            return monitor.label_timeout, monitor.window.keep, monitor.max_skew, monitor.max_pending

    write(rows_with_times(0, 100))
    assert settings_after() == (timedelta(days=30), None, timedelta(minutes=10), 100_000_000)

    longer = ("--label-timeout=60d", "--keep=2h", "--max-skew=1h", "--max-pending=200000000")
    expected = (timedelta(days=60), timedelta(hours=2), timedelta(hours=1), 200_000_000)
    assert settings_after(*longer) == expected
    assert settings_after() == expected

    # --keep is rounded up to whole panes.
    shorter = ("--label-timeout=1h", "--keep=90s", "--max-skew=off", "--max-pending=500")
    expected = (timedelta(hours=1), timedelta(minutes=2), None, 500)
    assert settings_after(*shorter) == expected
    assert settings_after() == expected
    assert watch_once("--span=1h", CHECKPOINT).summary["n"] == 100


def test_the_stored_panes_and_buckets_need_not_be_named_again():
    write(rows_with_times(0, 100))
    watch_once("--span=1h", "--step=5m", "--max-buckets=500", CHECKPOINT)
    assert watch_once("--span=1h", CHECKPOINT).summary["n"] == 100
    window = streamauc.load("state").window
    assert window.step == timedelta(minutes=5)
    assert window.max_buckets == 500


def test_the_timeout_is_an_hour_with_a_timeout_label_and_stays_as_it_is_set():
    write(rows_with_times(0, 10))
    watch_once("--timeout-label=0", CHECKPOINT)
    assert streamauc.load("state").label_timeout == timedelta(hours=1)
    watch_once("--timeout-label=0", "--label-timeout=2h", CHECKPOINT)
    watch_once("--timeout-label=0", CHECKPOINT)
    assert streamauc.load("state").label_timeout == timedelta(hours=2)


def test_a_refused_restart_changes_nothing():
    causes_of_flags = {
        "--span=2h": "has --span 1h, but this run has --span 2h",
        "--span=1h --delay=1h": "--delay 1h",
        "--span=1h --step=5m": "--step 1m",
        "--span=1h --max-buckets=99": "--max-buckets 99",
        "--span=1h --score=other": "--score other",
        "--span=1h --id=user": "--id user",
        "--span=1h --weight=other": "--weight other",
        "--span=1h --by=other": "--by other",
        "--span=1h --pos-label=0": "--pos-label 0",
        "--span=1h --timeout-label=0": "--timeout-label 0",
        "--span=1h --no-relabel": "--relabel",
        "--span=1h --max-psi=0.2": "--reference",
    }
    write(rows_with_times(0, 100))
    watch_once("--span=1h", "--min-auc=0.6", CHECKPOINT)
    before = streamauc.load("state")
    write(rows_with_times(100, 200))

    allowed_changes = ("--label-timeout=1s", "--keep=1h", "--min-auc=0.7")
    for flags, cause in causes_of_flags.items():
        message = refusal(
            "watch", "log", "--no-follow", CHECKPOINT, *allowed_changes, *flags.split()
        )
        assert cause in message
        after = streamauc.load("state")
        assert after.position == before.position, flags
        assert after.label_timeout == before.label_timeout, flags
        assert after.window == before.window, flags
        assert after.alert_states == before.alert_states, flags
    assert watch_once("--span=1h", "--score=Score", CHECKPOINT).summary["n"] == 200


def test_stored_alerts_go_on_until_other_ones_are_named():
    flags = ("--span=10m", CHECKPOINT)
    write(rows_with_times(0, 1000))
    assert watch_once(*flags, "--min-auc=0.6").fired == set()
    write(event | {"score": -event["score"]} for event in rows_with_times(1000, 2000))
    assert watch_once(*flags).fired == {("auc_below_0.6", None)}
    assert watch_once(*flags, "--min-auc=0.6").fired == set()
    output = watch_once(*flags, "--min-auc=0.55")
    assert output.summary["alerts"] == {"auc_below_0.55": "firing"}
    assert "auc_below_0.6" in output.notes


@pytest.mark.parametrize("buckets", [16, 16_384])
def test_a_new_threshold_goes_on_and_is_kept(buckets):
    flags = ("--span=1h", f"--max-buckets={buckets}", CHECKPOINT)
    write(rows_with_times(0, 1000))
    watch_once(*flags, "--threshold=0.2")
    write(rows_with_times(1000, 2000))
    notes = watch_once(*flags, "--threshold=0.3").notes

    summary = watch_once(*flags).summary
    (counts,) = summary["thresholds"]
    assert summary["n"] == 2000
    assert counts["threshold"] == 0.3
    if buckets == 16:
        assert "--threshold 0.3 may be inexact" in notes
    else:
        assert counts["tp"] == np.sum((SCORES[:2000] >= 0.3) & (LABELS[:2000] == 1))


def test_an_alert_at_the_end_is_told_once():
    append(row_lines(0, 2000))
    flags = ("--span=1d", "--min-auc=0.99", CHECKPOINT)
    assert watch_once(*flags).fired == {("auc_below_0.99", None)}
    assert watch_once(*flags).fired == set()


def test_a_file_that_is_no_checkpoint_is_left_as_it_is():
    append(row_lines(0, 10))
    streamauc.BinaryAccumulator().save("state")
    Path("notes").write_text("not a store")
    for name in ("state", "notes"):
        before = Path(name).read_bytes()
        assert name in refusal("watch", "log", "--no-follow", "--checkpoint", name)
        assert Path(name).read_bytes() == before


def released_log(stop):
    """Yield the log that the releases' checkpoints of a file were made of, with `stop=41`."""
    for i in range(stop):
        if i % 2:
            yield {"id": i - 1, "label": int(i % 6 == 1), "time": START + i}
        yield {"id": i, "score": i % 7 / 7, "time": START + i}


@pytest.mark.parametrize("release", ["v1", "v2"])
@pytest.mark.parametrize("rotated", [False, True])
def test_a_checkpoint_of_an_earlier_release_resumes_at_its_line(release, rotated):
    fixture = FIXTURES / f"{release}-watch-of-a-file.checkpoint"
    shutil.copy(fixture, "state")
    write(released_log(80))
    expected_auc = watch_once("--span=1h").summary["auc"]
    if rotated:
        os.rename("log", "log.1")
        Path("log").touch()

    assert "--span 1h" in refusal("watch", "log", "--no-follow", "--span=2h", CHECKPOINT)
    assert Path("state").read_bytes() == fixture.read_bytes()
    for _ in range(2):
        summary = watch_once("--span=1h", CHECKPOINT).summary
        assert (summary["predictions"], summary["matched"], summary["duplicate"]) == (80, 40, 0)
        assert summary["auc"] == expected_auc
        assert list(summary["alerts"]) == ["auc_below_0.6"]


def test_a_checkpoint_that_counts_seconds_from_its_start_goes_on_so():
    shutil.copy(ROOT / "tests/format/fixtures/v2-watch.checkpoint", "state")
    write([{"id": 6, "label": 0, "time": 8}, {"id": 7, "label": 1, "time": 8}])
    summary = watch_once("--span=1h", CHECKPOINT).summary
    assert (summary["n"], summary["auc"]) == (8, 0.75)
