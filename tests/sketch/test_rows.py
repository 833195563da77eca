"""Rows keep their weights and further columns as they are gathered, joined and split."""

import numpy as np

from streamauc._sketch.rows import IGNORED, Rows, concatenate_rows


def test_events_without_a_weight_count_one_each():
    rows = Rows.of_events([(0.25, True, None, 7), (0.75, False, 3.0, 8)])
    assert rows.scores.tolist() == [0.25, 0.75]
    assert rows.truth.tolist() == [True, False]
    assert rows.weights.tolist() == [1, 3]
    assert rows.extra["pane"].tolist() == [7, 8]


def test_weights_of_rows_join_those_of_entries_with_none_for_an_ignored_entry():
    scores = np.zeros((1, 2))
    truth = np.array([[1, IGNORED]], np.int8)
    by_entry = Rows(scores, truth, np.array([[2.0, 0.0]]))
    by_row = Rows(scores, truth, np.array([3.0]))
    unweighted = Rows(scores, truth)
    assert concatenate_rows([by_entry, by_row, unweighted]).weights.tolist() == [
        [2, 0],
        [3, 0],
        [1, 0],
    ]


def test_split_rows_keep_their_order():
    rows = Rows(np.arange(5.0), np.zeros(5, bool))
    parts = dict(rows.split(np.array([7, 2, 7, 2, 7])))
    assert list(parts) == [2, 7]
    assert parts[2].scores.tolist() == [1, 3]
    assert parts[7].scores.tolist() == [0, 2, 4]
