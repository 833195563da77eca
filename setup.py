"""Builds the compiled kernel. Where that fails, the install goes on and NumPy's kernel runs."""

import sys
import sysconfig
from glob import glob

from setuptools import Extension, setup

# The buffer protocol joined the stable ABI in 3.11, and free-threaded builds have no such ABI.
stable = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")
# A fused multiply-add would round differently from one processor to the next.
flags = ["-std=c11", "-O3", "-ffp-contract=off", "-fopenmp-simd"]
flags += ["-fno-trapping-math", "-fno-math-errno"]

loops = Extension(
    "streamauc._sketch.kernel._loops",
    ["streamauc/_sketch/kernel/c/module.c"],
    depends=sorted(glob("streamauc/_sketch/kernel/c/*.h")),
    define_macros=[("Py_LIMITED_API", "0x030B0000")] if stable else [],
    extra_compile_args=["/std:c11"] if sys.platform == "win32" else flags,
    py_limited_api=stable,
    optional=True,
)
setup(ext_modules=[loops], options={"bdist_wheel": {"py_limited_api": "cp311"}} if stable else {})
