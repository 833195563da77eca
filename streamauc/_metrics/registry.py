"""The list of metrics, from which summaries, histories, Prometheus, JSON and the page are made.

To add a metric, write its formula as a function of a `Table`, and give it a `Metric` here.
"""

from collections.abc import Callable
from types import MappingProxyType
from typing import NamedTuple

from streamauc._metrics import auc, average_precision, separation
from streamauc._metrics.bounds import BoundedValue
from streamauc._sketch.kernel.interface import PairSums
from streamauc._sketch.table import Table


class Metric(NamedTuple):
    """A metric's formula, and what the library must know of it. No metric may exceed 1."""

    #: Its key in a summary.
    name: str
    #: What people call it, as written in the middle of a sentence.
    title: str
    formula: Callable[[Table], BoundedValue]
    #: A result whose bounds have a half-width above this comes with a warning.
    wide: float
    #: Whether it is undefined without negatives. Every metric is undefined without positives.
    needs_negatives: bool = True
    #: Whether summaries give its bounds too.
    shows_bounds: bool = False
    #: Whether the formula also takes many small tables at once (`Table.stack`), which is quicker.
    takes_stacks: bool = False
    #: The metric from the kernel's sums of pairs, if it needs no more of a table than those.
    of_pairs: Callable[[PairSums], BoundedValue] | None = None
    #: The least that it can be.
    least: float = 0.0


AUC = Metric(
    name="auc",
    title="AUC",
    formula=auc.auc,
    wide=0.001,
    shows_bounds=True,
    takes_stacks=True,
    of_pairs=auc.of_pairs,
)
AVERAGE_PRECISION = Metric(
    name="average_precision",
    title="average precision",
    formula=average_precision.average_precision,
    wide=0.005,
    needs_negatives=False,
    takes_stacks=True,
)
KS = Metric(name="ks", title="KS statistic", formula=separation.ks, wide=0.0025)
GINI = Metric(
    name="gini", title="Gini coefficient", formula=auc.gini, wide=2 * AUC.wide, least=-1.0
)
EER = Metric(name="eer", title="equal error rate", formula=separation.equal_error_rate, wide=0.001)

#: The metrics that every summary has.
METRICS = (AUC, AVERAGE_PRECISION)
#: The metrics that can be asked for by name.
BY_NAME = MappingProxyType({metric.name: metric for metric in (*METRICS, KS, GINI, EER)})
#: What people call each metric in a summary, by its key.
FIGURE_TITLES = MappingProxyType({metric.name: metric.title for metric in METRICS})
