"""Set the results and bounds that default settings give beside the exact values."""

import itertools
import warnings

import families
import numpy as np
import torch
from harness import batches, feed, options, print_table
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve
from torchmetrics.functional.classification import binary_auroc

import streamauc
from streamauc import BinaryAccumulator, WideBoundsWarning, merge_all

KINDS = ("binary", "classes", "labels", "groups", "comparison", "window", "scores")


def each_way(empty, update, rows, query, scores_a_row=1):
    """Yield the rows as one stream, as 16 and as 128 merged shards, and with frequent queries."""

    def stream(start, stop, batch_scores, after_batch=None):
        acc = empty.copy()
        size = max(batch_scores // scores_a_row, 1)
        for first in range(start, stop, size):
            update(acc, slice(first, min(first + size, stop)))
            if after_batch:
                after_batch(acc)
        return acc

    yield stream(0, rows, 65_536)
    for shards in (16, 128):
        ends = np.linspace(0, rows, shards + 1).astype(int)
        yield merge_all(stream(start, stop, 65_536) for start, stop in itertools.pairwise(ends))
    # With columns, a batch is 4,096 rows of them.
    yield stream(0, rows, 4096 * scores_a_row, query)


def half_width(bounds):
    return (bounds.upper - bounds.lower) / 2


def holds(bounds, exact):
    # scikit-learn's own rounding can put its answer a few floats outside an exact result's bounds.
    return bounds.lower - 1e-13 <= exact <= bounds.upper + 1e-13


def boosted_trees(rows):
    """The scores of a gradient-boosted model, trained here on counts that are mostly 0."""
    random, learned = np.random.default_rng(0), max(rows // 20, 1000)
    shape = (learned + rows, 12)
    counts = (random.pareto(2.5, shape) * np.linspace(0.3, 1.5, shape[1])).astype(np.int32)
    logits = np.log1p(counts) @ random.normal(0, 1, shape[1]) - 2
    labels = (random.logistic(size=len(logits)) < logits).astype(np.int64)
    model = HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    model.fit(counts[:learned], labels[:learned])
    return labels[learned:], model.predict_proba(counts[learned:])[:, 1]


def binary(labels, scores):
    """Each figure is the worst of the four ways."""
    auc = roc_auc_score(labels, scores)
    precision = average_precision_score(labels, scores)

    def update(acc, part):
        acc.update(labels[part], scores[part])

    ways = list(each_way(BinaryAccumulator(), update, len(labels), BinaryAccumulator.auc))
    assert all(holds(acc.auc_bounds(), auc) for acc in ways)
    assert all(holds(acc.average_precision_bounds(), precision) for acc in ways)
    grid = binary_auroc(torch.from_numpy(scores), torch.from_numpy(labels), thresholds=200)
    return {
        "buckets": "adaptive" if any(acc.adaptive for acc in ways) else "cells",
        "same bytes": "yes" if len({acc.to_bytes() for acc in ways}) == 1 else "no",
        "AUC error": f"{max(abs(acc.auc() - auc) for acc in ways):.1e}",
        "AUC bound": f"{max(half_width(acc.auc_bounds()) for acc in ways):.1e}",
        "AP error": f"{max(abs(acc.average_precision() - precision) for acc in ways):.1e}",
        "AP bound": f"{max(half_width(acc.average_precision_bounds()) for acc in ways):.1e}",
        "grid's AUC error": f"{abs(grid - auc):.1e}",
    }


def widest(ways):
    bounds = []
    for acc in ways:
        acc.summary()  # which would raise its warning
        one_model = acc["model"] if isinstance(acc, streamauc.ComparisonAccumulator) else acc
        bounds.append(half_width(one_model.auc_bounds()))
    return f"{max(bounds):.1e}"


def columns(labels, scores, width, multiclass):
    """The scores in rows of this width. A row's class is its first positive, if it has one."""
    rows = len(labels) // width
    truth = labels[: rows * width].reshape(rows, width)
    matrix = scores[: rows * width].reshape(rows, width)
    empty = streamauc.MultilabelAccumulator(width)
    if multiclass:
        truth = truth.argmax(axis=1)
        empty = streamauc.MulticlassAccumulator(width, softmax=False)

    def update(acc, part):
        acc.update(truth[part], matrix[part])

    return widest(each_way(empty, update, rows, lambda acc: acc.auc(), width))


def ks_error(labels, scores):
    """That of the negatives' scores against the positives'."""
    fpr, tpr, _ = roc_curve(labels, scores)
    exact = np.abs(tpr - fpr).max()
    reference = streamauc.ScoreAccumulator().update(scores[labels == 1])
    others = scores[labels == 0]

    def update(acc, part):
        acc.update(others[part])

    ways = each_way(streamauc.ScoreAccumulator(), update, len(others), lambda acc: acc.figures())
    return f"{max(abs(acc.drift(reference).ks - exact) for acc in ways):.1e}"


def other_kinds(labels, scores, kinds):
    rows = len(labels)
    groups = np.arange(rows) % 140
    hours = np.arange(rows) * 24 // rows

    def by_group(acc, part):
        acc.update(labels[part], scores[part], groups=groups[part])

    def by_model(acc, part):
        acc.update(labels[part], {"model": scores[part]})

    def by_time(acc, part):
        acc.update(labels[part], scores[part], timestamp=hours[part])

    found = {}
    for kind in {"classes", "labels"}.intersection(kinds):
        for width in (10, 100):
            found[f"{width} {kind}"] = columns(labels, scores, width, kind == "classes")
    if "groups" in kinds:
        empty = streamauc.GroupedAccumulator()
        found["140 groups"] = widest(each_way(empty, by_group, rows, lambda acc: acc.auc()))
    if "comparison" in kinds:
        empty = streamauc.ComparisonAccumulator(["model"])
        found["comparison"] = widest(
            each_way(empty, by_model, rows, lambda acc: acc["model"].auc())
        )
    if "window" in kinds:
        empty = streamauc.TimeWindow(24, 1)
        found["window"] = widest(each_way(empty, by_time, rows, lambda acc: acc.auc()))
    if "scores" in kinds:
        found["KS error"] = ks_error(labels, scores)
    return dict(sorted(found.items()))


def in_hostile_orders(rows):
    for name, order in families.ORDERS.items():
        labels, scores = order(*families.draw("needle", rows))
        acc = feed(BinaryAccumulator(), batches(65_536, labels, scores))
        auc = roc_auc_score(labels, scores)
        assert holds(acc.auc_bounds(), auc)
        error = abs(acc.auc() - auc)
        yield {
            "order": name,
            "error": f"{error:.1e}",
            "bound": f"{half_width(acc.auc_bounds()):.1e}",
        }


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    args = parser.parse_args()
    rows = int(4e6 * args.scale)
    warnings.simplefilter("ignore", streamauc.UndefinedMetricWarning)
    warnings.simplefilter("error", WideBoundsWarning)
    cases = {name: families.draw(name, rows) for name in args.families}
    if "binary" in args.kinds:
        with_trees = cases | {"boosted trees": boosted_trees(rows)}
        found = ({"family": name} | binary(*case) for name, case in with_trees.items())
        print_table(f"{rows:,} rows; a bound is given as its half-width", found)
        print_table("The AUC of needle in hostile orders", in_hostile_orders(rows))
    if set(args.kinds) != {"binary"}:
        found = ({"family": name} | other_kinds(*case, args.kinds) for name, case in cases.items())
        print_table("The AUC's half-width in other kinds", found)
