"""What `show` and `merge` make of a monitor, in a container or in a store."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from command import figures, refusal, run, written
from monitors import DAY, START, nightly
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc._cli.rendering import contents


@pytest.fixture(params=["store", "container"])
def days(request):
    monitor, days = nightly(store="store")
    with monitor:
        monitor.save("container")
    Path(request.param).rename("state")
    return days


def pooled(days):
    return roc_auc_score(*np.concatenate([[day.y, day.scores] for day in days], axis=1))


def test_the_auc_pools_the_groups_in_the_span_and_in_the_history(days):
    report = figures("state", command="show")
    assert report["auc"] == pytest.approx(pooled(days[1:8]))
    assert report["gauc"] == pytest.approx(np.mean([row["auc"] for row in report["by_group"]]))
    assert report["auc"] - report["gauc"] > 0.05
    for row, day in zip(report["by_time"][:8], days, strict=False):
        assert row["auc"] == pytest.approx(pooled([day]))
        assert row["gauc"] == pytest.approx(day.mean_auc())


def test_each_output_says_what_it_covers(days):
    report = figures("state", command="show")
    assert (report["covers_from"], report["covers_until"]) == (START + DAY, START + 8 * DAY)
    assert (report["provisional"], report["labelled"], report["problems"]) == (False, 1, [])
    text = run("show", "state", "--html", "page.html").stdout
    for output in (text, Path("page.html").read_text()):
        assert "from 2024-10-05 00:00:00 until 2024-10-12 00:00:00 UTC" in output
        assert "100% have a label" in output
        assert "results are provisional" not in output


def test_a_provisional_pane_gets_no_verdict(days):
    *ready, last = figures("state", command="show")["by_time"]
    assert last["auc"] < 0.3
    assert (last["provisional"], last["judged"], last["stands_out"]) == (True, False, None)
    assert all(row["judged"] for row in ready)
    text = run("show", "state").stdout
    assert "No period is weaker" in text
    (line,) = (line for line in text.splitlines() if line.startswith("2024-10-12"))
    assert line.split()[-1] == "provisional"


def troubled():
    """A young monitor that has room for a third of its ids."""
    monitor = streamauc.Monitor(streamauc.TimeWindow(7 * DAY, DAY), max_pending=1000)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        monitor.log_predictions(range(3000), np.arange(3000), timestamp=START)
        monitor.log_labels(range(500), np.arange(500) % 2, timestamp=START + 60)
        monitor.save("state")
    return monitor


def test_problems_come_first_and_in_terms_of_flags():
    monitor = troubled()
    report = figures("state", command="show")
    assert list(report)[:2] == ["name", "problems"]
    assert "raise --max-pending" in report["problems"][-1]
    assert report["provisional"] is True
    assert not any("evicted" in warning for warning in report["warnings"])
    result = run("show", "state")
    assert result.stdout.startswith(f"Problem: {report['problems'][0]}")
    assert "The results are provisional" in result.stdout
    assert "evicted" not in result.stderr
    watched = contents.of_window(monitor, ())
    for key in ("problems", "covers_from", "covers_until", "provisional", "labelled"):
        assert watched[key] == report[key]


def test_problems_and_coverage_outlast_a_merge():
    troubled()
    streamauc.Monitor(streamauc.TimeWindow(7 * DAY, DAY)).save("empty")
    notes = run("merge", "empty", "state", "-o", "merged").stderr
    assert notes.startswith("Problem:")
    assert "provisional" in notes
    before, after = (figures(path, command="show") for path in ("state", "merged"))
    assert after["problems"] == [f"{text} (in state)" for text in before["problems"]]
    for key in ("n", "covers_from", "covers_until", "provisional", "labelled"):
        assert after[key] == before[key]
    assert [row["provisional"] for row in after["by_time"]] == [True]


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
    report = figures("merged", command="show")
    assert (report["n"], report["covers_until"]) == (10, START + 3 * DAY)
    (problem,) = report["problems"]
    assert problem.startswith("the span of behind ends at 2024-10-06 00:00:00 UTC")


def test_a_merged_window_is_pooled_too_and_keeps_the_span(days):
    monitor, more = nightly(seed=1)
    monitor.save("other")
    run("merge", "state", "other", "-o", "merged")
    report = figures("merged", command="show")
    assert report["auc"] == pytest.approx(pooled(days[1:8] + more[1:8]))
    assert report["by_time"][3]["auc"] == pytest.approx(pooled([days[3], more[3]]))


def test_a_comparison_in_a_monitor_is_pooled_and_says_what_it_covers():
    groups = streamauc.GroupedAccumulator(of=streamauc.ComparisonAccumulator(["a", "b"]))
    monitor = streamauc.Monitor(streamauc.TimeWindow(7 * DAY, DAY, of=groups))
    scores = [[1, 4], [2, 3], [3, 2], [4, 1]]
    monitor.log_predictions(range(4), scores, groups=[0, 0, 1, 1], timestamp=START)
    monitor.log_labels(range(4), [0, 1, 0, 1], timestamp=START + 60)
    monitor.save("state")
    models = figures("state", command="show")["models"]
    assert [model["auc"] for model in models] == [0.75, 0.25]
    assert [model["gauc"] for model in models] == [1, 0]
    assert [model["by_time"][0]["auc"] for model in models] == [0.75, 0.25]
    assert {model["matched"] for model in models} == {4}
    assert {model["covers_until"] for model in models} == {START + DAY}


@pytest.mark.parametrize("window", [streamauc.SlidingWindow(10), streamauc.TimeWindow(60, 10)])
def test_an_empty_monitor_is_shown(window):
    streamauc.Monitor(window, store="store").close()
    assert figures("store", command="show")["covers_from"] is None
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


def test_a_store_is_shown_and_merged_while_another_process_writes():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WRITER], **pipes) as writer:
        assert writer.stdout.readline() == "started\n"
        reports = [figures("store", command="show") for _ in range(5)]
        run("merge", "store", "-o", "merged")
        reports.append(figures("merged", command="show"))
        total, _ = writer.communicate("stop\n")
    assert {report["auc"] for report in reports} == {0.75}
    sizes = [report["n"] for report in reports]
    assert sizes == sorted(sizes)
    assert sizes[0] < sizes[-1] <= int(total) == figures("store", command="show")["n"]


@pytest.mark.parametrize("start", [0, START])
@pytest.mark.parametrize("settings", [{}, {"delay": 20}, {"keep": 100}, {"delay": 20, "keep": 30}])
def test_a_bare_window_of_groups_shows_its_own_panes_pooled(start, settings):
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
    found, expected = (figures(path, command="show")["by_time"] for path in ("groups", "plain"))
    assert [{key: row[key] for key in expected[0]} for row in found] == expected
