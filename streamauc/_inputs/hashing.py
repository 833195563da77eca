"""Hashes the keys of clusters, which decides the fold that a comparison puts each cluster in.

A cluster is a set of rows that are not independent, such as one user's. A fold is one of the parts
into which a comparison deals its rows for resampling.

Saved states rely on both the hashes and the folds, so neither can ever change.
"""

import datetime
import zlib
from typing import Any

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch.key_arrays import factorized

_HALF_BITS = np.uint64(32)
_LOW_HALF_MASK = (1 << 32) - 1
#: These are the constants of the generator SplitMix64, whose last shift is left out.
FIRST_FACTOR = 0x9E3779B97F4A7C15
SHIFTS_AND_FACTORS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def hashes_of(keys: Array) -> Ints:
    """Return 64 bits for each key. The high half picks its fold, and the whole tells keys apart."""
    if keys.dtype != object:
        return _mixed(keys)
    distinct, places = factorized(keys)
    return _hashes_of_objects(distinct.tolist()).take(places)


def folds_of(hashes: Ints, folds: int) -> Ints:
    """Return each hash's fold: a number from 0 to `folds - 1`."""
    # This is floor(folds * high_half / 2**32), in integers.
    scaled: Array = hashes.view(np.uint64) >> _HALF_BITS
    scaled *= np.uint64(folds)
    scaled >>= _HALF_BITS
    return scaled.view(np.int64)


def hashes_in_folds(fold_numbers: Ints, folds: int) -> Ints:
    """Return the least hash that picks each of these folds."""
    # Its high half is ceil(fold * 2**32 / folds). The two minus signs make the division round up.
    return -(-(fold_numbers << 32) // folds) << 32


def fractions_of(hashes: Ints) -> Floats:
    """Return numbers spread evenly between 0 and 1, which are independent of the folds."""
    return np.asarray(((hashes & _LOW_HALF_MASK) + 0.5) / 2**32)


def _hashes_of_objects(keys: list[Any]) -> Ints:
    """Hash keys that are Python objects, all of one sort."""
    texts = [_as_text(key).encode(errors="surrogatepass") for key in keys]
    # Two of 50,000 texts may well share a CRC, so the CRC of the reversed text fills the low half.
    low_halves = np.fromiter((zlib.crc32(text[::-1]) for text in texts), np.int64, len(texts))
    if keys and type(keys[0]) is int:
        numbers = np.fromiter((key % 2**64 for key in keys), np.uint64, len(keys))
        # An integer must get the same hash here as in an array of int64, where no CRC is mixed in.
        fits_int64 = [-(1 << 63) <= key < 1 << 63 for key in keys]
        low_halves[fits_int64] = 0
    else:
        numbers = np.fromiter(map(zlib.crc32, texts), np.uint64, len(texts))
    hashes: Ints = _mixed(numbers) ^ low_halves
    return hashes


def _mixed(numbers: Array) -> Ints:
    """Scramble 64-bit numbers, so that near ones get unrelated hashes, and no two get the same."""
    mixed: Array = numbers.view(np.uint64) + np.uint64(1)
    mixed *= np.uint64(FIRST_FACTOR)
    shifted = np.empty_like(mixed)
    for shift, factor in SHIFTS_AND_FACTORS:
        mixed ^= np.right_shift(mixed, np.uint64(shift), out=shifted)
        mixed *= np.uint64(factor)
    return mixed.view(np.int64)


def _as_text(key: Any) -> str:
    """Spell a key. The parts of a tuple are joined by ASCII's unit separator."""
    if type(key) is tuple:
        return "\x1f".join(map(_as_text, key))
    if isinstance(key, datetime.datetime):
        return key.isoformat()
    return str(key)
