"""Time `streamauc report` beside a pandas and scikit-learn script, each as a whole process."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import print_table, race
from memory import in_fresh_process

ROW_GROUP = 1_000_000
OURS = ["-m", "streamauc", "report", "--json"]
THEIRS = """
import json, sys, pandas, sklearn.metrics
frame = getattr(pandas, "read_" + sys.argv[1].rpartition(".")[2])(sys.argv[1])
print(json.dumps({"auc": sklearn.metrics.roc_auc_score(frame.label, frame.score)}))
"""


def write(path, rows):
    import families
    import pyarrow as pa
    from pyarrow import csv, parquet

    writer = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
    with writer(str(path), pa.schema({"label": pa.int64(), "score": pa.float32()})) as file:
        for start in range(0, rows, ROW_GROUP):
            labels, scores = families.draw("balanced", min(ROW_GROUP, rows - start), start)
            file.write_table(pa.table({"label": labels, "score": scores}))


def write_apart(folder, rows):
    """The scores, shuffled, and the labels in the order of their ids."""
    import families
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    labels, scores = families.draw("balanced", rows)
    order = np.random.default_rng(0).permutation(rows)
    csv.write_csv(pa.table({"id": order, "score": scores[order]}), folder / "scores.csv")
    csv.write_csv(pa.table({"id": np.arange(rows), "label": labels}), folder / "labels.csv")


def run(*arguments):
    """Return the AUC that a process prints, and its peak memory."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        auc = json.loads(process.stdout.read())["auc"]
        return auc, f"{os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6:.0f} MB"


def measure(path, rows, rounds):
    commands, results = (
        {"ours": OURS, "theirs": ["-c", THEIRS]},
        {},
    )
    in_fresh_process(write, path, rows)
    times = race(
        {k: lambda k=k: results.update({k: run(*commands[k], path)}) for k in commands}, rounds
    )
    in_fresh_process(write, path, 10 * rows)
    return {
        "file": f"{rows:,} rows, {path.suffix[1:]}",
        "streamauc": f"{times['ours']:.1f} s",
        "peer's time over ours": f"{times['theirs'] / times['ours']:.1f}x",
        "error": f"{abs(results['ours'][0] - results['theirs'][0]):.1e}",
        "our peak": results["ours"][1],
        "at 10x the rows": run(*commands["ours"], path)[1],
        "peer's peak": results["theirs"][1],
    }


def measure_join(folder, rows):
    in_fresh_process(write_apart, folder, rows)
    start = time.perf_counter()
    _, peak = run(*OURS, folder / "scores.csv", "--label-file", folder / "labels.csv", "--id=id")
    return {"rows": f"{rows:,}", "time": f"{time.perf_counter() - start:.1f} s", "peak": peak}


def measure_start(path, rounds):
    in_fresh_process(write, path, 1000)
    commands = {
        "import duckdb": ["-c", "import duckdb"],
        "import duckdb, numpy, pyarrow": ["-c", "import duckdb, numpy, pyarrow"],
        "report on 1,000 rows": [*OURS, path],
    }
    start = partial(subprocess.run, stdout=subprocess.DEVNULL, check=True)
    times = race({k: partial(start, [sys.executable, *c]) for k, c in commands.items()}, 3 * rounds)
    for name, taken in times.items():
        ratio = f"{taken / times['import duckdb']:.1f}x"
        yield {"process": name, "time": f"{taken:.2f} s", "over DuckDB's import": ratio}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every row count")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "rows.csv"), Path(folder, "rows.parquet")
        rows = (measure(path, int(20e6 * args.scale), args.rounds) for path in paths)
        print_table("The command line, beside pandas and scikit-learn", rows)
        sizes = (int(size * args.scale) for size in (4e6, 40e6))
        print_table("Two CSV files joined by id", (measure_join(Path(folder), n) for n in sizes))
        print_table("A small file", measure_start(paths[0], args.rounds))
