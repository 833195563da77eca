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


@pytest.mark.parametrize("family", ["balanced", "drift", "extreme", "untrained"])
@pytest.mark.parametrize("budget", [2000, None])
@pytest.mark.parametrize("order", ["shuffled", "by label", "by score"])
def test_a_huge_batch(family, budget, order):
    y, s = families.draw(family, 1_200_000)
    which = {"shuffled": np.arange(len(y)), "by label": -y, "by score": s}[order].argsort()
    y, s = y[which], s[which]
    start = BinaryAccumulator(max_buckets=budget, adaptive=False).update(y[:9], s[:9])
    with strategies.three_threads():
        acc = start.copy().update(y, s)
    assert acc == start.update(y, s)


def test_a_huge_batch_with_weights_and_ignored_rows_gives_the_same_bits_each_time():
    y, s = families.draw("logits", 1_500_000)
    y[::7], weights = 9, np.random.default_rng(0).random(len(y)).round(3)
    start = BinaryAccumulator(max_buckets=2000, ignore_label=9).update(y[:400_000], s[:400_000])
    with strategies.three_threads():
        first, second = (start.copy().update(y, s, weights) for _ in range(2))
    assert first == second
    assert first.figures() == pytest.approx(start.update(y, s, weights).figures(), rel=1e-9)


@pytest.mark.parametrize("fault", ["scores", "labels"])
def test_the_first_bad_row_of_a_huge_batch_is_the_one_named(fault):
    y, s = families.draw("balanced", 1_500_000)
    column, bad = (s, np.nan) if fault == "scores" else (y, -1)
    column[[900_000, 990_000, 1_050_000]] = bad
    acc = BinaryAccumulator(max_buckets=2000).update([0, 1], [0.2, 0.4])
    with strategies.three_threads(), pytest.raises(InputError) as caught:
        acc.update(y, s)
    assert (caught.value.row, acc.n) == (900_000, 2)


@pytest.mark.parametrize("width", [2, 5, 40])
def test_many_columns(width):
    random = np.random.default_rng(0)
    s, y = random.random((500, width)), random.integers(0, width, 500)

    def both():
        classes = streamauc.MulticlassAccumulator(width, one_vs_one=width < 9).update(y, s)
        labels = streamauc.MultilabelAccumulator(width).update(s[::-1] > 0.7, s)
        return classes.to_bytes(), labels.to_bytes()

    expected = both()
    with strategies.tiny_buffers(), strategies.three_threads():
        assert both() == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="there is no affinity here")
def test_the_allowance(monkeypatch):
    cores, huge = os.sched_getaffinity(0), 1 << 40
    most = min(len(cores), 4) if streamauc.kernel() == "compiled" else 1
    for allowed, count in {"": most, "1": 1, "1,8": 1, "0": 1, "64": most, "many": most}.items():
        monkeypatch.setenv("OMP_NUM_THREADS", allowed)
        assert (threads.worth(huge), threads.worth(65_536)) == (count, 1)
    try:
        os.sched_setaffinity(0, [min(cores)])
        assert threads.worth(huge) == 1
    finally:
        os.sched_setaffinity(0, cores)


def test_the_caller_does_again_what_a_helper_fails_at():
    helped, callers = threading.Event(), set()

    def work(task):
        if threading.current_thread() is not threading.main_thread():
            helped.set()
            raise MemoryError
        assert helped.wait(60)
        callers.add(task)
        yield task**2

    assert threads.run(work, range(5), 3) == [0, 1, 4, 9, 16]
    assert callers == set(range(5))


def test_the_work_is_done_where_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    kind, rows = BY_NAME["multiclass"], [(i % 2, i / 50, 1) for i in range(50)]
    expected = kind.filled(rows).to_bytes()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    with strategies.three_threads():
        assert kind.filled(rows).to_bytes() == expected


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there are no timer signals here")
def test_ctrl_c_and_fork_in_the_middle_of_a_huge_batch():
    assert "passed" in output(ROOT / "tests/scripts/huge_batch.py")
