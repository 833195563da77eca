"""The accumulators that a report fills."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamauc._accumulators.binary import BinaryAccumulator
from streamauc._accumulators.grouped import GroupedAccumulator
from streamauc._accumulators.multiclass import MulticlassAccumulator
from streamauc._accumulators.multilabel import MultilabelAccumulator
from streamauc._inputs import times

MAX_PERIODS = 10_000
_PERIOD_BUCKETS = 8192


@dataclass
class Model:
    name: str
    state: Any
    #: Which score column is its own, or None if all are.
    column: int | None = None
    #: Grouped by the number of each period, which lasts `every` microseconds.
    periods: GroupedAccumulator | None = None
    every: int = 0

    def update(self, batch: Any) -> None:
        scores = (
            np.stack(batch.scores, axis=1) if self.column is None else batch.scores[self.column]
        )
        groups = {} if batch.groups is None else {"groups": batch.groups}
        self.state.update(batch.labels, scores, batch.weights, **groups)
        if self.periods is not None:
            numbers = (batch.seconds * times.SECOND).round().astype(np.int64) // self.every
            try:
                self.periods.update(batch.labels, scores, batch.weights, groups=numbers)
            except ValueError:  # the rows themselves have just been accepted
                raise ValueError(f"there are over {MAX_PERIODS:,} periods; raise --every") from None

    def second_pass(self) -> Model:
        periods = None if self.periods is None else self.periods.second_pass()
        return replace(self, state=self.state.second_pass(), periods=periods)


def models_for(
    labels: list[str], scores: list[str], classes: list[Any] | None, options: Any
) -> list[Model]:
    """`labels` and `scores` are the names of columns."""
    settings = {"ignore_label": options.ignore_label, "thresholds": options.thresholds}
    if options.exact or options.max_buckets:
        settings["max_buckets"] = None if options.exact else options.max_buckets
    if classes or len(labels) > 1:
        if options.by or options.time:
            raise ValueError(
                "--by and --time need two classes; report one class or label at a time"
            )
        if classes:
            return [
                Model(
                    "multiclass",
                    MulticlassAccumulator(classes, softmax=options.softmax, **settings),
                )
            ]
        return [
            Model(
                "multilabel", MultilabelAccumulator(labels, pos_label=options.pos_label, **settings)
            )
        ]

    settings["pos_label"] = options.pos_label
    kind = GroupedAccumulator if options.by else BinaryAccumulator
    models = [Model(name, kind(**settings), column) for column, name in enumerate(scores)]
    for model in models if options.time else ():
        model.every = times.as_duration(
            86_400 if options.every is None else options.every, "--every"
        )
        limits = {"max_groups": MAX_PERIODS, "max_buckets": _PERIOD_BUCKETS}
        model.periods = GroupedAccumulator(**limits | settings)
    return models
