"""A comparison's results do not depend on the order of the rows, their split or their keys."""

import itertools
import pickle

import intervals
import numpy as np
import pytest
import real
from scipy import stats
from sklearn import metrics

import streamauc
from streamauc import ComparisonAccumulator, GroupedAccumulator, Monitor, TimeWindow
from streamauc._accumulators.comparison import row_limit, row_sample
from streamauc._format import container
from streamauc._inputs.hashing import folds_of, hashes_of

MODELS = ["a", "b"]
Y, SCORES, USERS = intervals.users(np.random.default_rng(0), np.arange(200) % 19 + 1).values()
WEIGHTS = np.random.default_rng(1).integers(1, 4, len(Y)) / 7


def new(**options):
    return ComparisonAccumulator(MODELS, **options)


def precision(acc):
    return acc.confusion(1).precision


def results(acc):
    return [
        (acc.interval(metric, model="a"), acc.difference("a", "b", metric))
        for metric in ("auc", "average_precision", precision)
    ]


@pytest.fixture
def low_limits(monkeypatch):
    monkeypatch.setattr(row_limit, "ROW_LIMIT", 600)
    monkeypatch.setattr(row_sample, "SAMPLE_ROWS", 300)


@pytest.mark.parametrize("digits", [0, 9])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("clustered", [False, True])
def test_no_result_depends_on_the_order_the_split_or_the_keys(digits, weighted, clustered):
    random = np.random.default_rng(0)

    def fed(rows, keys):
        return new(max_buckets=16).update(
            Y[rows],
            SCORES[rows].round(digits),
            WEIGHTS[rows] if weighted else None,
            clusters=[keys[user] for user in USERS[rows]] if clustered else None,
        )

    expected = results(fed(np.arange(len(Y)), range(200)))
    # The two words have one CRC-32, and the large integers agree in their last 64 bits.
    texts = ["plumless", "buckeroo", *(f"user {n}" for n in range(198))]
    for keys in (random.permutation(200), texts, [n << 64 for n in range(200)]):
        parts = [fed(rows, keys) for rows in np.array_split(random.permutation(len(Y)), 7)]
        assert results(pickle.loads(pickle.dumps(sum(parts)))) == expected


def test_no_result_depends_on_the_order_of_the_models():
    backwards = ComparisonAccumulator(MODELS[::-1]).update(Y, SCORES[:, ::-1])
    assert results(backwards) == results(new().update(Y, SCORES))


@pytest.mark.slow
def test_one_row_comparisons_merge_to_the_one_stream():
    merged = streamauc.merge_all(new().update(y, [s]) for y, s in zip(Y, SCORES, strict=True))
    assert merged == new().update(Y, SCORES)
    test = streamauc.delong_test(Y, *SCORES.T)
    found = merged.difference("a", "b")
    assert found[2:] == pytest.approx((*test.interval, test.p_value))
    assert merged.interval(model="a")[2:] == pytest.approx(merged["a"].auc_ci())


@pytest.mark.parametrize("step", [1, -1])
def test_the_published_p_value_in_any_order(step):
    frame = real.read("asah.csv")[::step]
    acc = ComparisonAccumulator(["wfns", "s100b"], pos_label="Poor")
    found = acc.update(frame.outcome, frame[["wfns", "s100b"]]).difference("s100b", "wfns")
    assert found.p_value == pytest.approx(0.0271757822291882, rel=1e-12)
    assert found.upper < 0


def obuchowskis_error(y, scores, clusters):
    """Of the first AUC less the second, by counting pairs."""
    wins = (np.sign(scores[y, None] - scores[~y]) + 1) / 2
    gaps = wins[..., 0] - wins[..., 1]
    count = clusters.max() + 1
    variance = 0.0
    sums = []
    for side, placed in ((y, gaps.mean(axis=1)), (~y, gaps.mean(axis=0))):
        holders = len(set(clusters[side]))
        sums.append(np.bincount(clusters[side], placed - gaps.mean(), count) / side.sum())
        variance += holders / (holders - 1) * sums[-1] @ sums[-1]
    return (variance + 2 * count / (count - 1) * sums[0] @ sums[1]) ** 0.5


def test_with_clusters_the_test_is_obuchowskis():
    found = new().update(Y, SCORES, clusters=USERS).difference("a", "b")
    error = obuchowskis_error(Y, SCORES, USERS)
    assert found.standard_error == pytest.approx(error)
    assert found.p_value == pytest.approx(2 * stats.norm.sf(abs(found.value) / error))


@pytest.mark.usefixtures("low_limits")
def test_past_the_limit_folds_stand_for_the_clusters():
    found = new().update(Y, SCORES, clusters=USERS).difference("a", "b")
    folds = folds_of(hashes_of(USERS), 64)
    _, folds = np.unique(folds, return_inverse=True)
    assert found.standard_error == pytest.approx(obuchowskis_error(Y, SCORES, folds))


def test_one_model_of_a_comparison_allows_for_its_clusters():
    acc = new().update(Y, SCORES, clusters=USERS)
    figures = acc["a"].figures(level=0.9)
    expected = acc.interval(model="a", level=0.9)[2:]
    assert acc["a"].auc_ci(0.9) == (figures["ci_lower"], figures["ci_upper"]) == expected
    assert expected[0] < new().update(Y, SCORES)["a"].auc_ci(0.9).lower
    with pytest.raises(ValueError, match=r"ignore the clusters.*interval\(\)"):
        acc["a"].auc_ci(method="delong")


def test_crowded_scores_are_compared_exactly():
    random = np.random.default_rng(0)
    y = random.random(45_000) < 0.3
    z = random.normal(1.2 * y)
    a = np.where(random.random(len(y)) < 0.8, 0.37 + 1e-7 * z, z)
    b = random.normal(0.8 * y)
    acc = new().update(y, {"a": a, "b": b})
    exact = metrics.roc_auc_score(y, a) - metrics.roc_auc_score(y, b)
    assert acc.difference("a", "b").value == pytest.approx(exact, abs=1e-12)
    assert acc.summary()["auc/a"] - acc.summary()["auc/b"] == pytest.approx(exact, abs=1e-12)


@pytest.mark.parametrize(
    ("shape", "aucs", "sizes", "metric", "copies"),
    [
        ("normal", (0.7, 0.6), (5, 100), "auc", 1),
        ("normal", (0.99, 0.9), (30, 300), "auc", 1),
        ("some positives hidden", (0.999, 0.98), (100, 100), "auc", 1),
        ("wide positives", (0.99, 0.9), (5, 50), "auc", 5),
        ("normal", (0.99, 0.9), (10, 100), "average_precision", 1),
        ("normal", (0.7, 0.6), (5, 100), "ks", 1),
    ],
)
@pytest.mark.slow
def test_intervals_cover_with_few_positives(shape, aucs, sizes, metric, copies):
    random = np.random.default_rng(0)
    assert intervals.paired_coverage(random, shape, aucs, sizes, 150, metric, copies).min() >= 0.92


@pytest.mark.parametrize("wrong", [0, 1])
@pytest.mark.parametrize("unit", [1, 100])
def test_a_functions_interval_stays_within_its_range(wrong, unit):
    y = np.r_[np.arange(15) >= wrong, np.arange(100) < 10]
    acc = ComparisonAccumulator(["a"]).update(y, np.r_[np.linspace(2, 3, 15), -np.arange(100)])
    found = acc.interval(lambda model: unit * precision(model))
    wilson = stats.binomtest(15 - wrong, 15).proportion_ci(method="wilson")
    assert found.lower / unit == pytest.approx(wilson.low, abs=0.05)
    assert found.upper == unit


def test_a_function_without_a_limit_is_given_none():
    y = np.arange(40) % 2
    acc = ComparisonAccumulator(["a"]).update(y, np.random.default_rng(0).uniform(0.2, 0.8, 40))
    found = acc.interval(lambda model: model.calibration().log_loss + 0.1)
    assert found.value < 1 < found.upper


@pytest.mark.parametrize("family", ["balanced", "ctr"])
@pytest.mark.slow
def test_past_the_limit_the_order_hardly_matters(family):
    spread, over_delongs = intervals.luck_of_order(family, 200_000, 8)
    assert spread <= 0.03
    assert over_delongs == pytest.approx(1, abs=0.03)


def saved_rows(acc):
    """How many rows it has kept, and how many it has in samples."""

    def count(node, name):
        if isinstance(node, dict):
            return len(node[name]["scores"]) if name in node else count([*node.values()], name)
        return sum(count(child, name) for child in node) if isinstance(node, list) else 0

    tree, _ = container.decode(acc.to_bytes())
    return count(tree, "kept"), count(tree, "sample")


HOLDERS = {
    "plain": (new, {}),
    "groups": (lambda: GroupedAccumulator(of=new()), {"groups": np.arange(len(Y)) // 20}),
    "panes": (lambda: TimeWindow(50, 1, of=new()), {"timestamp": np.arange(len(Y)) // 50}),
    "both": (
        lambda: TimeWindow(50, 1, of=GroupedAccumulator(of=new())),
        {"timestamp": np.arange(len(Y)) // 200, "groups": USERS % 3},
    ),
}


@pytest.mark.usefixtures("low_limits")
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.slow
def test_one_limit_covers_all_groups_and_panes(holder, clustered):
    make, columns = HOLDERS[holder]
    columns = columns | {"y_true": Y, "y_score": SCORES}
    columns |= {"clusters": USERS} if clustered else {}
    stream = make()
    parts = []
    for start, stop in itertools.pairwise([*range(0, len(Y), 150), len(Y)]):
        batch = {name: column[start:stop] for name, column in columns.items()}
        parts.append(make().update(**batch))
        kept, sampled = saved_rows(stream.update(**batch))
        assert kept == (stop if stop <= 600 else 0)
        assert sampled <= 1200
        stream = streamauc.from_bytes(stream.to_bytes()) if start == 900 else stream
    exact = streamauc.delong_test(Y, *SCORES.T)
    for acc in (stream, sum(parts), parts[0].copy().merge(*parts[1:])):
        whole = acc.overall() if "groups" in columns else acc
        found = whole.difference("a", "b")
        assert found.value == pytest.approx(exact.difference)
        if clustered:
            assert acc == make().update(**columns)
        else:
            assert 0 < saved_rows(acc)[1] <= 1200
            assert found.standard_error == pytest.approx(exact.difference / exact.z, rel=0.15)


@pytest.mark.usefixtures("low_limits")
@pytest.mark.slow
def test_one_row_parts_get_folds_of_their_own_past_the_limit():
    merged = sum(new().update(y, [s]) for y, s in zip(Y[:900], SCORES, strict=False))
    found = merged.difference("a", "b", lambda model: model.auc())
    assert found.standard_error == pytest.approx(merged.difference("a", "b")[1], rel=0.3)


@pytest.mark.usefixtures("low_limits")
def test_past_the_limit_batches_and_queries_change_nothing():
    acc = new()
    for rows in np.array_split(np.arange(len(Y)), 9):
        acc.update(Y[rows], SCORES[rows]).summary()
    assert acc == new().update(Y, SCORES)


def test_a_monitor_keeps_its_clusters_across_a_restart():
    monitor = Monitor(TimeWindow(60, 60, of=new()), label_timeout=60)
    monitor.log_predictions(range(len(Y)), SCORES, timestamp=0, clusters=USERS)
    monitor = streamauc.from_bytes(monitor.to_bytes())
    monitor.log_labels(range(len(Y)), Y)
    assert results(monitor.window) == results(new().update(Y, SCORES, clusters=USERS))


def test_a_rows_chance_of_being_sampled_follows_the_square_of_its_weight(monkeypatch):
    monkeypatch.setattr(row_limit, "ROW_LIMIT", 1)
    monkeypatch.setattr(row_sample, "SAMPLE_ROWS", 2000)
    weights = np.tile([1.0, 1.0, 3.0, 3.0], 25_000)
    labels = np.arange(len(weights)) % 2
    acc = streamauc.ComparisonAccumulator(["a"]).update(labels, labels * 1.0, weights)
    sampled_weights = container.decode(acc.to_bytes())[0]["sample"]["weights"]
    assert (sampled_weights == 3).mean() == pytest.approx(9 / 10, abs=0.02)
