"""Time streamauc and its peers side by side. A peer's column is its time divided by ours."""

import warnings
from functools import partial

import families
import numpy as np
import rapidstats
import torch
import torcheval.metrics
import torchmetrics.classification
import two_sorts
from harness import (
    LARGE_BATCH,
    Experiment,
    batches,
    feed,
    option_parser,
    print_table,
    race,
    stepper,
    times_over,
    with_numpy_kernel,
)
from sklearn.metrics import roc_auc_score

import streamauc

SMALL_BATCH = 256
EXACT_FUNCTIONS = (
    "roc_auc_score",
    "average_precision_score",
    "roc_curve",
    "precision_recall_curve",
)


def tensor_batches(size, labels, scores):
    """Make batches of tensors in the peers' order, (scores, labels). This is never timed."""
    return batches(size, torch.from_numpy(scores), torch.from_numpy(labels))


def our_run(parts, package=streamauc, **settings):
    """Return a function that counts the batches in a new accumulator, and asks for the AUC."""
    return lambda: feed(package.BinaryAccumulator(**settings), parts).auc()


def peer_run(metric_class, parts, **settings):
    """Return a function that feeds the batches to a new metric of a peer's, and computes it."""
    return lambda: feed(metric_class(**settings), parts).compute()


def both_kernels(parts, **settings):
    """Return our two contenders: the compiled kernel and the NumPy one."""
    return {
        "streamauc": our_run(parts, **settings),
        "NumPy kernel": our_run(parts, with_numpy_kernel(), **settings),
    }


def nanoseconds_each(seconds, rows, digits=1):
    """Format the time of one row."""
    return f"{seconds / rows * 1e9:.{digits}f}"


def large_batches(options, dtype):
    """Time 20M rows in large batches, beside one plain pass over the same arrays."""

    def measure(family):
        labels, scores = families.draw(family, int(20e6 * options.scale), dtype=dtype)
        tensors = tensor_batches(LARGE_BATCH, labels, scores)
        contenders = both_kernels(batches(LARGE_BATCH, labels, scores)) | {
            "one batch": our_run([(labels, scores)]),
            "reading": lambda: (labels.max(), scores.max()),
            "two sorts": partial(two_sorts.roc_auc_score, labels, scores),
            "rapidstats": partial(rapidstats.metrics.roc_auc, labels, scores),
            "torcheval": peer_run(torcheval.metrics.BinaryBinnedAUPRC, tensors, threshold=200),
        }
        times = race(contenders, options.rounds)
        return {
            "family": family,
            "read, ns a row": nanoseconds_each(times["reading"], len(labels), digits=2),
            "ns a row": nanoseconds_each(times["streamauc"], len(labels)),
            "ours over the read": times_over(times["streamauc"], times["reading"]),
            "two sorts": times_over(times["two sorts"], times["streamauc"]),
            "rapidstats": times_over(times["rapidstats"], times["streamauc"]),
            "torcheval binned": times_over(times["torcheval"], times["streamauc"]),
            "NumPy kernel: two sorts": times_over(times["two sorts"], times["NumPy kernel"]),
            "NumPy kernel: rapidstats": times_over(times["rapidstats"], times["NumPy kernel"]),
            "one batch: rapidstats": times_over(times["rapidstats"], times["one batch"]),
        }

    return map(measure, options.families)


def check_same(ours, theirs):
    """Stop unless two numbers, or two curves, agree."""
    if np.isscalar(ours):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)
        return
    for our_column, their_column in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(our_column, their_column)


def exact_functions(options):
    """Time each of the functions that work like scikit-learn's, beside its like in NumPy."""
    for family in options.families:
        labels, scores = families.draw(family, int(20e6 * options.scale))
        result = {"family": family}
        for name in EXACT_FUNCTIONS:
            ours = partial(getattr(streamauc, name), labels, scores)
            theirs = partial(getattr(two_sorts, name), labels, scores)
            check_same(ours(), theirs())
            times = race({"ours": ours, "two sorts": theirs}, options.rounds)
            each = nanoseconds_each(times["ours"], len(labels))
            result[name] = f"{each} ns, {times_over(times['two sorts'], times['ours'])}"
        yield result


def small_batches(options):
    """Time 4M rows in small batches, as arrays and as tensors."""
    for family in options.families:
        labels, scores = families.draw(family, int(4e6 * options.scale))
        tensors = tensor_batches(SMALL_BATCH, labels, scores)
        contenders = both_kernels(batches(SMALL_BATCH, labels, scores)) | {
            "torcheval": peer_run(torcheval.metrics.BinaryAUROC, tensors),
            "tensors": our_run([(y_true, y_score) for y_score, y_true in tensors]),
        }
        times = race(contenders, options.rounds)
        yield {
            "family": family,
            "ns a row": nanoseconds_each(times["streamauc"], len(labels)),
            "torcheval exact": times_over(times["torcheval"], times["streamauc"]),
            "NumPy kernel: torcheval exact": times_over(times["torcheval"], times["NumPy kernel"]),
            "on tensors: torcheval exact": times_over(times["torcheval"], times["tensors"]),
        }


def every_step(options):
    """Time a small update and a query, in an accumulator that already has 10M rows."""
    earlier_rows = int(10e6 * options.scale)
    steps = max(int(1000 * options.scale), 1)
    for family in options.families:
        labels, scores = families.draw(family, earlier_rows + options.rounds * steps * SMALL_BATCH)
        later = labels[earlier_rows:], scores[earlier_rows:]
        accumulators = {
            "streamauc": streamauc.BinaryAccumulator(),
            "adaptive": streamauc.BinaryAccumulator(adaptive=True),
            "NumPy kernel": with_numpy_kernel().BinaryAccumulator(),
        }
        contenders = {}
        for name, acc in accumulators.items():
            acc.update(labels[:earlier_rows], scores[:earlier_rows]).auc()
            contenders[name] = stepper(acc.update, acc.auc, batches(SMALL_BATCH, *later), steps)

        # The grid's cost does not depend on how many rows it has counted, so it starts empty.
        grid = torchmetrics.classification.BinaryAUROC(thresholds=200)
        tensors = tensor_batches(SMALL_BATCH, *later)
        contenders["grid"] = stepper(grid.update, grid.compute, tensors, steps)
        times = race(contenders, options.rounds)
        yield {
            "family": family,
            "us a step": f"{times['streamauc'] / steps * 1e6:.1f}",
            "torchmetrics binned": times_over(times["grid"], times["streamauc"]),
            "adaptive=True: torchmetrics binned": times_over(times["grid"], times["adaptive"]),
            "NumPy kernel: torchmetrics binned": times_over(times["grid"], times["NumPy kernel"]),
        }


def adaptive(options):
    """Time adaptive buckets beside fixed cells, on streams of three lengths."""
    for family in options.families:
        result = {"family": family}
        for millions in (4, 20, 100):
            rows = int(millions * 1e6 * options.scale)
            parts = batches(LARGE_BATCH, *families.draw(family, rows))
            contenders = {
                "cells": our_run(parts, adaptive=False),
                "adaptive": our_run(parts, adaptive=True),
            }
            times = race(contenders, 3 * options.rounds)
            each = nanoseconds_each(times["adaptive"], rows)
            result[f"{millions}M"] = f"{each} ns, {times['adaptive'] / times['cells']:.2f}x"
        yield result


def usual_peers(options):
    """Time the first family beside scikit-learn and torchmetrics, without and with weights."""
    labels, scores = families.draw(options.families[0], int(20e6 * options.scale))
    weights = np.random.default_rng(1).exponential(size=len(labels))
    tensors = tensor_batches(LARGE_BATCH, labels, scores)
    cases = {
        "plain": {
            **both_kernels(batches(LARGE_BATCH, labels, scores)),
            "scikit-learn": partial(roc_auc_score, labels, scores),
            "torchmetrics": peer_run(torchmetrics.classification.BinaryAUROC, tensors),
        },
        "weighted": {
            **both_kernels(batches(LARGE_BATCH, labels, scores, weights)),
            "scikit-learn": partial(roc_auc_score, labels, scores, sample_weight=weights),
        },
    }
    for case, contenders in cases.items():
        times = race(contenders, options.rounds)
        result = {
            "rows": case,
            "ns a row": nanoseconds_each(times["streamauc"], len(labels)),
            "scikit-learn": times_over(times["scikit-learn"], times["streamauc"]),
            "NumPy kernel: scikit-learn": times_over(times["scikit-learn"], times["NumPy kernel"]),
            "torchmetrics exact": "",
        }
        if "torchmetrics" in times:
            result["torchmetrics exact"] = times_over(times["torchmetrics"], times["streamauc"])
        yield result


def awkward(options):
    """Time the first family in cases where keeping every score is the better tool, or nearly."""
    all_labels, all_scores = families.draw(options.families[0], int(4e6 * options.scale))
    rising = all_scores.argsort()

    def measure(case, selection, **settings):
        labels = all_labels[selection]
        scores = all_scores[selection]
        contenders = both_kernels(batches(LARGE_BATCH, labels, scores), **settings) | {
            "rapidstats": partial(rapidstats.metrics.roc_auc, labels, scores),
            "scikit-learn": partial(roc_auc_score, labels, scores),
        }
        times = race(contenders, options.rounds)
        # When it is called again at once, rapidstats finds its memory still mapped.
        times |= race({"warm": contenders["rapidstats"]}, 2 * options.rounds - 1)
        return {
            "case": case,
            "ns a row": nanoseconds_each(times["streamauc"], len(labels)),
            "rapidstats": times_over(times["rapidstats"], times["streamauc"]),
            "scikit-learn": times_over(times["scikit-learn"], times["streamauc"]),
            "NumPy kernel: rapidstats": times_over(times["rapidstats"], times["NumPy kernel"]),
            "rapidstats, warm": times_over(times["warm"], times["streamauc"]),
        }

    yield measure("1,000 rows", slice(1000))
    yield measure("100,000 rows", slice(100_000))
    yield measure("4M rows by rising score", rising)
    yield measure("4M rows by falling score", rising[::-1])
    yield measure("4M rows, max_buckets=None", slice(None), max_buckets=None)


EXPERIMENTS = {
    "large": Experiment(
        "20M float32 rows in batches of 65,536, then the result",
        partial(large_batches, dtype=np.float32),
    ),
    "float64": Experiment("The same with float64 scores", partial(large_batches, dtype=np.float64)),
    "functions": Experiment(
        "The exact functions on 20M rows: a row's time, and the two sorts' over it", exact_functions
    ),
    "small": Experiment("4M rows in batches of 256, then the result", small_batches),
    "step": Experiment("One 256-row update and the result, after 10M rows", every_step),
    "adaptive": Experiment(
        "With adaptive=True: a row's time, and that over adaptive=False", adaptive
    ),
    "usual": Experiment(
        "20M rows in batches of 65,536, beside the usual tools ({first_family})", usual_peers
    ),
    "awkward": Experiment("Awkward cases ({first_family})", awkward),
}


def main():
    parser = option_parser(__doc__, default_families=families.NAMES, rounds=3, tables=EXPERIMENTS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.tables:
        title, measure = EXPERIMENTS[name]
        print_table(title.format(first_family=options.families[0]), measure(options))


if __name__ == "__main__":
    main()
