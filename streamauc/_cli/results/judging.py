"""Gives segments their verdicts. The statistics are in `streamauc._verdicts`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamauc._arrays import Bools, Floats, Ints
from streamauc._cli.results.report import Breakdown, Direction, RowResults, Segment, SegmentVerdict
from streamauc._verdicts.aucs import Aucs, size_from_interval
from streamauc._verdicts.outliers import outliers

#: If all segments of a table are alike, it has any mark with at most this chance.
FALSE_MARKS = 0.05
#: With fewer rows than this of either class, an AUC says little.
_FEW_ROWS = 10
#: Where the rows of a class are not known, an AUC of a smaller size than this says as little.
_SMALL_SIZE = 4
_DIRECTIONS: dict[int, Direction | None] = {-1: "lower", 0: None, 1: "higher"}


@dataclass(frozen=True)
class Judge:
    """Judges the segments of one model."""

    #: The chance of a false mark that one of the model's tables may have.
    chance: float
    #: If the rows come in clusters, the results of all of them together.
    clustered_rows: RowResults | None = None

    def with_share(self, share: float) -> Judge:
        """Return a judge who may use only a share of this one's chance."""
        return replace(self, chance=self.chance * share)

    def aucs_of(self, segments: Sequence[RowResults]) -> Aucs:
        """Return what the statistics need to know of some segments, which all have intervals."""
        values = np.array([each.auc for each in segments])
        lower, upper = np.array([each.interval for each in segments]).T
        sizes = size_from_interval(values, lower, upper)
        rows = np.array([each.n for each in segments], float)
        if "positives" not in segments[0].summary:
            return Aucs(values, sizes, rows, self._most_size())

        negatives, positives = _class_amounts(segments)
        if self.clustered_rows is None:
            # An interval from few rows is cautious, but no AUC varies more than its rarer rows do.
            is_unweighted = negatives + positives == rows
            sizes = np.maximum(sizes, np.minimum(negatives, positives) * is_unweighted)
        with np.errstate(invalid="ignore"):
            share = positives / (negatives + positives)
        return Aucs(values, sizes, rows * share * (1 - share), self._most_size())

    def _most_size(self) -> float:
        """Return the size of the AUC of all rows if they come in clusters, or else no limit."""
        everything = self.clustered_rows
        if everything is None or everything.interval is None:
            return math.inf
        size = float(size_from_interval(everything.auc, *everything.interval))
        return math.inf if math.isnan(size) else size

    def can_judge(self, segments: Sequence[Segment]) -> bool:
        """Say whether at least two of the segments have enough rows to be judged."""
        aucs = self.aucs_of(segments)
        has_few_rows = _has_few_rows(segments, aucs)
        return bool(np.count_nonzero(~has_few_rows[aucs.known]) > 1)

    def judged(
        self, breakdown: Breakdown, known_marks: Ints | None = None, stand_ins: int = 0
    ) -> Breakdown:
        """Give each segment its verdict, unless they have no intervals.

        A segment that has one of the `known_marks` keeps it, and is left out of the others' mean.
        The last `stand_ins` segments count in that mean, but are not judged.
        """
        segments = breakdown.segments
        if not segments or segments[0].interval is None:
            return breakdown
        aucs = self.aucs_of(segments)
        has_few_rows = _has_few_rows(segments, aucs)
        is_judged = np.zeros(len(segments), bool)
        if len(aucs.known) > 1:
            is_judged[aucs.known] = ~has_few_rows[aucs.known]
        is_judged[len(segments) - stand_ins :] = False

        if known_marks is None:
            known_marks = np.zeros(len(segments), np.int64)
        others = aucs._replace(values=np.where(known_marks, np.nan, aucs.values))
        marks = known_marks + outliers(others, is_judged, self.chance)

        # There are few distinct verdicts, so thousands of segments share them.
        fields = list(zip(has_few_rows.tolist(), is_judged.tolist(), marks.tolist(), strict=True))
        verdicts = {
            (few, judged, mark): SegmentVerdict(
                few_rows=few, judged=judged, stands_out=_DIRECTIONS[mark]
            )
            for few, judged, mark in set(fields)
        }
        pairs = zip(segments, fields, strict=True)
        judged = tuple(replace(segment, verdict=verdicts[key]) for segment, key in pairs)
        unmarked = aucs.known[marks[aucs.known] == 0]
        return replace(breakdown, segments=judged, auc_elsewhere=aucs.mean_of(unmarked))


def _class_amounts(segments: Sequence[RowResults]) -> Floats:
    """Return each segment's negatives, and each one's positives."""
    amounts = [(each.summary["negatives"], each.summary["positives"]) for each in segments]
    return np.array(amounts, float).T


def _has_few_rows(segments: Sequence[Segment], aucs: Aucs) -> Bools:
    """Say which segments have too few rows of a class for their own AUC to say much."""
    is_small = (aucs.sizes < _SMALL_SIZE) | np.isnan(aucs.values)
    if "positives" not in segments[0].summary:
        return np.asarray(is_small)
    is_weighted = [each.is_weighted for each in segments]
    return np.where(is_weighted, is_small, _class_amounts(segments).min(axis=0) < _FEW_ROWS)
