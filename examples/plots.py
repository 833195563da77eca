"""Compare two models that tell odd digits from even, in a picture: plots.py [FILE]."""

import sys

from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from streamauc import BinaryAccumulator, plot

images, digits = load_digits(return_X_y=True)
odd = digits % 2
models = {
    "logistic": LogisticRegression(),
    "tree": DecisionTreeClassifier(min_samples_leaf=80, random_state=0),
}
results = {}
for name, model in models.items():
    scores = cross_val_predict(model, images / 16, odd, method="predict_proba")[:, 1]
    results[name] = BinaryAccumulator().update(odd, scores)

figure, axes = pyplot.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
plot.roc(results, ax=axes[0])
plot.score_distribution(results["logistic"], bins=30, ax=axes[1])
plot.threshold_metrics(results["logistic"], scale="linear", ax=axes[2])
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "plots.png", dpi=90)
