"""Every kind of accumulator behind one interface, for the contract that all of them keep.

A row is (label, score, weight), with a label of 0 or 1. Each kind makes its own input of that.
"""

import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import streamauc

NAMES = ["owl", "cat", "dog"]


def _pick(row, among, salt=0):
    """A choice that looks random but depends only on the row."""
    return zlib.crc32(struct.pack("<idi", row[0], row[1] + 0.0, salt)) % among


def _spread(row):
    return [row[1], -row[1], _pick(row, 16) / 8]


def _logits(row):
    return np.clip(_spread(row), -8, 8).tolist()


def _class(row):
    return NAMES[row[0] and 1 + _pick(row, 2)]


@dataclass(frozen=True)
class Kind:
    name: str
    make: Callable
    #: From a row to its y_true and its y_score or y_pred.
    pair: Callable
    group: Callable | None = None
    has_buckets: bool = True

    def new(self, max_buckets=65_536, thresholds=(), **settings):
        if self.has_buckets:
            settings |= {"max_buckets": max_buckets, "thresholds": thresholds}
        return self.make(**settings)

    def arguments(self, rows):
        pairs, weights = [self.pair(row) for row in rows], [row[2] for row in rows]
        return {
            "y_true": [pair[0] for pair in pairs],
            "y_score" if self.has_buckets else "y_pred": [pair[1] for pair in pairs],
            "sample_weight": None if all(type(w) is int for w in weights) else weights,
        } | ({"groups": [self.group(row) for row in rows]} if self.group else {})

    def feed(self, acc, rows, *, narrow=False):
        """Add rows as one batch; with `narrow`, as float32 if that changes no score."""
        arguments = self.arguments(rows)
        if self.has_buckets:
            arguments["y_score"] = scores = np.array(arguments["y_score"], np.float64)
            with np.errstate(over="ignore"):
                if narrow and (scores.astype(np.float32) == scores).all():
                    arguments["y_score"] = scores.astype(np.float32)
        return acc.update(**arguments)

    def filled(self, rows, **settings):
        return self.feed(self.new(**settings), rows)


def _multiclass(**fixed):
    return lambda **settings: streamauc.MulticlassAccumulator(NAMES, **fixed, **settings)


KINDS = [
    Kind("binary", streamauc.BinaryAccumulator, lambda row: row[:2]),
    Kind("multiclass", _multiclass(one_vs_one=True), lambda row: (_class(row), _spread(row))),
    Kind("softmax", _multiclass(softmax=True), lambda row: (_class(row), _logits(row))),
    Kind(
        "multilabel",
        lambda **settings: streamauc.MultilabelAccumulator(NAMES, **{"ignore_label": 9} | settings),
        lambda row: ([row[0], _pick(row, 2), [0, 1, 9][_pick(row, 3, 1)]], _spread(row)),
    ),
    Kind(
        "grouped",
        streamauc.GroupedAccumulator,
        lambda row: row[:2],
        group=lambda row: "zzzzzzyyxw"[_pick(row, 10)],
    ),
    Kind(
        "matrix",
        streamauc.ConfusionMatrix,
        lambda row: (_class(row), "zyxw"[_pick(row, 4)] if _pick(row, 2, 1) else _class(row)),
        has_buckets=False,
    ),
]
BY_NAME = {kind.name: kind for kind in KINDS}
