"""What a release saved or pickled opens whole, and goes on merging and counting."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import released
from processes import output
from released import FIXTURES, RECIPES, RECIPES_1

import streamauc
from streamauc._format import container, versions

pytestmark = [
    pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning"),
    pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning"),
    pytest.mark.filterwarnings("ignore::streamauc.EvictionWarning"),
]
FILES = [
    *(f"v1-{name}.{form}" for name in RECIPES_1 for form in ("sauc", "pickle")),
    *(f"v2-{name}.{form}" for name in RECIPES for form in ("sauc", "checkpoint", "pickle")),
]
every_release = pytest.mark.parametrize("release", ["v1", "v2"])


def opened(file):
    if file.endswith(".pickle"):
        return pickle.loads((FIXTURES / file).read_bytes())
    return streamauc.load(FIXTURES / file)


def name_of(file):
    """Return the name of a fixture's recipe: "grouped" for "v1-grouped.sauc"."""
    return Path(file).stem.partition("-")[2]


def recorded_answers(file):
    release = file.partition("-")[0]
    answers = json.loads((FIXTURES / f"{release}-answers.json").read_text())
    return answers[name_of(file)]


def kept_in_cells(state):
    """Turn `adaptive=None` to False. Otherwise a window with a tiny budget would sum adaptively."""
    tree, _ = container.decode(state.to_bytes())
    settings = tree.get("window", tree)
    while "of" in settings:
        settings = settings["of"]
    if settings.get("adaptive", False) is None:
        settings["adaptive"] = False
    return streamauc.from_bytes(container.encode(tree))


def leaves(node, path=""):
    """Yield each value in a tree, with its path."""
    if isinstance(node, dict):
        for key, value in node.items():
            yield from leaves(value, f"{path}/{key}")
    elif isinstance(node, list):
        for place, value in enumerate(node):
            yield from leaves(value, f"{path}/{place}")
    else:
        yield path, node


def saved_values(state):
    tree, _ = container.decode(state.to_bytes())
    return dict(leaves(tree))


@pytest.mark.parametrize("file", [file for file in FILES if "monitor-of" not in file])
def test_it_gives_the_answers_that_its_release_gave(file):
    old = opened(file)
    assert type(old) is type(RECIPES[name_of(file)]().empty)
    found = released.answers(kept_in_cells(old))
    if "by_group group_0" in found:
        # The releases had tuples of keys in one column, where each part now has its own.
        found["by_group group"] = list(map(str, getattr(old, "snapshot", old.copy)()))
    recorded = recorded_answers(file)
    assert recorded
    for query, expected in recorded.items():
        if query.endswith(("ci_lower", "ci_upper")):
            continue  # these were DeLong's interval, which `auc_ci` is still asked for
        if "matri" in file and query.split()[-1] in ("precision", "recall", "f1"):
            continue  # their averages left out the classes that were never predicted
        if expected and isinstance(expected[0], str):
            assert found[query] == expected
        else:
            np.testing.assert_allclose(found[query], expected, rtol=1e-13, err_msg=query)


@pytest.mark.parametrize("file", [f for f in FILES if f.endswith(".sauc") and "monitor" not in f])
def test_every_value_in_it_is_saved_again_as_format_3(file):
    before = versions.upgrade(*container.decode((FIXTURES / file).read_bytes()))
    after, version = container.decode(opened(file).to_bytes())
    saved = dict(leaves(after))
    for path, value in leaves(before):
        if path.endswith("/hi") and path not in saved:
            # An exact table saves each score once.
            np.testing.assert_array_equal(saved[path.removesuffix("hi") + "lo"], value)
        elif path not in ("/position", "/classes_given"):
            np.testing.assert_array_equal(saved[path], value, err_msg=path)
    assert version == 3


@pytest.mark.parametrize("file", [file for file in FILES if "monitor" not in file])
def test_it_goes_on_counting_and_merging(file):
    recipe = RECIPES[name_of(file)]()
    old = opened(file)
    new = recipe.made()
    if isinstance(old, streamauc.Accumulator):
        assert_same_rows(old + new, new + new)
        assert_same_rows(new + old, new + new)
    assert_same_rows(recipe.fill(old), recipe.fill(new))


def assert_same_rows(ours, theirs):
    """The old one's buckets may have turned adaptive, so metrics need agree only within bounds."""
    ours = streamauc.from_bytes(ours.to_bytes())
    found = ours.summary()
    expected = theirs.summary()
    assert "n" in expected
    for name in expected.keys() & {"n", "positives", "late", "aged_out", "matched", "accuracy"}:
        assert found[name] == pytest.approx(expected[name], rel=1e-12, nan_ok=True), name
    if not np.isnan(expected.get("auc_lower", np.nan)):
        assert found["auc_lower"] <= expected["auc_upper"]
        assert expected["auc_lower"] <= found["auc_upper"]


@pytest.mark.parametrize("name", RECIPES)
def test_a_checkpoint_keeps_its_position(name):
    assert opened(f"v2-{name}.checkpoint").position == released.POSITION
    if name in ("sliding-window", "time-window", "monitor"):
        assert opened(f"v1-{name}.sauc").position == released.POSITION


@pytest.mark.parametrize(
    ("file", "adaptive"),
    [
        ("v1-binary-counts.sauc", None),
        ("v1-time-window.sauc", None),
        ("v2-scores.sauc", None),
        ("v1-binary-second-pass.sauc", False),
        ("v1-grouped-second-pass.sauc", False),
        ("v2-adaptive.sauc", True),
    ],
)
def test_a_state_without_adaptive_opens_as_none_unless_it_is_a_second_pass(file, adaptive):
    assert opened(file).adaptive is adaptive


@pytest.mark.parametrize("name", ["binary-counts", "multiclass", "multilabel", "grouped"])
def test_cells_are_cut_as_in_the_first_release(name):
    before = saved_values(opened(f"v1-{name}.sauc"))
    after = saved_values(RECIPES[name]().made())
    for path in before:
        if not path.endswith("/adaptive"):
            np.testing.assert_array_equal(after[path], before[path], err_msg=path)


def test_old_classes_merge_with_new_ones_and_keep_taking_any_scores():
    old = opened("v1-multiclass.sauc")
    total = streamauc.MulticlassAccumulator(old.classes, one_vs_one=True) + old
    assert total.softmax is False
    assert total.update("a", [5, 6, 7]).n == old.n + 1


@pytest.mark.slow
def test_watch_goes_on_from_an_old_checkpoint(tmp_path):
    pytest.importorskip("click")
    shutil.copy(FIXTURES / "v2-watch.checkpoint", tmp_path / "watch.sauc")
    labels = '{"id": 6, "label": 0, "time": 8}\n{"id": 7, "label": 1, "time": 8}\n'
    command = [sys.executable, "-m", "streamauc", "watch", "-", *released.WATCH_FLAGS]
    done = subprocess.run(command, cwd=tmp_path, input=labels, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout.splitlines()[-1])
    assert summary["n"] == 8
    assert summary["auc"] == 0.75


@every_release
def test_pickled_results_alerts_and_errors_open(release):
    pytest.importorskip("numpy._core", reason="this NumPy cannot open the arrays of a newer one")
    pickled = opened(f"{release}-results.pickle")
    made = released.results()
    if release == "v2":
        made += released.later_results()
    for old, new in zip(pickled, made, strict=True):
        assert type(old) is type(new)
        if isinstance(old, streamauc.DelongTest):
            assert old.difference == new.difference
            assert old.z == pytest.approx(new.z)
        else:
            assert repr(old) == repr(new)
    rules = [old for old in pickled[:12] if isinstance(old, streamauc.alerts.Alert)]
    monitor = streamauc.Monitor(streamauc.SlidingWindow(1), label_timeout=1, alerts=rules)
    monitor.log_prediction(1, 0.5, timestamp=0)
    monitor.log_label(1, 1)
    assert monitor.alert_states["quiet"] != "firing"
    monitor.advance(61)
    assert monitor.alert_states["quiet"] == "firing"


@pytest.mark.slow
@every_release
def test_pickled_adapters_go_on_where_they_stopped(release):
    torch = pytest.importorskip("torch")
    pytest.importorskip("torchmetrics")
    binary, multiclass, compute = opened(f"{release}-adapters.pickle")
    scores = torch.tensor([[0.1, 0.9]])
    labels = torch.tensor([1])
    binary.update(scores[:, 1], labels)
    multiclass.update(scores, labels)
    last = SimpleNamespace(predictions=scores.numpy(), label_ids=np.array([1]))
    assert binary.compute() == multiclass.compute() == compute(last)["auc"] == 0.75
    with pytest.raises(ValueError, match="softmax=True"):
        multiclass.update(scores + 1, labels)


@pytest.mark.slow
def test_state_dicts_of_torchmetrics_go_on_where_they_stopped():
    torch = pytest.importorskip("torch")
    ours = pytest.importorskip("streamauc.integrations.torchmetrics")
    metrics = ours.BinaryAUROC(), ours.MulticlassAUROC(2)
    batches = torch.tensor([0.9]), torch.tensor([[0.1, 0.9]])
    state_dicts = opened("v2-state-dicts.pickle")
    for metric, saved, scores in zip(metrics, state_dicts, batches, strict=True):
        metric.load_state_dict({key: torch.from_numpy(value) for key, value in saved.items()})
        metric.update(scores, torch.tensor([1]))
        assert metric.compute() == 0.75


@pytest.mark.parametrize(
    "file",
    [
        "v1-monitor.pickle",
        pytest.param("v2-monitor.pickle", marks=pytest.mark.slow),
        pytest.param("v2-results.pickle", marks=pytest.mark.slow),
    ],
)
def test_a_pickle_opens_in_a_process_that_has_not_imported_the_library(file):
    script = "import pickle, sys; print(repr(pickle.load(open(sys.argv[1], 'rb')))[:30])"
    assert output("-c", script, FIXTURES / file).strip() == repr(opened(file))[:30]


@pytest.mark.parametrize("module", [streamauc, streamauc.alerts], ids=lambda m: m.__name__)
def test_public_classes_and_functions_pickle_under_their_public_names(module):
    for name in module.__all__:
        value = getattr(module, name)
        if callable(value):
            assert pickle.dumps(value, 0).startswith(f"c{module.__name__}\n{name}\n".encode())
