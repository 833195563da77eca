"""The flags of `watch` that ask for alerts."""

from pathlib import Path

import pytest
from command import refusal, run, strictly
from watching import CHECKPOINT, LABELS, SCORES, row_event, watch_once, write

import streamauc

MINUTES = ("--span=1m", "--step=1m")


def two_cities():
    """Make four minutes of rows, in the last two of which Lima's scores are reversed."""
    events = []
    for i in range(8000):
        city = "Lima" if i % 4 == 3 else "Oslo"
        event = row_event(i, ts=1.7e9 + 40 + i * 0.03, city=city)
        if city == "Lima" and i >= 4000:
            event["score"] = 0.4 - SCORES[i] / 4
        events.append(event)
    return events


def test_an_alert_fires_and_recovers():
    events = [row_event(i, timestamp=f"2024-01-01T00:{i // 500:02}:00Z") for i in range(3000)]
    for event in events[1000:2000]:
        event["score"] *= -1
    in_milliseconds = {"timestamp": 1704067200000, "label": 1, "score": 1}
    write([*events, in_milliseconds])
    output = watch_once(*MINUTES, "--min-auc=0.7")
    assert [alert["state"] for alert in output.alerts] == ["firing", "ok"]
    assert output.summary["n"] == 500
    assert output.summary["aged_out"] == 2500
    assert "--time-format ms" in output.notes


def test_each_alert_names_the_group_that_broke():
    healthy = streamauc.GroupedAccumulator()
    healthy.update(LABELS[10_000:], SCORES[10_000:], groups=["Oslo", "Lima"] * 10_000)
    healthy.save("healthy")
    write(two_cities())
    alerts_of_flags = {
        "--min-auc=0.6": "auc_below_0.6",
        "--baseline=healthy": "auc_drop",
        "--min-precision=0.3": "precision_at_0.3_below_0.3",
        "--min-recall=0.2": "recall_at_0.5_below_0.2",
        "--reference=healthy": "score_drift",
        "--min-expected-auc=0.78": "expected_auc_below_0.78",
    }
    output = watch_once(
        *MINUTES, "--by=city", "--threshold=0.3", "--threshold=0.5", *alerts_of_flags
    )
    for name in alerts_of_flags.values():
        assert (f"{name}_per_group", "Lima") in output.fired
        assert output.summary["firing_groups"][f"{name}_per_group"] == ["Lima"]
    assert {group for _, group in output.fired} - {None} == {"Lima"}
    assert [row["group"] for row in output.summary["by_group"]] == ["Lima", "Oslo"]


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--min-auc=0.6", ["auc_below_0.6"]),
        ("--baseline=healthy", ["auc_drop"]),
        ("--min-precision=0.3 --threshold=0.3", ["precision_at_0.3_below_0.3"]),
        ("--min-recall=0.2 --threshold=0.5", ["recall_at_0.5_below_0.2"]),
        ("--reference=healthy", ["score_drift"]),
        ("--reference=healthy --min-expected-auc=0.7", ["score_drift", "expected_auc_below_0.7"]),
    ],
)
def test_a_flag_makes_only_its_alert(flags, names):
    streamauc.BinaryAccumulator().update(LABELS[:500], SCORES[:500]).save("healthy")
    write([row_event(0)])
    assert list(watch_once(*MINUTES, *flags.split()).summary["alerts"]) == names


def test_max_psi_sets_how_far_scores_may_drift():
    streamauc.BinaryAccumulator().update(LABELS[:1000], SCORES[:1000] / 2).save("other")
    write(row_event(i, ts=1.7e9 + 40 + i * 0.1) for i in range(1200))
    assert watch_once(*MINUTES, "--reference=other").fired == {("score_drift", None)}
    assert watch_once(*MINUTES, "--reference=other", "--max-psi=99").fired == set()


def test_each_later_score_challenges_the_first():
    write([row_event(0, b=0.1, c=0.2, user=1)])
    flags = ("--score=score,b,c", "--cluster=user", "--challengers")
    summary = watch_once(*MINUTES, *flags).summary
    assert summary["n"] == 1
    assert list(summary["alerts"]) == ["b_better_than_score", "c_better_than_score"]


@pytest.mark.slow
def test_a_better_challenger_fires_and_its_history_can_be_shown():
    write(event | {"new": SCORES[i], "user": i // 3} for i, event in enumerate(two_cities()))
    flags = ("--keep=9m", "--score=score,new", "--cluster=user", "--challengers")
    output = watch_once(*MINUTES, *flags, CHECKPOINT)
    assert output.fired == {("new_better_than_score", None)}
    last_minute = slice(6000, 8000)
    expected = streamauc.roc_auc_score(LABELS[last_minute], SCORES[last_minute])
    assert output.summary["auc/new"] == expected
    assert output.summary["differences"][0]["lower"] > 0

    history = strictly(run("show", "state", "--json").stdout)["models"][1]["by_time"]
    assert [row["n"] for row in history] == [2000] * 4
    assert history[0]["auc"] == streamauc.roc_auc_score(LABELS[:2000], SCORES[:2000])
    assert "2023-11-14T22:14:00Z" in run("show", "state", "--html", "page.html").stdout
    assert "over time" in Path("page.html").read_text().lower()


@pytest.mark.parametrize("flag", ["--reference", "--baseline"])
@pytest.mark.parametrize(("key", "by", "texts"), [("Lima", "a,b", 2), (7, "a", 1)])
def test_saved_groups_must_have_the_same_sort_of_key(flag, key, by, texts):
    streamauc.GroupedAccumulator().update(LABELS[:9], SCORES[:9], groups=key).save("healthy")
    assert f"keys of {texts} texts" in refusal("watch", "--span=1h", "--by", by, flag, "healthy")
