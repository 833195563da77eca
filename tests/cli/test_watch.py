import contextlib
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import families
import pytest
from command import refusal, run, strictly

import streamauc

Y, S = families.draw("balanced", 30_000, dtype=float)
COMMAND = [sys.executable, "-m", "streamauc", "watch"]


def lines(start, stop):
    pairs = zip(Y[start:stop].tolist(), S[start:stop].tolist(), strict=True)
    return "".join(json.dumps({"label": y, "score": s}) + "\n" for y, s in pairs)


def append(text, name="log"):
    with open(name, "a") as file:
        file.write(text)


def once(*flags):
    result = run("watch", "log", "--no-follow", *flags)
    return list(map(strictly, result.stdout.splitlines())), result.stderr


@contextlib.contextmanager
def watching(*flags, **options):
    command = [*COMMAND, "--interval", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def reaches(process, rows):
    for _, line in zip(range(600), process.stdout, strict=False):
        if strictly(line)["predictions"] >= rows:
            return True
    return False


def holds(rows):
    expected = streamauc.BinaryAccumulator(max_buckets=None).update(Y[:rows], S[:rows])
    return streamauc.load("state").window.snapshot() == expected


def test_a_pipe_with_late_labels_and_malformed_lines():
    events = [{"id": i, "Score": s} for i, s in enumerate([0.2, 0.3, 0.6, "0.9"])]
    events += [{"id": str(i), "label": y} for i, y in enumerate([0, True, "0", 1])]
    bad = ["{oops", "[1]", '{"score": 1}', '{"label": 7, "score": 1}', '{"label": 1, "score": NaN}']
    bad += ['{"id": 1, "label": {}}', "[" * 100_000, "x" * 3_000_000]
    text = "\n".join([*bad, "", *map(json.dumps, events)])
    result = subprocess.run(
        [*COMMAND, "--threshold=0.25"], input=text, capture_output=True, text=True
    )
    last = strictly(result.stdout.splitlines()[-1])
    assert (last["auc"], last["waiting"], last["malformed"], last["thresholds"][0]["fp"]) == (
        0.75,
        0,
        8,
        1,
    )
    assert result.stderr.count("is malformed") == len(result.stderr.splitlines()) == 8


def test_a_time_window_with_an_alert():
    for i in range(3000):
        score = -S[i] if 1000 <= i < 2000 else S[i]
        stamp = f"2024-01-01T00:{i // 500:02}:00Z"
        append(json.dumps({"timestamp": stamp, "label": int(Y[i]), "score": score}) + "\n")
    append('{"timestamp": 1704067200000, "label": 1, "score": 1}\n')
    reports, errors = once("--span", "1m", "--step", "1m", "--min-auc", 0.7)
    assert [report["state"] for report in reports if report["type"] == "alert"] == ["firing", "ok"]
    assert (reports[-1]["n"], reports[-1]["aged_out"]) == (500, 2500)
    assert "--time-format ms" in errors


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_restart_loses_and_repeats_no_row(stop):
    flags = "--size", "30000", "--checkpoint", "state"
    text = lines(0, 30_000)
    append(text[:-10])
    every = "0" if stop == signal.SIGKILL else "1h"
    with watching("log", *flags, "--checkpoint-every", every) as process:
        assert reaches(process, 5000)
        process.send_signal(stop)
        process.communicate()
    assert streamauc.load("state").window.n > 0
    assert "unfinished" in once(*flags)[1]
    assert holds(29_999)
    append(text[-10:-1])
    assert once(*flags)[0][-1]["malformed"] == 0
    assert holds(30_000)
    assert "--size 30000" in refusal("watch", "log", "--checkpoint", "state")


def test_a_log_that_is_rotated_or_rewritten_is_followed():
    flags = "--checkpoint", "state"
    append(lines(0, 100))
    with watching("log", *flags) as process:
        assert reaches(process, 100)
        os.rename("log", "old")
        append(lines(100, 200), "old")
        append(lines(200, 300))
        assert reaches(process, 300)
        Path("log").write_text(lines(300, 500))
        assert reaches(process, 500)
        process.terminate()
        process.communicate()
    Path("log").write_text(lines(500, 900))
    assert "not the file of the checkpoint" in once(*flags)[1]
    assert holds(900)


def test_metrics_are_served_on_loopback():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with watching("--metrics-port", str(port), stdin=subprocess.PIPE) as process:
        process.stdin.write(lines(0, 50).encode())
        process.stdin.flush()
        assert reaches(process, 50)
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as response:
            assert (
                f"streamauc_auc {streamauc.roc_auc_score(Y[:50], S[:50])}\n"
                in response.read().decode()
            )
        socket.create_server(("127.0.0.2", port)).close()  # which a wildcard listener would prevent


def test_a_terminal_gets_a_live_display():
    append(lines(0, 50))
    screen, terminal = os.openpty()
    command = [*COMMAND, "log", "--no-follow", "--min-auc=0.6"]
    subprocess.run(command, stdout=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(screen, 65_536).decode()
    assert f"{streamauc.roc_auc_score(Y[:50], S[:50]):.4f}" in shown
    assert "insufficient_data" in shown
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("flags", [[], ["--timeout-label", 0]])
def test_a_whole_row_counts_however_far_out_of_order(flags):
    for label, score, hour in [(0, 0.2, 9), (1, 0.3, 0), (0, 0.6, 5), (1, 0.9, 2), (0, 0, 20)]:
        append(json.dumps({"label": label, "score": score, "ts": 1.7e9 + 3600 * hour}) + "\n")
    last = once("--span", "7d", "--delay", "1h", "--label-timeout", "1m", *flags)[0][-1]
    assert (last["n"], last["auc"]) == (4, 0.75)


def test_a_paused_replay_keeps_its_rows_and_still_misses_its_labels():
    events = [{"id": i, "score": i, "ts": 1.7e9 + i} for i in (0, 1)]
    events += [{"id": float(i), "label": i} for i in (0, 1)] + [{"id": 2, "score": 1, "ts": None}]
    append("".join(json.dumps(event) + "\n" for event in events))
    with watching("log", "--span", "1h", "--no-labels", "0.5s") as process:
        reports = map(strictly, itertools.islice(process.stdout, 600))
        last = next(report for report in reports if report.get("alerts_firing"))
    assert (last["n"], last["malformed"]) == (2, 1)


def test_a_redirected_file_resumes_and_is_checked_at_its_end():
    append(lines(0, 2000))
    for _ in range(2):
        with open("log") as file:
            command = [*COMMAND, "--checkpoint=state", "--span=1d", "--min-auc=0.99"]
            result = subprocess.run(command, stdin=file, capture_output=True, check=True)
    last = strictly(result.stdout.splitlines()[-1])
    assert (last["n"], last["alerts_firing"]) == (2000, 1)


def test_waiting_scores_still_time_out_after_a_restart():
    flags = "--label-timeout", "2s", "--timeout-label", "0", "--checkpoint", "state"
    append('{"id": 1, "score": 0.5}\n')
    assert once(*flags)[0][-1]["waiting"] == 1
    with watching("log", *flags) as process:
        assert any(strictly(line)["expired"] for line in itertools.islice(process.stdout, 600))


def test_a_count_window_takes_whole_rows_with_or_without_a_time():
    append('{"label": 1, "score": 0.5, "time": 1700000000}\n' + lines(0, 9))
    assert once()[0][-1]["n"] == 10
