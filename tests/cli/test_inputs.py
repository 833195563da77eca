"""Labels kept apart from the scores, arrays, workbooks, and values within other values."""

import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from command import figures, refusal, run, strictly, written
from sklearn.metrics import roc_auc_score

LABELS, SCORES = "id,y\na,0\nb,1\nc,1\n", "id,y\nc,0.4\na,0.5\nb,0.8\n"
Y, MATRIX = np.array([0, 1, 0, 1]), np.array([[0.9, 0.1], [0.2, 0.8], [0.4, 0.6], [0.6, 0.4]])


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
def test_labels_in_another_file(labels, scores, flags):
    found = figures(*apart(labels, scores, *flags.split()))
    assert (found["auc"], found["positives"]) == (0.5, 2)
    assert "--id" not in "".join(found["warnings"])


@pytest.mark.parametrize(
    ("ours", "theirs", "flag"), [("id", "id", "id"), ("image", "image", "image"), ("a", "b", "a=b")]
)
def test_pairing_by_row_is_refused_if_the_ids_disagree(ours, theirs, flag):
    files = apart(LABELS.replace("id", theirs), SCORES.replace("id", ours))
    assert re.search(f"pass --id {flag};.*--as-is", refusal("report", *files))
    assert figures(*files, "--id", flag)["auc"] == 0.5
    assert figures(*files, "--as-is")["auc"] == 1


def test_ids_that_disagree_cannot_pass_a_gate():
    files = apart("id,label\nb,1\na,0\n", "id,score\na,.9\nb,.1\n", "--min-auc", 0.9)
    assert "--id id" in refusal("report", *files)
    assert figures(*files, "--id", "id", status=3)["auc"] == 0
    last = apart("label,image\n0,a\n1,b\n1,c\n", "score,image\n.4,c\n.5,a\n.8,b\n")
    assert "--id image" in refusal("report", *last)


def test_the_predicted_class_may_have_the_name_of_the_other_files_labels():
    files = apart("label\n0\n1\n1\n", "label,score\n0,.9\n0,.6\n1,.8\n", "--predicted", "label")
    assert figures(*files)["auc"] == 1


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


@pytest.mark.parametrize("flags", [["--id", "key"], []])
def test_shards_of_many_batches_join_one_file_that_has_the_groups(flags):
    random, size = np.random.default_rng(0), 300_001
    rows = pd.DataFrame({"id": random.permutation(size), "label": random.integers(0, 2, size)})
    rows = rows.assign(score=random.integers(0, 99, size) + 9 * rows.label, part=rows.id % 3)
    rows = rows.rename(columns={"id": "key"})
    rows[["key", "score"]][:200_000].to_csv("scores-1.csv", index=False)
    rows[["key", "score"]][200_000:].to_parquet("scores-2.parquet")
    (rows.sort_values("key") if flags else rows).drop(columns="score").to_csv(
        "labels.csv", index=False
    )
    found = figures("scores-*", "--label-file", "labels.csv", "--by", "part", *flags)
    expected = [roc_auc_score(own.label, own.score) for _, own in rows.groupby("part")]
    assert [row["auc"] for row in found["by_group"]] == pytest.approx(expected)
    assert found["warnings"] == []


def test_a_file_for_each_class():
    flags = "--positives", written("0.8\n0.4\n", "p"), "--negatives", written("s\n0.1\n0.6", "n")
    assert figures(*flags)["auc"] == 0.75
    assert "Positives are from 'p', and negatives from 'n'" in run("report", *flags).stdout
    assert "both" in refusal("report", *flags[:2])
    assert "both" in refusal("report", *flags[:3], "p")
    assert "leave --pos-label out" in refusal("report", *flags, "--pos-label", 0)
    assert "name a FILE" in refusal("report")


@pytest.mark.parametrize(
    ("labels", "scores"),
    [
        (Y, MATRIX),
        (Y > 0, MATRIX[:, 1].astype(np.float16)),
        (Y[:, None].astype(float), MATRIX[:, 1:].astype(">f4")),
        (np.eye(2)[Y], np.asfortranarray(MATRIX)),
        (Y.astype("S"), MATRIX.astype(np.float32)),
    ],
)
def test_arrays(labels, scores):
    np.save("y.npy", labels)
    np.save("s.npy", scores)
    np.savez_compressed("both.npz", y_true=labels, y_score=scores, epoch=3)
    assert figures("s.npy", "--label-file", "y.npy")["auc"] == figures("both.npz")["auc"] == 0.75
    assert figures("-", "--label-file", "y.npy", input=Path("s.npy").read_bytes())["auc"] == 0.75


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


def test_arrays_are_never_unpickled():
    np.save("a.npy", np.array([Trap()]))
    np.savez("a.npz", label=np.array([Trap()] * 4), score=MATRIX)
    for name in ("a.npy", "a.npz", written(pickle.dumps(Trap()), "b.npy")):
        assert "never unpickled" in refusal("report", name)
    assert not Path("sprung").exists()
    np.savez("a.npz", label=Y[:3], score=MATRIX)
    assert "'label' has 3 rows, not 4" in refusal("report", "a.npz")


@pytest.mark.parametrize("gap", [" ", "   ", " \t"])
def test_columns_parted_by_spaces(gap):
    rows = "u1 - real 0.1\n u2 A7 fake 0.8\nu3 - real 0.6 \nu4 A9 fake 0.4\n".replace(" ", gap)
    flags = "--label", "column2", "--score", "column3", "--pos-label", "fake"
    assert figures(written(rows, "rows.txt"), *flags)["auc"] == 0.75


def test_values_within_values():
    key = "it's/~"
    rows = [
        {"label": y, "out": [{key: own}]}
        for y, own in zip(Y.tolist(), MATRIX.tolist(), strict=True)
    ]
    written("\n".join(map(json.dumps, rows)) + "\n", "rows.jsonl")
    pd.DataFrame(rows).to_parquet("rows.parquet")
    for name in ("rows.jsonl", "rows.parquet"):
        assert figures(name, "--score", f"out[0].{key}[0]")["auc"] == 0.25
        assert figures(name, "--score", f"out[0].{key}")["by_class"][1]["auc"] == 0.75
        assert re.search("missing|there is no", refusal("report", name, "--score", "out[0].no"))
    watched = run("watch", "rows.jsonl", "--no-follow", "--score", f"out[0].{key}[1]").stdout
    last = strictly(watched.splitlines()[-1])
    assert last["auc"] == 0.75
    assert last["read"] == {"label": ["label"], "score": [f"out[0].{key}[1]"], "pos_label": 1}


def test_a_list_is_a_score_for_each_class():
    random = np.random.default_rng(0)
    y, scores = random.integers(0, 20, 3000), random.dirichlet(np.ones(20), 3000)
    rows = pd.DataFrame({"label": y, "probs": scores.tolist()})
    rows.to_parquet("rows.parquet")
    rows.assign(label=y + 1).to_csv("rows.csv", index=False)
    expected = pytest.approx(roc_auc_score(y, scores, multi_class="ovr"))
    assert figures("rows.parquet")["auc"] == expected
    assert "--classes" in refusal("report", "rows.csv")
    assert figures("rows.csv", "--classes", ",".join(map(str, range(1, 21))))["auc"] == expected
    rows.at[7, "probs"] = [0.5]
    rows.to_parquet("rows.parquet")
    assert re.search("row 8.*no list of 20", refusal("report", "rows.parquet"))
    whole = written('{"label": [0, 1, 1], "score": [0.1, 0.2, 0.3]}', "rows.json")
    assert "a row for each prediction" in refusal("report", whole)


def test_workbooks():
    book = openpyxl.Workbook()
    book.active.append(["Results for May"])
    for row in [[], ["Label", "Score", "Day", "Note"]]:
        book.active.append(row)
    for y, score in zip(Y.tolist(), MATRIX[:, 1], strict=True):
        book.active.append([bool(y), score, pd.Timestamp("2024-05-02")])
    book.save("rows.xlsx")
    found = figures("rows.xlsx", "--time", "day")
    assert (found["auc"], found["by_time"][0]["time"][:10]) == (0.75, "2024-05-02")
    assert found["warnings"] == []

    notes = book.create_sheet("Notes", 0)
    notes.append(["Made by the risk team"])
    notes.append(["Scores are probabilities"])
    book.create_sheet("Empty")
    book.save("rows.xlsx")
    assert figures("rows.xlsx")["auc"] == 0.75

    book.create_sheet("June").append(["label", "score"])
    book["June"].append([1, 0.5])
    book.save("rows.xlsx")
    assert "--sheet 'Sheet' or --sheet 'June'" in refusal("report", "rows.xlsx")
    assert figures("rows.xlsx", "--as-is")["auc"] == 0.75
    assert figures("rows.xlsx", "--sheet", "june")["n"] == 1
    both = "rows.xlsx", "--label-file", "rows.xlsx", "--sheet", "June", "--label-sheet", "June"
    assert figures(*both)["n"] == 1
    assert "--label-sheet 'June'" in refusal("report", *both[:-2])
    assert "'Sheet', 'Empty', 'June'" in refusal("report", "rows.xlsx", "--sheet", "July")
    assert "as a workbook" in refusal("report", written("label,score\n", "text.xlsx"))


@pytest.mark.parametrize("name", ["rows.npz", "rows.xlsx"])
def test_a_damaged_archive_is_refused(name):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", str(list(range(999))))
    whole = Path(name).read_bytes()
    assert "cannot be read" in refusal(
        "report", written(whole[:49] + b"\xff" * 9 + whole[58:], name)
    )


def test_a_workbook_past_the_limits_is_refused():
    with zipfile.ZipFile("large.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("sheet", bytes(200_000_001))
    assert "over 200 MB" in refusal("report", "large.xlsx")
    book = openpyxl.Workbook()
    book.active["XFD2000"] = 1
    book.save("wide.xlsx")
    assert "over 20,000,000 cells" in refusal("report", "wide.xlsx")
