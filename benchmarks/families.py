"""Shapes of score that real models give, for the benchmarks and the tests.

Most families are a function of a hidden normal variable, whose AUC is 0.80.
"""

import numpy as np

#: How far the positives' hidden variable lies above the negatives'. It gives an AUC of 0.80.
_GAP = 1.2


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _in_second_half(rows):
    return np.arange(len(rows)) >= len(rows) // 2


# z is the hidden variable. u is uniform, and picks the rows that get other treatment.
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
    "collapse": lambda z, u: np.where(
        _in_second_half(z) & (u < 0.9), 0.21 + 1e-5 * z, _sigmoid(z - 1)
    ),
}
NAMES = (*_SHAPES, "trees")
CROWDED = ("atom", "spike", "needle", "collapse", "trees")
SMOOTH = tuple(name for name in NAMES if name not in CROWDED)
_FLOAT64_BY_DEFAULT = ("extreme", "needle")


def _trees(random, uniform):
    """Return the labels and scores of a tree model, in which a leaf's score is its true rate.

    Some leaves get very many rows, and most get few.
    """
    rows = len(uniform)
    leaves = random.zipf(1.15, rows).clip(max=rows) - 1
    leaf_rates = _sigmoid(1.2 * random.standard_normal(rows) - 1)
    scores = leaf_rates[leaves]
    return (uniform < scores).astype(np.int64), scores


def draw(name, rows, seed=0, dtype=None):
    """Return a family's int64 labels and its scores. By default, most families are float32."""
    random = np.random.default_rng(seed)
    prevalence = 0.002 if name == "ctr" else 0.3
    labels = (random.random(rows) < prevalence).astype(np.int64)
    hidden = random.standard_normal(rows) + _GAP * labels
    uniform = random.random(rows)
    if name == "trees":
        labels, scores = _trees(random, uniform)
    else:
        scores = _SHAPES[name](hidden, uniform)
    if dtype is None:
        dtype = np.float64 if name in _FLOAT64_BY_DEFAULT else np.float32
    return labels, scores.astype(dtype)


def _sorted_by(key, labels, scores):
    order = key.argsort(kind="stable")
    return labels[order], scores[order]


def _ten_crowds(labels, scores):
    """Squeeze 90% of the scores in each tenth of the stream around a different place."""
    random = np.random.default_rng(1)
    rows = len(labels)
    tenths = np.arange(rows) * 10 // rows
    places = random.random(10)[tenths]
    crowds = places + 1e-8 * (random.standard_normal(rows) + _GAP * labels)
    return labels, np.where(random.random(rows) < 0.9, crowds, scores)


#: Ways to make a family's labels and scores harder for adaptive buckets.
ORDERS = {
    "by rising score": lambda labels, scores: _sorted_by(scores, labels, scores),
    "by falling score": lambda labels, scores: _sorted_by(-scores, labels, scores),
    "negatives first": lambda labels, scores: _sorted_by(labels, labels, scores),
    "positives first": lambda labels, scores: _sorted_by(-labels, labels, scores),
    "ten crowds in turn": _ten_crowds,
}
