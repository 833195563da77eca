"""Old events are deleted, but never on the word of a wrong clock."""

import time
from unittest import mock

import numpy as np
import pytest

import streamauc
from streamauc import Monitor, TimeWindow

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
HOUR = 3600
DAY = 86_400
START = 19_700 * DAY


def test_a_burst_from_a_wrong_clock_deletes_nothing():
    monitor = Monitor(TimeWindow(HOUR, 60), label_timeout=HOUR)
    good = np.arange(3000)
    monitor.log_predictions(good, good, timestamp=START + good / 10)
    for first in range(10_000, 20_000, 1000):
        monitor.log_predictions(
            range(first, first + 1000), np.zeros(1000), timestamp=START + 99 * DAY
        )
        monitor.commit()
    monitor.log_labels(good, good % 2, timestamp=START + 400)
    assert monitor.counts()["matched"] == 3000
    more = np.arange(30_000, 42_000)
    monitor.log_predictions(more, more, timestamp=START + 500)
    monitor.log_labels(more, more % 2, timestamp=START + 500)
    assert monitor.window.n == 15_000


def test_an_upload_from_a_wrong_clock_deletes_nothing_of_a_live_stream():
    monitor = Monitor(TimeWindow(HOUR, 60))
    monitor.log_predictions(range(3000), np.zeros(3000))
    for ids in np.split(np.arange(10_000, 15_000), 10):
        monitor.log_predictions(ids, ids, timestamp=time.time() + 365 * DAY + ids)
        monitor.commit()
    monitor.log_predictions(range(3000, 4000), np.zeros(1000))
    monitor.log_labels(range(4000), np.arange(4000) % 2)
    assert monitor.window.n == 4000


def test_an_hour_in_which_the_machines_own_clock_is_a_year_ahead_deletes_nothing():
    monitor = Monitor(TimeWindow(2 * DAY, DAY))
    minutes = [*range(10), *range(365 * 1440, 365 * 1440 + 60), *range(70, 80)]
    for call, minute in enumerate(minutes):
        with mock.patch("time.time_ns", return_value=(START + 60 * minute) * 10**9):
            monitor.log_predictions(200 * call + np.arange(200), np.zeros(200))
            monitor.advance()
    with mock.patch("time.time_ns", return_value=(START + 60 * 80) * 10**9):
        monitor.log_labels(range(2000), np.arange(2000) % 2)
        assert monitor.window.n == 2000


@pytest.mark.slow
def test_the_predictions_of_one_call_do_not_delete_each_other():
    monitor = Monitor(TimeWindow(90 * DAY, DAY))
    ids = np.arange(140_000)
    times = START + ids * 90 * DAY / len(ids)
    monitor.log_predictions(ids, ids, timestamp=times)
    monitor.log_labels(ids, ids % 2, timestamp=times)
    assert (monitor.window.n, monitor.problems()) == (len(ids), [])


def go_on_for(monitor, batches):
    """Log batches of 1,000 new predictions, from 1,000 s on and each over 10 s."""
    monitor.advance(1000)
    for batch in range(batches):
        ids = 1_000_000 + 1000 * batch + np.arange(1000)
        monitor.log_predictions(ids, ids, timestamp=1000 + 10 * batch + np.arange(1000) / 100)
        monitor.commit()


@pytest.mark.parametrize(("batches", "matched"), [(3, 5000), (4, 0)])
def test_deleting_waits_for_half_as_many_predictions_as_it_would_delete(batches, matched):
    """The first batch only shows that the clock has moved on, and the rest are the evidence."""
    monitor = Monitor(TimeWindow(HOUR, 60), label_timeout=60)
    old = np.arange(5000)
    monitor.log_predictions(old, old, timestamp=old / 500)
    go_on_for(monitor, batches)
    monitor.log_labels(old, old % 2, timestamp=20)
    assert monitor.counts()["matched"] == matched


def test_rows_and_their_corrections_outlive_their_records():
    monitor = Monitor(TimeWindow(HOUR, 60), label_timeout=60)
    monitor.log_predictions(range(100), np.zeros(100), timestamp=0)
    monitor.log_labels(range(100), np.zeros(100), timestamp=1)
    monitor.commit()
    monitor.log_labels(range(30), np.ones(30), timestamp=2)
    go_on_for(monitor, batches=3)
    monitor.log_label(99, 1, timestamp=3)  # which corrects nothing, as its record is gone
    for each in (monitor, streamauc.from_bytes(monitor.to_bytes())):
        assert (each.window.n, each.window.positives) == (100, 30)
