"""A table's main figures together, for those who report them without warnings."""

from streamauc._arrays import Floats
from streamauc._buckets.table import Table
from streamauc._metrics import delong
from streamauc._metrics.auc import auc
from streamauc._metrics.average_precision import average_precision

FIGURES = (
    *("n", "positives", "negatives", "auc", "auc_lower", "auc_upper"),
    *("ci_lower", "ci_upper", "average_precision"),
)


def main_figures(table: Table, squares: Floats, level: float) -> dict[str, float]:
    area = auc(table)
    interval = delong.interval(area.value, delong.auc_variance(table, squares), level, least=0.0)
    sizes = table.rows, table.pos.sum().item(), table.neg.sum().item()
    values = *sizes, area.value, *area.bounds, *interval, average_precision(table).value
    return dict(zip(FIGURES, values, strict=True))
