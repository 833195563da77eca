"""Checks the batches of events that a monitor is given."""

from typing import Any

import numpy as np

from streamauc._arrays import Array
from streamauc._inputs import times
from streamauc._inputs.columns import Column, check_shapes, to_array
from streamauc._inputs.events import Id, as_id
from streamauc._inputs.labels import BinaryLabels, among
from streamauc._inputs.numbers import as_scores, as_weights
from streamauc._inputs.piece import Piece
from streamauc._live.join import IGNORED


def ids_for(ids: Any, column: Column) -> list[Id]:
    if not isinstance(ids, list | tuple | range):
        array = to_array(ids, "ids").reshape(-1)
        ids = array if array.dtype.kind in "fM" else array.tolist()
    if len(ids) != column.size:
        raise ValueError(f"there are {len(ids)} ids but {column.size} {column.name}; pass one each")
    return list(map(as_id, ids))


def scores_of(column: Column) -> list[float]:
    scores: list[float] = (as_scores(_whole(column), Piece(), column.name) + 0.0).tolist()
    return scores


def weights_of(column: Column, sample_weight: Any) -> list[Any]:
    if sample_weight is None:
        return [None] * column.size
    check_shapes(column, weights := Column(sample_weight, "sample_weight"))
    return list(as_weights(_whole(weights), Piece()).tolist())


def times_of(column: Column, timestamp: Any) -> list[int]:
    stamps = times.times_for(column, timestamp)
    if isinstance(stamps, int):
        return [stamps] * column.size  # one object, however many entries keep it
    return list(times.as_times(_whole(stamps), Piece()).tolist())


def classes_of(
    values: Array, labels: BinaryLabels, skipped: tuple[float | str, ...]
) -> tuple[list[int], BinaryLabels]:
    """Give 1, 0 or IGNORED for each, and the labels with the negative one filled in."""
    ignored = among(values, skipped)
    positive, labels = labels.split(values, Piece(), ignored)
    classes = positive.astype(np.int8)
    if ignored is not None:
        classes[ignored] = IGNORED
    return classes.tolist(), labels


def _whole(column: Column) -> Array:
    return column.read(0, column.size)
