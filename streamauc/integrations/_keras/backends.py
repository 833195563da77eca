"""The tensor operations of the Keras metric, where `keras.ops` is slow, inexact or lacks one."""

import math
import sys
from typing import Any

import keras


class _TorchOperations:
    """`keras.ops` for the torch backend, with torch's own functions in place of some.

    Keras does not compile a step on torch by default, and then its checks of each operation's
    arguments would take most of the metric's time.
    """

    def __init__(self) -> None:
        torch = sys.modules["torch"]
        for name in ("abs", "cumsum", "isfinite", "isnan", "reshape", "stack", "sum", "where"):
            setattr(self, name, getattr(torch, name))

    def take(self, values: Any, indices: Any, axis: int) -> Any:
        """Return the values at a flat list of indices."""
        return values.index_select(axis, indices)

    def scatter_update(self, values: Any, indices: Any, updates: Any) -> Any:
        """Return a copy of flat values, with updates at a column of indices."""
        return values.index_put((indices[:, 0],), updates)

    def segment_sum(self, values: Any, segments: Any, count: int) -> Any:
        """Sum the values of each segment in their own type. Keras would count in float32."""
        return values.new_zeros(count, *values.shape[1:]).index_add_(0, segments, values)

    def segment_max(self, values: Any, segments: Any, count: int) -> Any:
        """Return the highest value of each segment, or minus infinity if it has none."""
        highest = values.new_full((count,), -math.inf)
        return highest.scatter_reduce_(0, segments.long(), values, "amax")

    def __getattr__(self, name: str) -> Any:
        return getattr(keras.ops, name)


ops: Any = _TorchOperations() if keras.backend.backend() == "torch" else keras.ops


def bits_of(floats: Any) -> Any:
    """Return the bits of float32 numbers, as int32."""
    backend = keras.backend.backend()
    if backend == "tensorflow":
        return sys.modules["tensorflow"].bitcast(floats, "int32")
    if backend == "torch":
        return floats.view(sys.modules["torch"].int32)
    return floats.view("int32")


def has_values(tensor: Any) -> bool:
    """Return whether this is a real result, and not a placeholder in a step being compiled."""
    backend = keras.backend.backend()
    if backend == "tensorflow":
        return bool(sys.modules["tensorflow"].executing_eagerly())
    if backend == "torch":
        return not (sys.modules["torch"].compiler.is_compiling() or tensor.is_meta)
    if backend == "jax":
        return not isinstance(tensor, sys.modules["jax"].core.Tracer)
    return True
