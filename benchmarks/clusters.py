"""Time Spark beside MLlib, a sync of two ranks beside torchmetrics, and merging many states."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import families
from harness import batches, feed, print_table, race
from memory import in_fresh_process, peak_mb, restart_peak

import streamauc
from streamauc import BinaryAccumulator

RANKS = 2


def spark(scale, rounds):
    import pandas as pd
    from pyspark.ml.evaluation import BinaryClassificationEvaluator
    from pyspark.sql import SparkSession

    from streamauc.integrations.spark import accumulate

    os.environ["PYSPARK_PYTHON"] = sys.executable
    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "8g")
    session = builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()
    for family in ("balanced", "ctr"):
        labels, scores = families.draw(family, int(20e6 * scale), dtype=float)
        exact, results = streamauc.roc_auc_score(labels, scores), {}
        with tempfile.TemporaryDirectory() as folder:
            for i, (y, s) in enumerate(batches(len(labels) // 8, labels, scores)):
                pd.DataFrame({"label": y, "rawPrediction": s}).to_parquet(f"{folder}/{i}.parquet")
            df = session.read.parquet(folder)

            def ours(df=df, results=results):
                acc = accumulate(df, BinaryAccumulator(), label="label", score="rawPrediction")
                results["ours"] = acc.auc()

            def theirs(df=df, results=results):
                results["theirs"] = BinaryClassificationEvaluator().evaluate(df)

            ours(df.limit(1000))  # the first job of each starts the workers
            theirs(df.limit(1000))
            times = race({"ours": ours, "theirs": theirs}, rounds)
        yield {
            "family": family,
            "streamauc": f"{times['ours']:.1f} s",
            "MLlib's time over ours": f"{times['theirs'] / times['ours']:.1f}x",
            "our error": f"{abs(results['ours'] - exact):.1e}",
            "MLlib's error": f"{abs(results['theirs'] - exact):.1e}",
        }
    session.stop()


def _loopback_bytes():
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def _sync_on_rank(rank, meeting, rows, rounds, results):
    import torch
    import torch.distributed as dist
    import torchmetrics.classification

    import streamauc.integrations.torchmetrics

    dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=RANKS)
    labels, scores = map(torch.from_numpy, families.draw("balanced", rows, seed=rank))
    row = {"rows per rank": f"{rows:,}"}
    modules = streamauc.integrations.torchmetrics, torchmetrics.classification
    for name, module in zip(("streamauc", "torchmetrics"), modules, strict=True):
        metric = feed(module.BinaryAUROC(compute_with_cache=False), batches(65_536, scores, labels))

        def sync(metric=metric):
            with metric.sync_context():
                dist.barrier()

        dist.barrier()
        before = _loopback_bytes()
        sync()
        row[f"{name}: sent"] = f"{(_loopback_bytes() - before) / RANKS / 1e6:.1f} MB"
        dist.barrier()
        for step, seconds in race({"sync": sync, "with compute": metric.compute}, rounds).items():
            row[f"{name}: {step}"] = f"{seconds * 1e3:.0f} ms"
    if rank == 0:
        results.put(row)
    dist.destroy_process_group()


def sync(scale, rounds):
    from torch import multiprocessing

    results = multiprocessing.get_context("spawn").SimpleQueue()
    for rows in (1e6, 10e6):
        with tempfile.TemporaryDirectory() as folder:
            arguments = f"{folder}/meeting", int(rows * scale), rounds, results
            multiprocessing.spawn(_sync_on_rank, arguments, RANKS)
        yield results.get()


def _reduce_on_rank(rank, ranks, meeting, rows, rounds, results):
    import torch.distributed as dist

    from streamauc.integrations.torch import all_reduce

    dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=ranks)
    acc = BinaryAccumulator().update(*families.draw("balanced", rows, seed=rank)).copy()
    dist.barrier()
    times = race({"once": lambda: (all_reduce(acc), dist.barrier())}, 5 * rounds)
    if rank == 0:
        results.put(times["once"])
    dist.destroy_process_group()


def many_ranks(scale, rounds):
    """Two ranks take one step of the tree. With a core for each rank, 1,024 take ten such."""
    from torch import multiprocessing

    results, times = multiprocessing.get_context("spawn").SimpleQueue(), {}
    for ranks in (2, 8):
        with tempfile.TemporaryDirectory() as folder:
            arguments = ranks, f"{folder}/meeting", int(1e6 * scale), rounds, results
            multiprocessing.spawn(_reduce_on_rank, arguments, ranks)
        times[f"{ranks} ranks"] = results.get()
    times["implied for 1,024"] = 10 * times["2 ranks"]
    yield {name: f"{seconds * 1e3:.0f} ms" for name, seconds in times.items()}


def _merge_all(states, count):
    before, start, merged = restart_peak(), time.perf_counter(), BinaryAccumulator()
    for i in range(count):
        merged.merge(streamauc.from_bytes(states[i % len(states)]))
    return time.perf_counter() - start, peak_mb() - before


def merging(scale, rounds):
    """Each state is of 1M rows, as 10 billion rows on 10,000 partitions would give."""
    parts = (families.draw("balanced", 1_000_000, seed) for seed in range(20))
    states, count = [BinaryAccumulator().update(*p).to_bytes() for p in parts], int(1000 * scale)
    seconds, peak = in_fresh_process(_merge_all, states, count)
    yield {
        "states": f"{count:,} of {len(states[0]) / 1e6:.1f} MB",
        "time": f"{seconds:.1f} s",
        "peak memory": f"{peak:.0f} MB",
        "implied for 10,000 on one core": f"{seconds / count * 10_000:.0f} s",
        "in a tree of 200 tasks and then 1": f"{seconds / count * (50 + 200):.1f} s",
    }


TABLES = {
    "spark": (spark, "Spark, 20M rows of Parquet"),
    "sync": (sync, f"Syncing {RANKS} gloo ranks; bytes are per rank, on the loopback interface"),
    "ranks": (many_ranks, "all_reduce of states of 1M rows each"),
    "merging": (merging, "Opening and merging full states"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every row count")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for measure, title in map(TABLES.get, args.tables):
        print_table(title, measure(args.scale, args.rounds))
