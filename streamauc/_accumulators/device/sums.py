"""Sums of floats in NumPy's order, which round just as they do on the host.

Torch chooses its order by the device, the shape and the alignment. Equal rows could then get
unequal sums.
"""

from torch import Tensor

# NumPy keeps this many running sums, and halves anything longer than a block.
_LANES = 8
_BLOCK = 128


def row_sums(values: Tensor) -> Tensor:
    """Sum along the last axis, by NumPy's pairwise summation."""
    width = values.shape[-1]
    if width > _BLOCK:
        half = width // 2 // _LANES * _LANES
        return row_sums(values[..., :half]) + row_sums(values[..., half:])
    if width < _LANES:
        return _added_in_turn(values[..., 0], values[..., 1:])

    in_lanes = width // _LANES * _LANES
    lanes = values[..., :_LANES]
    for start in range(_LANES, in_lanes, _LANES):
        lanes = lanes + values[..., start : start + _LANES]
    while lanes.shape[-1] > 1:
        lanes = lanes[..., 0::2] + lanes[..., 1::2]
    return _added_in_turn(lanes[..., 0], values[..., in_lanes:])


def _added_in_turn(total: Tensor, values: Tensor) -> Tensor:
    for column in values.unbind(-1):
        total = total + column
    return total
