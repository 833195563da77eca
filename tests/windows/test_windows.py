import copy
import datetime as dt
import math
import pickle
import time

import numpy as np
import pandas as pd
import pytest
import real
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import BinaryAccumulator, SlidingWindow, TimeWindow

pytestmark = [
    pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning"),
    pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning"),
]
B = [0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]
T0 = 1_700_000_040
every_window = pytest.mark.parametrize(
    "make", [lambda **s: SlidingWindow(100, **s), lambda **s: TimeWindow(3600, 60, **s)]
)


def check(window, y, s, w=None):
    """Compare with scikit-learn, and with counting, on the rows that should be inside."""
    y, s = np.array(y, bool), np.array(s, float)
    weights = np.ones(len(y)) if w is None else np.array(w, float)
    assert window.n == len(y)
    at = window.confusion(0.5)
    assert (at.tp, at.tn) == pytest.approx(
        (weights[y & (s >= 0.5)].sum(), weights[~y & (s < 0.5)].sum())
    )
    if y.all() or not y.any():
        assert math.isnan(window.auc())
        return
    truth, (lower, upper) = roc_auc_score(y, s, sample_weight=w), window.auc_bounds()
    assert lower - 1e-14 <= truth <= upper + 1e-14
    if window.exact:
        assert window.auc() == pytest.approx(truth, abs=1e-12)


scores = st.sampled_from([-0.0, 0.0, 0.5, 0.25]) | st.floats(-2, 2)
batches = st.lists(st.tuples(st.integers(0, 1), scores, st.integers(-25, 12)), max_size=12)


class Windows(RuleBasedStateMachine):
    @initialize(
        size=st.integers(1, 20),
        panes=st.sampled_from([1, 3, 21]),
        delay=st.integers(0, 2),
        budget=st.sampled_from([6, 8192]),
    )
    def start(self, size, panes, delay, budget):
        self.sliding = SlidingWindow(size)
        self.timed = TimeWindow(2 * panes, 2, delay=2 * delay, max_buckets=budget, adaptive=False)
        self.panes, self.delay, self.rows, self.now, self.late = panes, delay, [], -9, 0
        self.timed.advance(self.now)

    @rule(
        batch=batches,
        how=st.sampled_from(["batch", "single", "replica"]),
        w=st.sampled_from([None] * 5 + [2.5]),
    )
    def add(self, batch, how, w):
        rows = [(y, s, self.now + offset, w) for y, s, offset in batch]
        timed = self.timed.copy().reset().advance(self.now) if how == "replica" else self.timed
        for part in [[row] for row in rows] if how == "single" else [rows]:
            y, s, t, weights = ([row[i] for row in part] for i in range(4))
            if how == "single":
                (y,), (s,), (t,), (weights,) = y, s, t, weights
            self.sliding.update(y, s, w and weights)
            timed.update(y, s, w and weights, timestamp=t)
        if how == "replica":
            self.timed.merge(timed)
        for row in rows:
            self.now = max(self.now, row[2])
            self.late += row[2] // 2 <= self.now // 2 - self.panes - self.delay
        self.rows += rows

    @rule(seconds=st.integers(-3, 50))
    def wait(self, seconds):
        self.timed.advance(self.now + seconds)
        self.now += max(seconds, 0)

    @rule()
    def restart(self):
        self.sliding, self.timed = (
            streamauc.from_bytes(w.to_bytes()) for w in (self.sliding, self.timed)
        )

    @invariant()
    def both_hold_the_right_rows(self):
        last = self.now // 2 - self.delay
        recent = [row for row in self.rows if last - self.panes < row[2] // 2 <= last]
        for window, rows in ((self.sliding, self.rows[-self.sliding.size :]), (self.timed, recent)):
            y, s = [row[0] for row in rows], [row[1] for row in rows]
            check(window, y, s, [row[3] or 1 for row in rows])
            if not any(row[3] for row in rows):
                alone = (
                    self.timed.of if window is self.timed else BinaryAccumulator(max_buckets=None)
                )
                alone.update(y, s)
                assert window.snapshot() == alone
        summary = self.timed.summary()
        assert summary["late"] == self.late
        assert sum(summary[name] for name in ("n", "delayed", "aged_out", "late")) == len(self.rows)


TestWindows = Windows.TestCase
TestWindows.settings = settings(max_examples=settings().max_examples // 3, stateful_step_count=20)


@pytest.mark.parametrize(
    ("name", "columns", "span", "budget"),
    [
        ("nba_forecasts.csv", ("prob1_outcome", "prob1", "date"), "30D", 8192),
        ("nba_forecasts.csv", ("prob1_outcome", "prob1", "date"), "400D", 100),
        ("nab_nyc_taxi.csv", ("label", "anomaly_score", "timestamp"), "14D", 8192),
    ],
)
@pytest.mark.slow
def test_all_along_real_streams(name, columns, span, budget):
    y, s, t = (real.read(name)[column] for column in columns)
    t, span = pd.to_datetime(t), pd.Timedelta(span)
    sliding, timed = SlidingWindow(700), TimeWindow(span, dt.timedelta(1), max_buckets=budget)
    for start in range(0, len(y), 61):
        new, stop = slice(start, start + 61), min(start + 61, len(y))
        for event in zip(y[new], s[new], strict=True):
            sliding.update(*event)
        timed.update(y[new], s[new], timestamp=t[new])
        check(sliding, y[:stop][-700:], s[:stop][-700:])
        inside = t[:stop].dt.floor("D") > t[stop - 1].floor("D") - span
        check(timed, y[:stop][inside], s[:stop][inside])


@pytest.mark.parametrize("last", [5000, 10_000])
def test_a_long_run_of_batches_of_any_size_does_not_drift(last):
    random, window, stop = np.random.default_rng(0), SlidingWindow(last), 0
    y, s = random.integers(0, 2, 300_000), random.random(300_000).round(3).astype(np.float32)
    for size in [7, 80_000, 300, 1, 4999, *[500] * 60, 150_000]:
        start, stop = stop, stop + size
        window.update(y[start:stop], s[start:stop])
        assert window.auc() == BinaryAccumulator().update(y[:stop][-last:], s[:stop][-last:]).auc()


@every_window
def test_copies_are_equal_and_independent(make):
    window = make(pos_label="a", ignore_label="?").update(list("baba?"), [*B[1], 5])
    assert window.auc() == 0.75
    for twin in (window.copy(), copy.deepcopy(window), pickle.loads(pickle.dumps(window))):
        assert twin == window
        assert twin.update("b", 1.0).auc() == 0.5
    assert " n=4 " in repr(window)
    assert {type(value) for value in window.summary(threshold=0.5).values()} == {float}
    assert window.reset() == make(pos_label="a", ignore_label="?")


@every_window
@pytest.mark.parametrize(
    "bad", [(2, 0.5), (0.5, 0.5), (1, math.nan), ([0, 1], [0.1, None]), (1, 0.5, -1)]
)
def test_a_bad_row_changes_nothing(make, bad):
    window = make().update(*B)
    before = window.to_bytes()
    with pytest.raises(ValueError, match="row"):
        window.update(*bad)
    assert window.to_bytes() == before


@every_window
def test_a_checkpoint_carries_a_position(make, tmp_path):
    window, position = make().update(*B), {"offset": np.int64(7), "$array": ["x"]}
    window.save(tmp_path / "w", position=position)
    loaded = streamauc.load(tmp_path / "w")
    assert (loaded, loaded.position) == (window, position)
    with pytest.raises(ValueError, match="JSON"):
        window.save(tmp_path / "w", position=object())
    loaded.save(tmp_path / "w")
    assert streamauc.load(tmp_path / "w").position is None


def test_every_spelling_of_a_time_is_the_same():
    naive = dt.datetime(2023, 11, 14, 22, 14)
    aware = naive.replace(tzinfo=dt.timezone.utc).astimezone(dt.timezone(dt.timedelta(hours=9)))
    stamp = pd.Timestamp(aware)
    expected = TimeWindow(120, 60).update(*B, timestamp=T0)
    for one in (T0 + 59.9, naive, aware, stamp, np.datetime64(naive, "ns"), np.int32(T0)):
        for given in (one, [one] * 4, pd.Series([one] * 4)):
            window = TimeWindow(dt.timedelta(minutes=2), np.timedelta64(1, "m"))
            assert window.update(*B, timestamp=given) == expected


@pytest.mark.parametrize(
    ("stamp", "cause"),
    [
        (T0 * 1000, "milliseconds"),
        ([T0, T0, T0 * 10**9, T0], "at row 2"),
        ([T0, T0, T0, time.time() + 86_400], "far in the future"),
        ([T0, T0, None, T0], "null"),
        (np.datetime64("NaT", "s"), "null"),
        ("2023-11-14", "parse text"),
        ([T0, T0], "shape"),
    ],
)
def test_a_bad_timestamp_does_not_wipe_the_window(stamp, cause):
    window = TimeWindow(3600, 60).update(*B, timestamp=T0)
    before = window.copy()
    with pytest.raises(ValueError, match=cause):
        window.update(*B, timestamp=stamp)
    assert window == before


@pytest.mark.parametrize(
    ("span", "step", "cause"),
    [(100, 60, "multiples"), (60, 0, "above 0"), ("1h", 60, "timedelta"), (1e7, 1, "limit")],
)
def test_bad_durations(span, step, cause):
    with pytest.raises(ValueError, match=cause):
        TimeWindow(span, step)


def test_replicas_merge_to_the_bytes_of_one_window():
    random = np.random.default_rng(0)
    y, s, t = random.integers(0, 2, 9000), random.random(9000), T0 + np.arange(9000)

    def window(which, **options):
        empty = TimeWindow(3600, 60, adaptive=False, **options)
        return empty.update(y[which], s[which], timestamp=t[which])

    parts = [window(slice(i, 8000, 3), max_buckets=50 + i) for i in range(3)]
    assert sum([*parts, window(slice(8000, None))]) == window(slice(None), max_buckets=50)
    with pytest.raises(ValueError, match="differ in delay"):
        parts[0].merge(window(slice(5), delay=60))


def test_history_has_a_row_for_each_pane():
    window = TimeWindow(180, 60, delay=60)
    assert pd.DataFrame(window.history()).empty
    for minute, rows in ((0, B), (2, ([1], [0.5])), (3, B)):
        window.update(*rows, timestamp=T0 + 60 * minute)
    frame, first = pd.DataFrame(window.history()), BinaryAccumulator().update(*B)
    assert frame.time.tolist() == pd.to_datetime([T0, T0 + 60, T0 + 120], unit="s").tolist()
    assert frame.n.tolist() == [4, 0, 1]
    assert frame.auc.isna().tolist() == [False, True, True]
    assert tuple(frame.loc[0, ["auc", "ci_lower", "ci_upper"]]) == (0.75, *first.auc_ci())


@pytest.mark.parametrize("decimals", [1, 9])
def test_a_sliding_window_through_batches_single_events_and_passing_weights(decimals):
    random, window = np.random.default_rng(0), SlidingWindow(900)
    y = random.integers(0, 2, 9000)
    s, w, stop = random.normal(y).round(decimals), np.ones(len(y)), 0
    for step, size in enumerate([200, 200, 1, 1, 1, 300, 2000, 70, 3, 400, 400, 400, 1, 90] * 2):
        new = slice(stop, stop + size)
        stop += size
        weighted = step in (5, 7, 8, 17)
        if weighted:
            w[new] = random.exponential(size=size)
        window.update(y[new], s[new], w[new] if weighted else None)
        inside = slice(max(stop - 900, 0), stop)
        check(window, y[inside], s[inside], w[inside])
        assert isinstance(window.confusion(0).tp, int) == (w[inside] == 1).all()


def test_a_large_sliding_window_counts_a_tie_as_half_after_each_row():
    labels = np.arange(60) % 2
    scores = np.arange(60) % 3 / 4 + labels / 4
    window = SlidingWindow(10_000).update(labels[:2], scores[:2])
    for stop in range(3, 61):
        window.update(int(labels[stop - 1]), float(scores[stop - 1]))
        assert window.auc() == pytest.approx(roc_auc_score(labels[:stop], scores[:stop]))
