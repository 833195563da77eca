"""`watch --label-file`, with the files in a folder called "labels"."""

import gzip
import itertools
import os
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from watching import (
    CHECKPOINT,
    DAY,
    HOUR,
    LABELS,
    SCORES,
    START,
    append,
    as_lines,
    prediction_event,
    stepped_watch,
    wait_for,
    watch_once,
    watch_process,
    write,
)

from streamauc._cli.watching.label_files import paths

FLAGS = ("--label-file=labels", "--size=30000")
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def _with_a_folder_and_short_waits(tmp_path, monkeypatch):
    (tmp_path / "labels").mkdir()
    monkeypatch.setattr(paths, "REST", 0.01)
    monkeypatch.setattr(paths, "_BETWEEN_LOOKS", 0)
    monkeypatch.setattr(paths, "_PAUSE_PER_LOOK", 0)


def predictions(ids, apart=1):
    """Make the predictions of these ids, which are `apart` seconds from each other."""
    return [prediction_event(i, ts=START + apart * i) for i in ids]


def csv_text(ids, *, flipped=False):
    lines = ["id,label\n"]
    for i in ids:
        label = int(LABELS[i % len(LABELS)])
        lines.append(f"{i},{1 - label if flipped else label}\n")
    return "".join(lines)


def save_labels(name, ids, *, flipped=False, modified=None):
    """Put a file in place in one step. By default it is old enough to be read at once."""
    modified = modified or time.time() - 2
    Path("labels/.new").write_text(csv_text(ids, flipped=flipped))
    os.utime("labels/.new", (modified, modified))
    os.replace("labels/.new", f"labels/{name}")


def save_up_to_the_middle_of_an_id():
    """Start a file of 200 labels, in which the id 123 reads as 12. Return the rest of its text."""
    text = "label,id\n" + "".join(f"{int(LABELS[i])},{i}\n" for i in range(200))
    cut = text.index(",123\n") + len(",12")
    Path("labels/a.csv").write_text(text[:cut])
    return text[cut:]


def true_auc(rows):
    return roc_auc_score(LABELS[:rows], SCORES[:rows])


def assert_all_match(summary, rows):
    """Check that each of the first `rows` labels was logged once, and met its prediction."""
    assert (summary["labels"], summary["matched"], summary["duplicate"]) == (rows, rows, 0)
    assert summary["auc"] == pytest.approx(true_auc(rows))
    assert summary["problems"] == []


# Finding and reading the files.


def test_every_format_that_report_reads():
    write(predictions(range(800)))
    frames = [
        pd.DataFrame({"id": ids, "label": LABELS[ids]}) for ids in np.split(np.arange(800), 8)
    ]
    frames[0].to_csv("labels/a.csv", sep=";", index=False)
    frames[1].astype({"id": float}).to_parquet("labels/b.parquet")
    frames[2].astype({"label": bool}).to_json("labels/c.jsonl", orient="records", lines=True)
    frames[3].to_json("labels/d.json", orient="records")
    frames[4].to_excel("labels/e.xlsx", index=False)
    np.savez("labels/f.npz", **frames[5])
    Path("labels/g.csv.gz").write_bytes(gzip.compress(frames[6].to_csv(index=False).encode()))
    os.mkdir("labels/day=8")
    frames[7].rename(columns={"label": "fraud"}).to_csv("labels/day=8/h.tsv", sep="\t", index=False)
    output = watch_once(*FLAGS)
    assert output.notes == ""
    assert_all_match(output.summary, 800)


@pytest.mark.parametrize("name", ["labels/a.csv", "labels/a*", "lab*/**/a.csv"])
def test_a_file_or_a_pattern_takes_no_other(name):
    write(predictions(range(200)))
    save_labels("a.csv", range(100))
    save_labels("b.csv", range(100, 200))
    assert_all_match(watch_once("--label-file", name).summary, 100)


def test_hidden_temporary_and_empty_files_the_log_and_the_checkpoint_are_not_read():
    save_labels("a.csv", range(100))
    os.mkdir("labels/_temporary")
    for name in (".b.csv", "b.csv.tmp", "b.csv.part", "b.csv~", "~$b.xlsx", "_temporary/b.csv"):
        save_labels(name, range(100), flipped=True)
    Path("labels/c.csv").touch()
    os.chdir("labels")
    write(predictions(range(100)))
    for pattern in (".", "**"):
        output = watch_once("--label-file", pattern, CHECKPOINT)
        assert output.notes == ""
        assert_all_match(output.summary, 100)


def test_columns_are_named_by_the_flags():
    write({"request": i, "score": SCORES[i], "made": START + i} for i in range(100))
    columns = {"Order ID": range(100), "note": "x", "Is Fraud": np.where(LABELS[:100], "y", "n")}
    pd.DataFrame(columns).to_csv("labels/a.csv", index=False)
    flags = (*FLAGS, "--label=is_fraud", "--time=made", "--pos-label=y")
    summary = watch_once(*flags, "--id", "request=order_id").summary
    assert_all_match(summary, 100)
    assert summary["read"]["label"] == ["Is Fraud"]
    assert "'request' matches no column" in watch_once(*flags, "--id", "request").notes


def test_labels_of_several_classes():
    write({"id": i, "p": [p, 1 - p]} for i, p in enumerate([0.8, 0.7, 0.4, 0.1]))
    Path("labels/a.csv").write_text("id,label\n0,cat\n1,dog\n2,cat\n3,dog\n")
    Path("labels/b.csv").write_text("id,label\n0,dog\n1,owl\n")
    output = watch_once("--label-file=labels", "--span=1h", "--classes=cat,dog", "--score=p")
    assert output.summary["auc"] == 0.75
    assert "'owl', which is not among the --classes" in output.notes


def test_rows_without_a_label_are_skipped_and_counted():
    write(predictions(range(100)))
    Path("labels/a.csv").write_text(csv_text(range(98)) + "98,\n,1\n")
    output = watch_once(*FLAGS)
    assert "2 of 100 rows lack an id or a label" in output.notes
    assert_all_match(output.summary, 98)


def test_labels_of_unknown_ids_are_told_of():
    write(predictions(range(200)))
    save_labels("a.csv", range(1000, 1200))
    assert "labels are unmatched" in watch_once(*FLAGS).notes


BAD_FILES = {
    "'maybe'": ("b.csv", csv_text(range(100, 200)) + "7,maybe\n"),
    "which column has the ids": ("c.csv", "user,label\n1,0\n"),
    "row 1, column 'time'": ("d.csv", "id,label,time\n100,1,soon\n"),
    "seems to be a title": ("e.csv", "Labels,,\n,,\nid,label,note\n100,1,a\n"),
    "cannot be read": ("f.parquet", "PAR1 and no more"),
}


def test_a_bad_file_gives_no_label_and_is_taken_once_it_is_replaced():
    write(predictions(range(200)))
    save_labels("a.csv", range(100))
    for name, text in BAD_FILES.values():
        Path("labels", name).write_text(text)
    output = watch_once(*FLAGS, CHECKPOINT, "--interval=0")
    assert_all_match(output.summary, 100)
    for cause, (name, _) in BAD_FILES.items():
        (warning,) = [line for line in output.notes.splitlines() if f"labels/{name}" in line]
        assert cause in warning
        assert "until it is replaced" in warning

    save_labels("b.csv", range(100, 200))
    assert_all_match(watch_once(*FLAGS, CHECKPOINT).summary, 200)


def test_a_file_with_another_negative_label_than_the_stream_is_bad():
    write(predictions(range(3)))
    write([{"id": 0, "label": "no"}])
    flags = (*FLAGS, CHECKPOINT, "--pos-label=yes")
    watch_once(*flags)
    Path("labels/a.csv").write_text("id,label\n1,yes\n2,nope\n")
    output = watch_once(*flags)
    assert "until it is replaced" in output.notes
    assert output.summary["labels"] == 1


# Beside a backlog of events.


def save_shuffled(rows_per_day):
    save_labels("all.csv", np.random.default_rng(0).permutation(60 * rows_per_day))


def save_every_few_days(rows_per_day, *, with_times=False):
    days_per_file = 3 if rows_per_day > 5 else 12
    for day in range(0, 60, days_per_file):
        ids = np.arange(day * rows_per_day, (day + days_per_file) * rows_per_day)
        frame = pd.DataFrame({"id": ids, "label": LABELS[ids]})
        if with_times:
            midnights = START + ids // rows_per_day * DAY
            frame["time"] = pd.to_datetime(midnights + 27 * HOUR, unit="s")
        frame.to_parquet(f"labels/{day}.parquet")


def save_with_times(rows_per_day):
    save_every_few_days(rows_per_day, with_times=True)


@pytest.mark.parametrize("save", [save_shuffled, save_every_few_days, save_with_times])
@pytest.mark.parametrize("rows_per_day", [5, pytest.param(100, marks=slow)])
def test_a_backlog_of_twice_the_timeout_all_matches(save, rows_per_day):
    rows = 60 * rows_per_day
    write(predictions(range(rows), apart=DAY // rows_per_day))
    save(rows_per_day)
    output = watch_once("--label-file=labels", "--span=90d", "--interval=0")
    assert output.notes == ""
    assert_all_match(output.summary, rows)


@slow
def test_a_backlog_on_a_pipe_all_matches_though_the_pipe_pauses():
    save_labels("all.csv", range(3000))
    with watch_process("-", *FLAGS, stdin=subprocess.PIPE) as process:
        for start in (0, 1000, 2000):
            wait_for(process, held_labels=1)
            time.sleep(0.3)
            process.stdin.write(as_lines(predictions(range(start, start + 1000), HOUR)).encode())
            process.stdin.flush()
            summary = wait_for(process, predictions=start + 1000)
    assert_all_match(summary, 3000)


def test_a_file_that_came_early_in_a_long_stop_is_not_late():
    flags = (*FLAGS, CHECKPOINT, "--label-timeout=2d")
    write(predictions(range(24), HOUR))
    watch_once(*flags)
    write(predictions(range(24, 240), HOUR))
    for day in range(10):
        next_morning = START + day * DAY + 27 * HOUR
        save_labels(f"{day}.csv", range(24 * day, 24 * day + 24), modified=next_morning)
    assert_all_match(watch_once(*flags).summary, 240)


def test_of_two_files_in_a_backlog_the_newer_counts():
    write(predictions(range(100), DAY))
    save_labels("z.csv", range(100), flipped=True, modified=time.time() - 60)
    save_labels("a.csv", range(100))
    assert watch_once(*FLAGS).summary["auc"] == pytest.approx(true_auc(100))


# Across restarts.


def test_files_wait_in_a_checkpoint_for_the_first_prediction():
    write([])
    save_labels("a.csv", range(100))
    assert "left for the next run" in watch_once(*FLAGS, CHECKPOINT).notes
    write(predictions(range(100), DAY))
    assert_all_match(watch_once(*FLAGS, CHECKPOINT).summary, 100)


def test_a_restart_reads_only_what_is_new():
    write(predictions(range(400)))
    save_labels("a.csv", range(100))
    assert_all_match(watch_once(*FLAGS, CHECKPOINT).summary, 100)
    save_labels("b.csv", range(100, 200))
    assert_all_match(watch_once(*FLAGS, CHECKPOINT).summary, 200)

    # One file is written again with the same rows, and the other is renamed.
    save_labels("a.csv", range(100))
    os.rename("labels/b.csv", "labels/c.csv")
    assert_all_match(watch_once(*FLAGS, CHECKPOINT).summary, 200)

    # That file gets more rows at its end.
    save_labels("c.csv", range(100, 400))
    assert_all_match(watch_once(*FLAGS, CHECKPOINT).summary, 400)


def test_a_last_line_that_was_unfinished_is_read_again_when_the_file_grows():
    write(predictions(range(200)))
    rest = save_up_to_the_middle_of_an_id()
    assert watch_once(*FLAGS, CHECKPOINT).summary["matched"] == 123
    append(rest, "labels/a.csv")
    assert watch_once(*FLAGS, CHECKPOINT).summary["matched"] == 200


def test_a_stop_in_the_middle_of_a_backlog_loses_and_repeats_nothing():
    write(predictions(range(3000), apart=HOUR))
    save_labels("a.csv", np.random.default_rng(0).permutation(3000))
    with stepped_watch(*FLAGS, CHECKPOINT) as watch:
        assert watch.run_until(matched=1)["matched"] < 3000
    assert_all_match(watch_once(*FLAGS, CHECKPOINT).summary, 3000)


def test_a_replaced_file_corrects_its_labels_each_time():
    write(predictions(range(100)))
    for flipped in (True, False, True):
        save_labels("a.csv", range(100), flipped=flipped)
        summary = watch_once(*FLAGS, CHECKPOINT).summary
        assert summary["n"] == 100
        assert summary["auc"] == pytest.approx(1 - true_auc(100) if flipped else true_auc(100))


@slow
def test_a_kill_in_the_middle_of_a_file_loses_and_repeats_nothing():
    write(predictions(range(30_000)))
    watch_once(*FLAGS, CHECKPOINT)
    save_labels("a.csv", range(110_000))
    with watch_process("log", *FLAGS, CHECKPOINT) as process:
        assert wait_for(process, labels=1)["labels"] < 110_000
    summary = watch_once(*FLAGS, CHECKPOINT).summary
    assert (summary["labels"], summary["matched"], summary["duplicate"]) == (110_000, 30_000, 0)


@slow
def test_kills_in_the_middle_of_a_backlog_lose_and_repeat_nothing():
    write(predictions(range(20_000), apart=300))
    save_labels("a.csv", np.random.default_rng(0).permutation(20_000))
    for matched in (2000, 8000):
        with watch_process("log", *FLAGS, CHECKPOINT) as process:
            wait_for(process, matched=matched)
    assert_all_match(watch_once(*FLAGS, CHECKPOINT).summary, 20_000)


# While the files are followed.


def test_new_and_replaced_files_are_picked_up_in_a_folder_that_starts_empty():
    write(predictions(range(200)))
    with stepped_watch(*FLAGS) as watch:
        watch.run_until(predictions=200)
        save_labels("a.csv", range(100))
        assert_all_match(watch.run_until(matched=100), 100)
        save_labels("b.csv", range(100, 200), flipped=True)
        watch.run_until(matched=200)
        save_labels("b.csv", range(100, 200))
        assert watch.run_until(corrected=100)["auc"] == pytest.approx(true_auc(200))


def test_a_writer_that_pauses_within_a_line_does_no_harm():
    write(predictions(range(200)))
    rest = save_up_to_the_middle_of_an_id()
    with stepped_watch(*FLAGS) as watch:
        assert_all_match(watch.run_until(labels=123), 123)
        append(rest, "labels/a.csv")
        assert_all_match(watch.run_until(labels=200), 200)


def test_a_correction_that_is_due_does_not_overtake_the_file_that_it_corrects():
    write([{"id": "first", "score": 0.5, "ts": START}])
    save_labels("a.csv", range(100), flipped=True)
    with stepped_watch(*FLAGS) as watch:
        watch.run_until(predictions=1)
        # The events have passed this file's time, so it is due at once, and the first is not.
        save_labels("b.csv", range(100), modified=START)
        watch.run_until(labels=100)
        write(predictions(range(100)))
        summary = watch.run_until(predictions=101, labels=200)
    assert summary["auc"] == pytest.approx(true_auc(100))


def test_events_that_pass_the_times_of_a_half_read_file_lose_none_of_its_labels(monkeypatch):
    monkeypatch.setattr("streamauc._cli.watching.label_files.rows._BATCH_ROWS", 10)
    write(predictions(range(100)))
    save_labels("waiting.csv", [1000])
    with stepped_watch(*FLAGS) as watch:
        watch.run_until(predictions=100)
        frame = pd.DataFrame({"id": range(100), "label": LABELS[:100], "time": START + 100})
        frame.to_csv("labels/timed.csv", index=False)
        os.utime("labels/timed.csv", (START, START))
        for start in range(100, 500, 20):
            write(predictions(range(start, start + 20)))
            watch.take_turn()
        assert watch.monitor.counts()["matched"] == 100


@slow
@pytest.mark.parametrize("stream", ["live", "replay"])
def test_input_that_never_pauses_does_not_starve_the_files(stream):
    def keep_writing(pipe):
        for start in itertools.count(0, 20):
            events = [{"id": i, "score": SCORES[i % len(SCORES)]} for i in range(start, start + 20)]
            if stream == "replay":
                events = [event | {"ts": START + start} for event in events]
            try:
                pipe.write(as_lines(events).encode())
            except (OSError, ValueError):  # The process has been killed.
                return
            time.sleep(0.02)

    with watch_process("-", *FLAGS, stdin=subprocess.PIPE, bufsize=0) as process:
        threading.Thread(target=keep_writing, args=[process.stdin], daemon=True).start()
        wait_for(process, predictions=100)
        save_labels("a.csv", range(100))
        assert wait_for(process, labels=100)["matched"] == 100
