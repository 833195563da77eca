"""Reads real predictions whose metrics are published. A test is skipped where they are absent."""

from pathlib import Path

import pandas as pd
import pytest

DATA = Path(__file__).parents[2] / "shared" / "data"


def path_of(name):
    """Return the path of a data file, or skip the test."""
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in ../shared/data")
    return DATA / name


def read(name):
    """Return a CSV file as a data frame, or skip the test."""
    return pd.read_csv(path_of(name))
