"""Which fold a cluster of rows belongs to. Saved states rely on this, so it can never change."""

import datetime
import zlib
from typing import Any

import numpy as np

from streamauc._arrays import Array
from streamauc._buckets.key_arrays import factorized


def folds_of(keys: Array, folds: int) -> Array:
    """Give int16s from 0 to `folds`. The mix is SplitMix64's (Steele, Lea and Flood, 2014)."""
    if keys.dtype == object:
        distinct, places = factorized(keys)
        keys = np.fromiter(map(_as_number, distinct.tolist()), np.uint64).take(places)
    mixed: Array = keys.view(np.uint64) + np.uint64(1)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed >>= np.uint64(32)
    mixed *= np.uint64(folds)
    mixed >>= np.uint64(32)
    return mixed.astype(np.int16)


def _as_number(key: Any) -> int:
    return (
        key % 2**64
        if type(key) is int
        else zlib.crc32(_as_text(key).encode(errors="surrogatepass"))
    )


def _as_text(key: Any) -> str:
    if type(key) is tuple:
        return "\x1f".join(map(_as_text, key))
    return key.isoformat() if isinstance(key, datetime.datetime) else str(key)
