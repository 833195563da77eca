"""The JSON's keys and their order, on which users' programs rely."""

from command import json_of, written

import streamauc

SUMMARY = "n positives negatives auc auc_lower auc_upper average_precision"
BINARY = "exact thresholds eer ks best_f1 ci_lower ci_upper"
VERDICT = "few_rows judged stands_out"


def keys_of(json_object):
    return " ".join(json_object)


def test_the_keys_of_two_classes_by_group_and_time():
    path = written("label,score,g,t\n0,.1,a,2024-01-01\n1,.3,a,2024-01-01\n0,.4,b,2024-01-02\n")
    report = json_of(path, "--by", "g", "--time", "t")
    assert keys_of(report) == (
        "name n positives negatives groups groups_left_out auc auc_lower auc_upper "
        f"average_precision gauc by_group {BINARY} gains top_gains pos_label by_time stretches "
        "differences read left_out verdicts warnings"
    )
    assert keys_of(report["by_group"][0]) == f"group {SUMMARY} ci_lower ci_upper {VERDICT}"
    assert keys_of(report["by_time"][0]) == f"time {SUMMARY} ci_lower ci_upper {VERDICT}"
    assert type(report["n"]) is int
    assert type(report["best_f1"]["tp"]) is int


def test_the_keys_of_several_classes():
    path = written("label,a,b,c\na,.5,.3,.2\nb,.2,.7,.1\nc,.5,.1,.4\n")
    report = json_of(path, "--score", "a,b,c")
    assert keys_of(report) == (
        "name n auc auc_lower auc_upper average_precision accuracy by_class auc_weighted auc_micro "
        "predicted_classes confusions differences read left_out verdicts warnings"
    )
    assert keys_of(report["by_class"][0]) == f"class {SUMMARY} {BINARY} {VERDICT}"
    assert keys_of(report["predicted_classes"][0]) == "class tp fp fn tn precision recall f1"
    assert report["confusions"] == [{"true": "c", "predicted": "a", "rows": 1, "share": 1}]


def test_a_pane_has_the_columns_of_the_librarys_history():
    monitor = streamauc.Monitor(streamauc.TimeWindow(60, 10))
    monitor.log_predictions([1, 2], [0.1, 0.9], timestamp=0)
    monitor.log_labels([1, 2], [0, 1], timestamp=0)
    monitor.save("state")
    (pane,) = json_of("state", command="show")["by_time"]
    assert keys_of(pane) == f"{keys_of(monitor.history())} {VERDICT}"
