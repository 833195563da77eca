"""`report` with several models, and with clusters."""

import intervals
import numpy as np
import pandas as pd
import pytest
import real
from command import figures, refusal, run
from sklearn.metrics import average_precision_score, roc_auc_score

from streamauc import ComparisonAccumulator
from streamauc._cli.rendering import paired, verdicts

_random = np.random.default_rng(0)
Y, SCORES, USERS = intervals.users(_random, np.full(200, 30)).values()
FRAME = pd.DataFrame(
    {
        "label": Y.astype(int),
        "old": SCORES[:, 0],
        "twin": SCORES[:, 1],
        "poor": SCORES[:, 0] - 0.6 * Y + _random.normal(0, 0.3, len(Y)),
        "user": [f"u{n}" for n in USERS],
        "city": np.where(USERS % 2, "Oslo", "Lima"),
        "day": np.where(np.arange(len(Y)) % 2, "2024-01-01", "2024-01-02"),
    }
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    FRAME.to_parquet(path := tmp_path_factory.mktemp("rows") / "rows.parquet")
    return path


def compared(models, rows=FRAME):
    return ComparisonAccumulator(models).update(rows["label"], rows[models], clusters=rows["user"])


def test_json_has_each_pair_and_metric(path):
    models = ["old", "twin", "poor"]
    found, acc = figures(path, "--score", ",".join(models), "--cluster", "user"), compared(models)
    assert len({(d["a"], d["b"], d["metric"]) for d in found["differences"]}) == 6
    for row in found["differences"]:
        a, b, metric = map(row.pop, ("a", "b", "metric"))
        oracle = roc_auc_score if metric == "auc" else average_precision_score
        assert row["value"] == pytest.approx(oracle(Y, FRAME[a]) - oracle(Y, FRAME[b]))
        assert row == pytest.approx(acc.difference(a, b, metric)._asdict())
    assert found["warnings"] == figures(path, "--score", "old")["differences"] == []


def test_clusters_widen_every_interval(path):
    flags = path, "--score", "old", "--by", "city", "--time", "day"
    plain, found = figures(*flags), figures(*flags, "--cluster", "user")
    for key, rows in (("", FRAME), ("by_group", FRAME[USERS % 2 == 0]), ("by_time", FRAME[1::2])):
        before, after = (report[key][0] if key else report for report in (plain, found))
        ends = compared(["old"], rows).interval()[2:]
        assert (after["ci_lower"], after["ci_upper"]) == pytest.approx(ends, abs=1e-3)
        assert after["ci_lower"] < before["ci_lower"] < before["ci_upper"] < after["ci_upper"]


def test_groups_that_cannot_have_a_clustered_interval_get_none(path):
    for column in ("user", "twin"):
        found = figures(path, "--score", "old", "--by", column, "--cluster", "user")
        assert {row["ci_lower"] for row in found["by_group"]} == {None}


def test_a_user_is_one_cluster_however_a_file_writes_the_number(tmp_path):
    rows, paths = FRAME.assign(user=USERS), [tmp_path / f"{name}.csv" for name in "abc"]
    for part, path in zip(
        (rows, rows[::2], rows[1::2].astype({"user": float})), paths, strict=True
    ):
        part.to_csv(path, index=False)
    whole, split = (
        figures(*own, "--score", "old", "--cluster", "user") for own in (paths[:1], paths[1:])
    )
    assert split["ci_lower"] == whole["ci_lower"]


def test_a_group_of_few_clusters_has_the_wide_interval_of_python(tmp_path):
    FRAME.assign(city=np.where(USERS < 3, "Bath", "Oslo")).to_csv(path := tmp_path / "rows.csv")
    found = figures(path, "--score", "old", "--by", "city", "--cluster", "user")
    bath, expected = found["by_group"][0], compared(["old"], FRAME[USERS < 3]).interval()
    assert (bath["ci_lower"], bath["ci_upper"]) == pytest.approx(expected[2:], abs=1e-3)
    assert bath["ci_upper"] - bath["ci_lower"] > 0.3


def test_the_terminal_and_the_page_say_which_is_better(path, tmp_path):
    flags = "--score", "poor,old", "--cluster", "user", "--html", tmp_path / "page.html"
    gap = roc_auc_score(Y, FRAME["old"]) - roc_auc_score(Y, FRAME["poor"])
    for text in (run("report", path, *flags).stdout, (tmp_path / "page.html").read_text()):
        assert f"old is better than poor: its AUC is higher by {gap:.4f}, which is beyond" in text
        assert "Intervals allow for the clusters" in text
    text = run("report", path, "--score", "old,twin", "--cluster", "user").stdout
    assert "is not clearly better" in text


def test_a_worse_model_fails_the_run(path, tmp_path):
    flags = "report", path, "--cluster", "user", "--fail-if-worse", "--score"
    assert "poor: the AUC is under that of old" in run(*flags, "old,twin,poor", status=3).stderr
    for models in ("old,twin", "twin,old", "poor,old,twin"):
        run(*flags, models)
    assert "several models" in refusal(*flags, "old")
    rows = "label,a,b\n0,1,4\n0,2,3\n1,3,2\n1,4,1\n"
    failed = run("report", "-", "--score", "a,b", "--fail-if-worse", input=rows, status=3)
    assert "cannot show" in failed.stderr


def test_show_reports_a_saved_comparison(path, tmp_path):
    compared(["old", "poor"]).save(tmp_path / "state")
    shown = figures(tmp_path / "state", "--fail-if-worse", command="show", status=3)
    read = figures(path, "--score", "old,poor", "--cluster", "user")
    assert (shown["differences"], shown["models"]) == (read["differences"], read["models"])
    ComparisonAccumulator(2).update(Y, SCORES).save(tmp_path / "state")
    assert "1 - 0" in run("show", tmp_path / "state", "--html", tmp_path / "page.html").stdout


@pytest.mark.parametrize("seed", range(5))
def test_the_published_p_value_fails_the_gate_in_any_order(seed):
    rows = real.read("asah.csv")
    orders = [rows, rows[::-1], *(rows.sample(frac=1, random_state=n) for n in range(3))]
    orders[seed].to_csv("rows.csv", index=False)
    flags = "--pos-label", "Poor", "--score", "wfns,s100b", "--fail-if-worse"
    found = figures("rows.csv", *flags, status=3)
    assert found["differences"][0]["p_value"] == pytest.approx(0.0271757822291882, abs=1e-12)


def test_clustered_rows_give_the_answer_of_python_however_users_are_numbered():
    expected = compared(["old", "twin"]).difference("twin", "old")._asdict()
    shuffled = np.random.default_rng(1).permutation(200)[USERS]
    thousands = [f"{user // 2},000" if user % 2 else str(user // 2) for user in USERS]
    for users in (USERS, shuffled, 2**62 + shuffled, [f"{n:05}x" for n in shuffled], thousands):
        FRAME.assign(user=users).to_csv("rows.csv", index=False)
        found = figures("rows.csv", "--score", "old,twin", "--cluster", "user")["differences"][0]
        assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("kind", [int, str])
def test_so_do_more_rows_than_a_comparison_keeps(kind):
    labels, scores, users = intervals.users(np.random.default_rng(1), np.full(5000, 60)).values()
    rows = pd.DataFrame({"label": labels, "old": scores[:, 0], "new": scores[:, 1], "user": users})
    rows = rows.astype({"user": kind})
    rows.to_parquet("rows.parquet")
    found = figures("rows.parquet", "--score", "old,new", "--cluster", "user")
    acc = compared(["old", "new"], rows)
    assert found["differences"][0]["p_value"] == acc.difference("new", "old").p_value
    assert found["ci_lower"] == acc.interval(model="old").lower


@pytest.mark.parametrize(
    ("lower", "upper", "p_value", "winner"),
    [
        (-0.3, -0.1, 0.01, "b"),
        (-0.5, 0.1, 0.01, "(within noise)"),
        (-0.3, -0.1, 0.06, "(within noise)"),
    ],
)
def test_a_verdict_needs_both_the_interval_and_the_p_value(lower, upper, p_value, winner):
    row = {"a": "a", "b": "b", "metric": "auc", "value": -0.2}
    row |= {"lower": lower, "upper": upper, "p_value": p_value}
    assert verdicts.better(row) == winner
    assert bool(paired.worse_than_first([row], rarer_rows=100)) == (winner == "b")


def test_real_models():
    text = run("report", real.path_of("rocr_hiv.csv"), "--score", "svm,nn").stdout
    assert "svm is better than nn: its AUC is higher by 0.0407" in text


@pytest.mark.parametrize("size", [5, 200_000])
def test_separated_rows_have_an_interval_of_some_width(size):
    rows = "label,score\n" + "".join(f"{i % 2},{i % 2}\n" for i in range(size))
    text = run("report", "-", "--score", "score", input=rows).stdout
    line = next(x for x in text.splitlines() if "interval" in x)
    lower, upper = map(float, line.split()[-3::2])
    assert lower < (0.5 if size == 5 else 1) <= upper == 1
