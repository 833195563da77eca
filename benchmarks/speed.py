"""Time streamauc and its peers side by side. A peer's cell is its time divided by ours."""

import functools
import itertools
import warnings

import families
import numpy as np
import rapidstats
import torch
import torcheval.metrics
import torchmetrics.classification
from harness import batches, feed, options, print_table, race, times_over, with_numpy_kernel
from sklearn.metrics import roc_auc_score

import streamauc

LARGE, SMALL, STEPS = 65_536, 256, 1_000


def tensor_batches(size, labels, scores):
    """The peers' (scores, labels) order. Making tensors and batches is never timed."""
    return batches(size, torch.from_numpy(scores), torch.from_numpy(labels))


def ours(parts, package=streamauc, **settings):
    return lambda: feed(package.BinaryAccumulator(**settings), parts).auc()


def both_kernels(parts, **settings):
    plain = ours(parts, with_numpy_kernel(), **settings)
    return {"streamauc": ours(parts, **settings), "NumPy kernel": plain}


def theirs(make, parts, **settings):
    return lambda: feed(make(**settings), parts).compute()


def ratios(times, count, unit="ns a row"):
    """Our time for each of `count` rows or steps, and each peer's time over ours."""
    base, scale = times["streamauc"], 1e9 if unit == "ns a row" else 1e6
    peers = (name for name in times if name not in ("streamauc", "NumPy kernel"))
    row = {unit: f"{base / count * scale:.1f}"}
    return row | {name: times_over(times[name], base) for name in peers}


def with_plain(times, count, peer, unit="ns a row"):
    plain = {f"NumPy kernel: {peer}": times_over(times[peer], times["NumPy kernel"])}
    return ratios(times, count, unit) | plain


def large_batches(name, scale, rounds, dtype=np.float32):
    labels, scores = families.draw(name, int(20e6 * scale), dtype=dtype)
    tensors = tensor_batches(LARGE, labels, scores)
    contenders = both_kernels(batches(LARGE, labels, scores)) | {
        "one batch": ours([(labels, scores)]),
        "reading": lambda: (labels.max(), scores.max()),
        "rapidstats": lambda: rapidstats.metrics.roc_auc(labels, scores),
        "torcheval binned": theirs(torcheval.metrics.BinaryBinnedAUPRC, tensors, threshold=200),
    }
    times = race(contenders, rounds)
    whole, reading = times.pop("one batch"), times.pop("reading")
    row = with_plain(times, len(labels), "rapidstats")
    return {
        "read, ns a row": f"{reading / len(labels) * 1e9:.2f}",
        "ns a row": row.pop("ns a row"),
        "ours over the read": times_over(times["streamauc"], reading),
        **row,
        "one batch: rapidstats": times_over(times["rapidstats"], whole),
    }


def float64_scores(name, scale, rounds):
    return large_batches(name, scale, rounds, np.float64)


def small_batches(name, scale, rounds):
    labels, scores = families.draw(name, int(4e6 * scale))
    tensors, peer = tensor_batches(SMALL, labels, scores), "torcheval exact"
    contenders = both_kernels(batches(SMALL, labels, scores)) | {
        peer: theirs(torcheval.metrics.BinaryAUROC, tensors),
        "tensors": ours([part[::-1] for part in tensors]),
    }
    times = race(contenders, rounds)
    on_tensors = {f"on tensors: {peer}": times_over(times[peer], times.pop("tensors"))}
    return with_plain(times, len(labels), peer) | on_tensors


def every_step(name, scale, rounds):
    seen, steps = int(10e6 * scale), max(int(STEPS * scale), 1)
    labels, scores = families.draw(name, seen + rounds * steps * SMALL)
    later, peer = (labels[seen:], scores[seen:]), "torchmetrics binned"

    def stepping(update, query, parts):
        fresh = iter(parts)

        def run():
            for part in itertools.islice(fresh, steps):
                update(*part)
                query()

        return run

    def of(package):
        acc = package.BinaryAccumulator().update(labels[:seen], scores[:seen])
        acc.auc()
        return stepping(acc.update, acc.auc, batches(SMALL, *later))

    # The grid's cost does not depend on how many rows it has seen, so it starts empty.
    grid = torchmetrics.classification.BinaryAUROC(thresholds=200)
    contenders = {
        "streamauc": of(streamauc),
        "NumPy kernel": of(with_numpy_kernel()),
        peer: stepping(grid.update, grid.compute, tensor_batches(SMALL, *later)),
    }
    return with_plain(race(contenders, rounds), steps, peer, "us a step")


def adaptive(name, scale, rounds):
    row = {}
    for title, rows in (("4M", 4e6), ("20M", 20e6), ("100M", 100e6)):
        parts = batches(LARGE, *families.draw(name, int(rows * scale)))
        times = race(
            {"ordinary": ours(parts, adaptive=False), "adaptive": ours(parts, adaptive=True)},
            3 * rounds,
        )
        each = times["adaptive"] / int(rows * scale) * 1e9
        row[title] = f"{each:.1f} ns, {times['adaptive'] / times['ordinary']:.2f}x"
    return row


def usual_peers(name, scale, rounds):
    labels, scores = families.draw(name, int(20e6 * scale))
    tensors = tensor_batches(LARGE, labels, scores)
    weights = np.random.default_rng(1).exponential(size=len(labels))
    for case, extra in (("plain", ()), ("weighted", (weights,))):
        options = {"sample_weight": weights} if extra else {}
        contenders = both_kernels(batches(LARGE, labels, scores, *extra))
        contenders["scikit-learn"] = functools.partial(roc_auc_score, labels, scores, **options)
        if not extra:
            contenders["torchmetrics"] = theirs(torchmetrics.classification.BinaryAUROC, tensors)
        row = with_plain(race(contenders, rounds), len(labels), "scikit-learn")
        exact = row.pop("torchmetrics", "")
        yield {"rows": case} | row | {"torchmetrics exact": exact}


def awkward(name, scale, rounds):
    """Where keeping every score is the better tool, or nearly."""
    labels, scores = families.draw(name, int(4e6 * scale))
    rising = scores.argsort()
    cases = {
        "1,000 rows": (labels[:1000], scores[:1000], {}),
        "100,000 rows": (labels[:100_000], scores[:100_000], {}),
        "4M rows by rising score": (labels[rising], scores[rising], {}),
        "4M rows by falling score": (labels[rising[::-1]], scores[rising[::-1]], {}),
        "4M rows, max_buckets=None": (labels, scores, {"max_buckets": None}),
    }
    for case, (y, s, settings) in cases.items():
        contenders = both_kernels(batches(LARGE, y, s), **settings) | {
            "rapidstats": lambda y=y, s=s: rapidstats.metrics.roc_auc(y, s),
            "scikit-learn": lambda y=y, s=s: roc_auc_score(y, s),
        }
        times = race(contenders, rounds)
        # Called again at once, rapidstats finds its memory still mapped.
        again = race({"rapidstats": contenders["rapidstats"]}, 2 * rounds - 1)["rapidstats"]
        row = with_plain(times, len(y), "rapidstats")
        yield {"case": case} | row | {"rapidstats, warm": times_over(again, times["streamauc"])}


TABLES = {
    "large": (large_batches, "20M float32 rows in batches of 65,536, then the result"),
    "float64": (float64_scores, "The same with float64 scores"),
    "small": (small_batches, "4M rows in batches of 256, then the result"),
    "step": (every_step, "One 256-row update and the result, after 10M rows"),
    "adaptive": (adaptive, "With adaptive=True: a row's time, and that over adaptive=False"),
}
#: These take only the first family.
CASES = {
    "usual": (usual_peers, "20M rows in batches of 65,536, beside the usual tools"),
    "awkward": (awkward, "Awkward cases"),
}

if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    everything = [*TABLES, *CASES]
    parser.add_argument("--tables", nargs="+", choices=everything, default=everything)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for table in args.tables:
        if table in CASES:
            (measure, title), name = CASES[table], args.families[0]
            print_table(f"{title} ({name})", measure(name, args.scale, args.rounds))
        else:
            measure, title = TABLES[table]
            rows = ({"family": f} | measure(f, args.scale, args.rounds) for f in args.families)
            print_table(title, rows)
