"""What `show` and `merge` make of a monitor, in a container or in a store."""

import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from command import json_of, refusal, run, written
from monitors import DAY, START, nightly
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc._cli.rendering import json_report
from streamauc._cli.results.monitors import window_report

STATUS_KEYS = ("covers_from", "covers_until", "provisional", "labelled")


@pytest.fixture(scope="module")
def saved_monitor(tmp_path_factory):
    """Give the folder with a nightly monitor's store and container, and the monitor's days."""
    folder = tmp_path_factory.mktemp("monitor")
    monitor, days = nightly(store=folder / "store")
    with monitor:
        monitor.save(folder / "container")
    return folder, days


@pytest.fixture(params=["store", "container"])
def days(request, saved_monitor):
    """Put that monitor in the file "state", and give its days."""
    folder, days = saved_monitor
    shutil.copy(folder / request.param, "state")
    return days


def pooled_auc(days):
    labels = np.concatenate([day.y for day in days])
    scores = np.concatenate([day.scores for day in days])
    return roc_auc_score(labels, scores)


def test_the_auc_pools_the_groups_in_the_span_and_in_the_history(days):
    report = json_of("state", command="show")
    assert report["auc"] == pytest.approx(pooled_auc(days[1:8]))
    assert report["gauc"] == pytest.approx(np.mean([row["auc"] for row in report["by_group"]]))
    assert report["auc"] - report["gauc"] > 0.05
    for row, day in zip(report["by_time"][:8], days[:8], strict=True):
        assert row["auc"] == pytest.approx(pooled_auc([day]))
        assert row["gauc"] == pytest.approx(day.mean_auc())


def test_each_output_says_what_it_covers(days):
    report = json_of("state", command="show")
    assert report["covers_from"] == START + DAY
    assert report["covers_until"] == START + 8 * DAY
    assert report["provisional"] is False
    assert report["labelled"] == 1
    assert report["problems"] == []
    text = run("show", "state", "--html", "page.html").stdout
    for output in (text, Path("page.html").read_text()):
        assert "from 2024-10-05 00:00:00 until 2024-10-12 00:00:00 UTC" in output
        assert "100% have a label" in output
        assert "results are provisional" not in output


def test_a_provisional_pane_gets_no_verdict(days):
    *ready, last = json_of("state", command="show")["by_time"]
    assert last["auc"] < 0.3
    assert last["provisional"] is True
    assert last["judged"] is False
    assert last["stands_out"] is None
    assert [row["judged"] for row in ready] == [True] * 8
    text = run("show", "state").stdout
    assert "No period is weaker" in text
    (line,) = (line for line in text.splitlines() if line.startswith("2024-10-12"))
    assert line.split()[-1] == "provisional"


def save_troubled_monitor():
    """Save as "state", and return, a young monitor that has room for a third of its ids."""
    monitor = streamauc.Monitor(streamauc.TimeWindow(7 * DAY, DAY), max_pending=1000)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        monitor.log_predictions(range(3000), np.arange(3000), timestamp=START)
        monitor.log_labels(range(500), np.arange(500) % 2, timestamp=START + 60)
        monitor.save("state")
    return monitor


def test_problems_come_first_and_in_terms_of_flags():
    monitor = save_troubled_monitor()
    report = json_of("state", command="show")
    assert list(report)[:2] == ["name", "problems"]
    assert "raise --max-pending" in report["problems"][-1]
    assert report["provisional"] is True
    assert not any("evicted" in warning for warning in report["warnings"])
    result = run("show", "state")
    assert result.stdout.startswith(f"Problem: {report['problems'][0]}")
    assert "The results are provisional" in result.stdout
    assert "evicted" not in result.stderr
    watched = json_report.strict(json_report.of_window(window_report(monitor, ())))
    for key in ("problems", *STATUS_KEYS):
        assert watched[key] == report[key]


def test_watch_reports_the_largest_groups_in_the_order_of_their_keys():
    monitor = streamauc.Monitor(streamauc.TimeWindow(60, 10, of=streamauc.GroupedAccumulator()))
    groups = np.repeat(np.arange(120), 1 + np.arange(120))
    ids = np.arange(len(groups))
    monitor.log_predictions(ids, ids, groups=groups, timestamp=0)
    monitor.log_labels(ids, ids % 2, timestamp=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        segments = window_report(monitor, ()).by_group.segments
    assert [segment.key for segment in segments] == list(range(20, 120))


def test_problems_and_coverage_outlast_a_merge():
    save_troubled_monitor()
    streamauc.Monitor(streamauc.TimeWindow(7 * DAY, DAY)).save("empty")
    notes = run("merge", "empty", "state", "-o", "merged").stderr
    assert notes.startswith("Problem:")
    assert "provisional" in notes
    before = json_of("state", command="show")
    after = json_of("merged", command="show")
    assert after["problems"] == [f"{text} (in state)" for text in before["problems"]]
    for key in ("n", *STATUS_KEYS):
        assert after[key] == before[key]
    assert [row["provisional"] for row in after["by_time"]] == [True]


def test_a_merge_with_a_bare_window_does_not_claim_to_know_what_it_covers():
    monitor = save_troubled_monitor()
    monitor.window.copy().save("window")
    assert "Problem:" in run("merge", "window", "state", "-o", "merged").stderr
    assert "covers_from" not in json_of("merged", command="show")


def test_merge_says_when_one_monitor_is_behind_another():
    for name, days in (("ahead", 3), ("behind", 2)):
        monitor = streamauc.Monitor(streamauc.TimeWindow(7 * DAY, DAY))
        for day in range(days):
            ids = range(2 * day, 2 * day + 2)
            monitor.advance(START + day * DAY)
            monitor.log_predictions(ids, [0.1, 0.9], timestamp=START + day * DAY)
            monitor.log_labels(ids, [0, 1])
        monitor.save(name)
    run("merge", "behind", "ahead", "-o", "merged")
    report = json_of("merged", command="show")
    assert report["n"] == 10
    assert report["covers_until"] == START + 3 * DAY
    (problem,) = report["problems"]
    assert problem.startswith("the span of behind ends at 2024-10-06 00:00:00 UTC")


def test_a_merged_window_is_pooled_too_and_keeps_the_span(days):
    monitor, more = nightly(seed=1)
    monitor.save("other")
    run("merge", "state", "other", "-o", "merged")
    report = json_of("merged", command="show")
    assert report["auc"] == pytest.approx(pooled_auc(days[1:8] + more[1:8]))
    assert report["by_time"][3]["auc"] == pytest.approx(pooled_auc([days[3], more[3]]))


def test_a_comparison_in_a_monitor_is_pooled_and_says_what_it_covers():
    groups = streamauc.GroupedAccumulator(of=streamauc.ComparisonAccumulator(["a", "b"]))
    monitor = streamauc.Monitor(streamauc.TimeWindow(7 * DAY, DAY, of=groups))
    scores = [[1, 4], [2, 3], [3, 2], [4, 1]]
    monitor.log_predictions(range(4), scores, groups=[0, 0, 1, 1], timestamp=START)
    monitor.log_labels(range(4), [0, 1, 0, 1], timestamp=START + 60)
    monitor.save("state")
    models = json_of("state", command="show")["models"]
    assert [model["auc"] for model in models] == [0.75, 0.25]
    assert [model["gauc"] for model in models] == [1, 0]
    assert [model["by_time"][0]["auc"] for model in models] == [0.75, 0.25]
    assert {model["matched"] for model in models} == {4}
    assert {model["covers_until"] for model in models} == {START + DAY}


@pytest.mark.parametrize("window", [streamauc.SlidingWindow(10), streamauc.TimeWindow(60, 10)])
def test_an_empty_monitor_is_shown(window):
    streamauc.Monitor(window, store="store").close()
    assert json_of("store", command="show")["covers_from"] is None
    assert "UTC" not in run("show", "store", "--html", "page.html").stdout


def test_no_output_overwrites_a_store():
    streamauc.Monitor(streamauc.TimeWindow(60, 10), store="store").close()
    streamauc.TimeWindow(60, 10).save("window")
    rows = written("label,score\n0,0.1\n1,0.9\n")
    before = Path("store").read_bytes()
    for command in (
        ("merge", "window", "-o"),
        ("merge", "window", "store", "-o"),
        ("show", "window", "--html"),
        ("report", rows, "--html"),
        ("report", rows, "--save"),
    ):
        assert "store is a monitor's store" in refusal(*command, "store")
    assert Path("store").read_bytes() == before


WRITER = """
import itertools, select, sys
import streamauc

with streamauc.Monitor(streamauc.TimeWindow(86_400, 3600), store="store") as monitor:
    for batch in itertools.count():
        ids = range(4 * batch, 4 * batch + 4)
        with monitor.transaction():
            monitor.log_predictions(ids, [0.9, 0.4, 0.1, 0.6])
            monitor.log_labels(ids, [1, 1, 0, 0])
        monitor.commit()
        if batch == 0:
            print("started", flush=True)
        if select.select([sys.stdin], [], [], 0.002)[0]:
            break
print(4 * batch + 4)
"""


@pytest.mark.slow
def test_a_store_is_shown_and_merged_while_another_process_writes():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WRITER], **pipes) as writer:
        assert writer.stdout.readline() == "started\n"
        reports = [json_of("store", command="show") for _ in range(5)]
        run("merge", "store", "-o", "merged")
        reports.append(json_of("merged", command="show"))
        total, _ = writer.communicate("stop\n")
    assert {report["auc"] for report in reports} == {0.75}
    sizes = [report["n"] for report in reports]
    assert sizes == sorted(sizes)
    assert sizes[0] < sizes[-1] <= int(total) == json_of("store", command="show")["n"]


@pytest.mark.parametrize("start", [0, START])
@pytest.mark.parametrize("settings", [{}, {"delay": 20}, {"keep": 100}, {"delay": 20, "keep": 30}])
def test_a_bare_window_of_groups_shows_its_panes_pooled(start, settings):
    groups = streamauc.TimeWindow(50, 10, of=streamauc.GroupedAccumulator(), **settings)
    plain = streamauc.TimeWindow(50, 10, **settings)
    random = np.random.default_rng(0)
    y = np.arange(40) % 2
    for time in range(start, start + 120, 10):
        scores = random.normal(y)
        groups.update(y, scores, groups=np.arange(40) // 10, timestamp=time)
        plain.update(y, scores, timestamp=time)
    groups.save("groups")
    plain.save("plain")
    panes = json_of("groups", command="show")["by_time"]
    expected = json_of("plain", command="show")["by_time"]
    assert [{key: pane[key] for key in expected[0]} for pane in panes] == expected


def test_the_panes_of_weighted_rows_are_judged():
    window = streamauc.TimeWindow(50, 10)
    y = np.arange(40) % 2
    for time in (0, 10, 20):
        window.update(y, np.arange(40), np.full(40, 1000), timestamp=time)
    window.save("state")
    panes = json_of("state", command="show")["by_time"]
    assert [(pane["judged"], pane["stands_out"]) for pane in panes] == [(True, None)] * 3
