"""Time `arrow.accumulate` beside calling `update` by hand, and measure its memory."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import duckdb
import families
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
from harness import (
    Experiment,
    in_fresh_process,
    option_parser,
    peak_mb,
    race,
    restart_peak,
    run_experiments,
)

from streamauc import BinaryAccumulator, GroupedAccumulator
from streamauc.integrations.arrow import accumulate

ROWS = 20_000_000
ROW_GROUP = 1_000_000
COUNTRIES = pa.array([f"country {number}" for number in range(140)])

# In a fresh process, DuckDB would draw its progress bar into the table.
duckdb.execute("set enable_progress_bar = false")


class Source(NamedTuple):
    """How to open a Parquet file as one sort of frame, and how a user would read its columns."""

    open: Callable
    #: From the frame and some names to a frame in memory that has those columns.
    read: Callable
    #: Whether it reads the file as it goes.
    is_lazy: bool = True


def as_it_is(frame, names):
    """Return a frame that is in memory already."""
    return frame


SOURCES = {
    "pandas": Source(pd.read_parquet, as_it_is, is_lazy=False),
    "Polars": Source(pl.read_parquet, as_it_is, is_lazy=False),
    "PyArrow table": Source(pq.read_table, as_it_is, is_lazy=False),
    "lazy Polars": Source(pl.scan_parquet, lambda query, names: query.select(names).collect()),
    "DuckDB": Source(
        duckdb.read_parquet, lambda relation, names: pa.table(relation.select(*names))
    ),
    "PyArrow dataset": Source(
        pyarrow.dataset.dataset, lambda dataset, names: dataset.to_table(columns=names)
    ),
}


def write_rows(path, rows):
    """Write a Parquet file with a label, a score, a country and a column that nothing needs."""
    writer = None
    for seed, start in enumerate(range(0, rows, ROW_GROUP)):
        count = min(ROW_GROUP, rows - start)
        labels, scores = families.draw("balanced", count, seed)
        random = np.random.default_rng(seed)
        countries = COUNTRIES.take(random.integers(0, len(COUNTRIES), count))
        table = pa.table(
            {"y": labels, "p": scores, "country": countries, "x": random.random(count)}
        )
        writer = writer or pq.ParquetWriter(path, table.schema)
        writer.write_table(table)
    writer.close()


def with_accumulate(frame, by):
    """Return the AUC that `accumulate` gives."""
    empty = GroupedAccumulator() if by else BinaryAccumulator()
    return accumulate(frame, empty, label="y", score="p", by=by).auc()


def by_hand(source, frame, by):
    """Return the AUC from reading whole columns, and calling `update` once."""
    columns = source.read(frame, ["y", "p", by] if by else ["y", "p"])
    labels = columns["y"].to_numpy()
    scores = columns["p"].to_numpy()
    if by:
        return GroupedAccumulator().update(labels, scores, groups=columns[by]).auc()
    return BinaryAccumulator().update(labels, scores).auc()


def speed(options):
    """Time each source, without groups and with them."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/rows.parquet"
        write_rows(path, int(ROWS * options.scale))
        for name, source in SOURCES.items():
            frame = source.open(path)
            row = {"source": name}
            for task, by in (("two classes", None), ("140 groups", "country")):
                contenders = {
                    "accumulate": partial(with_accumulate, frame, by),
                    "by hand": partial(by_hand, source, frame, by),
                }
                times = race(contenders, options.rounds)
                row[task] = f"{times['accumulate']:.2f} s"
                row[f"{task}, over by hand"] = f"{times['accumulate'] / times['by hand']:.2f}x"
            yield row


def rise_of_peak(name, path):
    """Return how far `accumulate` raises the peak memory, in megabytes."""
    frame = SOURCES[name].open(path)
    before = restart_peak()
    with_accumulate(frame, by=None)
    return peak_mb() - before


def memory(options):
    """Measure each lazy source on two sizes of file."""
    sizes = [int(ROWS * options.scale), int(4 * ROWS * options.scale)]
    with tempfile.TemporaryDirectory() as folder:
        for rows in sizes:
            write_rows(f"{folder}/{rows}.parquet", rows)
        for name, source in SOURCES.items():
            if not source.is_lazy:
                continue
            row = {"source": name}
            for rows in sizes:
                rise = in_fresh_process(rise_of_peak, name, f"{folder}/{rows}.parquet")
                row[f"{rows:,} rows"] = f"{rise:.0f} MB"
            yield row


EXPERIMENTS = {
    "speed": Experiment("accumulate on 20M rows; lazy sources read one Parquet file", speed),
    "memory": Experiment("The rise in peak memory", memory),
}

if __name__ == "__main__":
    run_experiments(EXPERIMENTS, option_parser(__doc__, rounds=5, tables=EXPERIMENTS).parse_args())
