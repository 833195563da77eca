"""Builds the compiled kernel. Where that fails, the install goes on and the NumPy kernel runs."""

import sys
import sysconfig
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

MSVC_FLAGS = ["/std:c11"]
GCC_FLAGS = [
    "-std=c11",
    "-O3",
    # A fused multiply-add would round differently from one processor to the next.
    "-ffp-contract=off",
    # These let more loops be vectorised. The first needs no OpenMP library.
    "-fopenmp-simd",
    "-fno-trapping-math",
    "-fno-math-errno",
]


def flags_for(compiler):
    """Return the flags for this compiler. The platform cannot tell: Windows has MSVC and MinGW."""
    return MSVC_FLAGS if compiler.compiler_type == "msvc" else GCC_FLAGS


class BuildLoops(build_ext):
    """Sets the flags once the compiler is known."""

    def build_extension(self, extension):
        extension.extra_compile_args = flags_for(self.compiler)
        super().build_extension(extension)


is_free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
# The buffer protocol joined the stable ABI in 3.11, and free-threaded builds have no such ABI.
use_stable_abi = sys.version_info >= (3, 11) and not is_free_threaded

macros = []
if use_stable_abi:
    macros.append(("Py_LIMITED_API", "0x030B0000"))
if is_free_threaded:
    # On Windows, Python's headers leave this to the build.
    macros.append(("Py_GIL_DISABLED", "1"))

loops = Extension(
    "streamauc._sketch.kernel._loops",
    ["streamauc/_sketch/kernel/c/module.c"],
    depends=sorted(glob("streamauc/_sketch/kernel/c/*.h")),
    define_macros=macros,
    py_limited_api=use_stable_abi,
    optional=True,
)
options = {"bdist_wheel": {"py_limited_api": "cp311"}} if use_stable_abi else {}
setup(ext_modules=[loops], cmdclass={"build_ext": BuildLoops}, options=options)
