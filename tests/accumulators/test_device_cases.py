"""What users do around `update`: autocast, compiling, streams, CUDA graphs and so on."""

import contextlib

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import BinaryAccumulator

torch = pytest.importorskip("torch")
devices = pytest.importorskip("devices")
transfer = pytest.importorskip("streamauc._accumulators.device.transfer")

DEVICE = devices.DEVICE
needs_a_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="it needs a GPU")
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(0, 2, (4000, 3))
#: Every type of float holds these exactly.
S = (RANDOM.integers(0, 7, Y.shape) + Y) / 8
CLASSES = RANDOM.integers(0, 3, len(Y))
KINDS = {
    "binary": (BinaryAccumulator, Y[:, 0], S[:, 0]),
    "classes": (lambda: streamauc.MulticlassAccumulator(3), CLASSES, S),
    "labels": (lambda: streamauc.MultilabelAccumulator(3), Y, S),
    "models": (lambda: streamauc.ComparisonAccumulator(list("abc"), folds=2), Y[:, 0], S),
    "sliding": (lambda: streamauc.SlidingWindow(500), Y[:, 0], S[:, 0]),
}


@pytest.fixture(autouse=True)
def _as_a_device(monkeypatch):
    monkeypatch.setattr("streamauc._inputs.columns._CPU_IS_A_DEVICE", True)
    devices.shrink_limits(monkeypatch)


def batches_of(y, s, dtype=torch.float32, device=DEVICE):
    labels = torch.tensor(y, device=device).split(250)
    scores = torch.tensor(s, device=device).to(dtype).split(250)
    return list(zip(labels, scores, strict=True))


def feed(accumulator, batches):
    for batch in batches:
        accumulator.update(*batch)
    return accumulator


@contextlib.contextmanager
def deterministic_algorithms():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


MODES = {
    "autocast": lambda: torch.autocast(DEVICE, torch.bfloat16),
    "inference": torch.inference_mode,
    "default device": lambda: torch.device("cuda" if DEVICE == "cuda" else "meta"),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_mode_may_start_and_end_in_mid_stream(kind, mode):
    make, y, s = KINDS[kind]
    batches = batches_of(y, s, torch.float16)
    accumulator = feed(make(), batches[:3])
    with MODES[mode]():
        feed(accumulator, batches[3:13])
    assert feed(accumulator, batches[13:]) == make().update(y, s)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_deterministic_algorithms_can_count_weights(kind):
    make, y, s = KINDS[kind]
    batches = [(*batch, torch.full((250,), 0.5, device=DEVICE)) for batch in batches_of(y, s)]
    with deterministic_algorithms():
        found = feed(make(), batches).summary()
    assert found == pytest.approx(make().update(y, s, np.full(len(y), 0.5)).summary())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_narrow_floats_are_counted(kind, dtype):
    make, y, s = KINDS[kind]
    assert feed(make(), batches_of(y, s, dtype)) == make().update(y, s)


@pytest.mark.parametrize("kind", KINDS)
def test_a_device_without_float64_gives_the_same_bytes(kind, monkeypatch):
    monkeypatch.setattr(transfer, "WITHOUT_FLOAT64", (DEVICE,))
    make, y, s = KINDS[kind]
    assert feed(make(), batches_of(y, s)) == make().update(y, s)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["binary", "classes", "sliding"])
def test_a_compiled_step_counts_every_call(kind):
    make, y, s = KINDS[kind]
    accumulator = make()
    options = {"mode": "reduce-overhead"} if DEVICE == "cuda" else {"backend": "eager"}

    @torch.compile(**options)
    def step(labels, scores):
        outputs = scores * 1.0
        accumulator.update(labels, outputs)
        return outputs.sum()

    for batch in batches_of(y, s):
        step(*batch)
    assert accumulator == make().update(y, s)


@pytest.mark.parametrize("kind", KINDS)
def test_an_update_that_a_graph_would_capture_is_refused(kind, monkeypatch):
    make, y, s = KINDS[kind]
    accumulator = make()
    monkeypatch.setattr(transfer, "_is_capturing", lambda tensor: True)
    with pytest.raises(RuntimeError, match="call it outside the graph"):
        feed(accumulator, batches_of(y, s))
    assert accumulator.n == 0


# The metrics of torchmetrics


@pytest.mark.slow
@pytest.mark.parametrize("name", ["BinaryAUROC", "MulticlassAUROC", "MultilabelAUROC"])
def test_a_metric_reads_no_value_in_update(name):
    metrics = pytest.importorskip("streamauc.integrations.torchmetrics")
    metric = getattr(metrics, name)(*([] if name == "BinaryAUROC" else [3]), ignore_index=-1)
    _, y, s = KINDS[{"BinaryAUROC": "binary", "MulticlassAUROC": "classes"}.get(name, "labels")]
    for labels, scores in batches_of(y, s, device="meta"):
        metric.update(scores, labels)
    metric.reset()


@pytest.mark.slow
@pytest.mark.parametrize("lag", [0, 3, 1000])
@pytest.mark.parametrize("are_logits", [False, True])
def test_the_first_good_batch_tells_logits_without_a_wait(are_logits, lag, monkeypatch):
    metrics = pytest.importorskip("streamauc.integrations.torchmetrics")
    link = devices.Link(monkeypatch)
    link.lag = lag
    s = S.copy()
    s[0] += 5 * are_logits
    batches = batches_of(CLASSES, s)
    # These would decide the other way.
    other = batches[1][1] + 5 * (not are_logits)
    ignored = (torch.full_like(batches[1][0], -1), other)
    bad = (batches[1][0] + 1, other)

    metric = metrics.MulticlassAUROC(3, ignore_index=-1)
    for labels, scores in (ignored, bad, *batches):
        metric.update(scores, labels)
    assert link.waits == 0
    with pytest.raises(ValueError, match="a batch was dropped"):
        metric.compute()
    expected = streamauc.MulticlassAccumulator(3, softmax=are_logits).update(CLASSES, s)
    assert metric.compute().item() == pytest.approx(expected.auc(), abs=1e-4)
    assert bool(metric.accumulator.softmax) == are_logits
    assert metric.accumulator.n == len(s)


# Only on a GPU


@needs_a_gpu
@pytest.mark.parametrize("kind", KINDS)
def test_update_never_synchronises(kind):
    make, y, s = KINDS[kind]
    batches = batches_of(y, s)
    accumulator = make()
    for batch in batches:
        torch.cuda.synchronize()
        torch.cuda.set_sync_debug_mode("error")
        try:
            accumulator.update(*batch)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert accumulator == make().update(y, s)


@needs_a_gpu
def test_a_batch_from_a_busy_side_stream_is_read_only_once_written():
    _, y, s = KINDS["binary"]
    batches = batches_of(y, s)
    large = torch.randn(4096, 4096, device=DEVICE)
    torch.cuda.synchronize()
    accumulator = BinaryAccumulator()
    with torch.cuda.stream(torch.cuda.Stream()):
        for labels, scores in batches:
            delay = (large @ large)[0, 0] * 0
            accumulator.update(labels, scores + delay)
    assert accumulator.auc() == pytest.approx(roc_auc_score(y, s))


@needs_a_gpu
def test_a_graph_is_refused_and_its_outputs_count_after_each_replay():
    _, y, s = KINDS["binary"]
    batches = batches_of(y, s)
    inputs = batches[0][1].clone()
    accumulator = BinaryAccumulator()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = inputs * 1.0
        with pytest.raises(RuntimeError, match="call it outside the graph"):
            accumulator.update(batches[0][0], outputs)
    for labels, scores in batches:
        inputs.copy_(scores)
        graph.replay()
        accumulator.update(labels, outputs)
    assert accumulator == BinaryAccumulator().update(y, s)


@needs_a_gpu
def test_all_reduce_works_over_nccl(tmp_path):
    all_reduce = pytest.importorskip("streamauc.integrations.torch").all_reduce
    _, y, s = KINDS["binary"]
    address = f"file://{tmp_path}/store"
    torch.distributed.init_process_group("nccl", init_method=address, rank=0, world_size=1)
    try:
        merged = all_reduce(feed(BinaryAccumulator(), batches_of(y, s)))
    finally:
        torch.distributed.destroy_process_group()
    assert merged == BinaryAccumulator().update(y, s)
