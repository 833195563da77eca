"""The command as a whole: its inputs, its windows, and where its reports go."""

import itertools
import json
import os
import socket
import subprocess
from urllib.request import ProxyHandler, build_opener

import pytest
from command import refusal, run, strictly
from watching import (
    CHECKPOINT,
    COMMAND,
    LABELS,
    SCORES,
    START,
    append,
    row_lines,
    wait_for,
    watch_once,
    watch_process,
    write,
)

import streamauc


def test_a_pipe_with_late_labels_and_malformed_lines():
    malformed = [
        "{oops",
        "[1]",
        '{"score": 1}',
        '{"label": 7, "score": 1}',
        '{"label": 1, "score": NaN}',
        '{"id": 1, "label": {}}',
        "[" * 100_000,
        "x" * 3_000_000,
    ]
    events = [{"id": i, "Score": score} for i, score in enumerate([0.2, 0.3, 0.6, "0.9"])]
    events += [{"id": str(i), "label": label} for i, label in enumerate([0, True, "0", 1])]
    text = "\n".join([*malformed, "", *map(json.dumps, events)])

    command = [*COMMAND, "--threshold=0.25"]
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    summary = strictly(result.stdout.splitlines()[-1])
    assert summary["auc"] == 0.75
    assert summary["waiting"] == 0
    assert summary["malformed"] == 8
    assert summary["thresholds"][0]["fp"] == 1
    assert result.stderr.count("is malformed") == len(result.stderr.splitlines()) == 8


def test_metrics_are_served_on_loopback():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with watch_process("--metrics-port", str(port), stdin=subprocess.PIPE) as process:
        process.stdin.write(row_lines(0, 50).encode())
        process.stdin.flush()
        wait_for(process, predictions=50)
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as response:
            text = response.read().decode()
        assert f"streamauc_auc {streamauc.roc_auc_score(LABELS[:50], SCORES[:50])}\n" in text
        assert "streamauc_malformed_events_total 0.0\n" in text
        # This would fail if the process listened on every address.
        socket.create_server(("127.0.0.2", port)).close()


@pytest.mark.slow
def test_a_terminal_gets_a_live_display():
    append(row_lines(0, 50))
    write({"id": i, "label": 1} for i in range(200))
    screen, terminal = os.openpty()
    command = [*COMMAND, "log", "--no-follow", "--min-auc=0.6", "--span=1h"]
    subprocess.run(command, stdout=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(screen, 65_536).decode()
    os.close(screen)
    os.close(terminal)
    assert f"{streamauc.roc_auc_score(LABELS[:50], SCORES[:50]):.4f}" in shown
    assert "insufficient_data" in shown
    assert "Covers 20" in shown
    assert "Problem: " in shown


@pytest.mark.slow
def test_a_paused_replay_keeps_its_rows_and_still_misses_its_labels():
    write({"id": i, "score": i, "ts": START + i} for i in (0, 1))
    write({"id": float(i), "label": i} for i in (0, 1))
    write([{"id": 2, "score": 1, "ts": None}])
    with watch_process("log", "--span=1h", "--no-labels=0.5s") as process:
        reports = map(strictly, itertools.islice(process.stdout, 600))
        summary = next(report for report in reports if report.get("alerts_firing"))
    assert summary["n"] == 2
    assert summary["malformed"] == 1


def test_several_scores_need_a_span():
    write([{"label": 1, "score": 0.5, "new": 0.2}])
    for flags in (["--score=score", "--score=new"], ["--score=score,new"]):
        assert "--span" in refusal("watch", "log", "--no-follow", *flags)


def test_a_refused_start_leaves_no_checkpoint():
    assert "no file 'log'" in refusal("watch", "log", CHECKPOINT)
    assert "--reference" in refusal("watch", "--span=1h", "--max-psi=1", CHECKPOINT)
    assert os.listdir() == []


def test_few_separated_rows_get_the_interval_of_the_library_and_of_report():
    labels = [0, 0, 0, 1, 1]
    scores = [0.1, 0.2, 0.3, 0.8, 0.9]
    write({"label": label, "score": score} for label, score in zip(labels, scores, strict=True))
    expected = streamauc.BinaryAccumulator().update(labels, scores).auc_ci()
    assert expected.lower < 0.6
    reported = strictly(run("report", "log", "--format", "json", "--json").stdout)
    for summary in (watch_once().summary, watch_once("--span=1h").summary, reported):
        assert (summary["ci_lower"], summary["ci_upper"]) == tuple(expected)


def test_a_time_window_keeps_its_cells_until_scores_crowd():
    append(row_lines(0, 100))
    watch_once("--span=1h", CHECKPOINT)
    assert streamauc.load("state").window.snapshot().adaptive is None


@pytest.mark.parametrize(
    ("flags", "step"),
    [("--span=1d", 3600), ("--span=23h", 600), ("--span=1d --delay=90s", 10), ("--span=5s", 1)],
)
def test_the_default_step_gives_24_panes_and_divides_the_delay(flags, step):
    append(row_lines(0, 1))
    watch_once(*flags.split(), CHECKPOINT)
    assert streamauc.load("state").window.step.total_seconds() == step


def test_a_later_label_corrects_the_first_unless_that_is_turned_off():
    write({"id": i, "score": i, "ts": START + i} for i in range(3))
    write({"id": i, "label": label, "ts": START + 9} for i, label in enumerate([1, 0, 0]))
    write({"id": i, "label": label, "ts": START + 10} for i, label in enumerate([0, 1, 1]))
    for flags in ([], ["--relabel"]):
        summary = watch_once(*flags).summary
        assert (summary["n"], summary["auc"], summary["corrected"]) == (3, 1, 3)
    assert watch_once("--no-relabel").summary["auc"] == 0


@pytest.mark.slow
def test_several_models_in_one_flag_are_served_beside_a_threshold():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    write({"label": i % 2, "a": i / 10, "b": i % 2} for i in range(10))
    flags = ("--score=a,b", "--span=1h", "--threshold=0.3", f"--metrics-port={port}")
    with watch_process("log", *flags) as process:
        assert wait_for(process, predictions=10)["n"] == 10
