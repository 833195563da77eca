"""Check the Keras metric on the backend that KERAS_BACKEND names: keras_checks.py FOLDER."""

import os
import sys
import warnings
from pathlib import Path

import keras
import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from streamauc import BinaryAccumulator, WideBoundsWarning
from streamauc.integrations.keras import AUC

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
import families

random = np.random.default_rng(0)


def fed(y, scores, weights=None, kind=AUC, **options):
    metric = kind(**options)
    metric.update_state(y, scores, weights)
    return metric


def compiled(width, **options):
    """A model whose scores are its input."""
    layer = keras.layers.Dense(width, kernel_initializer="identity", use_bias=False)
    model = keras.Sequential([keras.Input((width,)), layer])
    model.compile(keras.optimizers.SGD(0.0), "mse", **options)
    return model


def it_is_close_where_scores_are_smooth_or_tied():
    for name in (*families.SMOOTH, "atom", "trees"):
        y, scores = families.draw(name, 100_000, dtype=np.float32)
        metric, exact = fed(y, scores), roc_auc_score(y, scores)
        assert float(metric.result()) == pytest.approx(exact, abs=1e-4), name
        acc = metric.accumulator
        assert acc.auc_bounds().lower <= exact <= acc.auc_bounds().upper, name
        assert (acc.n, acc.adaptive) == (100_000, True)


def ties_are_found_in_small_batches():
    y, scores = families.draw("clipped", 400, dtype=np.float32)
    # The first row of the lowest cell is not its common score.
    y[0], scores[0] = 1, 0.0100001
    metric = AUC()
    for rows in np.split(np.arange(400), [1, 2, 3, *range(20, 400, 20)]):
        metric.update_state(y[rows], scores[rows])
    assert float(metric.result()) == pytest.approx(roc_auc_score(y, scores), abs=2e-3)


def it_is_nan_where_scores_crowd():
    for rows in (4, 20, 200):
        y = np.arange(rows) % 2
        scores = 0.3 + 1e-5 * (np.random.default_rng(0).standard_normal(rows) + 3.3 * y)
        with pytest.warns(WideBoundsWarning, match="AUCCallback"):
            assert np.isnan(float(fed(y, scores).result()))
    model = compiled(1, metrics=[AUC(name="auc")])
    with pytest.warns(WideBoundsWarning, match="AUCCallback"):
        assert np.isnan(model.fit(scores[:, None], y, 1, verbose=0).history["auc"]).all()


def any_float_has_a_cell_in_order():
    scores = random.integers(0, 1 << 32, 50_000).astype(np.uint32).view(np.float32)
    marks = np.float32([0, -0.0, 0.25, 0.5, 0.75, 1, 2, -1, -0.5, 65, 100, np.inf, -np.inf])
    scores = np.concatenate(
        [scores, marks, *(np.nextafter(marks, np.float32(to)) for to in (-999, 999))]
    )
    scores = scores[~np.isnan(scores)]
    y = np.arange(len(scores)) % 2
    acc, scores = fed(y, scores).accumulator, np.where(abs(scores) < 2.0**-126, 0, scores)
    buckets, scores = acc.buckets(), np.sort(scores)
    sizes = buckets.negatives + buckets.positives
    assert (buckets.lowest == scores[sizes.cumsum() - sizes]).all()
    assert (buckets.highest == scores[sizes.cumsum() - 1]).all()


def it_agrees_with_keras_where_that_grid_is_exact():
    scores = (random.integers(0, 20, (300, 3)) / 20 + 0.021).astype(np.float32)
    y, weights = (random.random((300, 3)) < scores).astype(np.int32), random.random(300)
    labels = [{}, {"label_weights": [1, 2, 0.5]}]
    labels += [own | {"multi_label": True} for own in labels]
    for curve in ("ROC", "PR", "PRGAIN"):
        for method in ("interpolation", "minoring", "majoring"):
            options = {"curve": curve, "summation_method": method} | labels[0]
            labels.append(labels.pop(0))
            given = weights.astype(np.float32)[:, None] if len(labels[0]) % 2 else None
            both = (fed(y, scores, given, kind, **options) for kind in (AUC, keras.metrics.AUC))
            mine, theirs = (float(own.result()) for own in both)
            assert mine == pytest.approx(theirs, abs=1e-5), options
    acc = fed(y, scores, weights, multi_label=True, num_labels=3).accumulator
    expected = average_precision_score(y, scores, sample_weight=weights)
    assert acc.average_precision() == pytest.approx(expected, abs=1e-6)
    whole = BinaryAccumulator().update(y[:, 1], scores[:, 1], weights)
    assert acc[1].auc_ci() == pytest.approx(whole.auc_ci(), abs=1e-6)


def it_trains_validates_and_survives_saving(jit):
    y, scores = families.draw("ctr", 20_000)
    y, scores, weights = y[:, None], scores[:, None], random.random(20_000)
    metric, rows = AUC(name="auc"), (scores[:9000], y[:9000], weights[:9000])
    model = compiled(1, metrics=[metric], weighted_metrics=[AUC(name="by")], jit_compile=jit)
    stop = keras.callbacks.EarlyStopping("val_auc")
    fitted = model.fit(scores, y, 3000, 3, 0, [stop], validation_data=rows).history
    assert fitted["auc"] == pytest.approx([roc_auc_score(y, scores)] * 2, abs=1e-4)
    assert metric.accumulator.n == 9000
    model.save(path := Path(sys.argv[1], "model.keras"))
    found = keras.saving.load_model(path).evaluate(*rows[:2], 4000, 0, rows[2], return_dict=True)
    for name, given in (("auc", None), ("by", rows[2])):
        exact = roc_auc_score(rows[1], rows[0], sample_weight=given)
        assert [found[name], fitted[f"val_{name}"][-1]] == pytest.approx([exact] * 2, abs=1e-4)


def labels_can_be_counted_inside_a_step():
    y, scores = (own.reshape(-1, 4) for own in families.draw("balanced", 8000))
    y[:, 3] = 0
    model = compiled(4, metrics=[AUC(multi_label=True, name="auc")])
    found = model.fit(scores, y, 500, verbose=0).history["auc"]
    assert found == pytest.approx([roc_auc_score(y[:, :3], scores[:, :3])], abs=1e-4)


def counts_stay_exact_past_2_to_the_24(jit):
    # An odd count is added to each of two cells, in a compiled step.
    size, steps = (1 << 19) + 1, 34
    y, scores = np.ones((size + 1, 1), np.float32), np.ones((size + 1, 1), np.float32)
    y[0] = scores[0] = 0
    model = compiled(1, metrics=[metric := AUC()], jit_compile=jit)
    model.evaluate(((scores, y) for _ in range(steps)), steps=steps, verbose=0)
    assert (metric.accumulator.positives, metric.accumulator.negatives) == (size * steps, steps)
    tenths = fed(y, scores, np.full(size + 1, 0.1)).accumulator
    assert tenths.positives == pytest.approx(size / 10, rel=1e-4)  # a plain sum is 0.5% off


def nothing_is_silently_wrong():
    assert np.isnan([float(AUC().result()), float(fed([1, 1], [0.2, 0.3]).result())]).all()
    for rows in (([0, 1, 1], [0.2, 0.3, np.nan]), ([0, 1, -1], [0.2, 0.3, 0.4])):
        assert float(fed(*rows, [1, 1, 0]).result()) == 1
        for metric in (fed(*rows), fed([0, 1], [0.2, 0.3], [1, -1])):
            with pytest.warns(RuntimeWarning, match="NaN score"):
                assert np.isnan(float(metric.result()))
            with pytest.raises(ValueError, match="NaN score"):
                _ = metric.accumulator
            metric.reset_state()
            assert float(metric([0, 1], [0.2, 0.3])) == 1
    y = np.arange(20_000) < 20
    scores = np.where(np.arange(20_000) < 100, 0.9 + 1e-6 * y, random.random(20_000) / 2)
    assert float(fed(y, scores).result()) > 0.99
    with pytest.warns(WideBoundsWarning):
        assert np.isnan(float(fed(y, scores, curve="PR").result()))
    with pytest.warns(WideBoundsWarning):
        assert np.isnan(float(fed(*families.draw("spike", 4000), curve="PRGAIN").result()))
    with pytest.raises(ValueError, match="a 0 or 1 for each score"):
        fed(np.arange(3), np.eye(3))


def a_layer_of_half_precision_rounds_no_count():
    class Counting(keras.layers.Layer):
        def call(self, scores):
            metric.update_state(scores > 0.5, scores)
            return scores

    metric, layer = AUC(), Counting(dtype="mixed_bfloat16")
    layer(scores := np.float32([0.25, 0.75] * 501))
    metric.reset_state()
    layer(scores), layer(scores)
    assert metric.accumulator.positives == 1002


def replicas_of_tensorflow_add_up():
    y, scores = families.draw("balanced", 4000)
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        model = compiled(1, metrics=[metric := AUC(name="auc")])
    found = model.fit(scores[:, None], y, 500, 2, verbose=0).history["auc"]
    assert found == pytest.approx([roc_auc_score(y, scores)] * 2, abs=1e-4)
    with pytest.raises(RuntimeError, match="one device"):
        _ = metric.accumulator
    y, scores = families.draw("spike", 4000)
    with pytest.warns(WideBoundsWarning, match="AUCCallback"):
        assert np.isnan(model.evaluate(scores[:, None], y, 500, verbose=0, return_dict=True)["auc"])


if __name__ == "__main__":
    warnings.simplefilter("error", WideBoundsWarning)
    warnings.filterwarnings("error", ".* is NaN, as")
    if tensorflow := keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        os.environ["AUTOGRAPH_STRICT_CONVERSION"] = "1"
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
    it_is_close_where_scores_are_smooth_or_tied()
    ties_are_found_in_small_batches()
    it_is_nan_where_scores_crowd()
    any_float_has_a_cell_in_order()
    it_agrees_with_keras_where_that_grid_is_exact()
    for jit in (True, False) if tensorflow else ["auto"]:
        it_trains_validates_and_survives_saving(jit)
        counts_stay_exact_past_2_to_the_24(jit)
    labels_can_be_counted_inside_a_step()
    a_layer_of_half_precision_rounds_no_count()
    nothing_is_silently_wrong()
    if tensorflow:
        replicas_of_tensorflow_add_up()
    print("passed")
