"""`report` with several models, and with clusters."""

from pathlib import Path

import intervals
import numpy as np
import pandas as pd
import pytest
import real
from command import json_of, refusal, run
from sklearn.metrics import average_precision_score, roc_auc_score

from streamauc import ComparisonAccumulator, Difference, GroupedAccumulator
from streamauc._cli.rendering.verdicts import rivals
from streamauc._cli.results import checks, segments
from streamauc._cli.results.report import ModelDifference

_random = np.random.default_rng(0)
Y, SCORES, USERS = intervals.users(_random, np.full(200, 30)).values()
ROWS = pd.DataFrame(
    {
        "label": Y.astype(int),
        "old": SCORES[:, 0],
        "twin": SCORES[:, 1],
        "poor": SCORES[:, 0] - 0.6 * Y + _random.normal(0, 0.3, len(Y)),
        "user": [f"u{user}" for user in USERS],
        "city": np.where(USERS % 2, "Oslo", "Lima"),
        "day": np.where(np.arange(len(Y)) % 2, "2024-01-01", "2024-01-02"),
    }
)
ORACLES = {"auc": roc_auc_score, "average_precision": average_precision_score}
BY_USER = ("--cluster", "user")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "rows.parquet"
    ROWS.to_parquet(path)
    return path


def compared(models, rows=ROWS):
    return ComparisonAccumulator(models).update(rows["label"], rows[models], clusters=rows["user"])


def interval_in(results):
    return results["ci_lower"], results["ci_upper"]


def clustered_interval(rows):
    estimate = compared(["old"], rows).interval()
    return pytest.approx((estimate.lower, estimate.upper), abs=1e-3)


def test_json_has_each_pair_and_metric(path):
    report = json_of(path, "--score", "old,twin,poor", *BY_USER)
    comparison = compared(["old", "twin", "poor"])
    assert len({(row["a"], row["b"], row["metric"]) for row in report["differences"]}) == 6
    for row in report["differences"]:
        a = row.pop("a")
        b = row.pop("b")
        metric = row.pop("metric")
        oracle = ORACLES[metric]
        assert row["value"] == pytest.approx(oracle(Y, ROWS[a]) - oracle(Y, ROWS[b]))
        assert row == pytest.approx(comparison.difference(a, b, metric)._asdict())
    assert report["warnings"] == []
    assert json_of(path, "--score", "old")["differences"] == []


def test_of_many_models_each_is_set_against_the_first_alone():
    models = {f"m{index}": ROWS.old[:100] + index for index in range(11)}
    ROWS[:100].assign(**models).to_parquet("rows.parquet")
    differences = json_of("rows.parquet", "--score", "m*")["differences"]
    pairs = [(row["a"], row["b"]) for row in differences if row["metric"] == "auc"]
    assert pairs == [(f"m{index}", "m0") for index in range(1, 11)]


def test_clusters_widen_every_interval(path):
    flags = (path, "--score", "old", "--by", "city", "--time", "day")
    independent = json_of(*flags)
    clustered = json_of(*flags, *BY_USER)
    for before, after, rows in (
        (independent, clustered, ROWS),
        (independent["by_group"][0], clustered["by_group"][0], ROWS[ROWS.city == "Lima"]),
        (independent["by_time"][0], clustered["by_time"][0], ROWS[ROWS.day == "2024-01-01"]),
    ):
        assert interval_in(after) == clustered_interval(rows)
        assert after["ci_lower"] < before["ci_lower"] < before["ci_upper"] < after["ci_upper"]


@pytest.mark.parametrize("column", ["user", "twin"], ids=["one cluster each", "too many groups"])
@pytest.mark.slow
def test_groups_that_cannot_have_a_clustered_interval_get_none(path, column):
    report = json_of(path, "--score", "old", "--by", column, *BY_USER)
    assert {row["ci_lower"] for row in report["by_group"]} == {None}


def test_a_clustered_interval_moves_with_the_auc_of_the_models_finer_buckets():
    cities = GroupedAccumulator(of=ComparisonAccumulator(["old"]))
    cities.update(ROWS.label, ROWS[["old"]], groups=ROWS.city, clusters=ROWS.user)
    finer = GroupedAccumulator().update(ROWS.label, ROWS.poor, groups=ROWS.city)
    coarse = cities["Oslo"].interval()
    shift = finer["Oslo"].auc() - coarse.value
    _lima, oslo = segments.of_clustered_groups(finer, cities, "old")
    assert oslo.interval == pytest.approx((coarse.lower + shift, coarse.upper + shift))


def test_a_user_is_one_cluster_however_a_file_writes_the_number():
    rows = ROWS.assign(user=USERS)
    rows.to_csv("whole.csv", index=False)
    rows[::2].to_csv("integers.csv", index=False)
    rows[1::2].astype({"user": float}).to_csv("floats.csv", index=False)
    whole = json_of("whole.csv", "--score", "old", *BY_USER)
    split = json_of("integers.csv", "floats.csv", "--score", "old", *BY_USER)
    assert split["ci_lower"] == whole["ci_lower"]


def test_a_group_of_few_clusters_has_the_wide_interval_of_python():
    ROWS.assign(city=np.where(USERS < 3, "Bath", "Oslo")).to_csv("rows.csv")
    bath = json_of("rows.csv", "--score", "old", "--by", "city", *BY_USER)["by_group"][0]
    assert interval_in(bath) == clustered_interval(ROWS[USERS < 3])
    assert bath["ci_upper"] - bath["ci_lower"] > 0.3


@pytest.mark.parametrize("models", ["poor,old", "old,poor"])
def test_the_terminal_and_the_page_say_which_is_better(path, models):
    printed = run("report", path, "--score", models, *BY_USER, "--html", "page.html").stdout
    gap = roc_auc_score(Y, ROWS.old) - roc_auc_score(Y, ROWS.poor)
    lead = compared(["poor", "old"]).difference("old", "poor")
    for text in (printed, Path("page.html").read_text()):
        assert f"old is better than poor: its AUC is higher by {gap:.4f}, which is beyond" in text
        assert f"noise (95% interval {lead.lower:.4f} to {lead.upper:.4f}," in text
        assert "Intervals allow for the clusters" in text


def test_equal_models_have_no_winner(path):
    assert "is not clearly better" in run("report", path, "--score", "old,twin", *BY_USER).stdout


def test_a_model_that_is_worse_than_the_first_fails_the_run(path):
    command = ("report", path, *BY_USER, "--fail-if-worse", "--score")
    assert "poor: the AUC is under that of old" in run(*command, "old,twin,poor", status=3).stderr
    for models in ("old,twin", "twin,old", "poor,old,twin"):
        run(*command, models)
    assert "several models" in refusal(*command, "old")


def test_a_model_that_is_worse_than_only_a_later_one_fails_no_run():
    ROWS.assign(guess=0.5).to_parquet("rows.parquet")
    report = json_of("rows.parquet", "--score", "guess,old,poor", "--fail-if-worse")
    last_pair = report["differences"][2]
    assert (last_pair["a"], last_pair["b"]) == ("poor", "old")
    assert last_pair["upper"] < 0


def test_a_lower_auc_fails_the_run_if_the_rows_are_too_few_to_test():
    rows = "label,a,b\n0,1,4\n0,2,3\n1,3,2\n1,4,1\n"
    failed = run("report", "-", "--score", "a,b", "--fail-if-worse", input=rows, status=3)
    assert "cannot show" in failed.stderr


def test_show_reports_a_saved_comparison(path):
    compared(["old", "poor"]).save("state")
    shown = json_of("state", "--fail-if-worse", command="show", status=3)
    reported = json_of(path, "--score", "old,poor", *BY_USER)
    assert shown["differences"] == reported["differences"]
    assert shown["models"] == reported["models"]


def test_models_without_names_are_shown_by_their_numbers():
    ComparisonAccumulator(2).update(Y, SCORES).save("state")
    assert "1 - 0" in run("show", "state", "--html", "page.html").stdout


def test_the_published_p_value_fails_the_check_in_any_order_of_the_rows():
    rows = real.read("asah.csv")
    shuffles = [rows.sample(frac=1, random_state=seed) for seed in range(3)]
    flags = ("--pos-label", "Poor", "--score", "wfns,s100b", "--fail-if-worse")
    for ordered in (rows, rows[::-1], *shuffles):
        ordered.to_csv("rows.csv", index=False)
        p_value = json_of("rows.csv", *flags, status=3)["differences"][0]["p_value"]
        assert p_value == pytest.approx(0.0271757822291882, abs=1e-12)


def test_clustered_rows_give_the_answer_of_python_however_users_are_numbered():
    expected = compared(["old", "twin"]).difference("twin", "old")._asdict()
    shuffled = np.random.default_rng(1).permutation(200)[USERS]
    as_text = [f"{user:05}x" for user in shuffled]
    with_commas = [f"{user // 2},000" if user % 2 else str(user // 2) for user in USERS]
    for users in (USERS, shuffled, 2**62 + shuffled, as_text, with_commas):
        ROWS.assign(user=users).to_csv("rows.csv", index=False)
        difference = json_of("rows.csv", "--score", "old,twin", *BY_USER)["differences"][0]
        assert {key: difference[key] for key in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("user_type", [int, str])
def test_more_clustered_rows_than_a_comparison_keeps_give_the_answer_of_python(user_type):
    labels, scores, users = intervals.users(np.random.default_rng(1), np.full(5000, 60)).values()
    rows = pd.DataFrame({"label": labels, "old": scores[:, 0], "new": scores[:, 1], "user": users})
    rows = rows.astype({"user": user_type})
    rows.to_parquet("rows.parquet")
    report = json_of("rows.parquet", "--score", "old,new", *BY_USER)
    comparison = compared(["old", "new"], rows)
    assert report["differences"][0]["p_value"] == comparison.difference("new", "old").p_value
    assert report["ci_lower"] == comparison.interval(model="old").lower


@pytest.mark.parametrize(
    ("lower", "upper", "p_value", "winner"),
    [
        (-0.3, -0.1, 0.01, "b"),
        (-0.5, 0.1, 0.01, "(within noise)"),
        (-0.3, -0.1, 0.06, "(within noise)"),
    ],
)
def test_a_verdict_needs_both_the_interval_and_the_p_value(lower, upper, p_value, winner):
    estimate = Difference(-0.2, 0.1, lower, upper, p_value)
    difference = ModelDifference(a="a", b="b", metric="auc", estimate=estimate)
    assert rivals.winner(difference) == winner
    assert bool(checks.worse_than_first([difference], rarer_rows=100)) == (winner == "b")


def test_the_better_of_two_real_models_is_named():
    text = run("report", real.path_of("rocr_hiv.csv"), "--score", "svm,nn").stdout
    assert "svm is better than nn: its AUC is higher by 0.0407" in text


@pytest.mark.parametrize(("size", "lower_is_under"), [(5, 0.5), (200_000, 1)])
def test_separated_rows_have_an_interval_of_some_width(size, lower_is_under):
    rows = "label,score\n" + "".join(f"{index % 2},{index % 2}\n" for index in range(size))
    text = run("report", "-", "--score", "score", input=rows).stdout
    line = next(line for line in text.splitlines() if line.strip().startswith("95% interval"))
    lower, _to, upper = line.split()[-3:]
    assert float(lower) < lower_is_under
    assert float(upper) == 1
