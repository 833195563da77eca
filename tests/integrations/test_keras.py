"""The Keras metric and callback on JAX. `scripts/keras_checks.py` checks every backend."""

import importlib.util
import re

import families
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from processes import output
from sklearn.metrics import average_precision_score, roc_auc_score

from streamauc import WideBoundsWarning

jax = pytest.importorskip("jax")
keras = pytest.importorskip("keras")
integration = pytest.importorskip("streamauc.integrations.keras")
AUC = integration.AUC
AUCCallback = integration.AUCCallback

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

random = np.random.default_rng(0)
X = random.standard_normal((150, 4)).astype(np.float32)
WEIGHTS = random.random(150)
CLASSES = X[:, :3].argmax(axis=1)
Y = CLASSES == 0


def dense_model(columns=1, activation="sigmoid"):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((4,)), keras.layers.Dense(columns, activation)])


def scores_of(model):
    return np.asarray(model(X), float)


def logs_of(callback, model):
    """End an epoch as `fit` would, without the time that training takes to compile."""
    logs = {}
    callback.set_model(model)
    callback.on_epoch_end(0, logs)
    return logs


@pytest.mark.slow
def test_early_stopping_and_checkpoints_can_monitor_the_callback(tmp_path):
    model = dense_model()
    model.compile("sgd", "mse")
    monitor = {"monitor": "val_auc", "mode": "max"}
    callbacks = [
        AUCCallback((X, Y, WEIGHTS), batch_size=64),
        keras.callbacks.EarlyStopping(min_delta=1, **monitor),
        keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True, **monitor),
    ]
    history = model.fit(X, Y, batch_size=150, epochs=3, verbose=0, callbacks=callbacks).history
    expected = roc_auc_score(Y, scores_of(model), sample_weight=WEIGHTS)
    assert len(history["val_auc"]) == 2
    assert history["val_auc"][-1] == pytest.approx(expected)
    assert (tmp_path / "best.keras").exists()


@pytest.mark.parametrize(
    ("labels", "activation", "task"),
    [
        (CLASSES, "softmax", None),
        (np.eye(3)[CLASSES], "softmax", "multiclass"),
        (X[:, :3] > 0, None, "multilabel"),
    ],
)
def test_several_classes_or_labels_are_read_from_batches(labels, activation, task):
    batches = [(X[i : i + 50], labels[i : i + 50]) for i in range(0, 150, 50)]
    model = dense_model(3, activation)
    truth = labels if labels.ndim == 2 else np.eye(3)[labels]
    assert logs_of(AUCCallback(batches, task=task), model) == {
        "val_auc": pytest.approx(roc_auc_score(truth, scores_of(model))),
        "val_average_precision": pytest.approx(average_precision_score(truth, scores_of(model))),
    }


def test_two_columns_of_probabilities_are_scored_as_the_second():
    model = dense_model(2, "softmax")
    callback = AUCCallback((X, Y))
    logs_of(callback, model)
    true_positives = np.count_nonzero(Y & (scores_of(model)[:, 1] >= 0.5))
    assert true_positives > 0
    assert callback.accumulator.confusion(0.5).tp == true_positives


@pytest.mark.parametrize(("columns", "labels"), [(2, Y), (3, CLASSES)])
def test_logits_are_refused_until_softmax_is_set(columns, labels):
    with pytest.raises(ValueError, match="softmax=True"):
        logs_of(AUCCallback((X, labels)), dense_model(columns, activation=None))


def test_arrays_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="differ in length"):
        logs_of(AUCCallback((X[:100], Y), batch_size=50), dense_model())


def test_an_iterator_is_refused_as_one_epoch_would_use_it_up():
    with pytest.raises(ValueError, match="use up"):
        AUCCallback(iter([(X, Y)]))


@pytest.mark.slow
def test_a_name_that_a_compiled_metric_has_is_warned_of():
    model = dense_model()
    model.compile("sgd", "mse", metrics=[keras.metrics.AUC(name="auc")])
    options = {"validation_data": (X, Y), "verbose": 0}
    with pytest.warns(UserWarning, match="overwrites val_auc.*prefix="):
        model.fit(X, Y, callbacks=[AUCCallback((X, Y))], **options)
    logs = model.fit(X, Y, callbacks=[AUCCallback((X, Y), prefix="ours_")], **options).history
    assert logs["ours_auc"] == pytest.approx(logs["val_auc"], abs=0.01)


@pytest.mark.parametrize("container", [dict, list])
def test_each_of_several_outputs_is_logged(container):
    def packed(by_name):
        return by_name if container is dict else list(by_name.values())

    inputs = keras.Input((4,))
    labels = {"click": CLASSES == 0, "buy": CLASSES == 1}
    heads = {name: keras.layers.Dense(1, name=name)(inputs) for name in labels}
    model = keras.Model(inputs, packed(heads))

    for_both = AUCCallback((X, packed(labels), WEIGHTS), batch_size=75)
    logs = logs_of(for_both, model)
    for name in labels:
        scores = scores_of(keras.Model(inputs, heads[name]))
        expected = roc_auc_score(labels[name], scores, sample_weight=WEIGHTS)
        assert logs[f"val_{name}_auc"] == pytest.approx(expected)
    assert list(for_both.accumulator) == ["click", "buy"]

    for_one = AUCCallback([(X, packed(labels))], outputs=["buy"], prefix="one_")
    assert list(logs_of(for_one, model)) == ["one_buy_auc", "one_buy_average_precision"]
    assert list(for_one.accumulator) == ["buy"]
    with pytest.raises(ValueError, match="'view' must name both"):
        logs_of(AUCCallback((X, packed(labels)), outputs=["view"]), model)


class IndexedBatches(keras.utils.PyDataset):
    num_batches = 3

    def __getitem__(self, index):
        return X[index::3], Y[index::3]

    def __iter__(self):
        raise AssertionError("older versions of Keras would never stop")


def torch_loader():
    torch = pytest.importorskip("torch")
    rows = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    return torch.utils.data.DataLoader(rows, 64)


@pytest.mark.parametrize(
    "make_data",
    [
        pytest.param(IndexedBatches, id="a dataset that is read by index"),
        pytest.param(torch_loader, id="a torch loader"),
        pytest.param(lambda: (scipy.sparse.coo_matrix(X), Y), id="a sparse matrix"),
        pytest.param(lambda: (pd.DataFrame(X), pd.Series(Y)), id="a frame"),
        pytest.param(lambda: [X, Y.tolist()], id="a list of labels"),
    ],
)
def test_the_data_may_have_any_form_that_fit_takes(make_data):
    model = dense_model()
    logs = logs_of(AUCCallback(make_data(), batch_size=64), model)
    assert logs["val_auc"] == pytest.approx(roc_auc_score(Y, scores_of(model)))


@pytest.mark.slow
def test_the_callback_works_with_steps_that_are_compiled_as_one():
    model = dense_model()
    model.compile("sgd", "mse", steps_per_execution=2)
    logs = model.fit(X, Y, verbose=0, callbacks=[AUCCallback((X, Y))]).history
    assert logs["val_auc"] == pytest.approx([roc_auc_score(Y, scores_of(model))])


@pytest.mark.slow
def test_a_moving_average_of_the_weights_is_evaluated_as_keras_does():
    model = dense_model()
    model.compile(keras.optimizers.SGD(2.0, use_ema=True), "mse", metrics=[AUC(name="auc")])
    callbacks = [
        AUCCallback((X, Y), ema=True, prefix="averaged_"),
        AUCCallback((X, Y), ema=False, prefix="plain_"),
        keras.callbacks.SwapEMAWeights(),
    ]
    options = {"batch_size": 8, "epochs": 2, "verbose": 0, "validation_data": (X, Y)}
    logs = model.fit(X, Y, callbacks=callbacks, **options).history
    assert logs["averaged_auc"] == pytest.approx(logs["val_auc"], abs=1e-3)
    assert logs["plain_auc"] != pytest.approx(logs["val_auc"], abs=0.02)


def test_an_optimizer_with_a_moving_average_needs_ema_to_be_set():
    model = dense_model()
    model.compile(keras.optimizers.SGD(use_ema=True), "mse")
    with pytest.raises(ValueError, match="ema=True"):
        model.fit(X, Y, verbose=0, callbacks=[AUCCallback((X, Y))])


ROWS = 200


@pytest.fixture(scope="module")
def metric_of():
    """Return a function that gives the metric some batches, in a step that is compiled once."""
    metric = AUC()
    step = jax.jit(metric.stateless_update_state)

    def update(*batches):
        metric.reset_state()
        values = [variable.value for variable in metric.variables]
        for y, scores in batches:
            values = step(values, y, scores)
        for variable, value in zip(metric.variables, values, strict=True):
            variable.assign(value)
        return metric

    return update


def test_the_metric_gives_the_auc_of_its_batches_although_many_scores_tie(metric_of):
    y, scores = families.draw("clipped", 2 * ROWS, dtype=np.float32)
    metric = metric_of((y[:ROWS], scores[:ROWS]), (y[ROWS:], scores[ROWS:]))
    assert float(metric.result()) == pytest.approx(roc_auc_score(y, scores), abs=2e-3)
    assert metric.accumulator.n == 2 * ROWS
    assert metric.accumulator.buckets().lowest.min() == scores.min()


def test_the_metric_is_nan_where_scores_crowd(metric_of):
    y, _ = families.draw("balanced", ROWS)
    metric = metric_of((y, np.linspace(0.3, 0.30001, ROWS, dtype=np.float32)))
    with pytest.warns(WideBoundsWarning, match="AUCCallback"):
        assert np.isnan(float(metric.result()))


def test_the_metric_is_nan_after_a_bad_value_until_it_is_reset(metric_of):
    y, scores = families.draw("balanced", ROWS, dtype=np.float32)
    metric = metric_of((y, np.append(scores[1:], np.float32("nan"))))
    with pytest.warns(RuntimeWarning, match="NaN score"):
        assert np.isnan(float(metric.result()))
    metric = metric_of((y, scores))
    assert float(metric.result()) == pytest.approx(roc_auc_score(y, scores), abs=1e-3)


def test_the_metric_is_saved_under_its_public_name():
    metric = AUC(curve="PR", multi_label=True, label_weights=[1, 2])
    saved = keras.saving.serialize_keras_object(metric)
    assert saved["module"] == AUCCallback.__module__ == "streamauc.integrations.keras"
    assert saved["registered_name"] == "streamauc>AUC"
    assert keras.saving.deserialize_keras_object(saved).get_config() == metric.get_config()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "torch", "tensorflow"])
def test_the_metric_and_the_examples_on_each_backend(backend, tmp_path):
    if not importlib.util.find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    assert "passed" in output("tests/scripts/keras_checks.py", tmp_path, KERAS_BACKEND=backend)
    assert "best val_auc 0.9" in output("examples/keras_callback.py", KERAS_BACKEND=backend)
    text = output("examples/keras_metric.py", KERAS_BACKEND=backend)
    assert re.search(r"val_auc 0\.73, and with Keras' grid 0\.60", text)
