"""Time the multiclass, multilabel and grouped accumulators and roc_auc_score beside their peers."""

import argparse
import time
import warnings
from functools import partial

import families
import numpy as np
import pandas as pd
from harness import batches, feed, print_table, race, times_over, with_numpy_kernel
from memory import in_fresh_process, peak_mb, restart_peak

import streamauc

BATCH, CLASSES, LABELS = 256, 1_000, 100


def softmax_rows(rows, classes=CLASSES, seed=0):
    """A classifier that is right about half of the time."""
    random = np.random.default_rng(seed)
    labels = random.integers(0, classes, rows)
    scores = 2 * random.standard_normal((rows, classes), np.float32)
    scores[np.arange(rows), labels] += 6
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return labels, scores


def user_rows(groups):
    labels, scores = families.draw("balanced", 50 * groups)
    random = np.random.default_rng(1)
    ids = random.integers(0, 1 << 40, groups)
    return labels, scores, ids[random.integers(0, groups, len(labels))]


def gauc(parts, package=streamauc):
    acc = package.GroupedAccumulator()
    for labels, scores, users in parts:
        acc.update(labels, scores, groups=users)
    return acc.auc()


def multiclass_peak(rows):
    """Batches are made as they are needed, since all of them would not fit."""
    warnings.simplefilter("ignore")
    before, acc = restart_peak(), streamauc.MulticlassAccumulator(CLASSES)
    feed(acc, (softmax_rows(BATCH, seed=seed) for seed in range(-(-rows // BATCH)))).auc()
    return f"{peak_mb() - before:.0f} MB"


def grouped_peak(groups):
    parts = batches(65_536, *user_rows(groups))
    before = restart_peak()
    gauc(parts)
    return f"{peak_mb() - before:.0f} MB"


def against_torchmetrics(name, make, make_peer, labels, scores, rounds):
    import torch
    from sklearn.metrics import roc_auc_score

    parts, plain = batches(BATCH, labels, scores), with_numpy_kernel()
    tensors = batches(BATCH, torch.from_numpy(scores), torch.from_numpy(labels))
    times = race(
        {
            "ours": lambda: feed(make(streamauc), parts).auc(),
            "plain": lambda: feed(make(plain), parts).auc(),
            "theirs": lambda: feed(make_peer(), tensors).compute(),
        },
        rounds,
    )
    truth = labels.T if labels.ndim == 2 else (labels == c for c in range(scores.shape[1]))
    exact = np.nanmean(list(map(roc_auc_score, truth, scores.T)))
    acc = feed(make(streamauc), parts)
    lower, upper = acc.auc_bounds()
    error = f"{abs(acc.auc() - exact):.1e} (bound {(upper - lower) / 2:.1e})"
    return result(name, "torchmetrics exact", *times.values(), error)


def result(task, peer, ours, plain, theirs, error, peak=""):
    figures = {"streamauc": f"{ours:.2f} s", "peer's time over ours": times_over(theirs, ours)}
    figures["over the NumPy kernel's"] = times_over(theirs, plain)
    return {"task": task, "peer": peer, **figures, "error": error, "peak memory": peak}


def multiclass(scale, rounds):
    from torchmetrics.classification import MulticlassAUROC

    rows = int(50_000 * scale)
    row = against_torchmetrics(
        f"{CLASSES:,} classes x {rows:,} rows",
        lambda package: package.MulticlassAccumulator(CLASSES),
        lambda: MulticlassAUROC(CLASSES),
        *softmax_rows(rows),
        rounds,
    )
    peaks = [in_fresh_process(multiclass_peak, n) for n in (rows, 10 * rows)]
    return row | {"peak memory": "{}; {} at 10x the rows".format(*peaks)}


def multilabel(scale, rounds):
    from torchmetrics.classification import MultilabelAUROC

    rows = int(200_000 * scale)
    return against_torchmetrics(
        f"{LABELS} labels x {rows:,} rows",
        lambda package: package.MultilabelAccumulator(LABELS),
        lambda: MultilabelAUROC(LABELS),
        *(column.reshape(rows, LABELS) for column in families.draw("balanced", rows * LABELS)),
        rounds,
    )


def grouped(scale, rounds):
    from sklearn.metrics import roc_auc_score

    groups = int(100_000 * scale)
    labels, scores, users = user_rows(groups)
    parts = batches(65_536, labels, scores, users)
    plain = with_numpy_kernel()
    times = race({"ours": lambda: gauc(parts), "plain": lambda: gauc(parts, plain)}, rounds)

    sample = np.isin(users, np.unique(users)[::50])
    frame = pd.DataFrame({"y": labels, "s": scores, "user": users})[sample]
    start = time.perf_counter()
    exact = frame.groupby("user")[["y", "s"]].apply(lambda g: roc_auc_score(g.y, g.s)).mean()
    theirs = (time.perf_counter() - start) * len(users) / len(frame)
    error = f"{abs(gauc([(frame.y, frame.s, frame.user)]) - exact):.1e}"
    task, peer = f"{groups:,} groups of about 50 rows", "pandas and scikit-learn"
    return result(
        task, peer, *times.values(), theirs, error, in_fresh_process(grouped_peak, groups)
    )


def drop_in(scale, rounds, dtype=np.float32):
    from sklearn.metrics import roc_auc_score

    rows = families.draw("balanced", int(10e6 * scale), dtype=dtype)
    functions = streamauc.roc_auc_score, with_numpy_kernel().roc_auc_score, roc_auc_score
    each = {number: partial(function, *rows) for number, function in enumerate(functions)}
    error = f"{abs(each[0]() - each[2]()):.1e}"
    task = f"`roc_auc_score`, {len(rows[0]):,} {rows[1].dtype} rows"
    return result(task, "scikit-learn", *race(each, rounds).values(), error)


TASKS = {
    "multiclass": multiclass,
    "multilabel": multilabel,
    "grouped": grouped,
    "drop-in": drop_in,
    "drop-in64": lambda scale, rounds: drop_in(scale, rounds, np.float64),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every row count")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print_table("Other tasks", (TASKS[task](args.scale, args.rounds) for task in args.tasks))
