"""Measure how far a fresh process's peak resident memory rises beyond its input arrays (Linux)."""

import warnings
from typing import NamedTuple

import families
from harness import (
    LARGE_BATCH,
    batches,
    feed,
    in_fresh_process,
    option_parser,
    peak_mb,
    print_table,
    restart_peak,
)

from streamauc import BinaryAccumulator

FAMILIES = ("balanced", "drift", "tanh", "extreme", "needle", "collapse")


class Usage(NamedTuple):
    """The rise in peak memory and the size of the saved state, both formatted."""

    peak: str
    saved: str


def our_usage(family, rows, batch_size, adaptive):
    """Count the rows, ask for a summary and save the state. Return the memory that this took."""
    warnings.simplefilter("ignore")
    parts = batches(batch_size, *families.draw(family, rows))
    before = restart_peak()
    acc = feed(BinaryAccumulator(adaptive=adaptive), parts)
    acc.summary()
    state = acc.to_bytes()
    return Usage(peak=f"{peak_mb() - before:.0f} MB", saved=f"{len(state) / 1e6:.2f} MB")


def torchmetrics_peak(family, rows):
    """Return the rise in peak memory for torchmetrics' exact AUC."""
    import torch
    from torchmetrics.classification import BinaryAUROC

    labels, scores = map(torch.from_numpy, families.draw(family, rows))
    parts = batches(LARGE_BATCH, scores, labels)
    before = restart_peak()
    feed(BinaryAUROC(), parts).compute()
    return f"{peak_mb() - before:.0f} MB"


def measure(family, scale):
    """Measure each case for one family, each in a process of its own."""
    million = int(1e6 * scale)

    def usage(rows, batch_size=LARGE_BATCH, adaptive=None):
        return in_fresh_process(our_usage, family, rows, batch_size, adaptive)

    longest = usage(100 * million)
    return {
        "family": family,
        "10M rows": usage(10 * million).peak,
        "100M rows": longest.peak,
        "one 20M-row batch": usage(20 * million, batch_size=20 * million).peak,
        "adaptive, 10M rows": usage(10 * million, adaptive=True).peak,
        "adaptive, 100M rows": usage(100 * million, adaptive=True).peak,
        "saved state, 100M rows": longest.saved,
        "torchmetrics exact, 10M rows": in_fresh_process(torchmetrics_peak, family, 10 * million),
    }


if __name__ == "__main__":
    options = option_parser(__doc__, default_families=FAMILIES).parse_args()
    print_table("Peak memory", (measure(family, options.scale) for family in options.families))
