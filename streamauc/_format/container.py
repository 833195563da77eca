"""Turns a saved state's tree into bytes, and back. docs/format.md gives the layout.

The bytes have four parts: a fixed prefix, the tree as a JSON header, the data of its arrays, and a
SHA-256 checksum of all that. In the header, each array is replaced by its type and its shape.
A long array may be stored in a narrower type, as `narrowing` describes.
"""

import contextlib
import hashlib
import json
import math
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamauc._arrays import Array
from streamauc._format import narrowing

#: Dicts, lists, strings, finite numbers and None, with NumPy arrays anywhere among them.
Tree: TypeAlias = dict[str, Any]

VERSION = 3

#: As in PNG's signature, a transfer in text mode would change these bytes, and so be noticed.
_MAGIC = b"\x89SAUC\r\n\x1a"
#: The magic bytes, the version, the header's size and the total size.
_PREFIX = struct.Struct("<8sIIQ")
PREFIX_SIZE = _PREFIX.size
_CHECKSUM_SIZE = hashlib.sha256().digest_size
#: The only types that a saved array may have: float64, int64 and uint8. `encode` does not check.
_ARRAY_TYPES = ("<f8", "<i8", "|u1")
#: The header and each array are padded to a multiple of this many bytes.
_ALIGNMENT = 8

#: What reading a tree can raise if a value in it has the wrong type or size.
_ERRORS_FROM_BAD_VALUES = (
    ValueError,
    TypeError,
    AttributeError,
    ArithmeticError,
    IndexError,
    RecursionError,
)


class SavedStateError(ValueError):
    """The bytes are not a state that this release can open. It is a `ValueError`."""


def damaged(reason: str) -> SavedStateError:
    """Make the error for a saved state that has been changed or cut short."""
    return SavedStateError(f"the saved state is damaged: {reason}; restore it from another copy")


@contextlib.contextmanager
def refusing_damage() -> Iterator[None]:
    """Report any error in reading a tree as damage. Values can be wrong despite the checksum."""
    try:
        yield
    except SavedStateError:
        raise
    except KeyError as error:
        raise damaged(f"it lacks {error}") from error
    except _ERRORS_FROM_BAD_VALUES as error:
        raise damaged(str(error)) from error


def encode(tree: Tree) -> bytes:
    """Return the bytes of a tree, in the newest version. Equal trees give equal bytes."""
    array_blocks: list[bytes | memoryview] = []

    def write(flat: Array) -> None:
        array_blocks.append(flat.view(np.uint8).data)
        array_blocks.append(bytes(_padding(flat.nbytes)))

    def describe_array(array: Array) -> Tree:
        flat = array.astype(array.dtype.newbyteorder("<"), order="C", copy=False).reshape(-1)
        description: Tree = {"$array": flat.dtype.str, "shape": array.shape}
        stored = narrowing.narrowed(flat)
        if stored is None:
            write(flat)
            return description
        write(stored.values)
        write(stored.exceptions)
        return description | {"as": stored.values.dtype.str, "exceptions": len(stored.exceptions)}

    header = json.dumps(
        tree, default=describe_array, sort_keys=True, separators=(",", ":"), allow_nan=False
    ).encode()
    header += b" " * _padding(len(header))
    size = PREFIX_SIZE + len(header) + sum(map(len, array_blocks)) + _CHECKSUM_SIZE
    prefix = _PREFIX.pack(_MAGIC, VERSION, len(header), size)

    # The blocks are hashed one by one, so that the arrays are copied only once.
    blocks = [prefix, header, *array_blocks]
    checksum = hashlib.sha256()
    for block in blocks:
        checksum.update(block)
    return b"".join([*blocks, checksum.digest()])


def decode(data: bytes | bytearray | memoryview) -> tuple[Tree, int]:
    """Return the tree that `encode` was given, and the version that it was saved in.

    No array is allocated until its bytes are known to be there.
    """
    view = memoryview(data).cast("B")
    prefix = check_prefix(bytes(view[:PREFIX_SIZE]), len(view))
    body = view[:-_CHECKSUM_SIZE]
    if hashlib.sha256(body).digest() != view[-_CHECKSUM_SIZE:]:
        raise damaged("its checksum does not match")
    offset = PREFIX_SIZE + prefix.header_size
    header = bytes(view[PREFIX_SIZE:offset])

    def read(type_name: str, count: int) -> Array:
        # The arrays' data is in the order of their descriptions in the header.
        nonlocal offset
        flat = np.frombuffer(body, np.dtype(type_name), count, offset)
        offset += flat.nbytes + _padding(flat.nbytes)
        return flat

    def restore_array(node: Tree) -> Any:
        if "$array" not in node:
            return node
        _check_description(node)
        count = math.prod(map(int, node["shape"]))
        if "as" in node:
            values = read(node["as"], count)
            exceptions = read(node["$array"], node["exceptions"])
            flat = narrowing.restored(narrowing.Narrowed(values, exceptions))
        else:
            flat = read(node["$array"], count)
            flat = flat.astype(flat.dtype.newbyteorder("="))
        return flat.reshape(node["shape"])

    try:
        tree = json.loads(header, object_hook=restore_array)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise damaged(f"its header is unreadable ({error})") from error
    if offset != len(body) or not isinstance(tree, dict):
        raise damaged("its header does not describe its contents")
    return tree, prefix.version


def _check_description(node: Tree) -> None:
    """Refuse the description of an array that `encode` could not have written."""
    if node["$array"] not in _ARRAY_TYPES or any(length < 0 for length in node["shape"]):
        raise ValueError("an array has an unknown type or shape")
    if "as" not in node:
        return
    if node["as"] not in narrowing.NARROW_TYPES.get(node["$array"], ()) or node["exceptions"] < 0:
        raise ValueError("an array is stored in an unknown way")


def _padding(size: int) -> int:
    """Return how many bytes bring this size up to a multiple of the alignment."""
    return -size % _ALIGNMENT


class ContainerPrefix(NamedTuple):
    """What the first bytes say of the rest."""

    version: int
    header_size: int


def has_magic(prefix: bytes) -> bool:
    """Say whether a saved state could start with these bytes. That is so of an empty file too."""
    return _MAGIC.startswith(prefix[: len(_MAGIC)])


def check_prefix(prefix: bytes, actual_size: int) -> ContainerPrefix:
    """Read the first bytes. Refuse them if they are wrong, or do not fit the size of the whole."""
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
    return ContainerPrefix(version, header_size)
