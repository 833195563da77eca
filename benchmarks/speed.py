"""Time streamauc and its peers side by side. A peer's cell is its time divided by ours."""

import itertools
import warnings

import families
import numpy as np
import rapidstats
import torch
import torcheval.metrics
import torchmetrics.classification
from harness import batches, feed, options, print_table, race
from sklearn.metrics import roc_auc_score

from streamauc import BinaryAccumulator

LARGE, SMALL, STEPS = 65_536, 256, 1_000


def tensor_batches(size, labels, scores):
    """The peers' (scores, labels) order. Making tensors and batches is never timed."""
    return batches(size, torch.from_numpy(scores), torch.from_numpy(labels))


def ours(parts, **settings):
    return lambda: feed(BinaryAccumulator(**settings), parts).auc()


def theirs(make, parts, **settings):
    return lambda: feed(make(**settings), parts).compute()


def ratios(times, *, per=1e-3, unit="ms"):
    base = times.pop("streamauc")
    row = {"streamauc": f"{base / per:.0f} {unit}"}
    return row | {name: f"{t / base:.{1 + (t < base)}f}x" for name, t in times.items()}


def large_batches(name, scale, rounds, dtype=None):
    labels, scores = families.draw(name, int(20e6 * scale), dtype=dtype)
    tensors = tensor_batches(LARGE, labels, scores)
    contenders = {
        "streamauc": ours(batches(LARGE, labels, scores)),
        "rapidstats": lambda: rapidstats.metrics.roc_auc(labels, scores),
        "torchmetrics exact": theirs(torchmetrics.classification.BinaryAUROC, tensors),
        "torcheval binned": theirs(torcheval.metrics.BinaryBinnedAUPRC, tensors, threshold=200),
        "scikit-learn": lambda: roc_auc_score(labels, scores),
        "reading once": lambda: (labels.max(), scores.max()),
    }
    return ratios(race(contenders, rounds))


def float64_scores(name, scale, rounds):
    return large_batches(name, scale, rounds, np.float64)


def small_batches(name, scale, rounds):
    labels, scores = families.draw(name, int(4e6 * scale))
    tensors = tensor_batches(SMALL, labels, scores)
    contenders = {
        "streamauc": ours(batches(SMALL, labels, scores)),
        "torcheval exact": theirs(torcheval.metrics.BinaryAUROC, tensors),
        "streamauc on tensors": ours([part[::-1] for part in tensors]),
    }
    return ratios(race(contenders, rounds))


def weighted(name, scale, rounds):
    labels, scores = families.draw(name, int(20e6 * scale))
    weights = np.random.default_rng(1).exponential(size=len(labels))
    contenders = {
        "streamauc": ours(batches(LARGE, labels, scores, weights)),
        "scikit-learn": lambda: roc_auc_score(labels, scores, sample_weight=weights),
    }
    return ratios(race(contenders, rounds))


def every_step(name, scale, rounds):
    seen, steps = int(10e6 * scale), max(int(STEPS * scale), 1)
    labels, scores = families.draw(name, seen + rounds * steps * SMALL)
    acc = BinaryAccumulator().update(labels[:seen], scores[:seen])
    acc.auc()
    # The grid's cost does not depend on how many rows it has seen, so it starts empty.
    grid = torchmetrics.classification.BinaryAUROC(thresholds=200)

    def stepping(update, query, parts):
        fresh = iter(parts)

        def run():
            for part in itertools.islice(fresh, steps):
                update(*part)
                query()

        return run

    later = labels[seen:], scores[seen:]
    contenders = {
        "streamauc": stepping(acc.update, acc.auc, batches(SMALL, *later)),
        "torchmetrics binned": stepping(grid.update, grid.compute, tensor_batches(SMALL, *later)),
    }
    return ratios(race(contenders, rounds), per=steps * 1e-6, unit="us")


def awkward(name, scale, rounds):
    """Where keeping every score is the better tool, or nearly."""
    labels, scores = families.draw(name, int(4e6 * scale))
    order = scores.argsort()
    cases = {
        "1,000 rows": (labels[:1000], scores[:1000], {}),
        "100,000 rows": (labels[:100_000], scores[:100_000], {}),
        "4M rows, sorted by score": (labels[order], scores[order], {}),
        "4M rows, max_buckets=None": (labels, scores, {"max_buckets": None}),
    }
    for case, (y, s, settings) in cases.items():
        contenders = {
            "streamauc": ours(batches(LARGE, y, s), **settings),
            "rapidstats": lambda y=y, s=s: rapidstats.metrics.roc_auc(y, s),
            "scikit-learn": lambda y=y, s=s: roc_auc_score(y, s),
        }
        yield {"case": case} | ratios(race(contenders, rounds), per=1e-6, unit="us")


TABLES = {
    "large": (large_batches, "20M rows in batches of 65,536, then the result"),
    "float64": (float64_scores, "The same with float64 scores"),
    "small": (small_batches, "4M rows in batches of 256, then the result"),
    "weighted": (weighted, "20M weighted rows in batches of 65,536, then the result"),
    "step": (every_step, "One 256-row update and the result, after 10M rows"),
}

if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    everything = [*TABLES, "awkward"]
    parser.add_argument("--tables", nargs="+", choices=everything, default=everything)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for table in args.tables:
        if table == "awkward":
            name = args.families[0]
            print_table(f"Awkward cases ({name})", awkward(name, args.scale, args.rounds))
        else:
            measure, title = TABLES[table]
            rows = ({"family": f} | measure(f, args.scale, args.rounds) for f in args.families)
            print_table(title, rows)
