"""Reads batches with several models' scores for the same rows, and perhaps their clusters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._arrays import Array
from streamauc._inputs.batch import Batch
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column, Shape, alike, check_shapes, names_of
from streamauc._inputs.hashing import hashes_of
from streamauc._inputs.key_limits import KnownKeys
from streamauc._inputs.keys import group_columns, group_keys
from streamauc._inputs.labels import canonical
from streamauc._inputs.numbers import as_scores
from streamauc._inputs.settings import Settings
from streamauc._sketch.key_arrays import key_array
from streamauc._sketch.rows import Rows

#: The ways in which rows can come. A cluster's number and its text would get different folds.
CLUSTERINGS = (
    "no clusters",
    "integer clusters",
    "text clusters",
    "tuple clusters",
    "time or interval clusters",
)
_PIECE_VALUES = 1 << 17


class PairedBatch(Batch):
    """Beside each row go its cluster's `hash`, and its `clustering` as a place in `CLUSTERINGS`."""

    def __init__(
        self,
        settings: Settings,
        y_true: Any,
        y_score: Any,
        sample_weight: Any = None,
        *,
        clusters: Any = None,
    ) -> None:
        models = settings["models"]
        self.truth, self.step = Column(y_true, "y_true"), max(_PIECE_VALUES // len(models), 1)
        #: One for each model, unless `scores` has them all.
        self._each = [Column(own, "y_score") for own in _by_name(y_score, models)]
        self.scores = self._each[0] if self._each else Column(y_score, "y_score")
        for model, column in zip(models, self._each, strict=False):
            check_shapes(self.truth, Shape(f"y_score[{model!r}]", column.shape))
        shape = self.scores.shape
        if not self._each and not (
            alike((*self.truth.shape, len(models)), shape)
            and (len(models) == 1 or shape[-1] in (0, len(models)))
        ):
            raise ValueError(
                f"y_score has shape {shape} but y_true has shape {self.truth.shape}; pass a dict "
                f"of scores by model, or a column for each of {list(models)!r:.200}"
            )
        self._clusters = [] if clusters is None else group_columns(clusters, self.truth, "clusters")
        super().__init__(settings, self.truth, sample_weight)

    def columns(self) -> list[Column]:
        return [*super().columns(), *self._each, *self._clusters]

    def read(self, chunk: Chunk) -> Rows:
        labels, weights = self.read_truth(chunk)
        positive, width = self.positives(labels, chunk), len(self.settings["models"])
        each = [chunk.of(column) for column in self._each] or chunk.of(self.scores, width).T
        scores = np.stack([self._checked(own, place, chunk) for place, own in enumerate(each)], 1)
        if len(labels) == 0:
            return Rows(scores, positive)
        if self._clusters:
            keys = group_keys(self._clusters, chunk, len(labels))
            clustering = {int: 1, str: 2, tuple: 3}.get(type(keys.item(0)), 4)
        else:
            # Taking turns would fall in step with periodic rows, and their contents may repeat.
            keys, clustering = (
                np.arange(self.counted, self.counted + len(labels), dtype=np.int64),
                0,
            )
        self._check_alike(CLUSTERINGS[clustering])
        extra: dict[str, Array] = {
            "hash": hashes_of(keys),
            "clustering": np.full(len(keys), clustering, np.int8),
        }
        return Rows(scores, positive, weights, extra)

    def _checked(self, values: Array, place: int, chunk: Chunk) -> Array:
        return as_scores(values, replace(chunk, column=place))

    def _check_alike(self, clustering: str) -> None:
        context = self.context
        known = context.keys.get("clusterings")
        before = known.keys if known else self._find_keys("clusterings", context.newest)
        if len(before) and before[0] != clustering:
            remedy = self.settings.key_limits["clusterings"].when_full
            raise ValueError(f"this batch has {clustering} after rows with {before[0]}, {remedy}")
        if not known:
            known = KnownKeys(key_array([clustering]), clustering)
            self.context = context._replace(keys={**context.keys, "clusterings": known})


def _by_name(y_score: Any, models: tuple[Any, ...]) -> list[Any]:
    """Each model's scores, if they come as a dict or a data frame with the models' names."""
    if isinstance(y_score, Mapping):
        given = {canonical(name): scores for name, scores in y_score.items()}
        if given.keys() == set(models):
            return [given[model] for model in models]
        found = list(y_score)
    elif (columns := getattr(y_score, "column_names", getattr(y_score, "columns", None))) is None:
        return []
    elif sorted(found := list(map(str, columns))) == sorted(map(str, models)):
        keys = dict(zip(found, columns, strict=True))
        return [y_score[keys[str(model)]] for model in models]
    elif not names_of(y_score):
        return []
    raise ValueError(
        f"y_score has the names {found!r:.200}; pass scores for just the models "
        f"{list(models)!r:.200}"
    )
