"""The two recipes of the development page do what it says, in a copy of the package."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from processes import RANKS, ROOT, output

import streamauc

METRIC, KIND = re.findall(r"```python\n(.*?)```", (ROOT / "docs/development.md").read_text(), re.S)
ROWS = "y, s, g = [0, 1, 0, 1, 1], [0.2, 0.3, 0.6, 0.9, 0.5], list('aabbb')\n"


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """Run Python in a folder whose streamauc has the new metric and the new kind."""
    folder = tmp_path_factory.mktemp("recipes")
    package = Path(shutil.copytree(Path(streamauc.__file__).parent, folder / "streamauc"))
    registry = package / "_metrics/registry.py"
    registry.write_text(re.sub(r"(?m)^METRICS = .*\n", METRIC, registry.read_text()))
    (package / "_accumulators/brier.py").write_text(KIND)
    with (package / "__init__.py").open("a") as file:
        file.write("from streamauc._accumulators.brier import BrierAccumulator\n")

    def run(*arguments, **environment):
        return output(*arguments, cwd=folder, PYTHONPATH=str(folder), **environment)

    run.folder = folder
    return run


def test_a_new_metric_appears_in_summaries_history_and_prometheus(changed):
    script = """
from prometheus_client import CollectorRegistry
from streamauc import *
from streamauc.integrations.prometheus import Collector
window, registry = TimeWindow(60, 60).update(y, s, timestamp=0), CollectorRegistry()
registry.register(Collector(window))
grouped = GroupedAccumulator().update(y, s, groups=g)
print(
    BinaryAccumulator().update(y, s).summary()["prevalence"],
    MultilabelAccumulator(1).update(y, s).summary()["prevalence"],
    SlidingWindow(9).update(y, s).summary()["prevalence"],
    window.history()["prevalence"][0],
    registry.get_sample_value("streamauc_prevalence"),
    grouped.summary(average="weighted")["prevalence"],
    *grouped.by_group()["prevalence"],
)
"""
    found = list(map(float, changed("-c", ROWS + script).split()))
    assert found == pytest.approx([0.6] * 6 + [1 / 2, 2 / 3])


def test_a_new_metric_appears_in_json_and_on_the_page(changed):
    (changed.folder / "rows.csv").write_text("label,score,g\n0,.2,a\n1,.3,a\n0,.6,b\n0,.9,b\n")
    command = "-m", "streamauc", "report", "rows.csv", "--by=g", "--json", "--html=page.html"
    report = json.loads(changed(*command))
    assert (report["prevalence"], report["by_group"][0]["prevalence"]) == (0.25, 0.5)
    assert (changed.folder / "page.html").read_text().count("Share of positives") == 2


@pytest.mark.slow
def test_a_new_kind_works_in_groups_windows_merge_and_show(changed):
    script = """
import streamauc as sa
empty = sa.TimeWindow(60, 10, of=sa.GroupedAccumulator(of=sa.BrierAccumulator()))
empty.copy().update(y[:3], s[:3], groups=g[:3], timestamp=0).save("first")
empty.copy().update(y[3:], s[3:], groups=g[3:], timestamp=30).save("second")
"""
    changed("-c", ROWS + script)
    changed("-m", "streamauc", "merge", "first", "second", "-o", "both")
    report = json.loads(changed("-m", "streamauc", "show", "both", "--json", "--html=new.html"))
    assert report["brier"] == pytest.approx((0.04 + 0.49 + 0.36 + 0.01 + 0.25) / 5)
    assert [row["brier"] for row in report["by_group"]] == pytest.approx([0.53 / 2, 0.62 / 3])
    assert (changed.folder / "new.html").read_text().count("0.2300") == 1


def test_a_new_kind_works_in_a_monitor(changed):
    script = """
import streamauc as sa
monitor = sa.Monitor(sa.TimeWindow(60, 10, of=sa.BrierAccumulator()))
monitor.log_predictions(range(5), s, timestamp=0)
monitor.log_labels(range(5), y)
print(monitor.summary()["brier"])
"""
    assert float(changed("-c", ROWS + script)) == pytest.approx(0.23)


@pytest.mark.parametrize(
    ("framework", "script"),
    [
        (
            "dask",
            """
import dask.dataframe
from streamauc.integrations.dask import accumulate
acc = accumulate(dask.dataframe.from_pandas(frame, npartitions=3), acc, label="y", score="s")
""",
        ),
        (
            "pyspark",
            """
from pyspark.sql import SparkSession
from streamauc.integrations.spark import accumulate
builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
acc = accumulate(builder.getOrCreate().createDataFrame(frame), acc, label="y", score="s")
""",
        ),
        (
            "torch",
            """
import torch.distributed as dist
from streamauc.integrations.torch import all_reduce
dist.init_process_group("gloo")
rows = frame[dist.get_rank() :: 2]
acc = all_reduce(acc.update(rows.y, rows.s))
dist.destroy_process_group()
""",
        ),
    ],
    ids=["dask", "spark", "all_reduce"],
)
@pytest.mark.slow
def test_a_new_kind_works_across_workers(changed, framework, script):
    pytest.importorskip(framework)
    start = "import pandas, streamauc\nacc = streamauc.BrierAccumulator()\n"
    start += "frame = pandas.DataFrame({'y': y, 's': s})"
    end = "print(acc.n, round(acc.summary()['brier'], 9))"
    (changed.folder / "job.py").write_text(ROWS + start + script + end)
    launch = (*RANKS, "--nproc-per-node=2") if framework == "torch" else ()
    spark = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    assert "5 0.23" in changed(*launch, "job.py", **spark)
