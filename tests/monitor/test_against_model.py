"""Seeded streams of events give the rows and counts that the slow model of the rules gives."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
from monitors import quick_and_slow
from slow_monitor import Event, Model

import streamauc
from streamauc import BinaryAccumulator, GroupedAccumulator, Monitor, SlidingWindow, TimeWindow
from streamauc._format import container

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STEP = 10


def tangled_events(random, count):
    """Few ids and few times, so that there are repeats, reused ids, corrections and ties."""
    ids = int(random.choice([count // 6 + 1, count // 2, 2 * count]))
    disorder = int(random.choice([0, 8, 200]))
    events = []
    for place in range(count):
        key = int(random.integers(ids))
        key = str(key) if random.random() < 0.3 else key
        time = int(place * 100 / count + random.integers(-disorder, disorder + 1))
        score = float(random.integers(4) / 4)
        label = int(random.integers(2))
        forms = [
            Event(key, time, score=score),
            Event(key, time, label=label),
            Event(key, time, score, label),
            Event(None, time, score, label),
        ]
        events.append(forms[random.choice(4, p=[0.42, 0.48, 0.07, 0.03])])
        if random.random() < 0.1:
            events.append(events[random.integers(len(events))])
    return events


def log(monitor, events, random, group_of=None):
    """Log in batches where neighbours allow it, or else one by one."""
    start = 0
    while start < len(events):
        run = leading_run(events[start : start + int(random.integers(1, 6))])
        start += len(run)
        ids = [event.id for event in run]
        times = [event.time for event in run]
        if len(run) > 1 and not run[0].has_score:
            monitor.log_labels(ids, [event.label for event in run], timestamp=times)
        elif len(run) > 1 and not run[0].has_label and group_of is None:
            monitor.log_predictions(ids, [event.score for event in run], timestamp=times)
        else:
            for event in run:
                log_one(monitor, event, group_of)


def leading_run(events):
    """Give the first events, as far as all are predictions, all labels or all whole rows."""
    _, run = next(itertools.groupby(events, lambda event: (event.has_score, event.has_label)))
    return list(run)


def log_one(monitor, event, group_of):
    if not event.has_score:
        monitor.log_label(event.id, event.label, timestamp=event.time)
        return
    group = None if group_of is None else group_of(event.score)
    if event.has_label:
        monitor.log_row(event.id, event.score, event.label, timestamp=event.time, group=group)
    else:
        monitor.log_prediction(event.id, event.score, timestamp=event.time, group=group)


def group_by_score(score):
    return int(score * 4) % 2


def pair_counted_auc(rows):
    positives = [row.score for row in rows if row.label]
    negatives = [row.score for row in rows if not row.label]
    if not positives or not negatives:
        return np.nan
    # A pair in order counts 1, a tie a half, and a pair out of order 0.
    return np.mean((np.sign(np.subtract.outer(positives, negatives)) + 1) / 2)


def assert_counts(monitor, expected):
    counts = monitor.counts()
    counts.pop("skewed", None)
    assert counts == expected


def assert_panes(monitor, rows):
    """Each pane of the history has the model's rows, and the span has those of its times."""
    by_pane = defaultdict(list)
    for row in rows:
        by_pane[row.time // STEP].append(row)
    history = monitor.history()
    panes = history["time"].astype("M8[s]").astype(int) // STEP
    assert history["n"].tolist() == [len(by_pane[pane]) for pane in panes]
    np.testing.assert_allclose(history["auc"], [pair_counted_auc(by_pane[pane]) for pane in panes])
    start, end, _, _ = monitor.coverage()
    inside = [row for row in rows if start <= row.time < end]
    summary = monitor.summary()
    assert summary["n"] == len(inside)
    assert summary["delayed"] == sum(row.time >= end for row in rows)
    np.testing.assert_allclose(summary["auc"], pair_counted_auc(inside))


def restarted(monitor, reopen, random):
    """Give the monitor after some kind of restart, and `reopen` if it is still on its store."""
    way = random.choice(["none", "none", "bytes", "copy", "store"])
    if way == "store" and reopen is not None:
        monitor.close()
        return reopen(), reopen
    if way == "bytes":
        return streamauc.from_bytes(monitor.to_bytes()), None
    if way == "copy":
        return monitor.copy(), None
    return monitor, reopen


@pytest.mark.parametrize("seed", quick_and_slow(range(13), range(13, 60)))
def test_a_time_window_has_the_rows_of_the_model(seed, tmp_path):
    random = np.random.default_rng(seed)
    model = Model(
        timeout=int(random.choice([6, 40, 1000])),
        relabel=bool(random.random() < 0.7),
        timeout_label=0 if seed % 4 == 0 else None,
    )
    of = GroupedAccumulator() if seed % 5 == 0 else BinaryAccumulator()
    group_of = group_by_score if seed % 5 == 0 else None
    max_skew = [None, 5, 600][seed % 3]

    def reopen():
        return Monitor(
            TimeWindow(4 * STEP, STEP, of=of, keep=60 * STEP),
            store=tmp_path / "store",
            label_timeout=model.timeout,
            relabel=model.relabel,
            timeout_label=model.timeout_label,
            max_skew=max_skew,
        )

    monitor = reopen()
    events = tangled_events(random, 150)
    stops = sorted({*random.integers(1, len(events), 5).tolist(), len(events)})
    for start, stop in zip([0, *stops], stops, strict=False):
        log(monitor, events[start:stop], random, group_of)
        rows, counts = model.outcome(events[:stop], monitor.now)
        assert_counts(monitor, counts)
        assert_panes(monitor, rows)
        monitor, reopen = restarted(monitor, reopen, random)


@pytest.mark.parametrize("seed", quick_and_slow(range(6), range(6, 20)))
def test_a_sliding_window_has_the_last_rows_joined_with_their_latest_labels(seed):
    random = np.random.default_rng(seed)
    model = Model(timeout=1000, relabel=seed % 3 > 0)
    events = [Event(key, key, score=float(random.integers(8))) for key in range(60)]
    for key in random.integers(0, 60, 90).tolist():
        events.append(Event(key, key + int(random.integers(50)), label=int(random.integers(2))))
    events = [events[place] for place in random.permutation(len(events))]
    monitor = Monitor(SlidingWindow(12), label_timeout=model.timeout, relabel=model.relabel)
    for start in range(0, len(events), 25):
        log(monitor, events[start : start + 25], random)
        rows, counts = model.outcome(events[: start + 25], monitor.now)
        assert_counts(monitor, counts)
        labels = [row.label for row in rows[-12:]]
        scores = [row.score for row in rows[-12:]]
        expected = BinaryAccumulator(max_buckets=None).update(labels, scores)
        assert monitor.window.snapshot() == expected
        monitor, _ = restarted(monitor, None, random)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_when_events_are_committed_changes_nothing(seed):
    random = np.random.default_rng(seed)
    events = tangled_events(random, 200)
    at_once = Monitor(TimeWindow(40, STEP), label_timeout=40, max_skew=5)
    in_steps = at_once.copy()
    log(at_once, events, random)
    for event in events:
        log(in_steps, [event], random)
        in_steps.commit()
    assert at_once.counts() == in_steps.counts()
    assert at_once.now == in_steps.now
    assert at_once.to_bytes() == streamauc.from_bytes(at_once.to_bytes()).to_bytes()


@pytest.mark.parametrize("timeout_label", quick_and_slow([None], [0]))
@pytest.mark.slow
def test_deleting_old_events_changes_no_row(timeout_label):
    random = np.random.default_rng(0)
    model = Model(timeout=60, timeout_label=timeout_label)
    events = []
    for key in range(12_000):
        time = key / 16
        events.append(Event(key, time, score=float(random.integers(50))))
        for _ in range(random.choice(3, p=[0.1, 0.8, 0.1])):
            lag = int(random.integers(55))
            events.append(Event(key, time + lag, label=int(random.integers(2))))
    events.sort(key=lambda event: event.time)
    window = TimeWindow(2 * STEP, STEP, keep=8 * STEP)
    monitor = Monitor(window, label_timeout=model.timeout, timeout_label=timeout_label)
    for start in range(0, len(events), 1000):
        log(monitor, events[start : start + 1000], random)
        monitor.commit()
    rows, counts = model.outcome(events, monitor.now)
    assert_counts(monitor, counts)
    assert_panes(monitor, rows)
    saved, _ = container.decode(monitor.to_bytes())
    assert 900 < sum(len(chunk["time"]) for chunk in saved["records"]) < 4500
