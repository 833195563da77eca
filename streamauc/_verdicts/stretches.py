"""Finds the runs of periods in which a model was weaker, such as all those since it broke.

Periods with few rows say little, so their rows are first pooled into *blocks*. `block_search` marks
the runs of blocks that stand out. Each edge is then moved to the single period that fits best.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Bools, Ints
from streamauc._verdicts.aucs import Aucs, z_scores
from streamauc._verdicts.block_search import marks_of

#: The search takes the square of the number of blocks, which is kept to about this.
_MOST_BLOCKS = 200
#: A block should have about this many rows of the rarer class.
_ROWS_IN_BLOCK = 50
#: A change is put in the middle of a period whose AUC is this near to halfway between the two
#: levels, as a share of their distance.
_NEAR_HALFWAY = 0.2
#: Two levels are clearly apart if their distance is so many standard errors.
_CLEAR_DISTANCE = 5.0


class Run(NamedTuple):
    """Periods in a row that stand out."""

    #: It is -1 if they are weak, and 1 if they are strong.
    side: int
    #: The place of the first period, and that of the one after the last.
    start: int
    stop: int
    auc: float
    #: The mean AUC of the blocks that are in no run.
    auc_elsewhere: float
    #: Whether the change came about halfway through the period at `start`, or that at `stop`.
    starts_midway: bool
    stops_midway: bool


class _Piece(NamedTuple):
    """Blocks in a row that are all weak (-1), all strong (1), or all usual (0)."""

    side: int
    blocks: Ints


class _Edge(NamedTuple):
    """Where one piece ends and the next begins: at the start of a period, or midway through it."""

    place: int
    is_midway: bool = False


def periods_in_block(periods: int, rarer_rows: float) -> int:
    """Say how many periods to pool, given the rows of the rarer class in all of them."""
    blocks = min(max(rarer_rows / _ROWS_IN_BLOCK, 2), _MOST_BLOCKS)
    return max(math.floor(periods / blocks), math.ceil(periods / _MOST_BLOCKS), 1)


def runs(periods: Aucs, blocks: Aucs, block_of_period: Ints, chance: float) -> list[Run]:
    """Return the runs that stand out, in order of time.

    Args:
        periods: In order of time.
        blocks: The pooled rows of neighbouring periods, in order of time.
        block_of_period: The place of each period's block.
        chance: If all periods are alike, there is any run with at most this chance.
    """
    pieces = _pieces(blocks, marks_of(blocks, chance))
    if len(pieces) < 2:
        return []
    elsewhere = blocks.mean_of(np.concatenate([each.blocks for each in pieces if each.side == 0]))
    levels = [blocks.mean_of(each.blocks) if each.side else elsewhere for each in pieces]

    edges = [_Edge(0)]
    for piece, before, after in zip(pieces[1:], levels, levels[1:], strict=False):
        edge = _best_edge(periods, block_of_period, piece.blocks[0], before, after)
        edges.append(max(edge, edges[-1]))
    edges.append(_Edge(len(block_of_period)))

    return [
        Run(piece.side, start.place, stop.place, level, elsewhere, start.is_midway, stop.is_midway)
        for piece, level, (start, stop) in zip(pieces, levels, pairwise(edges), strict=True)
        if piece.side and start.place < stop.place
    ]


def _pieces(blocks: Aucs, marks: Ints) -> list[_Piece]:
    """Cut the history where the marks change, but join neighbours that tell of the same change."""
    known = blocks.known
    pieces: list[_Piece] = []
    if len(known) == 0:
        return pieces
    for places in np.split(known, np.flatnonzero(np.diff(marks[known])) + 1):
        side = int(np.sign(marks[places[0]]))
        if pieces and side == pieces[-1].side and _are_alike(blocks, pieces[-1].blocks, places):
            places = np.append(pieces.pop().blocks, places)
        pieces.append(_Piece(side, places))
    return pieces


def _are_alike(blocks: Aucs, some: Ints, others: Ints) -> bool:
    """Say whether two runs may be one. A lone block may be just the one that a change cuts."""
    if min(len(some), len(others)) == 1:
        return True
    score = z_scores(blocks.sums(some).total(), blocks.sums(others).total(), math.inf)
    return bool(abs(score) < _CLEAR_DISTANCE)


def _is_halfway(periods: Aucs, level: float, other_level: float) -> Bools:
    """Say which periods have an AUC about halfway between two levels, and the rows to show it."""
    halfway = (level + other_level) / 2
    distance = abs(level - other_level)
    errors = np.sqrt(halfway * (1 - halfway) / periods.sizes)
    is_near = np.abs(periods.values - halfway) < _NEAR_HALFWAY * distance
    return np.asarray(is_near & (distance > _CLEAR_DISTANCE * errors))


def _best_edge(
    periods: Aucs, block_of_period: Ints, block: int, before: float, after: float
) -> _Edge:
    """Find where the AUC goes from one level to another, within a block of this block's start."""
    first, middle, last = block_of_period.searchsorted([block - 1, block, block + 1])
    places = np.arange(max(first, 1), min(last + 1, len(block_of_period)))
    # Each period's evidence for being at the earlier level, and not at the later.
    evidence = periods.weights * (periods.values - (before + after) / 2) * (before - after)
    totals = np.append(0, np.nan_to_num(evidence).cumsum())[places]
    best = places[totals == totals.max()]
    place = int(best[np.abs(best - middle).argmin()])

    is_halfway = _is_halfway(periods, before, after)
    if place > 1 and is_halfway[place - 1]:
        place -= 1
    return _Edge(place, bool(is_halfway[place]))
