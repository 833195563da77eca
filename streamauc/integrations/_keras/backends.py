"""What `keras.ops` cannot do alike, or quickly, on every backend."""

import math
import sys
from typing import Any

import keras


class _Operations:
    """`keras.ops`, but for some of torch's own. Uncompiled, checks would take most of the time."""

    def __init__(self) -> None:
        if keras.backend.backend() != "torch":
            return
        torch = sys.modules["torch"]
        for name in ("abs", "cumsum", "isfinite", "isnan", "reshape", "stack", "sum", "where"):
            setattr(self, name, getattr(torch, name))
        self.take = lambda values, places, axis: values.index_select(axis, places)
        self.scatter_update = lambda old, places, new: old.index_put((places[:, 0],), new)
        # Keras would count in float32 here.
        self.segment_sum = lambda new, places, size: new.new_zeros(size, *new.shape[1:]).index_add_(
            0, places, new
        )
        self.segment_max = lambda new, places, size: new.new_full(
            (size,), -math.inf
        ).scatter_reduce_(0, places.long(), new, "amax")

    def __getattr__(self, name: str) -> Any:
        return getattr(keras.ops, name)


ops: Any = _Operations()


def bits_of(floats: Any) -> Any:
    """Read float32 numbers as int32."""
    backend = keras.backend.backend()
    if backend == "tensorflow":
        return sys.modules[backend].bitcast(floats, "int32")
    return floats.view(sys.modules[backend].int32 if backend == "torch" else "int32")


def has_values(tensor: Any) -> bool:
    """Whether this is a real result, and not a placeholder in a step that is being compiled."""
    backend = keras.backend.backend()
    module = sys.modules[backend]
    if backend == "tensorflow":
        return bool(module.executing_eagerly())
    if backend == "torch":
        return not (module.compiler.is_compiling() or tensor.is_meta)
    return backend != "jax" or not isinstance(tensor, module.core.Tracer)
