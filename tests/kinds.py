"""Every kind of accumulator, window and monitor behind one interface, for their shared contract.

A row is (label, score, weight), with a label of 0 or 1. Each kind makes its own input of that.
"""

import struct
import uuid
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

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
    #: From a row to each further argument of `update`.
    extra: dict[str, Callable] = field(default_factory=dict)
    #: Whether it takes scores, and whether it has a budget for them.
    has_scores: bool = True
    has_buckets: bool = True
    merges: bool = True
    #: Whether it has one AUC, and not one for each model.
    has_auc: bool = True

    def new(self, max_buckets=65_536, thresholds=(), **settings):
        if self.has_buckets:
            settings |= {"max_buckets": max_buckets, "thresholds": thresholds}
        return self.make(**settings)

    def arguments(self, rows):
        pairs, weights = [self.pair(row) for row in rows], [row[2] for row in rows]
        return {
            "y_true": [pair[0] for pair in pairs],
            "y_score" if self.has_scores else "y_pred": [pair[1] for pair in pairs],
            "sample_weight": None if all(type(w) is int for w in weights) else weights,
        } | {name: list(map(pick, rows)) for name, pick in self.extra.items()}

    def update(self, acc, **arguments):
        return acc.update(**arguments)

    def feed(self, acc, rows, *, narrow=False):
        """Add rows as one batch; with `narrow`, as float32 if that changes no score."""
        arguments = self.arguments(rows)
        if self.has_scores:
            arguments["y_score"] = scores = np.array(arguments["y_score"], np.float64)
            with np.errstate(over="ignore"):
                if narrow and (scores.astype(np.float32) == scores).all():
                    arguments["y_score"] = scores.astype(np.float32)
        return self.update(acc, **arguments)

    def filled(self, rows, **settings):
        return self.feed(self.new(**settings), rows)

    def by_group(self):
        def make(**settings):
            return streamauc.GroupedAccumulator(of=self.make(**settings))

        extra = self.extra | {"groups": lambda row: "zzzzzzyyxw"[_pick(row, 10)]}
        return replace(self, name=f"grouped-{self.name}", make=make, extra=extra)

    def by_time(self, **options):
        """No row is ever too old for the window, so that their order does not matter."""

        def make(**settings):
            return streamauc.TimeWindow(80, 10, of=self.make(**settings), **options)

        extra = self.extra | {"timestamp": lambda row: _pick(row, 60, 2)}
        return replace(self, name=f"timed-{self.name}", make=make, extra=extra)


class _Monitored(Kind):
    def update(self, acc, y_true, y_score, sample_weight):
        ids = [uuid.UUID(int=acc.counts()["predictions"] + i) for i in range(len(y_true))]
        acc.log_predictions(ids, y_score, timestamp=0, sample_weight=sample_weight)
        acc.log_labels(ids, y_true)
        return acc


class _ByModel(Kind):
    """A comparison of classes or labels. The second model has the first one's scores, reversed."""

    def update(self, acc, y_score, **arguments):
        reversed_scores = [scores[::-1] for scores in y_score] if len(y_score) else y_score
        return acc.update(y_score={"old": y_score, "new": reversed_scores}, **arguments)


def _compared(kind, **extra):
    def make(**settings):
        return streamauc.ComparisonAccumulator(["old", "new"], of=kind.make(**settings), folds=4)

    return _ByModel(f"compared-{kind.name}", make, kind.pair, extra, has_auc=False)


def _monitor(**settings):
    return streamauc.Monitor(streamauc.TimeWindow(80, 10, **settings), label_timeout=60)


def _multiclass(**fixed):
    return lambda **settings: streamauc.MulticlassAccumulator(NAMES, **fixed, **settings)


_BINARY = Kind("binary", streamauc.BinaryAccumulator, lambda row: row[:2])
_SOFTMAX = Kind("softmax", _multiclass(softmax=True), lambda row: (_class(row), _logits(row)))
_MULTILABEL = Kind(
    "multilabel",
    lambda **settings: streamauc.MultilabelAccumulator(NAMES, **{"ignore_label": 9} | settings),
    lambda row: ([row[0], _pick(row, 2), [0, 1, 9][_pick(row, 3, 1)]], _spread(row)),
)
_MATRIX = Kind(
    "matrix",
    streamauc.ConfusionMatrix,
    lambda row: (_class(row), "zyxw"[_pick(row, 4)] if _pick(row, 2, 1) else _class(row)),
    has_scores=False,
    has_buckets=False,
)
_COMPARISON = Kind(
    "comparison",
    partial(streamauc.ComparisonAccumulator, NAMES, folds=4),
    lambda row: (row[0], _spread(row)),
    {"clusters": lambda row: _pick(row, 12, 3)},
    has_auc=False,
)
#: Those that merge.
KINDS = [
    *(_BINARY, _SOFTMAX, _MULTILABEL, _MATRIX),
    Kind(
        "multiclass",
        _multiclass(softmax=False, one_vs_one=True),
        lambda row: (_class(row), _spread(row)),
    ),
    *(_BINARY.by_group(), _MULTILABEL.by_group(), _MATRIX.by_group().by_time()),
    *(_BINARY.by_time(), _SOFTMAX.by_group().by_time(keep=20)),
    *(_COMPARISON, _COMPARISON.by_group().by_time()),
    _compared(_SOFTMAX, **_COMPARISON.extra),
    _compared(_MULTILABEL, **_COMPARISON.extra).by_group().by_time(),
]
EVERY_KIND = [
    *KINDS,
    Kind(
        "sliding",
        partial(streamauc.SlidingWindow, 1000),
        lambda row: row[:2],
        has_buckets=False,
        merges=False,
    ),
    _Monitored("monitor", _monitor, lambda row: row[:2], merges=False),
]
BY_NAME = {kind.name: kind for kind in EVERY_KIND}
