"""Compare the results and bounds that default settings give with the exact values."""

import itertools
import warnings

import families
import numpy as np
import torch
from harness import LARGE_BATCH, batches, feed, half_width, option_parser, print_table
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve
from torchmetrics.functional.classification import binary_auroc

import streamauc
from streamauc import BinaryAccumulator, ScoreAccumulator

KINDS = ("binary", "classes", "labels", "groups", "comparison", "window", "scores")
ROWS_BETWEEN_QUERIES = 4096
#: scikit-learn's rounding can put its answer a few floats outside an exact result's bounds.
ROUNDING = 1e-13


def filled_four_ways(empty, update, query, rows, scores_per_row=1):
    """Yield copies of `empty` that have counted the same rows in four ways.

    The ways are one stream, 16 merged shards, 128 merged shards, and a stream with frequent
    queries. `update(acc, part)` must add the rows of a slice, and `query(acc)` ask for a result.
    """
    large_batch = max(LARGE_BATCH // scores_per_row, 1)

    def stream(start, stop, batch_size, after_batch=None):
        acc = empty.copy()
        for first in range(start, stop, batch_size):
            update(acc, slice(first, min(first + batch_size, stop)))
            if after_batch:
                after_batch(acc)
        return acc

    yield stream(0, rows, large_batch)
    for shard_count in (16, 128):
        ends = np.linspace(0, rows, shard_count + 1).astype(int)
        shards = (stream(start, stop, large_batch) for start, stop in itertools.pairwise(ends))
        yield streamauc.merge_all(shards)
    yield stream(0, rows, ROWS_BETWEEN_QUERIES, query)


def contains(bounds, exact):
    """Say whether the exact value lies within the bounds."""
    return bounds.lower - ROUNDING <= exact <= bounds.upper + ROUNDING


def worst(values):
    """Format the greatest magnitude among some errors or half-widths."""
    return f"{max(map(abs, values)):.1e}"


def boosted_trees(rows):
    """Train a gradient-boosted model on counts that are mostly 0. Return labels and its scores."""
    random = np.random.default_rng(0)
    training_rows = max(rows // 20, 1000)
    features = 12
    counts = random.pareto(2.5, (training_rows + rows, features)) * np.linspace(0.3, 1.5, features)
    counts = counts.astype(np.int32)
    logits = np.log1p(counts) @ random.normal(0, 1, features) - 2
    labels = (random.logistic(size=len(logits)) < logits).astype(np.int64)
    model = HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    model.fit(counts[:training_rows], labels[:training_rows])
    return labels[training_rows:], model.predict_proba(counts[training_rows:])[:, 1]


def binary(family, labels, scores):
    """Measure a binary accumulator. Each error and bound is the worst of the four ways."""
    auc = roc_auc_score(labels, scores)
    average_precision = average_precision_score(labels, scores)
    grid_auc = binary_auroc(torch.from_numpy(scores), torch.from_numpy(labels), thresholds=200)

    def update(acc, part):
        acc.update(labels[part], scores[part])

    ways = list(filled_four_ways(BinaryAccumulator(), update, BinaryAccumulator.auc, len(labels)))
    for acc in ways:
        assert contains(acc.auc_bounds(), auc)
        assert contains(acc.average_precision_bounds(), average_precision)
    return {
        "family": family,
        "buckets": "adaptive" if any(acc.adaptive for acc in ways) else "cells",
        "same bytes": "yes" if len({acc.to_bytes() for acc in ways}) == 1 else "no",
        "AUC error": worst(acc.auc() - auc for acc in ways),
        "AUC bound": worst(half_width(acc.auc_bounds()) for acc in ways),
        "AP error": worst(acc.average_precision() - average_precision for acc in ways),
        "AP bound": worst(half_width(acc.average_precision_bounds()) for acc in ways),
        "grid's AUC error": f"{abs(grid_auc - auc):.1e}",
    }


def widest_bound(accumulators):
    """Format the greatest half-width of the accumulators' AUCs."""
    half_widths = []
    for acc in accumulators:
        acc.summary()  # This raises if it has to warn of wide bounds.
        model = acc["model"] if isinstance(acc, streamauc.ComparisonAccumulator) else acc
        half_widths.append(half_width(model.auc_bounds()))
    return worst(half_widths)


def columns_bound(labels, scores, width, kind):
    """Reshape the scores into `width` columns, of "classes" or "labels", and measure the bound."""
    rows = len(labels) // width
    truth = labels[: rows * width].reshape(rows, width)
    matrix = scores[: rows * width].reshape(rows, width)
    if kind == "classes":
        truth = truth.argmax(axis=1)  # A row's class is its first positive, if it has one.
        empty = streamauc.MulticlassAccumulator(width, softmax=False)
    else:
        empty = streamauc.MultilabelAccumulator(width)

    def update(acc, part):
        acc.update(truth[part], matrix[part])

    return widest_bound(filled_four_ways(empty, update, lambda acc: acc.auc(), rows, width))


def groups_bound(labels, scores):
    """Measure the bound on the mean AUC of 140 groups."""
    groups = np.arange(len(labels)) % 140

    def update(acc, part):
        acc.update(labels[part], scores[part], groups=groups[part])

    empty = streamauc.GroupedAccumulator()
    return widest_bound(filled_four_ways(empty, update, lambda acc: acc.auc(), len(labels)))


def comparison_bound(labels, scores):
    """Measure the bound in a comparison of one model."""

    def update(acc, part):
        acc.update(labels[part], {"model": scores[part]})

    def query(acc):
        return acc["model"].auc()

    empty = streamauc.ComparisonAccumulator(["model"])
    return widest_bound(filled_four_ways(empty, update, query, len(labels)))


def window_bound(labels, scores):
    """Measure the bound in a time window of 24 panes."""
    rows = len(labels)
    panes = np.arange(rows) * 24 // rows

    def update(acc, part):
        acc.update(labels[part], scores[part], timestamp=panes[part])

    empty = streamauc.TimeWindow(24, 1)
    return widest_bound(filled_four_ways(empty, update, lambda acc: acc.auc(), rows))


def ks_error(labels, scores):
    """Measure the error in the KS statistic between the negatives' and the positives' scores."""
    fpr, tpr, _ = roc_curve(labels, scores)
    exact = np.abs(tpr - fpr).max()
    positives = ScoreAccumulator().update(scores[labels == 1])
    negatives = scores[labels == 0]

    def update(acc, part):
        acc.update(negatives[part])

    ways = filled_four_ways(ScoreAccumulator(), update, lambda acc: acc.figures(), len(negatives))
    return worst(acc.drift(positives).ks - exact for acc in ways)


def other_kinds(family, labels, scores, kinds):
    """Measure each of these kinds, other than the binary one."""
    results = {}
    for kind in ("classes", "labels"):
        if kind in kinds:
            for width in (10, 100):
                results[f"{width} {kind}"] = columns_bound(labels, scores, width, kind)
    if "groups" in kinds:
        results["140 groups"] = groups_bound(labels, scores)
    if "comparison" in kinds:
        results["comparison"] = comparison_bound(labels, scores)
    if "window" in kinds:
        results["window"] = window_bound(labels, scores)
    if "scores" in kinds:
        results["KS error"] = ks_error(labels, scores)
    return {"family": family} | dict(sorted(results.items()))


def in_hostile_orders(rows):
    """Measure the family `needle` in each order that is hard for adaptive buckets."""
    for name, reorder in families.ORDERS.items():
        labels, scores = reorder(*families.draw("needle", rows))
        acc = feed(BinaryAccumulator(), batches(LARGE_BATCH, labels, scores))
        auc = roc_auc_score(labels, scores)
        assert contains(acc.auc_bounds(), auc)
        yield {
            "order": name,
            "error": f"{abs(acc.auc() - auc):.1e}",
            "bound": f"{half_width(acc.auc_bounds()):.1e}",
        }


def main():
    parser = option_parser(__doc__, default_families=families.NAMES)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", streamauc.UndefinedMetricWarning)
    warnings.simplefilter("error", streamauc.WideBoundsWarning)

    rows = int(4e6 * options.scale)
    cases = {name: families.draw(name, rows) for name in options.families}
    if "binary" in options.kinds:
        with_trees = cases | {"boosted trees": boosted_trees(rows)}
        results = (binary(name, *case) for name, case in with_trees.items())
        print_table(f"{rows:,} rows; a bound is given as its half-width", results)
        print_table("The AUC of needle in hostile orders", in_hostile_orders(rows))
    if set(options.kinds) != {"binary"}:
        results = (other_kinds(name, *case, options.kinds) for name, case in cases.items())
        print_table("The AUC's half-width in other kinds", results)


if __name__ == "__main__":
    main()
