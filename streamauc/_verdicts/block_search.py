"""Marks the runs of blocks whose AUC stands out. A block is some periods in a row, pooled.

Every run is set against the blocks outside it. The most extreme is marked and taken out, and the
rest are searched again, as in the circular binary segmentation of Olshen and others (2004).

A run that touches the start or the end of the history is a *step*. Of a step's two sides, the weak
one is marked. So the days before a break are not called strong, unless they are a mere sliver.
"""

import math
from typing import NamedTuple

import numpy as np

from streamauc._arrays import Floats, Ints
from streamauc._verdicts.aucs import Aucs, Sums, critical_score, z_scores

#: A side of a step that has under this share of the rows is marked even if it is the strong one.
_SLIVER = 0.05
#: The jumps between a run's blocks are averaged with so many usual ones, as a few tell little.
_CALM_JUMPS = 3
#: A run that is weak throughout is taken to have a sound spell with at most this chance.
_CHANCE_OF_A_SPELL = 0.01
#: A run with two edges is preferred to a step only if its squared score is higher by this. Else a
#: few lucky periods at the end would pass for a recovery.
_PRICE_OF_AN_EDGE = 16.0


class _AllRuns(NamedTuple):
    """Every run that some blocks have, with an entry for each in every field."""

    starts: Ints
    stops: Ints
    inside: Sums
    outside: Sums

    @classmethod
    def of(cls, each: Sums) -> "_AllRuns":
        """Find the runs of blocks that have these sums."""
        starts, stops = np.triu_indices(len(each.weight) + 1, 1)
        before = Sums(*(np.append(0, values.cumsum()) for values in each))
        inside = before.take(stops).less(before.take(starts))
        return cls(starts, stops, inside, before.take(np.array(-1)).less(inside))

    def scores(self) -> Floats:
        """Return how far each run is above the blocks outside it."""
        return z_scores(self.inside, self.outside, math.inf)


def marks_of(blocks: Aucs, chance: float) -> Ints:
    """Return the number of each block's run, which is negative for a weak run, and 0 for none."""
    marks = np.zeros(len(blocks.values), np.int64)
    unmarked = blocks.known
    # Clusters that span blocks make the whole history tell less than its blocks would.
    total_size = blocks.sums(unmarked).total().size if len(unmarked) else 0.0
    if total_size > blocks.most_size:
        blocks = blocks._replace(sizes=blocks.sizes * blocks.most_size / total_size)

    for number in range(1, len(marks)):
        side, run = _most_extreme(blocks.sums(unmarked), chance)
        if side == 0:
            break
        marks[unmarked[run]] = side * number
        unmarked = np.delete(unmarked, run)

    # The usual level is known only now, so each run is tested against it once more.
    critical = critical_score(chance / 2, max(len(marks) - 1, 1))
    for number in np.unique(marks[marks != 0])[::-1]:
        places = np.flatnonzero(marks == number)
        usual = blocks.sums(blocks.known[marks[blocks.known] == 0]).total()
        if number < 0:
            places = _without_sound_spells(blocks, places, usual, critical)
        marks[marks == number] = 0
        if np.sign(number) * z_scores(blocks.sums(places).total(), usual, math.inf) > critical:
            marks[places] = number
    return marks


def _without_sound_spells(blocks: Aucs, places: Ints, usual: Sums, critical: float) -> Ints:
    """Take out of a weak run the spells in which the model was as good as usual.

    An outage that comes shortly before a lasting drop is found as one run with it.
    """
    while len(places) > 2:
        spells = _AllRuns.of(blocks.sums(places))
        is_usual = z_scores(spells.inside, usual, math.inf) > -critical
        with np.errstate(invalid="ignore"):
            shortfall = usual.mean - spells.outside.mean
        is_nearer_usual = usual.mean - spells.inside.mean < shortfall / 4
        scores = spells.scores() * (is_usual & is_nearer_usual)
        best = scores.argmax()
        if scores[best] < critical_score(_CHANCE_OF_A_SPELL, len(scores)):
            break
        places = np.delete(places, slice(spells.starts[best], spells.stops[best]))
    return places


def _most_extreme(each: Sums, chance: float) -> tuple[int, slice]:
    """Return the side and the places of the run that stands out most. The side is 0 for none."""
    count = len(each.weight)
    if count < 2:
        return 0, slice(0)
    runs = _AllRuns.of(each)
    starts = runs.starts
    stops = runs.stops
    scores = runs.scores()

    is_step = (starts == 0) | (stops == count)
    share = runs.inside.weight / each.weight.sum()
    most_if_strong = np.where(is_step, _SLIVER, 0.5)
    is_news = share < np.where(scores > 0, most_if_strong, 1 - _SLIVER)
    # Steps have half of the chance, and the runs that touch neither end have the other.
    of_steps = critical_score(chance / 2, count - 1)
    of_others = critical_score(chance / 2, max(int((~is_step).sum()), 1))
    critical = np.where(is_step, of_steps, of_others) * np.sqrt(_unrest(each, starts, stops))

    found = np.flatnonzero(is_news & (np.abs(scores) > critical))
    if len(found) == 0:
        return 0, slice(0)
    merits = scores[found] ** 2 - np.where(is_step[found], 0, _PRICE_OF_AN_EDGE)
    best = found[merits.argmax()]
    return int(np.sign(scores[best])), slice(starts[best], stops[best])


def _unrest(each: Sums, starts: Ints, stops: Ints) -> Floats:
    """Say how many times as much the blocks in each run vary from one to the next as noise would.

    A month of weak nights and sound days is no weak stretch, so such a run needs a higher score.
    """
    places = np.arange(len(each.weight))
    jumps = z_scores(each.take(places[1:]), each.take(places[:-1]), math.inf) ** 2
    jumps_before = np.append(0, jumps.cumsum())
    total = jumps_before[stops - 1] - jumps_before[starts]
    mean = (total + _CALM_JUMPS) / (stops - 1 - starts + _CALM_JUMPS)
    return np.asarray(np.maximum(mean, 1))
