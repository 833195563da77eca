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
            text = response.read().decode()
        assert f"streamauc_auc {streamauc.roc_auc_score(Y[:50], S[:50])}\n" in text
        assert "streamauc_malformed_events_total 0.0\n" in text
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


def write(events):
    append("".join(json.dumps(event) + "\n" for event in events))


def fired(reports):
    return {(own["name"], own["group"]) for own in reports if own.get("state") == "firing"}


def breaking(**more):
    """Four minutes of two cities, in the last two of which Lima's scores are reversed."""
    for i in range(8000):
        city, score = ["Oslo", "Oslo", "Oslo", "Lima"][i % 4], S[i]
        score = 0.4 - score / 4 if city == "Lima" and i >= 4000 else score
        event = {"ts": 1.7e9 + 40 + i * 0.03, "city": city, "label": int(Y[i]), "score": score}
        yield event | {name: own(i) for name, own in more.items()}


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("--min-auc 0.6", "auc_below_0.6"),
        ("--baseline healthy", "auc_drop"),
        ("--min-precision 0.3 --threshold 0.3", "precision_at_0.3_below_0.3"),
        ("--min-recall 0.2 --threshold 0.5", "recall_at_0.5_below_0.2"),
        ("--reference healthy", "score_drift"),
        ("--reference healthy --max-psi 99 --min-expected-auc 0.78", "expected_auc_below_0.78"),
    ],
)
def test_each_alert_names_the_group_that_broke(flags, name):
    cities = ["Oslo", "Lima"] * 10_000
    streamauc.GroupedAccumulator().update(Y[10_000:], S[10_000:], groups=cities).save("healthy")
    write(breaking())
    reports, _ = once("--span", "1m", "--step", "1m", "--by", "city", *flags.split())
    assert {own for own in fired(reports) if own[1]} == {(f"{name}_per_group", "Lima")}
    assert reports[-1]["firing_groups"][f"{name}_per_group"] == ["Lima"]
    assert [row["group"] for row in reports[-1]["by_group"]] == ["Lima", "Oslo"]


def test_several_models_with_a_history_to_show():
    write(breaking(new=lambda i: S[i], user=lambda i: i // 3))
    flags = "--span 1m --step 1m --keep 9m --score score,new --cluster user --challengers"
    reports, _ = once(*flags.split(), "--checkpoint", "state")
    assert fired(reports) == {("new_better_than_score", None)}
    assert reports[-1]["auc/new"] == streamauc.roc_auc_score(Y[6000:8000], S[6000:8000])
    assert reports[-1]["differences"][0]["lower"] > 0
    history = strictly(run("show", "state", "--json").stdout)["models"][1]["by_time"]
    assert [row["n"] for row in history] == [2000] * 4
    assert history[0]["auc"] == streamauc.roc_auc_score(Y[:2000], S[:2000])
    assert "2023-11-14T22:14:00Z" in run("show", "state", "--html", "page.html").stdout
    assert "over time" in Path("page.html").read_text().lower()


@pytest.mark.parametrize("scores", ["p", "p_cat,p_dog"])
def test_classes_by_groups_of_two_fields(scores):
    rows = zip(["cat", "dog"] * 2, [0.8, 0.7, 0.4, 0.1], strict=True)
    for i, (label, p) in enumerate(rows):
        event = {"id": i, "p": [p, 1 - p], "p_cat": p, "p_dog": 1 - p, "a": "x", "b": 7}
        write([event, {"id": i, "label": label}])
    last = once("--span", "1h", "--classes", "cat,dog", "--score", scores, "--by", "a,b")[0][-1]
    assert (last["auc"], last["accuracy"], last["by_group"][0]["group"]) == (0.75, 0.5, ["x", "7"])


def test_a_stream_of_logits_is_refused_but_one_such_line_is_only_malformed():
    logits = [{"label": y, "p": p} for y, p in enumerate([[2, 1], [5, 6]])]
    flags = "--span", "1h", "--classes", "0,1", "--score", "p"
    write(logits)
    assert "--softmax" in refusal("watch", "log", "--no-follow", *flags)
    assert once(*flags, "--softmax")[0][-1]["auc"] == 1
    assert once(*flags, "--as-is")[0][-1]["auc"] == 0.5
    os.remove("log")
    write([{"label": 0, "p": [0.8, 0.2]}, {"label": 1, "p": [0.4, 0.6]}, logits[0]])
    last = once(*flags)[0][-1]
    assert (last["n"], last["malformed"]) == (2, 1)


def test_few_separated_rows_get_the_interval_of_the_library_and_of_report():
    labels, scores = [0, 0, 0, 1, 1], [0.1, 0.2, 0.3, 0.8, 0.9]
    write({"label": y, "score": score} for y, score in zip(labels, scores, strict=True))
    expected = streamauc.BinaryAccumulator().update(labels, scores).auc_ci()
    assert expected.lower < 0.6
    reported = strictly(run("report", "log", "--format", "json", "--json").stdout)
    for found in (once()[0][-1], once("--span", "1h")[0][-1], reported):
        assert (found["ci_lower"], found["ci_upper"]) == tuple(expected)


def test_a_time_window_keeps_its_cells_until_scores_crowd():
    append(lines(0, 100))
    once("--span", "1h", "--checkpoint", "state")
    assert streamauc.load("state").window.snapshot().adaptive is None


@pytest.mark.filterwarnings("default::UserWarning")
def test_corrections_and_one_wrong_clock():
    write({"id": i, "score": i, "ts": 1.7e9 + i} for i in range(3))
    write([{"id": "odd", "score": 0, "ts": 1.7e9 + 540}])
    write({"id": i, "label": y, "ts": 1.7e9 + 9} for y in (0, 1) * 4 for i in range(3))
    write([{"id": 0, "label": 0, "ts": 1.7e9 + 10}, {"id": 9, "score": 0, "ts": 1.7e9 + 70}])
    (*_, last), errors = once("--label-timeout", "1m", "--relabel")
    assert "set aside" in errors
    assert (last["positives"], last["auc"], last["skewed"]) == (2, 1, 1)
    reports, errors = once("--label-timeout", "1m", "--max-skew", "off")
    assert reports[-1]["n"] == 0
    assert "id 'odd'" in errors
    assert "--max-skew" in errors


def test_events_in_any_order_within_the_timeout_all_count():
    write({"id": i, "score": S[i], "ts": 1.7e9 + 86_400 * 3 * S[i]} for i in range(300))
    write({"id": i, "label": int(Y[i])} for i in range(300))
    assert once("--span", "7d", "--label-timeout", "7d")[0][-1]["n"] == 300


def test_a_reference_must_have_the_same_sort_of_key():
    streamauc.GroupedAccumulator().update(Y, S, groups="Lima").save("healthy")
    for flag in ("--reference", "--baseline"):
        assert "keys of 2 texts" in refusal("watch", "--span=1h", "--by=a,b", flag, "healthy")


def test_a_kill_just_after_a_rotation_loses_no_row():
    flags = "--checkpoint", "state", "--checkpoint-every", "1h"
    append(lines(0, 100))
    once(*flags)
    append(lines(100, 300))
    with watching("log", *flags) as process:
        assert reaches(process, 300)
        os.rename("log", "old")
        append(lines(300, 350))
        assert reaches(process, 350)
    once(*flags)
    assert holds(350)


def test_cells_that_report_refuses_are_malformed():
    row = {"label": 1, "score": 1, "time": 1.7e9}
    write([row | {"time": "0001-01-01T00:00:00+01:00"}, row | {"time": 20240101}])
    write([row | {"score": str(2**53 + 1)}, row])
    last = once("--span", "1h")[0][-1]
    assert (last["malformed"], last["n"]) == (3, 1)


@pytest.mark.parametrize("field", ["score", "risk"])
def test_a_misspelt_score_is_named(field):
    write([{"id": 1, "label": 1, field: 0.5}] * 2)
    assert once("--score", "scroe")[1].count("--score 'scroe'") == 1


def test_a_checkpoint_keeps_to_its_model_but_may_grow():
    write([{"label": 1, "score": 0.5, "other": 0.2}])
    once("--checkpoint", "state", "--max-pending", "5")
    assert "--score" in refusal("watch", "log", "--checkpoint", "state", "--score", "other")
    assert "--max-pending 5" in refusal("watch", "log", "--checkpoint=state", "--max-pending=4")
    once("--checkpoint", "state", "--score", "Score", "--max-pending", "9", "--max-skew", "1m")
    assert streamauc.load("state").max_skew.seconds == 60
    assert streamauc.load("state").max_pending == 9


def test_an_alert_at_the_end_is_told_once_and_rows_leave_no_ids():
    append(lines(0, 2000))
    flags = "--checkpoint", "state", "--min-auc", "0.99", "--span", "1d"
    assert [len(fired(once(*flags)[0])) for _ in range(2)] == [1, 0]
    assert os.path.getsize("state") < 2000 * 40
