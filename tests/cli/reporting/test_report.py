"""`report` gives the right metrics, checks them, and says what it has read."""

import os
import subprocess
import sys

import families
import numpy as np
import pandas as pd
import pytest
import real
from command import json_of, refusal, run, written
from sklearn.metrics import roc_auc_score

import streamauc

#: A name that would be obeyed if it reached SQL, HTML, a template or a terminal as it is.
ODD = '"; DROP --</script><b id=x>[red]$\x1b[2J{{1}}'


@pytest.fixture
def rows():
    labels, scores = families.draw("balanced", 2000, dtype=float)
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "label": labels,
            "score": scores,
            "other": scores + random.random(2000),
            "w": random.random(2000),
            "g": random.choice(["NA", ODD], 2000),
        }
    )
    rows.to_parquet("rows.parquet")
    return rows


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("asah", "--pos-label Poor --score ndka", {"auc": 0.6119579946}),
        ("rocr_hiv", "--score svm --by fold", {"auc": 0.9034605781, "gauc": 0.9036492845}),
        ("yardstick_two_class_example", "--pos-label Class1 --score Class1", {"auc": 0.9393138574}),
        ("yardstick_hpc_cv", "--score L,M,F,VF", {"auc": 0.8692636277, "accuracy": 0.7086818575}),
        (
            "ecg_multilabel",
            "--label true_* --score prob_*",
            {"auc": 0.9981881689, "auc_micro": 0.9984730552},
        ),
        ("nba_forecasts", "--label prob1_outcome --score prob1 --time date", {"auc": 0.7113027089}),
        (
            "nab_nyc_taxi",
            "--score anomaly_score --time timestamp",
            {"average_precision": 0.2226399913},
        ),
    ],
)
@pytest.mark.slow
def test_real_files_give_their_known_metrics(name, flags, expected):
    report = json_of(real.path_of(f"{name}.csv"), *flags.split())
    assert {key: report[key] for key in expected} == pytest.approx(expected, abs=1e-10)


def test_json_has_the_summary_at_its_top_level(rows):
    report = json_of("rows.parquet", "--weight", "w", "--threshold", 0.3, "--by", "g")
    accumulator = streamauc.BinaryAccumulator().update(rows.label, rows.score, rows.w)
    expected = accumulator.figures()
    assert {key: report[key] for key in expected} == pytest.approx(expected)
    assert report["thresholds"][0]["tp"] == pytest.approx(accumulator.confusion(0.3).tp)
    assert "tp" not in report

    expected_aucs = {
        key: roc_auc_score(group.label, group.score, sample_weight=group.w)
        for key, group in rows.groupby("g")
    }
    assert {row["group"]: row["auc"] for row in report["by_group"]} == pytest.approx(expected_aucs)


def test_json_has_null_for_an_undefined_auc(rows):
    rows[rows.label == 1].assign(score=np.inf).to_csv("positives.csv")
    assert json_of("positives.csv")["auc"] is None


def test_each_model_is_reported_and_held_to_min_auc(rows):
    both = ("rows.parquet", "--score", "score", "--score", "other")
    aucs = [model["auc"] for model in json_of(*both)["models"]]
    expected = [roc_auc_score(rows.label, rows[name]) for name in ("score", "other")]
    assert aucs == pytest.approx(expected)
    run("report", *both, "--min-auc", min(aucs))
    assert "other: the AUC is" in run("report", *both, "--min-auc", max(aucs), status=3).stderr


def test_an_undefined_auc_fails_any_min_auc(rows):
    run("report", "rows.parquet", "--ignore-label", 0, "--min-auc", 0, status=3)


def test_p_10_is_class_10():
    random = np.random.default_rng(0)
    labels = random.integers(0, 11, 500)
    logits = random.standard_normal((500, 11))
    rows = pd.DataFrame(logits, columns=[f"p_{index}" for index in range(11)])
    rows.assign(label=labels).sort_index(axis=1).to_csv("rows.csv")
    expected = streamauc.MulticlassAccumulator(11, softmax=True).update(labels, logits).auc()
    assert json_of("rows.csv", "--score", "p_*", "--softmax")["auc"] == pytest.approx(expected)
    assert "--classes" in refusal("report", "rows.csv", "--score", "p_1,p_2", "--multiclass")


@pytest.mark.parametrize("family", ["spike", pytest.param("collapse", marks=pytest.mark.slow)])
def test_crowded_scores_from_a_pipe_are_right_and_so_is_their_saved_state(family):
    labels, scores = families.draw(family, 400_000, dtype=float)
    content = pd.DataFrame({"label": labels, "score": scores}).to_parquet()
    true_auc = roc_auc_score(labels, scores)
    reported = json_of("-", "--save", "state", input=content)
    shown = json_of("state", command="show")
    assert reported["auc"] == shown["auc"] == pytest.approx(true_auc, abs=1e-5)
    assert reported["warnings"] == shown["warnings"] == []
    assert json_of("-", "--exact", input=content)["auc"] == pytest.approx(true_auc, abs=1e-14)


def test_wide_bounds_have_a_remedy_that_fits():
    labels, scores = families.draw("spike", 400_000, dtype=float)
    streamauc.BinaryAccumulator(adaptive=False).update(labels, scores).save("state")
    assert "evaluate the rows with --adaptive" in json_of("state", command="show")["warnings"][0]
    assert "may be" in run("show", "state", "--min-auc", 0.5, status=3).stderr
    pd.DataFrame({"label": labels, "score": scores}).to_parquet("rows.parquet")
    assert "larger --max-buckets" in json_of("rows.parquet", "--max-buckets", 20)["warnings"][0]


def test_every_output_says_what_was_read():
    path = written("Outcome,prob,city,w\nGood,.1,a,1\nPoor,.3,a,2\nGood,.4,b,1\n")
    flags = (path, "--pos-label", "Poor", "--by", "City", "--weight", "w")
    expected = {"label": ["Outcome"], "score": ["prob"], "pos_label": "Poor", "by": ["city"]}
    assert expected.items() <= json_of(*flags)["read"].items()
    assert run("report", *flags, "--save", "state").stdout.startswith(
        "Labels are from 'Outcome'; 'Poor' is positive. Scores are from 'prob'. Weights are from "
        "'w', so counts other than Rows are sums of weights. Groups are by 'city'."
    )
    assert "The positive label is 'Poor'" in run("show", "state").stdout


def test_names_stay_text_in_sql_and_on_the_terminal(rows):
    rows.rename(columns={"score": ODD}).to_csv("rows.csv")
    text = run("report", "rows.csv", "--score", ODD, "--by", "g").stdout
    assert text.count(ODD.replace("\x1b", r"\x1b")) == 3


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(rows):
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "streamauc", "report", "rows.parquet"]
    subprocess.run(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"Reading" in os.read(screen, 65_536)
    os.close(screen)
    os.close(terminal)
