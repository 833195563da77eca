"""A tiny table of predictions, which the tests of reading save in many ways."""

import numpy as np
import pandas as pd
from command import run

import streamauc

ROWS = "0,0.2\n1,0.3\n0,0.6\n1,0.9\n"
CLEAN = "label,score\n" + ROWS
FRAME = pd.DataFrame({"label": [0, 1, 0, 1], "score": [0.2, 0.3, 0.6, 0.9]})
LABELS = FRAME.label.to_numpy()
#: The probability of each of the two classes. Either gives an AUC of 0.75 for its class.
MATRIX = np.column_stack([1 - FRAME.score, FRAME.score])
EXPECTED = streamauc.BinaryAccumulator().update(FRAME.label, FRAME.score)


def saved_state(*arguments, **options):
    """Run a report, and return the accumulator that it has filled."""
    run("report", *arguments, "--save", "state", **options)
    return streamauc.load("state")
