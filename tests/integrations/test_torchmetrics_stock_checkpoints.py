"""Our torchmetrics classes go on from the checkpoint of a stock metric that was persistent."""

import io
import pickle

import pytest
from sklearn.metrics import roc_auc_score

from streamauc._inputs import columns

ours = pytest.importorskip("streamauc.integrations.torchmetrics")
torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")
stock = torchmetrics.classification

#: Each class, the arguments of both its forms, and any that only ours takes.
CASES = [
    ("BinaryAUROC", {}, {}),
    ("BinaryROC", {}, {}),
    ("BinaryCalibrationError", {}, {}),
    ("MulticlassAveragePrecision", {"num_classes": 3}, {}),
    ("MulticlassROC", {"num_classes": 3, "average": "micro"}, {}),
    ("MulticlassCalibrationError", {"num_classes": 3}, {}),
    ("MultilabelAUROC", {"num_labels": 3}, {}),
]
CASES_OF_LOGITS = [
    ("BinaryROC", {}, {"from_logits": True}),
    ("BinaryCalibrationError", {}, {"from_logits": True}),
    ("MulticlassROC", {"num_classes": 3}, {"softmax": True}),
    ("MulticlassCalibrationError", {"num_classes": 3}, {"softmax": True}),
]


def batch(name, seed, as_logits=True):
    """Return scores and labels for the task that `name` begins with. Some labels are -1."""
    generator = torch.Generator().manual_seed(seed)
    logits = torch.randn(40, 3, generator=generator)
    if name.startswith("Multiclass"):
        target = torch.randint(-1, 3, (40,), generator=generator)
        return (logits if as_logits else logits.softmax(1)), target
    preds = logits if as_logits else logits.sigmoid()
    target = torch.randint(-1, 2, (40, 3), generator=generator)
    if name.startswith("Binary"):
        return preds[:, 0], target[:, 0]
    return preds, target


def checkpoint_of(metric):
    """Return a metric's checkpoint, after it has been through a file."""
    metric.persistent(True)
    file = io.BytesIO()
    torch.save(metric.state_dict(), file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def stock_after_two_batches(name, as_logits=True, **options):
    peer = getattr(stock, name)(**options, ignore_index=-1)
    peer.update(*batch(name, 0, as_logits))
    peer.update(*batch(name, 1, as_logits))
    return peer


@pytest.mark.parametrize("as_device", [False, True])
@pytest.mark.parametrize(
    ("name", "options", "our_options", "as_logits"),
    [(*case, False) for case in CASES] + [(*case, True) for case in CASES + CASES_OF_LOGITS],
    ids=str,
)
def test_the_rows_are_counted_and_the_epoch_goes_on(
    name, options, our_options, as_logits, as_device, monkeypatch
):
    monkeypatch.setattr(columns, "_CPU_IS_A_DEVICE", as_device)
    peer = stock_after_two_batches(name, as_logits, **options)
    checkpoint = checkpoint_of(peer)
    # The first checkpoint is the stock one, and the second is our own.
    for seed in (2, 3):
        metric = getattr(ours, name)(**options, **our_options, ignore_index=-1)
        metric.update(*batch(name, 9, as_logits))
        metric.load_state_dict(checkpoint)
        torch.testing.assert_close(metric.compute(), peer.compute())
        metric = pickle.loads(pickle.dumps(metric))
        rows = batch(name, seed, as_logits)
        torch.testing.assert_close(metric(*rows), peer(*rows))
        torch.testing.assert_close(metric.compute(), peer.compute())
        checkpoint = checkpoint_of(metric)


def test_after_a_reset_logits_are_ranked_as_they_are_again():
    metric = ours.BinaryAUROC()
    metric.load_state_dict(checkpoint_of(stock_after_two_batches("BinaryAUROC")))
    metric.reset()
    assert metric(torch.tensor([30.0, 40.0]), torch.tensor([0, 1])) == 1
    assert "has_stock_rows" not in checkpoint_of(metric)


def test_the_score_of_an_ignored_row_does_not_make_a_batch_logits():
    metric = ours.BinaryAUROC(ignore_index=-1)
    metric.load_state_dict({"preds": [torch.tensor([0.4])], "target": [torch.tensor([1])]})
    metric.update(torch.tensor([0.3, -100.0]), torch.tensor([0, -1]))
    assert metric.compute() == 1


def test_softmax_reaches_the_logits_that_torchmetrics_took_for_probabilities():
    logits, target = batch("Multiclass", 0)
    small = logits.sigmoid() / 4
    metric = ours.MulticlassROC(3, softmax=True)
    metric.load_state_dict({"preds": [small], "target": [target.abs()]})
    expected = stock.MulticlassROC(3)(small.softmax(1), target.abs())
    torch.testing.assert_close(metric.compute(), expected)


def test_synced_scores_that_were_kept_raw_are_ranked_with_later_ones():
    logits, target = batch("Binary", 0)
    target = target.abs()
    metric = ours.BinaryAUROC()
    metric.load_state_dict({"preds": logits[:20], "target": target[:20]})
    metric.update(logits[20:], target[20:])
    assert metric.compute().item() == pytest.approx(roc_auc_score(target, logits))


def test_a_model_with_a_collection_of_both_sorts_of_metric_loads():
    def model(module):
        names = ["BinaryAUROC", "BinaryAveragePrecision", "BinaryAccuracy"]
        members = [getattr(module, name)(ignore_index=-1) for name in names]
        return torch.nn.ModuleDict({"metrics": torchmetrics.MetricCollection(members)})

    peer = model(stock)
    peer.metrics.persistent(True)
    peer.metrics.update(*batch("Binary", 0))
    loaded = model(ours)
    loaded.load_state_dict(peer.state_dict())
    for seed in (1, 2):
        loaded.metrics.update(*batch("Binary", seed))
        peer.metrics.update(*batch("Binary", seed))
    torch.testing.assert_close(loaded.metrics.compute(), peer.metrics.compute())


@pytest.mark.parametrize("thresholds", [None, 5])
def test_a_checkpoint_without_rows_leaves_the_metric_empty(thresholds):
    metric = ours.BinaryAUROC(thresholds=thresholds)
    metric.update(torch.tensor([0.2, 0.3]), torch.tensor([1, 0]))
    metric.load_state_dict(checkpoint_of(stock.BinaryAUROC(thresholds=thresholds)))
    metric.update(torch.tensor([30.0, 40.0]), torch.tensor([0, 1]))
    assert metric.compute() == 1


@pytest.mark.parametrize(
    ("saved", "options", "loading", "cause"),
    [
        ("BinaryAUROC", {"thresholds": 5}, ours.BinaryAUROC, "grid of thresholds .* delete"),
        ("MultilabelAUROC", {"num_labels": 3}, ours.BinaryAUROC, "do not fit BinaryAUROC"),
        ("MulticlassAUROC", {"num_classes": 3}, lambda: ours.MulticlassAUROC(4), "do not fit"),
        # It lacks the saved metric's `ignore_index`.
        ("MultilabelAUROC", {"num_labels": 3}, lambda: ours.MultilabelAUROC(3), "do not fit"),
    ],
)
def test_rows_that_cannot_be_counted_are_refused(saved, options, loading, cause):
    checkpoint = checkpoint_of(stock_after_two_batches(saved, **options))
    metric = loading()
    if isinstance(metric, ours.BinaryAUROC):
        metric.update(torch.tensor([0.2, 0.3]), torch.tensor([0, 1]))
    before = metric.accumulator.copy()
    with pytest.raises(ValueError, match=cause):
        metric.load_state_dict(checkpoint)
    assert metric.accumulator == before


def test_a_subclass_keeps_its_own_states_of_the_same_names():
    class KeepsRows(ours.BinaryAUROC):
        def __init__(self):
            super().__init__()
            self.add_state("preds", [])
            self.add_state("target", [])

    metric = KeepsRows()
    metric.load_state_dict({"preds": [torch.tensor([0.4])], "target": [torch.tensor([1])]})
    assert len(metric.preds) == 1
    assert metric.accumulator.n == 0
