import importlib.util

import numpy as np
import pandas as pd
import pytest
from processes import output
from sklearn.metrics import average_precision_score, roc_auc_score

pytest.importorskip("jax")
keras = pytest.importorskip("keras")
AUCCallback = pytest.importorskip("streamauc.integrations.keras").AUCCallback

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


@pytest.mark.parametrize(
    "backend", [name for name in ("jax", "torch", "tensorflow") if importlib.util.find_spec(name)]
)
def test_the_example_on_each_backend(backend):
    assert "best val_auc 0.9" in output("examples/keras_callback.py", KERAS_BACKEND=backend)
