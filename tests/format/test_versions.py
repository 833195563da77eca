"""States saved in each format version keep opening. Fixtures are added, and never rewritten."""

import math
import pickle
from pathlib import Path

import numpy as np
import pytest

import streamauc
from streamauc import BinaryAccumulator, alerts
from streamauc._format.container import VERSION

FIXTURES = Path(__file__).parent / "fixtures"


def rebuilt(name):
    """The rows and settings behind each fixture, from exact arithmetic alone."""
    k = np.arange(600)
    spread = [math.ldexp((-1) ** i * (1 + i % 7 / 7), (i * 37) % 1400 - 700) for i in range(300)]
    ceilings = [top * (1 - 2.0**-i) for top in (-1, 1, 100) for i in range(1, 51)]
    scores = np.array(spread + ceilings + [i / 149 for i in range(148)] + [-math.inf, math.inf])
    if name == "weighted":
        acc = BinaryAccumulator(max_buckets=None, pos_label="spam", ignore_label="?")
        return acc.update(np.array(["spam", "ham", "?"])[k[:60] % 3], scores[:60], k[:60] % 5 / 4)
    acc = BinaryAccumulator(max_buckets=300, thresholds=[0.9, 2])
    if name == "second-pass":
        acc = acc.update([0, 1, 1], [0.25, 0.75, 99]).second_pass()
    return acc.update(k % 3 == 0, scores)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
@pytest.mark.parametrize("name", ["counts", "weighted", "second-pass"])
def test_a_saved_state_opens_whole_and_merges_with_a_new_one(version, name):
    old, new = streamauc.load(FIXTURES / f"v{version}-binary-{name}.sauc"), rebuilt(name)
    assert old == new
    assert old + new == new + new


def rebuilt_other(name):
    k = np.arange(240)
    scores = np.stack([(k * 37 % 101) / 101, (k * 11 % 53) / 8 - 3, k % 4 / 4], axis=1)
    if name == "multiclass":
        acc = streamauc.MulticlassAccumulator(["c", "a", "b"], one_vs_one=True, max_buckets=24)
        return acc.update(np.array(["a", "b", "c"])[k % 3], scores)
    if name == "multilabel":
        acc = streamauc.MultilabelAccumulator(3, ignore_label=2, max_buckets=24, thresholds=[0.3])
        return acc.update((k[:, None] // [1, 2, 5]) % 3, scores)
    if name == "grouped":
        acc = streamauc.GroupedAccumulator(max_buckets=24, max_groups=50)
        return acc.update(k % 2, scores[:, 0], groups=np.minimum(k // 10, 5))
    return streamauc.ConfusionMatrix().update(k % 5, k % 7, k % 4 / 2)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
@pytest.mark.parametrize("name", ["multiclass", "multilabel", "grouped", "matrix"])
def test_the_other_kinds_open_whole_and_merge_with_new_ones(version, name):
    old, new = streamauc.load(FIXTURES / f"v{version}-{name}.sauc"), rebuilt_other(name)
    assert old == new
    assert old + new == new + new


def rebuilt_live(name):
    k = np.arange(90)
    y, scores = k % 3 == 0, (k * 37 % 101) / 101
    if name == "sliding-window":
        return (
            streamauc.SlidingWindow(40)
            .update(y[:70], scores[:70], k[:70] % 4)
            .update(y[70:], scores[70:])
        )
    window = streamauc.TimeWindow(60, 10, delay=10, max_buckets=8, thresholds=[0.3])
    if name == "time-window":
        return window.update(y, scores, timestamp=k).update(1, 0.5, timestamp=0)
    baseline = BinaryAccumulator().update([0, 0, 1, 1], [1, 2, 3, 4])
    rules = [alerts.AucBelow(0.9, min_rows=2), alerts.AucDrop(baseline), alerts.NoLabels(99)]
    rules.append(alerts.MetricBelow("recall", 0.5, threshold=0.7))
    monitor = streamauc.Monitor(window, label_timeout=20, timeout_label=0, alerts=rules)
    for i in range(90):
        monitor.log_prediction([i, str(i), (i, "x")][i % 3], scores[i], timestamp=i)
        monitor.log_label(i + 3, 1)
    return monitor


@pytest.mark.parametrize("version", range(1, VERSION + 1))
@pytest.mark.parametrize("name", ["sliding-window", "time-window", "monitor"])
@pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")
def test_checkpoints_open_whole(version, name):
    old = streamauc.load(FIXTURES / f"v{version}-{name}.sauc")
    assert (old, old.position) == (rebuilt_live(name), {"offset": 7})


def test_todays_bytes_are_those_of_the_current_version():
    assert (
        rebuilt("counts").to_bytes() == (FIXTURES / f"v{VERSION}-binary-counts.sauc").read_bytes()
    )


def test_an_old_pickle_still_finds_its_class():
    assert pickle.loads((FIXTURES / "v1-binary-weighted.pickle").read_bytes()) == rebuilt(
        "weighted"
    )
