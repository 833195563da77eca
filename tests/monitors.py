"""Monitors for tests: a small one on a store, and one with groups for the tests of its outputs."""

from typing import NamedTuple

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streamauc

HOUR = 3600
DAY = 86_400
START = 20_000 * DAY
ROWS = 1000
VERSIONS = np.repeat(["stable", "canary"], [900, 100])


def quick_and_slow(quick, slow):
    """List the values of a test's parameter, of which only `quick` are in the default run."""
    return [*quick, *(pytest.param(value, marks=pytest.mark.slow) for value in slow)]


def opened(path, **options):
    """Open a monitor of the last hour on the store at a path."""
    return streamauc.Monitor(streamauc.TimeWindow(HOUR, 60), store=path, **options)


def fill(monitor, ids):
    """Log a prediction for each id, and a label for every second one."""
    ids = np.asarray(ids)
    monitor.log_predictions(ids, ids % 97, timestamp=0)
    monitor.log_labels(ids[::2], ids[::2] % 4 == 0)
    return monitor


def outcomes(monitor):
    """Give the counts that are not 0, but for those of the events logged."""
    counts = monitor.counts()
    del counts["predictions"]
    del counts["labels"]
    return {name: count for name, count in counts.items() if count}


class Day(NamedTuple):
    """The labels and the scores of one day of `nightly`."""

    y: np.ndarray
    scores: np.ndarray

    def auc_of(self, version):
        return roc_auc_score(self.y[version == VERSIONS], self.scores[version == VERSIONS])

    def mean_auc(self):
        return (self.auc_of("stable") + self.auc_of("canary")) / 2


def nightly(seed=0, **options):
    """Give a monitor with ready panes and a provisional one, and the days that it has had.

    There are nine days, each with its labels the next night. Of the last, only mistakes have come.
    """
    window = streamauc.TimeWindow(7 * DAY, DAY, keep=7 * DAY, of=streamauc.GroupedAccumulator())
    monitor = streamauc.Monitor(window, **options)
    random = np.random.default_rng(seed)
    shifts = np.where(VERSIONS == "stable", 1.5, 0.0)
    days = []
    for number in range(9):
        y = np.arange(ROWS) % 2
        scores = random.normal(shifts * y).round(2)
        days.append(Day(y, scores))
        ids = number * ROWS + np.arange(ROWS)
        noon = START + number * DAY + DAY / 2
        monitor.advance(noon)
        monitor.log_predictions(ids, scores, groups=VERSIONS, timestamp=noon)
        if number < 8:
            monitor.advance(noon + 15 * HOUR)
            monitor.log_labels(ids, y, timestamp=noon + 15 * HOUR)
        else:
            wrong = np.flatnonzero((scores > 0.75) != y)[:100]
            monitor.advance(noon + 10 * HOUR)
            monitor.log_labels(ids[wrong], y[wrong], timestamp=noon + 10 * HOUR)
    return monitor, days
