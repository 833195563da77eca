"""Time accumulators on an accelerator beside torchmetrics and torcheval, and count what they copy.

With `--device cpu`, tensors in the host's memory take the path of an accelerator's. That gives the
same shares of bytes copied, but its times say nothing of a real device.
"""

import itertools
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest import mock

import torch
import torcheval.metrics
import torchmetrics.classification
from harness import Experiment, batches, option_parser, run_experiments, times_over

import streamauc
from streamauc._accumulators.device import transfer
from streamauc._inputs import columns
from streamauc.integrations import torchmetrics as our_metrics

GROUPS = 100_000


class Contender(NamedTuple):
    """How to make a metric, give it a batch of labels and scores, and ask for its AUC."""

    make: Callable
    update: Callable = lambda metric, labels, scores: metric.update(labels, scores)
    result: Callable = lambda metric: metric.auc()


class Stream(NamedTuple):
    """Rows to draw, the size of their batches, and who takes them. Ours comes first."""

    name: str
    draw: Callable
    rows: int
    batch: int
    contenders: dict


class Run(NamedTuple):
    """What one pass over a stream took and gave."""

    seconds: float
    update_seconds: float
    megabytes: float | None
    auc: float


def binary(rows, device, *, width=None, rate=0.3, dtype=torch.float32):
    """Draw labels and probabilities, with a column for each of several labels if asked."""
    shape = (rows,) if width is None else (rows, width)
    labels = (torch.rand(shape, device=device) < rate).long()
    return labels, torch.sigmoid(torch.randn(shape, device=device) + 1.2 * labels - 1).to(dtype)


def logits(rows, device, *, width):
    """Draw classes, and logits that favour them."""
    labels = torch.randint(width, (rows,), device=device)
    is_true = labels[:, None] == torch.arange(width, device=device)
    return labels, torch.randn(rows, width, device=device) + 2 * is_true


def probabilities(rows, device, *, width):
    """Draw classes, and probabilities that favour them."""
    labels, scores = logits(rows, device, width=width)
    return labels, scores.softmax(1)


def two_models(rows, device):
    """Draw labels, and a column of scores for each of two models."""
    labels, scores = binary(rows, device)
    return labels, torch.stack([scores, scores + 0.1 * torch.randn_like(scores)], dim=1)


def as_metric(make, *, every_step=False):
    """Return the contender for a class in the style of torchmetrics."""

    def update(metric, labels, scores):
        (metric if every_step else metric.update)(scores, labels)

    return Contender(make, update, lambda metric: metric.compute())


def binary_contenders(*, with_grid=False, every_step=False):
    """Return our binary AUC and its peers."""
    stock = partial(torchmetrics.classification.BinaryAUROC, validate_args=False)
    makers = {"ours, as a Metric": our_metrics.BinaryAUROC, "torchmetrics, exact": stock}
    if with_grid:
        makers["torchmetrics, 200 thresholds"] = partial(stock, thresholds=200)
    metrics = {name: as_metric(make, every_step=every_step) for name, make in makers.items()}
    if every_step:
        return metrics
    return {
        "ours": Contender(streamauc.BinaryAccumulator),
        **metrics,
        "torcheval": as_metric(torcheval.metrics.BinaryAUROC),
    }


def classes(width, rows, batch, *, softmax=None):
    """Return a stream of several classes."""
    stock = torchmetrics.classification.MulticlassAUROC
    contenders = {
        "ours": Contender(partial(streamauc.MulticlassAccumulator, width, softmax=softmax)),
        "torchmetrics, exact": as_metric(partial(stock, width, validate_args=False)),
    }
    if softmax:
        return Stream(f"{width} logits", partial(logits, width=width), rows, batch, contenders)
    make_peer = partial(torcheval.metrics.MulticlassAUROC, num_classes=width)
    contenders["torcheval"] = as_metric(make_peer)
    draw = partial(probabilities, width=width)
    return Stream(f"{width:,} classes", draw, rows, batch, contenders)


def labels(width, rows, batch):
    """Return a stream of several labels."""
    stock = torchmetrics.classification.MultilabelAUROC
    contenders = {
        "ours": Contender(partial(streamauc.MultilabelAccumulator, width)),
        "torchmetrics, exact": as_metric(partial(stock, width, validate_args=False)),
    }
    draw = partial(binary, width=width, rate=0.1)
    return Stream(f"{width} labels", draw, rows, batch, contenders)


def time_window(name, rows, batch, *, batches_in_a_pane):
    """Return a stream for a window of 100 panes, whose timestamp is the number of the batch."""
    steps = itertools.count()

    def update(window, labels, scores):
        window.update(labels, scores, timestamp=next(steps) // batches_in_a_pane)

    ours = Contender(partial(streamauc.TimeWindow, 100, 1), update)
    return Stream(name, binary, rows, batch, {"ours": ours})


def update_groups(accumulator, labels, scores):
    """Add a batch with a random user for each row."""
    users = torch.randint(GROUPS, labels.shape, device=labels.device)
    accumulator.update(labels, scores, groups=users)


def timed_streams():
    """Return the streams of the race."""
    pixels = partial(binary, rate=0.03)
    narrow = partial(binary, dtype=torch.bfloat16)
    grouped = {"ours": Contender(streamauc.GroupedAccumulator, update_groups)}
    every_step = binary_contenders(with_grid=True, every_step=True)
    return [
        Stream("binary", binary, 1 << 20, 256, binary_contenders(with_grid=True)),
        Stream("binary", binary, 20_000_000, 8192, binary_contenders(with_grid=True)),
        Stream("pixels", pixels, 400_000_000, 1 << 22, binary_contenders()),
        Stream("bfloat16", narrow, 100_000_000, 1 << 20, binary_contenders()),
        classes(10, 1_000_000, 1024),
        classes(10, 1_000_000, 1024, softmax=True),
        classes(1000, 50_000, 256),
        classes(19, 20_000_000, 1 << 20),
        labels(14, 1_000_000, 1024),
        labels(100, 1_000_000, 1024),
        labels(527, 20_000, 1024),
        Stream(f"{GROUPS:,} groups", binary, 5_000_000, 8192, grouped),
        time_window("last 100 steps", 5_000_000, 8192, batches_in_a_pane=1),
        Stream("forward() at each step", binary, 1 << 19, 1024, every_step),
    ]


def copied_streams():
    """Return a long stream for each kind, at its default settings."""
    compared = Contender(
        partial(streamauc.ComparisonAccumulator, ["a", "b"]),
        result=lambda comparison: comparison["a"].auc(),
    )
    return [
        Stream("binary", binary, 40_000_000, 65_536, binary_contenders()),
        classes(4, 40_000_000, 65_536),
        classes(4, 40_000_000, 65_536, softmax=True),
        labels(4, 40_000_000, 65_536),
        Stream("2 models", two_models, 40_000_000, 65_536, {"ours": compared}),
        time_window("window, 2 panes", 40_000_000, 65_536, batches_in_a_pane=306),
        time_window("window, a pane a batch", 4_000_000, 65_536, batches_in_a_pane=1),
    ]


def scaled_rows(stream, options):
    """Return how many rows of this stream to draw."""
    return max(round(stream.rows * options.scale), 2)


def wait_for(device):
    """Return once the device has done all its work."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def run(contender, parts, device):
    """Pass these batches through a new metric, and ask for its AUC."""
    metric = contender.make()
    if hasattr(metric, "to"):
        metric = metric.to(device)
    wait_for(device)
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        bytes_before = torch.cuda.memory_allocated(device)

    start = time.perf_counter()
    for part in parts:
        contender.update(metric, *part)
    updated = time.perf_counter()
    auc = float(contender.result(metric))
    wait_for(device)
    seconds = time.perf_counter() - start

    megabytes = None
    if device.type == "cuda":
        megabytes = (torch.cuda.max_memory_allocated(device) - bytes_before) / 1e6
    return Run(seconds, updated - start, megabytes, auc)


def speed(options):
    """Yield each contender's best run on each stream."""
    for stream in timed_streams():
        rows = scaled_rows(stream, options)
        parts = batches(stream.batch, *stream.draw(rows, options.device))
        our_seconds = None
        for name, contender in stream.contenders.items():
            runs = [run(contender, parts, options.device) for _ in range(options.rounds)]
            best = min(runs, key=lambda run: run.seconds)
            our_seconds = our_seconds or best.seconds
            yield {
                "Stream": f"{stream.name}, {rows:,} rows by {stream.batch:,}",
                "Metric": name,
                "ms": f"{best.seconds * 1e3:,.1f}",
                "Over ours": times_over(best.seconds, our_seconds),
                "us an update": f"{best.update_seconds / len(parts) * 1e6:,.0f}",
                "Device MB": "-" if best.megabytes is None else f"{best.megabytes:,.0f}",
                "AUC": f"{best.auc:.6f}",
            }


def copied_shares(stream, rows, device):
    """Return the bytes that reach the host over those of the scores: in all, and in the last half.

    Each half ends with a query, so that nothing is left on the device.
    """
    ours = stream.contenders["ours"]
    accumulator = ours.make()
    start_copies = transfer._start_copies
    copied_bytes = [0, 0]
    score_bytes = [0, 0]

    def counted(half, sources, targets):
        copied_bytes[half] += sum(target.nbytes for target in targets)
        return start_copies(sources, targets)

    for half in (0, 1):
        with mock.patch.object(transfer, "_start_copies", partial(counted, half)):
            for start in range(0, rows // 2, stream.batch):
                truth, scores = stream.draw(min(stream.batch, rows // 2 - start), device)
                ours.update(accumulator, truth, scores)
                score_bytes[half] += scores.nbytes
            ours.result(accumulator)
    return sum(copied_bytes) / sum(score_bytes), copied_bytes[1] / score_bytes[1]


def copies(options):
    """Yield the share of bytes that each kind copies to the host."""
    for stream in copied_streams():
        rows = scaled_rows(stream, options)
        in_all, in_last_half = copied_shares(stream, rows, options.device)
        yield {
            "Stream": stream.name,
            "Rows": f"{rows:,}",
            "In all": f"{in_all:.1%}",
            "In the second half": f"{in_last_half:.1%}",
        }


EXPERIMENTS = {
    "speed": Experiment("A whole stream and its AUC, and the peak of the device's memory", speed),
    "copies": Experiment("Bytes copied to the host, as a share of the scores' bytes", copies),
}


def main():
    parser = option_parser(__doc__, rounds=3, tables=EXPERIMENTS)
    parser.add_argument("--device", type=torch.device, default="cuda")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    with mock.patch.object(columns, "_CPU_IS_A_DEVICE", options.device.type == "cpu"):
        run_experiments(EXPERIMENTS, options)


if __name__ == "__main__":
    main()
