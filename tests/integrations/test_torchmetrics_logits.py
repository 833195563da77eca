"""The first batch tells our multiclass torchmetrics whether scores are logits."""

import pickle

import pytest

from streamauc import MulticlassAccumulator
from streamauc._inputs import columns

ours = pytest.importorskip("streamauc.integrations.torchmetrics")
torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")

GENERATOR = torch.Generator().manual_seed(0)
TARGET = torch.arange(60) % 3
LOGITS = 3 * torch.randn(60, 3, generator=GENERATOR) + torch.eye(3)[TARGET]
#: Logits that pass for probabilities.
SMALL = torch.rand(60, 3, generator=GENERATOR)

each_task = pytest.mark.parametrize("name", ["MulticlassAUROC", "MulticlassCalibrationError"])


def updated(name, *batches, **options):
    """Return one of our metrics, after these batches of scores."""
    metric = getattr(ours, name)(3, **options)
    metric.persistent(True)
    for preds in batches:
        metric.update(preds, TARGET)
    return metric


def stock_value(name, *probabilities):
    """Return what torchmetrics' class gives for these batches, to compare with."""
    metric = getattr(torchmetrics.classification, name)(3)
    for preds in probabilities:
        metric.update(preds, TARGET)
    return pytest.approx(metric.compute().item(), abs=1e-6)


def test_logits_are_ranked_after_softmax_unless_that_is_turned_off():
    logits = torch.tensor([[1.0, 0, 0], [5, 6, 5], [2, 2, 3]])
    target = torch.arange(3)
    assert ours.MulticlassAUROC(3)(logits, target) == 1
    assert ours.MulticlassAUROC(3, softmax=False)(logits, target) == 0.5


@each_task
@pytest.mark.parametrize("as_device", [False, True])
@pytest.mark.parametrize("first", [LOGITS, LOGITS / 1000, LOGITS.log_softmax(1)])
def test_a_first_batch_of_logits_decides_for_those_after_it(name, as_device, first, monkeypatch):
    monkeypatch.setattr(columns, "_CPU_IS_A_DEVICE", as_device)
    metric = updated(name, first)
    assert metric(SMALL, TARGET).item() == stock_value(name, SMALL.softmax(1))
    assert metric.compute().item() == stock_value(name, first.softmax(1), SMALL.softmax(1))
    metric.reset()
    assert metric(SMALL, TARGET).item() == stock_value(name, SMALL)


@each_task
@pytest.mark.parametrize("later", [LOGITS, LOGITS.log_softmax(1)])
def test_logits_after_probabilities_are_an_error(name, later):
    metric = updated(name, SMALL)
    for call in (metric.update, metric):
        with pytest.raises(ValueError, match="softmax=True"):
            call(later, TARGET)
    assert metric.compute().item() == stock_value(name, SMALL)


@each_task
def test_what_does_not_count_does_not_decide(name):
    metric = updated(name, ignore_index=-1)
    metric.update(LOGITS, torch.full([60], -1))
    metric.update(LOGITS, TARGET, torch.zeros(60))
    metric.update(LOGITS[:0], TARGET[:0])
    with pytest.raises(ValueError, match=r"\b7\b|from 0 to 2"):
        metric.update(LOGITS, TARGET + 7)
    metric.update(torch.cat([SMALL, LOGITS]), torch.cat([TARGET, torch.full([60], -1)]))
    assert metric.compute().item() == stock_value(name, SMALL)


def test_probabilities_past_1_by_rounding_are_not_logits():
    preds = (9 * LOGITS).softmax(1) * 1.00001
    assert preds.max() > 1
    found = updated("MulticlassAUROC", preds).accumulator
    assert found == MulticlassAccumulator(3).update(TARGET, preds)
    scores = preds[:, 0]
    labels = (TARGET == 0).long()
    peer = torchmetrics.classification.BinaryCalibrationError()
    expected = peer(scores.clamp(0, 1), labels)
    error = ours.BinaryCalibrationError()(scores, labels)
    assert error.item() == pytest.approx(expected.item(), abs=1e-4)


def through_state_dict(metric):
    fresh = updated(type(metric).__name__)
    fresh.load_state_dict(metric.state_dict())
    return fresh


def through_a_merge(metric):
    fresh = updated(type(metric).__name__)
    fresh.merge_state(metric)
    fresh.merge_state(updated(type(metric).__name__))
    return fresh


def through_plain_tensors(metric):
    fresh = updated(type(metric).__name__)
    fresh.rows = list(metric.rows)
    return fresh


def through_a_pickle(metric):
    return pickle.loads(pickle.dumps(metric))


@each_task
@pytest.mark.parametrize(
    "carry", [through_state_dict, through_a_merge, through_plain_tensors, through_a_pickle]
)
def test_the_decision_goes_with_the_rows(name, carry):
    metric = carry(updated(name, LOGITS))
    metric.update(SMALL, TARGET)
    assert metric.compute().item() == stock_value(name, LOGITS.softmax(1), SMALL.softmax(1))
    with pytest.raises(ValueError, match="softmax=True"):
        carry(updated(name, SMALL)).update(LOGITS, TARGET)


@each_task
def test_parts_that_disagree_do_not_merge(name):
    metric = updated(name, LOGITS)
    with pytest.raises(ValueError, match="took their scores for logits"):
        metric.merge_state(updated(name, SMALL))
    assert metric.compute().item() == stock_value(name, LOGITS)


def test_a_checkpoint_that_has_the_default_as_false_still_refuses_logits():
    metric = updated("MulticlassAUROC")
    metric.load_state_dict(updated("MulticlassAUROC", SMALL, softmax=False).state_dict())
    with pytest.raises(ValueError, match="softmax=True"):
        metric.update(LOGITS, TARGET)


def test_a_collection_shares_the_decision():
    names = "MulticlassAUROC", "MulticlassAveragePrecision"
    metrics = torchmetrics.MetricCollection([updated(name) for name in names])
    for preds in (LOGITS, SMALL):
        metrics.update(preds, TARGET)
    assert len(metrics.compute_groups) == 1
    values = metrics.compute()
    for name in names:
        assert values[name].item() == stock_value(name, LOGITS.softmax(1), SMALL.softmax(1))


def test_logits_of_images_in_a_running_window():
    preds = LOGITS.reshape(4, 5, 3, 3).movedim(-1, 1)
    target = TARGET.reshape(4, 5, 3)
    running = torchmetrics.wrappers.Running(ours.MulticlassAUROC(3), 2)
    for _ in range(3):
        running.update(preds, target)
    assert running.compute().item() == stock_value("MulticlassAUROC", LOGITS)


# On an accelerator


@pytest.fixture
def _as_a_device(monkeypatch):
    monkeypatch.setattr(columns, "_CPU_IS_A_DEVICE", True)


@each_task
@pytest.mark.parametrize("ignore_index", [None, -1])
@pytest.mark.parametrize("weights", [None, torch.ones(60, device="meta"), [1.0] * 60], ids=type)
def test_update_reads_no_value_on_a_device(name, ignore_index, weights):
    metric = updated(name, ignore_index=ignore_index)
    for _ in range(3):
        metric.update(LOGITS.to("meta"), TARGET.to("meta"), weights)
    metric.reset()
    assert metric.accumulator.n == 0


@pytest.mark.parametrize("preds", [LOGITS, SMALL, LOGITS.half()])
@pytest.mark.parametrize("weights", [None, torch.arange(60).reshape(20, 3) % 4])
def test_the_calibration_error_on_a_device_is_that_of_the_host(preds, weights, monkeypatch):
    target = TARGET.masked_fill(torch.arange(60) % 7 == 0, -1)
    preds = preds.masked_fill(target[:, None] == -1, torch.nan)
    results = []
    for as_device in (False, True):
        monkeypatch.setattr(columns, "_CPU_IS_A_DEVICE", as_device)
        metric = ours.MulticlassCalibrationError(3, ignore_index=-1)
        metric.update(preds.reshape(20, 3, 3).movedim(-1, 1), target.reshape(20, 3), weights)
        results.append((metric.compute().item(), metric.accumulator.n))
    assert results[1] == pytest.approx(results[0])


@each_task
@pytest.mark.usefixtures("_as_a_device")
@pytest.mark.parametrize(
    "bad",
    [
        (SMALL.index_fill(0, torch.tensor(0), torch.inf), TARGET),
        (LOGITS, TARGET, -torch.ones(60)),
        (LOGITS, TARGET, torch.full([60], torch.nan)),
        (LOGITS, TARGET / 2),
        (LOGITS, TARGET + 1),
    ],
    ids=["infinite score", "negative weight", "NaN weight", "half a class", "unknown class"],
)
def test_a_first_batch_that_is_dropped_does_not_decide(name, bad):
    metric = updated(name)
    metric.update(*bad)
    metric.update(SMALL, TARGET)
    with pytest.raises(ValueError, match="a batch was dropped"):
        metric.compute()
    assert metric.compute().item() == stock_value(name, SMALL)


@each_task
@pytest.mark.usefixtures("_as_a_device")
def test_logits_after_probabilities_on_a_device_are_dropped(name):
    metric = updated(name, SMALL, LOGITS)
    with pytest.raises(ValueError, match="a batch was dropped"):
        metric.compute()
    assert metric.compute().item() == stock_value(name, SMALL)


@each_task
@pytest.mark.parametrize("as_device", [False, True])
def test_every_class_counts_where_the_labels_fill_a_byte(name, as_device, monkeypatch):
    monkeypatch.setattr(columns, "_CPU_IS_A_DEVICE", as_device)
    metric = getattr(ours, name)(256, ignore_index=-1)
    metric.update(5 * torch.eye(256), torch.arange(256).to(torch.uint8))
    assert metric.accumulator.n == 256


@each_task
@pytest.mark.usefixtures("_as_a_device")
def test_weights_on_the_host_may_be_a_reversed_view(name):
    weights = torch.ones(60).numpy()[::-1]
    metric = updated(name)
    metric.update(LOGITS, TARGET, weights)
    assert metric.compute().item() == stock_value(name, LOGITS.softmax(1))
