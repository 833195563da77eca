"""A monitor's summary and history."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from streamauc import GroupedAccumulator, Monitor, SlidingWindow, TimeWindow

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")


def test_groups_are_pooled_and_each_has_a_history():
    random = np.random.default_rng(0)
    versions = np.where(random.random(14_800) < 800 / 14_800, "canary", "stable")
    truth = random.random(14_800) < 0.3
    scores = random.normal(1.3 * truth * (versions == "stable"))
    monitor = Monitor(TimeWindow(120, 60, of=GroupedAccumulator()))
    monitor.log_predictions(range(14_800), scores, groups=versions, timestamp=60)
    monitor.log_labels(range(14_800), truth)
    each = {}
    for version in ("canary", "stable"):
        each[version] = roc_auc_score(truth[versions == version], scores[versions == version])
    pooled = pytest.approx(roc_auc_score(truth, scores))
    mean = pytest.approx(np.mean(list(each.values())))

    summary = monitor.summary(threshold=0.5)
    assert (summary["auc"], summary["gauc"], monitor.window.auc()) == (pooled, mean, mean)
    assert summary["tp"] == np.count_nonzero(truth & (scores >= 0.5))
    history = monitor.history()
    assert (history["auc"][-1], history["gauc"][-1]) == (pooled, mean)
    assert history["ci_lower"][-1] < history["auc"][-1] < history["ci_upper"][-1]
    for source in (monitor, monitor.window, monitor.window.copy()):
        canary = source.history(group="canary")
        assert canary["n"].tolist() == [0, np.count_nonzero(versions == "canary")]
        assert canary["auc"][-1] == pytest.approx(each["canary"])
        with pytest.raises(KeyError, match="'beta'"):
            source.history(group="beta")


def test_a_history_needs_a_time_window_and_a_group_needs_groups():
    with pytest.raises(TypeError, match="sliding window has no history"):
        Monitor(SlidingWindow(9)).history()
    with pytest.raises(TypeError, match="GroupedAccumulator"):
        Monitor(TimeWindow(9, 1)).history(group="a")
