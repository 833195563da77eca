"""Checks the batches of events that a monitor is given."""

from typing import Any

import numpy as np

from streamauc._arrays import Array
from streamauc._inputs import times
from streamauc._inputs.batch import ignored_in, weights_for
from streamauc._inputs.columns import Column, to_array
from streamauc._inputs.events import Id, as_id
from streamauc._inputs.labels import BinaryLabels
from streamauc._inputs.numbers import Place, as_scores, as_weights
from streamauc._live.join import IGNORED


def ids_for(ids: Any, column: Column) -> list[Id]:
    if not isinstance(ids, list | tuple | range):
        array = to_array(ids, "ids").reshape(-1)
        ids = array if array.dtype.kind in "fM" else array.tolist()
    if len(ids) != column.size:
        raise ValueError(f"there are {len(ids)} ids but {column.size} {column.name}; pass one each")
    return list(map(as_id, ids))


def scores_of(column: Column) -> list[float]:
    scores: list[float] = (as_scores(_whole(column), Place(), column.name) + 0.0).tolist()
    return scores


def weights_of(column: Column, sample_weight: Any) -> list[Any]:
    weights = weights_for(column, sample_weight)
    return (
        [None] * column.size if weights is None else as_weights(_whole(weights), Place()).tolist()
    )


def times_of(column: Column, timestamp: Any) -> list[int]:
    stamps = times.times_for(column, timestamp)
    if isinstance(stamps, int):
        return [stamps] * column.size
    each: list[int] = times.as_times(_whole(stamps), Place()).tolist()
    return each


def classes_of(values: Array, labels: BinaryLabels) -> tuple[list[int], BinaryLabels]:
    """Give 1, 0 or IGNORED for each, and the labels with the negative one filled in."""
    ignored = ignored_in(values, labels.ignore_label)
    positive, labels = labels.split(values, Place(), ignored)
    classes = positive.astype(np.int8)
    if ignored is not None:
        classes[ignored] = IGNORED
    return classes.tolist(), labels


def _whole(column: Column) -> Array:
    return column.piece(0, column.size)
