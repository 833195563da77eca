"""Old names, for callers that have yet to move."""  # old module

from streamauc._metrics.curves import gains as gains
from streamauc._metrics.curves import gains_thresholds as gains_thresholds

__all__ = [
    "gains",
    "gains_thresholds",
]
