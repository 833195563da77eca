"""Time the multiclass, multilabel and grouped accumulators beside their peers.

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
#: The segments are each pair of a country and a device.
COUNTRIES = 20
DEVICES = 7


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


def segment_frame(rows):
    """Return a frame of labels and scores, with the rows' segments spelled in several ways."""
    labels, scores = families.draw("balanced", rows)
    numbers = np.random.default_rng(1).integers(0, COUNTRIES * DEVICES, rows)
    names = np.array([f"segment-{number}" for number in range(COUNTRIES * DEVICES)], object)
    return pd.DataFrame(
        {
            "label": labels,
            "score": scores,
            "number": numbers,
            "name": names[numbers],
            "country": names[numbers // DEVICES],
            "device": numbers % DEVICES,
        }
    )


def segment_aucs(parts, package=streamauc):
    """Count batches of labels, scores and keys. Return each group's AUC."""
    acc = package.GroupedAccumulator()
    for labels, scores, keys in parts:
        acc.update(labels, scores, groups=keys)
    return {key: acc[key].auc() for key in acc}


def segments(options, by, description):
    """Time a few large groups, beside a loop of scikit-learn over pandas' groups."""
    from sklearn.metrics import roc_auc_score

    frame = segment_frame(int(5e6 * options.scale))
    parts = batches(LARGE_BATCH, frame.label, frame.score, frame[by])

    def peer():
        groups = frame.groupby(by)[["label", "score"]]
        return {key: roc_auc_score(group.label, group.score) for key, group in groups}

    contenders = {
        "ours": partial(segment_aucs, parts),
        "NumPy kernel": partial(segment_aucs, parts, with_numpy_kernel()),
        "peer": peer,
    }
    times = race(contenders, options.rounds)
    ours = segment_aucs(parts)
    error = max(abs(ours[key] - exact) for key, exact in peer().items())
    task = f"{len(frame):,} rows in {len(ours)} groups, by {description}"
    return result_row(task, "pandas and scikit-learn", times, f"{error:.1e}")


def saved_sizes(options):
    """Yield the size of some large states, and the time to save and to open them."""
    frame = segment_frame(int(5e6 * options.scale))
    rows = frame.label, frame.score
    class_rows = softmax_rows(int(50_000 * options.scale))
    states = {
        "two classes": streamauc.BinaryAccumulator().update(*rows),
        "140 groups": streamauc.GroupedAccumulator().update(*rows, groups=frame.number),
        "1,000 classes": streamauc.MulticlassAccumulator(CLASSES).update(*class_rows),
    }
    for name, acc in states.items():
        data = acc.to_bytes()
        contenders = {"save": acc.to_bytes, "open": partial(streamauc.from_bytes, data)}
        times = race(contenders, options.rounds)
        yield {
            "state": name,
            "size": f"{len(data) / 1e6:.2f} MB",
            "bytes a bucket": f"{len(data) / acc.n_buckets:.1f}",
            "to_bytes": f"{times['save'] * 1e3:.1f} ms",
            "from_bytes": f"{times['open'] * 1e3:.1f} ms",
        }


TASKS = {
    "multiclass": multiclass,
    "multilabel": multilabel,
    "grouped": grouped,
    "integers": partial(segments, by="number", description="an integer"),
    "strings": partial(segments, by="name", description="a string"),
    "columns": partial(segments, by=["country", "device"], description="a string and an integer"),
}


def main():
    parser = option_parser(__doc__, rounds=3)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_table("Other tasks", (TASKS[task](options) for task in options.tasks))
    print_table("Saved states", saved_sizes(options))


if __name__ == "__main__":
    main()
