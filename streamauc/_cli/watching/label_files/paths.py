"""Finds the files that `--label-file` names, and tells when each has been written to its end.

Nothing shows for certain that a writer is done. So a file counts as ready once it has rested, which
means that it has not changed for a while.
"""

from __future__ import annotations

import glob
import hashlib
import os
import stat
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from streamauc._cli.reading.opening import is_read_by_line
from streamauc._cli.rendering.terminal import note
from streamauc._cli.wording import natural_sort_key

#: A file is read once it has rested for this many seconds.
REST = 1.0
#: A text file that never rests is read this often. Once one has rested for this long, a last line
#: without a line end is taken to be whole.
LONG_REST = 30.0
#: The least seconds between two looks. A *look* lists the files that the pattern matches.
_BETWEEN_LOOKS = 0.25
#: The pause after a look is at least this many times as long as the look, so that a large folder
#: does not take up the time that events need.
_PAUSE_PER_LOOK = 20

#: Other programs' names for unfinished files, and for markers such as Spark's _SUCCESS.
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
#: Checkpoints keep this many hex digits of a file's hash, so the number must not change.
_DIGEST_DIGITS = 32


class FileVersion(NamedTuple):
    """A file's size and times, which tell cheaply that it may have changed.

    Checkpoints store this and `FileDigest` as lists, so their fields must keep their order.
    """

    size: int
    modified_ns: int
    #: Unlike the time of modification, this one cannot be copied from another file.
    changed_ns: int

    @classmethod
    def of(cls, path: str) -> FileVersion | None:
        """Return a file's version, or None unless it is a regular file with something in it."""
        try:
            status = os.stat(path)
        except OSError:
            return None
        if not stat.S_ISREG(status.st_mode) or status.st_size == 0:
            return None
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def modified(self) -> float:
        """The time of modification, in epoch seconds."""
        return self.modified_ns / 1e9

    @property
    def age(self) -> float:
        """The seconds since the file was modified."""
        return time.time() - self.modified


class FileDigest(NamedTuple):
    """A hash of a file's bytes, which tells for certain whether they have changed."""

    size: int
    sha256: str
    ends_a_line: bool

    @classmethod
    def of(cls, path: Path, size: int | None = None) -> FileDigest:
        """Hash a whole file, or at most its first `size` bytes."""
        hasher = hashlib.sha256()
        bytes_left = path.stat().st_size if size is None else size
        ends_a_line = False
        with path.open("rb") as file:
            while bytes_left > 0:
                chunk = file.read(min(bytes_left, _CHUNK_BYTES))
                if not chunk:
                    break
                hasher.update(chunk)
                bytes_left -= len(chunk)
                ends_a_line = chunk.endswith(b"\n")
            return cls(file.tell(), hasher.hexdigest()[:_DIGEST_DIGITS], ends_a_line)


class _ChangingFile(NamedTuple):
    """A file that has yet to rest. Its times are monotonic."""

    version: FileVersion
    unchanged_since: float
    waiting_since: float


class LabelFileFinder:
    """Looks again and again for the files of a name, a folder or a pattern."""

    def __init__(self, pattern: str, excluded: Collection[str]) -> None:
        """Take the value of `--label-file`, and the real paths of files to skip."""
        self._pattern = pattern
        self._excluded = excluded
        self._files = _list_files(pattern, excluded)
        self._next_look_at = 0.0
        #: The files that are wanted and have yet to rest, by their paths.
        self._changing: dict[str, _ChangingFile] = {}

    def is_empty(self) -> bool:
        """Whether the last look found no file."""
        return not self._files

    def has(self, path: str) -> bool:
        """Whether the last look found this file."""
        return path in self._files

    def is_time_to_look(self) -> bool:
        """Whether the pause after the last look is over."""
        return time.monotonic() >= self._next_look_at

    def ready_files(
        self, is_wanted: Callable[[str, FileVersion], bool], *, wait: bool
    ) -> dict[str, FileVersion]:
        """Return the wanted files that have rested, by their paths, oldest first.

        With `wait`, files that have just been written get one chance to rest.
        """
        ready = self._look(is_wanted)
        if wait and self._changing:
            time.sleep(REST)
            ready = self._look(is_wanted)
            for path in self._changing:
                note(f"{os.path.relpath(path)} is still being written, so it is left for later")
        return ready

    def _look(self, is_wanted: Callable[[str, FileVersion], bool]) -> dict[str, FileVersion]:
        """List the files once. Return the wanted ones that are ready, and remember the others."""
        started_at = time.monotonic()
        self._files = _list_files(self._pattern, self._excluded)
        now = time.monotonic()
        self._next_look_at = now + max(_BETWEEN_LOOKS, _PAUSE_PER_LOOK * (now - started_at))

        ready = {}
        still_changing = {}
        for path, version in self._files.items():
            if not is_wanted(path, version):
                continue
            file = self._changing.get(path)
            if file is None:
                file = _ChangingFile(version, unchanged_since=now, waiting_since=now)
            elif file.version != version:
                file = file._replace(version=version, unchanged_since=now)

            # The file's age alone would not do, as its writer's clock may be ahead of ours.
            has_rested = max(version.age, now - file.unchanged_since) >= REST
            never_rests = now - file.waiting_since >= LONG_REST
            if has_rested or (never_rests and is_read_by_line(Path(path))):
                ready[path] = version
            else:
                still_changing[path] = file
        self._changing = still_changing
        return ready


def copy_file(path: str, copy: Path, *, whole_lines: bool) -> None:
    """Copy a file. With `whole_lines`, leave out a last line that has no line end."""
    end_of_last_line = 0
    with open(path, "rb") as source, copy.open("wb") as target:
        while True:
            chunk = source.read(_CHUNK_BYTES)
            if not chunk:
                break
            if b"\n" in chunk:
                end_of_last_line = target.tell() + chunk.rindex(b"\n") + 1
            target.write(chunk)
        if whole_lines:
            target.truncate(end_of_last_line)


def _list_files(pattern: str, excluded: Collection[str]) -> dict[str, FileVersion]:
    """Return the versions of a pattern's files, by their absolute paths, oldest first."""
    versions = {}
    for match in _matching_paths(pattern):
        path = os.path.abspath(match)
        version = FileVersion.of(path)
        if version is not None and os.path.realpath(path) not in excluded:
            versions[path] = version
    oldest_first = sorted(
        versions, key=lambda path: (versions[path].modified_ns, natural_sort_key(path))
    )
    return {path: versions[path] for path in oldest_first}


def _matching_paths(pattern: str) -> list[str]:
    """List the paths of a file, a folder or a glob. Only a named file may have a skipped name."""
    if os.path.isfile(pattern):
        return [pattern]
    matches = [pattern] if os.path.isdir(pattern) else glob.glob(pattern, recursive=True)
    paths = []
    for match in matches:
        if _is_in_skipped_folder(match, pattern):
            continue
        if os.path.isdir(match):
            paths += _files_under(match)
        else:
            paths.append(match)
    return [path for path in paths if not _is_skipped(os.path.basename(path))]


def _files_under(folder: str) -> list[str]:
    """List the files in a folder and in its subfolders, apart from skipped subfolders."""
    paths = []
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not _is_skipped(name)]
        paths += [os.path.join(parent, name) for name in names]
    return paths


def _is_skipped(name: str) -> bool:
    """Whether a file or a folder is named like a hidden, temporary or unfinished one."""
    return name.startswith(_SKIPPED_STARTS) or name.lower().endswith(_SKIPPED_ENDS)


def _is_in_skipped_folder(match: str, pattern: str) -> bool:
    """Whether a wildcard has matched a skipped name. A name that is spelt out is always meant."""
    matched_parts = set(Path(match).parts) - set(Path(pattern).parts)
    return any(_is_skipped(part) for part in matched_parts)
