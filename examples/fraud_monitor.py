"""Simulated payments, whose frauds are reported weeks later: fraud_monitor.py [PICTURE].

On day 40 the model breaks for one small country, and on day 55 one sender's clock is wrong.
"""

import sys
from datetime import timedelta

import numpy as np

from streamauc import GroupedAccumulator, Monitor, TimeWindow, alerts, plot

DAY, ROWS, BREAK = 86_400, 5000, 40
START = np.datetime64("2025-01-01", "s").astype(int)
COUNTRIES, SHARES = np.array(["de", "fr", "nl", "pt"]), [0.5, 0.3, 0.12, 0.08]
random = np.random.default_rng(0)


def payments(count, broken=False):
    """Each country's scores lie a little elsewhere. The break hides most of the signal."""
    which, fraud = random.choice(4, count, p=SHARES), random.random(count) < 0.04
    lost = broken & (COUNTRIES[which] == "pt")
    logits = random.normal(np.where(lost, 0.8 * fraud - 1, 2.0 * fraud) + which / 4 - 4)
    return fraud, 1 / (1 + np.exp(-logits)), COUNTRIES[which]


def say(event):
    print(f"day {(event.timestamp - START) / DAY:.0f}: {event.message}")


fraud, scores, countries = payments(100_000)
healthy = GroupedAccumulator().update(fraud, scores, groups=countries)
day, each = timedelta(days=1), {"per_group": True, "on_fire": say}
monitor = Monitor(
    TimeWindow(14 * day, day, of=GroupedAccumulator(), keep=60 * day),
    label_timeout=30 * day,
    timeout_label=0,  # a payment that nobody reports was no fraud
    reference=healthy,
    alerts=[
        alerts.ScoreDrift(**each),
        alerts.AucBelow(0.85, **each),
        alerts.AucBelow(0.85, on_fire=say),  # for all countries together
    ],
)

reports = {}
for today in range(100):
    fraud, scores, countries = payments(ROWS, broken=today >= BREAK)
    ids, times = today * ROWS + np.arange(ROWS), START + DAY * (today + np.arange(ROWS) / ROWS)
    if today == 55:
        monitor.log_prediction("odd", 0.5, group="de", timestamp=times[0] + 90 * DAY)
    monitor.log_predictions(ids, scores, groups=countries, timestamp=times)
    reports[today + 25] = ids[fraud]
    if today in reports:
        monitor.log_labels(reports[today], np.ones(len(reports[today])))

print(monitor.alert_states)
print(monitor.counts())
if len(sys.argv) > 1:
    plot.history(monitor).figure.savefig(sys.argv[1])
