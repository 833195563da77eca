"""The examples, the code in the docs and the benchmarks all run, and say what they should."""

import doctest
import re

import pytest
from processes import ROOT, output

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_training_loop_agrees_with_scikit_learn_at_every_epoch():
    epochs = [line.split() for line in output("examples/train.py").splitlines()[2:]]
    assert len(epochs) == 12
    for _, ours, theirs, *counts in epochs:
        assert ours == theirs
        assert sum(map(int, counts)) == 719
    assert float(epochs[0][1]) < 0.9 < float(epochs[-1][1])


def test_the_comparison_example_is_less_sure_once_it_knows_the_clusters():
    text = output("examples/compare_models.py")
    clustered, naive = (float(p) for p in re.findall(r"p = (\S+)", text)[:2])
    assert naive < 0.001 < 0.05 < clustered
    assert "not shown to be better" in text


def test_the_benchmark_of_intervals_runs_at_small_scale():
    text = output("benchmarks/intervals.py", "--scale=0.002", "--rounds=1")
    assert "| 200 users of 100 rows |" in text


def test_the_textbook_example():
    text = output("examples/textbook.py")
    for line in [
        "threshold 0.75: FPR 0.00, TPR 0.67",
        "TP 40, FP 10, FN 20, TN 30",
        "accuracy 0.700, precision 0.800, recall 0.667",
        "AUC 0.875",
        "B: TP 1, FP 3, FN 2, TN 3",
        "AUC 0.893",
    ]:
        assert line in text


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```pycon" in p.read_text()], ids=lambda p: p.name
)
def test_code_in_the_docs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```pycon\n(.*?)```", page.read_text(), re.DOTALL)
    assert all(block.startswith(">>>") for block in blocks)
    for module in re.findall(
        r"(?:import|from) (torch\w*|keras|jax|lightgbm|xgboost)\b", "".join(blocks)
    ):
        pytest.importorskip(module)
    test = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0


def test_links_between_pages():
    for page in PAGES:
        assert "```python" not in page.read_text() or page.name == "development.md"  # the recipes
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_library_imports_nothing_but_numpy_and_sortedcontainers():
    script = """
import sys
import numpy
before = set(sys.modules)
import streamauc
streamauc.BinaryAccumulator().update([0, 1], [0.1, 0.2]).summary()
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert set(output("-c", script).split()) - {"numpy", "sortedcontainers"} == {"streamauc"}


@pytest.mark.parametrize("name", ["accuracy", "speed", "memory"])
def test_a_benchmark_runs_at_small_scale(name):
    pytest.importorskip("rapidstats", reason="the benchmarks extra is not installed")
    assert "| spike |" in output(f"benchmarks/{name}.py", "--scale=0.002", "--families=spike")


def test_the_benchmark_of_other_tasks_runs_at_small_scale():
    pytest.importorskip("rapidstats", reason="the benchmarks extra is not installed")
    assert "| 1,000 groups" in output("benchmarks/tasks.py", "--scale=0.01", "--rounds=1")


@pytest.mark.parametrize("name", ["cli", "live", "clusters"])
def test_another_benchmark_runs_at_small_scale(name):
    pytest.importorskip("river", reason="the benchmarks extra is not installed")
    if name == "clusters":
        pytest.importorskip("pyspark")
    assert "x |" in output(f"benchmarks/{name}.py", "--scale=0.002", "--rounds=1")


def test_the_benchmark_of_frameworks_runs_at_small_scale():
    for module in ("torchmetrics", "keras", "jax"):
        pytest.importorskip(module)
    options = "--scale=0.002", "--rounds=1", "--families=ctr", "--backends=jax"
    assert "| ctr |" in output("benchmarks/frameworks.py", *options)


def test_the_benchmarks_of_monitors_run_at_small_scale():
    assert "bytes a row |" in output("benchmarks/joins.py", "--scale=0.002", "--rounds=1")
    assert "within two | 100.0%" in output("benchmarks/segments.py", "--streams=2", "--windows=3")


def test_the_plot_example(tmp_path):
    pytest.importorskip("matplotlib")
    output("examples/plots.py", tmp_path / "plots.png")
    assert (tmp_path / "plots.png").read_bytes().startswith(b"\x89PNG")
