"""`setup.py` gives each compiler the flags that it knows."""

import pytest
from processes import output

pytest.importorskip("setuptools")

PRINT_FLAGS = """
import runpy
import sys

import setuptools
from distutils.ccompiler import new_compiler

compiler = new_compiler(plat="nt", compiler=sys.argv[1])
# Only the flags are wanted, and an old setuptools could not read pyproject.toml.
setuptools.setup = lambda **arguments: None
print(*runpy.run_path("setup.py")["flags_for"](compiler))
"""


def flags_on_windows(compiler):
    return output("-c", PRINT_FLAGS, compiler).splitlines()[-1].split()


@pytest.mark.slow
def test_mingw_gets_the_flags_of_gcc():
    flags = flags_on_windows("mingw32")
    assert "-ffp-contract=off" in flags
    assert all(flag.startswith("-") for flag in flags)


@pytest.mark.slow
def test_msvc_gets_its_own_flag():
    assert flags_on_windows("msvc") == ["/std:c11"]
