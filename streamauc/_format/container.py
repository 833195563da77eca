"""The versioned, checksummed bytes around a saved state. docs/format.md gives the layout."""

import contextlib
import hashlib
import json
import math
import struct
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from streamauc._arrays import Array

#: Dicts, lists, strings, finite numbers and None, with NumPy arrays anywhere among them.
Tree: TypeAlias = dict[str, Any]

VERSION = 3
# The high bit and the line ends show up a transfer in text mode, as in PNG's signature.
_MAGIC = b"\x89SAUC\r\n\x1a"
_PREFIX = struct.Struct("<8sIIQ")  # magic, version, header size, total size
PREFIX_SIZE = _PREFIX.size
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_ARRAY_TYPES = ("<f8", "<i8", "|u1")
_ALIGNMENT = 8
_JSON: dict[str, Any] = {"sort_keys": True, "separators": (",", ":"), "allow_nan": False}


class SavedStateError(ValueError):
    """The bytes are not a state that this release can open. It is a `ValueError`."""


def damaged(reason: str) -> SavedStateError:
    return SavedStateError(f"the saved state is damaged: {reason}; restore it from another copy")


@contextlib.contextmanager
def refusing_damage() -> Iterator[None]:
    """Report any error in reading a tree as damage. Its checksum held, but its values may not."""
    try:
        yield
    except SavedStateError:
        raise
    except KeyError as error:
        raise damaged(f"it lacks {error}") from error
    except (
        ValueError,
        TypeError,
        AttributeError,
        ArithmeticError,
        IndexError,
        RecursionError,
    ) as error:
        raise damaged(str(error)) from error


def encode(tree: Tree) -> bytes:
    blocks: list[bytes | memoryview] = []

    def describe(array: Array) -> Any:
        little = array.astype(array.dtype.newbyteorder("<"), order="C", copy=False)
        blocks.extend([little.reshape(-1).view(np.uint8).data, bytes(-little.nbytes % _ALIGNMENT)])
        return {"$array": little.dtype.str, "shape": little.shape}

    header = [json.dumps(tree, default=describe, **_JSON).encode()]
    header.append(b" " * (-sum(map(len, header)) % _ALIGNMENT))
    header_size = sum(map(len, header))
    size = PREFIX_SIZE + header_size + sum(map(len, blocks)) + _CHECKSUM_SIZE
    blocks[:0] = [_PREFIX.pack(_MAGIC, VERSION, header_size, size), *header]
    checksum = hashlib.sha256()
    for block in blocks:
        checksum.update(block)
    return b"".join([*blocks, checksum.digest()])


def has_magic(prefix: bytes) -> bool:
    """Say whether some first bytes, however few, are those of a container."""
    return _MAGIC.startswith(prefix[: len(_MAGIC)])


def check_prefix(prefix: bytes, actual_size: int) -> tuple[int, int]:
    """Refuse what the first bytes and the size give away. Return the version and header size."""
    if not has_magic(prefix):
        raise SavedStateError(
            f"this is not a streamauc state: it starts with {prefix[:8]!r}; "
            "pass what save() or to_bytes() produced"
        )
    if len(prefix) < PREFIX_SIZE:
        raise damaged(f"it is truncated to {len(prefix)} bytes")
    _, version, header_size, size = _PREFIX.unpack(prefix)
    if version > VERSION:
        raise SavedStateError(
            f"the saved state has format version {version}, newer than this release can read "
            f"({VERSION}); upgrade streamauc"
        )
    if actual_size < size:
        raise damaged(f"it is truncated to {actual_size} of {size} bytes")
    if actual_size > size:
        raise damaged(f"it has {actual_size} bytes, where its header says {size}")
    if version < 1 or PREFIX_SIZE + header_size + _CHECKSUM_SIZE > size:
        raise damaged("its first bytes make no sense")
    return version, header_size


def decode(data: bytes | bytearray | memoryview) -> tuple[Tree, int]:
    """Undo `encode`. No array is allocated before its bytes have been seen to be there."""
    view = memoryview(data).cast("B")
    version, header_size = check_prefix(bytes(view[:PREFIX_SIZE]), len(view))
    offset = PREFIX_SIZE + header_size
    body, header = view[:-_CHECKSUM_SIZE], view[PREFIX_SIZE:offset]
    if hashlib.sha256(body).digest() != view[-_CHECKSUM_SIZE:]:
        raise damaged("its checksum does not match")

    def restore(node: dict[str, Any]) -> Any:
        nonlocal offset
        if "$array" not in node:
            return node
        if node["$array"] not in _ARRAY_TYPES or any(n < 0 for n in node["shape"]):
            raise ValueError("an array has an unknown type or shape")
        dtype = np.dtype(node["$array"])
        array = np.frombuffer(body, dtype, math.prod(map(int, node["shape"])), offset)
        offset += array.nbytes + -array.nbytes % _ALIGNMENT
        return array.reshape(node["shape"]).astype(dtype.newbyteorder("="))

    try:
        tree = json.loads(bytes(header), object_hook=restore)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise damaged(f"its header is unreadable ({error})") from error
    if offset != len(body) or not isinstance(tree, dict):
        raise damaged("its header does not describe its contents")
    return tree, version
