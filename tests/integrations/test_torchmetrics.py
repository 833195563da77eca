"""Our torchmetrics classes take the arguments of the stock ones, and give their results."""

import inspect
import math
import pickle

import families
import numpy as np
import pytest
from processes import ROOT, output
from sklearn.metrics import roc_auc_score

from streamauc import UndefinedMetricWarning, WideBoundsWarning

ours = pytest.importorskip("streamauc.integrations.torchmetrics")
torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")
stock = torchmetrics.classification
IS_OLD = tuple(map(int, torchmetrics.__version__.split(".")[:2])) < (1, 9)

OUR_NAMES = [name for name in ours.__all__ if "streamauc" in getattr(ours, name).__module__]
#: The arguments that every class of a task needs.
TASKS = {"Binary": {}, "Multiclass": {"num_classes": 3}, "Multilabel": {"num_labels": 3}}
LIMITS = {
    "RecallAtFixedPrecision": "min_precision",
    "PrecisionAtFixedRecall": "min_recall",
    "SensitivityAtSpecificity": "min_specificity",
    "SpecificityAtSensitivity": "min_sensitivity",
}
AVERAGES = {
    "Binary": [],
    "Multiclass": ["weighted", "none"],
    "Multilabel": ["weighted", "none", "micro"],
}


def cases_of(task):
    """Yield the name of each metric of a task, with each set of options to try."""
    for metric in ("AUROC", "AveragePrecision"):
        yield metric, {}
        for average in AVERAGES[task]:
            yield metric, {"average": average}
    if task == "Binary":
        yield "AUROC", {"max_fpr": 0.3}

    for metric in ("ROC", "PrecisionRecallCurve", "EER"):
        yield metric, {}
        if task == "Multiclass":
            yield metric, {"average": "micro"}
            yield metric, {"average": "macro"}
    for metric in ("ROC", "PrecisionRecallCurve"):
        yield metric, {"thresholds": 7}
        if task == "Multiclass":  # With thresholds, torchmetrics fails on a micro average.
            yield metric, {"thresholds": 7, "average": "macro"}

    yield "LogAUC", {}
    if task == "Binary":
        yield "LogAUC", {"fpr_range": (0.07, 0.8)}
    else:
        yield "LogAUC", {"fpr_range": (0.07, 0.8), "average": "macro"}

    for metric, argument in LIMITS.items():
        for limit in (0.0, 0.5, 0.75, 1.0):
            yield metric, {argument: limit}
    if task != "Multilabel":
        for norm in ("l1", "l2", "max"):
            yield "CalibrationError", {"norm": norm, "n_bins": 10}


CASES = [
    (task + metric, TASKS[task] | options) for task in TASKS for metric, options in cases_of(task)
]
#: torchmetrics' LogAUC depends on an unstable sort, so ours has an oracle in a file of its own.
CASES_AS_STOCK = [(name, options) for name, options in CASES if "LogAUC" not in name]
#: One set of options for each class.
OPTIONS = dict(CASES)


def batch(name, seed=0, extra_axes=(), ties=False):
    """Return scores and labels for the task that `name` begins with. Some labels are -1."""
    generator = torch.Generator().manual_seed(seed)
    preds = torch.rand(60, 3, *extra_axes, generator=generator)
    if ties:
        preds = (preds * 10).round() / 10
    if name.startswith("Multiclass"):
        return preds, torch.randint(-1, 3, preds.shape, generator=generator)[:, 0]
    target = torch.randint(-1, 2, preds.shape, generator=generator)
    if name.startswith("Binary"):
        return preds[:, 0], target[:, 0]
    return preds, target


def stock_class(name):
    if not hasattr(stock, name):
        pytest.skip(f"this version of torchmetrics has no {name}")
    return getattr(stock, name)


def skip_if_stock_has_no_nan(name, options):
    """Skip a result for which torchmetrics has NaN, as we do, only from version 1.9."""
    has_gaps = "RecallAtFixedPrecision" in name or ("Curve" in name and "thresholds" in options)
    if has_gaps and IS_OLD:
        pytest.skip("this version of torchmetrics gives 0 or 1e6 for what is undefined")


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, equal_nan=True)


@pytest.mark.filterwarnings("ignore:the scores seem reversed")
@pytest.mark.parametrize(("name", "options"), CASES_AS_STOCK, ids=str)
def test_changing_the_import_gives_the_same_results(name, options):
    skip_if_stock_has_no_nan(name, options)
    metric = getattr(ours, name)(**options, ignore_index=-1)
    peer = stock_class(name)(**options, ignore_index=-1)
    assert isinstance(metric, torchmetrics.Metric)
    assert metric.higher_is_better == peer.higher_is_better
    for extra_axes, ties in [((), False), ((), True), ((3,), False), ((2, 4), True)]:
        first = batch(name, 0, extra_axes, ties)
        second = batch(name, 1, extra_axes, ties)
        assert_same(metric(*first), peer(*first))
        metric.update(*second)
        peer.update(*second)
        assert_same(metric.compute(), peer.compute())
        metric.reset()
        peer.reset()


@pytest.mark.filterwarnings("ignore:the scores seem reversed")
@pytest.mark.parametrize(("name", "options"), CASES[::3], ids=str)
def test_weights_count_as_repeated_rows(name, options):
    preds, target = batch(name, seed=2, ties=True)
    times = torch.arange(60) % 4
    weighted = getattr(ours, name)(**options, ignore_index=-1)
    repeated = getattr(ours, name)(**options, ignore_index=-1)
    expected = repeated(preds.repeat_interleave(times, 0), target.repeat_interleave(times, 0))
    assert_same(weighted(preds, target, sample_weight=times), expected)
    assert_same(weighted.compute(), expected)


def test_every_name_is_there_and_none_of_the_stock_ones_keeps_rows():
    assert set(ours.__all__) == {*stock.__all__, *OPTIONS, "EER", "LogAUC", "GroupedAUROC"}
    required = {"beta": 2.0, "num_classes": 3, "num_labels": 3, "num_groups": 3}
    for name in set(stock.__all__) - set(OUR_NAMES):
        cls = getattr(ours, name)
        assert cls is getattr(stock, name)
        if name.startswith(tuple(TASKS)):
            accepted = inspect.signature(cls.__init__).parameters
            metric = cls(**{key: value for key, value in required.items() if key in accepted})
            assert {type(state) for state in metric.metric_state.values()} == {torch.Tensor}, name
    with pytest.raises(AttributeError, match="Nothing"):
        _ = ours.Nothing


def positional_arguments(cls):
    constructor = cls.__init__ if cls.__name__.startswith(tuple(TASKS)) else cls.__new__
    _, *parameters = inspect.signature(constructor).parameters.values()
    return [(p.name, p.default) for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]


@pytest.mark.parametrize("name", sorted(set(OUR_NAMES) - {"GroupedAUROC"}))
def test_positional_arguments_come_in_torchmetrics_order(name):
    found = positional_arguments(getattr(ours, name))
    expected = positional_arguments(stock_class(name))
    if IS_OLD:
        found = [argument for argument in found if argument != ("normalization", "sigmoid")]
    assert found == expected


@pytest.mark.parametrize("name", [name for name in OUR_NAMES if f"Binary{name}" in OUR_NAMES])
def test_a_class_with_no_task_in_its_name_makes_that_of_the_task_given(name):
    skip_if_stock_has_no_nan(name, {})
    limit = {LIMITS[name]: 0.5} if name in LIMITS else {}
    for task, required in TASKS.items():
        if task + name == "MultilabelCalibrationError":
            continue
        options = required | limit | {"ignore_index": -1}
        metric = getattr(ours, name)(task.lower(), **options, max_buckets=999)
        peer = stock_class(name)(task.lower(), **options)
        assert type(metric) is getattr(ours, task + name)
        assert metric.accumulator.max_buckets == 999
        if name != "LogAUC":
            assert_same(metric(*batch(task)), peer(*batch(task)))
    with pytest.raises(ValueError, match="needs num_classes"):
        getattr(ours, name)("multiclass", **limit)


@pytest.mark.parametrize("name", [*OPTIONS, "GroupedAUROC"])
def test_a_metric_pickles_under_its_public_name(name):
    metric = getattr(ours, name)(**OPTIONS.get(name, {}))
    pickled = pickle.dumps(metric, protocol=2)
    assert f"streamauc.integrations.torchmetrics\n{name}\n".encode() in pickled
    # This is the only private name in it, so the other private classes are free to move.
    assert pickled.count(b"streamauc.integrations._") == 1
    assert b"streamauc.integrations._torchmetrics.shared_rows\nSharedRows\n" in pickled
    assert type(pickle.loads(pickled)) is type(metric)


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
    skip_if_stock_has_no_nan(name, options)
    preds, target = batch(name)
    logits = preds * 8 - 4
    target = target.abs()
    expected = getattr(stock, name)(**options)(logits, target)
    assert_same(getattr(ours, name)(**options, from_logits=True)(logits, target), expected)
    assert_same(getattr(ours, name)(**options)(logits, target), expected)


def test_logits_that_all_lie_near_0_are_not_taken_for_rounded_probabilities():
    logits = torch.tensor([-1e-6, 1e-6])
    _, threshold = ours.BinaryRecallAtFixedPrecision(1.0)(logits, torch.tensor([0, 1]))
    assert threshold.item() == pytest.approx(0.5, abs=1e-5)


def test_thresholds_can_stay_as_they_are_and_keep_their_precision():
    preds = torch.tensor([700.1, 700.1 + 1e-9], dtype=torch.float64)
    metric = ours.BinaryRecallAtFixedPrecision(1.0, from_logits=False)
    recall, threshold = metric(preds, torch.tensor([0, 1]))
    assert recall.item() == 1
    assert threshold.item() == preds[1].item()


def test_a_specificity_of_exactly_the_limit_is_accepted():
    preds = torch.tensor([0.1] * 9 + [0.9, 0.5])
    target = torch.tensor([0] * 10 + [1])
    sensitivity, _ = ours.BinarySensitivityAtSpecificity(0.9)(preds, target)
    assert sensitivity == 1


NAN = math.nan


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("BinaryAUROC", {}, NAN),
        ("BinaryAveragePrecision", {}, NAN),
        ("BinaryEER", {}, NAN),
        ("BinaryLogAUC", {}, NAN),
        ("BinaryCalibrationError", {}, NAN),
        *((f"Binary{name}", {limit: 0.5}, [NAN, NAN]) for name, limit in LIMITS.items()),
        # torchmetrics turns a curve of one point into numbers.
        ("BinaryROC", {}, [NAN, NAN, 1]),
        ("BinaryROC", {"thresholds": 2}, [[NAN, NAN], [NAN, NAN], [1, 0]]),
        # A precision-recall curve ends with a further point, whose precision is 1.
        ("BinaryPrecisionRecallCurve", {}, [1, NAN, []]),
        ("BinaryPrecisionRecallCurve", {"thresholds": 2}, [[NAN, NAN, 1], [NAN, NAN, 0], [0, 1]]),
    ],
    ids=str,
)
def test_without_rows_every_rate_is_nan(name, options, expected):
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        result = getattr(ours, name)(**options).compute()
    assert "before the ``update``" in str(caught[0].message)
    found = [part.tolist() for part in result] if isinstance(result, tuple) else result.item()
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("name", ["MulticlassEER", "MulticlassROC"])
def test_a_class_without_rows_is_left_out_of_an_average(name):
    preds, target = batch(name)
    with pytest.warns(UndefinedMetricWarning):
        mean = getattr(ours, name)(3, average="macro")(preds, target % 2)
    assert_same(mean, stock_class(name)(2, average="macro")(preds[:, :2], target % 2))


def test_a_class_without_rows_has_no_equal_error_rate():
    preds, target = batch("Multiclass")
    with pytest.warns(UndefinedMetricWarning):
        rates = ours.MulticlassEER(3)(preds, target % 2)
    assert rates.isnan().tolist() == [False, False, True]


@pytest.mark.parametrize("name", [name for name in OPTIONS if "Calibration" not in name])
def test_an_undefined_batch_warns_against_logging_the_values_of_batches(name):
    preds, target = batch(name)
    metric = getattr(ours, name)(**OPTIONS[name])
    with pytest.warns(UndefinedMetricWarning) as of_batches:  # noqa: PT031
        metric(preds, torch.zeros_like(target))
        metric(preds[:9], torch.zeros_like(target[:9]))
    with pytest.warns(UndefinedMetricWarning) as of_epoch:
        metric.compute()

    first, second, last = (str(warning.message) for warning in [*of_batches, *of_epoch])
    assert first == second
    assert first.startswith(f"{name} of this batch is undefined")
    assert "self.log_dict(metrics(preds, target), on_epoch=True)" in first
    assert "no positive" in last
    assert "batch" not in last
    assert "pos_label" not in first + last


def test_a_function_and_the_grouped_auc_give_that_warning_too():
    preds = torch.tensor([0.2, 0.7])
    with pytest.warns(UndefinedMetricWarning, match="no negative rows. Logging each batch's"):
        assert ours.functional.binary_auroc(preds, torch.tensor([1, 1])).isnan()
    with pytest.warns(UndefinedMetricWarning, match="no group has both .* Logging each batch's"):
        assert ours.GroupedAUROC()(preds, torch.tensor([0, 1]), ["a", "b"]).isnan()


def test_the_warning_for_all_rows_names_the_classes_that_lack_some():
    metric = ours.MulticlassAUROC(20)
    metric.update(torch.eye(20)[:2], torch.tensor([0, 1]))
    with pytest.warns(UndefinedMetricWarning, match=r"\(2, 3, .*, 11 and more\)"):
        assert metric.compute() == 1


def test_a_result_that_is_defined_without_some_rows_does_not_warn():
    preds = torch.tensor([[0.9, 0.1], [0.4, 0.2]])
    assert ours.BinaryAveragePrecision()(preds[0], torch.tensor([1, 1])) == 1
    assert ours.BinaryCalibrationError()(preds[0], torch.tensor([0, 0])) == pytest.approx(0.5)
    assert ours.MultilabelAUROC(2, "micro")(preds, torch.tensor([[1, 0], [0, 0]])) == 1


@pytest.fixture(scope="module")
def many_rows():
    generator = torch.Generator().manual_seed(0)
    target = torch.randint(0, 2, (200_000,), generator=generator)
    preds = (torch.randn(200_000, generator=generator) + target).sigmoid()
    return preds, target


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("BinaryLogAUC", {}),
        ("BinaryEER", {}),
        ("BinaryCalibrationError", {}),
        ("BinarySpecificityAtSensitivity", {"min_sensitivity": 0.77}),
        ("BinaryRecallAtFixedPrecision", {"min_precision": 0.9}),
    ],
)
def test_past_the_budget_a_value_is_close_or_warns(name, options, many_rows):
    cls = getattr(ours, name)
    exact = cls(**options, max_buckets=None)(*many_rows)
    bounded = cls(**options)
    torch.testing.assert_close(bounded(*many_rows), exact, atol=2e-4, rtol=0)
    assert not bounded.accumulator.exact
    with pytest.warns(WideBoundsWarning, match="raise max_buckets"):
        cls(**options, max_buckets=4)(*many_rows)


@pytest.mark.parametrize(
    ("name", "arguments"), [("BinaryAUROC", []), ("MultilabelAUROC", [1]), ("GroupedAUROC", [])]
)
def test_crowded_scores_need_no_option(name, arguments):
    y, scores = families.draw("needle", 200_000)
    metric = getattr(ours, name)(*arguments)
    groups = {"groups": torch.zeros(len(y), dtype=int)} if name == "GroupedAUROC" else {}
    metric.update(torch.tensor(scores[:, None]), torch.tensor(y[:, None]), **groups)
    assert metric.compute().item() == pytest.approx(roc_auc_score(y, scores), abs=1e-4)


def test_the_grouped_auc_is_the_mean_over_users():
    preds, target = batch("Binary")
    target = target.abs()
    users = torch.arange(60) % 7 // 3
    by_user = [roc_auc_score(target[users == user], preds[users == user]) for user in range(3)]
    assert ours.GroupedAUROC()(preds, target, users) == pytest.approx(np.mean(by_user))

    both = torchmetrics.MetricCollection([ours.GroupedAUROC("weighted"), ours.BinaryAUROC()])
    for rows in (slice(20), slice(20, None)):
        both.update(preds[rows], target[rows], groups=users[rows])
    assert both.compute() == {
        "GroupedAUROC": pytest.approx(np.average(by_user, weights=users.bincount())),
        "BinaryAUROC": pytest.approx(roc_auc_score(target, preds)),
    }


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("AUROC", {"task": "ranking"}, "task must be"),
        ("BinaryLogAUC", {"fpr_range": (0.0, 0.1)}, "fpr_range"),
        ("BinaryROC", {"thresholds": 1}, "thresholds"),
        ("MulticlassROC", {"num_classes": 3, "average": "weighted"}, "average"),
        ("BinaryPrecisionAtFixedRecall", {"min_recall": 90}, "min_recall"),
        ("BinaryAUROC", {"bins": 3}, "bins"),
    ],
)
def test_a_bad_argument_is_named(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(ours, name)(**options)


@pytest.mark.parametrize(
    ("preds", "target", "cause"),
    [
        (3 * torch.eye(2), [0, 1], "pass softmax=True"),
        (torch.eye(2), [1, 2], "classes from 0 to 1"),
        (torch.eye(2), [0, NAN], "classes from 0 to 1"),
        (torch.eye(3), [0, 1, 1], "preds has shape"),
    ],
)
def test_the_multiclass_calibration_error_refuses_a_bad_batch(preds, target, cause):
    metric = ours.MulticlassCalibrationError(2, softmax=False)
    with pytest.raises(ValueError, match=cause):
        metric.update(preds, torch.tensor(target))


@pytest.fixture
def ax():
    figure = pytest.importorskip("matplotlib.figure")
    return figure.Figure().subplots()


@pytest.mark.parametrize(
    ("name", "options", "xlabel", "across"),
    [
        ("BinaryROC", {}, "False positive rate", 0),
        ("MulticlassPrecisionRecallCurve", {"num_classes": 3}, "Recall", 1),
    ],
)
def test_a_curve_is_plotted_with_its_area(name, options, xlabel, across, ax):
    metric = getattr(ours, name)(**options, ignore_index=-1)
    metric.update(*batch(name))
    metric.plot(score=True, ax=ax)
    expected = metric.compute()[across]
    if isinstance(expected, list):
        expected = expected[0]
    assert ax.get_xlabel() == xlabel
    assert ax.lines[0].get_xdata().tolist() == expected.tolist()
    assert "AUC=" in ax.get_legend().get_texts()[0].get_text()


@pytest.mark.parametrize("name", ["BinaryEER", "BinaryPrecisionAtFixedRecall"])
def test_a_value_is_plotted_as_one_point(name, ax):
    metric = getattr(ours, name)(**OPTIONS[name], ignore_index=-1)
    metric.update(*batch(name))
    metric.plot(ax=ax)
    assert len(ax.lines) == 1


class ModelWithMetrics(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.auc = ours.BinaryAUROC()
        self.others = torch.nn.ModuleList(getattr(ours, name)(**OPTIONS[name]) for name in OPTIONS)

    def forward(self, x):
        return x.sigmoid()


@pytest.mark.slow
def test_a_step_that_uses_a_metric_can_be_compiled():
    model = ModelWithMetrics()

    @torch.compile(backend="eager")
    def step(x, y):
        model.auc.update(model(x), y)
        return model.auc(model(x), y) + model.auc.compute()

    assert step(torch.tensor([0.0, 1, 2]), torch.tensor([0, 1, 0])) == 1
    assert model.auc.accumulator.n == 6


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # torch.jit is deprecated.
def test_a_model_that_holds_metrics_can_be_scripted():
    x = torch.tensor([0.0, 1, 2])
    assert torch.jit.script(ModelWithMetrics())(x).tolist() == x.sigmoid().tolist()


@pytest.mark.slow
def test_lightning_on_two_processes_logs_checkpoints_and_resumes(tmp_path):
    pytest.importorskip("lightning")
    assert "passed" in output("tests/scripts/lightning_run.py", tmp_path)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # Lightning has advice on workers and more.
def test_in_lightning_the_warning_names_the_cure_for_an_epoch_of_nan(tmp_path):
    lightning = pytest.importorskip("lightning")
    target = (torch.arange(1000) % 50 == 0).long()
    logits = torch.randn(1000, generator=torch.Generator().manual_seed(0)) + 2 * target

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.wrong = torchmetrics.MetricCollection({"wrong": ours.BinaryAUROC()})
            self.right = torchmetrics.MetricCollection({"right": ours.BinaryAUROC()})

        def validation_step(self, rows, index):
            self.log_dict(self.wrong(*rows), on_epoch=True)
            self.right.update(*rows)
            self.log_dict(self.right)

    trainer = lightning.Trainer(
        accelerator="cpu", logger=False, enable_progress_bar=False, default_root_dir=tmp_path
    )
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(logits, target), 32)
    with pytest.warns(UndefinedMetricWarning, match="log the metric objects themselves"):
        (logged,) = trainer.validate(Model(), loader, verbose=False)
    assert math.isnan(logged["wrong"])
    assert logged["right"] == pytest.approx(roc_auc_score(target, logits))


@pytest.mark.slow
def test_the_lightning_example(tmp_path):
    pytest.importorskip("lightning")
    assert "best val_auc 0.9" in output(ROOT / "examples/lightning_module.py", cwd=tmp_path)
