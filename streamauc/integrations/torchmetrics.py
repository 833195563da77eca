"""All of `torchmetrics.classification`, with the metrics that keep every score in bounded memory.

Those are listed here. They take torchmetrics' arguments, and their rows are in `.accumulator`. Any
other name gives torchmetrics' own class.
"""

from typing import Any

from streamauc._extras import needs

with needs("torchmetrics"):
    from torchmetrics import classification as _stock

    from streamauc.integrations._torchmetrics import answers as _answers
    from streamauc.integrations._torchmetrics import curve_answers as _curves
    from streamauc.integrations._torchmetrics import tasks as _tasks
    from streamauc.integrations._torchmetrics.constructors import Front as _Front


class BinaryAUROC(_tasks.Binary, _answers.Auc, takes="max_fpr thresholds"):
    """The area under the ROC curve."""


class MulticlassAUROC(_tasks.Multiclass, _answers.Auc, takes="average thresholds", average="macro"):
    """For each class against the rest, the area under the ROC curve."""


class MultilabelAUROC(_tasks.Multilabel, _answers.Auc, takes="average thresholds", average="macro"):
    """For each label, the area under the ROC curve."""


class AUROC(
    _Front,
    of=(BinaryAUROC, MulticlassAUROC, MultilabelAUROC),
    takes="thresholds num_classes num_labels average max_fpr",
    average="macro",
):
    """For the task given, the area under the ROC curve."""


class BinaryAveragePrecision(_tasks.Binary, _answers.Ap, takes="thresholds", then="normalization"):
    """Average precision."""


class MulticlassAveragePrecision(
    _tasks.Multiclass, _answers.Ap, takes="average thresholds", average="macro"
):
    """For each class against the rest, average precision."""


class MultilabelAveragePrecision(
    _tasks.Multilabel, _answers.Ap, takes="average thresholds", average="macro"
):
    """For each label, average precision."""


class AveragePrecision(
    _Front,
    of=(BinaryAveragePrecision, MulticlassAveragePrecision, MultilabelAveragePrecision),
    takes="thresholds num_classes num_labels average",
    average="macro",
):
    """For the task given, average precision."""


class BinaryROC(_tasks.Binary, _curves.Roc, takes="thresholds", then="normalization"):
    """The ROC curve, as (fpr, tpr, thresholds)."""


class MulticlassROC(_tasks.Multiclass, _curves.Roc, takes="thresholds average"):
    """For each class against the rest, the ROC curve, as (fpr, tpr, thresholds)."""


class MultilabelROC(_tasks.Multilabel, _curves.Roc, takes="thresholds"):
    """For each label, the ROC curve, as (fpr, tpr, thresholds)."""


class ROC(
    _Front, of=(BinaryROC, MulticlassROC, MultilabelROC), takes="thresholds num_classes num_labels"
):
    """For the task given, the ROC curve, as (fpr, tpr, thresholds)."""


class BinaryPrecisionRecallCurve(
    _tasks.Binary, _curves.PrecisionRecall, takes="thresholds", then="normalization"
):
    """The curve of (precision, recall, thresholds)."""


class MulticlassPrecisionRecallCurve(
    _tasks.Multiclass, _curves.PrecisionRecall, takes="thresholds average"
):
    """For each class against the rest, the curve of (precision, recall, thresholds)."""


class MultilabelPrecisionRecallCurve(
    _tasks.Multilabel, _curves.PrecisionRecall, takes="thresholds"
):
    """For each label, the curve of (precision, recall, thresholds)."""


class PrecisionRecallCurve(
    _Front,
    of=(BinaryPrecisionRecallCurve, MulticlassPrecisionRecallCurve, MultilabelPrecisionRecallCurve),
    takes="thresholds num_classes num_labels",
):
    """For the task given, the curve of (precision, recall, thresholds)."""


class BinaryEER(_tasks.Binary, _curves.Eer, takes="thresholds", then="normalization"):
    """The equal error rate."""


class MulticlassEER(_tasks.Multiclass, _curves.Eer, takes="thresholds average"):
    """For each class against the rest, the equal error rate."""


class MultilabelEER(_tasks.Multilabel, _curves.Eer, takes="thresholds"):
    """For each label, the equal error rate."""


class EER(
    _Front,
    of=(BinaryEER, MulticlassEER, MultilabelEER),
    takes="thresholds num_classes num_labels average",
):
    """For the task given, the equal error rate."""


class BinaryLogAUC(
    _tasks.Binary, _answers.LogAuc, takes="fpr_range thresholds", validate_args=False
):
    """The ROC area over the logarithm of the FPR."""


class MulticlassLogAUC(_tasks.Multiclass, _answers.LogAuc, takes="fpr_range average thresholds"):
    """For each class against the rest, the ROC area over the logarithm of the FPR."""


class MultilabelLogAUC(_tasks.Multilabel, _answers.LogAuc, takes="fpr_range average thresholds"):
    """For each label, the ROC area over the logarithm of the FPR."""


class LogAUC(
    _Front,
    of=(BinaryLogAUC, MulticlassLogAUC, MultilabelLogAUC),
    takes="thresholds fpr_range num_classes num_labels",
):
    """For the task given, the ROC area over the logarithm of the FPR."""


class BinaryRecallAtFixedPrecision(
    _tasks.Binary, _answers.RecallAtPrecision, takes="min_precision thresholds"
):
    """The best recall at a precision, and its threshold."""


class MulticlassRecallAtFixedPrecision(
    _tasks.Multiclass, _answers.RecallAtPrecision, takes="min_precision thresholds"
):
    """For each class against the rest, the best recall at a precision, and its threshold."""


class MultilabelRecallAtFixedPrecision(
    _tasks.Multilabel, _answers.RecallAtPrecision, takes="min_precision thresholds"
):
    """For each label, the best recall at a precision, and its threshold."""


class RecallAtFixedPrecision(
    _Front,
    of=(
        BinaryRecallAtFixedPrecision,
        MulticlassRecallAtFixedPrecision,
        MultilabelRecallAtFixedPrecision,
    ),
    takes="min_precision thresholds num_classes num_labels",
):
    """For the task given, the best recall at a precision, and its threshold."""


class BinaryPrecisionAtFixedRecall(
    _tasks.Binary, _answers.PrecisionAtRecall, takes="min_recall thresholds"
):
    """The best precision at a recall, and its threshold."""


class MulticlassPrecisionAtFixedRecall(
    _tasks.Multiclass, _answers.PrecisionAtRecall, takes="min_recall thresholds"
):
    """For each class against the rest, the best precision at a recall, and its threshold."""


class MultilabelPrecisionAtFixedRecall(
    _tasks.Multilabel, _answers.PrecisionAtRecall, takes="min_recall thresholds"
):
    """For each label, the best precision at a recall, and its threshold."""


class PrecisionAtFixedRecall(
    _Front,
    of=(
        BinaryPrecisionAtFixedRecall,
        MulticlassPrecisionAtFixedRecall,
        MultilabelPrecisionAtFixedRecall,
    ),
    takes="min_recall thresholds num_classes num_labels",
):
    """For the task given, the best precision at a recall, and its threshold."""


class BinarySensitivityAtSpecificity(
    _tasks.Binary, _answers.SensitivityAt, takes="min_specificity thresholds"
):
    """The best sensitivity at a specificity, and its threshold."""


class MulticlassSensitivityAtSpecificity(
    _tasks.Multiclass, _answers.SensitivityAt, takes="min_specificity thresholds"
):
    """For each class against the rest, the best sensitivity at a specificity, and its threshold."""


class MultilabelSensitivityAtSpecificity(
    _tasks.Multilabel, _answers.SensitivityAt, takes="min_specificity thresholds"
):
    """For each label, the best sensitivity at a specificity, and its threshold."""


class SensitivityAtSpecificity(
    _Front,
    of=(
        BinarySensitivityAtSpecificity,
        MulticlassSensitivityAtSpecificity,
        MultilabelSensitivityAtSpecificity,
    ),
    takes="min_specificity thresholds num_classes num_labels",
):
    """For the task given, the best sensitivity at a specificity, and its threshold."""


class BinarySpecificityAtSensitivity(
    _tasks.Binary, _answers.SpecificityAt, takes="min_sensitivity thresholds"
):
    """The best specificity at a sensitivity, and its threshold."""


class MulticlassSpecificityAtSensitivity(
    _tasks.Multiclass, _answers.SpecificityAt, takes="min_sensitivity thresholds"
):
    """For each class against the rest, the best specificity at a sensitivity, and its threshold."""


class MultilabelSpecificityAtSensitivity(
    _tasks.Multilabel, _answers.SpecificityAt, takes="min_sensitivity thresholds"
):
    """For each label, the best specificity at a sensitivity, and its threshold."""


class SpecificityAtSensitivity(
    _Front,
    of=(
        BinarySpecificityAtSensitivity,
        MulticlassSpecificityAtSensitivity,
        MultilabelSpecificityAtSensitivity,
    ),
    takes="min_sensitivity thresholds num_classes num_labels",
):
    """For the task given, the best specificity at a sensitivity, and its threshold."""


class BinaryCalibrationError(_tasks.Binary, _answers.Calibration, takes="n_bins norm"):
    """How far probabilities are from the share of positives in their bin."""


class MulticlassCalibrationError(_tasks.TopClass, _answers.Calibration, takes="n_bins norm"):
    """How far each row's highest probability is from the accuracy in its bin."""


class CalibrationError(
    _Front, of=(BinaryCalibrationError, MulticlassCalibrationError), takes="n_bins norm num_classes"
):
    """For the task given, the calibration error."""


class GroupedAUROC(_tasks.Grouped, _answers.Auc, takes="average max_fpr", average="macro"):
    """GAUC: the mean of each user's own AUC. Users with only one class are left out.

    They count equally, or with `average="weighted"` by their rows, or by their "positives".
    """


__all__ = sorted({*_stock.__all__, "GroupedAUROC"})


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not hasattr(_stock, name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_stock, name)
