"""Check intervals and tests by seeded simulation, and time a comparison of two models."""

import time
import warnings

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
        lower, upper = acc["a"].auc_ci()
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
        test, (lower, upper) = delong_test(rows["y_true"], *rows["y_score"].T), acc["a"].auc_ci()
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


def small_samples(samples):
    random = np.random.default_rng(0)
    for negatives, positives in ((3, 3), (5, 5), (10, 10), (100, 5), (50, 50)):
        row, y = (
            {"negatives, positives": f"{negatives}, {positives}"},
            np.arange(negatives + positives) >= negatives,
        )
        for truth, gap in ((0.7, 0.7416), (0.9, 1.8124), (0.99, 3.29)):
            accs = [BinaryAccumulator().update(y, random.normal(gap * y)) for _ in range(samples)]
            ends = [np.array([acc.auc_ci(method=m) for acc in accs]).T for m in ("score", "delong")]
            row[f"AUC {truth}"] = " / ".join(
                f"{np.mean((lo <= truth) & (truth <= hi)):.0%}" for lo, hi in ends
            )
        yield row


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
    parser.add_argument("--tables", nargs="+", default=["speed", "delong", "small", "coverage"])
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
    if "small" in args.tables:
        print_table("Coverage of auc_ci: score / DeLong", small_samples(2 * samples))
    if "coverage" in args.tables:
        title = f"{samples} samples: 95% intervals that cover / equal models called different"
        print_table(title, (coverage(name, samples) for name in DESIGNS))
