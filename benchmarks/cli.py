"""Time `streamauc report` beside a pandas and scikit-learn script, each as a whole process.

A child's peak memory starts at its parent's. So this process stays small: it imports no Arrow,
and leaves writing the files to other processes.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import families
import numpy as np
from harness import in_fresh_process, option_parser, print_table, race

ROW_GROUP = 1_000_000
PANDAS_SCRIPT = """
import json, sys, pandas, sklearn.metrics
frame = getattr(pandas, "read_" + sys.argv[1].rpartition(".")[2])(sys.argv[1])
print(json.dumps({"auc": sklearn.metrics.roc_auc_score(frame.label, frame.score)}))
"""
OUR_COMMAND = [sys.executable, "-m", "streamauc", "report", "--json"]
PEER_COMMAND = [sys.executable, "-c", PANDAS_SCRIPT]


class Run(NamedTuple):
    """The AUC that a process printed, and its peak memory, formatted."""

    auc: float
    peak: str


def write_rows(path, rows):
    """Write labels and scores as CSV or Parquet, whichever the path's suffix says."""
    import pyarrow as pa
    from pyarrow import csv, parquet

    writer_class = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
    schema = pa.schema({"label": pa.int64(), "score": pa.float32()})
    with writer_class(str(path), schema) as writer:
        for start in range(0, rows, ROW_GROUP):
            labels, scores = families.draw("balanced", min(ROW_GROUP, rows - start), seed=start)
            writer.write_table(pa.table({"label": labels, "score": scores}))


def write_two_files(folder, rows):
    """Write the scores in a shuffled order, and the labels in the order of their ids."""
    import pyarrow as pa
    from pyarrow import csv

    labels, scores = families.draw("balanced", rows)
    order = np.random.default_rng(0).permutation(rows)
    csv.write_csv(pa.table({"id": order, "score": scores[order]}), folder / "scores.csv")
    csv.write_csv(pa.table({"id": np.arange(rows), "label": labels}), folder / "labels.csv")


def run(command, *arguments):
    """Run a command that prints JSON with an AUC."""
    with subprocess.Popen([*command, *arguments], stdout=subprocess.PIPE) as process:
        auc = json.loads(process.stdout.read())["auc"]
        _, _, usage = os.wait4(process.pid, 0)
    return Run(auc, peak=f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB")


def measure_file(path, rows, rounds):
    """Time both commands on one file, and measure our memory on ten times the rows."""
    in_fresh_process(write_rows, path, rows)
    our_runs = []
    peer_runs = []
    contenders = {
        "ours": lambda: our_runs.append(run(OUR_COMMAND, path)),
        "peer": lambda: peer_runs.append(run(PEER_COMMAND, path)),
    }
    times = race(contenders, rounds)
    in_fresh_process(write_rows, path, 10 * rows)
    return {
        "file": f"{rows:,} rows, {path.suffix[1:]}",
        "streamauc": f"{times['ours']:.1f} s",
        "peer's time over ours": f"{times['peer'] / times['ours']:.1f}x",
        "error": f"{abs(our_runs[-1].auc - peer_runs[-1].auc):.1e}",
        "our peak": our_runs[-1].peak,
        "at 10x the rows": run(OUR_COMMAND, path).peak,
        "peer's peak": peer_runs[-1].peak,
    }


def measure_join(folder, rows):
    """Time a report whose labels are in another file."""
    in_fresh_process(write_two_files, folder, rows)
    start = time.perf_counter()
    joined = run(
        OUR_COMMAND, folder / "scores.csv", "--label-file", folder / "labels.csv", "--id=id"
    )
    seconds = time.perf_counter() - start
    return {"rows": f"{rows:,}", "time": f"{seconds:.1f} s", "peak": joined.peak}


def measure_startup(path, rounds):
    """Time a report on a small file, beside the imports that it cannot do without."""
    in_fresh_process(write_rows, path, 1000)
    commands = {
        "import duckdb": [sys.executable, "-c", "import duckdb"],
        "import duckdb, numpy, pyarrow": [sys.executable, "-c", "import duckdb, numpy, pyarrow"],
        "report on 1,000 rows": [*OUR_COMMAND, path],
    }
    contenders = {
        name: partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
        for name, command in commands.items()
    }
    times = race(contenders, 3 * rounds)
    for name, seconds in times.items():
        yield {
            "process": name,
            "time": f"{seconds:.2f} s",
            "over DuckDB's import": f"{seconds / times['import duckdb']:.1f}x",
        }


def main():
    options = option_parser(__doc__, rounds=3).parse_args()
    with tempfile.TemporaryDirectory() as folder_name:
        folder = Path(folder_name)
        paths = folder / "rows.csv", folder / "rows.parquet"
        results = (measure_file(path, int(20e6 * options.scale), options.rounds) for path in paths)
        print_table("The command line, beside pandas and scikit-learn", results)
        results = (measure_join(folder, int(rows * options.scale)) for rows in (4e6, 40e6))
        print_table("Two CSV files joined by id", results)
        print_table("A small file", measure_startup(folder / "rows.csv", options.rounds))


if __name__ == "__main__":
    main()
