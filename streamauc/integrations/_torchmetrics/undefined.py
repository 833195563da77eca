"""Says why a metric is undefined, in the terms of a torchmetrics user.

The accumulators' own warnings suggest `pos_label`, which these metrics do not take. Here the usual
cause is a small batch, whose value is then logged in place of the epoch's.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from streamauc import BinaryAccumulator, UndefinedMetricWarning
from streamauc._warnings import warn

#: A warning names at most this many classes or labels.
_MOST_NAMED = 10
_BATCH_ADVICE = (
    "Logging each batch's value, as `self.log_dict(metrics(preds, target), on_epoch=True)` does, "
    "gives their mean, which is not the epoch's metric. Call `metrics.update(preds, target)`, and "
    "log the metric objects themselves with `self.log_dict(metrics)`"
)


def warn_undefined(metric: str, cause: str, *, is_one_batch: bool) -> None:
    """Warn that the named metric, or a part of it, is NaN."""
    if is_one_batch:
        message = f"{metric} of this batch is undefined, and so NaN: {cause}. {_BATCH_ADVICE}"
    else:
        message = f"{metric} is undefined, and so NaN: {cause}"
    warn(message, UndefinedMetricWarning)


def why_pool_is_undefined(accumulator: Any, *, needs_negatives: bool) -> str | None:
    """Say which rows a binary accumulator lacks, or all classes or labels together."""
    if not any(column.positives for column in each_column(accumulator)):
        return "there are no positive rows"
    if needs_negatives and not any(column.negatives for column in each_column(accumulator)):
        return "there are no negative rows"
    return None


def why_columns_are_undefined(
    accumulator: Any, *, needs_negatives: bool, with_names: bool
) -> str | None:
    """Say which rows some classes or labels lack.

    Without names the search ends at the first such column. The text is then also the same for
    every batch, so Python shows it only once.
    """
    undefined = (
        name
        for name, column in zip(accumulator, each_column(accumulator), strict=True)
        if not column.positives or (needs_negatives and not column.negatives)
    )
    names = list(itertools.islice(undefined, _MOST_NAMED + 1 if with_names else 1))
    if not names:
        return None
    listed = ""
    if with_names:
        listed = ", ".join(map(repr, names[:_MOST_NAMED]))
        listed = f" ({listed} and more)" if len(names) > _MOST_NAMED else f" ({listed})"
    rows = "no positive or no negative rows" if needs_negatives else "no positive rows"
    return f"some classes or labels{listed} have {rows}, and averages leave those out"


def each_column(accumulator: Any) -> Iterator[BinaryAccumulator]:
    """Yield the binary accumulator of each class or label. A binary one is its own only column."""
    if isinstance(accumulator, BinaryAccumulator):
        yield accumulator
    else:
        for name in accumulator:
            yield accumulator[name]
