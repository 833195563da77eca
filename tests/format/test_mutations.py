"""A changed state with a right checksum is refused, or else works. CI also uses the sanitizers."""

import os
import warnings
from pathlib import Path

import numpy as np
import pytest

import streamauc
from streamauc._format import container

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300")) // 5
SAVED = sorted((Path(__file__).parent / "fixtures").glob("*.sauc"))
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


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_a_changed_state(path):
    refused = 0
    for seed in range(ROUNDS):
        random, (tree, version) = np.random.default_rng(seed), container.decode(path.read_bytes())
        holder, key = (every := list(places(tree)))[random.integers(len(every))]
        holder[key] = changed(holder[key], random)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                thing = streamauc.from_bytes(container.encode(tree))
            except streamauc.SavedStateError:
                refused += 1
            else:
                use(thing)
    assert 0 < refused < ROUNDS
