"""Which times a monitor's metrics cover."""

import math

import pytest

from streamauc import Monitor, TimeWindow

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
HOUR = 3600
DAY = 86_400
START = 19_700 * DAY


def with_a_slow_label(stamp=lambda now, lag: now, **options):
    """Each day's last label takes ten days, and the others one. Yield the monitor each day."""
    monitor = Monitor(TimeWindow(7 * DAY, DAY), label_timeout=14 * DAY, **options)
    for day in range(30):
        now = START + day * DAY
        monitor.log_predictions(
            [(day, row) for row in range(4)], [0.8, 0.4, 0.1, 0.6], timestamp=now
        )
        if day >= 1:
            monitor.log_labels(
                [(day - 1, row) for row in range(3)], [1, 1, 0], timestamp=stamp(now, DAY)
            )
        if day >= 10:
            monitor.log_label((day - 10, 3), 0, timestamp=stamp(now, 10 * DAY))
        yield monitor


@pytest.mark.parametrize(
    "stamp",
    [lambda now, lag: now, lambda now, lag: None, lambda now, lag: now - lag],
    ids=["stamped as they come", "not stamped", "stamped as their predictions"],
)
def test_the_span_waits_for_slow_labels_as_soon_as_one_has_come(stamp):
    summaries = [monitor.summary() for monitor in with_a_slow_label(stamp)]
    assert [summary["auc"] for summary in summaries[10:]] == [0.75] * 20
    assert summaries[9]["labelled"] == 0.75
    last = summaries[-1]
    assert (last["n"], last["labelled"], last["provisional"]) == (28, 1, 0)
    assert (last["covers_from"], last["covers_until"]) == (START + 13 * DAY, START + 20 * DAY)


def test_without_waiting_the_span_ends_at_the_newest_pane():
    *_, monitor = with_a_slow_label(wait_for_labels=False)
    with pytest.warns(UserWarning, match="too late for the window"):
        monitor.commit()
    assert (monitor.summary()["auc"], monitor.coverage().end) == (1, START + 30 * DAY)


def test_until_a_pane_is_ready_the_span_is_provisional():
    monitor = Monitor(TimeWindow(HOUR, 60))
    assert all(map(math.isnan, monitor.coverage()[:2]))
    monitor.log_predictions([1, 2, 3, 4], [0.1, 0.2, 0.3, 0.4], timestamp=[0, 1, 2, 70])
    monitor.log_labels([1, 2], [0, 1], timestamp=100)
    assert monitor.coverage() == (60 - HOUR, 60, True, 2 / 3)
    assert monitor.history()["provisional"][-1]
    monitor.advance(160)  # a label that is due at this very moment may be yet to come
    assert monitor.coverage().provisional
    monitor.advance(161)
    assert monitor.coverage() == (60 - HOUR, 60, False, 2 / 3)
