"""Transactions, threads, real processes, signals and forks."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from monitors import fill, opened
from processes import output

from streamauc import (
    BinaryAccumulator,
    GroupedAccumulator,
    Monitor,
    SlidingWindow,
    TimeWindow,
)
from streamauc.alerts import NoLabels

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc, fork and limits")
DAY = 86_400


@contextlib.contextmanager
def running(script, *arguments):
    """Run a script in a process of its own, which is killed at the end."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def soon(condition):
    """Wait for a condition to hold, for a minute at the most."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_closed_monitor_says_so(path):
    with opened(path) as monitor:
        fill(monitor, range(4))
    for call in (monitor.counts, lambda: monitor.log_prediction(9, 0.5)):
        with pytest.raises(ValueError, match="is closed"):
            call()
    assert monitor.window.n == 2
    assert os.listdir(path.parent) == [path.name]


def test_a_transaction_is_logged_whole_or_not_at_all(path):
    monitor = opened(path)

    def log(position, labels):
        with monitor.transaction():
            monitor.log_predictions([1, 2], [0.1, 0.2], timestamp=0)
            monitor.position = position
            monitor.commit()
            assert monitor.counts()["predictions"] == 0
            monitor.log_labels([1, 2], labels)

    with pytest.raises(ValueError, match="label 7"):
        log(1, [0, 7])
    assert (monitor.position, monitor.counts()["predictions"]) == (None, 0)
    log(2, [0, 1])
    assert (monitor.position, monitor.window.n) == (2, 2)


LOGGER = """
import sys, streamauc
monitor = streamauc.Monitor(streamauc.TimeWindow(3600, 60), store=sys.argv[1])
monitor.log_prediction(1, 0.5)
print("logged", flush=True)
sys.stdin.readline()
monitor.log_prediction(2, 0.5)
"""


@pytest.mark.slow
def test_idle_events_are_committed_by_a_timer_and_the_last_ones_at_exit(path):
    with running(LOGGER, path) as process, opened(path) as reader:
        assert process.stdout.readline() == "logged\n"
        soon(lambda: reader.counts()["predictions"] == 1)
        reader.log_label(1, 1)  # which it could not, if the other held its lock
        assert reader.counts()["matched"] == 1
        process.communicate("\n")
        assert reader.counts()["predictions"] == 2


POOL = """
import multiprocessing, sys, warnings, streamauc
warnings.simplefilter("ignore")
monitor = streamauc.Monitor(streamauc.TimeWindow(3600, 60), store=sys.argv[1])

def serve(key):
    monitor.log_prediction(key, 0.5)

with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(serve, range(2000))
print(monitor.counts()["predictions"])
"""


@on_linux
@pytest.mark.slow
def test_sigterm_costs_no_event_and_still_ends_the_process(path):
    with running(LOGGER, path) as process:
        assert process.stdout.readline() == "logged\n"
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert opened(path).counts()["predictions"] == 1


@pytest.mark.slow
@on_linux
def test_the_workers_of_a_pool_lose_no_event(path):
    assert output("-c", POOL, path) == "2000\n"


RESUMER = """
import sys, streamauc
monitor = streamauc.Monitor(streamauc.TimeWindow(3600, 60), store=sys.argv[1])
for step in range(monitor.position or 0, 10**6):
    with monitor.transaction():
        monitor.log_predictions(range(50 * step, 50 * step + 50), [0.5] * 50, timestamp=0)
        monitor.log_row(None, 0.5, 1, timestamp=0)
        monitor.position = step + 1
    if step % 3 == 0:
        monitor.commit()
        print(step + 1, flush=True)
"""


@pytest.mark.parametrize("kills", [1, pytest.param(6, marks=pytest.mark.slow)])
def test_after_a_kill_at_any_moment_events_and_position_agree(kills, path):
    for delay in np.random.default_rng(0).uniform(0, 0.1, kills):
        with running(RESUMER, path) as process:
            first = process.stdout.readline()
            time.sleep(delay)
            process.kill()
            committed = int((first + process.stdout.read()).split()[-1])
        with opened(path) as monitor:
            steps = monitor.position
            assert committed <= steps <= committed + 3
            counts = monitor.counts()
            assert counts["waiting"] == 50 * steps
            assert counts["matched"] == monitor.window.n == steps


SERVER = """
import sys, numpy as np, streamauc
from streamauc.alerts import AucBelow
def say(event):
    print(event.state, flush=True)
alert = AucBelow(0.7, on_fire=say, on_recover=say)
monitor = streamauc.Monitor(streamauc.TimeWindow(60, 60), store=sys.argv[1], alerts=[alert])
server = int(sys.argv[2])
for line in sys.stdin:
    minute, shift = map(int, line.split())
    labels = np.arange(300) % 2
    scores = np.random.default_rng([server, minute]).normal(shift * labels)
    ids = [(server, minute, row) for row in range(300)]
    monitor.log_predictions(ids, scores, timestamp=60 * minute)
    monitor.log_labels(ids, labels, timestamp=60 * minute)
    monitor.commit()
    print("done", flush=True)
"""


@pytest.mark.slow
def test_servers_share_a_store_and_each_alert_fires_once_though_one_is_killed(path):
    heard = []
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(running(SERVER, path, number)) for number in range(3)]
        reader = Monitor(TimeWindow(60, 60, keep=600), store=path)
        for minute, shift in enumerate([2, 0, 0, 0, 2, 2, 0, 0]):
            if minute == 3:
                servers.pop(0).kill()
            for server in servers:
                print(minute, shift, file=server.stdin, flush=True)
            for server in servers:
                heard += iter(server.stdout.readline, "done\n")
            assert reader.window.n == 300 * len(servers)
    assert heard == ["firing\n", "ok\n", "firing\n"]
    assert reader.history()["n"][-8:].tolist() == [900] * 3 + [600] * 5
    assert reader.alert_states == {"auc_below_0.7": "firing"}


def test_an_alert_waits_for_a_process_that_was_given_it(path, caplog):
    heard = []
    opened(path, alerts=[NoLabels(5, on_fire=heard.append)]).close()
    with opened(path) as other:
        fill(other, range(4)).advance(9)
        assert other.alert_states == {"no_labels": "firing"}
    assert (heard, caplog.text) == ([], "")
    for _ in range(2):
        with opened(path, alerts=[NoLabels(5, on_fire=heard.append)]) as monitor:
            monitor.advance(10)
    assert [(event.state, event.timestamp) for event in heard] == [("firing", 9)]


HOLDER = """
import sys, streamauc
from streamauc.alerts import NoLabels
alert = NoLabels(5, name="theirs", on_fire=lambda event: print(event.name, flush=True))
monitor = streamauc.Monitor(streamauc.TimeWindow(3600, 60), store=sys.argv[1], alerts=[alert])
print("ready", flush=True)
for _ in sys.stdin:
    monitor.counts()
"""


@pytest.mark.slow
def test_processes_may_have_alerts_of_their_own(path):
    heard = []
    ours = [NoLabels(5, name="ours", on_fire=heard.append)]
    with running(HOLDER, path) as process:
        assert process.stdout.readline() == "ready\n"
        with opened(path, alerts=ours) as monitor:
            fill(monitor, range(4)).advance(9)
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "theirs\n"
    assert [event.name for event in heard] == ["ours"]
    assert opened(path, alerts=ours).alert_states == {"ours": "firing"}


def test_one_process_cannot_log_keys_or_labels_unlike_anothers(path):
    one = Monitor(TimeWindow(9, 9, of=GroupedAccumulator()), store=path)
    other = Monitor(TimeWindow(9, 9, of=GroupedAccumulator()), store=path)
    one.log_row(1, 0.5, 0, group="a", timestamp=0)
    one.commit()
    for label, group in [(-1, "a"), (0, 7)]:
        with pytest.raises(ValueError, match=r"alike|all strings"):
            other.log_row(2, 0.5, label, group=group, timestamp=0)
    assert other.window.n == 1


FORKER = """
import multiprocessing, sys, warnings, streamauc
warnings.simplefilter("ignore")
monitor = streamauc.Monitor(streamauc.SlidingWindow(99), store=sys.argv[1] or None)
monitor.log_row(None, 0.5, 1)
monitor.commit()
monitor.log_row(None, 0.5, 1)
context = multiprocessing.get_context("fork")
go = context.Event()

def child():
    go.wait()
    monitor.log_row(None, 0.5, 1)
    print("child", monitor.window.n, flush=True)
    monitor.log_row(None, 0.5, 1)

process = context.Process(target=child)
process.start()
for _ in range(10):
    monitor.log_row(None, 0.5, 1)
monitor.commit()
go.set()
process.join()
print("parent", monitor.window.n)
"""


@on_linux
@pytest.mark.slow
def test_a_forked_child_reopens_a_durable_store_and_copies_a_temporary_one(path):
    assert output("-c", FORKER, path).split() == ["child", "13", "parent", "14"]
    assert output("-c", FORKER, "").split() == ["child", "3", "parent", "12"]


def test_threads_log_while_another_reads():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 4000)
    scores = random.random(4000)
    monitor = Monitor(TimeWindow(DAY, 60), wait_for_labels=False)
    with ThreadPoolExecutor(5) as pool, pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *_, **__: None)  # labels may come first for a while
        jobs = []
        for log, values in ((monitor.log_prediction, scores), (monitor.log_label, labels)):
            for first in (0, 1):
                calls = map(log, range(first, 4000, 2), values[first::2])
                jobs.append(pool.submit(list, calls))
        is_logging = True
        while is_logging:
            is_logging = not all(job.done() for job in jobs)
            summary = monitor.summary()
            assert summary["n"] == summary["matched"]
        for job in jobs:
            job.result()
        inside = monitor.window.snapshot()
    assert inside == BinaryAccumulator(max_buckets=16_384).update(labels, scores)


def test_a_monitor_that_goes_leaves_no_thread():
    before = set(threading.enumerate())
    monitor = fill(Monitor(SlidingWindow(9), alerts=[NoLabels(9)]), range(4))
    monitor.alerts = [NoLabels(9, on_fire=monitor.log_label)]  # which makes a cycle
    del monitor
    gc.collect()
    soon(lambda: set(threading.enumerate()) <= before)
