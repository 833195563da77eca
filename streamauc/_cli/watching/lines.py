"""Whole lines from a pipe or a growing file, and the place to resume from."""

from __future__ import annotations

import contextlib
import json
import os
import select
import stat
import time
from collections.abc import Callable, Iterator
from typing import Any

from streamauc._cli.rendering.terminal import note
from streamauc._cli.watching.rotation import Folder, LogFile, Mark, StillRotatingError

MAX_LINE = 1 << 20
_CHUNK_BYTES = 1 << 16
#: How long a read waits for more, in seconds.
_WAIT = 0.1
#: So many finished files are remembered, so that none is read twice under a new name.
_MOST_FINISHED = 8


def open_lines(
    path: str, follow: bool, position: dict[str, Any], is_private: Callable[[str], bool]
) -> PipeLines | FileLines:
    """`is_private` tells the files that a search of the log's folder must not open."""
    if path == "-":
        file = LogFile("standard input", os.dup(0))
        # A file sent in with < can be resumed too, but it ends as a pipe does.
        if stat.S_ISREG(file.status().st_mode) and os.lseek(0, 0, os.SEEK_CUR) == 0:
            return FileLines(file.name, file, None, False, position)
        return PipeLines(file)
    folder = Folder(path, is_private)
    if not os.path.exists(path):
        return FileLines(path, None, folder, follow, position)
    file = LogFile.open(path)
    if stat.S_ISREG(file.status().st_mode):
        return FileLines(path, file, folder, follow, position)
    return PipeLines(file)


class _Lines:
    #: Lines have no time of their own.
    timestamp = None
    #: A quiet source of lines has nothing on its way.
    caught_up = True

    def __init__(self, file: LogFile) -> None:
        self._file = file
        self.ended = False
        #: How many lines of the file have been given.
        self._number = 0
        #: The start of a line whose end has not come.
        self._rest = b""

    @property
    def place(self) -> str:
        return f"Line {self._number:,}"

    def close(self) -> None:
        self._file.close()

    def _split(self, chunk: bytes) -> Iterator[bytes]:
        *lines, rest = (self._rest + chunk).split(b"\n")
        # An endless line keeps just enough of itself to be refused.
        self._rest = rest[: MAX_LINE + 1]
        for line in lines:
            self._number += 1
            yield line


class PipeLines(_Lines):
    def read(self) -> Iterator[bytes]:
        """Yield the lines that have come, after a short wait if need be. Use them all."""
        if select.select([self._file.descriptor], [], [], _WAIT)[0]:
            chunk = os.read(self._file.descriptor, _CHUNK_BYTES)
            self.ended = not chunk
            yield from self._split(chunk or b"\n")

    def position(self) -> dict[str, Any]:
        return {}


class FileLines(_Lines):
    """Reads a log in order: what is left of its rotated files, and then the one at its path."""

    def __init__(
        self,
        path: str,
        file: LogFile | None,
        folder: Folder | None,
        follow: bool,
        position: dict[str, Any],
    ) -> None:
        """`file` is the one at the `path`, if there is one. Standard input has no `folder`."""
        self._path = path
        self._folder = folder
        self._follow = follow
        self._finished = [Mark(*mark) for mark in position.get("finished", [])]
        #: Whether the last read found the end of the file.
        self._at_end = False

        while True:
            with contextlib.suppress(StillRotatingError):
                first, mark = self._resumed(file, position)
                break
        if file is not None and file is not first:
            file.close()
        super().__init__(first)
        self._go_to(first, mark, position.get("line", 0))

    def read(self) -> Iterator[bytes]:
        """Yield the lines that have come, after a short wait if need be. Use them all."""
        try:
            if self._file.mark(self._mark.offset) != self._mark:
                self._leave_rewritten_file()
            if self._file.status().st_size > self._read_to:
                self._at_end = False
                yield from self._read_chunk()
                return
            following = None if self._is_at_path() else self._following()
        except StillRotatingError:
            return
        if following is None:
            yield from self._wait_at_end()
        elif self._file.status().st_size > self._read_to:  # it was written to during the search
            following.close()
        else:
            yield from self._split(b"\n" if self._rest else b"")
            self._remember(self._file.mark(self._read_to))
            self._turn_to(following)

    def position(self) -> dict[str, Any]:
        """Ask between calls of `read`."""
        return {
            "path": os.path.abspath(self._path) if self._folder else None,
            "offset": self._mark.offset,
            "fingerprint": self._mark.fingerprint,
            "line": self._number,
            "head": self._head,
            "inode": self._status.st_ino,
            "modified": self._status.st_mtime_ns,
            "finished": self._finished,
        }

    def end(self) -> os.stat_result | None:
        """Where the log ends now, for `has_reached`."""
        try:
            return os.stat(self._path) if self._folder else self._file.status()
        except FileNotFoundError:
            return None

    def has_reached(self, end: os.stat_result | None) -> bool:
        """Whether all has been read that the log held when it had this `end`."""
        if self._at_end:
            return True
        return (
            end is not None and end.st_ino == self._status.st_ino and end.st_size <= self._read_to
        )

    @property
    def place(self) -> str:
        if self._file.name == self._path:
            return super().place
        return f"{super().place} of {os.path.basename(self._file.name)}"

    def _resumed(
        self, file: LogFile | None, position: dict[str, Any]
    ) -> tuple[LogFile, Mark | None]:
        """Find the file to go on with, and the mark in it, unless that is its start."""
        if "offset" not in position:
            return self._existing(file), None
        mark = Mark(position["offset"], position["fingerprint"])
        if file is not None and file.is_known_by(mark):
            return file, mark
        has_mark = file is not None and file.has(mark)
        # The checkpoints of earlier releases have no more than the mark.
        path = os.path.abspath(self._path)
        is_elsewhere = self._folder is None or position.get("path", path) != path
        if has_mark and (is_elsewhere or not self._is_renamed(mark, position)):
            return self._existing(file), mark
        if is_elsewhere:
            if mark.offset:
                note(
                    f"{self._path} is not the file of the checkpoint, so it is read from its start"
                )
            return self._existing(file), None
        found, start = self._after_loss(file, mark, position)
        return self._existing(found or file), start

    def _is_renamed(self, mark: Mark, position: dict[str, Any]) -> bool:
        """A short mark may be no more than a first line that every file of the log has."""
        assert self._folder is not None
        old = self._folder.find(mark, position.get("inode"), position.get("modified", 0))
        if old is None:
            return False
        with contextlib.closing(old):
            return old.status().st_ino == position.get("inode")

    def _existing(self, file: LogFile | None) -> LogFile:
        if file is None:
            raise ValueError(f"there is no file {self._path!r}")
        return file

    def _after_loss(
        self, file: LogFile | None, mark: Mark, position: dict[str, Any]
    ) -> tuple[LogFile | None, Mark | None]:
        """The `file` at the path lacks the mark. Find a rotated one to go on with, if any."""
        assert self._folder is not None
        in_place = file is not None and file.status().st_ino == position.get("inode")
        old = self._folder.find(mark, position.get("inode"), position.get("modified", 0))
        if old is not None:
            if in_place and old.name.endswith(".gz"):  # a new file may have the old one's inode
                note(
                    f"{self._path} goes on in {old.name}. If that was made by copytruncate, rows "
                    "written after the copy were lost"
                )
            elif in_place:
                note(
                    f"Warning: {self._path} was copied to {old.name} and rewritten. The copy is "
                    "read, but rows written after it was made were lost; rotate by renaming"
                )
            return old, mark
        following = None
        if "modified" in position:
            read = [*self._finished, Mark(*position["head"])]
            following = self._folder.following(None, position["modified"], read)
        if mark.offset:
            note(
                f"Warning: {self._path} is not the file of the checkpoint, and that is no longer "
                f"in its folder, so any rows after its line {position['line']:,} were lost; "
                "rotate by renaming, and keep old files until they are read"
            )
        return following, None

    def _leave_rewritten_file(self) -> None:
        if self._folder is None:
            note("Warning: the input was rewritten, so rows that were not yet read were lost")
            self._go_to(self._file, None, 0)
            return
        found, start = self._after_loss(self._file, self._mark, self.position())
        if found is None:
            self._go_to(self._file, None, 0)
        else:
            self._file.close()
            self._go_to(found, start, self._number)

    def _is_at_path(self) -> bool:
        end = self.end()
        return end is not None and os.path.samestat(end, self._status)

    def _following(self) -> LogFile | None:
        """Open the file that comes after this rotated one, if it has begun."""
        assert self._folder is not None
        newest = self.end()
        # Until the new file has a line, the writer may still be on the old one.
        if newest is not None and newest.st_size == 0:
            newest = None
        if newest is None and self._at_end:
            return None
        modified = self._file.status().st_mtime_ns
        here = self._folder.find(self._mark, self._status.st_ino, modified)
        name = None
        if here is not None:
            name = here.name
            here.close()
        following = self._folder.following(name, modified, [*self._finished, self._mark])
        if following is None and newest is not None:
            following = self._open_at_path(newest)
        was_behind = here is None and not self._at_end
        if following is not None and was_behind and not following.has(self._mark):
            note(
                f"Warning: {self._path} was removed while it was being read. If other files came "
                "and went meanwhile, their rows were lost; keep old files until they are read"
            )
        return following

    def _open_at_path(self, expected: os.stat_result) -> LogFile:
        try:
            file = LogFile.open(self._path)
        except FileNotFoundError:
            raise StillRotatingError from None
        if not os.path.samestat(file.status(), expected):
            file.close()
            raise StillRotatingError
        return file

    def _turn_to(self, file: LogFile) -> None:
        # Programs such as rsync replace a file with a longer copy of itself.
        is_continued = self._file.status().st_nlink == 0 and file.is_known_by(self._mark)
        self._file.close()
        self._go_to(file, self._mark if is_continued else None, self._number)

    def _go_to(self, file: LogFile, mark: Mark | None, lines_before: int) -> None:
        """Read on from the mark, or without one, from the start."""
        self._file = file
        self._number = 0 if mark is None else lines_before
        self._read_to = 0 if mark is None else mark.offset
        self._rest = b""
        self._at_end = False
        self._pass(self._read_to)

    def _pass(self, offset: int) -> None:
        """Note that the lines before this offset have been given."""
        self._mark = self._file.mark(offset)
        self._head = self._file.head(offset)
        self._status = self._file.status()

    def _remember(self, mark: Mark) -> None:
        self._finished = [*self._finished, mark][-_MOST_FINISHED:]

    def _read_chunk(self) -> Iterator[bytes]:
        chunk = os.pread(self._file.descriptor, _CHUNK_BYTES, self._read_to)
        if b"\n" in chunk:
            self._pass(self._read_to + chunk.rindex(b"\n") + 1)
        self._read_to += len(chunk)
        yield from self._split(chunk)

    def _wait_at_end(self) -> Iterator[bytes]:
        if _is_whole(self._rest):
            line = self._rest
            self._rest = b""
            self._pass(self._read_to)
            yield line
            return
        self._at_end = True
        if self._follow:
            time.sleep(_WAIT)
            return
        self.ended = True
        if self._rest.strip():
            note(f"line {self._number + 1:,} is unfinished, and is left for the next run")


def _is_whole(line: bytes) -> bool:
    """Whether a last line lacks only its line end."""
    try:
        return line.rstrip().endswith(b"}") and isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
