"""Time a collection of torchmetrics classes and a Keras step, each beside the stock ones."""

import os
import warnings

import families
import numpy as np
from harness import batches, feed, options, print_table, race, times_over
from memory import in_fresh_process

import streamauc


def _ten(module):
    return [
        *(module.BinaryAUROC(), module.BinaryAveragePrecision(), module.BinaryEER()),
        *(module.BinaryROC(), module.BinaryPrecisionRecallCurve(), module.BinaryLogAUC()),
        *(module.BinaryRecallAtFixedPrecision(0.5), module.BinaryCalibrationError()),
        *(module.BinarySensitivityAtSpecificity(0.9), module.BinarySpecificityAtSensitivity(0.9)),
    ]


def collection(args):
    """On a GPU too, if there is one."""
    import torch
    from torchmetrics import MetricCollection, classification

    from streamauc.integrations import torchmetrics as ours

    labels, scores = map(torch.from_numpy, families.draw("balanced", int(4e6 * args.scale)))
    for device in ["cpu", *["cuda"] * torch.cuda.is_available()]:
        parts = batches(1024, scores.to(device), labels.to(device))

        def epoch(module, count, parts=parts, device=device):
            metrics = MetricCollection(_ten(module)[:count]).to(device)
            return lambda: (feed(metrics, parts).compute(), metrics.reset())

        contenders = {
            (module, count): epoch(module, count)
            for module in (ours, classification)
            for count in (1, 10)
        }
        times = race(contenders, args.rounds)
        for count in (1, 10):
            yield {
                "device": device,
                "metrics": count,
                "streamauc": f"{times[ours, count]:.2f} s",
                "torchmetrics": times_over(times[classification, count], times[ours, count]),
            }


def _keras_errors(name, rows):
    import keras

    from streamauc.integrations.keras import AUC

    warnings.simplefilter("ignore")
    labels, scores = families.draw(name, rows, dtype=np.float32)
    exact, logits = (
        streamauc.roc_auc_score(labels, scores),
        not 0 <= scores.min() <= scores.max() <= 1,
    )
    metrics = AUC(from_logits=logits), keras.metrics.AUC(from_logits=logits)
    for part in batches(65_536, labels, scores):
        for metric in metrics:
            metric.update_state(*part)
    lower, upper = metrics[0].accumulator.auc_bounds()
    ours, theirs = (f"{abs(float(metric.result()) - exact):.1e}" for metric in metrics)
    return {
        "family": name,
        "error": ours,
        "bound": f"{(upper - lower) / 2:.1e}",
        "Keras' error": theirs,
    }


def keras_errors(args):
    os.environ["KERAS_BACKEND"] = "jax"
    return (_keras_errors(name, int(4e6 * args.scale)) for name in args.families)


def _keras_step(steps, rounds):
    import keras
    from keras import layers

    from streamauc.integrations.keras import AUC

    random = np.random.default_rng(0)
    x, y = random.random((128 * steps, 28, 28, 1), np.float32), random.integers(0, 2, 128 * steps)
    parts = batches(128, x, y)

    def epoch(metric):
        model = keras.Sequential(
            [
                *(keras.Input(x.shape[1:]), layers.Conv2D(16, 3, activation="relu")),
                *(layers.MaxPooling2D(), layers.Conv2D(32, 3, activation="relu")),
                *(layers.MaxPooling2D(), layers.Flatten(), layers.Dense(1, "sigmoid")),
            ]
        )
        model.compile("adam", "binary_crossentropy", metrics=[metric])
        model.train_on_batch(*parts[0])  # which compiles the step
        # TensorFlow's fit would wait up to a second for its data's threads.
        return lambda: [model.train_on_batch(*part) for part in parts]

    times = race({"ours": epoch(AUC()), "theirs": epoch(keras.metrics.AUC())}, 3 * rounds)
    return {
        "backend": keras.backend.backend(),
        "with Keras' AUC": f"{times['theirs'] / steps * 1e3:.1f} ms",
        "with ours": f"{times['ours'] / times['theirs'] - 1:+.0%}",
    }


def keras_step(args):
    for backend in args.backends:
        os.environ["KERAS_BACKEND"] = backend
        yield in_fresh_process(_keras_step, max(int(100 * args.scale), 1), args.rounds)


TABLES = {
    "collection": (collection, "A MetricCollection: 4M rows in batches of 1,024, then compute"),
    "step": (keras_step, "A training step of a small convolutional net, on 128 images"),
    "errors": (keras_errors, "The Keras metric on 4M rows; a bound is given as its half-width"),
}

if __name__ == "__main__":
    parser = options(__doc__, names=families.SMOOTH)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--backends", nargs="+", default=["jax", "tensorflow", "torch"])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for measure, title in map(TABLES.get, args.tables):
        print_table(title, measure(args))
