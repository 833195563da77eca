"""Refuses a column for each of two classes, where one score a row is expected.

Labels and scores of the same shape are flattened and pooled, which is right for a segmentation
mask. It is wrong for one-hot labels with both columns of `predict_proba`: each class's scores would
be ranked against the other's. Only the values can tell the two cases apart.
"""

import numpy as np

from streamauc._arrays import Array, Bools
from streamauc._inputs import scales
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import ROUNDING
from streamauc._sketch.rows import Rows

#: Scores that are logits do not sum to 1, so then the labels alone decide. It takes this many
#: one-hot pairs of them to refuse a batch.
_ONE_HOT_PAIRS = 4
#: A chunk after the first is checked only if it has this many pairs. A long batch may end in a few
#: pairs that look one-hot by chance.
_PAIRS_IN_LATER_CHUNK = 32


def check_not_two_columns(rows: Rows, chunk: Chunk, *, labelled: bool) -> None:
    """Raise an error if each pair of rows looks like the two classes of one sample.

    The rows were flattened from arguments whose last axis has length 2.
    """
    if not _has_enough_pairs(rows, chunk):
        return
    are_probabilities = _any_model_sums_to_one(rows)
    if labelled:
        has_two_columns = _are_one_hot(rows.truth, are_probabilities)
        remedy = "pass one column of the labels and the scores: y_true[:, 1] and y_score[:, 1]"
    else:
        has_two_columns = are_probabilities
        remedy = "pass one column, such as y_score[:, 1]"
    if has_two_columns:
        text = f"has a column for each of two classes; {remedy}. To pool them, flatten them"
        raise chunk.error("y_score", 0, text)


def check_not_one_sample(rows: Rows, chunk: Chunk) -> None:
    """Raise an error if rows that share one label look like the two classes of their samples."""
    if _has_enough_pairs(rows, chunk) and _any_model_sums_to_one(rows):
        text = (
            "has two scores that sum to 1, like a column for each of two classes; pass only the "
            "positive class's column, such as y_score[..., 1]. If they are two rows, pass a label "
            "for each"
        )
        raise chunk.error("y_score", 0, text)


def _has_enough_pairs(rows: Rows, chunk: Chunk) -> bool:
    """Say whether the rows come in whole pairs, and in enough of them to judge."""
    least_pairs = 1 if chunk.start == 0 else _PAIRS_IN_LATER_CHUNK
    return len(rows) // 2 >= least_pairs and _are_whole_pairs(chunk, len(rows))


def _any_model_sums_to_one(rows: Rows) -> bool:
    """Say whether the pairs of scores sum to 1. A comparison has such pairs for each model."""
    scores = rows.scores.reshape(len(rows) // 2, 2, -1)
    return any(_sum_to_one(scores[:, :, model]) for model in range(scores.shape[2]))


def _are_whole_pairs(chunk: Chunk, size: int) -> bool:
    """Say whether the `size` values that were not dropped still come in their pairs."""
    if chunk.kept is None:
        return True
    return size % 2 == 0 and np.array_equal(chunk.kept[0::2] // 2, chunk.kept[1::2] // 2)


def _sum_to_one(pairs: Array) -> bool:
    """Say whether every pair of scores is two probabilities that sum to 1, or their logs."""
    with np.errstate(over="ignore", invalid="ignore"):
        near_one = np.abs(pairs.sum(axis=1) - 1) <= ROUNDING
    return bool(near_one.all() or scales.are_logs(pairs).all())


def _are_one_hot(positive: Bools, are_probabilities: bool) -> bool:
    """Say whether every pair of labels has one positive, and that this is unlikely to be chance."""
    first = positive[0::2]
    second = positive[1::2]
    if not (first != second).all():
        return False
    # Ranking pairs, whose positive always comes first or always second, are meant to be pooled.
    are_varied = len(first) >= _ONE_HOT_PAIRS and first.any() and second.any()
    return bool(are_probabilities or are_varied)
