"""Groups and time windows hold any kind that merges."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics

import streamauc
from streamauc import (
    BinaryAccumulator,
    ConfusionMatrix,
    GroupedAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
    TimeWindow,
)

random = np.random.default_rng(0)
Y, W = random.integers(0, 3, 3000), random.exponential(size=3000)
P = softmax(random.standard_normal((3000, 3)) + np.eye(3)[Y], axis=1)
G, T = random.choice(["de", "fr", "it"], 3000, p=[0.7, 0.2, 0.1]), np.arange(3000) / 10
MASKS = [key == G for key in ("de", "fr", "it")]


def ovr(rows, weights=None):
    return metrics.roc_auc_score(Y[rows], P[rows], multi_class="ovr", sample_weight=weights)


def test_groups_of_classes_average_each_groups_own_figure():
    acc = GroupedAccumulator(of=MulticlassAccumulator(3)).update(Y, P, W, groups=G)
    each, sizes = [ovr(m, W[m]) for m in MASKS], [W[m].sum() for m in MASKS]
    assert acc.by_group()["auc"] == pytest.approx(each)
    assert acc.auc() == acc.summary()["auc"] == pytest.approx(np.mean(each))
    assert acc.auc(average="weighted") == pytest.approx(np.average(each, weights=sizes))
    for k, found in (
        (1, acc.accuracy()),
        (1, acc.summary()["accuracy"]),
        (2, acc.top_k_accuracy(2)),
    ):
        tops = [metrics.top_k_accuracy_score(Y[m], P[m], k=k, sample_weight=W[m]) for m in MASKS]
        assert found == pytest.approx(np.mean(tops))
    assert acc.overall().auc() == pytest.approx(ovr(slice(None), W))
    assert (type(acc["fr"]), acc["fr"].n, acc.classes) == (
        MulticlassAccumulator,
        sum(MASKS[1]),
        (0, 1, 2),
    )
    with pytest.raises(ValueError, match="'macro' or 'weighted', not 'positives'"):
        acc.auc(average="positives")
    with pytest.raises(AttributeError, match=r"acc\[key\]"):
        acc.confusion(0.5)


def test_groups_of_hard_labels():
    best = P.argmax(axis=1)
    acc = GroupedAccumulator(of=ConfusionMatrix()).update(Y, y_pred=best, groups=G)
    assert acc.f1() == pytest.approx(
        np.mean([metrics.f1_score(Y[m], best[m], average="macro") for m in MASKS])
    )
    assert acc.accuracy(average="weighted") == pytest.approx(metrics.accuracy_score(Y, best))
    assert acc.overall() == ConfusionMatrix().update(Y, best)
    with pytest.raises(TypeError, match="has no AUC"):
        acc.auc()
    with pytest.raises(ValueError, match="all strings or all numbers"):
        acc.update("a", "a", groups="es")


def test_a_window_of_groups_of_classes_works_merges_and_saves(tmp_path):
    empty = TimeWindow(100, 20, of=GroupedAccumulator(of=MulticlassAccumulator(3)))
    halves = [
        empty.copy().update(Y[i::2], P[i::2], groups=G[i::2], timestamp=T[i::2]) for i in (0, 1)
    ]
    sum(halves).save(tmp_path / "window")
    window, recent = streamauc.load(tmp_path / "window"), T >= 200
    assert window == empty.copy().update(Y, P, groups=G, timestamp=T)
    assert window.snapshot() == empty.of.update(Y[recent], P[recent], groups=G[recent])
    assert window.auc() == pytest.approx(np.mean([ovr(m & recent) for m in MASKS]))
    assert window["it"].auc() == pytest.approx(ovr(MASKS[2] & recent))
    assert (list(window), len(window), "fr" in window) == (["de", "fr", "it"], 3, True)
    assert window.history()["accuracy"][-1] == pytest.approx(
        np.mean([np.mean((P.argmax(1) == Y)[m & (T >= 280)]) for m in MASKS])
    )


def test_a_query_that_is_kept_answers_for_the_moment_of_its_call():
    window = TimeWindow(10, 10, of=MulticlassAccumulator(3))
    accuracy = window.top_k_accuracy
    assert window.update(Y, P, timestamp=0).classes == (0, 1, 2)
    assert accuracy(1) == np.mean(P.argmax(1) == Y)
    for name in ("second_pass", "nothing", "_table", "auc_ci", "positives", "pos_label"):
        assert not hasattr(window, name)


@pytest.mark.parametrize("holder", [GroupedAccumulator, lambda **o: TimeWindow(60, 10, **o)])
def test_a_template_is_copied_and_owns_its_settings(holder):
    chosen = {"max_buckets": 50, "pos_label": 2, "ignore_label": 1, "thresholds": [0.3]}
    template = BinaryAccumulator(**chosen)
    new, old = holder(of=template), holder(**chosen)
    template.update(2, 0.5)
    extra = {"groups": G} if holder is GroupedAccumulator else {"timestamp": T}
    assert new.update(Y, P[:, 2], **extra).to_bytes() == old.update(Y, P[:, 2], **extra).to_bytes()
    assert new.of == template.copy().reset()
    for name, value in [
        *chosen.items(),
        ("max_buckets", None),
        ("max_buckets", holder().max_buckets),
    ]:
        with pytest.raises(ValueError, match=f"{name} belongs to the template"):
            holder(of=BinaryAccumulator(), **{name: value})
    with pytest.raises(ValueError, match="must be empty"):
        holder(of=template)
    with pytest.raises(ValueError, match="cannot hold a TimeWindow"):
        holder(of=TimeWindow(60, 10))
    for wrong in (streamauc.SlidingWindow(5), BinaryAccumulator):
        with pytest.raises(TypeError, match="empty accumulator that merges"):
            holder(of=wrong)
    with pytest.raises(ValueError, match="differ in of: 'multiclass' and 'multilabel'"):
        holder(of=MulticlassAccumulator(2)).merge(holder(of=MultilabelAccumulator(2)))


def test_groups_do_not_hold_groups():
    with pytest.raises(ValueError, match="use tuples as keys"):
        GroupedAccumulator(of=GroupedAccumulator())


def test_groups_leave_with_their_panes_and_make_room():
    window = TimeWindow(20, 10, of=GroupedAccumulator(max_groups=4))
    for second in range(0, 200, 5):
        window.update([0, 1], [0.1, 0.2], groups=second, timestamp=second)
    assert list(window) == [180, 185, 190, 195]
    with pytest.raises(ValueError, match="max_groups=4"):
        window.update(1, 0.5, groups=1, timestamp=195)
    with pytest.raises(ValueError, match=r"cannot merge.*max_groups=4"):
        window.merge(window.copy().reset().update(1, 0.5, groups=1, timestamp=185))


@pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
def test_kept_panes_and_their_late_rows_reach_only_the_history():
    y, s, t = Y == 0, P[:, 0], T - 90 * (random.random(3000) < 0.2)
    plain, kept = (
        TimeWindow(40, 20, delay=20, keep=keep) for keep in (None, dt.timedelta(minutes=2))
    )
    for part in np.array_split(np.arange(3000), 30):
        for window in (plain, kept):
            window.update(y[part], s[part], timestamp=t[part])
        np.testing.assert_equal(kept.summary(), plain.summary())
    assert plain.late > 0
    history = pd.DataFrame(streamauc.from_bytes(kept.to_bytes()).history())
    assert history.time.tolist() == pd.to_datetime(range(120, 280, 20), unit="s").tolist()
    for start, auc in zip(range(120, 280, 20), history.auc, strict=True):
        in_window = (start <= t) & (t < start + 20)
        assert auc == pytest.approx(metrics.roc_auc_score(y[in_window], s[in_window]))

    early, late = (
        kept.copy().reset().update(y[m], s[m], timestamp=T[m]) for m in (T < 200, T >= 200)
    )
    assert early + late == kept.copy().reset().update(y, s, timestamp=T)
    with pytest.raises(ValueError, match="differ in keep: 120 s and 0 s"):
        kept.merge(plain)
    with pytest.raises(ValueError, match="100,001 panes"):
        TimeWindow(1, 1, keep=100_000)
    with pytest.raises(ValueError, match=r"keep \(5 s\).*multiples"):
        TimeWindow(10, 10, keep=5)


def test_added_pins_stay_exact_and_never_stop_a_merge():
    def filled(window):
        return window.update(Y == 0, P[:, 0], timestamp=0)

    empty = TimeWindow(60, 10, max_buckets=16)
    pinned, peer = filled(empty.copy().pin([0.3])), filled(empty.copy())
    resumed = streamauc.from_bytes(pinned.to_bytes()).pin([0.3])
    for window in (pinned, resumed, pinned + pinned, empty + pinned):
        assert window.confusion(0.3).exact
    assert pinned + peer == peer + pinned == peer + peer
    fixed = filled(TimeWindow(60, 10, max_buckets=16, thresholds=[0.3]))
    assert pinned + fixed == fixed + fixed
    with pytest.raises(ValueError, match="cannot be pinned"):
        peer.pin([0.3])


def test_a_mean_over_groups_warns_when_a_groups_own_figure_would():
    crowded = np.where(np.arange(3000) % 9, 0.37 + 1e-9 * P[:, 0], P[:, 0])
    acc = GroupedAccumulator(max_buckets=16).update(Y == 0, crowded, groups=G)
    with pytest.warns(streamauc.WideBoundsWarning, match="KS statistic"):
        acc.ks()


def test_only_the_keys_of_rows_that_a_window_keeps_take_room():
    window = TimeWindow(2, 1, of=GroupedAccumulator(max_groups=2))
    window.update([1] * 6, [0.5] * 6, groups=range(6), timestamp=range(6))
    assert (list(window.update(1, 0.5, groups=9, timestamp=0)), window.late) == ([4, 5], 1)
    with pytest.raises(ValueError, match="8 at row 1"):
        window.update([1, 1], [0.5, 0.5], groups=[7, 8], timestamp=[0, 5])


def test_mistakes_in_nesting_name_their_remedy():
    class Reversed(BinaryAccumulator):
        def update(self, y_true, y_score):
            return super().update(y_true, -np.array(y_score))

    with pytest.raises(TypeError, match="own update would not be called"):
        GroupedAccumulator(of=Reversed())
    with pytest.raises(TypeError, match=r"of=GroupedAccumulator\(\)"):
        TimeWindow(9, 3).update(1, 0.5, groups="a")
    with pytest.raises(TypeError, match=r"holds a GroupedAccumulator.*'groups'"):
        TimeWindow(9, 3, of=GroupedAccumulator()).update(1, 0.5)
    with pytest.raises(TypeError, match="a str does not merge"):
        streamauc.merge_all(["a.sauc"])


def test_a_window_of_two_classes_has_real_methods_and_is_no_collection():
    window = TimeWindow(9, 3).update(Y == 0, P[:, 0], timestamp=0)
    assert pickle.loads(pickle.dumps(window.auc))() == window.auc() == TimeWindow.auc(window)
    assert pd.DataFrame({"window": window, "run": [1, 2]}).window[1] is window


@pytest.mark.parametrize("sparse", [1, 97])
@pytest.mark.slow
def test_a_window_of_thousands_of_panes(sparse):
    window, t = TimeWindow(1100, 1, keep=300), sparse * np.arange(-1500, 1500)
    for part in np.array_split(np.arange(3000), 7):
        before, bytes_before = window.copy(), window.to_bytes()
        window.update(Y[part] == 0, P[part, 0], timestamp=t[part])
        inside = (t <= t[part[-1]]) & (t > t[part[-1]] - 1100)
        assert window.snapshot() == window.of.update(Y[inside] == 0, P[inside, 0])
        assert before.to_bytes() == bytes_before
    assert window.history()["n"].sum() == np.sum(t > t[-1] - 1400)


def test_a_weighted_mean_over_groups_counts_the_rows_from_before_a_query():
    acc = streamauc.GroupedAccumulator(of=streamauc.ConfusionMatrix())
    acc.update([1, 1, 1], [1, 1, 1], groups="right")
    assert acc.accuracy(average="weighted") == 1
    acc.update([1], [0], groups="wrong")
    assert acc.accuracy(average="weighted") == 3 / 4


def test_a_weighted_batch_leaves_the_counts_of_other_panes_whole():
    window = streamauc.TimeWindow(20, 10)
    window.update([0, 1], [0.2, 0.7], [0.5, 0.5], timestamp=0)
    window.update([0, 1], [0.3, 0.8], timestamp=10)
    window.advance(20)
    assert window.buckets().positives.dtype == np.int64
