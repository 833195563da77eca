"""The strongest exact baseline that we know of: keep every score, and sort each class in NumPy.

These functions check nothing, and take only labels of 0 and 1 without weights.
"""

import numpy as np


def _sorted_classes(labels, scores):
    is_positive = labels == 1
    negatives = scores[~is_positive]
    positives = scores[is_positive]
    negatives.sort()
    positives.sort()
    return negatives, positives


def roc_auc_score(labels, scores):
    """Count the negatives below each positive, with a tie worth a half."""
    negatives, positives = _sorted_classes(labels, scores)
    below = negatives.searchsorted(positives, "left").sum()
    not_above = negatives.searchsorted(positives, "right").sum()
    return (below + not_above) / (2 * len(negatives) * len(positives))


def average_precision_score(labels, scores):
    """Average the precision at each positive's score."""
    negatives, positives = _sorted_classes(labels, scores)
    fp = len(negatives) - negatives.searchsorted(positives)
    tp = len(positives) - positives.searchsorted(positives)
    return (tp / (tp + fp)).mean()


def _flagged(labels, scores):
    """Return each distinct score in rising order, with the negatives and positives from it up."""
    negatives, positives = _sorted_classes(labels, scores)
    both = np.concatenate([negatives, positives])
    # The stable sort finds the two sorted runs, and only merges them.
    order = both.argsort(kind="stable")
    both = both[order]
    firsts = np.append(True, both[1:] != both[:-1]).nonzero()[0]
    is_positive = order >= len(negatives)
    tp = is_positive[::-1].cumsum()[::-1][firsts]
    fp = len(both) - firsts - tp
    return both[firsts], fp, tp


def roc_curve(labels, scores):
    """Give scikit-learn's curve, which drops the points that lie on a straight line."""
    thresholds, fp, tp = (column[::-1] for column in _flagged(labels, scores))
    turns = (np.diff(fp, 2) != 0) | (np.diff(tp, 2) != 0)
    kept = np.concatenate([[True], turns, [True]]).nonzero()[0]
    fpr = np.append(0, fp[kept] / fp[-1])
    tpr = np.append(0, tp[kept] / tp[-1])
    return fpr, tpr, np.append(np.inf, thresholds[kept])


def precision_recall_curve(labels, scores):
    """Give scikit-learn's curve, with a point for each distinct score."""
    thresholds, fp, tp = _flagged(labels, scores)
    return np.append(tp / (tp + fp), 1), np.append(tp / tp[0], 0), thresholds
