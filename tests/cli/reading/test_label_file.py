"""Labels that are kept apart from the scores find their rows, by id or by order."""

import re

import numpy as np
import pandas as pd
import pytest
from command import json_of, refusal, run, written
from sklearn.metrics import roc_auc_score

from streamauc._cli.reading import join

# Joined by id, these have an AUC of 0.5. Paired by row, they have one of 1.
LABELS = "id,y\na,0\nb,1\nc,1\n"
SCORES = "id,y\nc,0.4\na,0.5\nb,0.8\n"


def apart(labels, scores, *flags):
    return written(scores, "scores.csv"), "--label-file", written(labels, "labels.csv"), *flags


@pytest.mark.parametrize(
    ("labels", "scores", "flags"),
    [
        (LABELS, SCORES, "--id id"),
        (LABELS.replace(",", ";") + ";\n", SCORES + ",\n", "--id ID"),
        (LABELS.replace("id", "name"), SCORES, "--id id=name"),
        ("id,y\n1.0,0\n2,1\n 3,1\n", "id,y\n3,0.4\n1,0.5\n2,0.8\n", "--id id"),
        ("b fake\na real\nc fake\n", "c .4\na .5\nb .8\n", "--id column0 --pos-label fake"),
        (LABELS, "id,y\na,0.5\nb,0.8\nc,0.4\n", ""),
        ("0\n1\n1\n\n\n", "0.5\n0.8\n0.4", ""),
        ("dog\ncat\ndog\ncat\n", "0.5\n0.8\n0.5\n0.4\n\n", "--pos-label cat"),
    ],
)
def test_labels_are_read_from_another_file(labels, scores, flags):
    found = json_of(*apart(labels, scores, *flags.split()))
    assert (found["auc"], found["positives"]) == (0.5, 2)
    assert "--id" not in "".join(found["warnings"])


@pytest.mark.parametrize(
    ("in_scores", "in_labels", "flag"),
    [("id", "id", "id"), ("image", "image", "image"), ("a", "b", "a=b")],
)
def test_pairing_by_row_is_refused_if_the_ids_disagree(in_scores, in_labels, flag):
    files = apart(LABELS.replace("id", in_labels), SCORES.replace("id", in_scores))
    assert re.search(f"pass --id {flag};.*--as-is", refusal("report", *files))
    assert json_of(*files, "--id", flag)["auc"] == 0.5
    assert json_of(*files, "--as-is")["auc"] == 1


def test_ids_that_disagree_cannot_pass_a_gate():
    files = apart("id,label\nb,1\na,0\n", "id,score\na,.9\nb,.1\n", "--min-auc", 0.9)
    assert "--id id" in refusal("report", *files)
    assert json_of(*files, "--id", "id", status=3)["auc"] == 0


def test_ids_are_found_in_a_last_column_that_both_files_have():
    files = apart("label,image\n0,a\n1,b\n1,c\n", "score,image\n.4,c\n.5,a\n.8,b\n")
    assert "--id image" in refusal("report", *files)


def test_the_predicted_class_may_have_the_name_of_the_other_files_labels():
    files = apart("label\n0\n1\n1\n", "label,score\n0,.9\n0,.6\n1,.8\n", "--predicted", "label")
    assert json_of(*files)["auc"] == 1


@pytest.mark.parametrize(
    ("labels", "scores", "flags", "cause"),
    [
        (LABELS + "d,1\n", SCORES, "--id id", "'d' has a row in labels.csv but no score"),
        (LABELS, SCORES + "0,1\n", "--id id", "'0' has a score but no row"),
        (LABELS + "a,0\n", SCORES, "--id id", "'a' is repeated in labels.csv"),
        (LABELS, SCORES + "c,1\n", "--id id", "'c' is repeated in the scores"),
        (LABELS + "b,1\n", SCORES + "b,1\n", "--id id", "'b' is repeated"),
        (LABELS + ",1\n", SCORES, "--id id", "labels.csv has no id"),
        (LABELS, SCORES + ",1\n", "--id id", "scores.csv: a row has no id"),
        (LABELS.replace("c,1", "c,"), SCORES, "--id id", "labels.csv, row 3, column 'y'"),
        (LABELS.replace("b,1", "b,2"), SCORES, "--id id", "labels.csv: column 'y'.* row [23]"),
        (LABELS + "d,1\n", SCORES, "--as-is", "scores have 3 rows, and labels.csv more"),
        (LABELS, SCORES + "d,1\n", "", "labels.csv has 3 rows, and the scores more"),
        ("id,y\n", SCORES, "", "labels.csv has 0 rows"),
    ],
)
def test_files_that_do_not_match_are_refused(labels, scores, flags, cause):
    assert re.search(cause, refusal("report", *apart(labels, scores, *flags.split())))


@pytest.mark.parametrize("flags", [["--id", "key"], []], ids=["by id", "by order"])
@pytest.mark.parametrize("size", [3001, pytest.param(300_001, marks=pytest.mark.slow)])
def test_several_files_of_scores_match_one_that_has_labels_and_groups(size, flags, monkeypatch):
    if size == 3001:  # a small join needs small limits to have many partitions
        monkeypatch.setattr(join, "_JOIN_BYTES", 20_000)
        monkeypatch.setattr(join, "_SORT_ROWS", 256)
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"key": random.permutation(size), "label": random.integers(0, 2, size)})
    rows["score"] = random.integers(0, 99, size) + 9 * rows.label
    rows["part"] = rows.key % 3

    scores = rows[["key", "score"]]
    scores[: size * 2 // 3].to_csv("scores-1.csv", index=False)
    scores[size * 2 // 3 :].to_parquet("scores-2.parquet")
    labels = rows.sort_values("key") if flags else rows
    labels.drop(columns="score").to_csv("labels.csv", index=False)

    found = json_of("scores-*", "--label-file", "labels.csv", "--by", "part", *flags)
    expected = [roc_auc_score(part.label, part.score) for _, part in rows.groupby("part")]
    assert [row["auc"] for row in found["by_group"]] == pytest.approx(expected)
    assert found["warnings"] == []


def test_each_class_may_have_a_file_of_scores():
    flags = "--positives", written("0.8\n0.4\n", "p"), "--negatives", written("s\n0.1\n0.6", "n")
    assert json_of(*flags)["auc"] == 0.75
    assert "Positives are from 'p', and negatives from 'n'" in run("report", *flags).stdout
    assert "give both" in refusal("report", "--positives", "p")
    assert "among both" in refusal("report", "--positives", "p", "--negatives", "p")
    assert "leave --pos-label out" in refusal("report", *flags, "--pos-label", 0)
    assert "name a FILE" in refusal("report")


@pytest.mark.parametrize("flag", ["m.a=m.b", "m.a=key", "top[name=x].id=m.b"])
def test_ids_may_be_nested(flag):
    scores = [
        {"m": {"a": key}, "top": [{"name": "x", "id": key}], "score": score}
        for key, score in [("c", 0.4), ("a", 0.5), ("b", 0.8)]
    ]
    labels = [{"m": {"b": key}, "key": key, "label": int(key != "a")} for key in "abc"]
    pd.DataFrame(scores).to_json("s.jsonl", orient="records", lines=True)
    pd.DataFrame(labels).to_json("l.jsonl", orient="records", lines=True)
    assert json_of("s.jsonl", "--label-file", "l.jsonl", "--id", flag)["auc"] == 0.5
    assert "no 'm.c'" in refusal("report", "s.jsonl", "--label-file", "l.jsonl", "--id", "m.a=m.c")


FIVE_SCORES = "id,score\na,.1\nb,.8\nc,.6\nd,.4\ne,.5\n"
FOUR_LABELS = "id,label\na,0\nb,1\nc,0\nd,1\n"


def test_a_score_without_a_label_is_dropped_and_counted():
    files = apart(FOUR_LABELS, FIVE_SCORES, "--id", "id")
    assert re.search("'e' has a score but no row.*--drop-missing", refusal("report", *files))
    found = json_of(*files, "--drop-missing")
    assert (found["auc"], found["n"]) == (0.75, 4)
    assert {key: count for key, count in found["left_out"].items() if count} == {"unlabelled": 1}
    assert re.search("Scores without a label +1", run("report", *files, "--drop-missing").stdout)


@pytest.mark.parametrize(
    ("labels", "scores", "cause"),
    [
        (FOUR_LABELS + "a,1\n", FIVE_SCORES, "'a' is repeated in labels.csv"),
        (FOUR_LABELS, FIVE_SCORES + "a,.3\n", "'a' is repeated in the scores"),
        (FOUR_LABELS.upper(), FIVE_SCORES, "no row of scores.csv has a label in labels.csv"),
    ],
)
def test_dropping_rows_excuses_neither_repeats_nor_a_join_of_nothing(labels, scores, cause):
    assert cause in refusal("report", *apart(labels, scores, "--id", "id", "--drop-missing"))


def test_files_that_overlap_give_the_rows_that_both_have(monkeypatch):
    monkeypatch.setattr(join, "_JOIN_BYTES", 20_000)
    monkeypatch.setattr(join, "_SORT_ROWS", 256)
    random = np.random.default_rng(0)
    scores = pd.DataFrame({"id": random.permutation(3000), "score": random.random(3000)})
    labels = pd.DataFrame({"id": np.arange(1000, 3500), "label": random.integers(0, 2, 2500)})
    files = apart(labels.to_csv(index=False), scores.to_csv(index=False) + ",0.5\n")
    found = json_of(*files, "--id", "id", "--drop-missing")
    both = scores.merge(labels)
    assert found["auc"] == pytest.approx(roc_auc_score(both.label, both.score))
    counts = found["left_out"]
    assert (counts["unlabelled"], counts["unscored"], counts["missing"]) == (1000, 500, 1)
