"""Thresholds on the command line: choosing one, its intervals, the groups' gaps, and top gains."""

import numpy as np
import pandas as pd
import pytest
from command import json_of, refusal, run
from sklearn.metrics import precision_recall_curve, recall_score, roc_curve

from streamauc import BinaryAccumulator, ComparisonAccumulator, ConfusionMatrix, GroupedAccumulator

SIZE = 10_000
_random = np.random.default_rng(0)
ROWS = pd.DataFrame({"label": _random.random(SIZE) < 0.3, "user": np.arange(SIZE) // 25})
ROWS["city"] = np.array(["Oslo", "Oslo", "Lima"])[ROWS.user % 3]
ROWS["score"] = _random.normal(ROWS.label * np.where(ROWS.city == "Lima", 1, 2))
ROWS["score"] += _random.normal(size=SIZE)[ROWS.user]
COUNTED = BinaryAccumulator().update(ROWS.label, ROWS.score)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "rows.parquet"
    ROWS.to_parquet(path)
    return path


def test_each_limit_gives_the_best_threshold_of_scikit_learns_curves(path):
    precision, recall, _ = precision_recall_curve(ROWS.label, ROWS.score)
    fpr, tpr, _ = roc_curve(ROWS.label, ROWS.score, drop_intermediate=False)
    for flag, limit, rate, best in (
        ("--min-precision", 0.8, "recall", recall[precision >= 0.8].max()),
        ("--min-recall", 0.9, "precision", precision[recall >= 0.9].max()),
        ("--max-fpr", 0.05, "recall", tpr[fpr <= 0.05].max()),
    ):
        report = json_of(path, flag, str(limit))
        assert report["chosen"][rate] == pytest.approx(best)
        assert (
            f"flag the scores from {report['chosen']['threshold']!r} up." in report["verdicts"][1]
        )
        assert "add --confidence" in report["verdicts"][-1]
    assert "chosen" not in json_of(path)


def test_a_confidence_and_then_clusters_each_raise_the_threshold(path):
    flags = (path, "--min-precision", "0.8")
    plain = json_of(*flags)["chosen"]
    confident = json_of(*flags, "--confidence", "0.95")["chosen"]
    clustered = json_of(*flags, "--confidence", "0.95", "--cluster", "user")["chosen"]
    assert plain["threshold"] < confident["threshold"] < clustered["threshold"]
    assert confident["tp"] == COUNTED.operating_point(min_precision=0.8, confidence=0.95).tp
    assert clustered["tp"] == (ROWS.label & (ROWS.score >= clustered["threshold"])).sum()


def test_show_chooses_as_report_does(path):
    flags = ("--max-fpr", "0.1", "--confidence", "0.9")
    reported = json_of(path, *flags, "--save", "state")
    assert json_of("state", *flags, command="show")["chosen"] == reported["chosen"]


def test_limits_that_no_threshold_meets_fail_the_run_in_terms_of_flags(path):
    flags = ("--min-precision", "0.99", "--min-recall", "0.99")
    failed = run("report", path, *flags, status=3)
    assert "none has --min-precision=0.99 and --min-recall=0.99" in failed.stderr
    assert "No threshold has a precision of at least 99% and a recall" in failed.stdout
    assert json_of(path, *flags, status=3)["chosen"] is None


def test_limits_that_cannot_apply_are_refused(path):
    assert "add --min-precision" in refusal("report", path, "--confidence", "0.9")
    ConfusionMatrix().update([0, 1], [0, 1]).save("state")
    assert "needs labels and scores" in refusal("show", "state", "--min-recall", "0.5")


def test_each_class_gets_a_threshold_of_its_own():
    labels = np.arange(900) % 3
    scores = np.random.default_rng(1).normal(np.eye(3)[labels] * 2)
    pd.DataFrame({"label": labels, "score": scores.tolist()}).to_parquet("rows.parquet")
    report = json_of("rows.parquet", "--as-is", "--min-recall", "0.9")
    for row in report["by_class"]:
        is_flagged = scores[:, row["class"]] >= row["chosen"]["threshold"]
        assert row["chosen"]["recall"] == recall_score(labels == row["class"], is_flagged) >= 0.9
    assert (
        "A threshold with a recall of at least 90% exists for 3 of the 3 classes."
        in report["verdicts"]
    )


def test_the_intervals_at_a_threshold_are_the_librarys_and_allow_for_clusters(path):
    compared = ComparisonAccumulator(1, thresholds=[1]).update(
        ROWS.label, ROWS[["score"]].to_numpy(), clusters=ROWS.user
    )
    for flags, rows in (((), COUNTED), (("--cluster", "user"), compared[0])):
        (counts,) = json_of(path, "--threshold", "1", *flags)["thresholds"]
        lower, upper = rows.confusion_ci(1).recall
        assert (counts["recall_ci_lower"], counts["recall_ci_upper"]) == pytest.approx(
            (lower, upper)
        )
        assert (
            f"{lower:.4f} to {upper:.4f}" in run("report", path, "--threshold", "1", *flags).stdout
        )


def test_gaps_are_from_the_largest_group_and_wider_with_clusters(path):
    flags = (path, "--by", "city", "--threshold", "1")
    oslo, lima = json_of(*flags)["gaps"]
    recalls = (ROWS.score >= 1)[ROWS.label].groupby(ROWS.city).mean()
    groups = GroupedAccumulator().update(ROWS.label, ROWS.score, groups=ROWS.city)
    gap = lima["gaps"]["recall"]
    assert (oslo["group"], oslo["gaps"]) == ("Oslo", {})
    assert gap["value"] == pytest.approx(recalls["Lima"] - recalls["Oslo"])
    assert gap == pytest.approx(groups.gap("Lima", "Oslo", "recall", threshold=1)._asdict())
    assert f"{100 * gap['lower']:.1f} to {100 * gap['upper']:.1f}" in run("report", *flags).stdout

    clustered = json_of(*flags, "--cluster", "user")["gaps"][1]["gaps"]["recall"]
    assert clustered["value"] == gap["value"]
    assert clustered["lower"] < gap["lower"] < gap["upper"] < clustered["upper"]
    assert "gaps" not in json_of(path, "--by", "city")


def test_the_gains_start_with_the_top_thousandth_and_hundredth(path):
    by_score = ROWS.label[ROWS.score.sort_values(ascending=False).index]
    bands = json_of(path)["top_gains"]
    assert [band["flagged"] for band in bands] == [0.001, 0.01]
    assert [band["positives"] for band in bands] == [by_score[:10].sum(), by_score[:100].sum()]
    lines = run("report", path).stdout.splitlines()
    first = lines.index("Gains and lift") + 3
    assert [line.split()[0] for line in lines[first : first + 3]] == ["0.1%", "1%", "10%"]
