"""Restarts, real processes, forks, and files that are full, damaged or no store at all."""

import contextlib
import gc
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
from processes import output

import streamauc
from streamauc import (
    BinaryAccumulator,
    GroupedAccumulator,
    Monitor,
    SavedStateError,
    SlidingWindow,
    TimeWindow,
)
from streamauc.alerts import AucBelow, NoLabels

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc, fork and limits")
HOUR, DAY = 3600, 86_400


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a store ?#%.db"


def opened(path, **options):
    return Monitor(TimeWindow(HOUR, 60), store=path, **options)


def fill(monitor, ids):
    ids = np.asarray(ids)
    monitor.log_predictions(ids, ids % 97, timestamp=0)
    monitor.log_labels(ids[::2], ids[::2] % 4 == 0)
    return monitor


@contextlib.contextmanager
def running(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


# Restarts


def test_settings_that_are_left_out_keep_their_stored_values(path):
    settings = {"label_timeout": 99, "max_pending": 77, "max_skew": None, "relabel": False}
    window = TimeWindow(HOUR, 60, keep=HOUR, max_buckets=64)
    with Monitor(window, store=path, alerts=[NoLabels(5, on_fire=id)], **settings) as first:
        fill(first, range(10)).advance(6)
    with opened(path) as second:
        assert (second.label_timeout.seconds, second.max_pending) == (99, 77)
        assert (second.max_skew, second.relabel) == (None, False)
        assert (second.window.keep, second.window.max_buckets) == (timedelta(hours=1), 64)
        assert second.alert_states == {"no_labels": "firing"}
        assert second.window == window


def test_some_settings_may_change_at_a_restart(path):
    with opened(path, label_timeout=60, alerts=[NoLabels(5)]) as first:
        fill(first, range(10)).advance(100)
        assert first.counts()["expired"] == 5
    changed = {"label_timeout": DAY, "max_pending": 9, "max_skew": 5, "alerts": [AucBelow(0.5)]}
    with Monitor(TimeWindow(HOUR, 60, keep=120), store=path, **changed) as second:
        second.log_labels(range(1, 10, 2), np.ones(5))
        assert (second.counts()["matched"], second.counts()["expired"]) == (10, 0)
        assert len(second.history()["n"]) == 62
        assert list(second.alert_states) == ["auc_below_0.5"]


@pytest.mark.parametrize(
    ("window", "options", "cause"),
    [
        (TimeWindow(2 * HOUR, 60), {}, "has span 3600 s, not 7200 s"),
        (TimeWindow(HOUR, 60, delay=60), {}, "has delay"),
        (TimeWindow(HOUR, 60, max_buckets=99), {}, "has max_buckets"),
        (TimeWindow(HOUR, 60, pos_label=0), {}, "has pos_label"),
        (TimeWindow(HOUR, 60, of=GroupedAccumulator()), {}, "BinaryAccumulator"),
        (SlidingWindow(9), {}, "TimeWindow"),
        (TimeWindow(HOUR, 60).update(1, 0.5), {}, "pass an empty window"),
        (TimeWindow(HOUR, 60), {"timeout_label": 0}, "has timeout_label"),
        (TimeWindow(HOUR, 60), {"relabel": False}, "has relabel"),
        (
            TimeWindow(HOUR, 60),
            {"reference": BinaryAccumulator().update(1, 1)},
            "another reference",
        ),
    ],
)
def test_other_settings_are_refused_and_change_nothing(window, options, cause, path):
    before = fill(opened(path), range(10)).to_bytes()
    with pytest.raises(ValueError, match=cause):
        Monitor(window, store=path, label_timeout=5, **options)
    assert opened(path).to_bytes() == before


def test_a_window_that_came_filled_counts_once_however_often_it_is_passed(path):
    seed = TimeWindow(HOUR, 60).update([0, 1], [0.1, 0.2], timestamp=0)
    window = seed.copy()
    for run, given in enumerate([window, seed.copy(), window]):
        with Monitor(given, store=path) as monitor:
            monitor.log_row(None, 0.5, 1, timestamp=0)
        assert given.n == 3 + run


def test_loading_or_copying_gives_an_independent_monitor(path, tmp_path):
    monitor = fill(opened(path), range(10))
    monitor.position = {"offset": 3}
    for other in (streamauc.load(path), monitor.copy()):
        assert other == monitor
        assert other.position == {"offset": 3}
        assert fill(other, range(10, 20)).window.n == 10
    assert monitor.window.n == 5
    with pytest.raises(OSError, match="store that is in use"):
        monitor.save(path)
    monitor.save(tmp_path / "saved")
    assert (tmp_path / "saved").read_bytes() == monitor.to_bytes()


def test_a_closed_monitor_says_so(path):
    with opened(path) as monitor:
        fill(monitor, range(4))
    for call in (monitor.counts, lambda: monitor.log_prediction(9, 0.5)):
        with pytest.raises(ValueError, match="is closed"):
            call()
    assert (monitor.window.n, os.listdir(path.parent)) == (2, [path.name])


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


# Processes

LOGGER = """
import sys, streamauc
monitor = streamauc.Monitor(streamauc.TimeWindow(3600, 60), store=sys.argv[1])
monitor.log_prediction(1, 0.5)
print("logged", flush=True)
sys.stdin.readline()
monitor.log_prediction(2, 0.5)
"""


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
def test_sigterm_costs_no_event_and_still_ends_the_process(path):
    with running(LOGGER, path) as process:
        assert process.stdout.readline() == "logged\n"
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert output("-c", POOL, path) == "2001\n"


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


def test_after_a_kill_at_any_moment_events_and_position_agree(path):
    for delay in np.random.default_rng(0).uniform(0, 0.1, 6):
        with running(RESUMER, path) as process:
            first = process.stdout.readline()
            time.sleep(delay)
            process.kill()
            committed = int((first + process.stdout.read()).split()[-1])
        with opened(path) as monitor:
            steps = monitor.position
            assert committed <= steps <= committed + 3
            counts = monitor.counts()
            assert (counts["waiting"], counts["matched"], monitor.window.n) == (
                50 * steps,
                steps,
                steps,
            )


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
    one, other = (Monitor(TimeWindow(9, 9, of=GroupedAccumulator()), store=path) for _ in "ab")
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
        jobs = [
            pool.submit(list, map(log, range(i, 4000, 2), values[i::2]))
            for log, values in ((monitor.log_prediction, scores), (monitor.log_label, labels))
            for i in (0, 1)
        ]
        while not all(job.done() for job in jobs):
            summary = monitor.summary()
            assert summary["n"] == summary["matched"]
        for job in jobs:
            job.result()
        inside = monitor.window.snapshot()
    assert inside == BinaryAccumulator(max_buckets=16_384).update(labels, scores)


# Files that cannot be used


def another_database(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("create table users (name)")


def a_newer_store(path):
    opened(path).close()
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("pragma user_version = 4")


def cut_short(path):
    fill(opened(path), range(20_000)).close()
    os.truncate(path, path.stat().st_size // 2)


def overwritten(path):
    fill(opened(path), range(20_000)).close()
    with path.open("r+b") as file:
        file.seek(40 * 8192)
        file.write(b"\xff" * 8192 * 20)


def a_bit_flipped(path):
    fill(opened(path), range(20)).close()
    path.write_bytes(path.read_bytes().replace(b'"matched":10', b'"matched":11'))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_text("id,label\n1,0\n"), "no monitor's store"),
        (lambda path: BinaryAccumulator().save(path), "no monitor's store"),
        (another_database, "another program's database"),
        (a_newer_store, "format version 4"),
        (cut_short, "damaged"),
        (overwritten, "damaged"),
        (a_bit_flipped, "damaged"),
    ],
)
def test_a_file_that_is_no_sound_store_is_refused_and_left_as_it_is(make, cause, path):
    make(path)
    before = path.read_bytes()
    with pytest.raises(SavedStateError, match=cause) as refusal:
        opened(path)
    assert path.name in str(refusal.value)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_a_path_that_cannot_be_a_file_is_refused(tmp_path):
    with pytest.raises(OSError, match="is a folder"):
        opened(tmp_path)
    with pytest.raises(OSError, match="check that its folder exists"):
        opened(tmp_path / "absent" / "store")


FULL_DISK = """
import resource, signal, sys, streamauc
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
monitor = streamauc.Monitor(streamauc.TimeWindow(3600, 60), store=sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, resource.RLIM_INFINITY))
logged = 0
try:
    while True:
        monitor.log_predictions(range(logged, logged + 10_000), [0.5] * 10_000, timestamp=0)
        logged += 10_000
except OSError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
monitor.log_labels(range(logged), [1] * logged)
counts = monitor.counts()
assert counts["predictions"] == counts["matched"] == monitor.window.n == logged > 0, counts
"""


@on_linux
def test_a_full_disk_is_an_error_and_costs_no_event_that_was_taken(path):
    message = output("-c", FULL_DISK, path)
    assert "has room" in message
    assert path.name in message


# Room

TEMPORARY = """
import gc, os, stat, streamauc
def files():
    links = [f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd")]
    return [link for link in links if os.path.realpath(link).startswith(os.environ["TMPDIR"])]
monitor = streamauc.Monitor(streamauc.SlidingWindow(9))
monitor.log_predictions([f"{i:01000}" for i in range(90_000)], [0.5] * 90_000)
monitor.commit()
assert files() and not os.listdir(os.environ["TMPDIR"])
assert {stat.S_IMODE(os.stat(link).st_mode) for link in files()} == {0o600}
del monitor
assert not files()
"""


@on_linux
def test_a_temporary_store_is_private_has_no_name_and_goes_with_its_monitor(tmp_path):
    output("-c", TEMPORARY, TMPDIR=str(tmp_path))


def test_a_monitor_that_goes_leaves_no_thread():
    gc.collect()
    before = set(threading.enumerate())
    monitor = fill(Monitor(SlidingWindow(9), alerts=[NoLabels(9)]), range(4))
    monitor.alerts = [NoLabels(9, on_fire=monitor.log_label)]  # which makes a cycle
    del monitor
    gc.collect()
    soon(lambda: set(threading.enumerate()) <= before)


@pytest.mark.filterwarnings("ignore:.*expired unmatched")
@pytest.mark.parametrize("whole_rows", [False, True])
def test_the_disk_stays_flat_once_the_timeout_has_passed(whole_rows, path):
    random = np.random.default_rng(0)
    sizes = []
    for day in range(36):
        with Monitor(TimeWindow(2 * DAY, DAY), store=path, label_timeout=3 * DAY) as monitor:
            ids = [random.bytes(16).hex() for _ in range(2000)]
            if whole_rows:
                monitor.window.update(np.arange(2000) % 2, random.random(2000), timestamp=day * DAY)
            else:
                monitor.log_predictions(ids, random.random(2000), timestamp=day * DAY)
                monitor.log_labels(ids[:1500], np.arange(1500) % 2)
            assert monitor.window.n == min(day + 1, 2) * (2000 if whole_rows else 1500)
        sizes.append(path.stat().st_size)
    assert sizes[-1] <= 1.1 * sizes[15]
