"""`watch --label-file`."""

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
    DAY,
    HOUR,
    START,
    S,
    Y,
    as_text,
    first_report,
    last_report,
    once,
    watching,
    write,
)

from streamauc._cli.watching.label_files import paths as label_paths

FLAGS = "--label-file", "labels", "--size", "30000"
STATE = "--checkpoint", "state"


@pytest.fixture(autouse=True)
def _with_a_folder_and_short_waits(_in_an_empty_folder, monkeypatch):
    os.mkdir("labels")
    monkeypatch.setattr(label_paths, "REST", 0.01)


def predictions(ids, apart=1):
    return ({"id": i, "score": S[i], "ts": START + apart * i} for i in ids)


def csv_text(ids, flipped=False):
    return "id,label\n" + "".join(f"{i},{int(Y[i % len(Y)]) ^ flipped}\n" for i in ids)


def save(name, ids, flipped=False):
    """Put a file in place at once, as of a moment ago."""
    Path("labels/.draft").write_text(csv_text(ids, flipped))
    os.utime("labels/.draft", (time.time() - 2, time.time() - 2))
    os.replace("labels/.draft", f"labels/{name}")


def assert_all_match(report, rows):
    assert (report["labels"], report["matched"], report["duplicate"]) == (rows, rows, 0)
    assert report["auc"] == pytest.approx(roc_auc_score(Y[:rows], S[:rows]))
    assert report["problems"] == []


def test_every_format_that_report_reads():
    write(predictions(range(800)))
    frames = [pd.DataFrame({"id": ids, "label": Y[ids]}) for ids in np.split(np.arange(800), 8)]
    frames[0].to_csv("labels/a.csv", sep=";", index=False)
    frames[1].astype({"id": float}).to_parquet("labels/b.parquet")
    frames[2].astype({"label": bool}).to_json("labels/c.jsonl", orient="records", lines=True)
    frames[3].to_json("labels/d.json", orient="records")
    frames[4].to_excel("labels/e.xlsx", index=False)
    np.savez("labels/f.npz", **frames[5])
    Path("labels/g.csv.gz").write_bytes(gzip.compress(frames[6].to_csv(index=False).encode()))
    os.mkdir("labels/day=8")
    frames[7].rename(columns={"label": "fraud"}).to_csv("labels/day=8/h.tsv", sep="\t", index=False)
    reports, errors = once(*FLAGS)
    assert errors == ""
    assert_all_match(reports[-1], 800)


@pytest.mark.parametrize("name", ["labels/a.csv", "labels/a*", "lab*/**/a.csv"])
def test_a_file_or_a_pattern_takes_no_other(name):
    write(predictions(range(200)))
    save("a.csv", range(100))
    save("b.csv", range(100, 200))
    assert_all_match(last_report("--label-file", name), 100)


def test_columns_are_named_by_the_flags():
    write({"request": i, "score": S[i], "made": START + i} for i in range(100))
    frame = pd.DataFrame(
        {"Order ID": range(100), "note": "x", "Is Fraud": np.where(Y[:100], *"yn")}
    )
    frame.to_csv("labels/a.csv", index=False)
    names = "--label", "is_fraud", "--time", "made", "--pos-label", "y"
    last = last_report(*FLAGS, *names, "--id", "request=order_id")
    assert_all_match(last, 100)
    assert last["read"]["label"] == ["Is Fraud"]
    assert "'request' matches no column" in once(*FLAGS, *names, "--id", "request")[1]


def test_labels_of_several_classes():
    write({"id": i, "p": [p, 1 - p]} for i, p in enumerate([0.8, 0.7, 0.4, 0.1]))
    Path("labels/a.csv").write_text("id,label\n0,cat\n1,dog\n2,cat\n3,dog\n")
    Path("labels/b.csv").write_text("id,label\n0,dog\n1,owl\n")
    reports, errors = once("--label-file=labels", "--span=1h", "--classes=cat,dog", "--score=p")
    assert reports[-1]["auc"] == 0.75
    assert "'owl', which is not among the --classes" in errors


@pytest.mark.parametrize("layout", ["daily", "one shuffled file", "daily with times"])
@pytest.mark.parametrize("each_day", [5, 100])
def test_a_backlog_of_twice_the_timeout_all_matches(layout, each_day):
    rows = 60 * each_day
    write(predictions(range(rows), apart=DAY // each_day))
    if layout == "one shuffled file":
        save("all.csv", np.random.default_rng(0).permutation(rows))
    for day in range(0, 60, 3) if layout != "one shuffled file" else ():
        ids = np.arange(day * each_day, (day + 3) * each_day)
        frame = pd.DataFrame({"id": ids, "label": Y[ids]})
        if layout == "daily with times":
            frame["time"] = pd.to_datetime(START + ids // each_day * DAY + 27 * HOUR, unit="s")
        frame.to_parquet(f"labels/{day}.parquet")
    reports, errors = once("--label-file=labels", "--span=90d", "--interval=0")
    assert errors == ""
    assert_all_match(reports[-1], rows)


def test_a_backlog_on_a_pipe_all_matches_though_the_pipe_pauses():
    save("all.csv", range(3000))
    with watching("-", *FLAGS, stdin=subprocess.PIPE) as process:
        for start in (0, 1000, 2000):
            first_report(process, held_labels=1)
            time.sleep(0.3)
            process.stdin.write(as_text(predictions(range(start, start + 1000), HOUR)).encode())
            process.stdin.flush()
            last = first_report(process, predictions=start + 1000)
    assert_all_match(last, 3000)


def test_a_file_that_came_early_in_a_long_stop_is_not_late():
    flags = *FLAGS, *STATE, "--label-timeout=2d"
    write(predictions(range(24), HOUR))
    once(*flags)
    write(predictions(range(24, 240), HOUR))
    for day in range(10):
        save(f"{day}.csv", range(24 * day, 24 * day + 24))
        written = START + day * DAY + 27 * HOUR
        os.utime(f"labels/{day}.csv", (written, written))
    assert_all_match(last_report(*flags), 240)


def test_files_wait_in_a_checkpoint_for_the_first_prediction():
    write([])
    save("a.csv", range(100))
    assert "left for the next run" in once(*FLAGS, *STATE)[1]
    write(predictions(range(100), DAY))
    assert_all_match(last_report(*FLAGS, *STATE), 100)


def test_labels_of_unknown_ids_are_told_of():
    write(predictions(range(200)))
    save("a.csv", range(1000, 1200))
    assert "labels are unmatched" in once(*FLAGS)[1]


def test_a_restart_reads_only_what_is_new():
    write(predictions(range(400)))
    save("a.csv", range(100))
    assert_all_match(last_report(*FLAGS, *STATE), 100)
    save("b.csv", range(100, 200))
    assert_all_match(last_report(*FLAGS, *STATE), 200)
    save("a.csv", range(100))  # the same again
    os.rename("labels/b.csv", "labels/c.csv")
    assert_all_match(last_report(*FLAGS, *STATE), 200)
    save("c.csv", range(100, 400))  # with more at its end
    assert_all_match(last_report(*FLAGS, *STATE), 400)


def test_a_replaced_file_corrects_its_labels_each_time():
    write(predictions(range(100)))
    right = roc_auc_score(Y[:100], S[:100])
    for flipped in (True, False, True):
        save("a.csv", range(100), flipped)
        last = last_report(*FLAGS, *STATE)
        assert last["n"] == 100
        assert last["auc"] == pytest.approx(1 - right if flipped else right)


def test_of_two_files_in_a_backlog_the_newer_counts():
    write(predictions(range(100), DAY))
    save("z.csv", range(100), flipped=True)
    save("a.csv", range(100))
    os.utime("labels/z.csv", (time.time() - 60, time.time() - 60))
    assert last_report(*FLAGS)["auc"] == pytest.approx(roc_auc_score(Y[:100], S[:100]))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("b.csv", csv_text(range(100, 200)) + "7,maybe\n", "'maybe'"),
        ("b.csv", "user,label\n1,0\n", "which column has the ids"),
        ("b.csv", "id,label,time\n100,1,soon\n", "row 1, column 'time'"),
        ("b.csv", "Labels,,\n,,\nid,label,note\n100,1,a\n", "seems to be a title"),
        ("b.parquet", "PAR1 and no more", "cannot be read"),
    ],
)
def test_a_bad_file_gives_no_label_and_is_taken_once_it_is_replaced(name, text, cause):
    write(predictions(range(200)))
    Path("labels", name).write_text(text)
    save("c.csv", range(100))
    reports, errors = once(*FLAGS, *STATE, "--interval=0")
    assert errors.count(cause) == errors.count("until it is replaced") == 1
    assert f"labels/{name}" in errors
    assert_all_match(reports[-1], 100)
    os.remove(f"labels/{name}")
    save("b.csv", range(100, 200))
    assert_all_match(last_report(*FLAGS, *STATE), 200)


def test_a_file_with_another_negative_label_than_the_stream_is_bad():
    write(predictions(range(3)))
    write([{"id": 0, "label": "no"}])
    flags = *FLAGS, *STATE, "--pos-label=yes"
    once(*flags)
    Path("labels/a.csv").write_text("id,label\n1,yes\n2,nope\n")
    reports, errors = once(*flags)
    assert "until it is replaced" in errors
    assert reports[-1]["labels"] == 1


def test_rows_without_a_label_are_skipped_and_counted():
    write(predictions(range(100)))
    Path("labels/a.csv").write_text(csv_text(range(98)) + "98,\n,1\n")
    reports, errors = once(*FLAGS)
    assert "2 of 100 rows lack an id or a label" in errors
    assert_all_match(reports[-1], 98)


def test_hidden_temporary_and_empty_files_and_its_own_are_not_read():
    save("a.csv", range(100))
    os.mkdir("labels/_temporary")
    for name in (".b.csv", "b.csv.tmp", "b.csv.part", "b.csv~", "~$b.xlsx", "_temporary/b.csv"):
        save(name, range(100), flipped=True)
    Path("labels/c.csv").touch()
    os.chdir("labels")
    write(predictions(range(100)))
    for pattern in (".", "**"):
        reports, errors = once("--label-file", pattern, *STATE)
        assert errors == ""
        assert_all_match(reports[-1], 100)


def test_new_and_replaced_files_are_picked_up_in_a_folder_that_starts_empty():
    write(predictions(range(200)))
    with watching("log", *FLAGS) as process:
        first_report(process, predictions=200)
        save("a.csv", range(100))
        assert_all_match(first_report(process, matched=100), 100)
        save("b.csv", range(100, 200), flipped=True)
        first_report(process, matched=200)
        save("b.csv", range(100, 200))
        last = first_report(process, corrected=100)
    assert last["auc"] == pytest.approx(roc_auc_score(Y[:200], S[:200]))


def test_a_writer_that_pauses_within_a_line_does_no_harm():
    write(predictions(range(200)))
    text = "label,id\n" + "".join(f"{int(Y[i])},{i}\n" for i in range(200))
    cut = text.index(",123\n") + 3  # which leaves the id 12
    Path("labels/a.csv").write_text(text[:cut])
    with watching("log", *FLAGS) as process:
        assert_all_match(first_report(process, labels=123), 123)
        with open("labels/a.csv", "a") as file:
            file.write(text[cut:])
        assert_all_match(first_report(process, labels=200), 200)


def test_a_kill_in_the_middle_of_a_file_loses_and_repeats_nothing():
    write(predictions(range(30_000)))
    once(*FLAGS, *STATE)
    save("a.csv", range(110_000))
    with watching("log", *FLAGS, *STATE) as process:
        assert first_report(process, labels=1)["labels"] < 110_000
    last = last_report(*FLAGS, *STATE)
    assert (last["labels"], last["matched"], last["duplicate"]) == (110_000, 30_000, 0)


def test_kills_in_the_middle_of_a_backlog_lose_and_repeat_nothing():
    write(predictions(range(20_000), apart=300))
    save("a.csv", np.random.default_rng(0).permutation(20_000))
    for rows in (2000, 8000):
        with watching("log", *FLAGS, *STATE) as process:
            first_report(process, matched=rows)
    assert_all_match(last_report(*FLAGS, *STATE), 20_000)


@pytest.mark.parametrize("stream", ["live", "replay"])
def test_input_that_never_pauses_does_not_starve_the_files(stream):
    def pour(pipe):
        for start in itertools.count(0, 20):
            stamp = {"ts": START + start} if stream == "replay" else {}
            events = ({"id": i, "score": S[i % len(S)], **stamp} for i in range(start, start + 20))
            try:
                pipe.write(as_text(events).encode())
            except (OSError, ValueError):
                return
            time.sleep(0.02)

    with watching("-", *FLAGS, stdin=subprocess.PIPE, bufsize=0) as process:
        threading.Thread(target=pour, args=[process.stdin], daemon=True).start()
        first_report(process, predictions=100)
        save("a.csv", range(100))
        assert first_report(process, labels=100)["matched"] == 100
