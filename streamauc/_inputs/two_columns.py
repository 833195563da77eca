"""Refuses a column for each of two classes where one score a row is expected.

Labels and scores of one shape are pooled, as a mask should be. Pooling both columns of
`predict_proba` would rank each class's scores against the other's.
"""

import numpy as np

from streamauc._arrays import Array
from streamauc._inputs import scales
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import ROUNDING
from streamauc._sketch.rows import Rows

#: So many one-hot rows are seldom chance, even where the scores are logits and tell nothing.
_ONE_HOT_ROWS = 4
#: The end of a long batch is judged only if it has so many rows.
_MANY_ROWS = 32


def check_not_two_columns(rows: Rows, chunk: Chunk, *, labelled: bool) -> None:
    """Take the flat rows of a chunk whose arguments have a last axis of length 2."""
    count = len(rows) // 2
    # The short end of a long batch might fit by chance.
    if count == 0 or (chunk.start > 0 and count < _MANY_ROWS) or not _in_pairs(chunk, len(rows)):
        return
    pairs = rows.scores.reshape(count, 2, -1)
    found = any(_sum_to_one(pairs[:, :, model]) for model in range(pairs.shape[2]))
    remedy = "pass one column, such as y_score[:, 1]"
    if labelled:
        first, second = rows.truth[0::2], rows.truth[1::2]
        # Ranking pairs, whose positive always comes first or always second, are meant to be pooled.
        varied = count >= _ONE_HOT_ROWS and first.any() and second.any()
        found = bool((found or varied) and (first != second).all())
        remedy = "pass one column of the labels and the scores: y_true[:, 1] and y_score[:, 1]"
    if found:
        text = f"has a column for each of two classes; {remedy}. To pool them, flatten them"
        raise chunk.error("y_score", 0, text)


def _in_pairs(chunk: Chunk, size: int) -> bool:
    """Whether the values that were not dropped still make whole rows."""
    if chunk.kept is None:
        return True
    return size % 2 == 0 and np.array_equal(chunk.kept[0::2] // 2, chunk.kept[1::2] // 2)


def _sum_to_one(pairs: Array) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        plain = np.abs(pairs.sum(axis=1) - 1) <= ROUNDING
    return bool(plain.all() or scales.are_logs(pairs).all())
