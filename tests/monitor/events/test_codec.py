"""Events of every kind reach the window as they were given, and bad ones are refused."""

import math
import time
import uuid

import numpy as np
import pytest
from kinds import KINDS
from monitors import outcomes
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import GroupedAccumulator, Monitor, SlidingWindow, TimeWindow

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
UNTIMED_KINDS = [kind for kind in KINDS if not kind.name.startswith(("timed", "compared"))]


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


@pytest.mark.parametrize("kind", UNTIMED_KINDS, ids=lambda kind: kind.name)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_kind_gets_the_rows_that_update_would_give_it(kind, weighted):
    random = np.random.default_rng(0)
    rows = [(i % 2, random.normal(), (i % 3 / 2 if weighted else 1)) for i in range(120)]
    arguments = kind.arguments(rows)
    times = np.arange(120) // 4
    expected = TimeWindow(40, 10, of=kind.new()).update(**arguments, timestamp=times)
    labels = arguments.pop("y_true")
    weights = arguments.pop("sample_weight")
    scores = arguments.pop("y_score" if kind.has_scores else "y_pred")

    # The first 20 come singly, some after their labels and some as whole rows.
    monitor = Monitor(TimeWindow(40, 10, of=kind.new()), label_timeout=60)
    monitor.log_labels(range(10), labels[:10])
    for i in range(20):
        options = {name.removesuffix("s"): values[i] for name, values in arguments.items()}
        options["timestamp"] = times[i]
        options["sample_weight"] = None if weights is None else weights[i]
        if i > 17:
            monitor.log_row(None, scores[i], labels[i], **options)
        else:
            monitor.log_prediction(i, scores[i], **options)
        if i % 6 == 0:
            monitor = streamauc.from_bytes(monitor.to_bytes())

    options = {name: values[20:] for name, values in arguments.items()}
    options["timestamp"] = times[20:]
    options["sample_weight"] = None if weights is None else weights[20:]
    monitor.log_predictions(range(20, 120), scores[20:], **options)
    monitor = streamauc.from_bytes(monitor.to_bytes())
    for i in range(10, 18):
        monitor.log_label(i, labels[i])
    monitor.log_labels(range(20, 120), labels[19:-1])  # which are then corrected
    monitor.commit()
    monitor.log_labels(range(20, 120), labels[20:])

    assert outcomes(monitor) == {"matched": 120, "duplicate": 100}
    assert monitor.window.figures() == pytest.approx(expected.figures(), nan_ok=True)
    if not weighted:
        assert monitor.window == expected


def test_scores_by_model_and_keys_of_several_parts():
    of = GroupedAccumulator(of=streamauc.ComparisonAccumulator(["old", "new"]))
    monitor = Monitor(TimeWindow(60, 60, of=of))
    monitor.log_prediction(1, {"new": 0.9, "old": 0.1}, group=("fr", 2), cluster="u", timestamp=0)
    scores = {"old": [0.5], "new": [0.2]}
    monitor.log_predictions([2], scores, groups=(["fr"], [2]), clusters=["v"], timestamp=0)
    monitor.log_labels([1, 2], [1, 0])
    assert [monitor.window["fr", 2][model].auc() for model in ("old", "new")] == [0, 1]


@pytest.mark.slow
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
    wanted = expected.difference("b", "a")
    for window in (monitor.window, streamauc.from_bytes(monitor.window.to_bytes())):
        found = window.difference("b", "a")
        assert found.value == pytest.approx(wanted.value, abs=1e-4)
        assert found.standard_error == pytest.approx(wanted.standard_error, rel=0.1)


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
    for each in (monitor, streamauc.from_bytes(before)):
        with pytest.raises(ValueError, match=cause):
            call(each)
        assert each.to_bytes() == before


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.log_prediction(5, math.nan), "score has 1 NaN"),
        (lambda m: m.log_prediction(None, 0.5), "an id is an integer"),
        (lambda m: m.log_prediction(1e17, 0.5), "an id is an integer"),
        (lambda m: m.log_prediction(5, [0.5, 0.5]), "pass one value"),
        (lambda m: m.log_prediction(5, 0.5, sample_weight=-1), "sample_weight"),
        (lambda m: m.log_prediction(5, 0.5, timestamp=time.time() * 1000), "milliseconds"),
        (lambda m: m.log_predictions([5], [0.5, 0.5]), "1 ids but 2 scores"),
        (lambda m: m.log_labels([1, 2, 3], [0, 1, 2]), "label 2"),
        (lambda m: m.log_label(1, 0.5), r"0\.5"),
        (lambda m: m.log_row(5, 0.5, 7), "label 7"),
    ],
)
def test_a_bad_event_changes_nothing(call, cause):
    monitor = Monitor(TimeWindow(600, 60))
    monitor.log_predictions([1, uuid.uuid4()], [0.5, 0.6])
    before = monitor.to_bytes()
    with pytest.raises(ValueError, match=cause):
        call(monitor)
    assert monitor.to_bytes() == before


def test_the_callers_arrays_may_change_once_a_call_returns():
    monitor = Monitor(TimeWindow(600, 60))
    ids = np.arange(2)
    scores = np.arange(2.0)
    times = np.zeros(2, "M8[us]")
    labels = np.arange(2)
    monitor.log_predictions(ids, scores, timestamp=times)
    monitor.log_labels(ids, labels)
    monitor.log_predictions([], [])
    for array in (ids, scores, times.view(int), labels):
        array[:] = 10**15
    assert (monitor.window.auc(), monitor.now) == (1, 0)
