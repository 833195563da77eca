"""The sentences with which a report begins."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import json_of, run
from sklearn.metrics import roc_auc_score

from streamauc import (
    ComparisonAccumulator,
    ConfusionMatrix,
    GroupedAccumulator,
    Monitor,
    MulticlassAccumulator,
    TimeWindow,
)

HOUR = 3600
DAY = 24 * HOUR
MONDAY = pd.Timestamp("2026-03-02").timestamp()


@pytest.fixture
def random():
    return np.random.default_rng(0)


def report_on(rows, *flags):
    pd.DataFrame(rows).to_parquet("rows.parquet")
    return json_of("rows.parquet", *flags)


def said_of(rows, *flags):
    return " ".join(report_on(rows, *flags)["verdicts"])


def shown(state):
    state.save("state")
    return json_of("state", command="show")


def week(random, rows_a_day, broken_from):
    times = MONDAY + np.sort(random.uniform(0, 7 * DAY, 7 * rows_a_day))
    labels = random.random(len(times)) < 0.5
    is_sound = times < MONDAY + broken_from * DAY
    return labels, random.normal(labels * np.where(is_sound, 1.5, 0.2)), times


def hours_off(sentences, day, subject="The model"):
    (start,) = re.findall(rf"{subject} is weaker from (\S+) on", " ".join(sentences))
    return abs(pd.Timestamp(start).timestamp() - MONDAY - day * DAY) / HOUR


def test_the_terminal_the_json_and_the_page_have_the_same_words(random):
    labels, scores, times = week(random, 500, broken_from=4)
    rows = {
        "label": labels,
        "a": scores,
        "b": random.normal(scores),
        "t": times,
        "g": times % 2 < 1,
    }
    flags = ("--score", "a,b", "--time", "t", "--by", "g", "--min-recall", "0.8")
    sentences = report_on(rows, *flags)["verdicts"]
    printed = run("report", "rows.parquet", *flags, "--html", "page.html").stdout
    assert "a is weaker from 2026-03-06 on" in " ".join(sentences)
    assert "\n".join(sentences) in printed
    page = html.unescape(Path("page.html").read_text())
    assert all(sentence in page for sentence in sentences)


@pytest.mark.parametrize(
    ("small", "large", "prevalence"),
    [(30, 5000, 0.1), (30, 5000, 0.05), pytest.param(100, 300_000, 0.3, marks=pytest.mark.slow)],
)
def test_a_broken_group_among_thousands_gets_the_only_mark(random, small, large, prevalence):
    groups = np.repeat(np.arange(3000), [large] + [small] * 2999)
    labels = random.random(len(groups)) < prevalence
    rows = {"label": labels, "score": random.normal(labels * (groups > 0) * 1.2), "g": groups}
    report = report_on(rows, "--by", "g")
    marks = {row["group"]: row["stands_out"] for row in report["by_group"] if row["stands_out"]}
    assert marks == {"0": "lower"}
    assert "The weakest group beyond noise is 0, with" in " ".join(report["verdicts"])


@pytest.mark.parametrize(("rows_a_day", "day"), [(2000, 5), (2000, 2.5), (300, 4)])
def test_a_break_is_dated_and_the_good_days_have_no_mark(random, rows_a_day, day):
    labels, scores, times = week(random, rows_a_day, day)
    report = shown(TimeWindow(7 * DAY, HOUR).update(labels, scores, timestamp=times))
    assert hours_off(report["verdicts"], day) <= 6
    marks = [pane["stands_out"] for pane in report["by_time"]]
    first = [pane["time"] for pane in report["by_time"]].index(report["stretches"][0]["start"])
    assert marks == [None] * first + ["lower"] * (len(marks) - first)


def test_a_monitors_break_is_dated(random):
    labels, scores, times = week(random, 500, broken_from=3)
    with Monitor(TimeWindow(DAY, HOUR, keep=7 * DAY), wait_for_labels=False) as monitor:
        monitor.window.update(labels, scores, timestamp=times)
        assert hours_off(shown(monitor)["verdicts"], 3) <= 6


def test_a_recovery_ends_the_stretch(random):
    labels, scores, times = week(random, 1000, broken_from=7)
    is_broken = (times >= MONDAY + 2 * DAY) & (times < MONDAY + 4 * DAY)
    rows = {"label": labels, "score": scores - is_broken * labels, "t": times}
    assert "weaker from 2026-03-04 until the start of 2026-03-06, with" in said_of(
        rows, "--time", "t"
    )


def test_a_break_at_noon_is_put_in_the_middle_of_its_day(random):
    labels, scores, times = week(random, 4000, broken_from=3.5)
    said = said_of({"label": labels, "score": scores, "t": times}, "--time", "t")
    assert "weaker from the middle of the period from 2026-03-05 on" in said


def test_a_history_with_clusters_has_its_break_dated(random):
    labels, scores, times = week(random, 500, broken_from=4)
    rows = {"label": labels, "score": scores, "t": times, "user": np.arange(len(times)) % 700}
    report = report_on(rows, "--time", "t", "--every", "2h", "--cluster", "user")
    assert hours_off(report["verdicts"], 4) <= 6


@pytest.mark.parametrize("step", [HOUR, pytest.param(600, marks=pytest.mark.slow)])
def test_a_break_in_one_group_of_a_window_is_named_with_its_group(random, step):
    labels, scores, times = week(random, 1500, broken_from=4)
    groups = random.choice(["app", "web", "tv"], len(labels))
    scores = np.where(groups == "web", scores, random.normal(labels * 1.5))
    window = TimeWindow(7 * DAY, step, of=GroupedAccumulator())
    report = shown(window.update(labels, scores, timestamp=times, groups=groups))
    assert hours_off(report["verdicts"], 4, "The model, in the group web,") <= 6
    counts = {each["group"]: len(each["stretches"]) for each in report["group_histories"]}
    assert counts == {"app": 0, "tv": 0, "web": 1}
    assert all(len(each["by_time"]) <= 200 for each in report["group_histories"])


def test_a_break_in_one_of_a_windows_models_is_named_with_its_model(random):
    labels, scores, times = week(random, 1000, broken_from=2)
    by_model = {"old": random.normal(labels * 1.5), "new": scores}
    window = TimeWindow(7 * DAY, HOUR, of=ComparisonAccumulator(["old", "new"]))
    sentences = shown(window.update(labels, by_model, timestamp=times))["verdicts"]
    assert hours_off(sentences, 2, "new") <= 6
    assert "No period is weaker than the others beyond noise, for old." in sentences


def test_an_auc_and_an_average_precision_that_disagree_are_both_given(random):
    labels = random.random(50_000) < 0.02
    is_obvious = labels & (random.random(len(labels)) < 0.4)
    rows = {"label": labels, "a": random.normal(labels * 1.2), "b": random.normal(is_obvious * 5)}
    said = said_of(rows, "--score", "a,b")
    assert "The two metrics disagree about a and b. a has the higher AUC" in said
    assert "b has the higher average precision beyond noise" in said
    assert "is better than" not in said


def test_of_many_like_models_none_wins_by_beating_a_poor_first(random):
    labels = random.random(2000) < 0.5
    rows = {f"m{number}": random.normal(labels * (1.2 if number else 0.3)) for number in range(12)}
    report = report_on({"label": labels, **rows}, "--score", "m*")
    best = max(report["models"], key=lambda model: model["auc"])["name"]
    pairs = [{each["a"], each["b"]} for each in report["differences"]]
    assert all({best, name} in pairs for name in rows if name != best)
    assert "is better than" not in " ".join(report["verdicts"])
    assert f"{best} is not clearly better than m" in " ".join(report["verdicts"])


@pytest.mark.parametrize(
    ("size", "shift", "sentence"),
    [
        (5000, 0, "It is no better than guessing."),
        (100_000, 0.07, "It is hardly better than guessing."),
        (20, 0.1, "These rows are too few to show that it is better than guessing."),
        (5000, -0.2, "It is worse than guessing."),
        (5000, 1, None),
    ],
)
def test_a_model_that_guesses_is_said_to(random, size, shift, sentence):
    labels = np.arange(size) % 2
    sentences = report_on({"label": labels, "score": random.normal(labels * shift)})["verdicts"]
    assert sentences[1:] == ([sentence] if sentence else [])


def test_an_auc_next_to_1_lies_inside_its_interval_as_written(random):
    labels = np.arange(400_000) % 2
    said = said_of({"label": labels, "score": random.normal(labels * 6)})
    (numbers,) = re.findall(r"AUC of (\S+) \(95% interval (\S+) to (\S+)\)", said)
    auc, lower, upper = map(float, numbers)
    assert lower <= auc <= upper
    assert auc < 1
    assert len(set(map(len, numbers))) == 1
    overview = run("report", "rows.parquet").stdout
    assert re.search(rf"\nAUC +{numbers[0]}\n", overview)


def test_a_rare_class_that_is_mostly_mistaken_is_named():
    counts = np.full((6, 6), 100) + 5000 * np.eye(6, dtype=int)
    counts[5] = [0, 77, 0, 0, 0, 38]
    true, predicted = np.divmod(np.repeat(np.arange(36), counts.ravel()), 6)
    report = shown(ConfusionMatrix().update(true, predicted))
    assert {"true": 5, "predicted": 1, "rows": 77, "share": 77 / 115} in report["confusions"]
    assert (
        "The class that suffers most is 5: 77 of its 115 rows (67%) are taken for 1."
        in report["verdicts"]
    )


def test_the_weakest_class_is_named_with_what_it_is_taken_for(random):
    labels = random.integers(0, 4, 4000)
    looks_like = np.where((labels == 3) & (random.random(len(labels)) < 0.7), 1, labels)
    logits = random.normal(np.eye(4)[looks_like] * 4)
    said = said_of({"label": labels, "score": logits.tolist()}, "--softmax")
    share = np.mean(logits.argmax(axis=1)[labels == 3] == 1)
    assert "The weakest class beyond noise is 3," in said
    assert f"Of 3, {100 * share:.3g}% is taken for 1." in said


def test_a_very_long_name_is_cut_with_a_mark_and_keeps_its_end(random):
    labels = np.arange(2000) % 2
    is_weak = np.arange(2000) < 1000
    names = np.where(is_weak, "x" * 300 + "weak", "x" * 300 + "fine")
    rows = {"label": labels, "score": random.normal(labels * ~is_weak * 2), "g": names}
    (name,) = re.findall(r"weakest group beyond noise is (\S+),", said_of(rows, "--by", "g"))
    assert name == "x" * 100 + "\N{HORIZONTAL ELLIPSIS}" + "x" * 95 + "weak"


def test_a_break_in_a_window_of_several_classes_is_dated(random):
    _, _, times = week(random, 1000, broken_from=4)
    labels = random.integers(0, 3, len(times))
    strength = np.where(times < MONDAY + 4 * DAY, 2, 0.5)
    logits = random.normal(np.eye(3)[labels] * strength[:, None])
    window = TimeWindow(7 * DAY, HOUR, of=MulticlassAccumulator(3, softmax=True))
    assert hours_off(shown(window.update(labels, logits, timestamp=times))["verdicts"], 4) <= 6


def test_a_saved_comparison_in_groups_has_its_weak_group_named(random):
    labels = np.arange(6000) % 2
    cities = random.choice(["Bath", "Lima", "Oslo"], len(labels))
    scores = {"old": random.normal(labels), "new": random.normal(labels * (cities != "Lima") * 3)}
    groups = GroupedAccumulator(of=ComparisonAccumulator(["old", "new"]))
    report = shown(groups.update(labels, scores, groups=cities))
    assert "For new, the weakest group beyond noise is Lima" in " ".join(report["verdicts"])
    for model in report["models"]:
        in_lima = roc_auc_score(labels[cities == "Lima"], scores[model["name"]][cities == "Lima"])
        assert model["by_group"][1]["auc"] == pytest.approx(in_lima)


def by_day(random, shifts, rows_a_day=2000):
    days = np.repeat(np.arange(len(shifts)), rows_a_day)
    labels = np.arange(len(days)) % 2
    scores = random.normal(labels * np.array(shifts)[days])
    return {"label": labels, "score": scores, "t": MONDAY + (days + random.random(len(days))) * DAY}


def test_a_drop_that_goes_on_is_named_before_deeper_ones_that_are_over(random):
    rows = by_day(random, [1.5, 1.5, 1.5, 0] * 4 + [1.5] * 3 + [0.7] * 4)
    sentences = report_on(rows, "--time", "t")["verdicts"]
    assert sentences[1].startswith("The model is weaker from 2026-03-21 on,")
    assert "Its AUC comes and goes: 5 stretches stand out in all." in sentences


def test_a_second_drop_is_weaker_still_and_casts_doubt_on_the_threshold(random):
    rows = by_day(random, [2] * 5 + [1.5] * 5 + [0] * 4)
    said = said_of(rows, "--time", "t", "--min-recall", "0.8", "--confidence", "0.95")
    assert "weaker from 2026-03-07, with" in said
    assert "weaker still from 2026-03-12 on" in said
    assert "So the threshold may not hold now" in said


def test_weak_nights_are_not_taken_for_a_long_break(random):
    rows = by_day(random, [1.5] * 30)
    is_night = rows["t"] % DAY < 9 * HOUR
    rows["score"] -= 0.75 * rows["label"] * is_night
    stretches = report_on(rows, "--time", "t", "--every", "1h")["stretches"]
    starts = pd.to_datetime([each["start"] or "2026-03-02T00:00:00Z" for each in stretches])
    ends = pd.to_datetime([each["end"] or "2026-04-01T00:00:00Z" for each in stretches])
    assert len(stretches) > 15
    assert (ends - starts).max() < pd.Timedelta(days=2)


def test_four_rows_have_no_break():
    rows = {"label": [0, 1, 0, 1], "score": [0.1, 0.8, 0.6, 0.4], "t": MONDAY + DAY * np.arange(4)}
    assert report_on(rows, "--time", "t")["stretches"] == []


def test_with_clusters_very_many_periods_are_judged_and_very_many_groups_name_the_limit(random):
    rows = by_day(random, [1.5] * 12 + [0.4] * 8, rows_a_day=500)
    rows["user"] = random.integers(0, 450, len(rows["t"]))
    report = report_on(rows, "--time", "t", "--every", "1h", "--cluster", "user", "--by", "user")
    assert hours_off(report["verdicts"], 12) <= 12
    assert "--cluster allows that for at most 400" in " ".join(report["verdicts"])


def test_two_broken_groups_are_named_among_groups_of_one_row(random):
    groups = np.repeat(np.arange(3002), [2000, 2000] + [1] * 3000)
    labels = random.random(len(groups)) < 0.5
    rows = {"label": labels, "score": random.normal(labels * (groups > 1) * 1.5), "g": groups}
    report = report_on(rows, "--by", "g")
    assert [row["group"] for row in report["by_group"] if row["stands_out"]] == ["0", "1"]


def test_days_whose_labels_have_no_positives_are_named(random):
    rows = by_day(random, [1.5] * 7, rows_a_day=200)
    rows["label"][1000:] = 0
    assert "there are no positives in 2026-03-07 and 2026-03-08," in said_of(rows, "--time", "t")
