"""Upgrades the trees of older versions of the format. Other modules know only the newest.

Each step takes the tree of one version, and returns that of the next. For a new version, raise
`container.VERSION` and add a step to `upgrade`.
"""

import numpy as np

from streamauc._format.container import Tree
from streamauc._inputs.hashing import hashes_in_folds, hashes_of

#: What version 1 saved at the top of a tree, and version 2 under "of".
_BINARY_SETTINGS = ("max_buckets", "pos_label", "ignore_label", "negative_label", "thresholds")


def upgrade(tree: Tree, version: int) -> Tree:
    """Give a saved tree the layout of the newest version."""
    if version <= 1:
        tree = _from_1(tree)
    if version <= 2:
        tree = _from_2(tree)
    return tree


def _from_1(tree: Tree) -> Tree:
    """Upgrade from version 1, whose groups and time windows had no `of`, and were always binary."""
    tree = dict(tree)
    kind = tree.get("kind")
    if kind in ("grouped", "time_window"):
        tree["of"] = {name: tree.pop(name) for name in _BINARY_SETTINGS}
        tree["of"]["kind"] = "binary"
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
        if tree["classes_given"]:
            tree["met"] = []
        else:
            tree["met"] = tree["classes"]
            tree["classes"] = None
    elif kind == "monitor":
        tree["window"] = _from_1(tree["window"])
    return tree


def _from_2(tree: Tree) -> Tree:
    """Upgrade from version 2.

    It saved `adaptive` only if that was true. For a monitor's waiting events it saved the folds,
    and not the hashes, of their clusters.
    """
    tree = dict(tree)
    for name in ("of", "window", "reference"):
        if tree.get(name) is not None:
            tree[name] = _from_2(tree[name])
    if "max_buckets" in tree and "adaptive" not in tree:
        # A state from `second_pass()`, known by its automatic pins, must keep its fixed cells. They
        # give the same bytes in any order of rows, which adaptive buckets do not.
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
    """Replace the folds of a monitor's entries with hashes that lead to the same folds.

    The clusters themselves were not saved, so all those of one fold become one cluster.
    """
    entries = dict(entries)
    fold = entries.pop("folds")
    if fold.dtype != np.int64 or not ((fold >= 0) & (fold < folds)).all():
        raise ValueError("an entry has an impossible fold")
    # Rows that came without clusters are independent, so each gets a low half of its own.
    has_no_cluster = entries["clusterings"] == 0  # In a saved state, 0 stands for "no clusters".
    row_hashes = hashes_of(np.arange(len(fold), dtype=np.int64))
    low_half = np.where(has_no_cluster, row_hashes % 2**32, 0)
    entries["hashes"] = hashes_in_folds(fold, folds) | low_half
    return entries
