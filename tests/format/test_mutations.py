"""A changed state with a right checksum is refused, or else works. CI also uses the sanitizers."""

import os
from unittest import mock

import numpy as np
import pytest
from kinds import BY_NAME
from released import FIXTURES, RECIPES, RECIPES_1

import streamauc
from streamauc._accumulators.comparison import row_limit
from streamauc._format import container

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300")) // 5
#: Each is a release's fixture, or with "new-", a state in the newest format. The rest are
#: comparisons of classes or labels, with their rows and with only folds.
STATES = [
    *(f"v1-{name}" for name in RECIPES_1),
    *(f"v2-{name}" for name in RECIPES if name not in RECIPES_1),
    *(f"new-{name}" for name in RECIPES if "comparison" in name or "monitor" in name),
    *(f"{form}-{name}" for form in ("kept", "folds") for name in BY_NAME if "compared" in name),
]
QUICK_STATES = {"v1-matrix", "v1-multilabel", "v1-time-window"}
INTEGERS = [0, 1, -1, 2, 63, 255, 2**31, 2**32, 2**62 - 1, 2**63 - 1, -(2**63)]
FLOATS = [np.nan, np.inf, -np.inf, -0.0, 5e-324, 1e308, 0.5]
#: The ways to change an array. Those listed twice are drawn twice as often.
STYLES = ["shape", "type", "swap", "bit", "bit", "float", "integer", "integer"]


def places(node):
    """Yield every array and integer in a tree, as the dict or list that has it, and its key."""
    keys = node.keys() if isinstance(node, dict) else range(len(node))
    for key in keys:
        if isinstance(node[key], dict | list):
            yield from places(node[key])
        elif isinstance(node[key], np.ndarray | int):
            yield node, key


def changed_integer(value, random):
    neighbours = [max(value - 1, 0), min(value + 1, 2**63 - 1)]
    return int(random.choice(INTEGERS + neighbours))


def changed_array(array, random):
    style = STYLES[random.integers(len(STYLES))]
    array = array.copy()
    if style == "shape" or array.size == 0:
        reshaped = [array[..., 1:], array[..., ::-1], array.ravel(), array[None]]
        return reshaped[random.integers(len(reshaped))]
    flat = array.reshape(-1)
    here, there = random.integers(array.size, size=2)
    with np.errstate(all="ignore"):
        if style == "type":
            return array.astype(random.choice(["f8", "i8", "u1"]))
        if style == "swap":
            flat[[here, there]] = flat[[there, here]]
        elif style == "bit":
            flat.view(np.uint8)[random.integers(flat.nbytes)] ^= 1 << random.integers(8)
        else:
            value = random.choice(FLOATS if style == "float" else INTEGERS)
            flat[here] = np.array(value).astype(flat.dtype)
    return array


def with_one_change(data, random):
    """Return saved bytes with one value changed, under a right checksum and the same version."""
    tree, version = container.decode(data)
    candidates = list(places(tree))
    parent, key = candidates[random.integers(len(candidates))]
    change = changed_array if isinstance(parent[key], np.ndarray) else changed_integer
    parent[key] = change(parent[key], random)
    with mock.patch.object(container, "VERSION", version):
        return container.encode(tree)


def use(opened):
    """Query, save, merge and feed what was opened. None of that may raise or crash."""
    summary = opened.summary()
    streamauc.from_bytes(opened.to_bytes())
    rows = sum(summary.get(name, 0) for name in ("n", "late", "aged_out"))
    if isinstance(opened, streamauc.Accumulator) and rows < 2**40:
        (opened + opened).summary()
    if isinstance(opened, streamauc.ComparisonAccumulator):
        opened.interval(model=opened.models[0])
    if isinstance(opened, streamauc.BinaryAccumulator):
        label = 1 if opened.pos_label is None else opened.pos_label
        scores = np.random.default_rng(0).normal(size=200_000)
        for _ in range(12):
            opened.update([label] * 3, scores[:3]).auc()
        opened.update([label] * len(scores), scores).auc()


def saved_bytes(name):
    form, _, kind = name.partition("-")
    if form in ("kept", "folds"):
        rows = [(i % 2, i / 7 % 1, 1) for i in range(40)]
        with mock.patch.object(row_limit, "ROW_LIMIT", 99 if form == "kept" else 1):
            return BY_NAME[kind].filled(rows, max_buckets=16).to_bytes()
    if name.startswith("new-"):
        return RECIPES[name.removeprefix("new-")]().made().to_bytes()
    return (FIXTURES / f"{name}.sauc").read_bytes()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK_STATES else pytest.param(name, marks=pytest.mark.slow)
        for name in STATES
    ],
)
def test_a_changed_state_is_refused_or_works(name):
    data = saved_bytes(name)
    refused = 0
    for seed in range(ROUNDS):
        changed = with_one_change(data, np.random.default_rng(seed))
        try:
            opened = streamauc.from_bytes(changed)
        except streamauc.SavedStateError:
            refused += 1
        else:
            use(opened)
    assert 0 < refused < ROUNDS
