"""Nothing relies on the GIL. These tests are sharpest on a free-threaded Python.

On any other, they make threads take turns as often as they can.
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import families
import numpy as np
import pytest
from kinds import EVERY_KIND
from marks import mostly_slow
from processes import output
from sklearn.metrics import roc_auc_score

from streamauc import BinaryAccumulator, SlidingWindow
from streamauc._caching import cached
from streamauc._sketch.kernel import threads

THREADS = 4


@pytest.fixture(autouse=True)
def frequent_turns():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def at_once(work):
    """Call `work` with each thread's number, all at the same moment, and return the results."""
    barrier = threading.Barrier(THREADS, timeout=60)

    def work_when_all_are_ready(thread):
        barrier.wait()
        return work(thread)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work_when_all_are_ready, range(THREADS)))


def tied_rows(count):
    """Return rows with so few distinct scores that every result is exact."""
    y, scores = families.draw("balanced", count)
    return y, scores.round(3)


def test_the_import_leaves_the_gil_as_it_was():
    program = """
import sys
is_gil_enabled = getattr(sys, "_is_gil_enabled", lambda: True)
before = is_gil_enabled()
import streamauc
print(is_gil_enabled() == before)
"""
    assert output("-W", "error", "-c", program).strip() == "True"


def test_each_task_goes_to_one_thread():
    started = []

    def work(task):
        started.append(task)
        yield task

    tasks = list(range(200_000))
    assert threads.run(work, tasks, THREADS) == tasks
    assert len(started) == len(tasks)


def test_threads_that_work_out_a_cached_value_together_all_get_the_same_one():
    all_are_inside = threading.Barrier(THREADS, timeout=60)

    class Holder:
        @cached
        def value(self):
            all_are_inside.wait()
            return object()

    holder = Holder()
    assert at_once(lambda _: holder.value) == [holder.value] * THREADS


@pytest.mark.parametrize("batch_size", [7, 3000])
def test_threads_that_share_an_accumulator_lose_no_row(batch_size):
    y, scores = tied_rows(THREADS * 100 * batch_size)
    acc = BinaryAccumulator().update(y[:50], scores[:50])

    def update_and_query(thread):
        for rows in np.array_split(np.arange(50 + thread, len(y), THREADS), 100):
            acc.update(y[rows], scores[rows])
            if thread % 2:
                acc.auc()

    at_once(update_and_query)
    assert acc.n == len(y)
    assert acc.auc() == pytest.approx(roc_auc_score(y, scores), abs=1e-12)


def test_threads_that_share_a_sliding_window_lose_no_row():
    y, scores = tied_rows(2000)
    window = SlidingWindow(len(y)).update(y[:50], scores[:50])

    def update_and_query(thread):
        for row in range(50 + thread, len(y), THREADS):
            window.update(y[row], scores[row]).auc()

    at_once(update_and_query)
    assert window.n == len(y)
    assert window.auc() == pytest.approx(roc_auc_score(y, scores), abs=1e-12)


@pytest.mark.parametrize(
    "batch_size", [pytest.param(5, id="running sums"), pytest.param(40_000, id="an index")]
)
def test_copies_that_share_a_state_go_their_own_ways(batch_size):
    shared_batches = 12
    y, scores = tied_rows(1000 + (shared_batches + THREADS) * batch_size)
    batches = np.arange(1000, len(y)).reshape(-1, batch_size)
    own_batches = batches[shared_batches:]
    shared_rows = np.arange(own_batches[0, 0])
    expected = []
    for rows in own_batches:
        all_rows = np.append(shared_rows, rows)
        expected.append(roc_auc_score(y[all_rows], scores[all_rows]))

    def aucs_of_copies():
        acc = BinaryAccumulator().update(y[:1000], scores[:1000])
        for rows in batches[:shared_batches]:
            acc.auc()
            acc.update(y[rows], scores[rows])

        def go_on(thread):
            rows = own_batches[thread]
            copy = acc.copy()
            # A query adds the pending rows to the shared table, while other threads still use it.
            if thread % 2:
                copy.auc()
            return copy.update(y[rows], scores[rows]).auc()

        return at_once(go_on)

    for _ in range(10):
        assert aucs_of_copies() == pytest.approx(expected, abs=1e-12)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "kind", mostly_slow(EVERY_KIND, quick=["softmax", "timed-binary"], name=lambda kind: kind.name)
)
def test_copies_of_any_kind_are_what_one_thread_would_make(kind):
    y, scores = tied_rows(400)
    rows = [(int(label), float(score), 1) for label, score in zip(y, scores, strict=True)]
    acc = kind.filled(rows[:200])

    def go_on(thread):
        copy = acc.copy()
        copy.summary()
        return kind.feed(copy, rows[200 + thread :: THREADS]).summary()

    found = at_once(go_on)
    for thread in range(THREADS):
        alone = kind.feed(kind.filled(rows[:200]), rows[200 + thread :: THREADS])
        assert found[thread] == pytest.approx(alone.summary(), nan_ok=True)
