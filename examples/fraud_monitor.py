"""Simulated payments, whose frauds are reported weeks later: fraud_monitor.py [PICTURE].

On day 40 the model breaks for one small country, and on day 55 one sender's clock is wrong.
"""

import sys
from datetime import timedelta

import numpy as np

from streamauc import GroupedAccumulator, Monitor, TimeWindow, alerts, plot

DAY = 86_400
ROWS_PER_DAY = 5000
BREAK_DAY = 40
DAYS_TO_REPORT = 25
START = np.datetime64("2025-01-01", "s").astype(int)
COUNTRIES = np.array(["de", "fr", "nl", "pt"])
SHARES = [0.5, 0.3, 0.12, 0.08]
random = np.random.default_rng(0)


def payments(count, broken=False):
    """Return labels, scores and countries. A broken model loses most of its signal in "pt"."""
    country_numbers = random.choice(len(COUNTRIES), count, p=SHARES)
    countries = COUNTRIES[country_numbers]
    fraud = random.random(count) < 0.04
    signal = np.where(broken & (countries == "pt"), 0.8 * fraud - 1, 2.0 * fraud)
    logits = random.normal(signal + country_numbers / 4 - 4)  # Each country's lie a little apart.
    return fraud, 1 / (1 + np.exp(-logits)), countries


def say(event):
    print(f"day {(event.timestamp - START) / DAY:.0f}: {event.message}")


fraud, scores, countries = payments(100_000)
healthy = GroupedAccumulator().update(fraud, scores, groups=countries)
day = timedelta(days=1)
monitor = Monitor(
    TimeWindow(14 * day, day, of=GroupedAccumulator(), keep=60 * day),
    label_timeout=30 * day,
    timeout_label=0,  # a payment that nobody reports was no fraud
    reference=healthy,
    alerts=[
        alerts.ScoreDrift(per_group=True, on_fire=say),
        alerts.AucBelow(0.85, per_group=True, on_fire=say),
        alerts.AucBelow(0.85, on_fire=say),  # for all countries together
    ],
)

reports = {}  # the ids of the frauds that will be reported, by day
for today in range(100):
    fraud, scores, countries = payments(ROWS_PER_DAY, broken=today >= BREAK_DAY)
    ids = today * ROWS_PER_DAY + np.arange(ROWS_PER_DAY)
    times = START + DAY * (today + np.arange(ROWS_PER_DAY) / ROWS_PER_DAY)
    if today == 55:
        monitor.log_prediction("odd", 0.5, group="de", timestamp=times[0] + 90 * DAY)
    monitor.log_predictions(ids, scores, groups=countries, timestamp=times)
    reports[today + DAYS_TO_REPORT] = ids[fraud]
    if today in reports:
        monitor.log_labels(reports[today], np.ones(len(reports[today])))

print(monitor.alert_states)
print(monitor.counts())
if len(sys.argv) > 1:
    plot.history(monitor).figure.savefig(sys.argv[1])
