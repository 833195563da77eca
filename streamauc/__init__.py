"""Streaming ROC AUC and confusion counts: bounded memory, certified error, mergeable."""

import importlib as _importlib
from types import ModuleType as _ModuleType
from typing import get_type_hints as _get_type_hints

from streamauc import _moved, alerts
from streamauc._accumulators.base.accumulator import Accumulator, merge_all
from streamauc._accumulators.base.loading import from_bytes, load
from streamauc._accumulators.binary.accumulator import BinaryAccumulator, Buckets
from streamauc._accumulators.binary.queries import NoThresholdError
from streamauc._accumulators.classes.multiclass import MulticlassAccumulator
from streamauc._accumulators.classes.multilabel import MultilabelAccumulator
from streamauc._accumulators.comparison.accumulator import ComparisonAccumulator
from streamauc._accumulators.grouped.accumulator import GroupedAccumulator
from streamauc._accumulators.matrix.accumulator import ConfusionMatrix
from streamauc._accumulators.scores import Expected, ScoreAccumulator
from streamauc._format.container import SavedStateError
from streamauc._functions.comparison import DelongTest, delong_test
from streamauc._functions.ranking import (
    average_precision_score,
    precision_recall_curve,
    roc_auc_score,
    roc_curve,
)
from streamauc._messages import InputError, reword
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.calibration import Calibration
from streamauc._metrics.confusion import Confusion
from streamauc._metrics.delong import Interval
from streamauc._metrics.drift import Drift
from streamauc._metrics.rate_interval import ConfusionIntervals
from streamauc._metrics.registry import FIGURE_TITLES
from streamauc._metrics.replication import Difference, Estimate
from streamauc._monitor.monitor import Monitor, MonitorSnapshot
from streamauc._monitor.reports import Coverage
from streamauc._sketch.kernel import kernel
from streamauc._warnings import EvictionWarning, UndefinedMetricWarning, WideBoundsWarning
from streamauc._windows.sliding.window import SlidingWindow
from streamauc._windows.timed.window import TimeWindow

__version__ = "0.2.0"

__all__ = [
    "FIGURE_TITLES",
    "Accumulator",
    "BinaryAccumulator",
    "Bounds",
    "Buckets",
    "Calibration",
    "ComparisonAccumulator",
    "Confusion",
    "ConfusionIntervals",
    "ConfusionMatrix",
    "Coverage",
    "DelongTest",
    "Difference",
    "Drift",
    "Estimate",
    "EvictionWarning",
    "Expected",
    "GroupedAccumulator",
    "InputError",
    "Interval",
    "Monitor",
    "MonitorSnapshot",
    "MulticlassAccumulator",
    "MultilabelAccumulator",
    "NoThresholdError",
    "SavedStateError",
    "ScoreAccumulator",
    "SlidingWindow",
    "TimeWindow",
    "UndefinedMetricWarning",
    "WideBoundsWarning",
    "alerts",
    "average_precision_score",
    "delong_test",
    "from_bytes",
    "kernel",
    "load",
    "merge_all",
    "precision_recall_curve",
    "reword",
    "roc_auc_score",
    "roc_curve",
]


def _name_publicly(module_name: str, names: list[str]) -> dict[str, object]:
    """Make a module's classes and functions pickle under its name, so that files may move."""
    module = _importlib.import_module(module_name)
    objects = {name: getattr(module, name) for name in names}
    for value in objects.values():
        if isinstance(value, type):
            # Annotations are text, which could not be looked up from the new module.
            hints = _get_type_hints(value)
            value.__annotations__ = {name: hints[name] for name in value.__annotations__}
        if callable(value):
            value.__module__ = module_name
    return objects


_moved.keep_old_pickles_opening(
    _name_publicly("streamauc", __all__) | _name_publicly("streamauc.alerts", alerts.__all__)
)


def __getattr__(name: str) -> _ModuleType:
    """Let `streamauc.plot` work after `import streamauc`, which must not load matplotlib."""
    if name == "plot":
        return _importlib.import_module("streamauc.plot")
    raise AttributeError(f"module 'streamauc' has no attribute {name!r}")
