"""Shapes of score that real models give. Most hide a normal variable with an AUC of 0.80."""

import numpy as np


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _is_late(rows):
    return np.arange(len(rows)) >= len(rows) // 2


def _trees(random, u):
    """Some leaves get very many rows, and most get few. A leaf's score is its true rate."""
    leaves = random.zipf(1.15, len(u)).clip(max=len(u)) - 1
    scores = _sigmoid(1.2 * random.standard_normal(len(u)) - 1)[leaves]
    return (u < scores).astype(np.int64), scores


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
    "needle": lambda z, u: np.where(u < 0.8, 0.37 + 1e-7 * z, z),
    "collapse": lambda z, u: np.where(_is_late(z) & (u < 0.9), 0.21 + 1e-5 * z, _sigmoid(z - 1)),
}
NAMES = (*_SHAPES, "trees")
CROWDED = ("atom", "spike", "needle", "collapse", "trees")
SMOOTH = tuple(name for name in NAMES if name not in CROWDED)


def draw(name, rows, seed=0, dtype=None):
    """Return int64 labels and scores, which by default are float32 in all families but two."""
    random = np.random.default_rng(seed)
    prevalence = 0.002 if name == "ctr" else 0.3
    labels = (random.random(rows) < prevalence).astype(np.int64)
    z, u = random.standard_normal(rows) + 1.2 * labels, random.random(rows)
    labels, scores = _trees(random, u) if name == "trees" else (labels, _SHAPES[name](z, u))
    return labels, scores.astype(
        dtype or (np.float64 if name in ("extreme", "needle") else np.float32)
    )


def _sorted_by(key):
    return lambda y, s: (y[order := key(y, s).argsort(kind="stable")], s[order])


def _ten_crowds(labels, scores):
    """Each tenth of the stream has 90% of its scores squeezed around a place of its own."""
    random = np.random.default_rng(1)
    places = random.random(10)[np.arange(len(labels)) * 10 // len(labels)]
    crowds = places + 1e-8 * (random.standard_normal(len(labels)) + 1.2 * labels)
    return labels, np.where(random.random(len(labels)) < 0.9, crowds, scores)


#: Ways to make a family's labels and scores harder for buckets that follow the rows.
ORDERS = {
    "by rising score": _sorted_by(lambda y, s: s),
    "by falling score": _sorted_by(lambda y, s: -s),
    "negatives first": _sorted_by(lambda y, s: y),
    "positives first": _sorted_by(lambda y, s: -y),
    "ten crowds in turn": _ten_crowds,
}
