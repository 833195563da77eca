"""Threads change no result, keep within their allowance, and leave nothing behind."""

import os
import signal
import threading

import families
import numpy as np
import pytest
import strategies
from kinds import BY_NAME
from processes import ROOT, output

import streamauc
from streamauc import BinaryAccumulator, InputError
from streamauc._sketch.kernel import threads

needs_affinity = pytest.mark.skipif(
    not hasattr(os, "sched_setaffinity"), reason="there is no affinity here"
)
COUNTLESS_SCORES = 1 << 40


def assert_threads_change_nothing(y, s, budget):
    start = BinaryAccumulator(max_buckets=budget, adaptive=False).update(y[:9], s[:9])
    with strategies.three_threads():
        threaded = start.copy().update(y, s)
    assert threaded == start.update(y, s)


def test_threads_do_not_change_a_huge_batch():
    y, s = families.draw("balanced", 1_200_000)
    assert_threads_change_nothing(y, s, budget=2000)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["balanced", "drift", "extreme", "untrained"])
@pytest.mark.parametrize("budget", [2000, None])
@pytest.mark.parametrize("order", ["shuffled", "by label", "by score"])
def test_threads_do_not_change_a_huge_batch_of_any_shape_or_order(family, budget, order):
    y, s = families.draw(family, 1_200_000)
    sort_keys = {"shuffled": np.arange(len(y)), "by label": -y, "by score": s}
    rows = sort_keys[order].argsort()
    assert_threads_change_nothing(y[rows], s[rows], budget)


def test_a_huge_batch_with_weights_and_ignored_rows_gives_the_same_bits_each_time():
    y, s = families.draw("logits", 1_500_000)
    y[::7] = 9
    weights = np.random.default_rng(0).random(len(y)).round(3)
    start = BinaryAccumulator(max_buckets=2000, ignore_label=9).update(y[:400_000], s[:400_000])
    with strategies.three_threads():
        first = start.copy().update(y, s, weights)
        second = start.copy().update(y, s, weights)
    assert first == second
    assert first.figures() == pytest.approx(start.update(y, s, weights).figures(), rel=1e-9)


@pytest.mark.parametrize("fault", ["scores", "labels"])
def test_the_first_bad_row_of_a_huge_batch_is_the_one_named(fault):
    y, s = families.draw("balanced", 1_500_000)
    bad_rows = [900_000, 990_000, 1_050_000]
    if fault == "scores":
        s[bad_rows] = np.nan
    else:
        y[bad_rows] = -1
    acc = BinaryAccumulator(max_buckets=2000).update([0, 1], [0.2, 0.4])
    with strategies.three_threads(), pytest.raises(InputError) as caught:
        acc.update(y, s)
    assert caught.value.row == 900_000
    assert acc.n == 2


@pytest.mark.parametrize("width", [2, 5, pytest.param(40, marks=pytest.mark.slow)])
def test_threads_do_not_change_the_tables_of_many_columns(width):
    random = np.random.default_rng(0)
    s = random.random((500, width))
    y = random.integers(0, width, 500)

    def saved_states():
        classes = streamauc.MulticlassAccumulator(width, one_vs_one=width < 9).update(y, s)
        labels = streamauc.MultilabelAccumulator(width).update(s[::-1] > 0.7, s)
        return classes.to_bytes(), labels.to_bytes()

    expected = saved_states()
    with strategies.tiny_buffers(), strategies.three_threads():
        assert saved_states() == expected


@needs_affinity
@pytest.mark.parametrize(
    ("setting", "allowed"), [("", 4), ("1", 1), ("1,8", 1), ("0", 1), ("64", 4), ("many", 4)]
)
def test_omp_num_threads_limits_the_threads(monkeypatch, setting, allowed):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    expected = allowed if streamauc.kernel() == "compiled" else 1
    assert threads.count_for(COUNTLESS_SCORES) == expected
    assert threads.count_for(65_536) == 1


@needs_affinity
def test_a_process_on_one_core_uses_one_thread(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, [min(cores)])
        assert threads.count_for(COUNTLESS_SCORES) == 1
    finally:
        os.sched_setaffinity(0, cores)


def test_the_caller_does_again_what_another_thread_fails_at():
    has_failed = threading.Event()
    done_by_caller = set()

    def work(task):
        if threading.current_thread() is not threading.main_thread():
            has_failed.set()
            raise MemoryError
        assert has_failed.wait(60)
        done_by_caller.add(task)
        yield task**2

    assert threads.run(work, range(5), 3) == [0, 1, 4, 9, 16]
    assert done_by_caller == set(range(5))


def test_the_work_is_done_where_no_thread_can_start(monkeypatch):
    refused = []

    def refuse(thread):
        refused.append(thread)
        raise RuntimeError("can't start new thread")

    kind = BY_NAME["multiclass"]
    rows = [(i % 2, i / 50, 1) for i in range(50)]
    expected = kind.filled(rows).to_bytes()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    with strategies.three_threads():
        assert kind.filled(rows).to_bytes() == expected
    assert refused


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there are no timer signals here")
def test_a_huge_batch_bears_ctrl_c_and_a_fork_in_the_middle():
    assert "passed" in output(ROOT / "tests/scripts/huge_batch.py")
