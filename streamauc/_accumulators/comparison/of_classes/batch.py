"""Reads batches in which each model has a score for each class or label."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._accumulators.base.stateful import KINDS
from streamauc._accumulators.comparison.batch import ClusteredBatch, scores_by_name
from streamauc._accumulators.comparison.of_classes.settings import template_settings
from streamauc._inputs.batch import Batch
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column
from streamauc._inputs.settings import Settings
from streamauc._messages import InputError, say
from streamauc._sketch.rows import Rows


class ClassComparisonBatch(ClusteredBatch):
    """The template's batch for each model, all with the same labels and weights.

    The scores of its rows have the shape (rows, models, columns). Any further column of the
    template's rows has the models on its second axis too.
    """

    pools_scores = False

    def __init__(
        self,
        settings: Settings,
        y_true: Any,
        y_score: Any,
        sample_weight: Any = None,
        *,
        clusters: Any = None,
        class_axis: int | None = None,
    ) -> None:
        models = settings["models"]
        template = template_settings(settings)
        #: Each model's batch. The weights are theirs, since each entry may have one.
        self.parts: list[Batch] = [
            KINDS[template.kind]._BATCH(
                template, y_true, scores, sample_weight, class_axis=class_axis
            )
            for scores in _of_each_model(y_score, models)
        ]
        first = self.parts[0]
        self.truth = first.truth
        self.scores = first.scores
        self.step = max(first.step // len(models), 1)
        super().__init__(settings, first.rows, None, clusters)

    def columns(self) -> list[Column]:
        of_parts = [column for part in self.parts for column in part.columns()]
        return [*super().columns(), *of_parts]

    def with_columns(self, replacements: Mapping[Column, Column]) -> Batch:
        batch = super().with_columns(replacements)
        assert isinstance(batch, ClassComparisonBatch)
        batch.parts = [part.with_columns(replacements) for part in self.parts]
        return batch

    @property
    def score_count(self) -> int:
        return self.scores.size * len(self.parts)

    def read(self, chunk: Chunk) -> Rows:
        by_model = []
        for model, part in zip(self.settings["models"], self.parts, strict=True):
            # Each part drops the same rows, since only the labels and the weights decide that.
            chunk_of_part = replace(chunk)
            part.context = self.context
            part._find_keys = self._find_keys
            try:
                by_model.append(part.read(chunk_of_part))
            except InputError as error:
                if error.argument == "y_score":
                    text = "for the model {model!r}, {problem}"
                    error.args = (say(text, model=model, problem=error.args[0]),)
                raise
            self.context = part.context
        chunk.kept = chunk_of_part.kept

        first = by_model[0]
        scores = np.stack([rows.scores for rows in by_model], axis=1)
        rows = Rows(scores, first.truth, first.weights)
        for name in first.extra or ():
            rows = rows.with_column(name, np.stack([each.column(name) for each in by_model], 1))
        return self.with_clusters(rows, chunk)


def _of_each_model(y_score: Any, models: tuple[Any, ...]) -> list[Any]:
    """Return each model's matrix of scores. That of a lone model may come without its name."""
    if isinstance(y_score, Mapping):
        return scores_by_name(y_score, models)
    if len(models) > 1:
        raise ValueError(
            f"y_score is a {type(y_score).__name__}; for several classes or labels, pass a dict "
            f"with a matrix of scores for each of {list(models)!r:.200}"
        )
    return [y_score]
