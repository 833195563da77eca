"""Keras' AUC beside ours on rare clicks. Set KERAS_BACKEND to the backend that you have."""

import keras
import numpy as np

from streamauc.integrations.keras import AUC

keras.utils.set_random_seed(0)
x = np.random.default_rng(0).normal(size=(200_000, 1))
clicks = np.random.default_rng(1).logistic(size=x.shape) < x - 7.5
layer = keras.layers.Dense(
    1, "sigmoid", kernel_initializer="ones", bias_initializer=keras.initializers.Constant(-7.0)
)
model = keras.Sequential([layer])

ours = AUC(name="auc")
model.compile("sgd", "binary_crossentropy", metrics=[ours, keras.metrics.AUC(name="grid")])
logs = model.fit(x, clicks, batch_size=4096, epochs=2, validation_split=0.5, verbose=2).history

print(f"val_auc {logs['val_auc'][-1]:.2f}, and with Keras' grid {logs['val_grid'][-1]:.2f}")
print(ours.accumulator.auc_bounds(), ours.accumulator.auc_ci())
