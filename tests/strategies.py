"""Hypothesis strategies for rows, and ways to feed them in."""

import math
from contextlib import contextmanager
from unittest import mock

import numpy as np
from hypothesis import strategies as st

from streamauc import BinaryAccumulator
from streamauc._accumulators.base import buffer, state
from streamauc._accumulators.binary import state as binary_state
from streamauc._accumulators.classes import batch as matrix_batch
from streamauc._accumulators.classes import state as column_state
from streamauc._accumulators.grouped import binary_groups
from streamauc._accumulators.matrix import state as matrix_state
from streamauc._inputs import batch
from streamauc._sketch import cells
from streamauc._sketch.kernel import threads
from streamauc._windows.timed import state as timed_state


def _step(value, floats, dtype):
    with np.errstate(over="ignore"):
        value = dtype(value)
        for _ in range(abs(floats)):
            value = np.nextafter(value, dtype(math.copysign(math.inf, floats)))
    return float(value)


def _around(centres, reach):
    steps = st.integers(-reach, reach)
    return st.builds(_step, centres, steps, st.sampled_from([np.float32, np.float64]))


near_edges = _around(st.sampled_from([*cells.ZONE_STARTS.tolist(), -0.0, math.inf]), 3)
any_score = st.one_of(
    st.floats(allow_nan=False),
    st.floats(allow_nan=False, width=32),
    st.floats(0, 1, width=32),
    st.integers(-3, 12).map(lambda n: n / 8),
    near_edges,
)
budgets = st.sampled_from([4, 5, 7, 12, 30, None])
pins = st.lists(any_score, max_size=3)
any_weight = st.one_of(
    st.integers(1, 4).map(float), st.floats(1e-3, 1e3), st.floats(0, 1e100, exclude_min=True)
)


@st.composite
def rows(draw, *, weighted=False, both_classes=False):
    """Lists of (label, score, weight), with ties and crowds of neighbouring floats."""
    centres = st.sampled_from(draw(st.lists(any_score, min_size=1, max_size=4)))
    scores = st.one_of(any_score, _around(centres, 6))
    row = st.tuples(st.integers(0, 1), scores, any_weight if weighted else st.just(1))
    size = draw(st.sampled_from([0, 10, 40]))
    drawn = draw(st.lists(row, min_size=size, max_size=size + 20))
    if both_classes:
        drawn += [(label, *draw(row)[1:]) for label in (0, 1)]
    return drawn


def feed(acc, some_rows, *, narrow=False):
    """Add rows as one batch; with `narrow`, as float32 if that changes no score."""
    labels = np.array([row[0] for row in some_rows], np.int64)
    scores = np.array([row[1] for row in some_rows], np.float64)
    weights = [row[2] for row in some_rows]
    with np.errstate(over="ignore"):
        if narrow and (scores.astype(np.float32) == scores).all():
            scores = scores.astype(np.float32)
    return acc.update(labels, scores, None if all(type(w) is int for w in weights) else weights)


def filled(some_rows, **settings):
    return feed(BinaryAccumulator(**settings), some_rows)


@contextmanager
def tiny_buffers():
    """Shrink the buffers, so that a few rows take the paths that millions do."""
    with (
        mock.patch.multiple(binary_state, _INDEX_ROWS=2, _FLUSH_ROWS=4, _STEPS_BEFORE_RUNNING=2),
        mock.patch.multiple(state, _FLUSH_ROWS=5),
        mock.patch.multiple(buffer, _MOST_SHORT_BATCHES=2, _SHORT_BYTES=160),
        mock.patch.multiple(binary_groups, _FLUSH_ROWS=5),
        mock.patch.multiple(matrix_state, _FLUSH_ROWS=5),
        mock.patch.multiple(timed_state, _FLUSH_ROWS=5),
        mock.patch.multiple(batch.Batch, step=7),
        mock.patch.multiple(matrix_batch, _CHUNK_VALUES=10),
    ):
        yield


@contextmanager
def three_threads():
    """Use threads for any amount of work, on any machine."""
    with (
        mock.patch.object(threads, "count_for", return_value=3),
        mock.patch.multiple(column_state, _THREAD_ROWS=1),
    ):
        yield
