"""An accumulator serves as a torchmetrics state: in collections, wrappers and checkpoints."""

import copy
import io
import pickle
import random

import pytest

ours = pytest.importorskip("streamauc.integrations.torchmetrics")
torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")
stock = torchmetrics.classification
wrappers = torchmetrics.wrappers


def batch(seed):
    generator = torch.Generator().manual_seed(seed)
    target = torch.arange(40) % 2
    preds = (torch.randn(40, generator=generator) + target).sigmoid()
    return preds, target


def collection(module, **options):
    members = [
        module.BinaryAUROC(),
        module.BinaryAveragePrecision(),
        module.BinaryRecallAtFixedPrecision(0.7),
        module.BinaryCalibrationError(),
        module.BinaryROC(thresholds=5),
        module.BinaryAccuracy(),
    ]
    if hasattr(stock, "BinaryEER"):  # Older versions of torchmetrics lack it.
        members.append(module.BinaryEER())
    return torchmetrics.MetricCollection(members, **options)


def test_our_metrics_in_a_collection_share_one_accumulator():
    metrics = collection(ours).clone(prefix="val_")
    for seed in range(3):
        metrics.update(*batch(seed))
    assert sorted(map(len, metrics.compute_groups.values())) == [1, len(metrics) - 1]
    members = metrics.values(copy_state=False)
    accumulators = [metric.accumulator for metric in members if hasattr(metric, "accumulator")]
    assert len(set(map(id, accumulators))) == 1
    assert accumulators[-1].n == 120


def through_a_pickle(metrics):
    return pickle.loads(pickle.dumps(metrics))


@pytest.mark.parametrize(
    "groups", [True, False, [["BinaryAveragePrecision", "BinaryAUROC", "BinaryROC"]]]
)
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))]
)
def test_any_order_of_calls_gives_what_separate_stock_metrics_give(groups, seed):
    metrics = collection(ours, compute_groups=groups)
    peers = collection(stock, compute_groups=False)
    choose = random.Random(seed).choice
    for step in range(25):
        action = choose(["update", "update", "forward", "forward", "reset", "copy", "look"])
        if action == "reset":
            metrics.reset()
            peers.reset()
        elif action == "copy":
            metrics = choose([copy.deepcopy, through_a_pickle])(metrics)
            metrics.to(torch.device("cpu")).half()
        elif action == "look":
            dict(metrics.items())  # This makes the collection copy the states that it shares.

        if action == "forward":
            torch.testing.assert_close(metrics(*batch(step)), peers(*batch(step)))
        else:
            metrics.update(*batch(step))
            peers.update(*batch(step))
        if choose([True, False]):
            torch.testing.assert_close(metrics.compute(), peers.compute())
            torch.testing.assert_close(metrics["BinaryROC"].compute(), peers["BinaryROC"].compute())


def test_a_metric_that_has_borrowed_rows_does_not_add_to_the_lenders():
    lender = ours.BinaryAUROC()
    borrower = ours.BinaryAveragePrecision()
    lender.update(*batch(0))
    borrower.rows = lender.rows
    borrower.update(*batch(1))
    assert lender.accumulator.n == 40
    assert borrower.accumulator.n == 80


def test_metrics_with_other_settings_do_not_share_rows():
    def members():
        return {"all": ours.BinaryAUROC(), "some": ours.BinaryAUROC(max_buckets=999)}

    metrics = torchmetrics.MetricCollection(members())
    metrics.update(*batch(0))
    assert len(metrics.compute_groups) == 2

    def count_in_one_group():
        # Older versions of torchmetrics hand the rows on only when they are needed.
        metrics = torchmetrics.MetricCollection(members(), compute_groups=[["all", "some"]])
        metrics.update(*batch(0))
        metrics.compute()

    with pytest.raises(ValueError, match="same task and settings"):
        count_in_one_group()


def test_following_a_stock_metric_is_an_error():
    members = {"stock": stock.BinaryAUROC(), "ours": ours.BinaryAUROC()}
    metrics = torchmetrics.MetricCollection(members, compute_groups=[["stock", "ours"]])
    metrics.update(*batch(0))
    with pytest.raises(RuntimeError, match="missed its updates"):
        metrics.compute()


@pytest.mark.parametrize("groups", [True, [["auc", "ap"]]])
def test_classwise_wrappers_in_one_group_count_each_row_once(groups):
    members = {
        "auc": wrappers.ClasswiseWrapper(ours.MulticlassAUROC(2, average=None)),
        "ap": wrappers.ClasswiseWrapper(ours.MulticlassAveragePrecision(2, average=None)),
    }
    metrics = torchmetrics.MetricCollection(members, compute_groups=groups)
    for _ in range(2):
        metrics.update(torch.tensor([[0.8, 0.2], [0.3, 0.7]]), torch.tensor([0, 1]))
        metrics.to("cpu")
    assert list(metrics.compute().values()) == [1, 1, 1, 1]
    assert members["auc"].accumulator.n == 4
    assert members["ap"].accumulator.n == 4


def gini_of(auc):
    return 2 * auc - 1


@pytest.mark.parametrize("wrap", [wrappers.MinMaxMetric, gini_of])
def test_a_wrapped_metric_gives_what_a_wrapped_stock_one_gives(wrap):
    metric = wrap(ours.BinaryAUROC())
    peer = wrap(stock.BinaryAUROC())
    for step in range(8):
        metric.update(*batch(step))
        peer.update(*batch(step))
        torch.testing.assert_close(metric.compute(), peer.compute())
        if step == 2:
            metric = metric.to("cpu")
        if step == 5:
            metric.reset()
            peer.reset()


def test_a_running_wrapper_covers_the_last_batches():
    # That wrapper loses the lists of a stock metric, so the last batches are joined here.
    metric = wrappers.Running(ours.BinaryAUROC(), 3)
    batches = []
    for step in range(8):
        batches.append(batch(step))
        metric.update(*batches[-1])
        preds, target = map(torch.cat, zip(*batches[-3:], strict=True))
        torch.testing.assert_close(metric.compute(), stock.BinaryAUROC()(preds, target))
        if step == 2:
            metric = metric.to("cpu")
        if step == 5:
            metric.reset()
            batches.clear()


def results_of_a_subclass_of(base):
    class Gini(base):
        def __init__(self):
            super().__init__()
            self.add_state("row_count", torch.tensor(0), "sum")

        def update(self, rows):
            preds, target = rows
            super().update(preds, target)
            self.row_count += len(preds)

        def compute(self):
            return gini_of(super().compute()), self.row_count

    metric = Gini()
    of_batches = [metric(batch(seed)) for seed in range(2)]
    metric.merge_state(metric.clone())
    return of_batches, metric.compute()


@pytest.mark.skipif(not hasattr(torchmetrics.Metric, "merge_state"), reason="it came with 1.6")
def test_a_subclass_may_have_its_own_update_compute_and_states():
    found = results_of_a_subclass_of(ours.BinaryAUROC)
    torch.testing.assert_close(found, results_of_a_subclass_of(stock.BinaryAUROC))


def test_the_arguments_become_attributes():
    metric = ours.BinaryAUROC(thresholds=200, ignore_index=-1)
    torch.testing.assert_close(metric.thresholds, stock.BinaryAUROC(thresholds=200).thresholds)
    assert metric.ignore_index == -1
    assert ours.MulticlassAUROC(2).average == "macro"


def test_a_value_is_cached_until_the_accumulator_changes():
    metric = ours.BinaryAUROC()
    metric.accumulator.update([0, 1], [0.2, 0.3])
    first = metric.compute()
    assert first == 1
    assert metric.compute() is first
    metric.accumulator.reset().update([1, 0], [0.2, 0.3])
    assert metric.compute() == 0


def test_the_state_survives_half_precision_and_a_checkpoint():
    saved = torch.nn.ModuleDict({"auc": ours.BinaryAUROC()})
    saved.auc.update(torch.tensor([0.5, 0.50001, 0.50002]), torch.tensor([0, 1, 0]))
    assert saved.half().to(torch.bfloat16).state_dict() == {}
    saved.auc.persistent(True)
    file = io.BytesIO()
    torch.save(saved.state_dict(), file)
    file.seek(0)

    loaded = torch.nn.ModuleDict({"auc": ours.BinaryAUROC()})
    loaded.load_state_dict(torch.load(file, weights_only=True))
    assert loaded.auc.accumulator == saved.auc.accumulator
    assert loaded.auc.accumulator.n_buckets == 3
    loaded.auc.merge_state(saved.auc)
    assert loaded.auc.compute() == 0.5
    assert loaded.auc.accumulator.n == 6


def test_a_checkpoint_of_one_rank_of_several_warns_that_the_others_are_missing():
    metric = ours.BinaryAUROC()
    metric.persistent(True)
    metric.update(*batch(0))
    checkpoint = metric.state_dict() | {"rank_and_ranks": torch.tensor([0, 2])}
    with pytest.warns(RuntimeWarning, match="only the rows of rank 0 of 2"):
        metric.load_state_dict(checkpoint)
    assert metric.accumulator.n == 40
