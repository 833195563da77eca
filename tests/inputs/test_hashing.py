"""Saved comparisons rely on the hash and the fold of each cluster."""

import numpy as np

from streamauc._inputs.hashing import folds_of, hashes_of


def test_an_integer_has_one_hash_whatever_keys_come_with_it():
    alone = hashes_of(np.array([-7, 7], np.int64))
    beside_a_huge_one = hashes_of(np.array([-7, 7, 2**64 + 7], object))
    assert beside_a_huge_one[:2].tolist() == alone.tolist()
    assert beside_a_huge_one[2] not in alone


def test_texts_that_share_a_crc_share_a_fold_but_not_a_hash():
    hashes = hashes_of(np.array(["plumless", "buckeroo"], object))
    first_fold, second_fold = folds_of(hashes, 32)
    assert first_fold == second_fold
    assert hashes[0] != hashes[1]
