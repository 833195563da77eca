"""A query after every few rows gives what a pass over the table would, in adaptive buckets too."""

import families
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st
from marks import mostly_slow
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import BinaryAccumulator
from streamauc._sketch import building

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")
compiled_only = pytest.mark.skipif(
    streamauc.kernel() != "compiled", reason="NumPy has no such sums"
)


def take_steps(acc, labels, scores, size):
    """Yield the number of rows taken, after each batch and its query."""
    for start in range(0, len(labels), size):
        acc.update(labels[start : start + size], scores[start : start + size]).auc()
        yield min(start + size, len(labels))


@pytest.mark.parametrize(
    "family", mostly_slow([*families.CROWDED, "drift", "clipped"], quick=["collapse"])
)
@pytest.mark.parametrize("budget", [200, 2000])
def test_the_running_auc_is_that_of_the_saved_state(family, budget):
    labels, scores = families.draw(family, 40_000)
    acc = BinaryAccumulator(max_buckets=budget, adaptive=True, thresholds=[0.21, 0.37])
    for stop in take_steps(acc, labels, scores, size=50):
        if stop % 850 == 0:
            running = acc.auc(), acc.auc_bounds()
            opened = streamauc.from_bytes(acc.to_bytes())
            assert (opened.auc(), opened.auc_bounds()) == running
            lower, upper = acc.auc_bounds()
            assert lower - 1e-13 <= roc_auc_score(labels[:stop], scores[:stop]) <= upper + 1e-13
    assert acc.positives == labels.sum()
    assert acc.negatives == len(labels) - labels.sum()


@given(strategies.rows(both_classes=True), strategies.rows(), st.integers(4, 30), strategies.pins)
def test_the_running_bounds_hold_on_hard_scores(first_rows, more_rows, budget, pins):
    acc = strategies.filled(first_rows, max_buckets=budget, adaptive=True, thresholds=pins)
    exact = strategies.filled(first_rows, max_buckets=None)
    with strategies.tiny_buffers():
        for row in more_rows + first_rows:
            lower, upper = strategies.feed(acc, [row]).auc_bounds()
            assert lower <= strategies.feed(exact, [row]).auc() <= upper
    assert streamauc.from_bytes(acc.to_bytes()).n == exact.n


def test_a_crowd_that_starts_between_queries_gets_buckets_of_its_own():
    labels, scores = families.draw("collapse", 400_000)
    acc = BinaryAccumulator(max_buckets=4096, adaptive=True)
    acc.update(labels[:190_000], scores[:190_000])
    for _ in take_steps(acc, labels[190_000:], scores[190_000:], size=256):
        pass
    lower, upper = acc.auc_bounds()
    assert upper - lower < 0.005
    assert acc.auc() == pytest.approx(roc_auc_score(labels, scores), abs=2e-4)


@compiled_only
@pytest.mark.parametrize("family", mostly_slow(families.CROWDED, quick=["needle"]))
def test_few_steps_need_a_pass_over_the_table(family, monkeypatch):
    labels, scores = families.draw(family, 1_000_000)
    acc = BinaryAccumulator(max_buckets=4096).update(labels[:950_000], scores[:950_000])
    assert acc.adaptive
    passes = []
    add_rows = building.add_rows

    def counted_add_rows(*arguments, **options):
        passes.append(None)
        return add_rows(*arguments, **options)

    monkeypatch.setattr(building, "add_rows", counted_add_rows)
    steps = list(take_steps(acc, labels[950_000:], scores[950_000:], size=100))
    assert 0 < len(passes) < len(steps) / 20
