"""Where columns could be read in two ways, `report` refuses, and names the flags for each."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import json_of, refusal, written
from sklearn.metrics import roc_auc_score

CHURN = "Churn,prediction_label,prediction_score\n0,0,0.9\n0,0,0.8\n1,1,0.7\n1,0,0.6\n"
NAMED = "--label Churn --score prediction_score"
WITH_CLASS = NAMED + " --predicted prediction_label"
GUESS = "y,guess,confidence\n0,0,.9\n0,0,.8\n1,1,.7\n1,0,.6\n"
GUESS_IN_PERCENT = "y,guess,confidence\n0,0,90\n0,0,80\n1,1,70\n1,0,60\n"
TOP_CLASS = "".join(
    f'{{"y": {y}, "out": [{{"label": {guess}, "score": {sure}}}]}}\n'
    for y, guess, sure in [(0, 0, 0.9), (0, 0, 0.8), (1, 1, 0.7), (1, 0, 0.6)]
)
LOGITS = [(0, 3, 2), (1, 0, 1.5), (0, 1, 0)]


@pytest.mark.parametrize(
    ("content", "flags", "auc"),
    [
        (CHURN, WITH_CLASS, 1),
        (
            "y,pred,conf\nno,no,.9\nno,yes,.6\nyes,yes,.7\nyes,yes,.8\n",
            "--predicted pred --pos-label yes",
            1,
        ),
        ("true,pred,conf\na,a,.9\nb,c,.6\nc,c,.8\na,b,.85\n", "--predicted pred", 0.75),
        ("y,p,conf\n1,1,9\n2,3,6\n0,0,1\n3,3,8\n1,2,8.5\n", "--predicted p --ignore-label 0", 0.75),
    ],
)
def test_a_confidence_in_the_predicted_class_is_read_with_that_class(content, flags, auc):
    report = json_of(written(content), *flags.split())
    assert report["auc"] == auc
    assert report["warnings"] == []


def test_a_confidence_from_0_to_100_becomes_a_probability():
    report = json_of(written(GUESS_IN_PERCENT), "--predicted", "guess", "--threshold", 0.4)
    counts = report["thresholds"][0]  # The probabilities are 0.1, 0.2, 0.7 and 0.4.
    assert (counts["tp"], counts["fp"]) == (2, 0)


def test_a_third_class_is_seen_however_late_it_comes():
    rows = "label,pred,score\n" + "0,0,0.9\n1,0,0.6\n" * 100_000 + "2,2,0.9\n"
    report = json_of(written(rows), "--predicted", "pred")
    assert report["auc"] == 1
    assert report["read"]["pos_label"] is None


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("actual,prediction,True_probability\n0,0,.1\n1,1,.8\n1,0,.4\n", "", "'True_probability'"),
        ("y,pred,conf\n-1,0,.9\n1,1,.8\n", "--predicted pred", "write each class alike"),
        ("y,pred,conf\na,0,.9\nb,1,.8\nc,2,.8\n", "--predicted pred", "write each class alike"),
        ("y,pred,conf\n0,0,900\n1,1,80\n", "--predicted pred", "row 1 has the confidence 900"),
        (GUESS + "1,1,80\n", "--predicted guess", "row 5 has the confidence 80"),
        ("y,pred,conf\n0,0,90\n1,1,80\n1,1,.7\n", "--predicted pred", "row 3 has the score 0.7"),
        ("y,score\n0,.1\n", "--score score[0] --drop-missing", "no 'score[0]' in cells such as .1"),
        ("y,score\n0,[.9 .1]\n", "", "no list of numbers"),
        ("true,pred,conf\na,a,.9\nb,c,.6\nc,c,.8\n", "", "--predicted pred"),
    ],
)
def test_a_refusal_names_the_cause(content, flags, cause):
    assert cause in refusal("report", written(content), *flags.split())


@pytest.mark.parametrize(
    ("content", "flags", "readings"),
    [
        (GUESS, "--label y --score confidence", {"--predicted guess": 1, "--as-is": 0}),
        (GUESS_IN_PERCENT, "", {"--predicted guess": 1, "--as-is": 0}),
        (GUESS_IN_PERCENT.replace("0\n", "0%\n"), "", {"--predicted guess": 1, "--as-is": 0}),
        (GUESS, "", {"--predicted guess": 1, "--as-is": 0}),
        (CHURN, NAMED, {"--predicted prediction_label": 1, "--as-is": 0}),
        (
            "Churn,Label,Score\n0,0,.9\n0,0,.8\n1,1,.7\n1,0,.6\n1,1,.95\n",
            "",
            {"--label Churn --predicted Label": 1, "--as-is": 2 / 3},
        ),
        (TOP_CLASS, "--format json --score out[0].score", {"--as-is": 0}),
        ("label,fraud,score\n0,1,.1\n1,0,.9\n", "", {"--label label": 1, "--label fraud": 0}),
        (
            "Churn,Label,Score\nno,0,.1\nyes,0,.3\nno,1,.7\nyes,1,.6\n",
            "",
            {"--label Label": 1},
        ),
        ("y,label,score\n0,0,.1\n1,0,.3\n0,1,.2\n", "", {"--label label": 0.5, "--label y": 1}),
        ("label,prediction\n0,0\n1,1\n1,0\n", "", {"--score prediction": 0.75, "--as-is": 0.75}),
        ("label,pred,p_score\n0,0,.1\n1,1,.8\n1,0,.4\n", "", {"--as-is": 0.75}),
        (GUESS + "1,1,.15\n", "--predicted guess", {"--as-is": 5 / 6}),
        ("y,pred,conf\na,A,.9\nb,b,.6\nc,b,.8\n", "--predicted pred", {"--as-is": 0}),
        ("y,pred,conf\n1,0,.9\n2,2,.6\n3,2,.8\n", "--predicted pred", {"--as-is": 0}),
        (
            "y,logits\n" + "".join(f'{y},"[{a},{b}]"\n' for y, a, b in LOGITS),
            "--score logits[1]",
            {"--as-is": 0.5},
        ),
        (
            "y,logit_0,logit_1\n" + "".join(f"{y},{a},{b}\n" for y, a, b in LOGITS),
            "--score logit_1",
            {"--as-is": 0.5},
        ),
    ],
)
def test_a_refusal_has_the_flags_for_each_reading(content, flags, readings):
    given = (written(content), *flags.split())
    message = refusal("report", *given, "--save", "state")
    assert not Path("state").exists()
    for remedy, auc in readings.items():
        assert remedy in message
        assert json_of(*given, *remedy.split())["auc"] == pytest.approx(auc)


@pytest.mark.parametrize(
    ("rows", "label", "score"), [("0,.2\n1,.4\n0,.3\n", 0, 1), (".2,0\n.4,1\n.3,0\n", 1, 0)]
)
def test_the_header_that_pandas_gives_unnamed_columns_is_asked_about(rows, label, score):
    path = written("0,1\n" + rows)
    unnamed = (path, "--label", f"column{label}", "--score", f"column{score}")
    assert re.search("--no-header .* --header", refusal("report", *unnamed))
    assert json_of(*unnamed, "--no-header")["n"] == 4
    assert json_of(path, "--header", "--label", label, "--score", score)["n"] == 3


@pytest.mark.parametrize("other", ["sex", "pred", "class", "obs", "y"])
def test_ordinary_columns_beside_high_scores_raise_no_question(other):
    random = np.random.default_rng(0)
    label = random.integers(0, 2, 500)
    score = 0.5 + 0.1 * label + 0.4 * random.random(500)
    columns = {
        "sex": random.integers(0, 2, 500),
        "pred": (score > 0.75).astype(int),
        "class": np.where(label, "spam", "ham"),
        "obs": random.integers(0, 9, 500),
        "y": random.random(500),
    }
    rows = pd.DataFrame({"label": label, "score": score, other: columns[other]})
    rows.to_csv("rows.csv")
    assert json_of("rows.csv")["auc"] == pytest.approx(roc_auc_score(label, score))


def test_logits_of_several_classes_need_a_flag():
    flags = (written("label,a,b,c\na,1,0,0\nb,5,6,5\nc,2,2,3\n"), "--score", "a,b,c")
    assert re.search("row 2.*--softmax.*--as-is", refusal("report", *flags))
    assert json_of(*flags, "--softmax")["auc"] == 1
    assert json_of(*flags, "--as-is")["auc"] == 0.5


def test_log_probabilities_need_no_flag():
    scores = np.array([[0.5, 0.3, 0.2], [0.6, 0.3, 0.1], [0.4, 0.2, 0.4]])
    np.savez("rows.npz", label=[0, 1, 2], score=np.log(scores))
    assert json_of("rows.npz")["auc"] == 0.75


def test_probabilities_that_rounding_took_past_1_are_taken_as_they_are():
    rows = written("label,a,b,c\na,1.00001,0,0\nb,.2,.7,.1\nc,.3,.3,.4\na,.25,.5,.25\n")
    report = json_of(rows, "--score", "a,b,c")
    assert report["auc"] == pytest.approx(11 / 12)
    assert report["warnings"] == []
    assert json_of(written(GUESS + "1,1,1.00001\n"), "--predicted", "guess")["auc"] == 1
