"""Reads batches whose rows carry keys: a group for each, or a true and a predicted class."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamauc._arrays import Floats, Ints
from streamauc._buckets.rows import Rows
from streamauc._inputs.batch import BinaryBatch, drop_rows, ignored_in, in_pieces, weights_for
from streamauc._inputs.columns import PIECE, Column, check_shapes
from streamauc._inputs.keys import Keys
from streamauc._inputs.labels import Label
from streamauc._inputs.numbers import Place


def grouped_pieces(batch: BinaryBatch, keys: Keys, groups: Any) -> Iterable[tuple[Ints, Rows]]:
    """Give each piece's group numbers and rows. A single key stands for the whole batch."""
    column = Column(groups, "groups")
    if column.shape:
        check_shapes(batch.truth, column)

    def read(place: Place) -> tuple[Ints, Rows]:
        rows = batch.read(place)
        if column.shape:
            return keys.encode(place.keep(column.piece(place.start)), "groups", place), rows
        only = keys.encode(column.piece(0)[: len(rows.scores)], "groups", place)
        return np.repeat(only, len(rows.scores)), rows

    with keys.all_or_nothing():
        return in_pieces(batch.truth.size, PIECE, read)


def predicted_pieces(
    keys: Keys, ignore_label: Label | None, y_true: Any, y_pred: Any, sample_weight: Any
) -> Iterable[tuple[Ints, Ints, Floats | None]]:
    """Give each piece's true and predicted class numbers, and its weights."""
    truth, predictions = Column(y_true, "y_true"), Column(y_pred, "y_pred")
    check_shapes(truth, predictions)
    weights = weights_for(truth, sample_weight)

    def read(place: Place) -> tuple[Ints, Ints, Floats | None]:
        y = truth.piece(place.start)
        w = drop_rows(place, ignored_in(y, ignore_label), weights)
        true = keys.encode(place.keep(y), "y_true", place)
        return true, keys.encode(place.keep(predictions.piece(place.start)), "y_pred", place), w

    with keys.all_or_nothing():
        return in_pieces(truth.size, PIECE, read)
