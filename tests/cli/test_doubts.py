"""A guess that could be wrong is a question or a warning, and the output says what was read."""

import re

import numpy as np
import pandas as pd
import pytest
from command import figures, refusal, run, written

CHURN = "Churn,prediction_label,prediction_score\n0,0,0.9\n0,0,0.8\n1,1,0.7\n1,0,0.6\n"
NAMED = "--label Churn --score prediction_score"
WITH_CLASS = NAMED + " --predicted prediction_label"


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
def test_a_confidence_in_the_predicted_class(content, flags, auc):
    found = figures(written(content), *flags.split())
    assert (found["auc"], found["warnings"]) == (auc, [])


def test_a_third_class_is_seen_however_late_it_comes():
    rows = "label,pred,score\n" + "0,0,0.9\n1,0,0.6\n" * 100_000 + "2,2,0.9\n"
    found = figures(written(rows), "--predicted", "pred")
    assert (found["auc"], found["read"]["pos_label"]) == (1, None)


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (CHURN, NAMED, "like a confidence.*--predicted"),
        (CHURN + "1,1,0.2\n", WITH_CLASS, "leave --predicted out"),
        ("Churn,Label,Score\n0,0,0.9\n0,0,0.8\n1,1,0.7\n1,1,0.6\n", "", "--label"),
        ("Churn,Label,Score\n0,0,0.1\n1,0,0.3\n0,1,0.7\n1,1,0.6\n", "", "fit it perfectly"),
        ("y,label,score\n0,0,0.1\n1,0,0.3\n0,1,0.2\n", "", "'y' could be them too"),
        ("label,score\n0,90\n1,95\n1,60\n", "", "between 50 and 100"),
        ("y,pred,conf\na,A,.9\nb,b,.6\nc,b,.8\n", "--predicted pred", "'A', which no label has"),
        ('y,logits\n0,"[3,1]"\n1,"[0,2.5]"\n', "--score logits[1]", "--softmax"),
        ("0,1\n0,0.2\n1,0.4\n", "--label column0 --score column1", "pass --header"),
        ("label,score\n0,0\n1,1\n1,0\n", "", "like predicted classes"),
        ("label,score\n1,0.1\n0,0.3\n", "", "seem reversed.*--pos-label.*--score.*--predicted"),
        ("label,a,b,c\na,.5,.3,.2\nb,.2,.7,.1\n", "--score a,b,c", "no row has the class 'c'"),
        ("label,a,b\na,.1,.9\nb,.7,.3\n", "--score a,b", "worse than guessing.*--classes"),
        ("label,a,b\na,3,-1\nb,0,2\n", "--score a,b", "--softmax"),
    ],
)
def test_a_warning_names_the_likely_cause(content, flags, cause):
    warnings = "\n".join(figures(written(content), *flags.split())["warnings"])
    assert re.search(cause, warnings)
    assert "is --pos-label right" not in warnings


@pytest.mark.parametrize(("shift", "warns"), [(0, False), (-0.3, True)])
def test_an_auc_under_a_half_is_doubted_only_beyond_noise(shift, warns):
    random = np.random.default_rng(0)
    for _ in range(10):
        y = random.integers(0, 2, 2000)
        pd.DataFrame({"y": y, "score": random.normal(shift * y)}).to_csv("rows.csv")
        assert bool(figures("rows.csv")["warnings"]) == warns


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("actual,prediction,True_probability\n0,0,.1\n1,1,.8\n1,0,.4\n", "", "'True_probability'"),
        ("y,pred,conf\n-1,0,.9\n1,1,.8\n", "--predicted pred", "write each class alike"),
        ("y,pred,conf\na,0,.9\nb,1,.8\nc,2,.8\n", "--predicted pred", "write each class alike"),
        ("y,pred,conf\n0,0,90\n1,1,80\n", "--predicted pred", "row 1 has the confidence 90"),
        ("y,score\n0,.1\n", "--score score[0] --drop-missing", "no 'score[0]' in cells such as .1"),
        ("y,score\n0,[.9 .1]\n", "", "no list of numbers"),
        ("true,pred,conf\na,a,.9\nb,c,.6\nc,c,.8\n", "", "--predicted pred"),
    ],
)
def test_a_question(content, flags, cause):
    assert cause in refusal("report", written(content), *flags.split())


def test_every_output_says_what_was_read():
    rows = written("Outcome,prob,city,w\nGood,.1,a,1\nPoor,.3,a,2\nGood,.4,b,1\n")
    flags = rows, "--pos-label", "Poor", "--by", "City", "--weight", "w"
    expected = {"label": ["Outcome"], "score": ["prob"], "pos_label": "Poor", "by": ["city"]}
    assert expected.items() <= figures(*flags)["read"].items()
    assert run("report", *flags, "--save", "state").stdout.startswith(
        "Labels are from 'Outcome'; 'Poor' is positive. Scores are from 'prob'. Weights are from "
        "'w', so counts other than Rows are sums of weights. Groups are by 'city'."
    )
    assert "The positive label is 'Poor'" in run("show", "state").stdout


def test_a_flag_of_one_value_that_is_given_twice_warns():
    flags = written("label,score\n0,.1\n1,.3\n0,.4\n1,.7\n"), "--pos-label=0", "--pos-label", 1
    result = run("report", *flags, "--threshold", 0.1, "--threshold", 0.2)
    assert "1 is positive" in result.stdout
    assert result.stderr == "Warning: --pos-label takes one value but is given 2; the last counts\n"
