"""What a release saves, as files: states, checkpoints, pickles and the answers that they gave.

Run this with a release installed, and its format (such as v3) as the argument, to add its fixtures.
Files that exist are never rewritten. All rows come from exact arithmetic.
"""

import json
import math
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd

import streamauc
from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    ConfusionMatrix,
    GroupedAccumulator,
    Monitor,
    MulticlassAccumulator,
    MultilabelAccumulator,
    ScoreAccumulator,
    SlidingWindow,
    TimeWindow,
    alerts,
)

FIXTURES = Path(__file__).parent / "format" / "fixtures"
POSITION = {"offset": 7}
# Budgets here are tiny, and today's defaults would turn such tables adaptive.
CELLS = {"adaptive": False}


class Recipe(NamedTuple):
    empty: object
    #: Adds the rows to a state, and returns it.
    fill: Callable

    def made(self):
        return self.fill(self.empty)


def _updating(empty, *arguments, **options):
    return Recipe(empty, lambda state: state.update(*arguments, **options))


def _three_columns(k):
    return np.stack([(k * 37 % 101) / 101, (k * 11 % 53) / 8 - 3, k % 4 / 4], axis=1)


def _binary(name):
    k = np.arange(600)
    spread = [math.ldexp((-1) ** i * (1 + i % 7 / 7), (i * 37) % 1400 - 700) for i in range(300)]
    ceilings = [top * (1 - 2.0**-i) for top in (-1, 1, 100) for i in range(1, 51)]
    scores = np.array(spread + ceilings + [i / 149 for i in range(148)] + [-math.inf, math.inf])
    if name == "binary-weighted":
        acc = BinaryAccumulator(max_buckets=None, pos_label="spam", ignore_label="?", **CELLS)
        labels = np.array(["spam", "ham", "?"])[k[:60] % 3]
        return _updating(acc, labels, scores[:60], k[:60] % 5 / 4)
    acc = BinaryAccumulator(max_buckets=300, thresholds=[0.9, 2], **CELLS)
    if name == "binary-second-pass":
        acc = acc.update([0, 1, 1], [0.25, 0.75, 99]).second_pass()
    return _updating(acc, k % 3 == 0, scores)


def _columns(name):
    k = np.arange(240)
    scores = _three_columns(k)
    settings = {"max_buckets": 24, "adaptive": name.startswith("adaptive")}
    if name.endswith("multiclass"):
        acc = MulticlassAccumulator(["c", "a", "b"], softmax=False, one_vs_one=True, **settings)
        return _updating(acc, np.array(["a", "b", "c"])[k % 3], scores)
    acc = MultilabelAccumulator(3, ignore_label=2, thresholds=[0.3], **settings)
    return _updating(acc, (k[:, None] // [1, 2, 5]) % 3, scores)


def _matrix(name):
    k = np.arange(240)
    if name == "matrix":
        return _updating(ConfusionMatrix(), k % 5, k % 7, k % 4 / 2)
    ignored = 3 if name == "matrix-given" else [3, 4]
    return _updating(ConfusionMatrix([2, 0, 1], ignore_label=ignored), k % 4, k % 3)


def _grouped(name):
    k = np.arange(240)
    scores = _three_columns(k)
    groups = np.minimum(k // 10, 5)
    if name == "grouped":
        acc = GroupedAccumulator(max_buckets=24, max_groups=50, **CELLS)
        return _updating(acc, k % 2, scores[:, 0], groups=groups)
    if name == "grouped-weighted":
        acc = GroupedAccumulator(max_buckets=24, **CELLS)
        return _updating(acc, k % 2, scores[:, 1], k % 4 / 2, groups=groups)
    close = 0.75 + k * 37 % 101 * 2.0**-53
    rows = {"y_true": k % 2, "y_score": close, "groups": np.array(list("abbbb"))[k % 5]}
    first = GroupedAccumulator(max_buckets=8, pos_label=0, **CELLS).update(**rows)
    return _updating(first.second_pass(), **rows)


def _window(name):
    if name == "time-window-weighted":
        k = np.arange(240)
        window = TimeWindow(60, 20, max_buckets=None, pos_label=0, ignore_label=2, **CELLS)
        return _updating(window, k % 3, (k * 37 % 101) / 128, k % 4 / 2, timestamp=k)
    k = np.arange(90)
    y = k % 3 == 0
    scores = (k * 37 % 101) / 101

    def fill_sliding(window):
        return window.update(y[:70], scores[:70], k[:70] % 4).update(y[70:], scores[70:])

    def fill_timed(window):
        return window.update(y, scores, timestamp=k).update(1, 0.5, timestamp=0)

    if name == "time-window":
        return Recipe(_small_time_window(), fill_timed)
    ignored = None if name == "sliding-window" else [3, 4]
    return Recipe(SlidingWindow(40, ignore_label=ignored), fill_sliding)


def _small_time_window():
    return TimeWindow(60, 10, delay=10, max_buckets=8, thresholds=[0.3], **CELLS)


def _monitor(name):
    def fill_timed(monitor):
        for i in range(90):
            monitor.log_prediction([i, str(i), (i, "x")][i % 3], i * 37 % 101 / 101, timestamp=i)
            monitor.log_label(i + 3, 1)
        return monitor

    def fill_sliding(monitor):
        for i in range(90):
            score = i * 37 % 101 / 128
            monitor.log_prediction(i * 7 % 40, score, timestamp=i, sample_weight=i % 3 or None)
            monitor.log_label(i * 3 % 40, i * 5 // 3 % 2, timestamp=i - i % 4)
        return monitor

    if name == "monitor-sliding":
        return Recipe(Monitor(SlidingWindow(20), label_timeout=15, max_pending=12), fill_sliding)
    baseline = BinaryAccumulator().update([0, 0, 1, 1], [1, 2, 3, 4])
    rules = [alerts.AucBelow(0.9, min_rows=2), alerts.AucDrop(baseline), alerts.NoLabels(99)]
    rules.append(alerts.MetricBelow("recall", 0.5, threshold=0.7))
    monitor = Monitor(_small_time_window(), label_timeout=20, timeout_label=0, alerts=rules)
    return Recipe(monitor, fill_timed)


def _monitor_of(name):
    k = np.arange(60)
    y = k % 3
    scores = _three_columns(k)
    options = {"label_timeout": 25, "max_skew": 5, "relabel": True}
    keys = {}
    if name == "monitor-of-groups":
        y = y > 0
        scores = scores[:, 0]
        of = GroupedAccumulator(**CELLS)
        keys = {"groups": (k % 2, k % 2)}
        healthy = of.copy().update(y, -scores, **keys)
        each = {"per_group": True, "min_rows": 2}
        rules = [alerts.ScoreDrift(on_fire=id, **each), alerts.AucDrop(healthy, **each)]
        options |= {"reference": healthy, "alerts": [*rules, alerts.ExpectedAucBelow(0.2)]}
    elif name == "monitor-of-models":
        y = y > 0
        of = ComparisonAccumulator(["a", "b", "c"], folds=4, max_buckets=8192, **CELLS)
        keys = {"clusters": k % 7}
        options["alerts"] = [alerts.ChallengerBetter("b", "a")]
    else:
        of = MulticlassAccumulator(3, softmax=False, **CELLS)

    def fill(monitor):
        monitor.log_labels(k[:9], y[:9])
        monitor.log_predictions(k, scores, timestamp=k + 99 * (k % 29 == 28), **keys)
        monitor.log_labels(k[40:50], y[40:50])
        return monitor

    return Recipe(Monitor(TimeWindow(60, 30, of=of), **options), fill)


def _comparison(name):
    k = np.arange(60)
    rows = k % 3 > 0, _three_columns(k)
    acc = ComparisonAccumulator(["a", "b", "c"], folds=4, max_buckets=12, **CELLS)
    if name == "comparison":
        return _updating(acc, *rows, clusters=k % 11)
    if name == "unclustered-comparison":
        return _updating(acc, *rows)
    return _updating(acc, *rows, 1 + k % 4 / 4, clusters=(k % 7, np.array(["x", "é"])[k % 2]))


def _other(name):
    k = np.arange(60)
    y = k % 3
    scores = _three_columns(k)

    def fill_groups(window):
        return window.update(y, scores, groups=(k % 2, k % 4 // 3), timestamp=k).advance(65)

    def fill_twice(acc):
        first = acc.update(y > 0, scores[:, 1]).copy()
        return first.update(k % 4 == 0, 1.15 + scores[:, 0] * 2.0**-20)

    if name == "window-of-groups":
        of = MulticlassAccumulator(3, softmax=False, max_buckets=8, ignore_label=[0.5, 7], **CELLS)
        return Recipe(TimeWindow(20, 10, keep=20, of=GroupedAccumulator(of=of)), fill_groups)
    if name == "window-of-matrices":
        return _updating(TimeWindow(60, 20, of=ConfusionMatrix()), y, k % 4, timestamp=k)
    if name == "pinned-window":
        window = TimeWindow(60, 20, max_buckets=8, **CELLS).pin([0.3])
        return _updating(window, y > 0, scores[:, 0], timestamp=k)
    if name == "adaptive":
        return Recipe(BinaryAccumulator(max_buckets=24, adaptive=True), fill_twice)
    if name == "scores":
        return _updating(ScoreAccumulator(max_buckets=12, **CELLS), scores[:, 1], 1 + k % 2)
    if name == "tiny-weights":
        return _updating(BinaryAccumulator(**CELLS), y > 0, scores[:, 0], (1 + k % 2) * 2.0**-600)
    days = np.datetime64("2025-01-01") + k % 2
    ranges = pd.cut(k % 3, [-0.5, 1, math.inf])
    return _updating(GroupedAccumulator(**CELLS), k % 5 < 2, scores[:, 0], groups=(days, ranges))


def _recipes(make, names):
    return {name: partial(make, name) for name in names.split()}


#: How to make each state that the first release saved, by the name of its fixture.
RECIPES_1 = {
    **_recipes(_binary, "binary-counts binary-weighted binary-second-pass"),
    **_recipes(_columns, "multiclass multilabel"),
    **_recipes(_matrix, "matrix matrix-given"),
    **_recipes(_grouped, "grouped grouped-weighted grouped-second-pass"),
    **_recipes(_window, "sliding-window time-window time-window-weighted"),
    **_recipes(_monitor, "monitor monitor-sliding"),
}
#: Those and the ones that came with format 2.
RECIPES = {
    **RECIPES_1,
    **_recipes(_columns, "adaptive-multiclass adaptive-multilabel"),
    **_recipes(_matrix, "matrix-ignoring"),
    **_recipes(_window, "sliding-window-ignoring"),
    **_recipes(_monitor_of, "monitor-of-groups monitor-of-models monitor-of-classes"),
    **_recipes(_comparison, "comparison weighted-comparison unclustered-comparison"),
    **_recipes(_other, "window-of-groups window-of-matrices pinned-window"),
    **_recipes(_other, "adaptive scores tiny-weights keys"),
}

_QUERIES = (
    *("summary", "auc_bounds", "average_precision_bounds", "auc_ci", "ks", "history", "by_group"),
    *("matrix", "counts"),
)


def answers(state):
    """The state's answers to the queries that need no argument, as lists of numbers or text."""
    found = {}
    for query in filter(partial(hasattr, state), _QUERIES):
        if query == "history" and isinstance(state, Monitor):
            continue  # the releases had none
        options = {"method": "delong"} if query == "auc_ci" else {}
        answer = getattr(state, query)(**options)
        for key, value in (answer if isinstance(answer, dict) else {"": answer}).items():
            values = np.ravel(value)
            plain = values if values.dtype.kind in "if" else np.array(list(map(str, values)))
            found[f"{query} {key}".strip()] = plain.tolist()
    return found


def results():
    """One of everything else that a program may have pickled, and that the first release had."""
    rows = [0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]
    acc = BinaryAccumulator().update(*rows)
    return [
        *(acc.auc_bounds(), acc.auc_ci(method="delong"), acc.confusion(0.5), acc.calibration()),
        *(acc.roc_curve(), acc.pr_curve(), streamauc.delong_test(*rows, [1, 2, 3, 2])),
        *(alerts.AucBelow(0.7), alerts.AucDrop(acc), alerts.NoLabels(60, name="quiet")),
        alerts.MetricBelow("recall", 0.5, threshold=0.7),
        alerts.AlertEvent("quiet", "firing", 61.0, 60.0, 0.0, "quiet is firing"),
        *(streamauc.NoThresholdError("a"), streamauc.SavedStateError("b")),
        *(streamauc.WideBoundsWarning("c"), streamauc.UndefinedMetricWarning("d")),
        streamauc.EvictionWarning("e"),
    ]


def later_results():
    """Those that came with format 2."""
    acc = BinaryAccumulator().update([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
    scores = ScoreAccumulator().update([0.1, 0.4, 0.7])
    return [
        *(acc.buckets(), scores.drift(acc), scores.expected(acc)),
        *(streamauc.Estimate(0.5, 0.1, 0.3, 0.7), streamauc.Difference(0.2, 0.1, 0, 0.4, 0.05)),
        *(alerts.ScoreDrift(), alerts.ExpectedAucBelow(0.7), alerts.ChallengerBetter("b", "a")),
        streamauc.InputError("f"),
    ]


def adapters():
    """Metrics of torchmetrics, and one of Transformers, each halfway through an evaluation."""
    import torch

    from streamauc.integrations import torchmetrics, transformers

    scores, labels = torch.tensor([[0.8, 0.2], [0.7, 0.3], [0.4, 0.6]]), torch.tensor([0, 1, 0])
    binary, multiclass = torchmetrics.BinaryAUROC(), torchmetrics.MulticlassAUROC(2)
    binary.update(scores[:, 1], labels)
    multiclass.update(scores, labels)
    compute = transformers.ComputeMetrics()
    compute(SimpleNamespace(predictions=scores.numpy(), label_ids=labels.numpy()), False)
    return [binary, multiclass, compute]


def _state_dicts():
    metrics = adapters()[:2]
    for metric in metrics:
        metric.persistent(True)
    return [{key: value.numpy() for key, value in each.state_dict().items()} for each in metrics]


#: A log for `watch`: six rows, and then two predictions that wait for their labels.
WATCHED = [
    *({"id": i, "score": i / 8, "label": int(i in (2, 4, 5)), "time": i} for i in range(6)),
    *({"id": i, "score": i / 8, "time": i} for i in (6, 7)),
]
WATCH_FLAGS = ["--span", "1h", "--min-auc", "0.6", "--no-follow", "--checkpoint", "watch.sauc"]


def _watch_checkpoint():
    with tempfile.TemporaryDirectory() as folder:
        lines = "".join(json.dumps(event) + "\n" for event in WATCHED)
        command = [sys.executable, "-m", "streamauc", "watch", "-", *WATCH_FLAGS]
        subprocess.run(command, cwd=folder, input=lines, text=True, check=True)
        return (Path(folder) / "watch.sauc").read_bytes()


def _add_fixtures(release):
    def add(name, data):
        path = FIXTURES / f"{release}-{name}"
        if not path.exists():
            path.write_bytes(data)

    lines = []
    for name, recipe in RECIPES.items():
        state = recipe().made()
        add(f"{name}.sauc", state.to_bytes())
        add(f"{name}.pickle", pickle.dumps(state, 4))
        if not (FIXTURES / f"{release}-{name}.checkpoint").exists():
            state.save(FIXTURES / f"{release}-{name}.checkpoint", position=POSITION)
        lines.append(f"{json.dumps(name)}: {json.dumps(answers(state))}")
    add("answers.json", ("{" + "\n,".join(lines) + "}\n").encode())
    add("results.pickle", pickle.dumps(results() + later_results(), 4))
    add("adapters.pickle", pickle.dumps(adapters(), 4))
    add("state-dicts.pickle", pickle.dumps(_state_dicts(), 4))
    add("watch.checkpoint", _watch_checkpoint())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    _add_fixtures(sys.argv[1])
