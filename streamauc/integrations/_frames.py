"""What the cluster engines share: which columns feed an accumulator, and how."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamauc import (
    Accumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
    ScoreAccumulator,
    TimeWindow,
)
from streamauc._inputs.columns import check_names
from streamauc._warnings import quietly

_COLUMNS = MulticlassAccumulator | MultilabelAccumulator | ComparisonAccumulator
_KEYS = ("groups", "clusters")


class Job:
    """Travels to the workers. It holds no row, and is never changed, so a task may be retried."""

    def __init__(
        self, template: Any, label: Any, score: Any, weight: Any, by: Any, time: Any, cluster: Any
    ) -> None:
        if not isinstance(template, Accumulator):
            raise TypeError(
                f"accumulator must be an empty one, such as BinaryAccumulator(), not {template!r}"
            )
        self._template = template.copy()
        if _has_rows(template):
            raise ValueError(
                "accumulator has rows, which each partition would count again; pass an empty one, "
                "and merge the result with this"
            )
        if time is not None and not isinstance(template, TimeWindow):
            raise ValueError("time= needs a TimeWindow; pass one, or leave it out")
        template = template.of if isinstance(template, TimeWindow) else template
        if (by is not None) != isinstance(template, GroupedAccumulator):
            raise ValueError("by= and a GroupedAccumulator go together; pass both or neither")
        template = template.of if isinstance(template, GroupedAccumulator) else template
        if (label is None) != isinstance(template, ScoreAccumulator):
            raise ValueError("pass label=None for a ScoreAccumulator, and a column for any other")
        if cluster is not None and not isinstance(template, ComparisonAccumulator):
            raise ValueError("cluster= needs a ComparisonAccumulator; pass one, or leave it out")
        if isinstance(score, Mapping) and isinstance(template, ComparisonAccumulator):
            if set(score) != set(template):
                raise ValueError(f"score must have a column for each of {list(template)!r:.200}")
            score = [score[model] for model in template]
        elif isinstance(score, list | tuple) and isinstance(template, _COLUMNS):
            check_names(list(map(str, score)), "score", tuple(template))
        for name, chosen in (("label", label), ("weight", weight)):
            if isinstance(chosen, list | tuple) and isinstance(template, _COLUMNS):
                check_names(list(map(str, chosen)), name, tuple(template))

        #: The columns to select. Each argument of `update` is one of them, or a list of several.
        self.columns: list[Any] = []
        self._places: dict[str, int | range] = {}
        given = {
            "label": label,
            "score": score,
            "sample_weight": weight,
            "groups": by,
            "timestamp": time,
            "clusters": cluster,
        }
        for role, chosen in given.items():
            first = len(self.columns)
            if isinstance(chosen, list | tuple):
                wide = role in ("label", "score") and isinstance(template, _COLUMNS)
                wide |= role == "sample_weight" and isinstance(template, MultilabelAccumulator)
                if not wide and role not in _KEYS:
                    raise ValueError(
                        f"{chosen!r:.100} must be one column; only by=, cluster=, and the columns "
                        "of several classes, labels or models, can be several"
                    )
                self.columns += chosen
                self._places[role] = range(first, len(self.columns))
            elif chosen is not None:
                self.columns.append(chosen)
                self._places[role] = first

    def start(self) -> Any:
        return self._template.copy()

    def feed(self, accumulator: Any, column: Callable[[int], Any]) -> None:
        """Add a batch. `column` gives its values for each place in `columns`."""
        values: dict[str, Any] = {}
        for role, at in self._places.items():
            if isinstance(at, int):
                values[role] = column(at)
            else:
                several = tuple(map(column, at))
                values[role] = several if role in _KEYS else np.stack(several, axis=1)
        given = [values.pop(role) for role in ("label", "score") if role in values]
        accumulator.update(*given, **values)


def _has_rows(accumulator: Any) -> bool:
    """A window may have been advanced without rows, and its `n` counts only those in its span."""
    if not isinstance(accumulator, TimeWindow):
        return bool(accumulator.n)
    counts = quietly(accumulator.summary)
    return bool(accumulator.n or counts["delayed"] or counts["aged_out"] or counts["late"])


def has_nulls(name: object) -> ValueError:
    return ValueError(f"the column {name!r} has nulls; drop those rows, or fill them in, first")


def uneven(name: object) -> ValueError:
    return ValueError(f"the column {name!r} has lists of unequal lengths; each needs every class")
