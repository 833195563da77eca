import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from streamauc import ConfusionMatrix, MulticlassAccumulator, UndefinedMetricWarning

TEXTBOOK = list("AAABBBCCC"), list("AABBACCBB")


def test_the_textbook_example_and_its_table():
    matrix = ConfusionMatrix().update(*TEXTBOOK)
    counts = [(at.tp, at.fp, at.fn, at.tn) for at in map(matrix.confusion, "ABC")]
    assert counts == [(2, 1, 1, 5), (1, 3, 2, 3), (1, 1, 2, 5)]
    assert matrix.accuracy() == 4 / 9
    assert matrix.confusion("A") == matrix.confusion("A")
    lines = [line.split() for line in str(matrix).splitlines()]
    assert lines[2] == ["B", "1", "1", "1"]
    assert lines[7] == ["B", "1", "3", "2", "3", "0.250", "0.333", "0.286"]


@pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 7, 900])
def test_everything_matches_scikit_learn(classes, weighted):
    random = np.random.default_rng(classes)
    y, noise = 3 * random.integers(0, classes, (2, 2000)) - 5
    p, w = np.where(random.random(2000) < 0.5, y, noise), random.random(2000) if weighted else None
    matrix = ConfusionMatrix().update(y, p, w)
    for normalize in (None, "true", "pred", "all"):
        expected = metrics.confusion_matrix(y, p, sample_weight=w, normalize=normalize)
        assert np.allclose(np.nan_to_num(matrix.matrix(normalize=normalize)), expected)
    each = matrix.confusion()
    expected = metrics.multilabel_confusion_matrix(y, p, sample_weight=w).reshape(-1, 4).T
    assert np.allclose([each.tn, each.fp, each.fn, each.tp], expected)
    assert matrix.accuracy() == pytest.approx(metrics.accuracy_score(y, p, sample_weight=w))
    for average in ("macro", "weighted", "micro", None):
        *expected, _ = metrics.precision_recall_fscore_support(
            y, p, average=average, sample_weight=w, zero_division=0 if average else np.nan
        )
        found = [rate(average=average) for rate in (matrix.precision, matrix.recall, matrix.f1)]
        assert np.allclose(found, expected, equal_nan=True)


def test_workers_may_meet_different_classes():
    a, b = ConfusionMatrix().update(["z", "m"], ["z", "z"]), ConfusionMatrix().update("a", "m")
    assert (a + b).classes == ("a", "m", "z")
    assert (a + b).matrix().tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 1]]
    before = a.to_bytes()
    with pytest.raises(ValueError, match=r"cannot merge.*all strings or all numbers"):
        a.merge(ConfusionMatrix().update(1, 2))
    assert a.to_bytes() == before


def test_given_classes_keep_their_order_and_those_never_met_are_nan():
    matrix = ConfusionMatrix(list("DCBA")).update(*TEXTBOOK)
    assert matrix.matrix()[3].tolist() == [0, 0, 1, 2]
    assert matrix.confusion("D").tn == 9
    assert matrix.precision() == pytest.approx((2 / 3 + 1 / 4 + 1 / 2) / 3)
    with pytest.warns(UndefinedMetricWarning, match=r"for 'D' \(never predicted\), so it is NaN"):
        assert np.isnan(matrix.precision(average=None)).tolist() == [True, False, False, False]
    with pytest.raises(ValueError, match="y_pred has 'E' at row 0, which is not among"):
        matrix.update("A", "E")


@pytest.mark.parametrize("classes", [None, list("ABCD")])
def test_a_class_that_is_never_predicted_counts_as_0_in_an_average(classes):
    matrix = ConfusionMatrix(classes).update(list("AAAABC"), list("AAAAAA"))
    with pytest.warns(UndefinedMetricWarning, match="for 'B', 'C' .* counts as 0"):
        found = matrix.precision(), matrix.precision(average="weighted")
    assert found == pytest.approx((2 / 9, 4 / 9))
    assert (matrix.recall(), matrix.f1()) == pytest.approx((1 / 3, 4 / 15))


def test_so_does_the_recall_of_a_class_that_is_only_predicted():
    matrix = ConfusionMatrix().update(list("AAAAAA"), list("AAAABC"))
    with pytest.warns(UndefinedMetricWarning, match="never the true class"):
        assert matrix.summary()["recall"] == pytest.approx(2 / 9)
    assert matrix.recall(average="weighted") == pytest.approx(2 / 3)


def test_the_matrix_of_multiclass_scores_averages_alike():
    acc = MulticlassAccumulator(4).update([0, 0, 0, 0, 1, 2], np.eye(4)[[0] * 6])
    with pytest.warns(UndefinedMetricWarning, match="counts as 0"):
        assert acc.confusion_matrix().precision() == pytest.approx(2 / 9)


def test_spellings_of_one_label_are_one_class():
    expected = ConfusionMatrix().update([0, 1], [1, 1])
    assert ConfusionMatrix().update([False, True], np.ones(2, np.float32)) == expected
    assert ConfusionMatrix().update(pd.Series([0, 1], dtype="category"), [[1], [1]]) == expected
    masks = np.arange(300_000, dtype=np.uint8).reshape(3, 100, 1000)
    assert ConfusionMatrix(255, ignore_label=255).update(masks, masks).accuracy() == 1


def test_light_true_negatives_survive_heavy_rows():
    assert ConfusionMatrix().update([0, 1], [0, 1], [1e20, 1]).confusion(0).tn == 1


@pytest.mark.parametrize(
    ("y", "p", "message"),
    [
        ([0, 1], [0.2, 0.9], "y_pred has 0.2 at row 0"),
        ([0, 1], [[0.8, 0.2], [0.1, 0.9]], "argmax"),
        ([0, 1], ["0", "1"], "all strings or all numbers"),
        (["a", None], ["a", "a"], "NaN or null label at row 1"),
        (np.array(["2020"], "M8[ns]"), [1], "datetime64"),
        (np.arange(300_000), np.arange(300_000), "limit of 262,144 classes"),
    ],
)
def test_bad_batches_leave_no_class_behind(y, p, message):
    matrix = ConfusionMatrix()
    with pytest.raises(ValueError, match=message):
        matrix.update(y, p)
    assert matrix.classes == ()


def test_many_classes_need_no_dense_matrix():
    matrix = ConfusionMatrix(100_000).update(np.arange(100_000), np.arange(100_000))
    assert matrix.f1() == 1
    with pytest.raises(ValueError, match="at most 16,384"):
        matrix.matrix()


def test_control_characters_in_a_label_stay_text_in_the_table():
    assert "\x1b" not in str(ConfusionMatrix().update("\x1b[2J", "a\nb"))
