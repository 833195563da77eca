"""Which events make a row, and what becomes of the rest."""

import math
import time
import uuid

import numpy as np
import pytest
from kinds import KINDS
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import BinaryAccumulator, GroupedAccumulator, Monitor, SlidingWindow, TimeWindow

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
HOUR, DAY = 3600, 86_400
START = 19_700 * DAY


def outcomes(monitor):
    """The counts that are not 0, but for those of the events logged."""
    counts = monitor.counts()
    return {name: n for name, n in counts.items() if n and name not in ("predictions", "labels")}


def test_either_order_files_the_row_under_the_predictions_time():
    monitor = Monitor(TimeWindow(300, 60))
    monitor.log_prediction("a", 0.9, timestamp=10)
    monitor.log_label(("b", 1), 0, timestamp=130)
    monitor.log_label("a", True, timestamp=140)
    monitor.log_prediction(("b", np.int64(1)), np.float32(0.25), timestamp=70, sample_weight=3)
    history = monitor.history()
    assert history["time"][-2:].astype("M8[s]").astype(int).tolist() == [0, 60]
    assert (history["positives"][-2], history["negatives"][-1]) == (1, 3)
    assert outcomes(monitor) == {"matched": 2}


def test_what_becomes_of_each_event():
    monitor = Monitor(TimeWindow(600, 10, ignore_label=-1), label_timeout=100)
    monitor.log_predictions([1, 2, 3, 4, 1], [0.1, 0.2, 0.3, 0.4, 0.5], timestamp=0)
    monitor.log_labels([1, 1, 4, 9], [1, 1, -1, 1], timestamp=5)
    assert outcomes(monitor) == {"matched": 2, "duplicate": 2, "waiting": 3}
    expected = BinaryAccumulator(max_buckets=16_384, ignore_label=-1).update(1, 0.1)
    assert monitor.window.snapshot() == expected
    monitor.log_label(2, 1, timestamp=100)
    monitor.log_label(3, 1, timestamp=101)
    monitor.advance(106)
    assert outcomes(monitor) == {"matched": 3, "duplicate": 2, "late": 1, "expired": 2}
    assert monitor.summary()["conflicting"] == 1
    monitor.log_prediction(3, 0.1, timestamp=106)  # its id is free again
    assert monitor.counts()["waiting"] == 1


@pytest.mark.parametrize(
    ("one", "same"),
    [
        (7, "7"),
        (2**70, str(2**70)),
        ((7, "x"), ("7", "x")),
        (uuid.UUID(int=5), str(uuid.UUID(int=5))),
    ],
)
def test_an_id_is_the_same_as_its_text(one, same):
    monitor = Monitor(SlidingWindow(9))
    monitor.log_predictions([one], [0.5])
    monitor.log_label(same, 1)
    assert outcomes(monitor) == {"matched": 1}


def test_any_text_is_an_id_of_its_own():
    ids = ["", " ", "a", "A", "a\n", "a\0b", "a\0c", "é", "\ud800", '["a"]', ("a",), "[", "07", 7]
    ids += ["'); drop table records; --", "x" * 100_000]
    monitor = Monitor(SlidingWindow(99))
    monitor.log_predictions(ids, range(len(ids)))
    monitor = monitor.copy()
    for place, key in enumerate(ids):
        monitor.log_label(key, place % 2)
    assert outcomes(monitor) == {"matched": len(ids)}
    assert monitor.window.auc() == roc_auc_score(np.arange(len(ids)) % 2, range(len(ids)))


def test_labels_three_days_later_all_match():
    random = np.random.default_rng(0)
    monitor = Monitor(TimeWindow(7 * DAY, HOUR))
    truth = random.random((7, 3000)) < 0.2
    scores = random.normal(truth)
    for day in range(7):
        times = START + DAY * (day + np.arange(3000) / 3000)
        monitor.log_predictions(3000 * day + np.arange(3000), scores[day], timestamp=times)
        if day >= 3:
            monitor.log_labels(3000 * (day - 3) + np.arange(3000), truth[day - 3])
    assert outcomes(monitor) == {"matched": 12_000, "waiting": 9000}
    assert monitor.window.auc() == pytest.approx(roc_auc_score(truth[:4].flat, scores[:4].flat))
    assert monitor.problems() == []


@pytest.mark.parametrize("labelled", [1.0, 0.8])
def test_a_correction_and_a_backfill_count_at_once(labelled):
    random = np.random.default_rng(0)
    truth = random.random((9, 1000)) < 0.3
    scores = random.normal(1.3 * truth)
    known = np.flatnonzero(random.random(1000) < labelled)
    monitor = Monitor(TimeWindow(14 * DAY, DAY))
    for day in range(9):
        monitor.log_predictions(
            1000 * day + np.arange(1000), scores[day], timestamp=START + DAY * day
        )
        labels = random.permutation(truth[day]) if day == 1 else truth[day]
        if day != 2:
            monitor.log_labels(
                1000 * day + known, labels[known], timestamp=START + DAY * day + HOUR
            )

    def of_day(day, column):
        history = monitor.history()
        return history[column][history["time"] == np.datetime64(START + DAY * day, "s")].item()

    assert of_day(1, "auc") < 0.6
    assert of_day(2, "n") == 0
    for day in (1, 2):
        monitor.log_labels(1000 * day + known, truth[day, known])
        assert of_day(day, "auc") == pytest.approx(
            roc_auc_score(truth[day, known], scores[day, known])
        )
    days = round((monitor.coverage().end - START) / DAY)
    assert days >= 2 if labelled < 1 else days == 9
    assert monitor.summary()["auc"] == pytest.approx(
        roc_auc_score(truth[:days, known].flat, scores[:days, known].flat)
    )
    assert monitor.summary()["corrected"] > 200


@pytest.mark.parametrize(("relabel", "positives"), [(True, [1, 0]), (False, [0, 1])])
def test_the_latest_label_by_its_time_counts_or_else_the_first(relabel, positives):
    monitor = Monitor(SlidingWindow(9), label_timeout=100, relabel=relabel)
    monitor.log_predictions(["a", "b"], [0.1, 0.2], timestamp=0)
    monitor.log_labels(["a", "a", "b", "b"], [0, 1, 0, 1], timestamp=[10, 20, 30, 25])
    assert monitor.window.snapshot().buckets().positives.tolist() == positives
    monitor.log_label("b", 1, timestamp=101)
    assert outcomes(monitor) == {"matched": 2, "duplicate": 2, "late": 1}


@pytest.mark.parametrize("commits", [False, True])
def test_a_correction_without_a_time_beats_a_label_that_is_ahead_of_the_clock(commits):
    monitor = Monitor(SlidingWindow(9))
    monitor.log_predictions(range(100), np.zeros(100), timestamp=START)
    monitor.log_label(1, 0, timestamp=START + DAY)
    for label in (1, 0, 1):
        if commits:
            monitor.commit()
        monitor.log_label(1, label)
    assert (monitor.window.positives, monitor.summary()["corrected"]) == (1, 1)


@pytest.mark.parametrize("commits", [False, True])
def test_a_correction_with_an_early_time_beats_a_label_that_had_none(commits):
    monitor = Monitor(SlidingWindow(9))
    monitor.log_predictions([1, 2], [0.1, 0.2], timestamp=[0, 500])
    monitor.log_label(1, 0)
    if commits:
        monitor.commit()
    monitor.log_label(1, 1, timestamp=60)
    assert monitor.window.positives == 1


def test_a_correction_to_the_ignored_label_takes_the_row_back():
    for window in (SlidingWindow(9, ignore_label=-1), TimeWindow(60, 60, ignore_label=-1)):
        monitor = Monitor(window)
        monitor.log_predictions([1, 2], [0.1, 0.2], timestamp=0)
        monitor.log_labels([1, 2], [0, 1])
        assert window.n == 2
        monitor.log_label(2, -1)
        assert (window.n, window.positives) == (1, 0)


def test_whole_rows_that_share_an_id_all_count_but_for_repeats():
    monitor = Monitor(SlidingWindow(999))
    for _ in range(2):
        for row in range(100):
            monitor.log_row("same", row / 100, row % 2)
        monitor.commit()
    assert outcomes(monitor) == {"matched": 100, "duplicate": 200}


def test_an_id_may_be_used_again_and_again():
    monitor = Monitor(SlidingWindow(999))
    for row in range(500):
        monitor.log_prediction("user", row, timestamp=2 * row)
        monitor.log_label("user", row >= 250, timestamp=2 * row + 1)
        if row % 70 == 0:
            monitor = streamauc.from_bytes(monitor.to_bytes())
    assert outcomes(monitor) == {"matched": 500}
    assert monitor.window.auc() == 1


def test_a_label_that_is_sent_each_night_takes_no_more_room():
    monitor = Monitor(SlidingWindow(9))
    monitor.log_prediction(1, 0.5, timestamp=0)
    sizes = []
    for night in range(1000, 1100):
        monitor.log_label(1, 1, timestamp=night)
        sizes.append(len(monitor.to_bytes()))
    assert max(sizes[70:]) < max(sizes[40:70]) + 100
    assert outcomes(monitor) == {"matched": 1, "duplicate": 99}


def test_early_positives_do_not_inflate_precision():
    monitor = Monitor(TimeWindow(600, 10), label_timeout=100, timeout_label=0)
    for second in range(200):
        monitor.log_predictions([(second, 0), (second, 1)], [0.9, 0.9], timestamp=second)
        monitor.log_label((second, 0), 1)
        at = monitor.window.confusion(0.5)
        assert at.tp == at.fp == max(second - 100, 0)


def test_the_span_waits_for_a_timeout_label_without_a_delay():
    monitor = Monitor(TimeWindow(60, 10), label_timeout=1000, timeout_label=0)
    monitor.log_predictions(range(2000), np.arange(2000) % 2, timestamp=np.arange(2000))
    monitor.log_labels(range(1, 2000, 2), np.ones(1000), timestamp=np.arange(1, 2000, 2))
    assert monitor.coverage()[:2] == (940, 1000)
    assert (monitor.window.n, monitor.window.auc()) == (59, 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"timeout_label": 0}, "timeout_label needs a label_timeout"),
        ({"timeout_label": "no", "label_timeout": 9}, "not one of the window's labels"),
        ({"timeout_label": 0, "label_timeout": 100, "wait_for_labels": False}, "delay to 100 s"),
        ({"label_timeout": 0}, "label_timeout must be"),
        ({"max_pending": 0}, "max_pending must be"),
        ({"relabel": "yes"}, "relabel must be"),
    ],
)
def test_settings_that_cannot_work_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        Monitor(TimeWindow(100, 10), **options)


@pytest.mark.parametrize("kind", [k for k in KINDS if "timed" not in k.name], ids=lambda k: k.name)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_kind_gets_the_rows_that_update_would_give_it(kind, weighted):
    random = np.random.default_rng(0)
    rows = [(i % 2, random.normal(), (i % 3 / 2 if weighted else 1)) for i in range(120)]
    given = kind.arguments(rows)
    times = np.arange(120) // 4
    expected = TimeWindow(40, 10, of=kind.new()).update(**given, timestamp=times)
    labels = given.pop("y_true")
    weights = given.pop("sample_weight")
    scores = given.pop("y_score" if kind.has_scores else "y_pred")

    monitor = Monitor(TimeWindow(40, 10, of=kind.new()), label_timeout=60)
    monitor.log_labels(range(10), labels[:10])
    for i in range(20):
        keys = {name[:-1]: own[i] for name, own in given.items()}
        keys |= {"timestamp": times[i], "sample_weight": weights and weights[i]}
        if i > 17:
            monitor.log_row(None, scores[i], labels[i], **keys)
        else:
            monitor.log_prediction(i, scores[i], **keys)
        if i % 6 == 0:
            monitor = streamauc.from_bytes(monitor.to_bytes())
    keys = {name: own[20:] for name, own in given.items()} | {"timestamp": times[20:]}
    monitor.log_predictions(
        range(20, 120), scores[20:], sample_weight=weights and weights[20:], **keys
    )
    monitor = streamauc.from_bytes(monitor.to_bytes())
    for i in range(10, 18):
        monitor.log_label(i, labels[i])
    monitor.log_labels(range(20, 120), labels[19:-1])  # which are then corrected
    monitor.commit()
    monitor.log_labels(range(20, 120), labels[20:])
    assert outcomes(monitor) == {"matched": 120, "duplicate": 100}
    assert monitor.window.figures() == pytest.approx(expected.figures(), nan_ok=True)
    assert weighted or monitor.window == expected


def test_scores_by_model_and_keys_of_several_parts():
    of = GroupedAccumulator(of=streamauc.ComparisonAccumulator(["old", "new"]))
    monitor = Monitor(TimeWindow(60, 60, of=of))
    monitor.log_prediction(1, {"new": 0.9, "old": 0.1}, group=("fr", 2), cluster="u", timestamp=0)
    scores = {"old": [0.5], "new": [0.2]}
    monitor.log_predictions([2], scores, groups=(["fr"], [2]), clusters=["v"], timestamp=0)
    monitor.log_labels([1, 2], [1, 0])
    assert [monitor.window["fr", 2][model].auc() for model in ("old", "new")] == [0, 1]


@pytest.mark.parametrize("clustered", [False, True])
def test_a_comparison_past_its_row_limit_still_tells_the_models_apart(clustered):
    random = np.random.default_rng(0)
    ids = np.arange(150_000)
    truth = random.random(len(ids)) < 0.3
    scores = {"a": random.normal(truth), "b": random.normal(1.1 * truth)}
    keys = {"clusters": ids // 3} if clustered else {}
    expected = streamauc.ComparisonAccumulator(["a", "b"]).update(truth, scores, **keys)
    monitor = Monitor(TimeWindow(3, 1, of=expected.copy().reset()))
    monitor.log_predictions(ids, scores, timestamp=ids // 70_000, **keys)
    monitor.log_labels(ids, truth)
    for own in (monitor.window, streamauc.from_bytes(monitor.window.to_bytes())):
        found = own.difference("b", "a")
        assert found.value == pytest.approx(expected.difference("b", "a").value, abs=1e-4)
        assert found.standard_error == pytest.approx(
            expected.difference("b", "a").standard_error, rel=0.1
        )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.log_prediction(9, [0.1, 0.9]), "a group for each"),
        (lambda m: m.log_prediction(9, [0.1, 0.9], group=7), "all strings or all numbers"),
        (lambda m: m.log_prediction(9, [0.1, 0.9], group="c"), "max_groups=2"),
        (lambda m: m.log_prediction(9, [0.1, 0.2, 0.7], group="a"), "each of the 2 classes"),
        (lambda m: m.log_prediction(9, [0.1, np.nan], group="a"), "NaN"),
        (lambda m: m.log_prediction(9, [-0.1, -2.352], group="a"), "probabilities"),
        (lambda m: m.log_prediction(9, [0.1, 0.9], group="a", cluster=1), "Comparison"),
        (lambda m: m.log_label(1, "owl"), "not among the classes"),
    ],
)
def test_what_could_never_be_filed_is_refused_when_it_comes(call, cause):
    of = GroupedAccumulator(of=streamauc.MulticlassAccumulator(["cat", "dog"]), max_groups=2)
    monitor = Monitor(TimeWindow(60, 60, of=of))
    monitor.log_predictions([1, 2], [[0.1, 0.9]] * 2, groups=["a", "b"])
    before = monitor.to_bytes()
    for own in (monitor, streamauc.from_bytes(before)):
        with pytest.raises(ValueError, match=cause):
            call(own)
        assert own.to_bytes() == before


@pytest.mark.parametrize(
    "bad",
    [
        lambda m: m.log_prediction(5, math.nan),
        lambda m: m.log_prediction(None, 0.5),
        lambda m: m.log_prediction(1e17, 0.5),
        lambda m: m.log_prediction(5, [0.5, 0.5]),
        lambda m: m.log_prediction(5, 0.5, sample_weight=-1),
        lambda m: m.log_prediction(5, 0.5, timestamp=time.time() * 1000),
        lambda m: m.log_predictions([5], [0.5, 0.5]),
        lambda m: m.log_labels([1, 2, 3], [0, 1, 2]),
        lambda m: m.log_label(1, 0.5),
        lambda m: m.log_row(5, 0.5, 7),
    ],
)
def test_a_bad_event_changes_nothing(bad):
    monitor = Monitor(TimeWindow(600, 60))
    monitor.log_predictions([1, uuid.uuid4()], [0.5, 0.6])
    before = monitor.to_bytes()
    with pytest.raises(ValueError, match=r"score|id|weight|timestamp|label"):
        bad(monitor)
    assert monitor.to_bytes() == before


def test_the_callers_arrays_may_change_once_a_call_returns():
    monitor = Monitor(TimeWindow(600, 60))
    ids, scores, times, labels = np.arange(2), np.arange(2.0), np.zeros(2, "M8[us]"), np.arange(2)
    monitor.log_predictions(ids, scores, timestamp=times)
    monitor.log_labels(ids, labels)
    monitor.log_predictions([], [])
    for array in (ids, scores, times.view(int), labels):
        array[:] = 10**15
    assert (monitor.window.auc(), monitor.now) == (1, 0)
