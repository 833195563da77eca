"""After any exception, a state holds the rows from before the call or those from after it."""

import contextlib
import itertools
import os
import signal
import sys
import threading
from functools import partial

import numpy as np
import pytest
import strategies
from kinds import BY_NAME, EVERY_KIND
from marks import mostly_slow
from processes import ROOT, output

import streamauc
from streamauc import BinaryAccumulator, Monitor, SlidingWindow, TimeWindow, alerts
from streamauc._accumulators.comparison import row_limit, row_sample
from streamauc._inputs import columns

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    # An exception on the line that closes a file leaves that to the garbage collector.
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]
PACKAGE = os.path.dirname(streamauc.__file__)
THOROUGH = os.environ.get("HYPOTHESIS_PROFILE") == "thorough"
#: The quick run raises at each line of these calls. The full run does so for every kind.
QUICK = {"binary-update", "binary-query"}
REPEATS = "softmax", "grouped-multilabel", "timed-grouped-matrix", "timed-grouped-comparison"
_random = np.random.default_rng(0)
ROWS = [(i % 2, round(float(_random.normal(i % 2)), 1), 1) for i in range(200)]


@contextlib.contextmanager
def at_each_line(action):
    """Call `action(place)` before each line of the library."""

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        if event == "line":
            action((frame.f_code, frame.f_lineno))
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)


def check_every_line(make, call, go_on):
    """Raise at each line that `call` reaches: the first and the last time, or if thorough, each.

    What is left must be the state before or after, and must carry on as that one does.
    """
    before, after = make(), make()
    places = []
    with at_each_line(places.append):
        call(after)
    futures = {state.to_bytes(): go_on(state) for state in (before, after)}
    firsts = {place: turn for turn, place in reversed(list(enumerate(places)))}
    lasts = {place: turn for turn, place in enumerate(places)}
    turns = range(len(places)) if THOROUGH else {*firsts.values(), *lasts.values()}
    assert len(turns) > 5

    def fail(_, turn, count):
        if next(count) == turn:
            raise (KeyboardInterrupt, MemoryError)[turn % 2]

    for turn in turns:
        state, action = make(), partial(fail, turn=turn, count=itertools.count())
        with contextlib.suppress(KeyboardInterrupt, MemoryError), at_each_line(action):
            call(state)
        data = state.to_bytes()
        assert data in futures, places[turn]
        assert go_on(state) == futures[data], places[turn]

    # A signal handler sees the state in mid-call, and the call then goes on.
    state, seen, unseen = make(), set(), set(places)

    def look(place):
        if place in unseen:
            unseen.remove(place)
            seen.add(state.to_bytes())

    with at_each_line(look):
        call(state)
    assert seen <= set(futures)
    assert go_on(state) == list(futures.values())[-1]


def small(kind):
    """Adaptive buckets depend on when rows are flushed, which in groups a query can change."""
    in_cells = kind.has_buckets and "grouped" in kind.name
    return {"max_buckets": 8, "adaptive": False} if in_cells else {"max_buckets": 8}


def operations(kind, folder):
    other, arguments = kind.filled(ROWS[30:36], **small(kind)), kind.arguments(ROWS[12:21])
    return {
        "update": lambda acc: kind.update(acc, **arguments),
        "merge": lambda acc: acc.merge(other, other),
        "query": lambda acc: acc.summary(),
        "save": lambda acc: acc.save(folder / "state"),
    }


@pytest.mark.parametrize(
    ("kind", "operation"),
    [
        pytest.param(
            kind,
            operation,
            id=f"{kind.name}-{operation}",
            marks=() if f"{kind.name}-{operation}" in QUICK else pytest.mark.slow,
        )
        for kind in EVERY_KIND
        for operation in ("update", "merge", "query", "save")
        if (kind.merges or operation != "merge") and (kind.name, operation) != ("monitor", "update")
        # Only a thorough run has the kinds whose every line another kind has too.
        if THOROUGH or kind.name not in REPEATS
    ],
)
def test_an_exception_at_any_line_loses_no_row(kind, operation, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # which only takes time

    def make():
        # Some rows are in tables, and some wait.
        acc = start.copy()
        return kind.feed(acc, ROWS[6:12])

    def go_on(acc):
        if operation == "save":
            assert (tmp_path / "state").read_bytes() in whole
        return kind.feed(acc, ROWS[21:23]).to_bytes()

    with strategies.tiny_buffers():
        start = kind.filled(ROWS[:6] * 3, **small(kind))
        start.save(tmp_path / "state")
        whole = {start.to_bytes(), make().to_bytes()}
        check_every_line(make, operations(kind, tmp_path)[operation], go_on)


@pytest.mark.parametrize("size", [3, 9000], ids=["few rows", "a large window"])
@pytest.mark.parametrize("batch", mostly_slow([1, 3, 1500], quick=["1"]))
def test_a_sliding_window_keeps_its_ranks_right(size, batch):
    y, s = _random.integers(0, 2, 2600), _random.random(2600).round(2)

    def make():
        window = SlidingWindow(size).update(y[:1002], s[:1002])
        window.auc()
        return window.update(1, 0.5)

    def go_on(window):
        assert window.update([0, 1], [0.1, 0.9]).auc() == window.snapshot().auc()
        return window.auc()

    rows = (int(y[-1]), float(s[-1])) if batch == 1 else (y[-batch:], s[-batch:])
    check_every_line(make, lambda window: window.update(*rows).auc(), go_on)


@pytest.mark.parametrize("operation", ["update", "merge"])
@pytest.mark.slow
def test_a_window_of_comparisons_that_passes_its_limit(operation, monkeypatch):
    monkeypatch.setattr(row_limit, "ROW_LIMIT", 6)
    monkeypatch.setattr(row_sample, "SAMPLE_ROWS", 2)

    def fed(rows, window=None):
        window = window or TimeWindow(1, 1, of=streamauc.ComparisonAccumulator(["a"], folds=2))
        y, scores, _ = zip(*rows, strict=True)
        return window.update(y, scores, timestamp=0)

    other = fed(ROWS[4:8])
    calls = {
        "update": lambda window: fed(ROWS[4:8], window).n_buckets,
        "merge": lambda window: window.merge(other),
    }
    check_every_line(
        lambda: fed(ROWS[:4]), calls[operation], lambda window: fed(ROWS[8:10], window).summary()
    )


def test_a_few_rows_in_a_large_table():
    y, s = _random.integers(0, 2, 700), _random.random(700)
    start = BinaryAccumulator(max_buckets=300).update(y[:690], s[:690])
    check_every_line(
        start.copy, lambda acc: acc.update(y[690:], s[690:]).auc(), BinaryAccumulator.to_bytes
    )


def test_a_running_auc():
    y, s = _random.integers(0, 2, 700), _random.random(700)

    def make():
        acc = start.copy()
        for row in range(600, 690, 9):
            acc.update(y[row : row + 9], s[row : row + 9]).auc_bounds()
        return acc

    def go_on(acc):
        return acc.update(y[:3], s[3:6]).auc_bounds(), acc.to_bytes()

    start = BinaryAccumulator(max_buckets=300).update(y[:600], s[:600])
    check_every_line(make, lambda acc: acc.update(y[690:], s[690:]).auc_bounds(), go_on)


@pytest.mark.parametrize(
    "name", mostly_slow(["binary", "multiclass", "multilabel"], quick=["binary"])
)
def test_work_on_several_threads(name):
    kind = BY_NAME[name]
    with strategies.tiny_buffers(), strategies.three_threads():
        start = kind.filled(ROWS[:6] * 5, max_buckets=8)
        arguments = kind.arguments(ROWS[:8] * 8)
        check_every_line(
            start.copy,
            lambda acc: acc.update(**arguments).n_buckets,
            lambda acc: kind.feed(acc, ROWS[21:23]).to_bytes(),
        )


@pytest.mark.parametrize("name", ["binary", "multiclass"])
@pytest.mark.parametrize("least_values", [1000, pytest.param(1, marks=pytest.mark.slow)])
def test_batches_that_wait_on_an_accelerator(name, least_values, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(columns, "_CPU_IS_A_DEVICE", True)
    monkeypatch.setattr("streamauc._accumulators.device.pipeline._LEAST_VALUES", least_values)
    y, s = torch.arange(24) % 2, torch.arange(48).reshape(24, 2) % 3 / 4
    s = s[:, 0] if name == "binary" else s
    kind = BinaryAccumulator if name == "binary" else partial(streamauc.MulticlassAccumulator, 2)
    start = kind(max_buckets=4).update(y, s)

    def make():
        return start.copy().update(y, s)

    check_every_line(make, lambda acc: acc.update(y, s).n_buckets, lambda acc: acc.to_bytes())


@pytest.mark.parametrize("window", [lambda: SlidingWindow(8), lambda: TimeWindow(9, 3, delay=3)])
@pytest.mark.parametrize("timeout_label", [None, 0])
@pytest.mark.parametrize("call", ["predictions", "labels", "advance", "reset"])
@pytest.mark.slow
def test_a_monitor_takes_whole_calls(window, timeout_label, call):
    rules = [alerts.AucBelow(0.99, min_rows=2), alerts.NoLabels(3)]
    options = {"label_timeout": 5, "max_pending": 5, "timeout_label": timeout_label}
    start = Monitor(window(), alerts=rules, **options)
    for i, (y, s, _) in enumerate(ROWS[:12]):
        start.log_prediction(i, s, timestamp=i)
        start.log_label(i - 3, y)
    calls = {
        "predictions": lambda m: m.log_predictions(
            [11, 20, 21, 22, 5], [0.5] * 5, timestamp=range(12, 17)
        ),
        "labels": lambda m: m.log_labels([9, 10, 30, 8], [1, 0, 1, 1], timestamp=range(12, 16)),
        "advance": lambda m: m.advance(19),
        "reset": Monitor.reset,
    }

    def go_on(monitor):
        assert streamauc.from_bytes(monitor.to_bytes()) == monitor
        monitor.log_labels([11, 20], [0, 1], timestamp=20)
        return monitor.to_bytes()

    check_every_line(start.copy, calls[call], go_on)


@pytest.mark.parametrize(
    "call", mostly_slow(["predictions", "labels", "advance"], quick=["advance"])
)
def test_a_monitor_takes_whole_runs_of_events(call):
    y, s, _ = np.array(ROWS).T
    of, ids = streamauc.GroupedAccumulator(), np.arange(200)
    options = {"reference": of.copy().update(y, s, groups=y), "max_skew": 5, "timeout_label": 0}
    start = Monitor(TimeWindow(200, 100, of=of), label_timeout=8, **options)
    start.log_predictions(ids[:60], s[:60], groups=ids[:60] % 2, timestamp=ids[:60] / 5)
    start.log_label("odd", 1, timestamp=99)
    calls = {
        "predictions": lambda m: m.log_predictions(
            ids[50:110], s[:60], groups=1, timestamp=ids[60:120] / 5
        ),
        "labels": lambda m: m.log_labels(ids[30:80], y[:50], timestamp=12 + ids[:50] / 50),
        "advance": lambda m: m.advance(19),
    }

    def go_on(monitor):
        monitor.log_labels([59, 70], [0, 1])
        return monitor.to_bytes()

    check_every_line(start.copy, calls[call], go_on)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there are no timer signals here")
@pytest.mark.slow
def test_real_signals(tmp_path):
    assert "passed" in output(ROOT / "tests/scripts/signals.py", tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.slow
def test_a_real_lack_of_memory(tmp_path):
    assert "passed" in output(
        ROOT / "tests/scripts/memory_limit.py", tmp_path, MALLOC_MMAP_THRESHOLD_="65536"
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "function"),
    [
        *((name, "drop_unwanted") for name in ("timed-grouped-softmax", "sliding")),
        ("binary", "count"),
        ("monitor", "_buffer"),
        ("monitor", "encode_predictions"),
    ],
)
def test_a_child_forked_while_another_thread_updates_can_go_on(name, function):
    kind, inside, forked = BY_NAME[name], threading.Event(), threading.Event()
    rows = [(y, float(np.float32(s)), 1) for y, s, _ in ROWS[:10]] * 5

    def pause(place):
        if place[0].co_name == function:
            inside.set()
            forked.wait()

    def update():
        with at_each_line(pause):
            kind.feed(acc, rows[:10], narrow=True).summary()

    with strategies.tiny_buffers():
        acc = kind.filled(rows).copy()
        thread = threading.Thread(target=update, daemon=True)
        thread.start()
        assert inside.wait(20)
        child = os.fork()
        if child == 0:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(20)
                os._exit(int(kind.feed(acc, rows[:5], narrow=True).summary()["n"]))
            finally:
                os._exit(1)
        forked.set()
        thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (55, 65)
    assert acc == kind.filled(rows + rows[:10])
