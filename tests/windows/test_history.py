"""A time window's history in longer steps, and with its groups pooled."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from streamauc import GroupedAccumulator, TimeWindow

_random = np.random.default_rng(0)
ROWS = pd.DataFrame({"y": np.arange(3000) % 2, "g": _random.choice(["a", "b"], 3000)})
ROWS["score"] = _random.normal(ROWS.y + (ROWS.g == "a"))
ROWS["t"] = _random.uniform(70, 370, 3000)


def aucs_in_steps(rows, step):
    return [roc_auc_score(part.y, part.score) for _, part in rows.groupby(rows.t // step)]


def window_of_groups():
    window = TimeWindow(100, 10, keep=200, of=GroupedAccumulator())
    return window.update(ROWS.y, ROWS.score, timestamp=ROWS.t, groups=ROWS.g)


def test_longer_steps_are_aligned_to_the_epoch_and_keep_every_row():
    window = TimeWindow(100, 10, keep=200).update(ROWS.y, ROWS.score, timestamp=ROWS.t)
    history = window.history(step=60)
    assert history["time"].astype("M8[s]").astype(int).tolist() == [60, 120, 180, 240, 300, 360]
    assert history["auc"] == pytest.approx(aucs_in_steps(ROWS, 60))
    assert history["n"].sum() == len(ROWS)
    assert len(TimeWindow(100, 10).history(step=60)["time"]) == 0


def test_groups_are_pooled_or_picked_in_any_step():
    window = window_of_groups()
    assert window.history(pooled=True)["auc"] == pytest.approx(aucs_in_steps(ROWS, 10))
    assert window.history(pooled=True, step=60)["auc"] == pytest.approx(aucs_in_steps(ROWS, 60))
    of_one = aucs_in_steps(ROWS[ROWS.g == "a"], 60)
    assert window.history(group="a", step=60)["auc"] == pytest.approx(of_one)
    mean = np.mean([of_one, aucs_in_steps(ROWS[ROWS.g == "b"], 60)], axis=0)
    assert window.history(step=60)["auc"] == pytest.approx(mean)


def test_a_step_or_a_pooling_that_cannot_be_is_refused():
    with pytest.raises(ValueError, match="whole multiple"):
        window_of_groups().history(step=15)
    with pytest.raises(TypeError, match="pooled needs a window of=GroupedAccumulator"):
        TimeWindow(100, 10).history(pooled=True)
