"""A changed state with a right checksum is refused, or else works. CI also uses the sanitizers."""

import os
import warnings
from unittest import mock

import numpy as np
import pytest
from released import FIXTURES, RECIPES, RECIPES_1

import streamauc
from streamauc._format import container

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300")) // 5
SAVED = [
    *(f"v1-{name}" for name in RECIPES_1),
    *(f"v2-{name}" for name in RECIPES if name not in RECIPES_1),
    *(f"new-{name}" for name in RECIPES if "comparison" in name or "monitor" in name),
]
NUMBERS = [0, 1, -1, 2, 63, 255, 2**31, 2**32, 2**62 - 1, 2**63 - 1, -(2**63)]
FLOATS = [np.nan, np.inf, -np.inf, -0.0, 5e-324, 1e308, 0.5]


def places(node):
    """Every array and number, as its holder and its key there."""
    for key in node if isinstance(node, dict) else range(len(node)):
        if isinstance(node[key], dict | list):
            yield from places(node[key])
        elif isinstance(node[key], np.ndarray | int):
            yield node, key


def changed(value, random):
    if not isinstance(value, np.ndarray):
        return int(random.choice([*NUMBERS, max(value - 1, 0), min(value + 1, 2**63 - 1)]))
    style, value = random.integers(8), value.copy()
    if style == 0 or value.size == 0:
        return [value[..., 1:], value[..., ::-1], value.ravel(), value[None]][random.integers(4)]
    flat, (here, there) = value.reshape(-1), random.integers(value.size, size=2)
    with np.errstate(all="ignore"):
        if style == 1:
            return value.astype(random.choice(["f8", "i8", "u1"]))
        if style == 2:
            flat[[here, there]] = flat[[there, here]]
        elif style < 5:
            flat.view(np.uint8)[random.integers(flat.nbytes)] ^= 1 << random.integers(8)
        else:
            flat[here] = np.array(random.choice(FLOATS if style == 5 else NUMBERS)).astype(
                flat.dtype
            )
    return value


def use(thing):
    summary = thing.summary()
    streamauc.from_bytes(thing.to_bytes())
    rows = sum(summary.get(name, 0) for name in ("n", "late", "aged_out"))
    if isinstance(thing, streamauc.Accumulator) and rows < 2**40:
        (thing + thing).summary()
    if isinstance(thing, streamauc.BinaryAccumulator):
        scores = np.random.default_rng(0).normal(size=200_000)
        for size in (*[3] * 12, len(scores)):
            thing.update(
                [1 if thing.pos_label is None else thing.pos_label] * size, scores[:size]
            ).auc()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", SAVED)
def test_a_changed_state(name):
    if name.startswith("new-"):
        data = RECIPES[name.removeprefix("new-")]().made().to_bytes()
    else:
        data = (FIXTURES / f"{name}.sauc").read_bytes()
    refused = 0
    for seed in range(ROUNDS):
        random, (tree, version) = np.random.default_rng(seed), container.decode(data)
        holder, key = (every := list(places(tree)))[random.integers(len(every))]
        holder[key] = changed(holder[key], random)
        with mock.patch.object(container, "VERSION", version):
            mutated = container.encode(tree)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                thing = streamauc.from_bytes(mutated)
            except streamauc.SavedStateError:
                refused += 1
            else:
                use(thing)
    assert 0 < refused < ROUNDS
