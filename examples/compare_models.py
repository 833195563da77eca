"""Decide whether to replace one real model with another, when rows are not independent.

Two models learn to tell 8s from the other digits in scikit-learn's copy of the UCI handwritten
digits (Alpaydin and Kaynak, 1998). Each test image is then scanned 20 times with fresh noise, as
one user might come back 20 times. The image is the cluster.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from streamauc import ComparisonAccumulator

random = np.random.default_rng(0)
images, digits = load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(
    images, digits == 8, test_size=0.6, random_state=0
)
models = {"linear": LogisticRegression(max_iter=5000), "forest": RandomForestClassifier(50)}
for model in models.values():
    model.set_params(random_state=0).fit(x_train, y_train)

clustered, naive = ComparisonAccumulator(list(models)), ComparisonAccumulator(list(models))
for _ in range(20):
    scans = x_test + random.normal(0, 0.5, x_test.shape)
    scores = {name: model.predict_proba(scans)[:, 1] for name, model in models.items()}
    clustered.update(y_test, scores, clusters=np.arange(len(y_test)))
    naive.update(y_test, scores)


def recall_at_1_percent(acc):
    return acc.operating_point(max_fpr=0.01).recall


for title, metric in {"AUC": "auc", "Recall at 1% FPR": recall_at_1_percent}.items():
    print(title)
    for name in models:
        value, _, lower, upper = clustered.interval(metric, model=name)
        print(f"  {name}: {value:.3f} ({lower:.3f} to {upper:.3f})")
    for how, acc in (("by image", clustered), ("if scans were independent", naive)):
        value, _, lower, upper, p = acc.difference("forest", "linear", metric)
        print(f"  forest - linear, {how}: {value:+.3f} ({lower:+.3f} to {upper:+.3f}), p = {p:.2g}")

gain = clustered.difference("forest", "linear")
print("Ship the forest." if gain.lower > 0 else "The forest is not shown to be better.")
