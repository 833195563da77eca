import inspect
import io
import warnings

import families
import numpy as np
import pytest
from processes import ROOT, output
from sklearn.metrics import roc_auc_score

from streamauc import UndefinedMetricWarning, WideBoundsWarning

ours = pytest.importorskip("streamauc.integrations.torchmetrics")
torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")
theirs = torchmetrics.classification

OURS = [name for name in ours.__all__ if "streamauc" in getattr(ours, name).__module__]
TASKS = {"Binary": {}, "Multiclass": {"num_classes": 3}, "Multilabel": {"num_labels": 3}}
LOGITS = torch.eye(2) * 3, torch.arange(2)
LIMITS = {
    "RecallAtFixedPrecision": "min_precision",
    "PrecisionAtFixedRecall": "min_recall",
    "SensitivityAtSpecificity": "min_specificity",
    "SpecificityAtSensitivity": "min_sensitivity",
}


def cases():
    yield "BinaryAUROC", {"max_fpr": 0.3}
    for task, count in TASKS.items():
        several = task != "Binary"
        for metric in ("AUROC", "AveragePrecision"):
            averages = ["macro", "weighted", "none", *["micro"] * (task == "Multilabel")]
            for options in [{"average": average} for average in averages] if several else [{}]:
                yield task + metric, count | options
        for metric in ("ROC", "PrecisionRecallCurve", "EER"):
            for average in (None, "micro", "macro") if task == "Multiclass" else [None]:
                options = count | ({"average": average} if average else {})
                yield task + metric, options
                if metric != "EER" and average != "micro":  # which fails in torchmetrics
                    yield task + metric, options | {"thresholds": 7}
        for options in ({}, {"fpr_range": (0.07, 0.8)} | ({"average": "macro"} if several else {})):
            yield f"{task}LogAUC", count | options
        for metric, name in LIMITS.items():
            for limit in (0.0, 0.5, 0.75, 1.0):
                yield task + metric, count | {name: limit}
        for norm in ("l1", "l2", "max") if task != "Multilabel" else ():
            yield f"{task}CalibrationError", count | {"norm": norm, "n_bins": 10}


def batch(name, seed, extra=(), ties=False):
    generator = torch.Generator().manual_seed(seed)
    preds = torch.rand(60, 3, *extra, generator=generator)
    target = torch.randint(-1, 3 if "class" in name else 2, preds.shape, generator=generator)
    preds = (preds * 10).round() / 10 if ties else preds
    if "Binary" in name:
        return preds[:, 0], target[:, 0]
    return preds, target[:, 0] if "class" in name else target


def same(mine, peer):
    torch.testing.assert_close(mine, peer, equal_nan=True)


@pytest.mark.filterwarnings("ignore:the scores seem reversed")
@pytest.mark.parametrize(("name", "options"), list(cases()), ids=str)
def test_changing_the_import_gives_the_same_results(name, options):
    mine = getattr(ours, name)(**options, ignore_index=-1)
    peer = getattr(theirs, name)(**options, ignore_index=-1)
    assert isinstance(mine, torchmetrics.Metric)
    assert mine.higher_is_better == peer.higher_is_better
    for form in [((), False), ((), True), ((3,), False), ((2, 4), True)]:
        same(mine(*batch(name, 0, *form)), peer(*batch(name, 0, *form)))
        for metric in (mine, peer):
            metric.update(*batch(name, 1, *form))
        same(mine.compute(), peer.compute())
        mine.reset()
        peer.reset()


@pytest.mark.filterwarnings("ignore:the scores seem reversed")
@pytest.mark.parametrize(("name", "options"), list(cases())[::3], ids=str)
def test_weights_count_as_repeated_rows(name, options):
    preds, target = batch(name, 2, ties=True)
    times = torch.arange(60) % 4
    weighed, repeated = (getattr(ours, name)(**options, ignore_index=-1) for _ in range(2))
    expected = repeated(preds.repeat_interleave(times, 0), target.repeat_interleave(times, 0))
    same(weighed(preds, target, sample_weight=times), expected)
    same(weighed.compute(), expected)


def test_every_name_is_there_and_none_of_the_stock_ones_keeps_rows():
    assert set(ours.__all__) == {*theirs.__all__, "GroupedAUROC"}
    for name in set(theirs.__all__) - set(OURS):
        assert getattr(ours, name) is getattr(theirs, name)
        if name.startswith(tuple(TASKS)):
            needed = {"beta": 2.0, "num_classes": 3, "num_labels": 3, "num_groups": 3}
            taken = inspect.signature(getattr(ours, name).__init__).parameters
            metric = getattr(ours, name)(**{key: needed[key] for key in needed.keys() & taken})
            assert all(map(torch.is_tensor, metric.metric_state.values())), name
    with pytest.raises(AttributeError, match="Nothing"):
        _ = ours.Nothing


@pytest.mark.parametrize("name", sorted(set(OURS) - {"GroupedAUROC"}))
def test_positional_arguments_come_in_torchmetrics_order(name):
    def positional(module):
        kind = getattr(module, name)
        constructor = kind.__init__ if name.startswith(tuple(TASKS)) else kind.__new__
        _, *parameters = inspect.signature(constructor).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]

    assert positional(ours) == positional(theirs)


@pytest.mark.parametrize("name", [name for name in OURS if f"Binary{name}" in OURS])
def test_a_front_class_makes_the_class_of_its_task(name):
    for task, count in list(TASKS.items())[: 2 if name == "CalibrationError" else 3]:
        options = count | ({LIMITS[name]: 0.5} if name in LIMITS else {}) | {"ignore_index": -1}
        mine = getattr(ours, name)(task.lower(), **options, max_buckets=999)
        assert (type(mine), mine.accumulator.max_buckets) == (getattr(ours, task + name), 999)
        same(mine(*batch(task, 0)), getattr(theirs, name)(task.lower(), **options)(*batch(task, 0)))
    with pytest.raises(ValueError, match="needs num_classes"):
        getattr(ours, name)("multiclass", **({LIMITS[name]: 0.5} if name in LIMITS else {}))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("BinaryROC", {}),
        ("BinaryPrecisionRecallCurve", {"thresholds": 9}),
        ("MultilabelRecallAtFixedPrecision", {"num_labels": 3, "min_precision": 0.5}),
        ("BinaryCalibrationError", {}),
    ],
)
def test_logits_are_reported_as_probabilities(name, options):
    preds, target = batch(name, 0)
    rows = preds * 8 - 4, target.abs()
    expected = getattr(theirs, name)(**options)(*rows)
    same(getattr(ours, name)(**options, from_logits=True)(*rows), expected)
    same(getattr(ours, name)(**options)(*rows), expected)


def test_thresholds_can_stay_as_they_are_in_their_own_precision():
    preds = torch.tensor([700.1, 700.1 + 1e-9], dtype=torch.float64)
    metric = ours.BinaryRecallAtFixedPrecision(1.0, from_logits=False)
    assert [own.item() for own in metric(preds, torch.tensor([0, 1]))] == [1, preds[1].item()]


@pytest.mark.parametrize(
    ("name", "options"), [c for c in cases() if "Binary" in c[0]][::2], ids=str
)
def test_without_rows_nothing_is_a_number(name, options):
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        value = getattr(ours, name)(**options).compute()
    assert "before the ``update``" in str(caught[0].message)
    assert (value[1] if isinstance(value, tuple) else value).isnan().any() or "Curve" in name


def test_a_class_without_rows_is_left_out_of_an_average():
    preds, target = batch("Multiclass", 0)
    for name in ("MulticlassLogAUC", "MulticlassEER", "MulticlassROC"):
        with pytest.warns(UndefinedMetricWarning):
            mean = getattr(ours, name)(3, average="macro")(preds, target % 2)
        same(mean, getattr(theirs, name)(2, average="macro")(preds[:, :2], target % 2))
    with pytest.warns(UndefinedMetricWarning):
        assert ours.MulticlassEER(3)(preds, target % 2).isnan().tolist() == [False, False, True]


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: ours.BinaryLogAUC(**options),
        lambda **options: ours.BinaryEER(**options),
        lambda **options: ours.BinaryCalibrationError(**options),
        lambda **options: ours.BinarySpecificityAtSensitivity(0.77, **options),
        lambda **options: ours.BinaryRecallAtFixedPrecision(0.9, **options),
    ],
)
def test_past_the_budget_a_value_is_close_or_warns(make):
    generator = torch.Generator().manual_seed(0)
    target = torch.randint(0, 2, (200_000,), generator=generator)
    preds = (torch.randn(200_000, generator=generator) + target).sigmoid()
    close = make()
    expected = make(max_buckets=None)(preds, target)
    torch.testing.assert_close(close(preds, target), expected, atol=2e-4, rtol=0)
    assert not close.accumulator.exact
    with pytest.warns(WideBoundsWarning, match="raise max_buckets"):
        make(max_buckets=4)(preds, target)


def test_the_grouped_auc_is_the_mean_over_users():
    preds, target = batch("Binary", 0)
    target, users = target.abs(), torch.arange(60) % 7 // 3
    each = [roc_auc_score(target[users == user], preds[users == user]) for user in range(3)]
    assert ours.GroupedAUROC()(preds, target, users) == pytest.approx(np.mean(each))
    both = torchmetrics.MetricCollection([ours.GroupedAUROC("weighted"), ours.BinaryAUROC()])
    for part in (slice(20), slice(20, None)):
        both.update(preds[part], target[part], groups=users[part])
    assert both.compute() == {
        "GroupedAUROC": pytest.approx(np.average(each, weights=users.bincount())),
        "BinaryAUROC": pytest.approx(roc_auc_score(target, preds)),
    }


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ours.AUROC("ranking"), "task must be"),
        (lambda: ours.BinaryLogAUC((0.0, 0.1)), "fpr_range"),
        (lambda: ours.BinaryROC(thresholds=1), "thresholds"),
        (lambda: ours.MulticlassROC(3, average="weighted"), "average"),
        (lambda: ours.BinaryPrecisionAtFixedRecall(90), "min_recall"),
        (lambda: ours.BinaryAUROC(bins=3), "bins"),
        (lambda: ours.MulticlassCalibrationError(2, softmax=False)(*LOGITS), "softmax"),
        (lambda: ours.MulticlassCalibrationError(2)(torch.eye(2), torch.arange(1, 3)), "0 to 1"),
        (lambda: ours.MulticlassCalibrationError(3)(torch.eye(2), torch.arange(2)), "shape"),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_values_and_curves_can_be_plotted():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    for metric in (ours.BinaryROC(), ours.MulticlassPrecisionRecallCurve(3, ignore_index=-1)):
        preds, target = batch(type(metric).__name__, 0)
        metric.update(preds, target.abs())
        assert "AUC=" in metric.plot(score=True)[1].get_legend().get_texts()[0].get_text()
    for metric in (ours.BinaryEER(), ours.BinaryPrecisionAtFixedRecall(0.5)):
        metric.update(preds[:, 0], target.abs() % 2)
        assert len(metric.plot()[1].lines) == 1
    pyplot.close("all")


@pytest.mark.parametrize("name", ["BinaryAUROC", "MultilabelAUROC", "GroupedAUROC"])
def test_crowded_scores_need_no_option(name):
    y, scores = map(torch.tensor, families.draw("needle", 200_000))
    metric = ours.MultilabelAUROC(1) if "label" in name else getattr(ours, name)()
    groups = [torch.zeros(len(y), dtype=int)] if "Grouped" in name else []
    metric.update(scores[:, None], y[:, None], *groups)
    assert metric.compute().item() == pytest.approx(roc_auc_score(y, scores), abs=1e-4)


def test_a_model_that_holds_a_metric_can_be_compiled_and_scripted():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.auc = ours.BinaryAUROC()
            self.more = torch.nn.ModuleList(
                getattr(ours, name)(**own) for name, own in dict(cases()).items()
            )

        def forward(self, x):
            return x.sigmoid()

    def step(x, y):
        model.auc.update(model(x), y)
        return model.auc(model(x), y) + model.auc.compute()

    model, x = Model(), torch.tensor([0.0, 1, 2])
    assert torch.compile(step, backend="eager")(x, torch.tensor([0, 1, 0])) == 1
    assert model.auc.accumulator.n == 6
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch.jit is deprecated
        assert torch.jit.script(model)(x).tolist() == x.sigmoid().tolist()


def test_a_subclass_may_have_its_own_update_compute_and_states():
    def gini(base):
        class Gini(base):
            def __init__(self):
                super().__init__()
                self.add_state("seen", torch.tensor(0), "sum")

            def update(self, rows):
                super().update(rows[0], rows[1].abs())
                self.seen += len(rows[0])

            def compute(self):
                return 2 * super().compute() - 1, self.seen

        metric = Gini()
        values = [metric(batch("Binary", seed)) for seed in range(2)]
        metric.merge_state(metric.clone())
        return values, metric.compute()

    same(gini(ours.BinaryAUROC), gini(theirs.BinaryAUROC))


def test_rows_given_straight_to_the_accumulator_count():
    metric = ours.BinaryAUROC(thresholds=200, ignore_index=-1)
    same(metric.thresholds, theirs.BinaryAUROC(thresholds=200).thresholds)
    assert (metric.ignore_index, ours.MulticlassAUROC(2).average) == (-1, "macro")
    metric.accumulator.update([0, 1], [0.2, 0.3])
    assert metric.compute() is metric.compute() == 1
    metric.accumulator.reset().update([1, 0], [0.2, 0.3])
    assert metric.compute() == 0


def test_the_state_survives_half_precision_and_a_checkpoint():
    def model():
        return torch.nn.ModuleDict({"auc": ours.BinaryAUROC()})

    first, second, file = model(), model(), io.BytesIO()
    first.auc.update(torch.tensor([0.5, 0.50001, 0.50002]), torch.tensor([0, 1, 0]))
    assert first.half().to(torch.bfloat16).state_dict() == {}
    first.auc.persistent(True)
    torch.save(first.state_dict(), file)
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert second.auc.accumulator == first.auc.accumulator
    assert second.auc.accumulator.n_buckets == 3
    second.auc.merge_state(first.auc)
    assert (second.auc.compute(), second.auc.accumulator.n) == (0.5, 6)


def test_lightning_on_two_processes_logs_checkpoints_and_resumes(tmp_path):
    pytest.importorskip("lightning")
    assert "passed" in output("tests/scripts/lightning_run.py", tmp_path)


def test_the_lightning_example(tmp_path):
    pytest.importorskip("lightning")
    assert "best val_auc 0.9" in output(ROOT / "examples/lightning_module.py", cwd=tmp_path)
