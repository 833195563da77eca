"""`show` gives the figures of the report that was saved, and `merge` those of all the rows."""

import numpy as np
import pandas as pd
import pytest
from command import figures, refusal, run

import streamauc

KINDS = [
    "--score old",
    "--score old --weight w --by city",
    "--score old --by city --time day --every 1w --week-start monday",
    "--score old --cluster user --by city --time day --every 1mo",
    "--score old,new",
    "--score old,new --by city --time day --every 1mo --cluster user",
    "--label kind --score p_* --by city --time day --every 1mo",
    "--label label,also --score old,new --time day --every 1mo",
]


def rows_of(size):
    """Most of the old model's scores crowd."""
    random = np.random.default_rng(0)
    label, kind = random.integers(0, 2, size), random.integers(0, 3, size)
    signal = random.normal(label)
    weights = np.exp(random.normal(np.eye(3)[kind]))
    columns = {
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
    return pd.DataFrame(columns | {f"p_{i}": weights[:, i] / weights.sum(axis=1) for i in range(3)})


def numbers(report):
    return {key: own for key, own in report.items() if key not in ("name", "read", "left_out")}


@pytest.mark.parametrize("size", [2000, 150_000])
@pytest.mark.parametrize("flags", KINDS)
def test_show_gives_the_figures_of_the_report(flags, size):
    rows_of(size).to_parquet("rows.parquet")
    found = figures("rows.parquet", *flags.split(), "--threshold", 0.3, "--save", "state")
    shown = figures("state", command="show")
    assert numbers(shown) == numbers(found)
    assert streamauc.load("state").n == size


@pytest.mark.parametrize("flags", KINDS)
def test_merged_shards_give_the_figures_of_all_their_rows(flags):
    rows = rows_of(2000)
    for name, part in (("a", rows[:700]), ("b", rows[700:900]), ("c", rows[900:])):
        part.to_parquet(f"{name}.parquet")
        run("report", f"{name}.parquet", *flags.split(), "--save", name)
    assert "left out" not in run("merge", "a", "b", "c", "-o", "all").stderr
    whole = figures("*.parquet", *flags.split())
    assert numbers(figures("all", "--html", "page.html", command="show")) == numbers(whole)


def test_states_of_unlike_reports():
    rows_of(2000).to_parquet("rows.parquet")
    flags = {"plain": "", "daily": "--time day", "weekly": "--time day --every 1w"}
    for name, own in (flags | {"users": "--cluster user"}).items():
        run("report", "rows.parquet", "--score", "old", *own.split(), "--save", name)
    for pair in (("plain", "daily"), ("daily", "plain"), ("daily", "weekly")):
        assert "left out" in run("merge", *pair, "-o", "all").stderr
        shown = figures("all", command="show")
        assert shown["n"] == 4000
        assert "by_time" not in shown
    assert "--cluster" in refusal("merge", "plain", "users", "-o", "all")


def test_periods_are_not_shown_beside_rows_that_they_lack():
    rows_of(2000).to_parquet("rows.parquet")
    run("report", "rows.parquet", "--score", "old", "--time", "day", "--save", "state")
    state = streamauc.load("state")
    state.update([1], [0.5]).save("state", position=state.position)
    assert "by_time" not in figures("state", command="show")
