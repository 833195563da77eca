"""A replacement for `torchmetrics.functional`, with a function for each class that we replace.

A function takes the arguments of its namesake in torchmetrics, and gives what our class gives for
that one batch. It is exact unless you pass `max_buckets`, and it never syncs with other ranks. Any
other name of `torchmetrics.functional.classification` or `torchmetrics.functional` gives their own
function.
"""

import typing as _typing

from torchmetrics import functional as _stock

from streamauc.integrations import torchmetrics as _classes
from streamauc.integrations._torchmetrics.functions import function_of as _function_of
from streamauc.integrations._torchmetrics.functions import function_of_task as _function_of_task
from streamauc.integrations._torchmetrics.stock_names import StockNames as _StockNames

binary_auroc = _function_of(_classes.BinaryAUROC, "binary_auroc")
multiclass_auroc = _function_of(_classes.MulticlassAUROC, "multiclass_auroc")
multilabel_auroc = _function_of(_classes.MultilabelAUROC, "multilabel_auroc")
auroc = _function_of_task(_classes.AUROC, "auroc")

binary_average_precision = _function_of(_classes.BinaryAveragePrecision, "binary_average_precision")
multiclass_average_precision = _function_of(
    _classes.MulticlassAveragePrecision, "multiclass_average_precision"
)
multilabel_average_precision = _function_of(
    _classes.MultilabelAveragePrecision, "multilabel_average_precision"
)
average_precision = _function_of_task(_classes.AveragePrecision, "average_precision")

binary_roc = _function_of(_classes.BinaryROC, "binary_roc")
multiclass_roc = _function_of(_classes.MulticlassROC, "multiclass_roc")
multilabel_roc = _function_of(_classes.MultilabelROC, "multilabel_roc")
roc = _function_of_task(_classes.ROC, "roc", "average")

binary_precision_recall_curve = _function_of(
    _classes.BinaryPrecisionRecallCurve, "binary_precision_recall_curve"
)
multiclass_precision_recall_curve = _function_of(
    _classes.MulticlassPrecisionRecallCurve, "multiclass_precision_recall_curve"
)
multilabel_precision_recall_curve = _function_of(
    _classes.MultilabelPrecisionRecallCurve, "multilabel_precision_recall_curve"
)
precision_recall_curve = _function_of_task(
    _classes.PrecisionRecallCurve, "precision_recall_curve", "average"
)

binary_eer = _function_of(_classes.BinaryEER, "binary_eer")
multiclass_eer = _function_of(_classes.MulticlassEER, "multiclass_eer")
multilabel_eer = _function_of(_classes.MultilabelEER, "multilabel_eer")
eer = _function_of_task(_classes.EER, "eer")

binary_logauc = _function_of(_classes.BinaryLogAUC, "binary_logauc")
multiclass_logauc = _function_of(_classes.MulticlassLogAUC, "multiclass_logauc", average="macro")
multilabel_logauc = _function_of(_classes.MultilabelLogAUC, "multilabel_logauc", average="macro")
logauc = _function_of_task(_classes.LogAUC, "logauc", "fpr_range", "average")

binary_recall_at_fixed_precision = _function_of(
    _classes.BinaryRecallAtFixedPrecision, "binary_recall_at_fixed_precision"
)
multiclass_recall_at_fixed_precision = _function_of(
    _classes.MulticlassRecallAtFixedPrecision, "multiclass_recall_at_fixed_precision"
)
multilabel_recall_at_fixed_precision = _function_of(
    _classes.MultilabelRecallAtFixedPrecision, "multilabel_recall_at_fixed_precision"
)
recall_at_fixed_precision = _function_of_task(
    _classes.RecallAtFixedPrecision, "recall_at_fixed_precision"
)

binary_precision_at_fixed_recall = _function_of(
    _classes.BinaryPrecisionAtFixedRecall, "binary_precision_at_fixed_recall"
)
multiclass_precision_at_fixed_recall = _function_of(
    _classes.MulticlassPrecisionAtFixedRecall, "multiclass_precision_at_fixed_recall"
)
multilabel_precision_at_fixed_recall = _function_of(
    _classes.MultilabelPrecisionAtFixedRecall, "multilabel_precision_at_fixed_recall"
)
precision_at_fixed_recall = _function_of_task(
    _classes.PrecisionAtFixedRecall, "precision_at_fixed_recall"
)

binary_sensitivity_at_specificity = _function_of(
    _classes.BinarySensitivityAtSpecificity, "binary_sensitivity_at_specificity"
)
multiclass_sensitivity_at_specificity = _function_of(
    _classes.MulticlassSensitivityAtSpecificity, "multiclass_sensitivity_at_specificity"
)
multilabel_sensitivity_at_specificity = _function_of(
    _classes.MultilabelSensitivityAtSpecificity, "multilabel_sensitivity_at_specificity"
)
sensitivity_at_specificity = _function_of_task(
    _classes.SensitivityAtSpecificity, "sensitivity_at_specificity"
)

binary_specificity_at_sensitivity = _function_of(
    _classes.BinarySpecificityAtSensitivity, "binary_specificity_at_sensitivity"
)
multiclass_specificity_at_sensitivity = _function_of(
    _classes.MulticlassSpecificityAtSensitivity, "multiclass_specificity_at_sensitivity"
)
multilabel_specificity_at_sensitivity = _function_of(
    _classes.MultilabelSpecificityAtSensitivity, "multilabel_specificity_at_sensitivity"
)
specificity_at_sensitivity = _function_of_task(
    _classes.SpecificityAtSensitivity, "specificity_at_sensitivity"
)

binary_calibration_error = _function_of(_classes.BinaryCalibrationError, "binary_calibration_error")
multiclass_calibration_error = _function_of(
    _classes.MulticlassCalibrationError, "multiclass_calibration_error"
)
calibration_error = _function_of_task(_classes.CalibrationError, "calibration_error")

# It takes the functions above. After `__getattr__`, an import would find the stock one.
from streamauc.integrations.torchmetrics.functional import (  # noqa: E402
    classification as classification,
)

_names = _StockNames(globals(), _stock.classification, _stock)
__getattr__ = _names.find
__dir__ = _names.listed
if not _typing.TYPE_CHECKING:  # A type checker would take a computed list for an empty one.
    __all__ = _names.exported()
