"""The hot loops, from whichever of the two kernels is chosen at import.

`reference` is in plain NumPy, and documents each function. `compiled` has the same functions, and
runs the C in `c/`. `interface` has the types that both use.
"""

import importlib
import os
from typing import TYPE_CHECKING, Literal


def _choose_kernel() -> Literal["compiled", "numpy"]:
    """Choose the kernel that STREAMAUC_KERNEL names, or else the compiled one if it was built."""
    wanted = os.environ.get("STREAMAUC_KERNEL", "").strip().lower()
    if wanted not in ("", "compiled", "numpy"):
        raise ValueError(f"STREAMAUC_KERNEL is {wanted!r}; make it numpy or compiled, or unset it")
    if wanted == "numpy":
        return "numpy"
    try:
        importlib.import_module("streamauc._sketch.kernel._loops")
    except ImportError as error:
        if wanted == "compiled":
            raise ImportError(
                "STREAMAUC_KERNEL asks for the compiled kernel, which this install lacks; install "
                "a C compiler and Python's headers, and then streamauc again from its checkout"
            ) from error
        return "numpy"
    return "compiled"


_NAME = _choose_kernel()
# Type checkers see the reference. A test checks that the other has the same signatures.
if TYPE_CHECKING or _NAME == "numpy":
    from streamauc._sketch.kernel import reference as _chosen
else:
    from streamauc._sketch.kernel import compiled as _chosen

# Rows
read_batch = _chosen.read_batch
rank_classes = _chosen.rank_classes
rank_labels = _chosen.rank_labels
number_keys = _chosen.number_keys
sort_by_group = _chosen.sort_by_group

# Tables
tabulate = _chosen.tabulate
merge = _chosen.merge
overlay = _chosen.overlay
thin = _chosen.thin
fullest_buckets = _chosen.fullest_buckets
merge_small_tables = _chosen.merge_small_tables
BucketIndex = _chosen.BucketIndex

# Pairs
pair_sums = _chosen.pair_sums
pair_sums_each = _chosen.pair_sums_each
running_pair_sums = _chosen.running_pair_sums
slide = _chosen.slide


def kernel() -> Literal["compiled", "numpy"]:
    """Say which kernel counts the rows. Without weights, both give the same bytes.

    Returns:
        "compiled"; or "numpy" if the install found no C compiler, or if the environment had
        `STREAMAUC_KERNEL=numpy` at import.
    """
    return _NAME
