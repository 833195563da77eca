"""The path of tensors on an accelerator, taken by CPU tensors, and by a GPU's if there is one."""

import families
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import budgets, pins, rows

import streamauc
from streamauc import BinaryAccumulator, MulticlassAccumulator
from streamauc._accumulators.base import staging
from streamauc._inputs import columns

torch = pytest.importorskip("torch")
devices = pytest.importorskip("devices")
pipeline = pytest.importorskip("streamauc._accumulators.device.pipeline")
transfer = pytest.importorskip("streamauc._accumulators.device.transfer")

DEVICE = devices.DEVICE
pytestmark = pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning")
#: Buckets that turn adaptive depend on the batches, and so few would turn.
SETTINGS = {"max_buckets": 200, "adaptive": False, "ignore_label": -100}
SCALES = "softmax", "log_softmax"
KINDS = {
    "binary": lambda: BinaryAccumulator(**SETTINGS),
    "multiclass": lambda: MulticlassAccumulator([2, 0, 1], softmax=False, **SETTINGS),
    "softmax": lambda: MulticlassAccumulator(3, softmax=True, **SETTINGS),
    "multilabel": lambda: streamauc.MultilabelAccumulator(3, **SETTINGS),
}


@pytest.fixture(autouse=True)
def _as_a_device(monkeypatch):
    monkeypatch.setattr(columns, "_CPU_IS_A_DEVICE", True)
    monkeypatch.setattr(pipeline, "_FIRST_ROWS", 8)
    monkeypatch.setattr(pipeline, "_LEAST_VALUES", 1)


def draw(kind, n=6000):
    random = np.random.default_rng(0)
    y = random.integers(0, 3 if kind in ("multiclass", "softmax") else 2, (n, 3))
    y[random.random(y.shape) < 0.05] = -100
    s = random.standard_normal((n, 3)).round(3).astype(np.float32)
    return y if kind == "multilabel" else y[:, 0], s[:, 0] if kind == "binary" else s


def feed(acc, *arrays, size=500):
    for start in range(0, len(arrays[0]), size):
        acc.update(*(torch.tensor(a[start : start + size], device=DEVICE) for a in arrays))
    return acc


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "softmax"])
@pytest.mark.parametrize("limit", [2000, 1 << 22])
def test_the_bytes_are_those_of_the_host(kind, limit, monkeypatch):
    monkeypatch.setattr(staging, "_MOST_VALUES", limit)
    y, s = draw(kind)
    assert feed(KINDS[kind](), y, s).to_bytes() == KINDS[kind]().update(y, s).to_bytes()


@pytest.mark.parametrize("kind", KINDS)
def test_weights_agree_to_rounding(kind):
    y, s = draw(kind)
    w = np.random.default_rng(1).exponential(size=len(y)).round(1)
    found, expected = feed(KINDS[kind](), y, s, w), KINDS[kind]().update(y, s, w)
    assert found.summary() == pytest.approx(expected.summary(), rel=1e-12)
    if kind == "binary":
        assert found.auc_ci() == pytest.approx(expected.auc_ci(), rel=1e-12)


@settings(max_examples=settings().max_examples // 2)
@given(rows(), budgets, pins, st.sampled_from([np.float16, np.float32, np.float64]))
def test_any_scores_give_the_bytes_of_the_host(some, budget, at, dtype):
    y, s = np.array([row[0] for row in some], int), np.array([row[1] for row in some])
    with np.errstate(over="ignore"):
        narrow = np.tile(s.astype(dtype), 5)
    first = BinaryAccumulator(max_buckets=budget, adaptive=False, thresholds=at)
    first.update(np.tile(y, 2), np.tile(s, 2))
    assert feed(first.copy(), np.tile(y, 5), narrow) == first.update(np.tile(y, 5), narrow)


@pytest.mark.parametrize("kind", KINDS)
def test_update_reads_no_value(kind):
    """Tensors on the meta device have none, so any wait for one would raise."""
    acc, (y, s) = KINDS[kind](), draw(kind, 256)
    for _ in range(1000):
        acc.update(*(torch.tensor(a, device="meta") for a in (y, s, np.ones(256))))
    with pytest.raises(ValueError, match="shape"):
        acc.update(torch.tensor(y[1:], device="meta"), torch.tensor(s, device="meta"))
    assert acc.reset().n == 0


def test_most_rows_never_reach_the_host(monkeypatch):
    link = devices.Link(monkeypatch)
    y, s = families.draw("balanced", 2_000_000)
    acc = feed(BinaryAccumulator(max_buckets=2000, adaptive=False), y, s, size=10_000)
    assert acc == BinaryAccumulator(max_buckets=2000, adaptive=False).update(y, s)
    assert 0 < link.copied_bytes < s.nbytes / 10


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", ["score", "label", "soft", "weight"])
@pytest.mark.parametrize("query", ["auc", "to_bytes", "copy"])
def test_a_bad_batch_is_dropped_whole_and_reported_once(kind, fault, query):
    y, s = draw(kind, 1500)
    y, w = y.clip(0).astype(np.float32), np.ones(1500)
    array, value = {"score": (s, np.nan), "label": (y, 7), "soft": (y, 0.5), "weight": (w, -1)}[
        fault
    ]
    array[703] = value
    acc = feed(KINDS[kind](), y, s, w)
    assert "dropped batch" in repr(acc)
    with pytest.raises(ValueError, match=r"a batch was dropped.*at row 203"):
        getattr(acc, query)()
    good = np.r_[:500, 1000:1500]
    assert acc.summary() == pytest.approx(KINDS[kind]().update(y[good], s[good], w[good]).summary())


@pytest.mark.parametrize("first", ["softmax", "log_softmax"])
def test_probabilities_or_their_logs_are_counted_there_and_others_dropped(first, monkeypatch):
    y, logits = draw("multiclass")
    scores = {name: getattr(torch, name)(torch.tensor(logits), 1).numpy() for name in SCALES}
    counted = devices.counted_rows(monkeypatch)
    acc = feed(MulticlassAccumulator(3, **SETTINGS), y, scores[first])
    expected = MulticlassAccumulator(3, **SETTINGS).update(y, scores.pop(first))
    assert acc == expected
    assert counted
    for other, cause in ((logits, "softmax=True"), (*scores.values(), "do not rank together")):
        with pytest.raises(ValueError, match=cause):
            feed(acc, y, other).auc()
        assert acc == expected


def test_staged_tensors_are_copies_without_a_graph():
    s = torch.tensor([0.2, 0.3, 0.6, 0.9], dtype=torch.bfloat16, device=DEVICE, requires_grad=True)
    y, scaled = np.array([0, 1, 0, 1]), s * 1
    acc = BinaryAccumulator().update(y, scaled).update(torch.tensor(y, device=DEVICE) > 0, scaled)
    assert not any(batch.scores.flat.requires_grad for batch in acc._value.staged.batches)
    y[:], scaled.data[:] = 0, 0
    assert (acc.auc(), acc.n) == (0.75, 8)


def test_labels_may_stay_on_the_host():
    y, s = draw("multiclass")
    acc = KINDS["multiclass"]().update(y.tolist(), torch.tensor(s, device=DEVICE))
    assert acc == KINDS["multiclass"]().update(y, s)


def test_groups_and_hard_labels_are_staged_too():
    y, s = torch.tensor([0, 1, 0, 1], device=DEVICE), torch.tensor([2, 3, 9, 6], device=DEVICE)
    grouped = streamauc.GroupedAccumulator().update(y, s, groups=list("aabb"))
    assert "a" in grouped
    assert grouped.update(y, s, groups="c").by_group()["auc"].tolist() == [1, 0, 0.5]
    assert streamauc.ConfusionMatrix().update(y, s % 2).accuracy() == 0.5


@pytest.mark.parametrize("weighted", [False, True])
def test_adaptive_buckets_see_a_crowd_that_arrives_on_the_device(weighted, monkeypatch):
    monkeypatch.setattr(staging, "_MOST_VALUES", 50_000)
    y, s = families.draw("collapse", 600_000)
    arrays = (y, s, np.random.default_rng(1).random(len(y)))[: 2 + weighted]
    exact = BinaryAccumulator(max_buckets=None).update(*arrays)
    acc = feed(BinaryAccumulator(max_buckets=4096, adaptive=True), *arrays, size=10_000)
    lower, upper = acc.auc_bounds()
    assert lower <= exact.auc() <= upper < lower + 2e-3
    assert (acc.n, acc.positives) == (exact.n, pytest.approx(exact.positives))


def test_a_device_that_fails_to_count_is_told_of_once(monkeypatch):
    def failing(*arguments, **options):
        raise RuntimeError("no such operation")

    monkeypatch.setattr(torch, "searchsorted", failing)
    (y, s), acc = draw("binary"), KINDS["binary"]()
    with pytest.warns(RuntimeWarning, match="host takes over.*no such operation") as caught:
        counts = [feed(acc, y, s).n for _ in range(2)]
    assert (len(caught), counts[1]) == (1, 2 * counts[0])
    assert acc == KINDS["binary"]().update([y, y], [s, s])


def test_subnormal_scores_stay_apart_on_a_device_that_takes_them_for_0(monkeypatch):
    monkeypatch.setattr(transfer, "WITHOUT_SUBNORMALS", (DEVICE,))
    scores = np.tile(np.float32([0, 1e-45, 3e-45, 0.5]), 50)
    y, first = np.arange(200) % 2, BinaryAccumulator().update([0, 1], [0.0, 0.5])
    counted = devices.counted_rows(monkeypatch)
    assert feed(first.copy(), y, scores) == first.copy().update(y, scores)
    assert not counted
    assert feed(first.copy(), y, scores.round()) == first.copy().update(y, scores.round())
    assert counted


def test_metrics_of_torchmetrics_give_their_values_on_the_device():
    metrics = pytest.importorskip("streamauc.integrations.torchmetrics")
    classification = pytest.importorskip("torchmetrics.classification")
    y, s = (torch.tensor(values, device=DEVICE) for values in ([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]))
    for metric in (metrics.BinaryAUROC(), metrics.BinaryROC(5), metrics.BinaryEER()):
        metric.to(DEVICE).update(s, y, torch.ones_like(s))
        stock = getattr(classification, type(metric).__name__)(thresholds=metric.thresholds)
        torch.testing.assert_close(metric.compute(), stock.to(DEVICE)(s, y))
