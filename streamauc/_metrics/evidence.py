"""Old names, for callers that have yet to move."""  # old module

from streamauc._metrics.repeated_tests import MOST_FREEDOM as MOST_FREEDOM
from streamauc._metrics.repeated_tests import critical_value as critical_value
from streamauc._metrics.repeated_tests import margin_with_unseen as margin_with_unseen
from streamauc._metrics.repeated_tests import rate_shortfall as rate_shortfall
from streamauc._metrics.repeated_tests import shortfall as shortfall
from streamauc._metrics.repeated_tests import skewed_margin as skewed_margin

__all__ = [
    "MOST_FREEDOM",
    "critical_value",
    "margin_with_unseen",
    "rate_shortfall",
    "shortfall",
    "skewed_margin",
]
