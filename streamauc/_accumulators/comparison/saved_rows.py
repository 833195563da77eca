"""Rows with a score for each model, as part of a saved state."""

import numpy as np

from streamauc._format.container import Tree
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.numbers import as_weights
from streamauc._sketch.rows import Rows


def encode_rows(rows: Rows) -> Tree:
    return {"scores": rows.scores, "positive": rows.truth.view(np.uint8), "weights": rows.weights}


def decode_rows(tree: Tree, models: int) -> Rows:
    scores, positive, weights = tree["scores"], tree["positive"], tree["weights"]
    if not (
        (positive.dtype, positive.ndim) == (np.uint8, 1)
        and (scores.dtype, scores.shape) == (np.float64, (len(positive), models))
        and (weights is None or (weights.dtype, weights.shape) == (np.float64, positive.shape))
    ):
        raise ValueError("the rows' parts do not fit together")
    if np.isnan(scores).any() or (positive > 1).any():
        raise ValueError("a row is impossible")
    if weights is not None and not as_weights(weights, Chunk()).all():
        raise ValueError("a row has no weight")
    return Rows(scores + 0.0, positive.view(bool), weights)
