"""Old names, for callers that have yet to move."""  # old module

from streamauc._metrics.confusion import per_class as per_class

__all__ = [
    "per_class",
]
