"""The figures of each multilabel row, across its labels."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamauc import _kernel
from streamauc._arrays import Floats
from streamauc._buckets import problems
from streamauc._buckets.rows import Rows, joined
from streamauc._kernel import threads
from streamauc._metrics import auc
from streamauc._metrics.figures import AUC, AVERAGE_PRECISION

PER_ROW = (AUC, AVERAGE_PRECISION)

_SCORES_AT_ONCE = 1 << 17


def per_row(pieces: Sequence[Rows]) -> Floats:
    """Give the values of each figure in `PER_ROW`, for all these rows in their order."""
    parts: list[list[Rows]] = [[]]
    for rows in pieces:
        if sum(earlier.scores.size for earlier in parts[-1]) >= _SCORES_AT_ONCE:
            parts.append([])
        parts[-1].append(rows)
    count = threads.worth(sum(rows.scores.size for rows in pieces))
    return np.concatenate(threads.run(_values, parts, count), axis=1)


def _values(pieces: Sequence[Rows]) -> Iterator[Floats]:
    rows = joined(pieces)
    if rows.entry_weights is None and (ranked := _kernel.rank_labels(rows)):
        yield np.stack([auc.of_pairs(ranked[0]).value, ranked[1]])
    else:
        stack = problems.per_row(rows)
        yield np.stack([figure.formula(stack).value for figure in PER_ROW])
