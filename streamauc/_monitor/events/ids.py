"""The text of an id, and its hash. Stores rely on both, so neither can ever change."""

import hashlib
import json
import zlib
from typing import Any

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._inputs.columns import to_array
from streamauc._inputs.events import Id, as_id
from streamauc._inputs.hashing import hashes_of
from streamauc._monitor.events.records import objects

#: Hashes are spread evenly from 0 up to, but not including, this.
HASHES = 1 << 31


def id_text(given: Any) -> str:
    """Check an id, and write it in printable ASCII. 7 and "7" get the same text."""
    checked = as_id(given)
    if isinstance(checked, int):
        return str(checked)
    if isinstance(checked, str) and checked and _is_plain(checked):
        return checked
    return json.dumps([_in_text(checked)])


def id_texts(given: Any) -> Array:
    """Check a batch of ids, and give the `id_text` of each."""
    if not isinstance(given, list | tuple | range):
        array = to_array(given, "ids").reshape(-1)
        # A float32 must stay one, so that a rounded id can be refused.
        given = array if array.dtype.kind in "fM" else array.tolist()
    types = set(map(type, given))
    if types == {int}:
        return objects(list(map(str, given)))
    if types == {str} and all(given) and _is_plain("".join(given)):
        return objects(given)
    return objects(list(map(id_text, given)))


def whole_row_id(*fields: object) -> str:
    """Make an id that only a row with the same fields can have."""
    return "[#" + hashlib.blake2b(repr(fields).encode(), digest_size=12).hexdigest()


def id_hashes(texts: Array) -> Ints:
    """Give the hash of each id's text. The store finds and samples records by it."""
    checksums = np.fromiter(map(zlib.crc32, map(str.encode, texts.tolist())), np.int64, len(texts))
    # Callers often shard ids by their CRC. Hash it again, or a sample could follow those shards.
    return np.asarray((hashes_of(checksums) >> 32) % HASHES)


def _is_plain(text: str) -> bool:
    """Say whether a text can stand for itself. "[" is reserved for the ids that cannot."""
    return text.isascii() and text.isprintable() and "[" not in text


def _in_text(checked: Id) -> Any:
    """Turn each part of an id into a string, and its tuples into lists."""
    return list(map(_in_text, checked)) if isinstance(checked, tuple) else str(checked)
