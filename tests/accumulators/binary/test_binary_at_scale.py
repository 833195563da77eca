"""The binary accumulator's fast paths, across processes and threads."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import families
import numpy as np
import pytest

from streamauc import BinaryAccumulator

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")


@pytest.mark.slow
def test_worker_processes_give_the_bytes_of_one_process():
    labels, scores = families.draw("logits", 300_000)
    empty = BinaryAccumulator()
    shards = [np.split(column, [0, 100, 170_000]) for column in (labels, scores)]
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        merged = sum(pool.map(empty.update, *shards))
    assert merged.to_bytes() == empty.update(labels, scores).to_bytes()


def test_threads_may_update_and_query_one_accumulator():
    labels, scores = families.draw("balanced", 400_000)
    acc = BinaryAccumulator(max_buckets=5000).update([0, 1], [0.1, 0.2])
    expected = acc.copy().update(labels, scores)

    def work(start):
        acc.update(labels[start : start + 200], scores[start : start + 200]).auc()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(0, len(labels), 200)))
    assert acc == expected
