"""A result that suggests that other columns were meant comes with a warning."""

import re

import numpy as np
import pandas as pd
import pytest
from command import json_of, written


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("label,score\n0,90\n1,95\n1,60\n", "", "between 50 and 100"),
        ("y,pred,conf\na,d,.9\nb,b,.6\nc,b,.8\n", "--predicted pred", "'d', which no label has"),
        ("label,score\n0,0\n1,1\n1,0\n", "--score score", "look like predicted classes"),
        (
            "predict,p0,p1\n0,.9,.1\n1,.2,.8\n1,.4,.6\n0,.6,.4\n",
            "--label predict --score p1",
            "'predict' perfectly, so these look like predicted classes",
        ),
        (
            "y_a,y_b,p_a,p_b\n1,0,1,0\n0,1,0,0\n1,1,0,1\n",
            "--label y_* --score p_*",
            "look like predicted classes",
        ),
        ("y,a,b,c\na,1,0,0\nb,0,0,1\nc,0,0,1\n", "--score a,b,c", "look like predicted classes"),
        ("label,score\n1,0.1\n0,0.3\n", "", "seem reversed.*--pos-label.*--score.*--predicted"),
        ("label,a,b,c\na,.5,.3,.2\nb,.2,.7,.1\n", "--score a,b,c", "no row has the class 'c'"),
        ("label,a,b\na,.1,.9\nb,.7,.3\n", "--score a,b", "worse than guessing.*--classes"),
    ],
)
def test_a_warning_names_the_likely_cause(content, flags, cause):
    warnings = "\n".join(json_of(written(content), *flags.split())["warnings"])
    assert re.search(cause, warnings)
    assert "is --pos-label right" not in warnings


@pytest.mark.parametrize(("shift", "warns"), [(0, False), (-0.3, True)])
@pytest.mark.slow
def test_an_auc_under_a_half_is_doubted_only_beyond_noise(shift, warns):
    random = np.random.default_rng(0)
    for _ in range(10):
        y = random.integers(0, 2, 2000)
        pd.DataFrame({"y": y, "score": random.normal(shift * y)}).to_csv("rows.csv")
        assert bool(json_of("rows.csv")["warnings"]) == warns


def test_a_perfect_fit_is_doubted_only_where_the_rows_are_many():
    few = json_of(written("label,score\n" + "0,.1\n1,.9\n" * 49))
    assert few["warnings"] == []
    many = json_of(written("label,score\n" + "0,.1\n1,.9\n" * 50), "--label", "label")
    (warning,) = many["warnings"]
    assert "fit the labels in 'label' perfectly" in warning


def test_of_several_models_a_warning_names_the_one_that_it_is_about():
    rows = written("label,good,bad\n" + "0,.1,.9\n1,.9,.1\n1,.8,.2\n" * 10)
    (warning,) = json_of(rows, "--score", "good,bad", "--as-is")["warnings"]
    assert warning.startswith("bad: the AUC is 0.0000, worse than guessing")
