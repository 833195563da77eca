"""Makes states of the template's kind out of the counts by fold, with the folds weighted anew."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import numpy as np

from streamauc._accumulators.classes.multiclass import MulticlassState
from streamauc._accumulators.classes.multilabel import MultilabelState
from streamauc._accumulators.classes.state import ColumnTables
from streamauc._accumulators.comparison.of_classes.folds import ClassFolds
from streamauc._accumulators.comparison.of_classes.settings import is_multiclass, template_settings
from streamauc._arrays import Floats
from streamauc._metrics.per_row import PER_ROW, RowMean
from streamauc._sketch.class_pairs import ClassPairs, sum_class_pairs
from streamauc._sketch.table import Table

#: The tables of so many replicates are made at a time.
_AT_ONCE = 8


def replicate_states(
    folds: ClassFolds, model: int, weightings: Floats, *, with_tables: bool
) -> Iterator[ColumnTables]:
    """Yield a model's state under each weighting, which has a factor for every fold.

    Without tables the states are far quicker to make, but have only what `RowSums` has.
    """
    columns = folds.columns if with_tables else []
    for start in range(0, len(weightings), _AT_ONCE):
        block = weightings[start : start + _AT_ONCE]
        by_column = [column.replicates(model, block[:, column.unit_keys]) for column in columns]
        for factors in block:
            yield weighted_state(folds, model, factors, map(next, by_column))


def weighted_state(
    folds: ClassFolds, model: int, factors: Floats, tables: Iterable[Table]
) -> ColumnTables:
    """Return a model's state with these tables, and with its other sums weighted by fold."""
    settings = template_settings(folds.settings)
    rows = max(column.rows for column in folds.columns)
    sums = folds.row_sums[model]
    amounts = factors @ sums.amounts
    if is_multiclass(folds.settings):
        classes = MulticlassState(settings).with_tables(tables, rows)
        fold_numbers, true = np.divmod(sums.pairs.true, len(folds.columns))
        counts = sums.pairs.counts * factors.take(fold_numbers)
        classes.pairs = sum_class_pairs([ClassPairs(true, sums.pairs.predicted, counts)])
        classes.ranks = amounts
        return classes

    labels = MultilabelState(settings).with_tables(tables, rows)
    labels.row_means = {}
    for metric, (weight, total) in zip(PER_ROW, amounts.reshape(-1, 2), strict=True):
        mean = RowMean(rows, Fraction(weight), Fraction(total)) if weight else RowMean()
        labels.row_means[metric.name] = mean
    return labels
