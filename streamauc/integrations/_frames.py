"""What the cluster engines share: which columns feed an accumulator, and how."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from streamauc._accumulators.base import Accumulator
from streamauc._accumulators.columns import ColumnAccumulator
from streamauc._accumulators.grouped import GroupedAccumulator
from streamauc._inputs.matrices import check_names


class Job:
    """Travels to the workers. It holds no row, and is never changed, so a task may be retried."""

    def __init__(self, template: Any, label: Any, score: Any, weight: Any, by: Any) -> None:
        if not isinstance(template, Accumulator):
            raise TypeError(
                f"accumulator must be an empty one, such as BinaryAccumulator(), not {template!r}"
            )
        self._template = template.copy().reset()
        if template != self._template:
            raise ValueError(
                "accumulator has rows, which each partition would count again; pass an empty one, "
                "and merge the result with this"
            )
        if (by is not None) != isinstance(template, GroupedAccumulator):
            raise ValueError("by= and a GroupedAccumulator go together; pass both or neither")

        #: The columns to select. Each argument of `update` is one of them, or a list of several.
        self.columns: list[Any] = []
        self._places: dict[str, int | range] = {}
        given = {"label": label, "score": score, "sample_weight": weight, "groups": by}
        for role, chosen in given.items():
            first = len(self.columns)
            if isinstance(chosen, list | tuple):
                if role not in ("label", "score") or not isinstance(template, ColumnAccumulator):
                    raise ValueError(
                        f"{chosen!r:.100} must be one column; only the label and score of a "
                        "multiclass or multilabel accumulator can be several"
                    )
                check_names(list(map(str, chosen)), role, tuple(template))
                self.columns += chosen
                self._places[role] = range(first, len(self.columns))
            elif chosen is not None:
                self.columns.append(chosen)
                self._places[role] = first

    def start(self) -> Any:
        return self._template.copy()

    def feed(self, accumulator: Any, column: Callable[[int], Any]) -> None:
        """Add a batch. `column` gives its values for each place in `columns`."""
        values = {
            role: column(at) if isinstance(at, int) else np.stack(list(map(column, at)), axis=1)
            for role, at in self._places.items()
        }
        accumulator.update(values.pop("label"), values.pop("score"), **values)


def has_nulls(name: object) -> ValueError:
    return ValueError(f"the column {name!r} has nulls; drop those rows, or fill them in, first")


def uneven(name: object) -> ValueError:
    return ValueError(f"the column {name!r} has lists of unequal lengths; each needs every class")
