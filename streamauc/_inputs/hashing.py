"""A cluster's hash, and its fold. Saved states rely on both, so they can never change."""

import datetime
import zlib
from typing import Any

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._sketch.key_arrays import factorized

_HALF = np.uint64(32)
_LOW_HALF = (1 << 32) - 1


def hashes_of(keys: Array) -> Ints:
    """Give 64 bits for each key. The high half picks its fold, and the whole tells keys apart."""
    if keys.dtype != object:
        return _mixed(keys)
    distinct, places = factorized(keys)
    items = distinct.tolist()
    texts = [_as_text(key).encode(errors="surrogatepass") for key in items]
    # Some of 50,000 texts may well share a CRC, so that of the text backwards fills the low half.
    digests = np.fromiter((zlib.crc32(text[::-1]) for text in texts), np.int64, len(texts))
    if items and type(items[0]) is int:
        numbers = np.fromiter((key % 2**64 for key in items), np.uint64, len(items))
        digests[[-(1 << 63) <= key < 1 << 63 for key in items]] = 0
    else:
        numbers = np.fromiter(map(zlib.crc32, texts), np.uint64, len(texts))
    hashes: Ints = _mixed(numbers) ^ digests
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
    shifted = np.empty_like(mixed)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= np.right_shift(mixed, np.uint64(shift), out=shifted)
        mixed *= np.uint64(factor)
    return mixed.view(np.int64)


def _as_text(key: Any) -> str:
    if type(key) is tuple:
        return "\x1f".join(map(_as_text, key))
    return key.isoformat() if isinstance(key, datetime.datetime) else str(key)
