"""Chooses between the two kernels, once, at import."""

import importlib
import os
from typing import Literal

__all__ = [
    "count_by_fold",
    "fullest_buckets",
    "index_of",
    "join_small",
    "kernel",
    "merge",
    "numbered",
    "overlay",
    "pair_sums",
    "pair_sums_each",
    "rank_classes",
    "rank_labels",
    "read",
    "running",
    "slide",
    "tabulate",
    "thin",
]


def _can_use_compiled() -> bool:
    wanted = os.environ.get("STREAMAUC_KERNEL", "").strip().lower()
    if wanted not in ("", "compiled", "numpy"):
        raise ValueError(f"STREAMAUC_KERNEL is {wanted!r}; make it numpy or compiled, or unset it")
    try:
        return wanted != "numpy" and bool(
            importlib.import_module("streamauc._sketch.kernel._loops")
        )
    except ImportError as error:
        if wanted:
            raise ImportError(
                "STREAMAUC_KERNEL asks for the compiled kernel, which this install lacks; install "
                "a C compiler and Python's headers, and then streamauc again from its checkout"
            ) from error
        return False


_COMPILED = _can_use_compiled()
if _COMPILED:
    from streamauc._sketch.kernel.compiled import (
        count_by_fold,
        fullest_buckets,
        index_of,
        join_small,
        merge,
        numbered,
        overlay,
        pair_sums,
        pair_sums_each,
        rank_classes,
        rank_labels,
        read,
        running,
        slide,
        tabulate,
        thin,
    )
else:
    from streamauc._sketch.kernel.reference import (
        count_by_fold,
        fullest_buckets,
        index_of,
        join_small,
        merge,
        numbered,
        overlay,
        pair_sums,
        pair_sums_each,
        rank_classes,
        rank_labels,
        read,
        running,
        slide,
        tabulate,
        thin,
    )


def kernel() -> Literal["compiled", "numpy"]:
    """Say which kernel counts the rows. Without weights, both give the same bytes.

    Returns:
        "compiled"; or "numpy" if the install found no C compiler, or if the environment had
        `STREAMAUC_KERNEL=numpy` at import.
    """
    return "compiled" if _COMPILED else "numpy"
