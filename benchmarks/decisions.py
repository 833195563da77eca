"""Check the intervals of decisions against a known truth, by seeded simulation.

A negative's score is standard normal, and a positive's is shifted up. So every true rate has a
formula. Each function returns, by name, the share of its samples in which a 95% statement held.
"""

import warnings
from collections import defaultdict
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from harness import Experiment, option_parser, run_experiments

from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    Confusion,
    GroupedAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
    NoThresholdError,
)

NORMAL = NormalDist()
RATES = (*Confusion.RATES, "flagged")
#: With clusters, this share of a score's variance is its user's.
USER_SHARE = 0.4


class Sample(NamedTuple):
    """Labels, standard normal noise for two models, and any weights and users."""

    y: np.ndarray
    noise: np.ndarray
    other_noise: np.ndarray
    weights: np.ndarray | None
    users: np.ndarray | None


class Design(NamedTuple):
    """A population, and how its rows are sampled."""

    positives: int
    prevalence: float
    shift: float
    #: None, "random" for log-normal weights, or "negatives" for one negative in ten at weight 10.
    weights: str | None = None
    rows_per_user: int = 1

    def __str__(self):
        auc = NORMAL.cdf(self.shift / 2**0.5)
        text = f"{self.positives:,} positives ({self.prevalence:.0%}), AUC {auc:.2f}"
        if self.weights:
            text += ", weights" if self.weights == "random" else ", negatives sampled"
        if self.rows_per_user > 1:
            text += f", {self.rows_per_user} rows a user"
        return text

    def draw(self, random):
        """Draw a sample that has `positives` on average."""
        size = round(self.positives / self.prevalence)
        users = np.arange(size) // self.rows_per_user
        y = random.random(size) < self.prevalence

        def normal():
            noise = random.normal(size=size)
            if self.rows_per_user == 1:
                return noise
            of_users = random.normal(size=users[-1] + 1)[users]
            return USER_SHARE**0.5 * of_users + (1 - USER_SHARE) ** 0.5 * noise

        noise = normal()
        other_noise = 0.8 * noise + 0.6 * normal()
        weights = None
        if self.weights == "random":
            weights = random.lognormal(0, 0.8, size)
        elif self.weights == "negatives":
            weights = np.where(y, 1.0, 10.0 * (random.random(size) < 0.1))
        return Sample(y, noise, other_noise, weights, users if self.rows_per_user > 1 else None)

    def counted(self, sample):
        """Count a sample's first model, in a comparison if it has users."""
        scores = sample.noise + self.shift * sample.y
        if sample.users is None:
            return BinaryAccumulator().update(sample.y, scores, sample.weights)
        comparison = ComparisonAccumulator(["a"])
        return comparison.update(sample.y, {"a": scores}, sample.weights, clusters=sample.users)["a"]

    def truth(self, threshold):
        """Return the population's `Confusion` at a threshold."""
        recall = NORMAL.cdf(self.shift - threshold)
        fpr = NORMAL.cdf(-threshold)
        return Confusion(
            tp=self.prevalence * recall,
            fp=(1 - self.prevalence) * fpr,
            fn=self.prevalence * (1 - recall),
            tn=(1 - self.prevalence) * (1 - fpr),
            threshold=threshold,
            effective_threshold=threshold,
            exact=True,
        )


SMALL = [
    Design(30, 0.5, 1.2),
    Design(30, 0.05, 1.2),
    Design(30, 0.2, 3.3),
    Design(30, 0.2, 1.2, "random"),
    Design(30, 0.02, 2.0, "negatives"),
    Design(300, 0.2, 2.0, rows_per_user=30),
]
LARGE = [
    Design(3000, 0.3, 1.2),
    Design(3000, 0.3, 1.2, "random"),
    Design(3000, 0.05, 1.2, "negatives"),
    Design(3000, 0.3, 1.2, rows_per_user=10),
]


def shares(check, design, samples, seed=0):
    """Run a check on many samples. It yields names with whether their statements held."""
    random = np.random.default_rng(seed)
    outcomes = defaultdict(list)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(samples):
            for name, has_held in check(design, random):
                outcomes[name].append(has_held)
    return {name: float(np.mean(held)) for name, held in outcomes.items()}


def covering(name, interval, truth):
    """Yield whether an interval holds the truth, unless it is NaN and so states nothing."""
    if not np.isnan(interval.lower):
        yield name, interval.lower <= truth <= interval.upper


def rates(design, random):
    """Check `confusion_ci` at a middling threshold and at a high one."""
    acc = design.counted(design.draw(random))
    for threshold in (design.shift / 2, design.shift + 0.5):
        intervals = acc.confusion_ci(threshold)
        truth = design.truth(threshold)
        for rate in RATES:
            name = f"{rate} at {threshold:.1f}"
            yield from covering(name, getattr(intervals, rate), getattr(truth, rate))


def thresholds(design, random):
    """Check `operating_point(confidence=0.95)`. To find no threshold is no mistake."""
    acc = design.counted(design.draw(random))
    middle = design.truth(design.shift / 2)
    goals = [
        {"min_precision": middle.precision},
        {"min_recall": 0.7, "maximize": "specificity"},
        {"max_fpr": 0.2},
        {"max_flagged": 0.3},
        {"min_recall": 0.3, "max_fpr": 0.3},
    ]
    for goal in goals:
        limits = {name: limit for name, limit in goal.items() if name != "maximize"}
        try:
            truth = design.truth(acc.operating_point(confidence=0.95, **goal).threshold)
        except NoThresholdError:
            yield " and ".join(limits), True
            continue
        holds = True
        for name, limit in limits.items():
            side, rate = name.split("_")
            value = getattr(truth, rate)
            holds &= value >= limit if side == "min" else value <= limit
        yield " and ".join(limits), holds


def bands(design, random):
    """Check both bands at three places each."""
    acc = design.counted(design.draw(random))

    def covers(band, x, truth):
        (row,) = np.flatnonzero(band["x"] == x)
        return band["lower"][row] <= truth <= band["upper"][row]

    roc = acc.roc_band()
    for fpr in (0.02, 0.1, 0.5):
        yield f"ROC at {fpr}", covers(roc, fpr, design.truth(-NORMAL.inv_cdf(fpr)).recall)
    precisions = acc.pr_band()
    for recall in (0.2, 0.5, 0.9):
        truth = design.truth(design.shift - NORMAL.inv_cdf(recall)).precision
        yield f"precision at {recall}", covers(precisions, recall, truth)


def differences(design, random):
    """Check two models' differences at a threshold, and the p value for equal models."""
    y, noise, other_noise, weights, users = design.draw(random)
    better = design._replace(shift=design.shift + 0.4)
    scores = {
        "old": noise + design.shift * y,
        "same": other_noise + design.shift * y,
        "new": other_noise + better.shift * y,
    }
    acc = ComparisonAccumulator(list(scores)).update(y, scores, weights, clusters=users)
    threshold = design.shift * 0.7
    for rate in ("precision", "recall", "fpr", "f1", "mcc"):
        truth = getattr(better.truth(threshold), rate) - getattr(design.truth(threshold), rate)
        yield from covering(rate, acc.difference("new", "old", rate, threshold=threshold), truth)
        p_value = acc.difference("same", "old", rate, threshold=threshold).p_value
        yield f"p of {rate}", not p_value < 0.05


def gaps(design, random):
    """Check the gaps between two groups of this size. Any users have rows in both."""
    both = design._replace(positives=2 * design.positives)
    worse = design._replace(shift=design.shift - 0.4)
    y, noise, _, weights, users = both.draw(random)
    groups = np.arange(len(y)) % 2
    scores = noise + np.where(groups, worse.shift, design.shift) * y
    if users is None:
        acc = GroupedAccumulator().update(y, scores, weights, groups=groups)
    else:
        acc = GroupedAccumulator(of=ComparisonAccumulator(["a"]))
        acc.update(y, {"a": scores}, weights, groups=groups, clusters=users)

    truth = NORMAL.cdf(worse.shift / 2**0.5) - NORMAL.cdf(design.shift / 2**0.5)
    yield from covering("auc", acc.gap(1, 0), truth)
    threshold = design.shift * 0.7
    for rate in ("precision", "recall", "fpr", "flagged"):
        truth = getattr(worse.truth(threshold), rate) - getattr(design.truth(threshold), rate)
        yield from covering(rate, acc.gap(1, 0, rate, threshold=threshold), truth)


def top_accuracy(shift, classes):
    """Return the chance that a shifted normal score beats those of all other classes."""
    points, weights = np.polynomial.hermite_e.hermegauss(80)
    beats_all = [NORMAL.cdf(point + shift) ** (classes - 1) for point in points]
    return float(weights @ beats_all / weights.sum())


def classes(design, random):
    """Check comparisons of three classes, and of three labels. The first is the design's rare one."""
    samples = [design._replace(weights=None).draw(random) for _ in range(3)]
    size = len(samples[0].y)
    labels = np.where(samples[0].y, 0, random.integers(1, 3, size))
    weights = random.lognormal(0, 0.8, size) if design.weights else None
    better = design.shift + 0.3
    old_auc = NORMAL.cdf(design.shift / 2**0.5)
    gain = NORMAL.cdf(better / 2**0.5) - old_auc
    kinds = [
        ("classes", MulticlassAccumulator(3, softmax=False), labels, np.eye(3)[labels]),
        ("labels", MultilabelAccumulator(3), None, np.stack([each.y for each in samples], axis=1)),
    ]
    for name, template, y, is_positive in kinds:
        scores = {
            "old": np.stack([each.noise for each in samples], 1) + design.shift * is_positive,
            "new": np.stack([each.other_noise for each in samples], 1) + better * is_positive,
        }
        acc = ComparisonAccumulator(["old", "new"], of=template)
        acc.update(is_positive if y is None else y, scores, weights, clusters=samples[0].users)
        yield from covering(f"{name}: AUC", acc.interval(model="old"), old_auc)
        yield from covering(f"{name}: gain in AUC", acc.difference("new", "old"), gain)
        if y is not None:
            truth = top_accuracy(better, 3) - top_accuracy(design.shift, 3)
            yield from covering("gain in accuracy", acc.difference("new", "old", "accuracy"), truth)


CHECKS = {
    "rates": (rates, 1000),
    "thresholds": (thresholds, 1000),
    "bands": (bands, 1000),
    "differences": (differences, 1000),
    "gaps": (gaps, 1000),
    "classes": (classes, 400),
}
