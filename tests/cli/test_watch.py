import itertools
import json
import os
import socket
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from command import refusal, run, strictly
from watching import COMMAND, S, Y, append, fired, first_report, lines, once, watching, write

import streamauc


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


def test_metrics_are_served_on_loopback():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with watching("--metrics-port", str(port), stdin=subprocess.PIPE) as process:
        process.stdin.write(lines(0, 50).encode())
        process.stdin.flush()
        first_report(process, predictions=50)
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as response:
            text = response.read().decode()
        assert f"streamauc_auc {streamauc.roc_auc_score(Y[:50], S[:50])}\n" in text
        assert "streamauc_malformed_events_total 0.0\n" in text
        socket.create_server(("127.0.0.2", port)).close()  # which a wildcard listener would prevent


def test_a_terminal_gets_a_live_display():
    append(lines(0, 50))
    write({"id": i, "label": 1} for i in range(200))
    screen, terminal = os.openpty()
    command = [*COMMAND, "log", "--no-follow", "--min-auc=0.6", "--span=1h"]
    subprocess.run(command, stdout=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(screen, 65_536).decode()
    assert f"{streamauc.roc_auc_score(Y[:50], S[:50]):.4f}" in shown
    assert "insufficient_data" in shown
    assert "Covers 20" in shown
    assert "Problem: " in shown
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


def test_a_count_window_takes_whole_rows_with_or_without_a_time():
    append('{"label": 1, "score": 0.5, "time": 1700000000}\n' + lines(0, 9))
    assert once()[0][-1]["n"] == 10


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


def test_several_scores_need_a_span():
    write([{"label": 1, "score": 0.5, "new": 0.2}])
    for flags in (["--score=score", "--score=new"], ["--score=score,new"]):
        assert "--span" in refusal("watch", "log", "--no-follow", *flags)


def test_small_times_are_refused_until_their_unit_is_named():
    write({"label": int(Y[i]), "score": S[i], "time": 100 * i} for i in range(500))
    flags = "--span", "1m", "--checkpoint", "state"
    assert "--time-format" in refusal("watch", "log", "--no-follow", *flags)
    assert os.listdir() == ["log"]
    assert once(*flags, "--time-format", "ms")[0][-1]["n"] == 500
    write([{"label": 1, "score": 0.5, "time": 50_000}])
    assert once(*flags)[0][-1]["n"] == 501


def test_one_small_time_among_real_ones_is_only_malformed():
    write({"label": 1, "score": 0.5, "time": time} for time in (0, 1.7e9, 1.7e9 + 1))
    last = once("--span", "1h")[0][-1]
    assert (last["n"], last["malformed"]) == (2, 1)


def test_a_missing_score_is_not_taken_for_logits():
    append('{"label": 0, "p": [NaN, 0.5]}\n')
    assert once("--span", "1h", "--classes", "0,1", "--score", "p")[0][-1]["malformed"] == 1


def test_a_refused_start_leaves_no_checkpoint():
    assert "no file 'log'" in refusal("watch", "log", "--checkpoint", "state")
    assert "--reference" in refusal("watch", "--span=1h", "--max-psi=1", "--checkpoint", "state")
    assert os.listdir() == []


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


def test_a_later_label_corrects_the_first_unless_that_is_turned_off():
    write({"id": i, "score": i, "ts": 1.7e9 + i} for i in range(3))
    write({"id": i, "label": int(i == 0), "ts": 1.7e9 + 9} for i in range(3))
    write({"id": i, "label": int(i > 0), "ts": 1.7e9 + 10} for i in range(3))
    for flags in ([], ["--relabel"]):
        last = once(*flags)[0][-1]
        assert (last["n"], last["auc"], last["corrected"]) == (3, 1, 3)
    assert once("--no-relabel")[0][-1]["auc"] == 0


def test_events_in_any_order_within_the_timeout_all_count():
    write({"id": i, "score": S[i], "ts": 1.7e9 + 86_400 * 3 * S[i]} for i in range(300))
    write({"id": i, "label": int(Y[i])} for i in range(300))
    assert once("--span", "7d", "--label-timeout", "7d")[0][-1]["n"] == 300


def test_a_reference_must_have_the_same_sort_of_key():
    streamauc.GroupedAccumulator().update(Y, S, groups="Lima").save("healthy")
    for flag in ("--reference", "--baseline"):
        assert "keys of 2 texts" in refusal("watch", "--span=1h", "--by=a,b", flag, "healthy")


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
