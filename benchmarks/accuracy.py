"""Compare streamauc's results and bounds, and a 200-threshold grid, with the exact values."""

import warnings
from itertools import starmap

import families
import numpy as np
import torch
from harness import batches, feed, options, print_table
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from torchmetrics.functional.classification import binary_auroc

from streamauc import BinaryAccumulator, TimeWindow, WideBoundsWarning, merge_all


def judge(acc, exact_auc, exact_ap):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", WideBoundsWarning)
        auc = acc.auc()
        warned = bool(caught)
        ap = acc.average_precision()
    bounds, ap_bounds = acc.auc_bounds(), acc.average_precision_bounds()
    # scikit-learn's own rounding can put its answer a few floats outside an exact result's bounds.
    inside = all(
        lower - 1e-14 <= exact <= upper + 1e-14
        for exact, (lower, upper) in [(exact_auc, bounds), (exact_ap, ap_bounds)]
    )
    return {
        "AUC error": f"{abs(auc - exact_auc):.1e}",
        "AUC bound": f"{(bounds.upper - bounds.lower) / 2:.1e}",
        "AP error": f"{abs(ap - exact_ap):.1e}",
        "AP bound": f"{(ap_bounds.upper - ap_bounds.lower) / 2:.1e}",
        "truth inside": "yes" if inside else "NO",
        "AUC warns": "yes" if warned else "no",
    }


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


def exactly(labels, scores):
    return roc_auc_score(labels, scores), average_precision_score(labels, scores)


def filled(labels, scores, **settings):
    return feed(BinaryAccumulator(**settings), batches(65_536, labels, scores))


def ordinary(name, labels, scores, exact):
    grid = binary_auroc(torch.from_numpy(scores), torch.from_numpy(labels), thresholds=200)
    row = {"family": name} | judge(filled(labels, scores), *exact)
    return row | {"grid's AUC error": f"{abs(grid - exact[0]):.1e}"}


def adaptive(name, labels, scores, exact):
    shards = zip(np.array_split(labels, 64), np.array_split(scores, 64), strict=True)
    merged = judge(merge_all(filled(*shard, adaptive=True) for shard in shards), *exact)
    stream = judge(filled(labels, scores, adaptive=True), *exact)
    return {"family": name} | {key: f"{stream[key]} / {merged[key]}" for key in stream}


def in_a_window(labels, scores, exact):
    hours = np.arange(len(labels)) * 24 // len(labels)
    for setting in (False, True):
        window = TimeWindow(24, 1, adaptive=setting).update(labels, scores, timestamp=hours)
        yield {"adaptive": setting} | judge(window, *exact)


if __name__ == "__main__":
    args = options(__doc__).parse_args()
    rows = int(4e6 * args.scale)
    cases = {name: families.draw(name, rows) for name in args.families}
    cases["boosted trees"] = boosted_trees(rows)
    cases = [(name, *case, exactly(*case)) for name, case in cases.items()]
    title = f"{rows:,} rows, default settings; a bound is given as its half-width"
    print_table(title, starmap(ordinary, cases))
    for name, order in families.ORDERS.items():
        cases.append((name, *(case := order(*families.draw("needle", rows))), exactly(*case)))
    print_table("With adaptive=True: one stream / 64 merged shards", starmap(adaptive, cases))
    case = families.draw("collapse", rows)
    print_table("A TimeWindow of 24 panes on collapse", in_a_window(*case, exactly(*case)))
