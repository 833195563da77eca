"""The accuracy targets at full size, and what happens when scores crowd."""

import re
import warnings

import families
import numpy as np
import pytest
from marks import mostly_slow
from sklearn.metrics import average_precision_score

import streamauc
from streamauc import BinaryAccumulator, WideBoundsWarning


def exact_auc(labels, scores):
    """Count pairs by binary search, which at this size is much quicker than ranking."""
    negatives, positives = (np.sort(scores[labels == side]) for side in (0, 1))
    halves = sum(int(negatives.searchsorted(positives, side).sum()) for side in ("left", "right"))
    return halves / (2 * len(negatives) * len(positives))


def assert_on_target(acc, truth):
    lower, upper = acc.auc_bounds()
    assert abs(acc.auc() - truth) <= 1e-6
    assert lower <= truth <= upper <= lower + 2 * 5e-4


@pytest.mark.parametrize("family", mostly_slow(families.SMOOTH, quick=["balanced", "ctr"]))
def test_smooth_scores_are_on_target_without_a_warning(family):
    labels, scores = families.draw(family, 4_000_000)
    acc = BinaryAccumulator().update(labels, scores)
    assert_on_target(acc, exact_auc(labels, scores))
    assert acc.summary()["auc"] == acc.auc()
    assert len(acc.to_bytes()) < 2.5e6


@pytest.mark.parametrize("family", ["atom", "spike"])
def test_crowded_scores_in_cells_warn_and_a_second_pass_is_on_target(family):
    labels, scores = families.draw(family, 4_000_000)
    acc = BinaryAccumulator(adaptive=False).update(labels, scores)
    truth = exact_auc(labels, scores)
    assert acc.auc_bounds().lower <= truth <= acc.auc_bounds().upper
    for query in (acc.auc, acc.summary, acc.average_precision, lambda: acc.auc(max_fpr=0.5)):
        with pytest.warns(
            WideBoundsWarning, match=r"adaptive=True.*second_pass\(\).*max_buckets"
        ) as caught:
            query()
        lo, hi = re.search(r"between (\S+) and (\S+),", str(caught[0].message)).groups()
        assert 0.369 < float(lo) <= 0.37 <= float(hi) < 0.371
    assert_on_target(acc.second_pass().update(labels, scores), truth)


@pytest.mark.parametrize("budget", [300, 1000, 3000, 10_000])
def test_warnings_come_exactly_when_a_bound_is_wide(budget):
    acc = BinaryAccumulator(max_buckets=budget, adaptive=False)
    acc.update(*families.draw("clipped", 50_000))
    for query, (lower, upper), limit in [
        (acc.auc, acc.auc_bounds(), 0.001),
        (acc.average_precision, acc.average_precision_bounds(), 0.005),
    ]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            query()
        assert len(caught) == ((upper - lower) / 2 > limit)


def test_average_precision_can_warn_while_the_auc_does_not():
    labels = np.repeat([0, 1, 0], [100_000, 50, 50])
    scores = np.append(np.linspace(0.01, 0.4, 100_000), 7.3 + np.arange(100) * 1e-9)
    acc = BinaryAccumulator(max_buckets=4000, adaptive=False).update(labels, scores)
    assert acc.auc() == pytest.approx(exact_auc(labels, scores), abs=1e-3)
    with pytest.warns(WideBoundsWarning, match=r"average precision.*between 7\.3"):
        acc.average_precision()
    lower, upper = acc.average_precision_bounds()
    assert lower <= average_precision_score(labels, scores) <= upper


def test_a_threshold_inside_a_bucket_moves_to_the_nearer_edge():
    scores = np.linspace(2, 2.99, 100)
    acc = BinaryAccumulator(max_buckets=4, adaptive=False).update(np.ones(100), scores)
    with pytest.warns(WideBoundsWarning, match=r"threshold 2.1 cuts.*thresholds=\["):
        at = acc.confusion([2.1, 2.9, 2.005])
    assert at.effective_threshold.tolist() == [scores[1], 2.99, 2.005]
    assert (at.tp.tolist(), at.exact.tolist()) == ([99, 1, 99], [False, False, True])
    assert [side.tp for side in acc.confusion_bounds(2.1)] == [1, 99]


def test_a_threshold_inside_a_light_bucket_is_inexact_but_quiet():
    acc = BinaryAccumulator().update(*families.draw("balanced", 500_000))
    assert not acc.confusion(0.3).exact


def test_second_passes_merge_only_when_they_start_from_one_result():
    labels, scores = families.draw("spike", 20_000)
    halves = [(labels[i::2], scores[i::2]) for i in (0, 1)]
    parts = [BinaryAccumulator(max_buckets=100, thresholds=[0.9]).update(*h) for h in halves]
    template = sum(parts).second_pass()
    assert (template.n, template.thresholds) == (0, (0.9,))
    again = sum(streamauc.from_bytes(template.to_bytes()).update(*half) for half in halves)
    assert again == template.copy().update(labels, scores)
    assert again.copy().reset() == template
    for other in (parts[0], parts[0].second_pass()):
        with pytest.raises(ValueError, match="second_pass"):
            again.merge(other)


def test_further_passes_zoom_in_without_piling_up_pins():
    labels, z = families.draw("logits", 100_000, dtype=np.float64)
    scores = np.where(np.arange(len(z)) % 5, 0.37 + 1e-13 * z, z)
    acc = BinaryAccumulator(max_buckets=100).update(labels, scores)
    for _ in range(3):
        acc = acc.second_pass().update(labels, scores)
        assert acc.n_buckets <= 100 + 4 * (2 + 16_384)
    assert_on_target(acc, exact_auc(labels, scores))
