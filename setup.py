"""Builds the compiled kernel. Where that fails, the install goes on and the NumPy kernel runs."""

import sys
import sysconfig
from glob import glob

from setuptools import Extension, setup

if sys.platform == "win32":
    compiler_flags = ["/std:c11"]
else:
    compiler_flags = [
        "-std=c11",
        "-O3",
        # A fused multiply-add would round differently from one processor to the next.
        "-ffp-contract=off",
        # These let more loops be vectorised. The first needs no OpenMP library.
        "-fopenmp-simd",
        "-fno-trapping-math",
        "-fno-math-errno",
    ]

# The buffer protocol joined the stable ABI in 3.11, and free-threaded builds have no such ABI.
use_stable_abi = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")

loops = Extension(
    "streamauc._sketch.kernel._loops",
    ["streamauc/_sketch/kernel/c/module.c"],
    depends=sorted(glob("streamauc/_sketch/kernel/c/*.h")),
    define_macros=[("Py_LIMITED_API", "0x030B0000")] if use_stable_abi else [],
    extra_compile_args=compiler_flags,
    py_limited_api=use_stable_abi,
    optional=True,
)
options = {"bdist_wheel": {"py_limited_api": "cp311"}} if use_stable_abi else {}
setup(ext_modules=[loops], options=options)
