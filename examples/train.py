"""Train a network to tell odd digits from even, and evaluate each epoch on three processes."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from streamauc import BinaryAccumulator

EPOCHS = 12
WORKERS = 3
BATCH = 32


def evaluate(model, images, labels):
    """Count one shard, in a worker. Only the counts travel back, never the scores."""
    acc = BinaryAccumulator()
    for start in range(0, len(labels), BATCH):
        batch = slice(start, start + BATCH)
        acc.update(labels[batch], model.predict_proba(images[batch])[:, 1])
    return acc


def main():
    images, digits = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(
        images / 16, digits % 2, test_size=0.4, random_state=0
    )
    image_shards = np.array_split(test_x, WORKERS)
    label_shards = np.array_split(test_y, WORKERS)
    model = MLPClassifier(hidden_layer_sizes=(32,), batch_size=128, random_state=0)

    print(f"{len(test_y)} test digits on {WORKERS} processes; counts are at threshold 0.5")
    print("epoch  streamauc  scikit-learn    TP    FP    FN    TN")
    with ProcessPoolExecutor(WORKERS, mp_context=multiprocessing.get_context("spawn")) as pool:
        for epoch in range(1, EPOCHS + 1):
            model.partial_fit(train_x, train_y, classes=[0, 1])
            merged = sum(pool.map(partial(evaluate, model), image_shards, label_shards))
            at = merged.confusion(0.5)
            exact_auc = roc_auc_score(test_y, model.predict_proba(test_x)[:, 1])
            counts = f"{at.tp:6}{at.fp:6}{at.fn:6}{at.tn:6}"
            print(f"{epoch:5}{merged.auc():11.6f}{exact_auc:14.6f}{counts}", flush=True)


if __name__ == "__main__":
    main()
