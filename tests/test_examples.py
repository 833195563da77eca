"""The examples, the code in the docs and the benchmarks all run, and say what they should.

The examples that need a framework or a monitor are tested beside that feature.
"""

import doctest
import re
import runpy
import sys
from typing import NamedTuple

import pytest
from processes import ROOT, output

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FRAMEWORK_IMPORT = re.compile(
    r"(?:import|from) (torch\.utils\.tensorboard|torch\w*|keras|jax|lightgbm|xgboost)\b"
)


@pytest.fixture
def run_example(capsys, monkeypatch):
    """Give a function that runs an example in this process, and returns what it prints."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.slow
def test_the_training_loop_agrees_with_scikit_learn_at_every_epoch():
    lines = output("examples/train.py").splitlines()[2:]
    assert len(lines) == 12
    aucs = []
    for line in lines:
        _, ours, theirs, *counts = line.split()
        assert ours == theirs
        assert sum(map(int, counts)) == 719
        aucs.append(float(ours))
    assert aucs[0] < 0.9 < aucs[-1]


@pytest.mark.slow
def test_the_comparison_example_is_less_sure_once_it_knows_the_clusters(run_example):
    text = run_example("compare_models.py")
    clustered = re.search(r"by image: .* p = (\S+)", text)[1]
    naive = re.search(r"if scans were independent: .* p = (\S+)", text)[1]
    assert float(naive) < 0.001
    assert float(clustered) > 0.05
    assert "not shown to be better" in text


def test_the_textbook_example_gives_the_answers_worked_out_by_hand(run_example):
    text = run_example("textbook.py")
    assert "threshold 0.75: FPR 0.00, TPR 0.67" in text
    assert "TP 40, FP 10, FN 20, TN 30" in text
    assert "accuracy 0.700, precision 0.800, recall 0.667" in text
    assert "AUC 0.875" in text
    assert "B: TP 1, FP 3, FN 2, TN 3" in text
    assert "AUC 0.893" in text


def test_the_plot_example_writes_a_picture(run_example, tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    run_example("plots.py", tmp_path / "plots.png")
    pyplot.close("all")
    assert (tmp_path / "plots.png").read_bytes().startswith(b"\x89PNG")


def test_the_library_imports_nothing_but_numpy_and_sortedcontainers():
    script = """
import sys
import numpy
before = set(sys.modules)
import streamauc
streamauc.BinaryAccumulator().update([0, 1], [0.1, 0.2]).summary()
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    packages = set(output("-c", script).split())
    assert packages - {"numpy", "sortedcontainers"} == {"streamauc"}


def code_blocks(page):
    return re.findall(r"```pycon\n(.*?)```", page.read_text(), re.DOTALL)


def frameworks_of(page):
    return FRAMEWORK_IMPORT.findall("".join(code_blocks(page)))


def pages_with_code():
    """Yield a parameter for each page that has code. One that needs a framework is slow."""
    for page in PAGES:
        if code_blocks(page):
            marks = [pytest.mark.slow] if frameworks_of(page) else []
            yield pytest.param(page, marks=marks, id=page.name)


@pytest.mark.parametrize("page", list(pages_with_code()))
def test_the_code_in_a_page_prints_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for framework in frameworks_of(page):
        pytest.importorskip(framework)
    blocks = code_blocks(page)
    for block in blocks:
        assert block.startswith(">>>")
    test = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, page.name, str(page), 0)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert results.attempted >= len(blocks)
    assert results.failed == 0


def test_no_page_has_python_code_that_no_test_runs():
    # The recipes in the development page have a test of their own.
    pages = [page.name for page in PAGES if "```python" in page.read_text()]
    assert pages == ["development.md"]


def anchors_of(page):
    """Return the anchors that GitHub and Sphinx give a page's headings."""
    anchors = []
    for heading in re.findall(r"(?m)^#+ (.*)", page.read_text()):
        without_punctuation = re.sub(r"[^\w -]", "", heading.lower())
        anchors.append(without_punctuation.replace(" ", "-"))
    return anchors


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    links = []
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
            links.append((page, target))
    assert len(links) > 100

    for page, target in links:
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), (page.name, target)
        if anchor:
            assert anchor in anchors_of(linked), (page.name, target)


def test_the_readme_and_the_index_list_every_page():
    names = {page.stem for page in ROOT.glob("docs/*.md")} - {"index"}
    readme = (ROOT / "README.md").read_text()
    index = (ROOT / "docs/index.md").read_text()
    assert set(re.findall(r"(?m)^\| \[.*?\]\(docs/(.*?)\.md\)", readme)) == names
    assert names <= set(index.splitlines())


class SmallRun(NamedTuple):
    """How to run a benchmark at a small scale, and how its last line of output starts."""

    last_row: str
    peers: tuple = ()
    options: str = "--scale=0.002 --rounds=1"


ONE_FAMILY = "--scale=0.002 --families=spike"
SMALL_RUNS = {
    "accuracy": SmallRun("| spike |", peers=("rapidstats",), options=ONE_FAMILY),
    "speed": SmallRun("| 4M rows, max_buckets=None |", peers=("rapidstats",), options=ONE_FAMILY),
    "memory": SmallRun("| spike |", peers=("rapidstats",), options=ONE_FAMILY),
    "tasks": SmallRun(
        "| 1,000 classes |",
        peers=("rapidstats",),
        options="--scale=0.01 --rounds=1",
    ),
    "cli": SmallRun("| report on 1,000 rows |", peers=("river",)),
    "live": SmallRun("| 10 | 0.0% |", peers=("river",)),
    "clusters": SmallRun("| 2 of ", peers=("river", "pyspark")),
    "frames": SmallRun("| PyArrow dataset |"),
    "frameworks": SmallRun(
        "| ctr |",
        peers=("torchmetrics", "keras", "jax"),
        options="--scale=0.002 --rounds=1 --families=ctr --backends=jax",
    ),
    "device": SmallRun(
        "| window, a pane a batch |",
        peers=("torchmetrics", "torcheval"),
        options="--scale=0.0005 --rounds=1 --device=cpu",
    ),
    "intervals": SmallRun("| weights that depend on the score |"),
    "decisions": SmallRun("| balanced |", options="--scale=0.002"),
    "joins": SmallRun("| 30 d, 1 h | 20,000 |"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL_RUNS)
def test_a_benchmark_runs_to_its_end_at_small_scale(name):
    run = SMALL_RUNS[name]
    for peer in run.peers:
        pytest.importorskip(peer, reason="the benchmark's peers are not installed")
    lines = output(f"benchmarks/{name}.py", *run.options.split()).splitlines()
    assert lines[-1].startswith(run.last_row)


@pytest.mark.slow
def test_the_simulation_of_alerts_names_a_broken_group():
    text = output("benchmarks/segments.py", "--streams=2", "--windows=3")
    assert "within two | 100.0%" in text
