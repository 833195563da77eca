"""Time the multiclass, multilabel and grouped accumulators and roc_auc_score beside their peers.

The peers are imported inside the functions, which keeps them out of the processes that measure
our memory.
"""

import math
import time
import warnings
from functools import partial

import families
import numpy as np
import pandas as pd
from harness import (
    LARGE_BATCH,
    batches,
    feed,
    half_width,
    in_fresh_process,
    option_parser,
    peak_mb,
    print_table,
    race,
    restart_peak,
    times_over,
    with_numpy_kernel,
)

import streamauc

BATCH = 256
CLASSES = 1_000
LABELS = 100
#: pandas is too slow to time on every group, so it gets one group in this many.
PANDAS_SAMPLING = 50


def softmax_rows(rows, seed=0):
    """Return the labels and probabilities of a classifier that is right about half of the time."""
    random = np.random.default_rng(seed)
    labels = random.integers(0, CLASSES, rows)
    scores = 2 * random.standard_normal((rows, CLASSES), np.float32)
    scores[np.arange(rows), labels] += 6
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return labels, scores


def user_rows(users):
    """Return labels, scores and user ids, with about 50 rows for each user."""
    labels, scores = families.draw("balanced", 50 * users)
    random = np.random.default_rng(1)
    ids = random.integers(0, 1 << 40, users)
    return labels, scores, ids[random.integers(0, users, len(labels))]


def gauc(parts, package=streamauc):
    """Count batches of labels, scores and users. Return the mean of the users' AUCs."""
    acc = package.GroupedAccumulator()
    for labels, scores, users in parts:
        acc.update(labels, scores, groups=users)
    return acc.auc()


def multiclass_peak(rows):
    """Return the rise in peak memory for so many multiclass rows."""
    warnings.simplefilter("ignore")
    before = restart_peak()
    # Batches are made as they are needed, since all of them would not fit.
    parts = (softmax_rows(BATCH, seed) for seed in range(math.ceil(rows / BATCH)))
    feed(streamauc.MulticlassAccumulator(CLASSES), parts).auc()
    return f"{peak_mb() - before:.0f} MB"


def grouped_peak(groups):
    """Return the rise in peak memory for so many groups."""
    parts = batches(LARGE_BATCH, *user_rows(groups))
    before = restart_peak()
    gauc(parts)
    return f"{peak_mb() - before:.0f} MB"


def result_row(task, peer, times, error, peak=""):
    """Make a row of the table. `times` has the seconds of "ours", "NumPy kernel" and "peer"."""
    return {
        "task": task,
        "peer": peer,
        "streamauc": f"{times['ours']:.2f} s",
        "peer's time over ours": times_over(times["peer"], times["ours"]),
        "over the NumPy kernel's": times_over(times["peer"], times["NumPy kernel"]),
        "error": error,
        "peak memory": peak,
    }


def exact_macro_auc(labels, scores):
    """Return scikit-learn's mean AUC over the columns, which are classes or labels."""
    from sklearn.metrics import roc_auc_score

    aucs = []
    for column in range(scores.shape[1]):
        truth = labels[:, column] if labels.ndim == 2 else labels == column
        aucs.append(roc_auc_score(truth, scores[:, column]))
    return np.nanmean(aucs)


def against_torchmetrics(task, class_name, peer_class, labels, scores, rounds):
    """Time our accumulator of this class name, on both kernels, beside a class of torchmetrics."""
    import torch

    columns = scores.shape[1]
    parts = batches(BATCH, labels, scores)
    tensors = batches(BATCH, torch.from_numpy(scores), torch.from_numpy(labels))
    our_class = getattr(streamauc, class_name)
    numpy_class = getattr(with_numpy_kernel(), class_name)
    contenders = {
        "ours": lambda: feed(our_class(columns), parts).auc(),
        "NumPy kernel": lambda: feed(numpy_class(columns), parts).auc(),
        "peer": lambda: feed(peer_class(columns), tensors).compute(),
    }
    times = race(contenders, rounds)

    acc = feed(our_class(columns), parts)
    bound = half_width(acc.auc_bounds())
    error = abs(acc.auc() - exact_macro_auc(labels, scores))
    return result_row(task, "torchmetrics exact", times, f"{error:.1e} (bound {bound:.1e})")


def multiclass(options):
    """Time many classes, and check that memory stays flat with ten times the rows."""
    from torchmetrics.classification import MulticlassAUROC

    rows = int(50_000 * options.scale)
    labels, scores = softmax_rows(rows)
    task = f"{CLASSES:,} classes x {rows:,} rows"
    result = against_torchmetrics(
        task, "MulticlassAccumulator", MulticlassAUROC, labels, scores, options.rounds
    )
    peak = in_fresh_process(multiclass_peak, rows)
    longer_peak = in_fresh_process(multiclass_peak, 10 * rows)
    return result | {"peak memory": f"{peak}; {longer_peak} at 10x the rows"}


def multilabel(options):
    """Time many labels."""
    from torchmetrics.classification import MultilabelAUROC

    rows = int(200_000 * options.scale)
    labels, scores = families.draw("balanced", rows * LABELS)
    return against_torchmetrics(
        f"{LABELS} labels x {rows:,} rows",
        "MultilabelAccumulator",
        MultilabelAUROC,
        labels.reshape(rows, LABELS),
        scores.reshape(rows, LABELS),
        options.rounds,
    )


def grouped(options):
    """Time many small groups, beside scikit-learn inside a pandas groupby."""
    from sklearn.metrics import roc_auc_score

    groups = int(100_000 * options.scale)
    labels, scores, users = user_rows(groups)
    parts = batches(LARGE_BATCH, labels, scores, users)
    contenders = {
        "ours": partial(gauc, parts),
        "NumPy kernel": partial(gauc, parts, with_numpy_kernel()),
    }
    times = race(contenders, options.rounds)

    in_sample = np.isin(users, np.unique(users)[::PANDAS_SAMPLING])
    sample = pd.DataFrame({"label": labels, "score": scores, "user": users})[in_sample]
    start = time.perf_counter()
    by_user = sample.groupby("user")[["label", "score"]]
    exact = by_user.apply(lambda group: roc_auc_score(group.label, group.score)).mean()
    times["peer"] = (time.perf_counter() - start) * len(users) / len(sample)

    error = abs(gauc([(sample.label, sample.score, sample.user)]) - exact)
    task = f"{groups:,} groups of about 50 rows"
    peak = in_fresh_process(grouped_peak, groups)
    return result_row(task, "pandas and scikit-learn", times, f"{error:.1e}", peak)


def drop_in(options, dtype):
    """Time our `roc_auc_score` beside scikit-learn's."""
    from sklearn.metrics import roc_auc_score

    labels, scores = families.draw("balanced", int(10e6 * options.scale), dtype=dtype)
    contenders = {
        "ours": partial(streamauc.roc_auc_score, labels, scores),
        "NumPy kernel": partial(with_numpy_kernel().roc_auc_score, labels, scores),
        "peer": partial(roc_auc_score, labels, scores),
    }
    error = abs(contenders["ours"]() - contenders["peer"]())
    task = f"`roc_auc_score`, {len(labels):,} {scores.dtype} rows"
    return result_row(task, "scikit-learn", race(contenders, options.rounds), f"{error:.1e}")


TASKS = {
    "multiclass": multiclass,
    "multilabel": multilabel,
    "grouped": grouped,
    "drop-in": partial(drop_in, dtype=np.float32),
    "drop-in64": partial(drop_in, dtype=np.float64),
}


def main():
    parser = option_parser(__doc__, rounds=3)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_table("Other tasks", (TASKS[task](options) for task in options.tasks))


if __name__ == "__main__":
    main()
