"""Every kind on an accelerator: the host's results, no wait in `update`, and few bytes copied."""

import gc
import pickle
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import families
import numpy as np
import pytest
from marks import mostly_slow
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
    SlidingWindow,
    TimeWindow,
)
from streamauc._inputs import columns

torch = pytest.importorskip("torch")
devices = pytest.importorskip("devices")
pipeline = pytest.importorskip("streamauc._accumulators.device.pipeline")

pytestmark = pytest.mark.filterwarnings(
    "ignore::streamauc.WideBoundsWarning", "ignore::streamauc.UndefinedMetricWarning"
)
#: Buckets that turn adaptive depend on the batches, and so few would turn.
BUCKETS = {"max_buckets": 40, "adaptive": False}
SETTINGS = {**BUCKETS, "ignore_label": -100}
ROWS = 6000
BATCH = 250


def some_ignored(labels, random):
    return np.where(random.random(labels.shape) < 0.05, -100, labels)


def binary(random, rows, width=None):
    shape = (rows,) if width is None else (rows, width)
    labels = random.integers(0, 2, shape)
    scores = (random.standard_normal(shape) + labels).astype(np.float32)
    labels = some_ignored(labels, random)
    return {"y_true": labels, "y_score": np.where(labels == -100, np.nan, scores)}


def tied_labels(random, rows, width):
    arguments = binary(random, rows, width)
    return arguments | {"y_score": arguments["y_score"].round(1)}


def scores_alone(random, rows):
    return {"y_score": random.standard_normal(rows)}


def logits(random, rows, width=3):
    labels = some_ignored(random.integers(0, width, rows), random)
    return {"y_true": labels, "y_score": random.standard_normal((rows, width), np.float32)}


def probabilities(random, rows, width=3):
    arguments = logits(random, rows, width)
    powers = np.exp(arguments["y_score"].round(1))
    return arguments | {"y_score": powers / powers.sum(axis=1, keepdims=True)}


def one_hot(random, rows):
    arguments = probabilities(random, rows)
    labels = arguments["y_true"][:, None]
    return arguments | {"y_true": np.where(labels == -100, -100, labels == np.arange(3))}


def models(random, rows):
    labels = some_ignored(random.integers(0, 2, rows), random)
    return {"y_true": labels, "y_score": random.standard_normal((rows, 2), np.float32)}


def named_models(random, rows):
    arguments = models(random, rows)
    first, second = arguments["y_score"].T
    return arguments | {"y_score": {"b": second.astype(float), "a": first.copy()}}


def clustered_models(random, rows):
    return models(random, rows) | {"clusters": random.integers(-500, 500, rows) << 50}


class Kind(NamedTuple):
    """How to make an accumulator, and draw the arguments of its `update`."""

    make: Callable
    draw: Callable


def in_a_window(kind):
    return Kind(lambda: TimeWindow(2, 1, of=kind.make()), kind.draw)


COMPARISON = partial(ComparisonAccumulator, ["a", "b"], folds=4, **SETTINGS)
KINDS = {
    "binary": Kind(partial(BinaryAccumulator, **SETTINGS), binary),
    "scores": Kind(partial(streamauc.ScoreAccumulator, **BUCKETS), scores_alone),
    "classes": Kind(partial(MulticlassAccumulator, [2, 0, 1], **SETTINGS), probabilities),
    "one-hot": Kind(partial(MulticlassAccumulator, 3, **SETTINGS), one_hot),
    "pairs": Kind(
        partial(MulticlassAccumulator, 3, softmax=False, one_vs_one=True, **SETTINGS), logits
    ),
    "softmax": Kind(partial(MulticlassAccumulator, 3, softmax=True, **SETTINGS), logits),
    "labels": Kind(partial(MultilabelAccumulator, 3, **SETTINGS), partial(binary, width=3)),
    "models": Kind(COMPARISON, models),
    "named models": Kind(partial(COMPARISON, folds=100), named_models),
    "clusters": Kind(COMPARISON, clustered_models),
}
WINDOWED = ("binary", "classes", "softmax", "labels", "clusters")
KINDS |= {f"window of {name}": in_a_window(KINDS[name]) for name in WINDOWED}


@pytest.fixture
def link(monkeypatch):
    return devices.Link(monkeypatch)


@pytest.fixture
def small(monkeypatch):
    devices.shrink_limits(monkeypatch)


@pytest.fixture
def exp_of_the_host(monkeypatch):
    """Take away the one thing in a device's softmax that may round differently."""

    def exp(tensor):
        return torch.tensor(np.exp(tensor.numpy(force=True)), device=tensor.device)

    monkeypatch.setattr(torch.Tensor, "exp", exp)


@pytest.fixture
def counted_rows(monkeypatch):
    return devices.counted_rows(monkeypatch)


def batches_of(kind, *, weighted=False, rows=ROWS, size=BATCH):
    random = np.random.default_rng(0)
    is_timed = isinstance(kind.make(), TimeWindow)
    batches = []
    for start in range(0, rows, size):
        batch = kind.draw(random, size)
        if weighted:
            batch["sample_weight"] = random.exponential(size=size).round(1)
        if is_timed:
            batch["timestamp"] = 3 * start // rows
        batches.append(batch)
    return batches


def moved(value, device):
    if isinstance(value, dict):
        return {name: moved(item, device) for name, item in value.items()}
    return torch.tensor(value, device=device) if isinstance(value, np.ndarray) else value


def feed(accumulator, batches, device=devices.DEVICE):
    for batch in batches:
        accumulator.update(**(batch if device is None else moved(batch, device)))
    return accumulator


def assert_close(found, expected):
    """Compare all that two accumulators would save, up to rounding."""
    if isinstance(expected, streamauc.Accumulator):
        assert found.summary() == pytest.approx(expected.summary(), rel=1e-9)
        assert_close(found._encode(), expected._encode())
    elif isinstance(expected, dict):
        assert found.keys() == expected.keys()
        # The means within rows are saved as exact fractions, so `assert_same_means` takes those.
        for name in expected.keys() - {"row_means"}:
            assert_close(found[name], expected[name])
    elif isinstance(expected, list):
        for found_item, expected_item in zip(found, expected, strict=True):
            assert_close(found_item, expected_item)
    elif isinstance(expected, np.ndarray | float):
        np.testing.assert_allclose(found, expected, rtol=1e-9)
    else:
        assert found == expected


def assert_same_means(found, expected):
    means = expected.summary(average="samples")
    assert found.summary(average="samples") == pytest.approx(means, rel=1e-12)


# The results are those of the host


@pytest.mark.usefixtures("small", "exp_of_the_host")
@pytest.mark.parametrize("lag", [0, 2])
@pytest.mark.parametrize("name", KINDS)
def test_the_bytes_are_those_of_the_host(name, lag, link, counted_rows):
    link.lag = lag
    batches = batches_of(KINDS[name])
    found = feed(KINDS[name].make(), batches)
    assert link.waits == 0
    expected = feed(KINDS[name].make(), batches, device=None)
    assert found.to_bytes() == expected.to_bytes()
    # A query would rather copy a few rows than all the counters of 100 folds.
    if not (lag and name == "named models"):
        assert sum(counted_rows) > ROWS / 3


@pytest.mark.usefixtures("small", "link")
@pytest.mark.parametrize("weighted", [slice(None), slice(0, 12), slice(12, None)], ids=str)
@pytest.mark.parametrize("name", KINDS)
def test_weights_agree_to_rounding(name, weighted, counted_rows):
    batches = batches_of(KINDS[name], weighted=True)
    for batch in batches:
        if not any(batch is other for other in batches[weighted]):
            del batch["sample_weight"]
    found = feed(KINDS[name].make(), batches)
    expected = feed(KINDS[name].make(), batches, device=None)
    assert_close(found, expected)
    if name == "labels":
        assert_same_means(found, expected)
    assert sum(counted_rows) > ROWS / 3


@pytest.mark.usefixtures("small", "link")
@pytest.mark.parametrize("width", mostly_slow([1, 7, 8, 29, 128, 300], quick=("7", "29")))
def test_the_means_within_rows_have_the_bits_of_the_host(width, counted_rows, monkeypatch):
    monkeypatch.setattr(pipeline, "_CHUNK_ENTRIES", 1 << 20)
    make = partial(MultilabelAccumulator, width, **SETTINGS)
    batches = batches_of(Kind(make, partial(tied_labels, width=width)), rows=1500)
    assert feed(make(), batches) == feed(make(), batches, device=None)
    assert counted_rows


@pytest.mark.usefixtures("small", "link")
@pytest.mark.parametrize("weighted", [False, True])
def test_many_classes_list_their_pairs(weighted, counted_rows, monkeypatch):
    kinds = "streamauc._accumulators.device.kinds.multiclass"
    monkeypatch.setattr(f"{kinds}._MOST_CLASSES_IN_A_MATRIX", 2)
    kind = KINDS["classes"]
    batches = batches_of(kind, weighted=weighted)
    assert_close(feed(kind.make(), batches), feed(kind.make(), batches, device=None))
    assert counted_rows


@pytest.mark.usefixtures("small", "link")
def test_equal_logits_tie_wherever_they_are_counted(counted_rows, monkeypatch):
    exp = torch.Tensor.exp
    monkeypatch.setattr(torch.Tensor, "exp", lambda tensor: exp(tensor * (1 + 1e-15)))
    accumulator = MulticlassAccumulator(3, softmax=True)
    for label, size in ((0, 2000), (1, 2000), (2, 10)):
        scores = np.tile(np.float32([0.3, 2.1, -1.7]), (size, 1))
        feed(accumulator, [{"y_true": np.full(size, label), "y_score": scores}])
    assert accumulator.auc(average=None).tolist() == [0.5] * 3
    assert counted_rows


@pytest.mark.usefixtures("small", "link")
@pytest.mark.parametrize("name", ["binary", "classes", "labels", "models"])
def test_adaptive_buckets_keep_every_row_and_their_bounds(name, counted_rows):
    batches = batches_of(KINDS[name])
    found = feed(KINDS[name].make(adaptive=True), batches)
    exact = feed(KINDS[name].make(max_buckets=None), batches, device=None)
    for column in [None] if name == "binary" else exact:
        ours, truth = (found, exact) if column is None else (found[column], exact[column])
        lower, upper = ours.auc_bounds()
        assert lower <= truth.auc() <= upper < lower + 0.15
        assert (ours.positives, ours.negatives) == (truth.positives, truth.negatives)
    assert streamauc.from_bytes(found.to_bytes()) == found
    assert counted_rows


@pytest.mark.usefixtures("link")
@pytest.mark.parametrize("adaptive", [None, True])
def test_a_crowd_inside_one_bucket_is_seen(adaptive, counted_rows, monkeypatch):
    monkeypatch.setattr("streamauc._accumulators.base.staging._MOST_VALUES", 50_000)
    y, s = families.draw("collapse", 600_000)
    accumulator = BinaryAccumulator(max_buckets=4096, adaptive=adaptive)
    parts = zip(np.split(y, 30), np.split(s, 30), strict=True)
    feed(accumulator, [{"y_true": labels, "y_score": scores} for labels, scores in parts])
    lower, upper = accumulator.auc_bounds()
    assert lower <= roc_auc_score(y, s) <= upper < lower + 2e-3
    assert accumulator.adaptive
    assert sum(counted_rows) > 200_000


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize("name", ["binary", "classes", "labels", "models", "window of binary"])
def test_rows_may_come_by_any_path_between_copies_and_bad_batches(name, link):
    link.lag = 1
    kind = KINDS[name]
    batches = batches_of(kind, rows=12_000)
    found = kind.make()
    for number, batch in enumerate(batches):
        if number == 20:
            feed(found, [batch | {"y_true": np.full_like(batch["y_true"], 7)}])
        if number in (0, 1, 26):
            feed(found, [batch], device=None)
        elif number > 40:
            found.update(**moved(batch, devices.DEVICE) | {"y_true": batch["y_true"]})
        else:
            feed(found, [batch])
        if number == 10:
            copy = pickle.loads(pickle.dumps(found))
    with pytest.raises(ValueError, match="a batch was dropped"):
        found.copy()
    assert found == feed(kind.make(), batches, device=None)
    assert copy == feed(kind.make(), batches[:11], device=None)


@pytest.mark.usefixtures("small", "link")
@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("binary", lambda y, s: {"y_true": np.where(y == 0, -1, y)}, "a third label"),
        ("labels", lambda y, s: {"y_true": np.where(y == 0, -1, y)}, "a third label"),
        ("classes", lambda y, s: {"y_score": np.log(s)}, "do not rank together"),
        ("one-hot", lambda y, s: {"y_true": np.where(y == 0, 1, y)}, "one-hot"),
        ("softmax", lambda y, s: {"y_score": s * np.float32(np.inf)}, "infinite"),
        ("models", lambda y, s: {"clusters": y}, "clusters after rows with no clusters"),
    ],
)
def test_long_runs_that_do_not_fit_the_earlier_rows_are_dropped(name, change, cause):
    kind = KINDS[name]
    batches = batches_of(kind, rows=3000, size=1000)
    bad = batches[0] | change(batches[0]["y_true"], batches[0]["y_score"])
    found = feed(kind.make(), [*batches[:2], bad, batches[2]])
    with pytest.raises(ValueError, match=f"a batch was dropped.*{cause}"):
        found.summary()
    assert_close(found, feed(kind.make(), batches, device=None))


# No waits, and bounded memory


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", mostly_slow(KINDS, quick=("binary",)))
def test_no_step_reads_a_tensor(name, weighted, link, counted_rows):
    """Meta tensors have no values, so any read would raise. The copies replay a run's that had."""
    kind = KINDS[name]
    make = partial(kind.make, adaptive=True) if name == "binary" else kind.make
    batches = batches_of(kind, weighted=weighted, rows=4000)
    expected = feed(make(), batches).to_bytes()
    link.replay()
    counted_rows.clear()
    assert feed(make(), batches, "meta").to_bytes() == expected
    assert counted_rows


def meta_bytes():
    """Return the bytes that all tensors on the meta device would take."""
    tensors = [item for item in gc.get_objects() if type(item) is torch.Tensor and item.is_meta]
    return sum(tensor.nbytes for tensor in tensors)


HOLDERS = {
    "groups": Kind(
        partial(streamauc.GroupedAccumulator, ignore_label=-100),
        lambda random, rows: binary(random, rows) | {"groups": random.integers(0, 9, rows)},
    ),
    "sliding": Kind(partial(SlidingWindow, 700, ignore_label=-100), binary),
}


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize("name", mostly_slow(KINDS | HOLDERS, quick=("binary", "sliding")))
def test_a_device_that_never_answers_holds_bounded_memory(name, monkeypatch):
    monkeypatch.setattr(pipeline, "_MOST_HELD_VALUES", 4000)
    kind = (KINDS | HOLDERS)[name]
    batches = batches_of(kind)
    accumulator = feed(kind.make(), batches, "meta")
    held = meta_bytes()
    feed(accumulator, batches * 4, "meta")
    assert meta_bytes() <= held
    assert accumulator.reset().n == 0


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize("name", ["binary", "models", "window of labels"])
def test_no_row_is_lost_when_the_device_falls_far_behind(name, link, monkeypatch):
    monkeypatch.setattr(pipeline, "_MOST_HELD_VALUES", 4000)
    link.lag = 5
    batches = batches_of(KINDS[name], rows=30_000)
    found = feed(KINDS[name].make(), batches)
    assert link.waits == 0
    assert found == feed(KINDS[name].make(), batches, device=None)


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize("name", HOLDERS)
def test_groups_and_sliding_windows_copy_in_bulk_and_later(name, link):
    link.lag = 1
    kind = HOLDERS[name]
    batches = batches_of(kind, size=50)
    found = feed(kind.make(), batches)
    assert link.waits == 0
    assert len(link.copies) <= len(batches) / 10
    assert found == feed(kind.make(), batches, device=None)


def tuple_keys(random, rows):
    return binary(random, rows) | {"groups": random.integers(0, 3, (rows, 2))}


def test_a_matrix_of_tuple_keys_is_not_read_in_update():
    kind = HOLDERS["groups"]._replace(draw=tuple_keys)
    assert feed(kind.make(), batches_of(kind), "meta").reset().n == 0


@pytest.mark.usefixtures("small")
def test_a_matrix_of_tuple_keys_gives_the_groups_of_the_host(link):
    link.lag = 1
    kind = HOLDERS["groups"]._replace(draw=tuple_keys)
    batches = batches_of(kind)
    found = feed(kind.make(), batches)
    assert link.waits == 0
    assert found == feed(kind.make(), batches, device=None)
    assert set(found) == {(first, second) for first in range(3) for second in range(3)}


# Few bytes


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in KINDS if name not in ("pairs", "named models")])
def test_a_long_stream_copies_under_a_tenth_of_its_scores(name, link, monkeypatch):
    monkeypatch.setattr(pipeline, "_FIRST_ROWS", 1 << 12)
    monkeypatch.setattr("streamauc._accumulators.comparison.row_limit.ROW_LIMIT", 1 << 10)
    monkeypatch.setattr("streamauc._accumulators.comparison.row_sample.SAMPLE_ROWS", 1 << 9)
    batches = batches_of(KINDS[name], rows=600_000, size=50_000)
    assert feed(KINDS[name].make(), batches).n
    assert 0 < link.copied_bytes < sum(batch["y_score"].nbytes for batch in batches) / 10


# Windows


def one_batch(timestamp, rows=400):
    return binary(np.random.default_rng(0), rows) | {"timestamp": timestamp}


@pytest.mark.usefixtures("small")
def test_a_window_counts_late_rows_and_moves_on_as_on_the_host(link):
    link.lag = 1
    stamps = [5] * 9 + [6, 7, 8, 5, 5, 5, np.arange(400) % 9, np.array(9), 9, 8, 8, 8, 8, 1]
    found, expected = (TimeWindow(2, 1, keep=2, **SETTINGS) for _ in range(2))
    for window, device in ((found, devices.DEVICE), (expected, None)):
        feed(window, map(one_batch, stamps), device)
        assert link.waits == 0 or device is None
        feed(window.update(1, 0.5, timestamp=10), [one_batch(9)], device).advance(11)
    assert found == expected
    assert found.late > 0


@pytest.mark.usefixtures("link")
def test_a_window_refuses_a_wrong_time_at_once():
    window = feed(TimeWindow(2, 1, **SETTINGS), [one_batch(5)])
    with pytest.raises(ValueError, match="far in the future"):
        feed(window, [one_batch(9e10)])
    with pytest.raises(ValueError, match="without a timestamp"):
        feed(window, [one_batch(None)])
    assert window == feed(TimeWindow(2, 1, **SETTINGS), [one_batch(5)], device=None)


@pytest.mark.usefixtures("small", "link")
def test_a_wrong_time_that_is_found_late_costs_only_its_batch():
    batches = [one_batch(np.full(400, 5)), one_batch(9e10, rows=1000)]
    window = feed(TimeWindow(2, 1, **SETTINGS), batches)
    with pytest.raises(ValueError, match=r"dropped.*far in the future"):
        window.auc()
    assert window == feed(TimeWindow(2, 1, **SETTINGS), batches[:1], device=None)


@pytest.mark.usefixtures("link")
@pytest.mark.parametrize("make", [partial(SlidingWindow, 3), partial(TimeWindow, 1000, 1000)])
def test_a_window_keeps_its_order_and_reports_a_dropped_batch_once(make):
    time = {} if make.func is SlidingWindow else {"timestamp": 0}
    good = {"y_true": np.array([0, 1, 0]), "y_score": np.array([0.1, 0.2, 0.3]), **time}
    bad = good | {"y_score": np.full(3, np.nan)}
    window = feed(feed(make(), [good], device=None), [good, bad]).update(1, 0.9, **time)
    assert "dropped batch" in repr(window)
    with pytest.raises(ValueError, match=r"a batch was dropped.*NaN"):
        window.auc()
    assert window == feed(make(), [good, good], device=None).update(1, 0.9, **time)


@pytest.mark.parametrize("make", [partial(SlidingWindow, 9), partial(TimeWindow, 1000, 1000)])
def test_a_window_in_a_monitor_takes_tensors(make, monkeypatch):
    monkeypatch.setattr(columns, "_CPU_IS_A_DEVICE", True)
    batch = {"y_true": np.array([0, 1, 0]), "y_score": np.array([0.1, 0.2, 0.3])}
    with streamauc.Monitor(make()) as monitor:
        with pytest.raises(ValueError, match="NaN"):
            feed(monitor.window, [batch | {"y_score": np.full(3, np.nan)}])
        assert feed(monitor.window, [batch]).auc() == 0.5
