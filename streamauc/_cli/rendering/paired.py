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

    def of_part(self, sort: str, key: Any) -> ComparisonAccumulator | None:
        return self.parts[sort][key] if sort in self.parts else None


def interval(comparison: ComparisonAccumulator | None, model: Any, auc: float) -> dict[str, float]:
    """A model's interval, moved to be around an AUC that finer buckets may have given."""
    ends = [math.nan] * 2
    if comparison is not None:
        value, _, *ends = comparison.interval(model=model)
        ends = np.clip(np.add(ends, auc - value), 0, 1).tolist()
    return dict(zip(("ci_lower", "ci_upper"), ends, strict=True))


def worse_than_first(differences: list[dict[str, Any]]) -> list[str]:
    """A model passes unless it is worse beyond noise, or may be and the noise cannot be told."""
    if not differences:
        raise ValueError("--fail-if-worse needs several models of two classes, each a --score")
    found = []
    for row in differences:
        if (row["metric"], row["b"]) != ("auc", differences[0]["b"]):
            continue
        if row["upper"] < 0:
            text = f"the AUC is under that of {row['b']} by {-row['value']:.3g}, beyond noise"
            found.append(f"{row['a']}: {text}")
        elif math.isnan(row["upper"]) and not row["value"] >= 0:
            found.append(f"{row['a']}: these rows cannot show that it is no worse than {row['b']}")
    return found
