"""Slow, exact answers that share no code with the library. A row is (label, score, weight)."""

from fractions import Fraction

import numpy as np
from scipy.stats import rankdata


def _classes(rows):
    return [[(s, Fraction(w)) for y, s, w in rows if y == side] for side in (0, 1)]


def confusion(rows, threshold):
    """Return TP, FP, FN and TN."""
    negatives, positives = _classes(rows)
    return tuple(
        sum(w for s, w in side if (s >= threshold) == flagged)
        for flagged in (True, False)
        for side in (positives, negatives)
    )


def pair_auc(rows):
    negatives, positives = _classes(rows)
    pairs = [(v * w, (s > t) + (s >= t)) for s, v in positives for t, w in negatives]
    return sum(w * halves for w, halves in pairs) / (2 * sum(w for w, _ in pairs))


def rank_sum_auc(labels, scores):
    positive = np.asarray(labels) == 1
    p, n = int(positive.sum()), int((~positive).sum())
    twice_ranks = (2 * rankdata(np.asarray(scores, np.float64))).astype(np.int64)
    return Fraction(int(twice_ranks[positive].sum()) - p * (p + 1), 2 * p * n)


def partial_auc(rows, max_fpr):
    limit, area, x0, y0 = Fraction(max_fpr), 0, 0, 0
    for threshold in sorted({s for _, s, _ in rows}, reverse=True):
        tp, fp, fn, tn = confusion(rows, threshold)
        x, y = Fraction(fp, fp + tn), Fraction(tp, tp + fn)
        if x > limit:
            x, y = limit, y0 + (y - y0) * (limit - x0) / (x - x0)
        area += (x - x0) * (y + y0) / 2
        x0, y0 = x, y
        if x == limit:
            break
    chance = limit**2 / 2
    return (1 + (area - chance) / (limit - chance)) / 2


def average_precision(rows):
    _, positives = _classes(rows)
    counts = {s: confusion(rows, s) for s, _ in positives}
    total = sum(w * counts[s][0] / (counts[s][0] + counts[s][1]) for s, w in positives)
    return total / sum(w for _, w in positives)
