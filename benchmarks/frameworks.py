"""Time a collection of torchmetrics classes and a Keras step, each beside the stock ones.

Keras reads its backend once, at import. So it is imported inside the functions, after the backend
has been set.
"""

import os
import warnings

import families
import numpy as np
from harness import (
    LARGE_BATCH,
    Experiment,
    batches,
    feed,
    half_width,
    in_fresh_process,
    option_parser,
    race,
    run_experiments,
    times_over,
)

import streamauc

IMAGES_PER_STEP = 128


def ten_metrics(module):
    """Make ten binary metrics from our module, or from `torchmetrics.classification`."""
    return [
        module.BinaryAUROC(),
        module.BinaryAveragePrecision(),
        module.BinaryEER(),
        module.BinaryROC(),
        module.BinaryPrecisionRecallCurve(),
        module.BinaryLogAUC(),
        module.BinaryRecallAtFixedPrecision(0.5),
        module.BinaryCalibrationError(),
        module.BinarySensitivityAtSpecificity(0.9),
        module.BinarySpecificityAtSensitivity(0.9),
    ]


def collection_epoch(metrics, parts):
    """Return a function that feeds a collection all the batches, computes it and resets it."""

    def run():
        feed(metrics, parts).compute()
        metrics.reset()

    return run


def collection(options):
    """Time collections of one metric and of ten, on the CPU, and on a GPU if there is one."""
    import torch
    from torchmetrics import MetricCollection, classification

    from streamauc.integrations import torchmetrics as ours

    labels, scores = map(torch.from_numpy, families.draw("balanced", int(4e6 * options.scale)))
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    for device in devices:
        parts = batches(1024, scores.to(device), labels.to(device))
        contenders = {}
        for module in (ours, classification):
            for count in (1, 10):
                metrics = MetricCollection(ten_metrics(module)[:count]).to(device)
                contenders[module, count] = collection_epoch(metrics, parts)
        times = race(contenders, options.rounds)
        for count in (1, 10):
            yield {
                "device": device,
                "metrics": count,
                "streamauc": f"{times[ours, count]:.2f} s",
                "torchmetrics": times_over(times[classification, count], times[ours, count]),
            }


def keras_errors(options):
    """Measure the error of our Keras metric, and of Keras' own, on each family."""
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    from streamauc.integrations.keras import AUC

    warnings.simplefilter("ignore")
    for family in options.families:
        labels, scores = families.draw(family, int(4e6 * options.scale), dtype=np.float32)
        exact = streamauc.roc_auc_score(labels, scores)
        from_logits = bool(scores.min() < 0 or scores.max() > 1)
        ours = AUC(from_logits=from_logits)
        theirs = keras.metrics.AUC(from_logits=from_logits)
        for part in batches(LARGE_BATCH, labels, scores):
            ours.update_state(*part)
            theirs.update_state(*part)
        yield {
            "family": family,
            "error": f"{abs(float(ours.result()) - exact):.1e}",
            "bound": f"{half_width(ours.accumulator.auc_bounds()):.1e}",
            "Keras' error": f"{abs(float(theirs.result()) - exact):.1e}",
        }


def keras_epoch(metric, parts):
    """Return a function that trains a small convolutional net, with this metric, on the batches."""
    import keras

    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            keras.layers.Conv2D(16, 3, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Conv2D(32, 3, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Flatten(),
            keras.layers.Dense(1, "sigmoid"),
        ]
    )
    model.compile("adam", "binary_crossentropy", metrics=[metric])
    model.train_on_batch(*parts[0])  # This compiles the step.

    def run():
        # TensorFlow's `fit` would wait up to a second for its data's threads.
        for part in parts:
            model.train_on_batch(*part)

    return run


def time_keras_step(steps, rounds):
    """Time a training step with each metric, on this process's backend."""
    import keras

    from streamauc.integrations.keras import AUC

    random = np.random.default_rng(0)
    images = random.random((IMAGES_PER_STEP * steps, 28, 28, 1), np.float32)
    labels = random.integers(0, 2, len(images))
    parts = batches(IMAGES_PER_STEP, images, labels)
    contenders = {
        "ours": keras_epoch(AUC(), parts),
        "theirs": keras_epoch(keras.metrics.AUC(), parts),
    }
    times = race(contenders, 3 * rounds)
    return {
        "backend": keras.backend.backend(),
        "with Keras' AUC": f"{times['theirs'] / steps * 1e3:.1f} ms",
        "with ours": f"{times['ours'] / times['theirs'] - 1:+.0%}",
    }


def keras_steps(options):
    """Time a training step on each backend, each in a process of its own."""
    steps = max(int(100 * options.scale), 1)
    for backend in options.backends:
        os.environ["KERAS_BACKEND"] = backend
        yield in_fresh_process(time_keras_step, steps, options.rounds)


EXPERIMENTS = {
    "collection": Experiment(
        "A MetricCollection: 4M rows in batches of 1,024, then compute", collection
    ),
    "step": Experiment("A training step of a small convolutional net, on 128 images", keras_steps),
    "errors": Experiment(
        "The Keras metric on 4M rows; a bound is given as its half-width", keras_errors
    ),
}


def main():
    parser = option_parser(__doc__, default_families=families.SMOOTH, rounds=3, tables=EXPERIMENTS)
    parser.add_argument("--backends", nargs="+", default=["jax", "tensorflow", "torch"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    run_experiments(EXPERIMENTS, options)


if __name__ == "__main__":
    main()
