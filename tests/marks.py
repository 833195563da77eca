"""Leaves most cases of a long test to the full run, and keeps a few in the quick one."""

import pytest


def mostly_slow(cases, *, quick, name=str):
    """Return the cases for `parametrize`. All are marked slow but those named in `quick`."""
    assert set(quick) <= {name(case) for case in cases}
    return [
        pytest.param(case, id=name(case), marks=() if name(case) in quick else pytest.mark.slow)
        for case in cases
    ]
