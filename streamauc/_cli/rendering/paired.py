"""What a report takes from comparisons: the differences between models, and honest intervals."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamauc import FIGURE_TITLES, ComparisonAccumulator, GroupedAccumulator

#: With more models than this, each is set against the first alone.
_MOST_FOR_ALL_PAIRS = 10
#: The p value that goes with a 95% interval.
_SIGNIFICANT = 0.05
#: With fewer rows than this of a class, a test would pass nearly any model.
_FEWEST_TO_TEST = 5


@dataclass
class Paired:
    overall: ComparisonAccumulator
    #: Whether its intervals replace those that take rows to be independent.
    clustered: bool
    #: If so, a comparison for each "group" and each "time", while those are not too many.
    parts: dict[str, GroupedAccumulator] = field(default_factory=dict)

    def differences(self) -> list[dict[str, Any]]:
        """Each later model's figures, less each earlier one's."""
        models: list[Any] = list(self.overall)
        pairs = list(itertools.combinations(models, 2))
        pairs = pairs if len(models) <= _MOST_FOR_ALL_PAIRS else pairs[: len(models) - 1]
        return [
            {"a": a, "b": b, "metric": metric} | self.overall.difference(a, b, metric)._asdict()
            for metric in FIGURE_TITLES
            for b, a in pairs
        ]

    def within(self, sort: str, row: dict[str, Any], model: Any) -> dict[str, float]:
        """A model's interval in one group or period, around the AUC of the row's finer buckets."""
        if sort not in self.parts:
            return {"ci_lower": math.nan, "ci_upper": math.nan}
        found = self.parts[sort][row[sort]].interval(model=model)
        ends = np.array([found.lower, found.upper]) + (row["auc"] - found.value)
        lower, upper = ends.clip(0, 1).tolist()
        return {"ci_lower": lower, "ci_upper": upper}


def interval(comparison: ComparisonAccumulator, model: Any) -> dict[str, float]:
    """A model's interval, which allows for the clusters."""
    found = comparison.interval(model=model)
    return {"ci_lower": found.lower, "ci_upper": found.upper}


def beyond_noise(difference: dict[str, Any]) -> bool:
    """With few positives the interval is widened, so it and the p value must both say so."""
    one_sided = difference["lower"] > 0 or difference["upper"] < 0
    return bool(one_sided and difference["p_value"] < _SIGNIFICANT)


def is_untested(difference: dict[str, Any]) -> bool:
    """Whether the rows are too few for a p value or an interval."""
    return math.isnan(difference["p_value"]) or math.isnan(difference["upper"])


def worse_than_first(differences: list[dict[str, Any]], rarer_rows: float) -> list[str]:
    """A model passes unless it is worse beyond noise, or may be and the noise cannot be told.

    `rarer_rows` is the effective number of rows in the smaller class.
    """
    if not differences:
        raise ValueError("--fail-if-worse needs several models of two classes, each a --score")
    found = []
    for row in differences:
        if (row["metric"], row["b"]) != ("auc", differences[0]["b"]):
            continue
        if row["value"] < 0 and beyond_noise(row):
            text = f"the AUC is under that of {row['b']} by {-row['value']:.3g}, beyond noise"
            found.append(f"{row['a']}: {text}")
        elif (is_untested(row) or rarer_rows < _FEWEST_TO_TEST) and not row["value"] >= 0:
            found.append(f"{row['a']}: these rows cannot show that it is no worse than {row['b']}")
    return found
