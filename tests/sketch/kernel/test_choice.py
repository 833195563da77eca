"""STREAMAUC_KERNEL chooses the kernel, and whole accumulators cannot tell which one runs."""

import importlib.util
import inspect
import sys

import pytest
from processes import output

from streamauc._sketch import kernel
from streamauc._sketch.kernel import reference

LOOPS = "streamauc._sketch.kernel._loops"
IS_COMPILED = importlib.util.find_spec(LOOPS) is not None
needs_compiled = pytest.mark.skipif(not IS_COMPILED, reason="the kernel was not compiled")


def import_with(monkeypatch, setting):
    """Import a separate copy of the module that chooses, with this STREAMAUC_KERNEL."""
    monkeypatch.setenv("STREAMAUC_KERNEL", setting)
    spec = importlib.util.spec_from_file_location("kernel_copy", kernel.__file__)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@needs_compiled
@pytest.mark.parametrize("setting", ["", "compiled"])
def test_the_compiled_kernel_runs_where_it_was_built(monkeypatch, setting):
    chosen = import_with(monkeypatch, setting)
    assert chosen.kernel() == "compiled"
    assert chosen.merge is not reference.merge


def test_numpy_can_be_asked_for(monkeypatch):
    chosen = import_with(monkeypatch, "NumPy")
    assert chosen.kernel() == "numpy"
    assert chosen.merge is reference.merge


def test_the_package_imports_where_nothing_was_compiled():
    program = f"import sys; sys.modules['{LOOPS}'] = None; import streamauc as s; print(s.kernel())"
    assert output("-c", program, STREAMAUC_KERNEL="").strip() == "numpy"


def test_asking_for_a_kernel_that_was_not_built_is_an_error(monkeypatch):
    monkeypatch.setitem(sys.modules, LOOPS, None)
    with pytest.raises(ImportError, match="a C compiler"):
        import_with(monkeypatch, "compiled")


def test_asking_for_an_unknown_kernel_is_an_error(monkeypatch):
    with pytest.raises(ValueError, match="numpy or compiled"):
        import_with(monkeypatch, "fast")


@needs_compiled
def test_both_kernels_have_the_same_signatures(monkeypatch):
    compiled = import_with(monkeypatch, "compiled")
    functions = dict(inspect.getmembers(compiled, inspect.isfunction))
    del functions["kernel"], functions["_choose_kernel"]
    assert "merge" in functions
    for name, function in functions.items():
        assert inspect.signature(function) == inspect.signature(getattr(reference, name)), name


@pytest.mark.slow
@needs_compiled
def test_both_kernels_save_the_same_bytes():
    script = "tests/scripts/digests.py"
    numpy_name, *numpy_digests = output(script, STREAMAUC_KERNEL="numpy").split()
    compiled_name, *compiled_digests = output(script, STREAMAUC_KERNEL="compiled").split()
    assert (numpy_name, compiled_name) == ("numpy", "compiled")
    assert numpy_digests == compiled_digests
    assert len(set(numpy_digests)) >= 20
