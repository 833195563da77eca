"""The one join: in batches and one by one, for every kind, with corrections and wrong clocks."""

import tracemalloc

import numpy as np
import pytest
from kinds import KINDS

import streamauc
from streamauc import BinaryAccumulator, GroupedAccumulator, Monitor, SlidingWindow, TimeWindow
from streamauc.alerts import AucBelow, NoLabels, ScoreDrift

DAY, START = 86_400, 1.7e9


def adding_up(monitor):
    counts = monitor.counts()
    rest = {name: n for name, n in counts.items() if n and name not in ("predictions", "labels")}
    total = sum(rest.values()) + counts["matched"] - counts.get("skewed", 0)
    assert counts["predictions"] + counts["labels"] == total
    return rest


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(60))
def test_a_batch_has_the_outcome_of_its_events_one_by_one(seed):
    random = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    grouped, heard = seed % 3 == 0, ([], [])
    of = GroupedAccumulator(ignore_label=5) if grouped else BinaryAccumulator(ignore_label=5)
    window = (
        TimeWindow(200, 50, delay=50, of=of) if seed % 3 < 2 else SlidingWindow(90, ignore_label=5)
    )
    options = {
        "label_timeout": one_of(5, 40, 150),
        "max_pending": one_of(20, 150, 10**6, 10**6),
        "timeout_label": one_of(None, None, 0),
        "relabel": one_of(False, True),
        "max_skew": one_of(None, 2, 30),
    }
    if seed % 3 < 2:
        options["reference"] = of.copy().update(
            [0, 1] * 20, random.random(40), **{"groups": 0} if grouped else {}
        )
    silence = one_of(3, 30)

    def rules(news):
        calls = {"on_fire": news.append, "on_recover": news.append}
        drift = [ScoreDrift(0.01, min_rows=2, **calls)] * ("reference" in options)
        return [
            AucBelow(0.9, min_rows=2, per_group=grouped, **calls),
            NoLabels(silence, **calls),
            *drift,
        ]

    whole, single = (Monitor(window.copy(), alerts=rules(news), **options) for news in heard)
    now = first = 0
    for _ in range(10):
        n, span = one_of(1, 40, 150, 300), one_of(0, 1, 10, 100)
        ids = first + one_of(np.arange(n), random.permutation(n), random.integers(0, 3 * n, n))
        ids = [f"id {own}" if seed % 2 else own for own in (ids - one_of(0, 0, 30)).tolist()]
        times = now + np.sort(random.random(n)) * span - one_of(0, 0, 3, 60) * random.random(n)
        if one_of(False, True):
            scores, groups = (
                random.random(n).round(2),
                random.integers(0, 2, n) if grouped else None,
            )
            weights = one_of(None, None, random.integers(0, 3, n) / 2)
            whole.log_predictions(
                ids, scores, timestamp=times, sample_weight=weights, groups=groups
            )
            for i, key in enumerate(ids):
                own = {"sample_weight": weights, "group": groups, "timestamp": times}
                single.log_prediction(
                    key, scores[i], **{k: x if x is None else x[i] for k, x in own.items()}
                )
        else:
            labels, stamps = random.choice([0, 1, 0, 1, 5], n), one_of(times, times, None)
            whole.log_labels(ids, labels, timestamp=stamps)
            for i, key in enumerate(ids):
                single.log_label(key, labels[i], timestamp=stamps if stamps is None else stamps[i])
            first += one_of(0, n)
        now += span
        assert adding_up(whole) == adding_up(single)
        assert whole == single
        if one_of(False, False, True):
            single = streamauc.from_bytes(single.to_bytes())
            single.alerts = rules(heard[1])
    assert [own.message for own in heard[0]] == [own.message for own in heard[1]]


@pytest.mark.parametrize("kind", [k for k in KINDS if "timed" not in k.name], ids=lambda k: k.name)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_kind_gets_the_rows_that_update_would_give_it(kind, weighted):
    random = np.random.default_rng(0)
    rows = [(i % 2, random.normal(), (i % 3 / 2 if weighted else 1)) for i in range(120)]
    given, times = kind.arguments(rows), np.arange(120) // 4
    expected = TimeWindow(40, 10, of=kind.new()).update(**given, timestamp=times)
    labels, weights = given.pop("y_true"), given.pop("sample_weight")
    scores = given.pop("y_score" if kind.has_scores else "y_pred")
    for skew in (None, 5):
        monitor = Monitor(TimeWindow(40, 10, of=kind.new()), label_timeout=60, max_skew=skew)
        monitor.log_labels(range(10), labels[:10])
        for i in range(20):
            keys = {name[:-1]: own[i] for name, own in given.items()}
            keys |= {"timestamp": times[i], "sample_weight": weights and weights[i]}
            monitor.log_row(
                None, scores[i], labels[i], **keys
            ) if i > 17 else monitor.log_prediction(i, scores[i], **keys)
            monitor = streamauc.from_bytes(monitor.to_bytes())
        keys = {name: own[20:] for name, own in given.items()} | {"timestamp": times[20:]}
        monitor.log_predictions(
            range(20, 120), scores[20:], sample_weight=weights and weights[20:], **keys
        )
        monitor = streamauc.from_bytes(monitor.to_bytes())
        for i in range(10, 18):
            monitor.log_label(i, labels[i])
        monitor.log_labels(range(20, 120), labels[20:])
        assert adding_up(monitor) == {"matched": 120}
        assert monitor.window.figures() == pytest.approx(expected.figures(), nan_ok=True)
        assert weighted or monitor.window == expected


def test_scores_by_model_and_keys_of_several_parts():
    of = GroupedAccumulator(of=streamauc.ComparisonAccumulator(["old", "new"]))
    monitor = Monitor(TimeWindow(60, 60, of=of), label_timeout=9)
    monitor.log_prediction(1, {"new": 0.9, "old": 0.1}, group=("fr", 2), cluster="u", timestamp=0)
    scores = {"old": [0.5], "new": [0.2]}
    monitor.log_predictions([2], scores, groups=(["fr"], [2]), clusters=["v"], timestamp=0)
    monitor.log_labels([1, 2], [1, 0])
    assert [monitor.window["fr", 2][model].auc() for model in ("old", "new")] == [0, 1]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.log_prediction(9, [0.1, 0.9]), "a group for each"),
        (lambda m: m.log_prediction(9, [0.1, 0.9], group=7), "all strings or all numbers"),
        (lambda m: m.log_prediction(9, [0.1, 0.9], group="c"), "max_groups=2"),
        (lambda m: m.log_prediction(9, [0.1, 0.2, 0.7], group="a"), "each of the 2 classes"),
        (lambda m: m.log_prediction(9, [0.1, np.nan], group="a"), "NaN"),
        (lambda m: m.log_prediction(9, [0.1, 0.9], group="a", cluster=1), "Comparison"),
        (lambda m: m.log_label(1, "owl"), "not among the classes"),
    ],
)
def test_what_could_never_be_filed_is_refused_when_it_comes(call, cause):
    of = GroupedAccumulator(of=streamauc.MulticlassAccumulator(["cat", "dog"]), max_groups=2)
    monitor = Monitor(TimeWindow(60, 60, of=of), label_timeout=600)
    monitor.log_predictions([1, 2], [[0.1, 0.9]] * 2, groups=["a", "b"])
    for own in (monitor, streamauc.from_bytes(before := monitor.to_bytes())):
        with pytest.raises(ValueError, match=cause):
            call(own)
        assert own.to_bytes() == before


def test_the_last_label_within_the_timeout_counts():
    monitor = Monitor(SlidingWindow(9), label_timeout=100, relabel=True)
    monitor.log_predictions(["a", "b", "c"], [0.1, 0.2, 0.3], timestamp=0)
    monitor.log_labels(["a", "a", "b", "b"], [0, 1, 0, 1], timestamp=[10, 20, 30, 25])
    assert monitor.window.n == 0
    monitor.log_label("b", 1, timestamp=101)
    assert adding_up(monitor) == {"matched": 2, "duplicate": 3, "expired": 1}
    assert monitor.window.snapshot().buckets().positives.tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"with relabel, .* delay"):
        Monitor(TimeWindow(60, 10), label_timeout=100, relabel=True)


def pairs(monitor, start, count=1000):
    for i in range(count):
        monitor.log_prediction((start, i), i % 7, timestamp=start + i / 10)
        monitor.log_label((start, i), i % 2, timestamp=start + i / 10 + 0.05)


@pytest.mark.parametrize(
    ("before", "wrong"),
    [(5, START + 540), (0, START + 300 * DAY), (5, START + 400 * DAY), (5, 9e10)],
)
def test_one_wrong_clock_changes_nothing_else(before, wrong):
    clean, monitor = (Monitor(TimeWindow(600, 60), label_timeout=60, max_skew=30) for _ in "ab")
    for own in (clean, monitor):
        pairs(own, START, before)
    monitor.log_prediction("odd", 0.5, timestamp=wrong)
    assert monitor.counts()["waiting"] == 1
    for own in (clean, monitor := streamauc.from_bytes(monitor.to_bytes())):
        pairs(own, START + 1)
    assert adding_up(monitor) == {"matched": 1000 + before, "late": 1, "skewed": 1}
    assert monitor.window == clean.window


@pytest.mark.parametrize(("before", "skew"), [(0, None), (5, None), (5, 3600)])
def test_an_event_that_no_max_skew_stops_is_named(before, skew):
    monitor = Monitor(TimeWindow(600, 60), label_timeout=60, max_skew=skew)
    pairs(monitor, START, before)
    monitor.log_prediction("odd", 0.5, timestamp=START + 540)
    with pytest.warns(
        UserWarning, match="prediction with the id 'odd' .*2023-11-14T22:22:20Z.*max_skew"
    ):
        pairs(monitor, START + 1, 3)


def test_a_label_from_the_future_turns_no_fraud_into_a_negative():
    def waiting(**options):
        window = TimeWindow(7 * DAY, DAY, delay=30 * DAY)
        monitor = Monitor(window, label_timeout=30 * DAY, timeout_label=0, **options)
        monitor.log_predictions(
            range(2000), np.zeros(2000), timestamp=START + np.arange(2000) * 864
        )
        return monitor

    with pytest.warns(UserWarning, match="label with the id 7 .*timed out 1,9"):
        waiting().log_label(7, 1, timestamp=START + 49 * DAY)
    (monitor := waiting(max_skew=DAY)).log_label(7, 1, timestamp=START + 49 * DAY)
    monitor.log_labels(range(10, 20), [1] * 10, timestamp=START + 20 * DAY)
    assert adding_up(monitor) == {"waiting": 2010, "late": 1, "skewed": 1}


@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize("gaps", [[0, 5000, 9000], range(0, 9000, 300)], ids=["bursts", "sparse"])
def test_a_real_gap_loses_nothing(gaps, stamped):
    monitor = Monitor(TimeWindow(DAY, 60), label_timeout=60, max_skew=30)
    each = 30 // len(gaps)
    for i, moment in enumerate(START + np.repeat(gaps, each)):
        monitor.log_prediction(i, i, timestamp=moment)
        monitor.log_label(i, i % 2, timestamp=moment + 1 if stamped else None)
    monitor.flush()
    assert adding_up(monitor) == {"matched": 30}


def test_older_labels_do_not_refute_the_first_prediction_after_a_gap():
    monitor = Monitor(SlidingWindow(99), label_timeout=9000, max_skew=30)
    monitor.log_predictions(range(10), range(10), timestamp=START)
    monitor.log_prediction(10, 0.5, timestamp=START + 7200)
    monitor.log_labels(range(10), [1] * 10, timestamp=START + 9)
    monitor.log_predictions([11, 12], [0.5, 0.5], timestamp=START + 7200)
    assert adding_up(monitor) == {"matched": 10, "waiting": 3}


def test_a_last_event_that_would_empty_the_window_is_set_aside():
    monitor = Monitor(TimeWindow(3600, 60), label_timeout=60, max_skew=30)
    pairs(monitor, START, 10)
    monitor.log_prediction("odd", 0.5, timestamp=START + 300 * DAY)
    monitor.flush()
    assert (monitor.window.n, monitor.counts()["skewed"]) == (10, 1)


def test_advance_vouches_for_a_held_event():
    monitor = Monitor(SlidingWindow(9), label_timeout=60, max_skew=30)
    monitor.log_row(1, 0.5, 1, timestamp=START)
    monitor.advance(START - 100)
    assert monitor.window.n == 0
    monitor.advance(START)
    assert monitor.window.n == 1


def test_a_window_that_one_batch_took_far_ahead_says_so():
    window = TimeWindow(DAY, 3600).update([0, 1], [0.1, 0.2], timestamp=START + 300 * DAY)
    window.update(np.arange(1000) % 2, np.arange(1000), timestamp=START)
    with pytest.warns(UserWarning, match="most rows were too old.*2024-09-09"):
        window.auc()


def test_a_row_without_an_id_is_not_remembered():
    monitor = Monitor(SlidingWindow(10), label_timeout=600)
    for i in range(2000):
        monitor.log_row(None, i, i % 2)
    assert adding_up(monitor) == {"matched": 2000}
    assert len(monitor.to_bytes()) < 2000


@pytest.mark.parametrize(("name", "most"), [(lambda i: 10**9 + i, 120), ("{:032x}".format, 160)])
def test_the_memory_of_a_waiting_id(name, most):
    monitor = Monitor(TimeWindow(600, 60), label_timeout=600)
    tracemalloc.start()
    for start in range(0, 60_000, 1000):
        monitor.log_predictions(list(map(name, range(start, start + 1000))), np.zeros(1000))
        assert start < 20_000 or tracemalloc.get_traced_memory()[0] < most * (start + 1000)
    tracemalloc.stop()
