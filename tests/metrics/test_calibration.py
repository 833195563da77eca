"""Calibration from logits, and normalised entropy."""

import families
import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from streamauc import BinaryAccumulator


@pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")
@pytest.mark.parametrize("max_buckets", [50, None])
def test_the_losses_of_logits_are_scikit_learns_to_within_their_errors(max_buckets):
    labels, logits = families.draw("logits", 5000, dtype=np.float64)
    weights = np.random.default_rng(0).exponential(size=len(labels))
    probabilities = special.expit(logits)
    constant = np.full(len(labels), np.average(labels, weights=weights))
    log_loss = metrics.log_loss(labels, probabilities, sample_weight=weights)
    expected = {
        "log_loss": log_loss,
        "normalized_entropy": log_loss / metrics.log_loss(labels, constant, sample_weight=weights),
        "brier": metrics.brier_score_loss(labels, probabilities, sample_weight=weights),
    }

    acc = BinaryAccumulator(max_buckets=max_buckets).update(labels, logits, weights)
    result = acc.calibration(from_logits=True)
    for name, truth in expected.items():
        assert abs(getattr(result, name) - truth) <= result.max_errors[name] + 1e-9
        assert (result.max_errors[name] == 0) == (max_buckets is None)


def test_normalised_entropy_is_nan_with_one_class():
    assert np.isnan(BinaryAccumulator().update(1, 0.5).calibration().normalized_entropy)
