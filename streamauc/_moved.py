"""Lets the pickles of earlier releases find their classes and functions.

A pickle names the module that each class came from. Those releases named private modules, most
of which are gone. Public classes and functions pickle under their public names.
"""

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from streamauc._messages import TemplatedText
from streamauc._metrics.curves import PrecisionRecallCurve, RocCurve
from streamauc._sketch.table import Table

#: The private classes that are found inside results or errors, by their names in old pickles.
_PRIVATE_CLASSES = {
    "Message": TemplatedText,
    "PrecisionRecallCurve": PrecisionRecallCurve,
    "RocCurve": RocCurve,
    "Table": Table,
}

_ALERT_RULES = ["Alert", "AucBelow", "AucDrop", "MetricBelow", "NoLabels"]

#: Each module that a released pickle may name, with the names that it may look for there.
_OLD_MODULES = {
    "_accumulators.binary": ["BinaryAccumulator", "Buckets"],
    "_accumulators.compared_models": ["ComparisonAccumulator"],
    "_accumulators.decisions": ["NoThresholdError"],
    "_accumulators.grouped": ["GroupedAccumulator"],
    "_accumulators.matrix": ["ConfusionMatrix"],
    "_accumulators.multiclass": ["MulticlassAccumulator"],
    "_accumulators.multilabel": ["MultilabelAccumulator"],
    "_accumulators.unlabelled": ["Expected", "ScoreAccumulator"],
    "_buckets.table": ["Table"],
    "_format.container": ["SavedStateError"],
    "_functions.comparison": ["DelongTest", "delong_test"],
    "_functions.ranking": [
        "average_precision_score",
        "precision_recall_curve",
        "roc_auc_score",
        "roc_curve",
    ],
    "_kernel.chosen": ["kernel"],
    "_live.alert_rules": _ALERT_RULES,
    "_live.alert_states": ["AlertEvent"],
    "_live.alerts": _ALERT_RULES,
    "_live.challenger": ["ChallengerBetter"],
    "_live.monitor": ["Monitor", "MonitorSnapshot"],
    "_live.score_alerts": ["ExpectedAucBelow", "ScoreDrift"],
    "_live.sliding": ["SlidingWindow"],
    "_live.timed": ["TimeWindow"],
    "_live.watch": ["AlertEvent"],
    "_loading": ["from_bytes", "load"],
    "_messages": ["Message", "reword"],
    "_metrics.bounds": ["Bounds"],
    "_metrics.calibration": ["Calibration"],
    "_metrics.confusion": ["Confusion"],
    "_metrics.curves": ["PrecisionRecallCurve", "RocCurve"],
    "_metrics.delong": ["Interval"],
    "_metrics.drift": ["Drift"],
    "_metrics.half_samples": ["Difference", "Estimate"],
    "_shell.accumulator": ["Accumulator", "merge_all"],
    "_shell.loading": ["from_bytes", "load"],
    "_warnings": ["EvictionWarning", "UndefinedMetricWarning", "WideBoundsWarning"],
}


def keep_old_pickles_opening(public: Mapping[str, Any]) -> None:
    """Put each class and function where an old pickle looks for it.

    Args:
        public: Today's public classes and functions, by name.
    """
    objects = {**public, **_PRIVATE_CLASSES}
    for old_name, names in _OLD_MODULES.items():
        package, _, _ = old_name.rpartition(".")
        # Python imports a module's package first, so that must be found too.
        if package:
            _module(package)
        for name in names:
            setattr(_module(old_name), name, objects[name])


def _module(name: str) -> ModuleType:
    """Return the package's module of this name, or an empty stand-in if there is none."""
    full_name = f"streamauc.{name}"
    return sys.modules.setdefault(full_name, ModuleType(full_name))
