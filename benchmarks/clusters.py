"""Time Spark beside MLlib, a sync of two ranks beside torchmetrics, and merging many states."""

import os
import sys
import tempfile
import time
from pathlib import Path

import families
from harness import (
    LARGE_BATCH,
    Experiment,
    batches,
    feed,
    in_fresh_process,
    option_parser,
    peak_mb,
    race,
    restart_peak,
    run_experiments,
)

import streamauc
from streamauc import BinaryAccumulator

SYNC_RANKS = 2


def spark_family(session, family, options):
    """Time us and MLlib on one family's rows, read from eight Parquet files."""
    import pandas as pd
    from pyspark.ml.evaluation import BinaryClassificationEvaluator

    from streamauc.integrations.spark import accumulate

    aucs = {}

    def ours(frame):
        acc = accumulate(frame, BinaryAccumulator(), label="label", score="rawPrediction")
        aucs["ours"] = acc.auc()

    def mllib(frame):
        aucs["MLlib"] = BinaryClassificationEvaluator().evaluate(frame)

    labels, scores = families.draw(family, int(20e6 * options.scale), dtype=float)
    exact = streamauc.roc_auc_score(labels, scores)
    with tempfile.TemporaryDirectory() as folder:
        for number, (y_true, y_score) in enumerate(batches(len(labels) // 8, labels, scores)):
            part = pd.DataFrame({"label": y_true, "rawPrediction": y_score})
            part.to_parquet(f"{folder}/{number}.parquet")
        frame = session.read.parquet(folder)
        # The first job of each contender starts the workers, so it is not timed.
        ours(frame.limit(1000))
        mllib(frame.limit(1000))
        times = race({"ours": lambda: ours(frame), "MLlib": lambda: mllib(frame)}, options.rounds)
    return {
        "family": family,
        "streamauc": f"{times['ours']:.1f} s",
        "MLlib's time over ours": f"{times['MLlib'] / times['ours']:.1f}x",
        "our error": f"{abs(aucs['ours'] - exact):.1e}",
        "MLlib's error": f"{abs(aucs['MLlib'] - exact):.1e}",
    }


def spark(options):
    """Time two families on local Spark."""
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "8g")
    session = builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()
    for family in ("balanced", "ctr"):
        yield spark_family(session, family, options)
    session.stop()


def run_rank(rank, ranks, rendezvous, results, work, arguments):
    """Join the process group and call `work`. Rank 0 sends its result back."""
    import torch.distributed as dist

    dist.init_process_group("gloo", rendezvous, rank=rank, world_size=ranks)
    result = work(rank, *arguments)
    if rank == 0:
        results.put(result)
    dist.destroy_process_group()


def on_ranks(ranks, work, *arguments):
    """Call `work(rank, *arguments)` on so many gloo ranks, and return rank 0's result."""
    from torch import multiprocessing

    results = multiprocessing.get_context("spawn").SimpleQueue()
    with tempfile.TemporaryDirectory() as folder:
        rendezvous = f"file://{folder}/meeting"
        multiprocessing.spawn(run_rank, (ranks, rendezvous, results, work, arguments), ranks)
    return results.get()


def loopback_bytes():
    """Return how many bytes this machine has sent on its loopback interface."""
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def measure_sync(name, metric, rounds):
    """On one rank, measure the bytes and the time that syncing a filled metric takes."""
    import torch.distributed as dist

    def sync_once():
        with metric.sync_context():
            dist.barrier()

    dist.barrier()
    before = loopback_bytes()
    sync_once()
    sent = (loopback_bytes() - before) / SYNC_RANKS
    dist.barrier()
    times = race({"sync": sync_once, "compute": metric.compute}, rounds)
    return {
        f"{name}: sent": f"{sent / 1e6:.1f} MB",
        f"{name}: sync": f"{times['sync'] * 1e3:.0f} ms",
        f"{name}: with compute": f"{times['compute'] * 1e3:.0f} ms",
    }


def sync_on_rank(rank, rows, rounds):
    """On one rank, measure our `BinaryAUROC` and then torchmetrics'."""
    import torch
    from torchmetrics import classification

    from streamauc.integrations import torchmetrics as ours

    labels, scores = map(torch.from_numpy, families.draw("balanced", rows, seed=rank))
    parts = batches(LARGE_BATCH, scores, labels)
    result = {"rows per rank": f"{rows:,}"}
    for name, module in {"streamauc": ours, "torchmetrics": classification}.items():
        metric = feed(module.BinaryAUROC(compute_with_cache=False), parts)
        result |= measure_sync(name, metric, rounds)
    return result


def sync(options):
    """Measure a sync of two ranks, with two numbers of rows."""
    for rows in (1e6, 10e6):
        yield on_ranks(SYNC_RANKS, sync_on_rank, int(rows * options.scale), options.rounds)


def reduce_on_rank(rank, rows, rounds):
    """On one rank, return the seconds that `all_reduce` takes."""
    import torch.distributed as dist

    from streamauc.integrations.torch import all_reduce

    acc = BinaryAccumulator().update(*families.draw("balanced", rows, seed=rank)).copy()

    def reduce_once():
        all_reduce(acc)
        dist.barrier()

    dist.barrier()
    return race({"all_reduce": reduce_once}, 5 * rounds)["all_reduce"]


def many_ranks(options):
    """Time `all_reduce` on two and on eight ranks, and work out its time on 1,024."""
    rows = int(1e6 * options.scale)
    times = {}
    for ranks in (2, 8):
        times[f"{ranks} ranks"] = on_ranks(ranks, reduce_on_rank, rows, options.rounds)
    # Two ranks take one step of the tree. With a core for each rank, 1,024 take ten such steps.
    times["implied for 1,024"] = 10 * times["2 ranks"]
    yield {name: f"{seconds * 1e3:.0f} ms" for name, seconds in times.items()}


def open_and_merge(states, count):
    """Merge `count` saved states, going round the list. Return the seconds and the peak's rise."""
    before = restart_peak()
    start = time.perf_counter()
    merged = BinaryAccumulator()
    for number in range(count):
        merged.merge(streamauc.from_bytes(states[number % len(states)]))
    return time.perf_counter() - start, peak_mb() - before


def merging(options):
    """Time merging states of 1M rows each, as 10 billion rows on 10,000 partitions would give."""
    states = []
    for seed in range(20):
        labels, scores = families.draw("balanced", 1_000_000, seed)
        states.append(BinaryAccumulator().update(labels, scores).to_bytes())
    count = int(1000 * options.scale)
    seconds, peak = in_fresh_process(open_and_merge, states, count)

    partitions = 10_000
    tasks = 200
    # Each task merges its share of the partitions, and one more merges the tasks' results.
    merges_in_turn = partitions // tasks + tasks
    yield {
        "states": f"{count:,} of {len(states[0]) / 1e6:.1f} MB",
        "time": f"{seconds:.1f} s",
        "peak memory": f"{peak:.0f} MB",
        "implied for 10,000 on one core": f"{seconds / count * partitions:.0f} s",
        "in a tree of 200 tasks and then 1": f"{seconds / count * merges_in_turn:.1f} s",
    }


EXPERIMENTS = {
    "spark": Experiment("Spark, 20M rows of Parquet", spark),
    "sync": Experiment(
        f"Syncing {SYNC_RANKS} gloo ranks; bytes are per rank, on the loopback interface", sync
    ),
    "ranks": Experiment("all_reduce of states of 1M rows each", many_ranks),
    "merging": Experiment("Opening and merging full states", merging),
}

if __name__ == "__main__":
    run_experiments(EXPERIMENTS, option_parser(__doc__, rounds=3, tables=EXPERIMENTS).parse_args())
