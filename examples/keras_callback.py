"""Stop training when the validation AUC stalls. Set KERAS_BACKEND to the backend that you have."""

import keras
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from streamauc.integrations.keras import AUCCallback

keras.utils.set_random_seed(0)
images, digits = load_digits(return_X_y=True)
x, val_x, y, val_y = train_test_split(images / 16, digits % 2, random_state=0)
model = keras.Sequential([keras.layers.Dense(32, "relu"), keras.layers.Dense(1, "sigmoid")])
model.compile("adam", "binary_crossentropy")

stop = keras.callbacks.EarlyStopping(monitor="val_auc", mode="max", min_delta=0.005)
history = model.fit(x, y, epochs=20, verbose=2, callbacks=[AUCCallback((val_x, val_y)), stop])
print(f"best val_auc {max(history.history['val_auc']):.4f}")
