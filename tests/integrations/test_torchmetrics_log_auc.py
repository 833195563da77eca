"""Our LogAUC is the area under scikit-learn's ROC curve, on a logarithmic axis.

torchmetrics is no oracle here. It reads the curve at the two ends after an unstable sort, so where
rates are equal it takes any of their points.
"""

import math

import numpy as np
import pytest
from sklearn.metrics import roc_curve

from streamauc import UndefinedMetricWarning

ours = pytest.importorskip("streamauc.integrations.torchmetrics")
torch = pytest.importorskip("torch")

RANGES = [(0.001, 0.1), (0.07, 0.8), (0.25, 1.0)]


def log_auc(target, preds, fpr_range):
    """Clip each segment of the curve to the range, and add up the trapezoids."""
    fpr, tpr, _ = roc_curve(target.flatten(), preds.flatten(), drop_intermediate=False)
    area = 0
    for start in range(len(fpr) - 1):
        segment = slice(start, start + 2)
        left, right = fpr[segment].clip(*fpr_range)
        if left < right:
            heights = np.interp([left, right], fpr[segment], tpr[segment])
            area += heights.mean() * math.log(right / left)
    return area / math.log(fpr_range[1] / fpr_range[0])


def batch(task, ties=False):
    """Return scores, labels, and a 0 or 1 for each score."""
    generator = torch.Generator().manual_seed(0)
    preds = torch.rand(60, 3, 2, generator=generator)
    if ties:
        preds = (preds * 10).round() / 10
    if task == "multiclass":
        target = torch.randint(0, 3, (60, 2), generator=generator)
        return preds, target, torch.nn.functional.one_hot(target).movedim(-1, 1)
    target = torch.randint(0, 2, preds.shape, generator=generator)
    return preds, target, target


def test_a_curve_that_is_worked_out_by_hand():
    # The curve is at 1/2 up to a rate of 1/4, and then a tie takes it straight to 1 at 1/2.
    preds = torch.tensor([0.9, 0.8, 0.5, 0.5, 0.2, 0.1])
    target = torch.tensor([1, 0, 1, 0, 0, 0])
    area = 0.5 * math.log(0.25 / 0.125) + (0.5 + 0.75) / 2 * math.log(0.375 / 0.25)
    found = ours.BinaryLogAUC((0.125, 0.375))(preds, target)
    assert found.item() == pytest.approx(area / math.log(3))


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("fpr_range", RANGES)
def test_two_classes_in_batches_with_ignored_rows(fpr_range, ties):
    preds, target, _ = batch("binary", ties)
    target[:5] = -1
    expected = pytest.approx(log_auc(target[5:], preds[5:], fpr_range), abs=1e-6)
    metric = ours.LogAUC("binary", fpr_range=fpr_range, ignore_index=-1)
    metric.update(preds[:20], target[:20])
    metric.update(preds[20:], target[20:])
    assert metric.compute().item() == expected
    assert ours.functional.binary_logauc(preds, target, fpr_range, ignore_index=-1) == expected


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("fpr_range", RANGES)
@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_each_class_or_label_and_their_averages(task, fpr_range, ties):
    preds, target, truth = batch(task, ties)
    areas = [log_auc(truth[:, column], preds[:, column], fpr_range) for column in range(3)]
    weighted = np.average(areas, weights=truth.sum(dim=(0, 2)))
    options = {"task": task, "num_classes": 3, "num_labels": 3, "fpr_range": fpr_range}
    for average, expected in [(None, areas), ("macro", np.mean(areas)), ("weighted", weighted)]:
        of_class = ours.LogAUC(**options, average=average)(preds, target)
        of_function = ours.functional.logauc(preds, target, **options, average=average)
        assert of_class.tolist() == pytest.approx(expected, abs=1e-6)
        assert of_function.tolist() == pytest.approx(expected, abs=1e-6)

    # Unlike the classes, the functions of these tasks average by default.
    by_default = getattr(ours.functional, f"{task}_logauc")(preds, target, 3, fpr_range)
    assert by_default.item() == pytest.approx(np.mean(areas), abs=1e-6)


def test_a_class_without_rows_is_left_out_of_an_average():
    preds, target, _ = batch("multiclass")
    target = target % 2
    areas = [log_auc(target == column, preds[:, column], RANGES[0]) for column in range(2)]
    with pytest.warns(UndefinedMetricWarning):
        mean = ours.MulticlassLogAUC(3, average="macro")(preds, target)
    assert mean.item() == pytest.approx(np.mean(areas), abs=1e-6)
