"""Time `streamauc report` beside a pandas and scikit-learn script, each as a whole process."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import print_table, race
from memory import in_fresh_process

ROW_GROUP = 1_000_000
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


def run(*arguments):
    """Return the AUC that a process prints, and its peak memory."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        auc = json.loads(process.stdout.read())["auc"]
        return auc, f"{os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6:.0f} MB"


def measure(path, rows, rounds):
    commands, results = (
        {"ours": ["-m", "streamauc", "report", "--json"], "theirs": ["-c", THEIRS]},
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every row count")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "rows.csv"), Path(folder, "rows.parquet")
        rows = (measure(path, int(20e6 * args.scale), args.rounds) for path in paths)
        print_table("The command line, beside pandas and scikit-learn", rows)
