"""Slow, exact answers that share no code with the library. A row is (label, score, weight)."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata


class Counts(NamedTuple):
    """The weight of the rows in each outcome."""

    tp: Fraction
    fp: Fraction
    fn: Fraction
    tn: Fraction


def _of_class(rows, wanted):
    """Return the score and the exact weight of each row with this label."""
    return [(score, Fraction(weight)) for label, score, weight in rows if label == wanted]


def _falling_scores(rows):
    return sorted({score for _, score, _ in rows}, reverse=True)


def confusion(rows, threshold):
    """Return the counts when the rows with `score >= threshold` are flagged."""
    negatives = _of_class(rows, 0)
    positives = _of_class(rows, 1)
    return Counts(
        tp=sum(weight for score, weight in positives if score >= threshold),
        fp=sum(weight for score, weight in negatives if score >= threshold),
        fn=sum(weight for score, weight in positives if score < threshold),
        tn=sum(weight for score, weight in negatives if score < threshold),
    )


def roc_points(rows):
    """Yield (FPR, TPR) at each distinct score, from the highest down."""
    for threshold in _falling_scores(rows):
        tp, fp, fn, tn = confusion(rows, threshold)
        yield Fraction(fp, fp + tn), Fraction(tp, tp + fn)


def pair_auc(rows):
    """Return the AUC by looking at every pair of a positive and a negative."""
    negatives = _of_class(rows, 0)
    won = Fraction(0)
    total = Fraction(0)
    for positive_score, positive_weight in _of_class(rows, 1):
        for negative_score, negative_weight in negatives:
            weight = positive_weight * negative_weight
            total += weight
            if positive_score > negative_score:
                won += weight
            elif positive_score == negative_score:
                won += weight / 2
    return won / total


def rank_sum_auc(labels, scores):
    """Return the AUC by Mann and Whitney's sum of the positives' ranks."""
    positive = np.asarray(labels) == 1
    positives = int(positive.sum())
    negatives = len(positive) - positives
    twice_ranks = (2 * rankdata(np.asarray(scores, np.float64))).astype(np.int64)
    twice_won = int(twice_ranks[positive].sum()) - positives * (positives + 1)
    return Fraction(twice_won, 2 * positives * negatives)


def partial_auc(rows, max_fpr):
    """Return the area of the trapezoids up to `max_fpr`, standardised as McClish does."""
    limit = Fraction(max_fpr)
    area = Fraction(0)
    last_fpr = last_tpr = Fraction(0)
    for fpr, tpr in roc_points(rows):
        if fpr > limit:
            tpr = last_tpr + (tpr - last_tpr) * (limit - last_fpr) / (fpr - last_fpr)
            fpr = limit
        area += (fpr - last_fpr) * (tpr + last_tpr) / 2
        if fpr == limit:
            break
        last_fpr = fpr
        last_tpr = tpr
    chance = limit**2 / 2
    return (1 + (area - chance) / (limit - chance)) / 2


def average_precision(rows):
    """Return the weighted mean, over the positives, of the precision at each one's score."""
    positives = _of_class(rows, 1)
    total = Fraction(0)
    for score, weight in positives:
        counts = confusion(rows, score)
        total += weight * counts.tp / (counts.tp + counts.fp)
    return total / sum(weight for _, weight in positives)


def ks(rows):
    """Return the greatest gap between TPR and FPR."""
    return max(abs(tpr - fpr) for fpr, tpr in roc_points(rows))


def equal_error_rate(rows):
    """Return the FPR where the ROC curve's straight lines cross FPR = 1 - TPR."""
    last_fpr = Fraction(0)
    last_fnr = Fraction(1)
    for fpr, tpr in roc_points(rows):
        fnr = 1 - tpr
        if fpr >= fnr:
            gap_before = last_fnr - last_fpr
            gap_after = fpr - fnr
            return last_fpr + (fpr - last_fpr) * gap_before / (gap_before + gap_after)
        last_fpr = fpr
        last_fnr = fnr
    raise AssertionError("the curve ends at (1, 1), so it must have crossed")
