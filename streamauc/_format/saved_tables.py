"""Old names, for callers that have yet to move."""  # old module

from streamauc._format.saved_counts import check_counts as check_counts
from streamauc._format.saved_counts import check_table as check_table
from streamauc._format.saved_counts import decode_squares as decode_squares
from streamauc._format.saved_counts import decode_table as decode_table
from streamauc._format.saved_counts import encode_squares as encode_squares
from streamauc._format.saved_counts import encode_table as encode_table

__all__ = [
    "check_counts",
    "check_table",
    "decode_squares",
    "decode_table",
    "encode_squares",
    "encode_table",
]
