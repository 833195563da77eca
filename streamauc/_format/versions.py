"""Between the versions of the format. The rest of the package knows only the newest."""

from typing import Any

import numpy as np

from streamauc._format.container import Tree

_KINDS_OF_1 = {
    *("binary", "multiclass", "multilabel", "confusion_matrix", "grouped"),
    *("sliding_window", "time_window", "monitor"),
}
_ALERTS_OF_1 = {"AucBelow", "AucDrop", "MetricBelow", "NoLabels"}
_NEW_IN_MONITORS = {"relabel", "max_skew", "reference", "per_group", "groups"}
_BINARY = ("max_buckets", "pos_label", "ignore_label", "negative_label", "thresholds")


def upgrade(tree: Tree, version: int) -> Tree:
    """Give a saved tree the layout of the newest version."""
    if version > 1:
        return tree
    tree, kind = dict(tree), tree.get("kind")
    if kind in ("grouped", "time_window"):
        tree["of"] = {"kind": "binary"} | {name: tree.pop(name) for name in _BINARY}
    if kind == "grouped":
        tree["of"] |= {
            "automatic_pins": tree["automatic_pins"],
            "own_pins": tree.get("own_pins", []),
        }
    elif kind == "time_window":
        tree["of"]["automatic_pins"] = np.empty(0)
        tree |= {"keep": 0, "states": [{"table": table} for table in tree["tables"]]}
    elif kind == "confusion_matrix":
        if not isinstance(tree["classes_given"], bool):
            raise ValueError("classes_given must be true or false")
        tree |= {"met": []} if tree["classes_given"] else {"met": tree["classes"], "classes": None}
    elif kind == "monitor":
        tree["window"] = upgrade(tree["window"], version)
    return tree


def oldest(tree: Tree) -> tuple[Tree, int]:
    """Give a tree in the oldest version that can hold it, so that older releases open it too."""
    if not _fits_1(tree):
        return tree, 2
    tree, kind = dict(tree), tree["kind"]
    tree = tree.pop("of", {}) | tree
    if kind == "time_window":
        tree["tables"] = [state["table"] for state in tree.pop("states")]
        del tree["keep"], tree["automatic_pins"]
    elif kind == "confusion_matrix":
        met, given = tree.pop("met"), tree["classes"] is not None
        tree |= {"classes": tree["classes"] if given else met, "classes_given": given}
    elif kind == "monitor":
        tree["window"] = oldest(tree["window"])[0]
    return tree, 1


def _fits_1(tree: Tree) -> bool:
    if tree["kind"] == "monitor":
        plain = all(own["kind"] in _ALERTS_OF_1 for own in tree["alerts"])
        names = {key for own in tree["alerts"] for key in own["rule"]} | tree.keys()
        return plain and not names & _NEW_IN_MONITORS and _fits_1(tree["window"])
    settings = tree.get("of", tree)
    if tree["kind"] not in _KINDS_OF_1 or ("of" in tree and settings["kind"] != "binary"):
        return False
    if tree["kind"] == "time_window" and (tree["keep"] or len(settings["automatic_pins"])):
        return False
    keys = [*tree.get("keys", [])[:1], *(key for key, _ in settings.get("own_pins", [])[:1])]
    return (
        all(isinstance(label, int | str | None) for label in (settings["ignore_label"], *keys))
        and not settings.keys() & {"added_thresholds", "adaptive"}
        and not _has_tiny_weights(tree)
    )


def _has_tiny_weights(node: Any) -> bool:
    if isinstance(node, list):
        return bool(node) and isinstance(node[0], dict) and any(map(_has_tiny_weights, node))
    return isinstance(node, dict) and (
        "tiny_squared_weights" in node or any(map(_has_tiny_weights, node.values()))
    )
