"""Updating from inside a jitted step. The checks are in `scripts/jax_steps.py`."""

import pytest
from processes import output


@pytest.mark.slow
def test_the_recipe_counts_each_row_once_wherever_the_page_says_so():
    pytest.importorskip("jax")
    assert "passed" in output("tests/scripts/jax_steps.py")
