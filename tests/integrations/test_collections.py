"""Our metrics inside torchmetrics' collections and wrappers, beside its own."""

import copy
import pickle
import random

import pytest

ours = pytest.importorskip("streamauc.integrations.torchmetrics")
torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")
theirs, wrappers = torchmetrics.classification, torchmetrics.wrappers


def batch(seed):
    generator = torch.Generator().manual_seed(seed)
    target = torch.arange(40) % 2
    return (torch.randn(40, generator=generator) + target).sigmoid(), target


def collection(module, **options):
    members = [
        *(module.BinaryAUROC(), module.BinaryAveragePrecision(), module.BinaryEER()),
        *(module.BinaryRecallAtFixedPrecision(0.7), module.BinaryCalibrationError()),
        *(module.BinaryROC(thresholds=5), module.BinaryLogAUC(), module.BinaryAccuracy()),
    ]
    return torchmetrics.MetricCollection(members, **options)


def test_ours_share_one_accumulator():
    metrics = collection(ours).clone(prefix="val_")
    for seed in range(3):
        metrics.update(*batch(seed))
    assert sorted(map(len, metrics.compute_groups.values())) == [1, 7]
    held = [own for own in metrics.values(copy_state=False) if hasattr(own, "accumulator")]
    assert len({id(own.accumulator) for own in held}) == 1
    assert held[-1].accumulator.n == 120


@pytest.mark.parametrize("groups", [True, False, [["BinaryEER", "BinaryAUROC", "BinaryROC"]]])
@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_calls_gives_what_separate_stock_metrics_give(groups, seed):
    mine, peer = collection(ours, compute_groups=groups), collection(theirs, compute_groups=False)
    choose = random.Random(seed).choice
    for step in range(25):
        call = choose(["update", "update", "forward", "forward", "reset", "copy", "look"])
        if call == "reset":
            mine.reset()
            peer.reset()
        elif call == "copy":
            mine = choose([copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])(mine)
            mine.to(torch.device("cpu")).half()
        elif call == "look":
            dict(mine.items())
        call = "forward" if call == "forward" else "update"
        values = [getattr(own, call)(*batch(step)) for own in (mine, peer)]
        torch.testing.assert_close(*values)
        if choose([True, False]):
            torch.testing.assert_close(mine.compute(), peer.compute())
            torch.testing.assert_close(mine["BinaryROC"].compute(), peer["BinaryROC"].compute())


def test_metrics_with_other_settings_keep_their_own_rows():
    def members():
        return {"all": ours.BinaryAUROC(), "some": ours.BinaryAUROC(max_buckets=999)}

    metrics = torchmetrics.MetricCollection(members())
    metrics.update(*batch(0))
    assert len(metrics.compute_groups) == 2
    with pytest.raises(ValueError, match="same task and settings"):
        torchmetrics.MetricCollection(members(), compute_groups=[["all", "some"]]).update(*batch(0))


def test_following_a_stock_metric_is_an_error():
    members = {"stock": theirs.BinaryAUROC(), "ours": ours.BinaryAUROC()}
    metrics = torchmetrics.MetricCollection(members, compute_groups=[["stock", "ours"]])
    metrics.update(*batch(0))
    with pytest.raises(RuntimeError, match="missed its updates"):
        metrics.compute()


@pytest.mark.parametrize("groups", [True, [["auc", "ap"]]])
def test_classwise_wrappers_in_one_group(groups):
    kinds = {"auc": ours.MulticlassAUROC, "ap": ours.MulticlassAveragePrecision}
    members = {name: wrappers.ClasswiseWrapper(kind(2, None)) for name, kind in kinds.items()}
    metrics = torchmetrics.MetricCollection(members, compute_groups=groups)
    for _ in range(2):
        metrics.update(torch.tensor([[0.8, 0.2], [0.3, 0.7]]), torch.tensor([0, 1]))
        metrics.to("cpu")
    assert list(metrics.compute().values()) == [1] * 4
    assert [own.accumulator.n for own in members.values()] == [4, 4]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda metric: wrappers.Running(metric, 3),
        lambda metric: wrappers.MinMaxMetric(metric),
        lambda metric: 2 * metric - 1,
    ],
)
def test_wrappers(wrap):
    mine, peer = wrap(ours.BinaryAUROC()), wrap(theirs.BinaryAUROC())
    seen = []
    for step in range(8):
        seen.append(batch(step))
        for metric in (mine, peer):
            metric.update(*seen[-1])
        if isinstance(mine, wrappers.Running):  # which loses a stock metric's lists
            expected = theirs.BinaryAUROC()(*map(torch.cat, zip(*seen[-3:], strict=True)))
        else:
            expected = peer.compute()
        torch.testing.assert_close(mine.compute(), expected)
        if step == 2:
            mine = mine.to("cpu")
        if step == 5:
            mine.reset()
            peer.reset()
            seen.clear()
