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
from watching import (
    COMMAND,
    START,
    S,
    Y,
    append,
    as_text,
    fired,
    first_report,
    holds,
    last_report,
    lines,
    once,
    watching,
    write,
)

import streamauc

FIXTURES = Path(__file__).parents[1] / "format" / "fixtures"
STATE = "--checkpoint", "state"


def timed_rows(start, stop, sign=1):
    return ({"label": int(Y[i]), "score": sign * S[i], "ts": START + i} for i in range(start, stop))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_restart_loses_and_repeats_no_row(stop):
    flags = "--size", "30000", *STATE
    text = lines(0, 30_000)
    append(text[:-10])
    with watching("log", *flags) as process:
        first_report(process, predictions=5000)
        process.send_signal(stop)
        process.communicate()
    assert streamauc.load("state").window.n >= 5000
    assert "unfinished" in once(*flags)[1]
    assert holds(29_999)
    append(text[-10:-1])
    assert last_report(*flags)["malformed"] == 0
    assert holds(30_000)
    assert "--size 30000" in refusal("watch", "log", *STATE)


def test_kills_at_any_moment_lose_and_repeat_nothing():
    for start in range(0, 30_000, 1000):
        ids = range(start, start + 1000)
        write({"id": i, "score": S[i]} for i in ids)
        write({"id": i, "label": int(Y[i])} for i in ids)
    flags = "--size", "30000", *STATE
    for pause in np.random.default_rng(0).uniform(0, 0.1, 4):
        with watching("log", *flags) as process:
            first_report(process, predictions=1)
            time.sleep(pause)
    last = last_report(*flags)
    assert (last["matched"], last["duplicate"], last["malformed"]) == (30_000, 0, 0)
    assert holds(30_000)


def test_a_redirected_file_resumes_and_is_checked_at_its_end():
    append(lines(0, 2000))
    for _ in range(2):
        with open("log") as file:
            command = [*COMMAND, *STATE, "--span=1d", "--min-auc=0.99"]
            result = subprocess.run(command, stdin=file, capture_output=True, check=True)
    last = strictly(result.stdout.splitlines()[-1])
    assert (last["n"], last["alerts_firing"]) == (2000, 1)


def test_waiting_scores_still_time_out_after_a_restart():
    flags = "--label-timeout", "1s", "--timeout-label", "0", *STATE
    append('{"id": 1, "score": 0.5}\n')
    assert last_report(*flags)["waiting"] == 1
    with watching("log", *flags) as process:
        assert first_report(process, expired=1)["n"] == 1


def test_events_without_times_match_after_a_stop_longer_than_the_timeout():
    flags = "--label-timeout", "1s", *STATE
    write({"id": i, "score": S[i]} for i in range(100))
    once(*flags)
    time.sleep(1.5)
    write({"id": i, "label": int(Y[i])} for i in range(100))
    assert last_report(*flags)["matched"] == 100


def test_a_second_watch_on_one_checkpoint_is_refused():
    append(lines(0, 100))
    with watching("log", *STATE) as process:
        first_report(process, predictions=100)
        assert "another watch is using state" in refusal("watch", "log", "--no-follow", *STATE)
        append(lines(100, 200))
        first_report(process, predictions=200)
    once(*STATE)
    assert holds(200)
    assert sorted(os.listdir()) == ["log", "state"]


def test_settings_may_change_and_those_left_out_are_kept():
    def settings_after(*flags):
        once("--span", "1h", *STATE, *flags)
        with streamauc.load("state") as monitor:
            lengths = monitor.label_timeout, monitor.window.keep, monitor.max_skew
            minutes = [length and length / timedelta(minutes=1) for length in lengths]
            return *minutes, monitor.max_pending

    write(timed_rows(0, 100))
    assert settings_after() == (30 * 24 * 60, None, 10, 100_000_000)
    longer = "--label-timeout=60d", "--keep=2h", "--max-skew=1h", "--max-pending=200000000"
    assert settings_after(*longer) == (60 * 24 * 60, 120, 60, 200_000_000)
    assert settings_after() == (60 * 24 * 60, 120, 60, 200_000_000)
    shorter = "--label-timeout=1h", "--keep=90s", "--max-skew=off", "--max-pending=500"
    assert settings_after(*shorter) == (60, 2, None, 500)
    assert settings_after() == (60, 2, None, 500)
    assert last_report("--span", "1h", *STATE)["n"] == 100


def test_the_stored_panes_and_buckets_need_not_be_named_again():
    write(timed_rows(0, 100))
    once("--span=1h", "--step=5m", "--max-buckets=500", *STATE)
    assert last_report("--span=1h", *STATE)["n"] == 100
    window = streamauc.load("state").window
    assert (window.step.seconds, window.max_buckets) == (300, 500)


def test_the_timeout_is_an_hour_with_a_timeout_label_and_stays_as_it_is_set():
    write(timed_rows(0, 10))
    once("--timeout-label=0", *STATE)
    assert streamauc.load("state").label_timeout == timedelta(hours=1)
    once("--timeout-label=0", "--label-timeout=2h", *STATE)
    once("--timeout-label=0", *STATE)
    assert streamauc.load("state").label_timeout == timedelta(hours=2)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--span=2h", "has --span 1h, but this run has --span 2h"),
        ("--span=1h --delay=1h", "--delay 1h"),
        ("--span=1h --step=5m", "--step 1m"),
        ("--span=1h --score=other", "--score other"),
        ("--span=1h --id=user", "--id user"),
        ("--span=1h --weight=other", "--weight other"),
        ("--span=1h --by=other", "--by other"),
        ("--span=1h --pos-label=0", "--pos-label 0"),
        ("--span=1h --timeout-label=0", "--timeout-label 0"),
        ("--span=1h --no-relabel", "--relabel"),
        ("--span=1h --max-psi=0.2", "--reference"),
    ],
)
def test_a_refused_restart_changes_nothing(flags, cause):
    write(timed_rows(0, 100))
    once("--span=1h", "--min-auc=0.6", *STATE)
    before = streamauc.load("state")
    write(timed_rows(100, 200))
    changes = "--label-timeout=1s", "--keep=1h", "--min-auc=0.7"
    assert cause in refusal("watch", "log", "--no-follow", *STATE, *changes, *flags.split())
    after = streamauc.load("state")
    assert (after.position, after.label_timeout) == (before.position, before.label_timeout)
    assert (after.window, after.alert_states) == (before.window, before.alert_states)
    assert last_report("--span=1h", "--score=Score", *STATE)["n"] == 200


def test_stored_alerts_go_on_until_other_ones_are_named():
    flags = "--span=10m", *STATE
    write(timed_rows(0, 1000))
    assert not fired(once(*flags, "--min-auc=0.6")[0])
    write(timed_rows(1000, 2000, sign=-1))
    assert fired(once(*flags)[0]) == {("auc_below_0.6", None)}
    assert not fired(once(*flags, "--min-auc=0.6")[0])
    reports, errors = once(*flags, "--min-auc=0.55")
    assert reports[-1]["alerts"] == {"auc_below_0.55": "firing"}
    assert "auc_below_0.6" in errors


@pytest.mark.parametrize("buckets", [16, 16_384])
def test_a_new_threshold_goes_on_and_is_kept(buckets):
    flags = "--span=1h", f"--max-buckets={buckets}", *STATE
    write(timed_rows(0, 1000))
    once(*flags, "--threshold=0.2")
    write(timed_rows(1000, 2000))
    _, errors = once(*flags, "--threshold=0.3")
    last = last_report(*flags)
    (counts,) = last["thresholds"]
    assert (last["n"], counts["threshold"]) == (2000, 0.3)
    if buckets == 16:
        assert "--threshold 0.3 may be inexact" in errors
    else:
        assert counts["tp"] == np.sum((S[:2000] >= 0.3) & (Y[:2000] == 1))


def test_an_alert_at_the_end_is_told_once():
    append(lines(0, 2000))
    flags = *STATE, "--min-auc", "0.99", "--span", "1d"
    assert [len(fired(once(*flags)[0])) for _ in range(2)] == [1, 0]


def test_a_file_that_is_no_checkpoint_is_left_as_it_is():
    append(lines(0, 10))
    streamauc.BinaryAccumulator().save("state")
    Path("notes").write_text("not a store")
    for name in ("state", "notes"):
        before = Path(name).read_bytes()
        assert name in refusal("watch", "log", "--no-follow", "--checkpoint", name)
        assert Path(name).read_bytes() == before


def released_log(stop):
    """The log that the releases' checkpoints of a file were made of, with `stop=41`."""
    for i in range(stop):
        if i % 2:
            yield {"id": i - 1, "label": int(i % 6 == 1), "time": START + i}
        yield {"id": i, "score": i % 7 / 7, "time": START + i}


@pytest.mark.parametrize("release", ["v1", "v2"])
@pytest.mark.parametrize("rotated", [False, True])
def test_a_checkpoint_of_an_earlier_release_resumes_at_its_line(release, rotated):
    old = Path(__file__).parent / "fixtures" / f"{release}-watch-of-a-file.checkpoint"
    shutil.copy(old, "state")
    Path("log").write_text(as_text(released_log(80)))
    expected = last_report("--span=1h")
    if rotated:
        os.rename("log", "log.1")
        Path("log").touch()

    assert "--span 1h" in refusal("watch", "log", "--no-follow", "--span=2h", *STATE)
    assert Path("state").read_bytes() == old.read_bytes()
    for _ in range(2):
        last = last_report("--span=1h", *STATE)
        assert (last["predictions"], last["matched"], last["duplicate"]) == (80, 40, 0)
        assert last["auc"] == expected["auc"]
        assert list(last["alerts"]) == ["auc_below_0.6"]


def test_a_checkpoint_that_counts_seconds_from_its_start_goes_on_so():
    shutil.copy(FIXTURES / "v2-watch.checkpoint", "state")
    write([{"id": 6, "label": 0, "time": 8}, {"id": 7, "label": 1, "time": 8}])
    last = last_report("--span=1h", *STATE)
    assert (last["n"], last["auc"]) == (8, 0.75)
