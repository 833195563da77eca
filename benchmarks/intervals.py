"""Check intervals and tests by seeded simulation, and time a comparison of two models."""

import itertools
import math
import operator
import time
import warnings
from statistics import NormalDist

import families
import numpy as np
from harness import batches, feed, options, print_table, race, times_over
from memory import in_fresh_process, peak_mb, restart_peak

from streamauc import BinaryAccumulator, ComparisonAccumulator, delong_test

METRICS = {
    "AUC": "auc",
    "average precision": "average_precision",
    "recall at precision 0.6": lambda acc: acc.operating_point(min_precision=0.6).recall,
    "recall at FPR 0.05": lambda acc: acc.operating_point(max_fpr=0.05).recall,
}


def users(random, sizes):
    """Two equally good models. Users differ in their rate, and in how each model treats them."""
    owner = np.arange(len(sizes)).repeat(sizes)
    y = random.random(len(owner)) < random.beta(3, 7, len(sizes))[owner]
    shift, skill = random.normal(0, 0.4, (2, len(sizes), 2))[:, owner]
    noise = 0.7 * random.normal(size=(len(y), 1)) + 0.6 * random.normal(size=(len(y), 2))
    return {"y_true": y, "y_score": (1.3 + skill) * y[:, None] + shift + noise, "clusters": owner}


def independent(random, times):
    return users(random, np.ones(5000 * times, int)) | {"clusters": None}


def sampled_by_score(random, times):
    """A quarter of the low scores are kept, each with a weight of 4."""
    rows = independent(random, 2 * times)
    weights = np.where(rows["y_score"].mean(axis=1) < 0.5, 4.0, 1.0)
    kept = random.random(len(weights)) < 1 / weights
    return {name: rows[name][kept] for name in ("y_true", "y_score")} | {
        "sample_weight": weights[kept]
    }


DESIGNS = {
    "5,000 independent rows": independent,
    "200 users of 100 rows": lambda random, times: users(random, np.full(200 * times, 100)),
    "1,000 users of heavy-tailed sizes": lambda random, times: users(
        random, np.ceil(random.lognormal(1.5, 1.5, 1000 * times)).astype(int)
    ),
    "weights that depend on the score": sampled_by_score,
}


def coverage(name, samples):
    design, random = DESIGNS[name], np.random.default_rng(0)
    population = ComparisonAccumulator(["a", "b"], max_buckets=65_536, folds=2)
    for _ in range(1 + samples // 10):
        population.update(**design(random, 20))
    truths = [
        np.mean(
            [
                getattr(own, m)() if isinstance(m, str) else m(own)
                for own in (population["a"], population["b"])
            ]
        )
        for m in METRICS.values()
    ]
    found, usual = np.zeros((len(METRICS), 2)), np.zeros(2)
    for _ in range(samples):
        acc = ComparisonAccumulator(["a", "b"]).update(**(rows := design(random, 1)))
        for own, metric, truth in zip(found, METRICS.values(), truths, strict=True):
            _, _, lower, upper = acc.interval(metric, model="a")
            own += lower <= truth <= upper, acc.difference("a", "b", metric).p_value < 0.05
        plain = BinaryAccumulator()
        plain.update(rows["y_true"], rows["y_score"][:, 0], rows.get("sample_weight"))
        lower, upper = plain.auc_ci(method="delong")
        usual += (
            lower <= truths[0] <= upper,
            delong_test(rows["y_true"], *rows["y_score"].T).p_value < 0.05,
        )
    cells = (
        f"{covered:.1%} / {called:.1%}" for covered, called in np.vstack([found, usual]) / samples
    )
    return {"design": name} | dict(zip([*METRICS, "AUC by DeLong"], cells, strict=True))


def beside_delong(samples):
    random, ratios = np.random.default_rng(0), []
    for _ in range(samples):
        acc = ComparisonAccumulator(["a", "b"]).update(**(rows := independent(random, 20)))
        test = delong_test(rows["y_true"], *rows["y_score"].T)
        lower, upper = acc["a"].auc_ci(method="delong")
        own, paired = acc.interval(model="a"), acc.difference("a", "b")
        ratios.append(
            (
                own.standard_error / ((upper - lower) / 3.92),
                paired.standard_error / (test.difference / test.z),
            )
        )
    for name, own in zip(("AUC", "difference"), np.transpose(ratios), strict=True):
        yield {
            "of the": name,
            "mean": f"{own.mean():.3f}x",
            "standard deviation": f"{own.std():.3f}",
        }


#: Each gives positives' scores at some distance from the negatives', which are standard normal.
SHAPES = {
    "normal": lambda random, gap, size: random.normal(gap, 1, size),
    "wide positives": lambda random, gap, size: random.normal(gap, 3, size),
    "narrow positives": lambda random, gap, size: random.normal(gap, 1 / 3, size),
    "some positives hidden": lambda random, gap, size: random.normal(
        8 * (random.random(size) < gap)
    ),
    "some positives lowest": lambda random, gap, size: random.normal(
        np.where(random.random(size) < gap, 8, -8)
    ),
}
#: The numbers of positives and of negatives.
SIZES = ((5, 5), (5, 1000), (10, 100), (30, 1000), (100, 100), (300, 3000), (1000, 10))
AUCS = (0.6, 0.8, 0.95, 0.99, 0.999)


def scores_of(random, shape, auc, y):
    """Scores whose true AUC is `auc`."""
    spread = {"wide positives": 3, "narrow positives": 1 / 3}.get(shape, 1)
    gap = NormalDist().inv_cdf(auc) * math.hypot(1, spread)
    if shape == "some positives hidden":
        gap = 2 * auc - 1
    elif shape == "some positives lowest":
        gap = auc
    return np.where(y, SHAPES[shape](random, gap, len(y)), random.normal(size=len(y)))


def labels_of(positives, negatives):
    return np.arange(positives + negatives) < positives


def auc_ci_coverage(random, shape, auc, y, samples, weighted=False):
    """How often the default interval covers, and how often DeLong's does."""
    covered = np.zeros(2)
    for _ in range(samples):
        weights = random.exponential(size=len(y)) if weighted else None
        acc = BinaryAccumulator().update(y, scores_of(random, shape, auc, y), weights)
        ends = acc.auc_ci(), acc.auc_ci(method="delong")
        covered += [lower <= auc <= upper for lower, upper in ends]
    return covered / samples


def width_over_delongs(random, shape, auc, samples):
    """With 2,000 rows of each class."""
    y = labels_of(2000, 2000)
    widths = np.zeros(2)
    for _ in range(samples):
        acc = BinaryAccumulator().update(y, scores_of(random, shape, auc, y))
        widths += [upper - lower for lower, upper in (acc.auc_ci(), acc.auc_ci(method="delong"))]
    return widths[0] / widths[1]


def small_samples(samples):
    random = np.random.default_rng(0)
    for shape, weighted in [*((shape, False) for shape in SHAPES), ("normal", True)]:
        designs = list(itertools.product(AUCS, SIZES))
        ours, delongs = np.transpose(
            [
                auc_ci_coverage(random, shape, auc, labels_of(*sizes), samples, weighted)
                for auc, sizes in designs
            ]
        )
        widths = [
            width_over_delongs(random, shape, auc, 1 + samples // 20) for auc in (0.6, 0.8, 0.9)
        ]
        yield {
            "scores": f"{shape}, with exponential weights" if weighted else shape,
            "covers": f"{ours.min():.1%} to {ours.max():.1%}",
            "least at": "AUC {}, rows {}".format(*designs[ours.argmin()]),
            "DeLong's covers": f"{delongs.min():.0%} to {delongs.max():.0%}",
            "greatest width over DeLong's": "" if weighted else f"{max(widths):.3f}x",
        }


def paired_design(random, shape, aucs, y, copies):
    """Two models with these true AUCs. With `copies`, each row becomes a cluster of twins."""
    seed = random.integers(1 << 62)
    first, twin = (scores_of(np.random.default_rng(seed), shape, auc, y) for auc in aucs)
    second = np.where(random.random(len(y)) < 0.5, twin, scores_of(random, shape, aucs[1], y))
    scores = np.stack([first, second], axis=1)
    if copies == 1:
        return {"y_true": y, "y_score": scores}
    owners = np.arange(len(y)).repeat(copies)
    afresh = np.stack([scores_of(random, shape, auc, y[owners]) for auc in aucs], axis=1)
    is_twin = random.random((len(owners), 1)) < 0.8
    return {
        "y_true": y[owners],
        "y_score": np.where(is_twin, scores[owners], afresh),
        "clusters": owners,
    }


def paired_coverage(random, shape, aucs, sizes, samples, metric="auc", copies=1):
    """How often a comparison's interval for one model covers, and that for the difference."""
    y = labels_of(*sizes)
    truths = aucs
    if metric != "auc":
        many = labels_of(*(size * (1_000_000 // len(y)) for size in sizes))
        ask = metric if callable(metric) else operator.methodcaller(metric)
        models = (scores_of(random, shape, auc, many) for auc in aucs)
        truths = [ask(BinaryAccumulator().update(many, scores)) for scores in models]
    covered = np.zeros(2)
    for _ in range(samples):
        acc = ComparisonAccumulator(["a", "b"])
        acc.update(**paired_design(random, shape, aucs, y, copies))
        own, gap = acc.interval(metric, model="a"), acc.difference("a", "b", metric)
        covered[0] += own.lower <= truths[0] <= own.upper
        covered[1] += gap.lower <= truths[0] - truths[1] <= gap.upper
    return covered / samples


FEW_METRICS = {
    "AUC": "auc",
    "average precision": "average_precision",
    "KS": "ks",
    "equal error rate": "eer",
    "recall at 1.5": lambda acc: acc.confusion(1.5).recall,
    "precision at 1.5": lambda acc: acc.confusion(1.5).precision,
}
AUC_PAIRS = ((0.7, 0.6), (0.95, 0.95), (0.99, 0.9), (0.999, 0.98))


def few_positives(samples):
    random = np.random.default_rng(0)
    cases = [("AUC", 5), *((name, 1) for name in FEW_METRICS)]
    for name, copies in cases:
        shapes = ("normal", "wide positives", "some positives hidden")
        designs = list(itertools.product(shapes, AUC_PAIRS, ((5, 100), (30, 300), (100, 100))))
        count = samples if name == "AUC" else 1 + samples // 5
        found = [paired_coverage(random, *d, count, FEW_METRICS[name], copies) for d in designs]
        row = {"metric": name if copies == 1 else f"{name}, in clusters of {copies}"}
        for title, own in zip(("one model", "difference"), np.transpose(found), strict=True):
            row[title] = f"{own.min():.1%} to {own.max():.1%}"
            row[f"{title}: least at"] = "{}, {}, {}".format(*designs[own.argmin()])
        yield row


def luck_of_order(family, rows, orders, weighted=False):
    """A difference's standard error: its deviation over its mean, and that over DeLong's."""
    random = np.random.default_rng(0)
    y, a = families.draw(family, rows)
    ranks = a.argsort().argsort() / rows
    scores = np.stack([a, ranks + random.normal(0, 0.1, rows)], axis=1)
    weights = random.lognormal(size=rows) if weighted else None
    errors = []
    for _ in range(orders):
        order = random.permutation(rows)
        acc = ComparisonAccumulator(["a", "b"])
        acc.update(y[order], scores[order], weights[order] if weighted else None)
        errors.append(acc.difference("a", "b").standard_error)
    test = delong_test(y, *scores.T)
    return np.std(errors, ddof=1) / np.mean(errors), np.mean(errors) * test.z / test.difference


def orders(rows, count):
    cases = [(family, False) for family in ("balanced", "ctr", "bimodal", "trees")]
    for family, weighted in [*cases, ("balanced", True)]:
        spread, over_delongs = luck_of_order(family, rows, count, weighted)
        yield {
            "scores": f"{family}, with log-normal weights" if weighted else family,
            "standard deviation": f"{spread:.1%}",
            "mean over DeLong's": "" if weighted else f"{over_delongs:.3f}x",
        }


def two_models(rows, rounds):
    warnings.simplefilter("ignore")
    y, a = families.draw("balanced", rows)
    random = np.random.default_rng(1)
    b, clusters = (
        a * random.uniform(0.9, 1, rows).astype(np.float32),
        random.integers(0, 10**6, rows),
    )
    parts, before = batches(65_536, y, a, b, clusters), restart_peak()

    def compared():
        acc = ComparisonAccumulator(["a", "b"])
        for labels, one, other, keys in parts:
            acc.update(labels, {"a": one, "b": other}, clusters=keys)
        return acc.copy()

    def plain():
        return [
            feed(BinaryAccumulator(), [(part[0], part[k]) for part in parts]).auc() for k in (1, 2)
        ]

    acc, row = compared(), {}
    for name, metric in METRICS.items():
        start = time.perf_counter()
        acc.difference("a", "b", metric)
        row[name] = f"{time.perf_counter() - start:.3f} s"
    peak, times = peak_mb() - before, race({"compared": compared, "plain": plain}, rounds)
    return {
        "peak memory": f"{peak:.0f} MB",
        "ns a row": f"{times['compared'] / rows * 1e9:.1f}",
        "over two plain accumulators": times_over(times["compared"], times["plain"]),
    } | row


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--tables", nargs="+", default=["speed", "delong", "orders", "small", "few", "coverage"]
    )
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    samples = max(int(500 * args.scale), 1)
    if "speed" in args.tables:
        row = in_fresh_process(two_models, int(50e6 * args.scale), args.rounds)
        print_table("Two models, 50M rows, integer clusters; and the time of a difference", [row])
    if "delong" in args.tables:
        print_table(
            "Standard errors over DeLong's, on 100,000 independent rows",
            beside_delong(1 + samples // 5),
        )
    if "orders" in args.tables:
        title = "The standard error of a difference in AUC, over orders of the same 1M rows"
        print_table(title, orders(max(int(1e6 * args.scale), 20_000), 2 + samples // 25))
    if "few" in args.tables:
        print_table(
            "Coverage of a comparison's intervals, with few positives", few_positives(samples)
        )
    if "small" in args.tables:
        print_table("Coverage of auc_ci, over all AUCs and sizes", small_samples(2 * samples))
    if "coverage" in args.tables:
        title = f"{samples} samples: 95% intervals that cover / equal models called different"
        print_table(title, (coverage(name, samples) for name in DESIGNS))
