"""The two things that `keras.ops` cannot do alike on every backend."""

import sys
from typing import Any

import keras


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
