"""The commands' help and flags, and the commands that the docs show."""

import os
import re
import shlex
import subprocess
import sys

import families
import numpy as np
import pandas as pd
import pytest
from command import json_of, refusal, run, written
from processes import ROOT, output


@pytest.mark.parametrize("command", ["report", "watch"])
def test_help_starts_with_examples_and_lists_the_flags_in_sections(command):
    text = run(command, "--help").stdout
    assert text.splitlines()[2].strip() == "Examples:"
    assert len(re.findall(r"(?m)^\w.*:$", text)) > 5
    other_flags = text.partition("\nOther:\n")[2]
    assert other_flags.split()[:2] == ["-h,", "--help"]


def test_help_loads_no_heavy_library():
    script = """
import sys
from streamauc._cli.commands import streamauc
streamauc(["report", "--help"], standalone_mode=False)
print(sorted({"duckdb", "pyarrow", "matplotlib", "rich", "jinja2", "pandas"} & set(sys.modules)))
"""
    assert output("-c", script).splitlines()[-1] == "[]"


def test_a_flag_of_one_value_that_is_given_twice_is_refused():
    flags = (written("label,score\n0,.1\n1,.3\n0,.4\n1,.7\n"), "--pos-label=0")
    assert "--pos-label takes one value" in refusal("report", *flags, "--pos-label", 1)
    assert len(json_of(*flags, "--threshold", 0.1, "--threshold", 0.2)["thresholds"]) == 2


def write_json_lines(frame, name):
    frame.to_json(name, orient="records", lines=True)


def labelled_scores(probability):
    """Return a row's scores as a Transformers pipeline does, the highest first."""
    entries = [
        {"label": "NEGATIVE", "score": 1 - probability},
        {"label": "POSITIVE", "score": probability},
    ]
    return sorted(entries, key=lambda entry: -entry["score"])


def write_the_files_in_the_docs():
    labels, scores = families.draw("balanced", 2000, dtype=float)
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"label": labels, "score": scores})
    table = rows.assign(
        other=scores + random.random(2000),
        city=random.choice(["NA", "Oslo"], 2000),
        user=rows.index % 99,
        day=pd.to_datetime(1.7e9 + 300 * rows.index, unit="s"),
    )
    table.to_csv("rows.csv", index=False)
    table.to_parquet("rows.parquet")

    write_json_lines(rows, "events.jsonl")
    write_json_lines(rows[["score"]].assign(id=rows.index), "scores.jsonl")
    os.mkdir("labels")
    rows.label.to_csv("labels/monday.csv", index_label="id")

    for column in ("score", "label"):
        rows[column].to_csv(f"{column}s.csv", index_label="id")
        np.save(f"{column}s.npy", rows[column])
    np.savetxt("genuine.txt", scores[labels == 1])
    np.savetxt("impostor.txt", scores[labels == 0])

    confidences = {"truth": labels, "guess": scores > 0.5, "conf": np.maximum(scores, 1 - scores)}
    pd.DataFrame(confidences).to_csv("confidence.csv")
    nested = rows[["label"]].assign(
        out=[[{"scores": [1 - score, score]}] for score in rows.score],
        top=[labelled_scores(score) for score in rows.score],
    )
    write_json_lines(nested, "nested.jsonl")


@pytest.mark.slow
@pytest.mark.parametrize("page", ["command-line", "files", "watch"])
def test_the_commands_in_the_docs_run(page):
    write_the_files_in_the_docs()
    commands = re.findall(r"(?m)^\$ streamauc (.*)", (ROOT / f"docs/{page}.md").read_text())
    assert commands
    for command in commands:
        line = f"{shlex.quote(sys.executable)} -m streamauc {command}"
        subprocess.run(line, shell=True, check=True)
