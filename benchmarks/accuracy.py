"""Compare streamauc's results and bounds, and a 200-threshold grid, with the exact values."""

import warnings

import families
import torch
from harness import batches, feed, options, print_table
from sklearn.metrics import average_precision_score, roc_auc_score
from torchmetrics.functional.classification import binary_auroc

from streamauc import BinaryAccumulator, WideBoundsWarning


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


def measure(name, rows):
    labels, scores = families.draw(name, rows)
    exact = roc_auc_score(labels, scores), average_precision_score(labels, scores)
    grid = binary_auroc(torch.from_numpy(scores), torch.from_numpy(labels), thresholds=200)
    parts = batches(65_536, labels, scores)
    acc = feed(BinaryAccumulator(), parts)
    yield {"family": name, **judge(acc, *exact), "grid's AUC error": f"{abs(grid - exact[0]):.1e}"}
    if name in families.CROWDED:
        again = feed(acc.second_pass(), parts)
        yield {"family": f"{name}, second pass", **judge(again, *exact), "grid's AUC error": ""}


if __name__ == "__main__":
    args = options(__doc__).parse_args()
    rows = int(4e6 * args.scale)
    results = (row for name in args.families for row in measure(name, rows))
    print_table(f"{rows:,} rows, default settings; a bound is given as its half-width", results)
