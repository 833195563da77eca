"""Restarts and copies, and the settings that they keep."""

from datetime import timedelta

import numpy as np
import pytest
from monitors import fill, opened

import streamauc
from streamauc import (
    BinaryAccumulator,
    GroupedAccumulator,
    Monitor,
    SlidingWindow,
    TimeWindow,
)
from streamauc.alerts import AucBelow, NoLabels

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
HOUR = 3600
DAY = 86_400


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
