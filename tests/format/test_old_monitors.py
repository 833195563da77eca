"""Monitors of earlier releases open with their windows, waiting events, counts and alerts."""

import os
import pickle
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import released
from processes import output
from released import FIXTURES, RECIPES, RECIPES_1

import streamauc
from streamauc import Monitor, SavedStateError, TimeWindow
from streamauc._format import container, versions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = [
    *(f"v1-{name}" for name in RECIPES_1 if "monitor" in name),
    *(f"v2-{name}" for name in RECIPES if "monitor" in name),
]
every_monitor = pytest.mark.parametrize("name", NAMES)


def saved_tree(name):
    """Give what a fixture holds, as today's format has it."""
    return versions.upgrade(*container.decode((FIXTURES / f"{name}.sauc").read_bytes()))


def rewritten(file, change):
    """Give a fixture's bytes after a change to its tree, with a checksum that holds."""
    tree, version = container.decode((FIXTURES / file).read_bytes())
    change(tree)
    with mock.patch.object(container, "VERSION", version):
        return container.encode(tree)


@every_monitor
def test_it_has_its_settings_counts_and_alerts(name):
    tree = saved_tree(name)
    monitor = streamauc.load(FIXTURES / f"{name}.sauc")
    assert monitor == pickle.loads((FIXTURES / f"{name}.pickle").read_bytes())
    assert monitor == streamauc.from_bytes(monitor.to_bytes())
    assert monitor.label_timeout.total_seconds() * 1e6 == tree["label_timeout"]
    assert monitor.max_pending == tree["max_pending"]
    assert monitor.timeout_label == tree["timeout_label"]
    assert monitor.relabel == tree.get("relabel", False)
    assert (monitor.max_skew is None) == ("max_skew" not in tree)
    assert monitor.now * 1e6 == tree["clock"]["now"]
    assert monitor.alert_states == tree["alert_states"]
    assert monitor.firing_groups.keys() == tree.get("firing_groups", {}).keys()

    # With `relabel`, format 2 has rows that wait out the timeout. Once opened, they count at once.
    counts = monitor.counts()
    sooner = counts["matched"] - tree["counts"]["matched"]
    assert sooner == (10 if monitor.relabel else 0)
    assert counts["waiting"] == tree["counts"]["waiting"] + len(tree.get("held", ())) - 2 * sooner
    assert counts["late"] == tree["counts"]["late"] + sum(tree.get("skewed", ()))
    for outcome in ("expired", "evicted", "duplicate"):
        assert counts[outcome] == tree["counts"][outcome]
    window = streamauc.from_bytes(container.encode(tree["window"]))
    assert monitor.window.n == window.n + sooner
    if sooner == 0:
        assert monitor.window.snapshot() == window.snapshot()


@pytest.mark.parametrize("name", [name for name in NAMES if "monitor-of" in name])
def test_its_waiting_predictions_keep_their_scores_groups_and_clusters(name):
    waiting = saved_tree(name)["waiting"]
    monitor = streamauc.load(FIXTURES / f"{name}.sauc")
    ids = np.array(waiting["ids"])
    labels = ids % 3 if "classes" in name else ids % 3 > 0
    monitor.log_labels(ids, labels)

    expected = streamauc.from_bytes(container.encode(saved_tree(name)["window"]))
    keys = {}
    if "groups" in name:
        keys["groups"] = (ids % 2, ids % 2)
    if "models" in name:
        keys["clusters"] = ids % 7
    expected.update(labels, waiting["scores"], timestamp=waiting["times"] / 1e6, **keys)
    assert monitor.window.figures() == pytest.approx(expected.figures(), nan_ok=True)


def test_a_finished_id_is_still_known_for_a_duplicate():
    monitor = streamauc.load(FIXTURES / "v2-watch.checkpoint")
    before = monitor.counts()
    monitor.log_predictions([3], [3 / 8], timestamp=3)
    monitor.log_labels([3, 6, "7"], [0, 0, 1], timestamp=8)
    assert monitor.counts()["duplicate"] == before["duplicate"] + 2
    assert (monitor.summary()["n"], monitor.summary()["auc"]) == (8, 0.75)


@every_monitor
def test_a_checkpoint_at_the_path_of_a_store_becomes_that_store(name, tmp_path):
    source = FIXTURES / (f"{name}.checkpoint" if name.startswith("v2") else f"{name}.sauc")
    path = shutil.copy(source, tmp_path / "state")
    os.chmod(path, 0o600)
    old = streamauc.load(source)
    with pytest.raises(ValueError, match="use the settings that it has"):
        Monitor(TimeWindow(7, 7), store=path)
    assert path.read_bytes() == source.read_bytes()

    for _ in range(2):
        with Monitor(old.window.copy().reset(), store=path) as monitor:
            assert monitor == old
            assert monitor.position == old.position
    assert path.read_bytes().startswith(b"SQLite")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert os.listdir(tmp_path) == ["state"]
    if name != "v1-monitor-sliding":
        assert old.position == released.POSITION


@pytest.mark.slow
def test_processes_that_start_together_migrate_a_checkpoint_once(tmp_path):
    path = shutil.copy(FIXTURES / "v2-watch.checkpoint", tmp_path / "state")
    script = (
        "import sys, streamauc\n"
        "monitor = streamauc.Monitor(streamauc.TimeWindow(3600, 60), store=sys.argv[1])\n"
        "monitor.log_row(None, 0.5, 1, timestamp=7)"
    )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: output("-c", script, path), range(4)))
    assert streamauc.load(path).window.n == 6 + 4


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("v2-monitor.sauc", lambda tree: tree["clock"].update(now=1e30)),
        ("v1-monitor.sauc", lambda tree: tree["clock"].update(last_label=10**30)),
        ("v2-monitor.sauc", lambda tree: tree["window"].update(newest=1e30)),
        ("v2-monitor.sauc", lambda tree: tree["waiting"]["times"].fill(2**62)),
        ("v2-time-window.sauc", lambda tree: tree.update(newest=10**30, panes=[], states=[])),
    ],
)
def test_an_impossible_time_is_damage(file, change):
    with pytest.raises(SavedStateError, match="impossible time"):
        streamauc.from_bytes(rewritten(file, change))
