"""JSON is read whatever keys its rows have, and in each layout that pandas writes."""

import gzip
import json

import pandas as pd
import pytest
from command import json_of, refusal, written
from four_rows import EXPECTED, FRAME, LABELS, MATRIX, saved_state

from streamauc._cli.reading import json_documents

RECORDS = FRAME.to_dict("records")
LISTS = FRAME.to_dict("list")
DOCUMENTS = {
    "pandas' default": FRAME.to_json(),
    "indented": FRAME.to_json(indent=2),
    "named rows": FRAME.set_axis(list("dcba")).to_json(),
    "rows named like columns": FRAME.set_axis(["class", "y", "id", "p"]).to_json(),
    "split": FRAME.to_json(orient="split"),
    "split without an index": FRAME.to_json(orient="split", index=False),
    "index": FRAME.to_json(orient="index"),
    "index of names": FRAME.set_axis(list("dcba")).to_json(orient="index"),
    "table": FRAME.to_json(orient="table"),
    "records": FRAME.to_json(orient="records", indent=2),
    "lists": json.dumps(LISTS),
    "lists with a byte-order mark": "\ufeff" + json.dumps(LISTS),
    "lists and notes": json.dumps({"model": "m", "losses": [0.5] * 9, **LISTS}, indent=0),
    "rows under a key": json.dumps({"model": "m", "predictions": RECORDS}, indent=0),
    "indented rows, one after another": "".join(json.dumps(row, indent=1) for row in RECORDS),
}


def lines(rows):
    return written("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl")


@pytest.mark.parametrize("text", DOCUMENTS.values(), ids=DOCUMENTS)
def test_each_layout_gives_the_same_rows(text):
    assert saved_state(written(text, "rows.json")) == EXPECTED


def test_a_document_may_be_compressed_or_piped():
    text = FRAME.to_json()
    assert saved_state(written(gzip.compress(text.encode()), "rows.json.gz")) == EXPECTED
    assert saved_state("-", input=text) == EXPECTED


def test_a_documents_columns_pair_up_by_their_keys():
    text = '{"label": {"a": 0, "b": 1}, "score": {"b": 0.9, "a": 0.1}}'
    assert json_of(written(text, "rows.json"))["auc"] == 1


def test_a_documents_index_serves_as_ids():
    FRAME[["score"]].to_json("scores.json")
    FRAME[["label"]][::-1].to_json("labels.json", orient="split")
    files = "scores.json", "--label-file", "labels.json"
    assert "--id index" in refusal("report", *files)
    assert saved_state(*files, "--id", "index") == EXPECTED


def test_a_document_may_have_a_list_of_scores_for_each_row():
    text = json.dumps({"labels": LABELS.tolist(), "probs": MATRIX.tolist()})
    assert json_of(written(text, "rows.json"))["by_class"][1]["auc"] == 0.75


@pytest.mark.parametrize("name", ["rows.json", "rows.jsonl"])
def test_a_lone_row_is_not_taken_for_a_document(name):
    text = '{"fraud": 1, "risk": 0.5, "items": [{"price": 1}, {"price": 2}]}'
    assert json_of(written(text, name), "--label", "fraud", "--score", "risk")["n"] == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"label": [0, 1, 1], "score": [0.1, 0.2]}', "'label' has 3 values, but 'score' has 2"),
        ('{"columns": ["label", "score"], "data": [[0, 1], [1]]}', "row 2 is no list of 2 values"),
        ('{"columns": ["label", "score", "score"], "data": []}', "have the same name"),
        (FRAME.to_json()[:-9], "rows.json cannot be read"),
        ('{"label": [], "score": []}', "has no rows"),
        ('{"label": {"0": 0, "1": 1}, "score": {"0": 0.1}}', "row 2, column 'score': the value is"),
        ("[]", "has no rows"),
        ("[[0, 0.1], [1, 0.2]]", "no rows that are JSON objects"),
        (f"```json\n{FRAME.to_json()}\n```\n", "Markdown fence"),
    ],
)
def test_a_refusal_names_the_cause(text, cause):
    assert cause in refusal("report", written(text, "rows.json"))


def test_only_a_document_has_a_limit_on_its_size(monkeypatch):
    monkeypatch.setattr(json_documents, "_MAX_CHARACTERS", 5000)
    rows = pd.concat([FRAME] * 500, ignore_index=True)
    assert "lines=True" in refusal("report", written(rows.to_json(), "rows.json"))
    for has_lines in (False, True):
        rows.to_json("rows.json", orient="records", lines=has_lines)
        assert json_of("rows.json")["n"] == 2000


def test_rows_may_have_many_fields():
    fields = {f"feature{number}": 0.5 for number in range(300)}
    assert saved_state(lines(fields | row for row in RECORDS)) == EXPECTED


def test_keys_may_vary_from_row_to_row():
    rows = [row | {f"tag{number}": 1} for number, row in enumerate(RECORDS * 100)]
    found = json_of(lines(rows))
    assert (found["n"], found["auc"]) == (400, 0.75)


def test_a_key_counts_however_late_it_first_comes():
    early = [{"label": 1, "score": 0.5, "m": {}}] * 30_000
    name = lines(early + [row | {"city": "Rome", "m": {"new": row["score"]}} for row in RECORDS])
    assert saved_state(name, "--by", "city")["Rome"] == EXPECTED
    assert saved_state(name, "--score", "m.new", "--drop-missing") == EXPECTED


def test_keys_that_differ_only_in_case_are_never_mixed_up():
    name = lines(row | {"Score": -row["score"]} for row in RECORDS)
    assert saved_state(name, "--score", "score") == EXPECTED
    assert "matches several columns" in refusal("report", name, "--score", "Score")
    assert "only in case; rename one" in refusal("report", name, "--score", "Score_1")
