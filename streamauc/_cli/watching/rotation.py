"""Finds where a log has been renamed to, and the files that came after it."""

from __future__ import annotations

import gzip
import hashlib
import os
import re
import shutil
import stat
import tempfile
import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from streamauc._cli.wording import natural

_SAMPLE_BYTES = 1024


class Mark(NamedTuple):
    """Stands for the start of a file, under whatever name."""

    offset: int
    fingerprint: str


class LogFile:
    """An open file. One that is compressed is read from an unpacked copy."""

    def __init__(self, name: str, descriptor: int) -> None:
        self.name = name
        self.descriptor = descriptor

    @classmethod
    def open(cls, name: str) -> LogFile:
        return cls(name, os.open(name, os.O_RDONLY))

    @classmethod
    def unpack(cls, name: str) -> LogFile:
        with gzip.open(name) as packed, tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(packed, copy)
            copy.flush()
            status = os.fstat(packed.fileno())
            os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
            return cls(name, os.dup(copy.fileno()))

    def status(self) -> os.stat_result:
        return os.fstat(self.descriptor)

    def mark(self, offset: int) -> Mark:
        """Hash the first and the last bytes before `offset`."""
        size = min(offset, _SAMPLE_BYTES)
        first = os.pread(self.descriptor, size, 0)
        last = os.pread(self.descriptor, size, offset - size)
        return Mark(offset, hashlib.sha256(first + last).hexdigest())

    def head(self, offset: int) -> Mark:
        """A mark that even a copy from well before `offset` has."""
        return self.mark(min(offset, _SAMPLE_BYTES))

    def has(self, mark: Mark) -> bool:
        return mark.offset > 0 and self.mark(mark.offset) == mark

    def is_known_by(self, mark: Mark) -> bool:
        """Whether it has the mark, and not just by a first line that every file of the log has."""
        is_telling = mark.offset >= _SAMPLE_BYTES or mark.offset == self.status().st_size
        return is_telling and self.has(mark)

    def close(self) -> None:
        os.close(self.descriptor)


class Entry(NamedTuple):
    """A file in the log's folder."""

    path: str
    status: os.stat_result

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


class StillRotatingError(Exception):
    """Files were being renamed while the folder was searched, so search again."""


class Folder:
    def __init__(self, log: str, is_private: Callable[[str], bool]) -> None:
        """`is_private` tells the files that must not be opened."""
        self._log = log
        self._name = os.path.basename(log)
        self._stem = os.path.splitext(self._name)[0]
        self._is_private = is_private

    def find(self, mark: Mark, inode: int | None, modified: int) -> LogFile | None:
        """Open the file that was read up to `mark`, or a copy of it, if the folder has one.

        It had this `inode`, and had been `modified` at this time, in nanoseconds.
        """
        entries = self._entries()
        renamed = [entry for entry in entries if entry.status.st_ino == inode]
        alike = [entry for entry in entries if entry.name.startswith(self._stem)]
        # This saves unpacking every old file. Some programs drop the fraction of a second.
        alike = [entry for entry in alike if entry.status.st_mtime_ns > modified - 2 * 10**9]
        for entry in [*renamed, *sorted(alike, key=_age)]:
            file = _opened(entry)
            if file is None:
                continue
            if file.has(mark) or (mark.offset == 0 and entry in renamed):
                return file
            file.close()
        return None

    def following(self, name: str | None, modified: int, read: Iterable[Mark]) -> LogFile | None:
        """Open the oldest rotated file that is newer than the last one, and is not yet `read`.

        The last one has this `name` now, if it is still there, and was `modified` at this time.
        """
        pattern = self._rotated_names(name)
        for entry in sorted(self._entries(), key=_age):
            if name is None:
                is_newer = entry.status.st_mtime_ns > modified
            else:
                is_newer = _age(entry) > (modified, _rank(os.path.basename(name)))
            if not is_newer or not re.fullmatch(pattern, entry.name.removesuffix(".gz")):
                continue
            file = _opened(entry)
            if file is None:
                continue
            if file.status().st_size and not any(map(file.is_known_by, read)):
                return file
            file.close()
        return None

    def _rotated_names(self, example: str | None) -> str:
        """A pattern for names that differ from the example in their numbers alone.

        It is narrow, because a folder may hold other programs' logs under similar names.
        """
        if example is None:
            return re.escape(self._name) + r"([._-]\d+)+"
        example = os.path.basename(example).removesuffix(".gz")
        start = next(part for part in (self._name, self._stem, "") if example.startswith(part))
        words = re.split(r"\d+", example.removeprefix(start))
        return re.escape(start) + r"\d+".join(map(re.escape, words))

    def _entries(self) -> list[Entry]:
        """The folder's files, but for the log itself."""
        log = os.path.realpath(self._log)
        folder = os.path.dirname(log)
        try:
            names = set(os.listdir(folder))
        except (PermissionError, FileNotFoundError):
            return []
        entries = []
        for name in names:
            path = os.path.join(folder, name)
            being_packed = name.endswith(".gz") and name.removesuffix(".gz") in names
            if path == log or being_packed or self._is_private(path):
                continue
            try:
                status = os.lstat(path)
            except FileNotFoundError:
                if name.startswith(self._stem):
                    raise StillRotatingError from None
                continue
            if stat.S_ISREG(status.st_mode):
                entries.append(Entry(path, status))
        return entries


def _opened(entry: Entry) -> LogFile | None:
    """None if it cannot be read."""
    try:
        file = (
            LogFile.unpack(entry.path) if entry.name.endswith(".gz") else LogFile.open(entry.path)
        )
    except FileNotFoundError:
        raise StillRotatingError from None
    except (PermissionError, gzip.BadGzipFile, EOFError, zlib.error):
        return None
    if not entry.name.endswith(".gz") and not os.path.samestat(file.status(), entry.status):
        file.close()
        raise StillRotatingError
    return file


def _age(entry: Entry) -> tuple[int, Any]:
    """A sort key that puts older files first."""
    return entry.status.st_mtime_ns, _rank(entry.name)


def _rank(name: str) -> tuple[int, list[Any]]:
    """Orders files of one moment: log.2 is older than log.1, but dates rise."""
    name = name.removesuffix(".gz")
    count = re.search(r"\.(\d{1,3})(\.\D+)?$", name)
    return -int(count[1]) if count else 0, natural(name)
