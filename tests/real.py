"""Real predictions with known figures, where they lie beside the project."""

from pathlib import Path

import pandas as pd
import pytest

DATA = Path(__file__).parents[2] / "shared" / "data"


def path_of(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in ../shared/data")
    return DATA / name


def read(name):
    return pd.read_csv(path_of(name))
