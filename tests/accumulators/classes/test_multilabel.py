from fractions import Fraction

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from streamauc import BinaryAccumulator, MultilabelAccumulator, UndefinedMetricWarning, from_bytes


def draw(rows=300, labels=6):
    random = np.random.default_rng(0)
    y = (random.random((rows, labels)) < 0.3).astype(int)
    y[::2, :2], y[1::2, :2] = [0, 1], [1, 0]
    return y, (random.standard_normal(y.shape) + y).round(1), random.exponential(size=rows)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("average", ["macro", "weighted", "micro", "samples", None])
def test_every_average_matches_scikit_learn(average, weighted):
    y, s, w = draw(100)
    options = {"average": average, "sample_weight": w if weighted else None}
    acc = MultilabelAccumulator(6).update(y, s, options["sample_weight"])
    expected = metrics.roc_auc_score(y, s, **options)
    assert acc.auc(average=average) == pytest.approx(expected, abs=1e-12)
    expected = metrics.average_precision_score(y, s, **options)
    assert acc.average_precision(average=average) == pytest.approx(expected, abs=1e-12)


entries = st.tuples(st.sampled_from([0, 0, 1, -100]), st.sampled_from([-np.inf, -0.0, 0, 1, 2, 3]))
row_weights = st.sampled_from([1, 1, 2.5, 5e-324, 1e100])


@pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")
@given(st.lists(st.tuples(st.lists(entries, min_size=7, max_size=7), row_weights), min_size=1))
def test_the_mean_over_rows_with_ties_and_ignored_entries_is_certified(rows):
    cells, weights = np.array([row for row, _ in rows]), [w for _, w in rows]
    acc = MultilabelAccumulator(7, ignore_label=-100)
    acc.update(cells[..., 0], cells[..., 1], None if set(weights) == {1} else weights)
    counted = [([(y, s, 1) for y, s in row if y >= 0], Fraction(w)) for row, w in rows]
    for bounds, oracle, needed in [
        (acc.auc_bounds, oracles.pair_auc, {0, 1}),
        (acc.average_precision_bounds, oracles.average_precision, {1}),
    ]:
        terms = [(oracle(row), w) for row, w in counted if needed <= {y for y, _, _ in row}]
        lower, upper = bounds(average="samples")
        if terms:
            exact = sum(v * w for v, w in terms) / sum(w for _, w in terms)
            assert lower <= exact <= upper < lower + 1e-12
        else:
            assert np.isnan([lower, upper]).all()


def test_entries_are_ignored_one_by_one_and_not_even_checked():
    y, s, _ = draw()
    hidden = np.random.default_rng(1).random(y.shape) < 0.2
    hidden[7] = True
    y, s = np.where(hidden, -1, y), np.where(hidden, np.nan, s)
    acc = MultilabelAccumulator(list("abcdef"), ignore_label=-1).update(y, s)
    assert acc.n == 299
    for i, name in enumerate(acc.labels):
        assert acc[name] == BinaryAccumulator(ignore_label=-1).update(y[:, i], s[:, i])
    expected = metrics.roc_auc_score(y[~hidden], s[~hidden])
    assert acc.auc(average="micro") == pytest.approx(expected, abs=1e-12)


def test_what_is_undefined_is_left_out_with_a_warning():
    acc = MultilabelAccumulator(["a", "b"]).update([[1, 0], [0, 0]], [[0.9, 0.1], [0.2, 0.3]])
    with pytest.warns(UndefinedMetricWarning, match="for 'b'"):
        assert acc.auc() == 1
    with pytest.warns(UndefinedMetricWarning, match="leaves them out"):
        assert acc.auc(average="samples") == 1


def test_other_spellings():
    y, s, _ = draw(12)
    expected = MultilabelAccumulator(6).update(y, s).summary()
    for acc, labels, scores in [
        (MultilabelAccumulator(6), y == 1, s.tolist()),
        (MultilabelAccumulator(6), 2 * y.reshape(3, 4, 6) - 1, s.reshape(3, 4, 6)),
        (MultilabelAccumulator(6, pos_label="yes"), np.where(y, "yes", "no"), s),
    ]:
        assert acc.update(labels, scores).summary() == expected
    assert MultilabelAccumulator(1).update([0, 1], [0.2, 0.7]).auc() == 1


def test_errors():
    acc = MultilabelAccumulator(2).update([0, 1], [0.1, 0.2])
    with pytest.raises(ValueError, match="the label 2 at row 1, column 0"):
        acc.update([[0, 1], [2, 0]], np.ones((2, 2)))
    with pytest.raises(ValueError, match="a 0 or 1 for each score"):
        acc.update([0, 1], np.ones((2, 2)))
    with pytest.raises(ValueError, match="one weight for each row"):
        acc.update(np.ones((2, 2)), np.ones((2, 2)), np.ones((2, 3)))
    with pytest.raises(ValueError, match="cannot take max_fpr"):
        acc.auc(average="samples", max_fpr=0.5)
    with pytest.raises(ValueError, match=r"cannot merge.*third label"):
        acc.merge(MultilabelAccumulator(2).update([-1, 1], [0.1, 0.2]))
    assert acc.n == 1


def test_the_bytes_of_many_labels_do_not_depend_on_the_split():
    y, s, _ = draw(200, 40)
    y[:100] &= np.arange(40) < 5
    rows = (MultilabelAccumulator(40).update(y[[i]], s[[i]]) for i in range(len(y)))
    assert sum(rows).to_bytes() == MultilabelAccumulator(40).update(y, s).to_bytes()


@pytest.mark.parametrize("class_axis", [None, 0])
def test_each_entry_may_have_a_weight(class_axis):
    random = np.random.default_rng(0)
    y, s = random.integers(0, 2, (200, 4)), random.random((200, 4)).round(2)
    w = random.integers(0, 4, (200, 4)) / 2
    w[:50], w[50:100], w[100] = 1, w[50:100, :1], 0
    acc = MultilabelAccumulator(4).update(y[:50], s[:50]).update(y[50:100], s[50:100], w[50:100, 0])
    acc.update(
        *(part[100:].T if class_axis == 0 else part[100:] for part in (y, s, w)),
        class_axis=class_axis,
    )

    def auc(*columns):
        return metrics.roc_auc_score(*columns[:2], sample_weight=columns[2])

    assert acc.auc(average=None) == pytest.approx(list(map(auc, y.T, s.T, w.T)))
    assert acc.auc(average="micro") == pytest.approx(auc(y.ravel(), s.ravel(), w.ravel()))
    rows = [row for row in zip(y, s, w, strict=True) if len(set(row[0][row[2] > 0])) == 2]
    means = [weights[weights > 0].mean() for *_, weights in rows]
    with pytest.warns(UserWarning, match="leaves them out"):
        by_row = acc.auc(average="samples")
    assert by_row == pytest.approx(np.average([auc(*row) for row in rows], weights=means))
    assert acc.n == w.any(axis=1).sum()
    with pytest.raises(ValueError, match="or one for each score"):
        acc.update(y, s, w[:, :3])


def test_labels_that_were_counted_apart_can_be_joined():
    y, s = np.array([[0, 1], [1, 0], [1, 1]]), np.array([[0.2, 0.3], [0.6, 0.9], [0.7, 0.95]])
    whole = MultilabelAccumulator(2).update(y, s)
    joined = MultilabelAccumulator.from_columns([whole[0], whole[1]])
    assert from_bytes(joined.to_bytes()).summary() == whole.summary()
    assert joined.update(y, s).auc(average=None).tolist() == [1, 0.5]


def test_an_ignored_entry_counts_for_nothing_whatever_its_weight():
    labels = [[1, 0], [0, -1], [0, 1]]
    scores = [[0.9, 0.2], [0.3, 0.9], [0.1, 0.6]]
    weights = [[1, 1], [1, np.nan], [1, 1]]
    acc = MultilabelAccumulator(2, ignore_label=-1).update(labels, scores, weights)
    assert acc[1].negatives == 1
    assert acc[1].auc() == 1
