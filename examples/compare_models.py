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
models = {
    "linear": LogisticRegression(max_iter=5000, random_state=0).fit(x_train, y_train),
    "forest": RandomForestClassifier(50, random_state=0).fit(x_train, y_train),
}

clustered = ComparisonAccumulator(list(models))
naive = ComparisonAccumulator(list(models))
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
        estimate = clustered.interval(metric, model=name)
        print(f"  {name}: {estimate.value:.3f} ({estimate.lower:.3f} to {estimate.upper:.3f})")
    for how, acc in {"by image": clustered, "if scans were independent": naive}.items():
        gain = acc.difference("forest", "linear", metric)
        interval = f"({gain.lower:+.3f} to {gain.upper:+.3f})"
        print(f"  forest - linear, {how}: {gain.value:+.3f} {interval}, p = {gain.p_value:.2g}")

if clustered.difference("forest", "linear").lower > 0:
    print("Ship the forest.")
else:
    print("The forest is not shown to be better.")
