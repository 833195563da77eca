"""A monitor with groups, ready panes and a provisional one, for the tests of its outputs."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

import streamauc

DAY = 86_400
START = 20_000 * DAY
ROWS = 1000
VERSIONS = np.repeat(["stable", "canary"], [900, 100])


class Day(NamedTuple):
    y: np.ndarray
    scores: np.ndarray

    def auc_of(self, version):
        return roc_auc_score(self.y[version == VERSIONS], self.scores[version == VERSIONS])

    def mean_auc(self):
        return (self.auc_of("stable") + self.auc_of("canary")) / 2


def nightly(seed=0, **options):
    """Nine days, each with its labels the next night. Of the last, only the mistakes have come."""
    window = streamauc.TimeWindow(7 * DAY, DAY, keep=7 * DAY, of=streamauc.GroupedAccumulator())
    monitor = streamauc.Monitor(window, **options)
    random = np.random.default_rng(seed)
    days = []
    for number in range(9):
        y = np.arange(ROWS) % 2
        scores = random.normal(1.5 * y * (VERSIONS == "stable")).round(2)
        days.append(Day(y, scores))
        ids = number * ROWS + np.arange(ROWS)
        noon = START + number * DAY + DAY / 2
        monitor.advance(noon)
        monitor.log_predictions(ids, scores, groups=VERSIONS, timestamp=noon)
        if number < 8:
            monitor.advance(noon + 15 * 3600)
            monitor.log_labels(ids, y, timestamp=noon + 15 * 3600)
        else:
            wrong = np.flatnonzero((scores > 0.75) != y)[:100]
            monitor.advance(noon + 10 * 3600)
            monitor.log_labels(ids[wrong], y[wrong], timestamp=noon + 10 * 3600)
    return monitor, days
