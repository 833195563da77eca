"""Finds the files that a command names."""

import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa

from streamauc._cli.wording import natural

# A stream has no name to say what it is.
_SIGNATURES = {
    b"PAR1": ".parquet",
    b"{": ".jsonl",
    b"[{": ".json",
    b"[\n": ".json",
    b"\xef\xbb\xbf{": ".jsonl",
    b"\x93NUM": ".npy",
    b"\x1f\x8b": ".gz",
    b"\x28\xb5\x2f\xfd": ".zst",
}
_CODECS = {".gz": "gzip", ".zst": "zstd"}


def fresh(scratch: Path, suffix: str = "") -> Path:
    """A path for a temporary file, in a folder of its own."""
    return Path(tempfile.mkdtemp(dir=scratch), f"copy{suffix}")


def paths_of(names: Sequence[str], scratch: Path) -> list[tuple[str, Path]]:
    """Each file's name and path. A stream is copied to `scratch`, to sample its first rows."""
    found: dict[Path, str] = {}
    for pattern in names:
        literal = pattern == "-" or os.path.exists(pattern)
        matches = [pattern] if literal else sorted(glob.glob(pattern, recursive=True), key=natural)
        if not matches:
            raise ValueError(f"there is no file {pattern!r}")
        for name in matches:
            if os.path.isdir(name):
                raise ValueError(f"{name!r} is a folder; name its files, as in '{name}/*.parquet'")
            path = Path(os.path.abspath(name))
            if name == "-" or not path.is_file():
                path = _copied(name, fresh(scratch))
            if path in found:
                raise ValueError(f"{name!r} is named twice, so its rows would count twice")
            found[path] = "standard input" if name == "-" else name
    return [(name, path) for path, name in found.items()]


def check_complete(name: str, path: Path) -> None:
    """Refuse a compressed file that is cut short or damaged. DuckDB would read what is left."""
    codec = _CODECS.get(path.suffix.lower())
    if codec is None:
        return
    try:
        with pa.input_stream(path, compression=codec) as stream:
            while stream.read_buffer(1 << 20):
                pass
    except OSError as error:
        raise ValueError(
            f"{name} is cut short or damaged ({error}); copy or compress it again"
        ) from None


def _copied(name: str, path: Path) -> Path:
    with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as stream:
        start = stream.read(4)
        path = path.with_suffix(
            next((s for b, s in _SIGNATURES.items() if start.startswith(b)), "")
        )
        with path.open("wb") as copy:
            copy.write(start)
            shutil.copyfileobj(stream, copy)
    return path
