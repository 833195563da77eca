"""Takes one model out of a comparison, as a state whose intervals allow for the clusters."""

from streamauc._accumulators.binary.state import BinaryState, ComparedModel
from streamauc._accumulators.classes.state import ColumnTables
from streamauc._accumulators.comparison.dependence import dependence_of
from streamauc._accumulators.comparison.of_classes.state import ClassComparisonState
from streamauc._accumulators.comparison.resampling import Resampling
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._inputs.labels import BinaryLabels
from streamauc._metrics.delong import Interval


def binary_model(state: ComparisonState, labels: BinaryLabels, model: int) -> BinaryState:
    """Return a model of two classes."""
    plain = BinaryState(state.settings.of_table(), state.table(model))
    if not (state.clustered or plain.table.weighted):
        return plain
    return _compared(plain, state, Resampling(state, labels, "auc"), model)


def class_model(state: ClassComparisonState, labels: BinaryLabels, model: int) -> ColumnTables:
    """Return a model of several classes or labels."""

    def with_clusters(number: int, plain: BinaryState) -> BinaryState:
        column = state.column(number)
        resampling = Resampling(column, labels, "auc", finer_tables={model: plain.table})
        return _compared(plain, column, resampling, model)

    if not state.clustered:
        return state.models[model]
    return state.models[model].of_comparison(with_clusters)


def _compared(
    plain: BinaryState, state: ComparisonState, of_auc: Resampling, model: int
) -> ComparedModel:
    """Return a model's rows, with the noise that its comparison shows."""

    def interval(level: float) -> Interval:
        estimate = of_auc.interval(model, level)
        return Interval(estimate.lower, estimate.upper)

    dependence = dependence_of(state, model, plain.table)
    return ComparedModel(plain.settings, plain.table, interval, dependence, state.clustered)
