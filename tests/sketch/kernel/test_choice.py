"""Which kernel runs, and that whole accumulators cannot tell."""

import ast
import importlib.util
from pathlib import Path

import pytest
from processes import output

import streamauc

COMPILED = importlib.util.find_spec("streamauc._sketch.kernel._loops") is not None
needs_compiled = pytest.mark.skipif(not COMPILED, reason="the kernel was not compiled")
ASK = "import streamauc; print(streamauc.kernel())"
WITHOUT = "import sys; sys.modules['streamauc._sketch.kernel._loops'] = None; "


def test_the_choice():
    best = "compiled" if COMPILED else "numpy"
    assert output("-c", ASK, STREAMAUC_KERNEL="").strip() == best
    assert output("-c", ASK, STREAMAUC_KERNEL="NumPy").strip() == "numpy"
    assert output("-c", WITHOUT + ASK, STREAMAUC_KERNEL="").strip() == "numpy"


@pytest.mark.parametrize(
    ("wanted", "remedy"), [("compiled", "a C compiler"), ("fast", "numpy or compiled")]
)
def test_a_wish_that_cannot_be_met_is_an_error(wanted, remedy):
    with pytest.raises(AssertionError, match=remedy):
        output("-c", WITHOUT + ASK, STREAMAUC_KERNEL=wanted)


@needs_compiled
def test_both_kernels_save_the_same_bytes():
    script = "tests/scripts/digests.py"
    plain, compiled = (output(script, STREAMAUC_KERNEL=k).split() for k in ("numpy", "compiled"))
    assert (plain[0], compiled[0]) == ("numpy", "compiled")
    assert plain[1:] == compiled[1:]
    assert len(set(plain)) > 20


@needs_compiled
def test_the_stub_has_every_loop():
    stub = ast.parse((Path(streamauc.__file__).parent / "_sketch/kernel/_loops.pyi").read_text())
    names = {node.name for node in stub.body if isinstance(node, ast.FunctionDef)}
    loops = importlib.import_module("streamauc._sketch.kernel._loops")
    assert names == {name for name in dir(loops) if not name.startswith("_")}
