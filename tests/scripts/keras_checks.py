"""Check the Keras metric on the backend that KERAS_BACKEND names: keras_checks.py FOLDER."""

import itertools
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


def updated(y, scores, weights=None, cls=AUC, **options):
    metric = cls(**options)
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
        metric = updated(y, scores)
        exact = roc_auc_score(y, scores)
        assert float(metric.result()) == pytest.approx(exact, abs=1e-4), name
        acc = metric.accumulator
        assert acc.auc_bounds().lower <= exact <= acc.auc_bounds().upper, name
        assert acc.n == 100_000
        assert acc.adaptive is True


def ties_are_found_in_small_batches():
    y, scores = families.draw("clipped", 400, dtype=np.float32)
    # The first row of the lowest cell is not its common score.
    y[0] = 1
    scores[0] = 0.0100001
    metric = AUC()
    for rows in np.split(np.arange(400), [1, 2, 3, *range(20, 400, 20)]):
        metric.update_state(y[rows], scores[rows])
    assert float(metric.result()) == pytest.approx(roc_auc_score(y, scores), abs=2e-3)


def it_is_nan_where_scores_crowd():
    for rows in (4, 20, 200):
        y = np.arange(rows) % 2
        scores = 0.3 + 1e-5 * (np.random.default_rng(0).standard_normal(rows) + 3.3 * y)
        with pytest.warns(WideBoundsWarning, match="AUCCallback"):
            assert np.isnan(float(updated(y, scores).result()))
    model = compiled(1, metrics=[AUC(name="auc")])
    with pytest.warns(WideBoundsWarning, match="AUCCallback"):
        assert np.isnan(model.fit(scores[:, None], y, 1, verbose=0).history["auc"]).all()


def any_float_has_a_cell_in_order():
    scores = random.integers(0, 1 << 32, 50_000).astype(np.uint32).view(np.float32)
    marks = np.float32([0, -0.0, 0.25, 0.5, 0.75, 1, 2, -1, -0.5, 65, 100, np.inf, -np.inf])
    just_below = np.nextafter(marks, np.float32(-999))
    just_above = np.nextafter(marks, np.float32(999))
    scores = np.concatenate([scores, marks, just_below, just_above])
    scores = scores[~np.isnan(scores)]
    y = np.arange(len(scores)) % 2
    buckets = updated(y, scores).accumulator.buckets()
    # The metric reads a subnormal score as 0.
    scores = np.sort(np.where(abs(scores) < 2.0**-126, 0, scores))
    sizes = buckets.negatives + buckets.positives
    assert (buckets.lowest == scores[sizes.cumsum() - sizes]).all()
    assert (buckets.highest == scores[sizes.cumsum() - 1]).all()


def it_agrees_with_keras_where_that_grid_is_exact():
    y, scores = rows_on_the_grid((300, 3))
    weights = random.random(300)
    weight_column = weights.astype(np.float32)[:, None]
    # Each curve and method gets the next of these options and weights.
    variants = itertools.cycle(
        [
            ({}, weight_column),
            ({"label_weights": [1, 2, 0.5]}, weight_column),
            ({"multi_label": True}, None),
            ({"multi_label": True, "label_weights": [1, 2, 0.5]}, None),
        ]
    )
    for curve in ("ROC", "PR", "PRGAIN"):
        for method in ("interpolation", "minoring", "majoring"):
            label_options, given = next(variants)
            options = {"curve": curve, "summation_method": method} | label_options
            found = updated(y, scores, given, **options).result()
            expected = updated(y, scores, given, keras.metrics.AUC, **options).result()
            assert float(found) == pytest.approx(float(expected), abs=1e-5), options
    acc = updated(y, scores, weights, multi_label=True, num_labels=3).accumulator
    expected = average_precision_score(y, scores, sample_weight=weights)
    assert acc.average_precision() == pytest.approx(expected, abs=1e-6)
    whole = BinaryAccumulator().update(y[:, 1], scores[:, 1], weights)
    assert acc[1].auc_ci() == pytest.approx(whole.auc_ci(), abs=1e-6)


def rows_on_the_grid(shape):
    """Return labels, and scores that Keras' thresholds tell apart."""
    scores = (random.integers(0, 20, shape) / 20 + 0.021).astype(np.float32)
    return (random.random(shape) < scores).astype(np.int32), scores


def weights_of_any_shape_fall_where_keras_puts_them():
    # Each case has the shapes of the labels, the scores and the weights.
    cases = [
        ((8, 6, 3), (8, 6, 3), ()),
        ((8, 6, 3), (8, 6, 3), (6,)),
        ((8, 6, 3), (8, 6, 3), (8, 1)),
        ((8, 6, 3), (8, 6, 3), (8, 6)),
        ((8, 6, 3), (8, 6, 3), (8, 6, 3)),
        ((6, 6, 3), (6, 6, 3), (6,)),
        ((6, 6, 1), (6, 6, 1), (6,)),
        ((6, 6), (6, 6, 1), (6,)),
        ((6, 6, 1), (6, 6), (6,)),
        ((4, 4, 4, 2), (4, 4, 4, 2), (4,)),
        ((4, 4, 4, 2), (4, 4, 4, 2), (4, 4)),
        ((4, 4, 4), (4, 4, 4, 1), (4, 4)),
    ]
    for label_shape, score_shape, weight_shape in cases:
        y, scores = rows_on_the_grid(score_shape)
        y = y.reshape(label_shape)
        weights = np.asarray(random.random(weight_shape) ** 3, np.float32)
        expected = updated(y, scores, weights, keras.metrics.AUC).result()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*not along the rows")
            found = updated(y, scores, weights).result()
        assert float(found) == pytest.approx(float(expected), abs=1e-5), (label_shape, weight_shape)


def weights_that_may_be_meant_for_the_rows_are_not_taken_in_silence():
    weights = random.random(8).astype(np.float32)
    y, scores = rows_on_the_grid((8, 6, 3))
    with pytest.raises(ValueError, match=r"the shape \(8, 1\)"):
        updated(y, scores, weights)

    y, scores = rows_on_the_grid((8, 8, 3))
    model = keras.Sequential([keras.Input((8, 3)), keras.layers.Identity()])
    model.compile(loss="mse", weighted_metrics=[AUC(name="ours"), keras.metrics.AUC(name="grid")])
    with pytest.warns(UserWarning, match="not along the rows"):
        logs = model.evaluate(scores, y, sample_weight=weights, verbose=0, return_dict=True)
    assert logs["ours"] == pytest.approx(logs["grid"], abs=1e-5)

    y, scores = rows_on_the_grid((8, 1, 3))
    expected = roc_auc_score(y.ravel(), scores.ravel(), sample_weight=weights.repeat(3))
    assert float(updated(y, scores, weights).result()) == pytest.approx(expected, abs=1e-5)


def numbers_serve_as_flags():
    y, scores = rows_on_the_grid((50, 3))
    for multi_label, num_labels in ((1, None), (1, 0), (1, 3), (0, 0), (None, None)):
        options = {"multi_label": multi_label, "num_labels": num_labels}
        expected = updated(y, scores, cls=keras.metrics.AUC, **options).result()
        found = updated(y, scores, **options).result()
        assert float(found) == pytest.approx(float(expected), abs=1e-5), options


def it_trains_validates_and_survives_saving(jit):
    y, scores = families.draw("ctr", 20_000)
    y = y[:, None]
    scores = scores[:, None]
    val_y = y[:9000]
    val_scores = scores[:9000]
    val_weights = random.random(9000)
    metric = AUC(name="auc")
    model = compiled(1, metrics=[metric], weighted_metrics=[AUC(name="by")], jit_compile=jit)
    stop = keras.callbacks.EarlyStopping("val_auc")
    fitted = model.fit(
        scores,
        y,
        batch_size=3000,
        epochs=3,
        verbose=0,
        callbacks=[stop],
        validation_data=(val_scores, val_y, val_weights),
    ).history
    assert fitted["auc"] == pytest.approx([roc_auc_score(y, scores)] * 2, abs=1e-4)
    assert metric.accumulator.n == 9000
    path = Path(sys.argv[1], "model.keras")
    model.save(path)
    found = keras.saving.load_model(path).evaluate(
        val_scores, val_y, batch_size=4000, verbose=0, sample_weight=val_weights, return_dict=True
    )
    for name, given in (("auc", None), ("by", val_weights)):
        exact = roc_auc_score(val_y, val_scores, sample_weight=given)
        assert found[name] == pytest.approx(exact, abs=1e-4)
        assert fitted[f"val_{name}"][-1] == pytest.approx(exact, abs=1e-4)


def labels_can_be_counted_inside_a_step():
    y, scores = (values.reshape(-1, 4) for values in families.draw("balanced", 8000))
    y[:, 3] = 0
    model = compiled(4, metrics=[AUC(multi_label=True, name="auc")])
    found = model.fit(scores, y, 500, verbose=0).history["auc"]
    assert found == pytest.approx([roc_auc_score(y[:, :3], scores[:, :3])], abs=1e-4)


def counts_stay_exact_past_2_to_the_24(jit):
    # An odd count is added to each of two cells, in a compiled step.
    size = (1 << 19) + 1
    steps = 34
    y = np.ones((size + 1, 1), np.float32)
    y[0] = 0
    scores = y.copy()
    metric = AUC()
    model = compiled(1, metrics=[metric], jit_compile=jit)
    model.evaluate(((scores, y) for _ in range(steps)), steps=steps, verbose=0)
    assert metric.accumulator.positives == size * steps
    assert metric.accumulator.negatives == steps
    tenths = updated(y, scores, np.full(size + 1, 0.1)).accumulator
    assert tenths.positives == pytest.approx(size / 10, rel=1e-4)  # a plain sum is 0.5% off


def nothing_is_silently_wrong():
    assert np.isnan([float(AUC().result()), float(updated([1, 1], [0.2, 0.3]).result())]).all()
    for rows in (([0, 1, 1], [0.2, 0.3, np.nan]), ([0, 1, -1], [0.2, 0.3, 0.4])):
        assert float(updated(*rows, [1, 1, 0]).result()) == 1
        for metric in (updated(*rows), updated([0, 1], [0.2, 0.3], [1, -1])):
            with pytest.warns(RuntimeWarning, match="NaN score"):
                assert np.isnan(float(metric.result()))
            with pytest.raises(ValueError, match="NaN score"):
                _ = metric.accumulator
            metric.reset_state()
            assert float(metric([0, 1], [0.2, 0.3])) == 1
    y = np.arange(20_000) < 20
    scores = np.where(np.arange(20_000) < 100, 0.9 + 1e-6 * y, random.random(20_000) / 2)
    assert float(updated(y, scores).result()) > 0.99
    with pytest.warns(WideBoundsWarning):
        assert np.isnan(float(updated(y, scores, curve="PR").result()))
    with pytest.warns(WideBoundsWarning):
        assert np.isnan(float(updated(*families.draw("spike", 4000), curve="PRGAIN").result()))
    with pytest.raises(ValueError, match="a 0 or 1 for each score"):
        updated(np.arange(3), np.eye(3))


def a_layer_of_half_precision_rounds_no_count():
    class Counting(keras.layers.Layer):
        def call(self, scores):
            metric.update_state(scores > 0.5, scores)
            return scores

    metric = AUC()
    layer = Counting(dtype="mixed_bfloat16")
    scores = np.float32([0.25, 0.75] * 501)
    layer(scores)
    metric.reset_state()
    layer(scores)
    layer(scores)
    assert metric.accumulator.positives == 1002


def replicas_of_tensorflow_add_up():
    y, scores = families.draw("balanced", 4000)
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        metric = AUC(name="auc")
        model = compiled(1, metrics=[metric])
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
    on_tensorflow = keras.backend.backend() == "tensorflow"
    if on_tensorflow:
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
    weights_of_any_shape_fall_where_keras_puts_them()
    weights_that_may_be_meant_for_the_rows_are_not_taken_in_silence()
    numbers_serve_as_flags()
    for jit in (True, False) if on_tensorflow else ["auto"]:
        it_trains_validates_and_survives_saving(jit)
        counts_stay_exact_past_2_to_the_24(jit)
    labels_can_be_counted_inside_a_step()
    a_layer_of_half_precision_rounds_no_count()
    nothing_is_silently_wrong()
    if on_tensorflow:
        replicas_of_tensorflow_add_up()
    print("passed")
