"""Scores without labels, against NumPy, SciPy and scikit-learn."""

import families
import numpy as np
import pytest
import real
from scipy import stats
from sklearn import isotonic, metrics

import streamauc
from streamauc import BinaryAccumulator, GroupedAccumulator, ScoreAccumulator, TimeWindow

random = np.random.default_rng(0)


def plain_psi(live, reference):
    ends = np.unique(np.quantile(reference, np.arange(1, 10) / 10, method="inverted_cdf"))
    a, b = (
        np.bincount(ends.searchsorted(sample), minlength=10) / len(sample)
        for sample in (live, reference)
    )
    return ((a - b) * np.log(a / b)).sum()


def test_quantiles_are_numpys():
    scores, shares = random.normal(size=1001).round(2), [0, 0.1, 0.5, 0.999, 1]
    acc = ScoreAccumulator().update(scores)
    assert (
        acc.quantile(shares).tolist() == np.quantile(scores, shares, method="inverted_cdf").tolist()
    )
    assert ScoreAccumulator().update([1, 2, 3], [1, 0, 5]).summary() == {"n": 2, "median": 3}
    with pytest.warns(streamauc.UndefinedMetricWarning):
        assert np.isnan(acc.reset().quantile(0.5))
    with pytest.warns(streamauc.WideBoundsWarning, match="max_buckets"):
        ScoreAccumulator(max_buckets=8).update(scores).quantile(0.3)
    with pytest.raises(ValueError, match="from 0 to 1"):
        acc.quantile(50)


@pytest.mark.parametrize("shift", [0, 0.1, 1])
@pytest.mark.parametrize(("rows", "adaptive"), [(3000, False), (300_000, False), (300_000, True)])
def test_drift_is_that_of_the_whole_arrays(shift, rows, adaptive):
    live, healthy = random.normal(shift, size=rows), random.normal(size=rows // 2)
    acc, test = ScoreAccumulator(adaptive=adaptive).update(live), stats.ks_2samp(live, healthy)
    labelled = BinaryAccumulator(max_buckets=50_000, thresholds=[0.3]).update(healthy > 1, healthy)
    for reference in (ScoreAccumulator().update(healthy), labelled):
        psi, ks, p_value = acc.drift(reference)
        assert psi == pytest.approx(plain_psi(live, healthy), abs=1e-9 if rows == 3000 else 1e-3)
        assert test.statistic - 3e-4 * (rows > 3000) - 1e-12 <= ks <= test.statistic + 1e-12
        assert test.pvalue - 0.02 <= p_value <= test.pvalue + (0.02 if rows == 3000 else 0.3)


def test_weights_count_as_repeats_but_not_as_evidence():
    live, times, healthy = random.normal(0.1, size=500), np.arange(500) % 4, random.normal(size=500)
    reference = ScoreAccumulator().update(healthy)
    weighed = ScoreAccumulator().update(live, 1000 * times).drift(reference)
    repeated = ScoreAccumulator().update(live.repeat(times)).drift(reference)
    assert weighed[:2] == pytest.approx(repeated[:2])
    assert weighed.p_value > repeated.p_value


@pytest.mark.parametrize(("live", "healthy"), [(-1, 0), (1, 0), (np.inf, 0), (0, -np.inf)])
def test_a_constant_that_moves_is_a_finite_drift(live, healthy):
    acc, reference = (ScoreAccumulator().update([score] * 100) for score in (live, healthy))
    assert 5 < acc.drift(reference).psi < 20
    assert acc.drift(acc) == (0, 0, 1)


def test_a_crowd_that_hides_a_drift_is_warned_of():
    acc, reference = (
        ScoreAccumulator(adaptive=False).update(families.draw("needle", 400_000, n)[1])
        for n in (0, 1)
    )
    with pytest.warns(streamauc.WideBoundsWarning):
        assert acc.drift(reference).p_value > 0.05


def test_what_to_expect_is_that_of_scikit_learns_isotonic_labels():
    y, healthy = families.draw("logits", 5000, dtype=float)
    live, weights = random.normal(-1, 3, 3000), random.random(3000)
    rates = isotonic.IsotonicRegression(out_of_bounds="clip").fit(healthy, y).predict(live)
    rows = np.repeat([0, 1], 3000), np.tile(live, 2)
    soft = {"sample_weight": np.append(1 - rates, rates) * np.tile(weights, 2)}
    found = (
        ScoreAccumulator().update(live, weights).expected(BinaryAccumulator().update(y, healthy))
    )
    assert found.auc() == pytest.approx(metrics.roc_auc_score(*rows, **soft))
    assert found.average_precision() == pytest.approx(
        metrics.average_precision_score(*rows, **soft)
    )
    assert found.confusion(1).tp == pytest.approx((rates * weights)[live >= 1].sum())
    assert not found.confusion(1).exact
    assert "estimate" in repr(found)


def test_the_expected_auc_on_nannymls_car_loans():
    frame = real.read("nannyml_car_loan.csv.gz")
    healthy, live = frame[:50_000], frame[50_000:]
    reference, errors = BinaryAccumulator().update(healthy["label"], healthy["score"]), []
    for start in range(0, 50_000, 5000):
        y, scores = live[start : start + 5000][["label", "score"]].T.values
        expected = ScoreAccumulator().update(scores).expected(reference).auc()
        errors.append(abs(expected - metrics.roc_auc_score(y, scores)))
    assert np.mean(errors) <= 0.0022


def test_it_merges_saves_and_goes_in_groups_and_windows():
    scores = random.normal(size=5000)
    whole = ScoreAccumulator(max_buckets=99, adaptive=False).update(scores)
    parts = [
        ScoreAccumulator(max_buckets=99, adaptive=False).update(part)
        for part in np.array_split(scores, 7)
    ]
    assert streamauc.from_bytes(sum(parts).to_bytes()) == whole
    window = TimeWindow(
        10, 1, of=GroupedAccumulator(of=ScoreAccumulator(max_buckets=99, adaptive=False))
    )
    window.update(scores, groups=scores > 0, timestamp=np.arange(5000) % 10)
    assert streamauc.from_bytes(window.to_bytes()).overall() == whole
    assert window[1].n == (scores > 0).sum()


def test_a_reference_of_the_wrong_sort_is_named():
    acc = ScoreAccumulator().update([1, 2])
    with pytest.raises(TypeError, match="must be a BinaryAccumulator"):
        acc.expected(acc)
    with pytest.raises(ValueError, match="both classes"):
        acc.expected(BinaryAccumulator().update([0], [1]))
    with pytest.raises(TypeError, match="snapshot"):
        acc.drift(TimeWindow(1, 1))
    with pytest.warns(streamauc.UndefinedMetricWarning):
        assert np.isnan(acc.drift(ScoreAccumulator())).all()
