"""Check intervals and tests by seeded simulation, and time a comparison of two models.

A design is a way to draw rows. It gives them as the keyword arguments of a comparison's `update`.
The tests run some of these simulations too, on fewer samples.
"""

import itertools
import math
import warnings
from functools import partial
from statistics import NormalDist

import families
import numpy as np
from harness import (
    LARGE_BATCH,
    batches,
    feed,
    in_fresh_process,
    option_parser,
    peak_mb,
    print_table,
    race,
    restart_peak,
    seconds_of,
    times_over,
)

from streamauc import BinaryAccumulator, ComparisonAccumulator, delong_test

TABLES = ("speed", "delong", "orders", "few", "small", "coverage")
#: The width of a 95% interval, in standard errors.
INTERVAL_WIDTH = 3.92
METRICS = {
    "AUC": "auc",
    "average precision": "average_precision",
    "recall at precision 0.6": lambda acc: acc.operating_point(min_precision=0.6).recall,
    "recall at FPR 0.05": lambda acc: acc.operating_point(max_fpr=0.05).recall,
}


def value_of(metric, acc):
    """Work out a metric, which is a function of an accumulator or the name of a method."""
    if callable(metric):
        return metric(acc)
    return getattr(acc, metric)()


def covers(interval, truth):
    """Say whether an interval holds the true value."""
    return interval.lower <= truth <= interval.upper


# Comparisons of two equally good models, on thousands of rows.


def users(random, sizes):
    """Draw two equally good models' rows, with `sizes[i]` rows for user i.

    Users differ in their rate of positives, and in how each model treats them.
    """
    user_of_row = np.arange(len(sizes)).repeat(sizes)
    rows = len(user_of_row)
    labels = random.random(rows) < random.beta(3, 7, len(sizes))[user_of_row]
    shift = random.normal(0, 0.4, (len(sizes), 2))[user_of_row]
    skill = random.normal(0, 0.4, (len(sizes), 2))[user_of_row]
    shared_noise = 0.7 * random.normal(size=(rows, 1))
    noise = shared_noise + 0.6 * random.normal(size=(rows, 2))
    scores = (1.3 + skill) * labels[:, None] + shift + noise
    return {"y_true": labels, "y_score": scores, "clusters": user_of_row}


def independent(random, multiple):
    """Draw a multiple of 5,000 rows, each from a different user."""
    return users(random, np.ones(5000 * multiple, int)) | {"clusters": None}


def equal_users(random, multiple):
    """Draw a multiple of 200 users, with 100 rows each."""
    return users(random, np.full(200 * multiple, 100))


def heavy_tailed_users(random, multiple):
    """Draw a multiple of 1,000 users, whose numbers of rows are log-normal."""
    sizes = np.ceil(random.lognormal(1.5, 1.5, 1000 * multiple)).astype(int)
    return users(random, sizes)


def sampled_by_score(random, multiple):
    """Draw independent rows, and keep only a quarter of the low scores, each with a weight of 4."""
    rows = independent(random, 2 * multiple)
    weights = np.where(rows["y_score"].mean(axis=1) < 0.5, 4.0, 1.0)
    kept = random.random(len(weights)) < 1 / weights
    return {
        "y_true": rows["y_true"][kept],
        "y_score": rows["y_score"][kept],
        "sample_weight": weights[kept],
    }


DESIGNS = {
    "5,000 independent rows": independent,
    "200 users of 100 rows": equal_users,
    "1,000 users of heavy-tailed sizes": heavy_tailed_users,
    "weights that depend on the score": sampled_by_score,
}


def true_values(random, design, samples):
    """Estimate each metric's true value, from over twice as many rows as all the samples have."""
    population = ComparisonAccumulator(["a", "b"], max_buckets=65_536, folds=2)
    for _ in range(1 + samples // 10):
        population.update(**design(random, 20))
    truths = {}
    for name, metric in METRICS.items():
        truths[name] = np.mean([value_of(metric, population[model]) for model in ("a", "b")])
    return truths


def coverage(design_name, samples):
    """Measure how often the intervals cover, and how often equal models are called different."""
    design = DESIGNS[design_name]
    random = np.random.default_rng(0)
    truths = true_values(random, design, samples)
    columns = [*METRICS, "AUC by DeLong"]
    covered = {name: [] for name in columns}
    called_different = {name: [] for name in columns}
    for _ in range(samples):
        rows = design(random, 1)
        acc = ComparisonAccumulator(["a", "b"]).update(**rows)
        for name, metric in METRICS.items():
            covered[name].append(covers(acc.interval(metric, model="a"), truths[name]))
            called_different[name].append(acc.difference("a", "b", metric).p_value < 0.05)

        plain = BinaryAccumulator()
        plain.update(rows["y_true"], rows["y_score"][:, 0], rows.get("sample_weight"))
        covered["AUC by DeLong"].append(covers(plain.auc_ci(method="delong"), truths["AUC"]))
        test = delong_test(rows["y_true"], *rows["y_score"].T)
        called_different["AUC by DeLong"].append(test.p_value < 0.05)

    result = {"design": design_name}
    for name in columns:
        result[name] = f"{np.mean(covered[name]):.1%} / {np.mean(called_different[name]):.1%}"
    return result


def beside_delong(samples):
    """Divide a comparison's standard errors by DeLong's, on more rows than it keeps."""
    random = np.random.default_rng(0)
    ratios = {"AUC": [], "difference": []}
    for _ in range(samples):
        rows = independent(random, 20)
        acc = ComparisonAccumulator(["a", "b"]).update(**rows)
        lower, upper = acc["a"].auc_ci(method="delong")
        delongs_error = (upper - lower) / INTERVAL_WIDTH
        ratios["AUC"].append(acc.interval(model="a").standard_error / delongs_error)

        test = delong_test(rows["y_true"], *rows["y_score"].T)
        delongs_error = test.difference / test.z
        ratios["difference"].append(acc.difference("a", "b").standard_error / delongs_error)
    for name, values in ratios.items():
        yield {
            "of the": name,
            "mean": f"{np.mean(values):.3f}x",
            "standard deviation": f"{np.std(values):.3f}",
        }


# One model's interval, on few rows.

#: The standard deviation of the positives' scores, in the shapes where those are normal.
SPREADS = {"normal": 1, "wide positives": 3, "narrow positives": 1 / 3}
#: The shapes of the positives' scores. The negatives' are always standard normal.
SHAPES = (*SPREADS, "some positives hidden", "some positives lowest")
#: A positive whose score is centred here is above every negative, for all practical purposes.
FAR_AWAY = 8
#: The numbers of positives and of negatives.
SIZES = ((5, 5), (5, 1000), (10, 100), (30, 1000), (100, 100), (300, 3000), (1000, 10))
AUCS = (0.6, 0.8, 0.95, 0.99, 0.999)


def positives_scores(random, shape, auc, count):
    """Draw scores that have this true AUC against standard normal ones."""
    if shape == "some positives hidden":
        # A hidden positive scores as a negative does, so it wins half of its pairs.
        is_found = random.random(count) < 2 * auc - 1
        return random.normal(np.where(is_found, FAR_AWAY, 0))
    if shape == "some positives lowest":
        is_found = random.random(count) < auc
        return random.normal(np.where(is_found, FAR_AWAY, -FAR_AWAY))
    spread = SPREADS[shape]
    gap = NormalDist().inv_cdf(auc) * math.hypot(1, spread)
    return random.normal(gap, spread, count)


def scores_of(random, shape, auc, labels):
    """Draw a score for each label, so that the true AUC is `auc`."""
    if_positive = positives_scores(random, shape, auc, len(labels))
    if_negative = random.normal(size=len(labels))
    return np.where(labels, if_positive, if_negative)


def labels_of(positives, negatives):
    """Return so many positive labels, and then so many negative ones."""
    return np.arange(positives + negatives) < positives


def auc_ci_coverage(random, shape, auc, labels, samples, weighted=False):
    """Return how often the default interval covers, and how often DeLong's does."""
    ours = []
    delongs = []
    for _ in range(samples):
        weights = random.exponential(size=len(labels)) if weighted else None
        acc = BinaryAccumulator().update(labels, scores_of(random, shape, auc, labels), weights)
        ours.append(covers(acc.auc_ci(), auc))
        delongs.append(covers(acc.auc_ci(method="delong"), auc))
    return np.mean([ours, delongs], axis=1)


def width_over_delongs(random, shape, auc, samples):
    """Divide the default interval's mean width by DeLong's, with 2,000 rows of each class."""
    labels = labels_of(2000, 2000)
    our_widths = 0
    delongs_widths = 0
    for _ in range(samples):
        acc = BinaryAccumulator().update(labels, scores_of(random, shape, auc, labels))
        lower, upper = acc.auc_ci()
        our_widths += upper - lower
        lower, upper = acc.auc_ci(method="delong")
        delongs_widths += upper - lower
    return our_widths / delongs_widths


def small_samples(samples):
    """For each shape, measure the coverage of `auc_ci` over every AUC and size."""
    random = np.random.default_rng(0)
    cases = list(itertools.product(AUCS, SIZES))

    def measure(shape, weighted):
        shares = [
            auc_ci_coverage(random, shape, auc, labels_of(*sizes), samples, weighted)
            for auc, sizes in cases
        ]
        ours, delongs = np.transpose(shares)
        worst_auc, worst_sizes = cases[ours.argmin()]
        widths = [
            width_over_delongs(random, shape, auc, 1 + samples // 20) for auc in (0.6, 0.8, 0.9)
        ]
        return {
            "scores": f"{shape}, with exponential weights" if weighted else shape,
            "covers": f"{ours.min():.1%} to {ours.max():.1%}",
            "least at": f"AUC {worst_auc}, rows {worst_sizes}",
            "DeLong's covers": f"{delongs.min():.0%} to {delongs.max():.0%}",
            "greatest width over DeLong's": "" if weighted else f"{max(widths):.3f}x",
        }

    for shape in SHAPES:
        yield measure(shape, weighted=False)
    yield measure("normal", weighted=True)


# Comparisons on few rows.

FEW_ROWS_METRICS = {
    "AUC": "auc",
    "average precision": "average_precision",
    "KS": "ks",
    "equal error rate": "eer",
    "recall at 1.5": lambda acc: acc.confusion(1.5).recall,
    "precision at 1.5": lambda acc: acc.confusion(1.5).precision,
}
AUC_PAIRS = ((0.7, 0.6), (0.95, 0.95), (0.99, 0.9), (0.999, 0.98))


def paired_design(random, shape, aucs, labels, copies):
    """Draw two related models with these true AUCs.

    With several `copies`, each row becomes a cluster, in which most rows repeat its scores.
    """
    first_auc, second_auc = aucs
    seed = random.integers(1 << 62)
    first = scores_of(np.random.default_rng(seed), shape, first_auc, labels)
    same_noise = scores_of(np.random.default_rng(seed), shape, second_auc, labels)
    shares_noise = random.random(len(labels)) < 0.5
    second = np.where(shares_noise, same_noise, scores_of(random, shape, second_auc, labels))
    scores = np.stack([first, second], axis=1)
    if copies == 1:
        return {"y_true": labels, "y_score": scores}

    clusters = np.arange(len(labels)).repeat(copies)
    fresh = np.stack([scores_of(random, shape, auc, labels[clusters]) for auc in aucs], axis=1)
    is_repeat = random.random((len(clusters), 1)) < 0.8
    return {
        "y_true": labels[clusters],
        "y_score": np.where(is_repeat, scores[clusters], fresh),
        "clusters": clusters,
    }


def paired_truths(random, shape, aucs, sizes, metric):
    """Return both models' true metric. Any but the AUC is estimated from a million rows."""
    if metric == "auc":
        return aucs
    positives, negatives = sizes
    multiple = 1_000_000 // (positives + negatives)
    labels = labels_of(multiple * positives, multiple * negatives)
    truths = []
    for auc in aucs:
        acc = BinaryAccumulator().update(labels, scores_of(random, shape, auc, labels))
        truths.append(value_of(metric, acc))
    return truths


def paired_coverage(random, shape, aucs, sizes, samples, metric="auc", copies=1):
    """Return how often a comparison's intervals cover: one model's, and the difference's."""
    labels = labels_of(*sizes)
    truth_a, truth_b = paired_truths(random, shape, aucs, sizes, metric)
    one_model = []
    difference = []
    for _ in range(samples):
        acc = ComparisonAccumulator(["a", "b"])
        acc.update(**paired_design(random, shape, aucs, labels, copies))
        one_model.append(covers(acc.interval(metric, model="a"), truth_a))
        difference.append(covers(acc.difference("a", "b", metric), truth_a - truth_b))
    return np.mean([one_model, difference], axis=1)


def few_positives(samples):
    """For each metric, measure the coverage of a comparison's intervals over many small cases."""
    random = np.random.default_rng(0)
    shapes = ("normal", "wide positives", "some positives hidden")
    cases = list(itertools.product(shapes, AUC_PAIRS, ((5, 100), (30, 300), (100, 100))))

    def measure(name, copies):
        metric = FEW_ROWS_METRICS[name]
        count = samples if name == "AUC" else 1 + samples // 5
        shares = [paired_coverage(random, *case, count, metric, copies) for case in cases]
        result = {"metric": name if copies == 1 else f"{name}, in clusters of {copies}"}
        for title, covered in zip(("one model", "difference"), np.transpose(shares), strict=True):
            result[title] = f"{covered.min():.1%} to {covered.max():.1%}"
            result[f"{title}: least at"] = ", ".join(map(str, cases[covered.argmin()]))
        return result

    yield measure("AUC", copies=5)
    for name in FEW_ROWS_METRICS:
        yield measure(name, copies=1)


# Comparisons on millions of rows.


def luck_of_order(family, rows, orders, weighted=False):
    """Work out a difference's standard error in several orders of the same rows.

    Return its standard deviation over its mean, and its mean over DeLong's standard error.
    """
    random = np.random.default_rng(0)
    labels, first = families.draw(family, rows)
    ranks = first.argsort().argsort() / rows
    second = ranks + random.normal(0, 0.1, rows)
    scores = np.stack([first, second], axis=1)
    weights = random.lognormal(size=rows) if weighted else None
    errors = []
    for _ in range(orders):
        order = random.permutation(rows)
        acc = ComparisonAccumulator(["a", "b"])
        acc.update(labels[order], scores[order], weights[order] if weighted else None)
        errors.append(acc.difference("a", "b").standard_error)
    test = delong_test(labels, *scores.T)
    delongs_error = test.difference / test.z
    return np.std(errors, ddof=1) / np.mean(errors), np.mean(errors) / delongs_error


def in_many_orders(rows, orders):
    """For some families, measure how much the order of the rows moves a standard error."""

    def measure(family, weighted):
        spread, over_delongs = luck_of_order(family, rows, orders, weighted)
        return {
            "scores": f"{family}, with log-normal weights" if weighted else family,
            "standard deviation": f"{spread:.1%}",
            "mean over DeLong's": "" if weighted else f"{over_delongs:.3f}x",
        }

    for family in ("balanced", "ctr", "bimodal", "trees"):
        yield measure(family, weighted=False)
    yield measure("balanced", weighted=True)


def time_two_models(rows, rounds):
    """Time a comparison with clusters beside two plain accumulators, and time its queries."""
    warnings.simplefilter("ignore")
    labels, first = families.draw("balanced", rows)
    random = np.random.default_rng(1)
    second = first * random.uniform(0.9, 1, rows).astype(np.float32)
    clusters = random.integers(0, 10**6, rows)
    parts = batches(LARGE_BATCH, labels, first, second, clusters)
    before = restart_peak()

    def compared():
        acc = ComparisonAccumulator(["a", "b"])
        for y_true, score_a, score_b, keys in parts:
            acc.update(y_true, {"a": score_a, "b": score_b}, clusters=keys)
        return acc.copy()  # A copy flushes the rows that still wait.

    def plain():
        for scores in (first, second):
            feed(BinaryAccumulator(), batches(LARGE_BATCH, labels, scores)).auc()

    acc = compared()
    query_times = {}
    for name, metric in METRICS.items():
        query_times[name] = f"{seconds_of(partial(acc.difference, 'a', 'b', metric)):.3f} s"
    peak = peak_mb() - before
    times = race({"compared": compared, "plain": plain}, rounds)
    return {
        "peak memory": f"{peak:.0f} MB",
        "ns a row": f"{times['compared'] / rows * 1e9:.1f}",
        "over two plain accumulators": times_over(times["compared"], times["plain"]),
        **query_times,
    }


def main():
    options = option_parser(__doc__, rounds=5, tables=TABLES).parse_args()
    warnings.simplefilter("ignore")
    samples = max(int(500 * options.scale), 1)
    if "speed" in options.tables:
        title = "Two models, 50M rows, integer clusters; and the time of a difference"
        rows = int(50e6 * options.scale)
        print_table(title, [in_fresh_process(time_two_models, rows, options.rounds)])
    if "delong" in options.tables:
        title = "Standard errors over DeLong's, on 100,000 independent rows"
        print_table(title, beside_delong(1 + samples // 5))
    if "orders" in options.tables:
        title = "The standard error of a difference in AUC, over orders of the same 1M rows"
        rows = max(int(1e6 * options.scale), 20_000)
        print_table(title, in_many_orders(rows, 2 + samples // 25))
    if "few" in options.tables:
        title = "Coverage of a comparison's intervals, with few positives"
        print_table(title, few_positives(samples))
    if "small" in options.tables:
        title = "Coverage of auc_ci, over all AUCs and sizes"
        print_table(title, small_samples(2 * samples))
    if "coverage" in options.tables:
        title = f"{samples} samples: 95% intervals that cover / equal models called different"
        print_table(title, (coverage(name, samples) for name in DESIGNS))


if __name__ == "__main__":
    main()
