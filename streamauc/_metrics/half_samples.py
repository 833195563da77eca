"""Old names, for callers that have yet to move."""  # old module

from streamauc._metrics.replication import Difference as Difference
from streamauc._metrics.replication import Estimate as Estimate
from streamauc._metrics.replication import bias as bias
from streamauc._metrics.replication import effective_counts as effective_counts
from streamauc._metrics.replication import standard_error as standard_error
from streamauc._metrics.replication import weightings as weightings

__all__ = [
    "Difference",
    "Estimate",
    "bias",
    "effective_counts",
    "standard_error",
    "weightings",
]
