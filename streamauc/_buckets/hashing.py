"""A cluster's hash, and its fold. Saved states rely on both, so they can never change."""

import datetime
import hashlib
import zlib
from typing import Any

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._buckets.key_arrays import factorized

_HALF = np.uint64(32)
_LOW_HALF = (1 << 32) - 1


def hashes_of(keys: Array) -> Ints:
    """Give 64 bits for each key. The high half picks its fold, and the whole tells keys apart."""
    if keys.dtype != object:
        return _mixed(keys)
    distinct, places = factorized(keys)
    parts = np.fromiter(map(_number_and_digest, distinct.tolist()), (np.uint64, 2), len(distinct))
    hashes: Ints = _mixed(parts[:, 0]) ^ parts[:, 1].view(np.int64)
    return hashes.take(places)


def folds_of(hashes: Ints, folds: int) -> Ints:
    """Give numbers from 0 to `folds`."""
    scaled: Array = hashes.view(np.uint64) >> _HALF
    scaled *= np.uint64(folds)
    scaled >>= _HALF
    return scaled.view(np.int64)


def fractions_of(hashes: Ints) -> Floats:
    """Give numbers spread evenly between 0 and 1, which have nothing to do with the folds."""
    return np.asarray(((hashes & _LOW_HALF) + 0.5) / 2**32)


def _mixed(numbers: Array) -> Ints:
    """SplitMix64's mix (Steele, Lea and Flood, 2014), which maps no two numbers to one."""
    mixed: Array = numbers.view(np.uint64) + np.uint64(1)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed.view(np.int64)


def _number_and_digest(key: Any) -> tuple[int, int]:
    """The digest's 32 bits part keys that share a number, as some of 50,000 texts well may."""
    if type(key) is int and -(1 << 63) <= key < 1 << 63:
        return key % 2**64, 0
    text = _as_text(key).encode(errors="surrogatepass")
    number = key % 2**64 if type(key) is int else zlib.crc32(text)
    return number, int.from_bytes(hashlib.blake2s(text, digest_size=4).digest(), "little")


def _as_text(key: Any) -> str:
    if type(key) is tuple:
        return "\x1f".join(map(_as_text, key))
    return key.isoformat() if isinstance(key, datetime.datetime) else str(key)
