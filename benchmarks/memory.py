"""Measure how far a fresh process's peak resident memory rises beyond its input arrays (Linux)."""

import ctypes
import multiprocessing
import warnings
from pathlib import Path

import families
from harness import batches, feed, options, print_table

from streamauc import BinaryAccumulator


def peak_mb():
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def restart_peak():
    ctypes.CDLL(None).malloc_trim(0)  # or reusing memory freed earlier would count as nothing
    Path("/proc/self/clear_refs").write_text("5")
    return peak_mb()


def ours(name, rows, batch, adaptive=None):
    warnings.simplefilter("ignore")
    parts = batches(batch, *families.draw(name, rows))
    before = restart_peak()
    acc = feed(BinaryAccumulator(adaptive=adaptive), parts)
    acc.summary()
    state = acc.to_bytes()
    return f"{peak_mb() - before:.0f} MB", f"{len(state) / 1e6:.2f} MB"


def theirs(name, rows, batch):
    import torch
    from torchmetrics.classification import BinaryAUROC

    labels, scores = map(torch.from_numpy, families.draw(name, rows))
    parts = batches(batch, scores, labels)
    before = restart_peak()
    feed(BinaryAUROC(), parts).compute()
    return f"{peak_mb() - before:.0f} MB"


def in_fresh_process(function, *args):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def measure(name, scale):
    million = int(1e6 * scale)
    longest, saved = in_fresh_process(ours, name, 100 * million, 65_536)
    return {
        "family": name,
        "10M rows": in_fresh_process(ours, name, 10 * million, 65_536)[0],
        "100M rows": longest,
        "one 20M-row batch": in_fresh_process(ours, name, 20 * million, 20 * million)[0],
        **{
            f"adaptive, {n}M rows": in_fresh_process(ours, name, n * million, 65_536, True)[0]
            for n in (10, 100)
        },
        "saved state, 100M rows": saved,
        "torchmetrics exact, 10M rows": in_fresh_process(theirs, name, 10 * million, 65_536),
    }


if __name__ == "__main__":
    args = options(
        __doc__, names=("balanced", "drift", "tanh", "extreme", "needle", "collapse")
    ).parse_args()
    print_table("Peak memory", (measure(name, args.scale) for name in args.families))
