"""Figures published by pROC and yardstick, or computed with scikit-learn 1.9.1.

The files' licences keep them out of this project. They are looked for in `../shared/data`.
"""

import pytest
import real
from scipy.stats import norm

import streamauc
from streamauc import BinaryAccumulator


def read(name):
    return real.read(f"{name}.csv")


def streamed(frame, label, score, **settings):
    parts = (frame.iloc[start : start + 100] for start in range(0, len(frame), 100))
    return sum(BinaryAccumulator(**settings).update(part[label], part[score]) for part in parts)


@pytest.mark.parametrize(
    ("name", "label", "score", "pos_label", "auc", "average_precision"),
    [
        ("asah", "outcome", "wfns", "Poor", 0.823678861788618, None),
        ("asah", "outcome", "ndka", "Poor", 0.611957994579946, None),
        ("rocr_hiv", "label", "svm", None, 0.9034605781, 0.8294542339),
        ("rocr_hiv", "label", "nn", None, 0.8627967445, None),
        ("yardstick_two_class_example", "truth", "Class1", "Class1", 0.93931385739, 0.946557024),
        ("nba_forecasts", "prob1_outcome", "prob1", None, 0.7113027089, 0.7563222477),
        ("nab_nyc_taxi", "label", "anomaly_score", None, 0.5621637413, 0.2226399913),
    ],
)
def test_known_figures(name, label, score, pos_label, auc, average_precision):
    exact, coarse = (
        streamed(read(name), label, score, pos_label=pos_label, max_buckets=budget)
        for budget in (65_536, 32)
    )
    assert exact.auc() == pytest.approx(auc, abs=1e-10)
    assert coarse.auc_bounds().lower - 1e-10 <= auc <= coarse.auc_bounds().upper + 1e-10
    if average_precision:
        assert exact.average_precision() == pytest.approx(average_precision, abs=1e-10)
        lower, upper = coarse.average_precision_bounds()
        assert lower <= average_precision <= upper


def test_published_partial_auc():
    acc = streamed(read("asah"), "outcome", "wfns", pos_label="Poor")
    assert acc.auc(max_fpr=0.1) == pytest.approx(0.649693339038653, abs=1e-14)


@pytest.mark.parametrize(
    ("finding", "threshold", "counts"),
    [("1dAVb", 0.124, (795, 4, 2, 26)), ("AF", 0.39, (814, 0, 3, 10))],
)
@pytest.mark.parametrize("budget", [4, None])
def test_published_confusion_counts(finding, threshold, counts, budget):
    columns = f"true_{finding}", f"prob_{finding}"
    acc = streamed(read("ecg_multilabel"), *columns, max_buckets=budget, thresholds=[threshold])
    at = acc.confusion(threshold)
    assert (at.tn, at.fp, at.fn, at.tp) == counts


def test_published_delong_figures():
    frame = read("asah")
    lower, upper = streamed(frame, "outcome", "wfns", pos_label="Poor").auc_ci(method="delong")
    assert ((upper - lower) / 2 / norm.ppf(0.975)) ** 2 == pytest.approx(0.00146991470882363, 1e-12)
    interval = streamed(frame, "outcome", "ndka", pos_label="Poor").auc_ci(method="delong")
    assert interval == pytest.approx((0.501244999271703, 0.722670989888189), abs=1e-13)
    test = streamauc.delong_test(frame.outcome, frame.wfns, frame.s100b, pos_label="Poor")
    assert (test.z, test.p_value) == pytest.approx((2.20898359144091, 0.0271757822291882), 1e-12)


def test_multiclass_figures():
    frame, classes = read("yardstick_hpc_cv"), ["VF", "F", "M", "L"]
    acc = streamauc.MulticlassAccumulator(classes, one_vs_one=True).update(
        frame.obs, frame[classes]
    )
    found = acc.auc(), acc.auc(average="weighted"), acc.auc(multi_class="ovo")
    assert found == pytest.approx((0.8692636277, 0.8683178674, 0.8288674724), abs=1e-10)
    assert acc.average_precision() == pytest.approx(0.6235660786, abs=1e-10)
    for matrix in (
        acc.confusion_matrix(),
        streamauc.ConfusionMatrix().update(frame.obs, frame.pred),
    ):
        found = matrix.precision(), matrix.recall(), matrix.accuracy()
        assert found == pytest.approx((0.6314220025, 0.5603396425, 0.7086818575), abs=1e-10)


def test_multilabel_figures():
    frame = read("ecg_multilabel")
    y, s = frame.filter(like="true_"), frame.filter(like="prob_")
    acc = streamauc.MultilabelAccumulator([name[5:] for name in y]).update(y, s)
    found = acc.auc(), acc.auc(average="micro"), acc.average_precision()
    assert found == pytest.approx((0.9981881689, 0.9984730552, 0.9441344685), abs=1e-10)
    at = acc["AF"].confusion(0.39)
    assert (at.tn, at.fp, at.fn, at.tp) == (814, 0, 3, 10)


def test_grouped_figures():
    frame = read("rocr_hiv")
    acc = streamauc.GroupedAccumulator().update(frame.label, frame.svm, groups=frame.fold)
    assert (acc.auc(), acc.overall().auc()) == pytest.approx(
        (0.9036492845, 0.9034605781), abs=1e-10
    )
    frame = read("nba_forecasts")
    acc = acc.reset().update(frame.prob1_outcome, frame.prob1, groups=frame.season)
    assert (acc[2016].auc(), acc[2017].auc()) == pytest.approx(
        (0.7438456086, 0.689338403), abs=1e-10
    )
