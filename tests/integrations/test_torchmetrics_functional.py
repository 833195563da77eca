"""Changing the import works for torchmetrics' functions, and for each of its import paths."""

import importlib
import inspect
import pickle
import pydoc

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from streamauc._inputs import columns

ours = pytest.importorskip("streamauc.integrations.torchmetrics")
torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")
stock = torchmetrics.functional.classification
functional = ours.functional

pytestmark = pytest.mark.filterwarnings("ignore:the scores seem reversed")

OUR_NAMES = [
    name for name in functional.__all__ if "streamauc" in getattr(functional, name).__module__
]
#: The functions that take `task`, with the arguments that each needs. `logauc` has its own tests.
METRICS = {
    "auroc": {},
    "average_precision": {},
    "roc": {},
    "precision_recall_curve": {},
    "eer": {},
    "calibration_error": {},
    "recall_at_fixed_precision": {"min_precision": 0.25},
    "precision_at_fixed_recall": {"min_recall": 0.5},
    "sensitivity_at_specificity": {"min_specificity": 0.5},
    "specificity_at_sensitivity": {"min_sensitivity": 0.5},
}
TASKS = {"binary": {}, "multiclass": {"num_classes": 3}, "multilabel": {"num_labels": 3}}
CASES = [(task, name) for task in TASKS for name in METRICS]
CASES.remove(("multilabel", "calibration_error"))


def stock_function(name):
    if not hasattr(stock, name):
        pytest.skip(f"this version of torchmetrics has no {name}")
    return getattr(stock, name)


def batch(task):
    """Return logits and labels for a task. Some labels are -1."""
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(60, 3, generator=generator)
    if task == "multiclass":
        return logits, torch.randint(-1, 3, (60,), generator=generator)
    target = torch.randint(-1, 2, (60, 3), generator=generator)
    if task == "binary":
        return logits[:, 0], target[:, 0]
    return logits, target


def test_each_class_that_replaces_a_stock_one_has_a_function():
    classes = [name for name in ours.__all__ if "streamauc" in getattr(ours, name).__module__]
    expected = {name.lower() for name in classes} - {"groupedauroc"}
    assert {name.replace("_", "") for name in OUR_NAMES} == expected


def positional_arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return [(p.name, p.default) for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]


@pytest.mark.parametrize("name", OUR_NAMES)
def test_a_function_has_torchmetrics_arguments_and_pickles_by_name(name):
    function = getattr(functional, name)
    assert pickle.loads(pickle.dumps(function)) is function
    assert positional_arguments(function) == positional_arguments(stock_function(name))


@pytest.mark.parametrize("as_device", [False, True])
@pytest.mark.parametrize(("task", "name"), CASES)
def test_changing_the_import_gives_the_same_results(task, name, as_device, monkeypatch):
    monkeypatch.setattr(columns, "_CPU_IS_A_DEVICE", as_device)
    options = TASKS[task] | METRICS[name] | {"ignore_index": -1}
    logits, target = batch(task)
    for preds in (logits, logits.sigmoid()):
        for function, more in [(f"{task}_{name}", {}), (name, {"task": task})]:
            expected = stock_function(function)(preds, target, **options, **more)
            found = getattr(functional, function)(preds, target, **options, **more)
            torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("name", ["auroc", "roc", "precision_recall_curve", "eer"])
@pytest.mark.parametrize("task", TASKS)
def test_an_average_goes_to_the_tasks_that_take_one(task, name):
    options = TASKS[task] | {"task": task, "average": "macro", "ignore_index": -1}
    expected = stock_function(name)(*batch(task), **options)
    torch.testing.assert_close(getattr(functional, name)(*batch(task), **options), expected)


def test_a_function_is_exact_past_the_budget_of_a_class():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 100_000)
    scores = rng.random(100_000)
    fpr, _, _ = functional.roc(torch.tensor(scores), torch.tensor(y), "binary")
    np.testing.assert_allclose(fpr, roc_curve(y, scores, drop_intermediate=False)[0], rtol=1e-6)
    fpr, _, _ = functional.roc(torch.tensor(scores), torch.tensor(y), "binary", max_buckets=999)
    assert len(fpr) <= 1000


def test_a_function_takes_weights():
    preds, target = batch("binary")
    weights = torch.arange(60) % 4
    expected = roc_auc_score(target.abs(), preds, sample_weight=weights)
    found = functional.binary_auroc(preds, target.abs(), sample_weight=weights)
    assert found.item() == pytest.approx(expected)


@pytest.mark.parametrize("as_device", [False, True])
def test_a_function_refuses_a_bad_batch_at_once(as_device, monkeypatch):
    monkeypatch.setattr(columns, "_CPU_IS_A_DEVICE", as_device)
    with pytest.raises(ValueError, match="NaN"):
        functional.binary_auroc(torch.tensor([0.1, torch.nan, 0.3]), torch.tensor([0, 1, 1]))


@pytest.mark.parametrize(
    ("name", "options", "error", "cause"),
    [
        ("auroc", {}, TypeError, "auroc: missing a required argument: 'task'"),
        ("auroc", {"task": "multiclass"}, ValueError, "needs num_classes"),
        ("calibration_error", {"task": "multilabel"}, ValueError, "'binary' or 'multiclass'"),
        ("binary_auroc", {"bins": 3}, TypeError, "binary_auroc: .* 'bins'"),
    ],
)
def test_a_bad_argument_is_named(name, options, error, cause):
    with pytest.raises(error, match=cause):
        getattr(functional, name)(*batch("binary"), **options)


@pytest.mark.parametrize(
    ("path", "replaced", "passed_on"),
    [
        ("", "AUROC", "MetricCollection"),
        (".classification", "BinaryAUROC", "BinaryAccuracy"),
        (".functional", "auroc", "mean_squared_error"),
        (".functional.classification", "binary_auroc", "binary_accuracy"),
    ],
)
def test_each_import_path_of_torchmetrics_has_its_counterpart(path, replaced, passed_on):
    module = importlib.import_module(f"streamauc.integrations.torchmetrics{path}")
    peer = importlib.import_module(f"torchmetrics{path}")
    assert getattr(module, replaced).__module__.startswith("streamauc.")
    assert getattr(module, passed_on) is getattr(peer, passed_on)
    assert all(hasattr(module, name) for name in peer.__all__ if hasattr(peer, name))
    assert replaced in module.__all__
    assert replaced in dir(module)


def test_a_stock_module_with_the_replaced_metrics_is_not_passed_on():
    assert ours.wrappers is torchmetrics.wrappers
    assert not hasattr(ours.classification, "auroc")
    assert not hasattr(functional.classification, "recall_fixed_precision")


@pytest.mark.parametrize("name", ["roc", "precision_recall_curve"])
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_the_thresholds_of_a_curve_of_logits_give_that_curve_again(task, name):
    random = np.random.default_rng(0)
    shape = (50,) if task == "binary" else (50, 2)
    logits = torch.tensor(random.normal(0, 2, shape), dtype=torch.float32)
    labels = torch.tensor(random.integers(0, 2, 50))
    curve = getattr(functional, name)
    options = {"task": task, "num_classes": 2, "average": "micro"}
    whole = curve(logits, labels, **options)
    rising = whole[2].sort().values
    torch.testing.assert_close(curve(logits, labels, thresholds=rising, **options), whole)


def test_help_shows_the_functions_with_their_arguments():
    assert "binary_auroc(preds, target, max_fpr=None" in pydoc.plain(pydoc.render_doc(functional))


@pytest.mark.slow
def test_a_step_that_calls_a_function_can_be_compiled():
    @torch.compile(backend="eager")
    def step(x, y):
        return 2 * functional.binary_auroc(x.sigmoid(), y)

    assert step(torch.tensor([0.0, 1, 2]), torch.tensor([0, 1, 0])) == 1
