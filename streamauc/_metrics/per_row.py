"""The figures of each multilabel row, across its labels."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamauc._arrays import Floats
from streamauc._metrics import auc
from streamauc._metrics.registry import AUC, AVERAGE_PRECISION
from streamauc._sketch import kernel, problems
from streamauc._sketch.kernel import threads
from streamauc._sketch.rows import Rows, joined

PER_ROW = (AUC, AVERAGE_PRECISION)

_SCORES_AT_ONCE = 1 << 17


def per_row(chunks: Sequence[Rows]) -> Floats:
    """Give the values of each metric in `PER_ROW`, for all these rows in their order."""
    parts: list[list[Rows]] = [[]]
    for rows in chunks:
        if sum(earlier.scores.size for earlier in parts[-1]) >= _SCORES_AT_ONCE:
            parts.append([])
        parts[-1].append(rows)
    count = threads.worth(sum(rows.scores.size for rows in chunks))
    return np.concatenate(threads.run(_values, parts, count), axis=1)


def _values(chunks: Sequence[Rows]) -> Iterator[Floats]:
    rows = joined(chunks)
    if rows.entry_weights is None and (ranked := kernel.rank_labels(rows)):
        yield np.stack([auc.of_pairs(ranked[0]).value, ranked[1]])
    else:
        stack = problems.per_row(rows)
        yield np.stack([metric.formula(stack).value for metric in PER_ROW])
