"""What `watch` does while no event comes."""

import time
from unittest import mock

import numpy as np

from streamauc import Monitor, TimeWindow
from streamauc._cli.watching.quiet_time import QuietTime
from streamauc.alerts import AucBelow

DAY = 86_400


def test_the_last_day_of_a_batch_is_judged_after_a_quiet_minute():
    heard = []
    monitor = Monitor(TimeWindow(DAY, DAY), alerts=[AucBelow(0.75, on_fire=heard.append)])
    rows = np.arange(1000)
    monitor.log_predictions(rows, rows, timestamp=19_700 * DAY + 80 * rows)
    monitor.log_labels(rows, rows % 2)

    for seconds, alarms in [(30, 0), (61, 1)]:
        quiet_time = QuietTime(monitor)
        with mock.patch("time.time", return_value=time.time() + seconds):
            quiet_time.go_on(may_advance=True, has_times=True)
        assert len(heard) == alarms
