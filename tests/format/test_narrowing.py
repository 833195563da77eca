"""Long arrays are stored in narrower types, and come back with the very same bits."""

import json
import struct

import families
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from marks import mostly_slow

import streamauc
from streamauc import BinaryAccumulator, GroupedAccumulator
from streamauc._format import container

#: What a bucket takes in full: two float64 scores and two int64 counts.
FULL_BUCKET_BYTES = 32

edge_integers = st.sampled_from([0, 254, 255, 256, 2**16 - 1, 2**16, 2**32 - 1, 2**32, -1])
integers = st.one_of(edge_integers, st.integers(-(2**63), 2**63 - 1))
floats = st.one_of(st.floats(), st.floats(width=32), st.sampled_from([-0.0, 1e-40, 1e39]))


def described(array):
    """Return an array's description in the header."""
    data = container.encode({"array": array})
    (header_size,) = struct.unpack_from("<I", data, 12)
    return json.loads(data[24 : 24 + header_size])["array"]


@pytest.mark.parametrize(("values", "dtype"), [(integers, np.int64), (floats, np.float64)])
@given(data=st.data())
def test_any_array_comes_back_bit_for_bit(values, dtype, data):
    usual = data.draw(values)
    odd = data.draw(st.lists(values, max_size=8))
    array = np.array([usual] * (100 - len(odd)) + odd, dtype).reshape(10, 10).T
    tree, _ = container.decode(container.encode({"before": array, "later": np.arange(3)}))
    assert tree["before"].dtype == dtype
    assert tree["before"].tobytes() == array.tobytes()
    assert tree["later"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("values", "stored_as", "exceptions"),
    [
        ([254] * 99 + [2**40], "|u1", 1),
        ([255] * 100, "<u2", 0),
        ([2**16] * 99 + [-1], "<u4", 1),
        ([2**32] * 100, None, None),
        ([0.5] * 97 + [0.0, 0.1, 2.0**-140], "<f4", 2),
        ([0.1] * 100, None, None),
    ],
)
def test_the_type_that_takes_fewest_bytes_is_chosen(values, stored_as, exceptions):
    description = described(np.array(values))
    assert (description.get("as"), description.get("exceptions")) == (stored_as, exceptions)


@pytest.mark.parametrize(
    "family", mostly_slow(sorted(set(families.NAMES) - {"extreme", "needle"}), quick=["atom"])
)
def test_a_large_state_of_float32_scores_takes_under_half_of_its_memory(family):
    acc = BinaryAccumulator().update(*families.draw(family, 1_000_000))
    data = acc.to_bytes()
    assert len(data) < acc.n_buckets * FULL_BUCKET_BYTES / 2
    for opened, kept in zip(streamauc.from_bytes(data).buckets(), acc.buckets(), strict=True):
        np.testing.assert_array_equal(opened, kept)


def test_the_bytes_do_not_depend_on_the_type_that_the_scores_came_in():
    labels, scores = families.draw("logits", 30_000)
    keys = np.arange(len(labels)) % 3
    narrow = GroupedAccumulator().update(labels, scores, groups=keys)
    wide = GroupedAccumulator().update(labels[::-1], scores[::-1].astype(float), groups=keys[::-1])
    assert narrow.to_bytes() == wide.to_bytes()
    assert len(narrow.to_bytes()) < 7 * len(labels)
