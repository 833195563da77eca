"""Times that would make a window lose its rows are refused, and merely unusual ones are not."""

import time
from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from streamauc import GroupedAccumulator, TimeWindow

DAY = 86_400
IN_2001 = 1e9
#: A single row takes a quicker path than a batch.
ROWS = [(1, 0.5), (np.array([1]), np.array([0.5]))]


def two_rows(timestamp):
    return TimeWindow(3600, 60).update([0, 1], [0.2, 0.8], timestamp=timestamp)


@pytest.fixture
def zone(monkeypatch):
    """Give a function that changes this process's time zone."""
    if not hasattr(time, "tzset"):
        pytest.skip("the zone cannot be changed here")

    def move_to(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield move_to
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize("row", ROWS)
@pytest.mark.parametrize("ahead", [3601, 300 * DAY])
def test_a_row_far_ahead_is_refused_even_as_the_first(row, ahead):
    window = TimeWindow(3600, 60)
    with pytest.raises(ValueError, match=r"far in the future.*advance\(\)"):
        window.update(*row, timestamp=time.time() + ahead)
    window.update([0, 1], [0.2, 0.8])
    with pytest.raises(ValueError, match="far in the future"):
        window.update(*row, timestamp=time.time() + ahead)
    assert window.n == 2
    assert window.auc() == 1
    assert window.late == 0


def test_a_clock_a_little_ahead_and_a_run_into_the_future_count():
    assert two_rows(time.time() + 600).update(1, 0.5).n == 3
    assert TimeWindow(60, 60).update(1, 0.5, timestamp=time.time() + 30).n == 1
    start = time.time() + 300 * DAY
    window = TimeWindow(60, 60).advance(start)
    for minute in range(5):
        assert window.update(1, 0.5, timestamp=start + 60 * minute).n == 1


@pytest.mark.parametrize("row", ROWS)
def test_an_unstamped_row_after_old_ones_is_refused(row):
    window = two_rows(IN_2001)
    with pytest.raises(ValueError, match=r"without a timestamp.*2001.*advance\(\)"):
        window.update(*row)
    assert window == two_rows(IN_2001)
    assert window.advance().update(*row).n == 1


def test_groups_in_a_window_are_guarded_too():
    window = TimeWindow(3600, 60, of=GroupedAccumulator())
    window.update(1, 0.5, groups="a", timestamp=IN_2001)
    with pytest.raises(ValueError, match="without a timestamp"):
        window.update(1, 0.5, groups="a")


def test_a_quiet_spell_and_a_stamped_gap_are_not_odd():
    assert two_rows(time.time() - 360 * DAY).update(1, 0.5).n == 1
    assert two_rows(IN_2001).update(1, 0.5, timestamp=time.time()).n == 1


@pytest.mark.parametrize(("name", "shown"), [("EST5", r"EST \(UTC-0500"), ("JST-9", "JST")])
@pytest.mark.parametrize("now", [datetime.now, pd.Timestamp.now])
def test_the_local_time_without_a_zone_is_refused(zone, name, shown, now):
    zone(name)
    window = two_rows(time.time())
    for call in (
        lambda: window.update(1, 0.5, timestamp=now()),
        lambda: window.update([1], np.array([0.5]), timestamp=now()),
        lambda: window.advance(now()),
    ):
        with pytest.raises(ValueError, match=shown):
            call()
    assert window.update(1, 0.5, timestamp=datetime.now().astimezone()).n == 3


def test_all_other_times_without_a_zone_are_utc(zone):
    zone("EST5")
    local = datetime.now()
    as_utc = two_rows(local.replace(tzinfo=timezone.utc))
    assert two_rows([local, local]) == two_rows(np.datetime64(local)) == as_utc
    assert two_rows(datetime.now(timezone.utc).replace(tzinfo=None)).update(1, 0.5).n == 3
    earlier = local - timedelta(minutes=5)
    for stamps in (earlier, [earlier] * 2, pd.Series([earlier] * 2)):
        replay = two_rows(stamps).copy()
        assert replay.update(1, 0.5, timestamp=datetime.now()).n == 3
        with pytest.raises(ValueError, match="has no zone"):
            replay.reset().update(1, 0.5, timestamp=datetime.now())
    zone("UTC0")
    assert two_rows(datetime.now()).update(1, 0.5).n == 3


@pytest.mark.parametrize(
    ("value", "message"),
    [(pd.NA, "null value, at row 1"), (np.timedelta64(5, "s"), "pass epoch seconds")],
)
def test_an_object_that_is_no_time_is_named(value, message):
    with pytest.raises(ValueError, match=message):
        two_rows(np.array([IN_2001, value], dtype=object))
