"""What `watch` does while no event comes."""

import time
from unittest import mock

import numpy as np
import pytest
from watching import DAY, HOUR, START

from streamauc import Monitor, TimeWindow
from streamauc._cli.watching.quiet_time import QuietTime
from streamauc.alerts import AucBelow, NoLabels


def stay_quiet(monitor, seconds, *, may_advance=True, has_times=True):
    """Tell a monitor that no event has come for this long. Return the time at the end."""
    quiet_time = QuietTime(monitor)
    end = time.time() + seconds
    with mock.patch("time.time", return_value=end):
        quiet_time.go_on(may_advance=may_advance, has_times=has_times)
    return end


def live_monitor():
    monitor = Monitor(TimeWindow(HOUR, 60))
    monitor.log_row("a", 0.5, 1, timestamp=time.time())
    return monitor


@pytest.mark.parametrize(("has_times", "lag"), [(False, 0), (True, 60)])
def test_a_live_stream_moves_on_but_leaves_time_for_events_on_their_way(has_times, lag):
    monitor = live_monitor()
    end = stay_quiet(monitor, 100, has_times=has_times)
    assert monitor.now == pytest.approx(end - lag, rel=0, abs=0.01)


def test_time_stands_still_while_the_source_has_not_caught_up():
    monitor = live_monitor()
    before = monitor.now
    stay_quiet(monitor, 100, may_advance=False)
    assert monitor.now == before


def test_a_paused_replay_stands_still_and_yet_misses_its_labels():
    fired = []
    monitor = Monitor(TimeWindow(HOUR, 60), alerts=[NoLabels(600, on_fire=fired.append)])
    monitor.log_row("a", 0.5, 1, timestamp=START)
    stay_quiet(monitor, 500)
    assert len(fired) == 0
    stay_quiet(monitor, 700)
    assert len(fired) == 1
    assert monitor.now == START


def test_the_last_day_of_a_batch_is_judged_after_a_quiet_minute():
    fired = []
    monitor = Monitor(TimeWindow(DAY, DAY), alerts=[AucBelow(0.75, on_fire=fired.append)])
    rows = np.arange(1000)
    monitor.log_predictions(rows, rows, timestamp=START + 80 * rows)
    monitor.log_labels(rows, rows % 2)
    stay_quiet(monitor, 30)
    assert len(fired) == 0
    stay_quiet(monitor, 61)
    assert len(fired) == 1
