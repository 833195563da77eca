"""What the TensorBoard recipe writes is read back by TensorBoard's own reader."""

import io

import families
import numpy as np
import pytest
from recipes import run_recipe
from sklearn import metrics

from streamauc import BinaryAccumulator

pytestmark = pytest.mark.slow


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    pytest.importorskip("torch.utils.tensorboard")
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    return run_recipe("TensorBoard")


def events_in(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return EventAccumulator(folder).Reload()


def assert_the_curve_is_that_of(events, y, scores):
    from tensorboard.plugins.pr_curve import metadata
    from tensorboard.util.tensor_util import make_ndarray

    assert events.SummaryMetadata("val/pr").plugin_data.plugin_name == metadata.PLUGIN_NAME
    (event,) = events.Tensors("val/pr")
    points = make_ndarray(event.tensor_proto).T
    # The dashboard is not given the thresholds, and works them out in this way.
    for threshold, point in zip(np.linspace(0, 1, len(points)), points, strict=True):
        flagged = scores >= threshold
        tn, fp, fn, tp = metrics.confusion_matrix(y, flagged).ravel()
        assert point[metadata.TRUE_POSITIVES_INDEX] == tp
        assert point[metadata.FALSE_POSITIVES_INDEX] == fp
        assert point[metadata.TRUE_NEGATIVES_INDEX] == tn
        assert point[metadata.FALSE_NEGATIVES_INDEX] == fn
        precision = metrics.precision_score(y, flagged, zero_division=0)
        assert point[metadata.PRECISION_INDEX] == pytest.approx(precision)
        assert point[metadata.RECALL_INDEX] == pytest.approx(metrics.recall_score(y, flagged))


def test_the_scalars_and_the_curve_are_those_of_scikit_learn(recipe):
    y = recipe["val_y"]
    scores = recipe["probabilities"]
    events = events_in("runs/first")
    expected = {
        "val/n": len(y),
        "val/auc": metrics.roc_auc_score(y, scores),
        "val/average_precision": metrics.average_precision_score(y, scores),
    }
    for tag, value in expected.items():
        (event,) = events.Scalars(tag)
        assert event.step == 1
        assert event.value == pytest.approx(value)
    assert_the_curve_is_that_of(events, y, scores)


def test_the_curve_stays_exact_with_more_scores_than_buckets(recipe):
    y, scores = families.draw("balanced", 20_000, dtype=float)
    acc = BinaryAccumulator(max_buckets=2000, thresholds=recipe["thresholds"]).update(y, scores)
    assert not acc.exact
    with recipe["SummaryWriter"]("runs/long") as writer:
        recipe["log_to_tensorboard"](writer, acc, step=1)
    assert_the_curve_is_that_of(events_in("runs/long"), y, scores)


def test_the_figure_is_a_picture_with_a_coloured_curve_and_is_closed(recipe):
    from matplotlib import pyplot

    (event,) = events_in("runs/first").Images("val/roc")
    pixels = pyplot.imread(io.BytesIO(event.encoded_image_string))
    is_coloured = np.ptp(pixels[..., :3], axis=-1) > 0.3
    assert is_coloured.sum() > 100

    open_figures = pyplot.get_fignums()
    with recipe["SummaryWriter"]("runs/second") as writer:
        recipe["log_to_tensorboard"](writer, recipe["acc"], step=2)
    assert pyplot.get_fignums() == open_figures
