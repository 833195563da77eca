import inspect
import io
import pickle

import pytest
from processes import ROOT, output

from streamauc._inputs import columns

ours = pytest.importorskip("streamauc.integrations.torchmetrics")
torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")
theirs = torchmetrics.classification

CASES = [
    ("BinaryAUROC", {"max_fpr": 0.3}),
    *((f"Binary{metric}", {}) for metric in ("AUROC", "AveragePrecision")),
    *(
        (f"{task}{metric}", {count: 3, "average": average})
        for task, count in (("Multiclass", "num_classes"), ("Multilabel", "num_labels"))
        for metric in ("AUROC", "AveragePrecision")
        for average in ("macro", "weighted", "none", *["micro"] * (task == "Multilabel"))
    ),
]


def batch(name, seed, extra=()):
    generator = torch.Generator().manual_seed(seed)
    preds = torch.rand(60, 3, *extra, generator=generator)
    target = torch.randint(-1, 3 if "class" in name else 2, preds.shape, generator=generator)
    if "Binary" in name:
        return preds[:, 0], target[:, 0]
    return preds, target[:, 0] if "class" in name else target


@pytest.mark.parametrize(("name", "options"), CASES)
@pytest.mark.parametrize("extra", [(), (3,), (2, 4)])
def test_changing_the_import_gives_the_same_results(name, options, extra):
    mine = getattr(ours, name)(**options, ignore_index=-1, thresholds=200)
    peer = getattr(theirs, name)(**options, ignore_index=-1)
    assert isinstance(mine, torchmetrics.Metric)
    for _ in range(2):
        torch.testing.assert_close(mine(*batch(name, 0, extra)), peer(*batch(name, 0, extra)))
        for metric in (mine, peer):
            metric.update(*batch(name, 1, extra))
        torch.testing.assert_close(mine.compute(), peer.compute())
        mine.reset()
        peer.reset()


@pytest.mark.parametrize("name", ours.__all__)
def test_positional_arguments_come_in_torchmetrics_order(name):
    def positional(module):
        parameters = inspect.signature(getattr(module, name).__init__).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]

    assert positional(ours) == positional(theirs)


@pytest.mark.parametrize("as_device", [False, True])
def test_multiclass_logits_are_an_error_until_softmax_is_set(as_device, monkeypatch):
    monkeypatch.setattr(columns, "_CPU_IS_A_DEVICE", as_device)
    rows = torch.tensor([[2.0, 1], [5, 6]] * 4), torch.tensor([0, 1] * 4)
    metric = pickle.loads(pickle.dumps(ours.MulticlassAUROC(2, max_buckets=4).clone()))
    with pytest.raises(ValueError, match="softmax=True"):
        metric.update(*rows) or metric.compute()
    assert ours.MulticlassAUROC(2, softmax=True)(*rows) == 1
    assert ours.MulticlassAUROC(2, softmax=False)(*rows) == 0.5


def test_a_collection_beside_torchmetrics_own_metrics():
    def collection(module):
        members = [module.BinaryAUROC(), module.BinaryAveragePrecision(), theirs.BinaryAccuracy()]
        return torchmetrics.MetricCollection(members).clone(prefix="val_")

    mine, peer = collection(ours), collection(theirs)
    for seed in range(3):
        preds, target = batch("Binary", seed)
        mine.update(preds, target.abs())
        peer.update(preds, target.abs())
    torch.testing.assert_close(mine.compute(), peer.compute())


def test_wrappers_that_share_tensor_state_are_refused():
    running = torchmetrics.wrappers.Running(ours.BinaryAUROC(), 2)
    running.update(torch.tensor([0.2, 0.3]), torch.tensor([0, 1]))
    with pytest.raises(RuntimeError, match="SlidingWindow"):
        running.compute()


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
