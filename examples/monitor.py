"""Replay a day of a model's predictions, with late labels and a fault: monitor.py [PICTURE]."""

import sys
from datetime import datetime, timedelta

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from streamauc import BinaryAccumulator, Monitor, TimeWindow, plot
from streamauc.alerts import AucDrop

images, digits = load_digits(return_X_y=True)
train_x, x, train_y, y = train_test_split(images / 16, digits % 2, test_size=0.6, random_state=0)
model = LogisticRegression().fit(train_x, train_y)
healthy = model.predict_proba(x)[:, 1]
broken = model.predict_proba(x * (np.arange(64) < 32))[:, 1]  # half of each image goes missing


def say(event):
    print(f"{now:%H:%M}  {event.message}")


minute, random = timedelta(minutes=1), np.random.default_rng(0)
drop = AucDrop(BinaryAccumulator().update(y, healthy), on_fire=say, on_recover=say)
window = TimeWindow(60 * minute, 10 * minute, delay=20 * minute)
monitor = Monitor(window, label_timeout=30 * minute, alerts=[drop])
whole_day = TimeWindow(1440 * minute, 30 * minute)

shown = random.integers(0, len(y), (1440, 20))
ids = np.arange(shown.size).reshape(shown.shape)
for m in range(1440):
    now = datetime(2025, 1, 1) + m * minute
    if m in (600, 840):
        print(f"{now:%H:%M}  the camera {'breaks' if m == 600 else 'is fixed'}")
    scores = (broken if 600 <= m < 840 else healthy)[shown[m]]
    monitor.log_predictions(ids[m], scores, timestamp=now)
    if m >= 15:
        monitor.log_labels(ids[m - 15], y[shown[m - 15]], timestamp=now)
    whole_day.update(y[shown[m]], scores, timestamp=now)

print(monitor.counts())
if len(sys.argv) > 1:
    plot.history(whole_day).figure.savefig(sys.argv[1])
