"""Upgrades from older versions of the format. The rest of the package knows only the newest.

Each step takes the tree of one version, and gives that of the next.
"""

import numpy as np

from streamauc._format.container import Tree
from streamauc._inputs.hashing import hashes_of

_BINARY_SETTINGS = ("max_buckets", "pos_label", "ignore_label", "negative_label", "thresholds")


def upgrade(tree: Tree, version: int) -> Tree:
    """Give a saved tree the layout of the newest version."""
    for step in (_from_1, _from_2)[version - 1 :]:
        tree = step(tree)
    return tree


def _from_1(tree: Tree) -> Tree:
    """In version 1, groups and time windows held only two classes, and had no `of`."""
    tree = dict(tree)
    kind = tree.get("kind")
    if kind in ("grouped", "time_window"):
        tree["of"] = {"kind": "binary"} | {name: tree.pop(name) for name in _BINARY_SETTINGS}
    if kind == "grouped":
        tree["of"]["automatic_pins"] = tree.pop("automatic_pins")
        tree["of"]["own_pins"] = tree.pop("own_pins", [])
    elif kind == "time_window":
        tree["of"]["automatic_pins"] = np.empty(0)
        tree["keep"] = 0
        tree["states"] = [{"table": table} for table in tree.pop("tables")]
    elif kind == "confusion_matrix":
        if not isinstance(tree["classes_given"], bool):
            raise ValueError("classes_given must be true or false")
        tree["met"] = []
        if not tree["classes_given"]:
            tree["met"] = tree["classes"]
            tree["classes"] = None
    elif kind == "monitor":
        tree["window"] = _from_1(tree["window"])
    return tree


def _from_2(tree: Tree) -> Tree:
    """In version 2, `adaptive` was saved only if it was true, and a monitor kept only folds."""
    tree = dict(tree)
    for name in ("of", "window", "reference"):
        if tree.get(name) is not None:
            tree[name] = _from_2(tree[name])
    if "max_buckets" in tree and "adaptive" not in tree:
        # A second pass was chosen for its bytes, which adaptive buckets would change.
        is_second_pass = len(tree["automatic_pins"]) > 0 or bool(tree.get("own_pins"))
        tree["adaptive"] = False if is_second_pass else None
    if tree.get("kind") == "monitor" and "folds" in tree["waiting"]:
        comparison = tree["window"]
        while "of" in comparison:
            comparison = comparison["of"]
        tree["waiting"] = _with_hashes(tree["waiting"], comparison["folds"])
        if "held" in tree:
            tree["held"] = [_with_hashes(event, comparison["folds"]) for event in tree["held"]]
    return tree


def _with_hashes(entries: Tree, folds: int) -> Tree:
    """Give a monitor's entries hashes that lead to their folds. A fold's clusters become one."""
    entries = dict(entries)
    own = entries.pop("folds")
    if own.dtype != np.int64 or not ((own >= 0) & (own < folds)).all():
        raise ValueError("an entry has an impossible fold")
    high = -(-(own << 32) // folds)
    numbers = hashes_of(np.arange(len(own), dtype=np.int64))
    low = np.where(entries["clusterings"] == 0, numbers % 2**32, 0)
    return entries | {"hashes": high << 32 | low}
