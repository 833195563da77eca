"""Shapes of score that real models give. Most hide a normal variable with an AUC of 0.80."""

import numpy as np


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


# z is the hidden variable; u is uniform, and picks the rows that get other treatment.
_SHAPES = {
    "balanced": lambda z, u: _sigmoid(z - 1),
    "ctr": lambda z, u: _sigmoid(0.8 * z - 7),
    "overconfident": lambda z, u: _sigmoid(2 * z + 9),
    "bimodal": lambda z, u: _sigmoid(12 * (z - 0.6)),
    "untrained": lambda z, u: 0.5 + 1e-4 * z,
    "logits": lambda z, u: 4 * z - 3,
    "credit": lambda z, u: 600 + 40 * z,
    "drift": lambda z, u: z + np.linspace(0, 20, len(z)),
    "clipped": lambda z, u: _sigmoid(4 * z - 2).clip(0.01, 0.99),
    "tanh": lambda z, u: np.tanh(5 * (z - 0.6)),
    "percent": lambda z, u: 100 * _sigmoid(12 * (z - 0.6)),
    "extreme": lambda z, u: _sigmoid(np.where(u < 0.05, 100 * (z - 1), 0.3 * z - 6).clip(-700)),
    "atom": lambda z, u: np.where(u < 0.4, 0.37, _sigmoid(z - 1)),
    "spike": lambda z, u: np.where(u < 0.8, 0.37 + 1e-5 * z, _sigmoid(3 * z - 1)),
}
NAMES = tuple(_SHAPES)
CROWDED = ("atom", "spike")
SMOOTH = tuple(name for name in NAMES if name not in CROWDED)


def draw(name, rows, seed=0, dtype=None):
    """Return int64 labels and scores, which by default are float32 in all families but one."""
    random = np.random.default_rng(seed)
    prevalence = 0.002 if name == "ctr" else 0.3
    labels = (random.random(rows) < prevalence).astype(np.int64)
    scores = _SHAPES[name](random.standard_normal(rows) + 1.2 * labels, random.random(rows))
    return labels, scores.astype(dtype or (np.float64 if name == "extreme" else np.float32))
