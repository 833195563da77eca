import os

# Keras reads this once, at import. The other backends run in processes of their own.
os.environ.setdefault("KERAS_BACKEND", "jax")
