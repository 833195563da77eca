"""`show` gives the results of the report that was saved, and `merge` those of all the rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import json_of, refusal, run
from processes import ROOT

import streamauc

REPORTS = [
    "--score old",
    "--score old --weight w --by city",
    "--score old --by city --time day --every 1w --week-start monday",
    "--score old --cluster user --by city --time day --every 1mo",
    "--score old,new",
    "--score old,new --by city --time day --every 1mo --cluster user",
    "--label kind --score p_* --by city --time day --every 1mo",
    "--label label,also --score old,new --time day --every 1mo",
]
FIXTURES = ROOT / "tests/format/fixtures"


def make_rows(size):
    """Return rows for each of the REPORTS. Most of the old model's scores crowd."""
    random = np.random.default_rng(0)
    label = random.integers(0, 2, size)
    kind = random.integers(0, 3, size)
    signal = random.normal(label)
    odds = np.exp(random.normal(np.eye(3)[kind]))
    rows = pd.DataFrame(
        {
            "label": label,
            "also": random.integers(0, 2, size),
            "kind": kind,
            "old": np.where(random.random(size) < 0.8, 0.37 + 1e-7 * signal, signal),
            "new": random.normal(label),
            "w": random.integers(1, 4, size),
            "city": random.choice(["Oslo", "Lima"], size),
            "user": random.integers(0, 300, size),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 60, size), "D"),
        }
    )
    rows[["p_0", "p_1", "p_2"]] = odds / odds.sum(axis=1, keepdims=True)
    return rows


@pytest.fixture
def rows():
    rows = make_rows(2000)
    rows.to_parquet("rows.parquet")
    return rows


def save_report(name, *flags):
    run("report", "rows.parquet", "--score", "old", *flags, "--save", name)


def results_of(report):
    """Leave out the keys that tell a report from files from that of a saved state."""
    return {key: value for key, value in report.items() if key not in ("name", "read", "left_out")}


@pytest.mark.parametrize("size", [2000, pytest.param(150_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("flags", REPORTS)
def test_show_gives_the_results_of_the_report(flags, size):
    make_rows(size).to_parquet("rows.parquet")
    reported = json_of("rows.parquet", *flags.split(), "--threshold", 0.3, "--save", "state")
    shown = json_of("state", command="show")
    assert results_of(shown) == results_of(reported)
    assert streamauc.load("state").n == size


@pytest.mark.parametrize("flags", REPORTS)
def test_merged_shards_give_the_results_of_all_their_rows(flags):
    rows = make_rows(2000)
    for name, shard in (("a", rows[:700]), ("b", rows[700:900]), ("c", rows[900:])):
        shard.to_parquet(f"{name}.parquet")
        json_of(f"{name}.parquet", *flags.split(), "--save", name)
    assert "left out" not in run("merge", "a", "b", "c", "-o", "all").stderr
    whole = json_of("*.parquet", *flags.split())
    shown = json_of("all", "--html", "page.html", command="show")
    assert results_of(shown) == results_of(whole)


def test_the_saved_state_is_the_librarys_and_adaptive_only_if_asked(rows):
    save_report("plain")
    expected = streamauc.BinaryAccumulator().update(rows.label, rows.old)
    assert Path("plain").read_bytes() == expected.to_bytes()
    save_report("adaptive", "--adaptive")
    assert streamauc.load("adaptive").adaptive is True
    run("merge", "plain", "adaptive", "-o", "all")
    assert json_of("all", command="show")["auc"] == pytest.approx(expected.auc())


def test_a_merge_leaves_out_the_periods_that_the_states_do_not_share(rows):
    save_report("plain")
    save_report("daily", "--time", "day")
    save_report("weekly", "--time", "day", "--every", "1w")
    for pair in (("plain", "daily"), ("daily", "plain"), ("daily", "weekly")):
        assert "left out" in run("merge", *pair, "-o", "all").stderr
        shown = json_of("all", command="show")
        assert shown["n"] == 4000
        assert "by_time" not in shown


def test_states_that_cannot_be_merged_are_refused(rows):
    save_report("plain")
    save_report("users", "--cluster", "user")
    save_report("cities", "--by", "city")
    assert "--cluster" in refusal("merge", "plain", "users", "-o", "all")
    message = refusal("merge", "cities", "plain", "-o", "all")
    assert message.startswith("Error: plain: ")
    assert "own kind" in message
    assert "named twice" in refusal("merge", "plain", "./plain", "-o", "all")
    assert not Path("all").exists()


def test_a_file_of_rows_is_neither_replaced_nor_taken_for_a_state(rows):
    save_report("state")
    assert "not replaced" in refusal("merge", "state", "-o", "rows.parquet")
    assert "not a streamauc state" in refusal("show", "rows.parquet")
    assert "overwrite" in refusal(
        "report", "rows.parquet", "--score", "old", "--save", "./rows.parquet"
    )


def test_periods_are_not_shown_beside_rows_that_they_lack(rows):
    save_report("state", "--time", "day")
    state = streamauc.load("state")
    state.update([1], [0.5])
    state.save("state", position=state.position)
    assert "by_time" not in json_of("state", command="show")


def released_states():
    """List the states that releases have saved. The first version's kinds repeat in the second."""
    cases = []
    for path in sorted(FIXTURES.glob("*.sauc")):
        marks = [pytest.mark.slow] if path.name.startswith("v1-") else []
        cases.append(pytest.param(path, id=path.stem, marks=marks))
    return cases


@pytest.mark.parametrize("path", released_states())
@pytest.mark.slow
def test_show_takes_every_kind_of_state(path):
    n = json_of(path, command="show")["n"]
    assert f"{n:,}" in run("show", path, "--html", "page.html").stdout


@pytest.mark.parametrize("holder", ["none", "window", "window of groups"])
def test_show_compares_saved_models_of_several_classes(holder):
    y = np.arange(300) % 3
    random = np.random.default_rng(0)
    logits = {"old": random.normal(np.eye(3)[y]), "new": random.normal(2 * np.eye(3)[y])}
    template = streamauc.MulticlassAccumulator(3, softmax=False)
    acc = streamauc.ComparisonAccumulator(["old", "new"], of=template)
    expected = acc.copy().update(y, logits).difference("new", "old")
    options = {}
    if holder == "window of groups":
        acc = streamauc.GroupedAccumulator(of=acc)
        options["groups"] = np.arange(300) % 2
    if holder != "none":
        acc = streamauc.TimeWindow(30, 10, of=acc)
        options["timestamp"] = np.arange(300) // 10
    acc.update(y, logits, **options).save("classes.sauc")

    text = run("show", "classes.sauc", "--html", "page.html").stdout
    assert f"new is better than old: its AUC is higher by {expected.value:.4f}" in text
    assert "Main confusions, old" in text
    assert "Predicted classes, new" in text
    assert "Confusion matrix, new" in Path("page.html").read_text()
