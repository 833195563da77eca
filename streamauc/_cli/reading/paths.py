"""Finds the files that a command names, and makes paths for temporary copies."""

import glob
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from streamauc._cli.wording import natural_sort_key

#: A stream has no name to show its format, so its copy gets a suffix by its first bytes.
_SUFFIX_BY_SIGNATURE = {
    b"PAR1": ".parquet",
    b"ARROW1": ".feather",
    b"{": ".json",
    b"[{": ".json",
    b"[\n": ".json",
    b"\xef\xbb\xbf{": ".json",
    b"\x93NUM": ".npy",
    b"\x1f\x8b": ".gz",
    b"\x28\xb5\x2f\xfd": ".zst",
}
_SIGNATURE_BYTES = max(map(len, _SUFFIX_BY_SIGNATURE))


class InputFile(NamedTuple):
    """A file to read."""

    #: What messages call it.
    name: str
    path: Path


def temporary_path(scratch: Path, suffix: str = "") -> Path:
    """Return an unused path within the folder `scratch`."""
    return Path(tempfile.mkdtemp(dir=scratch), f"copy{suffix}")


def find_files(patterns: Sequence[str], scratch: Path) -> list[InputFile]:
    """Find the files for some names or globs, where "-" is standard input."""
    files: dict[Path, InputFile] = {}
    for pattern in patterns:
        for name in _matches(pattern):
            file = _input_file(name, scratch)
            if file.path in files:
                raise ValueError(f"{name!r} is named twice, so its rows would count twice")
            files[file.path] = file
    return list(files.values())


def _matches(pattern: str) -> list[str]:
    """Expand a glob, unless a file has that very name."""
    if pattern == "-" or os.path.exists(pattern):
        return [pattern]
    names = glob.glob(pattern, recursive=True)
    if not names:
        raise ValueError(f"there is no file {pattern!r}")
    return sorted(names, key=natural_sort_key)


def _input_file(name: str, scratch: Path) -> InputFile:
    """Locate one file. A stream is copied, since its first rows are read more than once."""
    if name == "-":
        return InputFile("standard input", _copy_of_stream(name, scratch))
    if os.path.isdir(name):
        raise ValueError(f"{name!r} is a folder; name its files, as in '{name}/*.parquet'")
    if os.path.isfile(name):
        return InputFile(name, Path(os.path.abspath(name)))
    return InputFile(name, _copy_of_stream(name, scratch))


def _copy_of_stream(name: str, scratch: Path) -> Path:
    """Return the copy of a pipe or of standard input. It is made once, as they cannot be reread."""
    folder = scratch / f"stream-{hashlib.sha256(os.fsencode(name)).hexdigest()}"
    if folder.exists():
        return next(folder.iterdir())
    folder.mkdir()
    if name == "-":
        return _copy_stream(sys.stdin.buffer, folder)
    with open(name, "rb") as pipe:
        return _copy_stream(pipe, folder)


def _copy_stream(stream: BinaryIO, folder: Path) -> Path:
    """Copy a stream to a file in the `folder`, with a suffix that shows its format."""
    start = stream.read(_SIGNATURE_BYTES)
    path = folder / f"copy{_suffix_for(start)}"
    with path.open("wb") as copy:
        copy.write(start)
        shutil.copyfileobj(stream, copy)
    return path


def binary_format_of(start: bytes) -> str | None:
    """Return the --format of a binary file that starts with these bytes, for a message."""
    if start.startswith(b"PK\x03\x04"):
        return "npz" if b".npy" in start else "xlsx"
    suffix = _suffix_for(start)
    return suffix.removeprefix(".") if suffix in (".parquet", ".feather", ".npy") else None


def _suffix_for(start: bytes) -> str:
    """Return the suffix of a file that starts with these bytes, or "" for a text table."""
    for signature, suffix in _SUFFIX_BY_SIGNATURE.items():
        if start.startswith(signature):
            return suffix
    return ""
