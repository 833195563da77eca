"""Old names, for callers that have yet to move."""  # old module

from streamauc._metrics.paired import ALTERNATIVES as ALTERNATIVES
from streamauc._metrics.paired import chance_beyond as chance_beyond
from streamauc._metrics.paired import ends_for_alternative as opened

__all__ = [
    "ALTERNATIVES",
    "chance_beyond",
    "opened",
]
