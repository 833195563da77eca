import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import families
import numpy as np
import pandas as pd
import pytest
import real
from command import figures, refusal, run
from processes import ROOT, output
from sklearn.metrics import roc_auc_score

import streamauc

ODD = '"; DROP --</script><b id=x>[red]$\x1b[2J{{1}}'


@pytest.fixture
def frame():
    y, s = families.draw("balanced", 2000, dtype=float)
    random = np.random.default_rng(0)
    columns = {"label": y, "score": s, "other": s + random.random(2000), "w": random.random(2000)}
    frame = pd.DataFrame(
        columns | {"g": random.choice(["NA", ODD], 2000), "t": 1.7e9 + 300 * np.arange(2000)}
    )
    frame.to_parquet("rows.parquet")
    return frame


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
def test_known_figures_of_real_files(name, flags, expected):
    found = figures(real.path_of(f"{name}.csv"), *flags.split())
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-10)


def test_json_has_the_summary_at_its_top_level(frame):
    found = figures("rows.parquet", "--weight", "w", "--threshold", 0.3, "--by", "g")
    acc = streamauc.BinaryAccumulator().update(frame.label, frame.score, frame.w)
    expected = acc.figures()
    assert found["thresholds"][0]["tp"] == pytest.approx(acc.confusion(0.3).tp)
    assert "tp" not in found
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    for row in found["by_group"]:
        own = frame[frame.g == row["group"]]
        assert row["auc"] == pytest.approx(roc_auc_score(own.label, own.score, sample_weight=own.w))
    frame[frame.label == 1].assign(score=np.inf).to_csv("one.csv")
    assert figures("one.csv")["auc"] is None


def test_models_side_by_side_and_the_gate(frame):
    both = "rows.parquet", "--score", "score", "--score", "other"
    aucs = [model["auc"] for model in figures(*both)["models"]]
    assert aucs == pytest.approx([roc_auc_score(frame.label, frame[c]) for c in ("score", "other")])
    run("report", *both, "--min-auc", min(aucs))
    assert "other: the AUC is" in run("report", *both, "--min-auc", max(aucs), status=3).stderr
    run("report", "rows.parquet", "--ignore-label", 0, "--min-auc", 0, status=3)


def test_p_10_is_class_10():
    random = np.random.default_rng(0)
    y, s = random.integers(0, 11, 500), random.standard_normal((500, 11))
    frame = pd.DataFrame(s, columns=[f"p_{i}" for i in range(11)]).assign(label=y)
    frame.sort_index(axis=1).to_csv("rows.csv")
    expected = streamauc.MulticlassAccumulator(11, softmax=True).update(y, s).auc()
    assert figures("rows.csv", "--score", "p_*", "--softmax")["auc"] == pytest.approx(expected)
    assert "--classes" in refusal("report", "rows.csv", "--score", "p_1,p_2", "--multiclass")


@pytest.mark.parametrize("family", ["spike", "collapse"])
def test_crowded_scores_from_a_pipe_are_right_and_so_is_their_saved_state(family):
    y, s = families.draw(family, 400_000, dtype=float)
    rows = pd.DataFrame({"label": y, "score": s}).to_parquet()
    found = figures("-", "--save", "state", input=rows)
    shown = figures("state", command="show")
    assert found["auc"] == shown["auc"] == pytest.approx(roc_auc_score(y, s), abs=1e-5)
    assert found["warnings"] == shown["warnings"] == []
    exact = figures("-", "--exact", input=rows)
    assert exact["auc"] == pytest.approx(roc_auc_score(y, s), abs=1e-14)


def test_wide_bounds_have_a_remedy_that_fits():
    y, s = families.draw("spike", 400_000, dtype=float)
    streamauc.BinaryAccumulator(adaptive=False).update(y, s).save("state")
    assert "evaluate the rows with --adaptive" in figures("state", command="show")["warnings"][0]
    assert "may be" in run("show", "state", "--min-auc", 0.5, status=3).stderr
    pd.DataFrame({"label": y, "score": s}).to_parquet("rows.parquet")
    assert "larger --max-buckets" in figures("rows.parquet", "--max-buckets", 20)["warnings"][0]


def test_the_saved_state_is_the_librarys_and_adaptive_only_if_asked(frame):
    run("report", "rows.parquet", "--save", "plain")
    expected = streamauc.BinaryAccumulator().update(frame.label, frame.score)
    assert Path("plain").read_bytes() == expected.to_bytes()
    run("report", "rows.parquet", "--adaptive", "--save", "state")
    assert streamauc.load("state").adaptive is True
    run("merge", "plain", "state", "-o", "all")
    assert figures("all", command="show")["auc"] == pytest.approx(expected.auc())


def test_merged_shards_show_as_the_whole(frame):
    for name, part in (("a", frame[:700]), ("b", frame[700:])):
        part.to_parquet(f"{name}.parquet")
        run("report", f"{name}.parquet", "--by", "g", "--save", name)
    run("merge", "a", "b", "-o", "all")
    whole, shown = figures("rows.parquet", "--by", "g"), figures("all", command="show")
    assert all(whole[key] == value for key, value in shown.items() if key != "name")
    run("report", "a.parquet", "--save", "plain")
    assert "own kind" in refusal("merge", "a", "plain", "-o", "all")
    assert "not replaced" in refusal("merge", "a", "b", "-o", "a.parquet")
    assert "not a streamauc state" in refusal("show", "a.parquet")
    assert "overwrite" in refusal("report", "a.parquet", "--save", "./a.parquet")


@pytest.mark.parametrize(
    "kind", sorted(ROOT.glob("tests/format/fixtures/*.sauc")), ids=lambda p: p.stem
)
def test_show_takes_every_kind_of_state(kind):
    assert (
        f"{figures(kind, command='show')['n']:,}" in run("show", kind, "--html", "page.html").stdout
    )


def test_names_stay_text_in_sql_and_on_the_terminal(frame):
    frame.rename(columns={"score": ODD}).to_csv("rows.csv")
    text = run("report", "rows.csv", "--score", ODD, "--by", "g").stdout
    assert text.count(ODD.replace("\x1b", r"\x1b")) == 3


@pytest.mark.parametrize("command", ["report", "watch"])
def test_help_starts_with_examples_and_groups_the_flags(command):
    text = run(command, "--help").stdout
    assert text.splitlines()[2].strip() == "Examples:"
    assert len(re.findall(r"(?m)^\w.*:$", text)) > 5
    assert text.partition("\nOther:\n")[2].split()[:2] == ["-h,", "--help"]


def test_help_loads_no_heavy_library():
    script = """
import sys
from streamauc._cli.commands import streamauc
streamauc(["report", "--help"], standalone_mode=False)
print(*{"duckdb", "pyarrow", "matplotlib", "rich", "jinja2", "pandas"} & set(sys.modules), "none")
"""
    assert output("-c", script).splitlines()[-1] == "none"


def test_a_terminal_gets_a_progress_bar(frame):
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "streamauc", "report", "rows.parquet"]
    subprocess.run(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"Reading" in os.read(screen, 65_536)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("page", ["command-line", "files", "watch"])
def test_the_commands_in_the_docs(frame, page):
    days = pd.to_datetime(frame.t, unit="s")
    frame[["label", "score", "other"]].assign(city=frame.g, user=frame.index % 99, day=days).to_csv(
        "rows.csv", index=False
    )
    frame[["label", "score"]].to_json("events.jsonl", orient="records", lines=True)
    frame[["score"]].assign(id=frame.index).to_json("scores.jsonl", orient="records", lines=True)
    os.mkdir("labels")
    frame["label"].to_csv("labels/monday.csv", index_label="id")
    for column in ("score", "label"):
        frame[column].to_csv(f"{column}s.csv", index_label="id")
        np.save(f"{column}s.npy", frame[column])
    for name, label in (("genuine", 1), ("impostor", 0)):
        np.savetxt(f"{name}.txt", frame.score[frame.label == label])
    sure = {"guess": frame.score > 0.5, "conf": np.maximum(frame.score, 1 - frame.score)}
    pd.DataFrame({"truth": frame.label} | sure).to_csv("confidence.csv")
    nested = frame[["label"]].assign(out=[[{"scores": [1 - p, p]}] for p in frame.score])
    nested["top"] = [
        sorted(
            [{"label": "NEGATIVE", "score": 1 - p}, {"label": "POSITIVE", "score": p}],
            key=lambda entry: -entry["score"],
        )
        for p in frame.score
    ]
    nested.to_json("nested.jsonl", orient="records", lines=True)
    commands = re.findall(r"(?m)^\$ streamauc (.*)", (ROOT / f"docs/{page}.md").read_text())
    assert commands
    for command in commands:
        subprocess.run(
            f"{shlex.quote(sys.executable)} -m streamauc {command}", shell=True, check=True
        )
