"""Finds the files of a rotated log: where an old one has gone, and which ones came after it.

Rotation renames, copies or compresses a file, and its inode may then be used again. So a file is
recognised by a hash of the bytes that have been read from it, which is its `FilePrefix`.
"""

from __future__ import annotations

import gzip
import hashlib
import os
import re
import shutil
import stat
import tempfile
import zlib
from collections.abc import Collection
from typing import Any, NamedTuple

from streamauc._cli.wording import natural_sort_key

#: A prefix is hashed by this many bytes at each of its ends. Checkpoints store such hashes, so
#: neither this number nor the hash may change.
_SAMPLE_BYTES = 1024
#: A copy may seem this much older than its original, as some programs round the time down.
_TIME_SLACK_NS = 2 * 10**9


class StillRotatingError(Exception):
    """Files were being renamed while the folder was searched, so the search must be repeated."""


class FilePrefix(NamedTuple):
    """Identifies the first `size` bytes of a file, under whatever name the file has."""

    size: int
    fingerprint: str


class LogFile:
    """An open file of a log."""

    def __init__(self, name: str, descriptor: int) -> None:
        self.name = name
        self.descriptor = descriptor

    @classmethod
    def open(cls, name: str) -> LogFile:
        """Open a file as it is."""
        return cls(name, os.open(name, os.O_RDONLY))

    @classmethod
    def unpack(cls, name: str) -> LogFile:
        """Open a temporary, unpacked copy of a gzip file. The copy has the original's times."""
        with gzip.open(name) as packed, tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(packed, copy)
            copy.flush()
            status = os.fstat(packed.fileno())
            os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
            return cls(name, os.dup(copy.fileno()))

    def status(self) -> os.stat_result:
        """Return the file's current size, inode and times."""
        return os.fstat(self.descriptor)

    def prefix(self, size: int) -> FilePrefix:
        """Identify the first `size` bytes, by a hash of both their ends."""
        sample_size = min(size, _SAMPLE_BYTES)
        first = os.pread(self.descriptor, sample_size, 0)
        last = os.pread(self.descriptor, sample_size, size - sample_size)
        return FilePrefix(size, hashlib.sha256(first + last).hexdigest())

    def head(self, size: int) -> FilePrefix:
        """Identify only the start of the first `size` bytes, which an earlier copy has as well."""
        return self.prefix(min(size, _SAMPLE_BYTES))

    def starts_with(self, prefix: FilePrefix) -> bool:
        """Whether the file has this prefix. An empty prefix proves nothing, so no file has it."""
        return prefix.size > 0 and self.prefix(prefix.size) == prefix

    def is_identified_by(self, prefix: FilePrefix) -> bool:
        """Whether the file has this prefix, and it is long or is the whole file.

        A short prefix proves little, as it may be a first line that all the log's files share.
        """
        is_conclusive = prefix.size >= _SAMPLE_BYTES or prefix.size == self.status().st_size
        return is_conclusive and self.starts_with(prefix)

    def close(self) -> None:
        """Close the file."""
        os.close(self.descriptor)


class _FileAge(NamedTuple):
    """A sort key that puts older files first. Their names order those that have the same time."""

    modified_ns: int
    #: Minus the number in a name such as log.2, which is older than log.1.
    rotation_rank: int
    #: The name in natural order, in which dates rise.
    name_order: list[Any]

    @classmethod
    def of(cls, name: str, modified_ns: int) -> _FileAge:
        """Make the key of a file. The `name` is without its folder."""
        name = name.removesuffix(".gz")
        number = re.search(r"\.(\d{1,3})(\.\D+)?$", name)
        rotation_rank = -int(number[1]) if number else 0
        return cls(modified_ns, rotation_rank, natural_sort_key(name))


class _ListedFile(NamedTuple):
    """A file in the log's folder, as it was when the folder was listed."""

    path: str
    status: os.stat_result

    @property
    def name(self) -> str:
        """The file's name, without its folder."""
        return os.path.basename(self.path)

    def age(self) -> _FileAge:
        """Return the key to sort files by."""
        return _FileAge.of(self.name, self.status.st_mtime_ns)

    def open(self) -> LogFile | None:
        """Open the file, and unpack it if need be. Return None if it cannot be read."""
        is_packed = self.name.endswith(".gz")
        try:
            file = LogFile.unpack(self.path) if is_packed else LogFile.open(self.path)
        except FileNotFoundError:
            raise StillRotatingError from None
        except (PermissionError, gzip.BadGzipFile, EOFError, zlib.error):
            return None
        if not is_packed and not os.path.samestat(file.status(), self.status):
            file.close()
            raise StillRotatingError
        return file


class LogFolder:
    """Searches the folder of a log. Any search may raise `StillRotatingError`."""

    def __init__(self, log_path: str, excluded: Collection[str]) -> None:
        """Take the log's path, and the real paths of the files that must never be opened."""
        self.log_path = log_path
        self._log_name = os.path.basename(log_path)
        self._log_stem = os.path.splitext(self._log_name)[0]
        self._excluded = excluded

    def find(self, prefix: FilePrefix, inode: int | None, modified_ns: int) -> LogFile | None:
        """Open the rotated file that has this prefix, or a copy of it, if the folder has one.

        `inode` and `modified_ns` are those that the file had when it was last read.
        """
        files = self._list_files()
        renamed = [listed for listed in files if listed.status.st_ino == inode]
        # Leaving out older files saves unpacking each of them.
        possible_copies = [
            listed
            for listed in files
            if listed.name.startswith(self._log_stem)
            and listed.status.st_mtime_ns > modified_ns - _TIME_SLACK_NS
        ]
        possible_copies.sort(key=_ListedFile.age)

        for listed in renamed + possible_copies:
            file = listed.open()
            if file is None:
                continue
            # If nothing had been read from the file, only its inode identifies it.
            if file.starts_with(prefix) or (prefix.size == 0 and listed in renamed):
                return file
            file.close()
        return None

    def find_next(
        self, last_path: str | None, modified_ns: int, already_read: list[FilePrefix]
    ) -> LogFile | None:
        """Open the oldest rotated file that is newer than the last one, and has not been read.

        Args:
            last_path: Where the last file is at present, or None if it is gone.
            modified_ns: When the last file was modified.
            already_read: The prefixes of the files to pass over.
        """
        pattern = self._rotated_name_pattern(last_path)
        for listed in sorted(self._list_files(), key=_ListedFile.age):
            if last_path is None:
                is_newer = listed.status.st_mtime_ns > modified_ns
            else:
                is_newer = listed.age() > _FileAge.of(os.path.basename(last_path), modified_ns)
            if not is_newer or not re.fullmatch(pattern, listed.name.removesuffix(".gz")):
                continue
            file = listed.open()
            if file is None:
                continue
            has_bytes = file.status().st_size > 0
            if has_bytes and not any(file.is_identified_by(prefix) for prefix in already_read):
                return file
            file.close()
        return None

    def _rotated_name_pattern(self, example_path: str | None) -> str:
        """Make a pattern for the names that differ from a rotated file's only in their numbers.

        It is narrow, because a folder may have other programs' logs under similar names. Without
        an example, it matches the log's name followed by numbers.
        """
        if example_path is None:
            return re.escape(self._log_name) + r"([._-]\d+)+"
        example = os.path.basename(example_path).removesuffix(".gz")
        # Numbers in the log's own name, as in model2.log, must match exactly.
        if example.startswith(self._log_name):
            fixed_start = self._log_name
        elif example.startswith(self._log_stem):
            fixed_start = self._log_stem
        else:
            fixed_start = ""
        between_numbers = re.split(r"\d+", example.removeprefix(fixed_start))
        return re.escape(fixed_start) + r"\d+".join(re.escape(text) for text in between_numbers)

    def _list_files(self) -> list[_ListedFile]:
        """List the folder's regular files, apart from the log itself."""
        log_path = os.path.realpath(self.log_path)
        folder = os.path.dirname(log_path)
        try:
            names = set(os.listdir(folder))
        except (PermissionError, FileNotFoundError):
            return []

        files = []
        for name in names:
            path = os.path.join(folder, name)
            is_being_packed = name.endswith(".gz") and name.removesuffix(".gz") in names
            if path == log_path or is_being_packed or path in self._excluded:
                continue
            try:
                status = os.lstat(path)
            except FileNotFoundError:
                if name.startswith(self._log_stem):
                    raise StillRotatingError from None
                continue
            if stat.S_ISREG(status.st_mode):
                files.append(_ListedFile(path, status))
        return files
