import importlib.util
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from processes import output
from sklearn.metrics import average_precision_score, roc_auc_score

pytest.importorskip("jax")
keras = pytest.importorskip("keras")
integration = pytest.importorskip("streamauc.integrations.keras")
AUCCallback = integration.AUCCallback

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
random = np.random.default_rng(0)
X = random.standard_normal((150, 4)).astype(np.float32)
CLASSES = X[:, :3].argmax(axis=1)


def fitted(width, activation, y, callback, *others):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(width, activation)])
    model.compile("sgd", "mse")
    targets = np.zeros((150, width)) if y is None else y
    history = model.fit(X, targets, epochs=3, verbose=0, callbacks=[callback, *others]).history
    return history, model.predict(X, verbose=0).astype(float)


def test_early_stopping_and_checkpoints_can_monitor_it(tmp_path):
    y, w = CLASSES == 0, random.random(150)
    watch = {"monitor": "val_auc", "mode": "max"}
    history, scores = fitted(
        1,
        "sigmoid",
        y,
        AUCCallback((X, y, w), batch_size=64),
        keras.callbacks.EarlyStopping(min_delta=1, **watch),
        keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True, **watch),
    )
    assert len(history["val_auc"]) == 2
    assert history["val_auc"][-1] == pytest.approx(roc_auc_score(y, scores, sample_weight=w))
    assert (tmp_path / "best.keras").exists()


@pytest.mark.parametrize(
    ("labels", "activation", "task"),
    [
        (CLASSES, "softmax", None),
        (np.eye(3)[CLASSES], "softmax", "multiclass"),
        (X[:, :3] > 0, None, "multilabel"),
    ],
)
def test_several_classes_or_labels_from_batches(labels, activation, task):
    batches = [(X[i : i + 50], labels[i : i + 50]) for i in range(0, 150, 50)]
    history, scores = fitted(3, activation, None, AUCCallback(batches, task=task))
    truth = labels if labels.ndim == 2 else np.eye(3)[labels]
    assert history["val_auc"][-1] == pytest.approx(roc_auc_score(truth, scores))
    expected = average_precision_score(truth, scores)
    assert history["val_average_precision"][-1] == pytest.approx(expected)


def test_two_columns_of_probabilities_are_scored_as_the_second():
    y, torch = CLASSES == 0, pytest.importorskip("torch")
    rows = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(y))
    for data in ((pd.DataFrame(X), pd.Series(y)), torch.utils.data.DataLoader(rows, 64)):
        _, scores = fitted(2, "softmax", None, callback := AUCCallback(data))
        assert callback.accumulator.confusion(0.5).tp == (y & (scores[:, 1] >= 0.5)).sum() > 0
    with pytest.raises(ValueError, match="softmax=True"):
        fitted(2, None, None, AUCCallback((X, y)))


def test_what_would_be_silently_wrong_is_refused():
    with pytest.raises(ValueError, match="softmax=True"):
        fitted(3, None, None, AUCCallback((X, CLASSES)))
    with pytest.raises(ValueError, match="differ in length"):
        fitted(3, "softmax", None, AUCCallback((X[:100], CLASSES), batch_size=50))
    with pytest.raises(ValueError, match="use up"):
        AUCCallback(iter([(X, CLASSES)]))


def test_a_name_that_a_compiled_metric_has_is_warned_of():
    y, model = CLASSES == 0, keras.Sequential([keras.layers.Dense(1, "sigmoid")])
    model.compile("sgd", "mse", metrics=[keras.metrics.AUC(name="auc")])
    options = {"validation_data": (X, y), "verbose": 0}
    with pytest.warns(UserWarning, match="overwrites val_auc.*prefix="):
        model.fit(X, y, callbacks=[AUCCallback((X, y))], **options)
    logs = model.fit(X, y, callbacks=[AUCCallback((X, y), prefix="ours_")], **options).history
    assert logs["ours_auc"] == pytest.approx(logs["val_auc"], abs=0.01)


@pytest.mark.parametrize("form", [dict, list])
def test_each_of_several_outputs_is_logged(form):
    def shaped(**parts):
        return parts if form is dict else list(parts.values())

    x, labels = keras.Input((4,)), {"click": CLASSES == 0, "buy": CLASSES == 1}
    heads = {name: keras.layers.Dense(1, name=name)(x) for name in labels}
    model, weights = keras.Model(x, shaped(**heads)), random.random(150)
    model.compile("sgd", shaped(click="mse", buy="mse"))
    both = AUCCallback((X, shaped(**labels), weights), batch_size=64)
    one = AUCCallback([(X, shaped(**labels))], outputs=["buy"], prefix="one_")
    logs = model.fit(X, shaped(**labels), verbose=0, callbacks=[both, one]).history
    for name, y in labels.items():
        scores = keras.Model(x, heads[name]).predict(X, verbose=0)
        assert logs[f"val_{name}_auc"] == pytest.approx(
            [roc_auc_score(y, scores, sample_weight=weights)]
        )
    assert (list(both.accumulator), list(one.accumulator)) == (["click", "buy"], ["buy"])
    with pytest.raises(ValueError, match="'view' must name both"):
        model.fit(
            X, shaped(**labels), verbose=0, callbacks=[AUCCallback(both._data, outputs=["view"])]
        )


def test_sparse_inputs_and_a_dataset_that_is_read_by_index():
    class Batches(keras.utils.PyDataset):
        num_batches = 3

        def __getitem__(self, index):
            return X[index::3], y[index::3]

        def __iter__(self):
            raise AssertionError("older versions of Keras would never stop")

    y = CLASSES == 0
    for data in (Batches(), (scipy.sparse.coo_matrix(X), y)):
        history, scores = fitted(1, "sigmoid", y, AUCCallback(data, batch_size=64))
        assert history["val_auc"][-1] == pytest.approx(roc_auc_score(y, scores))


def test_steps_that_are_compiled_as_one():
    y, model = CLASSES == 0, keras.Sequential([keras.layers.Dense(1, "sigmoid")])
    model.compile("sgd", "mse", steps_per_execution=2)
    logs = model.fit(X, y, verbose=0, callbacks=[AUCCallback((X, y))]).history
    assert logs["val_auc"] == pytest.approx([roc_auc_score(y, model(X))])


def test_a_moving_average_of_the_weights_is_evaluated_as_keras_does():
    keras.utils.set_random_seed(0)
    y, model = CLASSES == 0, keras.Sequential([keras.layers.Dense(1, "sigmoid")])
    optimizer = keras.optimizers.SGD(2.0, use_ema=True)
    model.compile(optimizer, "mse", metrics=[integration.AUC(name="auc")])
    ours = [AUCCallback((X, y), ema=ema, prefix=f"{ema}_") for ema in (True, False)]
    callbacks = [*ours, keras.callbacks.SwapEMAWeights()]
    logs = model.fit(X, y, 8, 2, 0, callbacks, validation_data=(X, y)).history
    assert logs["True_auc"] == pytest.approx(logs["val_auc"], abs=1e-3)
    assert logs["False_auc"] != pytest.approx(logs["val_auc"], abs=0.02)
    model = keras.Sequential([keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.SGD(use_ema=True), "mse")
    with pytest.raises(ValueError, match="ema=True"):
        model.fit(X, y, verbose=0, callbacks=[AUCCallback((X, y))])


@pytest.mark.parametrize("backend", ["jax", "torch", "tensorflow"])
def test_the_metric_and_the_examples_on_each_backend(backend, tmp_path):
    if not importlib.util.find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    assert "passed" in output("tests/scripts/keras_checks.py", tmp_path, KERAS_BACKEND=backend)
    assert "best val_auc 0.9" in output("examples/keras_callback.py", KERAS_BACKEND=backend)
    text = output("examples/keras_metric.py", KERAS_BACKEND=backend)
    assert re.search(r"val_auc 0\.73, and with Keras' grid 0\.60", text)
