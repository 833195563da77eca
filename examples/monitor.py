"""A service logs predictions, labels land each night, and an alert fires: monitor.py.

Day 2's labels are wrong at first, the service restarts on day 5, and the model breaks on day 7.
"""

import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np

from streamauc import Monitor, TimeWindow
from streamauc.alerts import AucBelow

DAY = timedelta(days=1)
ROWS = 2000
START = datetime(2025, 3, 3, tzinfo=timezone.utc)
random = np.random.default_rng(0)
truth = random.random((10, ROWS)) < 0.2


def say(event):
    print(f"  alert: {event.message}")


def start_service(store):
    """Make the monitor. The same call starts a new store, or goes on with an existing one."""
    window = TimeWindow(span=2 * DAY, step=DAY, keep=30 * DAY)
    return Monitor(window, store=store, alerts=[AucBelow(0.75, on_fire=say, on_recover=say)])


def ids_of(day):
    return [f"order-{day}-{row}" for row in range(ROWS)]


with tempfile.TemporaryDirectory() as folder:
    store = Path(folder) / "monitor.db"
    monitor = start_service(store)
    for day in range(10):
        print(f"day {day}")
        three_at_night = START + day * DAY + timedelta(hours=3)
        if day > 0:
            labels = truth[day - 1]
            if day == 3:
                labels = ~labels  # This night's file is wrong.
            monitor.log_labels(ids_of(day - 1), labels, timestamp=three_at_night)
        if day == 3:
            print("  day 2's labels are sent again, corrected")
            monitor.log_labels(ids_of(2), truth[2], timestamp=three_at_night + timedelta(hours=5))
        if day == 5:
            print("  the service restarts")
            monitor.close()
            monitor = start_service(store)

        signal = 1.5 if day < 7 else 0.2
        scores = random.normal(signal * truth[day])
        monitor.log_predictions(ids_of(day), scores, timestamp=START + (day + 0.5) * DAY)

    history = monitor.history()
    for time, rows, auc in zip(history["time"], history["n"], history["auc"], strict=True):
        if rows:
            print(f"{time.astype('M8[D]')}: {rows} rows, AUC {auc:.2f}")
    print(f"problems: {monitor.problems()}")
    monitor.close()
