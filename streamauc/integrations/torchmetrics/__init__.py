"""A replacement for `torchmetrics`, whose classification metrics all work in bounded memory.

The classes listed here replace those that would keep every score. They take torchmetrics'
arguments, and their rows are in `.accumulator`. A multiclass metric scores each class against the
rest. Any other name of `torchmetrics.classification` or `torchmetrics` gives their own object.
`functional` has the functions.
"""

import typing as _typing

from streamauc._extras import needs as _needs

# `_torchmetrics/__init__.py` says how the classes below are put together.
with _needs("torchmetrics"):
    import torchmetrics as _stock

    from streamauc.integrations._torchmetrics import curves as _curves
    from streamauc.integrations._torchmetrics import tasks as _tasks
    from streamauc.integrations._torchmetrics import values as _values
    from streamauc.integrations._torchmetrics.constructors import TaskWrapper as _TaskWrapper
    from streamauc.integrations._torchmetrics.constructors import chooses_task as _chooses_task
    from streamauc.integrations._torchmetrics.stock_names import StockNames as _StockNames
    from streamauc.integrations._torchmetrics.tasks import takes as _takes


@_takes("max_fpr", "thresholds")
class BinaryAUROC(_tasks.BinaryTask, _values.AurocBase):
    """Computes the area under the ROC curve."""


@_takes("average", "thresholds", average="macro")
class MulticlassAUROC(_tasks.MulticlassTask, _values.AurocBase):
    """Computes each class's area under the ROC curve."""


@_takes("average", "thresholds", average="macro")
class MultilabelAUROC(_tasks.MultilabelTask, _values.AurocBase):
    """Computes each label's area under the ROC curve."""


@_chooses_task(
    "thresholds",
    "num_classes",
    "num_labels",
    "average",
    "max_fpr",
    among=(BinaryAUROC, MulticlassAUROC, MultilabelAUROC),
    average="macro",
)
class AUROC(_TaskWrapper):
    """Makes the binary, multiclass or multilabel `AUROC`, as `task` says."""


@_takes("thresholds", with_normalization=True)
class BinaryAveragePrecision(_tasks.BinaryTask, _values.AveragePrecisionBase):
    """Computes the average precision."""


@_takes("average", "thresholds", average="macro")
class MulticlassAveragePrecision(_tasks.MulticlassTask, _values.AveragePrecisionBase):
    """Computes each class's average precision."""


@_takes("average", "thresholds", average="macro")
class MultilabelAveragePrecision(_tasks.MultilabelTask, _values.AveragePrecisionBase):
    """Computes each label's average precision."""


@_chooses_task(
    "thresholds",
    "num_classes",
    "num_labels",
    "average",
    among=(BinaryAveragePrecision, MulticlassAveragePrecision, MultilabelAveragePrecision),
    average="macro",
)
class AveragePrecision(_TaskWrapper):
    """Makes the binary, multiclass or multilabel `AveragePrecision`, as `task` says."""


@_takes("thresholds", with_normalization=True)
class BinaryROC(_tasks.BinaryTask, _curves.RocBase):
    """Computes the ROC curve, as (fpr, tpr, thresholds)."""


@_takes("thresholds", "average")
class MulticlassROC(_tasks.MulticlassTask, _curves.RocBase):
    """Computes each class's ROC curve, as (fpr, tpr, thresholds)."""


@_takes("thresholds")
class MultilabelROC(_tasks.MultilabelTask, _curves.RocBase):
    """Computes each label's ROC curve, as (fpr, tpr, thresholds)."""


@_chooses_task(
    "thresholds", "num_classes", "num_labels", among=(BinaryROC, MulticlassROC, MultilabelROC)
)
class ROC(_TaskWrapper):
    """Makes the binary, multiclass or multilabel `ROC`, as `task` says."""


@_takes("thresholds", with_normalization=True)
class BinaryPrecisionRecallCurve(_tasks.BinaryTask, _curves.PrecisionRecallCurveBase):
    """Computes the precision-recall curve, as (precision, recall, thresholds)."""


@_takes("thresholds", "average")
class MulticlassPrecisionRecallCurve(_tasks.MulticlassTask, _curves.PrecisionRecallCurveBase):
    """Computes each class's precision-recall curve, as (precision, recall, thresholds)."""


@_takes("thresholds")
class MultilabelPrecisionRecallCurve(_tasks.MultilabelTask, _curves.PrecisionRecallCurveBase):
    """Computes each label's precision-recall curve, as (precision, recall, thresholds)."""


@_chooses_task(
    "thresholds",
    "num_classes",
    "num_labels",
    among=(
        BinaryPrecisionRecallCurve,
        MulticlassPrecisionRecallCurve,
        MultilabelPrecisionRecallCurve,
    ),
)
class PrecisionRecallCurve(_TaskWrapper):
    """Makes the binary, multiclass or multilabel `PrecisionRecallCurve`, as `task` says."""


@_takes("thresholds", with_normalization=True)
class BinaryEER(_tasks.BinaryTask, _curves.EerBase):
    """Computes the equal error rate."""


@_takes("thresholds", "average")
class MulticlassEER(_tasks.MulticlassTask, _curves.EerBase):
    """Computes each class's equal error rate."""


@_takes("thresholds")
class MultilabelEER(_tasks.MultilabelTask, _curves.EerBase):
    """Computes each label's equal error rate."""


@_chooses_task(
    "thresholds",
    "num_classes",
    "num_labels",
    "average",
    among=(BinaryEER, MulticlassEER, MultilabelEER),
)
class EER(_TaskWrapper):
    """Makes the binary, multiclass or multilabel `EER`, as `task` says."""


@_takes("fpr_range", "thresholds", validate_args=False)
class BinaryLogAUC(_tasks.BinaryTask, _values.LogAucBase):
    """Computes the ROC area over the logarithm of the FPR."""


@_takes("fpr_range", "average", "thresholds")
class MulticlassLogAUC(_tasks.MulticlassTask, _values.LogAucBase):
    """Computes each class's ROC area over the logarithm of the FPR."""


@_takes("fpr_range", "average", "thresholds")
class MultilabelLogAUC(_tasks.MultilabelTask, _values.LogAucBase):
    """Computes each label's ROC area over the logarithm of the FPR."""


@_chooses_task(
    "thresholds",
    "fpr_range",
    "num_classes",
    "num_labels",
    among=(BinaryLogAUC, MulticlassLogAUC, MultilabelLogAUC),
)
class LogAUC(_TaskWrapper):
    """Makes the binary, multiclass or multilabel `LogAUC`, as `task` says."""


@_takes("min_precision", "thresholds")
class BinaryRecallAtFixedPrecision(_tasks.BinaryTask, _values.RecallAtPrecisionBase):
    """Computes the best recall at a precision, and its threshold."""


@_takes("min_precision", "thresholds")
class MulticlassRecallAtFixedPrecision(_tasks.MulticlassTask, _values.RecallAtPrecisionBase):
    """Computes each class's best recall at a precision, and its threshold."""


@_takes("min_precision", "thresholds")
class MultilabelRecallAtFixedPrecision(_tasks.MultilabelTask, _values.RecallAtPrecisionBase):
    """Computes each label's best recall at a precision, and its threshold."""


@_chooses_task(
    "min_precision",
    "thresholds",
    "num_classes",
    "num_labels",
    among=(
        BinaryRecallAtFixedPrecision,
        MulticlassRecallAtFixedPrecision,
        MultilabelRecallAtFixedPrecision,
    ),
)
class RecallAtFixedPrecision(_TaskWrapper):
    """Makes the binary, multiclass or multilabel `RecallAtFixedPrecision`, as `task` says."""


@_takes("min_recall", "thresholds")
class BinaryPrecisionAtFixedRecall(_tasks.BinaryTask, _values.PrecisionAtRecallBase):
    """Computes the best precision at a recall, and its threshold."""


@_takes("min_recall", "thresholds")
class MulticlassPrecisionAtFixedRecall(_tasks.MulticlassTask, _values.PrecisionAtRecallBase):
    """Computes each class's best precision at a recall, and its threshold."""


@_takes("min_recall", "thresholds")
class MultilabelPrecisionAtFixedRecall(_tasks.MultilabelTask, _values.PrecisionAtRecallBase):
    """Computes each label's best precision at a recall, and its threshold."""


@_chooses_task(
    "min_recall",
    "thresholds",
    "num_classes",
    "num_labels",
    among=(
        BinaryPrecisionAtFixedRecall,
        MulticlassPrecisionAtFixedRecall,
        MultilabelPrecisionAtFixedRecall,
    ),
)
class PrecisionAtFixedRecall(_TaskWrapper):
    """Makes the binary, multiclass or multilabel `PrecisionAtFixedRecall`, as `task` says."""


@_takes("min_specificity", "thresholds")
class BinarySensitivityAtSpecificity(_tasks.BinaryTask, _values.SensitivityAtSpecificityBase):
    """Computes the best sensitivity at a specificity, and its threshold."""


@_takes("min_specificity", "thresholds")
class MulticlassSensitivityAtSpecificity(
    _tasks.MulticlassTask, _values.SensitivityAtSpecificityBase
):
    """Computes each class's best sensitivity at a specificity, and its threshold."""


@_takes("min_specificity", "thresholds")
class MultilabelSensitivityAtSpecificity(
    _tasks.MultilabelTask, _values.SensitivityAtSpecificityBase
):
    """Computes each label's best sensitivity at a specificity, and its threshold."""


@_chooses_task(
    "min_specificity",
    "thresholds",
    "num_classes",
    "num_labels",
    among=(
        BinarySensitivityAtSpecificity,
        MulticlassSensitivityAtSpecificity,
        MultilabelSensitivityAtSpecificity,
    ),
)
class SensitivityAtSpecificity(_TaskWrapper):
    """Makes the binary, multiclass or multilabel `SensitivityAtSpecificity`, as `task` says."""


@_takes("min_sensitivity", "thresholds")
class BinarySpecificityAtSensitivity(_tasks.BinaryTask, _values.SpecificityAtSensitivityBase):
    """Computes the best specificity at a sensitivity, and its threshold."""


@_takes("min_sensitivity", "thresholds")
class MulticlassSpecificityAtSensitivity(
    _tasks.MulticlassTask, _values.SpecificityAtSensitivityBase
):
    """Computes each class's best specificity at a sensitivity, and its threshold."""


@_takes("min_sensitivity", "thresholds")
class MultilabelSpecificityAtSensitivity(
    _tasks.MultilabelTask, _values.SpecificityAtSensitivityBase
):
    """Computes each label's best specificity at a sensitivity, and its threshold."""


@_chooses_task(
    "min_sensitivity",
    "thresholds",
    "num_classes",
    "num_labels",
    among=(
        BinarySpecificityAtSensitivity,
        MulticlassSpecificityAtSensitivity,
        MultilabelSpecificityAtSensitivity,
    ),
)
class SpecificityAtSensitivity(_TaskWrapper):
    """Makes the binary, multiclass or multilabel `SpecificityAtSensitivity`, as `task` says."""


@_takes("n_bins", "norm")
class BinaryCalibrationError(_tasks.BinaryTask, _values.CalibrationErrorBase):
    """Computes how far probabilities are from the share of positives in their bin."""


@_takes("n_bins", "norm")
class MulticlassCalibrationError(_tasks.TopClassTask, _values.CalibrationErrorBase):
    """Computes how far each row's highest probability is from the accuracy in its bin."""


@_chooses_task(
    "n_bins", "norm", "num_classes", among=(BinaryCalibrationError, MulticlassCalibrationError)
)
class CalibrationError(_TaskWrapper):
    """Makes `BinaryCalibrationError` or `MulticlassCalibrationError`, as `task` says."""


@_takes("average", "max_fpr", average="macro")
class GroupedAUROC(_tasks.GroupedTask, _values.AurocBase):
    """Computes GAUC, the mean of each user's AUC. Users with only one class are left out.

    Users count equally by default. With `average="weighted"` they count by their rows, and with
    `average="positives"` by their positive rows.
    """


# These are built from the classes above. After `__getattr__`, imports find the stock ones.
from streamauc.integrations.torchmetrics import classification as classification  # noqa: E402
from streamauc.integrations.torchmetrics import functional as functional  # noqa: E402

_names = _StockNames(globals(), _stock.classification, _stock)
__getattr__ = _names.find
__dir__ = _names.listed
if not _typing.TYPE_CHECKING:  # A type checker would take a computed list for an empty one.
    __all__ = _names.exported()
