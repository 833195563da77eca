"""Writes long arrays of numbers as base64, which `unpack` in `values.js` reads."""

import base64
from typing import Any

import numpy as np

FLOAT32 = "<f4"
FLOAT64 = "<f8"


def packed(values: Any, dtype: str = FLOAT64) -> str:
    """Return numbers as base64. The rows of a table follow each other."""
    return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()


def packed_bytes(numbers: int, dtype: str) -> float:
    """Return the room that so many packed numbers take."""
    return numbers * np.dtype(dtype).itemsize * 4 / 3
