"""Files that are full, damaged or no store at all, and the room that a store takes."""

import contextlib
import os
import sqlite3
import sys
from unittest import mock

import numpy as np
import pytest
from monitors import fill, opened
from processes import output

from streamauc import (
    BinaryAccumulator,
    Monitor,
    SavedStateError,
    TimeWindow,
)
from streamauc._monitor.store.database import Database

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc, fork and limits")
DAY = 86_400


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


@pytest.mark.slow
@on_linux
def test_a_full_disk_is_an_error_and_costs_no_event_that_was_taken(path):
    message = output("-c", FULL_DISK, path)
    assert "has room" in message
    assert path.name in message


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


@pytest.mark.slow
@on_linux
def test_a_temporary_store_is_private_has_no_name_and_goes_with_its_monitor(tmp_path):
    output("-c", TEMPORARY, TMPDIR=str(tmp_path))


@pytest.mark.slow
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


def test_a_commit_that_fails_logs_nothing_of_its_call_and_keeps_the_earlier_events(path):
    monitor = opened(path, max_pending=10)
    monitor.log_prediction("earlier", 0.5, timestamp=0)
    full_disk = mock.patch.object(
        Database, "write_rows", side_effect=sqlite3.OperationalError("database or disk is full")
    )
    with full_disk:
        with pytest.raises(OSError, match="has room"):
            monitor.log_predictions(range(20), np.zeros(20), timestamp=0)
        with pytest.raises(OSError, match="has room"):
            monitor.log_prediction("later", 0.5, timestamp=0)
    monitor.log_label("earlier", 1)
    assert monitor.counts()["predictions"] == monitor.counts()["matched"] == 1
