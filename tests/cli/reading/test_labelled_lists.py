"""Lists of scores that name their classes, and are sorted by score."""

import json

import numpy as np
import pandas as pd
import pytest
from command import json_of, refusal, run, strictly, written
from sklearn.metrics import roc_auc_score

from streamauc._cli.reading.sources import SAMPLE_ROWS

_random = np.random.default_rng(0)
Y = _random.integers(0, 3, 300)
_weights = np.exp(_random.normal(np.eye(3)[Y]))
THREE = _weights / _weights.sum(axis=1, keepdims=True)
POSITIVE = THREE[:, 1]
TWO = np.c_[1 - POSITIVE, POSITIVE]
BINARY = (Y == 1).astype(int)


def events(truth, scores, names):
    """Yield rows that have their scores in both forms: "out" and "zero"."""
    for label, row in zip(np.asarray(truth).tolist(), scores.tolist(), strict=True):
        score_of = dict(zip(names, row, strict=True))
        ranked = sorted(names, key=score_of.get, reverse=True)
        yield {
            "y": label,
            "out": [{"label": name, "score": score_of[name]} for name in ranked],
            "zero": {"labels": ranked, "scores": [score_of[name] for name in ranked]},
        }


def saved(rows, name="rows.jsonl"):
    if name.endswith("parquet"):
        pd.DataFrame(list(rows)).to_parquet(name)
        return name
    return written("".join(json.dumps(row) + "\n" for row in rows), name)


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_one_place_is_refused_and_the_remedies_are_right(name):
    rows = saved(events(BINARY, TWO, ["NEG", "POS"]), name)
    message = refusal("report", rows, "--score", "out[1].score")
    assert "--score 'out'" in message
    assert "--score 'out[label=" in message
    assert "--score 'zero.scores'" in refusal("report", rows, "--score", "zero.scores[1]")
    expected = pytest.approx(roc_auc_score(BINARY, POSITIVE))
    for score in ("out", "out[label=POS].score", "zero.scores"):
        assert json_of(rows, "--score", score)["auc"] == expected
    as_is = json_of(rows, "--score", "out[1].score", "--as-is")
    assert as_is["auc"] == pytest.approx(roc_auc_score(BINARY, TWO.min(axis=1)))


@pytest.mark.parametrize("score", ["out", "zero.scores"])
@pytest.mark.parametrize(
    ("truth", "names", "flags"),
    [
        (np.array(["owl", "cat", "it's"])[Y], ["owl", "cat", "it's"], []),
        (Y, ["LABEL_0", "LABEL_1", "LABEL_2"], []),
        (Y, ["owl", "cat", "dog"], ["--classes", "owl,cat,dog"]),
    ],
)
def test_a_list_is_a_score_for_each_class_by_its_labels(truth, names, flags, score):
    found = json_of(saved(events(truth, THREE, names)), "--score", score, *flags)
    assert found["auc"] == pytest.approx(roc_auc_score(Y, THREE, multi_class="ovr"))
    assert found["accuracy"] == pytest.approx(np.mean(THREE.argmax(axis=1) == Y))


def test_classes_that_cannot_be_matched_are_refused():
    rows = list(events(Y, THREE, ["owl", "cat", "dog"]))
    flags = "report", saved(rows), "--score", "out"
    assert "--classes" in refusal(*flags)
    assert "must list just those" in refusal(*flags, "--classes", "0,1,2")
    too_short = rows[7]["out"][:2]
    one_class_thrice = [rows[7]["out"][0]] * 3
    for odd in (too_short, one_class_thrice):
        saved([*rows[:7], rows[7] | {"out": odd}, *rows[8:]])
        assert "row 8" in refusal(*flags, "--classes", "owl,cat,dog")


def test_a_place_that_moves_only_after_the_sample_keeps_to_its_class():
    positive = np.array([0.2, 0.9, 0.3])
    rows = events([0, 1, 1], np.c_[1 - positive, positive], ["NEG", "POS"])
    lines = [json.dumps({"y": row["y"], "out": row["out"]}) + "\n" for row in rows]
    name = written(lines[0] * SAMPLE_ROWS + lines[1] + lines[2], "rows.jsonl")
    assert json_of(name, "--score", "out[1].score")["auc"] == 1


def test_negative_and_positive_stand_for_minus_one_and_one():
    name = saved(events(2 * BINARY - 1, TWO, ["NEGATIVE", "POSITIVE"]))
    assert json_of(name, "--score", "out")["auc"] == pytest.approx(roc_auc_score(BINARY, POSITIVE))


def test_watch_reads_them_alike():
    flags = "watch", saved(events(BINARY, TWO, ["NEG", "POS"])), "--no-follow", "--score"
    for place in ("out[1].score", "zero.scores[1]"):
        assert "sorted by score" in refusal(*flags, place)
    last = strictly(run(*flags, "out[label=POS].score").stdout.splitlines()[-1])
    assert last["auc"] == pytest.approx(roc_auc_score(BINARY, POSITIVE))
    names = ["owl", "cat", "dog"]
    saved(events(np.array(names)[Y], THREE, names))
    for score in ("out", "zero.scores"):
        text = run(*flags, score, "--span", "1h", "--classes", ",".join(names)).stdout
        last = strictly(text.splitlines()[-1])
        assert last["auc"] == pytest.approx(roc_auc_score(Y, THREE, multi_class="ovr"))
