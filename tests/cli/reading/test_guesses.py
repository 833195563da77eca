"""Scores need no flag where only one reading is left. Otherwise the command asks."""

import numpy as np
import pandas as pd
import pytest
from command import json_of, refusal, written
from four_rows import EXPECTED, FRAME, ROWS, saved_state
from sklearn.metrics import roc_auc_score


@pytest.mark.parametrize("name", ["oof_prob", "xgb"])
def test_the_one_column_that_is_left_has_the_scores(name):
    assert saved_state(written(f"true_label,{name}\n{ROWS}")) == EXPECTED
    rows = FRAME.rename(columns={"score": name}).assign(user_id=7, fold=1, date="2024-01-01")
    rows.to_csv("rows.csv")
    assert saved_state("rows.csv") == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "label,weight\n" + ROWS,
        "label,timestamp\n" + ROWS,
        "label,line\n0,1\n0,2\n1,3\n1,4\n",
        "label,guess\n0,0\n0,1\n1,1\n",
        "label,city\n0,Rome\n1,Oslo\n",
        "label,credit_score,xgb\n0,700,.1\n1,600,.2\n1,650,.4\n",
    ],
)
def test_a_column_that_may_be_something_else_is_not_taken(content):
    assert "say which column has the scores, with --score" in refusal("report", written(content))


def test_labels_are_suggested_but_never_taken_by_their_values():
    assert "with --label (perhaps 'sex')" in refusal("report", written("sex,score\n" + ROWS))


def save_classes(names, pattern, **others):
    """Save a score for each class, in reverse order, and return the true AUC."""
    random = np.random.default_rng(0)
    labels = np.arange(60) % 3
    scores = random.dirichlet(np.ones(3), 60)
    rows = pd.DataFrame(scores, columns=[pattern.format(name) for name in names]).iloc[:, ::-1]
    rows.assign(label=np.array(names)[labels], **others).to_csv("rows.csv", index=False)
    return pytest.approx(roc_auc_score(labels, scores, multi_class="ovr"))


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["class0", "class1", "class2"], "p_{}"),
        (["Cat", "Cow", "Dog"], "prob{}"),
        (["cat", "cow", "dog"], "{}_prob"),
        ([0, 1, 2], "p{}"),
    ],
)
def test_a_column_for_each_class_is_multiclass(names, pattern):
    expected = save_classes(names, pattern)
    assert json_of("rows.csv")["auc"] == expected
    assert json_of("rows.csv", "--score", pattern.format("*"))["auc"] == expected


def test_a_predicted_class_beside_those_columns_is_not_the_score():
    expected = save_classes([0, 1, 2], "p_{}", pred=1)
    assert json_of("rows.csv")["auc"] == expected


@pytest.mark.parametrize(("pattern", "others"), [("is_{}", {}), ("p_{}", {"p_value": 0.5})])
def test_columns_that_may_not_be_the_classes_scores_are_not_taken(pattern, others):
    save_classes(["cat", "cow", "dog"], pattern, **others)
    assert "with --score" in refusal("report", "rows.csv")


def test_predicted_words_lead_to_the_columns_that_are_named_after_them():
    expected = save_classes(["cat", "cow", "dog"], "{}", pred=["cat", "cow", "dog"] * 20)
    assert "with --score (perhaps 'dog,cow,cat')" in refusal("report", "rows.csv")
    assert json_of("rows.csv", "--score", "dog,cow,cat")["auc"] == expected
