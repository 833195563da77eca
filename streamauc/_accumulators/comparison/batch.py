"""Reads batches with several models' scores for the same rows, and perhaps their clusters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamauc._arrays import Array
from streamauc._inputs.batch import Batch
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column, Shape, Shaped, check_shapes, names_of, shapes_match
from streamauc._inputs.hashing import hashes_of
from streamauc._inputs.key_limits import KnownKeys
from streamauc._inputs.keys import group_columns, group_keys
from streamauc._inputs.labels import canonical
from streamauc._inputs.numbers import as_scores
from streamauc._inputs.settings import Settings
from streamauc._sketch.key_arrays import key_array, plain_keys
from streamauc._sketch.rows import Rows

NO_CLUSTERS = "no clusters"
INTEGER_CLUSTERS = "integer clusters"
_OTHER_CLUSTERS = "time or interval clusters"
_CLUSTERINGS_BY_TYPE = {int: INTEGER_CLUSTERS, str: "text clusters", tuple: "tuple clusters"}
#: The sorts of cluster that rows can come with. They must not mix, since a cluster's number and
#: its text would go to different folds. These names are part of the saved format.
CLUSTERINGS = (NO_CLUSTERS, *_CLUSTERINGS_BY_TYPE.values(), _OTHER_CLUSTERS)

#: A chunk has about this many scores.
_CHUNK_VALUES = 1 << 17


class ClusteredBatch(Batch):
    """A comparison's batch, whose rows may have clusters.

    Its rows have two further columns. "hash" is that of the row's cluster, or else of the row's
    number. "clustering" is the place in `CLUSTERINGS` of the sort of cluster.
    """

    def __init__(self, settings: Settings, rows: Shaped, sample_weight: Any, clusters: Any) -> None:
        #: The columns whose values make each row's cluster, if the rows have clusters.
        self.clusters = [] if clusters is None else group_columns(clusters, rows, "clusters")
        super().__init__(settings, rows, sample_weight)

    def columns(self) -> list[Column]:
        return [*super().columns(), *self.clusters]

    def with_clusters(self, rows: Rows, chunk: Chunk) -> Rows:
        """Return a chunk's rows with the two further columns."""
        if len(rows) == 0:
            return rows
        if self.clusters:
            keys = plain_keys(group_keys(self.clusters, chunk, len(rows)))
            clustering = _CLUSTERINGS_BY_TYPE.get(type(keys.item(0)), _OTHER_CLUSTERS)
        else:
            # A row's fold comes from the hash of its number in the stream. Dealing rows out in turn
            # could match a cycle in the data, and a hash of the contents would join equal rows.
            keys = np.arange(self.counted, self.counted + len(rows), dtype=np.int64)
            clustering = NO_CLUSTERS
        self._check_like_earlier_rows(clustering)
        clusterings = np.full(len(keys), CLUSTERINGS.index(clustering), np.int8)
        return rows.with_column("hash", hashes_of(keys)).with_column("clustering", clusterings)

    def _check_like_earlier_rows(self, clustering: str) -> None:
        """Refuse a sort of cluster that differs from that of the earlier rows."""
        context = self.context
        known = context.keys.get("clusterings")
        earlier = known.keys if known else self._find_keys("clusterings", context.newest)
        if len(earlier) and earlier[0] != clustering:
            remedy = self.settings.key_limits["clusterings"].when_full
            raise ValueError(f"this batch has {clustering} after rows with {earlier[0]}, {remedy}")
        if not known:
            known = KnownKeys(key_array([clustering]), clustering)
            self.context = context._replace(keys={**context.keys, "clusterings": known})


class ComparisonBatch(ClusteredBatch):
    """A label of two classes, and a score for each model."""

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
        self.step = max(_CHUNK_VALUES // len(models), 1)
        self.truth = Column(y_true, "y_true")
        #: If the scores came by name, a column for each model. Otherwise `scores` has them all.
        self.named_scores = [
            Column(scores, "y_score") for scores in scores_by_name(y_score, models)
        ]
        if self.named_scores:
            self.scores = self.named_scores[0]
            self.share_one_label(self.scores.shape)
            for model, column in zip(models, self.named_scores, strict=True):
                check_shapes(self.truth, Shape(f"y_score[{model!r}]", column.shape))
        else:
            self.scores = Column(y_score, "y_score")
            if self.scores.shape[-1:] == (len(models),):
                self.share_one_label(self.scores.shape[:-1])
            self._check_matrix_shape(models)
        super().__init__(settings, self.truth, sample_weight, clusters)

    def _check_matrix_shape(self, models: tuple[Any, ...]) -> None:
        """Refuse an array of scores that lacks a row for each label or a column for each model."""
        shape = self.scores.shape
        fits_labels = shapes_match((*self.truth.shape, len(models)), shape)
        if not (fits_labels and (len(models) == 1 or shape[-1] in (0, len(models)))):
            raise ValueError(
                f"y_score has shape {shape} but y_true has shape {self.truth.shape}; pass a dict "
                f"of scores by model, or a column for each of {list(models)!r:.200}"
            )

    def columns(self) -> list[Column]:
        return [*super().columns(), *self.named_scores]

    @property
    def score_count(self) -> int:
        return self.truth.size * len(self.settings["models"])

    def read(self, chunk: Chunk) -> Rows:
        labels, weights = self.read_truth(chunk)
        is_positive = self.positives(labels, chunk)
        return self.with_clusters(Rows(self._read_scores(chunk), is_positive, weights), chunk)

    def _read_scores(self, chunk: Chunk) -> Array:
        """Return a chunk's checked scores, with a column for each model."""
        by_model: Any
        if self.named_scores:
            by_model = [chunk.read(column) for column in self.named_scores]
        else:
            by_model = chunk.read(self.scores, len(self.settings["models"])).T
        checked = [
            as_scores(scores, replace(chunk, column=model)) for model, scores in enumerate(by_model)
        ]
        return np.stack(checked, axis=1)


def scores_by_name(y_score: Any, models: tuple[Any, ...]) -> list[Any]:
    """Return each model's scores if they come as a dict or a data frame, or else an empty list."""
    if isinstance(y_score, Mapping):
        by_model = {canonical(name): scores for name, scores in y_score.items()}
        if by_model.keys() != set(models):
            raise _wrong_names(list(y_score), models)
        return [by_model[model] for model in models]

    columns = getattr(y_score, "column_names", getattr(y_score, "columns", None))
    if columns is None:
        return []
    names = [str(column) for column in columns]
    if sorted(names) == sorted(str(model) for model in models):
        column_by_name = dict(zip(names, columns, strict=True))
        return [y_score[column_by_name[str(model)]] for model in models]
    if names_of(y_score):
        raise _wrong_names(names, models)
    # The columns are only numbered, so they go by their order.
    return []


def _wrong_names(names: list[Any], models: tuple[Any, ...]) -> ValueError:
    return ValueError(
        f"y_score has the names {names!r:.200}; pass scores for just the models "
        f"{list(models)!r:.200}"
    )
