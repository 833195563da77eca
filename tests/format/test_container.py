"""Bytes that are damaged, foreign or impossible are refused, and good ones come back whole."""

import hashlib
import json
import pickle
import struct
import tracemalloc

import numpy as np
import pytest

import streamauc
from streamauc import BinaryAccumulator, SavedStateError
from streamauc._format import container
from streamauc._sketch.table import ADAPTED

ACC = BinaryAccumulator(max_buckets=6, adaptive=False)
ACC.update(np.arange(20) % 2, np.linspace(2, 2.9, 20))
DATA = ACC.to_bytes()
NARROWED = {"$array": "<i8", "shape": [8], "as": "|u1", "exceptions": 0}


def sealed(header, arrays=b"", version=1):
    """Build a file with a right checksum, following docs/format.md."""
    if not isinstance(header, bytes):
        header = json.dumps(header).encode()
    size = 24 + len(header) + len(arrays) + 32
    body = b"\x89SAUC\r\n\x1a" + struct.pack("<IIQ", version, len(header), size) + header + arrays
    return body + hashlib.sha256(body).digest()


def test_every_truncation_is_refused():
    for size in range(len(DATA)):
        with pytest.raises(SavedStateError, match="truncated"):
            streamauc.from_bytes(DATA[:size])


def test_every_flipped_bit_is_refused():
    for bit in range(8 * len(DATA)):
        data = bytearray(DATA)
        data[bit // 8] ^= 1 << bit % 8
        with pytest.raises(SavedStateError):
            streamauc.from_bytes(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps(ACC), "not a streamauc state"),
        (b"label,score\n1,0.5\n", "not a streamauc state"),
        (DATA.replace(b"\r\n", b"\n"), "not a streamauc state"),
        (DATA + DATA, "where its header says"),
        (sealed({}, version=4), "version 4, newer.*upgrade streamauc"),
        (sealed({}, version=0), "damaged"),
        (sealed({"kind": "hologram"}), "kind 'hologram'.*upgrade"),
        (sealed({"kind": "binary"}), "lacks"),
        (sealed([]), "damaged"),
        (sealed({}, bytes(8)), "damaged"),
        (sealed(b"[" * 100_000), "damaged"),
        (sealed({"a": {"$array": "|O", "shape": [1]}}, bytes(8)), "unknown type"),
        (sealed({"a": {"$array": "<f8", "shape": [-1]}}, bytes(8)), "unknown type or shape"),
        (sealed({"a": {"$array": "<f8", "shape": [2**28]}}), "damaged"),
        (sealed({"a": NARROWED | {"as": "<f4"}}, bytes(8)), "unknown way"),
        (sealed({"a": NARROWED | {"exceptions": -1}}, bytes(8)), "unknown way"),
        (sealed({"a": NARROWED | {"exceptions": 1}}, bytes(16)), "do not match its markers"),
        (sealed({"a": NARROWED}, b"\xff" * 8), "do not match its markers"),
        (sealed({"a": NARROWED | {"shape": [2**28]}}, bytes(8)), "damaged"),
        (sealed({"a": {"$array": "<f8", "shape": [2**40, 2**40]}}), "damaged"),
        (DATA[:16] + struct.pack("<Q", 2**30) + DATA[24:], "truncated"),
        (DATA[:12] + struct.pack("<I", 2**30) + DATA[16:], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_bytes_are_refused_without_a_large_allocation(data, message):
    tracemalloc.start()
    with pytest.raises(SavedStateError, match=message):
        streamauc.from_bytes(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("lo", lambda lo: lo[::-1]),
        ("lo", lambda lo: lo[1:]),
        ("lo", lambda lo: lo.tolist()),
        ("hi", lambda hi: hi * np.nan),
        ("counts", lambda counts: -counts),
        ("counts", lambda counts: counts * 0.0),
        ("counts", lambda counts: counts + np.inf),
        ("rows", lambda rows: rows + 1),
        ("rows", str),
        ("level", lambda _: 0),
        ("level", lambda _: 63),
        ("level", lambda _: 64),
        ("squared_weights", lambda squares: -squares),
    ],
)
def test_an_impossible_table_is_refused_despite_a_right_checksum(field, change):
    tree, _ = container.decode(DATA)
    tree["table"][field] = change(tree["table"][field])
    data = container.encode(tree)
    with pytest.raises(SavedStateError, match="damaged"):
        streamauc.from_bytes(data)


def test_counts_whose_sum_wraps_round_to_the_number_of_rows_are_refused():
    tree, _ = container.decode(DATA)
    tree["table"]["counts"][:, :2] += 2**62
    data = container.encode(tree)
    with pytest.raises(SavedStateError, match="do not add up"):
        streamauc.from_bytes(data)


def test_an_adaptive_bucket_across_a_pin_is_refused():
    acc = BinaryAccumulator(thresholds=[0.2], adaptive=True).update(1, 0.1)
    tree, _ = container.decode(acc.to_bytes())
    tree["table"] |= {"level": ADAPTED, "hi": np.array([0.15])}
    assert streamauc.from_bytes(container.encode(tree)).n == 1
    tree["table"]["hi"] = np.array([0.2])
    data = container.encode(tree)
    with pytest.raises(SavedStateError, match="across a pinned score"):
        streamauc.from_bytes(data)


def test_the_container_holds_nested_states_with_text_and_arrays():
    panes = []
    for size in (3, 0, 1):
        panes.append({"keys": np.arange(size, dtype=np.uint8), "sums": np.ones((size, 2))})
    state = {"panes": panes, "names": ["$array", "é\ud800\x00", None, 2**70], "span": 0.1}
    np.testing.assert_equal(container.decode(container.encode(state)), (state, container.VERSION))


def test_sums_of_squared_weights_survive_merging_and_saving():
    weighted = BinaryAccumulator().update([0, 1, 1], [0.1, 0.2, 0.2], [2, 3, 0.5])
    acc = streamauc.from_bytes(weighted.to_bytes()).update(0, 0.3) + ACC
    tree, _ = container.decode(acc.to_bytes())
    assert tree["table"]["squared_weights"].tolist() == [15, 19.25]
