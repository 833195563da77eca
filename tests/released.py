"""What a release offers, as files: its states, their answers, and its signatures and flags.

Run this with a release installed, and its format (v1, v2) as the argument, to add its fixtures.
Files that exist are never rewritten.
"""

import dataclasses
import importlib
import inspect
import json
import math
import pickle
import sys
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

import streamauc
from streamauc import BinaryAccumulator, alerts

FIXTURES = Path(__file__).parent / "format" / "fixtures"
POSITION = {"offset": 7}
MODULES = ["streamauc", "streamauc.alerts", "streamauc.plot"] + [
    f"streamauc.integrations.{name}"
    for name in (
        "dask",
        "kafka",
        "keras",
        "prometheus",
        "spark",
        "torch",
        "torchmetrics",
        "transformers",
    )
]


def _binary(name):
    """The rows and settings behind each fixture, from exact arithmetic alone."""
    k = np.arange(600)
    spread = [math.ldexp((-1) ** i * (1 + i % 7 / 7), (i * 37) % 1400 - 700) for i in range(300)]
    ceilings = [top * (1 - 2.0**-i) for top in (-1, 1, 100) for i in range(1, 51)]
    scores = np.array(spread + ceilings + [i / 149 for i in range(148)] + [-math.inf, math.inf])
    if name == "weighted":
        acc = BinaryAccumulator(max_buckets=None, pos_label="spam", ignore_label="?")
        return acc.update(np.array(["spam", "ham", "?"])[k[:60] % 3], scores[:60], k[:60] % 5 / 4)
    acc = BinaryAccumulator(max_buckets=300, thresholds=[0.9, 2])
    if name == "second-pass":
        acc = acc.update([0, 1, 1], [0.25, 0.75, 99]).second_pass()
    return acc.update(k % 3 == 0, scores)


def _other(name):
    k = np.arange(240)
    scores = np.stack([(k * 37 % 101) / 101, (k * 11 % 53) / 8 - 3, k % 4 / 4], axis=1)
    if name == "multiclass":
        acc = streamauc.MulticlassAccumulator(["c", "a", "b"], one_vs_one=True, max_buckets=24)
        return acc.update(np.array(["a", "b", "c"])[k % 3], scores)
    if name == "multilabel":
        acc = streamauc.MultilabelAccumulator(3, ignore_label=2, max_buckets=24, thresholds=[0.3])
        return acc.update((k[:, None] // [1, 2, 5]) % 3, scores)
    if name == "grouped":
        acc = streamauc.GroupedAccumulator(max_buckets=24, max_groups=50)
        return acc.update(k % 2, scores[:, 0], groups=np.minimum(k // 10, 5))
    return streamauc.ConfusionMatrix().update(k % 5, k % 7, k % 4 / 2)


def _live(name):
    k = np.arange(90)
    y, scores = k % 3 == 0, (k * 37 % 101) / 101
    if name == "sliding-window":
        return (
            streamauc.SlidingWindow(40)
            .update(y[:70], scores[:70], k[:70] % 4)
            .update(y[70:], scores[70:])
        )
    window = streamauc.TimeWindow(60, 10, delay=10, max_buckets=8, thresholds=[0.3])
    if name == "time-window":
        return window.update(y, scores, timestamp=k).update(1, 0.5, timestamp=0)
    baseline = BinaryAccumulator().update([0, 0, 1, 1], [1, 2, 3, 4])
    rules = [alerts.AucBelow(0.9, min_rows=2), alerts.AucDrop(baseline), alerts.NoLabels(99)]
    rules.append(alerts.MetricBelow("recall", 0.5, threshold=0.7))
    monitor = streamauc.Monitor(window, label_timeout=20, timeout_label=0, alerts=rules)
    for i in range(90):
        monitor.log_prediction([i, str(i), (i, "x")][i % 3], scores[i], timestamp=i)
        monitor.log_label(i + 3, 1)
    return monitor


def _variant(name):
    k = np.arange(240)
    y, scores = k % 2, np.stack([(k * 37 % 101) / 128, (k * 11 % 53) / 8 - 3], axis=1)
    if name == "grouped-second-pass":
        first = streamauc.GroupedAccumulator(max_buckets=8, pos_label=0)
        close = 0.75 + k * 37 % 101 * 2.0**-53
        rows = {"y_true": y, "y_score": close, "groups": np.array(list("abbbb"))[k % 5]}
        return first.update(**rows).second_pass().update(**rows)
    if name == "grouped-weighted":
        acc = streamauc.GroupedAccumulator(max_buckets=24)
        return acc.update(y, scores[:, 1], k % 4 / 2, groups=np.minimum(k // 10, 5))
    if name == "matrix-given":
        return streamauc.ConfusionMatrix([2, 0, 1], ignore_label=3).update(k % 4, k % 3)
    if name == "time-window-weighted":
        window = streamauc.TimeWindow(60, 20, max_buckets=None, pos_label=0, ignore_label=2)
        return window.update(k % 3, scores[:, 0], k % 4 / 2, timestamp=k)
    monitor = streamauc.Monitor(streamauc.SlidingWindow(20), label_timeout=15, max_pending=12)
    for i in range(90):
        monitor.log_prediction(i * 7 % 40, scores[i, 0], timestamp=i, sample_weight=i % 3 or None)
        monitor.log_label(i * 3 % 40, y[i * 5 // 3], timestamp=i - i % 4)
    return monitor


#: How to make each state of format 1 afresh, by the name of its fixture.
STATES = {
    **{f"binary-{name}": partial(_binary, name) for name in ("counts", "weighted", "second-pass")},
    **{name: partial(_other, name) for name in ("multiclass", "multilabel", "grouped", "matrix")},
    **{name: partial(_live, name) for name in ("sliding-window", "time-window", "monitor")},
    **{
        name: partial(_variant, name)
        for name in (
            *("grouped-second-pass", "grouped-weighted", "matrix-given"),
            *("time-window-weighted", "monitor-sliding"),
        )
    },
}


def _second_monitor(name, k, y, scores):
    options, keys = (
        {"label_timeout": 25, "max_skew": 5, "relabel": True},
        {"groups": (k % 2, k % 2)},
    )
    if name == "monitor-of-groups":
        y, scores, of = y > 0, scores[:, 0], streamauc.GroupedAccumulator()
        healthy, each = of.copy().update(y, -scores, **keys), {"per_group": True, "min_rows": 2}
        rules = alerts.ScoreDrift(on_fire=id, **each), alerts.AucDrop(healthy, **each)
        options |= {"reference": healthy, "alerts": [*rules, alerts.ExpectedAucBelow(0.2)]}
    elif name == "monitor-of-models":
        y, of = y > 0, streamauc.ComparisonAccumulator(["a", "b", "c"], folds=4)
        keys, options["alerts"] = {"clusters": k % 7}, [alerts.ChallengerBetter("b", "a")]
    else:
        of, keys = streamauc.MulticlassAccumulator(3), {}
    monitor = streamauc.Monitor(streamauc.TimeWindow(60, 30, of=of), **options)
    monitor.log_labels(k[:9], y[:9])
    monitor.log_predictions(k, scores, timestamp=k + 99 * (k % 29 == 28), **keys)
    monitor.log_labels(k[40:50], y[40:50])
    return monitor


def _second(name):
    k = np.arange(60)
    y, scores = k % 3, np.stack([(k * 37 % 101) / 101, (k * 11 % 53) / 8 - 3, k % 4 / 4], axis=1)
    if name == "window-of-groups":
        classes = streamauc.MulticlassAccumulator(3, max_buckets=8, ignore_label=[0.5, 7])
        window = streamauc.TimeWindow(20, 10, keep=20, of=streamauc.GroupedAccumulator(of=classes))
        return window.update(y, scores, groups=(k % 2, k % 4 // 3), timestamp=k).advance(65)
    if name == "window-of-matrices":
        window = streamauc.TimeWindow(60, 20, of=streamauc.ConfusionMatrix())
        return window.update(y, k % 4, timestamp=k)
    if name == "pinned-window":
        return (
            streamauc.TimeWindow(60, 20, max_buckets=8)
            .pin([0.3])
            .update(y > 0, scores[:, 0], timestamp=k)
        )
    if name == "adaptive":
        acc = BinaryAccumulator(max_buckets=24, adaptive=True).update(y > 0, scores[:, 1])
        return acc.copy().update(k % 4 == 0, 1.15 + scores[:, 0] * 2.0**-20)
    if name.endswith("comparison"):
        acc = streamauc.ComparisonAccumulator(["a", "b", "c"], folds=4, max_buckets=12)
        if name == "comparison":
            return acc.update(y > 0, scores, clusters=k % 11)
        return acc.update(
            y > 0, scores, 1 + k % 4 / 4, clusters=(k % 7, np.array(["x", "é"])[k % 2])
        )
    if name == "scores":
        return streamauc.ScoreAccumulator(max_buckets=12).update(scores[:, 1], 1 + k % 2)
    if name.startswith("monitor"):
        return _second_monitor(name, k, y, scores)
    if name == "tiny-weights":
        return BinaryAccumulator().update(y > 0, scores[:, 0], (1 + k % 2) * 2.0**-600)
    days = np.datetime64("2025-01-01") + k % 2
    ranges = pd.cut(k % 3, [-0.5, 1, math.inf])
    return streamauc.GroupedAccumulator().update(k % 5 < 2, scores[:, 0], groups=(days, ranges))


#: The same for states that need format 2.
STATES_2 = {
    name: partial(_second, name)
    for name in (
        *("window-of-groups", "window-of-matrices", "pinned-window"),
        *("tiny-weights", "keys", "adaptive", "comparison", "weighted-comparison"),
        *("scores", "monitor-of-groups", "monitor-of-models", "monitor-of-classes"),
    )
}

_QUERIES = (
    *("summary", "auc_bounds", "average_precision_bounds", "auc_ci", "ks", "history", "by_group"),
    *("matrix", "counts"),
)


def answers(state):
    """The state's answers to the queries that take no argument, as lists of numbers or text."""
    found = {}
    for query in filter(partial(hasattr, state), _QUERIES):
        answer = getattr(state, query)()
        for key, value in (answer if isinstance(answer, dict) else {"": answer}).items():
            values = np.ravel(value)
            plain = values if values.dtype.kind in "if" else np.array(list(map(str, values)))
            found[f"{query} {key}".strip()] = plain.tolist()
    return found


def results():
    """One of everything else that a program may have pickled."""
    rows = [0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]
    acc = BinaryAccumulator().update(*rows)
    return [
        *(acc.auc_bounds(), acc.auc_ci(), acc.confusion(0.5), acc.calibration()),
        *(acc.roc_curve(), acc.pr_curve(), streamauc.delong_test(*rows, [1, 2, 3, 2])),
        *(alerts.AucBelow(0.7), alerts.AucDrop(acc), alerts.NoLabels(60, name="quiet")),
        alerts.MetricBelow("recall", 0.5, threshold=0.7),
        alerts.AlertEvent("quiet", "firing", 61.0, 60.0, 0.0, "quiet is firing"),
        *(streamauc.NoThresholdError("a"), streamauc.SavedStateError("b")),
        *(streamauc.WideBoundsWarning("c"), streamauc.UndefinedMetricWarning("d")),
        streamauc.EvictionWarning("e"),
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


def _parameters(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def signatures(module):
    """Each public name's parameters; None for one that is not called."""
    found, module = {}, importlib.import_module(module)
    for name in module.__all__:
        value = getattr(module, name)
        found[name] = _parameters(value) if inspect.isfunction(value) else None
        for owner in reversed(value.__mro__) if inspect.isclass(value) else ():
            if not owner.__module__.startswith("streamauc"):
                continue
            fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
            found |= {f"{name}.{field.name}": None for field in fields}
            for member in vars(owner):
                if not member.startswith("_") or member in _SPECIAL:
                    inner = getattr(owner, member)
                    called = inspect.isfunction(inner)
                    found[f"{name}.{member}"] = _parameters(inner) if called else None
    return found


_SPECIAL = {
    f"__{name}__" for name in ["init", "call", "add", "radd", "len", "iter", "getitem", "contains"]
}


def flags():
    from streamauc._cli.commands import streamauc as group

    return {
        f"{name} {flag}": [option.multiple, option.required, getattr(option, "is_flag", False)]
        for name, command in group.commands.items()
        for option in command.params
        for flag in option.opts + option.secondary_opts
    }


def _add(name, data):
    if not (FIXTURES / name).exists():
        text = isinstance(data, dict) and "\n,".join(
            f"{json.dumps(key)}: {json.dumps(value)}" for key, value in data.items()
        )
        (FIXTURES / name).write_bytes(f"{{{text}}}\n".encode() if text else data)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    release = sys.argv[1]
    states = {name: make() for name, make in {"v1": STATES, "v2": STATES_2}[release].items()}
    for name, state in states.items():
        _add(f"{release}-{name}.sauc", state.to_bytes())
        _add(f"{release}-{name}.pickle", pickle.dumps(state, 4))
    _add(f"{release}-results.pickle", pickle.dumps(results(), 4))
    _add(f"{release}-adapters.pickle", pickle.dumps(adapters(), 4))
    _add(f"{release}-answers.json", {name: answers(state) for name, state in states.items()})
    names = {f"{m} {name}": value for m in MODULES for name, value in signatures(m).items()}
    _add(f"{release}-signatures.json", names)
    _add(f"{release}-flags.json", flags())
