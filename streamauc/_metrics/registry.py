"""The table of figures, from which summaries, histories, Prometheus, JSON and the page come."""

from collections.abc import Callable
from types import MappingProxyType
from typing import NamedTuple

from streamauc._metrics import auc, average_precision, rates, thresholds
from streamauc._metrics.bounds import Bounded
from streamauc._sketch.kernel.interface import PairSums
from streamauc._sketch.table import Table


class Metric(NamedTuple):
    """A number up to 1 that a table gives, with its bounds."""

    #: Its key in a summary.
    name: str
    #: What people call it, as in mid-sentence.
    title: str
    formula: Callable[[Table], Bounded]
    #: The half-width past which a result is warned of.
    wide: float
    #: Whether it is undefined without negatives. It always is without positives.
    needs_negatives: bool = True
    #: Whether summaries give its bounds too.
    shows_bounds: bool = False
    #: Whether the formula takes a `Table.stack`, which makes many small groups quick.
    takes_stacks: bool = False
    #: The formula again, if all that it needs of a table is the sums that the kernel keeps.
    of_pairs: Callable[[PairSums], Bounded] | None = None
    #: The least that it can be.
    least: float = 0.0


AUC = Metric(
    "auc", "AUC", auc.auc, 0.001, shows_bounds=True, takes_stacks=True, of_pairs=auc.of_pairs
)
AVERAGE_PRECISION = Metric(
    "average_precision",
    "average precision",
    average_precision.average_precision,
    0.005,
    needs_negatives=False,
    takes_stacks=True,
)
KS = Metric("ks", "KS statistic", thresholds.ks, 0.0025)
GINI = Metric("gini", "Gini coefficient", auc.gini, 2 * AUC.wide, least=-1.0)
EER = Metric("eer", "equal error rate", rates.equal_error_rate, 0.001)

#: Those that are reported unasked.
METRICS = (AUC, AVERAGE_PRECISION)
#: Those that can be asked for by name.
BY_NAME = MappingProxyType({metric.name: metric for metric in (*METRICS, KS, GINI, EER)})
#: What people call each metric in a summary, by its key.
FIGURE_TITLES = MappingProxyType({metric.name: metric.title for metric in METRICS})
