"""Streaming ROC AUC and confusion counts: bounded memory, certified error, mergeable."""

from streamauc._accumulators.binary import BinaryAccumulator
from streamauc._accumulators.loading import from_bytes, load
from streamauc._format.container import SavedStateError
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.confusion import Confusion
from streamauc._warnings import UndefinedMetricWarning, WideBoundsWarning

__version__ = "0.1.0"

__all__ = [
    "BinaryAccumulator",
    "Bounds",
    "Confusion",
    "SavedStateError",
    "UndefinedMetricWarning",
    "WideBoundsWarning",
    "from_bytes",
    "load",
]
