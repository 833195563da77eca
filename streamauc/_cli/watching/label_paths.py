"""Finds the files that `--label-file` names, and copies each once it has been written."""

from __future__ import annotations

import glob
import hashlib
import os
import stat
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from streamauc._cli.reading.opening import is_read_by_line
from streamauc._cli.rendering.terminal import note
from streamauc._cli.wording import natural

#: A file is read once it has rested for this many seconds.
REST = 1.0
#: A table of text that never rests is read this often, and so long after its last change, a last
#: line without a line end is taken to be whole.
LONG_REST = 30.0
_BETWEEN_LOOKS = 0.25

#: Other programs' names for unfinished files, and for notes such as Spark's _SUCCESS.
_SKIPPED_STARTS = (".", "_", "~", "#")
_SKIPPED_ENDS = (
    "~",
    ".tmp",
    ".temp",
    ".part",
    ".partial",
    ".filepart",
    ".crdownload",
    ".inprogress",
    "._copying_",
    ".swp",
    ".bak",
    ".lock",
    ".crc",
)
_CHUNK_BYTES = 1 << 20


class Version(NamedTuple):
    """What tells cheaply that a file may have changed."""

    size: int
    modified_ns: int
    #: Unlike the time of modification, this one cannot be copied from another file.
    changed_ns: int

    @classmethod
    def of(cls, path: str) -> Version | None:
        """None unless it is a file with something in it."""
        try:
            status = os.stat(path)
        except OSError:
            return None
        if not stat.S_ISREG(status.st_mode) or status.st_size == 0:
            return None
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def modified(self) -> float:
        return self.modified_ns / 1e9

    @property
    def age(self) -> float:
        return time.time() - self.modified


class Contents(NamedTuple):
    """Stands for the bytes of a file."""

    size: int
    digest: str
    ends_a_line: bool


class _Sighting(NamedTuple):
    version: Version
    unchanged_since: float
    first_seen: float


class Arrivals:
    """Watches for files that have been written to their end, as far as that can be told."""

    def __init__(self, pattern: str, is_private: Callable[[str], bool]) -> None:
        self._pattern = pattern
        self._is_private = is_private
        self._found = _listed(pattern, is_private)
        self._next_look = 0.0
        #: For each file that is wanted and has yet to rest: what it was last seen as.
        self._restless: dict[str, _Sighting] = {}

    def any(self) -> bool:
        return bool(self._found)

    def has(self, path: str) -> bool:
        return path in self._found

    def is_time_to_look(self) -> bool:
        return time.monotonic() >= self._next_look

    def ready(
        self, is_wanted: Callable[[str, Version], bool], *, patiently: bool
    ) -> list[tuple[str, Version]]:
        """Give the wanted files that have rested, oldest first. `patiently` waits for that."""
        ready = self._look(is_wanted)
        if patiently and self._restless:
            time.sleep(REST)
            ready = self._look(is_wanted)
            for path in self._restless:
                note(f"{os.path.relpath(path)} is still being written, so it is left for later")
        return ready

    def _look(self, is_wanted: Callable[[str, Version], bool]) -> list[tuple[str, Version]]:
        started = time.monotonic()
        self._found = _listed(self._pattern, self._is_private)
        now = time.monotonic()
        # A large folder must not take up the time that events need.
        self._next_look = now + max(_BETWEEN_LOOKS, 20 * (now - started))

        ready = []
        restless = {}
        for path, version in self._found.items():
            if not is_wanted(path, version):
                continue
            seen = self._restless.get(path, _Sighting(version, now, now))
            if seen.version != version:
                seen = _Sighting(version, now, seen.first_seen)
            has_rested = max(version.age, now - seen.unchanged_since) >= REST
            never_rests = now - seen.first_seen >= LONG_REST and is_read_by_line(Path(path))
            if has_rested or never_rests:
                ready.append((path, version))
            else:
                restless[path] = seen
        self._restless = restless
        return ready


def _listed(pattern: str, is_private: Callable[[str], bool]) -> dict[str, Version]:
    """Give the files of a name, a folder or a pattern, by their full paths, oldest first."""
    if os.path.isfile(pattern):
        paths = [pattern]
    else:
        paths = []
        for match in [pattern] if os.path.isdir(pattern) else glob.glob(pattern, recursive=True):
            if not _is_in_skipped_folder(match, pattern):
                paths += _files_in(match) if os.path.isdir(match) else [match]
        paths = [path for path in paths if not _is_skipped(os.path.basename(path))]

    found = {}
    for path in map(os.path.abspath, paths):
        version = Version.of(path)
        if version is not None and not is_private(path):
            found[path] = version
    order = sorted(found, key=lambda path: (found[path].modified_ns, natural(path)))
    return {path: found[path] for path in order}


def _files_in(folder: str) -> list[str]:
    paths = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_skipped(name)]
        paths += [os.path.join(parent, name) for name in names]
    return paths


def _is_skipped(name: str) -> bool:
    return name.startswith(_SKIPPED_STARTS) or name.lower().endswith(_SKIPPED_ENDS)


def _is_in_skipped_folder(match: str, pattern: str) -> bool:
    """A folder that the pattern spells out is meant, whatever its name."""
    return any(_is_skipped(part) for part in set(Path(match).parts) - set(Path(pattern).parts))


def copy_file(path: str, copy: Path, *, whole_lines: bool) -> None:
    """With `whole_lines`, leave out a last line that has no line end."""
    line_end = 0
    with open(path, "rb") as source, copy.open("wb") as target:
        for chunk in iter(lambda: source.read(_CHUNK_BYTES), b""):
            if b"\n" in chunk:
                line_end = target.tell() + chunk.rindex(b"\n") + 1
            target.write(chunk)
        if whole_lines:
            target.truncate(line_end)


def contents_of(path: Path, size: int | None = None) -> Contents:
    """Stand for a file, or for its first `size` bytes."""
    digest = hashlib.sha256()
    left = path.stat().st_size if size is None else size
    chunk = b""
    with path.open("rb") as file:
        while left > 0 and file.peek(1):
            chunk = file.read(min(left, _CHUNK_BYTES))
            digest.update(chunk)
            left -= len(chunk)
        return Contents(file.tell(), digest.hexdigest()[:32], chunk.endswith(b"\n"))
